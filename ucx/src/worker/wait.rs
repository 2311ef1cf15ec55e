//! Waiting: spin, then yield, then sleep.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, Timespec, clock_gettime};

use super::handle::Worker;
use super::shared::{RESTING, Shared, bump};
use super::{handlers, inquiry};
use crate::protocol::{Begun, Engine, RequestId};
use crate::sys::poller;
use crate::sys::spinning::pause_for;
use crate::sys::yielding::{seems_alone, yield_if_cheap};
use crate::transport::Effort;

/// How long after the last sign of life each stage ends.
const SPIN_UNTIL: Duration = Duration::from_micros(50);
const YIELD_UNTIL: Duration = Duration::from_millis(1);
/// In a crowd, yields are counted instead: they are long if others use them, and else only use up a quota.
const CROWDED_YIELDS: u64 = 128;
/// How often a long wait is attended to.
const ATTEND_EVERY: Duration = Duration::from_millis(10);
/// A plain store wakes nobody, so no sleep is longer than this, or than a share of the wait so far.
const LONGEST_NAP: Duration = Duration::from_millis(1);
const NAP_DIVISOR: u32 = 16;
/// A message does wake a sleeper, unless another thread has taken it.
const LONGEST_NAP_FOR_MESSAGE: Duration = Duration::from_millis(50);
/// Where many wait in a chain, their naps add up to the next wait.
const CROWDED_NAP_DIVISOR: u32 = 128;
/// Spins between looks at the clock.
const SPINS: u32 = 64;
const LINGERING_POLLS: u32 = 32;
/// Enough for the answer of a peer that is running.
const CROWDED_LINGERING_POLLS: u64 = 3;

#[derive(Clone, Copy)]
pub enum Patience {
    Unlimited,
    /// The same, where only a message can bring the condition about.
    ForMessage,
    UpTo(Duration),
    WhileAwake,
}

/// How far a wait has come whose loop is the caller's. All zeros is its start.
#[derive(Default)]
#[repr(C)]
pub struct Pacer {
    quiet_polls: u64,
    /// Nanoseconds of the monotonic clock, or zero before the first look at it.
    quiet_since: u64,
}

impl Pacer {
    fn quiet(&mut self) -> Duration {
        let Timespec { tv_sec, tv_nsec } = clock_gettime(ClockId::Monotonic);
        let now = tv_sec as u64 * 1_000_000_000 + tv_nsec as u64;
        if self.quiet_since == 0 {
            self.quiet_since = now;
        }
        Duration::from_nanos(now - self.quiet_since)
    }
}

/// Makes progress during a wait.
pub struct Driver<'a> {
    pub shared: &'a Shared,
    /// Present if handlers may run.
    pub dispatcher: Option<&'a Worker>,
    pub crowded: bool,
}

/// Keeps the progress thread away from the descriptors while it exists.
struct Sleeper<'a>(&'a Shared);

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        if self.0.sleepers.fetch_sub(1, SeqCst) == 1 {
            self.0.interrupt(RESTING);
        }
    }
}

impl<'a> Driver<'a> {
    /// Returns whether the condition held. It is not asked again once it has.
    #[inline]
    pub fn wait(&self, patience: Patience, condition: impl FnMut() -> bool) -> bool {
        let attend = || {
            // A caller with limited patience goes on waiting in its own way, and knows better what for.
            if matches!(patience, Patience::Unlimited) {
                inquiry::answer(|| "waiting for a put, a get, an atomic or a message to complete".into());
            }
        };
        self.wait_attended(patience, condition, attend)
    }

    #[inline]
    pub fn wait_attended(
        &self,
        patience: Patience,
        mut condition: impl FnMut() -> bool,
        attend: impl FnMut(),
    ) -> bool {
        bump(&self.shared.polls);
        // Even a wait that is over at once lets buffered output out.
        self.shared.push();
        self.spin(&mut condition).is_none() || self.wait_longer(patience, &mut condition, attend)
    }

    /// One turn of a loop that waits.
    #[inline]
    pub fn step(&self, pacer: &mut Pacer) {
        pacer.quiet_polls += 1;
        if self.poll(self.effort(pacer.quiet_polls))
            || (self.has_spun_enough(pacer.quiet_polls) && self.give_way(pacer))
        {
            *pacer = Pacer::default();
        }
    }

    /// For a wait's poll of this number, from 1.
    #[inline]
    fn effort(&self, polls: u64) -> Effort {
        let lingers = !self.crowded || (polls <= CROWDED_LINGERING_POLLS && seems_alone());
        if lingers { Effort::Lingering } else { Effort::Quick }
    }

    /// In a crowd, only a thread whose neighbours sleep spins, and only for one round.
    #[inline]
    fn has_spun_enough(&self, polls: u64) -> bool {
        polls.is_multiple_of(SPINS.into()) || (self.crowded && (polls > SPINS.into() || !seems_alone()))
    }

    /// Yields or sleeps, if it is time to. Returns whether anything has happened.
    #[inline(never)]
    fn give_way(&self, pacer: &mut Pacer) -> bool {
        let quiet = pacer.quiet();
        if quiet < SPIN_UNTIL && !self.crowded {
            return false;
        }
        if !self.crowded {
            // From now on, every turn comes here.
            pacer.quiet_polls = u64::from(SPINS - 1);
        }
        inquiry::answer(|| "waiting in GASNET_BLOCKUNTIL".into());
        let mut sleeper = None;
        if !self.yields(quiet, pacer.quiet_polls) && self.arm(&mut sleeper, quiet) {
            poller::sleep(self.shared.descriptors(), Some(self.nap(quiet)));
        }
        drop(sleeper);
        self.poll(Effort::Thorough)
    }

