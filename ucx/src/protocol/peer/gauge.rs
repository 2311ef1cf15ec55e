//! Which of cross-memory attach and a pipelined copy is faster from one peer, as the receiver measures it.
//!
//! No fixed cost can tell. Between cores that share a cache a copy is twice as fast, and between others half
//! as fast; the scheduler may move a process from the one case to the other at any time.

use std::time::{Duration, Instant};

use crate::logging::emit;

/// Lengths that differ by up to this factor share their measurements.
const CLASS_BITS: u32 = 2;
const CLASSES: usize = (usize::BITS / CLASS_BITS) as usize;
/// The slower way is tried again when the time that it would lose is this share of the time since its last try.
const EXPLORING_SHARE: f32 = 0.02;
/// The first tries of a way find cold caches, and pages that have not been touched.
const FIRST_TRIES: u32 = 3;
/// From this length that matters little, and a try of the slower way costs much.
const TELLING: usize = 16 << 20;
/// Times go on falling for some ten messages, which is held against the way that was tried first. So the slower way
/// gets one more try after this many.
const SETTLING: u32 = 10;
const SAMPLES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Attach,
    Copy,
}

#[derive(Clone, Copy, Default)]
struct Class {
    /// For each way, its last times for a byte, and how many it has had in all.
    samples: [([f32; SAMPLES], u32); 2],
    /// Messages since the slower way was tried.
    streak: u32,
    again: Option<Way>,
    has_explored: bool,
}

impl Class {
    /// An interruption can only lengthen a time, so the least counts. It is zero until the way has had its `tries`.
    fn time(&self, way: Way, tries: u32) -> f32 {
        let (times, count) = &self.samples[way as usize];
        let least = times.iter().take(*count as usize).copied().reduce(f32::min);
        least.filter(|_| *count >= tries).unwrap_or(0.0)
    }
}

#[derive(Default)]
pub struct Gauge {
    classes: [Class; CLASSES],
    /// All the time that attaching has taken, which is not to be held against another message that it interrupts.
    attaching: Duration,
}

/// When a message began, and the gauge's time of attaching that is no other message's.
#[derive(Clone, Copy)]
pub struct Stopwatch(Instant, Duration);

impl Gauge {
    pub fn start(&self) -> Stopwatch {
        Stopwatch(Instant::now(), self.attaching)
    }

    /// For a message that has been read by attaching since it `began`, wholly or in part.
    pub fn after_attaching(&mut self, began: Instant) -> Stopwatch {
        self.attaching += began.elapsed();
        Stopwatch(began, self.attaching)
    }

    pub fn read(&self, Stopwatch(began, attaching): Stopwatch) -> Duration {
        began.elapsed().saturating_sub(self.attaching - attaching)
    }

    fn class(&mut self, len: usize) -> &mut Class {
        &mut self.classes[(len.max(1).ilog2() / CLASS_BITS) as usize]
    }

    pub fn choose(&mut self, len: usize) -> Way {
        let class = self.class(len);
        // Attaching comes first, and so has the first touch of the buffers.
        let tries = if len >= TELLING { (2, 1) } else { (FIRST_TRIES, FIRST_TRIES) };
        let (attach, copy) = (class.time(Way::Attach, tries.0), class.time(Way::Copy, tries.1));
        let (faster, slower) =
            if attach <= copy { (Way::Attach, Way::Copy) } else { (Way::Copy, Way::Attach) };
        class.streak += 1;
        let loss = (attach - copy).abs() / attach.min(copy);
        let is_due = class.streak as f32 * EXPLORING_SHARE > 2.0 * loss.max(1.0);
        if is_due {
            (class.streak, class.has_explored) = (0, true);
        }
        // Twice in a row, since the first try finds the caches as the other way has left them.
        if is_due || (!class.has_explored && class.streak == SETTLING && len < TELLING) {
            class.again = Some(slower);
            return slower;
        }
        class.again.take().unwrap_or(faster)
    }

    pub fn record(&mut self, way: Way, len: usize, time: Duration) {
        emit!(Debug, "{len} bytes took {time:?} by {way:?}");
        let (times, count) = &mut self.class(len).samples[way as usize];
        times.rotate_right(1);
        (times[0], *count) = (time.as_nanos().max(1) as f32 / len as f32, count.saturating_add(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time for a thousand messages, where each way takes so many microseconds.
    fn run(gauge: &mut Gauge, len: usize, micros: [u64; 2]) -> u64 {
        let message = |_| {
            let way = gauge.choose(len);
            gauge.record(way, len, Duration::from_micros(micros[way as usize]));
            micros[way as usize]
        };
        (0..1000).map(message).sum()
    }

    #[test]
    fn a_slow_start_is_not_held_against_attaching_for_long() {
        let (mut gauge, len) = (Gauge::default(), 4 << 20);
        let message = |index: u64| {
            let way = gauge.choose(len);
            let micros = [300, 400][way as usize] + 1000 / (1 + index);
            gauge.record(way, len, Duration::from_micros(micros));
            way
        };
        let ways = Vec::from_iter((0..100).map(message));
        assert!(ways.contains(&Way::Copy) && ways[12..].iter().all(|&way| way == Way::Attach), "{ways:?}");
    }

    #[test]
    fn it_follows_the_faster_way_as_that_changes_and_for_each_length() {
        let gauge = &mut Gauge::default();
        for micros in [[100, 50], [100, 300], [100, 50], [40, 50]] {
            let best = 1000 * micros[0].min(micros[1]);
            assert!(run(gauge, 1 << 20, micros) < best * 115 / 100, "{micros:?}");
            assert!(run(gauge, 1 << 20, micros) < best * 103 / 100, "{micros:?}");
            assert!(run(gauge, 1 << 16, [9, 5]) < 5000 * 103 / 100);
        }
    }
}
