//! The `self` transport: a worker's links to itself.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use slab::Slab;

use super::{
    Attributes, Cost, Effort, Inbox, Interface, LinkId, Medium, Offloads, Reach, Remote, Secret, Sent,
    Station, Transport,
};
use crate::error::{Error, Result};
use crate::memory::{Access, Action, MemoryKind, RawBytes, RegionTable, Registration, Span, Usage};

const MAX_FRAME: usize = 128 << 10;
/// No more is taken once this many bytes, or this many completions, wait for the next poll.
const CAPACITY: usize = 16 << 10;

pub struct SameWorker(pub Arc<RegionTable>);

impl Transport for SameWorker {
    fn attributes(&self) -> Attributes {
        let cost = Cost { overhead: 10.0, latency: 0.0, per_byte: 0.05 };
        Attributes {
            max_short: CAPACITY,
            offloads: Offloads { transfers: &[MemoryKind::Host], atomics: true },
            ..Attributes::plain("self", "memory", Medium::Worker, MAX_FRAME, cost)
        }
    }

    fn open(&self, station: Station, _: Secret) -> Result<Box<dyn Interface>> {
        Ok(Box::new(Loop { station, regions: self.0.clone(), links: Slab::new() }))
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

struct Loop {
    station: Station,
    regions: Arc<RegionTable>,
    links: Slab<Queue>,
}

#[derive(Default)]
struct Queue {
    frames: Vec<u8>,
    lengths: Vec<usize>,
    outcomes: Vec<Result<()>>,
}

impl Interface for Loop {
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    /// A dialled session has two ends, even within one worker.
    fn reach(&self, remote: &Remote) -> Option<Reach> {
        (remote.station == self.station && !remote.session.is_dialled()).then_some(Reach::Direct)
    }

    fn connect(&mut self, _: &Remote) -> Result<LinkId> {
        Ok(self.links.insert(Queue::default()))
    }

    fn send(&mut self, link: LinkId, parts: &[RawBytes<'_>]) -> Sent {
        let queue = &mut self.links[link];
        if queue.frames.len() >= CAPACITY {
            return Sent::Full;
        }
        parts.iter().for_each(|part| part.append_to(&mut queue.frames));
        queue.lengths.push(RawBytes::total(parts));
        Sent::Accepted
    }

    fn post(&mut self, link: LinkId, access: Access, _: &[u8]) -> Sent {
        let outcomes = &mut self.links[link].outcomes;
        if outcomes.len() >= CAPACITY {
            return Sent::Full;
        }
        let regions = self.regions.read();
        let usage = if matches!(access.action, Action::Get) { Usage::Read } else { Usage::Write };
        let target = regions.resolve(access.region, access.offset, access.len, access.alignment(), usage);
        // SAFETY: `resolve` checked range and alignment, and `regions` keeps the region in place.
        outcomes.push(target.map(|target| unsafe { access.perform(target) }).ok_or(Error::Refused));
        Sent::Accepted
    }

    fn poll(&mut self, inbox: &mut dyn Inbox, _: Effort) -> bool {
        if self.arm() {
            return false;
        }
        for (link, queue) in &mut self.links {
            let mut rest = &queue.frames[..];
            for len in queue.lengths.drain(..) {
                inbox.frame(link, rest[..len].into());
                rest = &rest[len..];
            }
            queue.frames.clear();
            queue.outcomes.drain(..).for_each(|outcome| inbox.completed(link, outcome));
        }
        true
    }

    fn arm(&mut self) -> bool {
        self.links.iter().all(|(_, queue)| queue.lengths.is_empty() && queue.outcomes.is_empty())
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn close(&mut self, link: LinkId) {
        self.links.remove(link);
    }
}
