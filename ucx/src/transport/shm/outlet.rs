//! The sending end of a ring. The protocols hold it too, so that a frame of one cell is written with no lookup,
//! no call and no copy of its head.

use std::cell::Cell;
use std::rc::Rc;

use super::annex;
use super::cache_lines::{Line, Streaming};
use super::layout::{INLINE, MAX_INLINE, Ring, RingFile};
use super::ring::{CELL, MARK, Producer, Slot};
use crate::memory::Compose;
use crate::transport::LinkId;

/// The longest frame that takes one cell.
pub const MAX_SHORT: usize = CELL - MARK;
const CELLS_AHEAD: u64 = 4;
/// In a stream, a longer copy gets its lines sooner by itself.
const MOST_CLAIMED_AHEAD: usize = 4 << 10;
/// About a microsecond, in which a receiver that is reading frees a quarter of the ring.
const PAUSES_FOR_ROOM: u32 = 40;
/// A receiver that computes, or is sending too, would have every wait be in vain.
const SKIPPED_AFTER_VAIN_WAIT: u8 = 7;

// In place of a link's id.
const END_OF_LIST: LinkId = LinkId::MAX;
const NOT_LISTED: LinkId = LinkId::MAX - 1;

/// The first of an interface's links that have been sent on since its last push. Each one's outlet names the next.
#[derive(Clone)]
pub struct Unpushed(Rc<Cell<LinkId>>);

// SAFETY: as for `Outlet`.
unsafe impl Send for Unpushed {}

impl Unpushed {
    pub fn new() -> Self {
        Self(Rc::new(END_OF_LIST.into()))
    }

    #[inline]
    pub fn first(&self) -> Option<LinkId> {
        Some(self.0.get()).filter(|&link| link != END_OF_LIST)
    }
}

#[derive(Clone)]
pub struct Outlet(Rc<End>);

// SAFETY: all clones, and the list that they share with their interface, stay inside one engine. That passes
// between threads as a whole, under its lock.
unsafe impl Send for Outlet {}

struct End {
    file: RingFile,
    producer: Producer,
    streaming: Streaming,
    unpushed: Unpushed,
    next_unpushed: Cell<LinkId>,
    /// Known once the outlet has been shared.
    link: Cell<LinkId>,
    waits_to_skip: Cell<u8>,
}

impl Outlet {
    pub(super) fn new(file: RingFile, unpushed: &Unpushed) -> Self {
        let (producer, unpushed, next_unpushed) = (Producer::default(), unpushed.clone(), NOT_LISTED.into());
        let (streaming, link) = (Streaming::for_this_processor(), END_OF_LIST.into());
        Self(Rc::new(End {
            file,
            producer,
            streaming,
            unpushed,
            next_unpushed,
            link,
            waits_to_skip: 0.into(),
        }))
    }

    pub(super) fn share(&self, link: LinkId) -> Self {
        self.0.link.set(link);
        self.clone()
    }

    #[inline(always)]
    pub(super) fn parts(&self) -> (&Producer, Ring<'_>) {
        (&self.0.producer, self.0.file.ring())
    }

    #[inline(always)]
    pub(super) fn streaming(&self) -> Streaming {
        self.0.streaming
    }

    /// Publishes a record whose body is the frame.
    #[inline(always)]
    pub(super) fn publish(&self, ring: Ring<'_>, slot: Slot, len: usize) {
        let ahead = self.0.producer.publish(ring, slot, INLINE, len) + CELLS_AHEAD;
        // Stores wait for their cache lines one after another, unless those have been asked for.
        if self.0.streaming == Streaming::Prefetch && self.0.producer.is_free(ahead) {
            ring.line(ahead).claim();
        }
    }

    /// For a record of several cells that has been published: claims the other lines that one like it will take.
    #[inline(always)]
    pub(super) fn claim_for_longer(&self, ring: Ring<'_>, len: usize) {
        let (producer, cells) = (&self.0.producer, (len + MARK).div_ceil(CELL) as u64);
        let (first, count) = match self.0.streaming {
            Streaming::Prefetch => (producer.position() + CELLS_AHEAD + 1, cells - 1),
            Streaming::Claim if cells > 1 => (producer.position() + 1, cells),
            Streaming::Claim | Streaming::TakeOver => return,
        };
        if producer.is_free(first + cells) {
            (first..first + count).for_each(|position| ring.line(position).claim());
        }
    }

    /// After a payload of this length outside the ring: whether to claim the lines that the next will take. Unless it is
    /// in a stream, the sender would only wait meanwhile.
    #[inline]
    pub(super) fn claims_ahead(&self, len: usize) -> bool {
        match self.0.streaming {
            Streaming::Prefetch => len <= MOST_CLAIMED_AHEAD || !self.is_unpushed(),
            // Zen 5 gains nothing beyond that length even so, and in a stream only up to half of it.
            Streaming::Claim => len <= MOST_CLAIMED_AHEAD >> u32::from(self.is_unpushed()),
            Streaming::TakeOver => false,
        }
    }

