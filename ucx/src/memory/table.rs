//! The regions that a context has registered, as its workers look them up for peers.

use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use siphasher::sip::SipHasher;
use slab::Slab;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::{Error, Result};
use crate::gpu::{Gpu, MemoryKind};
use crate::sys::random;

/// What an access does to a region, or the most that a region allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Read,
    Write,
}

/// A range of this process's addresses.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: *mut u8,
    pub len: usize,
    pub kind: MemoryKind,
    /// Present unless the memory is the host's, or the range is another process's.
    pub gpu: Option<&'static Gpu>,
    pub allows: Usage,
}

// SAFETY: a span only describes memory; each access through one has its own justification.
unsafe impl Send for Span {}
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    /// Ordinary memory, which may be read and written.
    pub fn host(start: *mut u8, len: usize) -> Self {
        Self { start, len, kind: MemoryKind::Host, gpu: None, allows: Usage::Write }
    }

    /// Checks that `len` bytes at `offset` lie inside the span, at an address that is a multiple of
    /// `alignment`, and returns that address.
    #[inline]
    pub fn locate(&self, offset: u64, len: usize, alignment: usize) -> Result<*mut u8> {
        let address = self.start.wrapping_add(offset as usize);
        let inside = self.len.checked_sub(len).is_some_and(|last| offset <= last as u64);
        if inside && address.addr() & (alignment - 1) == 0 {
            return Ok(address);
        }
        Err(self.misplaced(inside, offset, len))
    }

    #[cold]
    fn misplaced(&self, inside: bool, offset: u64, len: usize) -> Error {
        Error::Invalid(match inside {
            true => format!("the word at offset {offset} is not aligned to its {len} bytes"),
            false => format!("{len} bytes at offset {offset} do not fit in a region of {} bytes", self.len),
        })
    }
}

/// A slot of the table in the low bits, and above them random bits that tell its tenants apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct RegionId(U64);

pub(super) const MAX_REGIONS: usize = 1 << 20;
const SLOT_MASK: u64 = MAX_REGIONS as u64 - 1;

impl RegionId {
    pub(super) fn slot(self) -> usize {
        (self.0.get() & SLOT_MASK) as usize
    }
}

/// What a neighbour must show to get a region's file.
pub type Pass = [u8; 16];

struct Entry {
    id: RegionId,
    span: Span,
    lent: Option<(Pass, Arc<OwnedFd>)>,
}

pub struct RegionTable {
    entries: RwLock<Slab<Entry>>,
    /// With a secret key, and so spares every region a call to the kernel.
    hasher: SipHasher,
    inserted: AtomicU64,
}

impl Default for RegionTable {
    fn default() -> Self {
        Self { entries: RwLock::default(), hasher: SipHasher::new_with_key(&random()), inserted: 0.into() }
    }
}

impl RegionTable {
    fn unguessable(&self) -> u64 {
        self.hasher.hash(&self.inserted.fetch_add(1, Relaxed).to_ne_bytes())
    }

    pub(super) fn insert(&self, span: Span, lent: Option<(Pass, Arc<OwnedFd>)>) -> Result<RegionId> {
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        let slot = entries.vacant_key() as u64;
        if slot > SLOT_MASK {
            return Err(Error::Invalid(format!("a context holds at most {slot} regions; drop some first")));
        }
        let id = RegionId((self.unguessable() & !SLOT_MASK | slot).into());
        entries.insert(Entry { id, span, lent });
        Ok(id)
    }

    /// Waits for accesses under way, after which no worker touches the region again.
    pub(super) fn remove(&self, id: RegionId) {
        self.entries.write().unwrap_or_else(PoisonError::into_inner).remove(id.slot());
    }

    pub fn read(&self) -> Regions<'_> {
        Regions(self.entries.read().unwrap_or_else(PoisonError::into_inner))
    }
}

/// While this exists, no region goes away.
pub struct Regions<'a>(RwLockReadGuard<'a, Slab<Entry>>);

impl Regions<'_> {
    #[inline]
    fn entry(&self, id: RegionId) -> Option<&Entry> {
        self.0.get(id.slot()).filter(|entry| entry.id == id)
    }

    /// Where the CPU finds the bytes that a peer names, if the peer may have them.
    #[inline(always)]
    pub fn resolve(
        &self,
        id: RegionId,
        offset: u64,
        len: usize,
        alignment: usize,
        usage: Usage,
    ) -> Option<*mut u8> {
        let span = self.entry(id)?.span;
        (span.kind == MemoryKind::Host && usage <= span.allows)
            .then(|| span.locate(offset, len, alignment).ok())?
    }

    /// Like `resolve`, for memory of any kind.
    pub fn span(&self, id: RegionId, offset: u64, len: usize, usage: Usage) -> Option<Span> {
        let span = Some(self.entry(id)?.span).filter(|span| usage <= span.allows)?;
        Some(Span { start: span.locate(offset, len, 1).ok()?, len, ..span })
    }

    pub(super) fn file(&self, id: RegionId, shown: Pass) -> Option<Arc<OwnedFd>> {
        let (pass, file) = self.entry(id)?.lent.as_ref()?;
        // One wide comparison takes the same time wherever the difference is.
        (u128::from_ne_bytes(*pass) == u128::from_ne_bytes(shown)).then(|| file.clone())
    }
}
