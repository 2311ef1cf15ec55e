//! Connections made from addresses: how they pair, close and fail.

use std::io::Write;
use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use super::fixture::{Pair, Setup, Side, World, config, contents, pattern, within_time_limit};
use crate::transport::Offloads;
use crate::transport::simulated::{Conditions, Network};
use crate::{Atomic, Context, Endpoint, Error, Request, Result, ThreadMode, Transfer, Worker};

pub const SHM: Setup = Setup::Unmapped("shm");
pub const TCP: Setup = Setup::Unmapped("tcp");
pub const SIMULATED: Setup = Setup::Simulated { offloaded: false };
pub const APART: &[Setup] = &[SHM, TCP, SIMULATED];
pub const ANYWHERE: &[Setup] =
    &[SHM, TCP, SIMULATED, Setup::Itself("self"), Setup::Itself("shm"), Setup::Itself("tcp")];

pub const EXACT: u64 = u64::MAX;
/// With this setting, a message of `LONG` bytes goes by rendezvous.
pub const RENDEZVOUS: (&str, &str) = ("UCX_RNDV_THRESH", "32k");
pub const LONG: usize = 100_000;
/// Longer than anything that works can take.
pub const AGES: Duration = Duration::from_secs(20);

/// Under `make test-rdma`, a test that suits any network runs on RDMA alone.
pub fn on(setups: &[Setup], test: fn(Setup)) {
    #[cfg(feature = "verbs")]
    let setups = if std::env::var_os("CONFORMANCE_RDMA").is_some() && setups.contains(&SIMULATED) {
        &[Setup::Rdma]
    } else {
        setups
    };
    for (index, &setup) in setups.iter().enumerate() {
        println!("setup {index}");
        within_time_limit(move || test(setup));
    }
}

/// Like [`on`], in a process that runs no other test and must log no warning.
pub fn alone_on(setups: &[Setup], test: fn(Setup)) {
    if let Some(output) = output_alone(move || on(setups, test)) {
        assert!(!output.contains("UCX WARN"), "{output}");
    }
}

/// Runs the test in a process of its own, and returns what that printed. There, it returns `None`.
pub fn output_alone(test: impl FnOnce()) -> Option<String> {
    if std::env::var_os("CONFORMANCE_TEST_ALONE").is_some() {
        test();
        return None;
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env("CONFORMANCE_TEST_ALONE", "1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains("1 passed"), "{text}");
    Some(text)
}

pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "cannot run: {reason}");
    // Straight to the stream, since the test runner hides what passing tests print.
    writeln!(std::io::stderr(), "\nSKIPPED: {reason}").unwrap();
}

pub fn descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

#[track_caller]
pub fn eventually(worker: &Worker, condition: impl FnMut() -> bool) {
    assert!(worker.wait_for(AGES, condition), "it never happened");
}

#[track_caller]
pub fn assert_no_connection_stays(sides: [&Side; 2]) {
    eventually(&sides[0].worker, || {
        sides[1].worker.progress();
        sides.iter().all(|side| side.worker.inspect(|engine| engine.connections()) == 0)
    });
}

#[track_caller]
pub fn assert_failed<T: std::fmt::Debug>(outcome: Result<T>) {
    assert!(matches!(outcome, Err(Error::PeerFailed(_))), "{outcome:?}");
}

pub fn read(endpoint: &Endpoint, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    endpoint.receive_stream_exact(&mut bytes).wait().map(|len| bytes[..len].to_vec())
}

pub fn receive(worker: &Worker, tag: u64, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    worker.receive_tagged(tag, EXACT, &mut bytes).wait().map(|received| bytes[..received.len].to_vec())
}

/// The errors that the endpoint's callback is given.
pub fn errors_of(endpoint: &Endpoint) -> Receiver<Error> {
    let (report, errors) = channel();
    endpoint.on_error(move |error| report.send(error).unwrap());
    errors
}

pub fn next<T>(worker: &Worker, reports: &Receiver<T>) -> T {
    let mut report = None;
    eventually(worker, || reports.try_recv().map(|first| report = Some(first)).is_ok());
    report.unwrap()
}

