//! Safe puts and gets that do not wait: with borrowed buffers inside a scope, or with owned ones.
//!
//! A request that borrowed its buffer and waited when dropped would be unsound, since it can be forgotten.

use std::cell::RefCell;
use std::marker::PhantomData;

use super::endpoint::Endpoint;
use super::request::Request;
use crate::error::Result;
use crate::memory::RemoteKey;

/// Transfers with borrowed buffers, all of which are locally complete when [`Scope::run`] returns.
#[derive(Debug)]
pub struct Scope<'buffers> {
    requests: RefCell<Vec<Request>>,
    /// Invariant, so that no buffer of a shorter life fits.
    buffers: PhantomData<&'buffers mut &'buffers ()>,
}

impl<'buffers> Scope<'buffers> {
    /// Runs `body`, and then waits for what it started, even if it fails or panics. The error is the first.
    ///
    /// ```
    /// # use ucx::{Endpoint, RemoteKey, Scope};
    /// fn read_both(peer: &Endpoint, key: &RemoteKey, a: &mut [u8], b: &mut [u8]) -> ucx::Result<()> {
    ///     Scope::run(|scope| {
    ///         scope.get(peer, key, 0, a)?;
    ///         scope.get(peer, key, 4096, b)
    ///     })
    /// }
    /// ```
    ///
    /// A buffer must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # use ucx::{Endpoint, RemoteKey, Scope};
    /// fn too_short(peer: &Endpoint, key: &RemoteKey) -> ucx::Result<()> {
    ///     Scope::run(|scope| {
    ///         let mut local = [0; 8];
    ///         scope.get(peer, key, 0, &mut local)
    ///     })
    /// }
    /// ```
    pub fn run<T>(body: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let mut scope = Self { requests: RefCell::default(), buffers: PhantomData };
        let value = body(&scope);
        let drained = scope.drain();
        value.and_then(|value| drained.map(|()| value))
    }

    /// Starts a put.
    pub fn put(&self, peer: &Endpoint, key: &RemoteKey, offset: usize, source: &'buffers [u8]) -> Result<()> {
        // SAFETY: the source outlives the scope, which waits for the request.
        self.keep(unsafe { peer.start_put(key, offset, source.as_ptr(), source.len()) }?)
    }

    /// Starts a get.
    pub fn get(
        &self,
        peer: &Endpoint,
        key: &RemoteKey,
        offset: usize,
        into: &'buffers mut [u8],
    ) -> Result<()> {
        // SAFETY: the buffer is borrowed beyond the scope, which waits for the request.
        self.keep(unsafe { peer.start_get(key, offset, into.as_mut_ptr(), into.len()) }?)
    }

    fn keep(&self, request: Request) -> Result<()> {
        if request.is_complete() {
            return request.wait();
        }
        self.requests.borrow_mut().push(request);
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        let mut first = Ok(());
        for request in self.requests.get_mut().drain(..) {
            first = first.and(request.wait());
        }
        first
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        // There is something left only during a panic, which says more than the outcome would.
        let _ = self.drain();
    }
}

/// A put or get that owns its buffer. Dropping it waits.
#[must_use = "dropping a transfer waits for it"]
pub struct Transfer {
    buffer: Vec<u8>,
    /// Present until the transfer has been waited for.
    request: Option<Request>,
}

impl Transfer {
    /// Starts to put all of `buffer`.
    pub fn put(peer: &Endpoint, key: &RemoteKey, offset: usize, buffer: Vec<u8>) -> Result<Self> {
        // SAFETY: the buffer is freed only after a wait. Forgetting the transfer leaks it.
        let request = unsafe { peer.start_put(key, offset, buffer.as_ptr(), buffer.len()) }?;
        Ok(Self { buffer, request: Some(request) })
    }

    /// Starts to fill all of `buffer`.
    pub fn get(peer: &Endpoint, key: &RemoteKey, offset: usize, mut buffer: Vec<u8>) -> Result<Self> {
        // SAFETY: the buffer is read or freed only after a wait. Forgetting the transfer leaks it.
        let request = unsafe { peer.start_get(key, offset, buffer.as_mut_ptr(), buffer.len()) }?;
        Ok(Self { buffer, request: Some(request) })
    }

    /// Makes progress once, and returns whether [`wait`](Self::wait) would return at once.
    pub fn test(&mut self) -> bool {
        self.request.as_mut().is_none_or(|request| request.test().is_some())
    }

    /// Waits for local completion, and returns the buffer.
    pub fn wait(mut self) -> Result<Vec<u8>> {
        self.request.take().map_or(Ok(()), Request::wait).map(|()| std::mem::take(&mut self.buffer))
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        // The owner has given up the outcome along with the buffer.
        let _ = self.request.take().map(Request::wait);
    }
}

impl std::fmt::Debug for Transfer {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The contents may be arriving.
        write!(out, "Transfer({} bytes)", self.buffer.len())
    }
}
