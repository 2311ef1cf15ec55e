//! A lock that costs its owner two plain stores and a load.
//!
//! The owner announces itself and then looks for a visitor; a visitor does the same the other way round.
//! That needs a full fence on both sides, and `membarrier` lets the visitor pay for both. When a second
//! thread of the program takes the lock, the bias ends for good and an ordinary mutex remains.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use rustix::thread::{MembarrierCommand, membarrier};

const NO_OWNER: usize = 0;

/// See the module's description.
pub struct BiasedLock<T> {
    /// Changed only under `mutex`.
    owner: AtomicUsize,
    owner_inside: AtomicBool,
    /// Sends the owner to `mutex`.
    diverted: AtomicBool,
    /// Program threads that wait for `mutex`. Visitors give way to them.
    waiting: AtomicUsize,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: a `Guard` is the only way to the value, and at most one exists at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

/// Lets this process use the bias, if the kernel allows. The first call is far quicker while the process
/// has one thread.
pub fn enable_bias() -> bool {
    membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
}

#[inline]
fn current_thread() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

impl<T> BiasedLock<T> {
    /// The calling thread becomes the owner.
    pub fn new(value: T) -> Self {
        Self {
            owner: AtomicUsize::new(if enable_bias() { current_thread() } else { NO_OWNER }),
            owner_inside: AtomicBool::new(false),
            diverted: AtomicBool::new(false),
            waiting: AtomicUsize::new(0),
            mutex: Mutex::new(()),
            value: UnsafeCell::new(value),
        }
    }

    /// Takes the lock for a thread of the program.
    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        if self.owner.load(Relaxed) == current_thread() {
            // The owner is inside already only if a signal handler has interrupted it there.
            assert!(!self.owner_inside.load(Relaxed), "the library was called from a signal handler");
            self.owner_inside.store(true, Relaxed);
            compiler_fence(SeqCst);
            if !self.diverted.load(Acquire) {
                return Guard { lock: self, lower: Some(&self.owner_inside), _mutex: None };
            }
            self.owner_inside.store(false, Release);
        }
        self.lock_slowly()
    }

    #[inline(never)]
    fn lock_slowly(&self) -> Guard<'_, T> {
        let mutex = self.try_mutex().unwrap_or_else(|| {
            self.waiting.fetch_add(1, Relaxed);
            let mutex = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
            self.waiting.fetch_sub(1, Relaxed);
            mutex
        });
        if ![NO_OWNER, current_thread()].contains(&self.owner.load(Relaxed)) {
            self.divert_owner();
            while self.owner_inside.load(Acquire) {
                std::thread::yield_now();
            }
            self.owner.store(NO_OWNER, Relaxed);
        }
        Guard { lock: self, lower: None, _mutex: Some(mutex) }
    }

    /// Takes the lock without ending the bias, unless the program holds it or wants it.
    pub fn try_visit(&self) -> Option<Guard<'_, T>> {
        if self.owner_inside.load(Relaxed) || self.waiting.load(Relaxed) > 0 {
            return None;
        }
        let mut guard = Guard { lock: self, lower: None, _mutex: Some(self.try_mutex()?) };
        if self.owner.load(Relaxed) != NO_OWNER {
            guard.lower = Some(&self.diverted);
            self.divert_owner();
            if self.owner_inside.load(Acquire) {
                return None;
            }
        }
        Some(guard)
    }

    fn try_mutex(&self) -> Option<MutexGuard<'_, ()>> {
        match self.mutex.try_lock() {
            Ok(mutex) => Some(mutex),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Afterwards either `owner_inside` shows the owner, or the owner will see `diverted`.
    fn divert_owner(&self) {
        self.diverted.store(true, SeqCst);
        membarrier(MembarrierCommand::PrivateExpedited).expect("membarrier was registered");
    }
}

/// Holds the lock.
pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    /// The flag that keeps the other side out.
    lower: Option<&'a AtomicBool>,
    _mutex: Option<MutexGuard<'a, ()>>,
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(flag) = self.lower {
            flag.store(false, Release);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.lock.value.get() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hint::black_box;

    fn bump(mut count: Guard<'_, u64>) {
        *count = black_box(*count) + 1;
    }

    #[test]
    fn no_update_is_lost_between_owner_and_visitor() {
        let (lock, done) = (BiasedLock::new(0), AtomicBool::new(false));
        let mut total = 0;
        std::thread::scope(|threads| {
            let visitor = threads.spawn(|| {
                let visits = (0..200_000).filter_map(|_| lock.try_visit().map(bump)).count();
                done.store(true, Relaxed);
                visits as u64
            });
            while !done.load(Relaxed) {
                bump(lock.lock());
                total += 1;
            }
            total += visitor.join().unwrap();
        });
        assert_eq!(*lock.lock(), total);
    }

    #[test]
    fn a_second_program_thread_ends_the_bias_safely() {
        for _ in 0..100 {
            let lock = BiasedLock::new(0);
            let work = || (0..20_000).for_each(|_| bump(lock.lock()));
            std::thread::scope(|threads| {
                threads.spawn(work);
                work();
            });
            assert_eq!((*lock.lock(), lock.owner.load(Relaxed)), (40_000, NO_OWNER));
        }
    }
}
