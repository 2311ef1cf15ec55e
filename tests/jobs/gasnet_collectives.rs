//! GASNet clients: teams, collectives and barriers.

use crate::harness::{MAPPED, MIXED, NETWORK, Run, Settings, gasnet_client, gasnetrun};

const LAYOUTS: [(usize, Settings); 5] = [(1, MAPPED), (2, MAPPED), (5, MAPPED), (5, MIXED), (3, NETWORK)];

fn job(name: &str, ranks: usize) -> Run {
    gasnetrun(ranks).arg(gasnet_client(name, "ucx-par"))
}

#[test]
fn collectives() {
    for (ranks, settings) in LAYOUTS {
        job("collectives", ranks).with(settings).finish().expect_ok_from(ranks);
    }
}

#[test]
fn collectives_with_a_central_barrier_and_little_credit() {
    let settings = [("GASNET_BARRIER", "AMCENTRAL"), ("UCX_AM_WINDOW", "1k")];
    job("collectives", 4).with(MIXED).with(&settings).finish().expect_ok_from(4);
}

#[test]
fn teams() {
    for (ranks, settings) in LAYOUTS {
        job("teams", ranks).with(settings).finish().expect_ok_from(ranks);
    }
}

#[test]
fn the_kind_of_barrier_decides_whose_polls_it_needs() {
    for (setting, ends_without) in [
        (("GASNET_BARRIER", "DISSEM"), "yyy"),
        (("GASNET_BARRIER", "amdissem"), "yyy"),
        (("GASNET_BARRIER", "RDMADISSEM"), "yyy"),
        (("GASNET_BARRIER", "PSHM"), "yyy"),
        (("GASNET_BARRIER", "AMCENTRAL"), "nyy"),
        (("GASNET_PSHM_BARRIER_HIER", "0"), "nnn"),
    ] {
        job("idle_member", 3).arg(ends_without).with(&[setting]).finish().expect_ok_from(3);
    }
}

#[test]
fn a_kind_of_barrier_that_cannot_be_had_is_refused() {
    let with = |kind| job("teams", 3).with(MIXED).with(&[("GASNET_BARRIER", kind)]).finish();
    with("TREE").expect_message(1, &["rank ", "GASNET_BARRIER=\"TREE\"", "AMCENTRAL"]);
    with("PSHM").expect_message(1, &["rank ", "GASNET_BARRIER=PSHM needs all 3 ranks", "use DISSEM"]);
    // Only one rank can make the directory.
    let script = r#"mkdir "$1/first" 2>/dev/null && export GASNET_BARRIER=AMCENTRAL; exec "$0""#;
    let scratch = tempfile::tempdir().unwrap();
    let differing = gasnetrun(2).shell(script).arg(gasnet_client("teams", "ucx-par")).arg(scratch.path());
    differing.finish().expect_message(1, &["GASNET_BARRIER", "differs on rank"]);
}

#[test]
fn boards_are_reused_and_messages_serve_when_they_run_out() {
    job("idle_member", 3).args(["yyy", "destroyed"]).finish().expect_ok_from(3);
    job("idle_member", 3).args(["nyy", "kept"]).finish().expect_ok_from(3);
}

#[test]
fn a_mistake_is_named_with_its_rank_and_call() {
    for (name, message) in [
        ("root", "gex_Coll_BroadcastNB: there is no root 3: the members are 0 to 2"),
        ("reduce-root", "gex_Coll_ReduceToOneNB: there is no root 9"),
        ("null", "gex_Coll_BroadcastNB: the source is null"),
        ("overlap", "gex_Coll_ReduceToAllNB: the source and the target overlap"),
        ("type", "gex_Coll_ReduceToAllNB: the type is 0x3"),
        ("type-size", "gex_Coll_ReduceToAllNB: the type's size is given as 4, but GEX_DT_DBL has 8"),
        ("operation", "gex_Coll_ReduceToAllNB: the operation 0x4 does not reduce GEX_DT_DBL"),
        ("no-function", "gex_Coll_ReduceToAllNB: a user's operation needs a function"),
        ("count", "gex_Coll_ReduceToAllNB: 4611686018427387903 times 8 bytes"),
        ("pair", "gex_Coll_BarrierNB: a pair from gex_TM_Pair is no team"),
        ("no-team", "gex_Coll_BarrierNB: the team is GEX_TM_INVALID"),
        ("in-handler", "gex_Coll_BarrierBlocking: a handler may only reply"),
        ("polls-in-function", "gasnet_AMPoll: the function of a reduction may only compute"),
        ("two-notifies", "gasnet_barrier_notify: the last barrier is not over"),
        ("early-result", "gasnet_barrier_result: the last barrier is not over"),
        ("no-notify", "gasnet_barrier_try: this rank is in no barrier"),
        ("color", "gex_TM_Split: the color is -2"),
        ("no-scratch", "gex_TM_Split: the scratch size is 0"),
        ("scratch-flags", "gex_TM_Create: the flags are 0x0"),
        ("no-such-member", "gex_TM_Create: there is no rank 3"),
        ("room", "gex_TM_Create: this rank has 1 of the members, but there is room for 2"),
        ("named-twice", "gex_TM_Create: rank 2 is both member 0 and member 1"),
        ("lists-differ", "gex_TM_Create: rank 0 is named as a member, but passed other members"),
        ("no-endpoint", "gex_TM_Create: this rank has no endpoint 2"),
        ("destroy-world", "gex_TM_Destroy: the team from gex_Client_Init lasts"),
        ("translate", "gex_TM_TranslateRankToJobrank: there is no rank 3"),
        ("translate-back", "gex_TM_TranslateJobrankToRank: there is no rank 3"),
    ] {
        job("collective_mistakes", 3).arg(name).finish().expect_message(1, &[&format!("rank 2: {message}")]);
    }
}

#[test]
fn members_that_disagree_are_reported() {
    for (name, settings) in [
        ("sizes-differ", MAPPED),
        ("sizes-differ", MIXED),
        ("sizes-differ", NETWORK),
        ("long-sizes-differ", NETWORK),
        ("one-size-is-long", NETWORK),
        ("types-differ", NETWORK),
        ("roots-differ", MAPPED),
        ("calls-differ", MAPPED),
        ("calls-differ", NETWORK),
    ] {
        let outcome = job("collective_mistakes", 4).arg(name).with(settings).finish();
        outcome.expect_message(1, &["rank ", "this rank is in a", "must make the same calls"]);
    }
}
