//! What a client and a listener say to each other. No I/O.
//!
//! ```text
//! client                                        server
//!        ---- hello: session ----------------->
//!        <--- admission: address, or rejection
//! ```

use crate::error::{Error, Result};
use crate::record::{Reader, Writer};

pub const MAX_ADDRESS: usize = 64 << 10;
/// Limits on records, with room for the fields of later releases.
pub const MAX_HELLO: usize = 1 << 10;
pub const MAX_ANSWER: usize = MAX_ADDRESS + MAX_HELLO;

const MAGIC: [u8; 4] = *b"CULD";
/// The magic, then the length of the record in four bytes.
const PREFIX_LEN: usize = 8;

/// The longest message.
#[cfg(feature = "verbs")]
pub const MAX_MESSAGE: usize = PREFIX_LEN + MAX_ANSWER;

const SESSION: u8 = 1;
const ADMITTED: u8 = 2;
/// Repeated, since the longest address does not fit one field.
const ADDRESS: u8 = 3;
const CLIENT_ID: u8 = 4;

/// How many more bytes complete the message that starts with `received`.
pub fn missing(received: &[u8], limit: usize) -> Result<usize> {
    let len =
        received.first_chunk::<PREFIX_LEN>().map_or(0, |&[.., a, b, c, d]| u32::from_le_bytes([a, b, c, d]));
    if !MAGIC.starts_with(&received[..received.len().min(MAGIC.len())]) || len as usize > limit {
        return Err(foreign());
    }
    (PREFIX_LEN + len as usize).checked_sub(received.len()).ok_or_else(foreign)
}

pub fn foreign() -> Error {
    Error::Invalid("it does not speak this protocol; check the address and the port".into())
}

fn seal(record: Writer) -> Vec<u8> {
    let record = record.finish();
    [&MAGIC[..], &(record.len() as u32).to_le_bytes(), &record].concat()
}

fn open<'a>(what: &'static str, message: &'a [u8]) -> Result<Reader<'a>> {
    Reader::new(what, message.get(PREFIX_LEN..).unwrap_or_default())
}

#[cfg(any(test, fuzzing))]
pub fn hello(session: u64) -> Vec<u8> {
    hello_from(None, session)
}

pub fn hello_from(client_id: Option<u64>, session: u64) -> Vec<u8> {
    let record = Writer::new().field(SESSION, &session.to_le_bytes());
    seal(client_id.into_iter().fold(record, |record, id| record.field(CLIENT_ID, &id.to_le_bytes())))
}

pub fn admission(address: &[u8]) -> Vec<u8> {
    let pieces = address.chunks(u16::MAX.into());
    seal(pieces.fold(Writer::new().field(ADMITTED, &[1]), |record, piece| record.field(ADDRESS, piece)))
}

pub fn rejection() -> Vec<u8> {
    seal(Writer::new().field(ADMITTED, &[0]))
}

/// The session in a whole hello.
pub fn parse_hello(message: &[u8]) -> Result<u64> {
    open("hello", message)?.required(SESSION).map(u64::from_le_bytes)
}

/// The same, for a hello that zeros follow.
pub fn parse_padded_hello(padded: &[u8]) -> Result<u64> {
    parse_hello(unpadded(padded)?)
}

/// The id in a hello, padded or not, if it has one.
pub fn parse_client_id(hello: &[u8]) -> Option<u64> {
    open("hello", unpadded(hello).ok()?).ok()?.optional(CLIENT_ID).ok()?.map(u64::from_le_bytes)
}

fn unpadded(padded: &[u8]) -> Result<&[u8]> {
    let len = PREFIX_LEN + missing(padded.get(..PREFIX_LEN).ok_or_else(foreign)?, MAX_HELLO)?;
    padded.get(..len).ok_or_else(foreign)
}

/// The address in a whole admission, or `None` for a rejection.
pub fn parse_answer(message: &[u8]) -> Result<Option<Vec<u8>>> {
    let answer = open("answer", message)?;
    Ok((answer.required::<u8>(ADMITTED)? != 0).then(|| answer.all(ADDRESS).collect::<Vec<_>>().concat()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn arbitrary_bytes_never_panic_or_ask_for_too_much(
            tail in vec(prop_oneof![0..4u8, any::<u8>()], 0..40),
            kept in 0..=PREFIX_LEN + 1,
        ) {
            let bytes = [&hello(0)[..kept], &tail].concat();
            prop_assert!(missing(&bytes, MAX_HELLO).unwrap_or(0) <= PREFIX_LEN + MAX_HELLO);
            let _ = (parse_hello(&bytes), parse_answer(&bytes));
        }

        #[test]
        fn messages_end_where_they_should_and_read_back(session: u64, address in vec(any::<u8>(), 0..99)) {
            let (hello, admission) = (hello(session), admission(&address));
            for message in [&hello, &admission, &rejection()] {
                for len in 0..=message.len() {
                    let end = if len < PREFIX_LEN { PREFIX_LEN } else { message.len() };
                    prop_assert_eq!(missing(&message[..len], MAX_HELLO), Ok(end - len));
                }
            }
            prop_assert_eq!(parse_hello(&hello), Ok(session));
            prop_assert_eq!(parse_answer(&admission), Ok(Some(address)));
            prop_assert!(parse_answer(&hello).is_err() && parse_hello(&admission).is_err());
        }
    }
}
