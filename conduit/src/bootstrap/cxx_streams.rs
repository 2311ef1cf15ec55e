//! The standard streams of C++. After `sync_with_stdio(false)` they have buffers of their own, which only exit
//! handlers would flush.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

/// libstdc++'s `cout`, `clog`, `wcout` and `wclog`, each with its `flush`. Those of libc++ never buffer.
const NAMES: [[&CStr; 2]; 4] =
    [[c"_ZSt4cout", FLUSH], [c"_ZSt4clog", FLUSH], [c"_ZSt5wcout", WIDE_FLUSH], [c"_ZSt5wclog", WIDE_FLUSH]];
const FLUSH: &CStr = c"_ZNSo5flushEv";
const WIDE_FLUSH: &CStr = c"_ZNSt13basic_ostreamIwSt11char_traitsIwEE5flushEv";

/// Their addresses, or 0.
static FOUND: OnceLock<[[usize; 2]; 4]> = OnceLock::new();

/// Must come before [`flush`], which may run in a signal handler.
pub fn find() {
    // SAFETY: the name is a C string.
    let address = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.expose_provenance();
    FOUND.get_or_init(|| {
        let found =
            if address(FLUSH) == 0 { Default::default() } else { NAMES.map(|names| names.map(address)) };
        // SAFETY: it has no preconditions. The program must not find this failure as its own.
        unsafe { libc::dlerror() };
        found
    });
}

pub fn flush() {
    for &[stream, flush] in FOUND.get().into_iter().flatten().filter(|pair| !pair.contains(&0)) {
        let stream = std::ptr::with_exposed_provenance_mut::<c_void>(stream);
        // SAFETY: the symbols have these types. A stream that has been constructed starts with a pointer to its
        // virtual functions, and is never destroyed. It has no lock, so this is no safer against a thread that
        // is printing than `exit` is.
        unsafe {
            if stream.cast::<usize>().read() != 0 {
                std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void) -> *mut c_void>(flush)(stream);
            }
        }
    }
}
