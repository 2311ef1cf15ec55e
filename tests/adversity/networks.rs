//! A host that falls silent, and a rank that is only stopped. The hosts are network namespaces.

use std::time::{Duration, Instant};

use crate::harness::{NETWORK, Run, checkout};
use crate::{isolated, program};

const THREE_SECONDS: &[(&str, &str)] =
    &[("UCX_TCP_KEEPIDLE", "1s"), ("UCX_TCP_KEEPINTVL", "1s"), ("UCX_TCP_KEEPCNT", "2")];
/// Packets then vanish, and no reset comes.
const CUT: &str = "there ip address flush dev rail0";

/// Runs `streaming.c` with its second PE on another host, and `meanwhile` once it has begun. That PE is more
/// patient, so that the sender has to notice a cut.
fn streaming(arguments: &str, meanwhile: &str) -> Option<Run> {
    let script = format!(
        ". \"$2\"; place='[ $CULVERT_RANK = 0 ] || set -- env UCX_TCP_KEEPCNT=100 nsenter --target $0 --net \"$@\"; exec \"$@\"'; \
         {{ \"$0\" --timeout 40 -n 2 sh -c \"$place\" $other \"$1\" {arguments} || echo status $?; }} | \
         {{ read line; {meanwhile}; cat; }}"
    );
    Some(
        isolated("--net", &script)?
            .arg(program("streaming"))
            .arg(checkout().join("tests/second-host.sh"))
            .with(THREE_SECONDS)
            .with(&[("UCX_NET_DEVICES", "rail0")]),
    )
}

#[test]
fn a_host_that_is_cut_off_with_data_in_flight_is_noticed_in_the_time_set() {
    let Some(job) = streaming("1000000", CUT) else { return };
    let started = Instant::now();
    let outcome = job.finish().expect_message(0, &["oshrun: rank 0: ", "lost rank 1", "UCX_TCP_KEEPCNT"]);
    assert!(outcome.stdout == "status 1\n" && started.elapsed() < Duration::from_secs(12), "{outcome:#?}");
}

/// Both PEs live and only wait, so neither the launcher nor a request shows that a put has been lost.
#[test]
fn a_connection_that_fails_within_a_host_ends_the_job_whichever_context_has_it() {
    for context in ["", "private"] {
        let script =
            format!("ip link set lo up; \"$0\" --timeout 20 -n 2 \"$1\" 'ip link set lo down' {context}");
        let Some(job) = isolated("--net", &script) else { return };
        let job = job.arg(program("outage")).with(NETWORK).with(THREE_SECONDS);
        job.finish().expect_message(1, &["oshrun: rank ", "network: lost rank ", "UCX_TCP_KEEPCNT"]);
    }
}

#[test]
fn a_rank_that_is_stopped_with_a_full_connection_is_not_dead() {
    let Some(job) = streaming("2 7", "true") else { return };
    job.finish().expect_ok_from(2);
}

#[test]
fn a_short_outage_is_not_taken_for_a_wait_in_vain() {
    let script = ". \"$2\"; place='[ $CULVERT_RANK != 1 ] || set -- nsenter --target $0 --net \"$@\"; exec \"$@\"'; \
         ip=\"nsenter --target $other --net ip address\"; \
         \"$0\" --timeout 40 -n 3 sh -c \"$place\" $other \"$1\" \
         \"$ip flush dev rail0; (sleep 1.5; $ip add 192.0.2.2/30 dev rail0) &\"";
    let Some(job) = isolated("--net", script) else { return };
    let job = job.arg(program("outage")).arg(checkout().join("tests/second-host.sh"));
    job.with(&[("UCX_NET_DEVICES", "rail0")]).finish().expect_ok_from(3);
}
