//! Tables of variables: one declaration gives a variable its parser, its default and its documentation.

use std::fmt::Display;

use crate::error::{Error, Result};

/// The type of a variable. What `Display` prints, `parse` reads back.
pub trait Value: Sized + Display {
    /// Reads `text`, which has no space at either end. The error says what would be accepted.
    fn parse(text: &str) -> Result<Self, String>;

    /// Reads `text` as the value of the variable `name`.
    fn read(name: &str, text: &str) -> Result<Self> {
        Self::parse(text.trim())
            .map_err(|accepted| Error::Config(format!("{name}={text:?} is not valid: expected {accepted}")))
    }
}

/// One row of a table, for printing.
pub struct Variable {
    /// The name in the environment.
    pub name: &'static str,
    /// What it does.
    pub help: &'static str,
    /// The text that stands in when it is not set.
    pub default: &'static str,
    /// The value in force.
    pub value: String,
}

/// Declares a struct of settings. Each row is `field: Type = "NAME" | "OLDER_NAME", default "TEXT";`.
#[doc(hidden)]
#[macro_export]
macro_rules! variable_table {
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

        impl $table {
            /// The defaults, overridden by the environment. A variable that is empty counts as not set.
            $visibility fn from_env() -> $crate::Result<Self> {
                let mut table = Self::default();
                $(
                    let mut set = [$name $(, $older)*].into_iter().filter_map(|name| {
                        Some((name, std::env::var_os(name).filter(|text| !text.is_empty())?))
                    });
                    if let Some((name, text)) = set.next() {
                        table.assign(name, &text.to_string_lossy())?;
                    }
                )+
                Ok(table)
            }

            /// False if the table has no such variable.
            fn assign(&mut self, name: &str, text: &str) -> $crate::Result<bool> {
                match name {
                    $($name $(| $older)* => self.$field = $crate::internal::Value::read(name, text)?,)+
                    _ => return Ok(false),
                }
                Ok(true)
            }
        }

        /// Every variable with its documentation, as lines that could be assigned in a shell.
        impl std::fmt::Display for $table {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $($crate::internal::Variable {
                    name: $name,
                    help: concat!($($help, "\n"),+),
                    default: $default,
                    value: self.$field.to_string(),
                }
                .fmt(out)?;)+
                Ok(())
            }
        }
    };
}

impl Display for Variable {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for line in self.help.lines() {
            writeln!(out, "#{line}")?;
        }
        writeln!(out, "# Default: {}\n{}={}\n", self.default, self.name, self.value)
    }
}
