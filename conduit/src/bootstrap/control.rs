//! What a rank and its launcher say to each other, over a socket that the rank inherits.

use crate::Rank;

/// The socket's descriptor and inode, as `FD:INODE`.
pub const SOCKET_VARIABLE: &str = "CULVERT_CONTROL";
pub const RANK_VARIABLE: &str = "CULVERT_RANK";
pub const SIZE_VARIABLE: &str = "CULVERT_SIZE";

/// Changes only when a launcher and a library can no longer work together.
pub const VERSION: u32 = 2;

/// On the socket a message is its kind, a number, the length of its body, and the body.
pub const HEAD: usize = 9;
const MAX_BODY: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// From a rank: it is part of the job until it finalizes. If the launcher is not its parent, the end of
    /// a pipe comes with this, which closes when it dies.
    Join { version: u32 },
    /// From a rank: its share of the next exchange.
    Contribute(Vec<u8>),
    /// From a rank: it will send nothing more, and its next contribution is its last.
    Finalizing,
    /// From a rank that knows of a departure: it has waited this long, and nothing has moved.
    Idle { millis: u32 },
    /// Likewise: it has long been waiting in a collective, or for a lock.
    Suspicious,
    /// From a rank: nobody depends on it any more.
    Finalized,
    /// From a rank: it is exiting without having finalized, and serves the others until `Release`.
    Leaving { status: u8 },
    /// From a rank: it is a GASNet client, and gets this long for each step of an exit.
    ExitTimeout { millis: u32 },
    /// From a GASNet client: like `Exit`, but the others get time to follow. It stays until `Release`.
    Quit { status: u8 },
    /// From a rank: end the job with this status, which is no error.
    Exit { status: u8 },
    /// From a rank: end the job with this message.
    Fail(String),
    /// From a rank: like `Fail`, unless the real cause turns up soon.
    Lost(String),
    /// From a rank to the hub: the name of its host.
    Host(String),
    /// From a rank to the hub: it exits with this status as soon as the hub hangs up.
    Farewell { status: u8 },
    /// From the hub: the job is ending with this status.
    Outcome { status: u8 },
    /// To the ranks: everyone's contribution, packed by [`Gathered::pack`].
    Gathered(Vec<u8>),
    /// To the ranks: one has been `Leaving` or `Finalizing` for a while, so waits may be in vain.
    Departed,
    /// To a rank: say what you are waiting for. A library that does not know this takes it for `Departed`.
    Explain,
    /// From a rank: the answer, for [`Account::read`](super::account::Account::read).
    Account(String),
    /// To the ranks: all are leaving.
    Release,
    /// To the ranks: flush and exit. If `by_signal`, a program that handles SIGTERM gets that instead.
    Terminate { by_signal: bool },
    /// To a GASNet client: like `Terminate`, but one that handles SIGQUIT gets that instead.
    AskToQuit { by_signal: bool },
}

/// The stream does not hold messages.
#[derive(Debug, PartialEq, Eq)]
pub struct Garbled;

pub fn head(kind: u8, number: u32, body_len: usize) -> [u8; HEAD] {
    let ([n0, n1, n2, n3], [l0, l1, l2, l3]) = (number.to_le_bytes(), (body_len as u32).to_le_bytes());
    [kind, n0, n1, n2, n3, l0, l1, l2, l3]
}

/// A kind, a number and a body.
pub type Parts<'a> = (u8, u32, &'a [u8]);

