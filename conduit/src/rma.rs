//! Put, get and atomics on a segment: a load or store for a neighbour, and otherwise a `ucx` operation.
//!
//! Every atomic is applied by a CPU, whoever issues it, so all atomics on a word are coherent.

use ucx::internal::copy;
use ucx::{Atomic, Endpoint, RemoteKey, Request, Word};

use crate::Rank;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::segment::Segment;

impl Segment {
    /// Writes to a rank's part. On return `source` may be reused; a quiet waits for its arrival.
    #[inline]
    pub fn put(&self, rank: Rank, offset: usize, source: &[u8]) -> Result<()> {
        // SAFETY: the source is borrowed until the event is complete.
        unsafe { self.start_put(rank, offset, source.as_ptr(), source.len()) }?.wait()
    }

    /// Reads a rank's part.
    #[inline]
    pub fn get(&self, rank: Rank, offset: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: the buffer is borrowed until the event is complete.
        unsafe { self.start_get(rank, offset, into.as_mut_ptr(), into.len()) }?.wait()
    }

    /// Applies an atomic operation to an aligned word, and returns what the word held before.
    #[inline]
    pub fn fetch<W: Word>(&self, rank: Rank, offset: usize, atomic: Atomic<W>) -> Result<W> {
        let mut before = W::default();
        // SAFETY: `before` outlives the event.
        unsafe { self.start_atomic(rank, offset, atomic, &raw mut before) }?.wait()?;
        Ok(before)
    }

    /// Applies an atomic operation to an aligned word. A quiet waits for it to take effect.
    #[inline]
    pub fn post<W: Word>(&self, rank: Rank, offset: usize, atomic: Atomic<W>) -> Result<()> {
        // SAFETY: there is no local buffer.
        unsafe { self.start_atomic(rank, offset, atomic, std::ptr::null_mut()) }?.wait()
    }

    /// Starts a put.
    ///
    /// # Safety
    /// `source` must stay readable for `len` bytes until the event, or a later quiet, has completed.
    #[inline]
    pub unsafe fn start_put(
        &self,
        rank: Rank,
        offset: usize,
        source: *const u8,
        len: usize,
    ) -> Result<Event> {
        // SAFETY: the caller's promise covers the source, and `start` checks the target.
        unsafe {
            let mapped = |target| copy(source, target, len);
            self.start(rank, offset, len, 1, mapped, |peer, key| peer.start_put(key, offset, source, len))
        }
    }

    /// Starts a get.
    ///
    /// # Safety
    /// `into` must stay writable for `len` bytes, and otherwise unused, until the event or a later quiet
    /// has completed.
    #[inline]
    pub unsafe fn start_get(&self, rank: Rank, offset: usize, into: *mut u8, len: usize) -> Result<Event> {
        // SAFETY: the caller's promise covers the buffer, and `start` checks the source.
        unsafe {
            let mapped = |source: *mut u8| copy(source, into, len);
            self.start(rank, offset, len, 1, mapped, |peer, key| peer.start_get(key, offset, into, len))
        }
    }

    /// Starts an atomic operation that stores the word's old value in `before`, unless that is null.
    ///
    /// # Safety
    /// `before` must stay writable, and otherwise unused, until the event or a later quiet has completed.
    #[inline]
    pub unsafe fn start_atomic<W: Word>(
        &self,
        rank: Rank,
        offset: usize,
        atomic: Atomic<W>,
        before: *mut W,
    ) -> Result<Event> {
        let width = size_of::<W>();
        // SAFETY: the caller's promise covers `before`, and `start` checks the word.
        unsafe {
            let mapped = |word: *mut u8| match atomic.apply(word.cast()) {
                value if !before.is_null() => before.write_unaligned(value),
                _ => {}
            };
            self.start(rank, offset, width, width, mapped, |peer, key| {
                peer.start_atomic(key, offset, atomic, before)
            })
        }
    }

    /// Calls `mapped` with a checked address if there is one, and otherwise `remote`, which checks itself.
    #[inline]
    fn start(
        &self,
        rank: Rank,
        offset: usize,
        len: usize,
        alignment: usize,
        mapped: impl FnOnce(*mut u8),
        remote: impl FnOnce(&Endpoint, &RemoteKey) -> ucx::Result<Request>,
    ) -> Result<Event> {
        match self.locate(rank, offset, len)? {
            Some(address) if address.addr().is_multiple_of(alignment) => mapped(address),
            Some(_) => {
                let text =
                    format!("at rank {rank}, the word at offset {offset} is not aligned to its {len} bytes");
                return Err(Error::Invalid(text));
            }
            None => {
                return Event::new(&self.ranks, rank, remote(self.ranks.endpoint(rank)?, self.key(rank)?));
            }
        }
        Ok(Event::COMPLETE)
    }

    /// Where `len` bytes at `offset` of a rank's part are in this process, if that part is mapped.
    #[inline]
    pub fn locate(&self, rank: Rank, offset: usize, len: usize) -> Result<Option<*mut u8>> {
        let end = offset.saturating_add(len);
        if end > self.smallest_size() && end > self.size_at(rank)? {
            return Err(Error::Invalid(format!(
                "at rank {rank}, {len} bytes at offset {offset} do not fit in a segment of {} bytes",
                self.size_at(rank)?
            )));
        }
        Ok(self.map(rank)?.map(|start| start.as_ptr().wrapping_add(offset)))
    }
}
