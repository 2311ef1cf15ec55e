//! Ending this process, when several threads may want to at once.

use std::ffi::c_void;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

// glibc's list of open streams.
unsafe extern "C" {
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_iter_begin() -> *mut c_void;
    fn _IO_iter_end() -> *mut c_void;
    fn _IO_iter_next(position: *mut c_void) -> *mut c_void;
    fn _IO_iter_file(position: *mut c_void) -> *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
}

/// The thread that is ending the process, or 0.
static ENDING: AtomicI32 = AtomicI32::new(0);

/// Makes this thread the one that ends the process, or else never returns. Two threads that flushed
/// during an exit could print the same buffer twice.
pub fn claim() {
    let this = rustix::thread::gettid().as_raw_nonzero().get();
    if ENDING.compare_exchange(0, this, Ordering::SeqCst, Ordering::SeqCst).is_err_and(|other| other != this)
    {
        await_the_end();
    }
}

/// For a thread that leaves it to another thread, or to a signal, to end the process.
pub fn await_the_end() -> ! {
    loop {
        rustix::event::pause();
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

/// Flushes the streams that hold output. `fflush(NULL)` would wait for a thread that is blocked reading.
pub fn flush() {
    // SAFETY: the list's lock keeps each stream open, and `fflush` takes the stream's own lock.
    unsafe {
        _IO_list_lock();
        let mut position = _IO_iter_begin();
        while position != _IO_iter_end() {
            if __fpending(_IO_iter_file(position)) > 0 {
                libc::fflush(_IO_iter_file(position));
            }
            position = _IO_iter_next(position);
        }
        _IO_list_unlock();
    }
    super::cxx_streams::flush();
    // There is nobody to tell of a failure.
    let _ = std::io::stdout().flush();
}

/// Is given the status, and returns the one to exit with.
pub type LastRites = Box<dyn Fn(i32) -> i32 + Send + Sync>;

/// What [`flush_and_exit`] does last.
pub static LAST_RITES: OnceLock<LastRites> = OnceLock::new();

/// Runs no exit handlers, since other threads may still be in the middle of anything.
pub fn flush_and_exit(status: i32) -> ! {
    flush();
    let status = LAST_RITES.get().map_or(status, |rites| rites(status));
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
