//! Random programs of tagged messages on the simulated network, compared with a model of two vectors.

use fastrand::Rng;

use super::buffers::{Flight, Shape, data};
use super::duo::{CHOICES, Duo, EXACT, MARKER};
use super::fixture::within_time_limit;
use super::protocols::HINTS;
use super::seeded::conditions;
use crate::protocol::choice::{Case, Family, Protocol};
use crate::transport::simulated::Network;
use crate::{Endpoint, Error, Received};

struct Send {
    flight: Flight<()>,
    envelope: Received,
    can_be_withdrawn: bool,
    is_cancelled: bool,
}

struct Receive {
    flight: Flight<Received>,
    capacity: usize,
    /// The send that the model has matched it with.
    send: Option<usize>,
}

struct Program {
    duo: Duo,
    random: Rng,
    /// The second is a connection of its own, which has no order with the first.
    endpoints: [Endpoint; 2],
    sends: Vec<Send>,
    receives: Vec<Receive>,
    /// The model: a tag, a mask and an index for each receive that waits, and the same for each message.
    posted: Vec<(u64, u64, usize)>,
    unexpected: Vec<(u64, usize)>,
}

impl Program {
    fn len(&mut self) -> usize {
        let longest = self.random.choice([40, 2000, 40_000]).unwrap();
        self.random.usize(..=longest)
    }

    /// No mask lets a marker in.
    fn pattern(&mut self) -> (u64, u64) {
        (self.random.u64(..8), MARKER | self.random.choice([EXACT, EXACT, 0, 1, 6]).unwrap())
    }

    fn oldest_unexpected(&self, tag: u64, mask: u64) -> Option<usize> {
        self.unexpected.iter().position(|(sent, _)| (sent ^ tag) & mask == 0)
    }

    /// Matching does not depend on timing, but probes, cancels and other senders do.
    fn catch_up(&self) {
        self.duo.catch_up(&self.endpoints[0]);
    }

    fn send(&mut self) {
        let (index, len, tag) = (self.sends.len(), self.len(), self.random.u64(..8));
        let (shape, hint) = (self.random.choice(Shape::ALL).unwrap(), self.random.choice(HINTS).unwrap());
        let (endpoint, synchronous) = (&self.endpoints[0], self.random.u8(..4) == 0);
        let protocol =
            endpoint.protocol_for(Case { family: Family::Tagged, hint, layout: shape.layout() }, len);
        let flight = self.duo.source(shape, data(index, len)).send(|source| match synchronous {
            true => endpoint.send_tagged_sync(tag, source).hint(hint),
            false => endpoint.send_tagged(tag, source).hint(hint),
        });
        let can_be_withdrawn = synchronous || matches!(protocol, Protocol::Rendezvous(_));
        self.sends.push(Send {
            flight,
            envelope: Received { tag, len },
            can_be_withdrawn,
            is_cancelled: false,
        });
        match self.posted.iter().position(|(wanted, mask, _)| (wanted ^ tag) & mask == 0) {
            Some(at) => self.receives[self.posted.remove(at).2].send = Some(index),
            None => self.unexpected.push((tag, index)),
        }
    }

    fn receive(&mut self, (tag, mask): (u64, u64)) {
        let capacity = if self.random.u8(..5) == 0 { self.len() } else { 40_000 };
        let sink = self.duo.sink(self.random.choice(Shape::ALL).unwrap(), capacity);
        let flight = sink.receive(|sink| self.duo.receiver.worker.receive_tagged(tag, mask, sink));
        let send = self.oldest_unexpected(tag, mask).map(|at| self.unexpected.remove(at).1);
        self.posted.extend(send.is_none().then_some((tag, mask, self.receives.len())));
        self.receives.push(Receive { flight, capacity, send });
    }

    fn probe_and_claim(&mut self, (tag, mask): (u64, u64)) {
        self.catch_up();
        let (worker, at) = (&self.duo.receiver.worker, self.oldest_unexpected(tag, mask));
        assert_eq!(worker.probe(tag, mask), Ok(at.map(|at| self.sends[self.unexpected[at].1].envelope)));
        let Some(at) = at.filter(|_| self.random.bool()) else { return };
        let (parcel, send) = (worker.claim(tag, mask).unwrap().unwrap(), Some(self.unexpected.remove(at).1));
        if self.random.bool() {
            let capacity = parcel.size();
            let flight = self.duo.sink(Shape::Contiguous, capacity).receive(|sink| parcel.receive(sink));
            self.receives.push(Receive { flight, capacity, send });
        }
    }

