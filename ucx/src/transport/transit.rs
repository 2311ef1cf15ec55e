//! Whether anything that this process has sent may still be on its way. It needs no worker, so any thread may ask.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::liveness::tcp_info;
use crate::sys::fork::any_withheld;

static UNSEEN_MILLIS: AtomicU64 = AtomicU64::new(0);

/// Whether one of the library's TCP sockets is connecting, or holds bytes that the other host has not confirmed.
pub fn is_sending(except: BorrowedFd<'_>) -> bool {
    const LISTENING: u8 = 10;
    any_withheld(|socket| {
        let (info, mut unconfirmed): (_, libc::c_int) = (tcp_info(socket), 0);
        // Any other kind of descriptor has the state 0.
        if socket.as_raw_fd() == except.as_raw_fd() || matches!(info.tcpi_state, 0 | LISTENING) {
            return false;
        }
        // SAFETY: the request fills in an `int`.
        unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut unconfirmed) };
        info.tcpi_unacked > 0 || unconfirmed > 0
    })
}

/// How long other links may take to deliver or to fail, with nothing to show for it.
pub fn longest_unseen() -> Duration {
    Duration::from_millis(UNSEEN_MILLIS.load(Relaxed))
}

/// A link has been made that may take so long. `None` is for ever.
#[cfg(feature = "verbs")]
pub(super) fn note_unseen(time: Option<Duration>) {
    UNSEEN_MILLIS.fetch_max(time.map_or(u32::MAX.into(), |time| time.as_millis() as u64), Relaxed);
}
