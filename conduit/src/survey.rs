//! The ranks' first exchange: whether they can work together, and which of them share a host.
//!
//! Names, process numbers and the kernel's own identifiers can all mislead, in containers and on cloned machines.
//! So two ranks share a host only if one reaches the other's beacon.

use std::collections::HashSet;

use ucx::internal::Beacon;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Rank;
use crate::bootstrap::Bootstrap;
use crate::error::{Error, Result};

/// Releases that differ in these cannot be in one job. Raise the revision with any change to the messages or the shared
/// memory of collectives.
const RELEASE: &str =
    concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"), " (revision 2)");

/// The release follows it. Every release has to keep this form.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Greeting {
    host_hint: [u8; 8],
    beacon: [u8; 8],
}

pub struct Survey {
    /// The beacon of this host's first rank.
    pub host: [u8; 8],
    pub is_only_host: bool,
    /// Others may be looking for it until the next exchange is over.
    _beacon: Beacon,
}

fn read_greeting(rank: Rank, bytes: &[u8]) -> Result<Greeting> {
    match Greeting::read_from_prefix(bytes) {
        Ok((greeting, release)) if release == RELEASE.as_bytes() => Ok(greeting),
        other => Err(Error::Setup(format!(
            "this rank is built with Culvert {RELEASE}, and rank {rank} with {}; use one release on all hosts",
            other.map_or("another".into(), |(_, release)| release.escape_ascii().to_string())
        ))),
    }
}

/// The first beacon within reach. The hints only spare the search: of those that differ from this rank's, each is
/// tried once.
fn first_within_reach(all: &[Greeting], own: &Greeting, finds: impl Fn([u8; 8]) -> bool) -> [u8; 8] {
    let mut tried = HashSet::new();
    let mut likely =
        all.iter().filter(|other| other.host_hint == own.host_hint || tried.insert(other.host_hint));
    likely.find(|other| finds(other.beacon)).unwrap_or(own).beacon
}

impl Survey {
    /// Collective.
    pub fn take(launcher: &dyn Bootstrap) -> Result<Self> {
        let (beacon, finds) = (Beacon::light()?, Beacon::finder()?);
        let own = Greeting { host_hint: Beacon::host_hint(), beacon: beacon.name() };
        let gathered = launcher.exchange([own.as_bytes(), RELEASE.as_bytes()].concat())?;
        let all: Vec<Greeting> =
            (0..launcher.size()).map(|rank| read_greeting(rank, gathered.of(rank))).collect::<Result<_>>()?;
        Ok(Self {
            host: first_within_reach(&all, &own, &finds),
            is_only_host: all.iter().all(|other| finds(other.beacon)),
            _beacon: beacon,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each rank, the first rank that it takes to be on its host.
    fn leaders(hints: &[u8], true_hosts: &[u8]) -> Vec<u8> {
        let greeting = |(rank, &hint)| Greeting { host_hint: [hint; 8], beacon: [rank; 8] };
        let all = Vec::from_iter((0..).zip(hints).map(greeting));
        let leader = |(own, &host): (&Greeting, &u8)| {
            first_within_reach(&all, own, |beacon| true_hosts[usize::from(beacon[0])] == host)[0]
        };
        all.iter().zip(true_hosts).map(leader).collect()
    }

    #[test]
    fn reach_decides_whatever_the_hints_say() {
        let (clones, containers) = ([7; 5], [1, 2, 3, 4, 5]);
        for hints in [[1, 2, 1, 2, 3], clones, containers] {
            assert_eq!(leaders(&hints, &[1, 2, 1, 2, 3]), [0, 1, 0, 1, 4]);
        }
    }

    #[test]
    fn another_release_is_reported_with_both_numbers() {
        let message = read_greeting(3, &[&[0; 16][..], b"9.4"].concat()).err().unwrap().to_string();
        assert!(message.contains(RELEASE) && message.contains("rank 3 with 9.4"), "{message}");
    }
}
