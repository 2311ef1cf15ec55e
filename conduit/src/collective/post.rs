//! The messages of one collective, over `ucx`.
//!
//! Data that fits in an active message is sent at once. For more, the sender offers a key and the receiver
//! gets the data straight into its target, so that nothing large is ever buffered. Partners that trade each put their
//! data where the other asks for it, which takes half the steps.

use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::task::Poll;

use ucx::{Endpoint, Region, RemoteKey, Request};
use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use super::algorithms::{self, Mesh};
use super::block::Block;
use super::members::Groups;
use super::post_office::{HANDLER, Label, Parcel, Purpose, Route};
use super::seat::{Seat, Turn};
use super::signature::ADVICE;
use super::waiting::InCollective;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::stall::Awaited;

/// Anything longer is got straight into place.
const MAX_EAGER: usize = 64 << 10;
/// Anything shorter is quicker to copy twice.
const WORTH_RESERVING: usize = 1 << 10;

/// The members that take part in one stage of a collective.
#[derive(Clone, Copy)]
pub enum Circle<'a> {
    Everyone,
    Group(&'a [u32]),
    /// One of each group: `root` for its own, and else the first.
    Leaders {
        groups: &'a Groups,
        root: usize,
        root_group: usize,
    },
}

/// One member's mesh for one stage of a collective.
pub struct Post<'a> {
    pub seat: &'a Seat,
    pub turn: Turn,
    pub circle: Circle<'a>,
    /// This member's place in the circle.
    pub index: usize,
}

