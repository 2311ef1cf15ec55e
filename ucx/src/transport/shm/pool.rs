//! A sender's chunks, as the sender hands them out: to long frames, and to the program for its drafts.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use super::annex::Annexes;
use super::cache_lines::claim_all;
use super::layout::{CHUNK_LEN, CHUNKS, Chunks, MAX_FRAME, MAX_INLINE, POOL_LEN};
use crate::error::Result;
use crate::memory::RawBytes;
use crate::sys::shared_file;

/// Where a draft starts in its chunk. The head and the header of its frame go before it.
pub const DRAFT_OFFSET: usize = 512;
/// Drafts must leave chunks for the frames that have to be copied.
const MAX_LENT: usize = CHUNKS / 2;

#[derive(Clone, Copy, Default)]
struct Use {
    in_flight: bool,
    lent: bool,
    /// Lent, no longer written, and not sent yet.
    sealed: bool,
}

pub struct Pool {
    pub chunks: Chunks,
    pub annexes: Annexes,
    /// A stack, so that few pages are ever touched.
    free: Vec<u32>,
    uses: [Use; CHUNKS],
    lent: usize,
    file: OwnedFd,
}

impl Pool {
    pub fn create() -> Result<Self> {
        let file = shared_file::create("ucx-pool", POOL_LEN)?;
        let (chunks, free) = (Chunks::map(&file)?, (0..CHUNKS as u32).rev().collect());
        Ok(Self { chunks, annexes: Annexes::default(), free, uses: [Use::default(); CHUNKS], lent: 0, file })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    pub fn is_empty(&self) -> bool {
        self.free.is_empty()
    }

    pub fn next_free(&self) -> Option<u32> {
        self.free.last().copied()
    }

    /// Claims the lines that the next frame will take, if it is like the last.
    pub fn claim_next(&self, offset: usize, len: usize) {
        if let Some(start) = self.next_free().and_then(|chunk| self.chunks.locate(chunk, offset, len)) {
            // SAFETY: `locate` has checked the range.
            claim_all(unsafe { RawBytes::new(start, len) });
        }
    }

    /// The chunk of the sealed draft that starts there, if there is one.
    pub fn sealed_at(&self, start: *const u8) -> Option<u32> {
        self.draft_at(start).filter(|&chunk| self.uses[chunk].sealed).map(|chunk| chunk as u32)
    }

    /// A frame has gone in the chunk that `next_free` or `sealed_at` gave.
    pub fn sent(&mut self, chunk: u32) {
        let used = &mut self.uses[chunk as usize];
        (used.in_flight, used.sealed) = (true, false);
        if !used.lent {
            self.free.pop();
        }
    }

    /// The peer is done with the frame.
    pub fn landed(&mut self, chunk: u32) {
        let used = &mut self.uses[chunk as usize];
        used.in_flight = false;
        if !used.lent {
            self.free.push(chunk);
        }
    }

    pub fn lend(&mut self, len: usize) -> Option<NonNull<u8>> {
        if !(MAX_INLINE..=MAX_FRAME - DRAFT_OFFSET).contains(&len) || self.lent == MAX_LENT {
            return None;
        }
        let chunk = self.free.pop()?;
        (self.uses[chunk as usize].lent, self.lent) = (true, self.lent + 1);
        NonNull::new(self.chunks.locate(chunk, DRAFT_OFFSET, len)?)
    }

    pub fn seal(&mut self, draft: NonNull<u8>) {
        self.uses[self.draft_at(draft.as_ptr()).expect("it was lent")].sealed = true;
    }

    pub fn take_back(&mut self, draft: NonNull<u8>) {
        let chunk = self.draft_at(draft.as_ptr()).expect("it was lent");
        let used = &mut self.uses[chunk];
        (used.lent, used.sealed, self.lent) = (false, false, self.lent - 1);
        if !used.in_flight {
            self.free.push(chunk as u32);
        }
    }

    fn draft_at(&self, start: *const u8) -> Option<usize> {
        let offset = start.addr().wrapping_sub(self.chunks.locate(0, DRAFT_OFFSET, 0)?.addr());
        (offset < CHUNKS * CHUNK_LEN && offset.is_multiple_of(CHUNK_LEN)).then_some(offset / CHUNK_LEN)
    }
}
