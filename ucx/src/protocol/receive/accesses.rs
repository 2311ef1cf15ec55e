//! Frames of puts, gets and atomics, and the answers to them.

use std::sync::atomic::{Ordering, fence};

use zerocopy::little_endian::U64;

use super::{Effects, Payload, SHORT, UNASKED, Violation};
use crate::error::Error;
use crate::memory::{Access, Action, Operator, RawAtomic, RawBytes, RegionId, Usage};
use crate::protocol::frame::{self, Target, Update};
use crate::protocol::lane::{Awaited, Lane, MAX_AWAITED, Reply};
use crate::protocol::packing::{Gather, MAX_AWAITED_ROWS, take_row};

/// The get that is being answered, if `len` more bytes fit in it.
#[inline]
pub fn open_get(lane: &mut Lane, len: usize) -> Option<&mut Access> {
    match lane.awaited.0.front_mut()? {
        Awaited::Result(get @ Access { action: Action::Get, .. }, _) if len <= get.len => Some(get),
        _ => None,
    }
}

pub fn queue_reply(lane: &mut Lane, reply: Reply) -> Result<(), Violation> {
    // A refusal of writes may stand between any two answers.
    if lane.replies.len() > 2 * MAX_AWAITED {
        return Err("it asks for more than it reads");
    }
    lane.replies.push_back(reply);
    Ok(())
}

fn refuse_write(lane: &mut Lane) -> Result<(), Violation> {
    match lane.replies.back() {
        Some(Reply::Bare(frame::WRITE_REFUSED)) => Ok(()),
        _ => queue_reply(lane, Reply::Bare(frame::WRITE_REFUSED)),
    }
}

#[inline]
pub fn end_write(lane: &mut Lane, applied: bool, asks: bool) -> Result<(), Violation> {
    if !applied {
        refuse_write(lane)?;
    }
    if asks { queue_reply(lane, Reply::Bare(frame::ACK)) } else { Ok(()) }
}

pub fn queue_gather(lane: &mut Lane, region: RegionId, rows: RawBytes<'_>) -> Result<(), Violation> {
    let gather = Gather::parse(region, rows, lane.max_payload, MAX_AWAITED_ROWS - lane.owed_rows)?;
    let rows = gather.rows();
    queue_reply(lane, Reply::Gather(gather.into()))?;
    lane.owed_rows += rows;
    Ok(())
}

impl Effects<'_> {
    #[inline(always)]
    pub(super) fn resolve(&mut self, target: Target, len: usize, alignment: usize) -> Option<*mut u8> {
        // Whoever sees this write must also see those of the frames before it.
        fence(Ordering::Release);
        self.regions.get_or_insert_with(|| self.registrar.registry.table.read()).resolve(
            target.region,
            target.offset.get(),
            len,
            alignment,
            Usage::Write,
        )
    }

    #[inline]
    pub(super) fn put(
        &mut self,
        lane: &mut Lane,
        target: Target,
        payload: Payload<'_>,
    ) -> Result<(), Violation> {
        let Some(place) = self.resolve(target, payload.len(), 1) else { return refuse_write(lane) };
        // SAFETY: `resolve` checked the range, and `self.regions` keeps the region in place.
        unsafe { payload.place(place) };
        Ok(())
    }

    #[cold]
    pub(super) fn stage(
        &mut self,
        lane: &mut Lane,
        kind: u8,
        mut bytes: RawBytes<'_>,
    ) -> Result<(), Violation> {
        let target = bytes.take().ok_or(SHORT)?;
        let regions = self.regions.get_or_insert_with(|| self.registrar.registry.table.read());
        let applied = lane.stage(regions, target, bytes, kind == frame::STAGE_LAST);
        end_write(lane, applied, false)
    }

    /// Returns whether the peer may write all the rows. The first that it may not ends the frame.
    pub(super) fn scatter(&mut self, region: RegionId, mut rest: RawBytes<'_>) -> Result<bool, Violation> {
        while rest.len() > 0 {
            let row = take_row(&mut rest)?;
            let pieces = rest.as_ptr();
            if rest.skip(row.total()) < row.total() {
                return Err(SHORT);
            }
            let resolve = |offset: u64, len| self.resolve(Target { region, offset: offset.into() }, len, 1);
            let Some(first) = row.locate(resolve) else { return Ok(false) };
            // SAFETY: the frame holds the pieces, `resolve` checked the row's whole extent, and
            // `self.regions` keeps the region in place.
            unsafe { row.scatter(pieces, first) };
        }
        Ok(true)
    }

    /// What the word held before, or `None` if the peer may not have it.
    #[inline]
    pub(super) fn update(&mut self, update: Update) -> Result<Option<u64>, Violation> {
        let (Some(operator), width @ (4 | 8)) = (Operator::from_code(update.operator), update.width.into())
        else {
            return Err("an atomic has an unknown operator or width");
        };
        let atomic = RawAtomic { operator, operand: update.operand.get(), expected: update.expected.get() };
        // SAFETY: `resolve` checked range and alignment, and `self.regions` keeps the region in place.
        Ok(self.resolve(update.target, width, width).map(|word| unsafe { atomic.apply(word, width) }))
    }

    #[inline]
    pub(super) fn data(&mut self, lane: &mut Lane, payload: Payload<'_>) -> Result<(), Violation> {
        let Some(get) = open_get(lane, payload.len()) else {
            let is_staged =
                matches!(payload, Payload::Here(bytes) if lane.take_staged_data(self.requests, bytes));
            return if is_staged { Ok(()) } else { Err(UNASKED) };
        };
        // SAFETY: the get's buffer is valid until its request finishes, and `open_get` checked the length.
        unsafe { payload.place(get.take_front(payload.len()).local) };
        if get.len == 0 {
            lane.awaited.end_oldest(self.requests, None);
        }
        Ok(())
    }

    pub(super) fn answer(
        &mut self,
        lane: &mut Lane,
        kind: u8,
        mut bytes: RawBytes<'_>,
    ) -> Result<(), Violation> {
        match (kind, lane.awaited.0.front()) {
            (
                frame::VALUE,
                Some(Awaited::Result(Access { action: Action::Atomic(_), local, len, .. }, _)),
            ) => {
                // SAFETY: the place for the result is valid until its request finishes.
                unsafe { RawAtomic::deliver(bytes.take::<U64>().ok_or(SHORT)?.get(), *local, *len) };
            }
            (frame::GATHERED, Some(Awaited::Gathered(landings, _))) => {
                // SAFETY: the landings are valid until their request finishes.
                unsafe { landings.fill(bytes) }?;
                lane.awaited_rows -= landings.remote_rows;
            }
            (frame::REFUSED, Some(Awaited::Gathered(landings, _))) => {
                lane.awaited_rows -= landings.remote_rows
            }
            (frame::ACK, Some(Awaited::Ack(_)))
            | (frame::REFUSED, Some(Awaited::Result(..) | Awaited::Staged(..))) => {}
            _ => return Err(UNASKED),
        }
        lane.awaited.end_oldest(self.requests, (kind == frame::REFUSED).then_some(&Error::Refused));
        Ok(())
    }
}
