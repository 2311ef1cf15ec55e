//! Where the installation is. It is found at run time, so that an installed tree can be moved.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The files that are read if they exist. A later one overrides an earlier one.
pub fn config_files() -> Vec<PathBuf> {
    let installed = library_path().and_then(|path| Some(path.parent()?.parent()?.join("etc/ucx")));
    let chosen = std::env::var_os("UCX_CONFIG_DIR").filter(|text| !text.is_empty()).map(PathBuf::from);
    installed.into_iter().chain(chosen).map(|directory| directory.join("ucx.conf")).collect()
}

/// The shared library or the program that this crate is linked into, with symbolic links resolved.
pub fn library_path() -> Option<PathBuf> {
    // SAFETY: `getauxval` has no preconditions.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    let program = object_at(program_headers as *const c_void).map(|object| object.dli_fbase);
    match object_at(library_path as *const c_void) {
        Some(object) if Some(object.dli_fbase) != program && !object.dli_fname.is_null() => {
            // SAFETY: the loader keeps the name for as long as the object, which is running this code.
            let name = unsafe { CStr::from_ptr(object.dli_fname) };
            Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
        }
        // The loader's name for the program is only `argv[0]`.
        _ => std::env::current_exe().ok(),
    }
}

fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
    let mut object = MaybeUninit::uninit();
    // SAFETY: `dladdr` only compares the address, and has filled `object` if it returns other than zero.
    unsafe { (libc::dladdr(address, object.as_mut_ptr()) != 0).then(|| object.assume_init()) }
}
