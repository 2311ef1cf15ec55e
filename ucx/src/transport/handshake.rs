//! How two stations prove to each other that they know the secret of the one that is called. No I/O.
//!
//! ```text
//! caller                                   answerer
//!        <--- greeting: nonce ------------
//!        ---- hello: who, nonce, proof -->
//!        <--- welcome: proof -------------
//! ```
//!
//! The secret itself never travels, and a proof is good for one pair of nonces only.

use siphasher::sip128::SipHasher24;
use zerocopy::IntoBytes;

use super::{Secret, Session, Station};
use crate::error::{Error, Result};
use crate::record::{Reader, Writer};
use crate::sys::random;

const MAGIC: [u8; 4] = *b"CULV";
/// The magic, then the length of the record in one byte.
pub const PREFIX_LEN: usize = 5;

const NONCE: u8 = 1;
const STATION: u8 = 2;
const PROOF: u8 = 3;
const SESSION: u8 = 4;
/// Empty. In the hello and the welcome of a build that skips fillers.
const SKIPS_FILLERS: u8 = 5;

type Nonce = [u8; 16];

/// The other end of a link, with the session as this end names it.
pub type Party = (Station, Session);

/// What the other end understands, and earlier builds of the same wire version do not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Abilities {
    pub skips_fillers: bool,
}

impl Abilities {
    /// `message` is a whole hello or welcome.
    pub fn of(message: &[u8]) -> Result<Self> {
        Ok(Self { skips_fillers: open(message)?.all(SKIPS_FILLERS).next().is_some() })
    }
}

/// How many more bytes complete the message that starts with `received`.
pub fn missing(received: &[u8]) -> Result<usize> {
    if !MAGIC.starts_with(&received[..received.len().min(MAGIC.len())]) {
        return Err(Error::Invalid("the other end does not speak this protocol".into()));
    }
    Ok(PREFIX_LEN + received.get(MAGIC.len()).map_or(0, |&len| usize::from(len)) - received.len())
}

fn seal(record: Writer) -> Vec<u8> {
    let record = record.finish();
    [&MAGIC[..], &[record.len() as u8], &record].concat()
}

fn open(message: &[u8]) -> Result<Reader<'_>> {
    Reader::new("handshake", &message[PREFIX_LEN..])
}

/// What both proofs cover.
struct Terms {
    secret: Secret,
    caller: Station,
    answerer: Station,
    /// As the caller names it.
    session: Session,
    nonces: [Nonce; 2],
}

impl Terms {
    fn proof(&self, role: &[u8]) -> u128 {
        let (stations, session) = ([self.caller, self.answerer], self.session.0.to_le_bytes());
        let text = [role, stations.as_bytes(), &session, self.nonces.as_bytes()].concat();
        SipHasher24::new_with_key(&self.secret).hash(&text).as_u128()
    }

    fn verify(&self, role: &[u8], message: &Reader<'_>) -> Result<()> {
        match u128::from_le_bytes(message.required(PROOF)?) == self.proof(role) {
            true => Ok(()),
            false => Err(Error::Invalid("the other end does not know the secret in the address".into())),
        }
    }
}

/// The side that connects.
pub struct Caller {
    terms: Terms,
    greeted: bool,
}

impl Caller {
    pub fn new(caller: Station, answerer: Station, session: Session, secret: Secret) -> Self {
        Self {
            terms: Terms { secret, caller, answerer, session, nonces: [Nonce::default(), random()] },
            greeted: false,
        }
    }

