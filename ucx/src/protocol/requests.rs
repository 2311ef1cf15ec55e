//! The state of operations that have started and whose outcome nobody has taken yet.

use std::collections::VecDeque;

use super::PeerId;
use super::ledger::Ticket;
use super::slots::Slots;
use super::tag_queue::NodeId;
use crate::error::{Error, Result};

/// A request's slot in its worker's table.
pub type RequestId = usize;

/// Stands for every peer that has left the table.
const FORGOTTEN: PeerId = PeerId::MAX;

/// What a receive has received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Received {
    /// The message's tag. Zero for a stream and for an active message.
    pub tag: u64,
    /// The number of bytes.
    pub len: usize,
}

impl Received {
    pub(crate) const NOTHING: Self = Self { tag: 0, len: 0 };
}

/// Where an operation stands. The error is boxed, since moving a whole one would cost more than a match.
pub enum Begun {
    /// It has succeeded.
    Done(Received),
    /// It has failed.
    Failed(Box<Error>),
    /// It goes on.
    Pending(RequestId),
}

impl Begun {
    #[inline]
    pub(crate) fn ended(outcome: Result<()>, received: Received) -> Self {
        outcome.map_or_else(|error| Self::Failed(error.into()), |()| Self::Done(received))
    }
}

impl From<Result<Option<RequestId>>> for Begun {
    #[inline]
    fn from(started: Result<Option<RequestId>>) -> Self {
        match started {
            Ok(Some(request)) => Self::Pending(request),
            done => Self::ended(done.map(drop), Received::NOTHING),
        }
    }
}

/// What a request stands for, and so where to find it and whose failures it reports.
#[derive(Clone, Copy)]
pub enum Subject {
    Access(PeerId),
    /// Reports also the failures that nobody has heard of, at one peer or at all.
    Flush(Option<PeerId>),
    /// A message in the peer's outbox.
    Send(PeerId),
    /// A message that waits for the peer's answer.
    Offer(PeerId, Ticket),
    /// A receive that no message has matched, with its place if it is in the queue that can be searched.
    Posted(Option<NodeId>),
    /// A receive whose message is on its way.
    Matched,
    Stream(PeerId),
    Step(Step),
}

impl Subject {
    fn peer(self) -> Option<PeerId> {
        match self {
            Self::Access(peer) | Self::Send(peer) | Self::Offer(peer, _) | Self::Stream(peer) => Some(peer),
            Self::Flush(scope) => scope,
            Self::Posted(_) | Self::Matched | Self::Step(_) => None,
        }
    }
}

/// An access that a rendezvous makes for itself.
#[derive(Clone, Copy)]
pub enum Step {
    /// For this intake.
    Read(Ticket),
    /// For this offer.
    Write(Ticket),
}

/// A free one has no error and no token.
struct Slot {
    subject: Subject,
    unfinished_parts: u32,
    error: Option<Box<Error>>,
    received: Received,
    /// Nobody will ask for the outcome.
    detached: bool,
    /// Unless it is zero: what a detached request is listed under when it has finished, instead of ending.
    token: usize,
}

impl Default for Slot {
    fn default() -> Self {
        let (subject, received) = (Subject::Matched, Received::NOTHING);
        Self { subject, unfinished_parts: 0, error: None, received, detached: false, token: 0 }
    }
}

#[derive(Default)]
pub struct Requests {
    slots: Slots<Slot>,
    /// The first failure at each peer that no request could report. The next flush does.
    unheard: Vec<(PeerId, Error)>,
    parts_ended: u64,
    /// The watched requests that have an outcome, oldest first.
    finished: VecDeque<(RequestId, usize)>,
    went_before_mail: bool,
    pub ended_steps: Vec<(Step, Option<Box<Error>>)>,
}

impl Requests {
    /// The request starts with one part, which its maker finishes when all others have been added.
    #[inline(always)]
    pub fn start(&mut self, subject: Subject) -> RequestId {
        let (request, slot) = self.slots.occupy();
        (slot.subject, slot.unfinished_parts) = (subject, 1);
        (slot.received, slot.detached) = (Received::NOTHING, matches!(subject, Subject::Step(_)));
        request
    }

    fn remove(&mut self, request: RequestId) -> Slot {
        std::mem::take(self.slots.vacate(request))
    }

