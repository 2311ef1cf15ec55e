//! What a rank tells of its waits when the job is stuck. It travels as lines of text.

use std::os::fd::BorrowedFd;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use ucx::internal::{inquiry, transit};

use crate::Rank;

/// A wait answers within 50 ms, if its thread gets a CPU.
const PATIENCE: Duration = Duration::from_millis(250);

/// The same on all members. For ranks in equal steps it is the first, the step and their number; otherwise the
/// second number is 0.
pub type TeamName = [u32; 3];

/// For each team of a rank, how many collectives it has started.
pub type Started = Vec<(TeamName, u64)>;

pub static TEAMS: OnceLock<fn() -> Started> = OnceLock::new();

/// What lets the referee find who holds a wait up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clue {
    /// The team's collective with this number, from 0.
    Collective(TeamName, u64),
    /// The next ahead in the queue for a lock. All in that queue describe their waits alike.
    Behind(Rank),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// One for each thread that waits.
    pub waits: Vec<(String, Option<Clue>)>,
    pub polls: bool,
    pub teams: Started,
    /// It has sent something that has not arrived.
    pub is_sending: bool,
    /// How long that could be so without its knowing.
    pub unseen: Duration,
}

impl Clue {
    /// Whether this description of a wait has one.
    pub fn is_in(description: &str) -> bool {
        description.contains('\t')
    }

    /// The description of a wait, with this clue.
    pub fn with(self, text: impl std::fmt::Display) -> String {
        match self {
            Self::Collective([a, b, c], number) => format!("{text}\tcollective {a} {b} {c} {number}"),
            Self::Behind(rank) => format!("{text}\tbehind {rank}"),
        }
    }
}

pub fn program_threads() -> Option<usize> {
    let name =
        |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("comm")).unwrap_or_default();
    let names = std::fs::read_dir("/proc/self/task").ok()?.flatten().map(name);
    Some(
        names
            .filter(|name| !["ucx-progress", "ucx-regions", "culvert-control"].contains(&name.trim()))
            .count(),
    )
}

/// This rank's account. The threads are not asked if it is known to be `waiting_for_launcher`.
pub fn draw_up(control: BorrowedFd<'_>, waiting_for_launcher: bool) -> String {
    let (began, threads) = (Instant::now(), program_threads().unwrap_or(usize::MAX));
    inquiry::open();
    while !waiting_for_launcher && inquiry::waiting_threads() < threads && began.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
    }
    let waits = inquiry::close().into_iter().map(|answer| answer.unwrap_or("\tpolls".into()));
    let teams = TEAMS.get().into_iter().flat_map(|teams| teams());
    let teams = teams.map(|([a, b, c], started)| format!("\tteam {a} {b} {c} {started}"));
    let transit = format!(
        "\ttransit {} {}",
        u8::from(transit::is_sending(control)),
        transit::longest_unseen().as_millis()
    );
    Vec::from_iter(waits.chain(teams).chain([transit])).join("\n")
}

impl Account {
    /// How many collectives it has started in the team, if it is in exactly one of that name.
    pub fn started_in(&self, team: TeamName) -> Option<u64> {
        let mut counts = self.teams.iter().filter(|(name, _)| *name == team).map(|&(_, started)| started);
        counts.next().filter(|_| counts.next().is_none())
    }

    /// Skips what it does not know.
    pub fn read(lines: &str) -> Self {
        let mut account = Self::default();
        for line in lines.lines() {
            let (text, facts) = line.split_once('\t').unwrap_or((line, ""));
            let (kind, numbers) = facts.split_once(' ').unwrap_or((facts, ""));
            let numbers = Vec::from_iter(numbers.split(' ').map_while(|word| word.parse::<u64>().ok()));
            let mut clue = None;
            match (kind, &*numbers) {
                ("polls", _) => account.polls = true,
                ("team", &[a, b, c, started]) => account.teams.push(([a, b, c].map(|n| n as u32), started)),
                ("collective", &[a, b, c, number]) => {
                    clue = Some(Clue::Collective([a, b, c].map(|n| n as u32), number))
                }
                ("transit", &[sending, millis]) => {
                    (account.is_sending, account.unseen) =
                        (sending != 0, Duration::from_millis(millis.min(u32::MAX.into())))
                }
                ("behind", &[rank]) => clue = Some(Clue::Behind(rank as Rank)),
                _ => {}
            }
            account.waits.extend((!text.is_empty()).then(|| (text.into(), clue)));
        }
        account.waits.sort_by(|a, b| a.0.cmp(&b.0));
        account
    }
}
