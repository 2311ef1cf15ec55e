//! The worker as the program holds it.

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::time::Duration;

use super::context::Context;
use super::endpoint::Endpoint;
use super::handlers::{self, Handlers, Panic};
use super::message::Message;
use super::progress_thread::ProgressThread;
use super::request::{Request, finish};
use super::shared::Shared;
use super::wait::{Driver, Pacer, Patience};
use crate::error::Result;
use crate::logging::emit;
use crate::protocol::{Begun, Class, Engine, Extent, Hand, Handed, Polled};
use crate::sys::biased_lock::{Bias, Guard};
use crate::sys::fork::withhold_object;
use crate::transport::Effort;

/// How long a worker that is dropped waits for its peers to confirm what it sent.
const LINGER: Duration = Duration::from_secs(2);

/// Sends and receives. Clones refer to the same worker, which lives until they, its endpoints and its
/// requests have all been dropped. It then waits up to two seconds for what it sent to arrive.
///
/// A thread of its own serves peers, and moves sends and receives on, while the program does not call.
/// Handlers run only in the program's threads: inside [`progress`](Self::progress), the waits on a condition,
/// and the calls that wait for, test or probe a message.
///
/// Any thread may use a worker; its [`ThreadMode`](crate::ThreadMode) says which use is quickest. A forked
/// child may drop the workers, endpoints and regions that it inherits. A call that would communicate through them
/// panics there, and leaves the parent undisturbed.
#[derive(Clone)]
pub struct Worker(Arc<Inner>);

struct Inner {
    context: Context,
    address: Vec<u8>,
    shared: Arc<Shared>,
    handlers: Handlers,
    crowded: AtomicBool,
    thread: Option<ProgressThread>,
}

impl Worker {
    pub(super) fn new(context: Context, address: Vec<u8>, engine: Engine, bias: Bias) -> Self {
        let shared = Arc::new(Shared::new(engine, bias));
        withhold_object(Arc::<Shared>::downgrade(&shared));
        Self(Arc::new(Inner {
            context,
            address,
            shared,
            handlers: Handlers::new(),
            crowded: AtomicBool::new(false),
            thread: None,
        }))
    }

    pub(super) fn with_progress_thread(mut self) -> Result<Self> {
        let inner = Arc::get_mut(&mut self.0).expect("the worker is new");
        inner.thread = Some(ProgressThread::start(&inner.shared)?);
        Ok(self)
    }

    #[inline]
    pub(super) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    pub(super) fn shared_handle(&self) -> Arc<Shared> {
        self.0.shared.clone()
    }

    /// The bytes that a peer gives to [`connect`](Self::connect). They hold the secret that lets it in.
    pub fn address(&self) -> &[u8] {
        &self.0.address
    }

    /// Makes an endpoint to the worker with this address. Each has a connection of its own, which is made at
    /// its first use.
    pub fn connect(&self, address: &[u8]) -> Result<Endpoint> {
        let peer = self.shared().engine.lock().connect(address)?;
        Ok(Endpoint::new(self.clone(), peer))
    }

