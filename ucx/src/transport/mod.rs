//! Transports carry frames between two workers, reliably and in order.
//!
//! That is all a transport must do. It may also register memory and offload accesses, and says so in its
//! [`Attributes`]; whatever it does not offload, the protocols carry in frames.

mod cross_memory;
pub mod doorway;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod handshake;
pub mod liveness;
pub mod meeting;
mod registrar;
mod same_worker;
pub mod shm;
#[cfg(test)]
pub mod simulated;
mod switchboard;
pub mod tcp;
pub mod transit;
pub mod unproven;
#[cfg(feature = "verbs")]
pub mod verbs;

use std::fmt;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::Arc;

use rustix::process::Pid;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::config::Config;
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::memory::{Access, Action, ContextId, MemoryKind, RawBytes, RegionTable, Registration, Span};
use crate::sys::random;
pub use registrar::{Loan, Registrar};
pub use shm::{Annex, Arrivals, Invitation, Line, MAX_SHORT, Outlet};

/// Every transport that carries frames carries them of this size.
pub const MIN_FRAME: usize = 1024;
/// How much of a frame [`Inbox::landing`] is shown.
pub const FRAME_START: usize = 128;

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

/// One interface of one worker. Two stations have at most one link between them for each session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Station {
    pub worker: WorkerId,
    pub interface: u8,
}

/// Tells the connections between two workers apart. Those made from an address are numbered from zero at
/// both ends. Those dialled through a listener are random, and their two ends differ in the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Session(pub u64);

impl Session {
    const DIALLED: u64 = 1 << 63;

    pub fn dial() -> Self {
        Self(random::<u64>() | Self::DIALLED)
    }

    pub fn is_dialled(self) -> bool {
        self.0 & Self::DIALLED != 0
    }

    /// What the other end calls this session.
    pub fn mirrored(self) -> Self {
        Self(self.0 ^ u64::from(self.is_dialled()))
    }
}

/// Known only to those who hold the worker's address.
pub type Secret = [u8; 16];

/// A peer's interface, as its address describes it.
#[derive(Clone)]
pub struct Remote {
    pub station: Station,
    pub session: Session,
    pub secret: Secret,
    pub same_host: bool,
    pub transport: String,
    /// [`Cost::per_byte`] at that end.
    pub per_byte: f64,
    /// What [`Interface::address`] returned there.
    pub address: Vec<u8>,
    /// For a call to another host, the same for the peer's other interfaces of this transport.
    pub siblings: Vec<Vec<u8>>,
}

/// Names a link within its interface, until [`Interface::close`].
pub type LinkId = usize;

/// What a link costs, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// The sender's time for one operation.
    pub overhead: f64,
    /// From the end of that until the first byte arrives.
    pub latency: f64,
    /// For each byte after that.
    pub per_byte: f64,
}

impl Cost {
    /// The cost of a device at this NUMA distance, where 10 is the local node. The penalty decides between
    /// devices of one speed, and never outweighs a step in speed.
    pub fn at_distance(self, distance: u32) -> Self {
        let hops = f64::from(distance.saturating_sub(10)) / 10.0;
        Self { latency: self.latency + 100.0 * hops, per_byte: self.per_byte * (1.0 + 0.05 * hops), ..self }
    }
}

/// How far a transport's device reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Medium {
    /// Only to the worker itself.
    Worker,
    /// The CPUs move the bytes, so two such lanes are no faster than one.
    Host,
    /// To other hosts.
    Network,
}

/// The accesses that [`Interface::post`] takes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
#[derive(Clone, Debug, PartialEq)]
pub struct Attributes {
    /// Its name in `UCX_TLS`.
    pub transport: &'static str,
    /// For a network, the name in `UCX_NET_DEVICES`.
    pub device: String,
    /// How far it reaches.
    pub medium: Medium,
    /// The longest frame: at least `MIN_FRAME`, or zero for a transport that only attaches.
    pub max_frame: usize,
    /// The longest frame that is always worth sending whole, and by a copy.
    pub max_short: usize,
    /// How much of a long message to send at a time, so that the receiver can work while the sender does.
    pub best_chunk: usize,
    /// Of a frame, or else of attaching.
    pub cost: Cost,
    /// The nanoseconds that `Interface::send_uncopied` loses by not sharing a system call.
    pub uncopied_overhead: f64,
    /// The nanoseconds that `Transport::register` takes.
    pub registration: f64,
    /// What needs no frames.
    pub offloads: Offloads,
    /// Whether a send or a poll takes a system call.
    pub calls_kernel: bool,
    /// `Interface::post` has copied the source of a put of up to this many bytes by the time it returns.
    pub copied_puts: usize,
    /// Whether `Interface::peer_process` has an answer.
    pub knows_processes: bool,
}

