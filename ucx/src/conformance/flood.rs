//! More unexpected messages than `UCX_UNEXPECTED_LIMIT` allows. `tests/flood.rs` weighs their memory.

use std::sync::mpsc::channel;
use std::time::Duration;

use super::connections::{
    ANYWHERE, APART, EXACT, SHM, TCP, eventually, next, on, output_alone, read, receive,
};
use super::fixture::{Pair, Setup, Side, World};
use super::wake_up::sleep_through;
use crate::{Atomic, Endpoint, Error, Request, Result, Transfer, Worker};

const LIMIT: usize = 64 << 10;
/// What a peer may add: a window, which is a quarter of the limit, and one message.
const EXCESS: usize = LIMIT / 4 + 256;
const SMALL: (&str, &str) = ("UCX_UNEXPECTED_LIMIT", "64k");
const IMPATIENT: [(&str, &str); 2] = [SMALL, ("UCX_UNEXPECTED_TIMEOUT", "40ms")];
const TIMEOUT: Duration = Duration::from_millis(40);
const PATIENT: [(&str, &str); 2] = [SMALL, ("UCX_UNEXPECTED_TIMEOUT", "inf")];
/// So many messages are more than the limit and the window take. Their tags count up to it.
const FLOOD: u64 = 1000;

fn memory(worker: &Worker) -> usize {
    worker.inspect(|engine| engine.unexpected_memory())
}

/// Starts a flood and a message behind it, and returns when the sender is held back.
fn flood(from: &Endpoint, receiver: &Worker) -> Vec<Request> {
    // SAFETY: the data is static.
    let sends = Vec::from_iter((0..=FLOOD).map(|tag| unsafe { from.send_tagged(tag, "8 bytes.").start() }));
    eventually(receiver, || memory(receiver) > LIMIT);
    sends
}

/// A busy host may take longer than these tests' timeout for anything.
fn persist<T>(mut attempt: impl FnMut() -> Result<T>) -> T {
    (0..500).map(|_| attempt()).find(|outcome| !matches!(outcome, Err(Error::Flooded(_)))).unwrap().unwrap()
}

fn drain(receiver: &Worker, sends: Vec<Request>) {
    (0..=FLOOD)
        .for_each(|tag| assert_eq!(persist(|| receiver.receive_tagged(0, 0, &mut [0; 8]).wait()).tag, tag));
    sends.into_iter().for_each(|send| send.wait().unwrap());
}

#[track_caller]
fn assert_flooded<T: std::fmt::Debug>(outcome: Result<T>) {
    assert!(
        matches!(&outcome, Err(Error::Flooded(text)) if text.contains("UCX_UNEXPECTED_LIMIT")),
        "{outcome:?}"
    );
}

fn slow_down(setup: Setup, senders: u64, each: u64) {
    let world = World::new(setup, &PATIENT);
    let receiver = world.side();
    let (worker, most) = (&receiver.worker, LIMIT + senders as usize * EXCESS);
    std::thread::scope(|threads| {
        for sender in 0..senders {
            let endpoint = world.side().connect(&receiver);
            threads.spawn(move || {
                (0..each)
                    .for_each(|count| endpoint.send_tagged(sender, &count.to_le_bytes()).wait().unwrap());
                endpoint.close().unwrap();
            });
        }
        eventually(worker, || memory(worker) > LIMIT);
        worker.wait_for(Duration::from_millis(20), || false);
        let (mut counts, mut bytes) = (vec![0; senders as usize], [0; 8]);
        for _ in 0..senders * each {
            assert!(memory(worker) <= most);
            let count = &mut counts[worker.receive_tagged(0, 0, &mut bytes).wait().unwrap().tag as usize];
            assert_eq!(u64::from_le_bytes(bytes), std::mem::replace(count, *count + 1));
        }
    });
    assert_eq!(memory(worker), 0);
}

#[test]
fn a_flood_slows_its_senders_and_arrives_in_order() {
    on(APART, |setup| slow_down(setup, 1, 20_000));
    on(APART, |setup| slow_down(setup, 4, 5000));
}

