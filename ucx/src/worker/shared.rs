//! The state that the program and the progress thread share, and the program's side of their hand-over.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, fence};

use super::futex_sleep::FutexSleeper;
use super::wake_up::Alarm;
use crate::protocol::{Begun, Engine, Hand, Polled, RequestId};
use crate::sys::biased_lock::{Bias, BiasedLock};
use crate::sys::fork::{Birthplace, Uninheritable};
use crate::sys::poller::Bell;
use crate::transport::Effort;

/// The program polls, so the thread only checks on it at every tick.
pub const STANDING_BY: u8 = 0;
/// The thread has armed the engine, and sleeps on its descriptors.
pub const WATCHING: u8 = 1;
/// The program sleeps on the descriptors itself, and the thread until it is rung.
pub const RESTING: u8 = 2;

/// A program that only sends is made to poll after this many bytes.
const SENT_BETWEEN_POLLS: usize = 96 << 10;
/// Thorough polls cost system calls, so only one in so many is.
const THOROUGH_EVERY: u32 = 1024;
/// The same, while the links that were busy lately stay quiet.
const THOROUGH_WHEN_QUIET: u32 = 128;

pub struct Shared {
    pub engine: BiasedLock<Engine>,
    pub birthplace: Birthplace,
    descriptors: Vec<RawFd>,
    /// Wakes the thread, if there is one.
    pub bell: OnceLock<Bell>,
    /// Wakes the program's own event loop, if it has asked for that.
    pub alarm: OnceLock<Alarm>,
    /// Something has happened that no call of `Worker::progress` has told of.
    pub unreported: AtomicBool,
    pub thread_state: AtomicU8,
    pub stopping: AtomicBool,
    /// Changes whenever the program polls or starts to wait.
    pub polls: AtomicU32,
    /// Changes whenever a poll by the program finds something to do.
    pub fruitful_polls: AtomicU32,
    /// Changes whenever a poll by the thread does.
    pub served_polls: AtomicU32,
    /// The program's polls since one found something.
    quiet_polls: AtomicU32,
    /// The program has sent, and not polled since.
    pub output_waiting: AtomicBool,
    /// The thread leaves the work to the program, whose next poll must therefore miss nothing.
    pub look_around: AtomicBool,
    /// The program's threads that sleep on the descriptors.
    pub sleepers: AtomicU32,
    pub futex_sleeper: FutexSleeper,
}

/// For counters that only have to change, where a locked instruction would be waste.
#[inline]
pub fn bump(counter: &AtomicU32) -> u32 {
    let count = counter.load(Relaxed).wrapping_add(1);
    counter.store(count, Relaxed);
    count
}

impl Uninheritable for Shared {
    fn disinherit(&self) {
        self.engine.forbid();
        // So that a wait comes to the lock.
        self.thread_state.store(STANDING_BY, Relaxed);
    }
}

impl Shared {
    pub fn new(engine: Engine, bias: Bias) -> Self {
        Self {
            descriptors: engine.descriptors().map(|descriptor| descriptor.as_raw_fd()).collect(),
            engine: BiasedLock::with_bias(engine, bias),
            birthplace: Birthplace::here(),
            bell: OnceLock::new(),
            alarm: OnceLock::new(),
            unreported: AtomicBool::new(false),
            thread_state: AtomicU8::new(STANDING_BY),
            stopping: AtomicBool::new(false),
            polls: AtomicU32::new(0),
            fruitful_polls: AtomicU32::new(0),
            served_polls: AtomicU32::new(0),
            quiet_polls: AtomicU32::new(0),
            output_waiting: AtomicBool::new(false),
            look_around: AtomicBool::new(false),
            sleepers: AtomicU32::new(0),
            futex_sleeper: FutexSleeper::default(),
        }
    }

    /// The engine's descriptors, without its lock.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        // SAFETY: the engine keeps them open, and lives as long as `self`.
        self.descriptors.iter().map(|&descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    /// Whether all has been quiet for a while, and the thread would notice if that changed.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.thread_state.load(Relaxed) == WATCHING
    }

    /// Starts an operation, and sees to it that its frames leave even if the program never calls again.
    #[inline(always)]
    pub fn start<T>(&self, operation: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = self.engine.lock();
        let result = operation(&mut engine);
        self.mind_output(&mut engine);
        result
    }

