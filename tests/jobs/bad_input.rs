//! Whatever goes wrong ends the whole job with one message, and leaves nothing behind.

use rustix::process::Signal;

use crate::harness::{MAPPED, Run, TCP, compile, oshrun};

/// The last of the five PEs is the one at fault.
fn fault(name: &str) -> Run {
    oshrun(5).arg(compile("tests/c/faults.c", &[])).arg(name)
}

const UNFINISHED: [&str; 4] = ["unfinished 0", "unfinished 1", "unfinished 2", "unfinished 3"];

#[test]
fn a_bad_argument_is_named_with_its_rank_and_call() {
    let cases: [(&str, &[&str]); 22] = [
        ("pe-too-high", &["shmem_long_p: there is no PE 5", "0 to 4"]),
        ("pe-negative", &["shmem_long_atomic_fetch_add: there is no PE -1"]),
        ("pe-for-ptr", &["shmem_ptr: there is no PE 99"]),
        ("stack", &["shmem_long_g: source 0x", "not a symmetric address", "shmem_malloc"]),
        ("malloc", &["shmem_putmem: dest 0x", "not a symmetric address"]),
        ("constant", &["shmem_long_p: dest 0x", "is a constant"]),
        (
            "overrun",
            &["shmem_getmem: source 0x", "1099511627776 bytes runs past the end of the symmetric heap"],
        ),
        ("overflow", &["shmem_long_put: 4611686018427387903 elements"]),
        ("null", &["shmem_long_get: dest is a null pointer"]),
        ("misaligned", &["shmem_int_atomic_add: dest 0x", "not aligned to its 4 bytes"]),
        ("stride", &["shmem_long_iput: the stride dst is 0"]),
        ("stride-overrun", &["shmem_long_iget: source 0x", "runs past the end"]),
        ("wait-on-stack", &["shmem_long_wait_until: ivar 0x", "not a symmetric address"]),
        ("comparison", &["shmem_long_wait_until: cmp is 17"]),
        ("free", &["shmem_free: 0x", "not a block"]),
        ("lock-twice", &["shmem_set_lock: lock 0x", "held by this PE already"]),
        ("unlock", &["shmem_clear_lock: lock 0x", "not held"]),
        ("set-too-large", &["shmem_barrier: the team of 5 from rank 0 in steps of 2", "0 to 4"]),
        ("not-a-member", &["shmem_barrier:", "does not include this rank"]),
        ("root", &["shmem_broadcast64: there is no root 5"]),
        ("overlap", &["shmem_long_sum_to_all:", "overlap"]),
        ("negative-count", &["shmem_long_sum_to_all: nreduce is -4"]),
    ];
    for (index, (name, parts)) in cases.into_iter().enumerate() {
        let outcome = fault(name).with([MAPPED, TCP][index % 2]).finish();
        outcome.expect_message(1, &[&["oshrun: rank 4: "], parts].concat());
    }
}

#[test]
fn a_call_outside_init_and_finalize_is_named() {
    for name in ["before-init", "after-finalize"] {
        fault(name).finish().expect_message(1, &["rank ", "shmem_long_p: OpenSHMEM is not initialized"]);
    }
}

#[test]
fn without_a_launcher_the_program_prints_the_message() {
    let alone = Run::new(compile("tests/c/faults.c", &[]));
    alone.arg("pe-too-high").finish().expect_message(1, &["rank 0: shmem_long_p: there is no PE 1"]);
}

#[test]
fn a_rank_that_dies_is_named_with_its_status() {
    for settings in [MAPPED, TCP] {
        for (name, status, message) in [
            ("crash", 139, "rank 4 was killed by signal 11 (SIGSEGV)"),
            ("kill", 137, "rank 4 was killed by signal 9 (SIGKILL)"),
            ("exit-3", 3, "rank 4 exited with status 3"),
            ("vanish", 1, "rank 4 exited with status 0 without finalizing"),
            ("exit-0", 1, "rank 4 exited with status 0 without finalizing, while rank 1 waits"),
            ("exit-0-awaited", 1, "rank 4 exited with status 0 without finalizing"),
            ("finalize-early", 1, "rank 4 is finalizing, while rank"),
            ("never-inits", 1, "rank 4 exited with status 0 without initializing"),
        ] {
            fault(name).with(settings).finish().expect_message(status, &[message]);
        }
    }
}

#[test]
fn a_death_under_a_wrapper_is_noticed() {
    let wrapped =
        |after| oshrun(3).shell(&format!("\"$0\" exit-3; {after}")).arg(compile("tests/c/faults.c", &[]));
    wrapped("sleep 500").finish().expect_message(1, &["rank 2 ended without finalizing, under a wrapper"]);
    wrapped("exit $?").finish().expect_message(3, &["rank 2 exited with status 3"]);
}

