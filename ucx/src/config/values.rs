//! Values that are flags, counts, levels and lists.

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
            _ => Err(Self::syntax()),
        }
    }

    fn syntax() -> String {
        "y or n (also yes, no, on, off, 1 or 0)".into()
    }
}

impl Display for Flag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.0 { "y" } else { "n" })
    }
}

/// A whole number within bounds, where `inf` is the upper one.
#[derive(Clone, Copy, Debug)]
pub struct Count<const MIN: usize, const MAX: usize>(pub usize);

impl<const MIN: usize, const MAX: usize> Value for Count<MIN, MAX> {
    const AUTO_IS_DEFAULT: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        let count = if text.eq_ignore_ascii_case("inf") { Some(MAX) } else { text.parse().ok() };
        count.filter(|count| (MIN..=MAX).contains(count)).map(Self).ok_or_else(Self::syntax)
    }

    fn syntax() -> String {
        format!("a whole number from {MIN} to {MAX}")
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
        LOG_LEVELS.into_iter().find(|level| level.0.eq_ignore_ascii_case(text)).ok_or_else(Self::syntax)
    }

    fn syntax() -> String {
        format!("one of {}", LOG_LEVELS.map(|level| level.0).join(", "))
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
            return Err(Self::syntax());
        }
        Ok(Self { excludes: text.starts_with('^'), names })
    }

    fn syntax() -> String {
        "all, names separated by commas, or one ^ followed by names to leave out".into()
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
