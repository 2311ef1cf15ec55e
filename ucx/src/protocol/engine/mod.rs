//! The protocol state of one worker, and what moves it on.

mod accesses;
mod attaching;
mod completions;
mod connections;
mod flood;
#[cfg(test)]
mod inspection;
mod messages;
mod rendezvous;

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::PeerId;
use super::credit::Windows;
use super::exchange::Exchange;
use super::lane::Io;
use super::mailbox::{Hand, Handed, Mailbox};
use super::peer::{Epoch, Peer};
use super::peers::Peers;
use super::ports::{self, Port, Ports};
use super::receive::{Effects, Receiver};
use super::requests::{Begun, RequestId, Requests};
use crate::config::Config;
use crate::error::Result;
use crate::memory::RawBytes;
use crate::transport::doorway::Doorway;
use crate::transport::{Annex, Attributes, Effort, Glance, Inbox, Interface, Line, LinkId, Registrar};
pub use connections::{AddressReader, Destination};

/// An operation that has started: `None` if it is complete already.
pub type Started = Option<RequestId>;

/// What a poll has come to.
pub enum Polled<'a> {
    /// With whether anything has happened.
    Whole(bool),
    /// It has stopped at a message, for its handler and then [`Engine::handled_alone`].
    Until(Handed<'a>),
}

pub struct Engine {
    // The links go first, which a peer that attaches relies on.
    ports: Ports,
    peers: Peers,
    requests: Requests,
    mailbox: Mailbox,
    exchange: Exchange,
    registrar: Arc<Registrar>,
    epoch: Epoch,
    read_address: AddressReader,
    /// The flushes that wait for messages to reach a lane. Each holds a reference to its peer.
    early_flushes: Vec<(PeerId, RequestId)>,
    /// How many of the program's requests share one reference to the worker. It is here for the lock.
    pub tethers: usize,
}

impl Engine {
    pub fn new(
        interfaces: Vec<(Box<dyn Interface>, Attributes)>,
        registrar: Arc<Registrar>,
        read_address: AddressReader,
        config: &Config,
    ) -> Result<Self> {
        assert!(interfaces.len() <= u64::BITS as usize, "the transports limit their devices");
        let port = |(interface, attributes)| Port { interface, attributes, lanes: Vec::new() };
        Ok(Self {
            ports: Ports {
                all: interfaces.into_iter().map(port).collect(),
                doorway: Doorway::new(config)?
                    .with_gate(registrar.transports.iter().find_map(|transport| transport.gate())),
                linked: 0,
                unpushed: 0,
            },
            peers: Peers::new(Windows::new(config), config.max_rails.0),
            requests: Requests::default(),
            mailbox: Mailbox::new(),
            exchange: Exchange::new(config),
            registrar,
            epoch: 0,
            read_address,
            early_flushes: Vec::new(),
            tethers: 0,
        })
    }

