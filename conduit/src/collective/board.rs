//! The few shared words at which a team's neighbours meet.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use rustix::thread::futex::{self, Flags};
use ucx::internal::Birthplace;

use super::block::Block;
use super::operator::Operator;
use super::signature::{ADVICE, Signature};
use crate::error::{Error, Result};
use crate::placement::{self, Whereabouts};
use crate::ranks::Ranks;
use crate::stall::Awaited;

/// Up to this many bytes go through the board itself, which saves a barrier.
pub const SMALL: usize = 64;
pub const WORD: usize = size_of::<u64>();
/// A crowd looks at how it is spread over the CPUs once in so many barriers.
const REVIEW_EVERY: u64 = 64;

#[repr(C)]
struct Gate {
    /// The low half counts, and a barrier is over when that reaches the next multiple of the board's size.
    /// The high half sums the digests of the calls, so the last to arrive sees whether all made the same.
    arrivals: AtomicU64,
    sleepers: AtomicU32,
    /// What they sleep on.
    bell: AtomicU32,
}

/// One member's view of a board: a [`Gate`], each member's notes, a count of those who have left for good, and each
/// member's whereabouts.
///
/// Only the collective whose turn it is arrives or writes, and only when the last barrier is over.
pub struct Board {
    gate: *const Gate,
    pub index: usize,
    pub size: usize,
    /// The barriers that this member has arrived at, which are numbered from 1.
    entered: AtomicU64,
    /// One that is known to be over. Asking the gate again would take its cache line from the others.
    passed: AtomicU64,
    /// What the gate's arrivals should be after the last barrier entered.
    goal: AtomicU64,
    /// The members are all the ranks of a crowded host.
    is_crowd: bool,
    birthplace: Birthplace,
}

// SAFETY: the board holds only atomics.
unsafe impl Send for Board {}
// SAFETY: as above.
unsafe impl Sync for Board {}

impl Board {
    /// A multiple of two cache lines, so that boards do not disturb each other.
    pub fn bytes_for(size: usize) -> usize {
        (Self::offset_of_whereabouts(size) + size * size_of::<AtomicU32>()).next_multiple_of(128)
    }

    fn offset_of_whereabouts(size: usize) -> usize {
        Self::offset_of_departures(size) + WORD
    }

    fn offset_of_departures(size: usize) -> usize {
        Self::offset_of_rests(size) + 2 * size * SMALL
    }

    #[inline(always)]
    fn offset_of_rests(size: usize) -> usize {
        (size_of::<Gate>() + 2 * size * WORD).next_multiple_of(SMALL)
    }

    /// # Safety
    /// `start` must be aligned and valid for [`Self::bytes_for`] bytes until the board is dropped, zero
    /// at first, and used for nothing else.
    pub unsafe fn new(start: *mut u8, index: usize, size: usize, is_crowd: bool) -> Self {
        Self {
            gate: start.cast(),
            index,
            size,
            entered: 0.into(),
            passed: 0.into(),
            goal: 0.into(),
            is_crowd,
            birthplace: Birthplace::here(),
        }
    }

    /// Whether every member has dropped its view of the board at `start`.
    ///
    /// # Safety
    /// `start` must be valid for a board of this size.
    pub unsafe fn is_deserted(start: *const u8, size: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { Self::departures(start, size) }.load(Acquire) == size as u64
    }

    /// # Safety
    /// `start` must be valid for a board of this size as long as the result is used.
    unsafe fn departures<'a>(start: *const u8, size: usize) -> &'a AtomicU64 {
        // SAFETY: the caller's promise.
        unsafe { &*start.add(Self::offset_of_departures(size)).cast() }
    }

