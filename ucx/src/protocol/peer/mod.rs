//! Everything that a worker keeps for one connection: its lanes, its credits and what waits on it.

mod gauge;
mod gpu;
mod order;
mod outbox;
mod parting;
mod short;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use rustix::process::Pid;

use super::PeerId;
use super::choice::{Path, Selector};
use super::credit::Credits;
use super::exchange::Callback;
use super::frame::{self, Head};
use super::lane::{Extent, Io, Lane};
use super::ports::{self, Ports};
use super::receive::Inflow;
use super::requests::RequestId;
use super::stream::Stream;
use crate::error::Error;
use crate::logging::emit;
use crate::memory::Neighbour;
use crate::transport::{Attributes, Medium, Outlet, Session, WorkerId};
pub use gauge::{Gauge, Stopwatch, Way};
pub use gpu::GpuAccess;
pub use order::Epoch;
use order::{Held, Order};
use outbox::Outbox;
pub use outbox::{Send, Service};
use parting::Parting;
pub use short::Attempt;

/// The lane that carries messages, atomics and short transfers.
const MAIN: usize = 0;

/// Whether the peer's memory can be read by cross-memory attach.
#[derive(Clone, Copy, PartialEq)]
pub enum Attachment {
    Untried,
    Works(Pid),
    Refused,
}

pub struct Peer {
    pub id: PeerId,
    /// Unknown until a listener has answered, or its client has called.
    pub worker: Option<WorkerId>,
    pub session: Session,
    /// Empty until then too.
    pub lanes: Vec<Lane>,
    /// That of the main lane, once a short message has taken the slower way. Here it is one load nearer.
    outlet: Option<Outlet>,
    /// The lanes that long transfers are spread over, the main one first.
    pub rails: Vec<usize>,
    pub credits: Credits,
    pub order: Order,
    held: VecDeque<(Epoch, Held)>,
    pub outbox: Outbox,
    /// Made at the first send after the lanes have changed.
    selector: Option<Arc<Selector>>,
    /// For each family and hint, the lengths below this are short. Zero until that table has been used.
    short_lens: [[u32; 3]; 3],
    /// For each class of message, the one that is arriving in several frames.
    pub inflows: [Option<Box<Inflow>>; 3],
    pub stream: Stream,
    pub attachment: Attachment,
    /// The kernel has refused the peer a write to this process.
    pub cannot_write_here: bool,
    /// Made at the first rendezvous that leaves the choice to this side.
    pub gauge: Option<Box<Gauge>>,
    /// The peer has said that it cannot read this process.
    attach_refused_there: bool,
    /// Keeps what has been mapped of the peer's GPUs.
    neighbour: Option<Arc<Neighbour>>,
    pub parting: Parting,
    pub on_error: Option<Callback>,
    /// Endpoints, parked messages and claims that refer to this peer.
    pub references: usize,
    pub failure: Option<Error>,
    /// Once the failure has been acted on: for each [`Extent`], whether it caught something unconfirmed.
    lost: Option<[bool; 2]>,
    /// In the engine's lists of these names.
    pub busy: bool,
    pub unflushed: bool,
}

impl Peer {
    pub fn new(id: PeerId, worker: Option<WorkerId>, session: Session, credits: Credits) -> Self {
        Self {
            id,
            worker,
            session,
            lanes: Vec::with_capacity(1),
            outlet: None,
            rails: Vec::with_capacity(1),
            credits,
            order: Order::default(),
            held: VecDeque::new(),
            outbox: Outbox::default(),
            selector: None,
            short_lens: Default::default(),
            inflows: Default::default(),
            stream: Stream::default(),
            attachment: Attachment::Untried,
            cannot_write_here: false,
            gauge: None,
            attach_refused_there: false,
            neighbour: None,
            parting: Parting::default(),
            on_error: None,
            references: 0,
            failure: None,
            lost: None,
            busy: false,
            unflushed: false,
        }
    }

