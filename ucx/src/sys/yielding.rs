//! Giving the CPU up for a moment.
//!
//! Among processes that all wait for each other, a yield is the quickest way to take turns. Beside one that
//! computes, it gives a whole time slice away, where a sleeper would get the CPU back as soon as it is woken.
//! Which of the two holds shows only in how long yields take.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A yield that takes this long has met a process that does not yield back.
const SLOW: Duration = Duration::from_millis(1);
/// One that takes less than this has met no other process, since two switches take longer.
const IN_VAIN: Duration = Duration::from_nanos(1200);
/// After so many of those in a row, the others are probably asleep.
const SIGNS_OF_SOLITUDE: u32 = 8;
/// How many quick yields make up for a slow one, and how many are remembered.
const PRICE: u32 = 40;
const MOST_CREDIT: u32 = 3 * PRICE;
/// Each new try after a pause may cost a time slice, so the pauses grow.
const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(512);

#[derive(Clone, Copy)]
struct Record {
    credit: u32,
    next_pause: Duration,
    paused_until: Option<Instant>,
}

impl Record {
    const NEW: Self = Self { credit: MOST_CREDIT, next_pause: FIRST_PAUSE, paused_until: None };

    fn allows(self, now: Instant) -> bool {
        self.paused_until.is_none_or(|until| now >= until)
    }

    fn after(self, began: Instant, ended: Instant) -> Self {
        match self.credit.checked_sub(PRICE) {
            _ if ended - began < SLOW && self.credit >= MOST_CREDIT => Self::NEW,
            _ if ended - began < SLOW => Self { credit: self.credit + 1, ..self },
            Some(credit) => Self { credit, ..self },
            None => Self {
                credit: 0,
                next_pause: LONGEST_PAUSE.min(2 * self.next_pause),
                paused_until: Some(ended + self.next_pause),
            },
        }
    }
}

thread_local! {
    static RECORD: Cell<Record> = const { Cell::new(Record::NEW) };
    static YIELDS_IN_VAIN: Cell<u32> = const { Cell::new(0) };
}

/// Whether this thread's last yields have found nobody who wants its CPU.
#[inline(never)]
pub fn seems_alone() -> bool {
    YIELDS_IN_VAIN.get() >= SIGNS_OF_SOLITUDE
}

/// Whether none of this thread's recent yields has met a process that computes.
pub fn yields_are_quick() -> bool {
    RECORD.get().credit >= MOST_CREDIT
}

/// Yields, unless that has been dear lately. Then it returns false, and the caller had better sleep.
pub fn yield_if_cheap() -> bool {
    let (record, began) = (RECORD.get(), Instant::now());
    if record.allows(began) {
        std::thread::yield_now();
        let ended = Instant::now();
        RECORD.set(record.after(began, ended));
        YIELDS_IN_VAIN.set(if ended - began < IN_VAIN { YIELDS_IN_VAIN.get().saturating_add(1) } else { 0 });
    }
    record.allows(began)
}

/// For a call that must not wait, and whose caller probably calls again until another process has run.
pub fn make_way() {
    /// A caller that computes between its calls loses at most one short sleep for so many.
    const CALLS_PER_SLEEP: u32 = 32;
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
    if !yield_if_cheap() && CALLS.replace((CALLS.get() + 1) % CALLS_PER_SLEEP) == 0 {
        std::thread::sleep(Duration::from_micros(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of two seconds that goes to slow yields, and the share in which yields are allowed.
    fn shares(quick_per_slow: u32) -> (f64, f64) {
        let (start, quick, slow) = (Instant::now(), Duration::from_micros(5), Duration::from_millis(3));
        let (mut record, mut now, mut lost, mut allowed) = (Record::NEW, start, 0.0, 0.0);
        for turn in (0..=quick_per_slow).cycle() {
            let took = if turn == 0 && record.allows(now) { slow } else { quick };
            if record.allows(now) {
                record = record.after(now, now + took);
                allowed += took.as_secs_f64();
            }
            lost += if took == slow { slow.as_secs_f64() } else { 0.0 };
            now += took;
            if now - start > Duration::from_secs(2) {
                break;
            }
        }
        (lost / 2.0, allowed / 2.0)
    }

    #[test]
    fn yields_stop_beside_a_busy_process_but_not_for_a_rare_delay() {
        assert!(shares(0).0 < 0.03 && shares(10).0 < 0.03);
        assert!(shares(200).1 >= 1.0);
    }
}