    /// `None` once the request has an outcome.
    pub fn subject(&self, request: RequestId) -> Option<Subject> {
        let slot = &self.slots[request];
        (slot.unfinished_parts > 0).then_some(slot.subject)
    }

    #[inline]
    pub fn set_subject(&mut self, request: RequestId, subject: Subject) {
        self.slots[request].subject = subject;
    }

    /// Ends the one part that a receive has.
    #[inline(always)]
    pub fn finish_receive(&mut self, request: RequestId, received: Received) {
        self.parts_ended += 1;
        let slot = &mut self.slots[request];
        (slot.received, slot.unfinished_parts) = (received, 0);
        match *slot {
            Slot { detached: false, .. } => {}
            Slot { token: 0, .. } => self.end_unwatched(request),
            Slot { token, .. } => self.finished.push_back((request, token)),
        }
    }

    #[inline]
    pub fn add_part(&mut self, request: RequestId) -> RequestId {
        self.slots[request].unfinished_parts += 1;
        request
    }

    pub fn unfinished_parts(&self, request: RequestId) -> u32 {
        self.slots[request].unfinished_parts
    }

    #[inline]
    pub fn finish_part(&mut self, request: RequestId) {
        self.parts_ended += 1;
        let slot = &mut self.slots[request];
        slot.unfinished_parts -= 1;
        if slot.detached {
            self.detach(request);
        }
    }

    pub fn fail_part(&mut self, request: RequestId, error: &Error) {
        self.slots[request].error.get_or_insert_with(|| error.clone().into());
        self.finish_part(request);
    }

    pub fn note_unheard(&mut self, peer: PeerId, error: &Error) {
        if self.unheard.iter().all(|(other, _)| *other != peer) {
            self.unheard.push((peer, error.clone()));
        }
    }

    pub fn has_unheard(&self) -> bool {
        !self.unheard.is_empty()
    }

    pub fn forget_unheard(&mut self, peer: PeerId) {
        self.unheard.retain(|(other, _)| *other != peer);
    }

    /// The peer has gone with nothing lost, so its flushes succeed as those do that start later.
    pub fn excuse_flushes(&mut self, peer: PeerId) {
        for slot in self.slots.entries_mut() {
            slot.error.take_if(|_| matches!(slot.subject, Subject::Flush(Some(other)) if other == peer));
        }
    }

    /// The peer's id is about to be reused. Only a flush of the whole worker can still report its failure.
    pub fn forget_peer(&mut self, peer: PeerId) {
        if let Some(index) = self.unheard.iter().position(|(other, _)| *other == peer) {
            let (_, error) = self.unheard.remove(index);
            self.note_unheard(FORGOTTEN, &error);
        }
        for slot in self.slots.entries_mut() {
            match &mut slot.subject {
                Subject::Access(other)
                | Subject::Flush(Some(other))
                | Subject::Send(other)
                | Subject::Offer(other, _)
                    if *other == peer =>
                {
                    *other = FORGOTTEN
                }
                _ => {}
            }
        }
    }

    #[cfg(test)]
    pub fn count(&self) -> usize {
        self.slots.occupied()
    }

    /// Changes whenever a request has moved on.
    pub fn parts_ended(&self) -> u64 {
        self.parts_ended
    }

    /// Where the request stands. Unless it is pending, that ends it.
    #[inline(always)]
    pub fn take(&mut self, request: RequestId) -> Begun {
        match self.slots[request] {
            Slot { unfinished_parts: 1.., .. } => Begun::Pending(request),
            Slot { error: Some(_), .. } | Slot { subject: Subject::Flush(_), .. } => {
                self.take_with_errors(request)
            }
            Slot { received, .. } => {
                self.slots.vacate(request).token = 0;
                Begun::Done(received)
            }
        }
    }

    fn take_with_errors(&mut self, request: RequestId) -> Begun {
        let Slot { subject, mut error, received, .. } = self.remove(request);
        if let Subject::Flush(scope) = subject {
            for (_, unheard) in
                self.unheard.extract_if(.., |(peer, _)| scope.is_none_or(|only| only == *peer))
            {
                error.get_or_insert(unheard.into());
            }
        }
        error.map_or(Begun::Done(received), Begun::Failed)
    }

