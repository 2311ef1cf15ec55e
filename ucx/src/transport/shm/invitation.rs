//! Leave for a peer to write into this process once, by cross-memory attach.
//!
//! The kernel knows nothing of keys, so a shared word keeps a write from landing in a buffer that has been taken back.
//! The host opens the word. Either it closes the word again, or the guest takes it, writes, and so closes it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::layout::INVITATIONS;

// A word is the invitation's number, and below that a byte with one of these.
const CLOSED: u8 = 0;
const OPEN: u8 = 1;
const TAKEN: u8 = 2;

type Words = [AtomicU64; INVITATIONS];

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Invitation {
    number: U64,
    /// Where the word's low byte is in the host.
    state_address: U64,
}

impl Invitation {
    /// `None` while the word for that number is in use.
    pub(super) fn open(words: &Words, number: u64) -> Option<Self> {
        let word = &words[number as usize % INVITATIONS];
        let state_address = word.as_ptr().addr() + if cfg!(target_endian = "big") { 7 } else { 0 };
        let invitation = Self { number: number.into(), state_address: (state_address as u64).into() };
        (word.load(Acquire) as u8 == CLOSED).then(|| word.store(invitation.in_state(OPEN), Release))?;
        Some(invitation)
    }

    fn in_state(self, state: u8) -> u64 {
        self.number.get() << 8 | u64::from(state)
    }

    fn change(self, words: &Words, from: u8, to: u8) -> bool {
        let word = &words[self.number.get() as usize % INVITATIONS];
        word.compare_exchange(self.in_state(from), self.in_state(to), AcqRel, Acquire).is_ok()
    }

    /// For the host. False if the guest has been quicker, or is at work on another and so about to come to this one.
    pub(super) fn withdraw(self, words: &Words) -> bool {
        words.iter().all(|word| word.load(Acquire) as u8 != TAKEN) && self.change(words, OPEN, CLOSED)
    }

    /// For the guest, unless it is too late. `write` must end by clearing the host's byte at the address that it is
    /// given, or else fail.
    pub(super) fn take_up<E>(
        self,
        words: &Words,
        write: impl FnOnce(usize) -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        self.change(words, OPEN, TAKEN).then(|| {
            write(self.state_address.get() as usize).inspect_err(|_| _ = self.change(words, TAKEN, CLOSED))
        })
    }
}

/// Withdraws all that are open. Returns whether the guest has stopped writing.
pub fn withdraw_all(words: &Words) -> bool {
    let close = |word: u64| (word as u8 == OPEN).then_some(word & !0xff);
    let still_taken =
        |word: &&AtomicU64| word.fetch_update(AcqRel, Acquire, close).is_err_and(|word| word as u8 == TAKEN);
    words.iter().filter(still_taken).count() == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invitation_is_either_withdrawn_or_taken_up_and_a_stale_one_is_neither() {
        let words = &Words::default();
        let withdrawn = Invitation::open(words, 1).unwrap();
        assert!(Invitation::open(words, 1 + INVITATIONS as u64).is_none());
        assert!(withdrawn.withdraw(words));
        let taken = Invitation::open(words, 1 + INVITATIONS as u64).unwrap();
        assert_eq!(withdrawn.take_up(words, |_| Err(())), None);

        let other = Invitation::open(words, 2).unwrap();
        let outcome = taken.take_up(words, |_| Err((taken.withdraw(words), withdraw_all(words))));
        assert_eq!(outcome, Some(Err((false, false))));
        assert_eq!(other.take_up(words, |_| Err(())), None);
        assert!(withdraw_all(words));
    }
}
