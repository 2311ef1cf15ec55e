//! A worker as the UCP C API drives it: several steps in one hold of the lock, and a queue of completions in place
//! of [`Request`]s. Nothing here waits.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::Duration;

use super::active::POLLS_FOR_ROOM;
use super::endpoint::Endpoint;
use super::handle::Worker;
use super::handlers::are_due;
use super::message::Message;
use super::request::Request;
use super::shared::Shared;
use crate::error::{Error, Result};
use crate::memory::{RawBytes, Sink, Source};
use crate::protocol::choice::Hint;
pub use crate::protocol::{Begun, NodeId, PeerId, RequestId};
use crate::protocol::{Class, Engine, Pattern, Received, Service};
use crate::sys::biased_lock::Guard;
use crate::transport::{Attributes, Effort};

/// What a message is to its receiver.
#[derive(Clone, Copy)]
pub enum Label<'a> {
    /// With its tag.
    Tagged(u64),
    /// The same, but complete only when a receive has taken it.
    Synchronous(u64),
    /// An active message.
    Active {
        /// Its handler's.
        id: u8,
        /// At most `MAX_HEADER` bytes.
        header: &'a [u8],
        /// It must not wait for that handler.
        eager: bool,
    },
    /// Part of the stream.
    Stream,
}

impl<'a> From<Label<'a>> for Service<&'a [u8]> {
    #[inline(always)]
    fn from(label: Label<'a>) -> Self {
        match label {
            Label::Tagged(tag) => Self::Tagged { tag, synchronous: false },
            Label::Synchronous(tag) => Self::Tagged { tag, synchronous: true },
            Label::Active { id, header, eager } => Self::Active { class: Class::Request, id, header, eager },
            Label::Stream => Self::Stream,
        }
    }
}

/// The outcome of a send that is complete.
pub const SENT: Begun = Begun::Done(Received::NOTHING);

/// The outcome of a receive of `len` bytes without a tag.
pub fn received(len: usize) -> Begun {
    Begun::Done(Received { tag: 0, len })
}

/// The number of an endpoint's connection, which is valid for as long as the endpoint.
#[inline]
pub fn peer_of(endpoint: &Endpoint) -> PeerId {
    endpoint.peer()
}

/// The number of the connection that a message came on.
pub fn sender_of(message: &Message<'_>) -> PeerId {
    message.peer()
}

/// The payload, if it is still at the sender. It must be [received](Hold::receive_claimed) or discarded.
pub fn claim_payload(message: &Message<'_>) -> Option<NodeId> {
    message.take_payload().map(super::Parcel::into_arrival)
}

/// Takes over an operation that the ordinary calls have started.
pub fn adopt<T>(started: Result<Request<T>>) -> Begun {
    started.map_or_else(|error| Begun::Failed(error.into()), Request::into_begun)
}

/// The worker's lock. No other call of this crate may use the worker meanwhile.
///
/// Whatever comes back as pending must be [watched](Self::watch) or [detached](Self::detach).
pub struct Hold<'a> {
    shared: &'a Shared,
    engine: Guard<'a, Engine>,
}

impl<'a> Hold<'a> {
    /// Takes the lock.
    #[inline(always)]
    pub fn new(worker: &'a Worker) -> Self {
        let shared = worker.shared();
        Self { shared, engine: shared.engine.lock() }
    }

    /// Like [`Worker::progress`], but it keeps the lock afterwards.
    ///
    /// Handlers wait for one more call if there are completions. So a program hears that its send is complete, and
    /// can act on that, before the answer is handled.
    #[inline(always)]
    pub fn after_progress(worker: &'a Worker) -> (Self, bool) {
        let (shared, mut engine) = (worker.shared(), worker.shared().engine.lock());
        let mut happened = shared.poll_inline(&mut engine, Effort::Quick);
        if are_due(&engine) && !engine.requests().go_before_mail() {
            (engine, happened) = worker.run_rest(engine);
        }
        if engine.has_early_flushes() {
            engine.resume_early_flushes();
            shared.mind_output(&mut engine);
        }
        let happened = happened || shared.unreported.load(Relaxed);
        shared.unreported.store(false, Relaxed);
        (Self { shared, engine }, happened)
    }

    /// Like `Shared::start`. Starting one operation may finish others, which a sleeper has to hear of.
    #[inline(always)]
    fn start<T>(&mut self, operation: impl FnOnce(&mut Engine) -> T) -> T {
        let result = operation(&mut self.engine);
        self.shared.mind_output(&mut self.engine);
        if self.has_completions() || self.engine.has_early_flushes() {
            self.shared.report();
        }
        result
    }

