//! The table of a worker's peers.

use std::collections::HashMap;

use slab::Slab;

use super::PeerId;
use super::peer::Peer;
use crate::transport::WorkerId;

pub struct Peers {
    pub all: Slab<Peer>,
    by_worker: HashMap<WorkerId, PeerId>,
    /// Those with a backlog. Only they cost anything in a poll.
    pub busy: Vec<PeerId>,
    /// Those that a flush of the worker must look at.
    pub unflushed: Vec<PeerId>,
    window: usize,
}

impl Peers {
    pub fn new(window: usize) -> Self {
        Self { all: Slab::new(), by_worker: HashMap::new(), busy: Vec::new(), unflushed: Vec::new(), window }
    }

    /// A worker whose connection has failed gets a new entry, and so a fresh start.
    pub fn find_or_add(&mut self, worker: WorkerId) -> &mut Peer {
        let id = match self.by_worker.get(&worker) {
            Some(&id) if self.all[id].failure.is_none() => id,
            _ => self.all.insert(Peer::new(self.all.vacant_key(), worker, self.window)),
        };
        self.by_worker.insert(worker, id);
        &mut self.all[id]
    }

    /// Call after anything that may have given the peer a backlog.
    #[inline]
    pub fn check_backlog(&mut self, id: PeerId) {
        let peer = &mut self.all[id];
        if !peer.busy && peer.has_backlog() {
            peer.busy = true;
            self.busy.push(id);
        }
    }

    #[inline]
    pub fn note_unflushed(&mut self, id: PeerId) {
        if !std::mem::replace(&mut self.all[id].unflushed, true) {
            self.unflushed.push(id);
        }
    }

    pub fn remove(&mut self, id: PeerId) {
        let peer = self.all.remove(id);
        if self.by_worker.get(&peer.worker) == Some(&id) {
            self.by_worker.remove(&peer.worker);
        }
        if peer.unflushed {
            self.unflushed.retain(|&other| other != id);
        }
    }
}
