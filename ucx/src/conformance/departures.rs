//! What is left when a peer is killed, a connection is closed by force, or a send is cancelled in mid-transfer.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::buffers::{Shape, data};
use super::connections::{AGES, APART, EXACT, SHM, TCP, assert_failed, errors_of, eventually, on, receive};
use super::duo::{COPY, Duo, LONG, READ, WRITE};
use super::fixture::{Setup, Side, World, within_time_limit};
use crate::worker::inspect::transports;
use crate::{Atomic, Endpoint, Error, Request, Sink, Unpack};

const AS_CLIENT: &str = "CONFORMANCE_CLIENT_OF";
const MESSAGE: usize = 16 << 20;
const IN_FLIGHT: usize = 3;
const DOOMED: u64 = 1;

/// Takes the first part of a message, says so, and then waits to be killed.
struct Stalling;

impl Unpack for Stalling {
    fn capacity(&self) -> usize {
        MESSAGE
    }

    fn unpack(&mut self, _: usize, _: &[u8]) -> crate::Result<()> {
        std::io::stderr().write_all(b"!").unwrap();
        std::thread::sleep(AGES);
        std::process::exit(1)
    }
}

/// The bytes of every message.
fn long_message() -> Vec<u8> {
    data(0, MESSAGE / 2).repeat(2)
}

/// Receives until a message is empty. One with the tag `DOOMED` it never finishes.
fn be_a_client(transports: &'static str) {
    let mut server = String::new();
    std::io::stdin().read_to_string(&mut server).unwrap();
    let Side { worker, .. } = World::new(Setup::Unmapped(transports), &[]).side();
    let endpoint = worker.dial(server.parse().unwrap()).unwrap();
    endpoint.on_error(|_| std::process::exit(1));
    let (mut buffer, expected) = (vec![0; MESSAGE], long_message());
    loop {
        let mut next = None;
        eventually(&worker, || worker.claim(0, 0).unwrap().map(|parcel| next = Some(parcel)).is_some());
        match next.unwrap() {
            last if last.size() == 0 => return,
            doomed if doomed.tag() == DOOMED => _ = doomed.receive(Sink::unpacked(Stalling)).wait(),
            parcel => assert!(parcel.receive(&mut buffer).wait().is_ok() && buffer == expected),
        }
    }
}

