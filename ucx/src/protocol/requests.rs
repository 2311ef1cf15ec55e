//! The state of operations that have started and whose outcome nobody has taken yet.

use slab::Slab;

use super::PeerId;
use crate::error::{Error, Result};

pub type RequestId = usize;

/// Stands for every peer that has left the table.
const FORGOTTEN: PeerId = PeerId::MAX;

/// Whose failures a request reports.
#[derive(Clone, Copy)]
pub enum Subject {
    /// Its own.
    Access(PeerId),
    /// Also those that nobody has heard of, at one peer or at all.
    Flush(Option<PeerId>),
}

struct Slot {
    subject: Subject,
    unfinished_parts: u32,
    error: Option<Error>,
    /// Nobody will ask for the outcome.
    detached: bool,
}

#[derive(Default)]
pub struct Requests {
    slots: Slab<Slot>,
    /// The first failure at each peer that no request could report. The next flush does.
    unheard: Vec<(PeerId, Error)>,
    parts_ended: u64,
}

impl Requests {
    /// The request starts with one part, which its maker finishes when all others have been added.
    #[inline]
    pub fn start(&mut self, subject: Subject) -> RequestId {
        self.slots.insert(Slot { subject, unfinished_parts: 1, error: None, detached: false })
    }

    #[inline]
    pub fn add_part(&mut self, request: RequestId) -> RequestId {
        self.slots[request].unfinished_parts += 1;
        request
    }

    #[inline]
    pub fn finish_part(&mut self, request: RequestId) {
        self.parts_ended += 1;
        let slot = &mut self.slots[request];
        slot.unfinished_parts -= 1;
        if slot.detached {
            self.detach(request);
        }
    }

    pub fn fail_part(&mut self, request: RequestId, error: &Error) {
        self.slots[request].error.get_or_insert_with(|| error.clone());
        self.finish_part(request);
    }

    pub fn note_unheard(&mut self, peer: PeerId, error: &Error) {
        if self.unheard.iter().all(|(other, _)| *other != peer) {
            self.unheard.push((peer, error.clone()));
        }
    }

    /// The peer's id is about to be reused. Only a flush of the whole worker can still report its failure.
    pub fn forget_peer(&mut self, peer: PeerId) {
        if let Some(index) = self.unheard.iter().position(|(other, _)| *other == peer) {
            let (_, error) = self.unheard.remove(index);
            self.note_unheard(FORGOTTEN, &error);
        }
        for (_, slot) in &mut self.slots {
            match &mut slot.subject {
                Subject::Access(other) | Subject::Flush(Some(other)) if *other == peer => *other = FORGOTTEN,
                _ => {}
            }
        }
    }

    /// Changes whenever a request has moved on.
    pub fn parts_ended(&self) -> u64 {
        self.parts_ended
    }

    /// The outcome, once there is one. That ends the request.
    #[inline]
    pub fn take(&mut self, request: RequestId) -> Option<Result<()>> {
        if self.slots[request].unfinished_parts > 0 {
            return None;
        }
        let Slot { subject, mut error, .. } = self.slots.remove(request);
        if let Subject::Flush(scope) = subject {
            for (_, unheard) in
                self.unheard.extract_if(.., |(peer, _)| scope.is_none_or(|only| only == *peer))
            {
                error.get_or_insert(unheard);
            }
        }
        Some(error.map_or(Ok(()), Err))
    }

    /// Lets the operation go on unwatched.
    pub fn detach(&mut self, request: RequestId) {
        self.slots[request].detached = true;
        if self.slots[request].unfinished_parts == 0
            && let Slot { subject: Subject::Access(peer), error: Some(error), .. } =
                self.slots.remove(request)
        {
            self.note_unheard(peer, &error);
        }
    }
}
