//! Puts, gets, atomics and flushes on one endpoint.

use super::endpoint::Endpoint;
use super::request::{Request, finish};
use crate::error::Result;
use crate::memory::{Access, Action, Atomic, Buffer, RemoteKey, Word};
use crate::protocol::{Extent, Started};

/// Offsets count from the start of the region that the key names, and are checked before anything is sent.
impl Endpoint {
    /// Writes to the peer's memory. On return `source` may be reused; a flush waits for its arrival.
    #[inline]
    pub fn put(&self, key: &RemoteKey, offset: usize, source: &[u8]) -> Result<()> {
        // SAFETY: the source is only read, and is borrowed until the operation has finished.
        finish(self.worker(), unsafe {
            self.start(Action::Put, key, offset, source.as_ptr().cast_mut(), source.len())
        }?)
    }

    /// Reads the peer's memory.
    #[inline]
    pub fn get(&self, key: &RemoteKey, offset: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: the buffer is borrowed until the operation has finished.
        finish(self.worker(), unsafe { self.start(Action::Get, key, offset, into.as_mut_ptr(), into.len()) }?)
    }

    /// Applies an atomic operation to an aligned word, and returns what the word held before.
    #[inline]
    pub fn fetch<W: Word>(&self, key: &RemoteKey, offset: usize, atomic: Atomic<W>) -> Result<W> {
        let (action, mut before) = (Action::Atomic(atomic.into()), W::default());
        // SAFETY: `before` outlives the operation.
        finish(self.worker(), unsafe {
            self.start(action, key, offset, (&raw mut before).cast(), size_of::<W>())
        }?)?;
        Ok(before)
    }

    /// Applies an atomic operation to an aligned word. A flush waits for it to take effect.
    #[inline]
    pub fn post<W: Word>(&self, key: &RemoteKey, offset: usize, atomic: Atomic<W>) -> Result<()> {
        let action = Action::Atomic(atomic.into());
        // SAFETY: there is no local buffer.
        finish(self.worker(), unsafe {
            self.start(action, key, offset, std::ptr::null_mut(), size_of::<W>())
        }?)
    }

    /// Starts a put from host memory. The request completes when the source may be reused.
    ///
    /// # Safety
    /// `source` must stay readable for `len` bytes until the request, or a later flush, has completed.
    #[inline]
    pub unsafe fn start_put(
        &self,
        key: &RemoteKey,
        offset: usize,
        source: *const u8,
        len: usize,
    ) -> Result<Request> {
        // SAFETY: the caller's promise.
        Ok(Request::one_sided(self.worker(), unsafe {
            self.start(Action::Put, key, offset, source.cast_mut(), len)
        }?))
    }

    /// Starts a get into host memory.
    ///
    /// # Safety
    /// `into` must stay writable for `len` bytes, and otherwise unused, until the request or a later flush
    /// has completed.
    #[inline]
    pub unsafe fn start_get(
        &self,
        key: &RemoteKey,
        offset: usize,
        into: *mut u8,
        len: usize,
    ) -> Result<Request> {
        // SAFETY: the caller's promise.
        Ok(Request::one_sided(self.worker(), unsafe { self.start(Action::Get, key, offset, into, len) }?))
    }

    /// Like [`start_put`](Self::start_put), from memory of any kind. A GPU must have finished writing it.
    ///
    /// # Safety
    /// As for `start_put`.
    #[inline]
    pub unsafe fn start_put_from(&self, key: &RemoteKey, offset: usize, source: Buffer) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.start_with(Action::Put, key, offset, source) }
    }

    /// Like [`start_get`](Self::start_get), into memory of any kind. A GPU must have finished using it.
    ///
    /// # Safety
    /// As for `start_get`.
    #[inline]
    pub unsafe fn start_get_into(&self, key: &RemoteKey, offset: usize, into: Buffer) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.start_with(Action::Get, key, offset, into) }
    }

    /// # Safety
    /// The buffer must stay valid until the operation has completed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn start_with(
        &self,
        action: Action,
        key: &RemoteKey,
        offset: usize,
        Buffer(local): Buffer,
    ) -> Result<Request> {
        let started = if local.gpu.is_none() {
            // SAFETY: the caller's promise.
            unsafe { self.start(action, key, offset, local.start, local.len) }?
        } else {
            key.locate(offset as u64, local.len, 1)?;
            self.worker()
                .shared()
                .start(|engine| engine.gpu_access(self.peer(), action, local, key, offset as u64))?
        };
        Ok(Request::one_sided(self.worker(), started))
    }

    /// Starts an atomic operation that stores the word's old value in `before`, unless that is null.
    ///
    /// # Safety
    /// `before` must stay writable, and otherwise unused, until the request or a later flush has completed.
    #[inline]
    pub unsafe fn start_atomic<W: Word>(
        &self,
        key: &RemoteKey,
        offset: usize,
        atomic: Atomic<W>,
        before: *mut W,
    ) -> Result<Request> {
        // SAFETY: the caller's promise.
        let started =
            unsafe { self.start(Action::Atomic(atomic.into()), key, offset, before.cast(), size_of::<W>()) }?;
        Ok(Request::one_sided(self.worker(), started))
    }

    /// # Safety
    /// `local` must stay valid for `len` bytes until the operation has completed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn start(
        &self,
        action: Action,
        key: &RemoteKey,
        offset: usize,
        local: *mut u8,
        len: usize,
    ) -> Result<Started> {
        let access = Access { action, local, len, region: key.region(), offset: offset as u64 };
        key.locate(access.offset, len, access.alignment())?;
        self.worker().shared().start(
            #[inline(always)]
            |engine| match access.is_write() && engine.try_write(self.peer(), &access, key) {
                true => Ok(None),
                false => engine.access(self.peer(), access, key),
            },
        )
    }

    /// Like [`Worker::flush`](crate::Worker::flush), for this endpoint alone.
    pub fn flush(&self) -> Result<()> {
        finish(self.worker(), self.confirm()?)
    }

    /// Starts a [`flush`](Self::flush).
    pub fn start_flush(&self) -> Result<Request> {
        Ok(Request::one_sided(self.worker(), self.confirm()?))
    }

    fn confirm(&self) -> Result<Started> {
        self.worker().shared().start_flush(|engine| engine.flush_peer(self.peer(), Extent::Accesses))
    }
}
