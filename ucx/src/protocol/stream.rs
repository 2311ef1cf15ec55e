//! The receiving end of a connection's stream of bytes.

use std::collections::VecDeque;

use super::PeerId;
use super::requests::{Begun, Received, RequestId, Requests, Subject};
use super::tags::Receive;
use crate::error::Error;
use crate::memory::{RawBytes, RawSink};

struct Reader {
    receive: Receive,
    filled: usize,
    /// It goes on until the sink is full.
    exact: bool,
}

impl Reader {
    fn room(&self) -> usize {
        self.receive.sink.capacity() - self.filled
    }

    fn is_satisfied(&self) -> bool {
        self.room() == 0 || (self.filled > 0 && !self.exact)
    }

    #[inline(always)]
    fn finish(self, requests: &mut Requests) {
        self.receive.finish(requests, Received { tag: 0, len: self.filled });
    }
}

/// There are never both readers and unread bytes.
#[derive(Default)]
pub struct Stream {
    readers: VecDeque<Reader>,
    buffer: Vec<u8>,
    /// How much of `buffer` has been read.
    read: usize,
    /// A frame is landing in the first reader's sink.
    landing: bool,
    /// Why no more will come.
    end: Option<Error>,
}

impl Stream {
    pub fn unread(&self) -> usize {
        self.buffer.len() - self.read
    }

    pub fn is_unread(&self) -> bool {
        self.unread() > 0
    }

    /// Why no more will come, if that is so.
    pub fn ending(&self) -> Option<&Error> {
        self.end.as_ref()
    }

    /// The receives that wait for bytes.
    pub fn receives(&self) -> impl Iterator<Item = RequestId> {
        self.readers.iter().map(|reader| reader.receive.request)
    }

    /// Starts a receive. Also returns how many buffered bytes it took.
    #[inline(always)]
    pub fn receive(
        &mut self,
        requests: &mut Requests,
        peer: PeerId,
        mut sink: RawSink,
        exact: bool,
    ) -> (Begun, usize) {
        let len = self.unread().min(sink.capacity());
        if len > 0 {
            sink.write(0, self.buffer[self.read..][..len].into());
            self.read += len;
            // Moving the rest to the front is paid for by having read as much.
            if self.read >= self.unread() {
                self.buffer.drain(..std::mem::take(&mut self.read));
            }
        }
        let begun = match &self.end {
            _ if len == sink.capacity() || (len > 0 && (!exact || self.end.is_some())) => {
                Begun::ended(sink.finish(), Received { tag: 0, len })
            }
            Some(error) => Begun::Failed(error.clone().into()),
            None => {
                let request = requests.start(Subject::Stream(peer));
                self.readers.push_back(Reader { receive: Receive { sink, request }, filled: len, exact });
                Begun::Pending(request)
            }
        };
        (begun, len)
    }

    /// Takes the bytes of a frame. Returns how many of them need no room in the buffer.
    #[inline(always)]
    pub fn arrive(&mut self, requests: &mut Requests, mut bytes: RawBytes<'_>) -> usize {
        let len = bytes.len();
        if self.end.is_some() {
            return len;
        }
        while let Some(reader) = self.readers.front_mut() {
            let piece = bytes.front(reader.room());
            reader.receive.sink.write(reader.filled, piece);
            reader.filled += bytes.skip(piece.len());
            self.finish_first_if_satisfied(requests);
            if bytes.len() == 0 {
                return len;
            }
        }
        bytes.append_to(&mut self.buffer);
        len - bytes.len()
    }

    /// Whether the last reader has been served, so that more bytes would have to be buffered.
    pub fn has_no_reader(&self) -> bool {
        self.readers.is_empty()
    }

    /// Where the `len` bytes of a frame belong, if they all go to one place.
    pub fn landing(&mut self, len: usize) -> Option<*mut u8> {
        let reader = self.readers.front().filter(|reader| len <= reader.room())?;
        let start = reader.receive.sink.contiguous()?;
        self.landing = true;
        Some(start.wrapping_add(reader.filled))
    }

    /// False if those bytes had no landing.
    pub fn landed(&mut self, requests: &mut Requests, len: usize) -> bool {
        match self.readers.front_mut() {
            Some(reader) if std::mem::take(&mut self.landing) && len <= reader.room() => reader.filled += len,
            _ => return self.end.is_some(),
        }
        self.finish_first_if_satisfied(requests);
        true
    }

    #[inline(always)]
    fn finish_first_if_satisfied(&mut self, requests: &mut Requests) {
        if self.readers.front().is_some_and(Reader::is_satisfied) {
            self.readers.pop_front().expect("it is there").finish(requests);
        }
    }

    /// A receive that has had bytes ends with those, so that none is lost.
    pub fn cancel(&mut self, requests: &mut Requests, request: RequestId, error: &Error) {
        match self.readers.iter().position(|reader| reader.receive.request == request) {
            Some(0) if self.landing => self.readers[0].exact = false,
            Some(index) => stop(self.readers.remove(index).expect("it is there"), requests, error),
            None => {}
        }
    }

    /// Before a close: cancels every receive. One that a frame is landing in ends later, for the same reason.
    pub fn cancel_unfilled(&mut self, requests: &mut Requests) {
        if self.landing {
            self.end.get_or_insert(Error::Cancelled);
        }
        let first = usize::from(self.landing).min(self.readers.len());
        self.readers.drain(first..).for_each(|reader| stop(reader, requests, &Error::Cancelled));
    }

    /// No more will come. What is buffered can still be read.
    pub fn end(&mut self, requests: &mut Requests, error: &Error) {
        let error = self.end.get_or_insert_with(|| error.clone());
        self.readers.drain(..).for_each(|reader| stop(reader, requests, error));
    }

    /// Returns how many bytes were dropped.
    pub fn drop_unread(&mut self) -> usize {
        std::mem::take(&mut self.buffer).len() - std::mem::take(&mut self.read)
    }
}

fn stop(reader: Reader, requests: &mut Requests, error: &Error) {
    match reader.filled {
        0 => reader.receive.fail(requests, error.clone()),
        _ => reader.finish(requests),
    }
}