impl Attributes {
    /// For a transport that offers nothing but frames.
    pub fn plain(
        transport: &'static str,
        device: &str,
        medium: Medium,
        max_frame: usize,
        cost: Cost,
    ) -> Self {
        Self {
            transport,
            device: device.into(),
            medium,
            max_frame,
            max_short: max_frame,
            best_chunk: max_frame,
            cost,
            uncopied_overhead: 0.0,
            registration: 0.0,
            offloads: Offloads::default(),
            calls_kernel: false,
            copied_puts: 0,
            knows_processes: false,
        }
    }

    /// False if it only attaches.
    pub fn carries_frames(&self) -> bool {
        self.max_frame > 0
    }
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

/// How hard a poll looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// It may look only at the links that were busy lately.
    Quick,
    /// The same, but the caller waits for a frame, so it may go on looking for a fraction of a microsecond.
    Lingering,
    /// It misses nothing.
    Thorough,
}

/// What [`Interface::glance`] finds.
pub enum Glance<'a> {
    Nothing,
    /// A frame of up to [`MAX_SHORT`] bytes, which counts as delivered. That many are readable. An answer would be
    /// written to the line.
    Lone(LinkId, RawBytes<'a>, Line),
    /// The same of any length, or the front of a frame that has an annex.
    Longer(LinkId, RawBytes<'a>, Option<Annex>, Line),
    /// It takes a poll.
    Unclear,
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

    /// Its own way for clients to reach listeners, if it has one.
    fn gate(&self) -> Option<Arc<dyn doorway::Gate>> {
        None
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

    /// Like `send`, but does not copy the last part in order to send it together with other frames.
    fn send_uncopied(&mut self, link: LinkId, parts: &[RawBytes<'_>]) -> Sent {
        self.send(link, parts)
    }

    /// Like `send`, with `payload` in an [`Annex`]. If that cannot be done at the moment, `send` may still work.
    fn send_annexed(&mut self, _link: LinkId, _front: [RawBytes<'_>; 2], _payload: RawBytes<'_>) -> Sent {
        Sent::Full
    }

    /// A quicker way than `send` for a frame that would only join the output that the link holds back: room for
    /// its `len` bytes, which the caller must fill before any other call.
    fn append(&mut self, _link: LinkId, _len: usize) -> Option<NonNull<u8>> {
        None
    }

    /// A quicker way than `send` for the short frames of an established link, if it is a ring in memory.
    fn outlet(&mut self, _link: LinkId) -> Option<Outlet> {
        None
    }

    /// A buffer of `len` bytes, aligned to 16, that peers can read without a copy. `None` if there is none, or if a
    /// copy would be cheaper.
    fn lend(&mut self, _len: usize) -> Option<NonNull<u8>> {
        None
    }

    /// A buffer from `lend` no longer changes, so the next frame that ends with it may refer to it.
    fn seal(&mut self, _buffer: NonNull<u8>) {}

    /// Ends the loan of a buffer.
    fn take_back(&mut self, _buffer: NonNull<u8>) {}

    /// The process at the other end as the kernel names it, unless it has closed the link by now.
    fn peer_process(&mut self, _link: LinkId) -> Option<Pid> {
        None
    }

    /// Copies from another process of this host, which needs no link and no help from that process.
    ///
    /// # Safety
    /// `into` must be writable for `len` bytes.
    unsafe fn attach(&mut self, _process: Pid, _address: usize, _into: *mut u8, _len: usize) -> Result<()> {
        unreachable!("this transport carries frames")
    }

    /// Lets the process at the other end write into this one once. That ends with the link, at the latest.
    fn invite(&mut self, _link: LinkId) -> Option<Invitation> {
        None
    }

    /// Takes an invitation back. False if the peer has taken it up, or is going to.
    fn withdraw(&mut self, _link: LinkId, _invitation: Invitation) -> bool {
        unreachable!("this transport invites nobody")
    }

    /// Writes to `address` in the process that has sent the invitation. `None` if that is not possible any more.
    fn take_up(
        &mut self,
        _link: LinkId,
        _: Invitation,
        _address: usize,
        _bytes: RawBytes<'_>,
    ) -> Option<Result<()>> {
        None
    }

    /// Whether `post` takes this one of the accesses that the attributes offload. If not, it travels in frames.
    fn can_post(&self, _access: &Access, _key: &[u8]) -> bool {
        true
    }

    /// Starts an access that the attributes offload, with the key of the target's [`Registration`].
    /// The accesses of a link end in the order they were posted, each with [`Inbox::completed`].
    fn post(&mut self, _link: LinkId, _access: Access, _key: &[u8]) -> Sent {
        unreachable!("this transport offloads nothing")
    }

    /// Like `post`, for an access whose buffer lies in `local`, a GPU's memory. `None` if the transport cannot
    /// reach that, so that the access has to be staged.
    fn post_from_gpu(&mut self, _link: LinkId, _access: Access, _local: Span, _key: &[u8]) -> Option<Sent> {
        None
    }

    /// Lets out whatever `send` held back.
    fn push(&mut self) {}

    /// Delivers what has arrived, and returns whether anything happened. While there is no link, only thorough
    /// polls are made.
    fn poll(&mut self, inbox: &mut dyn Inbox, effort: Effort) -> bool;

    /// Stands in for a poll that is not thorough, if there is nothing to deliver, or a frame that has ended a silence.
    /// Looking for a second one would probably be in vain, and would delay the first. `_pauses` is about how long the
    /// peer takes over an answer, in turns of a spinning loop.
    fn glance(&mut self, _effort: Effort, _pauses: u32) -> Glance<'_> {
        Glance::Unclear
    }

    /// Makes [`descriptor`](Self::descriptor) turn readable when there is something to poll for, or
    /// room on a link that was full. False if there is something already. This holds until the next
    /// send, or the next poll that returns true.
    fn arm(&mut self) -> bool;

    /// `None` if nothing arrives unless the worker itself acts.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;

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

/// Whether the program should get a turn before more frames come, if they can wait where they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Continue,
    Pause,
}

/// Takes what an [`Interface`] finds when it is polled.
pub trait Inbox {
    /// A peer has connected, and proved that it knows this worker's secret.
    fn accepted(&mut self, link: LinkId, from: Station, session: Session);

    fn frame(&mut self, link: LinkId, frame: RawBytes<'_>) -> Pace;

    /// Stands in for a series of calls of `frame`.
    fn frames(&mut self, link: LinkId, arrivals: &mut Arrivals<'_>) {
        arrivals.deliver(|frame| self.frame(link, frame));
    }

    /// Stands in for `frame` when the end of the frame is in an annex.
    fn annexed_frame(&mut self, link: LinkId, front: RawBytes<'_>, annex: Annex) {
        self.frame(link, RawBytes::concat(&[front, annex.raw()])[..].into());
    }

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
        if config.transports.cross_memory() {
            found.push(Box::new(cross_memory::CrossMemory));
        }
    }
    if config.transports.tcp() {
        for device in tcp::Tcp::discover(config)? {
            found.push(Box::new(device));
        }
    }
    // Registering pins memory, which is waste if every peer can map it.
    if config.transports.verbs() && !(config.single_host.0 && config.transports.shared_memory()) {
        #[cfg(feature = "verbs")]
        let ports = verbs::discover(config)?;
        #[cfg(not(feature = "verbs"))]
        let ports = Err::<Vec<_>, _>("this build lacks the feature `verbs`");
        match ports {
            Ok(ports) => found.extend(ports),
            Err(reason) if found.is_empty() => {
                let chosen = &config.transports;
                return Err(Error::Config(format!(
                    "UCX_TLS={chosen} leaves no transport: {reason}; allow shm or tcp too"
                )));
            }
            Err(reason) => emit!(Debug, "no RDMA: {reason}"),
        }
    }
    for absent in config.transports.not_provided() {
        emit!(Info, "UCX_TLS: the transport {absent} is not provided");
    }
    Ok(found)
}
