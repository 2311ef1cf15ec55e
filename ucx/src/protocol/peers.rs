//! The table of a worker's peers.

use std::collections::HashMap;

use slab::Slab;

use super::PeerId;
use super::credit::{Credits, Windows};
use super::lane::Extent;
use super::peer::Peer;
use crate::transport::{Session, WorkerId};

/// A dialled session is unique by itself, and is known before its worker is.
type Name = (Option<WorkerId>, Session);

fn name(worker: Option<WorkerId>, session: Session) -> Name {
    (worker.filter(|_| !session.is_dialled()), session)
}

pub struct Peers {
    pub all: Slab<Peer>,
    by_name: HashMap<Name, PeerId>,
    /// How many endpoints have been made from each worker's address.
    sessions_opened: HashMap<WorkerId, u64>,
    /// Those with a backlog. Only they cost anything in a poll.
    pub busy: Vec<PeerId>,
    /// Those that a flush of the worker must look at.
    pub unflushed: Vec<PeerId>,
    windows: Windows,
    pub max_rails: usize,
}

impl Peers {
    pub fn new(windows: Windows, max_rails: usize) -> Self {
        let (all, by_name, sessions_opened, busy, unflushed) = Default::default();
        Self { all, by_name, sessions_opened, busy, unflushed, windows, max_rails }
    }

    pub fn add(&mut self, worker: Option<WorkerId>, session: Session) -> PeerId {
        let id = self.all.vacant_key();
        self.by_name.insert(name(worker, session), id);
        self.all.insert(Peer::new(id, worker, session, Credits::new(self.windows)))
    }

    pub fn find(&self, worker: Option<WorkerId>, session: Session) -> Option<&Peer> {
        self.by_name.get(&name(worker, session)).map(|&id| &self.all[id])
    }

    /// The peer for the next endpoint made from this worker's address. That worker may have called already.
    pub fn open(&mut self, worker: WorkerId) -> &mut Peer {
        let opened = self.sessions_opened.entry(worker).or_default();
        let session = Session(std::mem::replace(opened, *opened + 1));
        let id = match self.find(Some(worker), session) {
            Some(peer) if peer.stream.is_unread() || !peer.is_over() => peer.id,
            _ => self.add(Some(worker), session),
        };
        &mut self.all[id]
    }

    /// The peer for a link that has come in. A connection that is over gets a fresh start.
    pub fn answer(&mut self, worker: WorkerId, session: Session) -> &mut Peer {
        let id = match self.find(Some(worker), session) {
            Some(peer) if peer.failure.is_none() && !peer.parting.heard_done => peer.id,
            _ => {
                let id = self.add(Some(worker), session);
                // This end of the session has come and gone, and the caller has to be told.
                self.all[id].parting.opened = session.is_dialled()
                    || self.sessions_opened.get(&worker).is_some_and(|&opened| session.0 < opened);
                id
            }
        };
        self.all[id].worker.get_or_insert(worker);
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

    /// Call before a rendezvous makes accesses of its own. If none of the program's is open, a failure during the
    /// rendezvous is then no flush's concern.
    pub fn note_if_flushed(&mut self, id: PeerId) {
        if self.all[id].unflushed && self.all[id].was_settled(Extent::Accesses) {
            self.all[id].unflushed = false;
            self.unflushed.retain(|&other| other != id);
        }
    }

    pub fn remove(&mut self, id: PeerId) {
        let peer = self.all.remove(id);
        let name = name(peer.worker, peer.session);
        if self.by_name.get(&name) == Some(&id) {
            self.by_name.remove(&name);
        }
        if peer.unflushed {
            self.unflushed.retain(|&other| other != id);
        }
    }
}
