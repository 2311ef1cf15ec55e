//! What a program needs that never waits for a request, and hears of each from a queue instead.

use super::{Engine, Started};
use crate::config::Scheme;
use crate::error::{Error, Result};
use crate::memory::{Layout, RawSource};
use crate::protocol::PeerId;
use crate::protocol::choice::{Case, Hint, Protocol};
use crate::protocol::lane::{Extent, Lane};
use crate::protocol::peer::Service;
use crate::protocol::requests::{Begun, RequestId, Requests, Subject};
use crate::protocol::tag_queue::NodeId;
use crate::transport::{Attributes, Medium};

impl Engine {
    #[inline(always)]
    pub fn requests(&mut self) -> &mut Requests {
        &mut self.requests
    }

    /// Keeps a success from being heard of before the completions that are queued.
    pub fn in_turn(&mut self, begun: Begun) -> Begun {
        if !matches!(begun, Begun::Done(_)) || !self.requests.has_finished() {
            return begun;
        }
        self.defer(None, begun)
    }

    /// Sends an outcome through the queue of completions. For a receive from a stream, `stream` says which.
    pub fn defer(&mut self, stream: Option<PeerId>, begun: Begun) -> Begun {
        self.requests.defer(stream.map_or(Subject::Matched, Subject::Stream), begun)
    }

    /// Fails if no more will come on a stream. It makes the link, without which that would never be known.
    pub fn check_stream(&mut self, id: PeerId) -> Result<()> {
        if !self.peers.all[id].is_watched() {
            self.with_peer(id, |peer, io| peer.watch(io.ports));
        }
        self.peers.all[id].stream.ending().cloned().map_or(Ok(()), Err)
    }

    /// The tokens of the watched receives that wait on a stream.
    pub fn stream_tokens(&self, id: PeerId) -> Vec<usize> {
        let tokens = self.peers.all[id].stream.receives().map(|request| self.requests.token(request));
        tokens.filter(|&token| token != 0).collect()
    }

    pub fn is_whole(&mut self, arrival: NodeId) -> bool {
        self.exchange.tags.is_whole(arrival)
    }

    /// Does what a first send would, so that a short one can leave at once as soon as the link is there.
    pub fn prepare(&mut self, id: PeerId, service: Service<&[u8]>, hint: Hint) -> Result<()> {
        self.check_open(id, service)?;
        let family = service.family();
        self.with_peer(id, |peer, io| {
            if !peer.lanes.is_empty() {
                peer.choose(io, Case { family, hint, layout: Layout::Contiguous }, 0);
                peer.is_clear(io);
            }
        });
        Ok(())
    }

    /// Whether the peer lives, and an access through a mapping would overtake nothing that it must follow.
    #[inline(always)]
    pub fn is_calm(&self, id: PeerId) -> bool {
        let peer = &self.peers.all[id];
        !peer.busy && peer.failure.is_none() && peer.order.is_calm(self.epoch)
    }

    /// Whether a short message that could not leave soon will, if a neighbour is reading its ring.
    pub fn may_soon_have_room(&self, id: PeerId, service: Service<&[u8]>, len: usize, hint: Hint) -> bool {
        let peer = &self.peers.all[id];
        let is_ring = |main: &Lane| self.ports.all[main.port].attributes.medium == Medium::Host;
        self.is_calm(id)
            && !matches!(service, Service::Tagged { synchronous: true, .. })
            && peer.is_short(service.family(), hint, service.header().len() + len)
            && peer.lanes.first().is_some_and(is_ring)
    }

    /// Like `send`, by the rendezvous that the longest message would take.
    pub fn send_by_rendezvous(
        &mut self,
        id: PeerId,
        service: Service<&[u8]>,
        source: RawSource,
    ) -> Result<Started> {
        self.status(id)?;
        let case = Case { family: service.family(), hint: Hint::Default, layout: source.layout() };
        let chosen = self
            .with_peer(id, |peer, io| (!peer.lanes.is_empty()).then(|| peer.choose(io, case, usize::MAX)));
        let scheme = match chosen {
            Some(Protocol::Rendezvous(scheme)) if source.len() > 0 => scheme,
            _ => Scheme::Pipelined,
        };
        self.enqueue(id, service.to_owned(), source, case.hint, Some(Protocol::Rendezvous(scheme)))
    }

    /// Like a flush of accesses, but it also waits for a dialled connection to be made, and for the arrival of
    /// every message whose send has completed. It never waits for the peer's program to receive one.
    pub fn flush_sent(&mut self, id: PeerId) -> Result<Started> {
        let peer = &mut self.peers.all[id];
        match &peer.failure {
            // A connection that was never made has lost nothing, and yet has failed.
            Some(error) if peer.worker.is_none() => return Err(error.clone()),
            Some(_) => return self.flush_peer(id, Extent::Accesses),
            None => peer.references += 1,
        }
        let request = self.requests.start(Subject::Flush(Some(id)));
        if !self.resume_flush(id, request) {
            self.early_flushes.push((id, request));
        }
        self.started(request)
    }

    #[inline(always)]
    pub fn has_early_flushes(&self) -> bool {
        !self.early_flushes.is_empty()
    }

    #[cold]
    pub fn resume_early_flushes(&mut self) {
        let mut flushes = std::mem::take(&mut self.early_flushes);
        flushes.retain(|&(id, request)| !self.resume_flush(id, request));
        self.early_flushes = flushes;
    }

    /// Returns whether the lanes have taken the flush over, or it has failed.
    fn resume_flush(&mut self, id: PeerId, request: RequestId) -> bool {
        let peer = &self.peers.all[id];
        match &peer.failure {
            Some(error) => self.requests.fail_part(request, error),
            None if peer.lanes.is_empty() || peer.outbox.holds_copies() => return false,
            None => {
                self.with_peer(id, |peer, io| peer.flush_lanes(io, Extent::AccessesAndMessages, request));
                self.requests.finish_part(request);
            }
        }
        self.release(id);
        true
    }

    /// Has the receives on a stream end with `Cancelled`, and `by_force` all other operations too. Returns whether
    /// that takes force. It does not if the peer has closed and nothing is under way, and force could fail that close.
    pub fn cancel_on(&mut self, id: PeerId, by_force: bool) -> bool {
        let peer = &mut self.peers.all[id];
        let is_over = peer.parting.heard_bye && peer.has_sent_all() && peer.is_settled(Extent::Accesses);
        if !by_force || (is_over && peer.failure.is_none()) {
            peer.stream.cancel_unfilled(&mut self.requests);
            return false;
        }
        self.ports.push();
        peer.failure.get_or_insert(Error::Cancelled);
        true
    }

    /// The transports of a connection. The first carries messages.
    pub fn rails(&self, id: PeerId) -> Vec<Attributes> {
        let peer = &self.peers.all[id];
        if peer.lanes.is_empty() { Vec::new() } else { peer.path(&self.ports).rails }
    }
}
