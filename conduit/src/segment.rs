//! Memory that every rank contributes and every rank can reach.

use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use ucx::{Region, RemoteKey};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Rank;
use crate::bootstrap::control::Gathered;
use crate::error::{Error, Result};
use crate::ranks::Ranks;
use crate::roster::out_of_step;

/// What a rank says of its part. The key follows.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Offer {
    size: U64,
    /// Neighbours can map it.
    shared: u8,
}

/// One piece of memory on every rank. An address in it is a rank and an offset.
///
/// Drop it only when no rank uses it any more, for example after a quiet and a barrier.
pub struct Segment {
    pub(crate) ranks: Arc<Ranks>,
    own: Region,
    offers: Gathered,
    /// Unpacked at first use. Each keeps its mapping alive.
    keys: Box<[OnceLock<RemoteKey>]>,
    mapped: Box<[AtomicPtr<u8>]>,
    smallest: usize,
    /// Every rank's part can be mapped by its neighbours. All ranks agree on this.
    pub(crate) shared_everywhere: bool,
    /// What this segment adds to the host's memory in use.
    charged: u64,
}

fn read_offer(offers: &Gathered, rank: Rank) -> Result<(Offer, &[u8])> {
    Offer::read_from_prefix(offers.of(rank)).map_err(|_| out_of_step(rank))
}

fn check_memory(ranks: &Ranks, wanted: u64, size: usize) -> Result<()> {
    let (limit, used) = (ranks.memory_limit, ranks.host_memory_used.load(Ordering::Relaxed));
    if wanted.saturating_add(used) <= limit.bytes {
        return Ok(());
    }
    Err(Error::OutOfMemory(format!(
        "a segment of {} is too large: the {} rank(s) on this host need {} or more, and {} {}",
        ByteSize(size as u64),
        ranks.roster.on_this_host.len(),
        ByteSize(wanted.saturating_add(used)),
        limit.source,
        ByteSize(limit.bytes),
    )))
}

impl Segment {
    /// Collective.
    pub(crate) fn allocate(ranks: &Arc<Ranks>, size: usize) -> Result<Self> {
        check_memory(ranks, size as u64, size)?;
        let mut segment = Self::publish(ranks, ranks.context.allocate(size)?, true)?;
        let sizes =
            ranks.roster.on_this_host.iter().map(|&rank| segment.size_at(rank).map(|size| size as u64));
        let host_total = sizes.sum::<Result<u64>>()?;
        check_memory(ranks, host_total, size)?;
        segment.charged = host_total;
        ranks.host_memory_used.fetch_add(host_total, Ordering::Relaxed);
        Ok(segment)
    }

    /// Collective.
    pub(crate) fn publish(ranks: &Arc<Ranks>, own: Region, shared: bool) -> Result<Self> {
        let offer = Offer { size: (own.size() as u64).into(), shared: shared.into() };
        let offers = ranks.launcher.exchange([offer.as_bytes(), own.key()].concat())?;
        let (mut smallest, mut shared_everywhere) = (own.size(), true);
        for rank in 0..ranks.count {
            let (offer, _) = read_offer(&offers, rank)?;
            smallest = smallest.min(offer.size.get() as usize);
            shared_everywhere &= offer.shared != 0;
            if offer.shared == 0 && rank != ranks.own && ranks.roster.is_neighbour(rank) {
                ranks.neighbours_use_transport.store(true, Ordering::Relaxed);
            }
        }
        let start =
            |rank| AtomicPtr::new(if rank == ranks.own { own.as_ptr() } else { std::ptr::null_mut() });
        let (keys, mapped) =
            ((0..ranks.count).map(|_| OnceLock::new()).collect(), (0..ranks.count).map(start).collect());
        Ok(Self { ranks: ranks.clone(), own, offers, keys, mapped, smallest, shared_everywhere, charged: 0 })
    }

    /// The start of this rank's part.
    pub fn as_ptr(&self) -> *mut u8 {
        self.own.as_ptr()
    }

    /// The size of this rank's part.
    pub fn size(&self) -> usize {
        self.own.size()
    }

    /// The size of a rank's part.
    pub fn size_at(&self, rank: Rank) -> Result<usize> {
        self.ranks.check(rank)?;
        Ok(read_offer(&self.offers, rank)?.0.size.get() as usize)
    }

    /// The size of the smallest part: offsets below it are valid on every rank.
    pub fn smallest_size(&self) -> usize {
        self.smallest
    }

    /// Where a rank's part is in this process, or `None` unless it is a neighbour's and can be mapped.
    /// A part is mapped at its first use, and stays as long as the segment.
    #[inline]
    pub fn map(&self, rank: Rank) -> Result<Option<NonNull<u8>>> {
        match NonNull::new(self.mapped[self.ranks.check(rank)?].load(Ordering::Acquire)) {
            None if self.ranks.roster.is_neighbour(rank) => self.map_neighbour(rank),
            known => Ok(known),
        }
    }

    /// For each rank, what [`map`](Self::map) has found so far, or null. Inline C code reads this.
    #[doc(hidden)]
    pub fn mapped_so_far(&self) -> &[AtomicPtr<u8>] {
        &self.mapped
    }

    /// The rank must exist.
    #[inline]
    pub(crate) fn key(&self, rank: Rank) -> Result<&RemoteKey> {
        self.keys[rank as usize].get().map_or_else(|| self.unpack(rank), Ok)
    }

    #[cold]
    fn unpack(&self, rank: Rank) -> Result<&RemoteKey> {
        let key = self.ranks.context.unpack_key(read_offer(&self.offers, rank)?.1);
        let key = key.map_err(|error| Error::at(rank, error))?;
        Ok(self.keys[rank as usize].get_or_init(|| key))
    }

    #[cold]
    fn map_neighbour(&self, rank: Rank) -> Result<Option<NonNull<u8>>> {
        let start = self.key(rank)?.map().map_err(|error| Error::at(rank, error))?;
        Ok(start.inspect(|start| self.mapped[rank as usize].store(start.as_ptr(), Ordering::Release)))
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.ranks.host_memory_used.fetch_sub(self.charged, Ordering::Relaxed);
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Segment({} bytes at {:p})", self.size(), self.as_ptr())
    }
}
