//! Put, get and atomics. The target never calls the library, so its progress thread does the work.

use std::sync::atomic::{AtomicBool, Ordering};

use super::fixture::{Pair, Setup, contents, pattern};
use crate::{Atomic, Scope, Transfer, Word};

pub fn puts_and_gets_move_exactly_their_bytes(setup: Setup) {
    let pair = Pair::new(setup, 4 << 20);
    // Around the limits of a ring's record, a chunk, the copied and the landed frame, and the longest frame.
    let limits = [2048 - 17, 4032, 16 << 10, 64 << 10, (68 << 10) - 64, 256 << 10];
    let around = limits.into_iter().flat_map(|limit| limit - 1..=limit + 1);
    for len in (0..=17).chain([63, 64, 65]).chain(around).chain([(3 << 20) + 5]) {
        for offset in [8, 13] {
            let (data, mut back) = (pattern(len + offset, len), vec![0; len]);
            pair.region.write(0, &vec![0xEE; offset + len + 8]).unwrap();
            pair.endpoint.put(&pair.key, offset, &data).unwrap();
            pair.endpoint.flush().unwrap();
            let expected = [&vec![0xEE; offset][..], &data, &[0xEE; 8]].concat();
            assert!(contents(&pair.region, 0, expected.len()) == expected, "put of {len} at {offset}");
            pair.endpoint.get(&pair.key, offset, &mut back).unwrap();
            assert!(back == data, "get of {len} at {offset}");
        }
    }
}

fn every_atomic<W: Word + From<u32> + Into<u64> + std::ops::Not<Output = W>>(pair: &Pair) {
    let (word, ones) = (W::from, !W::default());
    let steps = [
        (Atomic::Swap(ones), ones),
        (Atomic::Add(word(0b1101)), word(0b1100)),
        (Atomic::Load, word(0b1100)),
        (Atomic::Or(word(0b0110)), word(0b1110)),
        (Atomic::And(word(0b0111)), word(0b0110)),
        (Atomic::Xor(word(0b0011)), word(0b0101)),
        (Atomic::CompareSwap { expected: word(4), new: ones }, word(5)),
        (Atomic::CompareSwap { expected: word(5), new: word(0) }, word(0)),
    ];
    for fetching in [true, false] {
        let mut before = 0;
        for (atomic, after) in steps {
            if fetching {
                assert_eq!(pair.endpoint.fetch(&pair.key, 8, atomic).unwrap().into(), before);
            } else {
                pair.endpoint.post(&pair.key, 8, atomic).unwrap();
                pair.origin.worker.flush().unwrap();
            }
            before = after.into();
            assert_eq!(pair.region.fetch(8, Atomic::<W>::Load).unwrap().into(), before);
            assert_eq!(
                [contents(&pair.region, 0, 8), contents(&pair.region, 8 + size_of::<W>(), 8)],
                [[0; 8]; 2]
            );
        }
    }
}

pub fn every_atomic_works_at_both_widths(setup: Setup) {
    let pair = Pair::new(setup, 64);
    every_atomic::<u32>(&pair);
    every_atomic::<u64>(&pair);
}

/// Each step is an operation, and what the word holds after it.
fn follow<W: Word + PartialEq + std::fmt::Debug>(pair: &Pair, steps: &[(Atomic<W>, W)]) {
    pair.region.write(0, &[0; 8]).unwrap();
    let mut before = W::default();
    for &(atomic, after) in steps {
        assert_eq!(pair.endpoint.fetch(&pair.key, 0, atomic), Ok(before), "{atomic:?}");
        assert_eq!(pair.region.fetch(0, Atomic::Swap(before)), Ok(after), "{atomic:?}");
        pair.endpoint.post(&pair.key, 0, atomic).and_then(|()| pair.endpoint.flush()).unwrap();
        assert_eq!(pair.region.fetch(0, Atomic::Load), Ok(after), "{atomic:?}");
        before = after;
    }
}

