use proptest::prelude::*;

use super::*;
use crate::memory::{Layout, MemoryKind};
use crate::protocol::choice::{Family, Hint, explain};
use crate::transport::{Attributes, Cost, Medium, Offloads};

const HINTS: [Hint; 3] = [Hint::Default, Hint::FastCompletion, Hint::Multi];
const TAGGED: Case = Case { family: Family::Tagged, hint: Hint::Default, layout: Layout::Contiguous };
const PIPELINED: Protocol = Protocol::Rendezvous(Scheme::Pipelined);
const READ: Protocol = Protocol::Rendezvous(Scheme::Read);

fn socket() -> Attributes {
    let cost = Cost { overhead: 2000.0, latency: 10_000.0, per_byte: 0.8 };
    Attributes {
        max_short: 1024,
        uncopied_overhead: 2000.0,
        ..Attributes::plain("socket", "a", Medium::Network, 1 << 18, cost)
    }
}

/// Made-up hardware that moves registered memory by itself.
fn adapter() -> Attributes {
    let cost = Cost { overhead: 100.0, latency: 1000.0, per_byte: 0.08 };
    let offloads = Offloads { transfers: &[MemoryKind::Host], atomics: false };
    Attributes {
        max_short: 256,
        registration: 16_000.0,
        offloads,
        ..Attributes::plain("adapter", "a", Medium::Network, 8192, cost)
    }
}

fn path(rails: &[Attributes]) -> Path {
    Path::new(rails.to_vec(), rails.iter())
}

fn config(settings: &[(&str, &str)]) -> Config {
    let mut config = Config::default();
    settings.iter().for_each(|(name, value)| config.set(name, value).unwrap());
    config
}

fn table(path: &Path, case: Case, settings: &[(&str, &str)]) -> Table {
    Table::new(path, &Policy::new(&config(settings), path), case)
}

/// The first length that goes by a protocol on this rung or a higher one.
fn first_on(wanted: Protocol, path: &Path, case: Case) -> usize {
    let ranges = table(path, case, &[]).0;
    let before = ranges.iter().take_while(|&&(_, protocol)| rung(protocol) < rung(wanted));
    before.last().map_or(0, |&(last, _)| last.saturating_add(1))
}

#[test]
fn growing_messages_climb_the_ladder() {
    let protocols = table(&path(&[socket()]), TAGGED, &[]).0.into_iter().map(|(_, protocol)| protocol);
    assert_eq!(Vec::from_iter(protocols), [Protocol::Short, Protocol::Copy, Protocol::ZeroCopy, PIPELINED]);
}

#[test]
fn fast_completion_favours_a_copy_and_multi_favours_zero_copy() {
    for path in [path(&[socket()]), path(&[adapter()])] {
        let [default, fast, multi] =
            HINTS.map(|hint| first_on(Protocol::ZeroCopy, &path, Case { hint, ..TAGGED }));
        assert!(multi < default && default < fast, "{multi} {default} {fast}");
    }
}

#[test]
fn registered_memory_is_read_from_a_shorter_length() {
    let (path, registered) = (path(&[adapter()]), Case { layout: Layout::Registered, ..TAGGED });
    let [plain, cheaper] = [TAGGED, registered].map(|case| {
        let ranges = table(&path, case, &[]).0;
        assert_eq!(ranges.last().unwrap().1, READ);
        ranges[ranges.len() - 2].0
    });
    assert!(cheaper * 2 < plain, "{cheaper} {plain}");
}

#[test]
fn a_second_rail_makes_a_rendezvous_pay_sooner() {
    let [one, two] =
        [&[socket()][..], &[socket(), socket()]].map(|rails| first_on(PIPELINED, &path(rails), TAGGED));
    assert!(two * 4 < one, "{two} {one}");
}

#[test]
fn the_variables_override_the_costs_at_exactly_their_lengths() {
    let settings = [
        ("UCX_BCOPY_THRESH", "100"),
        ("UCX_ZCOPY_THRESH", "1000"),
        ("UCX_RNDV_THRESH", "intra:1,inter:8k"),
        ("UCX_RNDV_SCHEME", "put_zcopy"),
    ];
    let eager = [(99, Protocol::Short), (999, Protocol::Copy), (8191, Protocol::ZeroCopy)];
    let with = |rest: (usize, Protocol)| [&eager[..], &[rest]].concat();
    let path = path(&[socket()]);
    assert_eq!(table(&path, TAGGED, &settings).0, with((usize::MAX, Protocol::Rendezvous(Scheme::Write))));
    assert_eq!(table(&path, Case { layout: Layout::Scattered, ..TAGGED }, &settings).at(8192), PIPELINED);
    assert_eq!(
        table(&path, Case { family: Family::Stream, ..TAGGED }, &settings).at(1 << 30),
        Protocol::ZeroCopy
    );
}

#[test]
fn a_copy_stands_in_when_everything_is_switched_off() {
    let settings = ["UCX_BCOPY_THRESH", "UCX_ZCOPY_THRESH", "UCX_RNDV_THRESH"].map(|name| (name, "inf"));
    assert_eq!(
        table(&path(&[socket()]), TAGGED, &settings).0,
        [(960, Protocol::Short), (usize::MAX, Protocol::Copy)]
    );
}

#[test]
fn an_explanation_names_the_winner_the_term_that_decides_and_the_overrides() {
    let text = explain(&config(&[("UCX_RNDV_THRESH", "1m")]), &path(&[socket()]), TAGGED, 100_000);
    for part in [
        "eager zero-copy copy-out on socket/a  <- chosen",
        "ruled out: it carries at most 960 bytes",
        "ruled out by UCX_RNDV_THRESH",
        "less than eager copy-in copy-out",
        "on: a copy at the sender",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
}

fn threshold() -> impl Strategy<Value = String> {
    prop_oneof![Just("auto".into()), Just("inf".into()), (0..100_000usize).prop_map(|len| len.to_string())]
}

proptest! {
    #[test]
    fn the_table_holds_the_cheapest_allowed_protocol_at_every_length(
        (overhead, latency, per_byte) in (1.0..5000.0, 0.0..50_000.0, 0.01..10.0),
        (offloaded, rails, hint) in (any::<bool>(), 1..=4usize, 0..3usize),
        thresholds in [threshold(), threshold(), threshold()],
        lens in proptest::collection::vec((0..34u32, 0..1000usize), 20),
    ) {
        let lane = Attributes { cost: Cost { overhead, latency, per_byte }, ..if offloaded { adapter() } else { socket() } };
        let (path, case) = (path(&vec![lane; rails]), Case { hint: HINTS[hint], ..TAGGED });
        let [copy, zero_copy, rendezvous] = &thresholds;
        let settings = [("UCX_BCOPY_THRESH", &**copy), ("UCX_ZCOPY_THRESH", zero_copy), ("UCX_RNDV_THRESH", rendezvous)];
        let policy = Policy::new(&config(&settings), &path);
        let (table, contest) = (Table::new(&path, &policy, case), Contest::new(&path, &policy, case));
        let edges = table.0.iter().rev().skip(1).flat_map(|&(last, _)| [last, last + 1]);
        for len in lens.into_iter().map(|(power, more)| (1 << power) + more).chain(edges) {
            assert_eq!(table.at(len), contest.winner(len), "{len}");
        }
    }
}
