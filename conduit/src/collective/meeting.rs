//! Blocking collectives of a team that is all on one board. Its members read each other's segments between two barriers.
//!
//! They are plain functions, since the steps of an `async` one would take as long as the barriers.

use super::block::{Block, Row, Scratch};
use super::board::{Board, SMALL};
use super::call::Call;
use super::operator::Operator;
use super::seat::{Seat, Turn};
use super::waiting::InCollective;
use crate::error::Result;
use crate::segment::Segment;

/// A reduction works on pieces that stay in the first-level cache.
const PIECE: usize = 8 << 10;

/// A place that all members can map: an offset in a segment.
pub type Shared<'a> = (&'a Segment, usize);

/// A turn that has the board. It ends when this is dropped.
pub struct Meeting<'a> {
    seat: &'a Seat,
    board: &'a Board,
    turn: Turn,
}

impl Drop for Meeting<'_> {
    #[inline]
    fn drop(&mut self) {
        self.seat.end(self.turn);
    }
}

impl Seat {
    /// Waits for the turn, if the team is on one board. If not, the turn is still to be run.
    #[inline]
    pub fn meet(&self, turn: Turn) -> Result<Option<Meeting<'_>>> {
        let board = match self.free_board(turn) {
            None if self.layout.get().is_none() || self.sole_board().is_some() => self.await_board(turn)?,
            found => found,
        };
        Ok(board.map(|board| Meeting { seat: self, board, turn }))
    }

    #[cold]
    fn await_board(&self, turn: Turn) -> Result<Option<&Board>> {
        self.begin(turn, self.enter(turn)).map(Call::sole_board)
    }

    /// A buffer of this member, or of a neighbour.
    #[inline(always)]
    pub fn mapped(&self, (segment, offset): Shared<'_>, member: usize, len: usize) -> Result<Block> {
        let window = segment.at(self.members.rank(member))?;
        let start = window.locate(offset, len)?.expect("the segment can be mapped");
        // SAFETY: `locate` checked the range, and the collective borrows the segment.
        Ok(unsafe { Block::new(start, len) })
    }
}

