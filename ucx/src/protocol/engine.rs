//! The protocol state of one worker.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::credit::Class;
use super::frame::MessageHead;
use super::lane::{Extent, Io, Lane};
use super::mailbox::{Batch, Mailbox};
use super::peer::{Epoch, Peer};
use super::peers::Peers;
use super::ports::{Port, Ports};
use super::receive::{Effects, Receiver};
use super::requests::{RequestId, Requests, Subject};
use super::select::{self, Candidate};
use super::{MAX_HEADER, MAX_PAYLOAD, PeerId};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::memory::{Access, MemoryKind, RegionTable, RemoteKey};
use crate::transport::{Attributes, Interface, Remote, WorkerId};

/// An operation that has started: `None` if it is complete already.
pub type Started = Option<RequestId>;

pub struct Engine {
    ports: Ports,
    peers: Peers,
    requests: Requests,
    mailbox: Mailbox,
    regions: Arc<RegionTable>,
    epoch: Epoch,
    max_rails: usize,
}

impl Engine {
    pub fn new(
        interfaces: Vec<(Box<dyn Interface>, Attributes)>,
        regions: Arc<RegionTable>,
        config: &Config,
    ) -> Self {
        let port = |(interface, attributes)| Port { interface, attributes, lanes: Vec::new() };
        Self {
            ports: Ports { all: interfaces.into_iter().map(port).collect(), unpushed: 0 },
            peers: Peers::new(config.message_window.0),
            requests: Requests::default(),
            mailbox: Mailbox::new(),
            regions,
            epoch: 0,
            max_rails: config.max_rails.0,
        }
    }