pub fn arithmetic_follows_the_type(setup: Setup) {
    use Atomic::{Add, Max, Min, Multiply, Subtract};
    let pair = Pair::new(setup, 8);
    macro_rules! for_types {
        ($($word:ident),+: $steps:expr) => {$(follow::<$word>(&pair, &$steps);)+};
    }
    for_types!(u32, u64: [(Subtract(3), !2), (Max(7), !2), (Multiply(2), !5), (Min(7), 7), (Min(9), 7)]);
    for_types!(i32, i64: [(Subtract(3), -3), (Min(7), -3), (Multiply(5), -15), (Max(7), 7)]);
    for_types!(u32, u64: [(Max(!0), !0)]);
    for_types!(i32, i64: [(Max(-9), 0), (Min(-1), -1)]);
    for_types!(f32, f64: [(Add(1.5), 1.5), (Subtract(4.0), -2.5), (Min(-1.0), -2.5), (Max(-2.0), -2.0)]);
    for_types!(f32, f64: [(Min(-0.5), -0.5), (Multiply(-3.0), 1.5), (Max(-4.0), 1.5)]);
}

/// How many accesses race with the owner. The guest of the RDMA tests is slow, and may be losing packets.
fn racers() -> u64 {
    if std::env::var("CONFORMANCE_RDMA").is_ok_and(|devices| devices != "scripted") { 2_000 } else { 20_000 }
}

/// Runs `remote` while another thread runs `local` again and again. Returns how often that was.
fn race(remote: impl FnOnce(), local: impl Fn() + Sync) -> u64 {
    let done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let owner = threads.spawn(|| {
            let mut rounds = 0;
            while !done.load(Ordering::Relaxed) {
                (0..1000).for_each(|_| local());
                rounds += 1000;
                std::thread::yield_now();
            }
            rounds
        });
        remote();
        done.store(true, Ordering::Relaxed);
        owner.join().unwrap()
    })
}

pub fn atomics_are_atomic_with_the_owners(setup: Setup) {
    let pair = Pair::new(setup, 8);
    let remote = || {
        (0..racers()).for_each(|_| pair.endpoint.post(&pair.key, 0, Atomic::Add(1u64)).unwrap());
        pair.endpoint.flush().unwrap();
    };
    let local = race(remote, || assert!(pair.region.fetch(0, Atomic::Add(1u64)).is_ok()));
    assert_eq!(pair.region.fetch(0, Atomic::Load), Ok(racers() + local));
}

pub fn a_word_is_never_seen_in_halves(setup: Setup) {
    let pair = Pair::new(setup, 8);
    let remote =
        || (0..racers()).for_each(|round| pair.endpoint.put(&pair.key, 0, &[round as u8; 8]).unwrap());
    race(remote, || {
        let seen = pair.region.fetch::<u64>(0, Atomic::Load).unwrap().to_ne_bytes();
        assert_eq!(seen, [seen[0]; 8]);
    });
}

pub fn thousands_of_gets_may_be_in_flight(setup: Setup) {
    let (pair, data) = (Pair::new(setup, 24 * 5000), pattern(1, 24 * 5000));
    pair.region.write(0, &data).unwrap();
    let mut back = vec![0; data.len()];
    let pieces = back.chunks_mut(24).enumerate();
    Scope::run(|scope| {
        { pieces }.try_for_each(|(i, piece)| scope.get(&pair.endpoint, &pair.key, 24 * i, piece))
    })
    .unwrap();
    assert!(back == data);
}

pub fn owned_buffers_come_back(setup: Setup) {
    let (pair, data) = (Pair::new(setup, 1 << 20), pattern(2, 1 << 20));
    let put = Transfer::put(&pair.endpoint, &pair.key, 0, data.clone()).unwrap();
    pair.origin.worker.fence();
    let mut get = Transfer::get(&pair.endpoint, &pair.key, 0, vec![0; data.len()]).unwrap();
    while !get.test() {
        std::thread::yield_now();
    }
    assert!(put.outcome().unwrap().0 == data && get.outcome().unwrap().0 == data);
}

pub fn threads_may_share_a_worker(setup: Setup) {
    let pair = Pair::new(setup, 8);
    let draw =
        || Vec::from_iter((0..300).map(|_| pair.endpoint.fetch(&pair.key, 0, Atomic::Add(1u32)).unwrap()));
    let mut tickets = std::thread::scope(|threads| {
        let others = [threads.spawn(draw), threads.spawn(draw)];
        [draw(), others.map(|thread| thread.join().unwrap()).concat()].concat()
    });
    tickets.sort();
    assert_eq!(tickets, Vec::from_iter(0..900));
}
