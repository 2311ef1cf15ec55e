//! Workers in each thread mode.

use super::connections::{ANYWHERE, APART, EXACT, LONG, RENDEZVOUS, on, read};
use super::fixture::{Setup, World, pattern};
use crate::{Endpoint, Scope, ThreadMode, Worker};

/// One connection, with a tag of its own.
struct Channel {
    tag: u64,
    from: Endpoint,
    to: Endpoint,
    receiver: Worker,
}

fn channels(setup: Setup, mode: ThreadMode, count: u64) -> Vec<Channel> {
    let (mut a, mut b) = World::new(setup, &[RENDEZVOUS]).sides();
    let is_one_worker = matches!(setup, Setup::Itself(_));
    a.worker = a.context.worker_with(mode).unwrap();
    b.worker = if is_one_worker { a.worker.clone() } else { b.context.worker_with(mode).unwrap() };
    let channel = |tag| {
        // Every other one runs backwards, so that each worker both sends and receives.
        let (sender, receiver) = if tag % 2 == 0 { (&a, &b) } else { (&b, &a) };
        receiver.worker.set_crowded(true);
        let from = sender.connect(receiver);
        let to = if is_one_worker { from.clone() } else { receiver.connect(sender) };
        Channel { tag, from, to, receiver: receiver.worker.clone() }
    };
    (0..count).map(channel).collect()
}

impl Channel {
    fn message(&self, round: usize) -> Vec<u8> {
        pattern(round << 8 | self.tag as usize, [8, 3000, LONG][round % 3])
    }

    fn send(&self, round: usize) {
        let message = self.message(round);
        self.from.send_tagged(self.tag, &message).wait().unwrap();
        self.from.send_stream(&message).wait().unwrap();
    }

    fn receive(&self, round: usize) {
        let (message, mut buffer) = (self.message(round), vec![0; LONG]);
        let received = self.receiver.receive_tagged(self.tag, EXACT, &mut buffer).wait().unwrap();
        assert!(buffer[..received.len] == message && read(&self.to, message.len()).unwrap() == message);
    }

    fn send_and_receive(&self, round: usize) {
        let message = self.message(round);
        Scope::run(|scope| {
            scope.start(self.from.send_tagged(self.tag, &message));
            scope.start(self.from.send_stream(&message));
            self.receive(round);
            Ok(())
        })
        .unwrap();
    }
}

fn use_at_once(setup: Setup, mode: ThreadMode, rounds: usize) {
    let channels = channels(setup, mode, 3);
    std::thread::scope(|threads| {
        for channel in &channels {
            threads.spawn(move || (0..rounds).for_each(|round| channel.send(round)));
            threads.spawn(move || (0..rounds).for_each(|round| channel.receive(round)));
        }
    });
}

#[test]
fn a_single_threaded_worker_loses_nothing() {
    on(ANYWHERE, |setup| {
        let channel = &channels(setup, ThreadMode::Single, 1)[0];
        (0..15).for_each(|round| channel.send_and_receive(round));
    });
}

#[test]
fn a_serialized_worker_is_handed_from_thread_to_thread() {
    on(ANYWHERE, |setup| {
        let channel = &channels(setup, ThreadMode::Serialized, 1)[0];
        for round in 0..12 {
            let take_over = || {
                // Enough calls for the lock to become this thread's own.
                (0..5000).for_each(|_| channel.from.status().and(channel.to.status()).unwrap());
                channel.send_and_receive(round);
            };
            match round % 3 {
                0 => take_over(),
                _ => std::thread::scope(|threads| _ = threads.spawn(take_over)),
            }
        }
    });
}

#[test]
fn threads_that_each_block_in_a_multi_threaded_worker_lose_nothing() {
    on(ANYWHERE, |setup| use_at_once(setup, ThreadMode::Multi, 90));
}

#[test]
fn a_worker_of_another_mode_is_safe_in_several_threads_all_the_same() {
    on(APART, |setup| use_at_once(setup, ThreadMode::Single, 15));
    on(APART, |setup| use_at_once(setup, ThreadMode::Serialized, 15));
}
