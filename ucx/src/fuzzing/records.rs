//! Addresses and keys. An input is read as it is, and again as changes to a true one, which is then used.
//! Nothing here calls a socket that an input names.

use std::sync::{LazyLock, Mutex};

use super::flip;
use super::pipe::{REGION, Side};
use crate::sys::host::HostId;
use crate::sys::random;
use crate::transport::Interface;
use crate::worker::address::Address;
use crate::{Atomic, Config, Context, ThreadMode};

/// With every transport of this host, listening on loopback alone.
static REAL: LazyLock<Context> = LazyLock::new(|| {
    let mut config = Config::default();
    config.set("UCX_SINGLE_HOST", "y").unwrap();
    Context::new(config).unwrap()
});

fn changed(true_one: &[u8], changes: &[u8]) -> Vec<u8> {
    let mut bytes = true_one.to_vec();
    bytes.resize(bytes.len().max(changes.len()), 0);
    flip(&mut bytes, changes);
    bytes
}

fn exchange(sides: &[Side; 2]) {
    (0..6).for_each(|turn| sides[turn % 2].step(2 * REGION));
}

pub fn address(input: &[u8]) {
    static INTERFACES: LazyLock<Mutex<Vec<Box<dyn Interface>>>> = LazyLock::new(|| {
        let transports = REAL.registrar().transports.iter();
        Mutex::new(transports.map(|transport| transport.open(random(), random()).unwrap()).collect())
    });
    if let Ok(address) = Address::unpack(input, HostId([0; 8])) {
        assert_eq!(
            address.transports().is_empty(),
            address.interfaces.iter().all(|at| at.transport.is_empty())
        );
        for interface in &*INTERFACES.lock().unwrap() {
            address.interfaces.iter().for_each(|remote| _ = interface.reach(remote));
        }
    }

    let mut sides = Side::pair(&[]);
    for address in [input, &changed(sides[1].worker.address(), input)] {
        let Ok(endpoint) = sides[0].worker.connect(address) else { continue };
        // That makes the tables of protocols from the speeds in the address.
        // SAFETY: the data is static.
        let mut send = unsafe { endpoint.send_tagged(1, &[0; 3 * REGION]).start() };
        endpoint.close_by_force();
        assert!(send.check().is_some());
    }
    sides.iter_mut().for_each(Side::finish);
}

pub fn address_seeds() -> Vec<Vec<u8>> {
    let piped = Side::pair(&[])[0].worker.address().to_vec();
    vec![REAL.idle_worker(ThreadMode::Single).unwrap().address().to_vec(), vec![0; piped.len()], piped]
}

pub fn key(input: &[u8]) {
    if let Ok(key) = crate::RemoteKey::unpack(input, Some(HostId([0; 8]))) {
        assert!(key.locate(0, key.size(), 1).is_ok() && key.locate(1, key.size(), 1).is_err());
    }

    let mut sides = Side::pair(&[]);
    let forged = changed(sides[1].region.as_ref().unwrap().key(), input);
    let Ok(key) = sides[0].context.unpack_key(&forged) else { return };
    let [forth, back] =
        [0, 1].map(|index| sides[index].worker.connect(sides[1 - index].worker.address()).unwrap());
    back.on_error(drop);
    let (source, mut word, mut into) = ([1; 40], 0u64, [0; 40]);
    for offset in [0, REGION - 8, REGION, key.size().saturating_sub(40), key.size().saturating_sub(8)] {
        // SAFETY: the connection is closed by force before the buffers go.
        unsafe {
            _ = forth.start_put(&key, offset, source.as_ptr(), source.len());
            _ = forth.start_get(&key, offset, into.as_mut_ptr(), into.len());
            _ = forth.start_atomic(&key, offset, Atomic::Add(1), &raw mut word);
        }
        exchange(&sides);
    }
    (sides[0].endpoint, sides[1].endpoint) = (Some(forth), Some(back));
    sides.iter_mut().for_each(Side::finish);
}

pub fn key_seeds() -> Vec<Vec<u8>> {
    let unshared = Side::pair(&[])[0].region.as_ref().unwrap().key().len();
    vec![REAL.allocate(8).unwrap().key().to_vec(), vec![0; unshared]]
}
