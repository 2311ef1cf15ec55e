//! From costs and overrides to a table of ranges.

use super::cost::{self, Estimate, Line, Path};
use super::{Case, Protocol};
use crate::config::{Config, Scheme, Threshold};

/// What the variables override.
pub struct Policy {
    /// From these lengths on, the protocols before that one on the ladder give way.
    rungs: [(&'static str, Threshold); 3],
    scheme: Option<Scheme>,
}

impl Policy {
    pub fn new(config: &Config, path: &Path) -> Self {
        let rungs = [
            ("UCX_BCOPY_THRESH", config.copy_threshold),
            ("UCX_ZCOPY_THRESH", config.zero_copy_threshold),
            ("UCX_RNDV_THRESH", config.rendezvous_threshold.at(path.is_on_this_host())),
        ];
        Self { rungs, scheme: config.rendezvous_scheme.forced() }
    }

    pub fn lets_receiver_choose(&self, path: &Path) -> bool {
        path.attach.is_some() && self.scheme.is_none()
    }

    /// The threshold that is set for a protocol, and its variable.
    fn threshold(&self, protocol: Protocol) -> Option<(&'static str, usize)> {
        match self.rungs[rung(protocol).checked_sub(1)?] {
            (name, Threshold::At(len)) => Some((name, len)),
            (_, Threshold::Auto) => None,
        }
    }
}

fn rung(protocol: Protocol) -> usize {
    match protocol {
        Protocol::Short => 0,
        Protocol::Copy => 1,
        Protocol::ZeroCopy => 2,
        Protocol::Rendezvous(_) => 3,
    }
}

/// Why a protocol is not considered at some length.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Exclusion {
    Unfit(&'static str),
    LongerThan(usize),
    /// By this variable.
    Overridden(&'static str),
}

/// All protocols for one case.
pub struct Contest<'a> {
    policy: &'a Policy,
    pub entries: [(Protocol, Result<Estimate, &'static str>); 6],
}

impl<'a> Contest<'a> {
    pub fn new(path: &Path, policy: &'a Policy, case: Case) -> Self {
        Self {
            policy,
            entries: Protocol::ALL.map(|protocol| (protocol, cost::estimate(path, case, protocol))),
        }
    }

    fn possible(&self) -> impl Iterator<Item = (Protocol, &Estimate)> {
        self.entries.iter().filter_map(|(protocol, estimate)| Some((*protocol, estimate.as_ref().ok()?)))
    }

    pub fn exclusion(&self, protocol: Protocol, len: usize) -> Option<Exclusion> {
        let (_, estimate) =
            self.entries.iter().find(|(listed, _)| *listed == protocol).expect("all are listed");
        match estimate {
            Err(reason) => return Some(Exclusion::Unfit(reason)),
            Ok(estimate) if len > estimate.max_len => return Some(Exclusion::LongerThan(estimate.max_len)),
            Ok(_) => {}
        }
        let forced = self
            .policy
            .scheme
            .map(Protocol::Rendezvous)
            .filter(|&forced| self.possible().any(|(other, _)| other == forced));
        if rung(protocol) == 3 && forced.is_some_and(|forced| forced != protocol) {
            return Some(Exclusion::Overridden("UCX_RNDV_SCHEME"));
        }
        let has_begun = |threshold: usize| len >= threshold && threshold != usize::MAX;
        let too_early = self.policy.threshold(protocol).filter(|&(_, threshold)| !has_begun(threshold));
        let higher = self.possible().filter(|&(other, _)| rung(other) > rung(protocol));
        let displaced = higher
            .filter_map(|(other, _)| self.policy.threshold(other))
            .filter(|&(_, threshold)| has_begun(threshold));
        too_early.or(displaced.last()).map(|(name, _)| Exclusion::Overridden(name))
    }

    /// The protocols that may send this length, cheapest first.
    pub fn ranking(&self, len: usize) -> Vec<(Protocol, Line)> {
        let allowed = self.possible().filter(|&(protocol, _)| self.exclusion(protocol, len).is_none());
        let mut ranking = Vec::from_iter(allowed.map(|(protocol, estimate)| (protocol, estimate.total())));
        ranking.sort_by(|(_, a), (_, b)| a.at(len).total_cmp(&b.at(len)));
        ranking
    }

    /// A buffered copy stands in where the variables leave nothing.
    pub fn winner(&self, len: usize) -> Protocol {
        self.ranking(len).first().map_or(Protocol::Copy, |&(protocol, _)| protocol)
    }

    /// Every length at which the winner may differ from that of the length before.
    fn turning_points(&self) -> Vec<usize> {
        let mut points = vec![0];
        for (protocol, estimate) in self.possible() {
            points.extend(estimate.max_len.checked_add(1));
            points.extend(self.policy.threshold(protocol).map(|(_, len)| len));
            for (_, other) in self.possible() {
                let (a, b) = (estimate.total(), other.total());
                let crossing = (b.fixed - a.fixed) / (a.per_byte - b.per_byte);
                // Rounding may put the change on either side of the crossing.
                if (0.0..FARTHEST_CROSSING).contains(&crossing) {
                    points.extend([0, 1, 2].map(|step| crossing as usize + step));
                }
            }
        }
        points.sort_unstable();
        points.retain(|&len| len != usize::MAX);
        points
    }
}

/// Lines that meet beyond this are parallel but for rounding.
const FARTHEST_CROSSING: f64 = (1u64 << 44) as f64;

/// Protocols with the longest message of each. The last goes on for ever.
pub struct Table(pub Vec<(usize, Protocol)>);

impl Table {
    pub fn new(path: &Path, policy: &Policy, case: Case) -> Self {
        let contest = Contest::new(path, policy, case);
        let mut ranges = vec![(usize::MAX, contest.winner(0))];
        for len in contest.turning_points() {
            let (last, winner) = (ranges.last_mut().expect("it starts with one"), contest.winner(len));
            if last.1 != winner {
                last.0 = len - 1;
                ranges.push((usize::MAX, winner));
            }
        }
        Self(ranges)
    }

    /// The lengths below this go as short messages.
    pub fn short_lens(&self) -> usize {
        if let (last, Protocol::Short) = self.0[0] { last + 1 } else { 0 }
    }

    pub fn at(&self, len: usize) -> Protocol {
        self.0.iter().find(|&&(last, _)| len <= last).expect("the last range has no end").1
    }
}

#[cfg(test)]
#[path = "table_tests.rs"]
mod tests;
