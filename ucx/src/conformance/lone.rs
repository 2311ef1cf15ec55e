//! Messages that end a silence, which have paths of their own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use super::duo::{Duo, EXACT};
use super::fixture::{Pair, Setup, pattern};
use super::messages::{Received, SMALLEST_WINDOW};
use crate::Message;

/// Every length round the ends of the first two cells, and both sides of the limits of rings and annexes.
fn lengths() -> impl Iterator<Item = usize> {
    (0..130).chain([255, 256, 512, 513, 1024, 1025, 2020, 2039, 2040, 2048, 4096, 4097, 20_000])
}

/// Makes the connection, and has the target find it silent.
fn fall_silent(pair: &Pair) {
    pair.origin.worker.drain().unwrap();
    pair.target.worker.progress();
}

pub fn lone_messages_arrive_whole(setup: Setup) {
    let pair = Pair::new(setup, 8);
    let received = Received::collect(&pair.origin.worker, 2);
    let echo =
        |message: &Message<'_>| message.reply(2, message.header(), message.payload().unwrap()).unwrap();
    pair.target.worker.set_handler(1, echo).unwrap();
    let with_headers = |len: usize| [0, 3, 12].map(|header| (pattern(len, header), pattern(header, len)));
    let sent = Vec::from_iter(lengths().flat_map(with_headers));
    for (earlier, (header, payload)) in sent.iter().enumerate() {
        pair.target.worker.progress();
        pair.endpoint.send(1, header, payload).unwrap();
        pair.origin.worker.wait_until(|| (pair.target.worker.progress(), received.count() > earlier).1);
    }
    assert!(received.wait_for(sent.len()) == sent);
}

/// A length may take one path when it is alone, and another right after a message.
pub fn messages_right_after_a_lone_one_arrive_whole(setup: Setup) {
    let pair = Pair::new(setup, 8);
    let (received, mut sent) = (Received::collect(&pair.target.worker, 1), Vec::new());
    for len in lengths().filter(|&len| len <= 4097) {
        for place in 0..3 {
            let (header, payload) = (pattern(len, place), pattern(place, len));
            pair.endpoint.send(1, &header, &payload).unwrap();
            sent.push((header, payload));
        }
        pair.target.worker.wait_until(|| (pair.origin.worker.progress(), received.count() == sent.len()).1);
    }
    assert!(received.wait_for(sent.len()) == sent);
}

pub fn lone_tagged_messages_arrive_whole(setup: Setup) {
    let duo = Duo::new(setup, None);
    for (len, is_expected) in lengths().flat_map(|len| [(len, true), (len, false)]) {
        let (bytes, early) = (pattern(len, len), is_expected.then(|| duo.receive(5, EXACT, len)));
        duo.step();
        let mut send = duo.send(5, &bytes);
        duo.step();
        duo.expect(&mut early.unwrap_or_else(|| duo.receive(5, EXACT, len)), 5, &bytes);
        duo.succeed(&mut send);
    }
    duo.assert_tidy();
}

pub fn lone_messages_give_their_credit_back_even_after_a_panic(setup: Setup) {
    let (pair, handled) = (Pair::with(setup, 8, SMALLEST_WINDOW), Arc::new(AtomicUsize::new(0)));
    let theirs = handled.clone();
    let handler = move |_: &Message<'_>| {
        if theirs.fetch_add(1, SeqCst) % 2 == 1 {
            // Unlike a panic, this prints nothing.
            std::panic::resume_unwind(Box::new(()));
        }
    };
    pair.target.worker.set_handler(1, handler).unwrap();
    let mut panics = 0;
    for sent in 1..=200 {
        let exchange = || {
            fall_silent(&pair);
            pair.endpoint.send(1, b"", &[0; 32]).unwrap();
            pair.target.worker.wait_until(|| handled.load(SeqCst) == sent);
        };
        panics += usize::from(catch_unwind(AssertUnwindSafe(exchange)).is_err());
    }
    assert_eq!((handled.load(SeqCst), panics), (200, 100));
}

pub fn no_message_overtakes_a_lone_one_whose_handler_polls(setup: Setup) {
    let (pair, log) = (Pair::new(setup, 8), Arc::new(Mutex::new(Vec::new())));
    // The handler would keep its own worker alive.
    let ends = Arc::new((pair.endpoint.clone(), pair.target.worker.clone()));
    let (theirs, their_ends) = (log.clone(), Arc::downgrade(&ends));
    let handler = move |message: &Message<'_>| {
        let (number, (endpoint, worker)) = (message.header()[0], &*their_ends.upgrade().unwrap());
        if number % 2 == 0 {
            worker.progress();
            endpoint.send(1, &[number + 1], b"").unwrap();
            std::thread::scope(|threads| _ = threads.spawn(|| worker.progress()));
            worker.progress();
        }
        theirs.lock().unwrap().push(number);
    };
    pair.target.worker.set_handler(1, handler).unwrap();
    for number in (0..40).step_by(2) {
        fall_silent(&pair);
        pair.endpoint.send(1, &[number], b"").unwrap();
        pair.target.worker.wait_until(|| log.lock().unwrap().len() == usize::from(number) + 2);
    }
    assert_eq!(*log.lock().unwrap(), Vec::from_iter(0..40));
}
