//! The two kinds of shared file: a ring for each direction of a link, and a pool for each sender.

use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use memmap2::MmapRaw;

use super::cache_lines::Line;
use super::ring::{CELL, MARK, Word, Words};
use crate::error::Result;
use crate::sys::shared_file;

const RING_LEN: usize = 16 << 10;
/// Processors fetch cache lines in pairs, so words with different writers stand two lines apart.
const APART: usize = 128;
const RING_FILE_LEN: usize = RING_LEN + 3 * APART;
pub const INVITATIONS: usize = CELL / size_of::<u64>();

/// A payload of 2 KiB and its head. Longer frames go through the pool.
pub const MAX_INLINE: usize = RING_LEN / 8 + 2 * CELL - MARK;
/// Holds the longest active message that is parked, in one piece.
pub const CHUNK_LEN: usize = 68 << 10;
pub const MAX_FRAME: usize = CHUNK_LEN - CELL;
pub const CHUNKS: usize = 128;
/// They follow the chunks in the pool's file, and are as long.
pub const ANNEXES: usize = 32;
pub const POOL_LEN: usize = (CHUNKS + ANNEXES) * CHUNK_LEN;

/// The tag of a record whose body is the frame.
pub const INLINE: u16 = 0;
/// The tag of a record whose body is a [`Reference`].
pub const POOLED: u16 = 1;
/// The tag of a record whose body is the index, the ticket and the length of an annex, and then the front of the frame.
pub const ANNEXED: u16 = 2;

/// A chunk of the sender's pool, and the offset and the length of the frame in it.
pub type Reference = [u32; 3];

pub struct RingFile(MmapRaw);

impl RingFile {
    pub fn create() -> Result<(Self, OwnedFd)> {
        let file = shared_file::create("ucx-ring", RING_FILE_LEN)?;
        Ok((Self::map(&file)?, file))
    }

    pub fn map(file: &OwnedFd) -> Result<Self> {
        shared_file::map(file, RING_FILE_LEN).map(Self)
    }

    #[inline(always)]
    pub fn ring(&self) -> Ring<'_> {
        Ring(self.0.as_mut_ptr(), PhantomData)
    }
}

/// A copy of the mapping's address, which stays in a register while the ring is written.
#[derive(Clone, Copy)]
pub struct Ring<'a>(*mut u8, PhantomData<&'a RingFile>);

impl Ring<'_> {
    /// Where the body of the record that starts in `cell` is.
    #[inline]
    pub fn body(&self, cell: usize) -> *mut u8 {
        self.0.wrapping_add(cell * CELL + MARK)
    }

    #[inline(always)]
    pub fn line(&self, position: u64) -> Line {
        Line::at(self.0.wrapping_add(position as usize % Self::CELLS * CELL))
    }

    /// The state of the invitations that the ring's producer has given.
    pub fn invitations(&self) -> &[AtomicU64; INVITATIONS] {
        // SAFETY: they are aligned, and fill the last cache line of the mapping, which lives longer than `self`.
        unsafe { &*self.0.add(RING_FILE_LEN - CELL).cast() }
    }

    #[inline]
    fn word(&self, word: Word) -> &AtomicU64 {
        let offset = match word {
            Word::Mark(cell) => cell % Self::CELLS * CELL,
            Word::Consumed => RING_LEN,
            Word::Dozing => RING_LEN + APART,
            Word::Starved => RING_LEN + 2 * APART,
        };
        // SAFETY: the offset is aligned and inside the mapping, which lives longer than `self`.
        unsafe { AtomicU64::from_ptr(self.0.add(offset).cast()) }
    }
}

impl Words for Ring<'_> {
    const CELLS: usize = RING_LEN / CELL;

    #[inline]
    fn load(&self, word: Word, order: Ordering) -> u64 {
        self.word(word).load(order)
    }

    #[inline]
    fn store(&self, word: Word, value: u64, order: Ordering) {
        self.word(word).store(value, order);
    }

    fn clear(&self, word: Word) -> bool {
        self.word(word).swap(0, Ordering::Relaxed) != 0
    }

    #[inline]
    fn full_fence(&self) {
        fence(Ordering::SeqCst);
    }
}

/// A sender's chunks, as either side maps them.
pub struct Chunks(MmapRaw);

impl Chunks {
    pub fn map(file: &OwnedFd) -> Result<Self> {
        shared_file::map(file, POOL_LEN).or_else(|_| shared_file::map(file, CHUNKS * CHUNK_LEN)).map(Self)
    }

    /// A peer whose own file has none would understand neither them nor invitations.
    #[inline]
    pub fn has_annexes(&self) -> bool {
        self.0.len() == POOL_LEN
    }

    /// Where a frame starts, if there is such a chunk and the frame lies in it.
    #[inline]
    pub fn locate(&self, chunk: u32, offset: usize, len: usize) -> Option<*mut u8> {
        let chunk = chunk as usize;
        (chunk < CHUNKS && len <= MAX_FRAME && offset <= CHUNK_LEN - len)
            .then(|| self.0.as_mut_ptr().wrapping_add(chunk * CHUNK_LEN + offset))
    }

    /// The word that takes an annex's ticket when it is given back, and where its bytes start, if there is such an
    /// annex and it holds that many.
    #[inline]
    pub fn annex(&self, index: u32, len: usize) -> Option<(&AtomicU32, *mut u8)> {
        let start = self.0.as_mut_ptr().wrapping_add((CHUNKS + index as usize) * CHUNK_LEN);
        // SAFETY: the word is aligned and inside the mapping, which lives as long as `self`.
        (self.has_annexes() && (index as usize) < ANNEXES && len <= CHUNK_LEN - APART)
            .then(|| unsafe { (AtomicU32::from_ptr(start.cast()), start.add(APART)) })
    }
}