#[test]
fn a_global_exit_flushes_every_pe_and_says_nothing() {
    for settings in [MAPPED, TCP] {
        for status in [0, 7] {
            let outcome =
                fault(&format!("global-exit-{status}")).with(settings).finish().expect_status(status);
            let last = if status == 0 { "unfinished 4, cleaned up" } else { "unfinished 4" };
            assert_eq!((outcome.sorted_lines(), &*outcome.stderr), ([&UNFINISHED[..], &[last]].concat(), ""));
        }
    }
}

#[test]
fn a_program_that_never_finalizes_still_works() {
    for settings in [MAPPED, TCP] {
        let outcome = fault("nobody-finalizes").with(settings).finish().expect_status(0);
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("4\n", ""));
    }
}

#[test]
fn no_rank_outlives_the_launcher() {
    let running = || fault("announce").with(TCP).start().once_it_prints();
    let interrupted = running().signal(Signal::INT).finish();
    assert_eq!(
        (interrupted.status, &*interrupted.stderr),
        (None, "oshrun: ended the job on signal 2 (SIGINT)\n")
    );
    let terminated = running().signal(Signal::TERM).finish().expect_message(143, &["SIGTERM"]);
    assert!(terminated.stdout.contains("saved\n"), "{terminated:?}");
    assert_eq!(running().signal(Signal::KILL).finish().status, None);
}

#[test]
fn the_loss_of_its_peers_does_not_cut_a_pes_handler_of_sigterm_short() {
    let running = fault("slow-checkpoint").with(TCP).start().once_it_prints();
    let terminated = running.signal(Signal::TERM).finish().expect_message(143, &["SIGTERM"]);
    assert!(terminated.stdout.contains("saved\n"), "{terminated:?}");
}

#[test]
fn collective_sizes_that_differ_are_reported_over_a_transport() {
    fault("sizes-differ")
        .with(TCP)
        .finish()
        .expect_message(1, &["rank 4: shmem_broadcast64", "0 bytes", "8 bytes"]);
}

#[test]
fn an_exhausted_heap_gives_null_and_names_the_variable() {
    let warnings = fault("exhausted").finish().expect_status(0).stderr;
    assert_eq!((warnings.lines().count(), warnings.matches("raise SHMEM_SYMMETRIC_SIZE").count()), (2, 2));
}

#[test]
fn a_bad_variable_is_named_with_its_value() {
    let heat = compile("examples/heat.c", &[]);
    for (name, value) in [
        ("SHMEM_SYMMETRIC_SIZE", "lots"),
        ("SHMEM_SYMMETRIC_SIZE", "-1"),
        ("SHMEM_SYMMETRIC_SIZE", "99999999999T"),
        ("SHMEM_SYMMETRIC_SIZE", "900T"),
        ("SMA_SYMMETRIC_SIZE", "12x"),
        ("UCX_TLS", "tpc"),
        ("UCX_TLS", "dc"),
        ("UCX_TLS", "self"),
        ("UCX_NET_DEVICES", "nosuch0"),
        ("UCX_LOG_LEVEL", "loud"),
        ("GASNET_SUPERNODE_MAXSIZE", "two"),
    ] {
        oshrun(4)
            .arg(&heat)
            .with(&[(name, value)])
            .finish()
            .expect_message(1, &["rank ", "shmem_init", name, value]);
    }
}

#[test]
fn ranks_that_disagree_are_reported() {
    let on_rank_1 = |ours: &str, theirs: &str| {
        let script = format!("export {ours}; [ $CULVERT_RANK = 0 ] || export {theirs}; exec \"$0\"");
        oshrun(2).shell(&script).arg(compile("examples/heat.c", &[])).finish()
    };
    on_rank_1("UCX_TLS=tcp", "UCX_TLS=posix")
        .expect_message(1, &["cannot reach rank", "offers tcp", "offers shm", "UCX_TLS"]);
    on_rank_1("SHMEM_SYMMETRIC_SIZE=1m", "SHMEM_SYMMETRIC_SIZE=2m")
        .expect_message(1, &["rank 1", "=2m", "1048576"]);
    on_rank_1("A=1", "GASNET_SUPERNODE_MAXSIZE=1").expect_message(1, &["GASNET_SUPERNODE_MAXSIZE", "alike"]);
}

#[test]
fn a_limit_on_file_sizes_is_explained_instead_of_signalled() {
    let job = oshrun(2).shell("ulimit -f 65536; exec \"$0\"").arg(compile("examples/heat.c", &[]));
    job.finish().expect_message(1, &["shmem_init", "SHMEM_SYMMETRIC_SIZE", "ulimit -f"]);
}

#[test]
fn a_program_that_cannot_run_is_named() {
    oshrun(3).arg("./absent").finish().expect_message(127, &["rank 0", "./absent", "No such file"]);
    oshrun(3).arg("/dev/null").finish().expect_message(126, &["rank 0", "/dev/null", "executable"]);
    oshrun(0).arg("true").finish().expect_message(2, &["-n \"0\""]);
    oshrun(2_000_000_000).arg("true").finish().expect_message(1, &["2000000000 ranks", "ulimit -n"]);
}
