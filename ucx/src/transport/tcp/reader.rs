//! Cutting a stream into frames. The payload of a long frame goes from the socket straight to its place.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, RecvFlags};

use super::{LENGTH_PREFIX, MAX_FRAME, filler};
use crate::error::describe;
use crate::memory::RawBytes;
use crate::transport::liveness::CUT_OFF;
use crate::transport::{FRAME_START, Inbox, LinkId};

/// Holds the longest active message that is parked, which has no landing.
const SCRATCH: usize = 68 << 10;
/// After a landing, just enough is read to show where the next frame belongs.
const LOOK_AHEAD: usize = filler::LONGEST + LENGTH_PREFIX + FRAME_START;
/// With less than this to come, a frame is gathered and copied.
const WORTH_LANDING: usize = 4 << 10;
/// One busy link must not keep the others waiting.
const READS_PER_POLL: usize = 8;
const FRAMES_PER_POLL: usize = 256;

#[derive(Default)]
pub struct Reader {
    /// The part of the next frame that has arrived, with its prefix. During a landing, only its start.
    partial: Vec<u8>,
    landing: Option<Progress>,
}

#[derive(Clone, Copy)]
struct Progress {
    frame_len: usize,
    arrived: usize,
}

/// The reason why a link has failed.
type Failure = String;

impl Reader {
    #[cfg(any(test, fuzzing))]
    pub fn is_landing(&self) -> bool {
        self.landing.is_some()
    }

    /// Returns whether anything arrived.
    pub fn receive(
        &mut self,
        socket: &OwnedFd,
        scratch: &mut Vec<u8>,
        link: LinkId,
        inbox: &mut dyn Inbox,
    ) -> Result<bool, Failure> {
        scratch.resize(SCRATCH, 0);
        for reads in 0..READS_PER_POLL {
            let outcome = match self.landing {
                None => net::recv(socket, &mut scratch[..], RecvFlags::empty()).map(|(len, _)| (len, len)),
                Some(progress) => self.land(progress, socket, scratch, link, inbox),
            };
            let (arrived, in_scratch) = match outcome {
                Ok((0, _)) => return Err("it closed the connection".into()),
                Ok(counts) => counts,
                Err(Errno::AGAIN | Errno::INTR) => return Ok(reads > 0),
                Err(Errno::TIMEDOUT) => return Err(CUT_OFF.into()),
                Err(cause) => return Err(describe(cause)),
            };
            let frames = self.parse(&scratch[..in_scratch], link, inbox)?;
            // A short read has emptied the socket, and asking again would cost a system call.
            if (arrived < SCRATCH || frames >= FRAMES_PER_POLL) && self.landing.is_none() {
                break;
            }
        }
        Ok(true)
    }

    /// Returns how many bytes arrived, and how many of them belong to later frames and are in `scratch`.
    fn land(
        &mut self,
        Progress { frame_len, arrived }: Progress,
        socket: &OwnedFd,
        scratch: &mut [u8],
        link: LinkId,
        inbox: &mut dyn Inbox,
    ) -> rustix::io::Result<(usize, usize)> {
        let (start, missing) = (RawBytes::from(&self.partial[..]), frame_len - arrived);
        let read = match inbox.landing(link, start, frame_len) {
            Some(landing) => {
                let place = landing.payload.wrapping_add(arrived - landing.head_len);
                let vectors = [(place, missing), (scratch.as_mut_ptr(), LOOK_AHEAD)]
                    .map(|(base, iov_len)| libc::iovec { iov_base: base.cast(), iov_len });
                // SAFETY: the landing has room for the whole payload, and `scratch` for the look-ahead.
                count_or_errno(unsafe { libc::readv(socket.as_raw_fd(), vectors.as_ptr(), 2) })?
            }
            None => net::recv(socket, &mut scratch[..missing.min(SCRATCH)], RecvFlags::empty())?.0,
        };
        self.landing = (read < missing).then_some(Progress { frame_len, arrived: arrived + read });
        if self.landing.is_none() {
            inbox.landed(link, start, frame_len);
            self.partial.clear();
        }
        Ok((read, read.saturating_sub(missing)))
    }

    /// Returns how many frames lay wholly in `bytes`.
    fn parse(&mut self, mut bytes: &[u8], link: LinkId, inbox: &mut dyn Inbox) -> Result<usize, Failure> {
        if bytes.is_empty() {
            return Ok(0);
        }
        while !self.partial.is_empty() && !bytes.is_empty() {
            let missing = wire_len(&self.partial)? - self.partial.len();
            let (more, rest) = bytes.split_at(missing.min(bytes.len()));
            RawBytes::from(more).append_to(&mut self.partial);
            bytes = rest;
            if self.partial.len() == wire_len(&self.partial)? {
                deliver(&self.partial, link, inbox);
                self.partial.clear();
            }
        }
        let mut frames = 0;
        while let Some((frame, rest)) = bytes.split_at_checked(wire_len(bytes)?) {
            deliver(frame, link, inbox);
            (bytes, frames) = (rest, frames + 1);
        }
        let unfinished = if self.partial.is_empty() { bytes } else { &self.partial };
        match begin_landing(unfinished, link, inbox)? {
            Some((start, progress)) => {
                self.partial.clear();
                self.partial.extend_from_slice(&start);
                self.landing = Some(progress);
            }
            None => RawBytes::from(bytes).append_to(&mut self.partial),
        }
        Ok(frames)
    }
}

