//! Ending this process, when several threads may want to at once.

use std::io::Write;
use std::sync::atomic::{AtomicI32, Ordering};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
}

/// The thread that is ending the process, or 0.
static ENDING: AtomicI32 = AtomicI32::new(0);

/// Makes this thread the one that ends the process, or else never returns. Two threads that flushed
/// during an exit could print the same buffer twice.
pub fn claim() {
    let this = rustix::thread::gettid().as_raw_nonzero().get();
    if ENDING.compare_exchange(0, this, Ordering::SeqCst, Ordering::SeqCst).is_err_and(|other| other != this)
    {
        loop {
            std::thread::park();
        }
    }
}

pub fn is_claimed() -> bool {
    ENDING.load(Ordering::SeqCst) != 0
}

/// For when there is no launcher to print it.
pub fn complain(message: &str) {
    // There is nowhere left to report a failure to.
    let _ = std::io::stderr().write_all(format!("culvert: {message}\n").as_bytes());
}

/// Runs no exit handlers, since other threads may still be in the middle of anything.
pub fn flush_and_exit(status: i32) -> ! {
    // SAFETY: `fflush` takes each stream's lock. The standard streams come first, because flushing all
    // waits for a thread that is blocked reading.
    unsafe {
        libc::fflush(stdout);
        libc::fflush(stderr);
        let _ = std::io::stdout().flush();
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