fn start_client(test: &str, transports: &str, server: &Side) -> (Child, Endpoint) {
    let listener = server.worker.listen("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([test, "--exact", "--nocapture"]).env(AS_CLIENT, transports);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    write!(child.stdin.take().unwrap(), "{}", listener.address()).unwrap();
    (child, listener.next_client().accept(&server.worker).unwrap())
}

fn kill_one_of_two(test: &str, transports: &'static str, sleeps: bool) {
    let (server, message) = (World::new(Setup::Unmapped(transports), &[]).side(), long_message());
    let [(mut victim, doomed), (mut survivor, spared)] =
        [(); 2].map(|()| start_client(test, transports, &server));
    let (errors, other_errors) = (errors_of(&doomed), errors_of(&spared));
    let stream = |to: &Endpoint, tag| {
        // SAFETY: every request is complete before the message goes.
        Vec::from_iter((0..IN_FLIGHT).map(|_| unsafe { to.send_tagged(tag, &message).start() }))
    };
    doomed.send_tagged(0, &message).wait().unwrap();
    let (lost, kept) = (stream(&doomed, DOOMED), stream(&spared, 0));

    let wake_up = server.worker.wake_up().unwrap();
    let killer = std::thread::spawn(move || {
        victim.stderr.take().unwrap().read_exact(&mut [0]).unwrap();
        // By then the server has probably gone to sleep.
        std::thread::sleep(Duration::from_millis(50));
        victim.kill().and_then(|()| victim.wait()).unwrap();
        Instant::now()
    });
    let error = loop {
        match errors.try_recv() {
            Ok(error) => break error,
            Err(_) => _ = server.worker.progress() || (sleeps && wake_up.wait(None)),
        }
    };
    assert!(killer.join().unwrap().elapsed() < Duration::from_secs(2));
    assert_failed::<()>(Err(error));
    lost.into_iter().map(Request::wait).for_each(assert_failed);
    kept.into_iter().for_each(|send| send.wait().unwrap());
    assert!(errors.try_recv().is_err() && other_errors.try_recv().is_err());
    assert_eq!(server.worker.flush(), Ok(()));
    spared.send_tagged(0, "").wait().unwrap();
    eventually(&server.worker, || survivor.try_wait().unwrap().is_some());
    assert!(survivor.wait().unwrap().success());
}

#[test]
fn a_client_that_is_killed_in_mid_transfer_fails_alone_whether_the_server_polls_or_sleeps() {
    if let Ok(transports) = std::env::var(AS_CLIENT) {
        return within_time_limit(|| be_a_client(transports.leak()));
    }
    let test = std::thread::current().name().unwrap().to_owned();
    within_time_limit(move || {
        for (transports, sleeps) in [("shm", false), ("shm", true), ("tcp", false), ("tcp", true)] {
            kill_one_of_two(&test, transports, sleeps);
        }
    });
}

#[test]
fn watching_for_errors_changes_no_lane() {
    let (a, b) = World::new(Setup::Unmapped("all"), &[]).sides();
    let (_region, key) = World::new(SHM, &[]).region(&b, &a, 8);
    let ports = [false, true].map(|watches| {
        let endpoint = a.connect(&b);
        let _errors = watches.then(|| errors_of(&endpoint));
        endpoint.fetch(&key, 0, Atomic::Add(1u32)).unwrap();
        a.worker.inspect(|engine| engine.linked_ports())
    });
    let shm = transports(&a.context).iter().position(|found| found.transport == "shm").unwrap();
    assert_eq!(ports, [1 << shm; 2]);
}

#[test]
fn a_death_in_a_rendezvous_fails_the_message_and_no_later_flush() {
    on(&[Setup::Unmapped("posix"), TCP], |setup| {
        for (choice, has_open_put) in [(READ, false), (READ, true), (WRITE, false), (WRITE, true)] {
            let duo = Duo::new(setup, choice);
            let ends = [(&duo.sender, &duo.forth), (&duo.receiver, &duo.back)];
            let [(active, endpoint), (passive, far_end)] =
                if choice == READ { [ends[1], ends[0]] } else { ends };
            let region = passive.context.allocate(8).unwrap();
            let key = active.context.unpack_key(region.key()).unwrap();
            // SAFETY: the source is static.
            let put = || drop(unsafe { endpoint.start_put(&key, 0, b"x".as_ptr(), 1) }.unwrap());
            put();
            let mut flush = endpoint.start_flush().unwrap();
            duo.until(|| flush.check()).unwrap();

            let mut send = duo.send(1, data(0, LONG));
            duo.spot(1);
            let mut receive = duo.receive(1, EXACT, LONG);
            let linger = |side: &Side| (0..300).for_each(|_| _ = side.worker.progress());
            linger(&duo.receiver);
            linger(active);
            has_open_put.then(put);
            far_end.clone().close_by_force();
            duo.until(|| endpoint.status().err());
            assert!(duo.finish(&mut send).is_err() && duo.finish(&mut receive).is_err());
            assert_eq!(active.worker.flush().is_err(), has_open_put, "{choice:?}");
        }
    });
}

#[test]
fn frames_that_outlast_a_forced_close_keep_their_bytes_when_the_pool_runs_dry() {
    const LEN: usize = 3000;
    // Together these take more chunks than a pool has.
    const LINKS: usize = 10;
    const EACH: usize = 16;
    within_time_limit(|| {
        for is_read in [true, false] {
            let duo = Duo::new(SHM, COPY);
            let mut ends = Vec::from_iter((0..LINKS).map(|_| duo.sender.connect(&duo.receiver)));
            ends.iter().for_each(|end| (0..3).for_each(|_| duo.catch_up(end)));
            let mut sends = Vec::new();
            for (tag, end) in (0..).zip(&ends) {
                let source = |_| duo.source(Shape::Contiguous, data(tag as usize, LEN));
                sends.extend(
                    (0..EACH).map(source).map(|source| source.send(|bytes| end.send_tagged(tag, bytes))),
                );
                duo.sender.worker.progress();
                if tag == 0 {
                    end.clone().close_by_force();
                }
            }
            if !is_read {
                // The chunks also come back from a peer that never reads them.
                let Duo { sender, receiver, back, forth, .. } = duo;
                ends.drain(..).chain([forth, back]).for_each(Endpoint::close_by_force);
                drop(receiver);
                let other = World::new(SHM, &[]).side();
                let endpoint = sender.connect(&other);
                endpoint.send_tagged(0, data(0, LEN)).wait().and_then(|()| endpoint.close()).unwrap();
                continue;
            }
            for tag in (0..LINKS as u64).flat_map(|tag| [tag; EACH]) {
                duo.expect(&mut duo.receive(tag, EXACT, LEN), tag, data(tag as usize, LEN));
            }
        }
    });
}

#[test]
fn the_buffer_of_a_cancelled_long_send_may_be_unmapped_and_no_receive_gets_it() {
    const LEN: usize = 8 << 20;
    on(APART, |setup| {
        let (a, b) = World::new(setup, &[]).sides();
        let (endpoint, buffer) = (a.connect(&b), memmap2::MmapMut::map_anon(LEN).unwrap());
        // SAFETY: the request is complete before the buffer goes.
        let send = unsafe { endpoint.send_tagged(1, &buffer[..]).start() };
        eventually(&b.worker, || b.worker.probe(1, EXACT).unwrap().is_some());
        send.cancel();
        assert_eq!(send.wait(), Err(Error::Cancelled));
        drop(buffer);
        endpoint.send_tagged(1, "next").wait().unwrap();
        assert_eq!(receive(&b.worker, 1, LEN).unwrap(), b"next");
    });
}

/// A packer runs under its worker's lock.
#[test]
fn a_worker_that_is_held_up_holds_up_no_other_of_its_context() {
    struct Held(std::sync::mpsc::Sender<()>, std::sync::mpsc::Receiver<()>);
    impl crate::Pack for Held {
        fn size(&self) -> usize {
            1
        }

        fn pack(&mut self, _: usize, _: &mut [u8]) -> usize {
            self.0.send(()).ok().and(self.1.recv().ok()).map_or(0, |()| 1)
        }
    }
    within_time_limit(|| {
        let world = World::new(Setup::Itself("self"), &[]);
        let (free, ((held, is_held), (release, released))) = (world.side(), (channel(), channel()));
        let stuck = Side::new(free.context.clone());
        let packer = crate::Source::packed(Held(held, released));
        std::thread::scope(|threads| {
            threads.spawn(|| stuck.connect(&stuck).send_tagged(1, packer).wait().unwrap());
            is_held.recv().unwrap();
            let (endpoint, bytes, (_region, key)) =
                (free.connect(&free), data(0, 64 << 10), world.region(&free, &free, 64 << 10));
            endpoint.put(&key, 0, bytes).and_then(|()| endpoint.flush()).unwrap();
            let send = crate::Transfer::start(bytes.to_vec(), |bytes| endpoint.send_tagged(1, &*bytes));
            assert!(receive(&free.worker, 1, bytes.len()).unwrap() == bytes && send.outcome().is_ok());
            release.send(()).unwrap();
        });
    });
}
