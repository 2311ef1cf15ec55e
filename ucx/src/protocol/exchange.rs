//! The state of two-sided messages that belongs to the whole worker, and not to one peer.

use super::PeerId;
use super::choice::Selectors;
use super::frame::{Ready, Share};
use super::ledger::{Ledger, Ticket};
use super::peer::Stopwatch;
use super::requests::{Received, RequestId, Requests};
use super::tags::{Receive, Tags};
use crate::config::{Config, Scheme};
use crate::error::{Error, Result};
use crate::memory::{RawSource, Region};

/// Told why a connection has ended.
pub type Callback = Box<dyn FnOnce(Error) + Send>;

pub struct Exchange {
    pub tags: Tags,
    pub offers: Ledger<Offer>,
    pub intakes: Ledger<Intake>,
    pub tasks: Vec<Task>,
    pub selectors: Selectors,
    /// Due to be run by the program.
    pub callbacks: Vec<(Callback, Error)>,
    /// Takes them instead, if they are to run on another worker.
    pub callback_relay: Option<Box<dyn Fn(Callback, Error) + Send>>,
}

impl Exchange {
    pub fn new(config: &Config) -> Self {
        Self {
            tags: Tags::new(config),
            offers: Ledger::new(),
            intakes: Ledger::new(),
            tasks: Vec::new(),
            selectors: Selectors::new(config),
            callbacks: Vec::new(),
            callback_relay: None,
        }
    }

    pub fn call_back(&mut self, callback: Callback, error: Error) {
        match &self.callback_relay {
            Some(relay) => relay(callback, error),
            None => self.callbacks.push((callback, error)),
        }
    }
}

/// The sender's side of a rendezvous or of a synchronous send.
pub struct Offer {
    pub peer: PeerId,
    /// Zero for an active message.
    pub tag: u64,
    /// Once it has been asked back: the outcome if it is given back.
    pub withdrawal: Option<Box<Error>>,
    /// The region that the receiver reads. It goes before the source does.
    pub loan: Option<Region>,
    /// Absent if the data went eagerly.
    pub source: Option<RawSource>,
    /// The receiver has said all that it may say.
    pub answered: bool,
    /// The receiver's side, while this one writes to it.
    pub intake: Ticket,
    pub request: RequestId,
}

impl Offer {
    pub fn end(self, requests: &mut Requests, error: Option<&Error>) {
        drop((self.loan, self.source));
        match error {
            None => requests.finish_part(self.request),
            Some(error) => requests.fail_part(self.request, error),
        }
    }
}

/// A sender that waits for an answer. It counts as a reference to the peer.
#[derive(Clone, Copy, PartialEq)]
pub struct Claim {
    pub peer: PeerId,
    pub offer: Ticket,
}

/// How the sender of a rendezvous wants it done.
pub struct Terms {
    pub scheme: Scheme,
    /// A read need not be one if a copy is faster.
    pub may_copy: bool,
    /// For a read.
    pub key: Vec<u8>,
    pub offset: u64,
}

/// The receiver's side of a rendezvous.
pub struct Intake {
    pub claim: Claim,
    pub received: Received,
    /// The region that the sender writes. It goes before the sink does.
    pub loan: Option<Region>,
    pub receive: Receive,
    pub stage: Stage,
    /// False if a GPU takes part, whose pace says nothing of the host's.
    pub is_gauged: bool,
    /// For the gauge, from the first chunk or from the start of a shared copy.
    pub stopwatch: Option<Stopwatch>,
}

impl Intake {
    pub fn end(self, requests: &mut Requests, outcome: Result<()>) {
        drop(self.loan);
        match outcome {
            Ok(()) => self.receive.finish(requests, self.received),
            Err(error) => self.receive.fail(requests, error),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Stage {
    Reading,
    /// The front has been read, and the sender is writing the rest.
    Shared,
    /// Waiting for the sender's chunks, of which so many bytes have come, or else for its write.
    Awaiting(usize),
    Filled,
}

/// Work that a poll finds and must leave until it is over, since it sends or changes the table of regions.
pub enum Task {
    Acknowledge(Claim),
    /// The sender gets its message back.
    Return(Claim),
    Accept {
        claim: Claim,
        terms: Box<Terms>,
        received: Received,
        receive: Receive,
    },
    /// With the key, if any.
    Deliver(Ready, Vec<u8>),
    WriteShare(Box<Share>),
    /// With whether the sender's write has worked.
    EndShare(Ticket, bool),
    /// With whether it has been given back.
    EndOffer(Ticket, bool),
    EndIntake(Ticket),
    /// Unexpected messages are within their limit again.
    RelieveAll,
    /// A message has gone whose price was withheld from this peer.
    Relieve(PeerId, usize),
}
