//! The wake-up descriptor.

use std::os::fd::AsFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::channel;
use std::time::Duration;

use super::connections::{
    AGES, ANYWHERE, APART, EXACT, LONG, RENDEZVOUS, SHM, TCP, drive, errors_of, eventually, on, receive,
    used_connection,
};
use super::fixture::{Setup, Side, World, pattern};
use super::messages::Received;
use crate::sys::poller;
use crate::{Endpoint, Error, Operation, Result, ThreadMode, Transfer, WakeUp, Worker};

fn is_readable(wake_up: &WakeUp, limit: Duration) -> bool {
    poller::sleep([wake_up.as_fd()], Some(limit))
}

/// Arms the descriptor once the worker has calmed down.
fn armed(worker: &Worker) -> WakeUp {
    let wake_up = worker.wake_up().unwrap();
    let stays_quiet =
        |_| !worker.progress() && wake_up.arm() && !is_readable(&wake_up, Duration::from_millis(5));
    assert!((0..10_000).any(stays_quiet), "the descriptor is always readable");
    wake_up
}

/// Runs an operation, and sleeps without a limit whenever there is nothing to do.
pub fn sleep_through<T>(worker: &Worker, operation: Operation<'_, '_, T>) -> Result<T> {
    // SAFETY: this returns only when the request is complete.
    let (wake_up, mut request) = (worker.wake_up().unwrap(), unsafe { operation.start() });
    loop {
        match request.check() {
            Some(outcome) => return outcome,
            None => _ = worker.progress() || wake_up.wait(None),
        }
    }
}

/// A connection to a worker that sleeps.
struct Scene {
    sleeper: Worker,
    to_waker: Endpoint,
    /// It goes last, since it would wait for a sleeper that has no thread.
    waker: Side,
    to_sleeper: Endpoint,
}

impl Scene {
    /// Both with a progress thread that takes the events, and without one.
    fn both(setup: Setup) -> [Self; 2] {
        [true, false].map(|has_thread| {
            let (waker, mut side) = World::new(setup, &[RENDEZVOUS]).sides();
            if !has_thread {
                side.worker = side.context.idle_worker(ThreadMode::Single).unwrap();
            }
            let (to_sleeper, to_waker) = (waker.connect(&side), side.connect(&waker));
            to_waker.send_stream("x").wait().and_then(|()| side.worker.drain()).unwrap();
            Self { waker, sleeper: side.worker, to_sleeper, to_waker }
        })
    }

    /// After `cause`, only the descriptor leads the sleeper to `effect`.
    #[track_caller]
    fn assert_wakes<T>(&self, cause: impl FnOnce() -> T, mut effect: impl FnMut() -> bool) -> T {
        let (wake_up, kept) = (armed(&self.sleeper), cause());
        // A progress thread gets to the event first.
        std::thread::sleep(Duration::from_millis(5));
        assert!(is_readable(&wake_up, AGES));
        while !effect() {
            assert!(self.sleeper.progress() || wake_up.wait(Some(AGES)));
        }
        kept
    }
}

#[test]
fn messages_of_every_kind_wake_a_sleeper() {
    on(APART, |setup| {
        for scene @ Scene { waker, sleeper, to_sleeper, to_waker } in &Scene::both(setup) {
            let (report, handled) = channel();
            sleeper.set_handler(1, move |_| report.send(()).unwrap()).unwrap();
            let has_tagged = || sleeper.inspect(|engine| engine.unexpected_memory()) > 0;
            scene.assert_wakes(|| to_sleeper.send_tagged(1, "x").wait().unwrap(), has_tagged);
            scene.assert_wakes(|| to_sleeper.send(1, b"", b"").unwrap(), || handled.try_recv().is_ok());
            scene.assert_wakes(
                || to_sleeper.send_stream("x").wait().unwrap(),
                || to_waker.unread_in_stream() > 0,
            );

            static DATA: [u8; LONG] = [1; LONG];
            // SAFETY: the data is static.
            let mut offer = unsafe { to_waker.send_tagged(2, &DATA).start() };
            let take = || Transfer::start(vec![0; LONG], |into| waker.worker.receive_tagged(2, EXACT, into));
            assert!(scene.assert_wakes(take, || offer.check().is_some()).outcome().unwrap().0 == DATA);
        }
    });
}

#[test]
fn every_socket_is_heard_and_wakes_a_sleeper_whichever_was_busy_before() {
    let world = World::new(TCP, &[]);
    let listener = world.context().idle_worker(ThreadMode::Single).unwrap();
    let talkers = [(); 4].map(|()| world.side());
    let endpoints = talkers.each_ref().map(|talker| talker.worker.connect(listener.address()).unwrap());
    let heard = Received::collect(&listener, 1);
    let talk = |talker: usize, sleep: Option<WakeUp>| {
        let before = heard.count();
        endpoints[talker].send(1, b"", b"").unwrap();
        assert!(sleep.is_none_or(|wake_up| is_readable(&wake_up, AGES)), "{talker} has not woken it");
        // A wait of the listener's own could sleep, after which every socket is watched.
        let is_heard = |_| (listener.progress(), heard.count() > before).1;
        eventually(&talkers[talker].worker, || (0..100).any(is_heard));
    };
    (0..4).for_each(|talker| talk(talker, None));
    for (busy, next) in (0..4).flat_map(|busy| (0..4).map(move |next| (busy, next))) {
        (0..200).for_each(|_| talk(busy, None));
        (0..200).for_each(|turn| talk([busy, next][turn % 2], None));
        talk((busy + 2) % 4, None);
        talk(next, Some(armed(&listener)));
    }
}

