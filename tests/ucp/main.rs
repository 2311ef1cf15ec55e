//! The UCP C API, as its clients use it. `make test-ucp` runs it.

#[expect(dead_code, reason = "the other suites use the rest")]
#[path = "../jobs/harness.rs"]
mod harness;
mod headers;
mod mpi;

use std::path::{Path, PathBuf};

use harness::{Outcome, Run, Settings, checkout, prefix, skip};

const SHARED_MEMORY: Settings = &[];
const TCP: Settings = &[("UCX_TLS", "tcp,self")];
const RENDEZVOUS: Settings = &[("UCX_RNDV_THRESH", "0")];
const LOOPBACK: Settings = &[("UCX_NET_DEVICES", "lo")];

const STRICT: [&str; 4] = ["-O1", "-Wall", "-Wextra", "-Werror"];

/// Where Debian's libucx-dev puts its headers.
const PEER_HEADERS: &str = "/usr/include";

fn libraries() -> PathBuf {
    prefix().join("ucp/lib")
}

fn has_peer_headers() -> bool {
    let has_them = Path::new(PEER_HEADERS).join("ucp/api/ucp.h").exists();
    if !has_them {
        skip("it needs libucx-dev");
    }
    has_them
}

fn flags_of(packages: &[&str]) -> Vec<String> {
    harness::pkg_config_in(&prefix().join("ucp"), &[&["--cflags", "--libs"], packages].concat())
}

/// Compiles `tests/c/ucp/NAME.c`. No two tests may ask for the same `variant` of one.
fn compile(compiler: &str, name: &str, variant: &str, flags: &[String]) -> PathBuf {
    let program = prefix().with_file_name(format!("ucp-{name}-{variant}"));
    let compiler = Run::new(compiler).args(STRICT).arg(checkout().join(format!("tests/c/ucp/{name}.c")));
    compiler.args(flags).args(["-pthread", "-o"]).arg(&program).finish().expect_status(0);
    program
}

fn run(program: &Path, settings: &[(&str, &str)]) -> Outcome {
    Run::new(program).with(LOOPBACK).with(settings).finish()
}

/// Built against our headers it runs with every one of the settings, and built for UCX 1.13 with the first.
fn check(name: &str, every: &[Settings], expect: impl Fn(Outcome)) {
    let program = compile("cc", name, "ours", &flags_of(&["ucx"]));
    every.iter().for_each(|settings| expect(run(&program, settings)));
    if has_peer_headers() {
        let program = compile("cc", name, "theirs", &["-lucp".into(), "-lucs".into()]);
        let ours = Run::new(program).with(&[("LD_LIBRARY_PATH", libraries().to_str().unwrap())]);
        expect(ours.with(LOOPBACK).with(every[0]).finish());
    }
}

fn is_ok(outcome: Outcome) {
    outcome.expect_ok_from(1);
}

/// It printed "ok", and logged each of these.
fn is_ok_and_says(outcome: Outcome, parts: &[&str]) {
    assert!(outcome.status == Some(0) && outcome.stdout == "ok\n", "{outcome:#?}");
    for part in parts {
        assert!(outcome.stderr.contains(part), "{part:?} is not in:\n{}", outcome.stderr);
    }
}

#[test]
fn tagged_messages_and_requests() {
    check("tags", &[SHARED_MEMORY, TCP, RENDEZVOUS], is_ok);
}

#[test]
fn datatypes() {
    check("datatypes", &[SHARED_MEMORY, TCP, RENDEZVOUS], |outcome| {
        is_ok_and_says(outcome, &["packed 0 bytes at offset 0 of 8"])
    });
}

#[test]
fn active_messages() {
    check("active", &[SHARED_MEMORY, TCP, RENDEZVOUS], is_ok);
}

#[test]
fn streams() {
    check("streams", &[SHARED_MEMORY, TCP], is_ok);
}

#[test]
fn puts_gets_and_atomics() {
    check("accesses", &[SHARED_MEMORY, TCP], is_ok);
}

#[test]
fn listeners_closes_and_deaths() {
    check("connections", &[SHARED_MEMORY, TCP], |outcome| {
        is_ok_and_says(outcome, &["Address already in use"])
    });
}

#[test]
fn goodbyes_closes_and_forks() {
    check("endings", &[SHARED_MEMORY, TCP], |outcome| {
        is_ok_and_says(outcome, &["request is NULL", "a forked child cannot"])
    });
}

#[test]
fn sleeping_and_threads() {
    check("threads", &[SHARED_MEMORY, TCP], is_ok);
}

#[test]
fn settings_and_queries() {
    check("queries", &[SHARED_MEMORY, TCP], is_ok);
}

#[test]
fn mistakes_are_refused_and_explained() {
    let program = compile("cc", "mistakes", "ours", &flags_of(&["ucx"]));
    let reasons = [
        "UCX_TSL",
        "the address was not made by Culvert's libucp",
        "a buffer of 8 bytes is NULL",
        "id 77, which has no handler",
        "needs UCP_FEATURE_TAG",
        "17 bytes at 0x",
        "without UCP_MEM_MAP_PROT_REMOTE_WRITE",
    ];
    [SHARED_MEMORY, TCP].iter().for_each(|settings| is_ok_and_says(run(&program, settings), &reasons));
}

#[test]
fn the_memory_of_a_stand_in_gpu() {
    let (program, driver) =
        (compile("cc", "gpu", "ours", &flags_of(&["ucx"])), checkout().join("build/stand-in"));
    for transports in ["all", "tcp,cuda"] {
        is_ok(run(&program, &[("LD_LIBRARY_PATH", driver.to_str().unwrap()), ("UCX_TLS", transports)]));
    }
}

#[test]
fn a_static_program_links_with_the_packages_of_transports() {
    let mut flags = flags_of(&["--static", "ucx-cma", "ucx-ib", "ucx-rdmacm", "ucx"]);
    flags.push("-static".into());
    is_ok(run(&compile("cc", "streams", "static", &flags), SHARED_MEMORY));
}

#[test]
fn nothing_of_it_lies_where_other_programs_look() {
    for directory in ["lib", "lib/pkgconfig", "include"] {
        for entry in std::fs::read_dir(prefix().join(directory)).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            assert!(
                !["libuc", "ucp", "ucs", "ucx.", "ucx-cma"].iter().any(|start| name.starts_with(start)),
                "{name}"
            );
        }
    }
    assert_eq!(
        prefix().join("ucp/etc/ucx").canonicalize().unwrap(),
        prefix().join("etc/ucx").canonicalize().unwrap()
    );
}
