//! Progress and flow control when the other side does not help.

use crate::harness::{MAPPED, NETWORK, RINGS, gasnetrun, oshrun};
use crate::{client, program};

#[test]
fn atomics_are_served_while_their_target_polls_itself_or_computes() {
    for settings in [MAPPED, RINGS, NETWORK] {
        oshrun(2).arg(program("progress")).with(settings).finish().expect_ok_from(2);
    }
}

#[test]
fn a_flood_of_requests_and_replies_gets_through_the_smallest_window() {
    let count = std::env::var("FLOOD").unwrap_or("1000".into());
    for settings in [MAPPED, NETWORK] {
        let job = gasnetrun(8).arg(client("floods")).arg(&count).with(settings);
        job.with(&[("UCX_AM_WINDOW", "1k")]).finish().expect_ok_from(8);
    }
}

#[test]
fn a_message_that_was_prepared_without_waiting_is_committed_without_waiting() {
    for (settings, window) in
        [(MAPPED, "256k"), (MAPPED, "1k"), (RINGS, "10k"), (NETWORK, "256k"), (NETWORK, "1k")]
    {
        let job = gasnetrun(2).args(["--timeout", "20"]).arg(client("floods")).with(settings);
        job.with(&[("UCX_AM_WINDOW", window)]).finish().expect_ok_from(2);
    }
}
