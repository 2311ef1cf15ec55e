//! Keeping a worker alive for a request, without the two locked instructions that a clone costs.
//!
//! Those wait for every store before them, and so for the copy of the message that has just come. The thread that
//! takes the engine's lock cheaply counts its tethers under that lock, and they all share one reference.

use std::mem::ManuallyDrop;
use std::ops::Deref;

use super::handle::Worker;
use crate::protocol::Engine;
use crate::sys::biased_lock::Guard;

pub struct Tether {
    worker: ManuallyDrop<Worker>,
    /// It is among the engine's `tethers`. If not, `worker` is a reference of its own.
    is_counted: bool,
}

impl Tether {
    #[inline(always)]
    pub fn new(worker: &Worker) -> Self {
        let count = worker.shared().engine.lock_cheaply().map(|mut engine| {
            engine.tethers += 1;
            engine.tethers
        });
        if count.is_none_or(|count| count == 1) {
            std::mem::forget(worker.clone());
        }
        // SAFETY: the copy stands for the reference just made, or for the one that the counted tethers share.
        Self { worker: ManuallyDrop::new(unsafe { std::ptr::read(worker) }), is_counted: count.is_some() }
    }
}

/// Returns whether it was the last.
#[inline(always)]
fn uncount(mut engine: Guard<'_, Engine>) -> bool {
    engine.tethers -= 1;
    engine.tethers == 0
}

/// The same through the mutex, which another thread's last tether must not free while it is being unlocked. A forked
/// child keeps what it has inherited.
#[cold]
fn uncount_slowly(worker: Worker) -> bool {
    worker.shared().birthplace.is_here() && uncount(worker.shared().engine.lock())
}

impl Drop for Tether {
    #[inline(always)]
    fn drop(&mut self) {
        let is_last = !self.is_counted
            || match self.shared().engine.lock_cheaply() {
                Some(engine) => uncount(engine),
                None => uncount_slowly(Worker::clone(self)),
            };
        if is_last {
            // SAFETY: the reference is this tether's alone by now, and the field is not used again.
            drop(unsafe { ManuallyDrop::take(&mut self.worker) });
        }
    }
}

impl Deref for Tether {
    type Target = Worker;

    #[inline(always)]
    fn deref(&self) -> &Worker {
        &self.worker
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Config, Context};

    #[test]
    fn a_worker_lives_until_its_last_tether_goes_in_whichever_thread() {
        for last in 0..3 {
            let mut config = Config::default();
            config.set("UCX_TLS", "self").unwrap();
            let worker = Context::new(config).unwrap().worker().unwrap();
            let shared = Arc::downgrade(&worker.shared_handle());
            drop(Tether::new(&worker));
            let theirs = std::thread::scope(|scope| scope.spawn(|| Tether::new(&worker)).join().unwrap());
            let mut tethers = vec![Tether::new(&worker), Tether::new(&worker), theirs];
            let kept = tethers.remove(last);
            drop(worker);
            std::thread::spawn(|| drop(tethers)).join().unwrap();
            assert!(shared.strong_count() > 0 && !kept.address().is_empty());
            drop(kept);
            assert_eq!(shared.strong_count(), 0);
        }
    }
}
