//! The launcher's copy on another host. It starts that host's ranks, reports what they do and carries out orders.
//! If its input ends, it kills them.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};
use rustix::io::{fcntl_dupfd_cloexec, ioctl_fionbio};
use rustix::process::{self, WaitOptions};
use rustix::stdio;

use super::frame::{Assignment, BEAT, Frame, GREETING, RELEASE};
use super::health::Health;
use super::read_available;
use crate::Rank;
use crate::bootstrap::line::{Backlog, await_any};
use crate::bootstrap::signal;
use crate::launch::crew::{Crew, Start};
use crate::launch::signals::Signals;
use crate::launch::spawn::{Side, Spawner};
use crate::launch::strays::Strays;
use crate::launch::streams::{Destination, Streams};

/// With this much output not yet passed on, the ranks wait. So a reader who stalls holds no message up.
const WINDOW: usize = 1 << 20;

/// The connection to the launcher.
struct Uplink {
    input: OwnedFd,
    output: OwnedFd,
    received: Vec<u8>,
    unsent: Backlog,
    last_said: Instant,
    health: Health,
    unwritten: usize,
    broken: [bool; 2],
}

impl Uplink {
    fn open() -> io::Result<Self> {
        let (input, output) =
            (fcntl_dupfd_cloexec(stdio::stdin(), 3)?, fcntl_dupfd_cloexec(stdio::stdout(), 3)?);
        [&input, &output].into_iter().try_for_each(|end| ioctl_fionbio(end, true))?;
        let (received, mut unsent, unwritten, broken): (_, Backlog, _, _) = Default::default();
        unsent.push(format!("\n{GREETING}{RELEASE}\n").into_bytes());
        Ok(Self {
            input,
            output,
            received,
            unsent,
            last_said: Instant::now(),
            health: Health::new(),
            unwritten,
            broken,
        })
    }

    fn say(&mut self, frame: &Frame) {
        self.unsent.push(frame.encode());
        self.last_said = Instant::now();
    }

    fn watch(&self) -> [PollFd<'_>; 2] {
        let room = if self.unsent.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        [PollFd::new(&self.input, PollFlags::IN), PollFd::new(&self.output, room)]
    }

    /// Sends and receives what it can.
    fn exchange(&mut self) -> io::Result<Vec<Frame>> {
        self.unsent.write_to(&self.output);
        let before = self.received.len();
        if !read_available(&self.input, &mut self.received) {
            return Err(io::Error::other("the launcher has gone"));
        }
        if self.received.len() > before {
            self.health.heard_launcher();
        } else if self.health.is_cut_off() {
            return Err(io::Error::other("the launcher's host is cut off"));
        }
        Frame::take_all(&mut self.received)
            .map_err(|_| io::Error::other("the launcher's messages are damaged"))
    }
}

impl Destination for Uplink {
    fn emit(&mut self, rank: Rank, sink: usize, text: &[u8]) {
        self.unwritten += text.len();
        self.say(&Frame::Output { rank, sink, text: text.into() });
    }

    fn is_broken(&self, sink: usize) -> bool {
        self.broken[sink]
    }
}

/// The standard input of rank 0.
#[derive(Default)]
struct Input {
    pipe: Option<PipeWriter>,
    unsent: Backlog,
}

pub fn serve() -> io::Result<()> {
    let (signals, strays, mut uplink) = (Signals::intercept()?, Strays::adopt()?, Uplink::open()?);
    let outcome = run(&signals, &strays, &mut uplink);
    strays.kill_all();
    outcome
}

