//! Operations that may still be under way.

use std::fmt;

use super::handle::Worker;
use super::wait::Patience;
use crate::error::Result;
use crate::protocol::{RequestId, Started};

/// An operation that has started.
///
/// Dropping the request does not cancel it. The next flush then waits for it, and reports its failure.
#[must_use = "wait for the request, or drop it and flush"]
pub struct Request(State);

enum State {
    Pending(Worker, RequestId),
    Complete(Result<()>),
}

impl Request {
    #[inline]
    pub(super) fn new(worker: &Worker, started: Started) -> Self {
        Self(started.map_or(State::Complete(Ok(())), |id| State::Pending(worker.clone(), id)))
    }

    /// Whether the operation was complete when it was started or last tested.
    #[inline]
    pub fn is_complete(&self) -> bool {
        matches!(self.0, State::Complete(_))
    }

    /// Makes progress once, and returns the outcome if there is one. It runs no handler.
    pub fn test(&mut self) -> Option<Result<()>> {
        if let State::Pending(worker, id) = &self.0 {
            let mut engine = worker.shared().engine.lock();
            worker.shared().poll(&mut engine, false);
            let outcome = engine.take(*id)?;
            drop(engine);
            self.0 = State::Complete(outcome);
        }
        match &self.0 {
            State::Complete(outcome) => Some(outcome.clone()),
            State::Pending(..) => None,
        }
    }

    /// Waits for the outcome. It runs no handler.
    #[inline]
    pub fn wait(mut self) -> Result<()> {
        match std::mem::replace(&mut self.0, State::Complete(Ok(()))) {
            State::Complete(outcome) => outcome,
            State::Pending(worker, id) => finish(&worker, Some(id)),
        }
    }
}

/// Waits for an operation that has no `Request`.
#[inline]
pub(super) fn finish(worker: &Worker, started: Started) -> Result<()> {
    let Some(id) = started else { return Ok(()) };
    let mut outcome = None;
    worker.driver(false).wait(Patience::Unlimited, || {
        outcome = worker.shared().engine.lock().take(id);
        outcome.is_some()
    });
    outcome.expect("the wait had no limit")
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        if let State::Pending(worker, id) = &self.0 {
            worker.shared().release(|engine| engine.detach(*id));
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            State::Pending(..) => out.write_str("Request(pending)"),
            State::Complete(outcome) => write!(out, "Request({outcome:?})"),
        }
    }
}
