//! A lock that costs its owner two plain stores and a load.
//!
//! The owner announces itself and then looks for a visitor; a visitor does the same the other way round.
//! That needs a full fence on both sides, and `membarrier` lets the visitor pay for both. When a second
//! thread of the program takes the lock, the bias ends and an ordinary mutex remains. [`Bias`] says whether
//! that is for good.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use rustix::thread::{MembarrierCommand, membarrier};

const SEATS: usize = 8;
/// Not the index of a seat.
const NO_OWNER: usize = SEATS;
const NO_THREAD: usize = 0;
/// Enough turns to pay for the `membarrier` that will end the bias again.
const TURNS_TO_OWN: u64 = 512;

/// Which thread takes a lock cheaply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bias {
    /// The one that made it, until another takes it.
    Fixed,
    /// The one that made it, and later any that takes it hundreds of times in a row. Only the first eight
    /// such threads get the bias.
    Moving,
    /// None: the lock is a mutex, and a visit needs no `membarrier`.
    None,
}

/// See the module's description.
pub struct BiasedLock<T> {
    /// The index of the owner's seat. Changed only under `mutex`.
    owner: AtomicUsize,
    seats: [Seat; SEATS],
    moving: bool,
    /// This is a forked child, which must not touch the value.
    forbidden: AtomicBool,
    /// Program threads that wait for `mutex`. Visitors give way to them.
    waiting: AtomicUsize,
    /// Never dropped, since it would dangle if a guard had been forgotten and the lock moved.
    holding: UnsafeCell<ManuallyDrop<Option<Holding<'static>>>>,
    mutex: Mutex<Streak>,
    value: UnsafeCell<T>,
}

/// The mutex while it is held, and the flag that keeps the owner out meanwhile.
type Holding<'a> = (MutexGuard<'a, Streak>, Option<&'a AtomicBool>);

/// One thread's flags, for good: a former owner may be stalled in `lock`, and write to them at any time.
#[derive(Default)]
struct Seat {
    thread: AtomicUsize,
    inside: AtomicBool,
    /// Sends the thread to the mutex. Stays set while it is a former owner.
    diverted: AtomicBool,
}

impl Seat {
    /// Afterwards either `inside` shows the thread, or the thread will see `diverted`.
    fn divert(&self) {
        self.diverted.store(true, SeqCst);
        membarrier(MembarrierCommand::PrivateExpedited).expect("membarrier was registered");
    }
}

/// The program thread that took the mutex last, and how often in a row.
#[derive(Default)]
struct Streak {
    thread: usize,
    turns: u64,
}

impl Streak {
    fn extend(&mut self, thread: usize) -> u64 {
        *self = Self { thread, turns: if self.thread == thread { self.turns + 1 } else { 1 } };
        self.turns
    }
}

// SAFETY: a `Guard` is the only way to the value, and at most one exists at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}
// SAFETY: `holding` is empty unless a guard borrows the lock.
unsafe impl<T: Send> Send for BiasedLock<T> {}

/// Lets this process use the bias, if the kernel allows. The first call is far quicker while the process
/// has one thread.
pub fn enable_bias() -> bool {
    membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
}

/// The thread's control block, which `pthread_self` would return after a call.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn current_thread() -> usize {
    let thread;
    // SAFETY: by the ABI, the block starts with its own address.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) thread, options(nostack, pure, readonly, preserves_flags))
    };
    thread
}

#[cfg(not(target_arch = "x86_64"))]
#[inline]
fn current_thread() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

impl<T> BiasedLock<T> {
    /// The calling thread becomes the owner, with a fixed bias.
    pub fn new(value: T) -> Self {
        Self::with_bias(value, Bias::Fixed)
    }

    /// The calling thread becomes the owner, if there is to be one.
    pub fn with_bias(value: T, bias: Bias) -> Self {
        let biased = bias != Bias::None && enable_bias();
        let lock = Self {
            owner: AtomicUsize::new(NO_OWNER),
            seats: Default::default(),
            moving: biased && bias == Bias::Moving,
            forbidden: AtomicBool::new(false),
            waiting: AtomicUsize::new(0),
            holding: UnsafeCell::new(ManuallyDrop::new(None)),
            mutex: Mutex::default(),
            value: UnsafeCell::new(value),
        };
        if biased {
            lock.become_owner();
        }
        lock
    }

