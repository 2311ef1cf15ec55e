//! Where the executable's data is, according to its program headers.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use libc::{Elf64_Phdr, PF_R, PF_W, PT_GNU_RELRO, PT_INTERP, PT_LOAD, dl_phdr_info};

pub struct Writable {
    pub pages: Range<usize>,
    /// The pages from here on come from no file, and start as zero.
    pub initialised_end: usize,
}

pub struct Image {
    pub writable: Vec<Writable>,
    pub read_only: Vec<Range<usize>>,
    pub is_dynamic: bool,
}

/// The load address and the headers.
type Found = (usize, Vec<Elf64_Phdr>);

/// The executable comes first, so this stops after one object.
unsafe extern "C" fn take_first(object: *mut dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid description, and `find` a `Found`.
    unsafe {
        let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
        *found.cast::<Found>() = ((*object).dlpi_addr as usize, headers.to_vec());
    }
    1
}

fn find() -> Found {
    let mut found = Found::default();
    // SAFETY: the callback gets the `Found` that it expects.
    unsafe { libc::dl_iterate_phdr(Some(take_first), (&raw mut found).cast()) };
    found
}

/// What the loader has added to the addresses in the executable's file.
pub fn load_address() -> usize {
    find().0
}

impl Image {
    pub fn of_executable() -> Self {
        let ((base, headers), page) = (find(), rustix::param::page_size());
        let of_type = |wanted| headers.iter().filter(move |header| header.p_type == wanted);
        let span = |header: &Elf64_Phdr, len: u64| {
            base + header.p_vaddr as usize..base + (header.p_vaddr + len) as usize
        };

        let relro = of_type(PT_GNU_RELRO).next().map_or(0..0, |header| span(header, header.p_memsz));
        let (mut writable, mut read_only) = (Vec::new(), Vec::from([relro.clone()]));
        for header in of_type(PT_LOAD).filter(|header| header.p_flags & PF_R != 0) {
            let memory = span(header, header.p_memsz);
            if header.p_flags & PF_W == 0 {
                read_only.push(memory);
                continue;
            }
            // The loader has protected the relocated constants, up to the last page that they fill.
            let start = if relro.contains(&memory.start) { relro.end } else { memory.start };
            let pages = start / page * page..memory.end.next_multiple_of(page);
            let initialised_end = span(header, header.p_filesz).end.next_multiple_of(page).max(pages.start);
            writable.extend((!pages.is_empty()).then_some(Writable { pages, initialised_end }));
        }
        Self { writable, read_only, is_dynamic: of_type(PT_INTERP).next().is_some() }
    }
}
