//! Sleeping on a futex that neighbours share, until they wake it or a message needs its handler.
//!
//! No system call sleeps on a futex and on descriptors. So the progress thread watches those, and passes the news on.

use std::num::NonZeroU32;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::Duration;

use rustix::thread::futex::{self, Flags};
use rustix::time::{ClockId, Timespec, clock_gettime};

use super::handle::Worker;
use super::handlers;
use crate::protocol::Engine;

/// The word that one of the program's threads sleeps on. It is set, cleared and used under the engine's lock.
#[derive(Default)]
pub struct FutexSleeper(AtomicPtr<AtomicU32>);

/// Spares most other processes on the same word a wake-up that is not for them.
fn own_bit() -> NonZeroU32 {
    NonZeroU32::new(1 << (std::process::id() % u32::BITS)).expect("one bit is set")
}

impl FutexSleeper {
    /// False if that has to be tried again, since the sleeper was not asleep yet.
    pub fn wake_for_mail(&self, engine: &Engine) -> bool {
        // SAFETY: the sleeper borrows the word until it has cleared this, for which it needs the engine.
        let word = unsafe { self.0.load(Relaxed).as_ref() }.filter(|_| handlers::are_due(engine));
        word.is_none_or(|word| futex::wake_bitset(word, Flags::empty(), i32::MAX as u32, own_bit()) != Ok(0))
    }
}

impl Worker {
    /// Sleeps for at most `limit` while `bell` holds `before`, unless a handler is due. A message wakes one
    /// such thread, and only once the program has received nothing for a millisecond or two.
    #[doc(hidden)]
    pub fn sleep_on(&self, bell: &AtomicU32, before: u32, limit: Duration) {
        let (shared, word) = (self.shared(), std::ptr::from_ref(bell).cast_mut());
        let engine = shared.engine.lock();
        if handlers::are_due(&engine) {
            return;
        }
        let is_enrolled = shared.futex_sleeper.0.compare_exchange(null_mut(), word, Relaxed, Relaxed).is_ok();
        drop(engine);
        let until = Timespec::try_from(limit)
            .ok()
            .and_then(|limit| clock_gettime(ClockId::Monotonic).checked_add(limit));
        // Whatever ends the sleep, the caller's condition decides.
        _ = futex::wait_bitset(bell, Flags::empty(), before, until.as_ref(), own_bit());
        if is_enrolled {
            let _engine = shared.engine.lock();
            shared.futex_sleeper.0.store(null_mut(), Relaxed);
        }
    }
}