    /// Whether [`advance`](Self::advance) has anything to do.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        if self.failure.is_some() {
            return self.lost.is_none();
        }
        self.credits.owed
            || !self.held.is_empty()
            || self.outbox.has_backlog()
            || self.lanes.iter().any(Lane::has_backlog)
            || self.is_parting()
    }

    pub fn is_abandoned(&self) -> bool {
        self.lost.is_some()
    }

    pub fn is_settled(&self, extent: Extent) -> bool {
        self.held.is_empty()
            && self.lanes.iter().all(|lane| lane.is_settled(extent))
            && (extent == Extent::Accesses || self.has_sent_all())
    }

    /// For a peer that has failed: whether everything of that extent was complete by then.
    pub fn was_settled(&self, extent: Extent) -> bool {
        // A peer that has closed its end has said that it wants no more messages.
        let extent = if self.parting.heard_bye { Extent::Accesses } else { extent };
        !self.lost.unwrap_or_else(|| self.losses())[extent as usize]
    }

    /// For each [`Extent`], whether a failure now would catch something unconfirmed.
    fn losses(&self) -> [bool; 2] {
        let holds_access = self
            .held
            .iter()
            .any(|(_, held)| matches!(held, Held::Access(..) | Held::Bundle(..) | Held::Gpu(..)));
        [
            self.unflushed && (holds_access || self.lanes.iter().any(Lane::has_open_access)),
            !self.is_settled(Extent::AccessesAndMessages),
        ]
    }

    /// Records the first failure. The next `advance` acts on it.
    pub fn fail(&mut self, reason: impl fmt::Display) {
        self.failure.get_or_insert_with(|| match self.parting.heard_bye || self.parting.heard_done {
            true => Error::Closed,
            false => Error::PeerFailed(format!("the connection has failed: {reason}")),
        });
    }

    /// Adds to the request the parts that wait for everything so far.
    pub fn flush(&mut self, io: &mut Io<'_>, extent: Extent, request: RequestId) {
        match extent == Extent::Accesses || (self.has_sent_all() && !self.owes_bye()) {
            true => self.flush_lanes(io, extent, request),
            false => self.outbox.flushes.push(io.requests.add_part(request)),
        }
    }

    pub fn advance(&mut self, io: &mut Io<'_>) {
        if self.failure.is_none() {
            self.lanes.iter_mut().for_each(|lane| lane.advance(io));
            if self.credits.owed {
                self.grant_credit(io.ports);
            }
            self.release_held(io);
            self.send_waiting(io);
            self.part(io);
            self.resume_flushes(io);
        }
        if let (Some(error), None) = (self.failure.clone(), self.lost) {
            self.abandon(io, &error);
        }
    }

    fn resume_flushes(&mut self, io: &mut Io<'_>) {
        if !self.outbox.flushes.is_empty() && self.has_sent_all() && !self.owes_bye() {
            for request in std::mem::take(&mut self.outbox.flushes) {
                self.flush_lanes(io, Extent::AccessesAndMessages, request);
                io.requests.finish_part(request);
            }
        }
    }

    fn grant_credit(&mut self, ports: &mut Ports) {
        // A stream may be read before a client and its server have met.
        let Some(wire) = self.lanes.iter().find_map(Lane::wire) else { return };
        if ports.send(wire, &[Head(frame::CREDIT, self.credits.grant()).raw()]) {
            self.credits.granted();
        }
    }

    fn abandon(&mut self, io: &mut Io<'_>, error: &Error) {
        emit!(Debug, "{self}: {error}");
        self.lost = Some(self.losses());
        if !self.was_settled(Extent::Accesses) && !self.parting.forced {
            io.requests.note_unheard(self.id, error);
        }
        // The links go before any buffer is given back, which a peer that attaches relies on.
        io.ports.doorway.hang_up(self.id);
        self.outlet = None;
        self.lanes.drain(..).for_each(|lane| lane.abandon(io, error));
        for (_, held) in self.held.drain(..) {
            if let Held::Access(_, _, request)
            | Held::Bundle(_, request)
            | Held::Gpu(_, request)
            | Held::Flush(_, request) = held
            {
                io.requests.fail_part(request, error);
            }
        }
        self.neighbour = None;
        self.outbox.abandon(io, self.id, error);
        if self.was_settled(Extent::AccessesAndMessages) && !self.parting.forced {
            io.requests.excuse_flushes(self.id);
        }
        for intake in io.exchange.intakes.remove_where(|intake| intake.claim.peer == self.id) {
            self.references -= 1;
            intake.end(io.requests, Err(error.clone()));
        }
        self.inflows.iter_mut().filter_map(Option::take).for_each(|inflow| inflow.abandon(io, error));
        self.stream.end(io.requests, error);
        io.exchange.tags.held_back.retain(|&other| other != self.id);
        if let Some(callback) = self.on_error.take() {
            io.exchange.call_back(callback, error.clone());
        }
    }

    /// Adds a lane, unless one between the same two interfaces waits for its link. Returns its index.
    pub fn add_lane(&mut self, lane: Lane, max_rails: usize) -> usize {
        let ends = |lane: &Lane| (lane.port, lane.remote_interface);
        if let Some(index) =
            self.lanes.iter().position(|other| ends(other) == ends(&lane) && other.link.is_none())
        {
            return index;
        }
        let fits = |&rail: &usize| {
            let rail: &Lane = &self.lanes[rail];
            [rail.medium, lane.medium] == [Medium::Network; 2] && rail.port != lane.port
        };
        if self.rails.len() < max_rails && self.rails.iter().all(fits) {
            self.rails.push(self.lanes.len());
            (self.selector, self.short_lens) = Default::default();
        }
        self.lanes.push(lane);
        self.lanes.len() - 1
    }

    /// The peer cannot read this process, so the protocols that count on it are not worth choosing.
    pub fn stop_offering_attachment(&mut self) {
        if !std::mem::replace(&mut self.attach_refused_there, true) {
            (self.selector, self.short_lens) = Default::default();
        }
    }

    /// What protocols are chosen for. There must be a lane.
    pub fn path(&self, ports: &Ports) -> Path {
        let rail = |&index: &usize| {
            let lane: &Lane = &self.lanes[index];
            Attributes { cost: lane.cost, ..ports.all[lane.port].attributes.clone() }
        };
        let mut path =
            Path::new(self.rails.iter().map(rail).collect(), ports.all.iter().map(|port| &port.attributes));
        path.attach.take_if(|_| self.attach_refused_there);
        path
    }

    /// A bit for each port that it has a lane on.
    pub fn ports_used(&self) -> u64 {
        self.lanes.iter().fold(0, |used, lane| used | 1 << lane.port)
    }

    /// Makes the main link now, so that a peer that is dead, or dies, is noticed.
    pub fn watch(&mut self, ports: &mut Ports) {
        if !self.lanes.is_empty() && self.failure.is_none() {
            self.lane(ports, MAIN);
        }
    }

    #[inline]
    pub fn is_watched(&self) -> bool {
        self.lanes.first().is_some_and(|main| main.link.is_some())
    }

    /// Makes the links of all rails, which lets the peer use them too.
    pub fn open_rails(&mut self, ports: &mut Ports) {
        for rail in 0..self.rails.len() {
            self.lane(ports, self.rails[rail]);
        }
    }

    /// Sends a short frame that waits for nothing but the link.
    pub fn note(&mut self, ports: &mut Ports, frame: Vec<u8>) {
        if self.failure.is_none() {
            self.lane(ports, MAIN).note(ports, frame);
        }
    }

    /// The lane, connected if this is its first use.
    #[inline]
    fn lane(&mut self, ports: &mut Ports, index: usize) -> &mut Lane {
        if self.lanes[index].link.is_none() {
            self.call(ports, index);
        }
        &mut self.lanes[index]
    }

    #[cold]
    fn call(&mut self, ports: &mut Ports, index: usize) {
        let (Some(remote), port) =
            (self.lanes[index].uncalled.take(), &mut ports.all[self.lanes[index].port])
        else {
            return;
        };
        emit!(Debug, "{self}: calling over {}", port.attributes);
        match port.interface.connect(&remote) {
            Ok(link) => {
                self.lanes[index].link = Some(link);
                ports::assign(&mut port.lanes, link, self.id, index);
                ports.linked |= 1 << self.lanes[index].port;
            }
            Err(error) => self.fail(format_args!("{}: {error}", port.attributes)),
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.worker {
            Some(worker) => write!(out, "worker {worker}"),
            None => out.write_str("a worker that has not answered yet"),
        }
    }
}