/// `frame` is whole, with its prefix.
#[inline]
fn deliver(frame: &[u8], link: LinkId, inbox: &mut dyn Inbox) {
    if !filler::is(frame) {
        inbox.frame(link, frame[LENGTH_PREFIX..].into());
    }
}

/// The length, with its prefix, of the frame that `bytes` start. Until that is known, the prefix's.
fn wire_len(bytes: &[u8]) -> Result<usize, Failure> {
    let prefix = bytes.first_chunk().map_or(0, |&prefix| u32::from_le_bytes(prefix));
    match prefix as usize {
        len @ ..=MAX_FRAME => Ok(LENGTH_PREFIX + len),
        len => filler::len(prefix)
            .map(|len| LENGTH_PREFIX + len)
            .ok_or_else(|| format!("it sent a frame of {len} bytes, and the limit is {MAX_FRAME}")),
    }
}

/// If the `unfinished` frame has a landing, moves its payload so far there, and returns its start.
fn begin_landing(
    unfinished: &[u8],
    link: LinkId,
    inbox: &mut dyn Inbox,
) -> Result<Option<([u8; FRAME_START], Progress)>, Failure> {
    let frame_len = wire_len(unfinished)? - LENGTH_PREFIX;
    let frame = unfinished.get(LENGTH_PREFIX..).unwrap_or_default();
    let Some(start) = frame.first_chunk().filter(|_| frame_len - frame.len() >= WORTH_LANDING) else {
        return Ok(None);
    };
    Ok(inbox.landing(link, start[..].into(), frame_len).map(|landing| {
        // SAFETY: the landing has room for the whole payload, of which this is the front.
        unsafe { RawBytes::from(&frame[landing.head_len..]).copy_to(landing.payload) };
        (*start, Progress { frame_len, arrived: frame.len() })
    }))
}

/// The result of a libc call that returns a count.
pub fn count_or_errno(result: isize) -> rustix::io::Result<usize> {
    usize::try_from(result)
        .map_err(|_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Result;
    use crate::transport::{Landing, Pace, Session, Station};
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    /// Lands the frames whose first byte is odd.
    #[derive(Default)]
    struct Collector {
        frames: Vec<Vec<u8>>,
        place: Vec<u8>,
        landings: usize,
    }

    impl Inbox for Collector {
        fn frame(&mut self, _: LinkId, frame: RawBytes<'_>) -> Pace {
            self.frames.push(RawBytes::concat(&[frame]));
            Pace::Continue
        }

        fn landing(&mut self, _: LinkId, mut start: RawBytes<'_>, frame_len: usize) -> Option<Landing> {
            let first: u8 = start.take().filter(|first| first % 2 == 1)?;
            self.place.resize(frame_len, first);
            Some(Landing { head_len: 1, payload: self.place[1..].as_mut_ptr() })
        }

        fn landed(&mut self, _: LinkId, _: RawBytes<'_>, _: usize) {
            self.frames.push(std::mem::take(&mut self.place));
            self.landings += 1;
        }

        fn accepted(&mut self, _: LinkId, _: Station, _: Session) {}
        fn completed(&mut self, _: LinkId, _: Result<()>) {}
        fn failed(&mut self, _: LinkId, _: &str) {}
    }

    fn read_in_pieces(stream: &[u8], mut piece: impl FnMut() -> usize) -> Result<Collector, Failure> {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(true).unwrap();
        let (socket, mut rest) = (OwnedFd::from(theirs), stream);
        let (mut reader, mut scratch, mut collector) = (Reader::default(), Vec::new(), Collector::default());
        while !rest.is_empty() {
            let (now, later) = rest.split_at(piece().min(rest.len()));
            ours.write_all(now).unwrap();
            while reader.receive(&socket, &mut scratch, 0, &mut collector)? {}
            rest = later;
        }
        Ok(collector)
    }

    #[test]
    fn frames_survive_any_cutting_of_the_stream() {
        let mut landings = 0;
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut frames, mut stream) = (Vec::new(), Vec::new());
            for _ in 0..30 {
                let longest = random.choice([3, 200, 9000, MAX_FRAME]).unwrap();
                let mut frame = vec![0; random.usize(..=longest)];
                random.fill(&mut frame);
                filler::append(&mut stream, random.usize(..128), std::ptr::null());
                stream.extend((frame.len() as u32).to_le_bytes());
                stream.extend(&frame);
                frames.push(frame);
            }
            let piece = || {
                let longest = random.choice([3, 300, 90_000]).unwrap();
                random.usize(1..=longest)
            };
            let collector = read_in_pieces(&stream, piece).unwrap();
            assert!(collector.frames == frames, "seed {seed}");
            landings += collector.landings;
        }
        assert!(landings > 100);
    }

    #[test]
    fn an_oversized_frame_fails_the_link() {
        let failure = read_in_pieces(&u32::MAX.to_le_bytes(), || 1).err().unwrap();
        assert!(failure.contains("4294967295 bytes"), "{failure}");
    }
}