    #[inline]
    fn gate(&self) -> &Gate {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.gate }
    }

    /// One word of a member's note. Even and odd barriers have notes of their own: when a member writes,
    /// all have finished reading the notes of two barriers ago. The first words of all notes come first, so
    /// that a small team's share a cache line with the gate. The rest of each has a line to itself.
    #[inline]
    fn note(&self, barrier: u64, member: usize, word: usize) -> &AtomicU64 {
        assert!(member < self.size && word < SMALL / WORD);
        let note = member * 2 + barrier as usize % 2;
        let offset = match word {
            0 => size_of::<Gate>() + note * WORD,
            _ => Self::offset_of_rests(self.size) + note * SMALL + word * WORD,
        };
        // SAFETY: the assertion keeps it within `bytes_for`.
        unsafe { &*self.gate.byte_add(offset).cast::<AtomicU64>() }
    }

    /// The others can read it after the next barrier.
    #[inline(always)]
    pub fn write_note(&self, data: Block) {
        let (mut words, barrier) = (Note::default(), self.last_entered() + 1);
        words.block(data.len).copy_from(data);
        // The gate's line comes last, so that it is still here for the arrival.
        for (word, &value) in words.0[..data.len.div_ceil(WORD)].iter().enumerate().rev() {
            self.note(barrier, self.index, word).store(value, Relaxed);
        }
    }

    /// A note of one word.
    #[inline]
    pub fn write_word(&self, word: u64) {
        self.note(self.last_entered() + 1, self.index, 0).store(word, Relaxed);
    }

    #[inline]
    pub fn read_word(&self, member: usize) -> u64 {
        self.note(self.last_entered(), member, 0).load(Relaxed)
    }

    /// Copies what a member wrote before the last barrier.
    #[inline(always)]
    fn read_note(&self, member: usize, len: usize, into: &mut Note) -> Block {
        let barrier = self.last_entered();
        for (word, value) in into.0[..len.div_ceil(WORD)].iter_mut().enumerate() {
            *value = self.note(barrier, member, word).load(Relaxed);
        }
        into.block(len)
    }

    #[inline(always)]
    pub fn copy_note(&self, member: usize, target: Block) {
        target.copy_from(self.read_note(member, target.len, &mut Note::default()));
    }

    /// Combines the notes of the first `members` in their order, so that all who do so get the same bits.
    #[inline(always)]
    pub fn combine_notes(&self, members: usize, target: Block, operator: &(impl Operator + ?Sized)) {
        let [mut first, mut next] = [Note::default(), Note::default()];
        let total = self.read_note(0, target.len, &mut first);
        for member in 1..members {
            total.combine_with(self.read_note(member, target.len, &mut next), operator);
        }
        target.copy_from(total);
    }

    #[inline]
    pub fn last_entered(&self) -> u64 {
        self.entered.load(Relaxed)
    }

    /// Enters the next barrier. Returns its number, unless this arrival has ended it.
    #[inline(always)]
    pub fn arrive(&self, call: Signature) -> Result<Option<u64>> {
        let (gate, step) = (self.gate(), u64::from(call.digest()) << 32 | 1);
        let barrier = self.last_entered() + 1;
        if self.is_crowd && barrier % REVIEW_EVERY < 2 {
            self.review_placement(barrier);
        }
        let goal = self.goal.load(Relaxed).wrapping_add(step.wrapping_mul(self.size as u64));
        let arrivals = gate.arrivals.fetch_add(step, SeqCst).wrapping_add(step);
        self.entered.store(barrier, Relaxed);
        self.goal.store(goal, Relaxed);
        if arrivals as u32 != goal as u32 {
            return Ok(Some(barrier));
        }
        self.passed.store(barrier, Release);
        // A sleeper counts itself and then looks at the arrivals, so one of the two sees the other.
        if gate.sleepers.load(SeqCst) > 0 {
            gate.ring();
        }
        if arrivals == goal { Ok(None) } else { Err(disagreement(call)) }
    }

    /// Each member tells where it is before one barrier. Before the next all can read that, and one of them may move.
    #[cold]
    fn review_placement(&self, barrier: u64) {
        // SAFETY: they lie within `bytes_for`, and are aligned as the word before them is.
        let crowd: &[AtomicU32] = unsafe {
            std::slice::from_raw_parts(
                self.gate.byte_add(Self::offset_of_whereabouts(self.size)).cast(),
                self.size,
            )
        };
        if barrier.is_multiple_of(REVIEW_EVERY) {
            return crowd[self.index].store(Whereabouts::of_this_thread().pack(), Relaxed);
        }
        let places = crowd.iter().map(|word| Whereabouts::unpack(word.load(Relaxed)));
        let next = placement::next_move(places, barrier / REVIEW_EVERY);
        if let Some(next) = next.filter(|next| next.member == self.index) {
            placement::move_to(next.cpu);
        }
    }

    #[inline]
    pub fn is_over(&self, barrier: u64) -> bool {
        if self.passed.load(Acquire) >= barrier {
            return true;
        }
        let (arrivals, count) = (self.gate().arrivals.load(Acquire), barrier.wrapping_mul(self.size as u64));
        // If the calls differ, nobody goes on with wrong data while the last to arrive reports it.
        let is_over = arrivals == self.goal.load(Relaxed) || arrivals.wrapping_sub(count) as i32 > 0;
        if is_over {
            self.passed.store(barrier, Release);
        }
        is_over
    }

    #[inline]
    pub fn wait<A: Awaited>(&self, ranks: &Ranks, awaited: impl FnOnce() -> A, barrier: u64) {
        if !ranks.wait_awake(|| self.is_over(barrier)) {
            self.sleep(ranks, awaited(), barrier);
        }
    }

    #[cold]
    fn sleep(&self, ranks: &Ranks, awaited: impl Awaited, barrier: u64) {
        let gate = self.gate();
        gate.sleepers.fetch_add(1, SeqCst);
        fence(SeqCst);
        ranks.sleep(&awaited, &gate.bell, || self.is_over(barrier));
        gate.sleepers.fetch_sub(1, Relaxed);
        ranks.wait_until(awaited, || self.is_over(barrier));
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        if self.birthplace.is_here() {
            // SAFETY: the promise made to `new`.
            unsafe { Self::departures(self.gate.cast(), self.size) }.fetch_add(1, Release);
        }
    }
}

impl Gate {
    #[cold]
    fn ring(&self) {
        self.bell.fetch_add(1, SeqCst);
        futex::wake(&self.bell, Flags::empty(), i32::MAX as u32).expect("the word is valid");
    }
}

#[cold]
fn disagreement(call: Signature) -> Error {
    Error::Invalid(format!("this rank is in {call}, and another member of the team is not; {ADVICE}"))
}

/// A private copy of a note, aligned for any element.
#[derive(Default)]
#[repr(align(16))]
struct Note([u64; SMALL / WORD]);

impl Note {
    #[inline]
    fn block(&mut self, len: usize) -> Block {
        Block { start: self.0.as_mut_ptr().cast(), len: SMALL }.part(0, len)
    }
}
