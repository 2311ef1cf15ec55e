//! Culvert's own launchers, over a real sshd.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::harness::{compile, gasnet_client};
use crate::{THREE_PAIRS, fault, on_login, runs_the_programs, uses_the_right_paths};

const SIX: &str = "oshrun --host n1,n2,n3 -N 2";

#[test]
fn programs_run_on_three_hosts() {
    runs_the_programs(SIX);
    for example in ["examples/random_updates.c", "examples/sort.c"] {
        let outcome = on_login(SIX).arg(compile(example, &[])).finish().expect_status(0);
        assert!(outcome.stdout.ends_with(": correct\n"), "{outcome:?}");
    }
    let servers = [("GASNET_SSH_SERVERS", "n1 n2 n3 gone")];
    for client in ["accesses", "collectives"] {
        let job = on_login("gasnetrun_ucx -n 6 -N 3").with(&servers).arg(gasnet_client(client, "ucx-par"));
        job.finish().expect_ok_from(6);
    }
}

#[test]
fn neighbours_share_memory_and_the_others_use_tcp() {
    uses_the_right_paths(on_login(SIX), &THREE_PAIRS);
    // With one rail, the device that leads nowhere is the only one that n2 and n3 choose.
    let one_rail = on_login("oshrun --host n2,login,n3,n2").with(&[("UCX_MAX_RNDV_RAILS", "1")]);
    uses_the_right_paths(one_rail, &["n2", "login", "n3", "n2"]);
}

#[test]
fn neighbours_are_found_by_reach_and_not_by_name() {
    uses_the_right_paths(on_login("oshrun --host n1,192.0.2.1,n2"), &["n1", "n1", "n2"]);
    // To the library these are clones of one machine, with one name, in which every rank is process 1.
    let disguise = "hostname twin && mount -t tmpfs tmpfs /proc/sys/kernel/random && mount -t tmpfs tmpfs \
                    /proc/1/task/1/ns && exec \"$0\"";
    let twins = on_login("oshrun --host n1:2,n2 unshare --uts --pid --fork --mount-proc");
    let twins = twins.shell(disguise);
    let outcome = twins.arg(compile("tests/c/spread.c", &[])).finish().expect_status(0);
    let paths = ["0 on twin: mapped mapped tcp", "1 on twin: mapped mapped tcp", "2 on twin: tcp tcp mapped"];
    assert_eq!(outcome.sorted_lines(), paths);
}

#[test]
fn each_host_gets_one_connection_whose_command_line_holds_nothing_of_the_job() {
    let script = "echo $SSH_CONNECTION $(tr '\\0' ' ' < /proc/$PPID/cmdline) \"$UCX_HOME\" \"$1\"";
    let job = on_login("oshrun --host n1:3,n2:3").with(&[("UCX_HOME", "a  '$b\\")]);
    let outcome = job.shell(script).args(["sh", "\"$(c)  `d`"]).finish().expect_status(0);
    let mut lines = outcome.sorted_lines();
    lines.dedup();
    let is_exact = |line: &&str| line.ends_with("/oshrun --culvert-agent a  '$b\\ \"$(c)  `d`");
    assert!(
        outcome.stdout.lines().count() == 6 && lines.len() == 2 && lines.iter().all(is_exact),
        "{lines:?}"
    );
}

#[test]
fn a_host_that_cannot_be_used_is_named_within_seconds() {
    for (host, cause) in [
        ("gone", "No route to host"),
        ("closed", "Connection refused"),
        ("unknown", "Could not resolve"),
        ("nobody@n2", "nobody@n2: "),
    ] {
        let started = Instant::now();
        let outcome = on_login(&format!("oshrun --host n1,login,{host} touch file")).finish();
        outcome.expect_message(1, &[&format!("login cannot start ranks on {host}: ssh exited"), cause]);
        assert!(started.elapsed() < Duration::from_secs(30));
    }
    let keyless = [("GASNET_SSH_OPTIONS", "-o 'PubkeyAuthentication no'")];
    on_login("oshrun --host n1 true").with(&keyless).finish().expect_message(1, &["n1", "Permission denied"]);
}

#[test]
fn a_program_that_one_host_lacks_is_named() {
    let place = tempfile::tempdir().unwrap();
    let hide = format!("ssh n2 mount -t tmpfs tmpfs {}", place.path().display());
    on_login(&hide).finish().expect_status(0);
    std::fs::copy(compile("examples/heat.c", &[]), place.path().join("heat")).unwrap();
    let outcome = on_login(SIX).arg(place.path().join("heat")).finish();
    outcome.expect_message(127, &["rank 2: cannot run", "heat", "No such file", "rank 2 is on n2"]);
}

#[test]
fn ranks_that_cannot_reach_each_other_are_named() {
    let heat = compile("examples/heat.c", &[]);
    let job =
        on_login("oshrun --host n1,n2").shell("[ $(hostname) = n1 ] || export UCX_TLS=shm; exec \"$0\"");
    job.arg(&heat).finish().expect_message(1, &["no transport reaches", "UCX_TLS", "is on n1", "is on n2"]);
    let cut_off = on_login("oshrun --host n2,n3").with(&[("UCX_NET_DEVICES", "br0")]).arg(&heat).finish();
    cut_off.expect_message(1, &["198.51.100.", "No route to host", "is on n2", "is on n3"]);
}

#[test]
fn a_failure_or_a_signal_ends_the_ranks_on_all_hosts() {
    fault(SIX, "crash").expect_message(139, &["rank 5 was killed by signal 11", "rank 5 is on n3"]);
    assert_eq!(fault(SIX, "global-exit-7").expect_status(7).stdout.matches("unfinished").count(), 6);
    for signal in [Signal::TERM, Signal::KILL] {
        let job = on_login(SIX).arg(compile("tests/c/faults.c", &[])).arg("announce");
        let outcome = job.start().once_it_prints().signal(signal).finish();
        assert_eq!(outcome.stdout.contains("saved"), signal == Signal::TERM, "{outcome:?}");
    }
}

/// The ranks make no connection of their own, so only the logins can show the cut.
#[test]
fn both_sides_of_a_cut_network_end_but_a_stopped_launcher_ends_nothing() {
    const SIX_SECONDS: [(&str, &str); 3] =
        [("UCX_TCP_KEEPIDLE", "2s"), ("UCX_TCP_KEEPINTVL", "1s"), ("UCX_TCP_KEEPCNT", "4")];
    let job = on_login("oshrun --host login,n4").with(&SIX_SECONDS).not_waiting_for_ranks();
    let running = job.shell("[ $CULVERT_RANK = 0 ] || echo started; exec sleep 500").start().once_it_prints();
    let running = running.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(9));
    // The launcher, its ssh, the agent and the two ranks.
    running.await_survivors(5);
    let (running, cut) = (running.signal(Signal::CONT), Instant::now());
    on_login("ip link set port4 nomaster").finish().expect_status(0);
    running.finish().expect_message(1, &["login has lost its ranks on n4"]);
    assert!(cut.elapsed() < Duration::from_secs(15));
}
