//! Operations that own their buffers.

use super::endpoint::Endpoint;
use super::operation::Operation;
use super::request::Request;
use crate::error::Result;
use crate::memory::RemoteKey;

/// An operation that owns its buffer, and gives it back together with a `T`. Dropping it waits, after
/// cancelling it if it is a receive.
#[must_use = "dropping a transfer waits for it"]
pub struct Transfer<T = ()> {
    buffer: Vec<u8>,
    /// Present until the transfer has been waited for.
    request: Option<Request<T>>,
    is_receive: bool,
}

impl Transfer {
    /// Starts to put all of `buffer`.
    pub fn put(peer: &Endpoint, key: &RemoteKey, offset: usize, buffer: Vec<u8>) -> Result<Self> {
        // SAFETY: the buffer is freed only after a wait. Forgetting the transfer leaks it.
        let request = unsafe { peer.start_put(key, offset, buffer.as_ptr(), buffer.len()) }?;
        Ok(Self { buffer, request: Some(request), is_receive: false })
    }

    /// Starts to fill all of `buffer`.
    pub fn get(peer: &Endpoint, key: &RemoteKey, offset: usize, mut buffer: Vec<u8>) -> Result<Self> {
        // SAFETY: the buffer is read or freed only after a wait. Forgetting the transfer leaks it.
        let request = unsafe { peer.start_get(key, offset, buffer.as_mut_ptr(), buffer.len()) }?;
        Ok(Self { buffer, request: Some(request), is_receive: false })
    }
}

impl<T> Transfer<T> {
    /// Starts the send or receive that `describe` makes of the buffer.
    ///
    /// ```
    /// # use ucx::{Transfer, Worker};
    /// fn next_message(worker: &Worker) -> ucx::Result<Vec<u8>> {
    ///     let transfer = Transfer::start(vec![0; 4096], |buffer| worker.receive_tagged(0, 0, buffer));
    ///     let (mut buffer, received) = transfer.wait();
    ///     buffer.truncate(received?.len);
    ///     Ok(buffer)
    /// }
    /// ```
    pub fn start<'worker>(
        mut buffer: Vec<u8>,
        describe: impl for<'buffer> FnOnce(&'buffer mut [u8]) -> Operation<'worker, 'buffer, T>,
    ) -> Self {
        let operation = describe(&mut buffer);
        let is_receive = operation.is_receive();
        // SAFETY: the buffer is used or freed only after a wait. Forgetting the transfer leaks it.
        let request = Some(unsafe { operation.start() });
        Self { buffer, request, is_receive }
    }

    /// Makes progress once, and returns whether [`wait`](Self::wait) would return at once.
    pub fn test(&mut self) -> bool {
        self.request.as_mut().is_none_or(|request| request.test().is_some())
    }

    /// See [`Request::cancel`].
    pub fn cancel(&self) {
        self.request.as_ref().map(Request::cancel);
    }

    /// Waits for local completion. The buffer comes back whatever the outcome.
    pub fn wait(mut self) -> (Vec<u8>, Result<T>) {
        let outcome = self.request.take().expect("it is taken only here and in `drop`").wait();
        (std::mem::take(&mut self.buffer), outcome)
    }
}

impl<T> Drop for Transfer<T> {
    fn drop(&mut self) {
        match self.request.take() {
            Some(request) if self.is_receive || std::thread::panicking() || request.is_inherited() => {
                request.abandon()
            }
            // The owner has given up the outcome along with the buffer.
            request => _ = request.map(Request::wait),
        }
    }
}

impl<T> std::fmt::Debug for Transfer<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The contents may be arriving.
        write!(out, "Transfer({} bytes)", self.buffer.len())
    }
}