/// Both ends of a connection that has carried a byte each way.
pub fn used_connection(a: &Side, b: &Side) -> (Endpoint, Endpoint) {
    let ends = (a.connect(b), b.connect(a));
    for (from, to) in [(&ends.0, &ends.1), (&ends.1, &ends.0)] {
        from.send_stream("x").wait().unwrap();
        assert_eq!(read(to, 1).unwrap(), b"x");
    }
    ends
}

#[test]
fn the_nth_connect_pairs_with_the_nth_connect_back() {
    on(APART, |setup| {
        let (a, b) = World::new(setup, &[]).sides();
        let (report, senders) = channel();
        b.worker.set_handler(1, move |message| report.send(message.sender()).unwrap()).unwrap();
        let ours = [(); 3].map(|()| a.connect(&b));
        for index in [2, 0, 1] {
            ours[index].send_stream(&[index as u8; 2]).wait().unwrap();
        }
        for (index, theirs) in [(); 3].map(|()| b.connect(&a)).iter().enumerate() {
            assert_eq!(read(theirs, 1).unwrap(), [index as u8]);
            ours[index].send(1, b"", b"").unwrap();
            assert_eq!(read(&next(&b.worker, &senders), 1).unwrap(), [index as u8]);
            theirs.send_stream(&[index as u8]).wait().unwrap();
            assert_eq!(read(&ours[index], 1).unwrap(), [index as u8]);
        }
    });
}

#[test]
fn close_waits_for_accesses_and_for_sends_of_every_kind() {
    on(ANYWHERE, |setup| {
        let Pair { endpoint, key, target, region, .. } = Pair::with(setup, LONG, &[RENDEZVOUS]);
        let data = pattern(1, LONG);
        let sends = [
            Transfer::put(&endpoint, &key, 0, data.clone()).unwrap(),
            Transfer::start(data[..100].to_vec(), |bytes| endpoint.send_tagged(1, &*bytes)),
            Transfer::start(data.clone(), |bytes| endpoint.send_tagged(2, &*bytes)),
            Transfer::start(data.clone(), |bytes| endpoint.send_stream(&*bytes)),
        ];
        let mut closing = endpoint.start_close();
        eventually(&target.worker, || target.worker.probe(2, EXACT).unwrap().is_some());
        assert_eq!(closing.test(), None);
        assert!(receive(&target.worker, 2, LONG).unwrap() == data);
        closing.wait().unwrap();
        assert!(contents(&region, 0, LONG) == data && target.worker.probe(1, EXACT).unwrap().is_some());
        sends.into_iter().for_each(|mut send| assert!(send.test() && send.outcome().is_ok()));
    });
}

#[test]
fn a_closed_stream_is_read_to_its_end_even_after_its_worker_has_gone() {
    on(APART, |setup| {
        for (connects_first, worker_goes) in [(true, false), (true, true), (false, false), (false, true)] {
            let (a, b) = World::new(setup, &[]).sides();
            let (writer, address, data) = (a.connect(&b), a.worker.address().to_vec(), pattern(2, LONG));
            let early = connects_first.then(|| b.connect(&a));
            writer.send_stream(&data).wait().and_then(|()| writer.close()).unwrap();
            let _kept = Some(a).filter(|_| !worker_goes);
            b.worker.wait_for(Duration::from_millis(5), || false);
            let reader = early.unwrap_or_else(|| b.worker.connect(&address).unwrap());
            assert!(read(&reader, LONG + 1).unwrap() == data);
            assert_eq!(read(&reader, 1), Err(Error::Closed));
            assert_eq!(reader.send_stream("late").wait(), Err(Error::Closed));
            assert_eq!((reader.close(), b.worker.flush()), (Ok(()), Ok(())));
        }
    });
}

#[test]
fn an_end_that_was_closed_unused_still_tells_the_other() {
    on(APART, |setup| {
        let (a, b) = World::new(setup, &[]).sides();
        a.connect(&b).close().unwrap();
        assert_eq!(read(&b.connect(&a), 1), Err(Error::Closed));
        assert_no_connection_stays([&a, &b]);
    });
}

