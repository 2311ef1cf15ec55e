//! Deciding how a job ends. No I/O: the referee is told what happens and when, and gives orders.

mod explanation;
mod vain_waits;

use std::ops::Range;
use std::time::Duration;

use crate::Rank;
use crate::bootstrap::account::Account;
use crate::bootstrap::control::{Gathered, Message, VERSION};
use crate::bootstrap::signal;
use vain_waits::Hearings;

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

/// How long the ranks of a stuck job have to say what they are waiting for.
const AWAIT_ACCOUNTS: Duration = Duration::from_secs(1);

/// The status that `timeout(1)` uses.
const TIMED_OUT: u8 = 124;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub status: u8,
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Exited(u8),
    Killed(i32),
    /// Its connection has closed, and only another launcher knows more.
    Vanished,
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
    /// It has lost a peer. If its program handles SIGTERM, it waits to be told why the job ends.
    is_bereaved: bool,
    /// For a GASNet client, the time for each step of an exit.
    exit_timeout: Option<Duration>,
    /// A GASNet client that has exited, and still serves the others.
    awaits_release: bool,
    ask_at: Option<Duration>,
    terminate_at: Option<Duration>,
    kill_at: Option<Duration>,
    /// What it has said of its waits, when it was last asked.
    account: Option<Account>,
}

/// Times count from the start of the job.
pub struct Referee {
    players: Vec<Player>,
    /// The first failure. It stands even if the job goes on.
    verdict: Option<Verdict>,
    ending: bool,
    /// The end was asked for from outside, so ranks that handle SIGTERM get to do so.
    by_signal: bool,
    /// The launcher has had a signal, and waits for no reader.
    hurried: bool,
    time_limit: Option<Duration>,
    /// A GASNet client has quit, and the others have until then to follow.
    follow_by: Option<Duration>,
    /// When to tell the ranks of a departure.
    announce_at: Option<Duration>,
    /// What ends the job at that time, if nothing else has.
    pending: Option<(Duration, Verdict)>,
    /// The job is stuck, and ends at that time or when all ranks have given their accounts.
    inquiry_ends: Option<Duration>,
    hearings: Hearings,
    pub orders: Vec<Order>,
}

impl Player {
    fn has_departed(&self) -> bool {
        matches!(self.phase, Phase::Finalizing | Phase::Leaving)
    }

    fn owes_account(&self) -> bool {
        !(self.gone
            || self.exiting
            || self.account.is_some()
            || matches!(self.phase, Phase::Outside | Phase::Finished))
    }

    fn terminate(&mut self, rank: Rank, by_signal: bool) -> Option<Order> {
        if self.awaits_release {
            return Some(self.release(rank));
        }
        (!self.exiting || self.is_bereaved).then_some(match (self.exit_timeout, self.phase) {
            (Some(_), _) => Order::Tell(rank, Message::Terminate { by_signal: false }),
            (None, Phase::Outside) => Order::Signal(rank, libc::SIGTERM),
            (None, _) => Order::Tell(rank, Message::Terminate { by_signal }),
        })
    }

    fn release(&mut self, rank: Rank) -> Order {
        (self.awaits_release, self.exiting) = (false, true);
        Order::Tell(rank, Message::Release)
    }
}

pub fn failure(status: u8, message: String) -> Verdict {
    Verdict { status, message: Some(message) }
}

/// Adds to each line of a message the hosts of the ranks that it names.
pub fn with_hosts<'a>(message: &str, host_of: impl Fn(Rank) -> Option<&'a str>) -> String {
    Vec::from_iter(message.lines().map(|line| line_with_hosts(line, &host_of))).join("\n")
}

fn line_with_hosts<'a>(message: &str, host_of: impl Fn(Rank) -> Option<&'a str>) -> String {
    let mut places = Vec::new();
    for after in message.split("rank ").skip(1) {
        let rank = after.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse().ok());
        let place = rank.and_then(|rank| Some(format!("rank {rank} is on {}", host_of(rank)?)));
        places.extend(place.filter(|place| !places.contains(place)));
    }
    if places.is_empty() { message.into() } else { format!("{message} ({})", places.join(", ")) }
}

fn exited(rank: Rank, status: u8) -> Verdict {
    failure(status, format!("rank {rank} exited with status {status}"))
}

impl Referee {
    pub fn new(ranks: u32, timeout: Option<Duration>) -> Self {
        Self {
            players: (0..ranks).map(|_| Player::default()).collect(),
            verdict: None,
            ending: false,
            by_signal: false,
            hurried: false,
            time_limit: timeout,
            follow_by: None,
            announce_at: None,
            pending: None,
            inquiry_ends: None,
            hearings: Hearings::default(),
            orders: Vec::new(),
        }
    }

    /// The verdict, once every rank is gone.
    pub fn outcome(&self) -> Option<Verdict> {
        let unexplained = self.pending.as_ref().map(|(_, verdict)| verdict);
        let all_gone = self.players.iter().all(|player| player.gone);
        all_gone.then(|| self.verdict.as_ref().or(unexplained).cloned().unwrap_or_default())
    }

