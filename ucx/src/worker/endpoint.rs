//! One end of a connection: its state, and the ways to close it.

use std::fmt;
use std::sync::Arc;

use super::handle::Worker;
use super::request::Request;
use super::shared::Shared;
use crate::error::{Error, Result};
use crate::protocol::PeerId;

/// One end of a connection between two workers. Clones refer to the same end.
///
/// The other end is the endpoint that [`Client::accept`](crate::Client::accept) returned, or for the *n*-th
/// [`connect`](Worker::connect) to a worker, that worker's *n*-th `connect` back. Only a stream needs the other
/// end to exist.
///
/// Dropping the last clone closes this end in the background, after all that has been started on it.
pub struct Endpoint {
    worker: Worker,
    /// The worker's. A short send is mostly a chain of loads, and this saves one.
    shared: Arc<Shared>,
    peer: PeerId,
    /// The engine has stopped counting it.
    closed: bool,
}

impl Endpoint {
    /// The engine has counted it already.
    pub(super) fn new(worker: Worker, peer: PeerId) -> Self {
        Self { shared: worker.shared_handle(), worker, peer, closed: false }
    }

    pub(super) fn retain(worker: &Worker, peer: PeerId) -> Self {
        worker.shared().engine.lock().retain(peer);
        Self::new(worker.clone(), peer)
    }

    #[inline]
    pub(super) fn worker(&self) -> &Worker {
        &self.worker
    }

    #[inline]
    pub(super) fn shared(&self) -> &Shared {
        &self.shared
    }

    #[inline]
    pub(super) fn peer(&self) -> PeerId {
        self.peer
    }

    /// The error that ended the connection, if the worker has seen one.
    pub fn status(&self) -> Result<()> {
        self.worker.shared().engine.lock().status(self.peer)
    }

    /// Has `callback` run once, where a handler would, when the connection fails or if it has. On a connection
    /// made through a listener it also runs when the other end closes, with [`Error::Closed`].
    ///
    /// It replaces an earlier callback, and goes with the last clone of the endpoint. If the connection has
    /// not been made yet, this makes it.
    pub fn on_error(&self, callback: impl FnOnce(Error) + Send + 'static) {
        drop(
            self.worker.shared().intervene(|engine| engine.set_callback(self.peer, Box::new(callback), true)),
        );
    }

    /// Like [`on_error`](Self::on_error), but leaves the connection to be made at its first use.
    #[doc(hidden)]
    pub fn on_error_once_used(&self, callback: impl FnOnce(Error) + Send + 'static) {
        drop(
            self.worker
                .shared()
                .intervene(|engine| engine.set_callback(self.peer, Box::new(callback), false)),
        );
    }

    /// Waits until every access is complete and the peer has every message, and drops this endpoint. A send by
    /// rendezvous is waited for until a receive has taken it.
    pub fn close(self) -> Result<()> {
        self.start_close().wait()
    }

    /// Starts a [`close`](Self::close).
    pub fn start_close(mut self) -> Request {
        self.closed = true;
        let (started, _callback) = self.worker.shared().start_flush(|engine| engine.close(self.peer));
        Request::two_sided(&self.worker, started.into(), drop)
    }

    /// Ends the connection at once, for all clones and whatever the peer does. What is under way fails with
    /// [`Error::Closed`], and its buffers are free on return. To the other end the connection has failed.
    pub fn close_by_force(self) {
        drop(self.worker.shared().intervene(|engine| engine.close_by_force(self.peer)));
    }
}

impl Clone for Endpoint {
    fn clone(&self) -> Self {
        Self::retain(&self.worker, self.peer)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if !self.closed {
            drop(self.worker.shared().release(|engine| engine.release_endpoint(self.peer)));
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Endpoint({} of {:?})", self.peer, self.worker)
    }
}
