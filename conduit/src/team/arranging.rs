//! Blocking collectives in which each member gets something else, or brings another amount.

use super::blocking::{Buffer, shared};
use super::{Team, check_apart, total_len};
use crate::collective::{Block, Kind, Operator, Row, SMALL, Scratch, Signature};
use crate::error::{Error, Result};

/// Elements that lie a fixed distance apart in a source, and another in a target.
#[derive(Clone, Copy, Debug)]
pub struct Spacing {
    /// The size of an element in bytes.
    pub element_size: usize,
    /// The bytes from the start of one element of the source to the next.
    pub source_step: usize,
    /// The same in the target.
    pub target_step: usize,
}

impl Team {
    /// Gives each member the combination of the sources of the members up to and including itself, for each of
    /// `count` elements. The source may be the target.
    ///
    /// # Safety
    /// As for [`reduce_all`](Self::reduce_all).
    pub unsafe fn inclusive_scan(
        &self,
        source: Buffer<'_>,
        target: Buffer<'_>,
        count: usize,
        operator: &impl Operator,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.scan(Kind::InclusiveScan, source, target, count, operator) }
    }

    /// Like [`inclusive_scan`](Self::inclusive_scan), without the member's own source. The first member's target
    /// is left as it is.
    ///
    /// # Safety
    /// As for [`reduce_all`](Self::reduce_all).
    pub unsafe fn exclusive_scan(
        &self,
        source: Buffer<'_>,
        target: Buffer<'_>,
        count: usize,
        operator: &impl Operator,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.scan(Kind::ExclusiveScan, source, target, count, operator) }
    }

    unsafe fn scan(
        &self,
        kind: Kind,
        source: Buffer<'_>,
        target: Buffer<'_>,
        count: usize,
        operator: &dyn Operator,
    ) -> Result<()> {
        let (len, inclusive) = (total_len(count, operator.element_size())?, kind == Kind::InclusiveScan);
        // SAFETY: the caller's promise.
        let own = unsafe { (self.own(source, len)?, self.own(target, len)?) };
        check_apart(own.0, own.1)?;
        let turn = self.seat.take_turn(Signature::rootless(kind, len))?;
        if let Some(both) = shared(source).zip(shared(target)).filter(|_| len > SMALL)
            && let Some(meeting) = self.seat.meet(turn)?
        {
            return meeting.scan(both.into(), operator, inclusive);
        }
        self.seat.run(turn, async { self.seat.enter(turn).await?.scan(own, operator, inclusive).await })
    }

    /// Fills every member's `target` with the sources of all members, one after the other. Member `i` brings
    /// `lens[i]` bytes. The source may lie anywhere, even in the target.
    ///
    /// # Safety
    /// `source` must be readable for this member's bytes, and a private target writable for those of all. Nothing
    /// else may use them meanwhile.
    pub unsafe fn concatenate(&self, source: *const u8, target: Buffer<'_>, lens: &[usize]) -> Result<()> {
        if lens.len() != self.size() as usize {
            return Err(Error::Invalid(format!(
                "there are {} lengths for {} members",
                lens.len(),
                self.size()
            )));
        }
        let len = total_len(lens.iter().fold(0, |sum, &len| usize::saturating_add(sum, len)), 1)?;
        // SAFETY: the caller's promise.
        let (source, whole) = unsafe { (Block::new(source, lens[self.seat.index]), self.own(target, len)?) };
        let turn = self.seat.take_turn(Signature::rootless(Kind::AllGather, len))?;
        if lens.iter().all(|&len| len <= SMALL) {
            if let Some(meeting) = self.seat.meet(turn)? {
                return meeting.concatenate_notes(source, whole, lens);
            }
        } else if let Some(target) = shared(target)
            && let Some(meeting) = self.seat.meet(turn)?
        {
            return meeting.concatenate(source, target, whole, lens);
        }
        let pieces = Vec::from_iter(whole.parts(lens));
        pieces[self.seat.index].copy_from(source);
        self.run_all_gather(turn, pieces[self.seat.index], &pieces)
    }

    /// Like [`all_to_all`](Self::all_to_all), for blocks of `count` elements that are not adjacent. The source
    /// may overlap the target.
    ///
    /// # Safety
    /// A private buffer must be valid from its first element to its last, and nothing else may use the elements
    /// meanwhile.
    pub unsafe fn all_to_all_strided(
        &self,
        source: Buffer<'_>,
        target: Buffer<'_>,
        count: usize,
        spacing: Spacing,
    ) -> Result<()> {
        let (elements, size) = (total_len(self.size() as usize, count)?, spacing.element_size);
        let extent = |step| match elements {
            0 => Ok(0),
            _ => total_len(total_len(elements - 1, step)?.saturating_add(size), 1),
        };
        let (len, source_len) = (total_len(elements, size)?, extent(spacing.source_step)?);
        // SAFETY: the caller's promise.
        let own = unsafe { (self.own(source, source_len)?, self.own(target, extent(spacing.target_step)?)?) };
        let row = |block, step| Row { block, element_size: size, step };
        let turn = self.seat.take_turn(Signature::rootless(Kind::AllToAll, len))?;
        let (own_source, own_target) = (row(own.0, spacing.source_step), row(own.1, spacing.target_step));
        if let Some(source) = shared(source).filter(|_| !own.0.overlaps(own.1))
            && let Some(meeting) = self.seat.meet(turn)?
        {
            return meeting.all_to_all_strided(source, own_source, own_target, count);
        }
        self.seat.run(turn, async {
            let call = self.seat.enter(turn).await?;
            let mut scratch = [Scratch::new(len)?, Scratch::new(len)?];
            let [outgoing, incoming] = scratch.each_mut().map(Scratch::block);
            row(outgoing, size).copy_from(0, own_source, 0, elements);
            call.all_to_all(outgoing, incoming).await?;
            own_target.copy_from(0, row(incoming, size), 0, elements);
            Ok(())
        })
    }
}
