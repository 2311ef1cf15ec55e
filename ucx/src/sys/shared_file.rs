//! Memory that other processes can map: an anonymous file whose size is sealed.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use bytesize::ByteSize;
use memmap2::{Advice, MmapOptions, MmapRaw, RemapOptions};
use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use crate::error::{Attempting, Error, Result};
use crate::sys::standard_streams;

const ROUND_SIZE: usize = 16 << 20;
/// A huge page, so that a staggered mapping can still use those.
const GAP: usize = 2 << 20;

/// A zero-filled file of `len` bytes. Its pages are committed when touched.
pub fn create(name: &str, len: usize) -> Result<OwnedFd> {
    let size = ByteSize(len as u64);
    // Beyond this limit the kernel sends SIGXFSZ, which would end the process without a word.
    if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&limit| limit < len as u64) {
        return Err(Error::System(format!(
            "cannot create {size} of shared memory: the limit on file sizes is {}; raise it with ulimit -f",
            ByteSize(limit)
        )));
    }
    let create = || -> rustix::io::Result<OwnedFd> {
        standard_streams::reserve();
        let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, len as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok(file)
    };
    create().attempting(format_args!("create {size} of shared memory"))
}

/// Maps the first `len` bytes of `file`, which may come from a peer. Core dumps leave the mapping out,
/// since they would write out every page, touched or not, and delay the end of the job.
pub fn map(file: impl AsFd, len: usize) -> Result<MmapRaw> {
    // A file that is short, or could become so, would turn an access into SIGBUS.
    let sealed = fs::fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK));
    if !sealed || !fs::fstat(&file).is_ok_and(|stat| stat.st_size as u64 >= len as u64) {
        return Err(Error::Invalid(format!("the shared file is not sealed at {len} bytes or more")));
    }
    map_staggered(&file, len).map_or_else(|| map_unchecked(file, len), Ok)
}

/// The kernel places each mapping right below the last, and AMD's first cache cannot hold two lines at once that
/// lie a multiple of 256 MiB apart. So a mapping of a round size leaves a gap above itself, if there is room.
fn map_staggered(file: impl AsFd, len: usize) -> Option<MmapRaw> {
    if !len.is_multiple_of(ROUND_SIZE) {
        return None;
    }
    let mut mapping = map_unchecked(file, len.checked_add(GAP)?).ok()?;
    // SAFETY: nothing refers to the mapping yet, and it shrinks to bytes that the file has.
    unsafe { mapping.remap(len, RemapOptions::new()) }.ok()?;
    Some(mapping)
}

fn map_unchecked(file: impl AsFd, len: usize) -> Result<MmapRaw> {
    let mapping = MmapOptions::new().len(len).map_raw(file.as_fd().as_raw_fd());
    let mapping = mapping.attempting(format_args!("map {} of shared memory", ByteSize(len as u64)))?;
    // Only advice.
    let _ = mapping.advise(Advice::DontDump);
    Ok(mapping)
}

/// Maps a file from [`create`] at a multiple of `alignment`. Returns a longer mapping, and that place in it.
pub fn map_aligned(file: &OwnedFd, len: usize, alignment: usize) -> Result<(MmapRaw, *mut u8)> {
    let room = map_unchecked(file, len + alignment.saturating_sub(rustix::param::page_size()))?;
    let start = room.as_mut_ptr().map_addr(|address| address.next_multiple_of(alignment));
    if start != room.as_mut_ptr() {
        let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the range lies in `room`, which nothing uses yet.
        unsafe { mm::mmap(start.cast(), len, protection, flags, file, 0) }
            .attempting(format_args!("map {} of shared memory", ByteSize(len as u64)))?;
        // Only advice.
        let _ = room.advise(Advice::DontDump);
    }
    Ok((room, start))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU8;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[test]
    fn mappings_of_a_round_size_are_whole_and_do_not_abut() {
        let len = 256 << 20;
        let file = create("test", len).unwrap();
        let mappings = [(); 4].map(|()| map(&file, len).unwrap());
        // SAFETY: the last byte of a mapping that only this test uses.
        let last = |mapping: &MmapRaw| unsafe { AtomicU8::from_ptr(mapping.as_mut_ptr().add(len - 1)) };
        last(&mappings[0]).store(7, Relaxed);
        for pair in mappings.windows(2) {
            assert_eq!((pair[1].len(), last(&pair[1]).load(Relaxed)), (len, 7));
            assert_ne!(pair[0].as_ptr().addr() - len, pair[1].as_ptr().addr());
        }
    }
}
