//! The memory that this rank knows to be bound to endpoints, its own and others'.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::Rank;
use crate::error::{Error, Result};
use crate::ranks::Ranks;
use crate::segment::Segment;
use crate::window::Window;

/// The most endpoints of one rank.
pub const MAX_ENDPOINTS: usize = 64;

/// An endpoint anywhere in the job. A rank converts to its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The rank that has the endpoint.
    pub rank: Rank,
    /// Its [index](crate::Endpoint::index) there.
    pub endpoint: u16,
}

impl From<Rank> for Location {
    #[inline]
    fn from(rank: Rank) -> Self {
        Self { rank, endpoint: 0 }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.endpoint {
            0 => write!(out, "rank {}", self.rank),
            index => write!(out, "endpoint {index} of rank {}", self.rank),
        }
    }
}

impl Location {
    #[inline]
    pub(crate) fn index(self) -> Result<u8> {
        if usize::from(self.endpoint) >= MAX_ENDPOINTS {
            return Err(Error::Invalid(format!("there is no {self}: a rank has at most {MAX_ENDPOINTS}")));
        }
        Ok(self.endpoint as u8)
    }
}

struct Entry {
    offer: Vec<u8>,
    /// Opened at first use.
    window: OnceLock<Window>,
}

type Entries = Box<[OnceLock<Box<Entry>>]>;

pub struct Directory {
    pub ranks: Arc<Ranks>,
    /// Bound to the first endpoint of every rank.
    pub attached: OnceLock<Segment>,
    /// By the index of the endpoint, and then by rank.
    published: [OnceLock<Entries>; MAX_ENDPOINTS],
}

impl Directory {
    pub fn new(ranks: &Arc<Ranks>) -> Self {
        Self {
            ranks: ranks.clone(),
            attached: OnceLock::new(),
            published: [const { OnceLock::new() }; MAX_ENDPOINTS],
        }
    }

    /// An endpoint is bound only once, so a second offer says nothing new.
    pub fn enter(&self, at: Location, offer: &[u8]) -> Result<()> {
        let empty = || (0..self.ranks.count).map(|_| OnceLock::new()).collect();
        self.published[usize::from(at.index()?)].get_or_init(empty)[self.ranks.check(at.rank)?]
            .get_or_init(|| Box::new(Entry { offer: offer.to_vec(), window: OnceLock::new() }));
        Ok(())
    }

    pub fn offer(&self, at: Location) -> Result<Option<&[u8]>> {
        Ok(self.entry(at)?.map(|entry| &entry.offer[..]))
    }

    fn entry(&self, at: Location) -> Result<Option<&Entry>> {
        let (index, rank) = (usize::from(at.index()?), self.ranks.check(at.rank)?);
        Ok(self.published[index].get().and_then(|entries| entries[rank].get()).map(Box::as_ref))
    }

    #[inline(always)]
    pub fn find(&self, at: Location) -> Result<Option<&Window>> {
        match (at.endpoint, self.attached.get()) {
            (0, Some(segment)) => segment.at(at.rank).map(Some),
            _ => self.find_published(at),
        }
    }

    fn find_published(&self, at: Location) -> Result<Option<&Window>> {
        let Some(Entry { offer, window }) = self.entry(at)? else { return Ok(None) };
        if window.get().is_none() {
            // If another thread was quicker, its window serves.
            _ = window.set(Window::open(&self.ranks, at.rank, offer)?);
        }
        Ok(window.get())
    }

    #[inline(always)]
    pub fn window(&self, at: Location) -> Result<&Window> {
        self.find(at)?.ok_or_else(|| {
            Error::Invalid(format!(
                "{at} has no segment that is known here; attach one, or bind and publish it"
            ))
        })
    }
}
