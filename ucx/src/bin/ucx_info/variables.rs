//! The report of `-c`, which in every style is a valid `ucx.conf`.

use std::io::{Result, Write};

use ucx::Config;
use ucx::internal::{Table, Variable};

/// How to print the variables.
#[derive(Debug, Default)]
pub struct Style {
    /// `-f`
    pub documented: bool,
    /// `-C`
    pub defaults_as_comments: bool,
    /// `-a`
    pub older_names: bool,
    /// `-F`, in upper case. A name must contain it.
    pub filter: String,
}

pub fn print(config: &Config, style: &Style, out: &mut impl Write) -> Result<()> {
    if style.documented {
        writeln!(out, "# Culvert's UCX_ variables, in the form of a ucx.conf file.")?;
        writeln!(out, "# A line that begins with # has no effect.\n")?;
    }
    for variable in config.variables() {
        let older_names = if style.older_names { variable.older_names } else { &[] };
        for name in [variable.name].iter().chain(older_names).filter(|name| name.contains(&style.filter)) {
            print_one(name, &variable, style, out)?;
        }
    }
    Ok(())
}

fn print_one(name: &str, variable: &Variable, style: &Style, out: &mut impl Write) -> Result<()> {
    let mark = if style.defaults_as_comments && variable.value == variable.default { "# " } else { "" };
    let assignment = format!("{mark}{name}={}", variable.value);
    if !style.documented {
        return writeln!(out, "{assignment}");
    }
    writeln!(out, "#")?;
    for line in variable.help.lines() {
        writeln!(out, "#{line}")?;
    }
    writeln!(out, "#\n# syntax:    {}", variable.syntax)?;
    if name != variable.name {
        writeln!(out, "# alias of:  {}", variable.name)?;
    }
    writeln!(out, "#\n{assignment}\n")
}
