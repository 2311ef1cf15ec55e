//! The texts that the files and the environment give to variables. None is parsed as a value here, so
//! one that is overridden cannot be in error.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;

use super::{file, location};
use crate::error::{Error, Result, describe};

/// One name with its text.
pub struct Setting {
    pub name: String,
    pub text: String,
    /// `file:line`, or `None` in the environment.
    place: Option<String>,
}

impl Setting {
    /// Puts the file and the line before `message`.
    pub fn locate(&self, message: impl std::fmt::Display) -> String {
        match &self.place {
            Some(place) => format!("{place}: {message}"),
            None => message.to_string(),
        }
    }
}

/// The settings of each source. A later source overrides an earlier one.
pub struct Sources(Vec<Vec<Setting>>);

impl Sources {
    pub fn read() -> Result<Self> {
        let files = location::config_files().into_iter().map(|path| read_file(&path));
        files.chain([Ok(read_environment())]).collect::<Result<_>>().map(Self)
    }

    /// Adds a file that only the environment overrides, and above all others the variables `PREFIX_UCX_*`.
    pub fn read_with(file: Option<&Path>, prefix: Option<&str>) -> Result<Self> {
        let Self(mut sources) = Self::read()?;
        if let Some(file) = file {
            sources.insert(sources.len() - 1, read_file(file)?);
        }
        let unprefixed = |(name, text): (OsString, OsString)| {
            let name = name
                .to_str()?
                .strip_prefix(prefix?)?
                .strip_prefix('_')
                .filter(|rest| rest.starts_with("UCX_"))?;
            let place = Some(format!("{}_{name}", prefix?));
            Some(Setting { name: name.into(), text: text.to_string_lossy().into(), place })
        };
        sources.push(std::env::vars_os().filter_map(unprefixed).collect());
        Ok(Self(sources))
    }

    #[cfg(any(test, fuzzing))]
    pub fn of_one_file(bytes: &[u8]) -> Result<Self> {
        Ok(Self(vec![parse_file(Path::new("ucx.conf"), bytes)?]))
    }

    /// The setting in force for the variable with these names. Within a source, the first name wins.
    pub fn find(&self, names: &[&str]) -> Option<&Setting> {
        self.0.iter().rev().find_map(|source| {
            let set = source.iter().filter(|setting| !setting.text.trim().is_empty());
            names.iter().find_map(|&name| set.clone().rfind(|setting| setting.name == name))
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Setting> {
        self.0.iter().flatten()
    }
}

fn read_file(path: &Path) -> Result<Vec<Setting>> {
    match std::fs::read(path) {
        Ok(bytes) => parse_file(path, &bytes),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        // A stray file called `etc` is no reason to fail, but a `UCX_CONFIG_DIR` that names a file is.
        Err(cause)
            if cause.kind() == ErrorKind::NotADirectory && !path.parent().is_some_and(Path::is_file) =>
        {
            Ok(Vec::new())
        }
        Err(cause) => Err(Error::Config(format!("cannot read {}: {}", path.display(), describe(cause)))),
    }
}

fn parse_file(path: &Path, bytes: &[u8]) -> Result<Vec<Setting>> {
    let place = |line| format!("{}:{line}", path.display());
    let assignments = file::parse(bytes)
        .map_err(|error| Error::Config(format!("{}: {}", place(error.line), error.reason)))?;
    let setting = |found: file::Assignment| Setting {
        name: found.name,
        text: found.value,
        place: Some(place(found.line)),
    };
    Ok(assignments.into_iter().map(setting).collect())
}

/// Includes names in the wrong case, so that they draw a warning.
fn read_environment() -> Vec<Setting> {
    let ours = std::env::vars_os()
        .filter(|(name, _)| name.to_ascii_uppercase().as_encoded_bytes().starts_with(b"UCX_"));
    ours.map(|(name, text)| Setting {
        name: name.to_string_lossy().into(),
        text: text.to_string_lossy().into(),
        place: None,
    })
    .collect()
}
