//! A launcher's end of its connections, which never waits.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::SendFlags;

use super::control::Message;

/// Bytes that wait for room. What goes to all ranks is held only once.
#[derive(Default)]
pub struct Backlog {
    parts: VecDeque<Arc<[u8]>>,
    /// Of the first part.
    sent: usize,
}

impl Backlog {
    pub fn push(&mut self, bytes: impl Into<Arc<[u8]>>) {
        self.parts.push_back(bytes.into());
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Writes what `sink` takes. If its reader has gone, which shows in other ways, the rest is dropped.
    pub fn write_to(&mut self, sink: impl AsFd) {
        while let Some(part) = self.parts.front() {
            let rest = &part[self.sent..];
            let written = match rustix::net::send(&sink, rest, SendFlags::NOSIGNAL) {
                Err(Errno::NOTSOCK) => rustix::io::write(&sink, rest),
                sent => sent,
            };
            match written {
                Ok(len) if len < rest.len() => self.sent += len,
                Ok(_) => (_, self.sent) = (self.parts.pop_front(), 0),
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(_) => *self = Self::default(),
            }
        }
    }

    /// What to poll a socket for that is read as well.
    pub fn interest(&self) -> PollFlags {
        if self.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT }
    }
}

/// The connection to one rank.
pub struct Line {
    /// Until it closes.
    socket: Option<OwnedFd>,
    received: Vec<u8>,
    unsent: Backlog,
    /// The last descriptor that came with a message.
    pub attached: Option<OwnedFd>,
}

impl Line {
    /// The socket must not block.
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket: Some(socket), received: Vec::new(), unsent: Backlog::default(), attached: None }
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub fn is_cut_off(&self, liveness: ucx::internal::Liveness) -> bool {
        self.socket.as_ref().is_some_and(|socket| liveness.is_cut_off(socket))
    }

    pub fn has_sent_all(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Also for the other end, if a forked child holds a copy of the socket.
    pub fn close(&mut self) {
        self.socket.take().map(|socket| rustix::net::shutdown(socket, rustix::net::Shutdown::Both));
        (self.received, self.unsent) = Default::default();
    }

    pub fn watch(&self) -> Option<PollFd<'_>> {
        self.socket.as_ref().map(|socket| PollFd::new(socket, self.unsent.interest()))
    }

    pub fn tell(&mut self, encoded: &Arc<[u8]>) {
        if self.is_open() {
            self.unsent.push(encoded.clone());
            self.send();
        }
    }

    pub fn send(&mut self) {
        self.socket.as_ref().inspect(|socket| self.unsent.write_to(socket));
    }

    /// What has arrived. `None` stands for nonsense, after which the line is closed.
    pub fn receive(&mut self) -> Vec<Option<Message>> {
        let (mut heard, mut buffer) = (Vec::new(), [0; 4096]);
        while let Some(socket) = &self.socket {
            match ucx::internal::receive_descriptors(socket, &mut buffer) {
                Ok((len @ 1.., mut attached)) => {
                    self.received.extend_from_slice(&buffer[..len]);
                    self.attached = attached.pop().or(self.attached.take());
                }
                Err(Errno::AGAIN) => break,
                _ => self.close(),
            }
            while let Some(message) = Message::take(&mut self.received).transpose() {
                heard.push(message.inspect_err(|_| self.close()).ok());
            }
        }
        heard
    }
}

/// Sleeps until something is ready or `limit` has passed, and says of each entry whether it is.
pub fn await_any(mut watched: Vec<PollFd<'_>>, limit: Option<std::time::Duration>) -> Vec<bool> {
    let limit = limit.and_then(|limit| rustix::event::Timespec::try_from(limit).ok());
    // An interrupted poll shows nothing ready, and is tried again.
    let _ = rustix::event::poll(&mut watched, limit.as_ref());
    watched.iter().map(|entry| !entry.revents().is_empty()).collect()
}
