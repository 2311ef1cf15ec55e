//! Memory that every rank contributes and every rank can reach.

use std::fmt;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};

use ucx::Region;

use crate::Rank;
use crate::bootstrap::control::Gathered;
use crate::error::Result;
use crate::limits::{Charge, Purpose};
use crate::ranks::Ranks;
use crate::window::{Offer, Window};

/// One piece of memory on every rank. An address in it is a rank and an offset.
///
/// Drop it only when no rank uses it any more, for example after a quiet and a barrier.
pub struct Segment {
    pub(crate) ranks: Arc<Ranks>,
    pub(crate) own: Arc<Region>,
    offers: Gathered,
    /// Opened at first use.
    windows: Box<[OnceLock<Window>]>,
    mapped: Box<[AtomicPtr<u8>]>,
    smallest: usize,
    /// Every rank's part can be mapped by its neighbours. All ranks agree on this.
    pub(crate) shared_everywhere: bool,
    pub(crate) charge: Option<Charge>,
}

impl Segment {
    /// For the library's own use. Collective.
    pub(crate) fn allocate(ranks: &Arc<Ranks>, size: usize) -> Result<Self> {
        Self::allocate_for(Purpose::Library, ranks, size, 1)
    }

    /// For the program. Collective.
    pub(crate) fn attach(ranks: &Arc<Ranks>, size: usize) -> Result<Self> {
        Self::attach_aligned(ranks, size, 1)
    }

    pub(crate) fn attach_aligned(ranks: &Arc<Ranks>, size: usize, alignment: usize) -> Result<Self> {
        Self::allocate_for(Purpose::Attached, ranks, size, alignment)
    }

    fn allocate_for(purpose: Purpose, ranks: &Arc<Ranks>, size: usize, alignment: usize) -> Result<Self> {
        drop(ranks.budget.charge(purpose, size, ranks.budget.presumed_on_host(size))?);
        let mut segment = Self::publish(ranks, ranks.context.allocate_aligned(size, alignment)?, true)?;
        let sizes =
            ranks.roster.on_this_host.iter().map(|&rank| segment.size_at(rank).map(|size| size as u64));
        segment.charge = Some(ranks.budget.charge(purpose, size, sizes.sum::<Result<u64>>()?)?);
        Ok(segment)
    }

    /// Collective.
    pub(crate) fn publish(ranks: &Arc<Ranks>, own: Region, shared: bool) -> Result<Self> {
        let offers = ranks.launcher.exchange(Offer::pack(&own, shared))?;
        ranks.roster.spread_out(ranks.own);
        let (mut smallest, mut shared_everywhere) = (own.size(), true);
        for rank in 0..ranks.count {
            let (offer, _) = Offer::read(rank, offers.of(rank))?;
            smallest = smallest.min(offer.size.get() as usize);
            shared_everywhere &= offer.shared != 0;
            if offer.shared == 0 && rank != ranks.own && ranks.roster.is_neighbour(rank) {
                ranks.neighbours_use_transport.store(true, Ordering::Relaxed);
            }
        }
        let windows = (0..ranks.count).map(|_| OnceLock::new()).collect();
        let mapped = (0..ranks.count).map(|_| AtomicPtr::default()).collect();
        let (ranks, own) = (ranks.clone(), Arc::new(own));
        let segment = Self { ranks, own, offers, windows, mapped, smallest, shared_everywhere, charge: None };
        segment.open(segment.ranks.own)?;
        Ok(segment)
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
        Ok(Offer::read(rank, self.offers.of(rank))?.0.size.get() as usize)
    }

    /// The size of the smallest part: offsets below it are valid on every rank.
    pub fn smallest_size(&self) -> usize {
        self.smallest
    }

    /// A rank's part. A neighbour's is mapped at the first call, and stays as long as the segment.
    #[inline]
    pub fn at(&self, rank: Rank) -> Result<&Window> {
        self.windows[self.ranks.check(rank)?].get().map_or_else(|| self.open(rank), Ok)
    }

    /// For each rank, where [`at`](Self::at) has mapped its part, or null. Inline C code reads this.
    #[doc(hidden)]
    pub fn mapped_so_far(&self) -> &[AtomicPtr<u8>] {
        &self.mapped
    }

    #[cold]
    fn open(&self, rank: Rank) -> Result<&Window> {
        let offer = self.offers.of(rank);
        let window = match rank == self.ranks.own {
            // SAFETY: the segment holds both the region and the window.
            true => unsafe { Window::own(&self.ranks, offer, self.as_ptr()) }?,
            false => Window::open(&self.ranks, rank, offer)?,
        };
        let window = self.windows[rank as usize].get_or_init(|| window);
        window.mapped().inspect(|start| self.mapped[rank as usize].store(start.as_ptr(), Ordering::Release));
        Ok(window)
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Segment({} bytes at {:p})", self.size(), self.as_ptr())
    }
}
