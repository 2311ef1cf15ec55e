//! Choosing transports, and forged addresses and keys. All traffic goes to this test's own workers.

use super::fixture::{Pair, Setup, Side, config, within_time_limit};
use crate::{Atomic, Context, Error};

fn side(transports: &str) -> Side {
    Side::new(Context::new(config(&[("UCX_TLS", transports)])).unwrap())
}

#[test]
fn disjoint_transports_are_reported_with_both_offers() {
    let outcome = side("shm,self").worker.connect(side("tcp").worker.address());
    let Err(Error::Unreachable(text)) = outcome else { panic!("{outcome:?}") };
    assert!(
        text.contains("it offers tcp") && text.contains("offers self, shm, cma with UCX_TLS=shm,self"),
        "{text}"
    );
}

#[test]
fn a_region_is_mappable_only_if_both_sides_allow_shared_memory() {
    for (owner, user, mappable) in [("all", "all", true), ("all", "tcp", false), ("^shm", "all", false)] {
        let region = side(owner).context.allocate(8).unwrap();
        let key = side(user).context.unpack_key(region.key()).unwrap();
        assert_eq!((key.is_mappable(), key.map().unwrap().is_some()), (mappable, mappable));
    }
}

#[test]
fn a_region_is_lent_only_for_its_pass_and_while_it_exists() {
    within_time_limit(|| {
        let context = side("shm").context;
        let region = context.allocate(8).unwrap();
        let (mut forged, stale) = (region.key().to_vec(), context.unpack_key(region.key()).unwrap());
        *forged.last_mut().unwrap() ^= 1;
        assert!(matches!(context.unpack_key(&forged).unwrap().map(), Err(Error::PeerFailed(_))));
        drop(region);
        assert!(matches!(stale.map(), Err(Error::PeerFailed(_))));
        drop(context);
        assert!(matches!(stale.map(), Err(Error::PeerFailed(_))));
    });
}

#[test]
fn a_device_that_does_not_exist_is_an_error_that_lists_those_that_do() {
    let outcome = Context::new(config(&[("UCX_NET_DEVICES", "nosuch0")]));
    assert!(matches!(&outcome, Err(Error::Config(text)) if text.contains("nosuch0") && text.contains("lo")));
}

#[test]
fn an_address_with_the_wrong_secret_does_not_connect() {
    within_time_limit(|| {
        for transport in ["shm", "tcp"] {
            let pair = Pair::new(Setup::Unmapped(transport), 8);
            let mut address = pair.target.worker.address().to_vec();
            // After the version, the field's tag and length, and the worker's id.
            address[1 + 3 + 12] ^= 1;
            let intruder = pair.world.side().worker.connect(&address).unwrap();
            assert!(matches!(intruder.fetch(&pair.key, 0, Atomic::Add(1u32)), Err(Error::PeerFailed(_))));
            assert_eq!(pair.endpoint.fetch(&pair.key, 0, Atomic::Load), Ok(0u32));
        }
    });
}

proptest::proptest! {
    #[test]
    fn damaged_addresses_and_keys_are_refused_or_harmless(index in 0..200usize, byte: u8, len in 0..200usize) {
        static OWNER: std::sync::LazyLock<Pair> = std::sync::LazyLock::new(|| Pair::new(Setup::Itself("all"), 8));
        let damage = |bytes: &[u8]| {
            let mut bytes = bytes.to_vec();
            *bytes.get_mut(index).unwrap_or(&mut 0) = byte;
            bytes.truncate(len);
            bytes
        };
        // Nothing is sent: a connection is made only at its first use.
        let connected = OWNER.origin.worker.connect(&damage(OWNER.target.worker.address()));
        assert!(matches!(connected, Ok(_) | Err(Error::Invalid(_) | Error::Unreachable(_))));
        let unpacked = OWNER.origin.context.unpack_key(&damage(OWNER.region.key()));
        assert!(matches!(unpacked, Ok(_) | Err(Error::Invalid(_))));
    }
}