    /// What [`start`](Self::start) does after the operation.
    #[inline(always)]
    pub fn mind_output(&self, engine: &mut Engine) {
        if engine.has_output() {
            self.output_waiting.store(true, Relaxed);
            self.interrupt(WATCHING);
            if engine.unpushed() >= SENT_BETWEEN_POLLS {
                self.poll(engine, Effort::Quick);
            }
        }
    }

    /// Like [`start`](Self::start), for a send that makes no call, unless starting it would take one. Returns whether
    /// it was sent.
    #[inline(always)]
    pub fn write(&self, write: impl FnOnce(&mut Engine) -> bool) -> bool {
        let Some(mut engine) = self.engine.lock_cheaply() else { return false };
        let written = !self.is_watched() && write(&mut engine);
        if written {
            self.output_waiting.store(true, Relaxed);
        }
        written
    }

    /// Like [`start`](Self::start), for what may end, without any traffic, the wait of a thread that sleeps.
    pub fn intervene<T>(&self, change: impl FnOnce(&mut Engine) -> T) -> T {
        self.start(|engine| (change(engine), self.note_activity()).0)
    }

    /// Lets buffered output out.
    #[inline]
    pub fn push(&self) {
        if self.output_waiting.load(Relaxed) {
            let mut engine = self.engine.lock();
            self.output_waiting.store(false, Relaxed);
            engine.push();
            // This is no poll, so the thread must not take it for one.
            self.interrupt(WATCHING);
        }
    }

    /// Like [`start`](Self::start), for a flush, which lets output out even if it has nothing to wait for.
    pub fn start_flush<T>(&self, flush: impl FnOnce(&mut Engine) -> T) -> T {
        fence(SeqCst);
        let started = self.start(flush);
        self.push();
        started
    }

    /// Like [`start`](Self::start), for giving something up, which a forked child leaves to its parent.
    pub fn release<T>(&self, release: impl FnOnce(&mut Engine) -> T) -> Option<T> {
        self.birthplace.is_here().then(|| self.start(release))
    }

    /// Where a request stands. Unless it is pending, that ends it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take(&self, request: RequestId) -> Begun {
        self.engine.lock().take(request)
    }

    /// One poll by the program. Returns whether anything happened.
    #[inline(never)]
    pub fn poll(&self, engine: &mut Engine, effort: Effort) -> bool {
        self.poll_inline(engine, effort)
    }

    #[inline(always)]
    pub fn poll_inline(&self, engine: &mut Engine, effort: Effort) -> bool {
        matches!(self.poll_into(None, engine, effort), Polled::Whole(true))
    }

    #[inline(always)]
    pub fn poll_into<'a>(
        &self,
        hand: Option<&'a mut Hand>,
        engine: &mut Engine,
        effort: Effort,
    ) -> Polled<'a> {
        let due = bump(&self.polls).is_multiple_of(THOROUGH_EVERY)
            || bump(&self.quiet_polls).is_multiple_of(THOROUGH_WHEN_QUIET)
            || self.look_around.load(Relaxed);
        if due {
            self.look_around.store(false, Relaxed);
        }
        self.output_waiting.store(false, Relaxed);
        let polled = engine.progress_into(hand, if due { Effort::Thorough } else { effort });
        if !matches!(polled, Polled::Whole(false)) {
            self.quiet_polls.store(0, Relaxed);
            self.note_activity();
        }
        polled
    }

    /// The program has changed the engine, which has undone any arming. Call this under the lock.
    #[inline]
    pub fn note_activity(&self) {
        bump(&self.fruitful_polls);
        self.interrupt(WATCHING);
        self.report();
    }

    /// Something has happened that the program may be asleep for. Call this under the lock.
    #[inline]
    pub fn report(&self) {
        self.unreported.store(true, Relaxed);
        self.alarm.get().map(Alarm::ring_if_armed);
    }

    /// Wakes the thread if it is in that state.
    #[inline]
    pub fn interrupt(&self, state: u8) {
        if self.thread_state.load(SeqCst) == state {
            self.thread_state.store(STANDING_BY, SeqCst);
            self.bell.get().map(Bell::ring);
        }
    }
}
