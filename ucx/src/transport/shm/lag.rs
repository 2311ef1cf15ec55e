//! Keeping a receiver some way behind a stream of frames that take several cells.
//!
//! One that is at its sender's heels takes each line away just before it is written, so that every frame costs the
//! sender a crossing between the cores. Looking away for a moment lets the sender write many at its own speed.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::ring::{CELL, MARK};

/// Frames of two to five cells. Longer ones would fill the ring meanwhile, and stop their sender.
pub const LAGGED_LENS: RangeInclusive<usize> = CELL - MARK + 1..=5 * CELL - MARK;
/// The most by which the end of a stream is delayed.
const LAG: Duration = Duration::from_micros(1);
/// So many frames with no answer are a stream.
const STREAM: u32 = 128;
/// A lag that gathers fewer has gained nothing, and the sender may be waiting for this side.
const WORTHWHILE: u32 = 12;

#[derive(Default)]
pub struct Lag {
    /// How far this side had written its own ring at the last poll.
    sent: u64,
    /// The length of the stream. An answer halves it, since a grant of credit looks the same.
    unanswered: u32,
    /// The frames since a lag, until the ring is empty.
    gathered: Option<u32>,
    until: Option<Instant>,
}

impl Lag {
    #[inline]
    pub fn after_poll(&mut self, frames: u32, sent: u64, sees_more: impl FnOnce() -> bool) {
        let has_answered = std::mem::replace(&mut self.sent, sent) != sent;
        self.unanswered = ((self.unanswered + frames) >> u32::from(has_answered)).min(2 * STREAM);
        self.gathered = self.gathered.map(|earlier| earlier.saturating_add(frames));
        self.until = None;
        if self.unanswered >= STREAM && !sees_more() {
            match self.gathered.take() {
                Some(..WORTHWHILE) => self.unanswered = 0,
                _ => self.until = Some(Instant::now() + LAG),
            }
        }
    }

    /// Time that the program has spent elsewhere counts.
    #[inline(always)]
    pub fn before_look(&mut self, sent: impl FnOnce() -> u64) {
        if self.until.is_some() {
            self.wait(sent());
        }
    }

    #[inline(never)]
    fn wait(&mut self, sent: u64) {
        let Some(until) = self.until.take().filter(|_| sent == self.sent) else { return };
        self.gathered = Some(0);
        while Instant::now() < until {
            std::hint::spin_loop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a thousand polls are followed by a lag, if each empties the ring.
    fn lags(frames: u32, polls_per_answer: u64) -> usize {
        let mut lag = Lag::default();
        let is_followed = |&poll: &u64| {
            lag.after_poll(frames, poll / polls_per_answer, || false);
            lag.before_look(|| (poll + 1) / polls_per_answer);
            lag.gathered == Some(0)
        };
        (0..1000).filter(is_followed).count()
    }

    #[test]
    fn a_stream_is_lagged_behind_despite_grants_of_credit() {
        assert!(lags(20, u64::MAX) > 990);
        assert!(lags(20, 10) > 850);
    }

    #[test]
    fn an_exchange_is_never_delayed() {
        assert_eq!([lags(1, 1), lags(200, 1), lags(2, 8), lags(8, 6)], [0; 4]);
    }

    #[test]
    fn a_sender_that_waits_by_other_means_is_rarely_delayed() {
        assert!(lags(1, u64::MAX) <= 1000 / STREAM as usize);
        assert!(lags(WORTHWHILE - 1, u64::MAX) < 100);
    }

    #[test]
    fn a_receiver_that_is_behind_anyway_does_not_wait() {
        let mut lag = Lag::default();
        lag.after_poll(STREAM, 0, || true);
        assert!(lag.until.is_none());
    }
}
