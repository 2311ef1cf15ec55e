//! Deciding how a job ends. No I/O: the referee is told what happens and when, and gives orders.

use std::ops::Range;
use std::time::Duration;

use super::signals;
use crate::Rank;
use crate::bootstrap::control::{Gathered, Message, VERSION};

/// How long the real cause has to turn up, after a rank has reported that it lost another.
const AWAIT_CAUSE: Duration = Duration::from_millis(250);
/// When one rank exits with an error, another is often about to print the reason.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// From the order to terminate until SIGKILL: after a failure, and when the end was asked for.
const KILL_AFTER_FAILURE: Duration = Duration::from_millis(400);
const KILL_AFTER_EXIT: Duration = Duration::from_millis(1500);
/// The rank that asked runs its exit handlers.
const KILL_EXITING_RANK: Duration = Duration::from_secs(10);

/// How long a rank may finalize or exit alone, before the others are asked to report their waits.
const AWAIT_OTHERS: Duration = Duration::from_millis(100);
/// How long all must have waited at once, for nothing to be still on its way.
const IN_VAIN: Duration = Duration::from_millis(200);

/// The status that `timeout(1)` uses.
const TIMED_OUT: u8 = 124;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub status: u8,
    pub message: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Fate {
    Exited(u8),
    Killed(i32),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Order {
    TellAll(Message),
    Tell(Rank, Message),
    Signal(Rank, i32),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    /// It has not used the library yet, and may never.
    #[default]
    Outside,
    Joined,
    Finalizing,
    Leaving,
    /// Nobody depends on it.
    Finished,
}

#[derive(Default)]
struct Player {
    phase: Phase,
    gone: bool,
    contribution: Option<Vec<u8>>,
    /// When it began to finalize or to leave.
    departed_at: Duration,
    /// The last time span in which it is known to have been waiting, with nothing moving.
    idle: Range<Duration>,
    /// It has asked for the job to end, and is ending by itself.
    exiting: bool,
    terminate_at: Option<Duration>,
    kill_at: Option<Duration>,
}

/// Times count from the start of the job.
pub struct Referee {
    players: Vec<Player>,
    /// The first failure. It stands even if the job goes on.
    verdict: Option<Verdict>,
    ending: bool,
    /// The end was asked for from outside, so ranks that handle SIGTERM get to do so.
    by_signal: bool,
    time_limit: Option<Duration>,
    /// When to tell the ranks of a departure.
    announce_at: Option<Duration>,
    /// What ends the job at that time, if nothing else has.
    pending: Option<(Duration, Verdict)>,
    pub orders: Vec<Order>,
}

impl Player {
    fn has_departed(&self) -> bool {
        matches!(self.phase, Phase::Finalizing | Phase::Leaving)
    }
}

fn failure(status: u8, message: String) -> Verdict {
    Verdict { status, message: Some(message) }
}

impl Referee {
    pub fn new(ranks: u32, timeout: Option<Duration>) -> Self {
        Self {
            players: (0..ranks).map(|_| Player::default()).collect(),
            verdict: None,
            ending: false,
            by_signal: false,
            time_limit: timeout,
            announce_at: None,
            pending: None,
            orders: Vec::new(),
        }
    }

    /// The verdict, once every rank is gone.
    pub fn outcome(&self) -> Option<Verdict> {
        let unexplained = self.pending.as_ref().map(|(_, verdict)| verdict);
        let all_gone = self.players.iter().all(|player| player.gone);
        all_gone.then(|| self.verdict.as_ref().or(unexplained).cloned().unwrap_or_default())
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub fn deadline(&self) -> Option<Duration> {
        let living = self.players.iter().filter(|player| !player.gone);
        let steps = living.flat_map(|player| [player.terminate_at, player.kill_at]).flatten();
        steps
            .chain(self.pending.iter().map(|(at, _)| *at))
            .chain(self.time_limit)
            .chain(self.announce_at)
            .min()
    }

    pub fn tick(&mut self, now: Duration) {
        if let Some((_, verdict)) = self.pending.take_if(|(at, _)| *at <= now) {
            self.end(now, verdict);
        }
        if let Some(limit) = self.time_limit.take_if(|limit| *limit <= now) {
            let text = format!("the job was still running after its --timeout of {limit:?}");
            self.stop(now, failure(TIMED_OUT, text));
        }
        self.orders
            .extend(self.announce_at.take_if(|at| *at <= now).map(|_| Order::TellAll(Message::Departed)));
        for (rank, player) in (0..).zip(&mut self.players).filter(|(_, player)| !player.gone) {
            if player.terminate_at.take_if(|at| *at <= now).is_some() && !player.exiting {
                self.orders.push(match player.phase {
                    Phase::Outside => Order::Signal(rank, libc::SIGTERM),
                    _ => Order::Tell(rank, Message::Terminate { by_signal: self.by_signal }),
                });
            }
            if player.kill_at.take_if(|at| *at <= now).is_some() {
                self.orders.push(Order::Signal(rank, libc::SIGKILL));
            }
        }
    }

    /// Ends the job, starting at `start`, unless it is ending already.
    pub fn end(&mut self, start: Duration, verdict: Verdict) {
        if std::mem::replace(&mut self.ending, true) {
            return;
        }
        let grace =
            if verdict.message.is_some() && !self.by_signal { KILL_AFTER_FAILURE } else { KILL_AFTER_EXIT };
        for player in &mut self.players {
            let grace = if player.exiting && verdict.message.is_none() { KILL_EXITING_RANK } else { grace };
            (player.terminate_at, player.kill_at) = (Some(start), Some(start + grace));
        }
        self.verdict.get_or_insert(verdict);
        self.pending = None;
    }

    fn stop(&mut self, now: Duration, verdict: Verdict) {
        self.by_signal |= !self.ending;
        self.end(now, verdict);
    }

    pub fn interrupted(&mut self, now: Duration, signal: i32) {
        self.stop(
            now,
            failure(128 + signal as u8, format!("ended the job on {}", signals::describe(signal))),
        );
    }

    pub fn never_started(&mut self, rank: Rank) {
        self.players[rank as usize].gone = true;
    }

    /// The rank's program has ended, under a wrapper that may go on.
    pub fn lifeline_closed(&mut self, now: Duration, rank: Rank) {
        let player = &self.players[rank as usize];
        if player.phase != Phase::Finished && !player.exiting && !self.ending {
            let text = format!(
                "rank {rank} ended without finalizing, under a wrapper that has not passed on its status"
            );
            // This is nearer the cause than another rank's report that it lost this one.
            self.pending.get_or_insert((now + AWAIT_CAUSE, Verdict::default())).1 = failure(1, text);
        }
    }

    pub fn hear(&mut self, now: Duration, rank: Rank, message: Option<Message>) {
        let first_to_depart = !self.players.iter().any(Player::has_departed);
        let player = &mut self.players[rank as usize];
        player.exiting |= matches!(message, Some(Message::Exit { .. } | Message::Fail(_) | Message::Lost(_)));
        match message {
            Some(Message::Join { version: VERSION }) => player.phase = Phase::Joined,
            Some(Message::Contribute(bytes)) => player.contribution = Some(bytes),
            Some(Message::Finalized) => player.phase = Phase::Finished,
            Some(message @ (Message::Finalizing | Message::Leaving)) => {
                player.phase = if message == Message::Leaving { Phase::Leaving } else { Phase::Finalizing };
                player.departed_at = now;
                self.announce_at = self.announce_at.or(first_to_depart.then_some(now + AWAIT_OTHERS));
            }
            Some(Message::Idle { millis }) => {
                player.idle = now.saturating_sub(Duration::from_millis(millis.into()))..now;
                if self.is_deadlocked() {
                    self.end_vain_wait(now, rank, Player::has_departed);
                }
            }
            // A rank that is finalizing may just have passed the same barrier, and says nothing by itself.
            Some(Message::AwaitingAll { millis }) if Duration::from_millis(millis.into()) >= IN_VAIN => {
                self.end_vain_wait(now, rank, |other| {
                    other.phase == Phase::Leaving && other.departed_at + IN_VAIN <= now
                });
            }
            Some(Message::AwaitingAll { .. }) => {}
            Some(Message::Exit { status }) => self.end(now, Verdict { status, message: None }),
            Some(Message::Fail(text)) => self.end(now, failure(1, text)),
            Some(Message::Lost(text)) if !self.ending => {
                self.pending.get_or_insert((now + AWAIT_CAUSE, failure(1, text)));
            }
            Some(Message::Lost(_)) => {}
            Some(Message::Join { version }) => {
                let text = format!(
                    "rank {rank} speaks version {version} of the launch protocol, and this launcher version \
                     {VERSION}; use the launcher that came with the program's library"
                );
                self.end(now, failure(1, text));
            }
            _ => self.end(now, failure(1, format!("rank {rank} wrote nonsense to the launcher's socket"))),
        }
        self.settle(now);
    }

    /// Call this only when everything that the rank said has been heard.
    pub fn bury(&mut self, now: Duration, rank: Rank, fate: Fate) {
        let player = &mut self.players[rank as usize];
        player.gone = true;
        match (fate, player.phase) {
            _ if player.exiting => {}
            (Fate::Killed(signal), _) => {
                let text = format!("rank {rank} was killed by {}", signals::describe(signal));
                self.end(now, failure(128 + signal as u8, text));
            }
            (Fate::Exited(0), Phase::Joined | Phase::Finalizing | Phase::Leaving) => {
                self.end(now, failure(1, format!("rank {rank} exited with status 0 without finalizing")));
            }
            (Fate::Exited(0), _) => {}
            (Fate::Exited(status), phase) => {
                let verdict = failure(status, format!("rank {rank} exited with status {status}"));
                match phase {
                    // The others no longer need it, and may be writing their results.
                    Phase::Finished => _ = self.verdict.get_or_insert(verdict),
                    _ => self.end(now + LAST_WORDS, verdict),
                }
            }
        }
        self.settle(now);
    }

    /// Ends the job for the wait of `rank`, which one of the ranks that `is_culprit` picks will never end.
    fn end_vain_wait(&mut self, now: Duration, rank: Rank, is_culprit: impl Fn(&Player) -> bool) {
        if let Some(culprit) = self.players.iter().position(is_culprit) {
            let deed = match self.players[culprit].phase {
                Phase::Leaving => "exited with status 0 without finalizing",
                _ => "is finalizing",
            };
            self.end(
                now,
                failure(1, format!("rank {culprit} {deed}, while rank {rank} waits for it in vain")),
            );
        }
    }

    /// Whether there was a time when every rank had departed or was waiting.
    fn is_deadlocked(&self) -> bool {
        let span = |player: &Player| {
            if player.has_departed() { player.departed_at..Duration::MAX } else { player.idle.clone() }
        };
        let common = self.players.iter().map(span).reduce(|a, b| a.start.max(b.start)..a.end.min(b.end));
        common.is_some_and(|common| common.end.saturating_sub(common.start) >= IN_VAIN)
    }

    /// Completes what all ranks have reached, and ends a wait for a rank that will never come.
    fn settle(&mut self, now: Duration) {
        if self.ending || self.players.iter().any(|player| player.exiting) {
            return;
        }
        let is_absent = |player: &Player| player.gone || player.phase == Phase::Leaving;
        let waiting = self.players.iter().position(|player| player.contribution.is_some());
        if let (Some(absent), Some(waiting)) = (self.players.iter().position(is_absent), waiting) {
            let step =
                if self.players[absent].phase == Phase::Leaving { "finalizing" } else { "initializing" };
            let text = format!(
                "rank {absent} exited with status 0 without {step}, while rank {waiting} waits for it"
            );
            self.end(now, failure(1, text));
        } else if self.players.iter().all(|player| player.contribution.is_some()) {
            self.announce_at = None;
            self.players
                .iter_mut()
                .filter(|player| player.has_departed())
                .for_each(|player| player.phase = Phase::Joined);
            let contributions = self.players.iter_mut().filter_map(|player| player.contribution.take());
            self.orders.push(Order::TellAll(Message::Gathered(Gathered::pack(contributions))));
        } else if self.players.iter().all(|player| player.phase == Phase::Leaving) {
            self.players.iter_mut().for_each(|player| player.phase = Phase::Finished);
            self.orders.push(Order::TellAll(Message::Release));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Duration = Duration::ZERO;

    fn joined(ranks: u32) -> Referee {
        let mut referee = Referee::new(ranks, None);
        (0..ranks).for_each(|rank| referee.hear(NOW, rank, Some(Message::Join { version: VERSION })));
        referee
    }

    /// Lets time pass while every rank ignores all but SIGKILL. Returns the verdict and when it came.
    fn play_out(mut referee: Referee) -> (Verdict, Duration) {
        let mut now = NOW;
        while referee.outcome().is_none() {
            now = referee.deadline().expect("the job would hang");
            referee.tick(now);
            for order in std::mem::take(&mut referee.orders) {
                if let Order::Signal(rank, libc::SIGKILL) = order {
                    referee.bury(now, rank, Fate::Killed(libc::SIGKILL));
                }
            }
        }
        (referee.outcome().unwrap(), now)
    }

    #[test]
    fn a_death_is_blamed_on_the_dead_rank_even_if_a_peer_notices_first() {
        let mut referee = joined(3);
        referee.hear(NOW, 0, Some(Message::Lost("rank 0 lost rank 2".into())));
        referee.bury(NOW, 0, Fate::Exited(1));
        referee.bury(NOW, 2, Fate::Killed(libc::SIGSEGV));
        assert_eq!(play_out(referee).0, failure(139, "rank 2 was killed by signal 11 (SIGSEGV)".into()));
    }

    #[test]
    fn so_is_a_death_under_a_wrapper() {
        let mut referee = joined(3);
        referee.hear(NOW, 0, Some(Message::Lost("rank 0 lost rank 2".into())));
        [2, 0].into_iter().for_each(|rank| referee.lifeline_closed(NOW, rank));
        assert!(play_out(referee).0.message.unwrap().starts_with("rank 2 ended"));
    }

    #[test]
    fn a_loss_with_no_cause_ends_the_job_within_a_second() {
        for ranks in [1, 2] {
            let mut referee = joined(ranks);
            referee.hear(NOW, 0, Some(Message::Lost("cut off".into())));
            referee.bury(NOW, 0, Fate::Exited(1));
            let (verdict, when) = play_out(referee);
            assert!(verdict == failure(1, "cut off".into()) && when < Duration::from_secs(1));
        }
    }

    #[test]
    fn the_first_failure_stands_and_stubborn_ranks_are_gone_within_a_second() {
        let mut referee = joined(3);
        referee.bury(NOW, 1, Fate::Exited(7));
        referee.hear(NOW, 0, Some(Message::Fail("later".into())));
        let (verdict, when) = play_out(referee);
        assert!(verdict.status == 7 && when < Duration::from_secs(1));
    }

    #[test]
    fn an_error_after_finalizing_lets_the_others_finish() {
        let mut referee = joined(2);
        (0..2).for_each(|rank| referee.hear(NOW, rank, Some(Message::Finalized)));
        referee.bury(NOW, 0, Fate::Exited(3));
        assert_eq!((referee.deadline(), referee.outcome()), (None, None));
        referee.bury(NOW, 1, Fate::Exited(4));
        assert_eq!(referee.outcome().unwrap().status, 3);
    }

    #[test]
    fn a_wait_is_in_vain_only_if_all_others_wait_at_the_same_time() {
        let (mut referee, at) = (joined(3), Duration::from_millis);
        referee.hear(NOW, 2, Some(Message::Finalizing));
        referee.hear(at(5000), 0, Some(Message::Idle { millis: 5000 }));
        referee.hear(at(5000), 0, Some(Message::AwaitingAll { millis: 5000 }));
        referee.hear(at(6000), 1, Some(Message::Idle { millis: 900 }));
        assert!(!referee.ending);
        referee.hear(at(6000), 0, Some(Message::Idle { millis: 300 }));
        assert_eq!(
            play_out(referee).0,
            failure(1, "rank 2 is finalizing, while rank 0 waits for it in vain".into())
        );
    }

    #[test]
    fn another_protocol_version_is_reported_with_both_numbers() {
        let mut referee = Referee::new(1, None);
        referee.hear(NOW, 0, Some(Message::Join { version: 9 }));
        let message = play_out(referee).0.message.unwrap();
        assert!(message.contains("version 9") && message.contains("version 1"), "{message}");
    }
}
