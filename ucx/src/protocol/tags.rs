//! Matching tagged messages with receives, and keeping those that come first.

use std::time::{Duration, Instant};

use super::PeerId;
use super::credit::{OFFER_PRICE, TAGGED_OVERHEAD};
use super::exchange::{Claim, Task, Terms};
use super::requests::{Begun, Received, RequestId, Requests, Subject};
use super::tag_queue::{NodeId, Pattern, TagQueue};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::memory::{RawBytes, RawSink, Store};

/// A message of up to this length is kept in its place in the queue.
pub const TINY: usize = 32;
/// A program that does not ask may be computing, so no pause counts for more than this share of the timeout.
const FEWEST_PAUSES: u32 = 4;

pub struct Receive {
    pub sink: RawSink,
    pub request: RequestId,
}

impl Receive {
    /// Ends the receive, once the whole message is in the sink.
    #[inline]
    pub fn finish(self, requests: &mut Requests, received: Received) {
        requests.finish_receive(self.request, self.sink.finish().map(|()| received));
    }

    pub fn fail(self, requests: &mut Requests, error: Error) {
        drop(self.sink);
        requests.finish_receive(self.request, Err(error));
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
    /// The connection failed before all of it had come.
    Lost(Error),
}

/// Who gets a message when it has arrived.
pub enum Taker {
    Undecided,
    Receive(Box<Receive>),
    Nobody,
}

impl Body {
    #[inline]
    pub fn tiny(bytes: RawBytes<'_>) -> Self {
        let mut copy = [0; TINY];
        // SAFETY: no more than the array's length is copied.
        unsafe { bytes.front(TINY).copy_to(copy.as_mut_ptr()) };
        Self::Tiny(copy)
    }
}

impl Arrival {
    /// What it is counted as.
    #[inline]
    fn memory(&self) -> usize {
        match self.body {
            Body::Offered(_) => OFFER_PRICE,
            _ => self.len.saturating_add(TAGGED_OVERHEAD),
        }
    }
}

/// Who pays for the room that a message takes.
#[derive(Clone, Copy)]
enum Charge {
    /// The window of active messages.
    Mailbox,
    Limit,
    /// It came beyond the limit, so the credit of this peer does. A whole `PeerId` would lengthen every node.
    Sender(u32),
}

pub struct Tags {
    pub posted: TagQueue<Receive>,
    arrivals: TagQueue<(Arrival, Charge)>,
    memory: usize,
    limit: usize,
    has_overflowed: bool,
    /// The peers whose credit is withheld.
    pub held_back: Vec<PeerId>,
    patience: Option<Duration>,
    /// Since the last match: when the program last asked in vain for something, and how long it has waited.
    asking: Option<(Instant, Duration)>,
    /// It has asked since it last went to sleep.
    wants_reminder: bool,
}

impl Tags {
    pub fn new(config: &Config) -> Self {
        Self {
            posted: TagQueue::new(),
            arrivals: TagQueue::new(),
            memory: 0,
            limit: config.unexpected_limit.0,
            has_overflowed: false,
            held_back: Vec::new(),
            patience: config.unexpected_timeout.0,
            asking: None,
            wants_reminder: false,
        }
    }

    #[cfg(test)]
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Whether the sender of one more unexpected message may have its credit back.
    #[inline]
    pub fn has_room_for(&mut self, price: usize) -> bool {
        let has_room = self.memory.saturating_add(price) <= self.limit;
        if !has_room && !std::mem::replace(&mut self.has_overflowed, true) {
            emit!(
                Info,
                "unexpected messages have filled UCX_UNEXPECTED_LIMIT ({} bytes): their senders now wait",
                self.limit
            );
        }
        has_room
    }

    /// Takes the oldest receive that wants this tag.
    #[inline]
    pub fn take_posted(&mut self, requests: &mut Requests, tag: u64) -> Option<Receive> {
        let id = self.posted.oldest_for_tag(tag)?;
        let receive = self.posted.remove(id);
        requests.set_subject(receive.request, Subject::Matched);
        self.asking = None;
        Some(receive)
    }

    /// Keeps a message that no receive wants yet.
    #[inline]
    pub fn keep(&mut self, from: PeerId, tag: u64, arrival: Arrival) -> NodeId {
        self.memory += arrival.memory();
        let charge = if self.memory <= self.limit { Charge::Limit } else { Charge::Sender(from as u32) };
        self.arrivals.push(Pattern::exactly(tag), (arrival, charge))
    }

    /// Keeps the payload of an active message, which only its handler can find.
    pub fn keep_aside(&mut self, arrival: Arrival) -> NodeId {
        self.arrivals.put_aside(Pattern::exactly(0), (arrival, Charge::Mailbox))
    }

    #[inline]
    pub fn find(&mut self, wanted: Pattern) -> Option<(NodeId, Received)> {
        let id = self.arrivals.oldest_matching(wanted)?;
        let (tag, (arrival, _)) = self.arrivals.get(id);
        Some((id, Received { tag, len: arrival.len }))
    }

    /// Takes a message out of matching. It is then for `receive` or `discard`.
    pub fn set_aside(&mut self, id: NodeId) {
        self.arrivals.set_aside(id);
        self.asking = None;
    }

    /// Receives the oldest message that `wanted` matches, now or when it comes.
    #[inline]
    pub fn post(
        &mut self,
        requests: &mut Requests,
        tasks: &mut Vec<Task>,
        wanted: Pattern,
        sink: RawSink,
    ) -> Begun {
        if let Some(id) = self.arrivals.oldest_matching(wanted) {
            return self.receive(requests, tasks, id, sink);
        }
        let request = requests.start(Subject::Posted(self.posted.next_id()));
        self.posted.push(wanted, Receive { sink, request });
        Begun::Pending(request)
    }

