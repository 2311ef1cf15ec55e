//! Streams of accesses that are ordered and completed apart from the job's own.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, fence};
use std::sync::{Arc, OnceLock};

use ucx::internal::{Direction, Run};
use ucx::{Atomic, Endpoint, ThreadMode, Word, Worker};

use crate::Rank;
use crate::error::Result;
use crate::event::Event;
use crate::ranks::Ranks;
use crate::vis::Dimension;
use crate::window::Window;

/// Each worker has a thread and connections of its own. Further channels share the job's.
const MAX_WORKERS: usize = 64;

static WORKERS: AtomicUsize = AtomicUsize::new(0);

/// Accesses with a fence and a quiet of their own. Those that are not mapped go through a worker that the
/// channel makes when it first needs one, so threads with a channel each share no lock.
///
/// The `start_` methods are those of [`Window`], with the same contracts.
pub struct Channel {
    ranks: Arc<Ranks>,
    /// `None` for the job's own worker.
    mode: Option<ThreadMode>,
    /// `None` inside if no worker could be had.
    own: OnceLock<Option<OwnWorker>>,
}

struct OwnWorker {
    /// Made at first use. They come first, so that the worker waits for them to close.
    endpoints: Box<[OnceLock<Endpoint>]>,
    worker: Worker,
    /// The operations left to a quiet since one was last waited for.
    left: AtomicUsize,
}

impl OwnWorker {
    fn new(ranks: &Ranks, mode: ThreadMode) -> Option<Self> {
        WORKERS.fetch_update(Relaxed, Relaxed, |count| (count < MAX_WORKERS).then_some(count + 1)).ok()?;
        let worker =
            ranks.context.worker_with(mode).inspect_err(|_| _ = WORKERS.fetch_sub(1, Relaxed)).ok()?;
        worker.set_crowded(ranks.roster.crowded);
        worker.leave_callbacks_to(&ranks.worker);
        let endpoints = (0..ranks.count).map(|_| OnceLock::new()).collect();
        Some(Self { endpoints, worker, left: AtomicUsize::new(0) })
    }
}

impl Drop for OwnWorker {
    fn drop(&mut self) {
        let closing = self.endpoints.iter_mut().filter_map(OnceLock::take).map(Endpoint::start_close);
        for request in Vec::from_iter(closing) {
            // A quiet has reported whatever mattered.
            let _ = request.wait();
        }
        WORKERS.fetch_sub(1, Relaxed);
    }
}

impl Channel {
    pub(crate) fn new(ranks: &Arc<Ranks>, mode: Option<ThreadMode>) -> Self {
        Self { ranks: ranks.clone(), mode, own: OnceLock::new() }
    }

    #[inline]
    fn own(&self) -> Option<&OwnWorker> {
        self.own.get()?.as_ref()
    }

    /// Whether its accesses so far may be with the job's worker.
    #[inline]
    fn uses_job(&self) -> bool {
        self.mode.is_none() || matches!(self.own.get(), Some(None))
    }

    /// Whether it has a worker of its own by now.
    #[inline]
    pub fn has_worker(&self) -> bool {
        self.own().is_some()
    }

    /// `None` if the window's own way serves.
    #[inline]
    fn route(&self, window: &Window) -> Result<Option<&Endpoint>> {
        match self.mode {
            Some(mode) if window.mapped().is_none() => self.endpoint(mode, window.rank()),
            _ => Ok(None),
        }
    }

    fn endpoint(&self, mode: ThreadMode, rank: Rank) -> Result<Option<&Endpoint>> {
        let Some(own) = self.own.get_or_init(|| OwnWorker::new(&self.ranks, mode)) else { return Ok(None) };
        let slot = &own.endpoints[rank as usize];
        if slot.get().is_none() {
            // If another thread was quicker, its endpoint serves.
            _ = slot.set(self.ranks.connect(&own.worker, rank)?);
        }
        Ok(slot.get())
    }

