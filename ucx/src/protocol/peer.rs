//! Everything that a worker keeps for one other worker: its lanes, its credits, and fences across lanes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::PeerId;
use super::credit::Credits;
use super::frame::{self, Head, MessageHead};
use super::lane::{Extent, Io, Lane, Outgoing};
use super::ports::{self, Ports};
use super::requests::RequestId;
use super::select;
use crate::config::MAX_RAILS;
use crate::error::Error;
use crate::logging::emit;
use crate::memory::{Access, Action, MemoryKind, RawBytes, RemoteKey};
use crate::transport::WorkerId;

/// The lane that carries messages, atomics and short transfers.
const MAIN: usize = 0;

/// Counts a worker's fences. Operations of one epoch are unordered.
pub type Epoch = u64;

/// An operation that waits behind a fence.
enum Held {
    Access(Access, RemoteKey, RequestId),
    Message(MessageHead, Vec<u8>),
    Flush(Extent, RequestId),
}

/// How an access travels.
enum Route {
    Mapped(*mut u8),
    /// The bytes for each rail.
    Rails([usize; MAX_RAILS]),
}

/// Frames on the main lane are applied in order, so a fence among them costs nothing. On any other path,
/// what follows a fence waits until what precedes it is complete.
#[derive(Default)]
struct Order {
    epoch: Epoch,
    /// A fence has not been waited for.
    fenced: bool,
    /// Something may be under way that a later frame on the main lane could overtake.
    scattered: bool,
    /// The lanes have been asked to confirm.
    draining: bool,
}

pub struct Peer {
    pub id: PeerId,
    pub worker: WorkerId,
    pub lanes: Vec<Lane>,
    /// The lanes that accesses are spread over, the main one first.
    pub rails: Vec<usize>,
    pub credits: Credits,
    /// Messages have been handled since credit was last considered.
    pub owes_credit: bool,
    order: Order,
    held: VecDeque<(Epoch, Held)>,
    /// Endpoints and parked messages that refer to this peer.
    pub references: usize,
    pub failure: Option<Error>,
    /// For each [`Extent`], whether the failure caught something unconfirmed.
    lost: [bool; 2],
    /// In the engine's lists of these names.
    pub busy: bool,
    pub unflushed: bool,
}

impl Peer {
    pub fn new(id: PeerId, worker: WorkerId, window: usize) -> Self {
        Self {
            id,
            worker,
            lanes: Vec::with_capacity(1),
            rails: vec![MAIN],
            credits: Credits::new(window),
            owes_credit: false,
            order: Order::default(),
            held: VecDeque::new(),
            references: 0,
            failure: None,
            lost: [false; 2],
            busy: false,
            unflushed: false,
        }
    }

