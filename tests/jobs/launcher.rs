//! `oshrun` with programs that do not use the library.

use std::io::Write;

use rustix::process::Signal;
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::harness::{Run, oshrun, prefix, skip};

#[test]
fn lines_arrive_whole_and_tagged() {
    let script = "for i in 1 2 3; do printf a$CULVERT_RANK; sleep 0.02; echo b$CULVERT_RANK; done; echo e >&2; printf end";
    let outcome = oshrun(3).arg("--tag-output").shell(script).finish().expect_status(0);
    let of_rank =
        |rank| [vec![format!("[{rank}] a{rank}b{rank}"); 3], vec![format!("[{rank}] end")]].concat();
    assert_eq!(outcome.sorted_lines(), [0, 1, 2].map(of_rank).concat());
    assert!(
        outcome.stderr.len() == 18 && (0..3).all(|rank| outcome.stderr.contains(&format!("[{rank}] e\n")))
    );
}

#[test]
fn lines_longer_than_a_pipe_do_not_mix() {
    let script = "for i in 1 2 3 4; do head -c 300000 /dev/zero | tr '\\0' $CULVERT_RANK; echo; done";
    let expected = ["0", "1", "2"].map(|digit| vec![digit.repeat(300_000); 4]).concat();
    assert!(oshrun(3).shell(script).finish().expect_status(0).sorted_lines() == expected);
}

#[test]
fn the_output_of_one_rank_is_passed_on_unchanged() {
    let outcome = oshrun(1).shell("head -c 3000000 /dev/zero").finish().expect_status(0);
    assert!(outcome.stdout == "\0".repeat(3_000_000));
}

#[test]
fn only_rank_0_reads_standard_input() {
    let mut running = oshrun(3).shell("echo $CULVERT_RANK:$(cat)").start();
    running.child.stdin.as_mut().unwrap().write_all(b"typed\n").unwrap();
    assert_eq!(running.finish().expect_status(0).sorted_lines(), ["0:typed", "1:", "2:"]);
}

#[test]
fn variables_and_arguments_arrive_exactly() {
    let job = oshrun(1).args(["-x", "SET=a b=$c", "-x", "KEPT"]).with(&[("KEPT", "k"), ("OTHER", "o")]);
    let outcome =
        job.shell("printf '%s|' \"$SET\" $KEPT $OTHER \"$@\"").args(["sh", "-n", "", "x y"]).finish();
    assert_eq!(outcome.expect_status(0).stdout, "a b=$c|k|o|-n||x y|");
}

#[test]
fn ranks_are_bound_to_cores_when_there_are_enough() {
    let cpus = |job: Run| {
        let outcome = job.args(["grep", "Cpus_allowed_list", "/proc/self/status"]).finish().expect_status(0);
        let mut distinct = outcome.sorted_lines();
        distinct.dedup();
        (outcome.stdout.lines().count(), distinct.len())
    };
    let (cores, distinct) = cpus(Run::new(prefix().join("bin/oshrun")));
    let allowed = sched_getaffinity(None).unwrap();
    assert!(distinct == cores && cores <= (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).count());
    if cores < 2 {
        return skip("it needs two cores");
    }
    assert_eq!(cpus(oshrun(2).args(["--bind-to", "none"])), (2, 1));
    assert_eq!(cpus(oshrun(cores + 1)), (cores + 1, 1));
    assert_eq!(cpus(oshrun(cores + 1).args(["--bind-to", "core"])), (cores + 1, cores));
}

#[test]
fn a_timeout_ends_even_ranks_that_ignore_signals_and_their_children() {
    let job = oshrun(2).args(["--timeout", "0.3"]).shell("trap '' TERM; setsid sleep 500 & sleep 500");
    job.finish().expect_message(124, &["--timeout of 300ms"]);
}

#[test]
fn the_status_is_that_of_the_first_failure() {
    let script = "trap 'exit 9' TERM; [ $CULVERT_RANK = 1 ] && exit 5; sleep 500 & wait";
    oshrun(3).shell(script).finish().expect_message(5, &["rank 1 exited with status 5"]);
}

#[test]
fn the_job_ends_when_nobody_reads_its_output() {
    let mut running = oshrun(2).arg("yes").start().once_it_prints();
    drop(running.child.stdout.take());
    running.finish().expect_message(141, &["SIGPIPE"]);
}

#[test]
fn user_signals_are_passed_on() {
    let running =
        oshrun(1).shell("trap 'exit 6' USR1; echo ready; sleep 500 & wait").start().once_it_prints();
    running.signal(Signal::USR1).finish().expect_status(6);
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let job =
        Run::new("env").shell("exec \"$0\" -n 2 echo result > /dev/full").arg(prefix().join("bin/oshrun"));
    job.finish().expect_message(1, &["cannot write the job's output", "No space left"]);
}
