//! The look at a ring that stands in for a poll while two sides take turns.

use super::Link;
use crate::memory::RawBytes;
use crate::sys::spinning::{pause_for, pauses_are_long};
use crate::transport::shm::POLLS_BEFORE_DOZING;
use crate::transport::shm::annex::Annex;
use crate::transport::shm::cache_lines::{Line, Streaming, claim_all, fetch_all};
use crate::transport::shm::layout::{ANNEXED, INLINE, Ring};
use crate::transport::{Glance, LinkId};

/// The processor follows a longer read by itself.
const FETCHED_OF_ANNEX: usize = 1024;
/// More would leave an Intel core no room for the lines that the handler wants first.
const FETCHED_OF_LONGER: usize = 256;

/// Inlined, it would be unrolled, at a cost to every glance.
#[inline(never)]
fn pause(turns: u32) {
    (0..if pauses_are_long() { 1 } else { turns }).for_each(|_| std::hint::spin_loop());
}

#[inline(always)]
fn leave_to_poll(answer: Line) -> Glance<'static> {
    answer.claim();
    Glance::Unclear
}

impl Link {
    /// One look. True if it has found nothing, and the link is not due to doze.
    #[inline(always)]
    pub fn stays_silent(&mut self) -> bool {
        match (&self.incoming, &mut self.idle_polls) {
            (Some((file, _)), Some(idle @ ..POLLS_BEFORE_DOZING))
                if !self.consumer.sees_record(file.ring()) =>
            {
                *idle += 1;
                true
            }
            _ => false,
        }
    }

    /// See [`Lag`](super::Lag). It would keep other links waiting, so it is for one that is polled alone.
    #[inline(always)]
    pub fn lag_behind_stream(&mut self) {
        self.lag.before_look(|| self.outlet.parts().0.position());
    }

    /// Looks at the ring so many times, which notices a frame sooner than whole polls would.
    ///
    /// The first look after an answer comes so many `pauses` late. No frame could be there sooner, and a look would
    /// take the cell from the peer, who has claimed it and is about to write.
    #[inline(always)]
    pub fn glance(&mut self, link: LinkId, mut looks: u32, pauses: u32) -> Glance<'_> {
        let (Some((file, _)), Some(idle @ ..POLLS_BEFORE_DOZING)) = (&self.incoming, &mut self.idle_polls)
        else {
            return Glance::Unclear;
        };
        let (ring, answer, sent) = (file.ring(), self.outlet.next_line(), self.outlet.parts().0.position());
        if pauses > 0 && self.answer_at.take_if(|at| *at < sent).is_some() {
            pause(pauses);
            *idle += 1;
        }
        let mut has_come = self.consumer.sees_record(ring);
        while !has_come {
            (*idle, looks) = (*idle + 1, looks - 1);
            if looks == 0 {
                return Glance::Nothing;
            }
            has_come = pause_for(|| self.consumer.sees_record(ring));
        }
        match self.consumer.peek_cell(ring, INLINE) {
            _ if *idle == 0 => leave_to_poll(answer),
            Some((cell, len)) if self.consumer.may_skip_report::<Ring>() => {
                (*idle, self.answer_at) = (0, Some(sent));
                self.consumer.advance_cell();
                // SAFETY: the body lies in that cell, which is not given back before the next report.
                Glance::Lone(link, unsafe { RawBytes::new(ring.body(cell), len) }, answer)
            }
            _ => self.glance_at_longer(link, answer),
        }
    }

    #[inline(never)]
    fn glance_at_longer(&mut self, link: LinkId, answer: Line) -> Glance<'_> {
        self.take_longer(link, answer).unwrap_or_else(|| leave_to_poll(answer))
    }

    /// Takes the next record if its frame lies in the ring or in an annex, and it makes no report due. A corrupt one is
    /// left for the poll to find.
    #[inline(always)]
    fn take_longer(&mut self, link: LinkId, answer: Line) -> Option<Glance<'_>> {
        let (file, chunks) = self.incoming.as_ref()?;
        let (ring, mut consumer) = (file.ring(), self.consumer);
        let record = consumer.peek(ring).ok()??;
        consumer.advance(record);
        consumer.may_skip_report::<Ring>().then_some(())?;
        // SAFETY: `peek` checked that the body lies inside the ring. It is not given back before the next report.
        let mut frame = unsafe { RawBytes::new(ring.body(record.cell), record.len) };
        let annex = match record.tag {
            INLINE => None,
            ANNEXED => Some(Annex::open(chunks, frame.take()?)?),
            _ => return None,
        };
        let awaited = annex.as_ref().map_or(frame, |annex| annex.raw().front(FETCHED_OF_ANNEX));
        match (self.outlet.streaming(), &annex) {
            (Streaming::Prefetch, Some(annex)) if annex.raw().len() > FETCHED_OF_ANNEX => {
                fetch_all(awaited.front(FETCHED_OF_LONGER))
            }
            (Streaming::Prefetch, _) => fetch_all(awaited),
            (Streaming::TakeOver | Streaming::Claim, _) => claim_all(awaited),
        }
        (self.consumer, self.idle_polls) = (consumer, Some(0));
        self.answer_at = Some(self.outlet.parts().0.position());
        Some(Glance::Longer(link, frame, annex, answer))
    }
}
