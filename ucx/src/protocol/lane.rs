//! One link to a peer: what waits to be sent on it, and what waits for an answer.

mod accesses;
mod replies;
mod staged;

use std::collections::VecDeque;
use std::sync::Arc;

use zerocopy::{Immutable, IntoBytes};

use super::exchange::Exchange;
use super::frame::{self, GRAIN, Head};
use super::ledger::Ticket;
use super::packing::{Bundle, Landings};
use super::peer::Epoch;
use super::ports::{Ports, Wire};
use super::requests::{RequestId, Requests};
use crate::error::Error;
use crate::memory::{Access, RawBytes, RawSource, Unpackable};
use crate::transport::{Attributes, Cost, LinkId, Medium, Outlet, Registrar, Remote};
use accesses::{FlushHabit, target_of};
pub use replies::Reply;
pub use staged::StagedAccess;
use staged::{StagedGet, StagedPut};

/// The most answers that one side may be owed on a lane. This bounds the other side's queue of replies.
pub const MAX_AWAITED: usize = 1024;

/// What lanes send with.
pub struct Io<'a> {
    pub ports: &'a mut Ports,
    pub requests: &'a mut Requests,
    pub exchange: &'a mut Exchange,
    pub registrar: &'a Registrar,
    pub epoch: Epoch,
}

/// What a flush waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Accesses,
    AccessesAndMessages,
}

pub enum Outgoing {
    Access(Access, RequestId),
    /// With the transport's key.
    Offloaded(Access, Arc<[u8]>, RequestId),
    Bundle(Box<Bundle>, RequestId),
    Staged(Box<StagedAccess>, RequestId),
    Frame(Vec<u8>),
    /// Finishes a part of the request, if any, when everything before it is complete.
    Confirm(Extent, Option<RequestId>),
}

/// One rail's share of a pipelined rendezvous.
pub struct Chunks {
    pub intake: Ticket,
    /// Where in the message the rest of `source` starts.
    pub offset: u64,
    pub source: RawSource,
    pub request: RequestId,
}

pub enum Awaited {
    /// What is still to come of a get, or a fetching atomic.
    Result(Access, RequestId),
    Gathered(Landings, RequestId),
    Staged(Box<StagedGet>, RequestId),
    /// With whether it confirms writes, and not only messages.
    Ack(bool),
    /// An offloaded access.
    Posted(RequestId),
    /// Needs no answer of its own: it finishes with the entries before it.
    Flush(RequestId),
}

impl Awaited {
    fn request(&self) -> Option<RequestId> {
        match *self {
            Self::Result(_, request)
            | Self::Gathered(_, request)
            | Self::Staged(_, request)
            | Self::Posted(request)
            | Self::Flush(request) => Some(request),
            Self::Ack(_) => None,
        }
    }
}

/// Operations that end in the order they started.
#[derive(Default)]
pub struct InFlight(pub VecDeque<Awaited>);

impl InFlight {
    pub fn end_oldest(&mut self, requests: &mut Requests, error: Option<&Error>) {
        match (self.0.pop_front().and_then(|oldest| oldest.request()), error) {
            (Some(request), None) => requests.finish_part(request),
            (Some(request), Some(error)) => requests.fail_part(request, error),
            (None, _) => {}
        }
        while let Some(&Awaited::Flush(request)) = self.0.front() {
            self.0.pop_front();
            requests.finish_part(request);
        }
    }

    fn add_flush(&mut self, requests: &mut Requests, request: RequestId) {
        if !self.0.is_empty() {
            self.0.push_back(Awaited::Flush(requests.add_part(request)));
        }
    }
}

pub struct Lane {
    pub port: usize,
    /// The index of the interface at the other end.
    pub remote_interface: u8,
    pub link: Option<LinkId>,
    outlet: Option<Outlet>,
    asked_for_outlet: bool,
    /// Whom to call at first use.
    pub uncalled: Option<Box<Remote>>,
    pub medium: Medium,
    pub cost: Cost,
    /// The longest payload of one frame.
    pub max_payload: usize,
    /// The payload of the last frames of a long message.
    pub max_chunk: usize,
    outgoing: VecDeque<Outgoing>,
    /// Short frames that overtake all others.
    notes: VecDeque<Vec<u8>>,
    /// Sent when nothing else is waiting. No flush or fence waits for them.
    pub chunks: VecDeque<Chunks>,
    pub replies: VecDeque<Reply>,
    pub awaited: InFlight,
    pub posted: InFlight,
    /// The rows of the gathers in `awaited`.
    pub awaited_rows: usize,
    /// The rows of the gathers in `replies`.
    pub owed_rows: usize,
    /// The bundles in `outgoing`, and those that are held for it behind a fence.
    pub unsent_bundles: usize,
    /// Sent since the last frame that will be answered.
    unconfirmed_writes: bool,
    unconfirmed_messages: bool,
    staged_put: Option<Box<StagedPut>>,
    habit: FlushHabit,
    /// Replies and own frames take turns at a link that is full.
    replies_first: bool,
}

