//! The steps of a rendezvous after its offer has been matched.
//!
//! ```text
//! by read:    offer -> the receiver attaches or gets -> FINISHED
//! by write:   offer -> READY with a key -> the sender puts and flushes -> WRITTEN
//! pipelined:  offer -> READY -> chunks
//! ```
//!
//! A read or a write that cannot be done, or that fails, goes on as a pipelined copy. A receiver whose buffer is a
//! GPU's may turn a read into a write, since a neighbour can map that buffer but it cannot map the neighbour's.

use std::time::Instant;

use zerocopy::IntoBytes;

use super::Engine;
use super::attaching::{self, Attached};
use crate::config::Scheme;
use crate::error::Error;
use crate::logging::emit;
use crate::memory::{Access, Action, MemoryKind, RemoteKey, Span};
use crate::protocol::exchange::{Claim, Intake, Stage, Task, Terms};
use crate::protocol::frame::{self, Head, Ready};
use crate::protocol::lane::{Extent, Io};
use crate::protocol::ledger::Ticket;
use crate::protocol::peer::{Attachment, GpuAccess, Peer, Way};
use crate::protocol::requests::{Received, Step, Subject};
use crate::protocol::tags::Receive;
use crate::transport::{Loan, Medium};

impl Engine {
    #[inline]
    pub(super) fn has_tasks(&self) -> bool {
        !self.exchange.tasks.is_empty() || !self.requests.ended_steps.is_empty()
    }

    pub(super) fn run_tasks(&mut self) {
        while self.has_tasks() {
            let mut tasks = std::mem::take(&mut self.exchange.tasks);
            tasks.drain(..).for_each(|task| self.run(task));
            if self.exchange.tasks.is_empty() {
                self.exchange.tasks = tasks;
            }
            while let Some((step, error)) = self.requests.ended_steps.pop() {
                self.after_step(step, error);
            }
        }
    }

    fn run(&mut self, task: Task) {
        match task {
            Task::Acknowledge(claim) => self.answer(claim, frame::FINISHED),
            Task::Return(claim) => self.answer(claim, frame::WITHDRAWN),
            Task::Accept { claim, terms, received, receive } => self.accept(claim, &terms, received, receive),
            Task::Deliver(ready, key) => self.deliver(ready, &key),
            Task::WriteShare(share) => _ = self.write_share(&share),
            Task::EndShare(ticket, true) => {
                if let Some(&mut Intake { claim, received, stopwatch: Some(stopwatch), .. }) =
                    self.exchange.intakes.get(ticket)
                    && let Some(gauge) = &mut self.peers.all[claim.peer].gauge
                {
                    gauge.record(Way::Attach, received.len, gauge.read(stopwatch));
                }
                self.after_step(Step::Read(ticket), None);
            }
            Task::EndShare(ticket, false) => {
                if let Some(intake) = self.exchange.intakes.get(ticket) {
                    self.peers.all[intake.claim.peer].cannot_write_here = true;
                }
                let error = Error::System("the sender cannot write this process".into());
                self.after_step(Step::Read(ticket), Some(error.into()));
            }
            Task::EndOffer(ticket, given_back) => {
                let error = self
                    .exchange
                    .offers
                    .get(ticket)
                    .and_then(|offer| offer.withdrawal.take_if(|_| given_back));
                self.end_offer(ticket, error.as_deref());
            }
            Task::RelieveAll => self.relieve_all(),
            Task::Relieve(peer, price) => self.relieve(peer, price),
            Task::EndIntake(ticket) => {
                if let Some(intake) = self.exchange.intakes.remove(ticket) {
                    self.release(intake.claim.peer);
                    intake.end(&mut self.requests, Ok(()));
                }
            }
        }
    }

    fn answer(&mut self, Claim { peer, offer }: Claim, kind: u8) {
        self.with_peer(peer, |peer, io| peer.note(io.ports, Head(kind, offer).as_bytes().to_vec()));
        self.release(peer);
    }

