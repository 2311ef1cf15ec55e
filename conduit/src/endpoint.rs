//! Endpoints: each has handlers of its own, and memory that others reach through it.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ucx::internal::Count;
use ucx::{Draft, Region, Transfer};

use crate::Rank;
use crate::am::{CHANNEL, Inbox, Message, Route, Slot, Token};
use crate::bootstrap::settings;
use crate::directory::{Directory, Location, MAX_ENDPOINTS};
use crate::error::{Error, Result};
use crate::memory::Memory;
use crate::ranks::{Ranks, check_outside_handler};
use crate::roster::out_of_step;
use crate::segment::Segment;
use crate::team::Team;
use crate::window::{Offer, Window};

/// A rank that only sends requests still runs its handlers after this many.
const REQUESTS_BETWEEN_POLLS: u32 = 128;

ucx::variable_table! {
    struct Settings {
        /// The longest payload of a medium active message, in bytes.
        max_medium: Count<512, { 16 << 20 }> = "GASNET_UCX_MAX_MEDIUM", default "65536";
    }
}

/// Sends and receives active messages, and has at most one piece of memory bound to it. Clones refer to the same
/// endpoint.
#[derive(Clone)]
pub struct Endpoint {
    location: Location,
    slot: Arc<Slot>,
    inbox: Arc<Inbox>,
    directory: Arc<Directory>,
    /// Those of the directory's ranks. A short request is mostly a chain of loads, and this saves two.
    peers: Arc<[OnceLock<ucx::Endpoint>]>,
    requests_before_poll: Countdown,
    /// Requests that found no room, and were not to wait for it.
    queued: Arc<Mutex<Vec<Transfer>>>,
}

/// Each clone of an endpoint counts for itself.
#[derive(Default)]
struct Countdown(AtomicU32);

impl Clone for Countdown {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Endpoint {
    pub(crate) fn first(ranks: &Arc<Ranks>) -> Result<Self> {
        let directory = Arc::new(Directory::new(ranks));
        let inbox = Inbox::open(&ranks.worker, &directory, settings::read::<Settings>()?.max_medium.0)?;
        let (index, slot) = inbox.add_slot().expect("all slots are free");
        let location = Location { rank: ranks.own, endpoint: index };
        Ok(Self {
            location,
            slot,
            inbox,
            directory,
            peers: ranks.endpoints.clone(),
            requests_before_poll: Countdown::default(),
            queued: Arc::default(),
        })
    }

    pub(crate) fn sibling(&self) -> Result<Self> {
        let full = || Error::OutOfMemory(format!("a rank has at most {MAX_ENDPOINTS} endpoints"));
        let (index, slot) = self.inbox.add_slot().ok_or_else(full)?;
        Ok(Self { location: Location { endpoint: index, ..self.location }, slot, ..self.clone() })
    }

    /// Its number on this rank. The first is 0, and the others count up in the order they were made.
    #[inline]
    pub fn index(&self) -> u16 {
        self.location.endpoint
    }

    #[inline]
    fn location(&self) -> Location {
        self.location
    }