    /// Has the outcome of a pending operation come with `token`, which is not zero.
    #[inline(always)]
    pub fn watch(&mut self, request: RequestId, token: usize) {
        if self.engine.requests().watch(request, token) {
            self.shared.report();
        }
    }

    /// Lets a pending operation go on unwatched. The next flush reports its failure.
    pub fn detach(&mut self, request: RequestId) {
        self.engine.requests().unwatch(request);
    }

    /// Whether [`next_completion`](Self::next_completion) has one.
    #[inline(always)]
    pub fn has_completions(&mut self) -> bool {
        self.engine.requests().has_finished()
    }

    /// The token and the outcome of the watched operation that finished first.
    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<(usize, Begun)> {
        self.engine.requests().next_finished()
    }

    /// Like [`has_completions`](Self::has_completions), among the operations on one connection.
    pub fn has_completions_on(&mut self, peer: PeerId) -> bool {
        // A flush that has not reached the lanes learns of a failure only here.
        self.start(Engine::resume_early_flushes);
        self.engine.requests().first_finished_on(peer).is_some()
    }

    /// Like [`next_completion`](Self::next_completion), among the operations on one connection.
    pub fn next_completion_on(&mut self, peer: PeerId) -> Option<(usize, Begun)> {
        self.engine.requests().next_finished_on(peer)
    }

    /// The operations whose outcomes have not been taken, with their tokens.
    pub fn watched(&mut self) -> Vec<(RequestId, usize)> {
        self.engine.requests().watched()
    }

    /// Like [`Request::cancel`], for a watched operation. An outcome that this returns does not come again.
    pub fn cancel(&mut self, request: RequestId) -> Begun {
        self.start(|engine| {
            engine.cancel(request, &Error::Cancelled);
            engine.requests().take_watched(request)
        })
    }

    /// Keeps a success from being heard of before the completions that are queued.
    pub fn in_turn(&mut self, begun: Begun) -> Begun {
        self.engine.in_turn(begun)
    }

    /// Sends an outcome through the queue of completions. For a receive from a stream, `stream` says which.
    pub fn defer(&mut self, stream: Option<PeerId>, begun: Begun) -> Begun {
        self.engine.defer(stream, begun)
    }

    /// Ends the sleep of whoever has armed the worker, or else the next.
    pub fn wake_sleeper(&self) {
        self.shared.report();
    }

    /// Sends a message if it is short and can leave at once. Returns whether it has.
    ///
    /// # Safety
    /// `start` must be readable for `len` bytes.
    #[inline(always)]
    pub unsafe fn try_short(
        &mut self,
        peer: PeerId,
        label: Label<'_>,
        (start, len): (*const u8, usize),
        hint: Hint,
    ) -> bool {
        // SAFETY: the caller's promise.
        let is_sent = self.engine.try_short(peer, label.into(), unsafe { RawBytes::new(start, len) }, hint);
        self.shared.mind_output(&mut self.engine);
        is_sent
    }

    /// Like [`send`](Self::send), but does nothing unless that can complete at once. Returns whether it has.
    pub fn try_send(
        &mut self,
        peer: PeerId,
        label: Label<'_>,
        source: Source<'_>,
        hint: Hint,
    ) -> Result<bool> {
        // SAFETY: it is dropped in this call.
        let source = unsafe { source.erase() };
        self.start(|engine| {
            engine.prepare(peer, label.into(), hint)?;
            Ok(source.contiguous().is_some_and(|bytes| engine.try_short(peer, label.into(), bytes, hint)))
        })
    }

    /// Starts a send by the cheapest protocol.
    pub fn send(&mut self, peer: PeerId, label: Label<'_>, source: Source<'static>, hint: Hint) -> Begun {
        // SAFETY: it borrows nothing.
        let source = unsafe { source.erase() };
        let (shared, service) = (self.shared, label.into());
        self.start(|engine| {
            // A sender that queued at once would slow itself down, and never catch up with its queue.
            for bytes in
                std::iter::repeat_n(source.contiguous(), POLLS_FOR_ROOM as usize).map_while(|bytes| bytes)
            {
                if engine.try_short(peer, service, bytes, hint) {
                    return SENT;
                }
                if !engine.may_soon_have_room(peer, service, bytes.len(), hint) {
                    break;
                }
                shared.poll(engine, Effort::Quick);
            }
            engine.send(peer, service, source, hint).into()
        })
    }

    /// Like [`send`](Self::send), by a rendezvous whatever the length.
    pub fn send_by_rendezvous(&mut self, peer: PeerId, label: Label<'_>, source: Source<'static>) -> Begun {
        // SAFETY: it borrows nothing.
        self.start(|engine| engine.send_by_rendezvous(peer, label.into(), unsafe { source.erase() })).into()
    }