    fn accept(&mut self, claim: Claim, terms: &Terms, received: Received, receive: Receive) {
        if let Err(error) = self.status(claim.peer) {
            self.release(claim.peer);
            return receive.fail(&mut self.requests, error);
        }
        self.peers.note_if_flushed(claim.peer);
        let len = received.len;
        let into = receive.sink.span().map(|span| Span { len, ..span });
        let from = usable_key(&terms.key, terms.offset, len);
        let is_on_host = into.is_none_or(|into| into.gpu.is_none())
            && from.as_ref().is_none_or(|(key, _)| key.kind() == MemoryKind::Host);
        let ticket = self.exchange.intakes.insert(Intake {
            claim,
            received,
            loan: None,
            receive,
            stage: Stage::Reading,
            is_gauged: is_on_host,
            stopwatch: None,
        });
        let is_read = len == 0
            || self.with_peer(claim.peer, |peer, io| {
                peer.open_rails(io.ports);
                match (terms.scheme, into) {
                    (Scheme::Read, Some(into)) if is_on_host => {
                        return read(peer, io, ticket, terms, from, into);
                    }
                    (Scheme::Read, Some(into)) => {
                        let get = from.map(|(key, _)| GpuAccess::new(Action::Get, into, key, terms.offset));
                        return read_with_gpu(peer, io, ticket, get, into);
                    }
                    (Scheme::Write, Some(into)) => {
                        let loan = lend_sink(io, ticket, into, peer.ports_used());
                        ask_for_data(peer, io, ticket, loan);
                    }
                    _ => ask_for_data(peer, io, ticket, None),
                }
                false
            });
        if is_read {
            self.after_step(Step::Read(ticket), None);
        }
    }

    fn deliver(&mut self, ready: Ready, key: &[u8]) {
        let Some(offer) = self.exchange.offers.get(ready.offer) else { return };
        offer.intake = ready.intake;
        let (id, source) = (offer.peer, offer.source.as_ref().and_then(|source| source.span()));
        self.peers.note_if_flushed(id);
        let writes = self.with_peer(id, |peer, io| {
            if ready.cannot_attach != 0 {
                peer.stop_offering_attachment();
            }
            let (Some(source), offset) = (source, ready.offset.get()) else { return false };
            let Some((key, _)) = usable_key(key, offset, source.len) else { return false };
            let is_on_host = source.gpu.is_none() && key.kind() == MemoryKind::Host;
            let put = GpuAccess::new(Action::Put, source, key, offset);
            let is_done = !is_on_host && is_copied_directly(peer, io, &put);
            if !(is_on_host || is_done || peer.may_offload(io.ports, &put)) {
                return false;
            }
            let step = io.requests.start(Subject::Step(Step::Write(ready.offer)));
            if is_done {
                io.requests.finish_part(step);
                return true;
            }
            match is_on_host {
                true => peer.access_unordered(io, put.access, &put.key, step),
                false => peer.spread_gpu_access(io, &put, step),
            }
            peer.confirm(io, Extent::Accesses, Some(step));
            io.requests.finish_part(step);
            true
        });
        if !writes {
            self.pipeline(ready.offer, ready.in_order != 0);
        }
    }

    fn pipeline(&mut self, ticket: Ticket, in_order: bool) {
        let Some(offer) = self.exchange.offers.get(ticket) else { return };
        let (id, intake, request) = (offer.peer, offer.intake, offer.request);
        let source = offer.source.take().expect("the answer was checked");
        self.with_peer(id, |peer, io| peer.pipeline(io, intake, source, in_order, request));
        self.end_offer(ticket, None);
    }

    fn end_offer(&mut self, ticket: Ticket, error: Option<&Error>) {
        if let Some(offer) = self.exchange.offers.remove(ticket) {
            self.peers.all[offer.peer].outbox.offers -= 1;
            offer.end(&mut self.requests, error);
        }
    }

    /// If the peer has failed, the offer or the intake is gone already.
    fn after_step(&mut self, step: Step, error: Option<Box<Error>>) {
        if let Some(error) = &error {
            emit!(Debug, "a rendezvous goes on by copying: {error}");
        }
        match (step, error) {
            (Step::Read(ticket), None) => {
                if let Some(intake) = self.exchange.intakes.remove(ticket) {
                    self.answer(intake.claim, frame::FINISHED);
                    intake.end(&mut self.requests, Ok(()));
                }
            }
            (Step::Read(ticket), Some(_)) => {
                if let Some(id) = self.exchange.intakes.get(ticket).map(|intake| intake.claim.peer) {
                    self.with_peer(id, |peer, io| ask_for_data(peer, io, ticket, None));
                }
            }
            (Step::Write(ticket), None) => {
                if let Some((id, intake)) =
                    self.exchange.offers.get(ticket).map(|offer| (offer.peer, offer.intake))
                {
                    self.with_peer(id, |peer, io| {
                        peer.note(io.ports, Head(frame::WRITTEN, intake).as_bytes().to_vec())
                    });
                    self.end_offer(ticket, None);
                }
            }
            (Step::Write(ticket), Some(_)) => self.pipeline(ticket, false),
        }
    }
}