#[test]
fn a_close_that_crosses_the_departure_of_a_peer_that_has_closed_succeeds() {
    on(APART, |setup| {
        let (a, b) = World::new(setup, &[]).sides();
        let idle = a.context.idle_worker(ThreadMode::Single).unwrap();
        let (ours, theirs) = (b.worker.connect(idle.address()), idle.connect(b.worker.address()));
        let (ours, theirs) = (ours.unwrap(), theirs.unwrap());
        theirs.send_stream("x").wait().and_then(|()| theirs.close()).unwrap();
        let closing = ours.start_close();
        drop(idle);
        assert_eq!((closing.wait(), b.worker.flush()), (Ok(()), Ok(())));
    });
}

#[test]
fn a_dropped_endpoint_loses_nothing_and_still_gets_its_replies() {
    on(ANYWHERE, |setup| {
        let (a, b) = World::new(setup, &[]).sides();
        let (report, replies) = channel();
        b.worker.set_handler(1, |message| message.reply(2, message.header(), b"").unwrap()).unwrap();
        a.worker.set_handler(2, move |message| report.send(message.header()[0]).unwrap()).unwrap();
        let endpoint = a.connect(&b);
        (0..20).for_each(|index| endpoint.send(1, &[index], b"").unwrap());
        endpoint.send_tagged(1, "last").wait().unwrap();
        drop(endpoint);
        let mut got = Vec::new();
        eventually(&a.worker, || {
            b.worker.progress();
            got.extend(replies.try_iter());
            got.len() == 20
        });
        assert_eq!(got, Vec::from_iter(0..20));
        assert_eq!(receive(&b.worker, 1, 4).unwrap(), b"last");
        assert_no_connection_stays([&a, &b]);
    });
}

#[test]
fn no_way_of_ending_leaves_a_connection_or_a_descriptor_behind() {
    alone_on(ANYWHERE, |setup| {
        let (a, b) = World::new(setup, &[]).sides();
        let (before, mut random) = (descriptors(), Rng::with_seed(1));
        for _ in 0..if setup == SIMULATED { 300 } else { 1000 } {
            let ends = [a.connect(&b), b.connect(&a)];
            let used = [random.bool(), random.bool()];
            let mut sends = Vec::new();
            for (end, _) in ends.iter().zip(used).filter(|&(_, used)| used) {
                sends.push(Transfer::start(vec![7], |bytes| end.send_tagged(1, &*bytes)));
            }
            let mut closing = Vec::new();
            for end in ends {
                match random.u8(..3) {
                    0 => drop(end),
                    _ => closing.push(end.start_close()),
                }
                if random.bool() {
                    drive([&a.worker, &b.worker], &mut closing);
                }
            }
            drive([&a.worker, &b.worker], &mut closing);
            for (side, _) in [&b, &a].into_iter().zip(used).filter(|&(_, used)| used) {
                let mut arrival = Transfer::start(vec![0], |into| side.worker.receive_tagged(1, EXACT, into));
                while !arrival.test() {
                    _ = (a.worker.progress(), b.worker.progress());
                }
                assert_eq!(arrival.outcome().unwrap().0, [7]);
            }
            sends.into_iter().for_each(|send| _ = send.outcome().unwrap());
        }
        assert_no_connection_stays([&a, &b]);
        eventually(&a.worker, || descriptors() == before);
        assert_eq!((a.worker.flush(), b.worker.flush()), (Ok(()), Ok(())));
    });
}

/// Polls both workers, which is quicker than their threads, until the requests have succeeded.
pub fn drive(workers: [&Worker; 2], requests: &mut Vec<Request>) {
    eventually(workers[0], || {
        workers.iter().for_each(|worker| _ = worker.progress());
        requests.retain_mut(|request| request.check().map(Result::unwrap).is_none());
        requests.is_empty()
    });
}

#[test]
fn random_sends_replies_drops_and_closes_lose_nothing_and_leave_nothing() {
    within_time_limit(|| (0..1000).for_each(part_at_random));
}