    /// Lets the operation go on unwatched.
    pub fn detach(&mut self, request: RequestId) {
        let slot = &mut self.slots[request];
        slot.detached = true;
        match *slot {
            Slot { unfinished_parts: 1.., .. } => {}
            Slot { token: 0, .. } => self.end_unwatched(request),
            Slot { token, .. } => self.finished.push_back((request, token)),
        }
    }

    #[inline(never)]
    fn end_unwatched(&mut self, request: RequestId) {
        match self.remove(request) {
            Slot { subject: Subject::Step(step), error, .. } => self.ended_steps.push((step, error)),
            // Those are on purpose. An access that the peer's close cuts off is noted with the connection.
            Slot { error: Some(error), .. } if matches!(*error, Error::Cancelled | Error::Closed) => {}
            Slot {
                subject: Subject::Access(peer) | Subject::Send(peer) | Subject::Offer(peer, _),
                error: Some(error),
                ..
            } => {
                self.note_unheard(peer, &error);
            }
            _ => {}
        }
    }
}

/// The queue of completions.
impl Requests {
    /// Has the request listed under `token`, which is not zero, when it has finished. Returns whether it has already.
    #[inline(always)]
    pub fn watch(&mut self, request: RequestId, token: usize) -> bool {
        let slot = &mut self.slots[request];
        (slot.token, slot.detached) = (token, true);
        let has_finished = slot.unfinished_parts == 0;
        if has_finished {
            self.detach(request);
        }
        has_finished
    }

    #[inline(always)]
    pub fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    /// Whether there are completions for handlers to give way to. They never have to twice in a row.
    pub fn go_before_mail(&mut self) -> bool {
        self.went_before_mail = self.has_finished() && !self.went_before_mail;
        self.went_before_mail
    }

    /// Ends the request that has been listed longest.
    #[inline(always)]
    pub fn next_finished(&mut self) -> Option<(usize, Begun)> {
        let (request, token) = self.finished.pop_front()?;
        Some((token, self.take(request)))
    }

    /// The place in the list of the first operation on that connection.
    pub fn first_finished_on(&self, peer: PeerId) -> Option<usize> {
        self.finished.iter().position(|&(request, _)| self.slots[request].subject.peer() == Some(peer))
    }

    /// Like `next_finished`, among the operations on one connection.
    pub fn next_finished_on(&mut self, peer: PeerId) -> Option<(usize, Begun)> {
        let (request, token) = self.finished.remove(self.first_finished_on(peer)?)?;
        Some((token, self.take(request)))
    }

    /// Zero unless it is watched.
    pub fn token(&self, request: RequestId) -> usize {
        self.slots[request].token
    }

    /// Whether a receive from that stream is listed.
    pub fn lists_receive_from(&self, peer: PeerId) -> bool {
        let is_it =
            |request: RequestId| matches!(self.slots[request].subject, Subject::Stream(from) if from == peer);
        self.finished.iter().rev().any(|&(request, _)| is_it(request))
    }

    /// Makes a request of an outcome, so that it is listed behind the others when it is watched.
    pub fn defer(&mut self, subject: Subject, begun: Begun) -> Begun {
        let (received, error) = match begun {
            Begun::Done(received) => (received, None),
            Begun::Failed(error) => (Received::NOTHING, Some(error)),
            Begun::Pending(_) => return begun,
        };
        let (request, slot) = self.slots.occupy();
        *slot = Slot { subject, error, received, ..Slot::default() };
        Begun::Pending(request)
    }

    /// Like `take`, for a watched request, out of its turn.
    pub fn take_watched(&mut self, request: RequestId) -> Begun {
        self.unlist(request);
        self.take(request)
    }

    /// Like `detach`, for a request that may be watched.
    pub fn unwatch(&mut self, request: RequestId) {
        self.unlist(request);
        self.slots[request].token = 0;
        self.detach(request);
    }

    fn unlist(&mut self, request: RequestId) {
        if let Slot { unfinished_parts: 0, token: 1.., .. } = self.slots[request] {
            let place = self.finished.iter().rposition(|&(listed, _)| listed == request);
            self.finished.remove(place.expect("it is watched, and has finished"));
        }
    }

    /// Every watched request, with its token.
    pub fn watched(&self) -> Vec<(RequestId, usize)> {
        self.slots
            .entries()
            .iter()
            .enumerate()
            .map(|(request, slot)| (request, slot.token))
            .filter(|&(_, token)| token != 0)
            .collect()
    }
}