fn start(
    mut assignment: Assignment,
    signals: &Signals,
    crew: &mut Crew,
    input: &mut Input,
) -> io::Result<Streams> {
    let Assignment { launch, found_at, directory, size, ranks, screen } = &mut assignment;
    std::env::set_current_dir(&directory).map_err(|cause| {
        io::Error::other(format!(
            "cannot change to {directory:?}: {cause}; make it, or set GASNET_SSH_REMOTE_PATH"
        ))
    })?;
    // A remote shell's path is often shorter than the user's.
    if Path::new(found_at).is_file() {
        launch.program = found_at.clone();
    }
    let (reader, writer) = io::pipe()?;
    ioctl_fionbio(&writer, true)?;
    stdio::dup2_stdin(reader)?;
    input.pipe = Some(writer);
    let spawner = Spawner::new(launch, *size, ranks.len(), 0, *screen, signals.original_mask)?;
    let Side::Launcher(outputs) = crew.start(&spawner, ranks, Start::Run) else {
        unreachable!("nothing is forked")
    };
    stdio::dup2_stdin(File::open("/dev/null")?)?;
    Streams::new(outputs, *screen)
}

fn run(signals: &Signals, strays: &Strays, uplink: &mut Uplink) -> io::Result<()> {
    let (mut crew, mut input, mut streams) = (Crew::default(), Input::default(), None::<Streams>);
    let mut has_finished = false;
    while !(has_finished && uplink.unsent.is_empty()) {
        let flowing = streams.as_mut().filter(|_| uplink.unwritten < WINDOW);
        let mut watched = Vec::from_iter(crew.watch());
        watched.extend(flowing.iter().flat_map(|streams| streams.watch()));
        watched.extend(uplink.watch().into_iter().chain([PollFd::new(signals, PollFlags::IN)]));
        watched.extend(
            input
                .pipe
                .iter()
                .filter(|_| !input.unsent.is_empty())
                .map(|pipe| PollFd::new(pipe, PollFlags::OUT)),
        );
        let limit = flowing.as_ref().and_then(|streams| streams.patience()).unwrap_or(BEAT);
        let ready = &mut await_any(watched, Some(limit)).into_iter();
        crew.attend(ready);
        flowing.into_iter().for_each(|streams| streams.attend(ready, uplink));
        if let Some(signal) = std::iter::from_fn(|| signals.take()).find(|&signal| signal != libc::SIGCHLD) {
            return Err(io::Error::other(format!("it got {}", signal::describe(signal))));
        }
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            crew.bury(pid, status);
        }
        for frame in uplink.exchange()? {
            match frame {
                Frame::Beat => {}
                Frame::Assign(assignment) => {
                    uplink.health.allow_silence(assignment.launch.liveness().limit());
                    streams = Some(start(*assignment, signals, &mut crew, &mut input)?)
                }
                Frame::Tell(rank, message) => crew.tell(rank, &message.into()),
                Frame::Signal(rank, signal) => crew.signal(rank, signal),
                Frame::Input(bytes) if bytes.is_empty() => input.pipe = None,
                Frame::Input(bytes) => input.unsent.push(bytes),
                Frame::Written { len, broken } => {
                    (uplink.unwritten, uplink.broken) =
                        (uplink.unwritten.saturating_sub(len as usize), broken)
                }
                Frame::Finish => {
                    strays.kill_all();
                    streams.take().into_iter().for_each(|streams| streams.drain(uplink));
                    uplink.say(&Frame::Finished);
                    (crew, has_finished) = (Crew::default(), true);
                }
                _ => return Err(io::Error::other("the launcher's messages are out of place")),
            }
        }
        if let Some(pipe) = input.pipe.as_ref().filter(|_| !input.unsent.is_empty()) {
            input.unsent.write_to(pipe);
            // Input that nobody can read any more is not asked for.
            let is_read =
                !await_any(vec![PollFd::new(pipe, PollFlags::empty())], Some(Default::default()))[0];
            if input.unsent.is_empty() && is_read {
                uplink.say(&Frame::InputTaken);
            }
        }
        crew.events.drain(..).for_each(|(rank, event)| uplink.say(&Frame::Event(rank, event)));
        if uplink.last_said.elapsed() >= BEAT && uplink.unsent.is_empty() {
            uplink.say(&Frame::Beat);
        }
        uplink.unsent.write_to(&uplink.output);
    }
    Ok(())
}
