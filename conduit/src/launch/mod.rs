//! Starting the ranks of a job on this host, watching them and ending them.
//!
//! Shared by Culvert's launchers. Not part of the stable interface.

mod cores;
mod output;
mod referee;
mod signals;
mod spawn;
mod strays;
mod supervisor;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

/// Which CPUs a rank may run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Binding {
    /// A core for each rank if there are enough, and otherwise no binding.
    #[default]
    Automatic,
    /// A core for each rank, shared in turn if there are too few.
    Core,
    /// Whatever the launcher itself may use.
    None,
}

/// A job to run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// How many processes. By default, one for each core.
    pub ranks: Option<u32>,
    /// The program, looked for on the path and then in the current directory.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Variables to set beyond the launcher's own.
    pub environment: Vec<(OsString, OsString)>,
    /// Which CPUs each rank may run on.
    pub binding: Binding,
    /// Whether each line of output starts with its rank.
    pub tag_output: bool,
    /// When to end a job that is still running.
    pub timeout: Option<Duration>,
}

impl Launch {
    /// Runs the job, and returns the status for this process. `name` starts the launcher's own messages.
    ///
    /// This takes over the process's signals and children, so it must be its only thread.
    pub fn run(&self, name: &str) -> ExitCode {
        let (verdict, interrupted) = supervisor::run(self).unwrap_or_else(|cause| {
            (referee::Verdict { status: 1, message: Some(format!("cannot start the job: {cause}")) }, false)
        });
        if let Some(message) = verdict.message {
            // There is nowhere left to report a failure to.
            let _ = std::io::stderr().write_all(format!("{name}: {message}\n").as_bytes());
        }
        if interrupted {
            signals::die_of_interrupt();
        }
        verdict.status.into()
    }
}
