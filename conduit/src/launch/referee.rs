//! Deciding how a job ends. No I/O: the referee is told what happens and when, and gives orders.

use std::time::Duration;

use super::signals;
use crate::Rank;
use crate::bootstrap::control::{Gathered, Message, VERSION};

/// How long the real cause has to turn up, after a rank has reported that it lost another.
const AWAIT_CAUSE: Duration = Duration::from_millis(250);
/// When one rank exits with an error, another is often about to print the reason.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// From the order to terminate until SIGKILL: after a failure, and after a rank asked for the exit.
const KILL_AFTER_FAILURE: Duration = Duration::from_millis(400);
const KILL_AFTER_EXIT: Duration = Duration::from_millis(1500);
/// The rank that asked runs its exit handlers.
const KILL_EXITING_RANK: Duration = Duration::from_secs(10);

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
    Leaving,
    /// Nobody depends on it.
    Finished,
}

#[derive(Default)]
struct Player {
    phase: Phase,
    gone: bool,
    contribution: Option<Vec<u8>>,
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
    /// What ends the job at that time, if nothing else has.
    pending: Vec<(Duration, Verdict)>,
    pub orders: Vec<Order>,
}

fn failure(status: u8, message: String) -> Verdict {
    Verdict { status, message: Some(message) }
}

impl Referee {
    pub fn new(ranks: u32, timeout: Option<Duration>) -> Self {
        let timed_out = |limit: Duration| {
            (limit, failure(TIMED_OUT, format!("the job was still running after its --timeout of {limit:?}")))
        };
        Self {
            players: (0..ranks).map(|_| Player::default()).collect(),
            verdict: None,
            ending: false,
            pending: timeout.map(timed_out).into_iter().collect(),
            orders: Vec::new(),
        }
    }

    /// The verdict, once every rank is gone.
    pub fn outcome(&self) -> Option<Verdict> {
        let unexplained =
            self.pending.iter().map(|(_, verdict)| verdict).find(|verdict| verdict.status != TIMED_OUT);
        let all_gone = self.players.iter().all(|player| player.gone);
        all_gone.then(|| self.verdict.as_ref().or(unexplained).cloned().unwrap_or_default())
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub fn deadline(&self) -> Option<Duration> {
        let living = self.players.iter().filter(|player| !player.gone);
        let steps = living.flat_map(|player| [player.terminate_at, player.kill_at]).flatten();
        steps.chain(self.pending.iter().map(|(at, _)| *at)).min()
    }

    pub fn tick(&mut self, now: Duration) {
        if let Some((_, verdict)) = self.pending.iter().find(|(at, _)| *at <= now).cloned() {
            self.end(now, verdict);
        }
        for (rank, player) in (0..).zip(&mut self.players).filter(|(_, player)| !player.gone) {
            if player.terminate_at.take_if(|at| *at <= now).is_some() && !player.exiting {
                self.orders.push(match player.phase {
                    Phase::Outside => Order::Signal(rank, libc::SIGTERM),
                    _ => Order::Tell(rank, Message::Terminate),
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
        let grace = if verdict.message.is_some() { KILL_AFTER_FAILURE } else { KILL_AFTER_EXIT };
        for player in &mut self.players {
            let grace = if player.exiting && verdict.message.is_none() { KILL_EXITING_RANK } else { grace };
            (player.terminate_at, player.kill_at) = (Some(start), Some(start + grace));
        }
        self.verdict.get_or_insert(verdict);
        self.pending.clear();
    }

    pub fn interrupted(&mut self, now: Duration, signal: i32) {
        self.end(now, failure(128 + signal as u8, format!("ended the job on {}", signals::describe(signal))));
    }

    pub fn never_started(&mut self, rank: Rank) {
        self.players[rank as usize].gone = true;
    }

    pub fn hear(&mut self, now: Duration, rank: Rank, message: Option<Message>) {
        let first_to_leave = self.players.iter().all(|player| player.phase != Phase::Leaving);
        let player = &mut self.players[rank as usize];
        player.exiting |= matches!(message, Some(Message::Exit { .. } | Message::Fail(_) | Message::Lost(_)));
        match message {
            Some(Message::Join { version: VERSION }) => player.phase = Phase::Joined,
            Some(Message::Contribute(bytes)) => player.contribution = Some(bytes),
            Some(Message::Finalized) => player.phase = Phase::Finished,
            Some(Message::Leaving) => {
                player.phase = Phase::Leaving;
                self.orders.extend(first_to_leave.then_some(Order::TellAll(Message::Departed(rank))));
            }
            Some(Message::Exit { status }) => self.end(now, Verdict { status, message: None }),
            Some(Message::Fail(text)) => self.end(now, failure(1, text)),
            Some(Message::Lost(text)) if !self.ending => {
                self.pending.push((now + AWAIT_CAUSE, failure(1, text)))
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
            (Fate::Exited(0), Phase::Joined | Phase::Leaving) => {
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
    fn another_protocol_version_is_reported_with_both_numbers() {
        let mut referee = Referee::new(1, None);
        referee.hear(NOW, 0, Some(Message::Join { version: 9 }));
        let message = play_out(referee).0.message.unwrap();
        assert!(message.contains("version 9") && message.contains("version 1"), "{message}");
    }
}
