//! Random deaths, and jobs that do little but start and end. `KILLS`, `RUNS` and `EXITS` say how many, and `SEED` which.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::harness::{MAPPED, MIXED, NETWORK, RINGS, Run, TCP, checkout, gasnetrun, oshrun, prefix};
use crate::{client, program, with_pretended_hosts};

const RANKS: u32 = 4;
const TO_END: Duration = Duration::from_secs(2);

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable}={text} is not a number")))
}

/// What a job could leave outside its directory.
fn shared_objects() -> (Vec<std::ffi::OsString>, usize) {
    let mut files =
        Vec::from_iter(std::fs::read_dir("/dev/shm").unwrap().flatten().map(|file| file.file_name()));
    files.sort();
    (files, std::fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default().lines().count())
}

/// Runs `case` as often as the variable says. One that fails runs alone with the `SEED` that is printed.
fn repeat(variable: &str, default: u64, case: fn(&mut fastrand::Rng)) {
    let (first, before) = (number("SEED").unwrap_or_else(|| fastrand::u32(..).into()), shared_objects());
    for seed in (first..).take(number(variable).unwrap_or(default) as usize) {
        let outcome = std::panic::catch_unwind(|| case(&mut fastrand::Rng::with_seed(seed)));
        assert!(outcome.is_ok(), "repeat it with SEED={seed} {variable}=1");
    }
    assert_eq!(shared_objects(), before);
}

/// Any launcher, library and transport. The shell becomes the launcher, so `$$` in the arguments names that.
fn any_job(random: &mut fastrand::Rng, arguments: &str) -> Run {
    let (launcher, program) = if random.u8(..3) == 0 {
        ("bin/gasnetrun_ucx", client("mortal"))
    } else {
        ("bin/oshrun", program("mortal"))
    };
    let hosts = if random.u8(..4) == 0 { "--host a,localhost,b" } else { "" };
    let script = format!("ulimit -c 0; exec \"$0\" -n {RANKS} {hosts} \"$1\" {} {arguments}", random.u16(..));
    let job = with_pretended_hosts(Run::new("env")).shell(&script).arg(prefix().join(launcher)).arg(program);
    job.with(random.choice([MAPPED, TCP, RINGS, NETWORK, MIXED]).unwrap())
}

fn kill_one(random: &mut fastrand::Rng) {
    let (rank, stage, kills_launcher) = (random.u32(..RANKS), random.u8(..4), random.u8(..4) == 0);
    // From 1 µs to 16 ms, with each order of magnitude as likely.
    let microseconds = (14.0 * random.f64()).exp2() as u32;
    let signals: &[Signal] = match kills_launcher {
        true => &[Signal::KILL, Signal::KILL, Signal::TERM, Signal::INT],
        false => &[Signal::KILL, Signal::KILL, Signal::TERM, Signal::SEGV, Signal::ABORT],
    };
    let (signal, target) =
        (random.choice(signals).unwrap().as_raw(), if kills_launcher { "$$" } else { "0" });
    let outcome = any_job(random, &format!("{rank} {stage} {microseconds} {signal} {target}")).finish();
    // A launcher that is killed passes no more output on.
    if let Ok(struck) = outcome.stdout.trim().parse().map(Duration::from_millis) {
        assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap() - struck < TO_END, "too slow: {outcome:#?}");
    }
    match (kills_launcher, Signal::from_named_raw(signal).unwrap()) {
        (false, _) => {
            _ = outcome
                .expect_message(128 + signal, &[&format!("rank {rank} was killed by signal {signal} (")])
        }
        (true, Signal::TERM) => {
            _ = outcome.expect_message(128 + signal, &["ended the job on signal 15 (SIGTERM)"])
        }
        (true, signal) => {
            let lines = usize::from(signal == Signal::INT);
            assert!(outcome.status.is_none() && outcome.stderr.lines().count() == lines, "{outcome:#?}");
            assert!(outcome.lingered < TO_END, "too slow: {outcome:#?}");
        }
    }
}

#[test]
fn a_death_at_any_moment_ends_the_job_at_once_with_one_message() {
    repeat("KILLS", 100, kill_one);
}

#[test]
fn a_job_that_only_starts_and_ends_always_does() {
    repeat("RUNS", 100, |random| {
        let outcome = any_job(random, "").finish().expect_status(0);
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", ""));
    });
}

#[test]
fn gasnet_exit_gives_its_status_whether_one_rank_calls_it_or_both() {
    repeat("EXITS", 30, |random| {
        let job = gasnetrun(2).arg(client("quitting")).args(random.bool().then_some("together"));
        let job = job.with(random.choice([MAPPED, NETWORK]).unwrap()).with(&[("GASNET_EXITTIMEOUT", "0.02")]);
        let outcome = job.finish().expect_status(3);
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", ""));
    });
}

#[test]
fn a_global_exit_flushes_the_streams_of_cxx_on_every_pe() {
    let scratch = tempfile::tempdir().unwrap();
    let (source, program) = (checkout().join("tests/c/adversity/streams.cc"), scratch.path().join("streams"));
    Run::new(prefix().join("bin/oshc++")).arg(source).arg("-o").arg(&program).finish().expect_status(0);
    let outcome = oshrun(3).arg(program).finish().expect_status(7);
    assert_eq!((outcome.sorted_lines(), outcome.stderr.matches("log").count()), (vec!["0", "1", "2"], 3));
}