/// What `received` starts with, if all of it is there.
pub fn split(received: &[u8]) -> Result<Option<Parts<'_>>, Garbled> {
    let Some((&[kind, n0, n1, n2, n3, l0, l1, l2, l3], rest)) = received.split_first_chunk::<HEAD>() else {
        return Ok(None);
    };
    let len = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
    if len > MAX_BODY {
        return Err(Garbled);
    }
    Ok(rest.get(..len).map(|body| (kind, u32::from_le_bytes([n0, n1, n2, n3]), body)))
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let (head, body) = self.head_and_body();
        [&head, body].concat()
    }

    /// Allocates nothing.
    pub fn head_and_body(&self) -> ([u8; HEAD], &[u8]) {
        let (kind, number, body): (u8, u32, &[u8]) = match self {
            Self::Join { version } => (1, *version, &[]),
            Self::Contribute(bytes) => (2, 0, bytes),
            Self::Finalized => (3, 0, &[]),
            Self::Leaving { status } => (4, (*status).into(), &[]),
            Self::Exit { status } => (5, (*status).into(), &[]),
            Self::Fail(text) => (6, 0, text.as_bytes()),
            Self::Lost(text) => (7, 0, text.as_bytes()),
            Self::Gathered(bytes) => (8, 0, bytes),
            Self::Departed => (9, 0, &[]),
            Self::Explain => (9, 1, &[]),
            Self::Account(text) => (21, 0, text.as_bytes()),
            Self::Release => (10, 0, &[]),
            Self::Terminate { by_signal } => (11, (*by_signal).into(), &[]),
            Self::Finalizing => (12, 0, &[]),
            Self::Idle { millis } => (13, *millis, &[]),
            Self::Suspicious => (14, 0, &[]),
            Self::ExitTimeout { millis } => (15, *millis, &[]),
            Self::Quit { status } => (16, (*status).into(), &[]),
            Self::AskToQuit { by_signal } => (17, (*by_signal).into(), &[]),
            Self::Host(name) => (18, 0, name.as_bytes()),
            Self::Farewell { status } => (19, (*status).into(), &[]),
            Self::Outcome { status } => (20, (*status).into(), &[]),
        };
        (head(kind, number, body.len()), body)
    }

    /// Takes the first message off `received`, if all of it is there.
    pub fn take(received: &mut Vec<u8>) -> Result<Option<Self>, Garbled> {
        let Some((kind, number, body)) = split(received)? else { return Ok(None) };
        let len = body.len();
        let text = || String::from_utf8_lossy(body).into_owned();
        let message = match kind {
            1 => Self::Join { version: number },
            2 => Self::Contribute(body.to_vec()),
            3 => Self::Finalized,
            4 => Self::Leaving { status: number as u8 },
            5 => Self::Exit { status: number as u8 },
            6 => Self::Fail(text()),
            7 => Self::Lost(text()),
            8 => Self::Gathered(body.to_vec()),
            9 if number == 1 => Self::Explain,
            9 => Self::Departed,
            10 => Self::Release,
            11 => Self::Terminate { by_signal: number != 0 },
            12 => Self::Finalizing,
            13 => Self::Idle { millis: number },
            14 => Self::Suspicious,
            15 => Self::ExitTimeout { millis: number },
            16 => Self::Quit { status: number as u8 },
            17 => Self::AskToQuit { by_signal: number != 0 },
            18 => Self::Host(text()),
            19 => Self::Farewell { status: number as u8 },
            20 => Self::Outcome { status: number as u8 },
            21 => Self::Account(text()),
            _ => return Err(Garbled),
        };
        received.drain(..HEAD + len);
        Ok(Some(message))
    }
}

/// One contribution from each rank, in one allocation.
pub struct Gathered {
    bytes: Vec<u8>,
    /// Where each contribution's length is in `bytes`, and lastly the end.
    starts: Vec<u32>,
}

impl Gathered {
    pub fn pack(contributions: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
        let with_length = |bytes: Vec<u8>| (bytes.len() as u32).to_le_bytes().into_iter().chain(bytes);
        contributions.into_iter().flat_map(with_length).collect()
    }

    pub fn unpack(bytes: Vec<u8>, ranks: u32) -> Result<Self, Garbled> {
        let (mut starts, mut rest) = (vec![0], &bytes[..]);
        for _ in 0..ranks {
            let (len, after) = rest.split_first_chunk().ok_or(Garbled)?;
            rest = after.get(u32::from_le_bytes(*len) as usize..).ok_or(Garbled)?;
            starts.push((bytes.len() - rest.len()) as u32);
        }
        Ok(Self { bytes, starts })
    }

    pub fn of(&self, rank: Rank) -> &[u8] {
        let rank = rank as usize;
        &self.bytes[self.starts[rank] as usize + size_of::<u32>()..self.starts[rank + 1] as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_arriving_a_byte_at_a_time() {
        use Message::*;
        let sent = [
            Join { version: 7 },
            Contribute(vec![1, 2]),
            Finalized,
            Leaving { status: 3 },
            ExitTimeout { millis: 2500 },
            Quit { status: 255 },
            AskToQuit { by_signal: true },
            Exit { status: 200 },
            Fail("why".into()),
            Lost("who".into()),
            Gathered(vec![3]),
            Host("node".into()),
            Farewell { status: 4 },
            Outcome { status: 5 },
            Departed,
            Explain,
            Account("waiting".into()),
            Finalizing,
            Idle { millis: 70_000 },
            Suspicious,
            Release,
            Terminate { by_signal: true },
        ];
        let (mut received, mut decoded) = (Vec::new(), Vec::new());
        for byte in sent.iter().flat_map(Message::encode) {
            received.push(byte);
            decoded.extend(Message::take(&mut received).unwrap());
        }
        assert_eq!(decoded, sent);
        assert_eq!(Message::take(&mut b"printed here".to_vec()), Err(Garbled));
    }

    #[test]
    fn contributions_keep_their_bounds() {
        let packed = Gathered::pack([vec![1, 2], vec![], vec![3]]);
        let gathered = Gathered::unpack(packed.clone(), 3).unwrap();
        assert_eq!([0, 1, 2].map(|rank| gathered.of(rank)), [&[1, 2][..], &[], &[3]]);
        assert!((0..packed.len()).all(|len| Gathered::unpack(packed[..len].to_vec(), 3).is_err()));
    }
}