impl Meeting<'_> {
    #[inline]
    fn pass(&self) -> Result<()> {
        if let Some(barrier) = self.board.arrive(self.turn.signature)? {
            self.board.wait(self.seat.ranks(), || InCollective::of(self.seat, self.turn), barrier);
        }
        Ok(())
    }

    /// Each member's buffer. All are checked now, so that every member fails alike, and none between the barriers.
    #[inline(always)]
    fn buffers(&self, place: Shared<'_>, len: usize) -> Result<impl Fn(usize) -> Block> {
        (0..self.board.size).try_for_each(|member| self.seat.mapped(place, member, len).map(drop))?;
        Ok(move |member| self.seat.mapped(place, member, len).expect("it has been checked"))
    }

    /// All members, from this one on, so that they do not all read from the same one at once.
    fn in_rotation(&self) -> impl Iterator<Item = usize> {
        (self.board.index..self.board.size).chain(0..self.board.index)
    }

    pub fn broadcast(self, root: usize, source: Shared<'_>, target: Block) -> Result<()> {
        let source = self.seat.mapped(source, root, target.len)?;
        self.pass()?;
        if self.board.index != root {
            target.copy_from(source);
        }
        self.pass()
    }

    /// Each member reduces one slice of all sources, and writes it to all targets.
    pub fn reduce(self, [source, target]: [Shared<'_>; 2], operator: &dyn Operator) -> Result<()> {
        let (len, members) = (self.turn.signature.len, self.board.size);
        let (source_of, target_of) = (self.buffers(source, len)?, self.buffers(target, len)?);
        self.by_pieces(operator.element_size(), |offset, [total, _]| {
            total.copy_from(source_of(0).part(offset, total.len));
            (1..members)
                .for_each(|from| total.combine_with(source_of(from).part(offset, total.len), operator));
            (0..members).for_each(|to| target_of(to).part(offset, total.len).copy_from(total));
        })
    }

    /// Each member scans one slice of all sources. With `inclusive` false, the first target is left alone.
    pub fn scan(
        self,
        [source, target]: [Shared<'_>; 2],
        operator: &dyn Operator,
        inclusive: bool,
    ) -> Result<()> {
        let (len, members) = (self.turn.signature.len, self.board.size);
        let (source_of, target_of) = (self.buffers(source, len)?, self.buffers(target, len)?);
        self.by_pieces(operator.element_size(), |offset, [total, before]| {
            total.copy_from(source_of(0).part(offset, total.len));
            if inclusive {
                target_of(0).part(offset, total.len).copy_from(total);
            }
            for member in 1..members {
                // The target may be the source, which has to be read first.
                if !inclusive {
                    before.copy_from(total);
                }
                total.combine_with(source_of(member).part(offset, total.len), operator);
                target_of(member).part(offset, total.len).copy_from(if inclusive { total } else { before });
            }
        })
    }

    /// Between two barriers, calls `work` with the offset of each piece of this member's slice, and with two private
    /// blocks of the piece's length.
    #[inline(always)]
    fn by_pieces(&self, element: usize, work: impl Fn(usize, [Block; 2])) -> Result<()> {
        let (len, piece) = (self.turn.signature.len, (PIECE / element).max(1) * element);
        // Slices end at whole cache lines where the elements allow.
        let per_member = (len / element).div_ceil(self.board.size).next_multiple_of(64) * element;
        let [start, end] = [self.board.index, self.board.index + 1].map(|index| len.min(index * per_member));
        let longest = piece.min(end - start);
        let mut scratch = Scratch::new(2 * longest)?;
        let room = scratch.block();
        self.pass()?;
        for offset in (start..end).step_by(piece) {
            work(offset, [0, longest].map(|first| room.part(first, piece.min(end - offset))));
        }
        self.pass()
    }

    pub fn all_to_all(self, source: Shared<'_>, target: Block) -> Result<()> {
        let (source_of, len) = (self.buffers(source, target.len)?, target.len / self.board.size);
        self.pass()?;
        for from in self.in_rotation() {
            target.nth(from, len).copy_from(source_of(from).nth(self.board.index, len));
        }
        self.pass()
    }

    /// The same for blocks of `count` elements that are not adjacent. `own` is this member's source.
    pub fn all_to_all_strided(self, source: Shared<'_>, own: Row, target: Row, count: usize) -> Result<()> {
        let source_of = self.buffers(source, own.block.len)?;
        self.pass()?;
        for from in self.in_rotation() {
            target.copy_from(
                from * count,
                Row { block: source_of(from), ..own },
                self.board.index * count,
                count,
            );
        }
        self.pass()
    }

    /// Fills `whole` with the members' sources, whose `lens` are at most [`SMALL`].
    pub fn concatenate_notes(self, source: Block, whole: Block, lens: &[usize]) -> Result<()> {
        debug_assert!(source.len <= SMALL);
        self.board.write_note(source);
        self.pass()?;
        whole.parts(lens).enumerate().for_each(|(member, piece)| self.board.copy_note(member, piece));
        Ok(())
    }

    /// Fills the `target`, which is `whole` here, with the members' sources. Those may lie anywhere, so each member
    /// says where in the target's segment the others find its own, and first copies it to its place if need be.
    pub fn concatenate(self, source: Block, target: Shared<'_>, whole: Block, lens: &[usize]) -> Result<()> {
        let (segment, index) = (target.0, self.board.index);
        drop(self.buffers(target, whole.len)?);
        let all_of_own = self.seat.mapped((segment, 0), index, segment.size())?;
        let offset = all_of_own.offset_of(source).filter(|_| !source.overlaps(whole)).unwrap_or_else(|| {
            let before = lens[..index].iter().sum();
            whole.part(before, source.len).copy_from(source);
            target.1 + before
        });
        self.board.write_word(offset as u64);
        self.pass()?;
        let copied = whole.parts(lens).enumerate().try_for_each(|(member, piece)| {
            let origin = (segment, self.board.read_word(member) as usize);
            self.seat.mapped(origin, member, piece.len).map(|origin| piece.copy_from(origin))
        });
        // Members that disagree about the lengths may fail alone, and must not leave the others waiting.
        self.pass().and(copied)
    }
}
