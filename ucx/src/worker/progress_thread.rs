//! The thread that serves peers, and lets buffered output out, while the program computes.
//!
//! It never runs a handler: active messages stay parked for the program.

use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use super::shared::{RESTING, STANDING_BY, Shared, WATCHING, bump};
use crate::error::{Attempting, Result};
use crate::sys::poller::{self, Bell};
use crate::sys::thread;
use crate::transport::Effort;

/// How long output may wait, and how long the program must be away before the thread takes over.
const TICK: Duration = Duration::from_millis(1);

pub struct ProgressThread {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl ProgressThread {
    pub fn start(shared: &Arc<Shared>) -> Result<Self> {
        let bell = Bell::new().attempting("make the progress thread's bell")?;
        assert!(shared.bell.set(bell).is_ok(), "a worker has one progress thread");
        let theirs = shared.clone();
        let thread = thread::spawn("ucx-progress", move || {
            // Without this thread, peers would wait for ever.
            if catch_unwind(AssertUnwindSafe(|| run(&theirs))).is_err() {
                std::process::abort();
            }
        })?;
        Ok(Self { shared: shared.clone(), thread: Some(thread) })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.shared.bell.get().map(Bell::ring);
        self.thread.take().map(JoinHandle::join);
    }
}

fn run(shared: &Shared) {
    let bell = shared.bell.get().expect("it was set before the thread started");
    serve(shared, bell);
    while !shared.stopping.load(SeqCst) {
        let fruitful_polls = shared.fruitful_polls.load(Relaxed);
        shared.look_around.store(true, Relaxed);
        doze(bell, Some(TICK));
        if shared.sleepers.load(SeqCst) > 0 {
            rest(shared, bell);
        } else if shared.fruitful_polls.load(Relaxed) == fruitful_polls {
            serve(shared, bell);
        } else if shared.output_waiting.load(Relaxed)
            && let Some(mut engine) = shared.engine.try_visit()
            && shared.sleepers.load(SeqCst) == 0
        {
            shared.output_waiting.store(false, Relaxed);
            if engine.progress(Effort::Thorough) {
                report(shared);
            }
        }
    }
}

/// Tells the program that the thread has changed the engine. Call this under the lock.
fn report(shared: &Shared) {
    bump(&shared.served_polls);
    shared.report();
}

fn doze(bell: &Bell, limit: Option<Duration>) {
    if poller::sleep([bell.as_fd()], limit) {
        bell.silence();
    }
}

fn rest(shared: &Shared, bell: &Bell) {
    shared.thread_state.store(RESTING, SeqCst);
    // The last sleeper leaves and then looks at the state, so one of the two sees the other.
    if shared.sleepers.load(SeqCst) > 0 && !shared.stopping.load(SeqCst) {
        doze(bell, None);
    }
    shared.thread_state.store(STANDING_BY, SeqCst);
}

/// Drives the engine until the program is back.
fn serve(shared: &Shared, bell: &Bell) {
    let mut polls = shared.polls.load(Relaxed);
    while !shared.stopping.load(SeqCst) {
        let Some(mut engine) = shared.engine.try_visit() else { return };
        // Taking what a sleeper waits for would leave it asleep.
        if shared.sleepers.load(SeqCst) > 0 {
            return;
        }
        shared.output_waiting.store(false, Relaxed);
        if engine.progress(Effort::Thorough) {
            report(shared);
        } else if engine.arm() {
            shared.thread_state.store(WATCHING, SeqCst);
            polls = shared.polls.load(Relaxed);
            let retry = (!shared.futex_sleeper.wake_for_mail(&engine)).then_some(TICK);
            drop(engine);
            poller::sleep(shared.descriptors().chain([bell.as_fd()]), retry);
            if shared.thread_state.swap(STANDING_BY, SeqCst) != WATCHING {
                return bell.silence();
            }
            bell.silence();
        } else {
            // Arming works on the backlog too.
            report(shared);
        }
        if shared.polls.load(Relaxed) != polls {
            return;
        }
    }
}
