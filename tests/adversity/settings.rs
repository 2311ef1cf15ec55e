//! What its variables and its surroundings do to a whole job.

use crate::harness::{MAPPED, RINGS, Run, TCP, oshrun};
use crate::program;

fn allocating(pes: usize, bytes: u64) -> Run {
    oshrun(pes).arg(program("bulk")).args([&bytes.to_string(), "4096"])
}

#[test]
fn a_heap_holds_what_was_asked_for() {
    for (size, bytes) in [("0.25G", 256 << 20), ("64m", 64 << 20), ("1048576", 1 << 20)] {
        let sizes = [("SHMEM_SYMMETRIC_SIZE", size), ("SMA_SYMMETRIC_SIZE", "4k")];
        allocating(2, bytes).with(&sizes).finish().expect_ok_from(2);
    }
}

#[test]
fn heaps_that_take_most_of_the_memory_are_not_touched() {
    let refusal = allocating(2, 1).with(&[("SHMEM_SYMMETRIC_SIZE", "900T")]).finish().expect_status(1).stderr;
    let [.., amount, unit] = Vec::from_iter(refusal.split(';').next().unwrap().split(' '))[..] else {
        panic!("{refusal}")
    };
    let shift = 10 * (2 + ["MiB", "GiB", "TiB"].iter().position(|known| *known == unit).unwrap());
    let each = (0.4 * amount.parse::<f64>().unwrap() * (1u64 << shift) as f64) as u64;
    allocating(2, each).with(&[("SHMEM_SYMMETRIC_SIZE", &each.to_string())]).finish().expect_ok_from(2);
}

#[test]
fn only_a_misspelt_name_draws_a_warning_and_only_one() {
    let job = || allocating(4, 4096).with(&[("UCX_NET_DEVICES", "lo"), ("UCX_IB_SL", "1")]);
    job().finish().expect_ok_from(4);
    job()
        .with(&[("UCX_RNDV_TRESH", "8k")])
        .finish()
        .expect_message(0, &["UCX_RNDV_TRESH", "UCX_RNDV_THRESH"]);
    job().with(&[("UCX_RNDV_THRESH", "8q")]).finish().expect_message(1, &["UCX_RNDV_THRESH", "8q"]);
}

#[test]
fn closed_standard_streams_lead_nowhere() {
    for settings in [MAPPED, RINGS, TCP] {
        oshrun(3).arg(program("closed")).with(settings).finish().expect_ok_from(3);
    }
}
