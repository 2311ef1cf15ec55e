//! The memory that collectives work on.

use super::operator::Operator;
use crate::error::{Error, Result};

/// Memory that a collective reads or writes, and that stays valid until it is complete.
#[derive(Clone, Copy)]
pub struct Block {
    pub(super) start: *mut u8,
    pub(super) len: usize,
}

// SAFETY: a block belongs to its collective, which one thread at a time moves on.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub const EMPTY: Self = Self { start: std::ptr::dangling_mut(), len: 0 };

    /// # Safety
    /// The memory must stay readable as long as the block is used, and writable if it is used as a target.
    #[inline]
    pub unsafe fn new(start: *const u8, len: usize) -> Self {
        if len == 0 { Self::EMPTY } else { Self { start: start.cast_mut(), len } }
    }

    #[inline]
    pub fn distance_if_overlapping(self, other: Self) -> Option<usize> {
        Some(self.start.addr().abs_diff(other.start.addr()))
            .filter(|&distance| distance < self.len.min(other.len))
    }

    pub fn overlaps(self, other: Self) -> bool {
        let [(start, end), (other_start, other_end)] =
            [self, other].map(|block| (block.start.addr(), block.start.addr() + block.len));
        start < other_end && other_start < end
    }

    /// Where `inner` starts, if it lies within this block.
    #[inline]
    pub(super) fn offset_of(self, inner: Self) -> Option<usize> {
        let offset = inner.start.addr().checked_sub(self.start.addr())?;
        (offset <= self.len.checked_sub(inner.len)?).then_some(offset)
    }

    /// Consecutive parts of these lengths.
    #[inline]
    pub fn parts(self, lens: &[usize]) -> impl Iterator<Item = Self> {
        lens.iter().scan(0, move |end, &len| Some(self.part(std::mem::replace(end, *end + len), len)))
    }

    /// Consecutive parts of `len` bytes. The last may be shorter.
    pub(super) fn pieces(self, len: usize) -> impl Iterator<Item = Self> {
        (0..self.len).step_by(len).map(move |offset| self.part(offset, len.min(self.len - offset)))
    }

    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset);
        Self { start: self.start.wrapping_add(offset), len }
    }

    /// The block at `index`, among blocks of `len` bytes.
    pub(super) fn nth(self, index: usize, len: usize) -> Self {
        self.part(index * len, len)
    }

    #[inline(always)]
    pub fn copy_from(self, source: Self) {
        assert_eq!(self.len, source.len);
        if self.start != source.start {
            // SAFETY: both blocks are valid for this length.
            unsafe { ucx::internal::copy(source.start, self.start, self.len) };
        }
    }

    pub(super) fn to_vec(self) -> Vec<u8> {
        let mut copy = Vec::with_capacity(self.len);
        Self { start: copy.as_mut_ptr(), len: self.len }.copy_from(self);
        // SAFETY: the copy has initialised that many bytes.
        unsafe { copy.set_len(self.len) };
        copy
    }

    #[inline]
    pub(super) fn combine_with(self, right: Self, operator: &(impl Operator + ?Sized)) {
        assert_eq!(self.len, right.len);
        if self.len > 0 {
            // SAFETY: both blocks are valid for this length, and whoever started the reduction vouches for it.
            unsafe { operator.combine(self.start, right.start, self.len / operator.element_size()) };
        }
    }
}

/// Elements of a block that start `step` bytes apart.
#[derive(Clone, Copy)]
pub struct Row {
    pub block: Block,
    pub element_size: usize,
    pub step: usize,
}

impl Row {
    /// Copies `count` elements, from the one at `from` in `source` to the one at `to` here.
    pub fn copy_from(self, to: usize, source: Self, from: usize, count: usize) {
        let Some(last) = count.checked_sub(1) else { return };
        let span =
            |row: Self, first| row.block.part(first * row.step, last * row.step + self.element_size).start;
        let (source, target) =
            ((span(source, from).cast_const(), source.step as isize), (span(self, to), self.step as isize));
        // SAFETY: `part` has checked that the elements lie in the blocks.
        unsafe { ucx::internal::copy_pieces(source, target, self.element_size, count) };
    }
}

/// Private memory, aligned for any element.
pub struct Scratch {
    memory: Vec<u128>,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Result<Self> {
        let mut memory = Vec::new();
        memory.try_reserve_exact(len.div_ceil(size_of::<u128>())).map_err(|_| {
            Error::OutOfMemory(format!("there is no memory for a copy of {len} bytes; pass less at a time"))
        })?;
        Ok(Self { memory, len })
    }

    /// Valid as long as `self`. It must be written before it is read.
    pub fn block(&mut self) -> Block {
        Block { start: self.memory.as_mut_ptr().cast(), len: self.len }
    }
}
