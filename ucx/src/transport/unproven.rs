//! Callers that have not shown yet that they belong here. Each holds a descriptor, so all the listeners of a
//! process share one budget for them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};

/// The most at one listener.
pub const MOST: usize = 256;
/// So many may wait at a listener even beyond the budget, so that a crowd elsewhere does not shut it. Under a
/// low limit on open files they are fewer.
pub const FEWEST: usize = 32;
/// In a crowd, one that has been silent for this long is dropped. A true caller tries again.
const PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 2 } else { 10 });

static IN_PROCESS: AtomicUsize = AtomicUsize::new(0);

/// Counts one caller. The older is the lesser.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Unproven(Instant);

impl Unproven {
    pub fn new() -> Self {
        IN_PROCESS.fetch_add(1, Relaxed);
        Self(Instant::now())
    }

    pub fn is_overdue(&self) -> bool {
        self.0.elapsed() > PATIENCE
    }

    /// Whether a listener with so many has to drop its oldest. The budget is a quarter of the open files.
    pub fn are_too_many(at_listener: usize) -> bool {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let is_spent = IN_PROCESS.load(Relaxed) as u64 > files / 4;
        at_listener > MOST || (is_spent && at_listener as u64 > (files / 32).clamp(2, FEWEST as u64))
    }
}

impl Drop for Unproven {
    fn drop(&mut self) {
        IN_PROCESS.fetch_sub(1, Relaxed);
    }
}
