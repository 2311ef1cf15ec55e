//! What each protocol costs, term by term, in nanoseconds.

use std::fmt;

use super::{Case, Family, Hint, Protocol};
use crate::config::{Config, Scheme};
use crate::memory::{Layout, MemoryKind};
use crate::protocol::MAX_PARKED;
use crate::protocol::frame::GRAIN;
use crate::protocol::rails::{self, Candidate};
use crate::transport::{Attributes, Cost, Medium, Reach};

/// Copying a byte within a process.
pub const COPY: f64 = 0.05;
/// Going through the outbox instead of straight to the link.
pub const QUEUEING: f64 = 30.0;
/// Waiting for a request instead of having it complete at once.
pub const COMPLETION: f64 = 30.0;
/// Keeping track of a rendezvous at both ends.
const BOOKKEEPING: f64 = 1_000.0;
/// Making a buffer a region, and revoking it again.
const LENDING: f64 = 400.0;
/// How long a receiver usually takes to come round to a message.
const RECEIVER_DELAY: f64 = 10_000.0;
/// Starting a GPU's copy and waiting for it.
pub const GPU_CALL: f64 = 6_000.0;
/// A byte between a GPU and pinned memory.
pub const GPU_BUS: f64 = 0.02;
/// A byte within a GPU, or to one that it has a link to.
pub const GPU_DIRECT: f64 = 0.002;
/// Naming a GPU's buffer to a neighbour, checking the lease there, and taking it back.
const GPU_LENDING: f64 = 10_000.0;
/// Registering a GPU's buffer with an adapter.
const GPU_PINNING: f64 = 50_000.0;

/// The lanes of a connection, as far as costs depend on them.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// The first carries the frames of messages.
    pub rails: Vec<Attributes>,
    /// The transport by which the peer can read this process.
    pub attach: Option<Attributes>,
    /// What the rails together take to register a buffer.
    registration: f64,
    cuda_ipc: bool,
}

impl Path {
    pub fn new<'a>(rails: Vec<Attributes>, transports: impl Iterator<Item = &'a Attributes>) -> Self {
        let attach =
            { transports }.find(|other| !other.carries_frames() && rails[0].knows_processes).cloned();
        Self {
            registration: rails.iter().map(|rail| rail.registration).sum(),
            rails,
            attach,
            cuda_ipc: false,
        }
    }

    /// Adds the transports for GPUs that `config` allows.
    pub fn with_gpus(self, config: &Config) -> Self {
        Self { cuda_ipc: config.transports.cuda_ipc() && self.is_on_this_host(), ..self }
    }

    /// The transport by which a driver copies between this kind of memory here and a buffer of the peer.
    pub fn direct(&self, kind: MemoryKind) -> Option<&'static str> {
        let copier = kind.vendor()?.copier();
        let in_worker = (self.rails[0].medium == Medium::Worker).then_some(copier);
        in_worker.or((self.cuda_ipc && kind == MemoryKind::Cuda).then_some("cuda_ipc"))
    }

    /// Whether the main lane may reach this kind of memory by itself.
    pub fn offloads(&self, kind: MemoryKind) -> bool {
        self.rails[0].offloads.transfers.contains(&kind)
    }

    /// The path to a peer with the same transports, if any of them is of a `usable` medium.
    pub fn to_twin(
        transports: &[Attributes],
        usable: impl Fn(Medium) -> bool,
        max_rails: usize,
    ) -> Option<Self> {
        let candidates =
            transports.iter().enumerate().filter(|(_, lane)| lane.carries_frames() && usable(lane.medium));
        let candidate = |(port, &Attributes { medium, cost, offloads, .. })| Candidate {
            port,
            remote: port,
            medium,
            reach: Reach::Direct,
            offloads: !offloads.transfers.is_empty(),
            cost,
        };
        let chosen = rails::lanes(candidates.map(candidate).collect(), max_rails);
        let rails = Vec::from_iter(chosen.iter().map(|lane| transports[lane.port].clone()));
        (!rails.is_empty()).then(|| Self::new(rails, transports.iter()))
    }

    pub fn shares(&self, len: usize) -> Vec<usize> {
        rails::shares(len, &Vec::from_iter(self.rails.iter().map(|rail| rail.cost)))[..self.rails.len()]
            .to_vec()
    }

    pub fn is_on_this_host(&self) -> bool {
        self.rails[0].medium != Medium::Network
    }

    /// The rails that a rendezvous in this case is spread over.
    pub fn rails_for(&self, case: Case) -> &[Attributes] {
        if case.layout == Layout::Scattered { &self.rails[..1] } else { &self.rails }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(
            &Vec::from_iter(self.rails.iter().chain(&self.attach).map(Attributes::to_string)).join(", "),
        )
    }
}