    /// Sets the handler of the messages with this id, once. A handler that keeps an endpoint of its own
    /// worker keeps that worker alive; [`Message::sender`] and [`Message::reply`] need none.
    pub fn set_handler(&self, id: u8, handler: impl Fn(&Message<'_>) + Send + Sync + 'static) -> Result<()> {
        self.0.handlers.set(id, handler)
    }

    /// Has this worker's error callbacks run where `other` runs its own, for a worker that the program does not poll.
    /// `other` must not do the same with this one.
    #[doc(hidden)]
    pub fn leave_callbacks_to(&self, other: &Worker) {
        let other = Arc::downgrade(&other.0.shared);
        self.shared().engine.lock().relay_callbacks(move |callback, error| {
            if let Some(other) = other.upgrade() {
                other.intervene(|engine| engine.call_back(callback, error));
            }
        });
    }

    /// Says that this host has more busy processes than CPUs, so that waits yield instead of spinning.
    pub fn set_crowded(&self, crowded: bool) {
        self.0.crowded.store(crowded, Ordering::Relaxed);
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.0.crowded.load(Ordering::Relaxed)
    }

    /// A number that changes whenever the worker has received anything, or worked on a backlog.
    #[doc(hidden)]
    pub fn activity(&self) -> u32 {
        let Shared { fruitful_polls, served_polls, .. } = self.shared();
        fruitful_polls.load(Ordering::Relaxed).wrapping_add(served_polls.load(Ordering::Relaxed))
    }

    /// Waits until the peers have received every message so far, and all accesses are complete.
    #[doc(hidden)]
    pub fn drain(&self) -> Result<()> {
        finish(self, self.shared().start_flush(|engine| engine.flush_all(Extent::AccessesAndMessages))?)
    }

    /// Starts a [`drain`](Self::drain) whose wait runs handlers.
    #[doc(hidden)]
    pub fn start_drain(&self) -> Request {
        let started = self.shared().start_flush(|engine| engine.flush_all(Extent::AccessesAndMessages));
        Request::two_sided(self, started.into(), drop)
    }

    /// Sends what is buffered, serves peers and runs handlers, without waiting. Returns whether anything
    /// has happened since the last call.
    pub fn progress(&self) -> bool {
        let (_engine, happened) = self.dispatch(Effort::Quick);
        let unreported = &self.shared().unreported;
        let happened = happened || unreported.load(Ordering::Relaxed);
        unreported.store(false, Ordering::Relaxed);
        happened
    }

    /// For a caller that keeps sending: like [`progress`](Self::progress), but only if that costs no system call or
    /// there are handlers to run anyway, so that its output still gathers. While the progress thread watches, the links
    /// are idle.
    #[doc(hidden)]
    pub fn progress_lazily(&self) {
        let engine = self.shared().engine.lock();
        if (!self.shared().is_watched() && engine.polls_cheaply()) || handlers::are_due(&engine) {
            drop(engine);
            self.poll_and_dispatch(Effort::Quick);
        }
    }

    pub(super) fn poll_and_dispatch(&self, effort: Effort) -> bool {
        self.dispatch(effort).1
    }

    #[inline(always)]
    fn dispatch(&self, effort: Effort) -> (Guard<'_, Engine>, bool) {
        let (mut engine, mut hand) = (self.shared().engine.lock(), Hand::new());
        let hand = (engine.is_without_mail() && !handlers::is_handling()).then_some(&mut hand);
        match self.shared().poll_into(hand, &mut engine, effort) {
            Polled::Whole(happened) => self.run_due(engine, happened),
            Polled::Until(handed) => {
                let engine = self.handle_alone(engine, handed);
                if engine.has_any_mail() || engine.has_callbacks() {
                    self.run_rest(engine)
                } else {
                    (engine, true)
                }
            }
        }
    }

    #[inline(never)]
    pub(super) fn run_rest<'a>(&'a self, engine: Guard<'a, Engine>) -> (Guard<'a, Engine>, bool) {
        self.run_due(engine, true)
    }

