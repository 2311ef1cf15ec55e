//! Collectives, in two forms: [`algorithms`] pass messages, and a [`Board`] serves a team of neighbours.

pub mod algorithms;
mod board;
mod post;

pub use board::{Board, SMALL};
pub use post::{Members, Post, PostOffice};

/// How to combine two arrays, element by element.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    /// The size of an element in bytes.
    pub element_size: usize,
    /// Replaces each of `count` elements of `left` by its combination with that of `right`. The operation
    /// must be associative. The arrays do not overlap, and are aligned as the caller's are, up to 16 bytes.
    pub combine: unsafe extern "C" fn(left: *mut u8, right: *const u8, count: usize),
}

/// Memory that a collective reads or writes, and that stays valid until it returns.
#[derive(Clone, Copy)]
pub struct Block {
    start: *mut u8,
    len: usize,
}

impl Block {
    pub const EMPTY: Self = Self { start: std::ptr::dangling_mut(), len: 0 };

    /// # Safety
    /// The memory must stay readable as long as the block is used, and writable if it is used as a target.
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len }
    }

    pub fn distance_if_overlapping(self, other: Self) -> Option<usize> {
        Some(self.start.addr().abs_diff(other.start.addr()))
            .filter(|&distance| distance < self.len.min(other.len))
    }

    fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset);
        Self { start: self.start.wrapping_add(offset), len }
    }

    /// The block at `index`, among blocks of `len` bytes.
    fn nth(self, index: usize, len: usize) -> Self {
        self.part(index * len, len)
    }

    fn copy_from(self, source: Self) {
        assert_eq!(self.len, source.len);
        if self.start != source.start {
            // SAFETY: both blocks are valid for this length.
            unsafe { ucx::internal::copy(source.start, self.start, self.len) };
        }
    }

    fn combine_with(self, right: Self, reduction: Reduction) {
        assert_eq!(self.len, right.len);
        // SAFETY: both blocks are valid for this length, and whoever started the reduction vouches for it.
        unsafe { (reduction.combine)(self.start, right.start, self.len / reduction.element_size) };
    }
}

/// Private memory, aligned for any element.
struct Scratch(Vec<u128>);

impl Scratch {
    fn new(len: usize) -> Self {
        Self(Vec::with_capacity(len.div_ceil(size_of::<u128>())))
    }

    /// Valid as long as `self`. It must be written before it is read.
    fn block(&mut self, len: usize) -> Block {
        Block { start: self.0.as_mut_ptr().cast(), len: self.0.capacity() * size_of::<u128>() }.part(0, len)
    }
}
