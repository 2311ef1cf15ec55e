//! Collectives among those on one board. Small data goes through their notes; for more, they read each other's
//! segments directly.

use super::block::{Block, Row, Scratch};
use super::board::Board;
use super::call::Call;
use super::operator::Operator;
use crate::error::Result;

/// A reduction works on pieces that stay in the first-level cache.
const PIECE: usize = 8 << 10;

impl Call<'_> {
    /// `data` is the source at the root, and the target elsewhere.
    #[inline(always)]
    pub(super) async fn broadcast_note(self, board: &Board, root: usize, data: Block) -> Result<()> {
        if board.index == root {
            board.write_note(data);
        }
        self.pass(board).await?;
        if board.index != root {
            board.copy_note(root, data);
        }
        Ok(())
    }

    /// Those who have a `target` combine the notes in the same order, and so get the same bits.
    #[inline(always)]
    pub(super) async fn reduce_notes(
        self,
        board: &Board,
        source: Block,
        target: Option<Block>,
        operator: &(impl Operator + ?Sized),
    ) -> Result<()> {
        self.combine_notes(board, source, target, board.size, operator).await
    }

    /// The same, for the notes of the first `members` alone.
    #[inline(always)]
    pub(super) async fn combine_notes(
        self,
        board: &Board,
        source: Block,
        target: Option<Block>,
        members: usize,
        operator: &(impl Operator + ?Sized),
    ) -> Result<()> {
        board.write_note(source);
        self.pass(board).await?;
        if let Some(target) = target {
            board.combine_notes(members, target, operator);
        }
        Ok(())
    }

    /// `source` is the root's, as mapped here.
    pub async fn broadcast_mapped(
        self,
        board: &Board,
        root: usize,
        source: Block,
        target: Block,
    ) -> Result<()> {
        self.pass(board).await?;
        if board.index != root {
            target.copy_from(source);
        }
        self.pass(board).await
    }

    /// Each member reduces one slice of all `sources`, and writes it to all `targets`.
    pub async fn reduce_mapped(
        self,
        board: &Board,
        sources: &[Block],
        targets: &[Block],
        operator: &dyn Operator,
    ) -> Result<()> {
        let (longest, pieces) = own_pieces(board, sources[0].len, operator.element_size());
        let mut scratch = Scratch::new(longest)?;
        self.pass(board).await?;
        for (offset, len) in pieces {
            let total = scratch.block().part(0, len);
            total.copy_from(sources[0].part(offset, total.len));
            sources[1..]
                .iter()
                .for_each(|source| total.combine_with(source.part(offset, total.len), operator));
            targets.iter().for_each(|target| target.part(offset, total.len).copy_from(total));
        }
        self.pass(board).await
    }

    pub async fn all_to_all_mapped(self, board: &Board, sources: &[Block], target: Block) -> Result<()> {
        let len = target.len / board.size;
        self.pass(board).await?;
        for from in (board.index..board.size).chain(0..board.index) {
            target.nth(from, len).copy_from(sources[from].nth(board.index, len));
        }
        self.pass(board).await
    }

    /// The same for blocks of `count` elements that are not adjacent.
    pub async fn all_to_all_strided_mapped(
        self,
        board: &Board,
        sources: &[Row],
        target: Row,
        count: usize,
    ) -> Result<()> {
        self.pass(board).await?;
        for from in (board.index..board.size).chain(0..board.index) {
            target.copy_from(from * count, sources[from], board.index * count, count);
        }
        self.pass(board).await
    }

    /// Copies each of the others' `origins` to its place among the `targets`.
    pub async fn all_gather_mapped(self, board: &Board, origins: &[Block], targets: &[Block]) -> Result<()> {
        self.pass(board).await?;
        for from in (board.index + 1..board.size).chain(0..board.index) {
            targets[from].copy_from(origins[from]);
        }
        self.pass(board).await
    }

    /// Each member scans one slice of all `sources`. With `inclusive` false, the first target is left alone.
    pub async fn scan_mapped(
        self,
        board: &Board,
        sources: &[Block],
        targets: &[Block],
        operator: &dyn Operator,
        inclusive: bool,
    ) -> Result<()> {
        let (longest, pieces) = own_pieces(board, sources[0].len, operator.element_size());
        let mut scratch = Scratch::new(2 * longest)?;
        self.pass(board).await?;
        for (offset, len) in pieces {
            let [total, before] = [0, longest].map(|start| scratch.block().part(start, len));
            total.copy_from(sources[0].part(offset, len));
            if inclusive {
                targets[0].part(offset, len).copy_from(total);
            }
            for (source, target) in sources.iter().zip(targets).skip(1) {
                // The target may be the source, which has to be read first.
                if !inclusive {
                    before.copy_from(total);
                }
                total.combine_with(source.part(offset, len), operator);
                target.part(offset, len).copy_from(if inclusive { total } else { before });
            }
        }
        self.pass(board).await
    }
}

/// This member's slice of `len` bytes: the length of its longest piece, and the offset and length of each.
fn own_pieces(
    board: &Board,
    len: usize,
    element: usize,
) -> (usize, impl Iterator<Item = (usize, usize)> + use<>) {
    // Slices end at whole cache lines where the elements allow.
    let per_member = (len / element).div_ceil(board.size).next_multiple_of(64) * element;
    let [start, end] = [board.index, board.index + 1].map(|index| len.min(index * per_member));
    let piece = (PIECE / element).max(1) * element;
    (piece, (start..end).step_by(piece).map(move |offset| (offset, piece.min(end - offset))))
}
