//! A job with no launcher: the program forks its ranks, and stays behind to watch them.

use super::crew::Start;
use super::spawn::Side;
use super::{Binding, Launch};
use crate::bootstrap::{self, cxx_streams, exit, settings, signal};
use crate::error::Result;

ucx::variable_table! {
    struct Settings {
        /// The number of ranks that a program forks if no launcher has started it.
        ranks: u32 = "GASNET_PSHM_NODES", default "1";
    }
}

/// Turns this process into the job that `GASNET_PSHM_NODES` asks for, unless it has a launcher. The call
/// returns in each rank, which has only the calling thread. Make it before anything else in this crate.
pub fn fork_ranks() -> Result<()> {
    if bootstrap::is_decided() {
        return Ok(());
    }
    let Settings { ranks } = settings::read()?;
    if ranks <= 1 {
        return Ok(());
    }
    let program = std::env::args_os().next().unwrap_or_default();
    let launch = Launch { ranks: Some(ranks), program, binding: Binding::None, ..Launch::default() };
    let on_child = signal::action(libc::SIGCHLD);
    // Or else every rank would print it.
    cxx_streams::find();
    exit::flush();
    match launch.supervise("culvert", Start::Fork) {
        // The program's exit handlers are for the ranks to run.
        Side::Launcher(status) => exit::flush_and_exit(status.into()),
        Side::Rank(place) => {
            // SAFETY: it is the action that the program had.
            unsafe { libc::sigaction(libc::SIGCHLD, &on_child, std::ptr::null_mut()) };
            bootstrap::take_place(place.control, place.rank, ranks)
        }
    }
}
