//! What the ranks tell each other at start-up: their addresses, and what decides who are neighbours.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustix::thread::{CpuSet, sched_getaffinity};
use ucx::internal::Quota;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Rank;
use crate::barrier_kind::BarrierKind;
use crate::bootstrap::control::Gathered;
use crate::bootstrap::{Bootstrap, SpawnSettings, exit, settings};
use crate::error::{Error, Result};
use crate::placement;
use crate::survey::Survey;

ucx::variable_table! {
    struct Settings {
        /// The most ranks that map each other's segments. 0 is no limit, and 1 sends everything through
        /// a transport.
        supernode_max_size: u32 = "GASNET_SUPERNODE_MAXSIZE", default "0";
    }
}

const BITMAP: usize = CpuSet::MAX_CPU / 8;

/// The address follows it, and then [`own_cpus`].
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Card {
    host: [u8; 8],
    /// Equal for ranks that have the same transports.
    transports: U32,
    supernode_max_size: U32,
    shares_memory: u8,
    barrier: u8,
    address_len: U16,
}

fn read_card(cards: &Gathered, rank: Rank) -> Result<(Card, &[u8], &[u8])> {
    let parts = Card::read_from_prefix(cards.of(rank)).ok().and_then(|(card, rest)| {
        let (address, cpus) = rest.split_at_checked(card.address_len.get().into())?;
        Some((card, address, cpus))
    });
    parts.ok_or_else(|| out_of_step(rank))
}

pub fn out_of_step(rank: Rank) -> Error {
    Error::Invalid(format!(
        "rank {rank} is in another collective call; all ranks must make them in the same order"
    ))
}

/// The bitmap of this rank's CPUs. With a quota it has its full length, and the name of the quota's group follows.
fn own_cpus(quota: Option<Quota>) -> Vec<u8> {
    let (allowed, mut bitmap) = (sched_getaffinity(None).unwrap_or_default(), Vec::new());
    for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)) {
        bitmap.resize(cpu / 8 + 1, 0);
        bitmap[cpu / 8] |= 1 << (cpu % 8);
    }
    if let Some(Quota { group, .. }) = quota {
        bitmap.resize(BITMAP, 0);
        bitmap.extend(group.to_le_bytes());
    }
    bitmap
}

/// Why ranks have to take turns on the CPUs, if they do.
fn crowding(ranks: usize, cpus: &[u8], quota: Option<Quota>, sharing_quota: u32) -> Option<String> {
    let cpus: usize = cpus.iter().map(|byte| byte.count_ones() as usize).sum();
    match quota.filter(|quota| f64::from(sharing_quota) > quota.cpus) {
        Some(Quota { cpus, .. }) => {
            Some(format!("{sharing_quota} ranks share a cgroup's quota of {cpus} CPUs"))
        }
        None => (ranks > cpus).then(|| format!("{ranks} ranks share {cpus} CPUs")),
    }
}

/// Where a rank is. Hosts and neighbourhoods are each numbered from 0, in the order of their first ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// Its host.
    pub host: u32,
    /// The ranks that map each other's segments.
    pub neighbourhood: u32,
}

pub struct Roster {
    pub places: Vec<Place>,
    cards: Gathered,
    /// The ranks on this host, in order.
    pub on_this_host: Vec<Rank>,
    /// Those of them that map this rank's segments, in order. It is among them.
    pub neighbours: Vec<Rank>,
    /// This host has more ranks than they have CPUs between them, or this rank's cgroup more than its quota.
    pub crowded: bool,
    pub barrier: BarrierKind,
    /// One other rank for each set of transports, on this host and off it. Who reaches these reaches all.
    pub samples: Vec<Rank>,
}

