//! Small reductions that find their team's board free. They skip the steps of an `async` collective, which would take
//! longer than the cache lines do to cross.

use std::sync::Arc;

use super::block::Block;
use super::board::{Board, SMALL, WORD};
use super::operator::Operator;
use super::seat::{Seat, Turn};
use super::waiting::InCollective;
use crate::error::Result;
use crate::event::Event;

/// A reduction to all that can use the board now.
#[derive(Clone, Copy)]
pub struct AtOnce<'a> {
    seat: &'a Arc<Seat>,
    board: &'a Board,
    turn: Turn,
}

impl<'a> AtOnce<'a> {
    #[inline(always)]
    pub fn new(seat: &'a Arc<Seat>, turn: Turn) -> Option<Self> {
        let board = (turn.signature.len <= SMALL).then(|| seat.free_board(turn))??;
        Some(Self { seat, board, turn })
    }

    /// Returns the barrier to wait for, unless all have arrived.
    #[inline(always)]
    fn contribute(self, source: Block) -> Result<Option<u64>> {
        match source.len {
            // With the length known, the loops and the copies fold.
            WORD => self.board.write_note(source.part(0, WORD)),
            _ => self.board.write_note(source),
        }
        self.board.arrive(self.turn.signature).inspect_err(|_| self.seat.end(self.turn))
    }

    #[inline(always)]
    fn finish(self, target: Block, operator: &impl Operator) {
        combine(self.board, target, operator);
        self.seat.end(self.turn);
    }

    #[inline(always)]
    pub fn reduce(self, source: Block, target: Block, operator: &impl Operator) -> Result<()> {
        if let Some(barrier) = self.contribute(source)? {
            self.board.wait(self.seat.ranks(), || InCollective::of(self.seat, self.turn), barrier);
        }
        self.finish(target, operator);
        Ok(())
    }

    #[inline(always)]
    pub fn start_reduce(
        self,
        source: Block,
        target: Block,
        operator: impl Operator + 'static,
    ) -> Result<Event> {
        if self.contribute(source)?.is_none() {
            self.finish(target, &operator);
            return Ok(Event::COMPLETE);
        }
        Ok(self.seat.leave(self.turn, move |board| combine(board, target, &operator)))
    }
}

#[inline(always)]
fn combine(board: &Board, target: Block, operator: &impl Operator) {
    match target.len {
        WORD => board.combine_notes(board.size, target.part(0, WORD), operator),
        _ => board.combine_notes(board.size, target, operator),
    }
}
