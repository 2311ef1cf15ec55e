//! Making the program's static variables symmetric.
//!
//! The executable's writable data moves into a shared file that is mapped back in place, so neighbours can
//! map it like the heap. Where that would not be safe it stays put, and other PEs reach it by messages.

mod fork;
mod image;
mod names;

use std::fs::File;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::param::page_size;

pub use fork::prepare_for_forks;
use image::{Image, Writable};
pub use names::name_of;

/// Whole pages of the executable's writable data.
pub struct Area {
    pub addresses: Range<usize>,
    /// Present if the pages have moved.
    pub file: Option<OwnedFd>,
}

pub struct Statics {
    pub writable: Vec<Area>,
    /// Constants, which are the same on every PE.
    pub read_only: Vec<Range<usize>>,
}

pub static NONE: Statics = Statics { writable: Vec::new(), read_only: Vec::new() };

static STATICS: OnceLock<Statics> = OnceLock::new();

/// The first call moves the data, for good, and should come before the library starts its threads.
pub fn get() -> &'static Statics {
    STATICS.get_or_init(|| {
        let image = Image::of_executable();
        // Another thread's store could fall between the copy and the new mapping. With `-static`, the data
        // includes that of the C library, which `fork` changes before any handler could stop the sharing.
        let may_move = image.is_dynamic && is_only_thread() && prepare_for_forks();
        let area =
            |data: Writable| Area { file: may_move.then(|| share(&data)).flatten(), addresses: data.pages };
        Statics { writable: image.writable.into_iter().map(area).collect(), read_only: image.read_only }
    })
}

fn is_only_thread() -> bool {
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}

fn share(data: &Writable) -> Option<OwnedFd> {
    let Range { start, end } = data.pages;
    let file = ucx::internal::create_shared_file("shmem-statics", end - start).ok()?;
    let _calm = ucx::internal::NoSignals::begin();
    let runs = runs_to_copy(data);
    // From here until the new mapping is in place, nothing may write to a static variable.
    for run in runs {
        // SAFETY: the run is part of the executable's data.
        unsafe { transfer(libc::SYS_pwrite64, &file, run.start, run.len(), run.start - start) }?;
    }
    let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
    // SAFETY: the file holds exactly what these pages hold, so the program cannot tell the difference.
    unsafe { mm::mmap(start as *mut _, end - start, protection, flags, &file, 0) }.ok()?;
    Some(file)
}

/// Reads or writes a file with a raw system call. A sanitizer would object to the C library's touching the
/// guard zones between variables.
///
/// # Safety
/// `call` must be `SYS_pread64` or `SYS_pwrite64`, and the memory valid for that.
unsafe fn transfer(
    call: libc::c_long,
    file: &OwnedFd,
    address: usize,
    len: usize,
    offset: usize,
) -> Option<()> {
    let mut done = 0;
    while done < len {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        // SAFETY: the caller's promise.
        let count = unsafe { libc::syscall(call, descriptor, address + done, len - done, offset + done) };
        done += usize::try_from(count).ok().filter(|&count| count > 0)?;
    }
    Some(())
}

/// All pages but those known to be zero, so that a huge array that is still unused costs nothing.
fn runs_to_copy(data: &Writable) -> Vec<Range<usize>> {
    let (anonymous, page) = (data.initialised_end..data.pages.end, page_size());
    let mut runs = Vec::from([data.pages.start..anonymous.start; 1]);
    let touched = touched_pages(anonymous.clone());
    for (index, address) in anonymous.step_by(page).enumerate() {
        match runs.last_mut() {
            _ if touched.as_ref().is_some_and(|touched| !touched[index]) => {}
            Some(run) if run.end == address => run.end += page,
            _ => runs.push(address..address + page),
        }
    }
    runs
}

/// For each page, whether it is in memory or in swap. `None` if the kernel does not say.
fn touched_pages(pages: Range<usize>) -> Option<Vec<bool>> {
    const ENTRY: usize = size_of::<u64>();
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    let (map, page) = (File::open("/proc/self/pagemap").ok()?, page_size());
    let read = |first_address: usize, count: usize| {
        let mut entries = vec![0; count * ENTRY];
        map.read_exact_at(&mut entries, (first_address / page * ENTRY) as u64).ok()?;
        let touched = |entry: &[u8; ENTRY]| u64::from_ne_bytes(*entry) & PRESENT_OR_SWAPPED != 0;
        Some(Vec::from_iter(entries.as_chunks().0.iter().map(touched)))
    };
    // An emulator may show another process's pages, or none. The stack is certainly in use.
    read(std::ptr::from_ref(&map).addr(), 1).filter(|stack| stack[0])?;
    read(pages.start, pages.len() / page)
}
