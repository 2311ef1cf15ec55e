//! Which host each rank runs on.

mod entry;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use ucx::internal::Flag;

pub use entry::Host;
use entry::{Entry, parse_file, parse_list};

use crate::Rank;
use crate::bootstrap::host_name;

/// A bound on what is allocated for a mistyped count.
const MAX_RANKS: u32 = if cfg!(fuzzing) { 1 << 10 } else { 1 << 22 };

ucx::variable_table! {
    struct Settings {
        /// A host that is listed several times gets a share of the ranks each time.
        keep_duplicates: Flag = "GASNET_SSH_KEEPDUP", default "n";
    }
}

#[derive(Clone, Copy)]
enum Form {
    List,
    /// With the number of columns that count.
    File(usize),
}

/// In the order of their precedence.
const VARIABLES: [(&str, Form); 7] = [
    ("GASNET_SSH_NODEFILE", Form::File(usize::MAX)),
    ("GASNET_SSH_SERVERS", Form::List),
    ("GASNET_NODEFILE", Form::File(usize::MAX)),
    ("PBS_NODEFILE", Form::File(usize::MAX)),
    ("LSB_HOSTS", Form::List),
    ("PE_HOSTFILE", Form::File(2)),
    ("SLURM_JOB_NODELIST", Form::List),
];

/// What a command line says about hosts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The values of `--host`.
    pub lists: Vec<String>,
    /// The value of `--hostfile`.
    pub file: Option<PathBuf>,
    /// Spread the ranks evenly over the first so many hosts.
    pub hosts: Option<u32>,
    /// Give each host so many ranks.
    pub ranks_per_host: Option<u32>,
}

/// The hosts that have ranks, each once. `None` is this host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout(pub(super) Vec<(Option<Host>, Vec<Rank>)>);

struct Listing {
    /// For messages.
    source: String,
    entries: Vec<Entry>,
    is_from_option: bool,
}

impl Listing {
    fn new(source: String, parsed: Result<Vec<Entry>, String>, is_from_option: bool) -> Result<Self, String> {
        let mut entries = parsed.map_err(|problem| format!("{source} {problem}"))?;
        entries.iter_mut().for_each(|entry| entry.slots = entry.slots.or(entry.max_slots));
        entries.retain(|entry| entry.slots != Some(0));
        if entries.is_empty() {
            return Err(format!("{source} names no host that has a slot"));
        }
        Ok(Self { source, entries, is_from_option })
    }
}

fn read_file(path: &Path, columns: usize) -> Result<Vec<Entry>, String> {
    parse_file(&std::fs::read(path).map_err(|cause| format!("cannot be read: {cause}"))?, columns)
}

impl Placement {
    fn listing(&self) -> Result<Option<Listing>, String> {
        let is_set =
            |(name, form)| Some((name, form, std::env::var_os(name).filter(|text| !text.is_empty())?));
        let (source, entries) = match (&self.lists[..], &self.file) {
            ([], Some(file)) => (format!("--hostfile {file:?}"), read_file(file, usize::MAX)),
            (_, Some(_)) => return Err("--host and --hostfile are both given; choose one".into()),
            ([], None) => match VARIABLES.into_iter().find_map(is_set) {
                None => return Ok(None),
                Some((name, Form::List, text)) => (name.to_owned(), parse_list(&text.to_string_lossy())),
                Some((name, Form::File(columns), path)) => {
                    (format!("{name}={path:?}"), read_file(path.as_ref(), columns))
                }
            },
            (lists, None) => ("--host".to_owned(), parse_list(&lists.join(","))),
        };
        Listing::new(source, entries, !self.lists.is_empty() || self.file.is_some()).map(Some)
    }

    /// Lays out `ranks`, or by default as many as there are slots. `None` if that is left to this host.
    pub fn lay_out(&self, ranks: Option<u32>) -> Result<Option<Layout>, String> {
        let keep_duplicates = Settings::from_env().map_err(|error| error.to_string())?.keep_duplicates.0;
        let here = Entry { host: Host { name: "localhost".into(), ..Host::default() }, ..Entry::default() };
        let listing = match self.listing()? {
            Some(listing) => listing,
            None if self.hosts.is_some_and(|hosts| hosts > 1) => {
                return Err(
                    "-N asks for several hosts, but none is listed; give --host or --hostfile, or set \
                            GASNET_SSH_SERVERS"
                        .into(),
                );
            }
            None if self.ranks_per_host.is_none() => return Ok(None),
            None => Listing { source: "this host".into(), entries: vec![here], is_from_option: true },
        };
        self.arrange(listing, ranks, keep_duplicates, &host_name())
    }

