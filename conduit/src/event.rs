//! Operations that may still be under way.

use std::fmt;
use std::sync::Arc;

use crate::Rank;
use crate::error::{Error, Result};
use crate::ranks::Ranks;

/// A put, get or atomic that has started. An access to a neighbour is complete at once.
///
/// Dropping the event cancels nothing: [`Job::quiet`](crate::Job::quiet) still waits for the operation.
#[must_use = "wait for the event, or leave it to `quiet` with `make_implicit`"]
pub struct Event(Option<Pending>);

struct Pending {
    ranks: Arc<Ranks>,
    target: Rank,
    request: ucx::Request,
}

impl Event {
    pub(crate) const COMPLETE: Self = Self(None);

    #[inline]
    pub(crate) fn new(ranks: &Arc<Ranks>, target: Rank, started: ucx::Result<ucx::Request>) -> Result<Self> {
        let request = started.map_err(|error| Error::at(target, error))?;
        Ok(Self((!request.is_complete()).then(|| Pending { ranks: ranks.clone(), target, request })))
    }

    /// Makes progress once, and returns whether the operation is locally complete.
    pub fn test(&mut self) -> Result<bool> {
        let Some(Pending { target, request, .. }) = &mut self.0 else { return Ok(true) };
        request.test().transpose().map(|done| done.is_some()).map_err(|error| Error::at(*target, error))
    }

    /// Waits until the source may be reused, or the result has arrived.
    #[inline]
    pub fn wait(self) -> Result<()> {
        self.0.map_or(Ok(()), |Pending { target, request, .. }| {
            request.wait().map_err(|error| Error::at(target, error))
        })
    }

    /// Leaves the operation to [`Job::quiet`](crate::Job::quiet). When 500 have been left so, this first
    /// waits for the oldest, which bounds the memory that they take.
    #[inline]
    pub fn make_implicit(self) -> Result<()> {
        self.0.map_or(Ok(()), |Pending { ranks, target, request }| ranks.make_implicit(target, request))
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(pending) => write!(out, "Event({:?} at rank {})", pending.request, pending.target),
            None => out.write_str("Event(complete)"),
        }
    }
}
