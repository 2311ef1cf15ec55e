//! Turning frames into as few system calls as latency allows.

use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;

use rustix::io::Errno;
use rustix::net::{self, SendFlags, Shutdown};

use super::{LENGTH_PREFIX, filler};
use crate::memory::{Compose, RawBytes};
use crate::transport::Sent;
use crate::transport::handshake::Abilities;

/// Output is written once this much has gathered.
const BATCH: usize = 64 << 10;
/// Or this many frames. Tiny messages would otherwise use up the default window of credit before any had left, and
/// their sender would wait while they were read.
const FRAMES_IN_BATCH: u32 = 2560;
/// From this size, copying a frame costs about as much as a system call of its own.
pub const UNCOPIED: usize = 16 << 10;

#[derive(Default)]
pub struct Writer {
    buffer: Vec<u8>,
    /// How much of `buffer` has left.
    gone: usize,
    /// Those since the last write.
    frames: u32,
    /// The socket took less than it was offered.
    congested: bool,
    /// Writing failed. The reader reports it, after the frames that had arrived.
    broken: bool,
    theirs: Abilities,
}

impl Writer {
    pub fn new(theirs: Abilities) -> Self {
        Self { theirs, ..Self::default() }
    }

    pub fn holds_output(&self) -> bool {
        !self.buffer.is_empty()
    }

    /// A frame that is not `urgent` may wait for others, unless its last part has `uncopied` bytes or more.
    #[inline]
    pub fn send(&mut self, socket: &OwnedFd, parts: &[RawBytes<'_>], urgent: bool, uncopied: usize) -> Sent {
        if self.congested || self.broken {
            return Sent::Full;
        }
        let len = RawBytes::total(parts);
        let prefix = (len as u32).to_le_bytes();
        match parts {
            [heads @ .., payload] if payload.len() >= uncopied => {
                let (unsent, heads_len) = (self.buffer.len() - self.gone, len - payload.len());
                if self.theirs.skips_fillers {
                    filler::append(&mut self.buffer, unsent + LENGTH_PREFIX + heads_len, payload.as_ptr());
                }
                self.append(prefix, heads, heads_len);
                self.write(socket, *payload);
            }
            _ => {
                self.append(prefix, parts, len);
                if urgent || self.ends_batch(self.buffer.len()) {
                    self.push(socket);
                }
            }
        }
        Sent::Accepted
    }

    /// Room for a frame of `len` bytes, if `send` would only copy it there.
    #[inline(always)]
    pub fn room(&mut self, len: usize) -> Option<NonNull<u8>> {
        let (start, end) = (self.buffer.len(), self.buffer.len() + LENGTH_PREFIX + len);
        if len >= UNCOPIED
            || self.ends_batch(end)
            || end > self.buffer.capacity()
            || self.congested
            || self.broken
        {
            return None;
        }
        self.frames += 1;
        // SAFETY: the capacity suffices, and the caller initialises what follows the prefix.
        unsafe {
            let prefix = NonNull::new_unchecked(self.buffer.as_mut_ptr().add(start));
            prefix.cast::<[u8; LENGTH_PREFIX]>().write((len as u32).to_le_bytes());
            self.buffer.set_len(end);
            Some(prefix.add(LENGTH_PREFIX))
        }
    }

    #[inline(always)]
    fn ends_batch(&self, buffered: usize) -> bool {
        buffered >= BATCH || self.frames >= FRAMES_IN_BATCH
    }

    /// The parts have `len` bytes in all.
    #[inline(always)]
    fn append(&mut self, prefix: [u8; LENGTH_PREFIX], parts: &[RawBytes<'_>], len: usize) {
        self.frames += 1;
        self.buffer.reserve(LENGTH_PREFIX + len);
        self.buffer.extend_from_slice(&prefix);
        for part in parts {
            // SAFETY: the room was just reserved, and the part initialises it.
            unsafe {
                part.write(self.buffer.as_mut_ptr().add(self.buffer.len()));
                self.buffer.set_len(self.buffer.len() + part.len());
            }
        }
    }

    /// Returns whether any output left.
    pub fn push(&mut self, socket: &OwnedFd) -> bool {
        self.holds_output() && self.write(socket, RawBytes::from(&[][..]))
    }

    /// Writes the buffer and then `tail`, and keeps a copy of what the socket does not take. That copy is
    /// made only when the receiver is the slower side, and spares every caller from waiting.
    fn write(&mut self, socket: &OwnedFd, mut tail: RawBytes<'_>) -> bool {
        self.frames = 0;
        let front = &self.buffer[self.gone..];
        let outcome = match tail.len() {
            0 => net::send(socket, front, SendFlags::NOSIGNAL),
            _ => send_both(socket, [front.into(), tail]),
        };
        let taken = match outcome {
            Ok(taken) => taken,
            Err(Errno::AGAIN | Errno::INTR) => 0,
            Err(_) => {
                // This makes the reader see an end, whatever the error was.
                let _ = net::shutdown(socket, Shutdown::Both);
                *self = Self { broken: true, ..Self::default() };
                return true;
            }
        };
        tail.skip(taken.saturating_sub(front.len()));
        self.gone += taken.min(front.len());
        if self.gone == self.buffer.len() {
            self.buffer.clear();
            self.gone = 0;
        }
        tail.append_to(&mut self.buffer);
        self.congested = self.holds_output();
        taken > 0
    }
}

/// `IoSlice` would need a slice over memory that a peer may be writing.
fn send_both(socket: &OwnedFd, parts: [RawBytes<'_>; 2]) -> rustix::io::Result<usize> {
    let mut vectors =
        parts.map(|part| libc::iovec { iov_base: part.as_ptr().cast_mut().cast(), iov_len: part.len() });
    // SAFETY: an all-zero `msghdr` is valid, and both vectors are readable for their lengths.
    let sent = unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        message.msg_iov = vectors.as_mut_ptr();
        message.msg_iovlen = 2;
        libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL)
    };
    super::reader::count_or_errno(sent)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn tiny_frames_leave_before_they_have_used_up_the_default_credit() {
        let ((ours, _theirs), mut writer) = (UnixStream::pair().unwrap(), Writer::default());
        let socket = ours.into();
        let mut is_held = |_: &usize| {
            match writer.room(1) {
                // SAFETY: there is room for one byte.
                Some(room) => unsafe { room.write(0) },
                None => _ = writer.send(&socket, &[[0][..].into()], false, UNCOPIED),
            }
            writer.holds_output()
        };
        let affordable = crate::Config::default().eager_window.0 / crate::protocol::TAGGED_OVERHEAD;
        for _ in 0..2 {
            assert!(
                (affordable / 2..affordable * 3 / 4)
                    .contains(&(0..affordable).take_while(&mut is_held).count())
            );
        }
    }

    #[test]
    fn a_filler_goes_only_to_a_reader_that_skips_it() {
        let memory = vec![7; 8192];
        let payload = &memory[memory.as_ptr().align_offset(4096)..][..100];
        for skips_fillers in [false, true] {
            let ((ours, mut theirs), mut output) = (UnixStream::pair().unwrap(), Vec::new());
            let sent =
                Writer::new(Abilities { skips_fillers }).send(&ours.into(), &[payload.into()], true, 1);
            assert!(matches!(sent, Sent::Accepted));
            theirs.read_to_end(&mut output).unwrap();
            assert_eq!(filler::is(&output), skips_fillers);
            assert!(output.ends_with(&[&100u32.to_le_bytes(), payload].concat()));
        }
    }
}
