//! Matching, probing, cancelling and truncating tagged messages.

use super::buffers::{Shape, data};
use super::duo::{CHOICES, Duo, EXACT, LONG, RENDEZVOUS, ZERO_COPY};
use super::fixture::{Pair, Setup, contents};
use super::protocols::{HINTS, TIMINGS};
use crate::protocol::SMALL;
use crate::{Error, Received, Scope};

pub fn a_message_goes_to_the_oldest_receive_whose_mask_lets_it_in(setup: Setup) {
    let duo = Duo::new(setup, None);
    let mut receives =
        [(0x1f, 0xf0), (0x21, EXACT), (0xf1, 0x0f), (7, 0)].map(|(tag, mask)| duo.receive(tag, mask, 8));
    let _sends = [0x21, 0x21, 0x33, 0x12].map(|tag| duo.send(tag, &[tag as u8]));
    for (receive, tag) in receives.iter_mut().zip([0x12, 0x21, 0x21, 0x33]) {
        duo.expect(receive, tag, &[tag as u8]);
    }
}

pub fn a_receive_takes_the_oldest_message_that_its_mask_lets_in(setup: Setup) {
    let duo = Duo::new(setup, None);
    let _sends =
        [(0x11, b"a"), (0x22, b"b"), (0x21, b"c"), (0x22, b"d")].map(|(tag, bytes)| duo.send(tag, bytes));
    duo.catch_up(&duo.forth);
    for (tag, mask, found, bytes) in
        [(0x2f, 0xf0, 0x22, b"b"), (0x22, EXACT, 0x22, b"d"), (9, 0, 0x11, b"a"), (1, 1, 0x21, b"c")]
    {
        duo.expect(&mut duo.receive(tag, mask, 8), found, bytes);
    }
}

pub fn small_messages_that_wait_can_be_taken_in_any_order(setup: Setup) {
    let lengths = || (0..=SMALL).map(|len| (len as u64, len));
    for taken_in_order in [0, 40, SMALL + 1] {
        let duo = Duo::new(setup, None);
        duo.catch_up(&duo.forth);
        let mut sends = Vec::from_iter(lengths().map(|(tag, len)| duo.send(tag, data(len, len))));
        duo.linger();
        let (first, rest) = (lengths().take(taken_in_order), Vec::from_iter(lengths().skip(taken_in_order)));
        for (tag, len) in first.chain(rest.into_iter().rev()) {
            duo.expect(&mut duo.receive(tag, EXACT, len), tag, data(len, len));
        }
        sends.iter_mut().for_each(|send| duo.succeed(send));
        duo.assert_tidy();
    }
}

pub fn each_senders_messages_keep_their_order_across_protocols(setup: Setup) {
    let duo = Duo::new(setup, None);
    let endpoints = [duo.forth.clone(), duo.sender.connect(&duo.receiver), duo.sender.connect(&duo.receiver)];
    let message = |sender: u64, i: usize| data(sender as usize * 100 + i, [LONG, 3, 20_000, 0, 2000][i % 5]);
    let start = |(i, sender): (usize, u64)| {
        let (endpoint, source) =
            (&endpoints[sender as usize], duo.source(Shape::ALL[i % 4], message(sender, i)));
        source.send(|source| match i % 7 {
            0 => endpoint.send_tagged_sync(sender, source),
            _ => endpoint.send_tagged(sender, source).hint(HINTS[i % 3]),
        })
    };
    let mut sends = Vec::from_iter((0..30).flat_map(|i| [0, 1, 2].map(|sender| (i, sender))).map(start));
    let mut counts = [0; 3];
    for _ in 0..sends.len() / 6 {
        for mut receive in [(); 6].map(|()| duo.receive(0, 0, LONG)) {
            let sender = duo.finish(&mut receive).unwrap().tag;
            duo.expect(&mut receive, sender, message(sender, counts[sender as usize]));
            counts[sender as usize] += 1;
        }
    }
    sends.iter_mut().for_each(|send| duo.succeed(send));
}

