//! Turning the ranks' accounts into a few lines that say why the job is stuck.

use std::collections::HashMap;

use super::{Phase, Player};
use crate::Rank;
use crate::bootstrap::account::{Clue, TeamName};

/// A large job in which every rank says something else must not flood the terminal.
const MOST_LINES: usize = 24;
const MOST_RUNS: usize = 12;

/// For example "rank 3" or "ranks 0-4, 7". They must be in order.
fn name_ranks(ranks: &[Rank]) -> String {
    let runs = Vec::from_iter(ranks.chunk_by(|&a, &b| a + 1 == b));
    let (shown, others) = runs.split_at(runs.len().min(MOST_RUNS));
    let name = |run: &&[Rank]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let list = Vec::from_iter(shown.iter().map(name)).join(", ");
    match (ranks.len(), others.iter().map(|run| run.len()).sum::<usize>()) {
        (1, _) => format!("rank {list}"),
        (_, 0) => format!("ranks {list}"),
        (_, more) => format!("ranks {list} and {more} more"),
    }
}

struct Inquest<'a> {
    players: &'a [Player],
    /// What has been found about a collective, and about a lock. Thousands of ranks may ask the same.
    collectives: HashMap<(TeamName, u64), String>,
    holders: HashMap<(&'a str, Rank), Rank>,
}

impl<'a> Inquest<'a> {
    fn ranks(&self, pick: impl Fn(Rank, &Player) -> bool) -> Vec<Rank> {
        (0..).zip(self.players).filter(|&(rank, player)| pick(rank, player)).map(|(rank, _)| rank).collect()
    }

    fn about_collective(&self, team: TeamName, number: u64) -> String {
        let started = |player: &Player| {
            let seats = player.account.iter().flat_map(|account| &account.teams);
            seats.filter(|(name, _)| *name == team).map(|&(_, started)| started).min()
        };
        let members = self.ranks(|rank, player| match team {
            [_, 0, _] => started(player).is_some(),
            [first, step, size] => {
                rank.checked_sub(first).is_some_and(|distance| distance % step == 0 && distance / step < size)
            }
        });
        let among_members = |pick: &dyn Fn(&Player) -> bool| {
            Vec::from_iter(members.iter().copied().filter(|&rank| pick(&self.players[rank as usize])))
        };
        let missing = among_members(&|player| {
            player.gone || (player.account.is_some() && started(player).unwrap_or(0) <= number)
        });
        let silent = among_members(&|player| !player.gone && player.account.is_none());
        let whose =
            if members.len() == self.players.len() { "all ranks".into() } else { name_ranks(&members) };
        let finding = match (&*missing, &*silent) {
            ([], []) => "all have entered it".into(),
            ([], _) => format!("perhaps missing: {}", name_ranks(&silent)),
            _ => format!("missing: {}", name_ranks(&missing)),
        };
        format!(" (collective {number} of {whose}); {finding}")
    }

    /// The first ahead of a waiter that is not itself waiting for that lock.
    fn holder(&mut self, lock: &'a str, mut ahead: Rank) -> Rank {
        let mut passed = Vec::new();
        while passed.len() < self.players.len() {
            let account = self.players.get(ahead as usize).and_then(|player| player.account.as_ref());
            let wait = account.and_then(|account| account.waits.iter().find(|(text, _)| text == lock));
            let Some(&(_, Some(Clue::Behind(next)))) = wait else { break };
            passed.push(ahead);
            ahead = self.holders.get(&(lock, ahead)).copied().unwrap_or(next);
        }
        self.holders.extend(passed.into_iter().map(|waiter| ((lock, waiter), ahead)));
        ahead
    }

    fn about_wait(&mut self, (text, clue): &'a (String, Option<Clue>)) -> String {
        match *clue {
            None => text.clone(),
            Some(Clue::Behind(ahead)) => format!("{text}, which rank {} holds", self.holder(text, ahead)),
            Some(Clue::Collective(team, number)) => {
                if !self.collectives.contains_key(&(team, number)) {
                    self.collectives.insert((team, number), self.about_collective(team, number));
                }
                format!("{text}{}", self.collectives[&(team, number)])
            }
        }
    }