    #[inline]
    pub fn receive(
        &mut self,
        requests: &mut Requests,
        tasks: &mut Vec<Task>,
        id: NodeId,
        mut sink: RawSink,
    ) -> Begun {
        let (tag, (arrival, _)) = self.arrivals.get(id);
        let received = Received { tag, len: arrival.len };
        if let Err(error) = check_fit(received, &sink) {
            self.discard(tasks, id);
            return Begun::Done(Err(error));
        }
        if let Body::Arriving(taker) = &mut arrival.body {
            let request = requests.start(Subject::Matched);
            *taker = Taker::Receive(Box::new(Receive { sink, request }));
            self.set_aside(id);
            return Begun::Pending(request);
        }
        let Arrival { len, claim, body } = self.remove(tasks, id);
        let outcome = match body {
            Body::Tiny(bytes) => Ok(sink.write(0, bytes[..len].into())),
            Body::Stored(store) => Ok(sink.write(0, store.raw())),
            Body::Lost(error) => Err(error),
            Body::Offered(terms) => {
                let (claim, request) =
                    (*claim.expect("an offer has a ticket"), requests.start(Subject::Matched));
                tasks.push(Task::Accept { claim, terms, received, receive: Receive { sink, request } });
                return Begun::Pending(request);
            }
            Body::Arriving(_) => unreachable!("that was dealt with"),
        };
        tasks.extend(claim.map(|claim| Task::Acknowledge(*claim)));
        Begun::Done(outcome.and(sink.finish()).map(|()| received))
    }

    /// Drops a message. To its sender that is as good as a receive.
    pub fn discard(&mut self, tasks: &mut Vec<Task>, id: NodeId) {
        let claim = self.drop_arrival(tasks, id);
        tasks.extend(claim.map(Task::Acknowledge));
    }

    /// Drops the message of this claim, unless a receive has matched it. Returns whether it did.
    pub fn withdraw(&mut self, tasks: &mut Vec<Task>, tag: u64, claim: Claim) -> bool {
        let chosen = |(arrival, _): &(Arrival, _)| arrival.claim.as_deref() == Some(&claim);
        let found = self.arrivals.find_in_chain(Pattern::exactly(tag), chosen);
        found.and_then(|id| self.drop_arrival(tasks, id)).is_some()
    }

    fn drop_arrival(&mut self, tasks: &mut Vec<Task>, id: NodeId) -> Option<Claim> {
        let (_, (arrival, _)) = self.arrivals.get(id);
        let claim = arrival.claim.take();
        if let Body::Arriving(taker) = &mut arrival.body {
            *taker = Taker::Nobody;
            self.set_aside(id);
        } else {
            self.remove(tasks, id);
        }
        claim.map(|claim| *claim)
    }

    /// A message that was arriving is whole, or never will be.
    pub fn arrived(
        &mut self,
        requests: &mut Requests,
        tasks: &mut Vec<Task>,
        id: NodeId,
        outcome: Result<Store>,
    ) {
        let (tag, (arrival, _)) = self.arrivals.get(id);
        let body = outcome.map_or_else(Body::Lost, Body::Stored);
        let mut receive = match std::mem::replace(&mut arrival.body, body) {
            Body::Arriving(Taker::Receive(receive)) => *receive,
            Body::Arriving(Taker::Nobody) => return drop(self.remove(tasks, id)),
            _ => return,
        };
        let Arrival { len, claim, body } = self.remove(tasks, id);
        tasks.extend(claim.map(|claim| Task::Acknowledge(*claim)));
        match body {
            Body::Lost(error) => receive.fail(requests, error),
            Body::Stored(store) => {
                receive.sink.write(0, store.raw());
                receive.finish(requests, Received { tag, len });
            }
            _ => unreachable!("it was set above"),
        }
    }

    #[inline]
    fn remove(&mut self, tasks: &mut Vec<Task>, id: NodeId) -> Arrival {
        let (arrival, charge) = self.arrivals.remove(id);
        self.memory -= if matches!(charge, Charge::Mailbox) { 0 } else { arrival.memory() };
        match charge {
            _ if self.held_back.is_empty() => {}
            _ if self.memory <= self.limit => tasks.push(Task::RelieveAll),
            Charge::Sender(peer) => tasks.push(Task::Relieve(peer as PeerId, arrival.memory())),
            _ => {}
        }
        self.asking = None;
        arrival
    }

    /// The program asks for something that may be stuck behind the limit. Fails once it has done so for
    /// too long, with no message matched meanwhile.
    pub fn check_patience(&mut self, what: &str) -> Result<()> {
        let (Some(patience), now) = (self.patience, Instant::now()) else { return Ok(()) };
        let so_far = |(asked_at, waited)| Duration::min(now - asked_at, patience / FEWEST_PAUSES) + waited;
        let waited = self.asking.take().map_or(Duration::ZERO, so_far);
        if waited < patience {
            (self.asking, self.wants_reminder) = (Some((now, waited)), true);
            return Ok(());
        }
        Err(Error::Flooded(format!(
            "{what} for {:.1} s while {} bytes of messages that no receive wants hold a sender back; \
             receive those first, or raise UCX_UNEXPECTED_LIMIT from {} bytes (or UCX_UNEXPECTED_TIMEOUT, \
             if the wait is for another sender)",
            waited.as_secs_f64(),
            self.memory,
            self.limit
        )))
    }

    /// When a program that has asked in vain, and now goes to sleep, must be woken to ask again.
    pub fn take_reminder(&mut self) -> Option<Duration> {
        std::mem::take(&mut self.wants_reminder).then_some(self.patience? / FEWEST_PAUSES)
    }
}
