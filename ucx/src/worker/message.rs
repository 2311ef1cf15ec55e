//! What the handler of an active message sees.

use std::cell::{Cell, OnceCell};
use std::fmt;

use super::active::{send, write};
use super::draft::Draft;
use super::endpoint::Endpoint;
use super::handle::Worker;
use super::parcel::{Parcel, no_memory};
use super::request::finish_quietly;
use crate::error::{Error, Result};
use crate::memory::{Compose, RawBytes, Sink, Store};
use crate::protocol::{Begun, Class, Enclosure, Letter, NodeId, Received};

/// What the messages of a batch have in common.
pub struct Delivery<'a> {
    pub worker: &'a Worker,
    pub class: Class,
}

/// A payload that is apart from its letter.
enum Apart<'a> {
    Stored(&'a [u8]),
    /// With a copy, once somebody has asked for a slice.
    Annexed(RawBytes<'a>, OnceCell<Option<Store>>),
    Offered(Offer<'a>),
}

impl Apart<'_> {
    fn payload(&self) -> Result<&[u8]> {
        match self {
            Self::Stored(payload) => Ok(payload),
            Self::Annexed(payload, copy) => match copy.get_or_init(|| Store::copy_of(*payload)) {
                // SAFETY: the copy has filled it.
                Some(store) => Ok(unsafe { store.filled() }),
                // This is what a vector would do, and at most 64 KiB were asked for.
                None => std::alloc::handle_alloc_error(std::alloc::Layout::new::<
                    [u8; crate::protocol::MAX_PARKED],
                >()),
            },
            Self::Offered(offer) => offer.payload(),
        }
    }
}

/// A payload that was left at the sender.
struct Offer<'a> {
    worker: &'a Worker,
    len: usize,
    /// While nobody has asked for it.
    arrival: Cell<Option<NodeId>>,
    fetched: OnceCell<Result<Store>>,
}

impl Offer<'_> {
    fn payload(&self) -> Result<&[u8]> {
        match self.fetched.get_or_init(|| self.fetch()) {
            // SAFETY: `fetch` has cleared it.
            Ok(store) => Ok(unsafe { store.filled() }),
            Err(error) => Err(error.clone()),
        }
    }

    fn fetch(&self) -> Result<Store> {
        let mut store = Store::cleared(self.len).ok_or_else(|| no_memory(self.len))?;
        let arrival =
            self.arrival.take().ok_or_else(|| Error::Invalid("the payload has been taken".into()))?;
        // SAFETY: the store has `len` bytes, and outlives the wait.
        let sink = unsafe { Sink::raw(store.as_mut_ptr(), self.len).erase() };
        match self.worker.shared().start(|engine| engine.receive_parcel(arrival, sink)) {
            Begun::Done(_) => Ok(store),
            Begun::Failed(error) => Err(*error),
            Begun::Pending(id) => finish_quietly(self.worker, id).map(|_| store),
        }
    }

    fn take(&self) -> Option<Parcel> {
        self.arrival
            .take()
            .map(|arrival| Parcel::new(self.worker, arrival, Received { tag: 0, len: self.len }))
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        drop(self.take());
    }
}

/// An active message, as its handler sees it. A payload that the handler does not ask for is dropped.
pub struct Message<'a> {
    delivery: &'a Delivery<'a>,
    letter: Letter<'a>,
    apart: Option<&'a Apart<'a>>,
}

impl<'a> Message<'a> {
    #[inline(always)]
    pub(super) fn new(delivery: &'a Delivery<'a>, letter: Letter<'a>) -> Self {
        Self { delivery, letter, apart: None }
    }

