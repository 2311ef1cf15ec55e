//! Joining and leaving the job.

use std::collections::BTreeMap;
use std::fmt;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ucx::internal::Birthplace;

use crate::bootstrap::account::Clue;
use crate::channel::Channel;
use crate::collective::{Commons, Members, PostOffice, Stride};
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::memory::Memory;
use crate::ranks::Ranks;
use crate::roster::Place;
use crate::segment::Segment;
use crate::team::Team;
use crate::{Rank, bootstrap};

/// The name of a team of neighbours. Those that are made count up from 0.
const NEIGHBOURHOOD: u32 = u32::MAX;

static JOINED: AtomicBool = AtomicBool::new(false);

/// This process's membership of its job.
///
/// If a rank dies, the launcher ends all others. A rank that exits with status 0 without
/// [`finalize`](Self::finalize) keeps serving the others until they exit too. The launcher also
/// ends a job whose other ranks all wait in vain for ranks that have exited or are finalizing.
pub struct Job {
    ranks: Arc<Ranks>,
    endpoint: Endpoint,
    commons: Arc<Commons>,
    world: Arc<Team>,
    neighbourhood: OnceLock<Arc<Team>>,
    teams: Mutex<BTreeMap<Stride, Arc<Team>>>,
    birthplace: Birthplace,
}

impl Job {
    /// Joins the job. Collective. A process may join again once it has finalized.
    pub fn join() -> Result<Self> {
        if JOINED.swap(true, Ordering::SeqCst) {
            return Err(Error::Invalid("this process has joined its job already; finalize first".into()));
        }
        if bootstrap::is_forked_child() {
            return Err(Error::Invalid("a forked child cannot join the job in its parent's place".into()));
        }
        // Before the first thread starts, when it is quick.
        ucx::internal::enable_bias();
        let (launcher, office) = (bootstrap::current()?, PostOffice::default());
        launcher.join()?;
        let ranks = Arc::new(Ranks::meet(launcher, |worker| office.open_on(worker))?);
        let endpoint = Endpoint::first(&ranks)?;
        let commons = Arc::new(Commons::new(&ranks, office)?);
        let everyone = Stride { first: 0, stride: 1, size: ranks.count };
        let world = Arc::new(Team::new(&commons, Members::Strided(everyone), ranks.own as usize));
        Ok(Self {
            ranks,
            endpoint,
            commons,
            teams: Mutex::new(BTreeMap::from([(everyone, world.clone())])),
            world,
            neighbourhood: OnceLock::new(),
            birthplace: Birthplace::here(),
        })
    }

    /// Completes this rank's operations and waits until every rank has done so. Collective. Handlers run
    /// meanwhile. In a forked child it does nothing.
    pub fn finalize(self) -> Result<()> {
        if !self.birthplace.is_here() {
            std::mem::forget(self);
            return Ok(());
        }
        let awaited = || "finalizing, and waiting for its non-blocking collectives".to_owned();
        self.ranks.wait_until(awaited, || self.ranks.background.is_idle());
        self.quiet()?;
        // Ranks that still wait after this cannot be waiting for this one's messages.
        self.ranks.worker.drain().map_err(|error| self.ranks.blame(error))?;
        self.ranks.has_delivered_all.store(true, Ordering::Relaxed);
        match self.ranks.background.has_handlers.load(Ordering::Relaxed) {
            true => self.finalize_while_handling()?,
            false => self.ranks.launcher.finalize()?,
        }
        JOINED.store(false, Ordering::SeqCst);
        Ok(())
    }