#[test]
fn with_the_default_limit_a_receive_gets_the_message_behind_a_million() {
    on(&[SHM, TCP], |setup| {
        let (a, b) = World::new(setup, &[]).sides();
        let endpoint = a.connect(&b);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                (0..=1_000_000).for_each(|tag| endpoint.send_tagged(tag, "8 bytes.").wait().unwrap())
            });
            assert_eq!(receive(&b.worker, 1_000_000, 8).unwrap(), b"8 bytes.");
        });
    });
}

#[test]
fn every_way_to_wait_behind_a_flood_is_told_and_can_be_tried_again() {
    on(ANYWHERE, |setup| {
        let (a, b) = World::new(setup, &IMPATIENT).sides();
        let (endpoint, worker) = (a.connect(&b), &b.worker);
        let sends = flood(&endpoint, worker);
        assert_flooded(receive(worker, FLOOD, 8));
        assert_eq!(worker.probe(FLOOD, EXACT), Ok(None), "the next attempt has the whole timeout");
        let mut probed = Ok(None);
        eventually(worker, || {
            probed = worker.probe(FLOOD, EXACT);
            probed != Ok(None)
        });
        assert_flooded(probed);
        assert_flooded(sleep_through(worker, worker.receive_tagged(FLOOD, EXACT, &mut [0; 8])));
        drain(worker, sends);
    });
}

#[test]
fn a_program_that_computes_for_longer_than_the_timeout_is_not_told() {
    on(APART, |setup| {
        let (a, b) = World::new(setup, &IMPATIENT).sides();
        let sends = flood(&a.connect(&b), &b.worker);
        assert_flooded(receive(&b.worker, FLOOD, 8));
        let mut behind = Transfer::start(vec![0; 8], |into| b.worker.receive_tagged(FLOOD + 1, EXACT, into));
        for _ in 0..2 {
            assert!(!behind.test());
            std::thread::sleep(2 * TIMEOUT);
        }
        drain(&b.worker, sends);
    });
}

#[test]
fn another_sender_is_served_for_as_long_as_a_flood_lasts() {
    on(APART, |setup| {
        let world = World::new(setup, &PATIENT);
        let ((a, b), other) = (world.sides(), world.side());
        let (sends, endpoint) = (flood(&a.connect(&b), &b.worker), other.connect(&b));
        // Together these fill several windows, and each is unexpected at first.
        for _ in 0..30 {
            let send = Transfer::start(vec![1; 2000], |bytes| endpoint.send_tagged(FLOOD + 1, &*bytes));
            let send = std::mem::ManuallyDrop::new(send);
            eventually(&b.worker, || b.worker.probe(FLOOD + 1, EXACT).unwrap().is_some());
            assert_eq!(receive(&b.worker, FLOOD + 1, 2000).unwrap(), [1; 2000]);
            std::mem::ManuallyDrop::into_inner(send).outcome().unwrap();
        }
        drain(&b.worker, sends);
    });
}

#[test]
fn room_that_is_freed_between_receives_sets_a_sender_going() {
    on(APART, |setup| {
        let (a, b) = World::new(setup, &[SMALL, ("UCX_RNDV_THRESH", "inf")]).sides();
        let idle = a.context.idle_worker(crate::ThreadMode::Single).unwrap();
        let endpoint = idle.connect(b.worker.address()).unwrap();
        let data = vec![1; 16 << 20];
        // SAFETY: the data outlives the worker, or is static.
        let sends = unsafe { [endpoint.send_tagged(1, &data).start(), endpoint.send_tagged(2, "x").start()] };
        while b.worker.probe(1, EXACT).unwrap().is_none() {
            idle.progress();
        }
        // The first of these takes a message that is still arriving.
        let receives = [(1, data.len()), (2, 1)].map(|(tag, len)| {
            Transfer::start(vec![0; len], |into| b.worker.receive_tagged(tag, EXACT, into))
        });
        for mut send in sends {
            eventually(&idle, || send.check().is_some());
        }
        idle.drain().unwrap();
        assert_eq!(receives.map(|receive| receive.outcome().unwrap().1.tag), [1, 2]);
    });
}

/// Returns how many were sent, when a send has failed.
fn send_until_told(endpoint: &Endpoint) -> u64 {
    let failure = |tag| endpoint.send_tagged(tag, "8 bytes.").wait().err().map(|error| (tag, error));
    let (sent, error) = (0..FLOOD).find_map(failure).unwrap();
    assert_flooded::<()>(Err(error));
    sent
}

