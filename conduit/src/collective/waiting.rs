//! What a rank says of its collectives when it has waited long.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::seat::{Seat, Turn};
use super::signature::{Kind, Signature};
use crate::bootstrap::account::{self, Clue, Started};
use crate::stall::Awaited;

static SEATS: Mutex<Vec<Weak<Seat>>> = Mutex::new(Vec::new());

/// Has this rank's account say how far the seat has come, for as long as it exists.
pub fn enrol(seat: &Arc<Seat>) {
    account::TEAMS.get_or_init(|| started_by_team);
    let mut seats = SEATS.lock().unwrap_or_else(PoisonError::into_inner);
    if seats.len() == seats.capacity() {
        seats.retain(|seat| seat.strong_count() > 0);
    }
    seats.push(Arc::downgrade(seat));
}

fn started_by_team() -> Started {
    let seats = SEATS.lock().unwrap_or_else(PoisonError::into_inner);
    seats
        .iter()
        .filter_map(Weak::upgrade)
        .map(|seat| (seat.members.name(), seat.turns_seen_taken()))
        .collect()
}

/// A wait within a collective.
#[derive(Clone, Copy)]
pub struct InCollective<'a> {
    seat: &'a Seat,
    signature: Signature,
    number: u64,
}

impl<'a> InCollective<'a> {
    pub fn of(seat: &'a Seat, Turn { number, signature }: Turn) -> Self {
        Self { seat, signature, number }
    }

    /// A barrier whose turn has ended with this member's arrival. No later turn ends before the barrier does.
    pub fn after_arrival(seat: &'a Seat) -> Self {
        let signature = Signature::rootless(Kind::Barrier, 0);
        Self::of(seat, Turn { number: seat.turns_ended() - 1, signature })
    }
}

impl Awaited for InCollective<'_> {
    fn describe(&self) -> String {
        Clue::Collective(self.seat.members.name(), self.number).with(format_args!("in {}", self.signature))
    }
}
