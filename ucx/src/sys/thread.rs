//! Threads that stay out of the program's way.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

use crate::error::{Attempting, Result};

/// Starts a thread with every signal blocked, so that the program's handlers never run on it.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let _inherited = NoSignals::begin();
    Builder::new()
        .name(name.to_owned())
        .spawn(super::sanitizer::unwatched(body))
        .attempting(format_args!("start the {name} thread"))
}

/// Blocks every signal in this thread while it exists.
pub struct NoSignals(libc::sigset_t);

impl NoSignals {
    /// Starts the blocking.
    pub fn begin() -> Self {
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
        // SAFETY: `all` is filled before it is read, and an all-zero set is valid.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
            Self(before.assume_init())
        }
    }
}

impl Drop for NoSignals {
    fn drop(&mut self) {
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}
