//! Collectives among neighbours, who meet at a few shared words and read each other's memory directly.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::thread::futex::{self, Flags, Timespec};

use super::{Block, Reduction, Scratch};
use crate::ranks::Ranks;
use crate::stall::Awaiting;

/// Up to this many bytes go through the board itself, which saves a barrier.
pub const SMALL: usize = 64;
const WORD: usize = size_of::<u64>();

/// A sleeper wakes this often to run handlers, which return credit to their senders.
const NAP: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
/// A reduction works on pieces that stay in the first-level cache.
const PIECE: usize = 8 << 10;

#[repr(C)]
struct Gate {
    /// Only ever grows. A barrier is over when it reaches the next multiple of the team's size.
    arrivals: AtomicU32,
    sleepers: AtomicU32,
}

/// One member's view of its team's board: a [`Gate`], followed by each member's notes.
pub struct Board {
    gate: *const Gate,
    index: usize,
    size: usize,
    barriers: u32,
}

// SAFETY: the board holds only atomics.
unsafe impl Send for Board {}

impl Board {
    /// A multiple of two cache lines, so that boards do not disturb each other.
    pub fn bytes_for(size: usize) -> usize {
        (size_of::<Gate>() + 2 * size * SMALL).next_multiple_of(128)
    }

    /// # Safety
    /// `start` must be aligned and valid for [`Self::bytes_for`] bytes as long as the board is used, zero
    /// at first, and used for nothing else.
    pub unsafe fn new(start: *mut u8, index: usize, size: usize) -> Self {
        Self { gate: start.cast(), index, size, barriers: 0 }
    }

    fn gate(&self) -> &Gate {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.gate }
    }

    /// One word of a member's note. Even and odd barriers have notes of their own: when a member writes,
    /// all have finished reading the notes of two barriers ago. The first words of all notes come first, so
    /// that a small team's share a cache line with the gate.
    fn note(&self, barrier: u32, member: usize, word: usize) -> &AtomicU64 {
        assert!(member < self.size && word < SMALL / WORD);
        let position = (word * self.size + member) * 2 + barrier as usize % 2;
        // SAFETY: the assertion keeps it within `bytes_for`.
        unsafe { &*self.gate.add(1).cast::<AtomicU64>().add(position) }
    }

    #[inline]
    pub fn barrier(&mut self, ranks: &Ranks) {
        self.barriers = self.barriers.wrapping_add(1);
        let (gate, goal) = (self.gate(), self.barriers.wrapping_mul(self.size as u32));
        let is_over = |arrivals: u32| arrivals.wrapping_sub(goal) as i32 >= 0;
        if is_over(gate.arrivals.fetch_add(1, SeqCst).wrapping_add(1)) {
            // A sleeper counts itself and then looks at the arrivals, so one of the two sees the other.
            if gate.sleepers.load(SeqCst) > 0 {
                futex::wake(&gate.arrivals, Flags::empty(), i32::MAX as u32).expect("the word is valid");
            }
            return;
        }
        if ranks.worker.wait_awake(|| is_over(gate.arrivals.load(Acquire))) {
            return;
        }
        gate.sleepers.fetch_add(1, SeqCst);
        let awaiting =
            if self.size == ranks.count as usize { Awaiting::Everyone } else { Awaiting::Something };
        gate.sleep_until(ranks, awaiting, is_over);
        gate.sleepers.fetch_sub(1, Relaxed);
    }

    /// Passes a barrier, after which the others can read `data` as this member's note.
    fn share(&mut self, ranks: &Ranks, data: Block) {
        let mut words = Note::default();
        words.block(data.len).copy_from(data);
        for (word, &value) in words.0[..data.len.div_ceil(WORD)].iter().enumerate() {
            self.note(self.barriers.wrapping_add(1), self.index, word).store(value, Relaxed);
        }
        self.barrier(ranks);
    }

    fn read(&self, member: usize, len: usize) -> Note {
        let mut words = Note::default();
        for (word, value) in words.0[..len.div_ceil(WORD)].iter_mut().enumerate() {
            *value = self.note(self.barriers, member, word).load(Relaxed);
        }
        words
    }

    /// `data` is the source at the root, and the target elsewhere.
    pub fn broadcast_small(&mut self, ranks: &Ranks, root: usize, data: Block) {
        if self.index == root {
            return self.share(ranks, data);
        }
        self.barrier(ranks);
        data.copy_from(self.read(root, data.len).block(data.len));
    }

    /// Every member combines the notes in the same order, and so gets the same bits.
    pub fn reduce_small(&mut self, ranks: &Ranks, source: Block, target: Block, reduction: Reduction) {
        self.share(ranks, source);
        let (len, mut total) = (source.len, self.read(0, source.len));
        for member in 1..self.size {
            total.block(len).combine_with(self.read(member, len).block(len), reduction);
        }
        target.copy_from(total.block(len));
    }

    /// `source` is the root's, as mapped here.
    pub fn broadcast(&mut self, ranks: &Ranks, root: usize, source: Block, target: Block) {
        self.barrier(ranks);
        if self.index != root {
            target.copy_from(source);
        }
        self.barrier(ranks);
    }

    /// Each member reduces one slice of all `sources`, and writes it to all `targets`.
    pub fn reduce(&mut self, ranks: &Ranks, sources: &[Block], targets: &[Block], reduction: Reduction) {
        let element = reduction.element_size;
        // Slices end at whole cache lines where the elements allow.
        let per_member = (sources[0].len / element).div_ceil(self.size).next_multiple_of(64) * element;
        let [start, end] = [self.index, self.index + 1].map(|index| sources[0].len.min(index * per_member));
        let piece = (PIECE / element).max(1) * element;
        let mut scratch = Scratch::new(piece);
        self.barrier(ranks);
        for offset in (start..end).step_by(piece) {
            let total = scratch.block(piece.min(end - offset));
            total.copy_from(sources[0].part(offset, total.len));
            sources[1..]
                .iter()
                .for_each(|source| total.combine_with(source.part(offset, total.len), reduction));
            targets.iter().for_each(|target| target.part(offset, total.len).copy_from(total));
        }
        self.barrier(ranks);
    }

    pub fn all_to_all(&mut self, ranks: &Ranks, sources: &[Block], target: Block) {
        let len = target.len / self.size;
        self.barrier(ranks);
        for from in (self.index..self.size).chain(0..self.index) {
            target.nth(from, len).copy_from(sources[from].nth(self.index, len));
        }
        self.barrier(ranks);
    }
}

impl Gate {
    #[cold]
    fn sleep_until(&self, ranks: &Ranks, awaiting: Awaiting, is_over: impl Fn(u32) -> bool) {
        let mut stall = ranks.stall(awaiting);
        loop {
            let arrivals = self.arrivals.load(SeqCst);
            if is_over(arrivals) {
                return;
            }
            stall.note();
            // Whatever ends the sleep, the count decides.
            if futex::wait(&self.arrivals, Flags::empty(), arrivals, Some(&NAP)).is_err() {
                ranks.worker.progress();
            }
        }
    }
}

/// A private copy of a note, aligned for any element.
#[derive(Default)]
#[repr(align(16))]
struct Note([u64; SMALL / WORD]);

impl Note {
    fn block(&mut self, len: usize) -> Block {
        Block { start: self.0.as_mut_ptr().cast(), len: SMALL }.part(0, len)
    }
}