fn part_at_random(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let conditions = Conditions {
        lanes: random.u8(1..=3),
        max_frame: 1500,
        max_delay: random.choice([0, 5, 40]).unwrap(),
        refusal_chance: random.choice([0.0, 0.5]).unwrap(),
        offloads: Offloads::default(),
    };
    let (network, config) = (Network::new(seed, conditions), config(&[("UCX_RNDV_THRESH", "4k")]));
    let workers = [(); 2].map(|()| {
        let context = Context::with_transports(config.clone(), |_, _| Ok(network.transports()));
        context.unwrap().idle_worker(ThreadMode::Single).unwrap()
    });
    let (replies, mut asked) = (Arc::new(AtomicUsize::new(0)), 0);
    for (worker, replies) in workers.iter().zip([replies.clone(), replies.clone()]) {
        worker.set_handler(1, |message| message.reply(2, b"", b"").unwrap()).unwrap();
        worker.set_handler(2, move |_| _ = replies.fetch_add(1, Relaxed)).unwrap();
    }
    let connect = |side: usize| (side, workers[side].connect(workers[1 - side].address()).unwrap());
    // The last of these has no other end.
    let mut ends = Vec::from([0, 1, 0, 1, 0].map(connect));
    let data = pattern(0, 20_000);
    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    while !ends.is_empty() {
        let index = random.usize(..ends.len());
        let ((side, end), tag) = (&ends[index], receives.len() as u64);
        match random.u8(..12) {
            0 => drop(ends.remove(index)),
            1 => sends.push(ends.remove(index).1.start_close()),
            2 | 3 if asked < 20 => asked += usize::from(end.try_send(1, b"", b"").unwrap()),
            4 | 5 => {
                let len = random.choice([8, 3000, data.len()]).unwrap();
                // SAFETY: `data` is unchanged until the sends have completed.
                sends.push(unsafe { end.send_tagged(tag, &data[..len]).start() });
                let receiver = &workers[1 - side];
                let receive = Transfer::start(vec![0; len], |into| receiver.receive_tagged(tag, EXACT, into));
                // Waiting for it after a failure would hang.
                receives.push(std::mem::ManuallyDrop::new(receive));
            }
            _ => (0..random.u8(..20)).for_each(|_| _ = workers[random.usize(..2)].progress()),
        }
    }
    let is_over = |_| {
        workers.iter().for_each(|worker| _ = worker.progress());
        workers.iter().all(|worker| worker.inspect(|engine| engine.connections()) == 0)
    };
    assert!((0..100_000).any(is_over), "seed {seed}: a connection stays");
    sends.iter_mut().for_each(|send| assert_eq!(send.check(), Some(Ok(())), "seed {seed}"));
    for mut receive in receives {
        assert!(receive.test(), "seed {seed}");
        let outcome = std::mem::ManuallyDrop::into_inner(receive).outcome();
        assert!(outcome.is_ok_and(|(bytes, _)| data.starts_with(&bytes)), "seed {seed}");
    }
    assert_eq!(replies.load(Relaxed), asked, "seed {seed}");
    workers.iter().for_each(|worker| assert_eq!(worker.flush(), Ok(()), "seed {seed}"));
}

#[test]
fn close_by_force_needs_nothing_of_the_peer_and_disturbs_nothing_else() {
    on(APART, |setup| {
        let Pair { endpoint, key, origin, target, .. } = &Pair::with(setup, LONG, &[RENDEZVOUS]);
        let idle = target.context.idle_worker(ThreadMode::Single).unwrap();
        let doomed = origin.worker.connect(idle.address()).unwrap();
        let other_end = idle.connect(origin.worker.address()).unwrap();
        other_end
            .send_stream("x")
            .wait()
            .and_then(|()| idle.drain())
            .and_then(|()| read(&doomed, 1))
            .unwrap();

        let (clone, errors) = (doomed.clone(), errors_of(&doomed));
        let pending = [
            Transfer::get(&doomed, key, 0, vec![0; LONG]).unwrap(),
            Transfer::start(vec![0; LONG], |bytes| doomed.send_tagged(1, &*bytes)),
            Transfer::start(vec![0; 8], |bytes| doomed.send_tagged_sync(1, &*bytes)),
        ];
        let reading = Transfer::start(vec![0], |into| clone.receive_stream(into));
        // SAFETY: the data is static.
        let unwatched = unsafe { doomed.send_tagged_sync(2, "data").start() };
        let flush = doomed.start_flush().unwrap();
        doomed.close_by_force();

        pending.into_iter().for_each(|transfer| assert_eq!(transfer.outcome(), Err(Error::Closed)));
        assert_eq!(reading.outcome(), Err(Error::Closed));
        assert_eq!((flush.wait(), clone.status()), (Err(Error::Closed), Err(Error::Closed)));
        drop(unwatched);
        assert_eq!(endpoint.fetch(key, 0, Atomic::Add(1u32)), Ok(0));
        assert_eq!(origin.worker.flush(), Ok(()));
        assert!(errors.try_recv().is_err());
        assert_failed(read(&other_end, 1));
    });
}

