//! How a process learns its place in the job, meets the other ranks, and ends the job.

pub mod control;
mod exit;
mod launched;

use std::sync::LazyLock;
use std::time::Instant;

use crate::Rank;
use crate::error::{Error, Result};
use control::Gathered;

/// What a launcher does for its ranks.
pub trait Bootstrap: Send + Sync {
    fn rank(&self) -> Rank;

    fn size(&self) -> u32;

    /// From now on, this process must not end without [`finalize`](Self::finalize).
    fn join(&self) -> Result<()> {
        Ok(())
    }

    /// Returns when every rank has called it.
    fn finalize(&self) -> Result<()> {
        Ok(())
    }

    /// Gives every rank the bytes of every rank. It returns when all have called it.
    fn exchange(&self, own: Vec<u8>) -> Result<Gathered>;

    /// Whether some rank is exiting or finalizing, so that a wait may be in vain.
    fn anyone_departed(&self) -> bool {
        false
    }

    /// This rank has waited so long, and nothing has moved.
    fn report_idle(&self, _since: Instant) {}

    /// This rank is in a barrier of all ranks.
    fn report_awaiting_all(&self, _since: Instant) {}

    /// Has the other ranks flush their output and exit.
    fn announce_exit(&self, _status: u8) {}

    /// Has the job end with this message. A `consequence` gives way to its cause, if that is known.
    fn announce_failure(&self, message: String, _consequence: bool) {
        exit::complain(&message);
    }
}

/// No launcher: a job of one.
struct Alone;

impl Bootstrap for Alone {
    fn rank(&self) -> Rank {
        0
    }

    fn size(&self) -> u32 {
        1
    }

    fn exchange(&self, own: Vec<u8>) -> Result<Gathered> {
        Ok(Gathered::unpack(Gathered::pack([own]), 1).expect("it was just packed"))
    }
}

/// The launcher outlasts any one [`Job`](crate::Job), so that a process can join again.
pub fn current() -> Result<&'static dyn Bootstrap> {
    static FOUND: LazyLock<Result<&'static dyn Bootstrap>> =
        LazyLock::new(|| match launched::Launched::find()? {
            Some(launched) => Ok(launched),
            None => Ok(&Alone),
        });
    FOUND.clone()
}

/// Ends the whole job because `call` failed, with status 1 and one message that names this rank.
#[cold]
pub fn fail(call: &str, error: &Error) -> ! {
    let launcher = current();
    exit::claim();
    match launcher {
        Ok(launcher) => {
            let message = format!("rank {}: {call}: {error}", launcher.rank());
            launcher.announce_failure(message, matches!(error, Error::Lost { .. }));
        }
        Err(_) => exit::complain(&format!("{call}: {error}")),
    }
    exit::flush_and_exit(1)
}

/// Ends the whole job with `status`. This process exits as by `exit`; the others flush their output.
pub fn exit_job(status: i32) -> ! {
    let launcher = current();
    exit::claim();
    launcher.inspect(|launcher| launcher.announce_exit(status as u8)).ok();
    std::process::exit(status)
}
