//! Starting puts, gets, atomics, fences and flushes.

use super::{Engine, Started};
use crate::error::{Error, Result};
use crate::memory::{Access, MemoryKind, RemoteKey};
use crate::protocol::PeerId;
use crate::protocol::lane::Extent;
use crate::protocol::requests::Subject;

impl Engine {
    /// The key has checked the range.
    #[inline]
    pub fn access(&mut self, id: PeerId, access: Access, key: &RemoteKey) -> Result<Started> {
        self.status(id)?;
        let peer = &self.peers.all[id];
        if peer.worker.is_some_and(|worker| worker.context != key.owner()) {
            return Err(Error::Invalid("the key belongs to another peer than the endpoint does".into()));
        }
        if key.kind() != MemoryKind::Host && !peer.reaches_device(&self.ports, access.action, key) {
            return Err(Error::Invalid(
                "the CPU cannot touch the target's memory, and no transport in use offloads this operation; \
                 see UCX_TLS"
                    .into(),
            ));
        }
        if access.len == 0 {
            return Ok(None);
        }
        let request = self.requests.start(Subject::Access(id));
        self.peers.note_unflushed(id);
        self.with_peer(id, |peer, io| peer.access(io, access, key, request));
        self.started(request)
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
                if !peer.is_abandoned() {
                    peer.flush(io, extent, request);
                }
                peer.unflushed = !peer.is_settled(Extent::Accesses);
                peer.unflushed
            })
        });
        self.peers.unflushed = peers;
        self.requests.finish_part(request);
        self.started(request)
    }
}
