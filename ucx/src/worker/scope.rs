//! Operations on borrowed buffers that do not wait.
//!
//! A request that borrowed its buffer and waited when dropped would be unsound, since it can be forgotten.

use std::cell::RefCell;
use std::marker::PhantomData;

use slab::Slab;

use super::endpoint::Endpoint;
use super::operation::Operation;
use super::request::Request;
use crate::error::Result;
use crate::memory::RemoteKey;
use crate::protocol::Received;

/// Operations on borrowed buffers, all of which are locally complete when [`Scope::run`] returns.
#[derive(Debug)]
pub struct Scope<'buffers> {
    requests: RefCell<Slab<Request<Received>>>,
    /// Invariant, so that no buffer of a shorter life fits.
    buffers: PhantomData<&'buffers mut &'buffers ()>,
}

impl<'buffers> Scope<'buffers> {
    /// Runs `body`, and then waits for what it started. If it fails or panics, what can be cancelled is. The
    /// error is the first that no [`Pending`] has reported.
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
        let value = body(&scope)?;
        let requests = scope.requests.get_mut();
        // One at a time, so that after an error or a panic the scope still has the others.
        for index in 0..requests.capacity() {
            requests.try_remove(index).map(Request::wait).transpose()?;
        }
        Ok(value)
    }

    /// Starts a send or a receive.
    ///
    /// ```
    /// # use ucx::{Endpoint, Scope, Worker};
    /// fn swap(worker: &Worker, peer: &Endpoint, ours: &[u8], theirs: &mut [u8]) -> ucx::Result<usize> {
    ///     Scope::run(|scope| {
    ///         scope.start(peer.send_tagged(1, ours));
    ///         Ok(worker.receive_tagged(1, u64::MAX, theirs).wait()?.len)
    ///     })
    /// }
    /// ```
    pub fn start<T>(&self, operation: Operation<'_, 'buffers, T>) -> Pending<'_, T> {
        let output = operation.output;
        // SAFETY: the buffer outlives the scope, which waits for the request.
        let index = self.keep(unsafe { operation.start() });
        Pending { requests: &self.requests, index, output }
    }

    /// Starts a put.
    pub fn put(&self, peer: &Endpoint, key: &RemoteKey, offset: usize, source: &'buffers [u8]) -> Result<()> {
        // SAFETY: the source outlives the scope, which waits for the request.
        self.keep_access(unsafe { peer.start_put(key, offset, source.as_ptr(), source.len()) }?)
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
        self.keep_access(unsafe { peer.start_get(key, offset, into.as_mut_ptr(), into.len()) }?)
    }

    fn keep_access(&self, request: Request) -> Result<()> {
        if request.is_complete() {
            return request.wait();
        }
        self.keep(request);
        Ok(())
    }

    fn keep<T>(&self, request: Request<T>) -> usize {
        self.requests.borrow_mut().insert(request.giving(|received| received))
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        // There is something left only after an error or a panic, which says more than the outcomes would.
        let requests = self.requests.get_mut();
        requests.iter().for_each(|(_, request)| request.cancel());
        requests.drain().for_each(Request::abandon);
    }
}

/// An operation that a [`Scope`] has started. If this is dropped, the scope waits for it instead.
#[derive(Debug)]
pub struct Pending<'scope, T> {
    requests: &'scope RefCell<Slab<Request<Received>>>,
    index: usize,
    output: fn(Received) -> T,
}

impl<T> Pending<'_, T> {
    /// Makes progress once, and returns whether [`wait`](Self::wait) would return at once.
    pub fn test(&mut self) -> bool {
        self.requests.borrow_mut()[self.index].test().is_some()
    }

    /// See [`Request::cancel`].
    pub fn cancel(&self) {
        self.requests.borrow()[self.index].cancel();
    }

    /// Waits for the outcome.
    pub fn wait(self) -> Result<T> {
        let request = self.requests.borrow_mut().remove(self.index);
        request.wait().map(self.output)
    }
}