    /// Runs the handlers and the callbacks that are due.
    #[inline(always)]
    fn run_due<'a>(&'a self, mut engine: Guard<'a, Engine>, mut happened: bool) -> (Guard<'a, Engine>, bool) {
        if engine.has_mail(Class::Reply) && handlers::may_nest(Class::Reply) {
            (engine, happened) = (self.handle_mail(engine, Class::Reply), true);
        }
        if engine.has_mail(Class::Request) && handlers::may_nest(Class::Request) {
            (engine, happened) = (self.handle_mail(engine, Class::Request), true);
        }
        if engine.has_callbacks() && handlers::may_nest(Class::Request) {
            drop(engine);
            handlers::run_callbacks(self);
            (engine, happened) = (self.shared().engine.lock(), true);
        }
        (engine, happened)
    }

    #[inline(always)]
    fn handle_mail(&self, mut engine: Guard<'_, Engine>, class: Class) -> Guard<'_, Engine> {
        // Its annexes may be given back only under the lock. That is refused to a child forked in a handler, whose
        // parent may still be reading them.
        let batch = ManuallyDrop::new(engine.take_mail(class));
        drop(engine);
        let panic = self.0.handlers.run(self, class, &batch);
        self.after_handlers(
            panic,
            #[inline(always)]
            |engine| engine.handled(class, ManuallyDrop::into_inner(batch)),
        )
    }

    #[inline(always)]
    fn handle_alone(&self, engine: Guard<'_, Engine>, handed: Handed<'_>) -> Guard<'_, Engine> {
        drop(engine);
        let panic = self.0.handlers.run_one(self, handed.class, handed.letter);
        self.after_handlers(
            panic,
            #[inline(always)]
            |engine| engine.handled_alone(handed),
        )
    }

    #[inline(always)]
    fn after_handlers(&self, panic: Option<Panic>, settle: impl FnOnce(&mut Engine)) -> Guard<'_, Engine> {
        let mut engine = self.shared().engine.lock();
        settle(&mut engine);
        self.shared().note_activity();
        if let Some(panic) = panic {
            drop(engine);
            std::panic::resume_unwind(panic);
        }
        engine
    }

    #[inline]
    pub(super) fn driver(&self, run_handlers: bool) -> Driver<'_> {
        self.0.driver(run_handlers.then_some(self))
    }

    /// Makes progress until `condition` holds. It spins, then yields, then sleeps for at most a millisecond
    /// at a time, so the condition may also depend on memory that another process stores to.
    #[inline]
    pub fn wait_until(&self, condition: impl FnMut() -> bool) {
        self.driver(true).wait(Patience::Unlimited, condition);
    }

    /// Like [`wait_until`](Self::wait_until), but gives up after about `limit`. Returns whether the
    /// condition held.
    #[inline]
    pub fn wait_for(&self, limit: Duration, condition: impl FnMut() -> bool) -> bool {
        self.driver(true).wait(Patience::UpTo(limit), condition)
    }

    /// Like [`wait_until`](Self::wait_until), and calls `attend` every few milliseconds of a long wait. If only a
    /// message can end it, it sleeps for longer at a time.
    #[doc(hidden)]
    #[inline]
    pub fn wait_attended(&self, needs_message: bool, condition: impl FnMut() -> bool, attend: impl FnMut()) {
        let patience = if needs_message { Patience::ForMessage } else { Patience::Unlimited };
        self.driver(true).wait_attended(patience, condition, attend);
    }

    /// Like [`wait_until`](Self::wait_until), but gives up when it would start to sleep, for a caller that
    /// has a better way to. Returns whether the condition held.
    #[inline]
    pub fn wait_awake(&self, condition: impl FnMut() -> bool) -> bool {
        self.driver(true).wait(Patience::WhileAwake, condition)
    }

    /// One turn of [`wait_until`](Self::wait_until), for a condition that cannot be a closure.
    #[doc(hidden)]
    #[inline]
    pub fn wait_step(&self, pacer: &mut Pacer) {
        self.driver(true).step(pacer);
    }

    /// Orders operations: on each endpoint, the puts, gets and atomics started before the fence take effect
    /// before the puts, gets, atomics and messages started after it. It does not wait.
    pub fn fence(&self) {
        fence(Ordering::AcqRel);
        self.shared().engine.lock().fence();
    }

    /// Waits until every put, get and atomic started so far is complete at its target. The error is that
    /// of any of them whose failure no request has reported.
    pub fn flush(&self) -> Result<()> {
        self.start_flush()?.wait()
    }

    /// Starts a [`flush`](Self::flush).
    pub fn start_flush(&self) -> Result<Request> {
        let started = self.shared().start_flush(|engine| engine.flush_all(Extent::Accesses))?;
        Ok(Request::one_sided(self, started))
    }

    #[cfg(test)]
    pub(crate) fn inspect<T>(&self, look: impl FnOnce(&Engine) -> T) -> T {
        look(&self.shared().engine.lock())
    }
}

impl Inner {
    #[inline]
    fn driver<'a>(&'a self, dispatcher: Option<&'a Worker>) -> Driver<'a> {
        Driver { shared: &self.shared, dispatcher, crowded: self.crowded.load(Ordering::Relaxed) }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if !self.shared.birthplace.is_here() {
            return std::mem::forget(self.thread.take());
        }
        let Ok(Some(flush)) = self.shared.start(|engine| engine.flush_all(Extent::AccessesAndMessages))
        else {
            return;
        };
        let confirmed = || !matches!(self.shared.take(flush), Begun::Pending(_));
        if self.thread.is_some() && !self.driver(None).wait(Patience::UpTo(LINGER), confirmed) {
            emit!(
                Warn,
                "a worker was dropped before its peers confirmed all it sent; close its endpoints first"
            );
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Worker(of {:?})", self.0.context)
    }
}
