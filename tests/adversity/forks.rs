//! Ranks that have children.

use crate::harness::{MAPPED, NETWORK, RINGS, oshrun};
use crate::program;

#[test]
fn nothing_that_a_child_does_disturbs_the_job() {
    for settings in [MAPPED, RINGS, NETWORK] {
        let outcome = oshrun(3).arg(program("forks")).with(settings).finish().expect_status(0);
        let complaints = Vec::from_iter(outcome.stderr.lines());
        let expected = [
            "culvert: a child of rank 1: fork: a forked child cannot communicate through what it has inherited",
            "culvert: a child of rank 1: shmem_long_p: there is no PE -1",
        ];
        let is_expected = complaints.len() == 2
            && complaints.iter().zip(expected).all(|(line, start)| line.starts_with(start));
        assert!(is_expected && outcome.stdout == "ok\n".repeat(3), "{outcome:#?}");
    }
}

#[test]
fn a_child_does_not_hide_a_crash_under_a_wrapper() {
    let job = oshrun(2)
        .args(["--timeout", "20"])
        .shell("exec 2> /dev/null; \"$0\" crash; sleep 500")
        .arg(program("forks"));
    job.finish().expect_message(1, &["rank 1 ended without finalizing, under a wrapper"]);
}
