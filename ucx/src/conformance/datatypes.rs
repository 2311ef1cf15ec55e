//! Contiguous, registered, scattered and packed data, and packers and unpackers that go wrong.

use super::buffers::{Shape, data};
use super::duo::{CHOICES, COPY, Duo, EXACT, LONG, PIPELINED, ZERO_COPY};
use super::fixture::Setup;
use super::protocols::TIMINGS;
use crate::{Error, Pack, Result, Sink, Source, Unpack};

/// Round the stage of a packer, and past a whole round of pieces.
const LENS: [usize; 7] = [0, 1, 310, 9000, 65_536, 65_537, 140_000];

fn pairings() -> impl Iterator<Item = (Shape, Shape, usize)> {
    Shape::ALL
        .into_iter()
        .flat_map(|from| Shape::ALL.into_iter().flat_map(move |to| LENS.map(|len| (from, to, len))))
}

pub fn a_tagged_message_goes_from_any_datatype_to_any_other(setup: Setup) {
    for (turn, duo) in CHOICES.map(|choice| Duo::new(setup, choice)).iter().enumerate() {
        for ((from, to, len), timing) in pairings().zip(TIMINGS.into_iter().cycle().skip(turn)) {
            let send = || duo.source(from, data(len, len)).send(|source| duo.forth.send_tagged(1, source));
            let receive =
                || duo.sink(to, len + 9).receive(|sink| duo.receiver.worker.receive_tagged(1, EXACT, sink));
            let (mut send, mut receive) = timing.start(duo, 1, send, receive);
            duo.succeed(&mut send);
            send.reuse();
            duo.expect(&mut receive, 1, data(len, len));
        }
        duo.assert_tidy();
    }
}

pub fn a_stream_goes_from_any_datatype_to_any_other(setup: Setup) {
    for duo in [COPY, ZERO_COPY].map(|choice| Duo::new(setup, choice)) {
        for (from, to, len) in pairings() {
            let mut send = duo.source(from, data(len, len)).send(|source| duo.forth.send_stream(source));
            let mut receive = duo.sink(to, len).receive(|sink| duo.back.receive_stream_exact(sink));
            assert_eq!((duo.finish(&mut send), duo.finish(&mut receive)), (Ok(()), Ok(len)));
            assert!(receive.holds(data(len, len)), "{len} bytes from {from:?} to {to:?}");
        }
    }
}

pub fn an_active_message_goes_from_any_datatype_to_any_other(setup: Setup) {
    for duo in [COPY, ZERO_COPY, PIPELINED].map(|choice| Duo::new(setup, choice)) {
        let (handled, letters) = std::sync::mpsc::channel();
        let handler = move |message: &crate::Message<'_>| {
            handled.send(message.take_payload().ok_or_else(|| message.payload().unwrap().to_vec())).unwrap()
        };
        duo.receiver.worker.set_handler(1, handler).unwrap();
        for (from, to, len) in
            pairings().filter(|&(_, to, _)| to == Shape::Contiguous || duo.choice == PIPELINED)
        {
            let bytes = data(len, len);
            let mut send = duo.source(from, bytes).send(|source| duo.forth.send_active(1, b"head", source));
            match duo.until(|| letters.try_recv().ok()) {
                Ok(parcel) => {
                    duo.expect(&mut duo.sink(to, len).receive(|sink| parcel.receive(sink)), 0, bytes)
                }
                Err(payload) => assert!(payload == bytes, "{len} bytes from {from:?}"),
            }
            duo.succeed(&mut send);
        }
    }
}

/// Packs or unpacks a long message well up to an offset, and then does something else.
struct Faulty<F>(usize, F);

/// A panic that prints nothing.
fn panic_quietly<T>() -> T {
    std::panic::resume_unwind(Box::new("on purpose"))
}

impl Pack for Faulty<fn() -> usize> {
    fn size(&self) -> usize {
        LONG
    }

    fn pack(&mut self, offset: usize, into: &mut [u8]) -> usize {
        if offset < self.0 { into.len() } else { self.1() }
    }
}

impl Unpack for Faulty<fn() -> Result<()>> {
    fn capacity(&self) -> usize {
        LONG
    }

    fn unpack(&mut self, offset: usize, _: &[u8]) -> Result<()> {
        if offset < self.0 { Ok(()) } else { std::mem::replace(&mut self.1, || unreachable!())() }
    }
}

pub fn an_unpacker_that_fails_or_panics_fails_only_its_own_receive(setup: Setup) {
    let refuse: fn() -> Result<()> = || Err(Error::Refused);
    let faults = [
        (0, refuse, Error::Refused),
        (100_000, panic_quietly, Error::Invalid("Unpack::unpack panicked".into())),
    ];
    for duo in CHOICES.map(|choice| Duo::new(setup, choice)) {
        for timing in TIMINGS {
            for (offset, fault, error) in faults.clone() {
                let receive =
                    duo.receiver.worker.receive_tagged(1, EXACT, Sink::unpacked(Faulty(offset, fault)));
                // SAFETY: the sink borrows nothing.
                let (mut send, mut receive) =
                    timing.start(&duo, 1, || duo.send(1, data(0, LONG)), || unsafe { receive.start() });
                assert_eq!((duo.until(|| receive.check()), duo.finish(&mut send)), (Err(error), Ok(())));
            }
        }
        duo.catch_up(&duo.forth);
        duo.assert_tidy();
    }
}

pub fn a_packer_that_stops_lies_or_panics_fails_the_connection(setup: Setup) {
    let faults: [(usize, fn() -> usize); 3] = [(0, || 0), (100_000, || usize::MAX), (100_000, panic_quietly)];
    for choice in [COPY, ZERO_COPY, PIPELINED] {
        for (offset, fault) in faults {
            let duo = Duo::new(setup, choice);
            let mut receive = duo.receive(1, EXACT, LONG);
            // SAFETY: the source borrows nothing.
            let mut send = unsafe { duo.forth.send_tagged(1, Source::packed(Faulty(offset, fault))).start() };
            let outcome = duo.until(|| send.check());
            assert!(
                matches!(&outcome, Err(Error::PeerFailed(why)) if why.contains("Pack::pack")),
                "{outcome:?}"
            );
            duo.until(|| duo.back.status().err());
            receive.cancel();
            assert!(duo.finish(&mut receive).is_err() && receive.has_its_guards());
            duo.assert_tidy();
        }
    }
}
