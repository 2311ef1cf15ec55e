//! The frames in a ring, for one poll. The inbox runs the loop over them, so that a frame costs no indirect call.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use super::annex::Annex;
use super::cache_lines::{Streaming, claim_all, take_over};
use super::lag::LAGGED_LENS;
use super::layout::{ANNEXED, Chunks, INLINE, POOLED, Reference, Ring};
use super::ring::{CELL, Consumer, Corrupt, Record, Word, Words};
use crate::memory::RawBytes;
use crate::transport::{Inbox, LinkId, Pace};

/// One busy link must not keep the others waiting.
const FRAMES_PER_POLL: usize = 256;
const CELLS_AHEAD: u64 = 8;

pub struct Arrivals<'a> {
    pub(super) ring: Ring<'a>,
    pub(super) chunks: &'a Rc<Chunks>,
    pub(super) consumer: &'a mut Consumer,
    pub(super) streaming: Streaming,
    /// How many frames have been taken that count towards a lag.
    pub(super) longer: u32,
    pub(super) is_corrupt: bool,
    pub(super) doorbell_due: bool,
    /// If not, every frame has to be taken now.
    pub may_pause: bool,
    /// The last poll found nothing, so that the first frame is probably alone.
    pub after_silence: bool,
}

impl Arrivals<'_> {
    /// There must be a record.
    #[inline(always)]
    pub(super) fn give_to(&mut self, link: LinkId, inbox: &mut dyn Inbox) {
        match self.may_pause && self.peek_short().is_some() {
            true => inbox.frames(link, self),
            false => self.give_any_to(link, inbox),
        }
    }

    #[inline(never)]
    fn give_any_to(&mut self, link: LinkId, inbox: &mut dyn Inbox) {
        for _ in 0..FRAMES_PER_POLL {
            match self.consumer.peek(self.ring) {
                Ok(Some(record @ Record { tag: ANNEXED, .. })) => {
                    self.is_corrupt = self.give_annexed(record, link, inbox).is_none();
                    if self.is_corrupt || (self.may_pause && self.after_silence) {
                        return;
                    }
                }
                Ok(Some(_)) => {
                    inbox.frames(link, self);
                    if self.is_corrupt || self.may_pause {
                        return;
                    }
                }
                Ok(None) => return,
                Err(Corrupt) => return self.is_corrupt = true,
            }
        }
    }

    #[inline(never)]
    fn give_annexed(&mut self, record: Record, link: LinkId, inbox: &mut dyn Inbox) -> Option<()> {
        // SAFETY: `peek` checked that the body lies inside the ring.
        let mut front = unsafe { RawBytes::new(self.ring.body(record.cell), record.len) };
        let annex = Annex::open(self.chunks, front.take()?)?;
        inbox.annexed_frame(link, front, annex);
        self.consumer.advance(record);
        self.doorbell_due |= self.consumer.report(self.ring, false);
        Some(())
    }

    /// Hands over the frames in order, up to one that has an annex. Each is valid only during its call.
    #[inline(always)]
    pub fn deliver(&mut self, take: impl FnMut(RawBytes<'_>) -> Pace) {
        self.is_corrupt = self.try_deliver(take).is_err();
    }

    #[inline(always)]
    fn try_deliver(&mut self, mut take: impl FnMut(RawBytes<'_>) -> Pace) -> Result<(), Corrupt> {
        let ring = self.ring;
        for index in 0..FRAMES_PER_POLL {
            let Some(record) = self.consumer.peek(ring)?.filter(|record| record.tag != ANNEXED) else {
                break;
            };
            // SAFETY: `peek` checked that the body lies inside the ring.
            let mut frame = unsafe { RawBytes::new(ring.body(record.cell), record.len) };
            if record.tag == POOLED {
                let [chunk, offset, len]: Reference = frame.take().ok_or(Corrupt)?;
                let start = self.chunks.locate(chunk, offset as usize, len as usize).ok_or(Corrupt)?;
                // SAFETY: `locate` checked that the frame lies inside the pool.
                frame = unsafe { RawBytes::new(start, len as usize) };
            }
            if self.streaming == Streaming::Claim {
                claim_all(frame);
            }
            // From the second on it is probably a stream of like frames.
            if self.streaming == Streaming::Prefetch && index > 0 && record.tag == INLINE {
                let first = self.consumer.position() + CELLS_AHEAD;
                (first..=first + (record.len / CELL) as u64).for_each(|position| ring.line(position).fetch());
            }
            let pace = take(frame);
            self.longer += u32::from(LAGGED_LENS.contains(&record.len));
            if self.streaming == Streaming::TakeOver {
                // SAFETY: rings and pools are mapped for writing, and the frame has not been given back.
                unsafe { take_over(frame) };
            }
            self.consumer.advance(record);
            if self.consumer.report(ring, record.tag == POOLED) {
                self.doorbell_due = true;
            }
            if pace == Pace::Pause && self.may_pause {
                break;
            }
        }
        Ok(())
    }

    /// The next frame, if it takes one cell. All [`MAX_SHORT`] bytes from its start are readable.
    #[inline(always)]
    pub fn peek_short(&self) -> Option<RawBytes<'_>> {
        let (cell, len) = self.consumer.peek_cell(self.ring, INLINE)?;
        // SAFETY: the body lies in that cell.
        Some(unsafe { RawBytes::new(self.ring.body(cell), len) })
    }

    /// Offers up to `most` frames, as [`peek_short`](Self::peek_short) gives them, until `take` pauses or declines.
    /// Returns how many it has taken.
    #[inline(always)]
    pub fn deliver_short(
        &mut self,
        most: usize,
        mut take: impl FnMut(RawBytes<'_>) -> Option<Pace>,
    ) -> usize {
        let (ring, mut consumer, start) = (self.ring, *self.consumer, self.consumer.position());
        let streaming = self.streaming;
        while let Some((cell, len)) = consumer.peek_cell(ring, INLINE)
            // SAFETY: the body lies in that cell.
            && let Some(pace) = take(unsafe { RawBytes::new(ring.body(cell), len) })
        {
            consumer.advance_cell();
            if streaming != Streaming::Prefetch {
                ring.store(Word::Mark(cell), 0, Relaxed);
            } else if consumer.position() > start + 1 {
                // From the second on it is probably a stream, whose next cells have been written.
                ring.line(consumer.position() + CELLS_AHEAD).fetch();
            }
            if pace == Pace::Pause || consumer.position() >= start + most as u64 {
                break;
            }
        }
        *self.consumer = consumer;
        self.doorbell_due |= self.consumer.report(ring, false);
        (consumer.position() - start) as usize
    }
}