#[test]
fn close_by_force_drops_a_callback_that_owns_the_endpoint() {
    on(ANYWHERE, |setup| {
        let (a, b) = World::new(setup, &[]).sides();
        let endpoint = a.connect(&b);
        let owned = endpoint.clone();
        endpoint.on_error(move |_| drop(owned));
        endpoint.close_by_force();
        assert_no_connection_stays([&a, &b]);
    });
}

#[test]
fn an_error_callback_runs_once_in_the_programs_thread_and_may_use_the_worker() {
    on(APART, |setup| {
        let Pair { endpoint: healthy, key, origin, world, target: _target, region: _region } =
            Pair::new(setup, 8);
        let doomed = world.side();
        let (endpoint, other_end) = used_connection(&origin, &doomed);
        let (calls, replaced) = (Arc::new(Mutex::new(Vec::new())), errors_of(&endpoint));
        let (log, owned) = (calls.clone(), endpoint.clone());
        endpoint.on_error(move |error| {
            assert_eq!(owned.status(), Err(error));
            assert_eq!(healthy.fetch(&key, 0, Atomic::Add(1u32)), Ok(0));
            log.lock().unwrap().push(std::thread::current().id());
        });
        other_end.close_by_force();
        // Only the progress thread polls meanwhile.
        while endpoint.status().is_ok() {
            std::thread::sleep(Duration::from_millis(1));
        }
        assert!(calls.lock().unwrap().is_empty());
        let late = errors_of(&endpoint);
        assert_failed::<()>(Err(next(&origin.worker, &late)));
        origin.worker.wait_for(Duration::from_millis(5), || false);
        assert_eq!(*calls.lock().unwrap(), [std::thread::current().id()]);
        assert!(replaced.try_recv().is_err());
    });
}

#[test]
fn a_worker_is_dropped_quietly_whatever_state_its_connections_are_in() {
    alone_on(APART, |setup| {
        let world = World::new(setup, &[RENDEZVOUS]);
        let ((a, b), gone) = (world.sides(), world.side());
        let (half_closed, closed_there) = (used_connection(&a, &b), used_connection(&a, &b));
        let (unread, offered) = (used_connection(&a, &b), used_connection(&a, &b));
        let failed = used_connection(&a, &gone);
        let (never_used, calling, _errors) = (a.connect(&b), a.connect(&b), errors_of(&unread.0));
        failed.1.close_by_force();
        drop(gone);
        half_closed.0.close().and_then(|()| closed_there.1.close()).unwrap();
        unread.1.send_stream("unread").wait().unwrap();
        let offer = Transfer::start(vec![0; LONG], |bytes| offered.1.send_tagged(1, &*bytes));
        eventually(&a.worker, || a.worker.probe(1, EXACT).unwrap().is_some());
        let listener = a.worker.listen("127.0.0.1:0".parse().unwrap()).unwrap();
        let dialling = a.worker.dial(listener.address()).unwrap();
        let _unheard = errors_of(&calling);
        drop((closed_there.0, unread.0, offered.0, failed.0, never_used, calling, dialling, listener, a));

        assert_eq!(offer.outcome(), Err(Error::Closed));
        [half_closed.1, unread.1, offered.1]
            .iter()
            .for_each(|end| assert_eq!(read(end, 1), Err(Error::Closed)));
    });
}
