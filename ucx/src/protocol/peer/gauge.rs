//! Which of cross-memory attach and a pipelined copy is faster from one peer, as the receiver measures it.
//!
//! No fixed cost can tell. Between cores that share a cache a copy is twice as fast, and between others half
//! as fast; the scheduler may move a process from the one case to the other at any time.

use std::time::Duration;

/// Lengths that differ by up to this factor share their measurements.
const CLASS_BITS: u32 = 2;
const CLASSES: usize = (usize::BITS / CLASS_BITS) as usize;
/// The slower way is tried again when the time that it would lose is this share of the time since its last try.
const EXPLORING_SHARE: f32 = 0.02;
/// From this length one try of each way is enough to start with.
const TELLING: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Attach,
    Copy,
}

#[derive(Clone, Copy, Default)]
struct Class {
    /// For each way, the last two times for a byte. Zero is untried, and so comes first.
    samples: [[f32; 2]; 2],
    /// Messages since the slower way was tried.
    streak: u32,
}

impl Class {
    /// An interruption can only lengthen a time, so the lesser counts.
    fn time(&self, way: Way) -> f32 {
        let [older, newer] = self.samples[way as usize];
        older.min(newer)
    }
}

#[derive(Default)]
pub struct Gauge {
    classes: [Class; CLASSES],
    /// All the time that attaching has taken, which is not to be held against a copy that it interrupts.
    pub attaching: Duration,
}

impl Gauge {
    fn class(&mut self, len: usize) -> &mut Class {
        &mut self.classes[(len.max(1).ilog2() / CLASS_BITS) as usize]
    }

    pub fn choose(&mut self, len: usize) -> Way {
        let class = self.class(len);
        let (attach, copy) = (class.time(Way::Attach), class.time(Way::Copy));
        let (faster, slower) =
            if attach <= copy { (Way::Attach, Way::Copy) } else { (Way::Copy, Way::Attach) };
        class.streak += 1;
        let loss = (attach - copy).abs() / attach.min(copy);
        if class.streak as f32 * EXPLORING_SHARE > loss.max(1.0) {
            class.streak = 0;
            return slower;
        }
        faster
    }

    pub fn record(&mut self, way: Way, len: usize, time: Duration) {
        let samples = &mut self.class(len).samples[way as usize];
        let time_a_byte = time.as_nanos().max(1) as f32 / len as f32;
        *samples = [if samples[1] == 0.0 && len >= TELLING { time_a_byte } else { samples[1] }, time_a_byte];
        self.attaching += if way == Way::Attach { time } else { Duration::ZERO };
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
