//! Active messages that have arrived and wait for their handlers, in space that credits have paid for.

use zerocopy::native_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::PeerId;
use super::credit::{Class, OVERHEAD};
use super::frame::MessageHead;
use crate::memory::RawBytes;

/// Payloads start at multiples of this.
const ALIGN: usize = 8;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Envelope {
    head: MessageHead,
    from: U64,
}

const _: () =
    assert!(size_of::<Envelope>().is_multiple_of(ALIGN) && size_of::<Envelope>() + 2 * ALIGN <= OVERHEAD);

/// The padding between an envelope and its header, and the length of the whole entry.
#[inline]
fn layout(head: &MessageHead) -> (usize, usize) {
    let padding = usize::from(head.header_len.get()).wrapping_neg() % ALIGN;
    (padding, (size_of::<Envelope>() + padding + head.body_len()).next_multiple_of(ALIGN))
}

/// Messages of one class, in the order of their arrival.
#[derive(Default)]
pub struct Batch(Vec<u64>);

pub struct Letter<'a> {
    pub from: PeerId,
    pub head: MessageHead,
    pub header: &'a [u8],
    pub payload: &'a [u8],
}

impl Batch {
    #[inline]
    fn push(&mut self, from: PeerId, head: MessageHead, body: RawBytes<'_>) {
        assert_eq!(body.len(), head.body_len());
        let (padding, len) = layout(&head);
        let words = len / ALIGN;
        self.0.reserve(words);
        // SAFETY: `len` bytes are reserved. The envelope and the body fill them, but for the paddings,
        // which lie in the two words that are zeroed first.
        unsafe {
            let entry = self.0.as_mut_ptr().add(self.0.len());
            entry.add(words - 1).write(0);
            entry.add((size_of::<Envelope>() / ALIGN).min(words - 1)).write(0);
            entry.cast::<Envelope>().write(Envelope { head, from: (from as u64).into() });
            body.copy_to(entry.cast::<u8>().add(size_of::<Envelope>() + padding));
            self.0.set_len(self.0.len() + words);
        }
    }

    #[inline]
    pub fn letters(&self) -> impl Iterator<Item = Letter<'_>> {
        let mut rest = self.0.as_bytes();
        std::iter::from_fn(move || {
            let (Envelope { head, from }, after) = Envelope::read_from_prefix(rest).ok()?;
            let (padding, len) = layout(&head);
            let (header, payload) =
                after[padding..][..head.body_len()].split_at(head.header_len.get().into());
            rest = &rest[len..];
            Some(Letter { from: from.get() as PeerId, head, header, payload })
        })
    }
}

struct Tray {
    waiting: Batch,
    /// Absent while a batch is out being handled, which keeps the handlers of a class in order.
    spare: Option<Batch>,
}

pub struct Mailbox([Tray; 2]);

impl Mailbox {
    pub fn new() -> Self {
        Self([(); 2].map(|()| Tray { waiting: Batch::default(), spare: Some(Batch::default()) }))
    }

    #[inline]
    pub fn park(&mut self, class: Class, from: PeerId, head: MessageHead, body: RawBytes<'_>) {
        self.0[class as usize].waiting.push(from, head, body);
    }

    #[inline]
    pub fn is_ready(&self, class: Class) -> bool {
        let tray = &self.0[class as usize];
        !tray.waiting.0.is_empty() && tray.spare.is_some()
    }

    /// What is waiting, unless the batch before is still out.
    #[inline]
    pub fn take(&mut self, class: Class) -> Option<Batch> {
        if !self.is_ready(class) {
            return None;
        }
        let tray = &mut self.0[class as usize];
        Some(std::mem::replace(&mut tray.waiting, tray.spare.take()?))
    }

    pub fn give_back(&mut self, class: Class, mut batch: Batch) {
        batch.0.clear();
        self.0[class as usize].spare = Some(batch);
    }
}