    /// Takes a whole message. Returns the hello to send, or `None` once the answerer has proved itself.
    pub fn receive(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>> {
        let message = open(message)?;
        if std::mem::replace(&mut self.greeted, true) {
            return self.terms.verify(b"answerer", &message).map(|()| None);
        }
        self.terms.nonces[0] = message.required(NONCE)?;
        let hello = Writer::new()
            .field(STATION, self.terms.caller.as_bytes())
            .field(SESSION, &self.terms.session.0.to_le_bytes())
            .field(NONCE, &self.terms.nonces[1])
            .field(PROOF, &self.terms.proof(b"caller").to_le_bytes())
            .field(SKIPS_FILLERS, &[]);
        Ok(Some(seal(hello)))
    }
}

/// The side that listens.
pub struct Answerer(Nonce);

impl Answerer {
    /// Also returns the greeting to send.
    pub fn new() -> (Self, Vec<u8>) {
        let nonce: Nonce = random();
        (Self(nonce), seal(Writer::new().field(NONCE, &nonce)))
    }

    /// Checks a whole hello. Returns who called, and the welcome to send.
    pub fn receive(&self, answerer: Station, secret: Secret, hello: &[u8]) -> Result<(Party, Vec<u8>)> {
        let hello = open(hello)?;
        let (caller, session) =
            (hello.required(STATION)?, Session(u64::from_le_bytes(hello.required(SESSION)?)));
        let terms = Terms { secret, caller, answerer, session, nonces: [self.0, hello.required(NONCE)?] };
        terms.verify(b"caller", &hello)?;
        let welcome =
            Writer::new().field(PROOF, &terms.proof(b"answerer").to_le_bytes()).field(SKIPS_FILLERS, &[]);
        Ok(((caller, session.mirrored()), seal(welcome)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hello(caller: &mut Caller) -> (Answerer, Vec<u8>) {
        let (answerer, greeting) = Answerer::new();
        assert_eq!(missing(&greeting), Ok(0));
        (answerer, caller.receive(&greeting).unwrap().unwrap())
    }

    #[test]
    fn both_sides_accept_the_right_secret_and_it_never_travels() {
        let (a, b, secret) = (random(), random(), random());
        let mut caller = Caller::new(a, b, Session(7), secret);
        let (answerer, hello) = hello(&mut caller);
        let (who, welcome) = answerer.receive(b, secret, &hello).unwrap();
        assert_eq!((who, caller.receive(&welcome)), ((a, Session(7)), Ok(None)));
        assert!(![hello, welcome].concat().windows(16).any(|window| window == secret));
    }

    #[test]
    fn a_wrong_secret_another_station_and_a_replay_are_refused() {
        let (a, b, secret) = (random(), random(), random());
        let (answerer, hello) = hello(&mut Caller::new(a, b, Session(7), secret));
        assert!(answerer.receive(b, random(), &hello).is_err());
        assert!(answerer.receive(random(), secret, &hello).is_err());
        assert!(Answerer::new().0.receive(b, secret, &hello).is_err());
    }

    #[test]
    fn only_an_end_that_says_so_is_taken_to_skip_fillers() {
        let (b, secret) = (random(), random());
        let (answerer, hello) = hello(&mut Caller::new(random(), b, Session(7), secret));
        let (_, welcome) = answerer.receive(b, secret, &hello).unwrap();
        let silent = seal(Writer::new().field(PROOF, &[0; 16]));
        assert_eq!(
            [hello, welcome, silent].map(|message| Abilities::of(&message).unwrap().skips_fillers),
            [true, true, false]
        );
    }

    #[test]
    fn an_echo_of_the_hello_is_no_welcome() {
        let mut caller = Caller::new(random(), random(), Session(0), random());
        let (_, hello) = hello(&mut caller);
        assert!(caller.receive(&hello).is_err());
    }

    proptest::proptest! {
        #[test]
        fn arbitrary_bytes_prove_nothing(record in proptest::collection::vec(0..6u8, 0..80)) {
            let message = [&MAGIC[..], &[record.len() as u8], &record].concat();
            assert_eq!(missing(&message), Ok(0));
            assert!(Answerer::new().0.receive(random(), random(), &message).is_err());
            let mut caller = Caller::new(random(), random(), Session(0), random());
            hello(&mut caller);
            assert!(caller.receive(&message).is_err());
        }
    }
}
