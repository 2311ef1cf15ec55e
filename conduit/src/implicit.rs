//! The accesses that are left to the next quiet, and the limit on how many are in flight.

use std::collections::VecDeque;
use std::sync::Arc;

use ucx::internal::BiasedLock;

use crate::Rank;
use crate::error::Result;
use crate::event::Event;
use crate::ranks::Ranks;

/// Puts to one rank coalesce into transport operations of about this many bytes.
const COALESCED: usize = 64 << 10;
/// What a put adds to its bytes on the way.
const PUT_OVERHEAD: usize = 16;

pub struct Implicit {
    pub limit: usize,
    state: BiasedLock<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    in_flight: VecDeque<Operation>,
    /// For each rank, the bytes of the puts that later ones may still join.
    joinable: Vec<usize>,
}

enum Operation {
    Single(Event),
    Coalesced(Rank),
}

impl Implicit {
    pub fn new(limit: usize) -> Self {
        Self { limit, state: BiasedLock::new(State::default()) }
    }

    pub fn add(&self, ranks: &Arc<Ranks>, event: Event) -> Result<()> {
        self.push(ranks, Operation::Single(event))
    }

    /// For a put whose source is free already, but which has not arrived.
    #[inline]
    pub fn add_copied_put(&self, ranks: &Arc<Ranks>, rank: Rank, len: usize) -> Result<()> {
        let mut state = self.state.lock();
        if state.joinable.is_empty() {
            state.joinable = vec![0; ranks.count as usize];
        }
        let joinable = &mut state.joinable[rank as usize];
        let (is_first, bytes) = (*joinable == 0, *joinable + len + PUT_OVERHEAD);
        *joinable = if bytes < COALESCED { bytes } else { 0 };
        drop(state);
        if is_first { self.push(ranks, Operation::Coalesced(rank)) } else { Ok(()) }
    }

    /// Leaves room for the next operation, so that no more than the limit are ever in flight.
    fn push(&self, ranks: &Arc<Ranks>, operation: Operation) -> Result<()> {
        let mut state = self.state.lock();
        state.in_flight.push_back(operation);
        let oldest =
            match (state.in_flight.len() >= self.limit).then(|| state.in_flight.pop_front()).flatten() {
                None => return Ok(()),
                Some(Operation::Single(event)) => event,
                Some(Operation::Coalesced(rank)) => {
                    state.in_flight.retain(|other| !matches!(other, Operation::Coalesced(to) if *to == rank));
                    state.joinable[rank as usize] = 0;
                    Event::COMPLETE.then_confirm(ranks, Some(rank))
                }
            };
        drop(state);
        oldest.wait()
    }

    /// For a flush, which takes over waiting for them, and reports their failures.
    pub fn forget_all(&self) {
        let State { in_flight, joinable } = &mut *self.state.lock();
        for operation in in_flight.drain(..) {
            if let Operation::Coalesced(rank) = operation {
                joinable[rank as usize] = 0;
            }
        }
    }
}
