//! `ucp_worker_progress`, in which callbacks run.

use std::collections::VecDeque;
use std::ffi::c_uint;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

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

/// Lets one thread at a time run a shared worker's callbacks, so that they keep their order. It is no lock: the
/// other threads' calls go on, and their `ucp_worker_progress` returns.
#[derive(Default)]
pub struct Turn {
    thread: AtomicUsize,
    /// The address of the request that is being completed.
    request: AtomicUsize,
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
            if self.request.load(Acquire) != request.addr().get()
                || self.thread.load(Relaxed) == this_thread()
            {
                return entered;
            }
            drop(entered);
            std::thread::yield_now();
        }
    }

    #[inline(never)]
    fn progress(&self, worker: &Worker) -> c_uint {
        let thread = this_thread();
        match self.thread.compare_exchange(0, thread, Acquire, Relaxed) {
            Ok(_) => (progress(worker, Some(self)), self.thread.store(0, Release)).0,
            Err(holder) if holder == thread => progress(worker, Some(self)),
            Err(_) => {
                std::thread::yield_now();
                0
            }
        }
    }
}

#[inline(always)]
fn progress(worker: &Worker, turn: Option<&Turn>) -> c_uint {
    let (mut entered, happened) = worker.enter_after_progress();
    let mut events = c_uint::from(happened);
    while let Some((token, begun)) = entered.hold.next_completion() {
        let outer = turn.map(|turn| (turn, turn.request.load(Relaxed)));
        let announce = || _ = turn.inspect(|turn| turn.request.store(token, Relaxed));
        // SAFETY: every token is a request's, and comes once.
        entered = unsafe { Request::complete(worker, entered, token, Outcome::of(begun), announce) };
        outer.inspect(|(turn, outer)| turn.request.store(*outer, Release));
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
        None => progress(worker, None),
        Some(turn) => turn.progress(worker),
    }
}
