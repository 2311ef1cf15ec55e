//! The list of tests to run, from the command line and the batch files.

use std::path::Path;

use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::plan::{Plan, Settings};

pub struct Job {
    /// One from each batch file.
    pub names: Vec<String>,
    pub plan: Plan,
}

/// Every combination of one line from each file. A server has none, since its client sends them.
pub fn jobs(options: &Options) -> Result<Vec<Job>> {
    if options.is_server() {
        return Ok(Vec::new());
    }
    let mut combinations = vec![(Vec::new(), options.settings.clone())];
    for file in &options.batch_files {
        combinations = combine(&combinations, file).map_err(|failure| failure.within(file.display()))?;
    }
    let job = |(names, settings): Combination| match Plan::new(settings) {
        Ok(plan) => Ok(Job { names, plan }),
        Err(failure) if names.is_empty() => Err(failure),
        Err(failure) => Err(failure.within(names.join("/"))),
    };
    combinations.into_iter().map(job).collect()
}

type Combination = (Vec<String>, Settings);

fn combine(outer: &[Combination], file: &Path) -> Result<Vec<Combination>> {
    let text = std::fs::read_to_string(file).map_err(|cause| Failure::from(cause.to_string()))?;
    let mut combined = Vec::new();
    for (names, settings) in outer {
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let mut words = line.split_whitespace();
            let Some(name) = words.next().filter(|name| !name.starts_with('#')) else { continue };
            let settings =
                settings.clone().with(words).map_err(|failure| failure.within(format!("line {number}")))?;
            combined.push(([&names[..], &[name.into()]].concat(), settings));
        }
    }
    if combined.is_empty() { Err("it names no test".into()) } else { Ok(combined) }
}
