//! Making connections, from an address or through a listener, and ending them.

use std::net::SocketAddr;

use super::{Engine, Started};
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::protocol::PeerId;
use crate::protocol::exchange::Callback;
use crate::protocol::lane::{Extent, Lane};
use crate::protocol::ports::Port;
use crate::protocol::rails::{self, Candidate};
use crate::transport::doorway::{Dialler, Doorway, Event, Visitor};
use crate::transport::{Cost, Remote, Session, WorkerId};

/// A worker as its address describes it.
pub struct Destination {
    pub worker: WorkerId,
    pub interfaces: Vec<Remote>,
    /// The error for when none of them can be reached.
    pub unreachable: Box<dyn FnOnce() -> Error>,
}

pub type AddressReader = Box<dyn Fn(&[u8]) -> Result<Destination> + Send>;

impl Engine {
    /// Makes an endpoint. Its links are made at their first use.
    pub fn connect(&mut self, address: &[u8]) -> Result<PeerId> {
        let (worker, lanes) = self.plan(address, Session::default())?;
        let id = self.peers.open(worker).id;
        self.adopt(id, lanes);
        Ok(self.open(id))
    }

    /// Makes an endpoint that gets its lanes when the listener has answered.
    pub fn dial(&mut self, server: SocketAddr, dialler: Dialler) -> Result<PeerId> {
        let session = Session::dial();
        self.ports.doorway.dial_as(dialler, server, session.0, self.peers.all.vacant_key())?;
        let id = self.peers.add(None, session);
        Ok(self.open(id))
    }

    /// Makes an endpoint that gets its lanes when the client calls, as it may be unable to take a call.
    pub fn admit(&mut self, visitor: Visitor, own_address: &[u8]) -> Result<PeerId> {
        let session = Session(visitor.session).mirrored();
        if !session.is_dialled() || self.peers.find(None, session).is_some() {
            return Err(Error::PeerFailed(format!("the client at {} broke the protocol", visitor.address)));
        }
        self.ports.doorway.admit(visitor, own_address, self.peers.all.vacant_key())?;
        let id = self.peers.add(None, session);
        Ok(self.open(id))
    }

    pub fn doorway(&mut self) -> &mut Doorway {
        &mut self.ports.doorway
    }

    fn open(&mut self, id: PeerId) -> PeerId {
        self.peers.all[id].parting.opened = true;
        self.retain(id);
        id
    }

    /// Chooses the lanes to the worker with this address.
    fn plan(&self, address: &[u8], session: Session) -> Result<(WorkerId, Vec<Lane>)> {
        let Destination { worker, mut interfaces, unreachable } = (self.read_address)(address)?;
        interfaces.iter_mut().for_each(|remote| remote.session = session);
        let mut candidates = Vec::new();
        for (port, Port { interface, attributes, .. }) in self.ports.all.iter().enumerate() {
            let same_kind =
                interfaces.iter().enumerate().filter(|(_, theirs)| theirs.transport == attributes.transport);
            candidates.extend(same_kind.filter_map(|(remote, theirs)| {
                let cost =
                    Cost { per_byte: attributes.cost.per_byte.max(theirs.per_byte), ..attributes.cost };
                Some(Candidate {
                    port,
                    remote,
                    medium: attributes.medium,
                    reach: interface.reach(theirs)?,
                    offloads: !attributes.offloads.transfers.is_empty(),
                    cost,
                })
            }));
        }
        let lane = |Candidate { port, remote, cost, .. }| {
            let mut lane =
                Lane::new(port, &self.ports.all[port].attributes, interfaces[remote].station.interface);
            let mut called = interfaces[remote].clone();
            let is_sibling = |other: &&Remote| {
                !other.same_host && other.transport == called.transport && other.station != called.station
            };
            called.siblings =
                interfaces.iter().filter(is_sibling).map(|other| other.address.clone()).collect();
            (lane.cost, lane.uncalled) = (cost, Some(Box::new(called)));
            lane
        };
        let lanes = Vec::from_iter(rails::lanes(candidates, self.peers.max_rails).into_iter().map(lane));
        if lanes.is_empty() { Err(unreachable()) } else { Ok((worker, lanes)) }
    }

    fn adopt(&mut self, id: PeerId, lanes: Vec<Lane>) {
        let peer = &mut self.peers.all[id];
        // A peer that has failed is adopted only for what it left in its stream.
        if peer.failure.is_some() {
            return;
        }
        for mut lane in lanes {
            let ends = |lane: &Lane| (lane.port, lane.remote_interface);
            match peer.lanes.iter_mut().find(|known| ends(known) == ends(&lane)) {
                Some(known) => known.cost = lane.cost,
                None => {
                    lane.uncalled.iter_mut().for_each(|remote| remote.session = peer.session);
                    peer.add_lane(lane, self.peers.max_rails);
                }
            }
        }
        emit!(Info, "endpoint to {peer}: lanes {}", peer.path(&self.ports));
    }

