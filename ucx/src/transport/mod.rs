//! Transports carry frames between two workers, reliably and in order.
//!
//! That is all a transport must do. It may also register memory and offload accesses, and says so in its
//! [`Attributes`]; whatever it does not offload, the protocols carry in frames.

#[allow(dead_code)]
pub mod doorway;
mod handshake;
mod same_worker;
mod shm;
#[cfg(test)]
pub mod simulated;
mod switchboard;
mod tcp;

use std::fmt;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::config::Config;
use crate::error::Result;
use crate::memory::{Access, Action, ContextId, MemoryKind, RawBytes, RegionTable, Registration, Span};

/// Every transport carries frames of this size, and shows at least this much to [`Inbox::landing`].
pub const MIN_FRAME: usize = 128;

/// Different for every worker anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct WorkerId {
    pub context: ContextId,
    pub serial: U32,
}

impl fmt::Display for WorkerId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.context, self.serial)
    }
}

/// One interface of one worker. Two stations have at most one link between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Station {
    pub worker: WorkerId,
    pub interface: u8,
}

/// Known only to those who hold the worker's address.
pub type Secret = [u8; 16];

/// A peer's interface, as its address describes it.
#[derive(Clone)]
pub struct Remote {
    pub station: Station,
    pub secret: Secret,
    pub same_host: bool,
    pub transport: String,
    /// What [`Interface::address`] returned there.
    pub address: Vec<u8>,
}

/// Names a link within its interface, until [`Interface::close`].
pub type LinkId = usize;

/// What a link costs, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// The sender's time for one operation.
    pub overhead: f64,
    /// From the end of that until the first byte arrives.
    pub latency: f64,
    pub per_byte: f64,
}

/// The accesses that [`Interface::post`] takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offloads {
    /// Put and get, for targets of these kinds.
    pub transfers: &'static [MemoryKind],
    /// Atomics on host memory. Only for a transport whose atomics are atomic with the CPU's as well.
    pub atomics: bool,
}

impl Offloads {
    pub fn covers(&self, action: Action, target: MemoryKind) -> bool {
        match action {
            Action::Put | Action::Get => self.transfers.contains(&target),
            Action::Atomic(_) => self.atomics && target == MemoryKind::Host,
        }
    }
}

/// What the protocols need to know of a transport on a device.
#[derive(Clone, Debug)]
pub struct Attributes {
    pub transport: &'static str,
    pub device: String,
    /// The longest frame. At least [`MIN_FRAME`].
    pub max_frame: usize,
    pub cost: Cost,
    pub offloads: Offloads,
}

impl fmt::Display for Attributes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.transport, self.device)
    }
}

/// How sure an interface is that it can reach a remote one. The surer is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Direct,
    /// Perhaps, through a router.
    Routed,
}

/// Whether a frame or an access was taken. There is no error: a failed link is full until the next
/// poll, which delivers what had arrived and then reports the failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Sent {
    Accepted,
    Full,
}

/// One kind of transport on one device, shared by a context's workers.
pub trait Transport: Send + Sync {
    fn attributes(&self) -> Attributes;

    /// Makes the interface of one worker.
    fn open(&self, station: Station, secret: Secret) -> Result<Box<dyn Interface>>;

    /// Lets peers reach `span` through [`Interface::post`]. `None` if the transport does not offload
    /// accesses to it.
    fn register(&self, _span: Span) -> Result<Option<Box<dyn Registration>>> {
        Ok(None)
    }
}

/// A worker's end of a transport, with its links to peers. No method waits.
pub trait Interface: Send {
    /// What a peer needs in order to connect.
    fn address(&self) -> Vec<u8>;

    /// `remote` belongs to the same kind of transport.
    fn reach(&self, remote: &Remote) -> Option<Reach>;

    /// Starts a link, which is full until it is established. If the peer does the same at the same time,
    /// both get the one link.
    fn connect(&mut self, remote: &Remote) -> Result<LinkId>;

    /// Sends the parts, joined, as one frame, or nothing. They may be reused at once. The peer may not
    /// learn of the frame before the next [`push`](Self::push).
    fn send(&mut self, link: LinkId, parts: &[RawBytes<'_>]) -> Sent;

    /// Starts an access that the attributes offload, with the key of the target's [`Registration`].
    /// The accesses of a link end in the order they were posted, each with [`Inbox::completed`].
    fn post(&mut self, _link: LinkId, _access: Access, _key: &[u8]) -> Sent {
        unreachable!("this transport offloads nothing")
    }

    /// Lets out whatever `send` held back.
    fn push(&mut self) {}

    /// Delivers what has arrived, and returns whether anything happened. Unless `thorough`, it may look
    /// only at the links that were busy lately.
    fn poll(&mut self, inbox: &mut dyn Inbox, thorough: bool) -> bool;

    /// Makes [`descriptor`](Self::descriptor) turn readable when there is something to poll for, or
    /// room on a link that was full. False if there is something already. This holds until the next
    /// send, or the next poll that returns true.
    fn arm(&mut self) -> bool;

    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Ends a link, failed or not. Its posted accesses touch no local memory after this.
    fn close(&mut self, link: LinkId);
}

/// Where the rest of a frame should be written.
pub struct Landing {
    /// How much of the frame is its head.
    pub head_len: usize,
    /// Room for all that follows the head, valid until the poll returns.
    pub payload: *mut u8,
}

/// Takes what an [`Interface`] finds when it is polled.
pub trait Inbox {
    /// A peer has connected, and proved that it knows this worker's secret.
    fn accepted(&mut self, link: LinkId, from: Station);

    fn frame(&mut self, link: LinkId, frame: RawBytes<'_>);

    /// Asks, for a long frame of which only `start` has arrived, where its payload belongs, to spare a
    /// copy. The question is repeated in each poll; if the answer turns to `None`, the rest is dropped.
    fn landing(&mut self, link: LinkId, start: RawBytes<'_>, frame_len: usize) -> Option<Landing>;

    /// Stands in for `frame` when the payload went to its landing.
    fn landed(&mut self, link: LinkId, start: RawBytes<'_>, frame_len: usize);

    /// The oldest posted access of the link has ended: it is complete at the target, or was refused.
    fn completed(&mut self, link: LinkId, outcome: Result<()>);

    /// Nothing more will arrive on the link.
    fn failed(&mut self, link: LinkId, reason: &str);
}

/// The transports that `config` allows on this host.
pub fn discover(config: &Config, regions: &Arc<RegionTable>) -> Result<Vec<Box<dyn Transport>>> {
    let mut found: Vec<Box<dyn Transport>> = Vec::new();
    if config.transports.same_worker() {
        found.push(Box::new(same_worker::SameWorker(regions.clone())));
    }
    if config.transports.shared_memory() {
        found.push(Box::new(shm::SharedMemory));
    }
    if config.transports.tcp() {
        for device in tcp::Tcp::discover(&config.net_devices, config.single_host.0)? {
            found.push(Box::new(device));
        }
    }
    Ok(found)
}
