//! GASNet clients: active messages, put and get, endpoints, threads and mistakes.

use crate::harness::{
    MAPPED, MIXED, NETWORK, RINGS, Run, Settings, checkout, gasnet_client, gasnetrun, prefix,
};

const LAYOUTS: [(usize, Settings); 5] = [(1, MAPPED), (2, MAPPED), (5, MIXED), (3, RINGS), (3, NETWORK)];

fn job(name: &str, variant: &str, ranks: usize) -> Run {
    gasnetrun(ranks).arg(gasnet_client(name, variant))
}

fn passes_everywhere(name: &str, variant: &str) {
    for (ranks, settings) in LAYOUTS {
        job(name, variant, ranks).with(settings).finish().expect_ok_from(ranks);
    }
}

#[test]
fn active_messages() {
    passes_everywhere("messages", "ucx-seq");
}

#[test]
fn active_messages_get_through_the_smallest_window() {
    job("messages", "ucx-seq", 3).with(&[("UCX_AM_WINDOW", "4k")]).finish().expect_ok_from(3);
}

#[test]
fn attaching_waits_for_no_rank_that_is_stuck_in_a_reply() {
    passes_everywhere("early_requests", "ucx-seq");
}

#[test]
fn puts_and_gets() {
    passes_everywhere("accesses", "ucx-seq");
}

#[test]
fn threads() {
    passes_everywhere("threads", "ucx-par");
}

#[test]
fn gasnet_1() {
    passes_everywhere("legacy", "smp-par");
}

#[test]
fn endpoints_and_neighbourhoods() {
    for (most, settings) in [("5", MAPPED), ("2", MIXED), ("1", NETWORK)] {
        job("endpoints", "smp-seq", 5).arg(most).with(settings).finish().expect_ok_from(5);
    }
}

#[test]
fn the_longest_medium_can_be_set() {
    let with_limit = |limit| job("messages", "ucx-seq", 2).with(&[("GASNET_UCX_MAX_MEDIUM", limit)]).finish();
    with_limit("512").expect_ok_from(2);
    with_limit("300000").expect_ok_from(2);
    with_limit("511").expect_message(1, &["rank ", "GASNET_UCX_MAX_MEDIUM", "511", "512"]);
}

#[test]
fn implicit_accesses_wait_at_the_limit() {
    const UCX: &str = "GASNET_UCX_MAX_OUTSTANDING_MSGS";
    const MXM: &str = "GASNET_MXM_MAX_OUTSTANDING_MSGS";
    // The call that reaches the limit waits. Short puts travel as one.
    for (limit, kind, returned) in [
        ((UCX, "1"), "gets", 0),
        ((MXM, "7"), "gets", 6),
        ((UCX, "500"), "gets", 40),
        ((UCX, "2"), "puts", 40),
    ] {
        let outcome = job("outstanding", "ucx-par", 2).arg(kind).with(NETWORK).with(&[limit]).finish();
        assert_eq!(outcome.expect_status(0).stdout, format!("{returned}\n"), "{limit:?}");
    }
    job("accesses", "ucx-seq", 2).with(NETWORK).with(&[(UCX, "1")]).finish().expect_ok_from(2);
    job("accesses", "ucx-seq", 2).with(&[(MXM, "0")]).finish().expect_message(1, &["rank ", MXM, "0"]);
}

