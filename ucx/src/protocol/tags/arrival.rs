//! The two halves of a match: a receive that waits for a message, and a message that waits for a buffer.

use crate::error::{Error, Result};
use crate::memory::{RawBytes, RawSink, Store};
use crate::protocol::credit::{OFFER_PRICE, TAGGED_OVERHEAD};
use crate::protocol::exchange::{Claim, Terms};
use crate::protocol::requests::{Received, RequestId, Requests};

/// A message of up to this length is kept in its place in the queue.
pub const TINY: usize = 32;

pub struct Receive {
    pub sink: RawSink,
    pub request: RequestId,
}

impl Receive {
    /// Ends the receive, once the whole message is in the sink.
    #[inline]
    pub fn finish(self, requests: &mut Requests, received: Received) {
        match self.sink.finish() {
            Ok(()) => requests.finish_receive(self.request, received),
            Err(error) => requests.fail_part(self.request, &error),
        }
    }

    pub fn fail(self, requests: &mut Requests, error: Error) {
        drop(self.sink);
        requests.fail_part(self.request, &error);
    }
}

#[inline]
pub fn check_fit(Received { tag, len }: Received, sink: &RawSink) -> Result<()> {
    if len <= sink.capacity() {
        Ok(())
    } else {
        Err(Error::Truncated { tag, len, capacity: sink.capacity() })
    }
}

/// A message for which there is no buffer yet.
pub struct Arrival {
    pub len: usize,
    /// Present if the sender waits for an answer.
    pub claim: Option<Box<Claim>>,
    pub body: Body,
}

pub enum Body {
    Tiny([u8; TINY]),
    Stored(Store),
    /// More frames are to come.
    Arriving(Taker),
    /// It is still at the sender.
    Offered(Box<Terms>),
    /// The connection failed before all of it had come, or there was no memory to keep it in.
    Lost(Error),
}

/// Who gets a message when it has arrived.
pub enum Taker {
    Undecided,
    Receive(Box<Receive>),
    Nobody,
}

impl Body {
    /// `None` if there is no memory.
    #[inline]
    pub fn copy_of(bytes: RawBytes<'_>) -> Option<Self> {
        if bytes.len() > TINY {
            return Store::copy_of(bytes).map(Self::Stored);
        }
        let mut copy = [0; TINY];
        // SAFETY: the array is long enough.
        unsafe { bytes.copy_to(copy.as_mut_ptr()) };
        Some(Self::Tiny(copy))
    }
}

impl Arrival {
    /// What it is counted as.
    #[inline]
    pub fn memory(&self) -> usize {
        match self.body {
            Body::Offered(_) => OFFER_PRICE,
            _ => self.len.saturating_add(TAGGED_OVERHEAD),
        }
    }
}
