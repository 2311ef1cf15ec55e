//! Payloads that stay in their sender's shared memory until the receiver is done with them, which saves a copy.
//!
//! A receiver may keep an annex for as long as it likes, even beyond the end of its link. So nothing ever waits for one:
//! a sender that finds none free sends an ordinary frame. Those that a peer never gives back are lost to their sender.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::cache_lines::{Line, claim_all};
use super::layout::{ANNEXES, Chunks, Reference};
use crate::memory::RawBytes;

/// A shorter payload is copied in less time than an annex takes to give back.
const MIN_ANNEX: usize = 256;
/// Up to this length, a stream is quicker in the ring, where its lines are adjacent and nothing is given back singly.
const MAX_STREAMED: usize = 512;
/// So many are used in turn, so that the oldest has usually come back some time before it is needed.
const IN_TURN: usize = 4;

/// Whether a payload of this length should go in an annex.
#[inline(always)]
pub fn suits(len: usize, follows_another: bool) -> bool {
    len >= MIN_ANNEX && (len > MAX_STREAMED || !follows_another)
}

/// A sender's annexes.
#[derive(Default)]
pub struct Annexes {
    /// The index and the last ticket of each that has been used, the least recent first.
    used: VecDeque<(u32, u32)>,
}

impl Annexes {
    /// Copies the payload to a free annex, which the caller must then send.
    #[inline]
    pub fn fill(&mut self, chunks: &Chunks, payload: RawBytes<'_>) -> Option<Reference> {
        chunks.annex(0, payload.len())?;
        let locate = |index| chunks.annex(index, payload.len()).expect("the index is this side's own");
        // Pairs with the release when an annex is dropped.
        let is_back = |&(index, ticket): &(u32, u32)| locate(index).0.load(Acquire) == ticket;
        let (index, ticket) = if self.used.len() >= IN_TURN && self.used.front().is_some_and(is_back) {
            self.used.pop_front()?
        } else {
            // One that is kept for long must not hide the others.
            self.used.rotate_left(usize::from(self.used.len() >= IN_TURN));
            (self.used.len() < ANNEXES).then_some((self.used.len() as u32, 0))?
        };
        let ticket = ticket.wrapping_add(1);
        self.used.push_back((index, ticket));
        // SAFETY: the annex is free, and `annex` has checked the length.
        unsafe { payload.copy_to(locate(index).1) };
        Line::of(locate(self.used[0].0).0).fetch();
        Some([index, ticket, payload.len() as u32])
    }

    /// Claims the lines that the next payload will take, if it is as long and its annex is back.
    #[inline]
    pub fn claim_next(&self, chunks: &Chunks, len: usize) {
        if let Some(&(index, ticket)) = self.used.front()
            && let Some((returned, start)) = chunks.annex(index, len)
            && returned.load(Relaxed) == ticket
        {
            // SAFETY: `annex` has checked the range.
            claim_all(unsafe { RawBytes::new(start, len) });
        }
    }
}

/// An annex as its receiver has it. Dropping it gives it back.
pub struct Annex {
    chunks: Rc<Chunks>,
    reference: Reference,
}

// SAFETY: an annex is made and dropped under the lock of the engine that has its link, and stays inside that engine
// or in a batch that is given back to it.
unsafe impl Send for Annex {}

impl Annex {
    /// `None` if there is no such annex.
    #[inline]
    pub(super) fn open(chunks: &Rc<Chunks>, reference @ [index, _, len]: Reference) -> Option<Self> {
        chunks.annex(index, len as usize).map(|_| Self { chunks: chunks.clone(), reference })
    }

    /// Its bytes, which start at a cache line and may be written.
    #[inline]
    pub fn raw(&self) -> RawBytes<'_> {
        let [index, _, len] = self.reference;
        let (_, start) = self.chunks.annex(index, len as usize).expect("`open` has checked it");
        // SAFETY: `annex` has checked the range, and `self` keeps the mapping.
        unsafe { RawBytes::new(start, len as usize) }
    }
}

impl Drop for Annex {
    #[inline]
    fn drop(&mut self) {
        let [index, ticket, _] = self.reference;
        self.chunks.annex(index, 0).inspect(|(returned, _)| returned.store(ticket, Release));
    }
}

#[cfg(test)]
mod tests {
    use super::super::layout::{CHUNK_LEN, CHUNKS, POOL_LEN};
    use super::*;
    use crate::sys::shared_file;

    #[test]
    fn an_annex_keeps_its_bytes_until_it_is_dropped_and_hides_no_other() {
        let chunks = Rc::new(Chunks::map(&shared_file::create("test", POOL_LEN).unwrap()).unwrap());
        let mut annexes = Annexes::default();
        let mut send = |byte| Annex::open(&chunks, annexes.fill(&chunks, [byte; 600][..].into())?);
        let mut kept = Vec::from_iter((0..=u8::MAX).map_while(&mut send));
        assert_eq!(kept.len(), ANNEXES);
        kept.pop();
        assert_eq!((0..10 * ANNEXES).filter_map(|_| send(99)).count(), 10);
        for (byte, annex) in (0..).zip(&kept) {
            assert_eq!(RawBytes::concat(&[annex.raw()]), [byte; 600]);
        }
        assert!(Annex::open(&chunks, [ANNEXES as u32, 1, 0]).is_none());
        assert!(Annex::open(&chunks, [0, 1, u32::MAX]).is_none());
    }

    #[test]
    fn a_pool_without_annexes_can_be_mapped_and_has_none() {
        let chunks = Chunks::map(&shared_file::create("test", CHUNKS * CHUNK_LEN).unwrap()).unwrap();
        assert!(!chunks.has_annexes() && Annex::open(&chunks.into(), [0, 1, 0]).is_none());
    }
}