pub fn a_probe_leaves_a_message_and_a_claim_hides_it(setup: Setup) {
    for duo in CHOICES.map(|choice| Duo::new(setup, choice)) {
        let worker = &duo.receiver.worker;
        assert_eq!(worker.probe(0, 0), Ok(None));
        let mut sends = [duo.send(5, data(0, LONG)), duo.send(5, b"second")];
        assert_eq!([duo.spot(5), duo.spot(5)], [Received { tag: 5, len: LONG }; 2]);
        let parcel = worker.claim(4, 4).unwrap().unwrap();
        assert_eq!((parcel.tag(), parcel.size()), (5, LONG));
        duo.expect(&mut duo.receive(5, EXACT, LONG), 5, b"second");
        assert!(worker.claim(0, 0).unwrap().is_none());
        assert!(duo.while_sender_polls(|| parcel.into_vec()).unwrap() == data(0, LONG));
        sends.iter_mut().for_each(|send| duo.succeed(send));
        duo.assert_tidy();
    }
}

pub fn dropping_a_parcel_drops_the_message_and_frees_its_sender(setup: Setup) {
    for duo in CHOICES.map(|choice| Duo::new(setup, choice)) {
        for mut send in
            [8, LONG].into_iter().flat_map(|len| [duo.send(1, data(0, len)), duo.send_sync(1, data(0, len))])
        {
            drop(duo.until(|| duo.receiver.worker.claim(1, EXACT).unwrap()));
            duo.succeed(&mut send);
        }
        duo.catch_up(&duo.forth);
        duo.assert_tidy();
    }
}

pub fn a_synchronous_send_is_not_complete_before_its_receive(setup: Setup) {
    for duo in CHOICES.map(|choice| Duo::new(setup, choice)) {
        for bytes in [0, 8, LONG].map(|len| data(0, len)) {
            let mut send = duo.send_sync(1, bytes);
            duo.catch_up(&duo.forth);
            let parcel = duo.receiver.worker.claim(1, EXACT).unwrap().unwrap();
            duo.linger();
            assert!(send.is_pending(), "{:?}", duo.choice);
            duo.expect(&mut duo.sink(Shape::Contiguous, LONG).receive(|sink| parcel.receive(sink)), 1, bytes);
            duo.succeed(&mut send);
        }
    }
}

pub fn a_cancelled_receive_leaves_the_message_to_the_next(setup: Setup) {
    let duo = Duo::new(setup, None);
    let [mut first, mut second] = [(); 2].map(|()| duo.receive(1, EXACT, 8));
    first.cancel();
    first.cancel();
    let _send = duo.send(1, b"message");
    duo.expect(&mut second, 1, b"message");
    second.cancel();
    assert_eq!((first.outcome(), second.outcome().unwrap().is_ok()), (Some(Err(Error::Cancelled)), true));
    assert!(first.holds(b""));
}

pub fn a_send_that_waits_for_credit_can_be_cancelled(setup: Setup) {
    let duo = Duo::new(setup, ZERO_COPY);
    // The first overdraws the window, and is too long to earn it back at once.
    let [mut first, mut second, mut third] =
        [(1, 8 << 20), (2, 8), (3, 8)].map(|(tag, len)| duo.send(tag, data(0, len)));
    second.cancel();
    assert_eq!(second.outcome(), Some(Err(Error::Cancelled)));
    duo.expect(&mut duo.receive(0, 0, 8 << 20), 1, data(0, 8 << 20));
    duo.expect(&mut duo.receive(0, 0, 8), 3, data(0, 8));
    [&mut first, &mut third].into_iter().for_each(|send| duo.succeed(send));
    duo.assert_tidy();
}

pub fn an_unmatched_offer_or_synchronous_send_can_be_cancelled(setup: Setup) {
    for duo in CHOICES.map(|choice| Duo::new(setup, choice)) {
        for (len, has_arrived) in [(8, false), (8, true), (LONG, false), (LONG, true)] {
            let send = if RENDEZVOUS.contains(&duo.choice) { Duo::send } else { Duo::send_sync };
            let [mut kept, mut cancelled] = [send(&duo, 1, b"kept"), send(&duo, 1, data(0, len))];
            if has_arrived {
                duo.catch_up(&duo.forth);
            }
            cancelled.cancel();
            assert_eq!(duo.finish(&mut cancelled), Err(Error::Cancelled), "{:?}", duo.choice);
            duo.expect(&mut duo.receive(1, EXACT, LONG), 1, b"kept");
            duo.succeed(&mut kept);
            assert_eq!(duo.receiver.worker.probe(0, 0), Ok(None));
        }
        duo.catch_up(&duo.forth);
        duo.assert_tidy();
    }
}

