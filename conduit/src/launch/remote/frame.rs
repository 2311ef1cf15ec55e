//! What a launcher and its agent on another host say to each other, over the remote shell's input and output.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::time::Duration;

use crate::Rank;
use crate::bootstrap::control::{Garbled, HEAD, Message, head, split};
use crate::bootstrap::referee::Fate;
use crate::launch::crew::Event;
use crate::launch::streams::Screen;
use crate::launch::{Binding, Launch};

/// The agent's first line is this and its release. Whatever comes before is a login script's.
pub const GREETING: &str = "culvert agent of release ";
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// How often an agent with nothing to say writes. Only a write shows its host that the launcher's has gone.
/// The launcher answers in kind.
pub const BEAT: Duration = Duration::from_secs(2);

const EVERY_RANK: u32 = u32::MAX;

/// An agent's share of the job.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    /// Only its program, arguments, environment and binding travel.
    pub launch: Launch,
    /// Where the launcher's own path has the program, or empty.
    pub found_at: OsString,
    pub directory: OsString,
    pub size: u32,
    pub ranks: Vec<Rank>,
    pub screen: Screen,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Assign(Box<Assignment>),
    /// An encoded message for one rank, or for all.
    Tell(Option<Rank>, Vec<u8>),
    Signal(Option<Rank>, i32),
    /// For rank 0. Empty at the end. More follows only after `InputTaken`.
    Input(Vec<u8>),
    /// So many bytes of output have been passed on.
    Written {
        len: u32,
        broken: [bool; 2],
    },
    /// The job is over.
    Finish,

    Event(Rank, Event),
    Output {
        rank: Rank,
        sink: usize,
        text: Vec<u8>,
    },
    InputTaken,
    Beat,
    /// Nothing is left running, and all output has been sent.
    Finished,
}

impl Assignment {
    /// Strings that each end in a zero byte, which none can hold. The first is a list of numbers.
    fn encode(&self) -> Vec<u8> {
        let Self { launch, screen: Screen { is_terminal, size: [rows, columns] }, .. } = self;
        let cores = match launch.binding {
            Binding::Automatic => u32::MAX,
            Binding::Cores(each) => each,
            Binding::None => 0,
        };
        let ([stdout, stderr], arguments) = (is_terminal.map(u32::from), launch.arguments.len() as u32);
        let numbers = [self.size, cores, stdout, stderr, (*rows).into(), (*columns).into(), arguments];
        let numbers =
            OsString::from(Vec::from_iter(numbers.iter().chain(&self.ranks).map(u32::to_string)).join(" "));
        let variables = launch.environment.iter().flat_map(|(name, value)| [name, value]);
        let strings = [&numbers, &self.directory, &self.found_at, &launch.program].into_iter();
        strings
            .chain(&launch.arguments)
            .chain(variables)
            .flat_map(|text| [text.as_bytes(), &[0]].concat())
            .collect()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut strings =
            bytes.strip_suffix(&[0])?.split(|&byte| byte == 0).map(|text| OsString::from_vec(text.into()));
        let numbers: Vec<u32> =
            strings.next()?.to_str()?.split(' ').map(|text| text.parse().ok()).collect::<Option<_>>()?;
        let (&[size, cores, stdout, stderr, rows, columns, arguments], ranks) =
            numbers.split_first_chunk()?;
        let (directory, found_at, program) = (strings.next()?, strings.next()?, strings.next()?);
        let arguments = strings.by_ref().take(arguments as usize).collect();
        let environment = std::iter::from_fn(|| strings.next().zip(strings.next())).collect();
        let binding = match cores {
            u32::MAX => Binding::Automatic,
            0 => Binding::None,
            each => Binding::Cores(each),
        };
        let launch = Launch { program, arguments, environment, binding, ..Launch::default() };
        let screen = Screen { is_terminal: [stdout != 0, stderr != 0], size: [rows as u16, columns as u16] };
        Some(Self { launch, found_at, directory, size, ranks: ranks.into(), screen })
    }
}

