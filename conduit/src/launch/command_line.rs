//! What the launchers' command lines have in common. They are read by hand, because the usual parsers take neither
//! `-np` nor `-n4` for one option.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::time::Duration;

use super::{Launch, Placement};

/// Options, then the program and its arguments. Errors are text for the user.
pub struct CommandLine<I> {
    words: I,
    /// The current option, as it was given.
    option: String,
    /// The value in the same word, until it is taken.
    attached: Option<OsString>,
    /// What has been read so far.
    pub launch: Launch,
    /// Likewise.
    pub placement: Placement,
}

/// Splits at the first `=`.
pub fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

/// Writes to standard output.
pub fn print(text: &str) -> Result<ExitCode, String> {
    let printed = std::io::stdout().write_all(text.as_bytes());
    printed.map(|()| ExitCode::SUCCESS).map_err(|cause| format!("cannot print: {cause}"))
}

impl<I: Iterator<Item = OsString>> CommandLine<I> {
    /// The words exclude the launcher's own name.
    pub fn new(words: I) -> Self {
        let (option, attached, launch, placement) = Default::default();
        Self { words, option, attached, launch, placement }
    }

    /// The name of the next option that is not common to all launchers, without its one or two dashes. `None` once
    /// the program and its arguments have been read.
    pub fn next_option(&mut self) -> Result<Option<String>, String> {
        loop {
            if self.attached.is_some() {
                return Err(format!("{} takes no value", self.option));
            }
            let word = self.words.next();
            let Some(word) = word.as_ref().filter(|word| *word != "--" && word.as_bytes().starts_with(b"-"))
            else {
                let program = word.filter(|word| word != "--").or_else(|| self.words.next());
                self.launch.program = program.ok_or("no program to run")?;
                self.launch.arguments.extend(&mut self.words);
                return Ok(None);
            };
            let (option, attached) = split_assignment(word);
            (self.option, self.attached) = (option.to_string_lossy().into(), attached.map(Into::into));
            let stem = self.option.trim_end_matches(|c: char| c.is_ascii_digit());
            if attached.is_none() && stem != self.option && ["-n", "-np", "-N", "-c"].contains(&stem) {
                self.attached = Some(self.option.split_off(stem.len()).into());
            }
            let name = self.option.trim_start_matches('-').to_owned();
            if !self.take_common(&name)? {
                return Ok(Some(name));
            }
        }
    }

    fn take_common(&mut self, name: &str) -> Result<bool, String> {
        match name {
            "n" | "np" => self.launch.ranks = Some(self.count(1)?),
            "E" => {
                let names = self.text()?;
                self.launch.exported.extend(names.split(',').map(|name| name.trim().into()));
            }
            "H" | "host" | "hosts" => {
                let list = self.text()?;
                self.placement.lists.push(list);
            }
            "hostfile" | "machinefile" | "f" => self.placement.file = Some(self.value()?.into()),
            "timeout" => {
                let parse = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
                let limit = self.parsed(parse, "a number of seconds, or 0 for no limit")?;
                self.launch.timeout = Some(limit).filter(|limit| !limit.is_zero());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The value of the current option.
    pub fn value(&mut self) -> Result<OsString, String> {
        self.attached
            .take()
            .or_else(|| self.words.next())
            .ok_or_else(|| format!("{} needs a value", self.option))
    }

    /// The same, as text.
    pub fn text(&mut self) -> Result<String, String> {
        Ok(self.value()?.to_string_lossy().into())
    }

    /// The same, if `parse` takes it.
    pub fn parsed<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>, accepted: &str) -> Result<T, String> {
        let text = self.text()?;
        parse(&text).ok_or_else(|| format!("{} {text:?} is not valid: expected {accepted}", self.option))
    }

    /// The same, as a count.
    pub fn count(&mut self, least: i32) -> Result<u32, String> {
        let parse =
            |text: &str| text.parse::<i32>().ok().filter(|&count| count >= least).map(|count| count as u32);
        self.parsed(parse, &format!("a whole number, {least} or more"))
    }

    /// The error for a current option that the launcher does not know.
    pub fn unknown(&self) -> String {
        format!("there is no option {}", self.option)
    }
}