    /// Whether [`advance`](Self::advance) has anything to do.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.failure.is_some() && !self.lanes.is_empty()
            || self.owes_credit
            || !self.held.is_empty()
            || self.lanes.iter().any(Lane::has_backlog)
    }

    pub fn is_settled(&self, extent: Extent) -> bool {
        self.held.is_empty() && self.lanes.iter().all(|lane| lane.is_settled(extent))
    }

    /// For a peer that has failed: whether everything of that extent was complete by then.
    pub fn was_settled(&self, extent: Extent) -> bool {
        !self.lost[extent as usize] && self.is_settled(extent)
    }

    /// Records the first failure. The next `advance` acts on it.
    pub fn fail(&mut self, reason: impl std::fmt::Display) {
        self.failure.get_or_insert_with(|| Error::PeerFailed(format!("the connection has failed: {reason}")));
    }

    /// Whether some lane can carry out this access to memory that the CPU cannot touch.
    pub fn reaches_device(&self, ports: &Ports, action: Action, key: &RemoteKey) -> bool {
        self.offload_key(ports, MAIN, action, key).is_some()
    }

    /// Takes over one part of the request.
    #[inline]
    pub fn access(
        &mut self,
        io: &mut Io<'_>,
        epoch: Epoch,
        access: Access,
        key: &RemoteKey,
        request: RequestId,
    ) {
        if !(self.held.is_empty() && self.try_access(io, epoch, access, key, request)) {
            self.held.push_back((epoch, Held::Access(access, key.clone(), request)));
        }
    }

    /// The credit has been spent already.
    #[inline]
    pub fn message(&mut self, io: &mut Io<'_>, epoch: Epoch, head: MessageHead, body: [RawBytes<'_>; 2]) {
        if self.held.is_empty() && self.may_start(io, epoch, true) {
            self.lane(io.ports, MAIN).submit_message(io, head, body);
        } else {
            self.held.push_back((epoch, Held::Message(head, RawBytes::concat(&body))));
        }
    }

    /// Adds to the request the parts that wait for everything so far.
    pub fn flush(&mut self, io: &mut Io<'_>, extent: Extent, request: RequestId) {
        match self.held.is_empty() {
            true => self.confirm(io, extent, Some(request)),
            false => self.held.push_back((0, Held::Flush(extent, io.requests.add_part(request)))),
        }
    }

    fn confirm(&mut self, io: &mut Io<'_>, extent: Extent, request: Option<RequestId>) {
        self.lanes.iter_mut().for_each(|lane| lane.confirm(io, extent, request));
    }

    pub fn advance(&mut self, io: &mut Io<'_>) {
        if let Some(error) = self.failure.clone() {
            return self.abandon(io, &error);
        }
        self.lanes.iter_mut().for_each(|lane| lane.advance(io));
        if self.owes_credit {
            self.grant_credit(io.ports);
        }
        while let Some((epoch, held)) = self.held.pop_front() {
            if !self.try_release(io, epoch, &held) {
                self.held.push_front((epoch, held));
                break;
            }
        }
    }

    fn grant_credit(&mut self, ports: &mut Ports) {
        // The peer has sent messages, so some lane has a link.
        if let (Some(credit), Some(wire)) = (self.credits.due(), self.lanes.iter().find_map(Lane::wire)) {
            if !ports.send(wire, &[Head(frame::CREDIT, credit).raw()]) {
                return;
            }
            self.credits.granted(credit);
        }
        self.owes_credit = false;
    }

    fn abandon(&mut self, io: &mut Io<'_>, error: &Error) {
        emit!(Debug, "worker {}: {error}", self.worker);
        self.lost = [Extent::Accesses, Extent::AccessesAndMessages].map(|extent| !self.was_settled(extent));
        if !self.is_settled(Extent::Accesses) {
            io.requests.note_unheard(self.id, error);
        }
        self.owes_credit = false;
        self.lanes.drain(..).for_each(|lane| lane.abandon(io, error));
        for (_, held) in self.held.drain(..) {
            if let Held::Access(_, _, request) | Held::Flush(_, request) = held {
                io.requests.fail_part(request, error);
            }
        }
    }

    fn try_release(&mut self, io: &mut Io<'_>, epoch: Epoch, held: &Held) -> bool {
        match *held {
            Held::Access(access, ref key, request) => {
                return self.try_access(io, epoch, access, key, request);
            }
            Held::Message(..) if !self.may_start(io, epoch, true) => return false,
            Held::Message(head, ref body) => {
                self.lane(io.ports, MAIN).submit_message(io, head, [&[][..], body].map(RawBytes::from));
            }
            Held::Flush(extent, request) => {
                self.confirm(io, extent, Some(request));
                io.requests.finish_part(request);
            }
        }
        true
    }

    #[inline]
    fn try_access(
        &mut self,
        io: &mut Io<'_>,
        epoch: Epoch,
        mut access: Access,
        key: &RemoteKey,
        request: RequestId,
    ) -> bool {
        let route = self.route(io.ports, &access, key);
        let in_frames = matches!(route, Route::Rails(shares) if shares[0] == access.len)
            && self.offload_key(io.ports, MAIN, access.action, key).is_none();
        if !self.may_start(io, epoch, in_frames) {
            return false;
        }
        match route {
            // SAFETY: the key has checked range and alignment, and holds the mapping.
            Route::Mapped(target) => unsafe { access.perform(target) },
            Route::Rails(shares) => {
                // The target reads for a get only when it sends the reply, so later frames can overtake that.
                self.order.scattered |= !in_frames || matches!(access.action, Action::Get);
                for (rail, share) in shares.into_iter().enumerate().filter(|&(_, share)| share > 0) {
                    let (index, part, request) =
                        (self.rails[rail], access.take_front(share), io.requests.add_part(request));
                    let item = match self.offload_key(io.ports, index, part.action, key) {
                        Some(transport_key) => Outgoing::Offloaded(part, transport_key.clone(), request),
                        None => Outgoing::Access(part, request),
                    };
                    self.lane(io.ports, index).submit(io, item);
                }
            }
        }
        io.requests.finish_part(request);
        true
    }

    #[inline]
    fn route(&self, ports: &Ports, access: &Access, key: &RemoteKey) -> Route {
        if let Some(start) = key.mapped() {
            return Route::Mapped(start.as_ptr().wrapping_add(access.offset as usize));
        }
        let mut shares = [0; MAX_RAILS];
        shares[0] = access.len;
        if self.rails.len() > 1 && access.len > frame::GRAIN {
            let usable = self.rails.iter().take_while(|&&lane| {
                key.kind() == MemoryKind::Host || self.offload_key(ports, lane, access.action, key).is_some()
            });
            let costs: Vec<_> =
                usable.map(|&lane| ports.all[self.lanes[lane].port].attributes.cost).collect();
            shares = select::shares(access.len, &costs);
        }
        Route::Rails(shares)
    }

    #[inline]
    fn offload_key<'k>(
        &self,
        ports: &Ports,
        lane: usize,
        action: Action,
        key: &'k RemoteKey,
    ) -> Option<&'k Arc<[u8]>> {
        let lane = &self.lanes[lane];
        let offloads = ports.all[lane.port].attributes.offloads;
        offloads.covers(action, key.kind()).then(|| key.transport_key(lane.remote_interface))?
    }

    /// Whether the fences before an operation let it start. `in_frames`: it is all frames on the main lane.
    #[inline]
    fn may_start(&mut self, io: &mut Io<'_>, epoch: Epoch, in_frames: bool) -> bool {
        self.order.fenced |= std::mem::replace(&mut self.order.epoch, epoch) != epoch;
        if (self.order.fenced || self.order.scattered)
            && self.lanes.iter().all(|lane| lane.is_settled(Extent::Accesses))
        {
            // Mapped accesses are complete at once, but the CPU may still reorder them.
            fence(Ordering::AcqRel);
            self.order = Order { epoch, ..Order::default() };
        }
        if !self.order.fenced || (in_frames && !self.order.scattered) {
            return true;
        }
        if !std::mem::replace(&mut self.order.draining, true) {
            self.confirm(io, Extent::Accesses, None);
        }
        false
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
        let lane = &mut self.lanes[index];
        let (Some(remote), port) = (lane.uncalled.take(), &mut ports.all[lane.port]) else { return };
        emit!(Debug, "worker {}: calling over {}", self.worker, port.attributes);
        match port.interface.connect(&remote) {
            Ok(link) => {
                lane.link = Some(link);
                ports::assign(&mut port.lanes, link, self.id, index);
            }
            Err(error) => self.fail(format_args!("{}: {error}", port.attributes)),
        }
    }
}
