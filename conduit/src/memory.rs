//! Memory of one rank, which others reach once it has been bound to an endpoint and published.

use std::fmt;
use std::sync::Arc;

use ucx::{MemoryKind, Region};

use crate::error::Result;
use crate::limits::{Charge, Purpose};
use crate::ranks::Ranks;

/// Memory of this rank alone, to [bind](crate::Endpoint::bind) to an endpoint.
///
/// Once it is dropped, accesses through a transport are refused, and those of neighbours reach nothing.
pub struct Memory {
    pub(crate) region: Arc<Region>,
    /// The library has allocated it on the host.
    is_shared: bool,
    _charge: Option<Charge>,
}

impl Memory {
    pub(crate) fn allocate(ranks: &Ranks, size: usize) -> Result<Self> {
        let _charge = Some(ranks.budget.charge(Purpose::Allocated, size, size as u64)?);
        Ok(Self { region: Arc::new(ranks.context.allocate_aligned(size, 1)?), is_shared: true, _charge })
    }

    pub(crate) fn allocate_on(ranks: &Ranks, kind: MemoryKind, device: u32, size: usize) -> Result<Self> {
        match kind {
            MemoryKind::Host => Self::allocate(ranks, size),
            _ => Ok(Self {
                region: Arc::new(ranks.context.allocate_on(kind, device, size)?),
                is_shared: false,
                _charge: None,
            }),
        }
    }

    /// # Safety
    /// As for [`ucx::Context::register`].
    pub(crate) unsafe fn register(ranks: &Ranks, start: *mut u8, size: usize) -> Result<Self> {
        let is_on_host = ranks.context.locate(start, size)?.kind() == MemoryKind::Host;
        let _charge = if is_on_host { ranks.budget.charge_existing(size)? } else { None };
        // SAFETY: the caller's promise.
        let region = Arc::new(unsafe { ranks.context.register(start, size) }?);
        Ok(Self { region, is_shared: false, _charge })
    }

    /// Its start.
    pub fn as_ptr(&self) -> *mut u8 {
        self.region.as_ptr()
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.region.size()
    }

    /// Where it is.
    pub fn kind(&self) -> MemoryKind {
        self.region.kind()
    }

    /// The number of the GPU that has it.
    pub fn device(&self) -> Option<u32> {
        self.region.buffer().device()
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // A handler may be copying a payload into it.
        while Arc::strong_count(&self.region) > 1 {
            std::thread::yield_now();
        }
        if self.is_shared() {
            // SAFETY: the range is the region's own mapping. Windows keep the file open, but need no pages.
            unsafe { libc::madvise(self.as_ptr().cast(), self.size(), libc::MADV_REMOVE) };
        }
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Memory({} bytes at {:p})", self.size(), self.as_ptr())
    }
}