    /// The peer watches this line. Claiming it when a frame has come lets that overlap with the work on the answer.
    #[inline(always)]
    pub(super) fn next_line(&self) -> Line {
        self.0.file.ring().line(self.0.producer.position())
    }

    /// The next cell, unless sending would take anything more than to fill it.
    #[inline(always)]
    pub fn free_cell(&self) -> Option<FreeCell<'_>> {
        let (producer, ring) = self.parts();
        let slot = producer.free_cell::<Ring>()?;
        if producer.sees_consumer_dozing(ring) {
            return None;
        }
        self.note_unpushed(self.0.link.get());
        Some(FreeCell { outlet: self, ring, slot })
    }

    /// Sends a frame of any number of cells as the interface would, unless that would take more than to fill them.
    #[inline(always)]
    pub fn write(&self, frame: impl Compose) -> bool {
        let ((producer, ring), len) = (self.parts(), frame.size());
        if len > MAX_INLINE || producer.sees_consumer_dozing(ring) {
            return false;
        }
        let Some(slot) = producer.reserve(ring, len) else { return false };
        self.note_unpushed(self.0.link.get());
        // SAFETY: the slot has room for the frame.
        unsafe { frame.write(ring.body(slot.cell)) };
        self.publish(ring, slot, len);
        self.claim_for_longer(ring, len);
        true
    }

    /// Waits a moment if the ring is too full for a frame of this length. A sender that queued at once would slow
    /// itself down, and leave the ring empty while it did.
    pub fn await_room(&self, len: usize) {
        let ((producer, ring), skips) = (self.parts(), &self.0.waits_to_skip);
        let is_over = || producer.sees_consumer_dozing(ring) || producer.reserve(ring, len).is_some();
        if len > MAX_INLINE || is_over() {
            return;
        }
        if skips.get() > 0 {
            skips.set(skips.get() - 1);
        } else if !(0..PAUSES_FOR_ROOM).any(|_| (std::hint::spin_loop(), is_over()).1) {
            skips.set(SKIPPED_AFTER_VAIN_WAIT);
        }
    }

    /// Whether an active message's payload of this length had better go in an [`Annex`](super::Annex).
    #[inline(always)]
    pub fn prefers_annex(&self, len: usize) -> bool {
        annex::suits(len, self.is_unpushed())
    }

    /// Whether the program has sent on it since it last polled, as it does in a stream.
    #[inline(always)]
    fn is_unpushed(&self) -> bool {
        self.0.next_unpushed.get() != NOT_LISTED
    }

    #[inline(always)]
    pub(super) fn note_unpushed(&self, link: LinkId) {
        if !self.is_unpushed() {
            self.0.next_unpushed.set(self.0.unpushed.0.replace(link));
        }
    }

    /// For the first unpushed link. Returns whether the doorbell is due.
    #[inline]
    pub(super) fn push(&self) -> bool {
        self.0.unpushed.0.set(self.0.next_unpushed.replace(NOT_LISTED));
        self.0.producer.check_on_consumer(self.0.file.ring())
    }
}

pub struct FreeCell<'a> {
    outlet: &'a Outlet,
    ring: Ring<'a>,
    slot: Slot,
}

impl FreeCell<'_> {
    /// Sends a frame of up to [`MAX_SHORT`] bytes, as the interface would.
    #[inline(always)]
    pub fn fill(self, frame: impl Compose) {
        assert!(frame.size() <= MAX_SHORT);
        // SAFETY: the cell is free, and has room for the frame.
        unsafe { frame.write(self.ring.body(self.slot.cell)) };
        self.outlet.publish(self.ring, self.slot, frame.size());
    }
}

#[test]
fn a_wait_for_room_ends_by_itself_and_after_a_vain_one_the_next_are_skipped() {
    use super::ring::Consumer;
    let outlet = Outlet::new(RingFile::create().unwrap().0, &Unpushed::new());
    let (frame, mut consumer) = (crate::memory::RawBytes::from(&[7; 1000][..]), Consumer::default());
    let skips_after_wait = || (outlet.await_room(frame.len()), outlet.0.waits_to_skip.get()).1;
    assert_eq!(skips_after_wait(), 0);
    let written = (0..100).take_while(|_| outlet.write(frame)).count();
    assert_eq!([(); 9].map(|()| skips_after_wait()), [7, 6, 5, 4, 3, 2, 1, 0, 7]);
    let ring = outlet.parts().1;
    let read =
        std::iter::from_fn(|| consumer.peek(ring).unwrap().map(|record| consumer.advance(record))).count();
    consumer.report(ring, false);
    assert_eq!((read, skips_after_wait()), (written, 7));
    assert!(outlet.write(frame));
}