impl Lane {
    pub fn new(port: usize, attributes: &Attributes, remote_interface: u8) -> Self {
        let max_payload = (attributes.max_frame / GRAIN - 1) * GRAIN;
        Self {
            port,
            remote_interface,
            link: None,
            outlet: None,
            asked_for_outlet: false,
            uncalled: None,
            medium: attributes.medium,
            cost: attributes.cost,
            max_payload,
            max_chunk: max_payload.min(attributes.best_chunk),
            outgoing: VecDeque::new(),
            notes: VecDeque::new(),
            chunks: VecDeque::new(),
            replies: VecDeque::new(),
            awaited: InFlight::default(),
            posted: InFlight::default(),
            awaited_rows: 0,
            owed_rows: 0,
            unsent_bundles: 0,
            unconfirmed_writes: false,
            unconfirmed_messages: false,
            staged_put: None,
            habit: FlushHabit::default(),
            replies_first: true,
        }
    }

    #[inline]
    pub fn wire(&self) -> Option<Wire> {
        self.link.map(|link| Wire { port: self.port, link })
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.has_queue() || !self.replies.is_empty() || !self.notes.is_empty() || !self.chunks.is_empty()
    }

    /// Whether something waits that a message must not overtake.
    #[inline]
    pub fn has_queue(&self) -> bool {
        !self.outgoing.is_empty()
    }

    /// Whether everything of that extent is known to be complete at the peer.
    #[inline]
    pub fn is_settled(&self, extent: Extent) -> bool {
        self.outgoing.is_empty()
            && self.awaited.0.is_empty()
            && self.posted.0.is_empty()
            && !self.must_ask(extent)
    }

    /// Whether the end of the link would leave an access in doubt.
    pub fn has_open_access(&self) -> bool {
        self.unconfirmed_writes
            || !self.posted.0.is_empty()
            || self.outgoing.iter().any(|item| {
                matches!(
                    item,
                    Outgoing::Access(..)
                        | Outgoing::Offloaded(..)
                        | Outgoing::Bundle(..)
                        | Outgoing::Staged(..)
                )
            })
            || self.awaited.0.iter().any(|item| {
                matches!(
                    item,
                    Awaited::Result(..) | Awaited::Gathered(..) | Awaited::Staged(..) | Awaited::Ack(true)
                )
            })
    }

    fn must_ask(&self, extent: Extent) -> bool {
        self.unconfirmed_writes
            || ((self.unconfirmed_messages || !self.notes.is_empty())
                && extent == Extent::AccessesAndMessages)
    }

    #[inline]
    pub fn submit(&mut self, io: &mut Io<'_>, mut item: Outgoing) {
        if !(self.outgoing.is_empty() && self.send(io, &mut item)) {
            self.outgoing.push_back(item);
        }
    }

