//! Tables of variables: one declaration gives a variable its parser, its default and its documentation.

use std::fmt::{self, Display};

use crate::error::{Error, Result};

/// The type of a variable. What `Display` prints, `parse` reads back.
pub trait Value: Sized + Display {
    /// Whether `auto` stands for the variable's default, for want of a meaning of its own.
    const AUTO_IS_DEFAULT: bool = false;

    /// Reads `text`, which has no space at either end. The error says what would be accepted.
    fn parse(text: &str) -> Result<Self, String>;

    /// What `parse` accepts, in a phrase.
    fn syntax() -> String {
        "text".into()
    }

    /// Reads `text` as the value of the variable `name`.
    fn read(name: &str, text: &str, default: &str) -> Result<Self> {
        let wants_default = Self::AUTO_IS_DEFAULT && text.trim().eq_ignore_ascii_case("auto");
        Self::parse(if wants_default { default } else { text.trim() })
            .map_err(|accepted| Error::Config(format!("{name}={text:?} is not valid: expected {accepted}")))
    }
}

/// A struct of settings.
pub trait Table {
    /// Each variable's name, followed by its older ones.
    const NAMES: &[&[&str]];

    /// False if the table has no such variable.
    fn assign(&mut self, name: &str, text: &str) -> Result<bool>;

    /// The rows, in the order of their declaration.
    fn variables(&self) -> Vec<Variable>;
}

/// One row of a table, for printing.
pub struct Variable {
    /// The name in the environment.
    pub name: &'static str,
    /// Other names for it.
    pub older_names: &'static [&'static str],
    /// What it does, in lines that each begin with a space.
    pub help: &'static str,
    /// What it accepts.
    pub syntax: String,
    /// The text that stands in when it is not set.
    pub default: &'static str,
    /// The value in force.
    pub value: String,
}

impl Display for Variable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.help.lines() {
            writeln!(out, "#{line}")?;
        }
        writeln!(out, "# Default: {}\n{}={}\n", self.default, self.name, self.value)
    }
}

/// Declares a [`Table`]. Each row is `field: Type = "NAME" | "OLDER_NAME", default "TEXT";`.
#[doc(hidden)]
#[macro_export]
macro_rules! declare_table {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $table:ident {
            $($(#[doc = $help:literal])+
              $field:ident: $kind:ty = $name:literal $(| $older:literal)*, default $default:literal;)+
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug)]
        $visibility struct $table {
            $($(#[doc = $help])+ pub(crate) $field: $kind,)+
        }

        impl Default for $table {
            fn default() -> Self {
                Self { $($field: $crate::internal::Value::parse($default).expect("defaults are valid"),)+ }
            }
        }

        #[doc(hidden)]
        impl $crate::internal::Table for $table {
            const NAMES: &[&[&str]] = &[$(&[$name $(, $older)*]),+];

            fn assign(&mut self, name: &str, text: &str) -> $crate::Result<bool> {
                use $crate::internal::Value;
                match name {
                    $($name $(| $older)* => self.$field = Value::read(name, text, $default)?,)+
                    _ => return Ok(false),
                }
                Ok(true)
            }

            fn variables(&self) -> Vec<$crate::internal::Variable> {
                vec![$($crate::internal::Variable {
                    name: $name,
                    older_names: &[$($older),*],
                    help: concat!($($help, "\n"),+),
                    syntax: <$kind as $crate::internal::Value>::syntax(),
                    default: $default,
                    value: self.$field.to_string(),
                }),+]
            }
        }

        /// Every variable with its documentation, as lines that could be assigned in a shell.
        impl std::fmt::Display for $table {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $crate::internal::Table::variables(self).iter().try_for_each(|variable| variable.fmt(out))
            }
        }
    };
}

/// Declares a [`Table`] that is read from the environment and from no file.
#[doc(hidden)]
#[macro_export]
macro_rules! variable_table {
    ($(#[$attribute:meta])* $visibility:vis struct $table:ident $rows:tt) => {
        $crate::declare_table! { $(#[$attribute])* $visibility struct $table $rows }

        impl $table {
            /// The defaults, overridden by the environment. A variable that is empty counts as not set.
            $visibility fn from_env() -> $crate::Result<Self> {
                use $crate::internal::Table;
                let mut table = Self::default();
                for names in Self::NAMES {
                    let set = |&name| Some((name, std::env::var_os(name).filter(|text| !text.is_empty())?));
                    if let Some((name, text)) = names.iter().find_map(set) {
                        table.assign(name, &text.to_string_lossy())?;
                    }
                }
                Ok(table)
            }
        }
    };
}
