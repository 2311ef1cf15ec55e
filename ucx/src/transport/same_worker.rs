//! The `self` transport: a worker's link to itself.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use super::{
    Attributes, Cost, Inbox, Interface, LinkId, Offloads, Reach, Remote, Secret, Sent, Station, Transport,
};
use crate::error::{Attempting, Error, Result};
use crate::memory::{Access, MemoryKind, RawBytes, RegionTable, Registration, Span};
use crate::sys::poller::Bell;

const LINK: LinkId = 0;
const MAX_FRAME: usize = 128 << 10;
/// No more is taken once this many bytes, or this many completions, wait for the next poll.
const CAPACITY: usize = 16 << 10;

pub struct SameWorker(pub Arc<RegionTable>);

impl Transport for SameWorker {
    fn attributes(&self) -> Attributes {
        Attributes {
            transport: "self",
            device: "memory".into(),
            max_frame: MAX_FRAME,
            cost: Cost { overhead: 10.0, latency: 0.0, per_byte: 0.08 },
            offloads: Offloads { transfers: &[MemoryKind::Host], atomics: true },
        }
    }

    fn open(&self, station: Station, _: Secret) -> Result<Box<dyn Interface>> {
        let silent = Bell::new().attempting("open the self transport")?;
        let (frames, lengths, outcomes) = Default::default();
        Ok(Box::new(Queue { station, regions: self.0.clone(), frames, lengths, outcomes, silent }))
    }

    fn register(&self, span: Span) -> Result<Option<Box<dyn Registration>>> {
        Ok((span.kind == MemoryKind::Host).then(|| Box::new(NoKey) as _))
    }
}

/// The context's own table knows the region already.
struct NoKey;

impl Registration for NoKey {
    fn key(&self) -> &[u8] {
        &[]
    }
}

struct Queue {
    station: Station,
    regions: Arc<RegionTable>,
    frames: Vec<u8>,
    lengths: Vec<usize>,
    outcomes: Vec<Result<()>>,
    /// Nothing arrives unless the worker itself sends.
    silent: Bell,
}

impl Interface for Queue {
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn reach(&self, remote: &Remote) -> Option<Reach> {
        (remote.station == self.station).then_some(Reach::Direct)
    }

    fn connect(&mut self, _: &Remote) -> Result<LinkId> {
        Ok(LINK)
    }

    fn send(&mut self, _: LinkId, parts: &[RawBytes<'_>]) -> Sent {
        if self.frames.len() >= CAPACITY {
            return Sent::Full;
        }
        parts.iter().for_each(|part| part.append_to(&mut self.frames));
        self.lengths.push(RawBytes::total(parts));
        Sent::Accepted
    }

    fn post(&mut self, _: LinkId, access: Access, _: &[u8]) -> Sent {
        if self.outcomes.len() >= CAPACITY {
            return Sent::Full;
        }
        let regions = self.regions.read();
        let target = regions.resolve(access.region, access.offset, access.len, access.alignment());
        // SAFETY: `resolve` checked range and alignment, and `regions` keeps the region in place.
        self.outcomes.push(target.map(|target| unsafe { access.perform(target) }).ok_or(Error::Refused));
        Sent::Accepted
    }

    fn poll(&mut self, inbox: &mut dyn Inbox, _: bool) -> bool {
        if self.arm() {
            return false;
        }
        let mut rest = &self.frames[..];
        for len in self.lengths.drain(..) {
            inbox.frame(LINK, rest[..len].into());
            rest = &rest[len..];
        }
        self.frames.clear();
        self.outcomes.drain(..).for_each(|outcome| inbox.completed(LINK, outcome));
        true
    }

    fn arm(&mut self) -> bool {
        self.lengths.is_empty() && self.outcomes.is_empty()
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.silent.as_fd()
    }

    fn close(&mut self, _: LinkId) {
        (self.frames, self.lengths, self.outcomes) = Default::default();
    }
}
