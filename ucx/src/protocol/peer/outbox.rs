//! Sending tagged messages, active messages and streams, by the protocol that the tables choose.
//!
//! A send waits here, in the order of its class, until it has credit and the link has taken all of it.

use std::collections::VecDeque;

use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::{MAIN, Peer};
use crate::config::Scheme;
use crate::error::Error;
use crate::logging::emit;
use crate::memory::{Layout, RawBytes, RawSource, Span, Unpackable, Usage};
use crate::protocol::choice::{Case, Family, Hint, Protocol};
use crate::protocol::credit::{self, Class, OFFER_PRICE};
use crate::protocol::exchange::Offer;
use crate::protocol::frame::{self, Head, MessageHead, ParcelHead};
use crate::protocol::lane::{Chunks, Io, Lane, chunk_len};
use crate::protocol::ledger::Ticket;
use crate::protocol::ports::Ports;
use crate::protocol::requests::{RequestId, Subject};
use crate::protocol::{MAX_PARKED, PeerId};
use crate::transport::Loan;

/// What a message is to its receiver.
#[derive(Clone, Copy)]
pub enum Service<Header = Vec<u8>> {
    Tagged {
        tag: u64,
        synchronous: bool,
    },
    /// If `eager`, it must not wait for the receiver's handler.
    Active {
        class: Class,
        id: u8,
        header: Header,
        eager: bool,
    },
    Stream,
}

impl Service<&[u8]> {
    pub fn to_owned(self) -> Service {
        match self {
            Self::Tagged { tag, synchronous } => Service::Tagged { tag, synchronous },
            Self::Active { class, id, header, eager } => {
                Service::Active { class, id, header: header.to_vec(), eager }
            }
            Self::Stream => Service::Stream,
        }
    }
}

impl<Header: AsRef<[u8]>> Service<Header> {
    #[inline]
    pub fn class(&self) -> Class {
        match *self {
            Self::Tagged { .. } => Class::Tagged,
            Self::Active { class, .. } => class,
            Self::Stream => Class::Stream,
        }
    }

    #[inline]
    pub fn family(&self) -> Family {
        match self {
            Self::Tagged { .. } => Family::Tagged,
            Self::Active { .. } => Family::Active,
            Self::Stream => Family::Stream,
        }
    }

    #[inline]
    pub fn header(&self) -> &[u8] {
        if let Self::Active { header, .. } = self { header.as_ref() } else { &[] }
    }

    fn tag(&self) -> u64 {
        if let Self::Tagged { tag, .. } = *self { tag } else { 0 }
    }

    fn is_synchronous(&self) -> bool {
        matches!(self, Self::Tagged { synchronous: true, .. })
    }

    fn parcel_head(&self, delivery: u8, len: usize, ticket: Ticket) -> Head<ParcelHead> {
        let tag = if let Self::Active { id, .. } = *self { id.into() } else { self.tag() };
        let (class, header_len) = (self.class() as u8, (self.header().len() as u16).into());
        Head(
            frame::PARCEL,
            ParcelHead { class, delivery, header_len, tag: tag.into(), len: (len as u64).into(), ticket },
        )
    }
}

pub struct Send {
    service: Service,
    source: RawSource,
    hint: Hint,
    /// Chosen when it is paid for, unless the caller has.
    protocol: Option<Protocol>,
    /// Gone once the source has been copied aside.
    request: Option<RequestId>,
    /// The credit spent on it; for a stream, on the bytes that have not left yet.
    paid: usize,
    /// A frame of it has left.
    begun: bool,
}

impl Send {
    #[inline]
    pub fn new(
        service: Service,
        source: RawSource,
        hint: Hint,
        protocol: Option<Protocol>,
        request: RequestId,
    ) -> Self {
        Self { service, source, hint, protocol, request: Some(request), paid: 0, begun: false }
    }

    fn is_paid(&self) -> bool {
        if matches!(self.service, Service::Stream) { self.paid == self.source.len() } else { self.paid > 0 }
    }

