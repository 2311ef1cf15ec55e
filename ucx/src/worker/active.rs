//! Sending active messages.

use super::draft::Draft;
use super::endpoint::Endpoint;
use super::handle::Worker;
use super::handlers;
use super::operation::Operation;
use super::request::finish;
use super::shared::Shared;
use super::transfer::Transfer;
use crate::error::{Error, Result};
use crate::memory::{Compose, RawBytes, Source};
use crate::protocol::choice::Protocol;
use crate::protocol::{Attempt, Class, MAX_PARKED, PeerId, Service};
use crate::transport::Effort;

/// How often a sender polls for room in a ring before it queues a copy. A receiver that is at work frees a quarter
/// of the ring sooner than that.
pub const POLLS_FOR_ROOM: u32 = 256;

impl Endpoint {
    /// Sends an active message of any length to the peer's handler for `id`, without waiting for that handler.
    /// While the peer has no room for it, this waits and runs handlers. Inside a handler it fails instead.
    #[inline]
    pub fn send(&self, id: u8, header: &[u8], payload: &[u8]) -> Result<()> {
        send(self.worker(), self.peer(), (Class::Request, id), header, payload)
    }

    /// Like [`send`](Self::send), but returns false instead of waiting.
    pub fn try_send(&self, id: u8, header: &[u8], payload: &[u8]) -> Result<bool> {
        let (worker, to) = (self.worker(), (Class::Request, id));
        let attempt = worker.shared().start(|engine| engine.try_message(self.peer(), to, header, payload));
        Ok(attempt == Attempt::Sent || try_send(worker, self.peer(), to, header, payload, Protocol::Copy)?)
    }

    /// Like [`send`](Self::send), if the message is short and can be written straight into a ring. Returns whether
    /// it was. It makes no call, which keeps its caller lean.
    #[doc(hidden)]
    #[inline(always)]
    pub fn write(&self, id: u8, header: impl Compose, payload: &[u8]) -> bool {
        write(self.shared(), self.peer(), (Class::Request, id), header, payload)
    }

    /// Like [`write`](Self::write), for a message that takes any number of the ring's cells.
    #[doc(hidden)]
    #[inline(always)]
    pub fn write_longer(&self, id: u8, header: impl Compose, payload: &[u8]) -> bool {
        self.shared().write(
            #[inline(always)]
            |engine| engine.write_longer_message(self.peer(), (Class::Request, id), header, payload),
        )
    }

    /// Like [`try_send`](Self::try_send), but runs handlers for a moment if the peer is about to make room.
    #[doc(hidden)]
    #[inline]
    pub fn try_send_patiently(&self, id: u8, header: &[u8], payload: &[u8]) -> Result<bool> {
        Ok(send_at_once(self.worker(), self.peer(), (Class::Request, id), header, payload)
            || self.try_send(id, header, payload)?)
    }

    /// Like [`send`](Self::send), but the message waits for room in a queue, as a copy.
    #[doc(hidden)]
    pub fn queue(&self, id: u8, header: &[u8], payload: &[u8]) -> Transfer {
        let service = Service::Active { class: Class::Request, id, header, eager: true };
        Transfer::start(payload.into(), |copy| {
            Operation::send(self.worker(), self.peer(), service, (&*copy).into())
        })
    }

    /// Whether [`send`](Self::send) would not have to wait for room.
    pub fn has_room(&self) -> bool {
        self.worker().shared().engine.lock().can_send(self.peer(), Class::Request)
    }

    /// A buffer of `len` bytes to assemble a payload for [`send`](Self::send) in.
    pub fn draft(&self, len: usize) -> Result<Draft> {
        Draft::new(self.worker(), self.peer(), len)
    }

    /// Like [`send`](Self::send), from any kind of source and by the cheapest protocol. A long payload stays
    /// here until the handler asks for it, unless the send itself comes from a handler.
    #[inline]
    pub fn send_active<'call, 'buffer>(
        &'call self,
        id: u8,
        header: &'call [u8],
        payload: impl Into<Source<'buffer>>,
    ) -> Operation<'call, 'buffer, ()> {
        // Two handlers that each waited for the other would never return.
        let eager = !handlers::may_nest(Class::Request);
        let service = Service::Active { class: Class::Request, id, header, eager };
        Operation::send(self.worker(), self.peer(), service, payload.into())
    }
}

#[inline(always)]
pub fn write(shared: &Shared, peer: PeerId, to: (Class, u8), header: impl Compose, payload: &[u8]) -> bool {
    shared.write(
        #[inline(always)]
        |engine| engine.write_message(peer, to, header, payload),
    )
}

/// Returns whether the message has left as one frame. While a ring is full this polls for a moment, since a sender that
/// queued at once would slow itself down, and never catch up with its queue.
#[inline]
fn send_at_once(worker: &Worker, peer: PeerId, to: (Class, u8), header: &[u8], payload: &[u8]) -> bool {
    for _ in 0..POLLS_FOR_ROOM {
        match worker.shared().start(
            #[inline(always)]
            |engine| engine.try_message(peer, to, header, payload),
        ) {
            Attempt::RingIsFull if !worker.is_crowded() => _ = worker.poll_and_dispatch(Effort::Quick),
            attempt => return attempt == Attempt::Sent,
        }
    }
    false
}

#[inline]
fn try_send(
    worker: &Worker,
    peer: PeerId,
    to: (Class, u8),
    header: &[u8],
    payload: &[u8],
    protocol: Protocol,
) -> Result<bool> {
    // SAFETY: the payload is borrowed until the operation has finished.
    let started = worker
        .shared()
        .start(|engine| unsafe { engine.send_eagerly(peer, to, header, payload, protocol) })?;
    started.map_or(Ok(false), |started| finish(worker, started).map(|()| true))
}

#[inline]
pub fn send(
    worker: &Worker,
    peer: PeerId,
    to @ (class, _): (Class, u8),
    header: &[u8],
    payload: &[u8],
) -> Result<()> {
    if write(worker.shared(), peer, to, RawBytes::from(header), payload)
        || send_at_once(worker, peer, to, header, payload)
    {
        return Ok(());
    }
    let protocol = if payload.len() <= MAX_PARKED { Protocol::Copy } else { Protocol::ZeroCopy };
    while !try_send(worker, peer, to, header, payload, protocol)? {
        if !handlers::may_nest(class) {
            return Err(Error::WouldDeadlock);
        }
        worker.wait_until(|| worker.shared().engine.lock().can_send(peer, class));
    }
    Ok(())
}
