//! The connection beside the one that is measured: for requests, addresses, barriers and bad news.
//!
//! A thread sleeps on it and ends the process if the other side fails, so no timed loop has to look.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::failure::{Failure, Result};
use crate::plan::MAX_THREADS;

// A frame is a channel, a length and the bytes. Thread `n` of a test talks on channel `n`.
const TESTS: u8 = MAX_THREADS as u8;
const GOODBYE: u8 = TESTS + 1;
const FAILED: u8 = TESTS + 2;

const MAX_FRAME: usize = 1 << 20;
/// The sides take turns, so neither gets further ahead.
const MAX_UNREAD: usize = 4;
const IDLE_INTERVAL: Duration = Duration::from_millis(1);
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Empty when this process is both sides.
#[derive(Clone)]
pub struct Control(Option<Arc<Line>>);

struct Line {
    socket: Mutex<TcpStream>,
    channels: Vec<Mutex<Receiver<Vec<u8>>>>,
    /// Gets a message if the other side said goodbye, and is disconnected if it failed.
    ending: Mutex<Receiver<()>>,
}

impl Control {
    pub fn alone() -> Self {
        Self(None)
    }

    pub fn over(socket: TcpStream) -> Result<Self> {
        let cannot_watch = |cause| format!("cannot watch the other side: {cause}");
        let input = socket.try_clone().map_err(cannot_watch)?;
        let (senders, channels): (Vec<_>, Vec<_>) =
            (0..=TESTS).map(|_| mpsc::sync_channel(MAX_UNREAD)).unzip();
        let (ended, ending) = mpsc::channel();
        let watch = move || {
            if let Err(failure) = distribute(input, &senders) {
                drop(ended);
                failure.exit();
            }
            _ = ended.send(());
        };
        std::thread::Builder::new().name("control".into()).spawn(watch).map_err(cannot_watch)?;
        let channels = channels.into_iter().map(Mutex::new).collect();
        Ok(Self(Some(Arc::new(Line { socket: socket.into(), channels, ending: ending.into() }))))
    }

    /// `None` says that there are no more.
    pub fn announce_test(&self, request: Option<&[u8]>) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |line| line.send(TESTS, request.unwrap_or_default()))
    }

    pub fn next_test(&self) -> Option<Vec<u8>> {
        lock(&self.0.as_ref()?.channels[usize::from(TESTS)]).recv().ok().filter(|request| !request.is_empty())
    }

    /// Trades bytes with the same thread of the other side, and calls `idle` now and then meanwhile.
    pub fn trade(&self, thread: usize, ours: &[u8], mut idle: impl FnMut()) -> Result<Vec<u8>> {
        let Some(line) = &self.0 else { return Ok(ours.to_vec()) };
        line.send(thread as u8, ours)?;
        let channel = lock(&line.channels[thread]);
        loop {
            match channel.recv_timeout(IDLE_INTERVAL) {
                Ok(theirs) => return Ok(theirs),
                Err(mpsc::RecvTimeoutError::Timeout) => idle(),
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    return Err("the other side left too early".into());
                }
            }
        }
    }

    pub fn close(&self) -> Result<()> {
        let Some(line) = &self.0 else { return Ok(()) };
        line.send(GOODBYE, &[])?;
        lock(&line.ending).recv().map_err(|_| "the other side did not finish".into())
    }

    /// Ends both sides with this reason.
    pub fn abort(&self, failure: Failure) -> ! {
        failure.exit_after(|failure| {
            // If this side left at once, the other might report only that.
            if let Some(line) = &self.0
                && line.send(FAILED, failure.to_string().as_bytes()).is_ok()
            {
                _ = lock(&line.ending).recv_timeout(LAST_WORDS);
            }
        })
    }
}

impl Line {
    fn send(&self, channel: u8, bytes: &[u8]) -> Result<()> {
        let frame = [&[channel][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat();
        lock(&self.socket).write_all(&frame).map_err(lost)
    }
}

/// Hands each frame to its channel, until the goodbye.
fn distribute(mut input: impl Read, channels: &[SyncSender<Vec<u8>>]) -> Result<()> {
    let garbled = || Failure::from("the other side sent something that is not part of a test");
    loop {
        let mut head = [0; 5];
        input.read_exact(&mut head).map_err(lost)?;
        let [channel, len @ ..] = head;
        let len = u32::from_le_bytes(len) as usize;
        if len > MAX_FRAME {
            return Err(garbled());
        }
        let mut bytes = vec![0; len];
        input.read_exact(&mut bytes).map_err(lost)?;
        match channel {
            GOODBYE => return Ok(()),
            FAILED => {
                let reason = String::from_utf8_lossy(&bytes).replace(char::is_control, " ");
                return Err(format!("the other side failed: {reason}").into());
            }
            _ => channels
                .get(usize::from(channel))
                .ok_or_else(garbled)?
                .try_send(bytes)
                .map_err(|_| garbled())?,
        }
    }
}

fn lost(cause: io::Error) -> Failure {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => "the other side has gone before the end of the test".into(),
        _ => format!("the other side has gone: {cause}").into(),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
