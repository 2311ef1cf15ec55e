//! Active messages that have arrived and wait for their handlers, in space that credits have paid for.

use zerocopy::native_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::PeerId;
use super::credit::{self, Class, OVERHEAD};
use super::frame::MessageHead;
use super::tag_queue::NodeId;
use crate::memory::{RawBytes, Store};

/// Payloads start at multiples of this.
const ALIGN: usize = 8;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Envelope {
    head: MessageHead,
    from: U32,
    /// Not zero if the payload is the batch's next [`Enclosure`].
    encloses: U32,
}

const _: () =
    assert!(size_of::<Envelope>().is_multiple_of(ALIGN) && size_of::<Envelope>() + 2 * ALIGN <= OVERHEAD);

/// The padding between an envelope and its header, and the length of the whole entry.
#[inline]
fn layout(head: &MessageHead) -> (usize, usize) {
    let padding = usize::from(head.header_len.get()).wrapping_neg() % ALIGN;
    (padding, (size_of::<Envelope>() + padding + head.body_len() + ALIGN - 1) & !(ALIGN - 1))
}

/// A payload that did not come in one frame.
pub enum Enclosure {
    /// Filled.
    Stored(Store),
    /// It is still at the sender.
    Offered { arrival: NodeId, len: usize },
}

/// Messages of one class, in the order of their arrival.
#[derive(Default)]
pub struct Batch {
    words: Vec<u64>,
    enclosures: Vec<Enclosure>,
    debts: Vec<Debt>,
}

/// What a run of messages from one peer holds until it has been handled.
pub struct Debt {
    pub peer: PeerId,
    /// Each is a reference to the peer.
    pub letters: usize,
    pub price: usize,
}

pub struct Letter<'a> {
    pub from: PeerId,
    pub id: u8,
    pub header: &'a [u8],
    pub payload: Payload<'a>,
}

#[derive(Clone, Copy)]
pub enum Payload<'a> {
    Here(&'a [u8]),
    Offered { arrival: NodeId, len: usize },
}

impl Batch {
    #[inline]
    pub fn debts(&self) -> &[Debt] {
        &self.debts
    }

    #[inline(always)]
    fn charge(&mut self, peer: PeerId, price: usize) {
        match self.debts.last_mut() {
            Some(last) if last.peer == peer => {
                (last.letters, last.price) = (last.letters + 1, last.price + price)
            }
            _ => self.debts.push(Debt { peer, letters: 1, price }),
        }
    }

    #[inline(always)]
    fn push(&mut self, from: PeerId, head: MessageHead, body: RawBytes<'_>, encloses: bool) {
        assert_eq!(body.len(), head.body_len());
        let (padding, len) = layout(&head);
        let words = len / ALIGN;
        self.words.reserve(words);
        // SAFETY: `len` bytes are reserved. The envelope and the body fill them, but for the paddings,
        // which lie in the two words that are zeroed first.
        unsafe {
            let entry = self.words.as_mut_ptr().add(self.words.len());
            entry.add(words - 1).write(0);
            entry.add((size_of::<Envelope>() / ALIGN).min(words - 1)).write(0);
            entry.cast::<Envelope>().write(Envelope {
                head,
                from: (from as u32).into(),
                encloses: u32::from(encloses).into(),
            });
            body.copy_to(entry.cast::<u8>().add(size_of::<Envelope>() + padding));
            self.words.set_len(self.words.len() + words);
        }
    }

    #[inline(always)]
    pub fn letters(&self) -> impl Iterator<Item = Letter<'_>> {
        let (mut rest, mut enclosures) = (self.words.as_bytes(), self.enclosures.iter());
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let (Envelope { head, from, encloses }, after) = Envelope::read_from_prefix(rest).ok()?;
                let (padding, len) = layout(&head);
                let (header, payload) =
                    after[padding..][..head.body_len()].split_at(head.header_len.get().into());
                rest = &rest[len..];
                let payload = match if encloses == 0 { None } else { enclosures.next() } {
                    None => Payload::Here(payload),
                    // SAFETY: only a store that has been filled is enclosed.
                    Some(Enclosure::Stored(store)) => Payload::Here(unsafe { store.filled() }),
                    Some(&Enclosure::Offered { arrival, len }) => Payload::Offered { arrival, len },
                };
                Some(Letter { from: from.get() as PeerId, id: head.id, header, payload })
            },
        )
    }
}

struct Tray {
    waiting: Box<Batch>,
    /// Absent while a batch is out being handled, which keeps the handlers of a class in order.
    spare: Option<Box<Batch>>,
}

pub struct Mailbox([Tray; 2]);

impl Mailbox {
    pub fn new() -> Self {
        Self([(); 2].map(|()| Tray { waiting: Box::default(), spare: Some(Box::default()) }))
    }

    #[inline(always)]
    pub fn park(&mut self, class: Class, from: PeerId, head: MessageHead, body: RawBytes<'_>) {
        let waiting = &mut self.0[class as usize].waiting;
        waiting.push(from, head, body, false);
        waiting.charge(from, credit::price(class, body.len()));
    }

    pub fn park_enclosed(&mut self, class: Class, from: PeerId, id: u8, header: &[u8], payload: Enclosure) {
        let head = MessageHead::new(class, id, header.len(), 0);
        let waiting = &mut self.0[class as usize].waiting;
        waiting.push(from, head, header.into(), true);
        let price = match &payload {
            Enclosure::Stored(store) => credit::price(class, header.len() + store.raw().len()),
            Enclosure::Offered { .. } => credit::OFFER_PRICE,
        };
        waiting.charge(from, price);
        waiting.enclosures.push(payload);
    }

    #[inline]
    pub fn is_ready(&self, class: Class) -> bool {
        let tray = &self.0[class as usize];
        !tray.waiting.words.is_empty() && tray.spare.is_some()
    }

    /// What is waiting. The class must be ready.
    #[inline]
    pub fn take(&mut self, class: Class) -> Box<Batch> {
        let tray = &mut self.0[class as usize];
        std::mem::replace(&mut tray.waiting, tray.spare.take().expect("no batch is out"))
    }

    #[inline]
    pub fn give_back(&mut self, class: Class, mut batch: Box<Batch>) {
        batch.words.clear();
        batch.enclosures.clear();
        batch.debts.clear();
        self.0[class as usize].spare = Some(batch);
    }
}
