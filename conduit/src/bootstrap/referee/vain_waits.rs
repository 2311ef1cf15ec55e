//! Finding out whether ranks wait in vain for one that has departed.
//!
//! Silence proves nothing, since the network may be sending something again. So a rank's report only starts a
//! *hearing*, in which all give their accounts. The job ends when two hearings in a row find the same.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use super::{AWAIT_ACCOUNTS, Phase, Player, Referee, failure};
use crate::bootstrap::account::{Account, Clue};

/// How long all must have waited at once.
const IN_VAIN: Duration = Duration::from_millis(200);
/// Hearings that find nothing grow rarer, since a job may well go on for hours after one rank has finished.
const PAUSES: Range<Duration> = Duration::from_millis(50)..Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Finding {
    culprit: usize,
    /// The rank that needs it, and for what. `None` if all are waiting.
    need: Option<(usize, Clue)>,
}

#[derive(Default)]
pub struct Hearings {
    /// When the one that is open began.
    open: Option<Duration>,
    next_at: Duration,
    pause: Duration,
    /// What the last ones have found, and when the first of those began and ended.
    suspected: Option<(Finding, Range<Duration>)>,
}

impl Hearings {
    pub fn deadline(&self) -> Option<Duration> {
        self.open.map(|began| began + AWAIT_ACCOUNTS)
    }
}

impl Referee {
    /// A rank has waited long, for something that its account would name, or else with all others.
    pub(super) fn suspect(&mut self, now: Duration, has_clue: bool) {
        if self.hearings.open.is_none()
            && now >= self.hearings.next_at
            && !self.ending
            && self.inquiry_ends.is_none()
            && self.players.iter().any(Player::has_departed)
            && (has_clue || self.all_idle().is_some())
        {
            self.hearings.open = Some(now);
            self.ask_for_accounts();
        }
    }

    /// Concludes the open hearing, if all have spoken or its time is up.
    pub(super) fn advance_hearing(&mut self, now: Duration) {
        let is_over = |began: &mut Duration| {
            *began + AWAIT_ACCOUNTS <= now || !self.players.iter().any(Player::owes_account)
        };
        let Some(began) = self.hearings.open.take_if(is_over) else { return };
        let finding = self.unmet_need().or_else(|| self.standstill());
        let earlier = self.hearings.suspected.take();
        let earlier = earlier.filter(|earlier| Some(earlier.0) == finding && self.is_unbroken(earlier));
        match (finding, earlier) {
            (_, Some((finding, first))) if self.is_proven(finding, &first, began) => {
                self.convict(now, finding)
            }
            (_, Some(earlier)) => self.hearings.suspected = Some(earlier),
            (Some(finding), _) => {
                (self.hearings.suspected, self.hearings.pause) =
                    (Some((finding, began..now)), Duration::ZERO);
            }
            (None, _) => {}
        }
        self.hearings.pause = (self.hearings.pause * 3 / 2).clamp(PAUSES.start, PAUSES.end);
        self.hearings.next_at = now + self.hearings.pause;
    }

    fn accounts(&self) -> impl Iterator<Item = (usize, &Account)> {
        self.players.iter().enumerate().filter_map(|(rank, player)| Some((rank, player.account.as_ref()?)))
    }

    /// A wait for a collective that a departed rank has not entered, or for a lock that it has kept.
    fn unmet_need(&self) -> Option<Finding> {
        let departed = Vec::from_iter(self.accounts().filter(|&(rank, _)| self.players[rank].has_departed()));
        let mut examined = HashSet::new();
        let waits = self.accounts().flat_map(|(rank, account)| {
            account.waits.iter().filter_map(move |(_, clue)| Some((rank, account, (*clue)?)))
        });
        { waits }.find_map(|(waiter, account, clue)| {
            let is_culprit = |&&(rank, theirs): &&(usize, &Account)| match clue {
                Clue::Behind(ahead) => rank == ahead as usize && !theirs.is_sending,
                Clue::Collective(team, number) => {
                    theirs.started_in(team).is_some_and(|started| started <= number)
                }
            };
            let is_ambiguous =
                matches!(clue, Clue::Collective(team, _) if account.started_in(team).is_none());
            let (culprit, _) =
                (!is_ambiguous && examined.insert(clue)).then(|| departed.iter().find(is_culprit))??;
            Some(Finding { culprit: *culprit, need: Some((waiter, clue)) })
        })
    }

    /// Every rank has departed or is waiting, and nothing is on its way.
    fn standstill(&self) -> Option<Finding> {
        // A library that knows no accounts has only its reports to go by.
        let are_heard = !self.players.iter().any(Player::owes_account) || self.accounts().next().is_none();
        let is_silent = are_heard && self.accounts().all(|(_, account)| !account.is_sending);
        self.all_idle().filter(|_| is_silent)?;
        Some(Finding { culprit: self.players.iter().position(Player::has_departed)?, need: None })
    }

    /// Whether a finding that has held from the hearing `first` to one that `began` then can be no accident.
    fn is_proven(&self, finding: Finding, first: &Range<Duration>, began: Duration) -> bool {
        let settled =
            first.end + self.accounts().map(|(_, account)| account.unseen).max().unwrap_or_default();
        match finding.need {
            Some((_, Clue::Collective(..))) => true,
            Some((_, Clue::Behind(_))) => began >= settled,
            None => self.all_idle().is_some_and(|idle| idle.end > settled),
        }
    }

    /// False for a standstill in which something has moved since it was first found.
    fn is_unbroken(&self, (finding, first): &(Finding, Range<Duration>)) -> bool {
        finding.need.is_some() || self.all_idle().is_some_and(|idle| idle.start <= first.start)
    }

    /// The last time span in which every rank had departed or was waiting, if that was long.
    fn all_idle(&self) -> Option<Range<Duration>> {
        let span = |player: &Player| {
            if player.has_departed() { player.departed_at..Duration::MAX } else { player.idle.clone() }
        };
        let common = self.players.iter().map(span).reduce(|a, b| a.start.max(b.start)..a.end.min(b.end));
        common.filter(|common| common.end.saturating_sub(common.start) >= IN_VAIN)
    }

    fn convict(&mut self, now: Duration, Finding { culprit, need }: Finding) {
        let deed = match self.players[culprit].phase {
            Phase::Leaving if self.players[culprit].exit_timeout.is_some() => "has exited",
            Phase::Leaving => "exited with status 0 without finalizing",
            _ => "is finalizing",
        };
        let first_waiter = || self.players.iter().position(|player| !player.has_departed());
        let Some(waiter) = need.map(|(waiter, _)| waiter).or_else(first_waiter) else { return };
        let text = format!("rank {culprit} {deed}, while rank {waiter} waits for it in vain");
        self.verdict.get_or_insert(failure(1, text));
        // The accounts of this hearing explain it.
        self.inquiry_ends = Some(now);
    }
}
