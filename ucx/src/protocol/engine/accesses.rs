//! Starting puts, gets, atomics, fences and flushes.

use super::{Engine, Started};
use crate::error::{Error, Result};
use crate::memory::{Access, Action, MemoryKind, RemoteKey, Span, check_atomic};
use crate::protocol::PeerId;
use crate::protocol::lane::Extent;
use crate::protocol::packing::{Bundle, Packing};
use crate::protocol::peer::GpuAccess;
use crate::protocol::requests::{RequestId, Subject};

/// The most bundles and long pieces of one transfer that are under way.
const MAX_PARTS: u32 = 32;
/// The most bundles that wait for one peer's link. Those of puts hold copies, so this bounds their memory.
const MAX_UNSENT_BUNDLES: usize = 32;

impl Engine {
    /// Like `access`, for a write that can leave at once as one frame, and so needs no request. Returns whether it did.
    #[inline(always)]
    pub fn try_write(&mut self, id: PeerId, access: &Access, key: &RemoteKey) -> bool {
        let written = self.peers.all[id].try_write(&mut self.ports, self.epoch, access, key);
        if written {
            self.peers.note_unflushed(id);
        }
        written
    }

    /// The key has checked the range.
    #[inline(never)]
    pub fn access(&mut self, id: PeerId, access: Access, key: &RemoteKey) -> Result<Started> {
        if key.kind() != MemoryKind::Host {
            return self.gpu_access(
                id,
                access.action,
                Span::host(access.local, access.len),
                key,
                access.offset,
            );
        }
        self.check_reach(id, key)?;
        if access.len == 0 {
            return Ok(None);
        }
        let request = self.requests.start(Subject::Access(id));
        self.peers.note_unflushed(id);
        self.with_peer(id, |peer, io| peer.access(io, access, key, request));
        self.started(request)
    }

    /// Like `access`, where the buffer or the region is a GPU's.
    #[cold]
    pub fn gpu_access(
        &mut self,
        id: PeerId,
        action: Action,
        local: Span,
        key: &RemoteKey,
        offset: u64,
    ) -> Result<Started> {
        if matches!(action, Action::Atomic(_)) {
            check_atomic(key.kind())?;
        }
        let (request, _) = self.open_runs(id, key)?;
        if local.len > 0 {
            self.add_gpu_access(id, request, GpuAccess::new(action, local, key.clone(), offset))?;
        }
        self.close_runs(request)
    }

    pub fn add_gpu_access(&mut self, id: PeerId, request: RequestId, access: GpuAccess) -> Result<()> {
        let part = self.add_part(id, request)?;
        self.with_peer(id, |peer, io| peer.gpu_access(io, access, part));
        Ok(())
    }

    #[inline]
    fn check_reach(&self, id: PeerId, key: &RemoteKey) -> Result<()> {
        self.status(id)?;
        let peer = &self.peers.all[id];
        if peer.worker.is_some_and(|worker| worker.context != key.owner()) {
            return Err(Error::Invalid("the key belongs to another peer than the endpoint does".into()));
        }
        Ok(())
    }

    /// Starts a request that accesses and bundles are added to, until [`close_runs`](Self::close_runs).
    pub fn open_runs(&mut self, id: PeerId, key: &RemoteKey) -> Result<(RequestId, Packing)> {
        self.check_reach(id, key)?;
        Ok((self.requests.start(Subject::Access(id)), self.peers.all[id].packing(key)))
    }

    /// The key has checked the range.
    pub fn add_access(
        &mut self,
        id: PeerId,
        request: RequestId,
        access: Access,
        key: &RemoteKey,
    ) -> Result<()> {
        let part = self.add_part(id, request)?;
        self.with_peer(id, |peer, io| peer.access(io, access, key, part));
        Ok(())
    }

    pub fn add_bundle(&mut self, id: PeerId, request: RequestId, bundle: Box<Bundle>) -> Result<()> {
        let part = self.add_part(id, request)?;
        self.with_peer(id, |peer, io| peer.submit_bundle(io, bundle, part));
        Ok(())
    }

    fn add_part(&mut self, id: PeerId, request: RequestId) -> Result<RequestId> {
        self.status(id)?;
        self.peers.note_unflushed(id);
        Ok(self.requests.add_part(request))
    }

    /// Whether another access or bundle may be added to an open request.
    pub fn has_room_for_part(&self, id: PeerId, request: RequestId) -> bool {
        self.requests.unfinished_parts(request) <= MAX_PARTS
            && self.peers.all[id].unsent_bundles() < MAX_UNSENT_BUNDLES
    }

    pub fn close_runs(&mut self, request: RequestId) -> Result<Started> {
        self.requests.finish_part(request);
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
        if extent == Extent::Accesses && self.peers.unflushed.is_empty() && !self.requests.has_unheard() {
            return Ok(None);
        }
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
                peer.unflushed &= !peer.is_settled(Extent::Accesses);
                peer.unflushed
            })
        });
        self.peers.unflushed = peers;
        self.requests.finish_part(request);
        self.started(request)
    }
}
