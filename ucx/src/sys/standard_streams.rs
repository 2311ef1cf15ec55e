//! Keeping the library's descriptors off the numbers of the standard streams.
//!
//! If a program has closed one, the next new descriptor takes its number, and `printf` would write into shared memory.

use std::os::fd::{AsRawFd, IntoRawFd};

use rustix::fs::{Mode, OFlags};

/// Call this before making a descriptor. Each free number gets one on which reading and writing fail as before.
pub fn reserve() {
    // SAFETY: `F_GETFD` changes nothing.
    if (0..3).all(|number| unsafe { libc::fcntl(number, libc::F_GETFD) } >= 0) {
        return;
    }
    while let Ok(filler) = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        && filler.as_raw_fd() < 3
    {
        let _kept_open = filler.into_raw_fd();
    }
}
