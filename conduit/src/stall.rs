//! Long waits. They say what they are for when the launcher asks. Once a rank has departed they also report by
//! themselves, and the launcher judges whether the job can still finish.

use std::time::{Duration, Instant};

use ucx::Worker;
use ucx::internal::inquiry;

use crate::bootstrap::Bootstrap;
use crate::bootstrap::account::{Clue, program_threads};

/// The time between two reports.
const INTERVAL: Duration = Duration::from_millis(100);

/// What a wait is for. A short wait asks it nothing.
pub trait Awaited {
    /// For example "waiting for a lock".
    fn describe(&self) -> String;

    /// Whether only a message can end it, and no store by a neighbour.
    fn needs_message(&self) -> bool {
        false
    }

    /// Is called about every 100 ms.
    fn drags_on(&self) {}
}

impl<F: Fn() -> String> Awaited for F {
    fn describe(&self) -> String {
        self()
    }
}

pub struct Stall<'a> {
    launcher: &'a dyn Bootstrap,
    worker: &'a Worker,
    noted: Instant,
    /// The worker's count of activity, and since when it has stood there.
    idle: (u32, Instant),
}

impl<'a> Stall<'a> {
    #[cold]
    pub fn new(launcher: &'a dyn Bootstrap, worker: &'a Worker) -> Self {
        let now = Instant::now();
        Self { launcher, worker, noted: now, idle: (worker.activity(), now) }
    }

    /// Call this now and then while the wait goes on.
    #[cold]
    pub fn note(&mut self, awaited: &dyn Awaited) {
        inquiry::answer(|| awaited.describe());
        if self.noted.elapsed() < INTERVAL {
            return;
        }
        self.noted = Instant::now();
        awaited.drags_on();
        if self.idle.0 != self.worker.activity() {
            self.idle = (self.worker.activity(), self.noted);
        }
        if !self.launcher.anyone_departed() {
            return;
        }
        if Clue::is_in(&awaited.describe()) {
            self.launcher.report_suspicion();
        }
        // Another thread of the program may yet set things going.
        if program_threads() == Some(1) {
            self.launcher.report_idle(self.idle.1);
        }
    }
}
