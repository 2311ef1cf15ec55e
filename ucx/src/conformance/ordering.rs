//! Fences, and output that must not stay behind.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Barrier};

use super::fixture::{Pair, Setup, World, contents};
use crate::{Atomic, Scope};

/// Long enough to be split over lanes.
const BLOCK: usize = 100_000;
const ROUNDS: u8 = 20;

/// The block of each round, filled with the round's number.
fn blocks() -> Vec<Vec<u8>> {
    (0..=ROUNDS).map(|round| vec![round; BLOCK]).collect()
}

pub fn a_fence_puts_data_before_its_flag(setup: Setup) {
    let (pair, blocks) = (Pair::new(setup, BLOCK), blocks());
    let (flag, flag_key) = pair.world.region(&pair.target, &pair.origin, 8);
    // A key that is never mapped, so that a mapped flag follows data in frames.
    let data_key = pair.origin.context.unpack_key(pair.region.key()).unwrap();
    for (round, block) in blocks.iter().enumerate().skip(1) {
        let (value, len) = ((round as u64).to_ne_bytes(), if round % 3 == 0 { 8 } else { BLOCK });
        Scope::run(|scope| {
            scope.put(&pair.endpoint, &data_key, 0, &block[..len])?;
            pair.origin.worker.fence();
            scope.put(&pair.endpoint, &flag_key, 0, &value)?;
            pair.origin.worker.wait_until(|| flag.fetch(0, Atomic::Load) == Ok(round as u64));
            assert!(contents(&pair.region, 0, len) == block[..len], "round {round}");
            Ok(())
        })
        .unwrap();
    }
}

pub fn a_fence_puts_data_before_a_message(setup: Setup) {
    let (pair, blocks) = (Pair::new(setup, BLOCK), blocks());
    let announced = Arc::new(AtomicU8::new(0));
    let theirs = announced.clone();
    pair.target
        .worker
        .set_handler(1, move |message| theirs.store(message.header()[0], Ordering::Release))
        .unwrap();
    for block in &blocks[1..] {
        Scope::run(|scope| {
            scope.put(&pair.endpoint, &pair.key, 0, block)?;
            pair.origin.worker.fence();
            pair.endpoint.send(1, &block[..1], b"")?;
            pair.target.worker.wait_until(|| announced.load(Ordering::Acquire) == block[0]);
            assert!(contents(&pair.region, 0, BLOCK) == *block, "round {}", block[0]);
            Ok(())
        })
        .unwrap();
    }
}

pub fn a_fence_puts_a_get_before_a_put(setup: Setup) {
    let (pair, blocks) = (Pair::new(setup, BLOCK), blocks());
    let mut seen = vec![vec![0xFF; 64]; blocks.len() - 1];
    let rounds = seen.iter_mut().zip(&blocks[1..]);
    Scope::run(|scope| {
        { rounds }.try_for_each(|(before, block)| {
            scope.get(&pair.endpoint, &pair.key, 0, before)?;
            pair.origin.worker.fence();
            scope.put(&pair.endpoint, &pair.key, 0, &block[..64])?;
            pair.origin.worker.fence();
            Ok(())
        })
    })
    .unwrap();
    assert_eq!(seen, Vec::from_iter((0..ROUNDS).map(|round| vec![round; 64])));
}

pub fn output_leaves_when_the_program_stops_calling(setup: Setup) {
    let pair = Pair::new(setup, 8);
    for round in 1..=20u64 {
        (0..5).for_each(|_| pair.endpoint.post(&pair.key, 0, Atomic::Add(1u64)).unwrap());
        while pair.region.fetch(0, Atomic::Load) != Ok(5 * round) {
            // Long enough in some rounds for both progress threads to fall asleep.
            std::thread::sleep(std::time::Duration::from_micros(200 * round));
        }
    }
}

pub fn workers_that_call_each_other_at_once_both_get_through(setup: Setup) {
    let world = World::new(setup, &[]);
    for _ in 0..30 {
        let ((a, b), start) = (world.sides(), Barrier::new(2));
        let regions = [world.region(&b, &a, 8), world.region(&a, &b, 8)];
        std::thread::scope(|threads| {
            for ((from, to), (_, key)) in [(&a, &b), (&b, &a)].into_iter().zip(&regions) {
                let (endpoint, start) = (from.connect(to), &start);
                threads.spawn(move || {
                    start.wait();
                    (0..3u32).for_each(|count| assert_eq!(endpoint.fetch(key, 0, Atomic::Add(1)), Ok(count)));
                });
            }
        });
    }
}