    /// Sets the handler with this index, once. Pass a barrier before anyone sends to it: a message that finds no
    /// handler ends the job.
    ///
    /// Handlers run in the program's threads, while they poll, wait for a condition or a collective, or send.
    pub fn set_handler(&self, index: u8, handler: impl Fn(&Token<'_>) + Send + Sync + 'static) -> Result<()> {
        self.directory.ranks.background.has_handlers.store(true, Ordering::Relaxed);
        self.slot.handlers[usize::from(index)]
            .set(Box::new(handler))
            .map_err(|_| Error::Invalid(format!("{} has a handler {index} already", self.location())))
    }

    /// The longest payload of a medium message.
    #[inline]
    pub fn max_medium(&self) -> usize {
        self.inbox.max_medium
    }

    /// Sends a request. On return its payload may be reused. While the target has no room, this waits and runs
    /// handlers. The requests from one rank to another are handled in order.
    #[inline(always)]
    pub fn request(&self, to: impl Into<Location>, message: Message<'_>) -> Result<()> {
        let to = to.into();
        check_outside_handler().and(to.index())?;
        if self.write_any_request(to, message) { Ok(()) } else { self.send_request(to, message, true) }
    }

    /// Like [`request`](Self::request), after [`can_request_at_once`](Self::can_request_at_once) has said yes. If
    /// another thread has taken the room since, the request is queued. So at most one is for each thread and target.
    #[doc(hidden)]
    pub fn request_at_once(&self, to: Location, message: Message<'_>) -> Result<()> {
        check_outside_handler().and(to.index())?;
        if self.write_any_request(to, message) { Ok(()) } else { self.send_request(to, message, false) }
    }

    #[cold]
    fn keep(&self, transfer: Transfer) {
        let take = || self.queued.lock().unwrap_or_else(PoisonError::into_inner);
        // Testing runs handlers, so it is done without the lock.
        let mut kept = std::mem::take(&mut *take());
        kept.retain_mut(|earlier| !earlier.test());
        take().extend(kept.into_iter().chain([transfer]));
    }

    /// Sends a request if it is small and can be written straight into a ring, and returns whether it did. It makes
    /// no call, which keeps its caller lean. The endpoint's index must be below [`MAX_ENDPOINTS`].
    #[doc(hidden)]
    #[inline(always)]
    pub fn write_request(&self, to: Location, message: Message<'_>) -> bool {
        let Some(peer) = self.count_request(to.rank) else { return false };
        message.is_self_contained()
            && peer.write(CHANNEL, message.header(Route { from: self.location(), to }), message.payload())
    }

    /// The same for a request of any length.
    #[inline(always)]
    fn write_any_request(&self, to: Location, message: Message<'_>) -> bool {
        let Some(peer) = self.count_request(to.rank) else { return false };
        let header = message.header(Route { from: self.location(), to });
        message.is_self_contained()
            && message.is_within_limits(self.max_medium())
            && peer.write_longer(CHANNEL, header, message.payload())
    }

    /// The way to that rank, if there is one already and no poll is due.
    #[inline(always)]
    fn count_request(&self, to: Rank) -> Option<&ucx::Endpoint> {
        // The count only has to move, so a locked instruction would be waste.
        let left = self.requests_before_poll.0.load(Ordering::Relaxed).checked_sub(1)?;
        self.requests_before_poll.0.store(left, Ordering::Relaxed);
        self.peers.get(to as usize)?.get()
    }

    #[inline(never)]
    fn send_request(&self, to: Location, message: Message<'_>, may_wait: bool) -> Result<()> {
        let ranks = &*self.directory.ranks;
        message.check(self.max_medium())?;
        let peer = ranks.endpoint(to.rank)?;
        let payload =
            if message.has_long_payload() { message.land(&self.directory, to)? } else { message.payload() };
        message.header(Route { from: self.location(), to }).with_bytes(|header| {
            while !peer
                .try_send_patiently(CHANNEL, header, payload)
                .map_err(|error| Error::at(to.rank, error))?
            {
                if !may_wait {
                    self.keep(peer.queue(CHANNEL, header, payload));
                    break;
                }
                let awaited = move || format!("waiting for rank {} to handle earlier requests", to.rank);
                ranks.wait_until(awaited, || peer.has_room());
            }
            Ok::<(), Error>(())
        })?;
        if self.requests_before_poll.0.load(Ordering::Relaxed) == 0 {
            self.requests_before_poll.0.store(REQUESTS_BETWEEN_POLLS, Ordering::Relaxed);
            ranks.run_handlers();
        }
        Ok(())
    }

    /// Tells a rank that the puts and atomics started on it so far have taken effect. Its handler runs once
    /// they have, as for a medium reply with no arguments. This waits as a [`request`](Self::request) does.
    pub fn notify(&self, to: impl Into<Location>, handler: u8, payload: &[u8]) -> Result<()> {
        self.directory.ranks.worker.fence();
        self.request(to, Message::notice(handler, payload))
    }

    /// Whether a [`request`](Self::request) would leave without waiting for its target to handle earlier ones.
    pub fn can_request_at_once(&self, to: impl Into<Location>) -> Result<bool> {
        Ok(self.directory.ranks.endpoint(to.into().rank)?.has_room())
    }

    /// A buffer to assemble a payload in. For a neighbour it is shared memory, and sending what has been
    /// [sealed](Draft::seal) copies nothing.
    pub fn draft(&self, to: impl Into<Location>, len: usize) -> Result<Draft> {
        Ok(self.directory.ranks.endpoint(to.into().rank)?.draft(len)?)
    }

    /// The memory that is bound to an endpoint of this rank, has been attached, or has been published to it.
    #[inline]
    pub fn window(&self, at: impl Into<Location>) -> Result<&Window> {
        self.directory.window(at.into())
    }

    /// Like [`window`](Self::window), but it is no error if there is none.
    pub fn find_window(&self, at: impl Into<Location>) -> Result<Option<&Window>> {
        self.directory.find(at.into())
    }

    /// Makes `memory` that of this endpoint, for good. Other ranks reach it once it has been
    /// [published](crate::Job::publish).
    pub fn bind(&self, memory: &Memory) -> Result<()> {
        self.bind_region(&memory.region, memory.is_shared())
    }

    /// Like [`bind`](Self::bind), for this rank's part of what [`Job::attach_bound`](crate::Job::attach_bound) gave.
    pub fn bind_attached(&self) -> Result<()> {
        let segment = self.directory.attached.get();
        self.bind_region(
            &segment.ok_or_else(|| Error::Invalid("no segment has been attached".into()))?.own,
            true,
        )
    }

    fn bind_region(&self, region: &Arc<Region>, shared: bool) -> Result<()> {
        self.slot.bound.set(Arc::downgrade(region)).map_err(|_| self.bound_already())?;
        self.directory.enter(self.location(), &Offer::pack(region, shared))
    }

    /// Collective, on the first endpoints, once every rank has stopped needing the others' handlers.
    pub(crate) fn attach(&self, size: usize) -> Result<&Segment> {
        if self.slot.bound.get().is_some() {
            return Err(self.bound_already());
        }
        let segment = Segment::attach(&self.directory.ranks, size)?;
        self.slot.bound.set(Arc::downgrade(&segment.own)).map_err(|_| self.bound_already())?;
        Ok(self.directory.attached.get_or_init(|| segment))
    }

    fn bound_already(&self) -> Error {
        Error::Invalid(format!("{} has a segment already; make another endpoint", self.location()))
    }
}

impl Endpoint {
    /// Collective. Each member sends its rank, and then for each endpoint its index, a length and an offer.
    pub(crate) fn publish(&self, team: &Team, published: &[&Endpoint]) -> Result<()> {
        let (directory, mut own) = (&self.directory, self.inbox.rank.to_le_bytes().to_vec());
        for endpoint in published {
            if let Some(offer) = directory.offer(endpoint.location())? {
                own.extend([endpoint.index(), offer.len() as u16].map(u16::to_le_bytes).as_flattened());
                own.extend(offer);
            }
        }
        for (member, theirs) in (0..).zip(team.all_gather(&own)?) {
            let (&rank, mut rest) = theirs.split_first_chunk().ok_or_else(|| out_of_step(member))?;
            let rank = u32::from_le_bytes(rank);
            while let Some((&[i0, i1, l0, l1], after)) = rest.split_first_chunk() {
                let split = after.split_at_checked(u16::from_le_bytes([l0, l1]).into());
                let (offer, after) = split.ok_or_else(|| out_of_step(rank))?;
                directory.enter(Location { rank, endpoint: u16::from_le_bytes([i0, i1]) }, offer)?;
                rest = after;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Endpoint({})", self.location())
    }
}
