use std::fs::File;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use rustix::io::{FdFlags, fcntl_getfd};
use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::listener::MAX_WAITING;
use super::*;
use crate::sys::poller::sleep;
use crate::transport::unproven::MOST as MAX_CALLERS;

const PATIENCE: Duration = Duration::from_secs(10);

/// A server that listens, and a client.
struct Scene {
    server: Doorway,
    listener: ListenerId,
    address: SocketAddr,
    client: Doorway,
}

fn on_both_versions(test: impl Fn(Scene)) {
    for any_port in [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)), (Ipv6Addr::LOCALHOST, 0).into()] {
        if any_port.is_ipv6() && TcpListener::bind(any_port).is_err() {
            assert!(std::env::var_os("CI").is_none(), "cannot run: this host has no ::1");
            // Straight to the stream, since the test runner hides what passing tests print.
            return std::io::stderr().write_all(b"\nSKIPPED: this host has no ::1\n").unwrap();
        }
        let mut server = Doorway::new(&Default::default()).unwrap();
        let (listener, address) = server.listen(any_port).unwrap();
        test(Scene { server, listener, address, client: Doorway::new(&Default::default()).unwrap() });
    }
}

/// For tests that fork or use up descriptors. Returns false after running the test in another process.
fn is_alone() -> bool {
    if std::env::var_os("DOORWAY_TEST_ALONE").is_some() {
        return true;
    }
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", std::thread::current().name().unwrap()]).env("DOORWAY_TEST_ALONE", "1");
    let report = String::from_utf8(test.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

/// Polls only when the descriptor says so.
fn poll_until<T>(
    doorway: &mut Doorway,
    mut found: impl FnMut(&mut Doorway, Option<Event>) -> Option<T>,
) -> T {
    let (start, mut events) = (Instant::now(), Vec::new());
    loop {
        assert!(events.len() <= 1, "{events:?}");
        if let Some(found) = found(doorway, events.pop()) {
            return found;
        }
        assert!(start.elapsed() < PATIENCE && sleep([doorway.descriptor()], Some(PATIENCE)), "nothing came");
        doorway.poll(&mut events);
    }
}

fn event(doorway: &mut Doorway) -> Event {
    poll_until(doorway, |_, event| event)
}

/// Returns the reason.
fn ended(doorway: &mut Doorway, expect_rejection: bool) -> String {
    let Event::Ended { owner, reason, rejected } = event(doorway) else { panic!("it was admitted") };
    assert_eq!((rejected, doorway.by_owner.get(&owner)), (expect_rejection, None), "{reason}");
    reason
}

/// Polls until the descriptor is quiet, which it must become.
fn settle(doorway: &mut Doorway) {
    let mut events = Vec::new();
    let quiet = (0..2_000).any(|_| {
        doorway.poll(&mut events);
        !sleep([doorway.descriptor()], Some(Duration::from_millis(20)))
    });
    assert!(quiet && events.is_empty(), "{events:?}");
}

fn stranger(address: SocketAddr, says: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect_timeout(&address, PATIENCE).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(says).unwrap();
    stream
}

fn was_dropped(mut stream: &TcpStream) -> bool {
    stream
        .read(&mut [0])
        .map_or_else(|cause| cause.kind() == std::io::ErrorKind::ConnectionReset, |len| len == 0)
}

impl Scene {
    fn dial(&mut self, owner: usize) {
        self.client.dial(self.address, owner as u64, owner).unwrap();
        poll_until(&mut self.client, |client, _| {
            (!client.lines[client.by_owner[&owner]].connection.has_unsent()).then_some(())
        });
    }

    fn visitor(&mut self) -> Visitor {
        poll_until(&mut self.server, |server, _| server.take_visitor(self.listener))
    }

    fn connect(&mut self, owner: usize) {
        self.dial(owner);
        let visitor = self.visitor();
        assert_eq!((visitor.session, visitor.address.ip()), (owner as u64, self.address.ip()));
        self.server.admit(visitor, b"worker", owner).unwrap();
        assert_eq!(event(&mut self.client), Event::Admitted { owner, address: b"worker".to_vec() });
    }
}

#[test]
fn each_end_of_a_lifeline_learns_once_that_the_other_hung_up() {
    on_both_versions(|mut scene| {
        assert!(scene.client.is_idle() && !scene.server.is_idle());
        scene.connect(1);
        scene.connect(usize::MAX);
        assert!(scene.client.dial(scene.address, 0, 1).is_err());
        for (_, line) in scene.client.lines.iter().chain(&scene.server.lines) {
            assert_eq!(sockopt::socket_keepalive(line.connection.as_fd()), Ok(true));
            assert_eq!(fcntl_getfd(line.connection.as_fd()), Ok(FdFlags::CLOEXEC));
        }
        scene.client.hang_up(1);
        assert!(ended(&mut scene.server, false).contains("lost the client"));
        scene.server.hang_up(1);
        scene.server.hang_up(usize::MAX);
        assert!(ended(&mut scene.client, false).contains(&scene.address.to_string()));
        assert!(scene.client.is_idle());
        assert!(!scene.client.poll(&mut Vec::new()) && !scene.server.poll(&mut Vec::new()));
    });
}

#[test]
fn another_doorway_admits_with_the_longest_address_through_a_small_buffer() {
    on_both_versions(|mut scene| {
        scene.dial(1);
        let (visitor, mut other) = (scene.visitor(), Doorway::new(&Default::default()).unwrap());
        sockopt::set_socket_send_buffer_size(visitor.connection.as_ref().unwrap().as_fd(), 4096).unwrap();
        let address: Vec<u8> = (0..MAX_ADDRESS).map(|index| (index % 251) as u8).collect();
        other.admit(visitor, &address, 2).unwrap();
        std::thread::scope(|threads| {
            threads.spawn(|| ended(&mut other, false));
            assert!(event(&mut scene.client) == Event::Admitted { owner: 1, address });
            scene.client.hang_up(1);
        });
    });
}

#[test]
fn a_visitor_that_is_dropped_or_cannot_be_admitted_is_rejected() {
    on_both_versions(|mut scene| {
        scene.dial(1);
        drop(scene.visitor());
        assert!(ended(&mut scene.client, true).contains(&scene.address.to_string()));
        scene.dial(1);
        let visitor = scene.visitor();
        assert!(scene.server.admit(visitor, &[0; MAX_ADDRESS + 1], 1).is_err());
        ended(&mut scene.client, true);
    });
}

#[test]
fn admitting_a_client_that_has_left_ends_the_line() {
    on_both_versions(|mut scene| {
        scene.dial(1);
        let visitor = scene.visitor();
        scene.client.hang_up(1);
        scene.server.admit(visitor, b"worker", 1).unwrap();
        ended(&mut scene.server, false);
    });
}

#[test]
fn stopping_rejects_those_who_wait_and_frees_the_port() {
    on_both_versions(|mut scene| {
        let error = scene.client.listen(scene.address).unwrap_err().to_string();
        assert!(error.contains(&scene.address.to_string()) && error.contains("another port"), "{error}");
        scene.dial(1);
        let silent = stranger(scene.address, b"");
        settle(&mut scene.server);
        let queued = stranger(scene.address, b"");
        assert!(sleep([scene.server.descriptor()], Some(PATIENCE)));
        scene.server.stop_listening(scene.listener);
        ended(&mut scene.client, true);
        for mut stream in [silent, queued] {
            let mut answer = Vec::new();
            stream.read_to_end(&mut answer).unwrap();
            assert_eq!(answer, message::rejection());
        }
        assert!(scene.server.is_idle() && scene.server.take_visitor(scene.listener).is_none());
        assert_eq!(scene.server.listen(scene.address).unwrap().1, scene.address);
    });
}

#[test]
fn a_failure_to_connect_is_an_event_even_if_it_is_known_at_once() {
    on_both_versions(|mut scene| {
        // Bound, so that the port stays this test's, but not listening.
        let deaf = Socket::new(scene.address).unwrap();
        rustix::net::bind(&deaf, &SocketAddr::new(scene.address.ip(), 0)).unwrap();
        let address: SocketAddr = rustix::net::getsockname(&deaf).unwrap().try_into().unwrap();
        scene.client.dial(address, 0, 1).unwrap();
        let reason = ended(&mut scene.client, false);
        assert!(reason.contains(&address.to_string()) && reason.contains("start the server"), "{reason}");

        // An IPv4 socket cannot even begin to connect to an IPv6 address.
        let socket = Socket::new((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        scene.client.watch_next_line(socket.as_fd(), 1).unwrap();
        let connection = Connection::dial(socket, address);
        scene.client.open(
            Line { owner: 1, connection: Box::new(connection), fallback: None, stage: Stage::Dialling },
            message::hello(0),
        );
        assert!(ended(&mut scene.client, false).starts_with("cannot connect"));
    });
}

fn of_another_version(mut message: Vec<u8>) -> Vec<u8> {
    message[8] += 1;
    message
}

#[test]
fn a_server_that_is_not_ours_ends_the_call() {
    let newer = of_another_version(message::rejection());
    on_both_versions(|mut scene| {
        let server = TcpListener::bind((scene.address.ip(), 0)).unwrap();
        for (says, remedy) in [(&b"SSH"[..], "check the address"), (&newer, "same release"), (b"", "hung up")]
        {
            scene.client.dial(server.local_addr().unwrap(), 0, 1).unwrap();
            assert!(sleep([server.as_fd()], Some(PATIENCE)));
            let mut stream = server.accept().unwrap().0;
            stream.write_all(says).unwrap();
            let _kept_open = (!says.is_empty()).then_some(stream);
            let reason = ended(&mut scene.client, false);
            assert!(reason.contains(remedy), "{reason}");
        }
    });
}

#[test]
fn garbage_is_dropped_and_another_release_is_told_the_version() {
    on_both_versions(|mut scene| {
        let garbage =
            [&b"GET / HTTP/1.1\r\n"[..], b"CULD\xff\xff\0\0"].map(|says| stranger(scene.address, says));
        let mut newer = stranger(scene.address, &of_another_version(message::hello(1)));
        settle(&mut scene.server);
        assert!(garbage.iter().all(was_dropped));
        let mut answer = Vec::new();
        newer.read_to_end(&mut answer).unwrap();
        assert_eq!(answer, message::rejection());
        scene.connect(2);
    });
}

#[test]
fn the_oldest_silent_caller_makes_way_and_a_slow_one_gets_in() {
    if !is_alone() {
        return;
    }
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    on_both_versions(|mut scene| {
        let hello = message::hello(7);
        let mut slow: Vec<_> = (0..=MAX_CALLERS).map(|_| stranger(scene.address, &hello[..9])).collect();
        settle(&mut scene.server);
        assert!(scene.server.callers.len() == MAX_CALLERS && was_dropped(&slow[0]));
        scene.connect(1);
        slow[1].write_all(&hello[9..]).unwrap();
        assert_eq!(scene.visitor().session, 7);
    });
}

#[test]
fn a_full_listener_is_quiet_and_loses_nobody() {
    on_both_versions(|mut scene| {
        let clients = MAX_WAITING + 20;
        (0..clients).for_each(|owner| scene.dial(owner));
        settle(&mut scene.server);
        assert_eq!(scene.server.listeners[scene.listener].waiting.len(), MAX_WAITING);
        (0..clients).for_each(|owner| assert_eq!(scene.visitor().session, owner as u64));
    });
}

#[test]
fn a_server_without_descriptors_turns_callers_away_and_recovers() {
    if !is_alone() {
        return;
    }
    let usual = getrlimit(Resource::Nofile);
    on_both_versions(|mut scene| {
        // Under the lower limit, not even the spare descriptor helps.
        for limit in [64, 3] {
            scene.dial(1);
            setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..usual }).unwrap();
            let hoard: Vec<File> = (0..limit).map_while(|_| File::open("/dev/null").ok()).collect();
            settle(&mut scene.server);
            assert!(ended(&mut scene.client, false).contains("without an answer"));
            drop(hoard);
            setrlimit(Resource::Nofile, usual).unwrap();
            scene.connect(limit as usize);
        }
    });
}

#[test]
fn a_forked_child_neither_ends_sockets_nor_keeps_them_open() {
    if !is_alone() {
        return;
    }
    on_both_versions(|mut scene| {
        scene.connect(1);
        scene.dial(2);
        let visitor = scene.visitor();
        // SAFETY: the only other thread waits for this one, and the child leaves by `_exit`.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                drop((scene, visitor));
                libc::_exit(0);
            }
            let mut status = -1;
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
        settle(&mut scene.client);
        settle(&mut scene.server);
        scene.connect(3);

        // Copies such as a child would hold.
        let sockets = scene.server.lines.iter().map(|(_, line)| &line.connection).chain(&visitor.connection);
        let _copies: Vec<_> = sockets.map(|held| held.as_fd().try_clone_to_owned().unwrap()).collect();
        drop(visitor);
        ended(&mut scene.client, true);
        scene.server.hang_up(1);
        ended(&mut scene.client, false);
        drop(scene.server);
        ended(&mut scene.client, false);
    });
}

#[test]
fn doorways_and_visitors_can_move_between_threads() {
    fn is_send<T: Send>() {}
    is_send::<(Doorway, Visitor)>();
}