    pub(super) fn poll_doorway(&mut self) -> bool {
        let mut events = Vec::new();
        let happened = self.ports.doorway.poll(&mut events);
        for event in events {
            let (Event::Admitted { owner, .. } | Event::Ended { owner, .. }) = event;
            let outcome = match event {
                Event::Admitted { address, .. } => self.call_server(owner, &address),
                // Once there are links, they tell.
                Event::Ended { .. } if !self.peers.all[owner].lanes.is_empty() => Ok(()),
                Event::Ended { reason, rejected: true, .. } => Err(Error::Rejected(reason)),
                Event::Ended { reason, .. } => Err(Error::PeerFailed(reason)),
            };
            let peer = &mut self.peers.all[owner];
            peer.failure = peer.failure.take().or(outcome.err());
            self.peers.check_backlog(owner);
        }
        happened
    }

    fn call_server(&mut self, id: PeerId, address: &[u8]) -> Result<()> {
        let (worker, lanes) = self.plan(address, self.peers.all[id].session)?;
        self.peers.all[id].worker = Some(worker);
        self.adopt(id, lanes);
        self.with_peer(id, |peer, io| peer.open_rails(io.ports));
        Ok(())
    }

    /// Counts another endpoint.
    pub fn retain(&mut self, id: PeerId) {
        let peer = &mut self.peers.all[id];
        peer.references += 1;
        peer.parting.endpoints += 1;
    }

    /// A weak endpoint keeps the peer in the table, but lets the connection end when the other side has left.
    pub fn set_weak(&mut self, id: PeerId, is_weak: bool) {
        self.peers.all[id].parting.weak = is_weak.into();
        self.peers.check_backlog(id);
    }

    /// Counts one endpoint less. After the last, its callback comes back, to be dropped outside the lock.
    pub fn release_endpoint(&mut self, id: PeerId) -> Option<Callback> {
        let callback = self.drop_endpoint(id);
        self.release(id);
        callback
    }

    fn drop_endpoint(&mut self, id: PeerId) -> Option<Callback> {
        let peer = &mut self.peers.all[id];
        peer.parting.endpoints -= 1;
        peer.parting.weak = peer.parting.weak.min(peer.parting.endpoints);
        peer.on_error.take_if(|_| peer.parting.endpoints == 0)
    }

    /// Like [`release_endpoint`](Self::release_endpoint), with a flush that covers the goodbye as well.
    pub fn close(&mut self, id: PeerId) -> (Result<Started>, Option<Callback>) {
        let callback = self.drop_endpoint(id);
        let started = self.flush_peer(id, Extent::AccessesAndMessages);
        self.release(id);
        self.advance();
        (started, callback)
    }

    /// Ends the connection now, and every operation on it. Its callback comes back, to be dropped
    /// outside the lock.
    pub fn close_by_force(&mut self, id: PeerId) -> Option<Callback> {
        let peer = &mut self.peers.all[id];
        peer.parting.forced = true;
        peer.failure.get_or_insert(Error::Closed);
        let callback = peer.on_error.take();
        self.peers.check_backlog(id);
        self.advance();
        self.requests.forget_unheard(id);
        callback
    }

    #[inline]
    pub(super) fn release(&mut self, id: PeerId) {
        self.peers.all[id].references -= 1;
        self.peers.check_backlog(id);
        self.remove_if_forgotten(id);
    }

    /// A live peer stays, since it may be using the links itself. So does a stream that is yet to be read.
    #[inline]
    pub(super) fn remove_if_forgotten(&mut self, id: PeerId) {
        let peer = &self.peers.all[id];
        if peer.references == 0
            && peer.failure.is_some()
            && !peer.busy
            && (peer.parting.opened || !peer.stream.is_unread())
        {
            self.peers.remove(id);
            self.requests.forget_peer(id);
        }
    }

    #[inline]
    pub fn status(&self, id: PeerId) -> Result<()> {
        self.peers.all[id].failure.as_ref().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Returns the callback that it replaces, to be dropped outside the lock.
    pub fn set_callback(&mut self, id: PeerId, callback: Callback, connects: bool) -> Option<Callback> {
        self.with_peer(id, |peer, io| {
            let closed = (peer.parting.heard_bye && peer.session.is_dialled()).then_some(Error::Closed);
            match peer.failure.clone().or(closed) {
                Some(error) => io.exchange.call_back(callback, error),
                None => {
                    if connects {
                        peer.watch(io.ports);
                    }
                    return peer.on_error.replace(callback);
                }
            }
            peer.on_error.take()
        })
    }

    pub fn relay_callbacks(&mut self, relay: impl Fn(Callback, Error) + Send + 'static) {
        self.exchange.callback_relay = Some(Box::new(relay));
    }

    pub fn call_back(&mut self, callback: Callback, error: Error) {
        self.exchange.call_back(callback, error);
    }

    #[inline]
    pub fn has_callbacks(&self) -> bool {
        !self.exchange.callbacks.is_empty()
    }

    pub fn take_callback(&mut self) -> Option<(Callback, Error)> {
        self.has_callbacks().then(|| self.exchange.callbacks.remove(0))
    }

    /// How many connections there are.
    #[cfg(test)]
    pub fn connections(&self) -> usize {
        self.peers.all.len()
    }
}
