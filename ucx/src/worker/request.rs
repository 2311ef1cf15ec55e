//! Operations that may still be under way.

use std::fmt;
use std::mem::ManuallyDrop;

use super::handle::Worker;
use super::handlers;
use super::tether::Tether;
use super::wait::Patience;
use crate::error::{Error, Result};
use crate::protocol::{Begun, Class, Received, RequestId, Started};
use crate::transport::Effort;

/// An operation that has started, and gives a `T` when it is complete.
///
/// Waiting for a send, a receive or a close runs handlers, and so does testing one. Doing so for a put, a
/// get, an atomic or a flush does not.
///
/// Dropping the request does not cancel it. The next flush then reports the failure of an access or a send.
#[must_use = "wait for the request, or drop it and flush"]
pub struct Request<T = ()> {
    state: State,
    runs_handlers: bool,
    output: fn(Received) -> T,
}

enum State {
    Pending(Tether, RequestId),
    Done(Received),
    Failed(Box<Error>),
}

const TAKEN: State = State::Done(Received::NOTHING);

impl Request {
    #[inline]
    pub(super) fn one_sided(worker: &Worker, started: Started) -> Self {
        let state = started.map_or(TAKEN, |id| State::Pending(Tether::new(worker), id));
        Self { state, runs_handlers: false, output: drop }
    }
}

impl<T> Request<T> {
    #[inline(always)]
    pub(super) fn two_sided(worker: &Worker, begun: Begun, output: fn(Received) -> T) -> Self {
        let state = match begun {
            Begun::Done(received) => State::Done(received),
            Begun::Failed(error) => State::Failed(error),
            Begun::Pending(id) => State::Pending(Tether::new(worker), id),
        };
        Self { state, runs_handlers: true, output }
    }

    #[inline(always)]
    fn into_state(self) -> State {
        std::mem::replace(&mut ManuallyDrop::new(self).state, TAKEN)
    }

    /// Leaves the operation to whoever will watch it.
    pub(super) fn into_begun(self) -> Begun {
        match self.into_state() {
            State::Pending(_, id) => Begun::Pending(id),
            State::Done(received) => Begun::Done(received),
            State::Failed(error) => Begun::Failed(error),
        }
    }

    /// The same operation with another output.
    pub(super) fn giving<U>(self, output: fn(Received) -> U) -> Request<U> {
        Request { runs_handlers: self.runs_handlers, state: self.into_state(), output }
    }

    /// Whether the operation was complete when it was started, or last checked or tested.
    #[inline]
    pub fn is_complete(&self) -> bool {
        !matches!(self.state, State::Pending(..))
    }

    /// The outcome, if there is one. It makes no progress, for a caller that has many requests.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn check(&mut self) -> Option<Result<T>> {
        if let State::Pending(worker, id) = &self.state {
            self.state = match worker.shared().take(*id) {
                Begun::Done(received) => State::Done(received),
                Begun::Failed(error) => State::Failed(error),
                Begun::Pending(_) => return None,
            };
        }
        match &self.state {
            State::Done(received) => Some(Ok((self.output)(*received))),
            State::Failed(error) => Some(Err(Error::clone(error))),
            State::Pending(..) => None,
        }
    }

    /// Makes progress once, and returns the outcome if there is one.
    #[inline]
    pub fn test(&mut self) -> Option<Result<T>> {
        if let State::Pending(worker, _) = &self.state {
            worker.driver(self.runs_handlers).poll(Effort::Quick);
        }
        self.check()
    }

    /// Waits for the outcome.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn wait(self) -> Result<T> {
        let Self { runs_handlers, output, .. } = self;
        match self.into_state() {
            State::Done(received) => Ok(output(received)),
            State::Failed(error) => Err(*error),
            State::Pending(worker, id) if runs_handlers => finish_with_handlers(&worker, id).map(output),
            State::Pending(worker, id) => finish_quietly(&worker, id).map(output),
        }
    }

    /// Asks for the operation to end with [`Error::Cancelled`]. Its outcome still has to be waited for.
    ///
    /// That succeeds for a receive that no message has matched, for a send of which nothing has left, and for
    /// a synchronous or rendezvous send that no receive has matched. The last takes a round trip, and the handler
    /// of an active message still runs, without the payload. A
    /// stream receive that has had bytes ends with those, and a stream send that has begun succeeds at once,
    /// from a copy of its rest. Anything else completes as usual.
    pub fn cancel(&self) {
        if let State::Pending(worker, id) = &self.state {
            worker.shared().intervene(|engine| engine.cancel(*id, &Error::Cancelled));
        }
    }

    /// Whether it is under way in the parent of this forked child.
    pub(super) fn is_inherited(&self) -> bool {
        matches!(&self.state, State::Pending(worker, _) if !worker.shared().birthplace.is_here())
    }

    /// Ends the use of the buffer, for an owner who no longer wants the outcome. It runs no handler.
    pub(super) fn abandon(self) {
        if let State::Pending(worker, id) = self.into_state() {
            drop(Abandoning(&worker, id));
        }
    }
}

