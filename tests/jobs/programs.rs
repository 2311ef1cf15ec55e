//! Correct programs give correct results, on every mix of transports.

use crate::harness::{MAPPED, MIXED, Run, Settings, TCP, checkout, compile, oshrun, prefix, skip};

const RINGS: Settings = &[("GASNET_SUPERNODE_MAXSIZE", "1"), ("UCX_AM_WINDOW", "1k")];
const JOBS: [(Settings, usize); 7] =
    [(MAPPED, 1), (MAPPED, 2), (MAPPED, 5), (TCP, 2), (TCP, 5), (MIXED, 5), (RINGS, 3)];

fn passes_everywhere(program: &std::path::Path) {
    for (settings, pes) in JOBS {
        oshrun(pes).arg(program).with(settings).finish().expect_ok_from(pes);
    }
}

#[test]
fn put_and_get() {
    passes_everywhere(&compile("tests/c/rma.c", &[]));
}

#[test]
fn atomics_waits_and_locks() {
    passes_everywhere(&compile("tests/c/atomic.c", &[]));
}

#[test]
fn collectives() {
    passes_everywhere(&compile("tests/c/collective.c", &["-O1"]));
}

#[test]
fn the_conduit_from_rust() {
    passes_everywhere(env!("CARGO_BIN_EXE_conduit-checks").as_ref());
}

#[test]
fn openshmem_from_rust() {
    passes_everywhere(env!("CARGO_BIN_EXE_shmem-checks").as_ref());
}

#[test]
fn without_the_inline_forms() {
    for source in ["tests/c/rma.c", "tests/c/atomic.c"] {
        oshrun(3).arg(compile(source, &["-O0"])).finish().expect_ok_from(3);
    }
}

/// `mapped` is how many PEs share a heap, and how many share static variables.
fn memory(flags: &[&str], settings: Settings, mapped: [&str; 2]) -> Run {
    let job = oshrun(3).arg(compile("tests/c/memory.c", flags)).args(mapped);
    job.with(settings).with(&[("SHMEM_SYMMETRIC_SIZE", "1.5m"), ("SMA_SYMMETRIC_SIZE", "ignored")])
}

const PIE: &[&str] = &["-fPIE", "-pie"];

#[test]
fn heap_and_static_variables_are_mapped_among_neighbours() {
    for (settings, group) in [(MAPPED, "3"), (MIXED, "2"), (TCP, "1")] {
        memory(PIE, settings, [group; 2]).finish().expect_ok_from(3);
    }
    for flags in [&["-no-pie"], &["-Wl,-z,norelro"], &["-Wl,-z,now"]] {
        memory(flags, MAPPED, ["3"; 2]).finish().expect_ok_from(3);
    }
}

#[test]
fn static_variables_that_cannot_move_are_reached_by_messages() {
    memory(PIE, MAPPED, ["3", "1"]).arg("threaded").finish().expect_ok_from(3);
    memory(&["-static"], MAPPED, ["3", "1"]).finish().expect_ok_from(3);
    oshrun(3).arg(compile("tests/c/rma.c", &["-O0", "-static"])).finish().expect_ok_from(3);
}

#[test]
fn the_example_checks_out_with_and_without_a_launcher() {
    let heat = compile("examples/heat.c", &[]);
    for (run, pes) in [(oshrun(4).arg(&heat), 4), (oshrun(64).arg(&heat), 64), (Run::new(&heat), 1)] {
        let outcome = run.finish().expect_status(0);
        let expected =
            outcome.stdout.contains(&format!("on {pes} PEs")) && outcome.stdout.ends_with(": correct\n");
        assert!(expected && outcome.stderr.is_empty(), "{outcome:?}");
    }
}

/// The kernel limits the descriptors that a user has in flight, unless the user is privileged.
#[test]
fn many_rings_are_made_at_once_under_a_low_limit_on_open_files() {
    let unprivileged = || Run::new("env").args(["unshare", "--map-root-user"]);
    if unprivileged().arg("true").finish().status != Some(0) {
        return skip("it needs user namespaces");
    }
    let job =
        unprivileged().shell("ulimit -Sn 128 && exec \"$0\" -n 40 \"$1\"").arg(prefix().join("bin/oshrun"));
    job.arg(compile("tests/c/everyone.c", &[])).with(RINGS).finish().expect_ok_from(40);
}

#[test]
fn the_log_names_the_lanes() {
    for (settings, lanes) in [(TCP, "lanes tcp/lo\n"), (RINGS, "lanes shm/memory, cma/memory\n")] {
        let job =
            oshrun(2).arg(compile("examples/heat.c", &[])).with(settings).with(&[("UCX_LOG_LEVEL", "info")]);
        assert_eq!(job.finish().expect_status(0).stderr.matches(lanes).count(), 2);
    }
}

#[test]
fn between_hosts_tcp_uses_the_chosen_devices() {
    let isolated = || Run::new("unshare").args(["--map-root-user", "--net"]);
    let probe = "unshare --map-root-user --net sh -c 'ip link add probe type veth && command -v nsenter'";
    if Run::new("env").shell(probe).finish().status != Some(0) {
        return skip("it needs user and network namespaces, and ip from iproute2");
    }
    let two_hosts = |source, flags| {
        isolated()
            .arg(checkout().join("tests/two-hosts"))
            .arg(prefix().join("bin/oshrun"))
            .arg(compile(source, flags))
    };
    for (devices, expected) in [("all", [true, true]), ("rail1", [false, true]), ("^rail1", [true, false])] {
        let outcome =
            two_hosts("tests/c/rma.c", &[]).with(&[("UCX_NET_DEVICES", devices)]).finish().expect_status(0);
        let received =
            |rail| outcome.stdout.lines().find_map(|line| line.strip_prefix(rail)?.parse::<u64>().ok());
        let used = ["rail0: ", "rail1: "].map(|rail| received(rail).unwrap() > 1 << 20);
        assert!(used == expected && outcome.stdout.starts_with(&"ok\n".repeat(4)), "{outcome:?}");
    }
    let neighbours =
        two_hosts("tests/c/memory.c", PIE).args(["2", "2"]).with(&[("SHMEM_SYMMETRIC_SIZE", "1.5m")]);
    assert!(neighbours.finish().expect_status(0).stdout.starts_with(&"ok\n".repeat(4)));
}

#[test]
fn the_library_leaves_its_process_alone_and_locks_no_memory() {
    for settings in [MAPPED, RINGS, TCP] {
        let job = oshrun(2).shell("ulimit -l 64 && exec \"$0\"").arg(compile("tests/c/guest.c", &[]));
        job.with(settings).finish().expect_ok_from(2);
    }
}