#[test]
fn a_mistake_is_named_with_its_rank_and_call() {
    let cases: [(&str, &[&str]); 31] = [
        ("unregistered", &["active message: rank 2 sent a message for handler 130", "not registered"]),
        ("wrong-count", &["Short request with 1 argument(s) to handler 129 \"quiet\""]),
        ("wrong-category", &["Medium request with 0 argument(s) to handler 129"]),
        ("oversized", &["gex_AM_RequestMedium: a medium payload has 131072 bytes", "GASNET_UCX_MAX_MEDIUM"]),
        ("oversized-reply", &["gex_AM_ReplyMedium: a medium payload has 131072 bytes"]),
        ("long-outside", &["gex_AM_RequestLong: at rank 0, 9 bytes at 0x", "segment of 65536 bytes"]),
        ("no-such-rank", &["gex_AM_RequestShort: there is no rank 3"]),
        ("second-reply", &["gex_AM_ReplyShort: handler 128 has replied to rank 2 already"]),
        ("reply-to-reply", &["gex_AM_ReplyShort: handler 129 is handling a reply"]),
        ("put-in-handler", &["gex_RMA_PutBlocking: a handler may only reply"]),
        ("poll-in-handler", &["gasnet_AMPoll: a handler may only reply"]),
        ("request-in-handler", &["gex_AM_RequestShort: a handler may only reply"]),
        ("lock-kept", &["a handler has returned with a lock held"]),
        ("put-outside", &["gex_RMA_PutBlocking: at rank 0, 8 bytes at 0x", "do not fit"]),
        ("get-outside", &["gex_RMA_GetNBI: at rank 0, 8 bytes at 0x", "do not fit"]),
        ("put-to-nobody", &["gex_RMA_PutNB: there is no rank 3"]),
        ("put-without-team", &["gex_RMA_PutBlocking: the team is GEX_TM_INVALID"]),
        ("get-without-team", &["gex_RMA_GetNBI: the team is GEX_TM_INVALID"]),
        ("request-without-team", &["gex_AM_RequestShort: the team is GEX_TM_INVALID"]),
        ("rank-without-team", &["gex_TM_QueryRank: the handle is null"]),
        ("data-without-segment", &["gex_Segment_SetCData: the handle is null"]),
        ("nothing-prepared", &["gex_AM_SrcDescAddr: the handle is null"]),
        ("unpublished", &["gex_RMA_PutBlocking: ", "endpoint 1"]),
        ("long-value", &["at most 8 bytes, not 9"]),
        ("no-op-event", &["gex_Event_Wait: 0x1 is no event"]),
        ("nested-region", &["gex_NBI_BeginAccessRegion: an access region is open"]),
        ("lock-twice", &["gex_HSL_Lock: this thread holds the lock already"]),
        ("poll-with-lock", &["gasnet_AMPoll: this thread holds a handler-safe lock"]),
        ("commit-too-much", &["gex_AM_CommitRequest: the message has 9 bytes", "up to 8 bytes"]),
        ("commit-with-lock", &["gex_AM_CommitRequest: this thread holds a handler-safe lock"]),
        ("send-while-prepared", &["gex_AM_RequestShort: this thread has prepared a message"]),
    ];
    for (index, (name, parts)) in cases.into_iter().enumerate() {
        let outcome = job("mistakes", "ucx-seq", 3).arg(name).with([MAPPED, NETWORK][index % 2]).finish();
        outcome.expect_message(1, &[&["rank 2: "], parts].concat());
    }
    let early = job("mistakes", "ucx-seq", 1).arg("before-init").finish();
    early.expect_message(1, &["gasnet_AMPoll: call gex_Client_Init or gasnet_init first"]);
}

#[test]
fn the_runtime_in_rust_checks_out() {
    for (ranks, settings) in LAYOUTS {
        let outcome = gasnetrun(ranks).arg(env!("CARGO_BIN_EXE_hash-table")).with(settings).finish();
        assert_eq!(
            outcome.expect_status(0).stdout,
            format!("{ranks}0000 entries on {ranks} ranks: correct\n")
        );
    }
}

#[test]
fn the_client_in_c_builds_with_its_makefile_and_checks_out() {
    let directory = tempfile::TempDir::new_in(prefix().parent().unwrap()).unwrap();
    let example = checkout().join("examples/gasnet");
    let make =
        Run::new("make").args(["-s", "run", "CFLAGS=-Wall -Wextra -Werror", "-C"]).arg(directory.path());
    let make = make.arg("-f").arg(example.join("Makefile")).arg(format!("VPATH={}", example.display()));
    // Make cannot have a space in a path, so this takes the tree that was installed from.
    let outcome = make.arg(format!("PREFIX={}", checkout().join("build").display())).finish();
    assert_eq!(outcome.expect_status(0).stdout, "256000 numbers on 4 ranks: correct\n");
}
