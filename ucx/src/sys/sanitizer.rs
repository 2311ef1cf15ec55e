//! Living in a program that was built with ThreadSanitizer.
//!
//! The sanitizer sees this library's calls of `malloc` and `memcpy`, but not its locks. So it would take whatever a
//! service thread hands over for a race.

use std::ffi::{c_char, c_int};
use std::sync::LazyLock;

use super::library::Library;

/// It takes a file and a line, for its reports.
type Annotation = unsafe extern "C" fn(*const c_char, c_int);

/// `work`, with its thread's accesses hidden from the sanitizer, if there is one.
pub fn unwatched(work: impl FnOnce() + Send) -> impl FnOnce() + Send {
    static SWITCHES: LazyLock<Option<[Annotation; 2]>> = LazyLock::new(|| {
        // SAFETY: that is their type. Each switches reads and writes alike.
        let find = |name| unsafe { Library::PROCESS.function(name) };
        Some([find("AnnotateIgnoreWritesBegin")?, find("AnnotateIgnoreWritesEnd")?])
    });
    // The new thread must not need the loader's lock, which this one may hold.
    let switches = *SWITCHES;
    move || {
        // SAFETY: the calls pair up, and the name ends in a zero.
        let switch = |index: usize| switches.map(|both| unsafe { both[index](c"".as_ptr(), 0) });
        switch(0);
        work();
        switch(1);
    }
}