    fn arrange(
        &self,
        Listing { source, mut entries, is_from_option }: Listing,
        ranks: Option<u32>,
        keep_duplicates: bool,
        own_name: &str,
    ) -> Result<Option<Layout>, String> {
        let place = |entry: &Entry| Some(entry.host.clone()).filter(|host| !host.is_called(own_name));
        let has_counts = entries.iter().any(|entry| entry.slots.is_some());
        let repeats_are_slots = (is_from_option || has_counts || ranks.is_none()) && self.hosts.is_none();
        if self.ranks_per_host.is_some() || !(repeats_are_slots || keep_duplicates) {
            let mut seen = HashSet::new();
            entries.retain(|entry| seen.insert(place(entry)));
        }
        if let Some(hosts) = self.hosts {
            if entries.len() < hosts as usize {
                return Err(format!("-N {hosts} asks for more hosts than the {} of {source}", entries.len()));
            }
            entries.truncate(hosts as usize);
        }
        if let Some(each) = self.ranks_per_host {
            for entry in &mut entries {
                let each = each.min(entry.max_slots.unwrap_or(each));
                (entry.slots, entry.max_slots) = (Some(each), Some(each));
            }
        } else if let ([only], None, false) = (&entries[..], ranks, has_counts)
            && place(only).is_none()
        {
            return Ok(None);
        }
        let slots = entries.iter().map(|entry| entry.slots.unwrap_or(1)).fold(0, u32::saturating_add);
        let ranks = ranks.unwrap_or(slots);
        if ranks > MAX_RANKS {
            return Err(format!("{ranks} ranks are more than the {MAX_RANKS} that can be laid out"));
        }
        let is_even = self.hosts.is_some() || entries.iter().all(|entry| entry.slots.is_none());
        let turns = if is_even { share_evenly(&entries, ranks) } else { fill(&entries, ranks) };
        let turns = turns.ok_or_else(|| {
            format!("{source} has no room for {ranks} ranks; start fewer, or raise max_slots or -N")
        })?;
        let (mut layout, mut known, mut next) = (Layout::default(), HashMap::new(), 0);
        for (entry, count) in turns.into_iter().filter(|&(_, count)| count > 0) {
            let index = *known.entry(place(entry)).or_insert_with(|| {
                layout.0.push((place(entry), Vec::new()));
                layout.0.len() - 1
            });
            layout.0[index].1.extend(next..next + count);
            next += count;
        }
        Ok(Some(layout))
    }
}

/// The first entries get one more than the others.
fn share_evenly(entries: &[Entry], ranks: u32) -> Option<Vec<(&Entry, u32)>> {
    let len = entries.len() as u32;
    let share = |(entry, index): (_, u32)| (entry, ranks / len + u32::from(index < ranks % len));
    let fits = |&(entry, count): &(&Entry, u32)| entry.max_slots.is_none_or(|most| count <= most);
    entries.iter().zip(0..).map(|pair| Some(share(pair)).filter(fits)).collect()
}

/// Fills the slots in order, and goes round again if that is not enough.
fn fill(entries: &[Entry], ranks: u32) -> Option<Vec<(&Entry, u32)>> {
    let mut room = Vec::from_iter(entries.iter().map(|entry| entry.max_slots.unwrap_or(u32::MAX)));
    let (mut turns, mut left) = (Vec::new(), ranks);
    while left > 0 {
        let before = left;
        for (entry, room) in entries.iter().zip(&mut room) {
            let count = entry.slots.unwrap_or(1).min(*room).min(left);
            (*room, left) = (*room - count, left - count);
            turns.extend((count > 0).then_some((entry, count)));
        }
        if left == before {
            return None;
        }
    }
    Some(turns)
}

impl Layout {
    pub(super) fn on_this_host(ranks: u32) -> Self {
        Self(vec![(None, (0..ranks).collect())])
    }

    pub(super) fn ranks(&self) -> u32 {
        self.0.iter().map(|(_, ranks)| ranks.len() as u32).sum()
    }

    /// Whether any rank is on another host.
    pub fn is_spread(&self) -> bool {
        self.0.iter().any(|(host, _)| host.is_some())
    }
}

