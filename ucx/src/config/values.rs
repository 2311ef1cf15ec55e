//! The kinds of value that variables have.

use std::fmt::{self, Display};

use log::LevelFilter;

use super::table::Value;

/// Yes or no.
#[derive(Clone, Copy, Debug)]
pub struct Flag(pub bool);

impl Value for Flag {
    fn parse(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "y" | "yes" | "on" | "1" => Ok(Self(true)),
            "n" | "no" | "off" | "0" => Ok(Self(false)),
            _ => Err("y or n".into()),
        }
    }
}

impl Display for Flag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.0 { "y" } else { "n" })
    }
}

/// A whole number within bounds.
#[derive(Clone, Copy, Debug)]
pub struct Count<const MIN: usize, const MAX: usize>(pub usize);

impl<const MIN: usize, const MAX: usize> Value for Count<MIN, MAX> {
    fn parse(text: &str) -> Result<Self, String> {
        let count = text.parse().ok().filter(|count| (MIN..=MAX).contains(count));
        count.map(Self).ok_or_else(|| format!("a whole number from {MIN} to {MAX}"))
    }
}

impl<const MIN: usize, const MAX: usize> Display for Count<MIN, MAX> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Value for u32 {
    fn parse(text: &str) -> Result<Self, String> {
        Count::<0, { u32::MAX as usize }>::parse(text).map(|count| count.0 as u32)
    }
}

/// A number of bytes within bounds. Units are powers of 1024 however they are spelled, which is why
/// `bytesize` does not parse them.
#[derive(Clone, Copy, Debug)]
pub struct Size<const MIN: usize, const MAX: usize>(pub usize);

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

impl<const MIN: usize, const MAX: usize> Value for Size<MIN, MAX> {
    fn parse(text: &str) -> Result<Self, String> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit = unit.trim_start().to_ascii_uppercase();
        let power = UNITS.iter().position(|&known| known == unit.strip_suffix('B').unwrap_or(&unit));
        let bytes = power.and_then(|power| digits.parse::<usize>().ok()?.checked_mul(1 << (10 * power)));
        bytes
            .filter(|bytes| (MIN..=MAX).contains(bytes))
            .map(Self)
            .ok_or_else(|| format!("a size from {} to {}, such as 4096, 64k or 1MB", Self(MIN), Self(MAX)))
    }
}

impl<const MIN: usize, const MAX: usize> Display for Size<MIN, MAX> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
        write!(out, "{}{}", self.0 >> (10 * power), UNITS[power])
    }
}

/// One of UCX's level names, with the nearest level that this crate logs at.
#[derive(Clone, Copy, Debug)]
pub struct LogLevel(&'static str, pub LevelFilter);

const LOG_LEVELS: [LogLevel; 12] = [
    LogLevel("fatal", LevelFilter::Off),
    LogLevel("error", LevelFilter::Error),
    LogLevel("warn", LevelFilter::Warn),
    LogLevel("diag", LevelFilter::Warn),
    LogLevel("info", LevelFilter::Info),
    LogLevel("debug", LevelFilter::Debug),
    LogLevel("trace", LevelFilter::Trace),
    LogLevel("req", LevelFilter::Trace),
    LogLevel("data", LevelFilter::Trace),
    LogLevel("async", LevelFilter::Trace),
    LogLevel("func", LevelFilter::Trace),
    LogLevel("poll", LevelFilter::Trace),
];

impl Value for LogLevel {
    fn parse(text: &str) -> Result<Self, String> {
        let level = LOG_LEVELS.into_iter().find(|level| level.0.eq_ignore_ascii_case(text));
        level.ok_or_else(|| format!("one of {}", LOG_LEVELS.map(|level| level.0).join(", ")))
    }
}

impl Display for LogLevel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0)
    }
}

/// `all`, a list of names to use, or `^` and a list of names to leave out.
#[derive(Clone, Debug)]
pub struct NameList {
    pub excludes: bool,
    pub names: Vec<String>,
}

impl NameList {
    pub fn allows(&self, name: &str) -> bool {
        self.allows_matching(|listed| listed == name)
    }

    pub fn allows_matching(&self, matches: impl Fn(&str) -> bool) -> bool {
        self.names.iter().any(|listed| matches(listed)) != self.excludes
    }
}

impl Value for NameList {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self { excludes: true, names: Vec::new() });
        }
        let list = text.strip_prefix('^').unwrap_or(text);
        let names: Vec<String> =
            list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        if names.is_empty() || names.iter().any(|name| name.contains('^') || name.eq_ignore_ascii_case("all"))
        {
            return Err("all, names separated by commas, or one ^ followed by names to leave out".into());
        }
        Ok(Self { excludes: text.starts_with('^'), names })
    }
}

impl Display for NameList {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.excludes, self.names.join(",")) {
            (true, names) if names.is_empty() => out.write_str("all"),
            (true, names) => write!(out, "^{names}"),
            (false, names) => out.write_str(&names),
        }
    }
}