    /// Whether the rank waits for others, and what to say of it.
    fn about(&mut self, player: &'a Player, in_exchange: &str) -> (bool, String) {
        let doing = match (player.phase, &player.account) {
            _ if player.gone => "gone",
            _ if player.exiting => "exiting",
            (Phase::Outside, _) => "running, without having initialized the library",
            (Phase::Finished, _) => "running, after having finalized",
            (Phase::Leaving, _) => "exited without finalizing",
            (Phase::Finalizing, _) => "finalizing",
            (_, None) => "not answering; stopped, perhaps by a debugger, or cut off",
            _ if player.contribution.is_some() => return (true, in_exchange.into()),
            (_, Some(account)) if !account.waits.is_empty() => {
                let mut waits = Vec::from_iter(account.waits.iter().map(|wait| self.about_wait(wait)));
                waits.dedup();
                return (true, waits.join("; and in another thread "));
            }
            (_, Some(account)) if account.polls => "polling or testing in a loop of the program's own",
            _ => "busy or blocked in the program, not in a wait of the library",
        };
        (false, doing.into())
    }
}

/// Each line starts with a line break. The ranks that wait for nobody come first, since they are the likely cause.
pub(super) fn explain(players: &[Player]) -> String {
    let mut inquest = Inquest { players, collectives: HashMap::new(), holders: HashMap::new() };
    let absent = inquest.ranks(|_, player| player.contribution.is_none());
    let in_exchange = format!("initializing, or attaching a segment; missing: {}", name_ranks(&absent));
    let mut groups = HashMap::<_, Vec<Rank>>::new();
    for (rank, player) in (0..).zip(players) {
        groups.entry(inquest.about(player, &in_exchange)).or_default().push(rank);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|((waits, _), ranks)| (*waits, ranks[0]));
    let rest = groups.split_off(groups.len().min(MOST_LINES));
    let mut others = Vec::from_iter(rest.into_iter().flat_map(|(_, ranks)| ranks));
    others.sort_unstable();
    groups.extend((!others.is_empty()).then(|| ((true, "in other waits".into()), others)));
    groups.iter().map(|((_, text), ranks)| format!("\n  {}: {text}", name_ranks(ranks))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bootstrap::account::Account;

    fn lines(accounts: impl IntoIterator<Item = String>) -> Vec<String> {
        let player = |text: String| Player {
            phase: Phase::Joined,
            account: Some(Account::read(&text)),
            ..Player::default()
        };
        explain(&Vec::from_iter(accounts.into_iter().map(player))).lines().skip(1).map(Into::into).collect()
    }

    #[test]
    fn a_member_that_has_entered_a_barrier_without_waiting_is_not_missing() {
        let waiting = Clue::Collective([7, 0, 2], 4).with("in a barrier") + "\n\tteam 7 0 2 5";
        let accounts = [&waiting, "\tteam 7 0 2 5", "\tpolls\n\tteam 7 0 2 4", "\tlater 1", &waiting];
        assert_eq!(
            lines(accounts.map(String::from)),
            [
                "  ranks 1, 3: busy or blocked in the program, not in a wait of the library",
                "  rank 2: polling or testing in a loop of the program's own",
                "  ranks 0, 4: in a barrier (collective 4 of ranks 0-2, 4); missing: rank 2",
            ]
        );
    }

    #[test]
    fn a_large_job_gets_a_short_explanation() {
        let queue = (0..50_000).map(|rank| Clue::Behind(rank + 1).with("waiting for a lock"));
        let lines = lines(queue.chain((0..50_000).map(|value| format!("waiting for {value}"))));
        assert_eq!(lines[0], "  ranks 0-49999: waiting for a lock, which rank 50000 holds");
        assert_eq!(lines[MOST_LINES..], ["  ranks 50023-99999: in other waits"]);
    }
}
