//! Sends and receives, described apart from how their buffers are kept alive.

use std::borrow::Cow;
use std::fmt;

use super::handle::Worker;
use super::parcel::Parcel;
use super::request::{Request, finish_with_handlers};
use crate::error::Result;
use crate::memory::{Sink, Source};
use crate::protocol::choice::Hint;
use crate::protocol::{Begun, Pattern, PeerId, Received, Service};

/// A send or a receive that has not started, and that gives a `T` in the end. There are four ways to run it:
///
/// | | The buffer is |
/// |---|---|
/// | [`wait`](Self::wait) | borrowed for the call |
/// | [`Scope::start`](crate::Scope::start) | borrowed for the scope |
/// | [`Transfer::start`](crate::Transfer::start) | owned by the transfer |
/// | [`start`](Self::start) | kept by the caller, which is `unsafe` |
#[must_use = "an operation does nothing until it is waited for or started"]
pub struct Operation<'worker, 'buffer, T> {
    worker: Cow<'worker, Worker>,
    plan: Plan<'worker, 'buffer>,
    pub(super) output: fn(Received) -> T,
}

pub(super) enum Plan<'worker, 'buffer> {
    Send { peer: PeerId, service: Service<&'worker [u8]>, source: Source<'buffer>, hint: Hint },
    Tagged(Pattern, Sink<'buffer>),
    Parcel(Parcel, Sink<'buffer>),
    Stream { peer: PeerId, sink: Sink<'buffer>, exact: bool },
}

impl<'worker, 'buffer> Operation<'worker, 'buffer, ()> {
    #[inline(always)]
    pub(super) fn send(
        worker: &'worker Worker,
        peer: PeerId,
        service: Service<&'worker [u8]>,
        source: Source<'buffer>,
    ) -> Self {
        Self::new(Cow::Borrowed(worker), Plan::Send { peer, service, source, hint: Hint::Default }, drop)
    }

    /// Chooses the table that the protocol is taken from.
    #[inline(always)]
    pub fn hint(mut self, hint: Hint) -> Self {
        if let Plan::Send { hint: chosen, .. } = &mut self.plan {
            *chosen = hint;
        }
        self
    }
}

impl<'worker, 'buffer, T> Operation<'worker, 'buffer, T> {
    #[inline(always)]
    pub(super) fn new(
        worker: Cow<'worker, Worker>,
        plan: Plan<'worker, 'buffer>,
        output: fn(Received) -> T,
    ) -> Self {
        Self { worker, plan, output }
    }

    /// Runs the operation to its end, and handlers meanwhile. A send ends when its buffer may be reused.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn wait(self) -> Result<T> {
        // SAFETY: the wait outlasts the operation, even if a handler panics.
        match unsafe { self.plan.begin(&self.worker) } {
            Begun::Done(received) => Ok(received),
            Begun::Failed(error) => Err(*error),
            Begun::Pending(id) => finish_with_handlers(&self.worker, id),
        }
        .map(self.output)
    }

    /// Starts the operation.
    ///
    /// # Safety
    /// The buffer must stay as it is borrowed until the request has been seen to complete.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn start(self) -> Request<T> {
        // SAFETY: the caller's promise.
        Request::two_sided(&self.worker, unsafe { self.plan.begin(&self.worker) }, self.output)
    }

    pub(super) fn is_receive(&self) -> bool {
        !matches!(self.plan, Plan::Send { .. })
    }
}

impl Plan<'_, '_> {
    /// The common cases are inlined, so that the caller's constants fold and its buffer stays in registers. A
    /// build with assertions would only grow slow to compile.
    ///
    /// # Safety
    /// The buffer must stay valid until the operation has completed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn begin(self, worker: &Worker) -> Begun {
        let shared = worker.shared();
        // SAFETY: the engine is done with a source or a sink before it completes its request.
        unsafe {
            match self {
                Self::Send { peer, service, source, hint } => {
                    let source = source.erase();
                    shared.start(
                        #[inline(always)]
                        |engine| match source.contiguous() {
                            Some(bytes) if engine.try_short(peer, service, bytes, hint) => {
                                Begun::Done(Received::NOTHING)
                            }
                            _ => engine.send(peer, service, source, hint).into(),
                        },
                    )
                }
                Self::Tagged(wanted, sink) => {
                    let sink = sink.erase();
                    let in_order = sink.plain().and_then(
                        #[inline(always)]
                        |start| shared.engine.lock().receive_in_order(wanted, start, sink.capacity()),
                    );
                    in_order.unwrap_or_else(|| shared.start(|engine| engine.receive_tagged(wanted, sink)))
                }
                Self::Parcel(parcel, sink) => {
                    let arrival = parcel.into_arrival();
                    shared.start(|engine| engine.receive_parcel(arrival, sink.erase()))
                }
                Self::Stream { peer, sink, exact } => {
                    shared.start(|engine| engine.receive_stream(peer, sink.erase(), exact))
                }
            }
        }
    }
}

impl<T> fmt::Debug for Operation<'_, '_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.plan {
            Plan::Send { source, .. } => write!(out, "Operation(from {source:?})"),
            Plan::Tagged(_, sink) | Plan::Parcel(_, sink) | Plan::Stream { sink, .. } => {
                write!(out, "Operation(into {sink:?})")
            }
        }
    }
}