/// For example "a: 0-1,4; b: 2-3".
impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = |run: &[Rank]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        let line = |(host, ranks): &(Option<Host>, Vec<Rank>)| {
            let runs = Vec::from_iter(ranks.chunk_by(|a, b| a + 1 == *b).map(run)).join(",");
            format!("{}: {runs}", host.as_ref().map_or_else(host_name, Host::to_string))
        };
        out.write_str(&Vec::from_iter(self.0.iter().map(line)).join("; "))
    }
}

/// Two bytes that stand for the options, and then a file or a list.
#[cfg(any(test, fuzzing))]
pub fn fuzz(input: &[u8]) {
    let Some((&[ranks, options], text)) = input.split_first_chunk() else { return };
    let count = |bits: u8| Some(u32::from(bits)).filter(|&count| count > 0);
    let placement = Placement {
        hosts: count(options & 3),
        ranks_per_host: count(options >> 2 & 3),
        ..Placement::default()
    };
    let parsed = match options >> 4 & 3 {
        1 => parse_list(&String::from_utf8_lossy(text)),
        form => parse_file(text, if form == 2 { 2 } else { usize::MAX }),
    };
    let Ok(listing) = Listing::new("it".into(), parsed, options & 64 == 0) else { return };
    assert!(listing.entries.len() <= entry::MAX_NAMES);
    for Entry { host, .. } in &listing.entries {
        // It becomes an argument of ssh.
        let word = host.to_string();
        assert!(
            !word.starts_with('-')
                && word.bytes().all(|byte| byte.is_ascii_graphic())
                && host.name.len() <= 255
        );
    }
    if let Ok(Some(layout)) = placement.arrange(listing, count(ranks), options & 128 != 0, "here") {
        let mut laid_out = Vec::from_iter(layout.0.iter().flat_map(|(_, ranks)| ranks.iter().copied()));
        laid_out.sort_unstable();
        assert!(laid_out.into_iter().eq(0..count(ranks).unwrap_or(layout.ranks())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lay_out(
        placement: &Placement,
        lines: &str,
        ranks: Option<u32>,
        is_from_option: bool,
        keep: bool,
    ) -> String {
        let entries = parse_file(lines.replace('|', "\n").as_bytes(), usize::MAX).unwrap();
        let listing = Listing { source: "the list".into(), entries, is_from_option };
        placement
            .arrange(listing, ranks, keep, "here")
            .map_or_else(|problem| problem, |found| found.unwrap().to_string())
    }

    #[test]
    fn slots_are_filled_in_order_and_hosts_without_share_evenly() {
        for (lines, ranks, expected) in [
            ("a|b|c", Some(7), "a: 0-2; b: 3-4; c: 5-6"),
            ("a|b|c", Some(2), "a: 0; b: 1"),
            ("a|a|b", None, "a: 0-1; b: 2"),
            ("a:2|b|c:4", Some(4), "a: 0-1; b: 2; c: 3"),
            ("a:2|b:1", None, "a: 0-1; b: 2"),
            ("a:2|b:1", Some(7), "a: 0-1,3-4,6; b: 2,5"),
            ("a slots=1 max_slots=2|b:1", Some(6), "a: 0,2; b: 1,3-5"),
            ("a slots=1 max_slots=2", Some(3), "the list has no room for 3 ranks"),
        ] {
            let found = lay_out(&Placement::default(), lines, ranks, true, false);
            assert!(
                found == expected || found.starts_with(&format!("{expected}; start")),
                "{lines}: {found}"
            );
        }
    }

    #[test]
    fn a_variable_follows_the_rules_of_gasnet() {
        let (any, two) = (Placement::default(), Placement { hosts: Some(2), ..Placement::default() });
        assert_eq!(lay_out(&any, "a|b|a|b", Some(8), false, false), "a: 0-3; b: 4-7");
        assert_eq!(lay_out(&any, "a|b|a|b", Some(8), false, true), "a: 0-1,4-5; b: 2-3,6-7");
        assert_eq!(lay_out(&two, "a|a|b|c", Some(5), false, false), "a: 0-2; b: 3-4");
        assert!(lay_out(&two, "a|a", Some(5), false, false).contains("more hosts than the 1"));
    }

    #[test]
    fn a_count_for_each_host_overrides_its_slots() {
        let each = Placement { ranks_per_host: Some(2), ..Placement::default() };
        assert_eq!(lay_out(&each, "a:8|a|b", None, true, false), "a: 0-1; b: 2-3");
        assert!(lay_out(&each, "a|b", Some(5), true, false).contains("no room for 5"));
    }
}
