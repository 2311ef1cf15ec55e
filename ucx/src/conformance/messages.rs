//! Active messages and their credits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use super::fixture::{Pair, Setup, World, pattern};
use crate::{Atomic, Error, MAX_HEADER, Worker};

pub const SMALLEST_WINDOW: &[(&str, &str)] = &[("UCX_AM_WINDOW", "1k")];

/// Headers and payloads.
pub type Letters = Vec<(Vec<u8>, Vec<u8>)>;

pub struct Received(Worker, Arc<Mutex<Letters>>);

impl Received {
    pub fn collect(worker: &Worker, id: u8) -> Self {
        let letters = Arc::new(Mutex::new(Letters::new()));
        let theirs = letters.clone();
        let handler = move |message: &crate::Message<'_>| {
            assert_eq!(message.payload().unwrap().as_ptr().addr() % 8, 0);
            theirs.lock().unwrap().push((message.header().to_vec(), message.payload().unwrap().to_vec()));
        };
        worker.set_handler(id, handler).unwrap();
        Self(worker.clone(), letters)
    }

    pub fn count(&self) -> usize {
        self.1.lock().unwrap().len()
    }

    pub fn wait_for(&self, count: usize) -> Letters {
        self.0.wait_until(|| self.count() >= count);
        self.1.lock().unwrap().clone()
    }
}

fn numbered(count: usize, payload_len: usize) -> Letters {
    (0..count).map(|i| (i.to_ne_bytes().to_vec(), pattern(i, payload_len))).collect()
}

pub fn messages_arrive_whole_and_in_order(setup: Setup) {
    let pair = Pair::new(setup, 8);
    let received = Received::collect(&pair.target.worker, 7);
    let lens = [0, 1, 47, 48, 2039, 2040, 4031, 4032, 4033, 20_000, 65_536, 65_537, 300_000];
    let with_headers = |len| [0, 1, 8, MAX_HEADER].map(|header| (pattern(len, header), pattern(header, len)));
    let sent = [lens.into_iter().flat_map(with_headers).collect(), numbered(3000, 5)].concat();
    pair.while_target_polls(|| {
        sent.iter().for_each(|(header, payload)| pair.endpoint.send(7, header, payload).unwrap())
    });
    assert!(received.wait_for(sent.len()) == sent);
}

pub fn drafts_arrive_as_they_were_sealed(setup: Setup) {
    let pair = Pair::new(setup, 8);
    let received = Received::collect(&pair.target.worker, 7);
    let lens = [0, 9, 2047, 2048, 70_000].into_iter().chain([5000; 70]);
    let mut sent = Letters::new();
    pair.while_target_polls(|| {
        for (number, mut draft) in
            Vec::from_iter(lens.map(|len| pair.endpoint.draft(len).unwrap())).into_iter().enumerate()
        {
            let (header, len) = (pattern(number, 5), draft.len());
            draft.copy_from_slice(&pattern(number, len));
            let sealed = draft.seal(len - len / 7);
            for _ in 0..1 + number % 2 {
                pair.endpoint.send(7, &header, &sealed).unwrap();
                sent.push((header.clone(), pattern(number, len)[..len - len / 7].to_vec()));
            }
        }
    });
    assert!(received.wait_for(sent.len()) == sent);
}

pub fn a_handler_can_reply_and_reach_the_sender(setup: Setup) {
    let pair = Pair::new(setup, 8);
    let received = Received::collect(&pair.origin.worker, 3);
    let ask = |message: &crate::Message<'_>| message.reply(2, message.payload().unwrap(), b"").unwrap();
    let answer = |message: &crate::Message<'_>| {
        assert!(matches!(message.reply(2, b"", b""), Err(Error::Invalid(_))));
        message.sender().send(4, message.header(), b"").unwrap();
    };
    let finish = |message: &crate::Message<'_>| message.sender().send(3, b"back", message.header()).unwrap();
    pair.target.worker.set_handler(1, ask).unwrap();
    pair.origin.worker.set_handler(2, answer).unwrap();
    pair.target.worker.set_handler(4, finish).unwrap();
    assert!(matches!(pair.target.worker.set_handler(4, |_| ()), Err(Error::Invalid(_))));
    pair.endpoint.send(1, b"", b"token").unwrap();
    assert_eq!(pair.while_target_polls(|| received.wait_for(1)), [(b"back".to_vec(), b"token".to_vec())]);
}

pub fn a_flood_of_requests_and_replies_passes_the_smallest_window(setup: Setup) {
    let (origin, target) = World::new(setup, SMALLEST_WINDOW).sides();
    let (sent, both) = (numbered(400, 3000), [(&origin, &target, 0), (&target, &origin, 2)]);
    let replies = both.map(|(from, to, id)| {
        let echo = move |message: &crate::Message<'_>| {
            message.reply(id + 1, message.header(), message.payload().unwrap()).unwrap()
        };
        to.worker.set_handler(id, echo).unwrap();
        Received::collect(&from.worker, id + 1)
    });
    std::thread::scope(|threads| {
        for (from, to, id) in both {
            let (sent, replies) = (&sent, &replies);
            threads.spawn(move || {
                let endpoint = from.connect(to);
                sent.iter().for_each(|(header, payload)| endpoint.send(id, header, payload).unwrap());
                from.worker.wait_until(|| replies.iter().all(|received| received.count() == sent.len()));
            });
        }
    });
    assert!(replies.iter().all(|received| received.wait_for(0) == sent));
}