    /// # Safety
    /// As for [`Window::start_put`].
    #[inline]
    pub unsafe fn start_put(
        &self,
        to: &Window,
        offset: usize,
        source: *const u8,
        len: usize,
    ) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.route(to)? {
                None => to.start_put(offset, source, len),
                Some(peer) => Event::new(to.rank(), peer.start_put(&to.key, offset, source, len)),
            }
        }
    }

    /// # Safety
    /// As for [`Window::start_get`].
    #[inline]
    pub unsafe fn start_get(&self, from: &Window, offset: usize, into: *mut u8, len: usize) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.route(from)? {
                None => from.start_get(offset, into, len),
                Some(peer) => Event::new(from.rank(), peer.start_get(&from.key, offset, into, len)),
            }
        }
    }

    /// # Safety
    /// As for [`Window::start_atomic`].
    #[inline]
    pub unsafe fn start_atomic<W: Word>(
        &self,
        on: &Window,
        offset: usize,
        atomic: Atomic<W>,
        before: *mut W,
    ) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.route(on)? {
                None => on.start_atomic(offset, atomic, before),
                Some(peer) => Event::new(on.rank(), peer.start_atomic(&on.key, offset, atomic, before)),
            }
        }
    }

    /// Moves a row of pieces of `len` bytes.
    ///
    /// # Safety
    /// As for [`Window::start_put_strided`] or [`Window::start_get_strided`].
    pub unsafe fn start_strided(
        &self,
        direction: Direction,
        window: &Window,
        offset: usize,
        (local, len): (*mut u8, usize),
        row: Dimension,
    ) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe {
            window.start_strided(direction, Run::piece(local, offset, len), &mut [row], self.route(window)?)
        }
    }

    /// Leaves an access to this channel's quiet. At the limit of such accesses, it waits.
    #[inline]
    pub fn leave(&self, event: Event) -> Result<()> {
        if event.is_complete() {
            return Ok(());
        }
        let Some(OwnWorker { left, .. }) = self.own() else {
            return self.ranks.implicit.add(&self.ranks, event);
        };
        // The count only has to move, so a locked instruction would be waste.
        let count = (left.load(Relaxed) + 1) % self.ranks.implicit.limit;
        left.store(count, Relaxed);
        if count == 0 { event.wait() } else { Ok(()) }
    }

    /// Like [`Job::fence`](crate::Job::fence).
    #[inline]
    pub fn fence(&self) -> Result<()> {
        match self.own() {
            // Mapped accesses bypass the worker, which therefore cannot hold them back.
            Some(_) if self.ranks.neighbours_use_transport.load(Relaxed) => return self.quiet(),
            Some(own) => own.worker.fence(),
            None if self.uses_job() && !self.ranks.all_mapped() => return self.ranks.fence(),
            None => fence(AcqRel),
        }
        Ok(())
    }

    /// Like [`Job::quiet`](crate::Job::quiet).
    #[inline]
    pub fn quiet(&self) -> Result<()> {
        if self.uses_job() {
            return self.ranks.quiet();
        }
        fence(SeqCst);
        let Some(own) = self.own() else { return Ok(()) };
        own.left.store(0, Relaxed);
        own.worker.flush().map_err(|error| Ranks::blame_among(&own.endpoints, error))
    }

    /// A quiet of the accesses to these ranks alone.
    pub fn quiet_at(&self, ranks: impl IntoIterator<Item = Rank>) -> Result<()> {
        fence(SeqCst);
        let endpoints = match self.own() {
            Some(own) => &own.endpoints[..],
            None if self.uses_job() && !self.ranks.all_mapped() => &self.ranks.endpoints,
            None => return Ok(()),
        };
        let mut flushes = Vec::new();
        for rank in ranks {
            if let Some(endpoint) = endpoints[self.ranks.check(rank)?].get() {
                flushes.push(Event::new(rank, endpoint.start_flush())?);
            }
        }
        flushes.into_iter().try_for_each(Event::wait)
    }

    /// Sends what is buffered. The job's waits do not do that for a worker of the channel's own.
    pub fn push(&self) {
        let shared = (self.uses_job() && !self.ranks.all_mapped()).then_some(&self.ranks.worker);
        // Even a wait that is over at once lets buffered output out.
        self.own().map(|own| &own.worker).or(shared).inspect(|worker| worker.wait_until(|| true));
    }
}