    #[inline(never)]
    pub(super) fn with_enclosure(
        delivery: &Delivery<'_>,
        letter: Letter<'_>,
        enclosure: Option<&Enclosure>,
        handler: &dyn Fn(&Message<'_>),
    ) {
        let apart = match *enclosure.expect("it was parked with its letter") {
            // SAFETY: only a store that has been filled is enclosed.
            Enclosure::Stored(ref store) => Apart::Stored(unsafe { store.filled() }),
            Enclosure::Annexed(ref annex) => Apart::Annexed(annex.raw(), OnceCell::new()),
            Enclosure::Offered { arrival, len } => Apart::Offered(Offer {
                worker: delivery.worker,
                len,
                arrival: Some(arrival).into(),
                fetched: OnceCell::new(),
            }),
        };
        handler(&Message { delivery, letter, apart: Some(&apart) });
    }

    /// The header, as it was sent.
    #[inline(always)]
    pub fn header(&self) -> &[u8] {
        self.letter.contents().0
    }

    /// The length of the payload.
    #[inline]
    pub fn payload_size(&self) -> usize {
        match self.apart {
            None => self.letter.contents().1.len(),
            Some(Apart::Stored(payload)) => payload.len(),
            Some(Apart::Annexed(payload, _)) => payload.len(),
            Some(Apart::Offered(offer)) => offer.len,
        }
    }

    /// The payload, aligned to 8 bytes. If [`Endpoint::send_active`] has left it at the sender, this waits
    /// while it is fetched; only then can it fail.
    #[inline(always)]
    pub fn payload(&self) -> Result<&[u8]> {
        match self.apart {
            None => Ok(self.letter.contents().1),
            Some(apart) => apart.payload(),
        }
    }

    /// Like [`payload`](Self::payload), but it may lie in memory that the sender can write, which saves a copy.
    #[doc(hidden)]
    #[inline(always)]
    pub fn payload_in_place(&self) -> Result<*const [u8]> {
        match self.apart {
            Some(Apart::Annexed(payload, _)) => {
                Ok(std::ptr::slice_from_raw_parts(payload.as_ptr(), payload.len()))
            }
            _ => self.payload().map(std::ptr::from_ref),
        }
    }

    /// Whether the payload has yet to be fetched or taken.
    #[inline]
    pub fn is_payload_at_sender(&self) -> bool {
        matches!(self.apart, Some(Apart::Offered(offer)) if offer.arrival.get().is_some())
    }

    /// The payload, if it is still at the sender. It can then be received straight into place, also after the
    /// handler has returned.
    #[inline]
    pub fn take_payload(&self) -> Option<Parcel> {
        if let Some(Apart::Offered(offer)) = self.apart { offer.take() } else { None }
    }

    /// This end of the connection that the message came on.
    pub fn sender(&self) -> Endpoint {
        Endpoint::retain(self.delivery.worker, self.letter.sender())
    }

    pub(super) fn peer(&self) -> crate::protocol::PeerId {
        self.letter.sender()
    }

    /// False for a reply.
    #[inline]
    pub fn is_request(&self) -> bool {
        self.delivery.class == Class::Request
    }

    /// Whether [`reply`](Self::reply) would not have to wait for room.
    pub fn has_room_for_reply(&self) -> bool {
        self.delivery.worker.shared().engine.lock().can_send(self.letter.sender(), Class::Reply)
    }

    /// Like [`Endpoint::draft`], for [`reply`](Self::reply).
    pub fn draft_reply(&self, len: usize) -> Result<Draft> {
        Draft::new(self.delivery.worker, self.letter.sender(), len)
    }

    /// Like [`Endpoint::write`], for [`reply`](Self::reply).
    #[doc(hidden)]
    #[inline(always)]
    pub fn write_reply(&self, id: u8, header: impl Compose, payload: &[u8]) -> bool {
        self.is_request()
            && write(self.delivery.worker.shared(), self.letter.sender(), (Class::Reply, id), header, payload)
    }

    /// Sends a message back, as [`Endpoint::send`] does. Replies have credit of their own, so this may wait but
    /// cannot deadlock. A reply cannot be replied to.
    pub fn reply(&self, id: u8, header: &[u8], payload: &[u8]) -> Result<()> {
        match self.delivery.class {
            Class::Request => {
                send(self.delivery.worker, self.letter.sender(), (Class::Reply, id), header, payload)
            }
            _ => Err(Error::Invalid("a reply cannot be replied to; send to its sender instead".into())),
        }
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "Message(id {}, {} + {} bytes)",
            self.letter.id(),
            self.header().len(),
            self.payload_size()
        )
    }
}