    #[inline]
    fn with_peer<T>(&mut self, id: PeerId, act: impl FnOnce(&mut Peer, &mut Io<'_>) -> T) -> T {
        let io = &mut Io { ports: &mut self.ports, requests: &mut self.requests, regions: &self.regions };
        let result = act(&mut self.peers.all[id], io);
        self.peers.check_backlog(id);
        result
    }

    /// Chooses the lanes to a worker, and takes a reference to it. Links are made at their first use.
    /// `None` if no interface reaches it.
    pub fn connect(&mut self, worker: WorkerId, remotes: &[Remote]) -> Option<PeerId> {
        let mut candidates = Vec::new();
        for (port, Port { interface, attributes, .. }) in self.ports.all.iter().enumerate() {
            let (transport, cost) = (attributes.transport, attributes.cost);
            for (remote, theirs) in
                remotes.iter().enumerate().filter(|(_, theirs)| theirs.transport == transport)
            {
                candidates.extend(interface.reach(theirs).map(|reach| Candidate {
                    port,
                    remote,
                    transport,
                    reach,
                    cost,
                }));
            }
        }
        let chosen = Some(select::lanes(candidates, self.max_rails)).filter(|chosen| !chosen.is_empty())?;
        let peer = self.peers.find_or_add(worker);
        for Candidate { port, remote, .. } in chosen {
            let (remote, attributes) = (&remotes[remote], &self.ports.all[port].attributes);
            let existing =
                |lane: &Lane| (lane.port, lane.remote_interface) == (port, remote.station.interface);
            let index = peer.lanes.iter().position(existing).unwrap_or_else(|| {
                let mut lane = Lane::new(port, attributes, remote.station.interface);
                lane.uncalled = Some(Box::new(remote.clone()));
                peer.lanes.push(lane);
                peer.lanes.len() - 1
            });
            if !peer.rails.contains(&index) && peer.rails.len() < self.max_rails {
                peer.rails.push(index);
            }
        }
        let names =
            || peer.rails.iter().map(|&lane| self.ports.all[peer.lanes[lane].port].attributes.to_string());
        emit!(Info, "endpoint to worker {worker}: lanes {}", Vec::from_iter(names()).join(", "));
        peer.references += 1;
        Some(peer.id)
    }

    /// Takes another reference to a peer, and says who it is.
    pub fn retain(&mut self, id: PeerId) -> WorkerId {
        self.peers.all[id].references += 1;
        self.peers.all[id].worker
    }

    pub fn release(&mut self, id: PeerId) {
        self.peers.all[id].references -= 1;
        self.remove_if_forgotten(id);
    }

    /// A live peer stays, since it may be using the links itself.
    #[inline]
    fn remove_if_forgotten(&mut self, id: PeerId) {
        let peer = &self.peers.all[id];
        if peer.references == 0 && peer.failure.is_some() && !peer.busy {
            self.peers.remove(id);
            self.requests.forget_peer(id);
        }
    }

    #[inline]
    pub fn status(&self, id: PeerId) -> Result<()> {
        self.peers.all[id].failure.as_ref().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// The key has checked the access.
    #[inline]
    pub fn access(&mut self, id: PeerId, access: Access, key: &RemoteKey) -> Result<Started> {
        self.status(id)?;
        if key.kind() != MemoryKind::Host
            && !self.peers.all[id].reaches_device(&self.ports, access.action, key)
        {
            return Err(Error::Invalid(
                "the CPU cannot touch the target's memory, and no transport in use offloads this operation; \
                 see UCX_TLS"
                    .into(),
            ));
        }
        if access.len == 0 {
            return Ok(None);
        }
        let (request, epoch) = (self.requests.start(Subject::Access(id)), self.epoch);
        self.peers.note_unflushed(id);
        self.with_peer(id, |peer, io| peer.access(io, epoch, access, key, request));
        self.started(request)
    }

    #[inline]
    fn started(&mut self, request: RequestId) -> Result<Started> {
        self.requests.take(request).map_or(Ok(Some(request)), |outcome| outcome.map(|()| None))
    }

    /// False if there is no credit for the message.
    #[inline]
    pub fn send(
        &mut self,
        id: PeerId,
        class: Class,
        handler: u8,
        header: &[u8],
        payload: &[u8],
    ) -> Result<bool> {
        if header.len() > MAX_HEADER || payload.len() > MAX_PAYLOAD {
            return Err(Error::Invalid(format!(
                "a message has a header of {} and a payload of {} bytes; the limits are {MAX_HEADER} and {MAX_PAYLOAD}",
                header.len(),
                payload.len()
            )));
        }
        self.status(id)?;
        let (header_len, payload_len) = ((header.len() as u16).into(), (payload.len() as u32).into());
        let (head, epoch) =
            (MessageHead { class: class as u8, id: handler, header_len, payload_len }, self.epoch);
        if !self.peers.all[id].credits.spend(class, &head) {
            return Ok(false);
        }
        self.with_peer(id, |peer, io| peer.message(io, epoch, head, [header.into(), payload.into()]));
        self.status(id).map(|()| true)
    }

    /// Whether `send` would do something other than ask to wait.
    pub fn can_send(&self, id: PeerId, class: Class) -> bool {
        self.peers.all[id].credits.can_spend(class) || self.peers.all[id].failure.is_some()
    }

    pub fn fence(&mut self) {
        self.epoch += 1;
    }

    pub fn flush_peer(&mut self, id: PeerId, extent: Extent) -> Result<Started> {
        let request = self.requests.start(Subject::Flush(Some(id)));
        match self.status(id) {
            // What was confirmed before the peer left has not failed.
            Err(error) if !self.peers.all[id].was_settled(extent) => self.requests.fail_part(request, &error),
            Err(_) => self.requests.finish_part(request),
            Ok(()) => {
                self.with_peer(id, |peer, io| peer.flush(io, extent, request));
                self.requests.finish_part(request);
            }
        }
        self.started(request)
    }

    pub fn flush_all(&mut self, extent: Extent) -> Result<Started> {
        let request = self.requests.start(Subject::Flush(None));
        let mut peers = std::mem::take(&mut self.peers.unflushed);
        if extent == Extent::AccessesAndMessages {
            peers = self.peers.all.iter().map(|(id, _)| id).collect();
        }
        // A peer stays listed while it is unsettled, since another flush may start before this one ends.
        peers.retain(|&id| {
            self.with_peer(id, |peer, io| {
                peer.flush(io, extent, request);
                peer.unflushed = !peer.is_settled(Extent::Accesses);
                peer.unflushed
            })
        });
        self.peers.unflushed = peers;
        self.requests.finish_part(request);
        self.started(request)
    }

    /// The outcome of a request, once there is one. That ends the request.
    #[inline]
    pub fn take(&mut self, request: RequestId) -> Option<Result<()>> {
        self.requests.take(request)
    }

    pub fn detach(&mut self, request: RequestId) {
        self.requests.detach(request);
    }

    /// How much has been sent since the last push.
    #[inline]
    pub fn unpushed(&self) -> usize {
        self.ports.unpushed
    }

    /// Whether something waits for a push or for room.
    #[inline]
    pub fn has_output(&self) -> bool {
        self.ports.unpushed > 0 || !self.peers.busy.is_empty()
    }

    pub fn push(&mut self) {
        self.ports.push();
    }

    /// Lets output out, takes input in and answers it. Returns whether anything happened.
    #[inline]
    pub fn progress(&mut self, thorough: bool) -> bool {
        let mut happened = self.ports.push();
        for (port, Port { interface, attributes, lanes }) in self.ports.all.iter_mut().enumerate() {
            let effects = Effects {
                requests: &mut self.requests,
                mailbox: &mut self.mailbox,
                table: &self.regions,
                regions: None,
            };
            let mut receiver = Receiver { port, attributes, lanes, peers: &mut self.peers, effects };
            happened |= interface.poll(&mut receiver, thorough);
        }
        happened | (!self.peers.busy.is_empty() && self.advance())
    }

    /// Works on every backlog. Returns whether anything happened.
    fn advance(&mut self) -> bool {
        let (mut busy, ended_before) = (std::mem::take(&mut self.peers.busy), self.requests.parts_ended());
        busy.retain(|&id| {
            let still_busy = self.with_peer(id, |peer, io| {
                peer.advance(io);
                peer.busy = peer.has_backlog();
                peer.busy
            });
            self.remove_if_forgotten(id);
            still_busy
        });
        self.peers.busy = busy;
        self.ports.push() || self.requests.parts_ended() != ended_before
    }

    /// Makes one of the [`descriptors`](Self::descriptors) turn readable when `progress` has work.
    /// False if it has work already.
    pub fn arm(&mut self) -> bool {
        self.ports.push();
        // Room on a full link may have come before the link was armed, so the backlog gets another try.
        self.ports.all.iter_mut().all(|port| port.interface.arm()) && !self.advance()
    }

    /// They stay the same for the life of the engine.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.ports.all.iter().map(|port| port.interface.descriptor())
    }

    #[inline]
    pub fn has_mail(&self, class: Class) -> bool {
        self.mailbox.is_ready(class)
    }

    /// Messages to hand to their handlers, and then to [`handled`](Self::handled).
    #[inline]
    pub fn take_mail(&mut self, class: Class) -> Option<Batch> {
        self.mailbox.take(class)
    }

    pub fn handled(&mut self, class: Class, batch: Batch) {
        for letter in batch.letters() {
            let peer = &mut self.peers.all[letter.from];
            peer.credits.release(class, &letter.head);
            if peer.failure.is_none() && !peer.owes_credit && peer.credits.due().is_some() {
                peer.owes_credit = true;
                self.peers.check_backlog(letter.from);
            }
            self.release(letter.from);
        }
        self.mailbox.give_back(class, batch);
        self.advance();
    }
}