    /// Like [`receive_tagged`](Self::receive_tagged), into the host's memory. `None` if it is not the common case.
    ///
    /// # Safety
    /// `start` must stay writable for `len` bytes until the receive has completed.
    #[inline(always)]
    pub unsafe fn receive_in_order(
        &mut self,
        tag: u64,
        mask: u64,
        start: *mut u8,
        len: usize,
    ) -> Option<Begun> {
        // SAFETY: the caller's promise.
        unsafe { self.engine.receive_in_order(Pattern::new(tag, mask), start, len) }
    }

    /// Like [`Worker::receive_tagged`].
    pub fn receive_tagged(&mut self, tag: u64, mask: u64, sink: Sink<'static>) -> Begun {
        // SAFETY: it borrows nothing.
        self.start(|engine| engine.receive_tagged(Pattern::new(tag, mask), unsafe { sink.erase() }))
    }

    /// Like [`Worker::probe`] or [`Worker::claim`], without making progress.
    pub fn probe(&mut self, tag: u64, mask: u64, claims: bool) -> Result<Option<(NodeId, Received)>> {
        self.engine.probe(Pattern::new(tag, mask), claims)
    }

    /// Whether receiving this message would complete at once.
    pub fn is_whole(&mut self, message: NodeId) -> bool {
        self.engine.is_whole(message)
    }

    /// Receives a message or a payload that has been claimed.
    pub fn receive_claimed(&mut self, message: NodeId, sink: Sink<'static>) -> Begun {
        // SAFETY: it borrows nothing.
        self.start(|engine| engine.receive_parcel(message, unsafe { sink.erase() }))
    }

    /// Drops a message or a payload that has been claimed.
    pub fn discard(&mut self, message: NodeId) {
        self.start(|engine| engine.discard(message));
    }

    /// Like [`Endpoint::receive_stream`] or [`Endpoint::receive_stream_exact`].
    pub fn receive_stream(&mut self, peer: PeerId, sink: Sink<'static>, exact: bool) -> Begun {
        // SAFETY: it borrows nothing.
        self.start(|engine| engine.receive_stream(peer, unsafe { sink.erase() }, exact))
    }

    /// Like [`Endpoint::unread_in_stream`].
    pub fn unread_in_stream(&self, peer: PeerId) -> usize {
        self.engine.unread_in_stream(peer)
    }

    /// Whether the completion of a receive from the stream is queued. Later bytes must not be heard of before it.
    pub fn has_untold_receive(&mut self, peer: PeerId) -> bool {
        self.engine.requests().lists_receive_from(peer)
    }

    /// The tokens of the watched receives that wait on the stream.
    pub fn stream_tokens(&self, peer: PeerId) -> Vec<usize> {
        self.engine.stream_tokens(peer)
    }

    /// Fails if no more will arrive on the stream.
    pub fn check_stream(&mut self, peer: PeerId) -> Result<()> {
        self.start(|engine| engine.check_stream(peer))
    }

    /// Whether the peer lives, and an access through a mapping would overtake nothing that it must follow.
    #[inline(always)]
    pub fn is_calm(&self, peer: PeerId) -> bool {
        self.engine.is_calm(peer)
    }

    /// Flushes the accesses to a peer. It also waits for a dialled connection to be made, and for the
    /// arrival of each message whose send has completed.
    pub fn flush_sent(&mut self, peer: PeerId) -> Begun {
        fence(SeqCst);
        self.start(|engine| (engine.flush_sent(peer), engine.push()).0).into()
    }

    /// Says whether one of the connection's endpoints lets it end when the other side has left. That endpoint then
    /// fails with [`Error::Closed`].
    pub fn set_weak(&mut self, peer: PeerId, is_weak: bool) {
        self.start(|engine| engine.set_weak(peer, is_weak));
    }

    /// Before a close: has the receives on the stream end with [`Error::Cancelled`], and `by_force` all other
    /// operations too. Returns whether [`Endpoint::close_by_force`] must follow.
    pub fn cancel_on(&mut self, peer: PeerId, by_force: bool) -> bool {
        self.start(|engine| engine.cancel_on(peer, by_force))
    }

    /// Warns once if the limit on unexpected messages holds a sender back, and nothing has happened for long.
    pub fn warn_of_flood(&mut self, quiet: Duration) {
        self.engine.warn_of_flood(quiet);
    }

    /// The transports of a connection, once it has any. The first carries messages.
    pub fn rails(&self, peer: PeerId) -> Vec<Attributes> {
        self.engine.rails(peer)
    }

    /// For a connection through a listener: the address at this end, if it is a socket's, and that at the other.
    pub fn socket_addresses(&mut self, peer: PeerId) -> Option<(Option<SocketAddr>, SocketAddr)> {
        self.engine.doorway().ends(peer)
    }
}