/// Waits for an access or a flush that has no `Request`.
#[inline]
pub(super) fn finish(worker: &Worker, started: Started) -> Result<()> {
    started.map_or(Ok(()), |id| finish_quietly(worker, id).map(drop))
}

#[inline(always)]
pub(super) fn finish_quietly(worker: &Worker, id: RequestId) -> Result<Received> {
    wait(worker, id, false)
}

#[inline(always)]
pub(super) fn finish_with_handlers(worker: &Worker, id: RequestId) -> Result<Received> {
    wait(worker, id, true)
}

#[inline(always)]
fn wait(worker: &Worker, id: RequestId, run_handlers: bool) -> Result<Received> {
    match worker.driver(run_handlers).spin_for(id) {
        Begun::Done(received) => Ok(received),
        Begun::Failed(error) => Err(*error),
        Begun::Pending(_) if run_handlers => wait_longer_with_handlers(worker, id),
        Begun::Pending(_) => wait_longer(worker, id, false),
    }
}

fn wait_longer_with_handlers(worker: &Worker, id: RequestId) -> Result<Received> {
    if !handlers::may_nest(Class::Request) {
        worker.shared().start(|engine| engine.refuse_to_wait(id));
    }
    // A handler's panic must not take the caller's buffer away from under the operation.
    let on_panic = Abandoning(worker, id);
    let outcome = wait_longer(worker, id, true);
    std::mem::forget(on_panic);
    outcome
}

fn wait_longer(worker: &Worker, id: RequestId, run_handlers: bool) -> Result<Received> {
    let mut outcome = Ok(Received::NOTHING);
    worker.driver(run_handlers).wait(Patience::Unlimited, || {
        match worker.shared().take(id) {
            Begun::Done(received) => outcome = Ok(received),
            Begun::Failed(error) => outcome = Err(*error),
            Begun::Pending(_) => return false,
        }
        true
    });
    outcome
}

/// Cancels a request and waits for it, when dropped.
struct Abandoning<'a>(&'a Worker, RequestId);

impl Drop for Abandoning<'_> {
    fn drop(&mut self) {
        let Self(worker, id) = *self;
        if worker.shared().birthplace.is_here() {
            worker.shared().start(|engine| engine.cancel(id, &Error::Cancelled));
            _ = finish_quietly(worker, id);
        }
    }
}

impl<T> Drop for Request<T> {
    #[inline]
    fn drop(&mut self) {
        if let State::Pending(worker, id) = &self.state {
            detach(worker, *id);
        }
    }
}

fn detach(worker: &Worker, id: RequestId) {
    worker.shared().release(|engine| engine.detach(id));
}

impl<T> fmt::Debug for Request<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.state {
            State::Pending(..) => out.write_str("Request(pending)"),
            State::Done(_) => out.write_str("Request(done)"),
            State::Failed(error) => write!(out, "Request({error:?})"),
        }
    }
}
