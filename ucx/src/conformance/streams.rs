//! The stream of bytes on a connection.

use fastrand::Rng;

use super::buffers::{Flight, Shape, data};
use super::duo::{COPY, Duo, LONG, SHORT, WINDOW, ZERO_COPY};
use super::fixture::Setup;
use super::seeded::CALM;
use crate::Error;
use crate::transport::simulated::Network;

fn write(duo: &Duo, bytes: &[u8]) -> Flight<()> {
    duo.source(Shape::Contiguous, bytes).send(|source| duo.forth.send_stream(source))
}

fn read(duo: &Duo, len: usize) -> Flight<usize> {
    duo.sink(Shape::Contiguous, len).receive(|sink| duo.back.receive_stream(sink))
}

fn read_exact(duo: &Duo, len: usize) -> Flight<usize> {
    duo.sink(Shape::Contiguous, len).receive(|sink| duo.back.receive_stream_exact(sink))
}

#[track_caller]
fn expect(duo: &Duo, mut read: Flight<usize>, bytes: &[u8]) {
    assert_eq!(duo.finish(&mut read), Ok(bytes.len()));
    assert!(read.holds(bytes));
}

fn wait_for_unread(duo: &Duo, len: usize) {
    duo.until(|| (duo.back.unread_in_stream() >= len).then_some(()));
}

pub fn a_stream_survives_any_cutting_and_cancelled_receives(setup: Setup) {
    for (seed, choice) in (0..).zip([None, SHORT, COPY, ZERO_COPY]) {
        let (duo, random) = (Duo::new(setup, choice), &mut Rng::with_seed(seed));
        let cut = |random: &mut Rng, left: usize| {
            let longest = random.choice([3, 500, 20_000, 200_000]).unwrap();
            (random.choice(Shape::ALL).unwrap(), random.usize(..=longest).min(left))
        };
        let (mut unsent, mut unread, mut sends) = (data(0, 2 << 20), data(0, 2 << 20), Vec::new());
        while !unsent.is_empty() {
            let (shape, len) = cut(random, unsent.len());
            sends.push(
                duo.source(shape, unsent.split_off(..len).unwrap())
                    .send(|source| duo.forth.send_stream(source)),
            );
        }
        while !unread.is_empty() {
            let ((shape, len), exact, cancels) =
                (cut(random, unread.len()), random.bool(), random.u8(..4) == 0);
            let mut read = duo.sink(shape, len).receive(|sink| match exact {
                true => duo.back.receive_stream_exact(sink),
                false => duo.back.receive_stream(sink),
            });
            (0..random.usize(..3)).for_each(|_| duo.step());
            cancels.then(|| read.cancel());
            let got = match duo.finish(&mut read) {
                Err(Error::Cancelled) if cancels => 0,
                outcome => outcome.unwrap(),
            };
            assert!(got == len || cancels || (got > 0 && !exact), "{got} of {len}");
            assert!(read.holds(unread.split_off(..got).unwrap()), "{choice:?}");
        }
        sends.iter_mut().for_each(|send| duo.succeed(send));
        duo.assert_tidy();
    }
}

pub fn an_exact_receive_waits_for_the_rest_and_a_partial_one_does_not(setup: Setup) {
    let duo = Duo::new(setup, None);
    duo.succeed(&mut write(&duo, b"abcde"));
    wait_for_unread(&duo, 5);
    expect(&duo, read(&duo, 2), b"ab");
    assert_eq!(duo.back.unread_in_stream(), 3);
    expect(&duo, read(&duo, 100), b"cde");
    let (mut exact, next) = (read_exact(&duo, 4), read(&duo, 100));
    duo.succeed(&mut write(&duo, b"fg"));
    duo.linger();
    assert_eq!((exact.is_pending(), duo.back.unread_in_stream()), (true, 0));
    duo.succeed(&mut write(&duo, b"hij"));
    expect(&duo, exact, b"fghi");
    expect(&duo, next, b"j");
}

pub fn a_writer_is_held_to_the_window_and_tagged_messages_go_on(setup: Setup) {
    for duo in [COPY, ZERO_COPY].map(|choice| Duo::new(setup, choice)) {
        let mut send = write(&duo, data(0, LONG));
        wait_for_unread(&duo, WINDOW);
        duo.catch_up(&duo.forth);
        duo.linger();
        assert_eq!((send.is_pending(), duo.back.unread_in_stream()), (true, WINDOW));
        expect(&duo, read_exact(&duo, LONG), data(0, LONG));
        duo.succeed(&mut send);
    }
}

pub fn cancelling_loses_no_byte_of_a_stream_and_adds_none(setup: Setup) {
    let duo = Duo::new(setup, None);
    let mut idle = read(&duo, 8);
    idle.cancel();
    assert_eq!(idle.outcome(), Some(Err(Error::Cancelled)));

    let [mut begun, mut waiting, mut last] =
        [data(0, LONG), b"never", b"end"].map(|bytes| write(&duo, bytes));
    wait_for_unread(&duo, WINDOW);
    begun.cancel();
    waiting.cancel();
    let half_filled = read_exact(&duo, LONG);
    half_filled.cancel();
    expect(&duo, half_filled, data(0, WINDOW));
    expect(&duo, read_exact(&duo, LONG - WINDOW + 3), &[data(WINDOW, LONG - WINDOW), b"end"].concat());
    let outcomes = [&mut begun, &mut waiting, &mut last].map(|send| duo.finish(send));
    assert_eq!(outcomes, [Ok(()), Err(Error::Cancelled), Ok(())]);
}

pub fn what_has_arrived_of_a_stream_outlasts_its_connection(setup: Setup) {
    let duo = Duo::new(setup, None);
    let mut send = write(&duo, data(0, LONG));
    wait_for_unread(&duo, WINDOW);
    duo.forth.clone().close_by_force();
    assert_eq!(send.outcome(), Some(Err(Error::Closed)));
    expect(&duo, read_exact(&duo, LONG), data(0, WINDOW));
    assert!(duo.finish(&mut read(&duo, 1)).is_err());
}

#[test]
fn an_empty_write_lets_no_later_one_take_the_credit_of_an_earlier_one() {
    let duo = Duo::on(&Network::new(0, CALM), ZERO_COPY);
    let _fills_the_link = duo.send(1, data(0, LONG));
    let (mut has_the_credit, _early, _empty) =
        (write(&duo, data(0, WINDOW)), write(&duo, b"early"), write(&duo, b""));
    has_the_credit.cancel();
    assert_eq!(has_the_credit.outcome(), Some(Err(Error::Cancelled)));
    let _late = write(&duo, data(0, WINDOW));
    expect(&duo, read_exact(&duo, 5 + WINDOW), &[b"early", data(0, WINDOW)].concat());
}

#[test]
fn an_empty_write_without_credit_does_no_harm() {
    let duo = Duo::new(Setup::Unmapped("shm"), None);
    duo.succeed(&mut write(&duo, data(0, WINDOW)));
    wait_for_unread(&duo, WINDOW);
    duo.succeed(&mut write(&duo, b""));
    duo.linger();
    assert_eq!(duo.back.status(), Ok(()));
}
