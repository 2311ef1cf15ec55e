//! More ranks than CPUs.

use crate::harness::{MAPPED, TCP, compile, oshrun};
use crate::{isolated, pretended_cgroup, program};

#[test]
fn waiters_sleep_and_keep_their_places_in_a_queue() {
    for settings in [MAPPED, TCP] {
        oshrun(16).arg(program("crowded")).with(settings).finish().expect_ok_from(16);
    }
}

#[test]
fn a_quota_counts_against_the_ranks_that_share_it() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return crate::skip("it needs two cores");
    }
    let (shared, own) = (pretended_cgroup("cpu.max", "150000 100000"), "mkdir /sys/fs/cgroup/$CULVERT_RANK");
    // As in containers, each rank finds a group of its own at the root.
    let apart = format!(
        "{own}; echo 100000 100000 > /sys/fs/cgroup/$CULVERT_RANK/cpu.max; \
         mount --bind /sys/fs/cgroup/$CULVERT_RANK /sys/fs/cgroup; exec \"$0\""
    );
    for (wrapper, expected) in [(String::new(), true), (format!("unshare --mount sh -ec '{apart}'"), false)] {
        let Some(job) = isolated("--mount", &format!("{shared} exec \"$0\" -n 2 {wrapper} \"$1\"")) else {
            return;
        };
        let job = job.arg(compile("tests/c/everyone.c", &[])).with(&[("GASNET_SPAWN_VERBOSE", "1")]);
        let report = job.finish().expect_status(0).stderr;
        assert_eq!(report.contains("so waits do not spin"), expected, "{report}");
        assert_eq!(report.contains("2 ranks share a cgroup's quota of 1.5 CPUs"), expected, "{report}");
    }
}
