//! Bad arguments, revoked keys and peers that go away.

use super::fixture::{Pair, Setup, Side, World, contents};
use crate::{Atomic, Error, MAX_HEADER, Result, Transfer};

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T>, mentions: &str) {
    assert!(matches!(&result, Err(Error::Invalid(text)) if text.contains(mentions)), "{result:?}");
}

pub fn bad_arguments_are_refused_before_anything_is_sent(setup: Setup) {
    let Pair { endpoint, key, origin, target, region, world } = &Pair::new(setup, 100);
    assert_invalid(endpoint.put(key, 96, &[1; 5]), "5 bytes at offset 96 do not fit in a region of 100");
    assert_invalid(endpoint.get(key, usize::MAX, &mut [0; 2]), "do not fit");
    assert_invalid(endpoint.fetch(key, 96, Atomic::Add(1u64)), "do not fit");
    assert_invalid(endpoint.post(key, 4, Atomic::Add(1u64)), "offset 4 is not aligned");
    assert_invalid(endpoint.send(1, &[0; MAX_HEADER + 1], b""), "257");
    assert_invalid(endpoint.send_active(1, &[0; MAX_HEADER + 1], b"").wait(), "257");
    assert_invalid(region.write(99, &[1; 2]), "do not fit");
    assert_invalid(origin.context.unpack_key(&region.key()[..9]), "key is cut short");
    assert_invalid(origin.worker.connect(&target.worker.address()[..9]), "address is cut short");
    let (_other, foreign) = world.region(&world.side(), origin, 100);
    assert_invalid(endpoint.put(&foreign, 0, &[1]), "another peer");
    endpoint.flush().unwrap();
    assert_eq!(contents(region, 0, 100), [0; 100]);
}

pub fn a_revoked_key_is_refused_and_the_endpoint_lives(setup: Setup) {
    let Pair { endpoint, key, origin, target, .. } = &Pair::new(setup, 8);
    let mut memory = vec![0u64; 1 << 17];
    // SAFETY: the region is dropped before `memory` is used again.
    let region = unsafe { target.context.register(memory.as_mut_ptr().cast(), 1 << 20) }.unwrap();
    let stale = origin.context.unpack_key(region.key()).unwrap();
    assert_eq!(stale.map(), Ok(None));
    drop(region);
    // This takes the place of the old region in the table.
    let successor = target.context.allocate(1 << 20).unwrap();
    for len in [8, 1 << 20] {
        assert_eq!(endpoint.get(&stale, 0, &mut vec![0; len]), Err(Error::Refused));
        assert_eq!(
            endpoint.put(&stale, 0, &vec![1; len]).and_then(|()| endpoint.flush()),
            Err(Error::Refused)
        );
    }
    assert_eq!(endpoint.fetch(&stale, 0, Atomic::Add(1u64)), Err(Error::Refused));
    // SAFETY: the atomic has no buffer.
    drop(unsafe { endpoint.start_atomic(&stale, 0, Atomic::Add(1u64), std::ptr::null_mut()) }.unwrap());
    assert_eq!(origin.worker.flush(), Err(Error::Refused));

    assert_eq!(endpoint.fetch(key, 0, Atomic::Add(1u64)), Ok(0));
    assert_eq!(origin.worker.flush(), Ok(()));
    assert!(memory.iter().all(|&word| word == 0) && contents(&successor, 0, 1 << 20) == [0; 1 << 20]);
}

pub fn a_dead_peer_fails_its_own_requests_only(setup: Setup) {
    // With this window, no credit is on its way once the sender has run out.
    let Pair { endpoint, key, origin, world, .. } = &Pair::with(setup, 8, &[("UCX_AM_WINDOW", "1k")]);
    let Side { context, worker } = world.side();
    let region = context.allocate(64 << 20).unwrap();
    let (doomed_key, address) = (origin.context.unpack_key(region.key()).unwrap(), worker.address().to_vec());
    let doomed = origin.worker.connect(&address).unwrap();
    assert_eq!(doomed.fetch(&doomed_key, 0, Atomic::Add(1u32)), Ok(0));
    while doomed.try_send(1, b"", &[0; 1000]).unwrap() {}
    drop(worker);

    let failed = |result: Result<()>| assert!(matches!(result, Err(Error::PeerFailed(_))), "{result:?}");
    let transfers =
        [Transfer::get, Transfer::put].map(|start| start(&doomed, &doomed_key, 0, vec![0; 64 << 20]));
    failed(doomed.send(1, b"", b""));
    transfers.into_iter().for_each(|transfer| failed(transfer.and_then(Transfer::outcome).map(drop)));
    failed(doomed.status());
    failed(doomed.put(&doomed_key, 0, &[0]));
    failed(origin.worker.connect(&address).unwrap().get(&doomed_key, 0, &mut [0]));
    assert_eq!(endpoint.fetch(key, 0, Atomic::Add(1u32)), Ok(0));
    assert_eq!(endpoint.flush(), Ok(()));
}

pub fn a_key_works_with_every_worker_of_its_context(setup: Setup) {
    let world = World::new(setup, &[]);
    let (origin, target) = world.sides();
    let (_region, key) = world.region(&target, &origin, 8);
    let (origins, targets) =
        ([Side::new(origin.context.clone()), origin], [Side::new(target.context.clone()), target]);
    let endpoints = origins.iter().flat_map(|from| targets.iter().map(|to| from.connect(to)));
    let tickets = endpoints.map(|endpoint| endpoint.fetch(&key, 0, Atomic::Add(1u32)).unwrap());
    assert_eq!(Vec::from_iter(tickets), [0, 1, 2, 3]);
}
