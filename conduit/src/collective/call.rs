//! A collective whose turn has come, and the means that it has of reaching the other members.

use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use super::algorithms;
use super::block::Block;
use super::board::Board;
use super::board_space::BoardSpace;
use super::members::{Groups, Members};
use super::post::{Circle, Post};
use super::seat::{Layout, Seat, Turn};
use super::waiting::InCollective;
use crate::error::Result;

const NO_ROOM: usize = usize::MAX;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(super) seat: &'a Seat,
    pub(super) layout: &'a Layout,
    turn: Turn,
}

impl Seat {
    /// The first step of every collective.
    #[inline(always)]
    pub async fn enter(&self, turn: Turn) -> Result<Call<'_>> {
        let layout = match self.layout.get() {
            Some(layout) => layout,
            None => Box::pin(self.find_layout(turn)).await?,
        };
        let call = Call { seat: self, layout, turn };
        // A barrier's turn may have ended before the barrier did.
        if let Some(board) = &layout.board {
            call.until_over(board, board.last_entered()).await;
        }
        Ok(call)
    }

    /// The leader of each group gives it a board, and tells the others where.
    async fn find_layout(&self, turn: Turn) -> Result<&Layout> {
        let groups = Groups::new(&self.members, &self.ranks().roster.places);
        let (group, index) = groups.find(self.index);
        let (members, boards) = (groups.members(group), &self.commons.boards);
        let mut offset = BoardSpace::WORLD;
        if members.len() == 1 && groups.count() > 1 {
            offset = NO_ROOM;
        } else if !matches!(self.members, Members::Strided(stride) if stride.size == self.ranks().count) {
            if index == 0 {
                offset = boards.lend(members.len()).unwrap_or(NO_ROOM);
            }
            // SAFETY: `offset` outlives the broadcast.
            let block = unsafe { Block::new((&raw mut offset).cast(), size_of::<usize>()) };
            let post = Post { seat: self, turn, circle: Circle::Group(members), index };
            algorithms::broadcast(&post, 0, block).await?;
        }
        let leader = self.members.rank(members[0] as usize);
        // SAFETY: the leader has lent it to this group, and a seat drops its layout before its commons.
        let board = (offset != NO_ROOM).then(|| unsafe { boards.open(leader, offset, index, members.len()) });
        let layout = Layout { board: board.transpose()?, groups };
        Ok(self.layout.get_or_init(|| layout))
    }
}

impl<'a> Call<'a> {
    /// The board, if all members are on it.
    #[inline]
    pub fn sole_board(self) -> Option<&'a Board> {
        self.layout.board.as_ref().filter(|board| board.size == self.seat.members.size())
    }

    /// A barrier of those on the board.
    #[inline(always)]
    pub(super) async fn pass(self, board: &Board) -> Result<()> {
        if let Some(barrier) = board.arrive(self.turn.signature)? {
            self.until_over(board, barrier).await;
        }
        Ok(())
    }

    #[inline(always)]
    async fn until_over(self, board: &Board, barrier: u64) {
        poll_fn(|_| {
            if board.is_over(barrier) {
                return Poll::Ready(());
            }
            if !self.seat.may_block.load(Relaxed) {
                return Poll::Pending;
            }
            let awaited = || InCollective::of(self.seat, self.turn);
            board.wait(self.seat.ranks(), awaited, barrier);
            Poll::Ready(())
        })
        .await;
    }

    fn post(self, circle: Circle<'a>, index: usize) -> Post<'a> {
        Post { seat: self.seat, turn: self.turn, circle, index }
    }

    pub(super) fn everyone(self) -> Post<'a> {
        self.post(Circle::Everyone, self.seat.index)
    }

    /// This member's group, and the place of the one who speaks for it: `root`, or else the first.
    pub(super) fn group(self, root: usize) -> (Post<'a>, usize) {
        let groups = &self.layout.groups;
        let [(group, index), (root_group, root_place)] = [self.seat.index, root].map(|one| groups.find(one));
        let leader = if group == root_group { root_place } else { 0 };
        (self.post(Circle::Group(groups.members(group)), index), leader)
    }

    /// Those who speak for the groups, if this member is one, and the place of `root` among them.
    pub(super) fn leaders(self, root: usize) -> Option<(Post<'a>, usize)> {
        let groups = &self.layout.groups;
        let [(group, index), (root_group, _)] = [self.seat.index, root].map(|one| groups.find(one));
        let leads = if group == root_group { self.seat.index == root } else { index == 0 };
        leads.then(|| (self.post(Circle::Leaders { groups, root, root_group }, group), root_group))
    }
}
