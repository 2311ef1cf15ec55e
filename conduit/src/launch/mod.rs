//! Starting the ranks of a job, watching them and ending them.
//!
//! Shared by Culvert's launchers. Not part of the stable interface.

pub mod command_line;
mod cores;
mod crew;
mod fork;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod hosts;
mod output;
mod remote;
mod signals;
mod spawn;
mod strays;
mod streams;
mod supervisor;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use crew::Start;
pub use fork::fork_ranks;
pub use hosts::{Layout, Placement};
pub use remote::shell::{find_on_path, words_of};
use spawn::Side;

use crate::bootstrap::referee::Verdict;

/// Which CPUs a rank may run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Binding {
    /// A core for each rank if there are enough, and otherwise no binding.
    #[default]
    Automatic,
    /// This many cores for each rank, shared in turn if there are too few.
    Cores(u32),
    /// Whatever the launcher itself may use.
    None,
}

/// A job to run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// How many processes. By default, one for each core.
    pub ranks: Option<u32>,
    /// Where they run, which overrides `ranks`. By default, on this host.
    pub layout: Option<Layout>,
    /// The program, looked for on the path and then in the current directory.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Variables to set beyond the launcher's own.
    pub environment: Vec<(OsString, OsString)>,
    /// Variables of the launcher that ranks on other hosts get too.
    pub exported: Vec<OsString>,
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
        match self.supervise(name, Start::Run) {
            Side::Launcher(status) => status.into(),
            Side::Rank(_) => unreachable!("the ranks run a program of their own"),
        }
    }

    fn supervise(&self, name: &str, start: Start) -> Side<u8> {
        let Ending { verdict, interrupted } = match supervisor::run(self, name, start) {
            Ok(Side::Rank(place)) => return Side::Rank(place),
            Ok(Side::Launcher(ending)) => ending,
            Err(cause) => {
                say(name, format_args!("cannot start the job: {cause}"));
                return Side::Launcher(1);
            }
        };
        verdict.message.inspect(|message| say(name, message));
        if interrupted {
            signals::die_of_interrupt();
        }
        Side::Launcher(verdict.status)
    }
}

/// Call this first in a launcher. If a launcher on another host has started this process, it serves that one and
/// returns its own status.
pub fn serve_if_agent() -> Option<ExitCode> {
    std::env::args_os().nth(1).filter(|option| option == remote::AGENT_OPTION)?;
    // The launcher quotes this in a message of its own.
    let outcome = remote::agent::serve().inspect_err(|problem| _ = writeln!(io::stderr(), "{problem}"));
    Some(outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

struct Ending {
    verdict: Verdict,
    /// The launcher itself got SIGINT.
    interrupted: bool,
}

fn say(name: &str, message: impl Display) {
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(format!("{name}: {message}\n").as_bytes());
}