    /// Yields and returns true, unless it is time to sleep.
    fn yields(&self, quiet: Duration, turns: u64) -> bool {
        (if self.crowded { turns < CROWDED_YIELDS } else { quiet < YIELD_UNTIL }) && yield_if_cheap()
    }

    fn nap(&self, quiet: Duration) -> Duration {
        (quiet / if self.crowded { CROWDED_NAP_DIVISOR } else { NAP_DIVISOR }).min(LONGEST_NAP)
    }

    /// The start of a wait for a request, in one hold of the lock. It ends early if a handler is due.
    #[inline(never)]
    pub fn spin_for(&self, request: RequestId) -> Begun {
        self.shared.push();
        let mut engine = self.shared.engine.lock();
        // Other threads may want the lock, or the CPU.
        for _ in 0..if self.crowded || !engine.is_biased() { 0 } else { LINGERING_POLLS } {
            match engine.take(request) {
                Begun::Pending(_) if self.has_mail(&engine) => break,
                Begun::Pending(_) => _ = self.shared.poll_inline(&mut engine, Effort::Lingering),
                over => return over,
            }
        }
        Begun::Pending(request)
    }

    /// One round of spinning. `None` if the condition held, or else whether anything happened.
    #[inline]
    fn spin(&self, condition: &mut impl FnMut() -> bool) -> Option<bool> {
        let (mut happened, mut has_just_asked) = (false, false);
        for polls in 1..=if self.crowded && !seems_alone() { 1 } else { SPINS } {
            if !has_just_asked && condition() {
                return None;
            }
            // When the links are idle, the awaited event is a store to memory, and polling would delay it.
            has_just_asked = self.shared.is_watched();
            if !has_just_asked {
                happened |= self.poll(self.effort(polls.into()));
            } else if pause_for(&mut *condition) {
                return None;
            }
        }
        Some(happened)
    }

    #[inline]
    pub fn poll(&self, effort: Effort) -> bool {
        match self.dispatcher {
            Some(worker) => worker.poll_and_dispatch(effort),
            None => self.shared.poll(&mut self.shared.engine.lock(), effort),
        }
    }

    #[inline(never)]
    fn wait_longer(
        &self,
        patience: Patience,
        condition: &mut impl FnMut() -> bool,
        mut attend: impl FnMut(),
    ) -> bool {
        let started = Instant::now();
        let (mut attended_at, mut yields) = (started, 0);
        let (mut lively_at, mut sleeper, mut woken) = (started, None, false);
        loop {
            // A handler may take long, so the progress thread is called back before one runs.
            let effort = if woken { Effort::Thorough } else { Effort::Quick };
            if sleeper.is_some() && self.stirs(effort) {
                (sleeper, lively_at, yields) = (None, Instant::now(), 0);
            }
            let mut happened = sleeper.is_none() && self.poll(effort);
            if condition() {
                return true;
            }
            let now = Instant::now();
            let quiet = if happened { Duration::ZERO } else { now - lively_at };
            woken = false;
            if now - attended_at >= ATTEND_EVERY {
                attended_at = now;
                attend();
            }
            match patience {
                Patience::UpTo(limit) if now - started >= limit => return false,
                Patience::WhileAwake if now - started >= YIELD_UNTIL => return false,
                _ if quiet < SPIN_UNTIL && !self.crowded => match self.spin(condition) {
                    Some(more) => happened |= more,
                    None => return true,
                },
                _ if self.yields(quiet, yields) => {
                    // The poll that follows takes system calls, which all who share this CPU would wait for.
                    if condition() {
                        return true;
                    }
                    yields += 1;
                    // The thread of a worker that is watched would tell.
                    woken = !self.shared.is_watched();
                }
                Patience::WhileAwake => return false,
                _ => {
                    let armed = self.arm(&mut sleeper, now - started);
                    // The progress thread may have brought the condition about just before.
                    if condition() {
                        return true;
                    }
                    let nap = match patience {
                        Patience::ForMessage if self.shared.engine.lock().is_biased() => {
                            quiet.min(LONGEST_NAP_FOR_MESSAGE)
                        }
                        _ => self.nap(quiet),
                    };
                    woken = !armed || poller::sleep(self.shared.descriptors(), Some(nap));
                }
            }
            if happened {
                (lively_at, yields) = (now, 0);
            }
        }
    }

    /// Polls without running handlers, and returns whether anything happened or awaits a handler.
    fn stirs(&self, effort: Effort) -> bool {
        let mut engine = self.shared.engine.lock();
        self.shared.poll(&mut engine, effort) || self.has_mail(&engine)
    }

    fn has_mail(&self, engine: &Engine) -> bool {
        self.dispatcher.is_some() && handlers::are_due(engine)
    }

    /// False if there is work to do instead of sleeping.
    fn arm(&self, sleeper: &mut Option<Sleeper<'a>>, waited: Duration) -> bool {
        let mut engine = self.shared.engine.lock();
        engine.warn_of_flood(waited);
        sleeper.get_or_insert_with(|| {
            self.shared.sleepers.fetch_add(1, SeqCst);
            Sleeper(self.shared)
        });
        let armed = !self.has_mail(&engine) && engine.arm();
        if !armed {
            self.shared.note_activity();
        }
        armed
    }
}