    /// The source goes first, since its owner may reuse it as soon as the request ends.
    fn end(self, io: &mut Io<'_>, error: Option<&Error>) {
        drop(self.source);
        match (self.request, error) {
            (Some(request), None) => io.requests.finish_part(request),
            (Some(request), Some(error)) => io.requests.fail_part(request, error),
            (None, _) => {}
        }
    }

    /// Gives the buffer of a buffered copy back. Credit bounds such copies.
    fn copy_aside(&mut self, io: &mut Io<'_>) -> Result<(), Unpackable> {
        let wanted = match self.protocol {
            Some(Protocol::Short) => self.hint == Hint::FastCompletion,
            protocol => protocol == Some(Protocol::Copy),
        };
        if wanted && self.is_paid() && !self.service.is_synchronous() { self.let_go(io) } else { Ok(()) }
    }

    /// Ends the request, and goes on from a copy of what is left.
    fn let_go(&mut self, io: &mut Io<'_>) -> Result<(), Unpackable> {
        if let Some(request) = self.request
            && self.source.copy_aside()?
        {
            self.request = None;
            io.requests.finish_part(request);
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Outbox {
    /// For each class. Those that are paid for come first.
    queues: [VecDeque<Send>; 4],
    waiting: usize,
    /// How many of the worker's offers are to this peer.
    pub offers: usize,
    /// Flushes that wait until every message has left.
    pub flushes: Vec<RequestId>,
}

impl Outbox {
    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.waiting > 0 || !self.flushes.is_empty()
    }

    #[inline]
    pub fn is_empty(&self, class: Class) -> bool {
        self.queues[class as usize].is_empty()
    }

    /// Whether no send of this class waits for credit.
    #[inline]
    pub fn is_paid(&self, class: Class) -> bool {
        self.queues[class as usize].back().is_none_or(Send::is_paid)
    }

    /// Whether a send whose request has ended has yet to be given to a lane.
    pub fn holds_copies(&self) -> bool {
        self.queues
            .iter()
            .flat_map(|queue| queue.iter().take_while(|send| send.paid > 0))
            .any(|send| send.request.is_none())
    }

    /// The class of a send that waits for credit, and has not begun.
    pub fn unpaid_class(&self, request: RequestId) -> Option<Class> {
        self.position(request)
            .filter(|&(class, index)| self.queues[class as usize][index].paid == 0)
            .map(|(class, _)| class)
    }

    fn position(&self, request: RequestId) -> Option<(Class, usize)> {
        let chosen = |send: &Send| send.request == Some(request) && !send.begun;
        Class::ALL
            .into_iter()
            .find_map(|class| Some((class, self.queues[class as usize].iter().position(chosen)?)))
    }

    pub fn abandon(&mut self, io: &mut Io<'_>, peer: PeerId, error: &Error) {
        let Self { queues, flushes, .. } = std::mem::take(self);
        queues.into_iter().flatten().for_each(|send| send.end(io, Some(error)));
        flushes.into_iter().for_each(|request| io.requests.fail_part(request, error));
        for offer in io.exchange.offers.remove_where(|offer| offer.peer == peer) {
            offer.end(io.requests, Some(error));
        }
    }
}

impl Peer {
    /// Whether every message has been given to a link, and no offer waits for the peer.
    pub fn has_sent_all(&self) -> bool {
        self.outbox.waiting == 0
            && self.outbox.offers == 0
            && self.lanes.iter().all(|lane| lane.chunks.is_empty())
    }

    pub fn choose(&mut self, io: &mut Io<'_>, case: Case, len: usize) -> Protocol {
        if self.selector.is_none() {
            self.selector = Some(io.exchange.selectors.for_path(self.path(io.ports)));
        }
        let table = self.selector.as_ref().expect("it was just made").table(case);
        if case.layout == Layout::Contiguous {
            self.short_lens[case.family as usize][case.hint as usize] = table.short_lens() as u32;
        }
        table.at(len)
    }

    /// Whether a message of this length is known to take the short protocol.
    pub fn is_short(&self, family: Family, hint: Hint, len: usize) -> bool {
        len < self.short_lens[family as usize][hint as usize] as usize
    }

    /// The longest active message, with its header, that goes in one frame. There must be a lane.
    #[inline]
    pub fn max_message_frame(&self) -> usize {
        self.lanes[MAIN].max_payload.min(MAX_PARKED + crate::protocol::MAX_HEADER)
    }

    pub fn send(&mut self, io: &mut Io<'_>, mut send: Send) {
        let class = send.service.class();
        let outcome = match self.outbox.is_empty(class) {
            // It would count as paid for, and let later ones take the credit that earlier ones wait for.
            _ if class == Class::Stream && send.source.len() == 0 => Ok(true),
            true => self.work_on(io, &mut send),
            false if self.outbox.is_paid(class) => {
                self.pay(io, &mut send);
                send.copy_aside(io).map(|()| false)
            }
            false => Ok(false),
        };
        if outcome == Ok(true) {
            return send.end(io, None);
        }
        self.outbox.queues[class as usize].push_back(send);
        self.outbox.waiting += 1;
        outcome.unwrap_or_else(|reason| self.fail_to_pack(reason));
    }

    pub(super) fn send_waiting(&mut self, io: &mut Io<'_>) {
        for class in if self.outbox.waiting > 0 { 0..Class::ALL.len() } else { 0..0 } {
            while let Some(mut send) = self.outbox.queues[class].pop_front() {
                if self.failure.is_some()
                    || !self.work_on(io, &mut send).unwrap_or_else(|reason| self.fail_to_pack(reason))
                {
                    self.outbox.queues[class].push_front(send);
                    break;
                }
                self.outbox.waiting -= 1;
                send.end(io, None);
            }
        }
        if let Err(reason) = self.lanes.iter_mut().try_for_each(|lane| lane.send_chunks(io)) {
            self.fail_to_pack(reason);
        }
    }

    /// Part of the message may have left, and the receiver would wait for the rest.
    #[cold]
    fn fail_to_pack(&mut self, reason: Unpackable) -> bool {
        self.failure.get_or_insert(Error::PeerFailed(format!("the connection has been given up: {reason}")));
        false
    }

    /// Takes back a send of which nothing has left.
    pub fn cancel_send(&mut self, io: &mut Io<'_>, request: RequestId, error: &Error) {
        let Some((class, index)) = self.outbox.position(request) else {
            return self.let_go_of_stream(io, request);
        };
        let send = self.outbox.queues[class as usize].remove(index).expect("it was found");
        self.outbox.waiting -= 1;
        self.credits.refund(class, send.paid);
        send.end(io, Some(error));
    }

    /// Completes a stream send that has begun, whose rest could otherwise wait for ever for a reader. Only
    /// the first can have begun, which bounds such copies.
    fn let_go_of_stream(&mut self, io: &mut Io<'_>, request: RequestId) {
        let first = self.outbox.queues[Class::Stream as usize].front_mut();
        if let Some(send) = first.filter(|send| send.request == Some(request) && self.failure.is_none())
            && let Err(reason) = send.let_go(io)
        {
            self.fail_to_pack(reason);
        }
    }

    /// For the first send of its class. Returns whether all of it has left.
    fn work_on(&mut self, io: &mut Io<'_>, send: &mut Send) -> Result<bool, Unpackable> {
        self.pay(io, send);
        if send.paid == 0 {
            return Ok(send.is_paid());
        }
        let has_left = (send.begun || self.is_clear(io))
            && match (send.protocol, &send.service) {
                (Some(Protocol::Rendezvous(scheme)), _) => self.offer(io, send, scheme),
                (_, Service::Stream) => send_stream(&mut self.lanes[MAIN], io.ports, send)?,
                _ => {
                    (send.begun || self.begin_eagerly(io, send)?)
                        && send_more(&mut self.lanes[MAIN], io.ports, send)?
                }
            };
        if !has_left {
            send.copy_aside(io)?;
        }
        Ok(has_left)
    }

    fn pay(&mut self, io: &mut Io<'_>, send: &mut Send) {
        let (class, len) = (send.service.class(), send.source.len());
        let balance = self.credits.balance(class);
        if send.is_paid() || balance == 0 || self.lanes.is_empty() {
            return;
        }
        let case = Case { family: send.service.family(), hint: send.hint, layout: send.source.layout() };
        let protocol = match (send.protocol.unwrap_or_else(|| self.choose(io, case, len)), &send.service) {
            (Protocol::Rendezvous(_), Service::Active { eager: true, .. }) => Protocol::ZeroCopy,
            (protocol, _) => protocol,
        };
        let price = match protocol {
            _ if class == Class::Stream => balance.min(len - send.paid),
            Protocol::Rendezvous(_) => OFFER_PRICE,
            _ => credit::price(class, send.service.header().len() + len),
        };
        self.credits.spend(class, price);
        (send.protocol, send.paid) = (Some(protocol), send.paid + price);
    }

    /// Sends the first frame. Returns whether the link took it.
    fn begin_eagerly(&mut self, io: &mut Io<'_>, send: &mut Send) -> Result<bool, Unpackable> {
        let (max_message, lane) = (self.max_message_frame(), &mut self.lanes[MAIN]);
        let Send { service, source, protocol, .. } = send;
        let (len, header) = (source.len(), service.header());
        let is_one_frame = matches!(service, Service::Active { .. }) || *protocol == Some(Protocol::Short);
        let first = source.peek(if is_one_frame { lane.max_payload } else { lane.max_chunk })?;
        let count = match *service {
            Service::Active { class, id, .. } if first.len() == len && header.len() + len <= max_message => {
                let head = Head(frame::MESSAGE, MessageHead::new(class as u8, id, header.len(), len));
                transmit(lane, io.ports, *protocol, &[head.raw(), header.into(), first]).then_some(len)
            }
            // With its data in frames of their own, all of it can land in place.
            Service::Active { .. } => {
                let head = service.parcel_head(frame::EAGER, len, Ticket::NONE);
                lane.try_frame(io.ports, &[head.raw(), header.into()]).then_some(0)
            }
            Service::Tagged { tag, synchronous: false }
                if *protocol == Some(Protocol::Short) && first.len() == len =>
            {
                lane.try_frame(io.ports, &[Head(frame::TAGGED, U64::new(tag)).raw(), first]).then_some(len)
            }
            _ => {
                let ticket =
                    if service.is_synchronous() { io.exchange.offers.next_ticket() } else { Ticket::NONE };
                let head = service.parcel_head(frame::EAGER, len, ticket);
                transmit(lane, io.ports, *protocol, &[head.raw(), first]).then_some(first.len())
            }
        };
        let Some(count) = count else { return Ok(false) };
        source.skip(count);
        send.begun = true;
        if send.service.is_synchronous() {
            self.add_offer(io, send, None, None);
        }
        Ok(true)
    }

    /// Starts a rendezvous. Its offer takes the source over, so the send is done with.
    fn offer(&mut self, io: &mut Io<'_>, send: &mut Send, scheme: Scheme) -> bool {
        self.open_rails(io.ports);
        let source = send.source.take();
        let loan = if scheme == Scheme::Read { lend_source(io, &source, self.ports_used()) } else { None };
        let scheme = if scheme == Scheme::Read && loan.is_none() { Scheme::Pipelined } else { scheme };
        let delivery = match scheme {
            Scheme::Read
                if self.selector.as_ref().is_some_and(|selector| selector.lets_receiver_choose()) =>
            {
                frame::READ_OR_COPY
            }
            _ => frame::SCHEMES.iter().position(|&known| known == scheme).expect("all are listed") as u8,
        };
        let head = send.service.parcel_head(delivery, source.len(), io.exchange.offers.next_ticket());
        let (offset, key) = loan.as_ref().map_or((0, &[][..]), |loan| (loan.offset, &loan.key));
        let offset = U64::new(offset);
        let parts = [head.as_bytes(), send.service.header(), offset.as_bytes(), key];
        self.lanes[MAIN].submit_frame(io.ports, &parts.map(RawBytes::from));
        self.add_offer(io, send, Some(source), loan);
        true
    }

    fn add_offer(&mut self, io: &mut Io<'_>, send: &Send, source: Option<RawSource>, loan: Option<Loan>) {
        let request = io.requests.add_part(send.request.expect("it was not copied aside"));
        let (peer, tag, loan) = (self.id, send.service.tag(), loan.and_then(|loan| loan.region));
        let ticket = io.exchange.offers.insert(Offer {
            peer,
            tag,
            loan,
            source,
            withdrawal: None,
            answered: false,
            intake: Ticket::NONE,
            request,
        });
        io.requests.set_subject(request, Subject::Offer(peer, ticket));
        self.outbox.offers += 1;
    }

    /// Asks for an offer back. This must not overtake the offer.
    pub fn withdraw(&mut self, ports: &mut Ports, offer: Ticket, tag: u64) {
        let head = Head(frame::WITHDRAW, frame::Withdrawal { offer, tag: tag.into() });
        self.lanes[MAIN].submit_frame(ports, &[head.raw()]);
    }

    /// Adds to the request the parts that send the data of a rendezvous in chunks.
    pub fn pipeline(
        &mut self,
        io: &mut Io<'_>,
        intake: Ticket,
        mut source: RawSource,
        in_order: bool,
        request: RequestId,
    ) {
        let shares = self.shares(source.len(), |_| !in_order && source.layout() != Layout::Scattered);
        let mut offset = 0;
        for (rail, share) in shares.into_iter().enumerate().filter(|&(_, share)| share > 0) {
            let source = if share == source.len() { source.take() } else { source.take_front(share) };
            let chunks = Chunks { intake, offset, source, request: io.requests.add_part(request) };
            self.lane(io.ports, self.rails[rail]).chunks.push_back(chunks);
            offset += share as u64;
        }
    }
}

/// `None` if the receiver cannot be let read it, which costs only speed.
fn lend_source(io: &Io<'_>, source: &RawSource, used: u64) -> Option<Loan> {
    let span = Span { allows: Usage::Read, ..source.span()? };
    // SAFETY: the offer drops the loan before it gives the source back.
    let loan = unsafe { io.registrar.lend(span, source.region(), used) };
    loan.inspect_err(|error| emit!(Debug, "copying instead: {error}"))
        .ok()
        .filter(|loan| loan.key.len() <= frame::MAX_KEY)
}

#[inline]
fn transmit(lane: &mut Lane, ports: &mut Ports, protocol: Option<Protocol>, parts: &[RawBytes<'_>]) -> bool {
    match protocol {
        Some(Protocol::ZeroCopy) => lane.try_uncopied(ports, parts),
        _ => lane.try_frame(ports, parts),
    }
}

/// Sends up to `limit` more bytes in frames with this head. Returns how many the link took.
fn send_frames(
    lane: &mut Lane,
    ports: &mut Ports,
    send: &mut Send,
    head: &[u8],
    limit: usize,
) -> Result<usize, Unpackable> {
    let mut sent = 0;
    while sent < limit {
        let left = limit - sent;
        let piece = send.source.peek(chunk_len(left, lane.max_chunk, lane.max_payload).min(left))?;
        let len = piece.len();
        if !transmit(lane, ports, send.protocol, &[head.into(), piece]) {
            break;
        }
        send.source.skip(len);
        (sent, send.begun) = (sent + len, true);
    }
    Ok(sent)
}

fn send_more(lane: &mut Lane, ports: &mut Ports, send: &mut Send) -> Result<bool, Unpackable> {
    let (head, left) = ([frame::MORE, send.service.class() as u8], send.source.len());
    Ok(send_frames(lane, ports, send, &head, left)? == left)
}

fn send_stream(lane: &mut Lane, ports: &mut Ports, send: &mut Send) -> Result<bool, Unpackable> {
    send.paid -= send_frames(lane, ports, send, &[frame::STREAM], send.paid)?;
    Ok(send.source.len() == 0)
}