#[test]
fn a_worker_that_floods_itself_is_told() {
    on(&[Setup::Itself("self"), Setup::Itself("shm"), Setup::Itself("tcp")], |setup| {
        let side = World::new(setup, &IMPATIENT).side();
        let sent = send_until_told(&side.connect(&side));
        (0..sent).for_each(|tag| assert_eq!(receive(&side.worker, tag, 8).unwrap(), b"8 bytes."));
        assert_eq!(memory(&side.worker), 0);
    });
}

#[test]
fn workers_that_flood_each_other_are_told_whichever_connections_they_use() {
    on(APART, |setup| {
        for share_a_connection in [true, false] {
            let (a, b) = World::new(setup, &IMPATIENT).sides();
            let _spare = (!share_a_connection).then(|| a.connect(&b));
            let ends = [(&a, &b), (&b, &a)].map(|(from, to): (&Side, &Side)| from.connect(to));
            std::thread::scope(|threads| {
                ends.iter().for_each(|end| _ = threads.spawn(|| assert!(send_until_told(end) > 100)));
            });
        }
    });
}

/// None holds back the worker that it waits for, so no send can be failed.
#[test]
fn three_workers_that_flood_each_other_in_a_ring_are_each_warned_once() {
    let ring = |setup| {
        let world = World::new(setup, &IMPATIENT);
        let sides = [(); 3].map(|()| world.side());
        let mut floods = [0, 1, 2]
            .map(|from| flood(&sides[from].connect(&sides[(from + 1) % 3]), &sides[(from + 1) % 3].worker));
        for (from, sends) in floods.iter_mut().enumerate() {
            for _ in 0..2 {
                assert!(
                    !sides[from].worker.wait_for(6 * TIMEOUT, || sends.last_mut().unwrap().check().is_some())
                );
            }
        }
        (1..).zip(floods).for_each(|(to, sends)| drain(&sides[to % 3].worker, sends));
    };
    let Some(output) = output_alone(|| on(&[SHM], ring)) else { return };
    let is_warning = |line: &&str| line.contains("UCX WARN") && line.contains("raise UCX_UNEXPECTED_LIMIT");
    assert_eq!(output.lines().filter(is_warning).count(), 3, "{output}");
}

#[test]
fn active_messages_streams_and_accesses_go_on_during_floods_both_ways() {
    on(APART, |setup| {
        let settings = [IMPATIENT[0], IMPATIENT[1], ("UCX_EAGER_WINDOW", "16k")];
        let Pair { endpoint, key, origin, target, .. } = &Pair::with(setup, 8, &settings);
        let (back, (report, handled)) = (target.connect(origin), channel());
        target.worker.set_handler(1, move |_| report.send(()).unwrap()).unwrap();
        let floods = [flood(endpoint, &target.worker), flood(&back, &origin.worker)];
        endpoint.send(1, b"", b"").unwrap();
        next(&target.worker, &handled);
        assert_eq!(endpoint.fetch(key, 0, Atomic::Add(1u32)), Ok(0));

        // The second waits for its reader, which is no fault of the floods.
        let mut writes =
            [20_000, 1].map(|len| Transfer::start(vec![1; len], |bytes| endpoint.send_stream(&*bytes)));
        assert!(!origin.worker.wait_for(2 * TIMEOUT, || writes[1].test()));
        assert_eq!(read(&back, 20_001).unwrap(), [1; 20_001]);
        assert!(writes.into_iter().all(|write| write.outcome().is_ok()));
        let [there, here] = floods;
        drain(&target.worker, there);
        drain(&origin.worker, here);
    });
}

#[test]
fn a_wait_for_what_only_a_held_sender_can_do_is_told_too() {
    on(APART, |setup| {
        let (a, b) = World::new(setup, &IMPATIENT).sides();
        let (forth, back) = (a.connect(&b), b.connect(&a));
        let sends = flood(&forth, &b.worker);
        assert_flooded(back.receive_stream(&mut [0]).wait());
        assert_flooded(back.send_tagged_sync(1, "unwanted").wait());
        assert_eq!(a.worker.probe(1, EXACT), Ok(None));
        drain(&b.worker, sends);
    });
}
