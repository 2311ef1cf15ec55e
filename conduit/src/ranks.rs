//! This rank's means of reaching the others, shared by the job, its segments and its teams.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use std::sync::{Mutex, OnceLock, PoisonError};

use ucx::{Config, Context, Endpoint, Request, Worker};

use crate::Rank;
use crate::bootstrap::Bootstrap;
use crate::error::{Error, Result};
use crate::limits::MemoryLimit;
use crate::roster::Roster;
use crate::stall::{self, Awaiting, Stall};

/// The most operations that may be under way with nobody waiting for them.
const MAX_IMPLICIT: usize = 500;

pub struct Ranks {
    pub own: Rank,
    pub count: u32,
    pub launcher: &'static dyn Bootstrap,
    pub roster: Roster,
    pub context: Context,
    pub worker: Worker,
    pub memory_limit: MemoryLimit,
    /// The bytes that all ranks on this host have allocated as segments.
    pub host_memory_used: AtomicU64,
    /// Some neighbour has a segment that cannot be mapped.
    pub neighbours_use_transport: AtomicBool,
    /// Made at first use.
    endpoints: Box<[OnceLock<Endpoint>]>,
    implicit: Mutex<VecDeque<(Rank, Request)>>,
}

impl Ranks {
    /// Collective. `prepare` sets the worker's handlers.
    pub fn meet(
        launcher: &'static dyn Bootstrap,
        prepare: impl FnOnce(&Worker) -> Result<()>,
    ) -> Result<Self> {
        let mut defaults = Config::default();
        // The launcher starts ranks on one host only, so there is no reason to listen on the network.
        defaults.set("UCX_SINGLE_HOST", "y")?;
        let mut config = defaults.with_env()?;
        // Every rank would say the same.
        if launcher.rank() != 0 {
            config.set("UCX_WARN_UNUSED_ENV_VARS", "n")?;
        }
        let context = Context::new(config)?;
        let worker = context.worker()?;
        prepare(&worker)?;
        let roster = Roster::gather(launcher, &context, worker.address())?;
        worker.set_crowded(roster.crowded);
        let ranks = Self {
            own: launcher.rank(),
            count: launcher.size(),
            launcher,
            roster,
            context,
            worker,
            memory_limit: MemoryLimit::detect(),
            host_memory_used: AtomicU64::new(0),
            neighbours_use_transport: AtomicBool::new(false),
            endpoints: (0..launcher.size()).map(|_| OnceLock::new()).collect(),
            implicit: Mutex::default(),
        };
        // This sends nothing, but shows at start-up if the transports cannot join the job up.
        if ranks.count > 1 {
            ranks.endpoint((ranks.own + 1) % ranks.count)?;
        }
        Ok(ranks)
    }

    #[inline]
    pub fn check(&self, rank: Rank) -> Result<usize> {
        match rank < self.count {
            true => Ok(rank as usize),
            false => Err(Error::Invalid(format!(
                "there is no rank {rank}: the job has ranks 0 to {}",
                self.count - 1
            ))),
        }
    }

    #[inline]
    pub fn endpoint(&self, rank: Rank) -> Result<&Endpoint> {
        let slot = &self.endpoints[self.check(rank)?];
        if let Some(endpoint) = slot.get() {
            return Ok(endpoint);
        }
        let endpoint =
            self.worker.connect(self.roster.address(rank)?).map_err(|error| Error::at(rank, error))?;
        Ok(slot.get_or_init(|| endpoint))
    }

    /// Whether every access is a load or a store.
    #[inline]
    pub fn all_mapped(&self) -> bool {
        self.roster.neighbours.len() == self.count as usize
            && !self.neighbours_use_transport.load(Ordering::Relaxed)
    }

    /// Leaves an operation to the next `quiet`. At the limit, it waits for the oldest.
    pub fn make_implicit(&self, rank: Rank, request: Request) -> Result<()> {
        let oldest = {
            let mut implicit = self.implicit.lock().unwrap_or_else(PoisonError::into_inner);
            implicit.push_back((rank, request));
            (implicit.len() > MAX_IMPLICIT).then(|| implicit.pop_front()).flatten()
        };
        oldest.map_or(Ok(()), |(rank, request)| request.wait().map_err(|error| Error::at(rank, error)))
    }

    #[inline]
    pub fn quiet(&self) -> Result<()> {
        fence(Ordering::SeqCst);
        if self.all_mapped() {
            return Ok(());
        }
        // The flush takes over waiting for them, and reports their failures.
        self.implicit.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.worker.flush().map_err(|error| self.blame(error))
    }

    #[inline]
    pub fn fence(&self) -> Result<()> {
        // Mapped accesses bypass the worker, which therefore cannot hold them back.
        if self.neighbours_use_transport.load(Ordering::Relaxed) {
            return self.quiet();
        }
        self.worker.fence();
        Ok(())
    }

    /// Finds the rank behind an error that names none.
    #[cold]
    pub fn blame(&self, error: ucx::Error) -> Error {
        let failure =
            |(rank, slot): (Rank, &OnceLock<Endpoint>)| Some(Error::at(rank, slot.get()?.status().err()?));
        (0..).zip(&self.endpoints).find_map(failure).unwrap_or_else(|| error.into())
    }

    #[inline]
    pub fn wait_until(&self, awaiting: Awaiting, mut condition: impl FnMut() -> bool) {
        let mut stall = None;
        while !self.worker.wait_for(stall::INTERVAL, &mut condition) {
            stall.get_or_insert_with(|| self.stall(awaiting)).note();
        }
    }

    pub fn stall(&self, awaiting: Awaiting) -> Stall<'_> {
        Stall::new(self.launcher, &self.worker, awaiting)
    }
}
