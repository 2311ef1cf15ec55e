//! Optional libraries, which are loaded at run time and stay for good.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

#[derive(Clone, Copy)]
pub struct Library(*mut c_void);

impl Library {
    /// Stands for all that the process has loaded.
    pub const PROCESS: Self = Self(libc::RTLD_DEFAULT);

    /// The error is the loader's.
    pub fn load(file: &CStr) -> Result<Self, String> {
        Self::open(file, 0)
    }

    /// `None` unless the process has loaded it already.
    pub fn if_loaded(file: &CStr) -> Option<Self> {
        Self::open(file, libc::RTLD_NOLOAD).ok()
    }

    fn open(file: &CStr, flags: c_int) -> Result<Self, String> {
        // SAFETY: the name ends in a zero, and `dlopen` has this signature. It is looked up because a reference to
        // it makes the linker warn of every `-static` program, where this finds nothing.
        unsafe {
            let dlopen: unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void = Self::PROCESS
                .function("dlopen")
                .ok_or_else(|| format!("a static program cannot load {}", file.to_string_lossy()))?;
            let library = dlopen(file.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL | flags);
            if !library.is_null() {
                return Ok(Self(library));
            }
            let cause = libc::dlerror();
            Err(if cause.is_null() {
                "it is not loaded".into()
            } else {
                CStr::from_ptr(cause).to_string_lossy().into()
            })
        }
    }

    /// # Safety
    /// `Function` must be the type of the symbol.
    pub unsafe fn function<Function>(self, name: &str) -> Option<Function> {
        let name = CString::new(name).ok()?;
        // SAFETY: the caller's promise.
        unsafe {
            let address = libc::dlsym(self.0, name.as_ptr());
            (!address.is_null()).then(|| std::mem::transmute_copy(&address))
        }
    }
}

/// How many libraries the process has loaded so far. It is never zero.
pub fn added() -> u64 {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, count: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and the caller below a place for the count.
        unsafe { count.cast::<u64>().write((*info).dlpi_adds) };
        1
    }
    let mut count = 0u64;
    // SAFETY: the callback has the type that the loader expects, and `count` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) };
    count + 1
}