impl Frame {
    pub fn encode(&self) -> Vec<u8> {
        let frame = |kind, number, body: &[u8]| [&head(kind, number, body.len()), body].concat();
        match self {
            Self::Assign(assignment) => frame(1, 0, &assignment.encode()),
            Self::Tell(rank, message) => frame(2, rank.unwrap_or(EVERY_RANK), message),
            Self::Signal(rank, signal) => frame(3, rank.unwrap_or(EVERY_RANK), &[*signal as u8]),
            Self::Input(bytes) => frame(4, 0, bytes),
            Self::Written { len, broken } => frame(5, *len, &broken.map(u8::from)),
            Self::Finish => frame(6, 0, &[]),
            Self::Event(rank, Event::Started { process }) => frame(7, *rank, &process.to_le_bytes()),
            Self::Event(rank, Event::NotStarted { status, message }) => {
                frame(8, *rank, &[&[*status], message.as_bytes()].concat())
            }
            Self::Event(rank, Event::Said(message)) => {
                frame(9, *rank, &message.as_ref().map(Message::encode).unwrap_or_default())
            }
            Self::Event(rank, Event::LifelineClosed) => frame(10, *rank, &[]),
            Self::Event(rank, Event::Gone(Fate::Exited(status))) => frame(11, *rank, &[*status]),
            Self::Event(rank, Event::Gone(Fate::Killed(signal))) => frame(12, *rank, &[*signal as u8]),
            Self::Event(rank, Event::Gone(Fate::Vanished)) => frame(11, *rank, &[1]),
            Self::Output { rank, sink, text } => frame(13 + *sink as u8, *rank, text),
            Self::InputTaken => frame(15, 0, &[]),
            Self::Beat => frame(16, 0, &[]),
            Self::Finished => frame(17, 0, &[]),
        }
    }

    /// Takes all the whole frames off `received`.
    pub fn take_all(received: &mut Vec<u8>) -> Result<Vec<Self>, Garbled> {
        let (mut frames, mut taken) = (Vec::new(), 0);
        while let Some((kind, number, body)) = split(&received[taken..])? {
            frames.push(Self::decode(kind, number, body).ok_or(Garbled)?);
            taken += HEAD + body.len();
        }
        received.drain(..taken);
        Ok(frames)
    }

    fn decode(kind: u8, number: u32, body: &[u8]) -> Option<Self> {
        let (addressee, event) =
            (Some(number).filter(|&rank| rank != EVERY_RANK), |event| Self::Event(number, event));
        Some(match (kind, body) {
            (1, _) => Self::Assign(Box::new(Assignment::decode(body)?)),
            (2, _) => Self::Tell(addressee, body.into()),
            (3, &[signal]) => Self::Signal(addressee, signal.into()),
            (4, _) => Self::Input(body.into()),
            (5, &[stdout, stderr]) => Self::Written { len: number, broken: [stdout != 0, stderr != 0] },
            (6, []) => Self::Finish,
            (7, _) => event(Event::Started { process: u32::from_le_bytes(body.try_into().ok()?) }),
            (8, [status, text @ ..]) => {
                event(Event::NotStarted { status: *status, message: String::from_utf8_lossy(text).into() })
            }
            (9, _) => event(Event::Said(Message::take(&mut body.into()).ok()?)),
            (10, []) => event(Event::LifelineClosed),
            (11, &[status]) => event(Event::Gone(Fate::Exited(status))),
            (12, &[signal]) => event(Event::Gone(Fate::Killed(signal.into()))),
            (13 | 14, _) => Self::Output { rank: number, sink: (kind - 13).into(), text: body.into() },
            (15, []) => Self::InputTaken,
            (16, []) => Self::Beat,
            (17, []) => Self::Finished,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_arriving_a_byte_at_a_time() {
        let launch = Launch {
            program: "a b".into(),
            arguments: vec!["".into(), OsString::from_vec(b"\xff'$\n".into())],
            environment: vec![("A".into(), "".into()), ("B".into(), "=".into())],
            binding: Binding::Cores(2),
            ..Launch::default()
        };
        let screen = Screen { is_terminal: [true, false], size: [24, 80] };
        let assignment = Assignment { launch, size: 9, ranks: vec![2, 8], screen, ..Assignment::default() };
        let events = [
            Event::Started { process: 70_000 },
            Event::NotStarted { status: 127, message: "why".into() },
            Event::Said(Some(Message::Contribute(vec![1]))),
            Event::Said(None),
            Event::LifelineClosed,
            Event::Gone(Fate::Exited(3)),
            Event::Gone(Fate::Killed(9)),
        ];
        let mut sent = vec![
            Frame::Assign(Box::new(assignment)),
            Frame::Tell(None, vec![1]),
            Frame::Signal(Some(4), 15),
            Frame::Input(Vec::new()),
            Frame::Written { len: 5, broken: [false, true] },
            Frame::Finish,
            Frame::Output { rank: 1, sink: 1, text: vec![0] },
            Frame::InputTaken,
            Frame::Beat,
            Frame::Finished,
        ];
        sent.extend(events.map(|event| Frame::Event(6, event)));
        let (mut received, mut decoded) = (Vec::new(), Vec::new());
        for byte in sent.iter().flat_map(Frame::encode) {
            received.push(byte);
            decoded.extend(Frame::take_all(&mut received).unwrap());
        }
        assert_eq!(decoded, sent);
    }
}
