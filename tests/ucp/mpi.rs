//! Debian's MPICH, unmodified, on our library.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::harness::{Outcome, Run, Settings, skip};
use crate::{LOOPBACK, SHARED_MEMORY, TCP, compile, libraries};

const LAUNCHER: &str = "/usr/bin/mpiexec.mpich";

/// What each rank sends and receives in one part of the program.
const RING_MESSAGES: u64 = 5000;

fn program() -> Option<&'static Path> {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile("mpicc.mpich", "mpi", "mpich", &[]));
    let is_installed = Path::new(LAUNCHER).exists() && Path::new("/usr/bin/mpicc.mpich").exists();
    if !is_installed {
        skip("it needs mpich and libmpich-dev");
    }
    is_installed.then(|| PROGRAM.as_path())
}

/// The launcher listens on every address, so it gets a network that has only loopback.
fn job(program: &Path, ranks: usize, settings: Settings, arguments: &[&str]) -> Outcome {
    let isolated = Run::new("unshare").args(["--map-root-user", "--net"]);
    let isolated = isolated.shell("ip link set lo up && exec \"$@\"").arg("sh").not_waiting_for_ranks();
    let launcher = isolated.args([LAUNCHER, "-n", &ranks.to_string()]).arg(program).args(arguments);
    let ours = [("LD_LIBRARY_PATH", libraries()), ("UCX_LOG_LEVEL", "info".into())];
    let ours = ours.each_ref().map(|(name, value)| (*name, value.to_str().unwrap()));
    let outcome = launcher.with(&ours).with(LOOPBACK).with(settings).finish().expect_status(0);
    assert_eq!(outcome.stdout, "ok\n".repeat(ranks), "{}", outcome.stderr);
    assert!(outcome.stderr.lines().all(|line| line.contains(" UCX INFO ")), "{}", outcome.stderr);
    outcome
}

/// The log shows that each rank has loaded our library, that the traffic went through it, and by which transport.
fn check(settings: Settings, transport: &str) {
    let Some(program) = program() else { return };
    for ranks in [2, 5] {
        let log = job(program, ranks, settings, &[]).stderr;
        let library = format!("in {}", libraries().canonicalize().unwrap().join("libucp.so.0").display());
        assert_eq!(log.matches(&library).count(), ranks, "{log}");
        assert_eq!(log.matches(&format!("lanes {transport}")).count(), ranks * (ranks - 1), "{log}");

        let summaries = Vec::from_iter(log.lines().filter_map(|line| line.split_once("has started")));
        assert_eq!(summaries.len(), ranks, "{log}");
        for (_, summary) in summaries {
            let counts =
                Vec::from_iter(summary.split_whitespace().filter_map(|word| word.parse::<u64>().ok()));
            assert!(matches!(counts[..], [(RING_MESSAGES..), (RING_MESSAGES..), (1..)]), "{summary}");
        }
    }
}

#[test]
fn on_shared_memory() {
    check(SHARED_MEMORY, "shm");
}

#[test]
fn on_tcp() {
    check(TCP, "tcp");
}

/// Ranks close connections that were never used, or that their peers are closing too, and then stop making progress.
#[test]
fn finalizing_never_hangs() {
    let Some(program) = program() else { return };
    for settings in [SHARED_MEMORY, TCP] {
        (0..20).for_each(|turn| drop(job(program, 2 + turn % 4, settings, &["briefly"])));
    }
}
