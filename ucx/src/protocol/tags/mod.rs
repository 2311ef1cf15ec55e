//! Matching tagged messages with receives, and keeping those that come first.

mod arrival;
mod in_order;
mod limit;

use super::PeerId;
use super::exchange::{Claim, Task};
use super::requests::{Begun, Received, RequestId, Requests, Subject};
use super::tag_queue::{NodeId, Pattern, TagQueue};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::memory::{RawSink, Store};
#[cfg(test)]
pub use arrival::TINY;
pub use arrival::{Arrival, Body, Receive, Taker, check_fit};
use in_order::InOrder;
pub use in_order::SMALL;
use limit::Limit;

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
    in_order: InOrder,
    posted: TagQueue<Receive>,
    arrivals: TagQueue<(Arrival, Charge)>,
    /// How many of the arrivals belong to active messages.
    payloads: usize,
    pub limit: Limit,
    /// The peers whose credit is withheld.
    pub held_back: Vec<PeerId>,
}

impl Tags {
    pub fn new(config: &Config) -> Self {
        let (posted, arrivals) = (TagQueue::new(), TagQueue::new());
        Self {
            in_order: InOrder::default(),
            posted,
            arrivals,
            payloads: 0,
            limit: Limit::new(config),
            held_back: Vec::new(),
        }
    }

    /// Takes the oldest receive that wants this tag.
    #[inline]
    pub fn take_posted(&mut self, requests: &mut Requests, tag: u64) -> Option<Receive> {
        let receive = self.take_first_receive(tag).or_else(|| {
            self.spill_receives(requests);
            self.posted.oldest_for_tag(tag).map(|id| self.posted.remove(id))
        })?;
        requests.set_subject(receive.request, Subject::Matched);
        self.limit.note_match();
        Some(receive)
    }

    /// Ends a receive that no message has matched.
    pub fn cancel(&mut self, requests: &mut Requests, request: RequestId, error: &Error) {
        self.spill_receives(requests);
        if let Some(Subject::Posted(Some(id))) = requests.subject(request) {
            self.posted.remove(id).fail(requests, error.clone());
        }
    }

    /// Keeps a message that no receive wants yet.
    #[inline]
    pub fn keep(&mut self, from: PeerId, tag: u64, arrival: Arrival) -> NodeId {
        self.spill_messages();
        self.limit.memory += arrival.memory();
        let charge = if self.limit.is_kept() { Charge::Limit } else { Charge::Sender(from as u32) };
        self.arrivals.push(Pattern::exactly(tag), (arrival, charge))
    }

    /// Keeps the payload of an active message, which only its handler can find.
    pub fn keep_aside(&mut self, arrival: Arrival) -> NodeId {
        self.payloads += 1;
        self.arrivals.put_aside(Pattern::exactly(0), (arrival, Charge::Mailbox))
    }

    #[inline]
    pub fn find(&mut self, wanted: Pattern) -> Option<(NodeId, Received)> {
        self.spill_messages();
        let id = self.arrivals.oldest_matching(wanted)?;
        let (tag, (arrival, _)) = self.arrivals.get(id);
        Some((id, Received { tag, len: arrival.len }))
    }

    /// Whether receiving this message would wait for nothing.
    pub fn is_whole(&mut self, id: NodeId) -> bool {
        !matches!(self.arrivals.get(id).1.0.body, Body::Arriving(_) | Body::Offered(_))
    }

    /// Takes a message out of matching. It is then for `receive` or `discard`.
    pub fn set_aside(&mut self, id: NodeId) {
        self.arrivals.set_aside(id);
        self.limit.note_match();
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
        if let Some((id, _)) = self.find(wanted) {
            self.limit.note_match();
            return self.receive(requests, tasks, id, sink);
        }
        self.spill_receives(requests);
        let request = requests.start(Subject::Posted(Some(self.posted.next_id())));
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
            return Begun::Failed(error.into());
        }
        if let Body::Arriving(taker) = &mut arrival.body {
            let request = requests.start(Subject::Matched);
            *taker = Taker::Receive(Box::new(Receive { sink, request }));
            self.arrivals.set_aside(id);
            return Begun::Pending(request);
        }
        let Arrival { len, claim, body } = self.remove(tasks, id);
        let mut lost = Ok(());
        match body {
            Body::Tiny(bytes) => sink.write(0, bytes[..len].into()),
            Body::Stored(store) => sink.write(0, store.raw()),
            Body::Lost(error) => lost = Err(error),
            Body::Offered(terms) => {
                let (claim, request) =
                    (*claim.expect("an offer has a ticket"), requests.start(Subject::Matched));
                tasks.push(Task::Accept { claim, terms, received, receive: Receive { sink, request } });
                return Begun::Pending(request);
            }
            Body::Arriving(_) => unreachable!("that was dealt with"),
        }
        tasks.extend(claim.map(|claim| Task::Acknowledge(*claim)));
        Begun::ended(lost.and(sink.finish()), received)
    }

    /// Drops a message. To its sender that is as good as a receive.
    pub fn discard(&mut self, tasks: &mut Vec<Task>, id: NodeId) {
        let claim = self.drop_arrival(tasks, id);
        tasks.extend(claim.map(Task::Acknowledge));
    }

    /// Drops the message of this claim, unless a receive has matched it. Returns whether it did.
    pub fn withdraw(&mut self, tasks: &mut Vec<Task>, tag: u64, claim: Claim) -> bool {
        let chosen = |(arrival, _): &(Arrival, _)| arrival.claim.as_deref() == Some(&claim);
        if let Some(id) = self.arrivals.find_in_chain(Pattern::exactly(tag), chosen) {
            return self.drop_arrival(tasks, id).is_some();
        }
        // An active message still goes to its handler, which finds the payload gone.
        let is_payload = |entry: &&mut (Arrival, Charge)| matches!(entry.1, Charge::Mailbox) && chosen(entry);
        let payload = if self.payloads > 0 { self.arrivals.entries().find(is_payload) } else { None };
        payload
            .map(|(arrival, _)| (arrival.claim, arrival.body) = (None, Body::Lost(Error::Cancelled)))
            .is_some()
    }

    fn drop_arrival(&mut self, tasks: &mut Vec<Task>, id: NodeId) -> Option<Claim> {
        let (_, (arrival, _)) = self.arrivals.get(id);
        let claim = arrival.claim.take();
        if let Body::Arriving(taker) = &mut arrival.body {
            *taker = Taker::Nobody;
            self.arrivals.set_aside(id);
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
        match charge {
            Charge::Mailbox => self.payloads -= 1,
            _ => self.limit.memory -= arrival.memory(),
        }
        match charge {
            _ if self.held_back.is_empty() => {}
            _ if self.limit.is_kept() => tasks.push(Task::RelieveAll),
            Charge::Sender(peer) => tasks.push(Task::Relieve(peer as PeerId, arrival.memory())),
            _ => {}
        }
        arrival
    }
}
