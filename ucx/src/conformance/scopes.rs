//! The safe ways to run a send or a receive, on workers that have their progress threads.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::buffers::data;
use super::duo::{CHOICES, EXACT, LONG, READ, settings};
use super::fixture::{Pair, Setup};
use crate::{Error, Result, Scope, Transfer};

/// No receive is left to take a message with tag 1, and none with tag 2 is left to be received.
fn assert_nothing_is_pending(pair: &Pair) {
    let mut buffer = [0; 5];
    let received = Scope::run(|scope| {
        scope.start(pair.endpoint.send_tagged(1, b"later"));
        pair.target.worker.receive_tagged(0, 0, &mut buffer).wait()
    });
    assert_eq!((received.map(|received| received.tag), &buffer), (Ok(1), b"later"));
}

pub fn a_scope_waits_for_all_that_it_started(setup: Setup) {
    for pair in CHOICES.map(|choice| Pair::with(setup, 8, &settings(choice))) {
        let mut buffers = [0, 8, 5000, LONG].map(|len| vec![0; len]);
        let outcome = Scope::run(|scope| {
            for buffer in &mut buffers {
                scope.start(pair.endpoint.send_tagged(1, data(buffer.len(), buffer.len())));
                scope.start(pair.target.worker.receive_tagged(1, EXACT, buffer));
            }
            Ok(())
        });
        assert!(outcome.is_ok() && buffers.iter().all(|buffer| buffer == data(buffer.len(), buffer.len())));
    }
}

pub fn a_scope_that_fails_or_panics_cancels_what_is_pending(setup: Setup) {
    let pair = Pair::with(setup, 8, &settings(READ));
    let endings: [fn() -> Result<()>; 2] = [|| Err(Error::Refused), || resume_unwind(Box::new("on purpose"))];
    let outcomes = endings.map(|end| {
        let mut buffer = [0; 8];
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            Scope::run(|scope| {
                scope.start(pair.target.worker.receive_tagged(1, EXACT, &mut buffer));
                scope.start(pair.endpoint.send_tagged(2, data(0, LONG)));
                scope.start(pair.endpoint.send_tagged_sync(2, b""));
                end()
            })
        }));
        assert_nothing_is_pending(&pair);
        outcome.ok()
    });
    assert_eq!(outcomes, [Some(Err(Error::Refused)), None]);
}

pub fn a_scope_reports_the_failure_that_nobody_waited_for(setup: Setup) {
    let (pair, [mut short, mut unused, mut spare]) = (Pair::new(setup, 8), [[0; 2]; 3]);
    let outcome = Scope::run(|scope| {
        let mut cancelled = scope.start(pair.target.worker.receive_tagged(3, EXACT, &mut spare));
        assert!(!cancelled.test());
        cancelled.cancel();
        assert_eq!(cancelled.wait(), Err(Error::Cancelled));
        scope.start(pair.target.worker.receive_tagged(2, EXACT, &mut short));
        scope.start(pair.target.worker.receive_tagged(1, EXACT, &mut unused));
        pair.endpoint.send_tagged(2, b"long").wait()
    });
    assert_eq!(outcome, Err(Error::Truncated { tag: 2, len: 4, capacity: 2 }));
    assert_nothing_is_pending(&pair);
}

pub fn a_dropped_transfer_cancels_a_receive_and_finishes_a_send(setup: Setup) {
    let pair = Pair::with(setup, 8, &settings(READ));
    let receive =
        |tag| Transfer::start(vec![0; LONG], |buffer| pair.target.worker.receive_tagged(tag, EXACT, buffer));
    drop(receive(1));
    let wanted = receive(2);
    drop(Transfer::start(data(0, LONG).to_vec(), |buffer| pair.endpoint.send_tagged(2, &*buffer)));
    let (buffer, received) = wanted.outcome().unwrap();
    assert!(received.len == LONG && buffer == data(0, LONG));
    assert_nothing_is_pending(&pair);
}

pub fn a_handlers_panic_cancels_the_receive_that_ran_it(setup: Setup) {
    let pair = Pair::new(setup, 8);
    pair.target.worker.set_handler(1, |_| resume_unwind(Box::new("on purpose"))).unwrap();
    pair.endpoint.send(1, b"", b"").unwrap();
    let receive = || pair.target.worker.receive_tagged(1, EXACT, &mut [0; 8]).wait();
    assert!(catch_unwind(AssertUnwindSafe(receive)).is_err());
    assert_nothing_is_pending(&pair);
}

pub fn a_scope_that_fails_does_not_wait_for_the_reader_of_a_stream(setup: Setup) {
    let Pair { endpoint, origin, target, .. } = &Pair::with(setup, 8, &settings(None));
    let back = if matches!(setup, Setup::Itself(_)) { endpoint.clone() } else { target.connect(origin) };
    let mut buffer = data(0, LONG).to_vec();
    let outcome: Result<()> = Scope::run(|scope| {
        scope.start(endpoint.send_stream(&buffer));
        target.worker.wait_until(|| back.unread_in_stream() > 0);
        Err(Error::Refused)
    });
    buffer.fill(0);
    assert_eq!((outcome, back.receive_stream_exact(&mut buffer).wait()), (Err(Error::Refused), Ok(LONG)));
    assert!(buffer == data(0, LONG));
}

#[test]
fn a_scope_that_fails_takes_back_the_payload_of_an_active_message() {
    super::fixture::within_time_limit(|| {
        let (side, _) =
            super::fixture::World::new(Setup::Itself("self"), &[("UCX_RNDV_THRESH", "0")]).sides();
        let (endpoint, (handled, payloads)) = (side.connect(&side), std::sync::mpsc::channel());
        side.worker
            .set_handler(1, move |message| handled.send(message.payload().map(drop)).unwrap())
            .unwrap();
        let outcome = Scope::run(|scope| {
            scope.start(endpoint.send_active(1, b"", "payload"));
            Err::<(), _>(Error::Refused)
        });
        side.worker.progress();
        assert_eq!((outcome, payloads.try_recv()), (Err(Error::Refused), Ok(Err(Error::Cancelled))));
    });
}

#[test]
fn a_cancelled_transfer_gives_its_buffer_back_and_a_panic_in_a_drop_stays_inside() {
    struct Bomb;
    impl crate::Unpack for Bomb {
        fn capacity(&self) -> usize {
            8
        }
        fn unpack(&mut self, _: usize, _: &[u8]) -> crate::Result<()> {
            Ok(())
        }
    }
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("on purpose");
        }
    }
    let (side, _) = super::fixture::World::new(Setup::Itself("self"), &[]).sides();
    let transfer = Transfer::start(vec![7; 8], |buffer| side.worker.receive_tagged(1, u64::MAX, buffer));
    transfer.cancel();
    assert_eq!(transfer.wait(), (vec![7; 8], Err(Error::Cancelled)));
    side.connect(&side).send_tagged(2, "x").wait().unwrap();
    assert_eq!(
        side.worker.receive_tagged(2, u64::MAX, crate::Sink::unpacked(Bomb)).wait().map(|got| got.len),
        Ok(1)
    );
}
