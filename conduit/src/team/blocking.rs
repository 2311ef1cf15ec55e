//! The collectives that move data, and return when they are complete.

use zerocopy::{FromBytes, IntoBytes};

use super::{Spacing, Team, check_apart, total_len};
use crate::collective::{AtOnce, Block, Elementwise, Kind, Operator, SMALL, Shared, Signature, Turn};
use crate::error::Result;
use crate::segment::Segment;

/// The source or the target of a collective. Every member passes the same kind, and for `Symmetric` the
/// same segment and offset.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Buffer<'a> {
    /// An offset in a segment, which neighbours then read and write directly.
    Symmetric(&'a Segment, usize),
    /// Any memory of this process.
    Private(*mut u8),
}

impl Team {
    /// Copies the `values` of the member `root` to those of all others.
    pub fn broadcast_slice<T: FromBytes + IntoBytes>(&self, root: u32, values: &mut [T]) -> Result<()> {
        let (len, buffer) = (size_of_val(values), Buffer::Private(values.as_mut_ptr().cast()));
        // SAFETY: the slice has that length, and any bytes are a `T`.
        unsafe { self.broadcast(root, buffer, buffer, len) }
    }

    /// Replaces each of the `values` by the combination of all members'. All members get the same bits.
    pub fn reduce_slice<T: FromBytes + IntoBytes>(
        &self,
        values: &mut [T],
        operator: &Elementwise<T, impl Fn(T, T) -> T + Send + Sync>,
    ) -> Result<()> {
        let (count, buffer) = (values.len(), Buffer::Private(values.as_mut_ptr().cast()));
        // SAFETY: the slice has that many of the operator's elements.
        unsafe { self.reduce_all(buffer, buffer, count, operator) }
    }

    /// Copies `len` bytes from the `source` of the member `root` to the `target` of all others.
    ///
    /// # Safety
    /// A private buffer must be valid for `len` bytes, and nothing else may use the buffers meanwhile.
    pub unsafe fn broadcast(
        &self,
        root: u32,
        source: Buffer<'_>,
        target: Buffer<'_>,
        len: usize,
    ) -> Result<()> {
        let (signature, root) =
            (Signature { kind: Kind::Broadcast, root, len }, self.check_member("root", root)?);
        // SAFETY: the caller's promise.
        let data = unsafe { self.own(if self.seat.index == root { source } else { target }, len) }?;
        let turn = self.seat.take_turn(signature)?;
        if let Some(source) = shared(source).filter(|_| len > SMALL)
            && let Some(meeting) = self.seat.meet(turn)?
        {
            return meeting.broadcast(root, source, data);
        }
        self.seat.run(turn, async { self.seat.enter(turn).await?.broadcast(root, data).await })
    }

    /// Combines `count` elements of every member's `source` into every member's `target`. All members get the
    /// same bits. The two may be the same buffer.
    ///
    /// # Safety
    /// A private buffer must be valid for `count` elements, and nothing else may use the buffers meanwhile.
    /// `operator` must be sound for such arrays.
    #[inline(always)]
    pub unsafe fn reduce_all(
        &self,
        source: Buffer<'_>,
        target: Buffer<'_>,
        count: usize,
        operator: &impl Operator,
    ) -> Result<()> {
        let len = total_len(count, operator.element_size())?;
        // SAFETY: the caller's promise.
        let (own_source, own_target) = unsafe { (self.own(source, len)?, self.own(target, len)?) };
        check_apart(own_source, own_target)?;
        let turn = self.seat.take_turn(Signature::rootless(Kind::ReduceToAll, len))?;
        match AtOnce::new(&self.seat, turn) {
            Some(at_once) => at_once.reduce(own_source, own_target, operator),
            None => self.run_reduce_all(turn, len, [(source, own_source), (target, own_target)], operator),
        }
    }

