//! Sleeping until a worker has something to do, in the program's own event loop if it has one.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::handle::Worker;
use super::handlers;
use crate::error::{Attempting, Result};
use crate::sys::poller::{self, Bell, Poller, Timer};
use crate::transport::Effort;

/// What all of a worker's [`WakeUp`]s share.
pub struct Alarm {
    /// The engine's descriptors, the bell and the timer.
    poller: Poller,
    /// For what another thread has taken off those descriptors, and for signals.
    bell: Bell,
    /// For a wait behind a flood, which no traffic may ever end.
    timer: Timer,
    timer_runs: AtomicBool,
    armed: AtomicBool,
    signalled: AtomicBool,
}

impl Alarm {
    #[inline]
    pub fn ring_if_armed(&self) {
        if self.armed.load(Relaxed) {
            self.armed.store(false, Relaxed);
            self.bell.ring();
        }
    }

    /// Starts the timer afresh if there is a `delay`. Otherwise returns whether it has run out.
    fn wind(&self, delay: Option<Duration>) -> bool {
        if let Some(delay) = delay {
            self.timer.start(delay);
            self.timer_runs.store(true, Relaxed);
        }
        self.timer_runs.load(Relaxed) && self.timer.silence() && self.timer_runs.swap(false, Relaxed)
    }
}

impl Worker {
    /// The worker's wake-up descriptor. It costs nothing until it is first asked for.
    pub fn wake_up(&self) -> Result<WakeUp> {
        let shared = self.shared();
        if shared.alarm.get().is_none() {
            let open = || -> rustix::io::Result<Alarm> {
                let (poller, bell, timer) = (Poller::new()?, Bell::new()?, Timer::new()?);
                shared
                    .descriptors()
                    .chain([bell.as_fd(), timer.as_fd()])
                    .try_for_each(|descriptor| poller.add(descriptor, 0))?;
                let (timer_runs, armed, signalled) = Default::default();
                Ok(Alarm { poller, bell, timer, timer_runs, armed, signalled })
            };
            // If another thread was quicker, its alarm serves.
            _ = shared.alarm.set(open().attempting("make a wake-up descriptor")?);
        }
        Ok(WakeUp(self.clone()))
    }
}

/// A descriptor that, once armed, turns readable when [`Worker::progress`] would return true. It may also do
/// so for no reason that the program can see. After every wake-up, check the requests that are waited for.
///
/// ```
/// # use ucx::{Request, Worker};
/// fn sleep_until_done(worker: &Worker, mut request: Request) -> ucx::Result<()> {
///     let wake_up = worker.wake_up()?;
///     loop {
///         if let Some(outcome) = request.check() {
///             return outcome;
///         }
///         if !worker.progress() {
///             // Or: if wake_up.arm(), poll its descriptor among others.
///             wake_up.wait(None);
///         }
///     }
/// }
/// ```
#[derive(Clone)]
pub struct WakeUp(Worker);

impl WakeUp {
    fn alarm(&self) -> &Alarm {
        self.0.shared().alarm.get().expect("it was made with the first `WakeUp`")
    }

    /// Prepares the descriptor for one sleep. False if there has been a signal, or if something has happened
    /// since the last [`Worker::progress`]: call that, and arm again.
    pub fn arm(&self) -> bool {
        let (shared, alarm) = (self.0.shared(), self.alarm());
        let mut engine = shared.engine.lock();
        alarm.armed.store(false, Relaxed);
        alarm.bell.silence();
        // This takes stale doorbells off the descriptors.
        shared.poll(&mut engine, Effort::Thorough);
        let is_due = alarm.wind(engine.take_reminder());
        let is_quiet = !alarm.signalled.swap(false, SeqCst)
            && !is_due
            && !shared.unreported.load(Relaxed)
            && !handlers::are_due(&engine);
        let armed = is_quiet && engine.arm();
        if is_quiet && !armed {
            shared.note_activity();
        }
        alarm.armed.store(armed, Relaxed);
        shared.look_around.store(true, Relaxed);
        armed
    }

    /// Arms the descriptor and sleeps on it, for at most `limit`. False if nothing happened.
    pub fn wait(&self, limit: Option<Duration>) -> bool {
        let woken = !self.arm() || poller::sleep([self.as_fd()], limit);
        self.alarm().signalled.swap(false, SeqCst) || woken
    }

    /// Ends the current sleep, or else the next. Any thread may call it, and so may a signal handler.
    pub fn signal(&self) {
        self.alarm().signalled.store(true, SeqCst);
        self.alarm().bell.ring();
    }
}

impl AsFd for WakeUp {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.alarm().poller.as_fd()
    }
}

impl fmt::Debug for WakeUp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "WakeUp({:?})", self.as_fd())
    }
}
