//! Senders that the limit on unexpected messages holds back, and the waits that may be stuck behind them.

use std::time::Duration;

use super::Engine;
use crate::protocol::PeerId;
use crate::protocol::credit::Class;
use crate::protocol::requests::{RequestId, Subject};

impl Engine {
    pub(super) fn relieve_all(&mut self) {
        while let Some(&id) = self.exchange.tags.held_back.first() {
            self.relieve(id, usize::MAX);
        }
    }

    /// Gives back up to `most` of the credit that is withheld from a peer, if it is still there.
    pub(super) fn relieve(&mut self, id: PeerId, most: usize) {
        let held_back = &mut self.exchange.tags.held_back;
        let Some(index) = held_back.iter().position(|&other| other == id) else { return };
        let credits = &mut self.peers.all[id].credits;
        let amount = credits.withheld.min(most);
        credits.withheld -= amount;
        credits.release(Class::Tagged, amount);
        if credits.withheld == 0 {
            held_back.swap_remove(index);
        }
        self.peers.check_backlog(id);
    }

    pub(super) fn holds_any_back(&self) -> bool {
        self.exchange.tags.held_back.iter().any(|&id| self.peers.all[id].credits.holds_peer_back())
    }

    /// Whether the worker behind this peer is held back, on any connection.
    fn holds_back_worker_of(&self, id: PeerId) -> bool {
        let mut held_back = self.exchange.tags.held_back.iter().map(|&other| &self.peers.all[other]);
        self.peers.all.get(id).is_some_and(|peer| {
            held_back.any(|other| other.worker == peer.worker && other.credits.holds_peer_back())
        })
    }

    /// Fails a request that the limit on unexpected messages may keep waiting for ever: a tagged receive, or
    /// what only the program of a worker that is held back can bring about.
    #[cold]
    pub(super) fn check_flood(&mut self, request: RequestId) {
        let what = match self.requests.subject(request) {
            Some(Subject::Posted(_)) if self.holds_any_back() => "a receive has waited",
            Some(Subject::Stream(id)) if self.holds_back_worker_of(id) => "a receive has waited",
            Some(Subject::Offer(id, _)) if self.holds_back_worker_of(id) => "a send has waited",
            Some(Subject::Send(id))
                if self.holds_back_worker_of(id)
                    && self.peers.all[id].outbox.unpaid_class(request) == Some(Class::Tagged) =>
            {
                "a send has waited"
            }
            _ => return,
        };
        if let Err(error) = self.exchange.tags.limit.check_patience(what) {
            self.cancel(request, &error);
        }
    }

    /// For any other wait, which cannot be failed since nothing says what it is for.
    pub fn warn_of_flood(&mut self, waited: Duration) {
        if self.holds_any_back() {
            self.exchange.tags.limit.warn_if_impatient(waited);
        }
    }

    /// How long the program may sleep, if it waits for something that a flood may hold up.
    pub fn take_reminder(&mut self) -> Option<Duration> {
        self.exchange.tags.limit.take_reminder()
    }
}
