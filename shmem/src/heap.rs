//! The collective allocation routines.

use std::io::Write;
use std::ptr::null_mut;
use std::sync::{MutexGuard, PoisonError};

use bytesize::ByteSize;
use conduit::{Error, Result};
use rustix::mm::{Advice, madvise};

use crate::allocator::Allocator;
use crate::runtime::Runtime;

impl Runtime {
    fn allocator(&self) -> MutexGuard<'_, Allocator> {
        self.allocator.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `shmem_malloc`, and if `zeroed`, `shmem_calloc`.
    pub fn allocate(&self, size: usize, zeroed: bool) -> Result<*mut u8> {
        if size == 0 {
            return Ok(null_mut());
        }
        let block = self.allocator().allocate(size);
        let start = block.as_ref().map_or(null_mut(), |block| self.heap.as_ptr().wrapping_add(block.offset));
        if let Some(block) = block.as_ref().filter(|block| block.used_before < size) {
            self.include_in_core_dumps(block.offset + size);
        }
        match block {
            // SAFETY: the block lies in the heap, and no PE uses it before the barrier.
            Some(block) if zeroed => unsafe { start.write_bytes(0, block.used_before) },
            None if self.job.rank() == 0 => self.warn_of_exhaustion(size),
            _ => {}
        }
        self.barrier_all().map(|()| start)
    }

    /// Segments are left out by default, since a dump writes even the pages that were never touched.
    fn include_in_core_dumps(&self, len: usize) {
        // SAFETY: the range lies in the heap, and the advice does not change what it holds.
        let _only_advice = unsafe { madvise(self.heap.as_ptr().cast(), len, Advice::LinuxDoDump) };
    }

    /// Few programs check for null, and the crash that follows would not say why.
    fn warn_of_exhaustion(&self, size: usize) {
        let [size, heap, free] = [size, self.heap.smallest_size(), self.allocator().longest_free()]
            .map(|bytes| ByteSize(bytes as u64));
        let text = format!(
            "culvert: cannot allocate {size} on the symmetric heap of {heap}, whose largest free block is {free}; \
             raise SHMEM_SYMMETRIC_SIZE\n"
        );
        // The null pointer is the real report.
        let _ = std::io::stderr().write_all(text.as_bytes());
    }

    /// `shmem_free`, of a pointer that is not null.
    pub fn free(&self, block: *mut u8) -> Result<()> {
        let offset = block.addr().wrapping_sub(self.heap.as_ptr().addr());
        if !self.allocator().is_live(offset) {
            return Err(Error::Invalid(format!(
                "{block:p} is not a block of the symmetric heap; free only what an allocation returned, and only once"
            )));
        }
        self.barrier_all()?;
        self.allocator().free(offset);
        Ok(())
    }
}