impl Post<'_> {
    #[inline(always)]
    fn member(&self, index: usize) -> usize {
        match self.circle {
            Circle::Everyone => index,
            Circle::Group(members) => members[index] as usize,
            Circle::Leaders { root, root_group, .. } if index == root_group => root,
            Circle::Leaders { groups, .. } => groups.members(index)[0] as usize,
        }
    }

    #[inline(always)]
    fn rank(&self, index: usize) -> crate::Rank {
        self.seat.members.rank(self.member(index))
    }

    /// Repeats `attempt` until it gives something.
    async fn until<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        poll_fn(|_| self.poll_as(InCollective::of(self.seat, self.turn), &mut attempt)).await
    }

    #[inline(always)]
    fn poll_as<T>(&self, awaited: impl Awaited, mut attempt: impl FnMut() -> Option<T>) -> Poll<T> {
        let mut outcome = attempt();
        if outcome.is_none() && self.seat.may_block.load(Relaxed) {
            self.seat.ranks().wait_until(awaited, || {
                outcome = attempt();
                outcome.is_some()
            });
        }
        outcome.map_or(Poll::Pending, Poll::Ready)
    }

    #[inline(always)]
    fn label(&self, from: usize, to: usize, purpose: Purpose, len: usize) -> Label {
        let [from, to] = [from, to].map(|index| U32::new(self.member(index) as u32));
        let team = self.seat.members.name().map(U32::new);
        Label {
            route: Route { team, from, to, purpose: purpose as u8 },
            sequence: (self.turn.number as u32).into(),
            digest: self.turn.signature.digest().into(),
            len: (len as u64).into(),
        }
    }

    async fn dispatch(&self, to: usize, purpose: Purpose, len: usize, payload: &[u8]) -> Result<()> {
        self.until(|| self.try_dispatch(to, purpose, len, payload)).await
    }

    /// `None` while the receiver has no room.
    fn try_dispatch(&self, to: usize, purpose: Purpose, len: usize, payload: &[u8]) -> Option<Result<()>> {
        let (label, rank, ranks) =
            (self.label(self.index, to, purpose, len), self.rank(to), self.seat.ranks());
        let sent = ranks.endpoint(rank).and_then(|endpoint| {
            endpoint.try_send(HANDLER, label.as_bytes(), payload).map_err(|error| Error::at(rank, error))
        });
        if matches!(sent, Ok(false)) {
            return None;
        }
        // Even a wait that is over at once lets buffered output out, and this step may be the last.
        ranks.worker.wait_until(|| true);
        Some(sent.map(drop))
    }

    #[cold]
    fn dissent(&self, member: usize) -> Error {
        Error::Invalid(format!(
            "this rank is in {}, and rank {} waits for it in another call; {ADVICE}",
            self.turn.signature,
            self.seat.members.rank(member)
        ))
    }

    /// The payload of the next message from that member, unless it has gone to `place` already.
    async fn next(&self, from: usize, purpose: Purpose, len: usize, place: Option<Block>) -> Result<Vec<u8>> {
        let (expected, suspicion) = (self.label(from, self.index, purpose, len), Suspicion::default());
        let _reservation = place.map(|place| self.seat.commons.office.reserve(expected, place));
        poll_fn(|_| self.poll_next(from, &expected, &suspicion)).await
    }

    fn poll_next(&self, from: usize, expected: &Label, suspicion: &Suspicion) -> Poll<Result<Vec<u8>>> {
        let attempt = || match suspicion.dissenter.load(Relaxed) {
            0 => self.seat.commons.office.collect(expected.route).map(Ok),
            member => Some(Err(self.dissent(member as usize - 1))),
        };
        self.poll_as(Silence { post: self, from, suspicion }, attempt).map(|parcel| match parcel? {
            Parcel { label, payload } if label == *expected => Ok(payload),
            Parcel { label, .. } => Err(self.mismatch(from, expected, &label)),
        })
    }

    #[cold]
    fn mismatch(&self, from: usize, expected: &Label, label: &Label) -> Error {
        Error::Invalid(format!(
            "this rank is in {}, the team's collective number {}, but rank {} sent {} bytes for another call, \
             its number {}; {ADVICE}",
            self.turn.signature,
            expected.sequence,
            self.rank(from),
            label.len,
            label.sequence,
        ))
    }

    /// Gets the data that a member has offered.
    async fn fetch(&self, from: usize, key: &[u8], into: Block) -> Result<()> {
        // SAFETY: the block is valid until the collective ends, and `access` waits for the get before that.
        self.access(from, key, move |endpoint, key| unsafe {
            endpoint.start_get(key, 0, { into }.start, into.len)
        })
        .await?;
        self.dispatch(from, Purpose::Receipt, into.len, &[]).await
    }

    async fn trade_by_puts(&self, partner: usize, data: Block, into: Block) -> Result<()> {
        let ranks = self.seat.ranks();
        // SAFETY: the block outlives the region, and only the partner uses it meanwhile.
        let region = unsafe { ranks.context.register(into.start, into.len) }?;
        self.dispatch(partner, Purpose::Data, into.len, region.key()).await?;
        let key = self.next(partner, Purpose::Data, data.len, None).await?;
        // SAFETY: the block is valid until the collective ends, and `access` waits for the put before that.
        self.access(partner, &key, move |endpoint, key| unsafe {
            endpoint.start_put(key, 0, { data }.start, data.len)
        })
        .await?;
        ranks.worker.fence();
        self.dispatch(partner, Purpose::Delivery, data.len, &[]).await?;
        self.next(partner, Purpose::Delivery, into.len, None).await.map(drop)
    }

    /// Starts an access to a member's region, and waits until that has no more use for its local buffer.
    async fn access(
        &self,
        member: usize,
        key: &[u8],
        start: impl FnOnce(&Endpoint, &RemoteKey) -> ucx::Result<Request>,
    ) -> Result<()> {
        let (ranks, rank) = (self.seat.ranks(), self.rank(member));
        let key = ranks.context.unpack_key(key)?;
        let mut access = Access(Event::new(rank, start(ranks.endpoint(rank)?, &key))?);
        self.until(|| Some(access.0.test()).filter(|outcome| *outcome != Ok(false))).await.map(drop)
    }
}

/// A wait for a message. Members that disagree about a call may each wait for the next, with nothing sent that would
/// show it. So one that has waited long tells its sender which call it is in.
#[derive(Clone, Copy)]
struct Silence<'a> {
    post: &'a Post<'a>,
    from: usize,
    suspicion: &'a Suspicion,
}

#[derive(Default)]
struct Suspicion {
    has_told: AtomicBool,
    /// One more than the number of a member that is in another call, or 0.
    dissenter: AtomicU32,
}

