//! Arbitrary bytes from a caller or an answerer that does not know the secret, and at a listener.

use super::doorway::message;
use super::handshake::{self, Answerer, Caller};
use super::{Session, Station};
use crate::error::Result;
use crate::sys::random;

/// Takes one message as a socket's reader does.
fn take(input: &mut &[u8], limit: usize, missing: impl Fn(&[u8]) -> Result<usize>) -> Option<Vec<u8>> {
    let mut received = Vec::new();
    while let more @ 1.. = missing(&received).ok()? {
        assert!(received.len() + more <= limit);
        received.push(*input.split_off_first()?);
    }
    Some(received)
}

fn caller() -> Caller {
    Caller::new(random(), random(), Session(0), random())
}

pub fn run(input: &[u8]) {
    let (mut rest, mut caller) = (input, caller());
    while let Some(message) = take(&mut rest, 260, handshake::missing) {
        assert!(Answerer::new().0.receive(random::<Station>(), random(), &message).is_err());
        assert_ne!(caller.receive(&message), Ok(None));
    }

    _ = (message::parse_padded_hello(input), message::parse_client_id(input));
    for limit in [message::MAX_HELLO, message::MAX_ANSWER] {
        let Some(whole) = take(&mut &*input, limit + 8, |bytes| message::missing(bytes, limit)) else {
            continue;
        };
        if let Ok(session) = message::parse_hello(&whole) {
            assert_eq!(message::parse_hello(&message::hello(session)), Ok(session));
        }
        if let Ok(Some(address)) = message::parse_answer(&whole) {
            assert_eq!(message::parse_answer(&message::admission(&address)), Ok(Some(address)));
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let greeting = Answerer::new().1;
    let hello = caller().receive(&greeting).unwrap().unwrap();
    vec![[greeting, hello].concat(), message::hello(7), message::admission(b"there"), message::rejection()]
}