#[derive(Clone, Copy, Default)]
pub struct Line {
    pub fixed: f64,
    pub per_byte: f64,
}

impl Line {
    pub fn at(self, len: usize) -> f64 {
        self.fixed + self.per_byte * len as f64
    }
}

pub struct Estimate {
    pub terms: Vec<(&'static str, Line)>,
    /// The longest message that the protocol can send.
    pub max_len: usize,
}

impl Estimate {
    pub fn total(&self) -> Line {
        let add = |sum: Line, (_, term): &(_, Line)| Line {
            fixed: sum.fixed + term.fixed,
            per_byte: sum.per_byte + term.per_byte,
        };
        self.terms.iter().fold(Line::default(), add)
    }

    fn add(&mut self, name: &'static str, fixed: f64, per_byte: f64) {
        if fixed > 0.0 || per_byte > 0.0 {
            self.terms.push((name, Line { fixed, per_byte }));
        }
    }
}

/// What a hint says about the circumstances of a send.
struct Odds {
    /// The share of a delay that other messages do not hide.
    exposed: f64,
    /// That no receive waits for the message.
    unexpected: f64,
    /// That earlier messages keep the link busy.
    busy: f64,
    /// 1 if the caller waits for its buffer.
    waiting: f64,
}

impl Odds {
    fn of(hint: Hint) -> Self {
        match hint {
            Hint::Default => Self { exposed: 1.0, unexpected: 0.2, busy: 0.2, waiting: 0.0 },
            Hint::FastCompletion => Self { exposed: 1.0, unexpected: 0.2, busy: 0.2, waiting: 1.0 },
            Hint::Multi => Self { exposed: 0.1, unexpected: 0.2, busy: 1.0, waiting: 0.0 },
        }
    }
}

/// The error says why the protocol cannot be used.
pub fn estimate(path: &Path, case: Case, protocol: Protocol) -> Result<Estimate, &'static str> {
    let (mut estimate, odds) = (Estimate { terms: Vec::new(), max_len: usize::MAX }, Odds::of(case.hint));
    match (protocol, case.layout) {
        (Protocol::Rendezvous(_), _) if case.family == Family::Stream => {
            return Err("a stream has no messages to match");
        }
        (Protocol::Short | Protocol::Rendezvous(Scheme::Read | Scheme::Write), Layout::Scattered) => {
            return Err("it needs a contiguous buffer");
        }
        (Protocol::Short, Layout::Gpu(_)) => return Err("it needs memory that the CPU can read"),
        (Protocol::Rendezvous(scheme @ (Scheme::Read | Scheme::Write)), Layout::Gpu(kind))
            if path.direct(kind).is_some() || path.offloads(kind) =>
        {
            rendezvous(&mut estimate, path, case, scheme, &odds);
            let lending = if path.direct(kind).is_some() { GPU_LENDING } else { GPU_PINNING };
            estimate.add("lending the GPU's memory", lending, 0.0);
            return Ok(estimate);
        }
        (Protocol::Rendezvous(Scheme::Read | Scheme::Write), Layout::Gpu(_)) => {
            return Err("no transport reaches this kind of memory at the peer");
        }
        (Protocol::Rendezvous(scheme), _) => rendezvous(&mut estimate, path, case, scheme, &odds),
        _ => eager(&mut estimate, &path.rails[0], protocol, &odds),
    }
    if matches!(case.layout, Layout::Gpu(_)) {
        estimate.add("staging through the host", GPU_CALL, GPU_BUS);
    }
    Ok(estimate)
}

/// The cost of a byte in frames on this lane.
fn in_frames(lane: &Attributes, odds: &Odds) -> f64 {
    // A transport that offloads transfers does so because its frames are copied on the way.
    let bounce = if lane.offloads.transfers.is_empty() { 0.0 } else { COPY };
    // Shared memory takes a copy at each end. Other messages hide the receiver's, which is the slower.
    let share = if lane.knows_processes { 0.5 + 0.75 * odds.exposed } else { 1.0 };
    share * lane.cost.per_byte + lane.cost.overhead / lane.max_frame as f64 + bounce
}

