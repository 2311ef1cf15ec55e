//! For debugging: a check that the members of a team are about to make the same call.
//!
//! Members compare a digest of their calls. Ranks that wait for each other on different teams never get that far,
//! so one that waits long says so in its memory, and looks for a circle in what the others say.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ucx::Atomic;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::{BarrierName, Team};
use crate::Rank;
use crate::bootstrap::account::{Clue, program_threads};
use crate::collective::Elementwise;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::segment::Segment;

/// The first wait before a search. Each further one is twice as long, up to [`LONGEST_WAIT`].
const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

// A rank's memory holds two words and then a `Notice`.
/// The number of its current long wait, or 0.
const WAIT: usize = 0;
/// A rank that it waits for, in the upper half, and the number of the wait that keeps that one away.
const OBSTACLE: usize = 8;
const NOTICE: usize = 16;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Notice {
    team: [u32; 3],
    /// Padded with zeros.
    call: [u8; 244],
}

impl Notice {
    fn call(&self) -> String {
        String::from_utf8_lossy(&self.call).trim_end_matches('\0').into()
    }
}

/// Finds collectives that ranks call with different arguments or in a different order.
pub struct Agreement {
    segment: Segment,
    long_waits: AtomicU32,
    /// What messages call a rank.
    noun: &'static str,
}

impl Agreement {
    /// Collective on the `world`.
    pub fn new(world: &Team, noun: &'static str) -> Result<Self> {
        // A rank that makes no checks is at another collective, and would never join in the allocation.
        world.named_barrier(BarrierName::Anonymous)?;
        let segment = Segment::allocate(world.seat.ranks(), NOTICE + size_of::<Notice>())?;
        Ok(Self { segment, long_waits: AtomicU32::new(0), noun })
    }

    /// Collective. It fails on every member unless all pass the same `key`. `call` is what an error shows.
    pub fn check(&self, team: &Team, key: &str, call: &str) -> Result<()> {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        // The lowest member with the least digest, and the lowest with the greatest.
        let own = [hasher.finish(), team.index().into()];
        let mut extremes = Box::new([own, [!own[0], own[1]]]);
        let (buffer, least) = (extremes.as_mut_ptr().cast::<u8>(), Elementwise::commutative(<[u64; 2]>::min));
        // SAFETY: the buffer is freed only once the event is complete.
        let comparison = unsafe { team.start_reduce_all(buffer, buffer, 2, least) }?;
        if let Err(error) = self.watch(team, comparison, call) {
            std::mem::forget(extremes);
            return Err(error);
        }
        let [[least, one], [greatest_inverted, other]] = *extremes;
        if least == !greatest_inverted {
            // Nobody goes on while another still says that it waits here.
            return team.barrier();
        }
        let calls = team.all_gather(call.as_bytes())?;
        let [first, second] = [one.min(other), one.max(other)].map(|member| {
            let rank = team.seat.members.rank(member as usize);
            format!("{} {rank} calls {}", self.noun, String::from_utf8_lossy(&calls[member as usize]))
        });
        Err(Error::Invalid(format!(
            "{first}, but {second}; all members must make the same calls in the same order, with the same arguments"
        )))
    }

    /// Waits for the event, and fails if that can be shown to be in vain.
    fn watch(&self, team: &Team, mut event: Event, call: &str) -> Result<()> {
        let (ranks, mut patience, mut wait) = (team.seat.ranks(), FIRST_WAIT, None);
        let own = self.segment.at(ranks.own)?;
        loop {
            let (started, mut outcome) = (Instant::now(), Ok(false));
            let started_last = Clue::Collective(team.seat.members.name(), team.seat.turns_taken() - 1);
            ranks.wait_until(
                || started_last.with(format_args!("in {call}")),
                || {
                    outcome = event.test();
                    outcome != Ok(false) || started.elapsed() > patience
                },
            );
            if outcome? {
                return wait.map_or(Ok(()), |_| own.post(WAIT, Atomic::Swap(0u64)));
            }
            // Another thread could yet make the call that the others wait for.
            if wait.is_none() && program_threads() == Some(1) {
                wait = Some(self.announce(team, call)?);
            }
            wait.map_or(Ok(()), |wait| self.search(team, wait, call))?;
            patience = LONGEST_WAIT.min(2 * patience);
        }
    }

    /// Returns the number of this wait.
    fn announce(&self, team: &Team, call: &str) -> Result<u64> {
        let mut notice = Notice { team: team.seat.members.name(), ..Notice::new_zeroed() };
        notice.call.iter_mut().zip(call.bytes()).for_each(|(place, byte)| *place = byte);
        let (own, wait) =
            (self.segment.at(team.seat.ranks().own)?, self.long_waits.fetch_add(1, Relaxed) + 1);
        own.put(NOTICE, notice.as_bytes())?;
        own.post(OBSTACLE, Atomic::Swap(0u64))?;
        own.post(WAIT, Atomic::Swap(u64::from(wait)))?;
        Ok(wait.into())
    }

    /// The number of a rank's long wait, its obstacle and its notice, if it is in one.
    fn read(&self, rank: Rank) -> Result<Option<(u64, u64, Notice)>> {
        let (window, mut notice) = (self.segment.at(rank)?, Notice::new_zeroed());
        let wait @ 1.. = window.fetch(WAIT, Atomic::<u64>::Load)? else { return Ok(None) };
        let obstacle = window.fetch(OBSTACLE, Atomic::Load)?;
        window.get(NOTICE, notice.as_mut_bytes())?;
        Ok((window.fetch(WAIT, Atomic::<u64>::Load)? == wait).then_some((wait, obstacle, notice)))
    }

    /// Follows the obstacles. If they lead back to this very wait, none of those ranks can ever go on.
    fn search(&self, team: &Team, own_wait: u64, call: &str) -> Result<()> {
        let (ranks, members) = (team.seat.ranks(), &team.seat.members);
        let elsewhere = |rank| {
            let theirs = self.read(rank).map(|found| found.filter(|found| found.2.team != members.name()));
            theirs.map(|found| found.map(|(wait, _, notice)| (rank, wait, notice))).transpose()
        };
        let first = (0..members.size()).map(|member| members.rank(member)).find_map(elsewhere).transpose()?;
        let Some((rank, wait, notice)) = first else { return Ok(()) };
        let mut obstacle = u64::from(rank) << 32 | wait;
        self.segment.at(ranks.own)?.post(OBSTACLE, Atomic::Swap(obstacle))?;
        for _ in 0..ranks.count {
            if obstacle == u64::from(ranks.own) << 32 | own_wait {
                return Err(Error::Invalid(format!(
                    "{noun} {} calls {call} and waits for {noun} {rank}, which calls {} on another team; neither \
                     can end; all members must call the collectives of their teams in the same order",
                    ranks.own,
                    notice.call(),
                    noun = self.noun,
                )));
            }
            match self.read((obstacle >> 32) as Rank)? {
                Some((wait, next, _)) if wait == obstacle & u64::from(u32::MAX) => obstacle = next,
                _ => break,
            }
        }
        Ok(())
    }
}
