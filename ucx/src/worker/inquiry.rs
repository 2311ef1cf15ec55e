//! Asking this process's threads what they are waiting for.
//!
//! Nothing is recorded in advance. A wait that has gone on for a while looks now and then whether somebody asks.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

static IS_OPEN: AtomicBool = AtomicBool::new(false);
/// `None` for a thread that polls.
static ANSWERS: Mutex<Option<HashMap<ThreadId, Option<String>>>> = Mutex::new(None);

fn answers() -> MutexGuard<'static, Option<HashMap<ThreadId, Option<String>>>> {
    ANSWERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts to collect answers.
pub fn open() {
    *answers() = Some(HashMap::new());
    IS_OPEN.store(true, Relaxed);
}

/// How many threads have said what they wait for.
pub fn waiting_threads() -> usize {
    answers().iter().flat_map(HashMap::values).flatten().count()
}

/// One answer for each thread that gave any: what it waits for, or `None` if it only polls.
pub fn close() -> Vec<Option<String>> {
    IS_OPEN.store(false, Relaxed);
    answers().take().into_iter().flat_map(HashMap::into_values).collect()
}

/// For a thread in a long wait. The text continues "the rank ...", as in "waits for a lock".
#[inline]
pub fn answer(describe: impl FnOnce() -> String) {
    if IS_OPEN.load(Relaxed) {
        record(Some(describe()));
    }
}

/// For a thread that has polled in vain, which may be part of a wait.
#[inline]
pub fn answer_polling() {
    if IS_OPEN.load(Relaxed) {
        record(None);
    }
}

#[cold]
fn record(text: Option<String>) {
    if let Some(answers) = answers().as_mut() {
        let answer = answers.entry(std::thread::current().id()).or_default();
        *answer = text.or(answer.take());
    }
}