    #[inline(never)]
    fn run_reduce_all(
        &self,
        turn: Turn,
        len: usize,
        [(source, own_source), (target, own_target)]: [(Buffer<'_>, Block); 2],
        operator: &impl Operator,
    ) -> Result<()> {
        if let Some(both) = shared(source).zip(shared(target)).filter(|_| len > SMALL)
            && let Some(meeting) = self.seat.meet(turn)?
        {
            return meeting.reduce(both.into(), operator);
        }
        let steps =
            async { self.seat.enter(turn).await?.reduce_to_all(own_source, own_target, operator).await };
        self.seat.run(turn, steps)
    }

    /// Copies block `j` of member `i`'s `source` to block `i` of member `j`'s `target`, for blocks of
    /// `block_len` bytes. The source may overlap the target.
    ///
    /// # Safety
    /// A private buffer must hold a block for each member, and nothing else may use the buffers meanwhile.
    pub unsafe fn all_to_all(&self, source: Buffer<'_>, target: Buffer<'_>, block_len: usize) -> Result<()> {
        let len = total_len(self.size() as usize, block_len)?;
        // SAFETY: the caller's promise.
        let (own_source, own_target) = unsafe { (self.own(source, len)?, self.own(target, len)?) };
        if own_source.overlaps(own_target) {
            let spacing = Spacing { element_size: block_len, source_step: block_len, target_step: block_len };
            // SAFETY: the caller's promise.
            return unsafe { self.all_to_all_strided(source, target, 1, spacing) };
        }
        let turn = self.seat.take_turn(Signature::rootless(Kind::AllToAll, len))?;
        if let Some(source) = shared(source)
            && let Some(meeting) = self.seat.meet(turn)?
        {
            return meeting.all_to_all(source, own_target);
        }
        self.seat.run(turn, async { self.seat.enter(turn).await?.all_to_all(own_source, own_target).await })
    }

    /// Gives every member the bytes of every member, which may differ in length.
    pub fn all_gather(&self, own: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut all =
            Vec::from_iter(self.all_gather_slice(&[own.len()])?.into_iter().map(|len| vec![0; len]));
        self.all_gather_into(own, all.iter_mut().map(Vec::as_mut_slice))?;
        Ok(all)
    }

    /// Gives every member the values of every member, one after the other. All bring the same number.
    pub fn all_gather_slice<T: FromBytes + IntoBytes + zerocopy::Immutable>(
        &self,
        own: &[T],
    ) -> Result<Vec<T>> {
        let count = total_len(self.size() as usize, own.len())?;
        let mut all = Vec::from_iter((0..count).map(|_| T::new_zeroed()));
        let mut pieces = all.as_mut_bytes().chunks_mut(size_of_val(own).max(1));
        self.all_gather_into(own.as_bytes(), (0..self.size()).map(|_| pieces.next().unwrap_or_default()))?;
        Ok(all)
    }

    fn all_gather_into<'a>(&self, own: &[u8], pieces: impl Iterator<Item = &'a mut [u8]>) -> Result<()> {
        // SAFETY: all these slices outlive the call, and `own` is only read.
        let block = |start: *const u8, len| unsafe { Block::new(start, len) };
        let (source, mut len) = (block(own.as_ptr(), own.len()), 0);
        let pieces = pieces.inspect(|piece| len += piece.len());
        let targets = Vec::from_iter(pieces.map(|piece| block(piece.as_mut_ptr(), piece.len())));
        self.run_all_gather(self.seat.take_turn(Signature::rootless(Kind::AllGather, len))?, source, &targets)
    }

    pub(super) fn run_all_gather(&self, turn: Turn, source: Block, targets: &[Block]) -> Result<()> {
        self.seat.run(turn, async { self.seat.enter(turn).await?.all_gather(source, targets).await })
    }

    /// # Safety
    /// A private buffer must be valid for `len` bytes as long as the block is used.
    #[inline(always)]
    pub(super) unsafe fn own(&self, buffer: Buffer<'_>, len: usize) -> Result<Block> {
        match buffer {
            _ if len == 0 => Ok(Block::EMPTY),
            Buffer::Symmetric(segment, offset) => self.seat.mapped((segment, offset), self.seat.index, len),
            // SAFETY: the caller's promise.
            Buffer::Private(start) => Ok(unsafe { Block::new(start, len) }),
        }
    }
}

/// The buffer, if neighbours can map it.
#[inline]
pub(super) fn shared(buffer: Buffer<'_>) -> Option<Shared<'_>> {
    match buffer {
        Buffer::Symmetric(segment, offset) if segment.shared_everywhere => Some((segment, offset)),
        _ => None,
    }
}