pub fn both_ends_agree_on_who_won_a_race_between_cancel_and_match(setup: Setup) {
    for duo in CHOICES.map(|choice| Duo::new(setup, choice)) {
        let mut winners = [0, 0];
        for (cancel_at, match_at) in (0..16).flat_map(|at| [(at, 6), (0, at * at)]) {
            let bytes = data(cancel_at, [8, 70_000][(cancel_at + match_at) % 2]);
            let (mut send, mut receive) = (duo.send_sync(1, bytes), None);
            for step in 0..=cancel_at.max(match_at) {
                (step == cancel_at).then(|| send.cancel());
                receive = receive.or_else(|| (step == match_at).then(|| duo.receive(1, EXACT, bytes.len())));
                duo.step();
            }
            let (sent, mut receive) = (duo.finish(&mut send), receive.unwrap());
            winners[usize::from(sent.is_ok())] += 1;
            if sent.is_ok() {
                duo.expect(&mut receive, 1, bytes);
                continue;
            }
            duo.catch_up(&duo.forth);
            receive.cancel();
            assert_eq!((sent, duo.finish(&mut receive)), (Err(Error::Cancelled), Err(Error::Cancelled)));
            assert!(receive.holds(b""));
        }
        assert!(!winners.contains(&0), "{winners:?} with {:?}", duo.choice);
        duo.assert_tidy();
    }
}

pub fn a_message_that_does_not_fit_touches_nothing_and_frees_its_sender(setup: Setup) {
    for duo in CHOICES.map(|choice| Duo::new(setup, choice)) {
        let cases = TIMINGS.into_iter().flat_map(|timing| [1, 5000, LONG].map(|len| (timing, len)));
        for ((timing, len), shape) in cases.zip(Shape::ALL.into_iter().cycle()) {
            for send in [Duo::send, Duo::send_sync] {
                let receive = || {
                    duo.sink(shape, len - 1)
                        .receive(|sink| duo.receiver.worker.receive_tagged(7, EXACT, sink))
                };
                let (mut send, mut receive) = timing.start(&duo, 7, || send(&duo, 7, data(0, len)), receive);
                assert_eq!(
                    duo.finish(&mut receive),
                    Err(Error::Truncated { tag: 7, len, capacity: len - 1 })
                );
                duo.succeed(&mut send);
                assert!(receive.holds(b""));
            }
        }
        duo.catch_up(&duo.forth);
        duo.assert_tidy();
    }
}

pub fn closing_by_force_at_any_stage_ends_every_request(setup: Setup) {
    for choice in CHOICES {
        for (turn, steps) in [0, 1, 2, 3, 5, 12, 30, 60].into_iter().enumerate() {
            let (duo, bytes) = (Duo::new(setup, choice), data(steps, LONG));
            let early = duo.receive(1, EXACT, LONG);
            let mut sends = [duo.send(1, bytes), duo.send_sync(2, bytes), duo.send(3, bytes)];
            (0..steps).for_each(|_| duo.step());
            let middle = duo.receive(2, EXACT, LONG);
            [&duo.forth, &duo.back][turn % 2].clone().close_by_force();
            for send in &mut sends {
                _ = duo.finish(send);
                send.reuse();
            }
            duo.until(|| duo.back.status().err());
            for mut receive in [early, middle, duo.receive(3, EXACT, LONG)] {
                receive.cancel();
                let is_whole = duo.finish(&mut receive).is_ok();
                assert!(
                    if is_whole { receive.holds(bytes) } else { receive.has_its_guards() },
                    "{choice:?}, {steps}"
                );
            }
            duo.assert_tidy();
        }
    }
}

pub fn a_fence_puts_data_before_a_tagged_message_and_a_stream(setup: Setup) {
    let Pair { endpoint, key, origin, target, region, .. } = &Pair::new(setup, LONG);
    let back = if matches!(setup, Setup::Itself(_)) { endpoint.clone() } else { target.connect(origin) };
    for round in 0..12 {
        let arrived = Scope::run(|scope| {
            scope.put(endpoint, key, 0, data(round, LONG))?;
            origin.worker.fence();
            if round % 2 == 0 {
                scope.start(endpoint.send_tagged(1, b"!"));
                target.worker.receive_tagged(1, EXACT, &mut [0]).wait()?;
            } else {
                scope.start(endpoint.send_stream(b"!"));
                back.receive_stream(&mut [0]).wait()?;
            }
            Ok(contents(region, 0, LONG))
        });
        assert!(arrived.unwrap() == data(round, LONG), "round {round}");
    }
}
