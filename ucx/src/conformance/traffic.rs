//! What each protocol puts on the simulated network, and what it registers there.

use super::buffers::{Shape, data};
use super::duo::{CHOICES, COPY, Choice, Duo, EAGER, EXACT, LONG, READ, RENDEZVOUS, SHORT, WRITE};
use super::fixture::OFFLOAD_ALL;
use super::seeded::CALM;
use crate::Error;
use crate::protocol::frame::{self, ParcelHead};
use crate::transport::Offloads;
use crate::transport::simulated::{Conditions, Network};

fn network_and_duo(offloads: Offloads, choice: Choice) -> (Network, Duo) {
    let network = Network::new(0, Conditions { offloads, max_frame: 4096, max_delay: 4, ..CALM });
    let duo = Duo::on(&network, choice);
    (network, duo)
}

/// Moves a long message, and returns how many registrations that took.
fn transfer(network: &Network, duo: &Duo, from: Shape, to: Shape) -> usize {
    let (source, sink) = (duo.source(from, data(0, LONG)), duo.sink(to, LONG));
    let (before, left_before) = network.registrations();
    let mut send = source.send(|source| duo.forth.send_tagged(1, source));
    let mut receive = sink.receive(|sink| duo.receiver.worker.receive_tagged(1, EXACT, sink));
    duo.expect(&mut receive, 1, data(0, LONG));
    duo.succeed(&mut send);
    let (after, left) = network.registrations();
    assert_eq!(left, left_before, "a loan is left over");
    after - before
}

#[test]
fn only_a_read_or_a_write_is_offloaded_and_registers_the_buffer_that_it_reaches() {
    for choice in EAGER.into_iter().chain(RENDEZVOUS) {
        for (from, to) in Shape::ALL.into_iter().flat_map(|from| Shape::ALL.map(|to| (from, to))) {
            let (network, duo) = network_and_duo(OFFLOAD_ALL, choice);
            let is_whole = |shape| matches!(shape, Shape::Contiguous | Shape::Registered);
            let is_offloaded = matches!(choice, READ | WRITE) && is_whole(from) && is_whole(to);
            let lends = match choice {
                READ => from == Shape::Contiguous,
                WRITE => is_offloaded && to == Shape::Contiguous,
                _ => false,
            };
            // Each lane registers by itself.
            let expected = (2 * usize::from(lends), if is_offloaded { LONG } else { 0 });
            let registered = transfer(&network, &duo, from, to);
            assert_eq!((registered, network.bytes_offloaded()), expected, "{choice:?}, {from:?} to {to:?}");
        }
    }
}

#[test]
fn a_short_message_has_a_frame_of_its_own_kind() {
    for (choice, kind) in [(SHORT, frame::TAGGED), (COPY, frame::PARCEL)] {
        let (network, duo) = network_and_duo(Offloads::default(), choice);
        duo.succeed(&mut duo.send(1, b"short"));
        assert_eq!(network.recent_frames().pop().unwrap()[0], kind);
    }
}

/// The two lanes pose as different transports, and the second is half as fast.
#[test]
fn a_rendezvous_is_split_over_transports_by_speed_and_an_eager_message_is_not() {
    for offloads in [OFFLOAD_ALL, Offloads::default()] {
        for choice in CHOICES {
            let (network, duo) = network_and_duo(offloads, choice);
            transfer(&network, &duo, Shape::Contiguous, Shape::Contiguous);
            let percent = [0, 1].map(|lane| (100 * network.bytes_carried(lane) + LONG / 2) / LONG);
            match EAGER.contains(&choice) {
                true => assert_eq!(percent, [100, 0]),
                false => assert!(matches!(percent, [66..=68, 33..=34]), "{percent:?} with {choice:?}"),
            }
        }
    }
}

#[test]
fn a_cut_at_any_stage_of_a_rendezvous_ends_both_sides_and_every_loan() {
    for (choice, offloads) in
        RENDEZVOUS.into_iter().flat_map(|choice| [(choice, OFFLOAD_ALL), (choice, Offloads::default())])
    {
        let has_arrived = |steps: u8| {
            let ((network, duo), bytes) = (network_and_duo(offloads, choice), data(0, 30_000));
            let (mut receive, mut send) = (duo.receive(1, EXACT, bytes.len()), duo.send(1, bytes));
            (0..steps).for_each(|_| duo.step());
            network.disconnect(steps % 2);
            let sent = duo.finish(&mut send);
            duo.until(|| duo.back.status().err());
            receive.cancel();
            let received = duo.finish(&mut receive);
            assert!(matches!(sent, Ok(()) | Err(Error::PeerFailed(_))), "{sent:?}");
            assert!(if received.is_ok() { receive.holds(bytes) } else { receive.has_its_guards() });
            assert_eq!(network.registrations().1, 0);
            duo.assert_tidy();
            received.is_ok()
        };
        assert!((2..30).filter(|&steps| has_arrived(steps)).count() > 0 && !has_arrived(0));
    }
}

#[test]
fn a_source_is_lent_only_for_reading_and_only_until_it_has_been_received() {
    for offloads in [OFFLOAD_ALL, Offloads::default()] {
        let ((network, duo), bytes) = (network_and_duo(offloads, READ), data(0, 64));
        let mut send = duo.send(1, bytes);
        let offer = network.recent_frames().pop().unwrap();
        let key = duo.receiver.context.unpack_key(&offer[1 + size_of::<ParcelHead>() + 8..]).unwrap();
        let mut copy = [0; 64];
        duo.while_sender_polls(|| {
            assert_eq!(duo.back.put(&key, 0, &copy).and_then(|()| duo.back.flush()), Err(Error::Refused));
            assert_eq!((duo.back.get(&key, 0, &mut copy), &copy[..]), (Ok(()), bytes));
        });
        duo.expect(&mut duo.receive(1, EXACT, 64), 1, bytes);
        duo.succeed(&mut send);
        assert!(send.holds(bytes));
        assert_eq!(duo.while_sender_polls(|| duo.back.get(&key, 0, &mut copy)), Err(Error::Refused));
    }
}