impl Roster {
    /// Collective.
    pub fn gather(
        launcher: &dyn Bootstrap,
        survey: Survey,
        context: &ucx::Context,
        address: &[u8],
    ) -> Result<Self> {
        let (own_rank, max_size) = (launcher.rank(), settings::read::<Settings>()?.supernode_max_size);
        let barrier = BarrierKind::from_env()?;
        let transports = BuildHasherDefault::<DefaultHasher>::new().hash_one(context.transport_names());
        let card = Card {
            host: survey.host,
            transports: (transports as u32).into(),
            supernode_max_size: max_size.into(),
            shares_memory: context.shares_memory().into(),
            barrier: barrier as u8,
            address_len: (address.len() as u16).into(),
        };
        let (quota, mut sharing_quota) = (Quota::detect(), 0);
        let own_cpus = own_cpus(quota);
        let cards = launcher.exchange([card.as_bytes(), address, &own_cpus].concat())?;
        let (mut places, mut cpus) = (Vec::new(), [0u8; BITMAP]);
        // For each host its number, and the neighbourhood that is being filled with the room left in it.
        let (mut hosts, mut neighbourhoods) = (HashMap::new(), 0..);
        let (mut kinds, mut samples) = (HashSet::new(), Vec::new());
        for rank in 0..launcher.size() {
            let (card, _, theirs) = read_card(&cards, rank)?;
            if card.supernode_max_size.get() != max_size {
                return Err(Error::Setup(format!(
                    "GASNET_SUPERNODE_MAXSIZE is {max_size} here and {} on rank {rank}; set it alike on all ranks",
                    card.supernode_max_size
                )));
            }
            barrier.check_same(card.barrier, rank)?;
            let (count, is_here) = (hosts.len(), card.host == survey.host);
            if rank != own_rank && kinds.insert((card.transports.get(), is_here)) {
                samples.push(rank);
            }
            let (host, filling, room) = hosts.entry(card.host).or_insert((count as u32, 0, 0));
            let mut next = || neighbourhoods.next().expect("there are no more than ranks");
            if card.shares_memory != 0 {
                if *room == 0 {
                    (*filling, *room) = (next(), if max_size == 0 { u32::MAX } else { max_size });
                }
                *room -= 1;
            }
            places.push(Place {
                host: *host,
                neighbourhood: if card.shares_memory != 0 { *filling } else { next() },
            });
            if is_here {
                cpus.iter_mut().zip(theirs).for_each(|(all, theirs)| *all |= theirs);
                sharing_quota += u32::from(theirs.get(BITMAP..) == own_cpus.get(BITMAP..));
            }
        }
        let sharing = |part: fn(&Place) -> u32| {
            let own = part(&places[own_rank as usize]);
            Vec::from_iter((0..).zip(&places).filter(|(_, place)| part(place) == own).map(|(rank, _)| rank))
        };
        let (on_this_host, neighbours) = (sharing(|place| place.host), sharing(|place| place.neighbourhood));
        let crowding = crowding(on_this_host.len(), &cpus, quota, sharing_quota);
        if let Some(cause) = crowding.as_ref().filter(|_| on_this_host[0] == own_rank)
            && SpawnSettings::from_env()?.verbose.0
        {
            exit::complain(&format!("rank {own_rank}: {cause}, so waits do not spin"));
        }
        let crowded = crowding.is_some();
        barrier.check_possible(neighbours.len(), launcher.size())?;
        Ok(Self { barrier, places, cards, on_this_host, neighbours, crowded, samples })
    }

    /// On a crowded host, moves this thread to its turn of the CPUs without binding it there. An exchange wakes all
    /// ranks on the launcher's CPU.
    pub fn spread_out(&self, own: Rank) {
        if self.crowded {
            placement::move_to_turn(self.on_this_host.partition_point(|&rank| rank < own));
        }
    }

    pub fn address(&self, rank: Rank) -> Result<&[u8]> {
        read_card(&self.cards, rank).map(|(_, address, _)| address)
    }

    pub fn is_neighbour(&self, rank: Rank) -> bool {
        self.neighbours.binary_search(&rank).is_ok()
    }
}