pub fn a_sender_is_held_to_the_window_and_accesses_go_on(setup: Setup) {
    let pair = Pair::with(setup, 8, &[("UCX_AM_WINDOW", "8k")]);
    let received = Received::collect(&pair.target.worker, 1);
    let mut sent = 0;
    for _ in 0..3 {
        let before = sent;
        for round in 0..20u32 {
            sent += (0..100).take_while(|_| pair.endpoint.try_send(1, b"", &[0; 1000]).unwrap()).count();
            assert_eq!(pair.endpoint.fetch(&pair.key, 0, Atomic::Swap(round + 1)), Ok(round));
        }
        assert!(sent > before && sent - before <= 9, "{before} then {sent}");
        assert_eq!(received.count(), before, "only the program runs handlers");
        received.wait_for(sent);
        pair.region.write(0, &[0; 8]).unwrap();
        sent += 1;
        pair.endpoint.send(1, b"", b"").unwrap();
        received.wait_for(sent);
        assert_eq!(pair.region.fetch(0, Atomic::Load), Ok(0u32));
    }
}

pub fn a_handler_is_told_instead_of_deadlocking(setup: Setup) {
    let pair = Pair::with(setup, 8, SMALLEST_WINDOW);
    let outcomes = Arc::new(Mutex::new(Vec::new()));
    let theirs = outcomes.clone();
    let flood = move |message: &crate::Message<'_>| {
        *theirs.lock().unwrap() = (0..3).map(|_| message.sender().send(2, b"", &[0; 2000])).collect();
    };
    let _sink = Received::collect(&pair.origin.worker, 2);
    pair.target.worker.set_handler(1, flood).unwrap();
    pair.endpoint.send(1, b"", b"").unwrap();
    pair.target.worker.wait_until(|| !outcomes.lock().unwrap().is_empty());
    assert_eq!(*outcomes.lock().unwrap(), [Ok(()), Err(Error::WouldDeadlock), Err(Error::WouldDeadlock)]);
}

pub fn a_panic_in_a_handler_loses_no_message(setup: Setup) {
    let pair = Pair::new(setup, 8);
    let received = Received::collect(&pair.target.worker, 2);
    pair.target.worker.set_handler(1, |_| panic!("on purpose")).unwrap();
    [2, 1, 2].into_iter().for_each(|id| pair.endpoint.send(id, b"", b"").unwrap());
    pair.origin.worker.drain().unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| pair.target.worker.progress())).is_err());
    pair.endpoint.send(2, b"", b"").unwrap();
    assert_eq!(received.wait_for(3).len(), 3);
}

pub fn a_dropped_worker_delivers_what_it_sent(setup: Setup) {
    let (origin, target) = World::new(setup, &[]).sides();
    let (received, sent) = (Received::collect(&target.worker, 1), numbered(20, 4));
    let endpoint = origin.connect(&target);
    sent.iter().for_each(|(header, payload)| endpoint.send(1, header, payload).unwrap());
    drop((endpoint, origin));
    assert_eq!(received.wait_for(sent.len()), sent);
}

pub fn the_whole_window_is_usable_before_any_handler_has_run(setup: Setup) {
    let pair = Pair::with(setup, 8, &[("UCX_AM_WINDOW", "64k")]);
    let received = Received::collect(&pair.target.worker, 1);
    (0..60).for_each(|_| pair.endpoint.send(1, b"", &[0; 1000]).unwrap());
    assert_eq!((received.count(), received.wait_for(60).len()), (0, 60));
}

pub fn accesses_are_served_during_a_handler_that_a_sleeping_wait_runs(setup: Setup) {
    let Pair { endpoint, key, target, region, .. } = Pair::new(setup, 8);
    let (entered, has_entered) = std::sync::mpsc::channel();
    let region = Arc::new(region);
    let theirs = region.clone();
    let handler = move |_: &crate::Message<'_>| {
        entered.send(()).unwrap();
        while theirs.fetch(0, Atomic::Load) != Ok(1u32) {
            std::thread::yield_now();
        }
        theirs.fetch(0, Atomic::Swap(2u32)).unwrap();
    };
    target.worker.set_handler(1, handler).unwrap();
    std::thread::scope(|threads| {
        threads.spawn(|| target.worker.wait_until(|| region.fetch(0, Atomic::Load) == Ok(2u32)));
        std::thread::sleep(std::time::Duration::from_millis(30));
        endpoint.send(1, b"", b"").unwrap();
        has_entered.recv().unwrap();
        assert_eq!(endpoint.fetch(&key, 0, Atomic::Swap(1u32)), Ok(0));
    });
}
