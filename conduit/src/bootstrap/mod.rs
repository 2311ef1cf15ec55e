//! How a process learns its place in the job, meets the other ranks, and ends the job.

pub mod account;
pub mod control;
pub mod cxx_streams;
pub mod exit;
mod foreign;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod gasnet;
mod launched;
pub mod line;
pub mod referee;
pub mod settings;
pub mod signal;
mod sigquit;

use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use ucx::internal::{Birthplace, Flag};

use crate::Rank;
use crate::error::{Error, Result};
use control::{Gathered, RANK_VARIABLE, SOCKET_VARIABLE};
pub use foreign::host_name;
use launched::Launched;

ucx::variable_table! {
    pub struct SpawnSettings {
        /// Report each step by which ranks start and end.
        verbose: Flag = "GASNET_SPAWN_VERBOSE", default "n";
    }
}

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

    /// This rank has long been waiting in a collective, or for a lock.
    fn report_suspicion(&self) {}

    /// Has the other ranks flush their output and exit.
    fn announce_exit(&self, _status: u8) {}

    /// This rank is a GASNet client, and gets this long for each step of an exit.
    fn set_exit_timeout(&self, _timeout: Duration) {}

    /// Ends the job of a GASNet client, once the other ranks have had time to follow. Async-signal-safe.
    fn announce_quit(&self, _status: u8) {}

    /// After that, waits until no rank needs this one. Async-signal-safe.
    fn await_dismissal(&self) {}

    /// Has the job end with this message. A `consequence` gives way to its cause, if that is known. Returns whether
    /// anybody is there to end it.
    fn announce_failure(&self, message: String, _consequence: bool) -> bool {
        exit::complain(&message);
        false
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
static CURRENT: OnceLock<Result<&'static dyn Bootstrap>> = OnceLock::new();

/// The process that has the connection to a launcher.
static BIRTHPLACE: OnceLock<Birthplace> = OnceLock::new();

/// Whether this process is a copy of a rank. It is no part of the job, and its end is its own.
pub fn is_forked_child() -> bool {
    BIRTHPLACE.get().is_some_and(|birthplace| !birthplace.is_here())
}

pub fn current() -> Result<&'static dyn Bootstrap> {
    cxx_streams::find();
    ucx::internal::reserve_standard_streams();
    let find = || Ok(foreign::find_any()?.map_or(&Alone as &dyn Bootstrap, |launched| launched));
    CURRENT.get_or_init(find).clone()
}

/// Whether this process has a launcher, or has settled for none.
pub fn is_decided() -> bool {
    CURRENT.get().is_some() || std::env::var_os(SOCKET_VARIABLE).is_some()
}

/// Makes this process, which its launcher has just forked, a rank.
pub fn take_place(control: UnixStream, rank: Rank, size: u32) -> Result<()> {
    ucx::internal::enable_bias();
    CURRENT.get_or_init(|| Ok(Launched::connect(control.into(), rank, size)?)).clone().map(drop)
}

/// This process's rank, without connecting to the launcher.
fn expected_rank() -> Rank {
    let given = || std::env::var_os(SOCKET_VARIABLE).and(std::env::var(RANK_VARIABLE).ok()?.parse().ok());
    match CURRENT.get() {
        Some(Ok(launcher)) => launcher.rank(),
        _ => given().or_else(foreign::announced_rank).unwrap_or(0),
    }
}

/// Ends the whole job because `call` failed, with status 1 and one message that names this rank.
#[cold]
pub fn fail(call: &str, error: &Error) -> ! {
    if is_forked_child() {
        exit::complain(&format!("a child of rank {}: {call}: {error}", expected_rank()));
        // SAFETY: `_exit` has no preconditions. A flush would repeat the parent's output.
        unsafe { libc::_exit(1) }
    }
    let (launcher, consequence) = (current(), matches!(error, Error::Lost { .. }));
    // The launcher ends such a rank like any other, so that its handler of SIGQUIT or SIGTERM runs.
    let stays =
        consequence && (gasnet::is_client() || sigquit::program_handles_sigterm()) && !exit::is_claimed();
    if !stays {
        exit::claim();
    }
    match launcher {
        Ok(launcher) => {
            let message = format!("rank {}: {call}: {error}", launcher.rank());
            if launcher.announce_failure(message, consequence) && stays && launcher.size() > 1 {
                exit::await_the_end();
            }
        }
        Err(_) => exit::complain(&format!("{call}: {error}")),
    }
    exit::claim();
    exit::flush_and_exit(1)
}

/// For the C libraries, where a panic must neither cross into C nor leave the other ranks waiting. From
/// now on one goes to `fail`, which is [`fail`] or ends in it.
pub fn end_job_on_panic(fail: fn(&str, Error) -> !) {
    std::panic::set_hook(Box::new(move |panic| match panic.payload().downcast_ref::<&str>() {
        Some(&text) if is_forked_child() => fail("fork", Error::Invalid(text.into())),
        _ => fail("internal error", Error::Setup(panic.to_string())),
    }));
}

/// Ends the whole job with `status`. This process exits as by `exit`; the others flush their output.
pub fn exit_job(status: i32) -> ! {
    if !is_forked_child() {
        let launcher = current();
        exit::claim();
        launcher.inspect(|launcher| launcher.announce_exit(status as u8)).ok();
    }
    std::process::exit(status)
}