/// The key, and the address of the range at its owner, if the key covers that range.
fn usable_key(key: &[u8], offset: u64, len: usize) -> Option<(RemoteKey, usize)> {
    let key = Some(key).filter(|key| !key.is_empty()).and_then(|key| RemoteKey::unpack(key, None).ok())?;
    let address = key.locate(offset, len, 1).ok()?;
    Some((key, address))
}

/// Starts to fill the intake, and returns whether that is done already.
fn read(
    peer: &mut Peer,
    io: &mut Io<'_>,
    ticket: Ticket,
    terms: &Terms,
    from: Option<(RemoteKey, usize)>,
    Span { start: into, len, .. }: Span,
) -> bool {
    let is_gauged =
        terms.may_copy && peer.attachment != Attachment::Refused && io.ports.attaching().is_some();
    let prefers_copy = is_gauged && peer.gauge.get_or_insert_default().choose(len) == Way::Copy;
    if !prefers_copy && let Some((key, address)) = from {
        let began = Instant::now();
        match attaching::fetch(peer, io, ticket, address, into, len) {
            Some(Ok(attached)) => {
                if let Some(gauge) = &mut peer.gauge {
                    let stopwatch = gauge.after_attaching(began);
                    // Among other messages, the wait for the sender's half would be mostly their time.
                    if attached == Attached::Front && io.exchange.intakes.count() == 1 {
                        io.exchange.intakes.get(ticket).expect("it is new").stopwatch = Some(stopwatch);
                    } else {
                        gauge.record(Way::Attach, len, gauge.read(stopwatch));
                    }
                }
                return attached == Attached::Whole;
            }
            Some(Err(error)) => {
                if std::mem::replace(&mut peer.attachment, Attachment::Refused) != Attachment::Refused {
                    emit!(Info, "{peer}: copying instead of using cma: {error}");
                }
            }
            None => {
                let access = Access {
                    action: Action::Get,
                    local: into,
                    len,
                    region: key.region(),
                    offset: terms.offset,
                };
                let step = io.requests.start(Subject::Step(Step::Read(ticket)));
                peer.access_unordered(io, access, &key, step);
                io.requests.finish_part(step);
                return false;
            }
        }
    }
    ask_for_data(peer, io, ticket, None);
    false
}

/// Like `read`, where either buffer is a GPU's.
#[cold]
fn read_with_gpu(
    peer: &mut Peer,
    io: &mut Io<'_>,
    ticket: Ticket,
    get: Option<GpuAccess>,
    into: Span,
) -> bool {
    if let Some(get) = get {
        if is_copied_directly(peer, io, &get) {
            return true;
        }
        if peer.may_offload(io.ports, &get) {
            let step = io.requests.start(Subject::Step(Step::Read(ticket)));
            peer.spread_gpu_access(io, &get, step);
            io.requests.finish_part(step);
            return false;
        }
    }
    let is_mappable = into.kind == MemoryKind::Cuda
        && io.registrar.registry.ipc.is_some()
        && peer.lanes[0].medium != Medium::Network;
    let loan = if is_mappable { lend_sink(io, ticket, into, peer.ports_used()) } else { None };
    ask_for_data(peer, io, ticket, loan);
    false
}

fn is_copied_directly(peer: &mut Peer, io: &mut Io<'_>, access: &GpuAccess) -> bool {
    let log = |error: &_| emit!(Debug, "a rendezvous goes on by copying: {error}");
    peer.copy_directly(io, access).is_some_and(|outcome| outcome.inspect_err(log).is_ok())
}

fn lend_sink(io: &mut Io<'_>, ticket: Ticket, span: Span, used: u64) -> Option<Loan> {
    let sink = &io.exchange.intakes.get(ticket)?.receive.sink;
    // SAFETY: the intake drops the loan before it gives the sink back.
    let loan = unsafe { io.registrar.lend(span, sink.region(), used) };
    loan.inspect_err(|error| emit!(Debug, "copying instead: {error}"))
        .ok()
        .filter(|loan| loan.key.len() <= frame::MAX_KEY)
}

/// Tells the sender to write to the loan, or else to send chunks.
fn ask_for_data(peer: &mut Peer, io: &mut Io<'_>, ticket: Ticket, loan: Option<Loan>) {
    let intake = io.exchange.intakes.get(ticket).expect("the caller has it");
    let Loan { region, key, offset } = loan.unwrap_or_default();
    (intake.stage, intake.loan) = (Stage::Awaiting(0), region);
    let ready = Ready {
        offer: intake.claim.offer,
        intake: ticket,
        offset: offset.into(),
        in_order: intake.receive.sink.needs_order().into(),
        cannot_attach: (peer.attachment == Attachment::Refused).into(),
    };
    peer.note(io.ports, [Head(frame::READY, ready).as_bytes(), &key].concat());
}