    #[inline]
    fn owner(&self) -> Option<&Seat> {
        self.seats.get(self.owner.load(Relaxed))
    }

    /// Takes the lock for a thread of the program.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        // The first seat is the maker's. It is diverted whenever that thread is not the owner.
        self.enter(&self.seats[0]).unwrap_or_else(|| self.lock_from_another_seat())
    }

    /// Takes the lock if this thread has made it, and can enter without the mutex.
    #[inline(always)]
    pub fn lock_cheaply(&self) -> Option<Guard<'_, T>> {
        self.enter(&self.seats[0])
    }

    #[inline(always)]
    fn enter<'a>(&'a self, seat: &'a Seat) -> Option<Guard<'a, T>> {
        if seat.thread.load(Relaxed) != current_thread() {
            return None;
        }
        // The owner is inside already only if a signal handler has interrupted it there.
        assert!(!seat.inside.load(Relaxed), "the library was called from a signal handler");
        seat.inside.store(true, Relaxed);
        compiler_fence(SeqCst);
        if seat.diverted.load(Acquire) {
            seat.inside.store(false, Release);
            return None;
        }
        Some(Guard { lock: self, lower: Some(&seat.inside), not_send: PhantomData })
    }

    #[cold]
    fn lock_from_another_seat(&self) -> Guard<'_, T> {
        self.owner().and_then(|seat| self.enter(seat)).unwrap_or_else(|| self.lock_slowly(current_thread()))
    }

    #[cold]
    fn lock_slowly(&self, thread: usize) -> Guard<'_, T> {
        assert!(
            !self.forbidden.load(Relaxed),
            "a forked child cannot communicate through what it has inherited"
        );
        let mut mutex = self.try_mutex().unwrap_or_else(|| {
            self.waiting.fetch_add(1, Relaxed);
            let mutex = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
            self.waiting.fetch_sub(1, Relaxed);
            mutex
        });
        if let Some(seat) = self.owner().filter(|seat| seat.thread.load(Relaxed) != thread) {
            seat.divert();
            while seat.inside.load(Acquire) {
                std::thread::yield_now();
            }
            self.owner.store(NO_OWNER, Relaxed);
        }
        if self.moving && mutex.extend(thread) == TURNS_TO_OWN {
            self.become_owner();
        }
        // Any owner is this thread now. The mutex alone would not keep it from entering a second time.
        let inside = self.owner().map(|seat| &seat.inside);
        inside.inspect(|inside| inside.store(true, Relaxed));
        self.guard_with(mutex, inside)
    }

    fn guard_with(&self, mutex: MutexGuard<'_, Streak>, lower: Option<&AtomicBool>) -> Guard<'_, T> {
        // SAFETY: the mutex protects the cell. Only the lifetime changes, and the guard, which borrows the lock
        // and stays in this thread, takes the contents out again.
        unsafe {
            **self.holding.get() = Some(std::mem::transmute::<Holding<'_>, Holding<'static>>((mutex, lower)))
        };
        Guard { lock: self, lower: None, not_send: PhantomData }
    }

    #[cold]
    fn release_mutex(&self) {
        // SAFETY: the caller is the guard that holds the mutex.
        let (mutex, lower) = unsafe { (*self.holding.get()).take() }.expect("the guard left it there");
        lower.inspect(|flag| flag.store(false, Release));
        drop(mutex);
    }

    /// Does nothing if the seats have run out. The caller has the lock to itself, and no other owner.
    fn become_owner(&self) {
        let thread = current_thread();
        // Seats fill in order, so a thread's own comes before any free one.
        let usable = |seat: &Seat| [thread, NO_THREAD].contains(&seat.thread.load(Relaxed));
        if let Some(index) = self.seats.iter().position(usable) {
            self.seats[index].thread.store(thread, Relaxed);
            self.seats[index].diverted.store(false, Relaxed);
            self.owner.store(index, Relaxed);
        }
    }

    /// For a child that has just been forked: from now on, taking the lock panics.
    pub fn forbid(&self) {
        self.forbidden.store(true, Relaxed);
        self.seats.iter().for_each(|seat| seat.diverted.store(true, Relaxed));
    }

    /// Takes the lock without ending the bias, unless the program holds it or wants it.
    pub fn try_visit(&self) -> Option<Guard<'_, T>> {
        if self.owner().is_some_and(|seat| seat.inside.load(Relaxed)) || self.waiting.load(Relaxed) > 0 {
            return None;
        }
        let mutex = self.try_mutex()?;
        let owner = self.owner();
        let guard = self.guard_with(mutex, owner.map(|seat| &seat.diverted));
        owner.inspect(|seat| seat.divert()).is_none_or(|seat| !seat.inside.load(Acquire)).then_some(guard)
    }

    fn try_mutex(&self) -> Option<MutexGuard<'_, Streak>> {
        match self.mutex.try_lock() {
            Ok(mutex) => Some(mutex),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

/// Holds the lock.
pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    /// The owner's flag, if the lock was taken without its mutex. The rest is kept in the lock, so that a guard
    /// fits in two registers.
    lower: Option<&'a AtomicBool>,
    not_send: PhantomData<*const T>,
}

