//! Callers who are not peers, at sockets that these tests open on loopback. `tests/jobs/strangers.rs` calls every
//! socket of a running job.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::connections::{AGES, TCP, alone_on, descriptors, eventually, on, output_alone};
use super::fixture::{Pair, Side, World, config};
use crate::transport::meeting::{Convener, attend};
use crate::transport::unproven::MOST;
use crate::{Atomic, Error};

/// An address whose only transport is TCP ends with the port and 16 bytes of IP address.
fn tcp_address(side: &Side) -> SocketAddr {
    let address = side.worker.address();
    (Ipv4Addr::LOCALHOST, u16::from_le_bytes(*address[address.len() - 18..].first_chunk().unwrap())).into()
}

fn call(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(AGES)).unwrap();
    socket
}

/// It is told no more than a greeting.
fn is_dropped(mut socket: &TcpStream) -> bool {
    match socket.read_to_end(&mut Vec::new()) {
        Ok(len) => len < 64,
        Err(cause) => cause.kind() == std::io::ErrorKind::ConnectionReset,
    }
}

#[test]
fn nonsense_is_dropped_at_once_and_a_silent_crowd_in_time() {
    alone_on(&[TCP], |setup| {
        let pair = Pair::new(setup, 8);
        let address = tcp_address(&pair.target);
        for nonsense in [&b"GET / HTTP/1.0\r\n\r\n"[..], b"CULV\x01\x09", b"CULV\x03\x01\x01\xFF"] {
            let mut socket = call(address);
            socket.write_all(nonsense).unwrap();
            assert!(is_dropped(&socket));
        }
        let crowd = Vec::from_iter((0..MOST + 4).map(|_| call(address)));
        assert_eq!(pair.endpoint.fetch(&pair.key, 0, Atomic::Add(1u32)), Ok(0));
        assert!(crowd.iter().all(is_dropped));
    });
}

#[test]
fn crowds_at_several_sockets_leave_the_process_its_descriptors() {
    const FILES: usize = 400;
    alone_on(&[TCP], |setup| {
        let world = World::new(setup, &[]);
        let (a, b) = world.sides();
        let listener = b.worker.listen((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let usual = getrlimit(Resource::Nofile);
        let before = descriptors();
        // The callers' own descriptors are moved beyond the limit, as if they were another process's.
        let mut crowd = Vec::new();
        for address in [tcp_address(&a), tcp_address(&b), listener.address()].repeat(200) {
            crowd.push(rustix::io::fcntl_dupfd_cloexec(call(address), FILES as i32).unwrap());
            setrlimit(Resource::Nofile, Rlimit { current: Some(FILES as u64), ..usual }).unwrap();
            [&a, &b].iter().for_each(|side| (0..200).for_each(|_| _ = side.worker.progress()));
            setrlimit(Resource::Nofile, usual).unwrap();
        }
        let held = descriptors() - before - crowd.len();
        assert!(held <= FILES / 4 + 3 * (FILES / 32 + 8), "{held}");
        let (_region, key) = world.region(&b, &a, 8);
        assert_eq!(a.connect(&b).fetch(&key, 0, Atomic::Add(1u32)), Ok(0));
    });
}

#[test]
fn a_meeting_admits_only_those_who_know_its_secret() {
    super::fixture::within_time_limit(|| {
        let mut convener = Convener::open(&config(&[])).unwrap();
        let invitation = convener.invitation().to_vec();
        let guests = std::thread::spawn(move || {
            let mut forged = invitation.clone();
            *forged.last_mut().unwrap() ^= 1;
            assert!(matches!(attend(&config(&[]), &forged, 1, AGES), Err(Error::PeerFailed(_))));
            attend(&config(&[]), &invitation, 2, AGES).unwrap()
        });
        let numbers = convener.receive(AGES).into_iter().map(|(number, _)| number);
        assert_eq!(Vec::from_iter(numbers), [2]);
        guests.join().unwrap();
    });
}

#[test]
fn a_server_reports_a_client_of_another_release_once_and_goes_on() {
    let Some(output) = output_alone(|| {
        on(&[TCP], |setup| {
            let (client, server) = World::new(setup, &[]).sides();
            let listener = server.worker.listen((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
            for _ in 0..2 {
                let mut newer = call(listener.address());
                newer.write_all(b"CULD\x01\0\0\0\x09").unwrap();
                assert!(is_dropped(&newer));
            }
            let endpoint = client.worker.dial(listener.address()).unwrap();
            let accepted = listener.next_client().accept(&server.worker).unwrap();
            endpoint.send_stream("x").wait().unwrap();
            eventually(&server.worker, || accepted.unread_in_stream() == 1);
        })
    }) else {
        return;
    };
    assert_eq!(output.matches("wire version 9 and this build has version 1").count(), 1, "{output}");
}
