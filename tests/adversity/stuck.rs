//! A job that is stuck says what each rank is waiting for.

use std::io::Write;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::{MAPPED, MIXED, Outcome, RINGS, Run, Running, TCP, gasnetrun, oshrun, prefix};
use crate::{client, program, with_pretended_hosts};

const BUSY: &str = "busy or blocked in the program, not in a wait of the library";

fn stuck(launcher: Run, how: &str) -> Run {
    launcher.arg(program("stuck")).arg(how)
}

/// Nothing shows from outside that the ranks have got to their waits.
fn once_stuck(job: Run) -> Running {
    let running = job.start().once_it_prints();
    std::thread::sleep(Duration::from_millis(700));
    running
}

fn quit(job: Run) -> Outcome {
    once_stuck(job)
        .signal(Signal::QUIT)
        .finish()
        .expect_message(131, &["ended the job on signal 3 (SIGQUIT)\n"])
}

/// The lines after the first, without the numbers of collectives, which count the library's own.
fn explanation(outcome: &Outcome) -> Vec<String> {
    let unnumbered = |line: &str| match line.split_once("(collective ") {
        Some((start, rest)) => format!("{start}({}", rest.split_once(' ').unwrap().1),
        None => line.into(),
    };
    outcome.stderr.lines().skip(1).map(|line| unnumbered(line.trim())).collect()
}

#[test]
fn each_kind_of_wait_is_described_and_equal_ones_are_grouped() {
    for settings in [MAPPED, TCP, MIXED] {
        assert_eq!(
            explanation(&quit(stuck(oshrun(11), "variously").with(settings))),
            [
                &format!("rank 8: {BUSY}"),
                "rank 9: polling or testing in a loop of the program's own",
                "ranks 0-1, 10: in a barrier (of all ranks); missing: ranks 2-9",
                "rank 2: waiting until flag >= 5; it is -3",
                "ranks 3-5: waiting for the lock lock, which rank 2 holds",
                "rank 6: waiting until flags+8 == 1; it is 0 (of 4 variables, all must pass)",
                "rank 7: waiting until heap+0 != 0; it is 0",
            ]
        );
    }
}

#[test]
fn teams_are_told_apart_and_hosts_are_named() {
    let job = stuck(with_pretended_hosts(oshrun(4)).args(["--host", "a,b"]), "teams");
    assert_eq!(
        explanation(&quit(job)),
        [
            &format!("rank 3: {BUSY} (rank 3 is on b)"),
            "ranks 0, 2: in a barrier (of all ranks); missing: ranks 1, 3",
            "rank 1: in a barrier (of ranks 1, 3); missing: rank 3 (rank 1 is on a, rank 3 is on b)",
        ]
    );
}

#[test]
fn a_small_reduction_is_not_taken_for_a_barrier() {
    assert_eq!(
        explanation(&quit(stuck(oshrun(3), "sum")))[1],
        "ranks 0, 2: in a reduction of 8 bytes to all (of all ranks); missing: rank 1"
    );
}

#[test]
fn a_timeout_explains_a_start_that_never_ends() {
    let outcome =
        stuck(oshrun(3).args(["--timeout", "1.5"]), "init").finish().expect_message(124, &["--timeout"]);
    assert_eq!(
        explanation(&outcome),
        [
            "rank 1: running, without having initialized the library",
            "ranks 0, 2: initializing, or attaching a segment; missing: rank 1"
        ]
    );
}

#[test]
fn a_stopped_rank_is_named() {
    assert_eq!(
        explanation(&quit(stuck(oshrun(3), "stopped"))),
        [
            "rank 1: not answering; stopped, perhaps by a debugger, or cut off",
            "ranks 0, 2: in a barrier (of all ranks); perhaps missing: rank 1"
        ]
    );
}

#[test]
fn a_rank_that_leaves_ends_the_job_with_the_explanation() {
    let outcome = stuck(oshrun(3), "leaves").finish().expect_message(1, &["rank 1 exited with status 0"]);
    let expected = ["rank 1: exited without finalizing", "ranks 0, 2: waiting until flag == 0; it is -3"];
    assert_eq!(explanation(&outcome), expected);
}

#[test]
fn a_kept_lock_and_a_skipped_collective_end_a_job_that_has_other_threads() {
    for settings in [MAPPED, TCP] {
        let outcome = |how| stuck(oshrun(3), how).arg("threaded").with(settings).finish();
        outcome("keeps").expect_message(1, &["rank 1 exited with status 0", "which rank 1 holds"]);
        outcome("skips").expect_message(1, &["rank 1 is finalizing", "in vain", "missing: rank 1"]);
    }
}

#[test]
fn ranks_that_name_each_other_as_the_root_end_the_job() {
    for (pes, settings) in [(2, MAPPED), (2, TCP), (3, TCP), (5, RINGS), (4, MIXED)] {
        let outcome = stuck(oshrun(pes), "roots").with(settings).finish();
        outcome.expect_message(1, &["shmem_long_broadcast: this rank is in a broadcast of 8 bytes", "roots"]);
    }
}

#[test]
fn a_client_that_has_entered_a_barrier_is_not_missing_from_it() {
    for settings in [MAPPED, RINGS] {
        assert_eq!(
            explanation(&quit(gasnetrun(4).arg(client("stuck_client")).with(settings))),
            [
                &format!("rank 3: {BUSY}"),
                "rank 0: in a barrier (of all ranks); missing: ranks 2-3",
                "rank 1: waiting in GASNET_BLOCKUNTIL",
                "rank 2: waiting for rank 3 to handle earlier requests",
            ]
        );
    }
}

/// A terminal sends the signal to the ranks too.
#[test]
fn the_quit_key_gets_an_explanation() {
    let command = format!(
        "exec '{}' -n 4 '{}' teams",
        prefix().join("bin/oshrun").display(),
        program("stuck").display()
    );
    let mut running = once_stuck(Run::new("script").args(["-qec", &command, "/dev/null"]));
    let mut keyboard = running.child.stdin.take().unwrap();
    keyboard.write_all(b"\x1c").unwrap();
    let screen = running.finish().expect_status(131).stdout;
    assert!(screen.contains("(SIGQUIT)") && screen.contains("); missing: rank 3"), "{screen}");
}
