//! The common case of matching: contiguous receives and small messages that meet in the order they came.
//!
//! They wait in plain queues, of which only the first entry is looked at. Anything else first spills them
//! into the queues that can be searched. So an entry is here only while its searchable queue is empty.

use std::collections::VecDeque;

use zerocopy::FromZeros;

use super::{Arrival, Body, Receive, Tags};
use crate::error::Error;
use crate::memory::{Compose, RawBytes, Sink};
use crate::protocol::credit::TAGGED_OVERHEAD;
use crate::protocol::requests::{Begun, Received, RequestId, Requests, Subject};
use crate::protocol::tag_queue::Pattern;

/// The longest message that waits here. With its tag and length it takes 128 bytes.
pub const SMALL: usize = 112;
/// More than one read of a socket brings, even of empty messages.
const MOST_MESSAGES: usize = 8192;

#[derive(Default)]
pub struct InOrder {
    receives: VecDeque<PlainReceive>,
    messages: Messages,
}

/// A ring that is written in place. Pushing on a `VecDeque` would copy each message twice.
#[derive(Default)]
struct Messages {
    /// Made for the first message.
    slots: Option<Box<[SmallMessage; MOST_MESSAGES]>>,
    taken: usize,
    added: usize,
}

impl Messages {
    #[inline]
    fn len(&self) -> usize {
        self.added - self.taken
    }

    #[inline]
    fn front(&self) -> Option<&SmallMessage> {
        self.slots.as_ref().filter(|_| self.len() > 0).map(|slots| &slots[self.taken % MOST_MESSAGES])
    }

    /// There must be room.
    #[inline]
    fn add(&mut self) -> &mut SmallMessage {
        // Starting over keeps a queue that is mostly short within a few pages.
        if self.len() == 0 {
            (self.taken, self.added) = (0, 0);
        }
        self.added += 1;
        &mut self.slots.get_or_insert_with(Self::empty_slots)[(self.added - 1) % MOST_MESSAGES]
    }

    #[cold]
    fn empty_slots() -> Box<[SmallMessage; MOST_MESSAGES]> {
        FromZeros::new_box_zeroed().expect("there is memory")
    }
}

#[derive(Clone, Copy)]
struct PlainReceive {
    wanted: Pattern,
    start: *mut u8,
    capacity: usize,
    request: RequestId,
}

// SAFETY: as for the sink that it stands for.
unsafe impl Send for PlainReceive {}

impl From<PlainReceive> for Receive {
    #[inline]
    fn from(PlainReceive { start, capacity, request, .. }: PlainReceive) -> Self {
        // SAFETY: the promise that `post_in_order` was given.
        Self { sink: unsafe { Sink::raw(start, capacity).erase() }, request }
    }
}

#[derive(Clone, Copy, FromZeros)]
struct SmallMessage {
    tag: u64,
    len: usize,
    bytes: [u8; SMALL],
}

impl Tags {
    /// Like `post`. `None` if it is not the common case.
    ///
    /// # Safety
    /// `start` must stay writable for `capacity` bytes until the receive has completed.
    #[inline(always)]
    pub unsafe fn post_in_order(
        &mut self,
        requests: &mut Requests,
        wanted: Pattern,
        start: *mut u8,
        capacity: usize,
    ) -> Option<Begun> {
        match self.in_order.messages.front() {
            None if self.arrivals.is_empty() && self.posted.is_empty() => {
                let request = requests.start(Subject::Posted(None));
                self.in_order.receives.push_back(PlainReceive { wanted, start, capacity, request });
                Some(Begun::Pending(request))
            }
            Some(&SmallMessage { tag, len, ref bytes })
                if wanted.matches(tag) && len <= capacity && self.held_back.is_empty() =>
            {
                // SAFETY: the caller's promise, and the message fits.
                unsafe { RawBytes::from(&bytes[..]).front(len).write(start) };
                self.in_order.messages.taken += 1;
                self.limit.memory -= len + TAGGED_OVERHEAD;
                self.limit.note_match();
                Some(Begun::Done(Received { tag, len }))
            }
            _ => None,
        }
    }

    /// Delivers or keeps a whole message, whose credit is then free, and says whether it took the last
    /// receive. `None` if it is not the common case.
    #[inline(always)]
    pub fn arrive_in_order(
        &mut self,
        requests: &mut Requests,
        tag: u64,
        bytes: RawBytes<'_>,
    ) -> Option<bool> {
        let (InOrder { receives, messages }, len) = (&mut self.in_order, bytes.len());
        match receives.front() {
            Some(&PlainReceive { wanted, start, capacity, request })
                if wanted.matches(tag) && len <= capacity =>
            {
                // SAFETY: the promise that `post_in_order` was given, and the message fits.
                unsafe { bytes.write(start) };
                receives.pop_front();
                requests.finish_receive(request, Received { tag, len });
                self.limit.note_match();
                Some(receives.is_empty())
            }
            None if len <= SMALL
                && messages.len() < MOST_MESSAGES
                && self.posted.is_empty()
                && self.arrivals.is_empty()
                && self.limit.try_take(len + TAGGED_OVERHEAD) =>
            {
                let message = messages.add();
                (message.tag, message.len) = (tag, len);
                // SAFETY: the message is no longer than the array.
                unsafe { bytes.write(message.bytes.as_mut_ptr()) };
                Some(false)
            }
            _ => None,
        }
    }

    /// The first receive, if it wants this tag.
    #[inline]
    pub(super) fn take_first_receive(&mut self, tag: u64) -> Option<Receive> {
        let receives = &mut self.in_order.receives;
        receives.front().filter(|first| first.wanted.matches(tag))?;
        receives.pop_front().map(Receive::from)
    }

    #[inline]
    pub fn has_no_receive(&self) -> bool {
        self.in_order.receives.is_empty() && self.posted.is_empty()
    }

    #[inline]
    pub(super) fn spill_receives(&mut self, requests: &mut Requests) {
        while let Some(receive) = self.in_order.receives.pop_front() {
            let id = self.posted.push(receive.wanted, receive.into());
            requests.set_subject(receive.request, Subject::Posted(Some(id)));
        }
    }

    #[inline]
    pub(super) fn spill_messages(&mut self) {
        while let Some(&SmallMessage { tag, len, ref bytes }) = self.in_order.messages.front() {
            let lost =
                || Body::Lost(Error::System(format!("there was no memory for a message of {len} bytes")));
            let body = Body::copy_of(bytes[..len].into()).unwrap_or_else(lost);
            let arrival = Arrival { len, claim: None, body };
            self.in_order.messages.taken += 1;
            self.arrivals.push(Pattern::exactly(tag), (arrival, super::Charge::Limit));
        }
    }
}