/// How many of `len` bytes the sender should write by attaching while the receiver reads the others, if that pays.
pub fn senders_share(attach: Cost, len: usize) -> Option<usize> {
    let bytes_worth = |time: f64| (time / attach.per_byte) as usize;
    // The sender has more else to do, and must not fall behind.
    let share = (len / 2).saturating_sub(bytes_worth(LENDING));
    (share > bytes_worth(attach.overhead + BOOKKEEPING)).then_some(share)
}

fn eager(estimate: &mut Estimate, lane: &Attributes, protocol: Protocol, odds: &Odds) {
    estimate.add("sending", lane.cost.overhead, 0.0);
    estimate.add("latency", odds.exposed * lane.cost.latency, 0.0);
    estimate.add("moving the data", 0.0, in_frames(lane, odds));
    estimate.add("a copy at the receiver, if it is unexpected", 0.0, odds.unexpected * COPY);
    if protocol == Protocol::Short {
        estimate.max_len = lane.max_short.min(lane.max_frame / GRAIN * GRAIN).min(MAX_PARKED) - GRAIN;
        return;
    }
    estimate.add("queueing", QUEUEING, 0.0);
    if protocol == Protocol::Copy {
        return estimate.add("a copy at the sender, if the link is busy", 0.0, odds.busy * COPY);
    }
    estimate.add("completing a request", COMPLETION, 0.0);
    estimate.add("a system call of its own, if the link is busy", odds.busy * lane.uncopied_overhead, 0.0);
    estimate.add(
        "holding the buffer, if the link is busy",
        0.0,
        odds.waiting * odds.busy * (COPY + lane.cost.per_byte),
    );
}

fn rendezvous(estimate: &mut Estimate, path: &Path, case: Case, scheme: Scheme, odds: &Odds) {
    let (rails, Cost { overhead, latency, .. }) = (path.rails_for(case), path.rails[0].cost);
    let (is_on_gpu, is_direct) = match case.layout {
        Layout::Gpu(kind) => (true, scheme != Scheme::Pipelined && path.direct(kind).is_some()),
        _ => (false, false),
    };
    let attach = path.attach.as_ref().filter(|_| scheme == Scheme::Read && !is_on_gpu);
    // Frames that are sent, and one-way trips before the receiver has the data.
    let (frames, trips) = match scheme {
        Scheme::Read if attach.is_some() || is_direct => (2.0, 1.0),
        Scheme::Pipelined => (3.0, 3.0),
        Scheme::Read => (4.0, 3.0),
        Scheme::Write => (6.0, 5.0),
    };
    estimate.add("sending", frames * overhead, 0.0);
    estimate.add("latency", odds.exposed * trips * latency, 0.0);
    estimate.add("matching the two sides", QUEUEING + COMPLETION + BOOKKEEPING, 0.0);
    estimate.add("holding the buffer until the receiver comes", odds.waiting * RECEIVER_DELAY, 0.0);
    // A write needs the receiver's buffer registered, of which the sender knows nothing.
    if scheme == Scheme::Write || (scheme == Scheme::Read && case.layout != Layout::Registered) {
        estimate.add("registering the buffer", LENDING + path.registration, 0.0);
    }
    if is_direct {
        // The receiver's copy into a GPU takes a call whatever the protocol, so none is charged for it.
        return estimate.add("copying between the buffers", 0.0, GPU_DIRECT);
    }
    if let Some(attach) = attach {
        let Cost { overhead, latency, per_byte } = attach.cost;
        return estimate.add("reading the sender's memory", overhead + odds.exposed * latency, per_byte);
    }
    let per_byte = |rail: &Attributes| match scheme == Scheme::Pipelined || rail.offloads.transfers.is_empty()
    {
        true => in_frames(rail, odds),
        false => rail.cost.per_byte,
    };
    estimate.add("starting the other rails", rails[1..].iter().map(|rail| rail.cost.overhead).sum(), 0.0);
    estimate.add("moving the data", 0.0, 1.0 / rails.iter().map(|rail| 1.0 / per_byte(rail)).sum::<f64>());
}
