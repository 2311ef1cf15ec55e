//! Two workers whose frames wait in the caller's hands, and then arrive through TCP's own reader.

use std::collections::VecDeque;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::memory::RawBytes;
use crate::transport::tcp::Reader;
use crate::transport::{
    Attributes, Cost, Effort, Inbox, Interface, LinkId, Medium, Reach, Remote, Secret, Sent, Station,
    Transport,
};
use crate::{Config, Context, Endpoint, Region, Result, ThreadMode, Worker};

pub const REGION: usize = 20_000;
const MAX_FRAME: usize = 9000;
const MAX_WAITING: usize = 16;
const GUARD: usize = 64;
const GUARD_BYTE: u8 = 0xA5;

/// What is on its way to one worker.
#[derive(Default)]
pub struct Pipe {
    pub frames: VecDeque<Vec<u8>>,
    /// The rest of the frame that has begun to arrive.
    begun: Vec<u8>,
    /// So many bytes arrive at the next poll.
    pub allowance: usize,
    /// The polls that have ended in the middle of a landing.
    pub landings: usize,
}

impl Pipe {
    fn next_bytes(&mut self) -> Vec<u8> {
        let allowance = std::mem::take(&mut self.allowance);
        while self.begun.len() < allowance
            && let Some(frame) = self.frames.pop_front()
        {
            self.begun.extend_from_slice(&[&(frame.len() as u32).to_le_bytes()[..], &frame].concat());
        }
        let rest = self.begun.split_off(allowance.min(self.begun.len()));
        std::mem::replace(&mut self.begun, rest)
    }
}

#[derive(Clone)]
struct Pipes {
    incoming: Arc<Mutex<Pipe>>,
    outgoing: Arc<Mutex<Pipe>>,
}

impl Transport for Pipes {
    fn attributes(&self) -> Attributes {
        let cost = Cost { overhead: 50.0, latency: 1000.0, per_byte: 1.0 };
        Attributes::plain("pipe", "pipe", Medium::Network, MAX_FRAME, cost)
    }

    fn open(&self, _: Station, _: Secret) -> Result<Box<dyn Interface>> {
        let (entrance, exit) = UnixStream::pair().unwrap();
        exit.set_nonblocking(true).unwrap();
        let (reader, scratch) = Default::default();
        Ok(Box::new(End {
            pipes: self.clone(),
            entrance,
            exit: exit.into(),
            reader,
            scratch,
            is_open: false,
        }))
    }
}

/// It has one link, which both workers make.
struct End {
    pipes: Pipes,
    entrance: UnixStream,
    exit: OwnedFd,
    reader: Reader,
    scratch: Vec<u8>,
    is_open: bool,
}

impl Interface for End {
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn reach(&self, _: &Remote) -> Option<Reach> {
        Some(Reach::Direct)
    }

    fn connect(&mut self, _: &Remote) -> Result<LinkId> {
        self.is_open = true;
        Ok(0)
    }

    fn send(&mut self, _: LinkId, parts: &[RawBytes<'_>]) -> Sent {
        let frames = &mut self.pipes.outgoing.lock().unwrap().frames;
        if frames.len() >= MAX_WAITING {
            return Sent::Full;
        }
        frames.push_back(RawBytes::concat(parts));
        Sent::Accepted
    }

    fn poll(&mut self, inbox: &mut dyn Inbox, _: Effort) -> bool {
        let pipe = &mut *self.pipes.incoming.lock().unwrap();
        let bytes = pipe.next_bytes();
        if bytes.is_empty() || !self.is_open {
            return false;
        }
        std::io::Write::write_all(&mut self.entrance, &bytes).unwrap();
        while self.reader.receive(&self.exit, &mut self.scratch, 0, inbox).expect("the lengths are true") {}
        pipe.landings += usize::from(self.reader.is_landing());
        true
    }

    fn arm(&mut self) -> bool {
        true
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn close(&mut self, _: LinkId) {
        self.is_open = false;
    }
}

/// Memory that shows whether anything was written round it, or after its owner had it back.
pub struct Guarded {
    memory: Vec<u8>,
    is_back: bool,
}

impl Guarded {
    pub fn new(len: usize) -> Self {
        Self { memory: vec![GUARD_BYTE; GUARD + len + GUARD], is_back: false }
    }

    pub fn start(&mut self) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(GUARD)
    }

    pub fn take_back(&mut self) {
        if !self.is_back {
            self.check();
            self.memory.fill(GUARD_BYTE);
            self.is_back = true;
        }
    }

    pub fn check(&self) {
        let (before, rest) = self.memory.split_at(GUARD);
        let after = if self.is_back { rest } else { &rest[rest.len() - GUARD..] };
        assert!([before, after].iter().all(|part| *part == vec![GUARD_BYTE; part.len()]), "a stray write");
    }
}

pub struct Side {
    pub endpoint: Option<Endpoint>,
    pub worker: Worker,
    pub region: Option<Region>,
    pub context: Context,
    pub memory: Guarded,
    incoming: Arc<Mutex<Pipe>>,
}

impl Side {
    /// Neither has an endpoint yet.
    pub fn pair(settings: &[(&str, &str)]) -> [Self; 2] {
        let mut config = Config::default();
        for (name, value) in settings.iter().chain(&[("UCX_LOG_LEVEL", "fatal")]) {
            config.set(name, value).unwrap();
        }
        let pipes: [Arc<Mutex<Pipe>>; 2] = Default::default();
        [0, 1].map(|index| {
            let (incoming, outgoing) = (pipes[index].clone(), pipes[1 - index].clone());
            let transport = Box::new(Pipes { incoming: incoming.clone(), outgoing });
            let context = Context::with_transports(config.clone(), |_, _| Ok(vec![transport])).unwrap();
            let mut memory = Guarded::new(REGION);
            // SAFETY: the region is dropped before the memory.
            let region = unsafe { context.register(memory.start(), REGION) }.ok();
            let worker = context.idle_worker(ThreadMode::Multi).unwrap();
            Self { endpoint: None, worker, region, context, memory, incoming }
        })
    }

    pub fn incoming(&self) -> MutexGuard<'_, Pipe> {
        self.incoming.lock().unwrap()
    }

    /// Lets up to so many bytes arrive.
    pub fn step(&self, allowance: usize) {
        self.incoming().allowance = allowance;
        self.worker.progress();
    }

    pub fn revoke(&mut self) {
        self.region = None;
        self.memory.take_back();
    }

    /// The connection ends, and nothing was written where it should not be.
    pub fn finish(&mut self) {
        self.endpoint.take().into_iter().for_each(Endpoint::close_by_force);
        self.revoke();
        self.memory.check();
    }
}
