//! `ucp_worker_progress`, in which callbacks run.

use std::collections::VecDeque;
use std::ffi::c_uint;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

use ucx::internal::hold::Begun;
use ucx::internal::make_way;

use crate::endpoint::{self, Failure};
use crate::listener::{self, Listener};
use crate::request::{Outcome, Request};
use crate::worker::{Entered, Worker};

/// Clients wait by calling in a loop. After so many calls in vain, a peer may need this CPU.
const CALLS_BETWEEN_YIELDS: u32 = 256;

#[derive(Default)]
pub struct Idleness {
    calls: u32,
    since: Option<Instant>,
}

/// What is rare, and is looked at after the completions.
#[derive(Default)]
pub struct Chores {
    pub listeners: Vec<NonNull<Listener>>,
    pub failures: VecDeque<Failure>,
}

/// Lets one thread at a time run a shared worker's callbacks, so that they keep their order. The other threads' calls
/// go on, and their `ucp_worker_progress` returns. Only a call that must run a callback itself waits for it.
#[derive(Default)]
pub struct Turn {
    thread: AtomicUsize,
    /// How many threads wait. A thread that makes progress in a loop would starve them.
    waiting: AtomicUsize,
}

fn this_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

impl Turn {
    /// A thread that has seen a request complete frees it, and then what its callback uses. So that has to wait.
    pub fn enter_after_callback<'a>(&self, worker: &'a Worker, request: NonNull<Request>) -> Entered<'a> {
        loop {
            let entered = worker.enter();
            if !entered.state.completing.contains(&request.addr().get())
                || self.thread.load(Relaxed) == this_thread()
            {
                return entered;
            }
            drop(entered);
            std::thread::yield_now();
        }
    }

    /// Returns whether this thread had the turn already, or `None` if it cannot have it now.
    #[inline(always)]
    fn take(&self, gives_way: bool) -> Option<bool> {
        let thread = this_thread();
        if !gives_way && self.thread.compare_exchange(0, thread, Acquire, Relaxed).is_ok() {
            return Some(false);
        }
        if self.thread.load(Relaxed) == thread {
            return Some(true);
        }
        std::thread::yield_now();
        None
    }

    #[inline(always)]
    fn leave(&self, is_nested: bool) {
        if !is_nested {
            self.thread.store(0, Release);
        }
    }

    #[inline(never)]
    fn progress(&self, worker: &Worker) -> c_uint {
        let Some(is_nested) = self.take(self.waiting.load(Relaxed) > 0) else { return 0 };
        (progress(worker, true), self.leave(is_nested)).0
    }
}

/// Completes the requests that `next` yields, outside `ucp_worker_progress`. The worker must not be entered.
///
/// # Safety
/// As for [`complete`], for each of them.
pub unsafe fn complete_now(
    worker: &Worker,
    mut next: impl FnMut(&mut Entered<'_>) -> Option<(usize, Begun)>,
) {
    let mut complete_all = || {
        let mut entered = worker.enter();
        while let Some(completion) = next(&mut entered) {
            // SAFETY: the caller's promise.
            entered = unsafe { complete(worker, worker.turn.is_some(), entered, completion) };
            // Another thread may be asleep for this very request.
            entered.hold.wake_sleeper();
        }
    };
    let Some(turn) = &worker.turn else { return complete_all() };
    turn.waiting.fetch_add(1, Relaxed);
    let is_nested = loop {
        if let Some(is_nested) = turn.take(false) {
            break is_nested;
        }
    };
    turn.waiting.fetch_sub(1, Relaxed);
    complete_all();
    turn.leave(is_nested);
}

/// If the worker `is_shared`, this thread must have the turn.
///
/// # Safety
/// The token must be that of a request that has not completed.
#[inline(always)]
unsafe fn complete<'a>(
    worker: &'a Worker,
    is_shared: bool,
    mut entered: Entered<'a>,
    (token, begun): (usize, Begun),
) -> Entered<'a> {
    if is_shared {
        entered.state.completing.push(token);
    }
    // SAFETY: the caller's promise.
    entered = unsafe { Request::complete(worker, entered, token, Outcome::of(begun)) };
    if is_shared {
        entered.state.completing.pop();
    }
    entered
}

#[inline(always)]
fn progress(worker: &Worker, is_shared: bool) -> c_uint {
    let (mut entered, happened) = worker.enter_after_progress();
    let mut events = c_uint::from(happened);
    while let Some(completion) = entered.hold.next_completion() {
        // SAFETY: every token is a request's, and comes once.
        entered = unsafe { complete(worker, is_shared, entered, completion) };
        events = events.saturating_add(1);
    }
    let idleness = &mut entered.state.idleness;
    idleness.calls = if events == 0 { idleness.calls.wrapping_add(1) } else { 0 };
    let is_idle = (idleness.calls + 1).is_multiple_of(CALLS_BETWEEN_YIELDS);
    let Chores { listeners, failures } = &entered.state.chores;
    if is_idle || !listeners.is_empty() || !failures.is_empty() {
        drop(entered);
        return events.max(do_chores(worker, is_idle).into());
    }
    events
}

/// Returns whether a callback has run.
#[inline(never)]
fn do_chores(worker: &Worker, is_idle: bool) -> bool {
    if is_idle {
        let mut entered = worker.enter();
        let Idleness { calls, since } = &mut entered.state.idleness;
        if *calls < CALLS_BETWEEN_YIELDS {
            *since = Some(Instant::now());
        }
        // So that it never wraps.
        *calls = 2 * CALLS_BETWEEN_YIELDS - 1;
        since.inspect(|since| entered.hold.warn_of_flood(since.elapsed()));
        drop(entered);
        make_way();
    }
    endpoint::report_failures(worker) | listener::serve_clients(worker)
}

#[unsafe(no_mangle)]
pub extern "C" fn ucp_worker_progress(worker: &Worker) -> c_uint {
    match &worker.turn {
        _ if worker.is_inherited() && worker.context.require_own().is_err() => 0,
        None => progress(worker, false),
        Some(turn) => turn.progress(worker),
    }
}
