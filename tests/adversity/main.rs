//! Jobs that die, get stuck, or run where it is cramped. `make test-adversity` runs this.

mod containers;
mod crowded;
mod deaths;
mod flow;
mod forks;
#[expect(dead_code, reason = "the other suite uses the rest")]
#[path = "../jobs/harness.rs"]
mod harness;
mod networks;
mod settings;
mod stuck;

use std::path::PathBuf;

use harness::{Run, checkout, compile, compile_client, prefix, skip};

fn program(name: &str) -> PathBuf {
    compile(&format!("tests/c/adversity/{name}.c"), &[])
}

fn client(name: &str) -> PathBuf {
    compile_client(&format!("tests/c/adversity/{name}.c"), "ucx-par", &["-DCLIENT"])
}

/// Has the launcher reach other hosts through a stand-in for ssh, which stays on this one.
fn with_pretended_hosts(run: Run) -> Run {
    run.with(&[("GASNET_SSH_CMD", checkout().join("tests/pretend-ssh").to_str().unwrap())])
}

/// Runs a script as root of new namespaces, with `oshrun` as its `$0`. `None` if the test has to be skipped.
fn isolated(namespaces: &str, script: &str) -> Option<Run> {
    let unshare = || Run::new("unshare").arg("--map-root-user").args(namespaces.split(' '));
    if unshare().arg("true").finish().status != Some(0) {
        skip("it needs user namespaces");
        return None;
    }
    Some(unshare().shell(&format!("set -e; {script}")).arg(prefix().join("bin/oshrun")))
}

/// The start of a script that makes every process seem to be in a cgroup with this setting.
fn pretended_cgroup(file: &str, value: &str) -> String {
    format!("mount -t tmpfs tmpfs /sys/fs/cgroup; echo {value} > /sys/fs/cgroup/{file};")
}
