//! Collectives whose data fits in the notes of a board.

use super::block::Block;
use super::board::Board;
use super::call::Call;
use super::operator::Operator;
use crate::error::Result;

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
}