    /// The verdict, once the job is ending before its time.
    pub fn ending(&self) -> Option<Verdict> {
        let is_due = self.pending.is_some() || self.inquiry_ends.is_some();
        if self.ending { self.verdict.clone() } else { self.outcome().filter(|_| is_due) }
    }

    /// Whether nobody depends on the rank any more.
    pub fn has_finished(&self, rank: Rank) -> bool {
        self.players[rank as usize].phase == Phase::Finished
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub fn deadline(&self) -> Option<Duration> {
        let living = self.players.iter().filter(|player| !player.gone);
        let steps = living.flat_map(|player| [player.ask_at, player.terminate_at, player.kill_at]).flatten();
        steps
            .chain(self.pending.iter().map(|(at, _)| *at))
            .chain(self.time_limit)
            .chain(self.follow_by)
            .chain(self.announce_at)
            .chain(self.inquiry_ends)
            .chain(self.hearings.deadline())
            .min()
    }

    pub fn tick(&mut self, now: Duration) {
        if let Some((_, verdict)) = self.pending.take_if(|(at, _)| *at <= now) {
            self.end(now, verdict);
        }
        if self.follow_by.take_if(|at| *at <= now).is_some() {
            self.end(now, Verdict::default());
        }
        if let Some(limit) = self.time_limit.take_if(|limit| *limit <= now) {
            let text = format!("the job was still running after its --timeout of {limit:?}");
            self.stop(now, failure(TIMED_OUT, text), true);
        }
        self.advance_hearing(now);
        if self.inquiry_ends.is_some_and(|at| at <= now || !self.players.iter().any(Player::owes_account)) {
            self.end(now, Verdict::default());
        }
        self.orders
            .extend(self.announce_at.take_if(|at| *at <= now).map(|_| Order::TellAll(Message::Departed)));
        for (rank, player) in (0..).zip(&mut self.players).filter(|(_, player)| !player.gone) {
            if player.ask_at.take_if(|at| *at <= now).is_some() && !player.exiting && !player.awaits_release {
                self.orders.push(Order::Tell(rank, Message::AskToQuit { by_signal: self.by_signal }));
            }
            if player.terminate_at.take_if(|at| *at <= now).is_some() {
                self.orders.extend(player.terminate(rank, self.by_signal));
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
        let verdict = self.conclude_inquiry().unwrap_or(verdict);
        let grace =
            if verdict.message.is_some() && !self.by_signal { KILL_AFTER_FAILURE } else { KILL_AFTER_EXIT };
        for player in &mut self.players {
            let grace = if player.exiting && verdict.message.is_none() { KILL_EXITING_RANK } else { grace };
            let (terminate_at, grace) =
                player.exit_timeout.map_or((start, grace), |timeout| (start + timeout, KILL_AFTER_FAILURE));
            player.ask_at = player.exit_timeout.and(Some(start));
            (player.terminate_at, player.kill_at) = (Some(terminate_at), Some(terminate_at + grace));
        }
        self.verdict.get_or_insert(verdict);
        (self.pending, self.follow_by, self.hearings) = Default::default();
    }

    /// Like [`end`](Self::end), but first has the ranks say what they are waiting for.
    fn end_explained(&mut self, now: Duration, verdict: Verdict) {
        if self.ending || self.inquiry_ends.is_some() {
            return;
        }
        self.verdict.get_or_insert(verdict);
        (self.inquiry_ends, self.hearings) = (Some(now + AWAIT_ACCOUNTS), Hearings::default());
        self.ask_for_accounts();
    }

    fn ask_for_accounts(&mut self) {
        self.players.iter_mut().for_each(|player| player.account = None);
        let asked = (0..).zip(&self.players).filter(|(_, player)| player.owes_account());
        self.orders.extend(asked.map(|(rank, _)| Order::Tell(rank, Message::Explain)));
    }

    /// If there is an inquiry, adds what it has found to the verdict, and returns that.
    fn conclude_inquiry(&mut self) -> Option<Verdict> {
        self.inquiry_ends.take()?;
        let verdict = self.verdict.as_mut()?;
        // There is nothing to say of a program that does not use the library.
        if self.players.iter().any(|player| player.phase != Phase::Outside) {
            let message = verdict.message.get_or_insert_with(|| "the job has not finished its exit".into());
            message.push_str(&explanation::explain(&self.players));
        }
        Some(verdict.clone())
    }

    /// A GASNet client has ended the job. Ranks that follow by themselves may yet make it a failure.
    fn quit(&mut self, now: Duration, rank: Rank, status: u8) {
        if self.ending {
            return;
        }
        self.follow_by.get_or_insert(now + self.players[rank as usize].exit_timeout.unwrap_or_default());
        if status != 0 {
            self.verdict.get_or_insert(Verdict { status, message: None });
        }
    }

    /// Nobody read the job's output until `when`. GASNet clients that are ending well get their time anew,
    /// since they may have been waiting to print.
    pub fn output_was_held_up(&mut self, when: Duration) {
        if self.hurried || self.verdict.as_ref().is_some_and(|verdict| verdict.status != 0) {
            return;
        }
        let postpone = |step: &mut Option<Duration>, until: Duration| *step = step.map(|at| at.max(until));
        for player in &mut self.players {
            let Some(timeout) = player.exit_timeout else { continue };
            postpone(&mut self.follow_by, when + timeout);
            postpone(&mut player.terminate_at, when + timeout);
            postpone(&mut player.kill_at, when + timeout + KILL_AFTER_FAILURE);
        }
    }

    fn stop(&mut self, now: Duration, verdict: Verdict, explained: bool) {
        self.by_signal |= !self.ending;
        self.hurried = true;
        if explained { self.end_explained(now, verdict) } else { self.end(now, verdict) }
    }

    pub fn interrupted(&mut self, now: Duration, signal: i32) {
        let verdict = failure(128 + signal as u8, format!("ended the job on {}", signal::describe(signal)));
        self.stop(now, verdict, signal == libc::SIGQUIT);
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
        let first_to_depart = matches!(message, Some(Message::Finalizing | Message::Leaving { .. }))
            && !self.players.iter().any(Player::has_departed);
        let player = &mut self.players[rank as usize];
        player.is_bereaved |= matches!(message, Some(Message::Lost(_))) && player.exit_timeout.is_none();
        player.exiting |= player.is_bereaved
            || matches!(message, Some(Message::Exit { .. } | Message::Quit { .. } | Message::Fail(_)));
        match message {
            Some(Message::Join { version: VERSION }) => player.phase = Phase::Joined,
            Some(Message::Contribute(bytes)) => player.contribution = Some(bytes),
            Some(Message::Account(text)) => player.account = Some(Account::read(&text)),
            Some(Message::Finalized) => player.phase = Phase::Finished,
            Some(Message::ExitTimeout { millis }) => {
                player.exit_timeout = Some(Duration::from_millis(millis.into()));
            }
            Some(Message::Quit { status }) => {
                player.awaits_release = true;
                self.quit(now, rank, status);
            }
            Some(message @ (Message::Finalizing | Message::Leaving { .. })) => {
                player.phase = Phase::Finalizing;
                if let Message::Leaving { status } = message {
                    (player.phase, player.awaits_release) = (Phase::Leaving, player.exit_timeout.is_some());
                    self.verdict = self.verdict.take().or((status != 0).then(|| exited(rank, status)));
                }
                player.departed_at = now;
                self.announce_at = self.announce_at.or(first_to_depart.then_some(now + AWAIT_OTHERS));
            }
            Some(Message::Idle { millis }) => {
                player.idle = now.saturating_sub(Duration::from_millis(millis.into()))..now;
                self.suspect(now, false);
            }
            Some(Message::Suspicious) => self.suspect(now, true),
            Some(Message::Exit { status }) => self.end(now, Verdict { status, message: None }),
            Some(Message::Fail(text)) => self.end(now, failure(1, text)),
            Some(Message::Lost(text)) if !self.ending && self.follow_by.is_none() => {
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
            (Fate::Vanished, Phase::Finished) => {}
            (Fate::Vanished, _) => {
                let text = format!("rank {rank} has died, or has been cut off, without finalizing");
                // The launcher should see that rank's own status first.
                self.end(now + LAST_WORDS, failure(1, text));
            }
            (Fate::Killed(signal), _) => {
                let text = format!("rank {rank} was killed by {}", signal::describe(signal));
                self.end(now, failure(128 + signal as u8, text));
            }
            // By `_exit`. Whoever has lost this rank is not to be told that it failed.
            (Fate::Exited(0), Phase::Joined) if player.exit_timeout.is_some() => {
                self.pending = None;
                self.quit(now, rank, 0);
            }
            (Fate::Exited(0), Phase::Joined | Phase::Finalizing | Phase::Leaving) => {
                self.end(now, failure(1, format!("rank {rank} exited with status 0 without finalizing")));
            }
            (Fate::Exited(0), _) => {}
            (Fate::Exited(status), phase) => {
                let verdict = exited(rank, status);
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
        let over = self.ending || self.follow_by.is_some();
        if over && self.players.iter().all(|player| player.gone || player.exiting || player.awaits_release) {
            self.end(now, Verdict::default());
            let waiting = (0..).zip(&mut self.players).filter(|(_, player)| player.awaits_release);
            self.orders.extend(waiting.map(|(rank, player)| player.release(rank)));
        }
        if over || self.players.iter().any(|player| player.exiting) {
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
            self.end_explained(now, failure(1, text));
        } else if self.players.iter().all(|player| player.contribution.is_some()) {
            (self.announce_at, self.hearings) = Default::default();
            self.players
                .iter_mut()
                .filter(|player| player.has_departed())
                .for_each(|player| player.phase = Phase::Joined);
            let contributions = self.players.iter_mut().filter_map(|player| player.contribution.take());
            self.orders.push(Order::TellAll(Message::Gathered(Gathered::pack(contributions))));
        } else if self.players.iter().all(|player| player.phase == Phase::Leaving) {
            for player in &mut self.players {
                (player.phase, player.awaits_release) = (Phase::Finished, false);
            }
            self.orders.push(Order::TellAll(Message::Release));
        }
    }
}

#[cfg(test)]
mod tests;