    /// The others may need this rank's handlers to answer them, or to make room for their replies.
    fn finalize_while_handling(&self) -> Result<()> {
        let launcher = self.ranks.launcher;
        let waiter = ucx::internal::spawn_service_thread("finalize", move || {
            launcher.finalize().unwrap_or_else(|error| bootstrap::fail("finalize", &error));
        })?;
        self.ranks.worker.wait_until(|| waiter.is_finished());
        waiter.join().map_err(|_| Error::Setup("the wait for the other ranks has panicked".into()))
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.ranks.own
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> u32 {
        self.ranks.count
    }

    /// The ranks that map this rank's segments, in order. It is among them.
    pub fn neighbours(&self) -> &[Rank] {
        &self.ranks.roster.neighbours
    }

    /// The ranks on this host, in order.
    pub fn ranks_on_host(&self) -> &[Rank] {
        &self.ranks.roster.on_this_host
    }

    /// For each rank, where it is.
    pub fn places(&self) -> &[Place] {
        &self.ranks.roster.places
    }

    /// This rank's first endpoint.
    #[inline]
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Makes another endpoint. It lasts as long as the job.
    pub fn create_endpoint(&self) -> Result<Endpoint> {
        self.endpoint.sibling()
    }

    /// The largest segment that every rank on this host could still attach at once.
    pub fn max_segment_size(&self) -> usize {
        self.ranks.budget.max_segment_size()
    }

    /// Allocates a zero-filled, page-aligned segment, with `size` bytes on this rank. Collective. Pages are
    /// committed when touched, but the host's total must fit in its memory.
    ///
    /// Handlers run until all ranks have called it. Every request that was sent before is handled first.
    pub fn attach(&self, size: usize) -> Result<Segment> {
        self.settle_requests()?;
        Segment::attach(&self.ranks, size)
    }

    /// Collective. The exchange of segments runs no handler, so a rank that still replied during the last barrier
    /// could wait for room for ever.
    fn settle_requests(&self) -> Result<()> {
        self.ranks.worker.start_drain().wait().map_err(|error| self.ranks.blame(error))?;
        self.world.barrier()?;
        self.progress();
        self.world.barrier()
    }

    /// Like [`attach`](Self::attach), for a job that has sent no request. This rank's part starts at a multiple of `alignment`, a power of two.
    #[doc(hidden)]
    pub fn attach_aligned(&self, size: usize, alignment: usize) -> Result<Segment> {
        Segment::attach_aligned(&self.ranks, size, alignment)
    }

    /// Like [`attach`](Self::attach), and binds the segment to every rank's first endpoint, where long messages
    /// can reach it. Collective, and once only.
    pub fn attach_bound(&self, size: usize) -> Result<&Segment> {
        self.settle_requests()?;
        self.endpoint.attach(size)
    }

    /// Allocates zero-filled, page-aligned memory that neighbours can map.
    pub fn allocate(&self, size: usize) -> Result<Memory> {
        Memory::allocate(&self.ranks, size)
    }

    /// Allocates zero-filled memory of any kind. For a GPU's it loads the driver, and `device` is that driver's
    /// number for the GPU.
    pub fn allocate_on(&self, kind: ucx::MemoryKind, device: u32, size: usize) -> Result<Memory> {
        Memory::allocate_on(&self.ranks, kind, device, size)
    }

    /// Checks that [`allocate_on`](Self::allocate_on) could use this device, and makes it ready.
    pub fn prepare_device(&self, kind: ucx::MemoryKind, device: u32) -> Result<()> {
        Ok(self.ranks.context.prepare_device(kind, device)?)
    }

    /// Where a range is, as the GPU drivers that the program has loaded say.
    #[doc(hidden)]
    pub fn kind_of(&self, start: *const u8, len: usize) -> Result<ucx::MemoryKind> {
        Ok(self.ranks.context.locate(start.cast_mut(), len)?.kind())
    }

    /// Takes memory that this process has already, of the host or of a GPU. Even neighbours reach it through a
    /// transport.
    ///
    /// # Safety
    /// The memory must stay readable and writable until the result is dropped, and no Rust reference may cover
    /// bytes while another rank writes them.
    pub unsafe fn register(&self, start: *mut u8, size: usize) -> Result<Memory> {
        // SAFETY: the caller's promise.
        unsafe { Memory::register(&self.ranks, start, size) }
    }

    /// Lets all members of `team` reach the memory that is bound to these endpoints of this rank. Collective.
    pub fn publish(&self, team: &Team, endpoints: &[&Endpoint]) -> Result<()> {
        self.endpoint.publish(team, endpoints)
    }

    /// Makes a segment of memory that this process has already. Collective. Neighbours map it if it comes
    /// with its `file`, and otherwise reach it through a transport.
    ///
    /// # Safety
    /// The memory must stay readable and writable until the segment is dropped, and no Rust reference may
    /// cover bytes while another rank writes them. With a `file`, it must be a shared mapping of the start
    /// of that `memfd`, which must be sealed against shrinking.
    pub unsafe fn attach_existing(
        &self,
        start: *mut u8,
        size: usize,
        file: Option<OwnedFd>,
    ) -> Result<Segment> {
        self.settle_requests()?;
        // SAFETY: the caller's promise.
        unsafe { self.attach_existing_at_once(start, size, file) }
    }

    /// The same, for a job that has sent no request.
    ///
    /// # Safety
    /// As for [`attach_existing`](Self::attach_existing).
    #[doc(hidden)]
    pub unsafe fn attach_existing_at_once(
        &self,
        start: *mut u8,
        size: usize,
        file: Option<OwnedFd>,
    ) -> Result<Segment> {
        let (context, shared) = (&self.ranks.context, file.is_some());
        let charge = self.ranks.budget.charge_existing(size)?;
        // SAFETY: the caller's promise.
        let region = unsafe {
            match file {
                Some(file) => context.register_shared(start, size, file),
                None => context.register(start, size),
            }
        };
        let mut segment = Segment::publish(&self.ranks, region?, shared)?;
        segment.charge = charge;
        Ok(segment)
    }

    /// The team of all ranks.
    #[inline]
    pub fn world(&self) -> &Team {
        &self.world
    }

    /// The team of this rank's [neighbours](Self::neighbours). It takes no communication.
    pub fn neighbourhood(&self) -> Arc<Team> {
        let neighbours = self.neighbours();
        let team = || {
            let locations = neighbours.iter().map(|&rank| rank.into()).collect();
            let members =
                Members::listed((neighbours[0], NEIGHBOURHOOD), locations).expect("they are distinct");
            Arc::new(Team::new(
                &self.commons,
                members,
                neighbours.partition_point(|&rank| rank < self.rank()),
            ))
        };
        self.neighbourhood.get_or_init(team).clone()
    }

    /// A channel with a worker for this use of threads, or with `None`, the job's own.
    #[doc(hidden)]
    pub fn channel(&self, mode: Option<ucx::ThreadMode>) -> Channel {
        Channel::new(&self.ranks, mode)
    }

    /// The team of `size` ranks that starts at `first` and goes up by `stride`. This rank must be among
    /// them. It takes no communication, and the same ranks always give the same team.
    pub fn strided_team(&self, first: Rank, stride: u32, size: u32) -> Result<Arc<Team>> {
        let members = Stride { first, stride: if size == 1 { 1 } else { stride }, size };
        let problem = |text: String| {
            Error::Invalid(format!("the team of {size} from rank {first} in steps of {stride} {text}"))
        };
        let last = u64::from(first) + u64::from(size.saturating_sub(1)) * u64::from(stride);
        if size == 0 || members.stride == 0 || last >= self.size().into() {
            return Err(problem(format!("does not name distinct ranks from 0 to {}", self.size() - 1)));
        }
        let Some(index) = Members::Strided(members).index_of(self.rank()) else {
            return Err(problem("does not include this rank; only members may call".into()));
        };
        let mut teams = self.teams.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(teams
            .entry(members)
            .or_insert_with(|| Arc::new(Team::new(&self.commons, Members::Strided(members), index as usize)))
            .clone())
    }

    /// Waits until every put, get and atomic that this rank has started is complete at its target. It is
    /// also a full fence for the calling thread's own loads and stores.
    #[inline]
    pub fn quiet(&self) -> Result<()> {
        self.ranks.quiet()
    }

    /// An event that completes when a [`quiet`](Self::quiet) would return. It may also wait for the operations
    /// that start before it is first tested.
    pub fn start_quiet(&self) -> Event {
        if self.all_mapped() {
            return Event::COMPLETE;
        }
        Event::COMPLETE.then_confirm(&self.ranks, None)
    }

    /// At each rank, makes the puts and atomics started before this take effect before those started after.
    #[inline]
    pub fn fence(&self) -> Result<()> {
        self.ranks.fence()
    }

    /// Whether every access to the segments so far is a load or a store, so that CPU fences can stand in
    /// for `fence` and `quiet`. Inline C code relies on this.
    #[doc(hidden)]
    pub fn all_mapped(&self) -> bool {
        self.ranks.all_mapped()
    }

    /// Sends what is buffered and serves other ranks, without waiting. If there was nothing to do and
    /// ranks outnumber CPUs, it gives way, since the caller is probably polling for one of the others.
    pub fn progress(&self) {
        self.ranks.progress();
    }

    /// One turn of [`wait_until`](Self::wait_until), for a condition that cannot be a closure.
    #[doc(hidden)]
    #[inline]
    pub fn wait_step(&self, pacer: &mut ucx::internal::Pacer) {
        self.ranks.worker.wait_step(pacer);
        self.ranks.background.advance();
    }

    /// Runs the handlers of what has arrived, but leaves buffered output to gather.
    #[doc(hidden)]
    pub fn run_handlers(&self) {
        self.ranks.run_handlers();
    }

    /// Makes waits give the CPU up at once instead of spinning first. They do so anyway if ranks outnumber CPUs.
    pub fn set_polite(&self, polite: bool) {
        self.ranks.worker.set_crowded(polite || self.ranks.roster.crowded);
    }

    /// Makes progress until `condition` holds, which may depend on memory that other ranks write.
    #[inline]
    pub fn wait_until(&self, condition: impl FnMut() -> bool) {
        self.wait_described(|| "waiting for a condition of the program's".to_owned(), condition);
    }

    /// The same. `describe` is called only if the job is stuck, and gives a text such as "waiting for a lock".
    #[doc(hidden)]
    #[inline]
    pub fn wait_described(&self, describe: impl Fn() -> String, condition: impl FnMut() -> bool) {
        self.ranks.wait_until(describe, condition);
    }

    /// Waits in the queue for a lock, directly behind the rank `ahead`, until that one sets the bit `granted` in
    /// this rank's `word` of `segment`. If it finds the bit `asleep` set there, it must wake the word as a futex.
    #[doc(hidden)]
    #[inline]
    pub fn wait_in_queue(
        &self,
        (segment, word): (&Segment, &AtomicU32),
        [granted, asleep]: [u32; 2],
        ahead: Rank,
        describe: impl Fn() -> String,
    ) {
        let is_granted = || word.load(Ordering::SeqCst) & granted != 0;
        if self.ranks.wait_awake(is_granted) {
            return;
        }
        let awaited = || Clue::Behind(ahead).with(describe());
        if segment.shared_everywhere && self.ranks.roster.is_neighbour(ahead) {
            word.fetch_or(asleep, Ordering::SeqCst);
            self.ranks.sleep(&awaited, word, is_granted);
            word.fetch_and(!asleep, Ordering::SeqCst);
        }
        self.ranks.wait_until(awaited, is_granted);
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Job(rank {} of {})", self.rank(), self.size())
    }
}
