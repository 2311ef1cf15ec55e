//! Giving a forked child its own copy of the static variables, as they were at the fork.
//!
//! The copy is made before the fork, because afterwards the parent goes on changing the shared pages.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};

/// Each moved area with its copy, or with none if memory ran out.
type Snapshots = Vec<(Range<usize>, Option<*mut c_void>)>;

thread_local! {
    /// Not a static variable, which parent and child might share.
    static SNAPSHOTS: Cell<Snapshots> = const { Cell::new(Vec::new()) };
}

/// This process is a forked child, and its data is private again.
static IS_PRIVATE: AtomicBool = AtomicBool::new(false);

/// Registers the handlers, once, and returns whether they are in place.
///
/// This should come before the program registers any. The first to register prepares last and is first to
/// run in the child, so no other handler's store falls outside the copy or into the parent's pages.
pub fn prepare_for_forks() -> bool {
    static REGISTERED: OnceLock<bool> = OnceLock::new();
    // SAFETY: the handlers may run at any fork, and the library is never unloaded.
    *REGISTERED
        .get_or_init(|| unsafe { libc::pthread_atfork(Some(prepare), Some(in_parent), Some(in_child)) == 0 })
}

extern "C" fn prepare() {
    let statics = super::STATICS.get().filter(|_| !IS_PRIVATE.load(Ordering::Relaxed));
    let areas = statics.into_iter().flat_map(|statics| &statics.writable);
    let copy = |area: &super::Area| {
        Some((area.addresses.clone(), snapshot(area.file.as_ref()?, area.addresses.len())))
    };
    SNAPSHOTS.set(areas.filter_map(copy).collect());
}

/// Skips the file's holes, which reading through the mapping would fill.
fn snapshot(file: &OwnedFd, len: usize) -> Option<*mut c_void> {
    let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: a new mapping disturbs nothing.
    let copy = unsafe { mm::mmap_anonymous(std::ptr::null_mut(), len, protection, flags) }.ok()?;
    let mut end = 0;
    loop {
        let start = match seek(file, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return Some(copy),
            found => found.ok()?,
        };
        end = seek(file, SeekFrom::Hole(start)).ok()?;
        // SAFETY: the copy is as long as the file.
        unsafe {
            super::transfer(
                libc::SYS_pread64,
                file,
                copy.addr() + start as usize,
                (end - start) as usize,
                start as usize,
            )
        }?;
    }
}

extern "C" fn in_parent() {
    for (addresses, copy) in SNAPSHOTS.take() {
        // SAFETY: only the child uses the copy.
        copy.map(|copy| unsafe { mm::munmap(copy, addresses.len()) });
    }
}

extern "C" fn in_child() {
    let mut any_moved = false;
    for (addresses, copy) in SNAPSHOTS.take() {
        let (start, len) = (addresses.start as *mut c_void, addresses.len());
        // SAFETY: the copy holds what the child should see there, and the child has no other thread.
        let put_in_place = |copy| unsafe { mm::mremap_fixed(copy, len, len, MremapFlags::MAYMOVE, start) };
        if copy.is_none_or(|copy| put_in_place(copy).is_err()) {
            // Going on would change the parent's variables.
            let _ = rustix::io::write(
                rustix::stdio::stderr(),
                b"culvert: fork: no memory for the child's static data\n",
            );
            // SAFETY: `_exit` has no preconditions.
            unsafe { libc::_exit(1) };
        }
        any_moved = true;
    }
    // Not before every area is private, since this variable may lie in one.
    IS_PRIVATE.fetch_or(any_moved, Ordering::Relaxed);
}