impl<T> Guard<'_, T> {
    /// Whether the lock was taken without its mutex, so that no other thread of the program uses it.
    #[inline]
    pub fn is_biased(&self) -> bool {
        self.lower.is_some()
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.lower {
            Some(inside) => inside.store(false, Release),
            None => self.lock.release_mutex(),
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
    use std::sync::Barrier;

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

    /// Takes the lock this many times, and says whether the next time needs no mutex.
    fn owns_after(lock: &BiasedLock<u64>, turns: u64) -> bool {
        (0..turns).for_each(|_| bump(lock.lock()));
        lock.lock().is_biased()
    }

    fn elsewhere<R: Send>(work: impl FnOnce() -> R + Send) -> R {
        std::thread::scope(|threads| threads.spawn(work).join().unwrap())
    }

    #[test]
    fn only_a_moving_bias_follows_a_long_streak() {
        for bias in [Bias::Fixed, Bias::Moving, Bias::None] {
            let lock = BiasedLock::with_bias(0, bias);
            assert_eq!(owns_after(&lock, 0), bias != Bias::None);
            for _ in 0..2 * SEATS {
                elsewhere(|| assert!(!owns_after(&lock, 0)));
                assert_eq!(owns_after(&lock, TURNS_TO_OWN), bias == Bias::Moving);
            }
            assert_eq!(elsewhere(|| owns_after(&lock, TURNS_TO_OWN)), bias == Bias::Moving);
        }
    }

    #[test]
    fn threads_that_alternate_quickly_use_the_mutex() {
        let lock = BiasedLock::with_bias(0, Bias::Moving);
        for _ in 0..20 {
            assert!(!elsewhere(|| owns_after(&lock, TURNS_TO_OWN / 2)));
            assert!(!owns_after(&lock, TURNS_TO_OWN / 2));
        }
    }

    #[test]
    fn threads_beyond_the_seats_use_the_mutex() {
        /// Nested, so that no thread inherits the identity of one that has ended.
        fn owners(lock: &BiasedLock<u64>, threads: usize) -> usize {
            let owns = usize::from(owns_after(lock, TURNS_TO_OWN));
            owns + if threads > 1 { elsewhere(|| owners(lock, threads - 1)) } else { 0 }
        }
        assert_eq!(owners(&BiasedLock::with_bias(0, Bias::Moving), SEATS + 3), SEATS);
    }

    #[test]
    fn no_update_is_lost_among_many_threads_and_a_visitor() {
        for (bias, workers) in [(Bias::Moving, 2), (Bias::Moving, SEATS + 2), (Bias::None, 3)] {
            let (lock, start) = (BiasedLock::with_bias(0, bias), Barrier::new(workers + 1));
            let work = || {
                start.wait();
                for _ in 0..200 {
                    (0..2_000).for_each(|_| bump(lock.lock()));
                    std::thread::yield_now();
                }
            };
            let visits = std::thread::scope(|threads| {
                let workers: Vec<_> = (0..workers).map(|_| threads.spawn(work)).collect();
                start.wait();
                let busy = |_: &u32| !workers.iter().all(|worker| worker.is_finished());
                (0..1_000_000).take_while(busy).filter_map(|_| lock.try_visit().map(bump)).count()
            });
            assert_eq!(*lock.lock(), (workers * 400_000 + visits) as u64, "{bias:?}");
        }
    }
}