    fn cancel_receive(&mut self) {
        self.catch_up();
        let Some(index) = self.random.choice(0..self.receives.len()) else { return };
        self.receives[index].flight.cancel();
        self.posted.retain(|&(_, _, other)| other != index);
    }

    fn cancel_send(&mut self) {
        self.catch_up();
        let Some(index) = self.random.choice(0..self.sends.len()) else { return };
        let send = &mut self.sends[index];
        send.flight.cancel();
        if send.can_be_withdrawn && self.unexpected.extract_if(.., |(_, other)| *other == index).count() > 0 {
            send.is_cancelled = true;
            assert_eq!(self.duo.finish(&mut send.flight), Err(Error::Cancelled));
        }
    }

    fn step(&mut self) {
        let pattern = self.pattern();
        match self.random.u8(..20) {
            0..9 => self.send(),
            9..16 => self.receive(pattern),
            16 => self.probe_and_claim(pattern),
            17 => self.cancel_receive(),
            18 => self.cancel_send(),
            _ => {
                self.catch_up();
                self.endpoints.reverse();
            }
        }
        (0..self.random.usize(..4)).for_each(|_| self.duo.step());
    }

    /// After a cut, a failure may stand in for any outcome, and a receive may be left without its message.
    fn check(mut self, is_cut: bool) {
        let is_excused =
            |error: Option<&Error>| is_cut && matches!(error, Some(Error::PeerFailed(_) | Error::Cancelled));
        for Send { flight, is_cancelled, .. } in &mut self.sends {
            let (outcome, expected) = (self.duo.finish(flight), is_cancelled.then_some(Error::Cancelled));
            assert!(
                outcome.as_ref().err() == expected.as_ref() || is_excused(outcome.as_ref().err()),
                "{outcome:?}"
            );
        }
        self.duo.linger();
        for Receive { flight, capacity, send } in &mut self.receives {
            (is_cut || send.is_none()).then(|| flight.cancel());
            let (expected, bytes) = match send.map(|index| (index, self.sends[index].envelope)) {
                None => (Err(Error::Cancelled), &[][..]),
                Some((index, envelope)) if envelope.len <= *capacity => {
                    (Ok(envelope), data(index, envelope.len))
                }
                Some((_, Received { tag, len })) => {
                    (Err(Error::Truncated { tag, len, capacity: *capacity }), &[][..])
                }
            };
            match self.duo.finish(flight) {
                Err(error) if is_excused(Some(&error)) => assert!(flight.has_its_guards()),
                outcome => assert_eq!((outcome, flight.holds(bytes)), (expected, true)),
            }
        }
        self.duo.assert_tidy();
    }
}

fn run_program(seed: u64, is_cut: bool) {
    // Shown if it fails.
    println!("seed {seed}");
    let mut random = Rng::with_seed(seed);
    let network = Network::new(seed, conditions(&mut random));
    let duo = Duo::on(&network, CHOICES.get(random.usize(..10)).copied().flatten());
    let endpoints = [duo.forth.clone(), duo.sender.connect(&duo.receiver)];
    let (sends, receives, posted, unexpected) = Default::default();
    let mut program = Program { duo, random, endpoints, sends, receives, posted, unexpected };
    program.duo.catch_up(&program.endpoints[1]);
    (0..80).for_each(|_| program.step());
    if is_cut {
        network.disconnect(0);
    }
    (0..program.unexpected.len()).for_each(|_| program.receive((0, MARKER)));
    program.check(is_cut);
    assert_eq!(network.registrations().1, 0);
}

#[test]
fn random_programs_match_as_the_model_does() {
    within_time_limit(|| (0..200).for_each(|seed| run_program(seed, false)));
}

#[test]
fn a_cut_ends_every_request_and_changes_no_match() {
    within_time_limit(|| (200..400).for_each(|seed| run_program(seed, true)));
}