#[test]
fn a_client_and_a_failure_wake_a_sleeper() {
    on(APART, |setup| {
        for scene @ Scene { waker, sleeper, to_sleeper, to_waker } in &Scene::both(setup) {
            let listener = sleeper.listen("127.0.0.1:0".parse().unwrap()).unwrap();
            let dial = || waker.worker.dial(listener.address()).unwrap();
            scene.assert_wakes(dial, || listener.try_next_client().is_some());
            let errors = errors_of(to_waker);
            scene.assert_wakes(|| to_sleeper.clone().close_by_force(), || errors.try_recv().is_ok());
        }
    });
}

#[test]
fn room_on_a_full_link_wakes_a_sleeper() {
    on(&[SHM, TCP], |setup| {
        const SIZE: usize = 32 << 20;
        let world = World::new(setup, &[]);
        let (origin, mut target) = world.sides();
        target.worker = target.context.idle_worker(ThreadMode::Single).unwrap();
        let ((_region, key), endpoint) = (world.region(&target, &origin, SIZE), origin.connect(&target));
        let greeting = Transfer::start(vec![0], |bytes| endpoint.send_tagged(1, &*bytes));
        receive(&target.worker, 1, 1).and_then(|_| greeting.outcome()).unwrap();
        let mut put = Transfer::put(&endpoint, &key, 0, vec![1; SIZE]).unwrap();
        let wake_up = armed(&origin.worker);
        eventually(&target.worker, || is_readable(&wake_up, Duration::ZERO));
        eventually(&target.worker, || put.test());
        drive([&target.worker, &origin.worker], &mut vec![endpoint.start_close()]);
    });
}

#[test]
fn what_another_thread_ends_wakes_a_sleeper() {
    on(APART, |setup| {
        for scene @ Scene { sleeper, to_waker, .. } in &Scene::both(setup) {
            let mut receive = Transfer::start(vec![0], |into| sleeper.receive_tagged(1, EXACT, into));
            scene.assert_wakes(|| receive.cancel(), || true);
            assert!(receive.test());
            scene.assert_wakes(|| to_waker.clone().close_by_force(), || true);
            let errors = scene.assert_wakes(|| errors_of(to_waker), || true);
            assert!(sleeper.progress() && errors.try_recv() == Ok(Error::Closed));
        }
    });
}

#[test]
fn a_signal_ends_one_sleep_whenever_it_comes() {
    on(ANYWHERE, |setup| {
        let worker = World::new(setup, &[]).side().worker;
        let wake_up = armed(&worker);
        wake_up.signal();
        assert!(is_readable(&wake_up, Duration::ZERO) && !wake_up.arm());
        assert!(wake_up.arm() && !is_readable(&wake_up, Duration::ZERO));
        wake_up.signal();
        assert!(wake_up.wait(None) && !wake_up.wait(Some(Duration::from_millis(1))));

        let round = AtomicUsize::new(0);
        let echo = World::new(setup, &[]).side().worker.wake_up().unwrap();
        let take_turns = |side: usize, ours: &WakeUp, theirs: &WakeUp| {
            for turn in (side..1000).step_by(2) {
                while round.load(SeqCst) != turn {
                    ours.wait(None);
                }
                round.store(turn + 1, SeqCst);
                theirs.signal();
            }
        };
        std::thread::scope(|threads| {
            threads.spawn(|| take_turns(0, &echo, &wake_up));
            take_turns(1, &wake_up, &echo);
        });
    });
}

#[test]
fn threads_that_only_ever_sleep_get_through_a_ping_pong_and_long_transfers() {
    on(APART, |setup| {
        let (a, b) = World::new(setup, &[("UCX_RNDV_THRESH", "1M")]).sides();
        let (ends, data) = (used_connection(&a, &b), pattern(1, 4 << 20));
        let play = |worker: &Worker, end: &Endpoint, side: usize| {
            let mut buffer = vec![0; data.len()];
            for (turn, len) in [8; 2000].into_iter().chain([1 << 19, 1 << 19, 4 << 20, 4 << 20]).enumerate() {
                if turn % 2 == side {
                    sleep_through(worker, end.send_tagged(1, &data[..len])).unwrap();
                } else {
                    let received = sleep_through(worker, worker.receive_tagged(1, EXACT, &mut buffer));
                    assert!(buffer[..received.unwrap().len] == data[..len]);
                }
            }
            match side {
                0 => sleep_through(worker, end.send_stream(&data)).unwrap(),
                _ => assert_eq!(sleep_through(worker, end.receive_stream_exact(&mut buffer)), Ok(data.len())),
            }
        };
        std::thread::scope(|threads| {
            threads.spawn(|| play(&a.worker, &ends.0, 0));
            play(&b.worker, &ends.1, 1);
        });
    });
}