    /// Sends a frame of a message, unless the link is full. It overtakes the queue.
    #[inline(always)]
    pub fn try_frame(&mut self, ports: &mut Ports, parts: &[RawBytes<'_>]) -> bool {
        let Some(wire) = self.wire().filter(|&wire| ports.send(wire, parts)) else { return false };
        self.unconfirmed_messages = true;
        if !std::mem::replace(&mut self.asked_for_outlet, true) {
            self.outlet = ports.all[wire.port].interface.outlet(wire.link);
        }
        true
    }

    /// The quick way into the link, if it is a ring that has been sent on before.
    pub fn outlet(&self) -> Option<&Outlet> {
        self.outlet.as_ref()
    }

    /// A message has gone by way of the outlet.
    #[inline(always)]
    pub fn note_message(&mut self) {
        self.unconfirmed_messages = true;
    }

    /// Like `try_frame`, for a whole message, in the quickest way that the transport has.
    #[inline(always)]
    pub fn try_message<T>(
        &mut self,
        ports: &mut Ports,
        head: Head<T>,
        header: RawBytes<'_>,
        payload: RawBytes<'_>,
    ) -> bool
    where
        T: IntoBytes + Immutable + Copy,
    {
        let Some(wire) = self.wire() else { return false };
        let has_left = match &self.outlet {
            Some(outlet) => {
                head.0 == frame::MESSAGE
                    && outlet.prefers_annex(payload.len())
                    && ports.send_annexed(wire, [head.raw(), header], payload)
            }
            None => ports.append(wire, (head, (header, payload))),
        };
        self.unconfirmed_messages |= has_left;
        has_left
            || match header.len() {
                0 => self.try_frame(ports, &[head.raw(), payload]),
                _ => self.try_frame(ports, &[head.raw(), header, payload]),
            }
    }

    /// Like `try_frame`, without a copy of the last part if the transport can do without.
    pub fn try_uncopied(&mut self, ports: &mut Ports, parts: &[RawBytes<'_>]) -> bool {
        let accepted = self.wire().is_some_and(|wire| ports.send_uncopied(wire, parts));
        self.unconfirmed_messages |= accepted;
        accepted
    }

    /// Sends the frame or queues a copy, so the caller has its buffers back either way.
    #[inline]
    pub fn submit_frame(&mut self, ports: &mut Ports, parts: &[RawBytes<'_>]) {
        if self.has_queue() || !self.try_frame(ports, parts) {
            self.outgoing.push_back(Outgoing::Frame(RawBytes::concat(parts)));
        }
    }

    /// Sends a short frame ahead of the queue.
    pub fn note(&mut self, ports: &mut Ports, frame: Vec<u8>) {
        self.notes.push_back(frame);
        self.send_notes(ports);
    }

    /// Returns whether all have gone.
    fn send_notes(&mut self, ports: &mut Ports) -> bool {
        while let Some(frame) = self.notes.pop_front() {
            if !self.try_frame(ports, &[frame[..].into()]) {
                self.notes.push_front(frame);
                return false;
            }
        }
        true
    }

    pub fn send_chunks(&mut self, io: &mut Io<'_>) -> Result<(), Unpackable> {
        let Some(wire) = self.wire() else { return Ok(()) };
        while let Some(Chunks { intake, offset, source, request }) = self.chunks.front_mut() {
            if source.len() == 0 {
                io.requests.finish_part(*request);
                self.chunks.pop_front();
                continue;
            }
            let head = Head(frame::CHUNK, frame::Chunk { intake: *intake, offset: (*offset).into() });
            let piece = source.peek(chunk_len(source.len(), self.max_chunk, self.max_payload))?;
            let len = piece.len();
            if !io.ports.send(wire, &[head.raw(), piece]) {
                break;
            }
            source.skip(len);
            (*offset, self.unconfirmed_messages) = (*offset + len as u64, true);
        }
        Ok(())
    }

    pub fn confirm(&mut self, io: &mut Io<'_>, extent: Extent, request: Option<RequestId>) {
        self.habit.count_flush();
        if !self.is_settled(extent) {
            let part = request.map(|request| io.requests.add_part(request));
            self.submit(io, Outgoing::Confirm(extent, part));
        }
    }

    /// Sends what the link has room for.
    pub fn advance(&mut self, io: &mut Io<'_>) {
        self.send_notes(io.ports);
        let replies_first = self.replies_first;
        if replies_first {
            self.send_replies(io);
        }
        while let Some(mut item) = self.outgoing.pop_front() {
            if !self.send(io, &mut item) {
                self.outgoing.push_front(item);
                break;
            }
        }
        if !replies_first {
            self.send_replies(io);
        }
        self.replies_first = !replies_first || !self.has_backlog();
    }

    /// Sends as much of the item as there is room for, and returns whether that was all.
    #[inline]
    fn send(&mut self, io: &mut Io<'_>, item: &mut Outgoing) -> bool {
        let Some(wire) = self.wire() else { return false };
        match item {
            Outgoing::Access(access, request) => self.send_access(io, wire, access, *request),
            Outgoing::Offloaded(access, key, request) => {
                let accepted = io.ports.post(wire, *access, key);
                if accepted {
                    self.await_posted(io, access, *request);
                }
                accepted
            }
            Outgoing::Bundle(bundle, request) => {
                let accepted = self.send_bundle(io, wire, bundle, *request);
                self.unsent_bundles -= usize::from(accepted);
                accepted
            }
            Outgoing::Staged(item, request) => self.send_staged(io, wire, item, *request),
            Outgoing::Frame(frame) => self.try_frame(io.ports, &[frame[..].into()]),
            Outgoing::Confirm(extent, request) => {
                let (ask, ack) = (Head(frame::ASK, ()), Awaited::Ack(self.unconfirmed_writes));
                if self.must_ask(*extent)
                    && !(self.send_notes(io.ports) && self.ask(io.ports, wire, &[ask.raw()], ack))
                {
                    return false;
                }
                if let Some(request) = *request {
                    self.awaited.add_flush(io.requests, request);
                    self.posted.add_flush(io.requests, request);
                    io.requests.finish_part(request);
                }
                true
            }
        }
    }

    /// Closes the link, and fails everything that depended on it.
    pub fn abandon(self, io: &mut Io<'_>, error: &Error) {
        if let Some(wire) = self.wire() {
            io.ports.close(wire);
        }
        let unsent = self.outgoing.iter().filter_map(|item| match *item {
            Outgoing::Access(_, request)
            | Outgoing::Offloaded(_, _, request)
            | Outgoing::Staged(_, request)
            | Outgoing::Bundle(_, request) => Some(request),
            Outgoing::Confirm(_, request) => request,
            Outgoing::Frame(_) => None,
        });
        let unanswered = self.awaited.0.iter().chain(&self.posted.0).filter_map(Awaited::request);
        unsent
            .chain(unanswered)
            .chain(self.chunks.iter().map(|chunks| chunks.request))
            .for_each(|request| io.requests.fail_part(request, error));
    }
}

/// How much to send of the `left` bytes of a message. Small chunks matter only near its end, where the receiver
/// finishes alone.
#[inline]
pub fn chunk_len(left: usize, max_chunk: usize, max_payload: usize) -> usize {
    if left > 4 * max_chunk { (2 * max_chunk).min(max_payload) } else { max_chunk }
}
