//! Which CPU a rank of a crowded host runs on. The kernel is slow to part processes that keep yielding, and a barrier
//! takes as long as the ranks of the fullest CPU need for a turn each.

use std::collections::BTreeMap;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// What a rank tells the others of its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Whereabouts {
    cpu: u32,
    /// Its yields come back quickly, so nothing that computes shares the CPU.
    is_calm: bool,
}

impl Whereabouts {
    pub fn of_this_thread() -> Self {
        Self { cpu: sched_getcpu() as u32, is_calm: ucx::internal::yields_are_quick() }
    }

    /// Never zero.
    pub fn pack(self) -> u32 {
        (self.cpu + 1) << 1 | u32::from(self.is_calm)
    }

    pub fn unpack(word: u32) -> Option<Self> {
        Some(Self { cpu: (word >> 1).checked_sub(1)?, is_calm: word & 1 == 1 })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Move {
    pub member: usize,
    pub cpu: usize,
}

/// The move that evens the CPUs out most, if any does. All who see the same `crowd` find the same one. The
/// ranks of a CPU take turns by `round`, since some may be bound to it.
///
/// Only a CPU on which all are calm takes another rank. The kernel has its reasons for leaving the others emptier.
pub fn next_move(crowd: impl Iterator<Item = Option<Whereabouts>>, round: u64) -> Option<Move> {
    struct Load {
        members: Vec<usize>,
        is_calm: bool,
    }
    let mut loads = BTreeMap::new();
    for (member, place) in crowd.enumerate() {
        let Whereabouts { cpu, is_calm } = place?;
        let load = loads.entry(cpu).or_insert(Load { members: Vec::new(), is_calm });
        load.members.push(member);
        load.is_calm &= is_calm;
    }
    let fullest = &loads.values().max_by_key(|load| load.members.len())?.members;
    let (&cpu, emptiest) =
        loads.iter().filter(|(_, load)| load.is_calm).min_by_key(|(_, load)| load.members.len())?;
    let member = fullest[(round % fullest.len() as u64) as usize];
    (fullest.len() >= emptiest.members.len() + 2).then_some(Move { member, cpu: cpu as usize })
}

/// Moves this thread to `cpu`, if it may run there, without binding it.
pub fn move_to(cpu: usize) {
    move_within_affinity(|allowed| (cpu < CpuSet::MAX_CPU && allowed.is_set(cpu)).then_some(cpu));
}

/// The same for the CPU that is the `turn`th in a cycle through those that it may run on.
pub fn move_to_turn(turn: usize) {
    move_within_affinity(|allowed| {
        (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).nth(turn % allowed.count().max(1) as usize)
    });
}

fn move_within_affinity(choose: impl FnOnce(&CpuSet) -> Option<usize>) {
    let Ok(allowed) = sched_getaffinity(None) else { return };
    let Some(cpu) = choose(&allowed) else { return };
    let mut chosen = CpuSet::new();
    chosen.set(cpu);
    // If it is refused, the thread stays where it is.
    let _ = sched_setaffinity(None, &chosen).and_then(|()| sched_setaffinity(None, &allowed));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A digit is a calm rank's CPU, a letter from `a` that of one beside a busy process, and `?` has not told.
    fn plan(crowd: &str) -> Option<(usize, usize)> {
        plan_in_round(crowd, 0)
    }

    fn plan_in_round(crowd: &str, round: u64) -> Option<(usize, usize)> {
        let words = crowd.bytes().map(|place| match place {
            b'?' => 0,
            b'a'.. => Whereabouts { cpu: (place - b'a').into(), is_calm: false }.pack(),
            _ => Whereabouts { cpu: (place - b'0').into(), is_calm: true }.pack(),
        });
        next_move(words.map(Whereabouts::unpack), round).map(|Move { member, cpu }| (member, cpu))
    }

    #[test]
    fn one_on_the_fullest_cpu_goes_to_the_emptiest() {
        assert_eq!(plan("00010011"), Some((0, 1)));
        assert_eq!(plan("7733337"), None);
        assert_eq!(plan("77333357"), Some((2, 5)));
        assert_eq!(plan("aaa1"), Some((0, 1)));
    }

    #[test]
    fn a_rank_that_cannot_move_is_not_asked_for_ever() {
        assert_eq!([0, 1, 2, 3].map(|round| plan_in_round("0100", round).unwrap().0), [0, 2, 3, 0]);
    }

    #[test]
    fn nobody_goes_where_another_process_may_be_computing() {
        for crowd in ["0000", "000b", "00001b", "0001?"] {
            assert_eq!(plan(crowd), None, "{crowd}");
        }
        assert_eq!(plan("0000b22"), Some((0, 2)));
    }

    #[test]
    fn a_move_leaves_the_affinity_as_it_was() {
        let allowed = sched_getaffinity(None).unwrap();
        for cpu in [0, 1, CpuSet::MAX_CPU - 1, CpuSet::MAX_CPU] {
            move_to(cpu);
            move_to_turn(cpu);
            assert_eq!(sched_getaffinity(None).unwrap(), allowed);
        }
    }
}
