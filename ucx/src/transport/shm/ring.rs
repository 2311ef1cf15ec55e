//! A ring of cells with one producer and one consumer: which cells each may touch, and when to wake whom.
//!
//! A record fills whole cells and starts with its *mark*, a word that holds its position and its length.
//! The consumer watches the mark at its own position, so a short record crosses in one cache line. It
//! publishes that position in batches.
//!
//! The ring knows its memory only through [`Words`], so that loom checks this very code.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

pub const CELL: usize = 64;
pub const MARK: usize = 8;

#[derive(Clone, Copy)]
pub enum Word {
    /// The first word of a cell: a mark, or else part of a record's body.
    Mark(usize),
    /// The consumer has finished with everything before this position.
    Consumed,
    /// The consumer has stopped looking, and wants the doorbell for the next record.
    Dozing,
    /// The producer wants the doorbell when `Consumed` moves.
    Starved,
}

pub trait Words {
    /// A power of two.
    const CELLS: usize;
    fn load(&self, word: Word, order: Ordering) -> u64;
    fn store(&self, word: Word, value: u64, order: Ordering);
    /// Relaxed. Returns whether the flag was set.
    fn clear(&self, word: Word) -> bool;
    fn full_fence(&self);
}

/// A mark is `READY`, 31 bits of position, 16 bits of tag and 16 bits of length.
const READY: u64 = 1 << 63;
/// The tag of the record that fills the cells before the ring's end when the next does not fit there.
const PADDING: u16 = u16::MAX;

fn mark(position: u64, tag: u16, len: usize) -> u64 {
    READY | position << 32 | u64::from(tag) << 16 | len as u64
}

fn is_mark_for(word: u64, position: u64) -> bool {
    word >> 32 == mark(position, 0, 0) >> 32
}

fn cells_for(len: usize) -> u64 {
    ((MARK + len - 1) / CELL + 1) as u64
}

fn cell_at<W: Words>(position: u64) -> usize {
    position as usize % W::CELLS
}

/// Positions count cells since the ring was made.
#[derive(Default)]
pub struct Producer {
    position: u64,
    /// The last value read from `Word::Consumed`.
    consumed: u64,
}

impl Producer {
    /// Has `fill` write a body of `len` bytes after the mark of the cell it is given, and publishes the
    /// record. False if there is no room. A record takes at most a quarter of the ring.
    #[inline(always)]
    pub fn send<W: Words>(&mut self, ring: &W, tag: u16, len: usize, fill: impl FnOnce(usize)) -> bool {
        let (cells, before_end) = (cells_for(len), (W::CELLS - cell_at::<W>(self.position)) as u64);
        let padding = if cells > before_end { before_end } else { 0 };
        let end = self.position + padding + cells;
        let has_room = |consumed: u64| consumed.wrapping_add(W::CELLS as u64) >= end;
        if !has_room(self.consumed) && !has_room(self.consumed(ring)) {
            return false;
        }
        if padding > 0 {
            self.publish(ring, PADDING, padding as usize * CELL - MARK);
        }
        fill(cell_at::<W>(self.position));
        self.publish(ring, tag, len);
        true
    }

    #[inline]
    fn publish<W: Words>(&mut self, ring: &W, tag: u16, len: usize) {
        let (this, next) = (self.position, self.position + cells_for(len));
        // The consumer looks there next, and an old body could by chance look like the mark it expects.
        let next_mark = Word::Mark(cell_at::<W>(next));
        if is_mark_for(ring.load(next_mark, Relaxed), next) {
            ring.store(next_mark, 0, Relaxed);
        }
        // Pairs with the acquire in `peek`.
        ring.store(Word::Mark(cell_at::<W>(this)), mark(this, tag, len), Release);
        self.position = next;
    }

    /// Whether the consumer is known to be done with the cell that lies so far ahead.
    #[inline]
    pub fn is_free<W: Words>(&self, ahead: u64) -> bool {
        self.position + ahead < self.consumed.wrapping_add(W::CELLS as u64)
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// How far the consumer has said that it has come.
    pub fn consumed(&mut self, ring: &impl Words) -> u64 {
        // Pairs with the release in `report`.
        self.consumed = ring.load(Word::Consumed, Acquire);
        self.consumed
    }

    /// Whether the doorbell is due. This can miss a consumer that dozes off at the same moment.
    #[inline]
    pub fn glance_at_consumer(&self, ring: &impl Words) -> bool {
        ring.load(Word::Dozing, Relaxed) != 0 && ring.clear(Word::Dozing)
    }

    /// Whether the doorbell is due. If not, the consumer will find every record so far by itself.
    pub fn check_on_consumer(&self, ring: &impl Words) -> bool {
        // Pairs with the fence in `doze`.
        ring.full_fence();
        self.glance_at_consumer(ring)
    }

    /// Asks for the doorbell when there is more room. Try to send once more before sleeping.
    pub fn starve(&self, ring: &impl Words) {
        ring.store(Word::Starved, 1, Relaxed);
        // Pairs with the fence in `report`.
        ring.full_fence();
    }
}

#[derive(Clone, Copy)]
pub struct Record {
    /// The body follows this cell's mark, and lies inside the ring.
    pub cell: usize,
    pub tag: u16,
    pub len: usize,
}

/// The producer wrote a mark that makes no sense.
#[derive(Debug)]
pub struct Corrupt;

#[derive(Default)]
pub struct Consumer {
    position: u64,
    reported: u64,
}

impl Consumer {
    /// The next record, which stays in place until `advance` and `report`.
    #[inline]
    pub fn peek<W: Words>(&mut self, ring: &W) -> Result<Option<Record>, Corrupt> {
        // Padding ends at the ring's end, so none can follow it.
        for _ in 0..2 {
            let cell = cell_at::<W>(self.position);
            let word = ring.load(Word::Mark(cell), Acquire);
            if !is_mark_for(word, self.position) {
                return Ok(None);
            }
            let record = Record { cell, tag: (word >> 16) as u16, len: usize::from(word as u16) };
            if cell + cells_for(record.len) as usize > W::CELLS {
                break;
            }
            if record.tag != PADDING {
                return Ok(Some(record));
            }
            self.advance(record);
        }
        Err(Corrupt)
    }

    #[inline]
    pub fn advance(&mut self, record: Record) {
        self.position += cells_for(record.len);
    }

    /// Gives cells back once a quarter of the ring is free, or at once if `urgent`. A full ring holds more
    /// than that, so the producer is never left waiting. Returns whether the doorbell is due.
    #[inline]
    pub fn report<W: Words>(&mut self, ring: &W, urgent: bool) -> bool {
        if !urgent && self.position - self.reported < W::CELLS as u64 / 4 {
            return false;
        }
        self.reported = self.position;
        ring.store(Word::Consumed, self.position, Release);
        ring.full_fence();
        ring.load(Word::Starved, Relaxed) != 0 && ring.clear(Word::Starved)
    }

    /// Asks for the doorbell at the next record. False if there is one already.
    pub fn doze<W: Words>(&self, ring: &W) -> bool {
        ring.store(Word::Dozing, 1, Relaxed);
        ring.full_fence();
        !self.sees_record(ring)
    }

    #[inline]
    pub fn sees_record<W: Words>(&self, ring: &W) -> bool {
        is_mark_for(ring.load(Word::Mark(cell_at::<W>(self.position)), Relaxed), self.position)
    }
}

#[cfg(test)]
#[path = "ring_model.rs"]
mod model;