    #[inline]
    fn with_peer<T>(&mut self, id: PeerId, act: impl FnOnce(&mut Peer, &mut Io<'_>) -> T) -> T {
        let Self { ports, requests, exchange, registrar, epoch, .. } = self;
        let result =
            act(&mut self.peers.all[id], &mut Io { ports, requests, exchange, registrar, epoch: *epoch });
        self.peers.check_backlog(id);
        result
    }

    #[inline]
    fn started(&mut self, request: RequestId) -> Result<Started> {
        match self.requests.take(request) {
            Begun::Done(_) => Ok(None),
            Begun::Failed(error) => Err(*error),
            Begun::Pending(_) => Ok(Some(request)),
        }
    }

    /// Where a request stands. Unless it is pending, that ends it.
    #[inline(always)]
    pub fn take(&mut self, request: RequestId) -> Begun {
        if !self.exchange.tags.held_back.is_empty() {
            self.check_flood(request);
        }
        self.requests.take(request)
    }

    pub fn detach(&mut self, request: RequestId) {
        self.requests.detach(request);
    }

    /// How much has been sent since the last push.
    #[inline]
    pub fn unpushed(&self) -> usize {
        self.ports.unpushed
    }

    /// Whether something waits for a push or for room.
    #[inline]
    pub fn has_output(&self) -> bool {
        self.ports.unpushed > 0 || !self.peers.busy.is_empty()
    }

    /// Whether no transport in use takes a system call to poll.
    pub fn polls_cheaply(&self) -> bool {
        ports::bits(self.ports.linked).all(|port| !self.ports.all[port].attributes.calls_kernel)
    }

    pub fn push(&mut self) {
        self.ports.push();
    }

    /// Lets output out, takes input in and answers it. Returns whether anything happened.
    #[inline(always)]
    pub fn progress(&mut self, effort: Effort) -> bool {
        matches!(self.progress_into(None, effort), Polled::Whole(true))
    }

    /// The same for a caller that runs handlers. It may bring a hand if [the mailbox is idle](Self::is_without_mail).
    #[inline(always)]
    pub fn progress_into<'a>(&mut self, mut hand: Option<&'a mut Hand>, effort: Effort) -> Polled<'a> {
        let mut happened = self.ports.push();
        if effort == Effort::Thorough {
            happened |= self.poll_everything();
        } else {
            for port in ports::bits(self.ports.linked) {
                match self.poll_quickly(port, &mut hand, effort) {
                    Polled::Whole(more) => happened |= more,
                    handed => return handed,
                }
            }
        }
        Polled::Whole(happened | self.advance_if_busy())
    }

    fn poll_everything(&mut self) -> bool {
        let mut happened = false;
        for port in 0..self.ports.all.len() {
            happened |= self.poll(port, Effort::Thorough);
            self.ports.linked |= u64::from(!self.ports.all[port].lanes.is_empty()) << port;
        }
        happened | (!self.ports.doorway.is_idle() && self.poll_doorway())
    }

    #[inline(always)]
    fn receiver(&mut self, port: usize, effort: Effort) -> (&mut dyn Interface, Receiver<'_>) {
        let Self { requests, mailbox, exchange, peers, registrar, .. } = self;
        let Port { interface, attributes, lanes } = &mut self.ports.all[port];
        let is_awaited = effort == Effort::Lingering;
        let effects = Effects {
            requests,
            mailbox,
            exchange,
            registrar,
            regions: None,
            is_awaited,
            expects_no_more: false,
            wants_pause: false,
        };
        (&mut **interface, Receiver { port, attributes, lanes, peers, effects })
    }

    /// Takes the hand away once anything may have come, which a later message must not overtake.
    #[inline(always)]
    fn poll_quickly<'a>(
        &mut self,
        port: usize,
        hand: &mut Option<&'a mut Hand>,
        effort: Effort,
    ) -> Polled<'a> {
        // The way through a handler is the longer one.
        let pauses = if hand.is_some() { 2 } else { 1 };
        let (link, (start, len), line) = match self.ports.all[port].interface.glance(effort, pauses) {
            Glance::Nothing => return Polled::Whole(false),
            Glance::Unclear => {
                *hand = None;
                return Polled::Whole(self.poll(port, effort));
            }
            Glance::Longer(link, frame, annex, line) => {
                *hand = None;
                // SAFETY: the interface is not used again while the frame is.
                let frame = unsafe { RawBytes::new(frame.as_ptr(), frame.len()) };
                self.take_longer(port, link, frame, annex, line);
                return Polled::Whole(true);
            }
            Glance::Lone(link, frame, line) => (link, (frame.as_ptr(), frame.len()), line),
        };
        // SAFETY: the interface is not used again while the frame is.
        let frame = unsafe { RawBytes::new(start, len) };
        if let Some(hand) = hand.take()
            && let Some(handed) = self.receiver(port, effort).1.hand_over(link, frame, line, hand)
        {
            return Polled::Until(handed);
        }
        if self.receiver(port, effort).1.lone_message(link, frame, line).is_none() {
            self.take_frame(port, link, frame);
        }
        Polled::Whole(true)
    }

    #[inline(never)]
    fn take_frame(&mut self, port: usize, link: LinkId, frame: RawBytes<'_>) {
        self.receiver(port, Effort::Quick).1.frame(link, frame);
    }

    #[inline(never)]
    fn take_longer(
        &mut self,
        port: usize,
        link: LinkId,
        frame: RawBytes<'_>,
        annex: Option<Annex>,
        answer: Line,
    ) {
        self.receiver(port, Effort::Quick).1.lone_longer(link, frame, annex, answer);
    }

    #[inline(never)]
    fn poll(&mut self, port: usize, effort: Effort) -> bool {
        let (interface, mut receiver) = self.receiver(port, effort);
        interface.poll(&mut receiver, effort)
    }

    #[inline(always)]
    fn advance_if_busy(&mut self) -> bool {
        (!self.peers.busy.is_empty() || self.has_tasks()) && self.advance()
    }

    /// Works on every backlog. Returns whether anything happened.
    fn advance(&mut self) -> bool {
        let before = (self.requests.parts_ended(), self.exchange.callbacks.len());
        loop {
            self.run_tasks();
            let mut busy = std::mem::take(&mut self.peers.busy);
            busy.retain(|&id| {
                let still_busy = self.with_peer(id, |peer, io| {
                    peer.advance(io);
                    peer.busy = peer.has_backlog();
                    peer.busy
                });
                self.remove_if_forgotten(id);
                still_busy
            });
            self.peers.busy = busy;
            if !self.has_tasks() {
                return self.ports.push()
                    || (self.requests.parts_ended(), self.exchange.callbacks.len()) != before;
            }
        }
    }

    /// Makes one of the [`descriptors`](Self::descriptors) turn readable when `progress` has work.
    /// False if it has work already.
    pub fn arm(&mut self) -> bool {
        self.ports.push();
        // Room on a full link may have come before the link was armed, so the backlog gets another try.
        self.ports.all.iter_mut().all(|port| port.interface.arm()) && !self.advance()
    }

    /// They stay the same for the life of the engine.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.ports
            .all
            .iter()
            .filter_map(|port| port.interface.descriptor())
            .chain([self.ports.doorway.descriptor()])
    }
}
