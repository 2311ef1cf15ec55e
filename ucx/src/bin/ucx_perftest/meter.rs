//! Timing a run.

use std::sync::LazyLock;
use std::time::Instant;

use quanta::Clock;

use crate::catalogue::Flow;
use crate::plan::Plan;

/// The percentile is that of the last so many iterations, as in UCX.
const SAMPLES: usize = 2048;

/// The CPU's own counter, where it is steady: the system's clock costs as much as a short send.
static COUNTER: LazyLock<Clock> = LazyLock::new(Clock::new);

/// The averages over some iterations. A ping-pong counts as two messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    pub seconds_each: f64,
    pub bytes_a_second: f64,
    pub messages_a_second: f64,
}

pub struct Reading {
    pub iterations: u64,
    /// In seconds for each message.
    pub percentile: f64,
    /// Since the reading before.
    pub recent: Rates,
    pub overall: Rates,
}

pub struct Meter<'a> {
    plan: &'a Plan,
    counter: Clock,
    ticks_a_second: u64,
    /// The ticks that each of the last iterations took.
    samples: Box<[u64; SAMPLES]>,
    iterations: u64,
    last_tick: u64,
    reading_due: u64,
    started: Instant,
    last_reading: (Instant, u64),
}

impl<'a> Meter<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        const MANY_TICKS: u64 = 1 << 32;
        let counter = COUNTER.clone();
        let ticks_a_second = (MANY_TICKS as f64 / counter.delta(0, MANY_TICKS).as_secs_f64()) as u64;
        let (samples, started) = (Box::new([0; SAMPLES]), Instant::now());
        let last_reading = (started, 0);
        Self {
            plan,
            counter,
            ticks_a_second,
            samples,
            iterations: 0,
            last_tick: 0,
            reading_due: 0,
            started,
            last_reading,
        }
    }

    pub fn start(&mut self) {
        (self.iterations, self.started, self.last_tick) = (0, Instant::now(), self.counter.raw());
        (self.last_reading, self.reading_due) = ((self.started, 0), self.last_tick + self.ticks_a_second);
    }

    /// Ends an iteration. True if a second has passed since the last reading.
    #[inline(always)]
    pub fn tick(&mut self) -> bool {
        let now = self.counter.raw();
        self.samples[self.iterations as usize % SAMPLES] = now.saturating_sub(self.last_tick);
        (self.iterations, self.last_tick) = (self.iterations + 1, now);
        now >= self.reading_due
    }

    /// There must have been an iteration since the last reading.
    #[cold]
    pub fn read(&mut self) -> Reading {
        let (now, iterations) = (Instant::now(), self.iterations);
        let (then, earlier) = std::mem::replace(&mut self.last_reading, (now, iterations));
        self.reading_due = self.last_tick + self.ticks_a_second;

        let messages_each = if self.plan.test.flow == Flow::PingPong { 2.0 } else { 1.0 };
        let rates = |count: u64, since: Instant| {
            let rate = count as f64 * messages_each / (now - since).as_secs_f64();
            Rates {
                seconds_each: rate.recip(),
                bytes_a_second: rate * self.plan.size as f64,
                messages_a_second: rate,
            }
        };
        let mut samples = self.samples[..iterations.min(SAMPLES as u64) as usize].to_vec();
        let ticks = percentile(&mut samples, self.plan.settings.percentile);
        Reading {
            iterations,
            percentile: ticks as f64 / self.ticks_a_second as f64 / messages_each,
            recent: rates(iterations - earlier, then),
            overall: rates(iterations, self.started),
        }
    }
}

fn percentile(samples: &mut [u64], rank: f64) -> u64 {
    *samples.select_nth_unstable(((samples.len() - 1) as f64 * rank / 100.0) as usize).1
}

#[test]
fn a_percentile_rounds_down_to_a_sample() {
    assert_eq!(
        [0.0, 50.0, 99.0, 100.0].map(|rank| percentile(&mut [40, 10, 30, 20], rank)),
        [10, 20, 30, 40]
    );
}