impl Awaited for Silence<'_> {
    fn describe(&self) -> String {
        InCollective::of(self.post.seat, self.post.turn).describe()
    }

    fn needs_message(&self) -> bool {
        true
    }

    fn drags_on(&self) {
        let Self { post, from, suspicion } = self;
        let own = post.label(post.index, *from, Purpose::Reminder, 0);
        if !suspicion.has_told.load(Relaxed)
            && let Ok(endpoint) = post.seat.ranks().endpoint(post.rank(*from))
        {
            suspicion.has_told.store(endpoint.try_send(HANDLER, own.as_bytes(), &[]) != Ok(false), Relaxed);
        }
        if let Some(member) = post.seat.commons.office.dissenter(&own) {
            suspicion.dissenter.store(member + 1, Relaxed);
        }
    }
}

/// Data on offer, and who is to fetch it.
pub struct Offer(Region, usize);

/// A put or a get. If the collective is given up, its buffers must outlive that.
struct Access(Event);

impl Drop for Access {
    fn drop(&mut self) {
        // The outcome has been taken already, or nobody wants it.
        let _ = std::mem::replace(&mut self.0, Event::COMPLETE).wait();
    }
}

impl Mesh for Post<'_> {
    type Sending = Option<Offer>;

    fn index(&self) -> usize {
        self.index
    }

    fn size(&self) -> usize {
        match self.circle {
            Circle::Everyone => self.seat.members.size(),
            Circle::Group(members) => members.len(),
            Circle::Leaders { groups, .. } => groups.count(),
        }
    }

    async fn start_send(&self, to: usize, data: Block) -> Result<Option<Offer>> {
        if data.len <= MAX_EAGER {
            // SAFETY: the block is valid, and nobody may write a collective's source meanwhile.
            let bytes = unsafe { bytes_of(data) };
            return self.dispatch(to, Purpose::Data, data.len, bytes).await.map(|()| None);
        }
        // SAFETY: the block outlives the offer, and its receiver only reads.
        let region = unsafe { self.seat.ranks().context.register(data.start, data.len) }?;
        self.dispatch(to, Purpose::Data, data.len, region.key()).await?;
        Ok(Some(Offer(region, to)))
    }

    async fn finish_send(&self, sending: Option<Offer>) -> Result<()> {
        match sending {
            Some(Offer(region, to)) => self.next(to, Purpose::Receipt, region.size(), None).await.map(drop),
            None => Ok(()),
        }
    }

    /// For short data that finds room this is a single future. Nested ones would take longer than the transport does.
    async fn exchange(&self, to: usize, data: Block, from: usize, into: Block) -> Result<()> {
        if data.len.max(into.len) < WORTH_RESERVING
            // SAFETY: the block is valid, and nobody may write a collective's source meanwhile.
            && let Some(sent) = self.try_dispatch(to, Purpose::Data, data.len, unsafe { bytes_of(data) })
        {
            sent?;
            let (expected, suspicion) =
                (self.label(from, self.index, Purpose::Data, into.len), Suspicion::default());
            return poll_fn(|_| self.poll_next(from, &expected, &suspicion))
                .await
                .map(|payload| unpack(payload, into));
        }
        Box::pin(algorithms::exchange_in_steps(self, (to, data), (from, into))).await
    }

    async fn trade(&self, partner: usize, data: Block, into: Block) -> Result<()> {
        if data.len.min(into.len) <= MAX_EAGER {
            return self.exchange(partner, data, partner, into).await;
        }
        Box::pin(self.trade_by_puts(partner, data, into)).await
    }

    async fn receive(&self, from: usize, into: Block) -> Result<()> {
        let place = (WORTH_RESERVING..=MAX_EAGER).contains(&into.len).then_some(into);
        let payload = self.next(from, Purpose::Data, into.len, place).await?;
        if into.len <= MAX_EAGER {
            unpack(payload, into);
            return Ok(());
        }
        Box::pin(self.fetch(from, &payload, into)).await
    }
}

/// # Safety
/// The block must stay valid and unchanged while the slice is used.
unsafe fn bytes_of<'a>(data: Block) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(data.start, data.len) }
}

/// A payload that has gone to its place already is empty.
#[inline(always)]
fn unpack(mut payload: Vec<u8>, into: Block) {
    if !payload.is_empty() {
        into.copy_from(Block { start: payload.as_mut_ptr(), len: payload.len() });
    }
}
