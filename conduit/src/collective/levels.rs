//! Collectives of any team, on any memory: within each group of neighbours, and between one member of each.
//!
//! The stages that send messages are boxed, so that a collective which needs only a board stays small. So are
//! the rarer ones among them, since a future is copied whole when it starts.

use std::sync::atomic::Ordering::Relaxed;

use super::algorithms::{self, Mesh};
use super::block::{Block, Scratch};
use super::board::{Board, SMALL};
use super::call::Call;
use super::operator::{Elementwise, Operator};
use super::{bandwidth, choice, doubling};
use crate::barrier_kind::BarrierKind;
use crate::error::Result;

/// The root of a broadcast, the leaves of a reduction and the first member of a scan wait for nobody. A barrier
/// after this many bounds what they can pile up.
const MAX_AHEAD: u32 = 32;
/// The first member leads the first group, so this root leaves every group to its leader.
const NO_ROOT: usize = 0;

impl<'a> Call<'a> {
    /// The board of the whole team, if its notes hold that much.
    #[inline]
    fn sole_board_for(self, len: usize) -> Option<&'a Board> {
        self.sole_board().filter(|_| len <= SMALL)
    }

    pub async fn barrier(self) -> Result<()> {
        self.barrier_with(Block::EMPTY, &Elementwise::commutative(u8::max)).await
    }

    /// A barrier that merges everybody's small `data`. Merging an operand twice must change nothing.
    #[inline]
    pub async fn barrier_with(self, data: Block, merge: &impl Operator) -> Result<()> {
        match self.sole_board().filter(|_| self.seat.ranks().roster.barrier.uses_board()) {
            Some(board) => self.reduce_notes(board, data, Some(data), merge).await,
            None => Box::pin(self.barrier_by_messages(data, merge)).await,
        }
    }

    async fn barrier_by_messages(self, data: Block, merge: &dyn Operator) -> Result<()> {
        self.seat.ahead.store(0, Relaxed);
        match self.seat.ranks().roster.barrier {
            BarrierKind::Central => {
                Box::pin(algorithms::central_barrier(&self.everyone(), data, merge)).await
            }
            BarrierKind::TwoLevels | BarrierKind::BoardOnly if self.has_neighbours() => {
                Box::pin(self.barrier_by_groups(data, merge)).await
            }
            _ => algorithms::barrier(&self.everyone(), data, merge).await,
        }
    }

    async fn barrier_by_groups(self, data: Block, merge: &dyn Operator) -> Result<()> {
        self.reduce_in_group(NO_ROOT, data, data, merge).await?;
        if let Some((leaders, _)) = self.leaders(NO_ROOT) {
            algorithms::barrier(&leaders, data, merge).await?;
        }
        self.broadcast_in_group(NO_ROOT, data).await
    }

    /// Whether some group has more than one member.
    fn has_neighbours(self) -> bool {
        self.layout.groups.count() < self.seat.members.size()
    }

    /// `data` is the source at the root, and the target elsewhere.
    #[inline(always)]
    pub async fn broadcast(self, root: usize, data: Block) -> Result<()> {
        match self.sole_board_for(data.len) {
            Some(board) => self.broadcast_note(board, root, data).await,
            None => Box::pin(self.broadcast_by_messages(root, data)).await,
        }
    }

    async fn broadcast_by_messages(self, root: usize, data: Block) -> Result<()> {
        self.compare_calls_if(data.len > SMALL).await?;
        self.spread(root, data).await?;
        self.limit_lead().await
    }

    #[inline(always)]
    pub async fn reduce_to_all(self, source: Block, target: Block, operator: &impl Operator) -> Result<()> {
        match self.sole_board_for(source.len) {
            Some(board) => self.reduce_notes(board, source, Some(target), operator).await,
            None => Box::pin(self.reduce_to_all_by_messages(source, target, operator)).await,
        }
    }

    async fn reduce_to_all_by_messages(
        self,
        source: Block,
        target: Block,
        operator: &dyn Operator,
    ) -> Result<()> {
        self.compare_calls_if(source.len > SMALL).await?;
        match self.reduces_by_groups(operator) {
            true => Box::pin(self.reduce_to_all_by_groups(source, target, operator)).await,
            false => reduce_all(&self.everyone(), source, target, operator).await,
        }
    }

    async fn reduce_to_all_by_groups(
        self,
        source: Block,
        target: Block,
        operator: &dyn Operator,
    ) -> Result<()> {
        self.reduce_in_group(NO_ROOT, source, target, operator).await?;
        if let Some((leaders, _)) = self.leaders(NO_ROOT) {
            reduce_all(&leaders, target, target, operator).await?;
        }
        self.broadcast_in_group(NO_ROOT, target).await
    }

    /// Only the root has a `target`.
    pub async fn reduce_to_one(
        self,
        root: usize,
        source: Block,
        target: Option<Block>,
        operator: &impl Operator,
    ) -> Result<()> {
        match self.sole_board_for(source.len) {
            Some(board) => self.reduce_notes(board, source, target, operator).await,
            None => Box::pin(self.reduce_to_one_by_messages(root, source, target, operator)).await,
        }
    }

    async fn reduce_to_one_by_messages(
        self,
        root: usize,
        source: Block,
        target: Option<Block>,
        operator: &dyn Operator,
    ) -> Result<()> {
        self.compare_calls_if(source.len > SMALL).await?;
        let mut scratch = Scratch::new(if target.is_some() { 0 } else { source.len })?;
        let work = target.unwrap_or(scratch.block());
        if self.reduces_by_groups(operator) {
            self.reduce_in_group(root, source, work, operator).await?;
            if let Some((leaders, root)) = self.leaders(root) {
                algorithms::reduce(&leaders, root, work, work, operator).await?;
            }
        } else {
            algorithms::reduce(&self.everyone(), root, source, work, operator).await?;
        }
        self.limit_lead().await
    }

    pub async fn all_to_all(self, source: Block, target: Block) -> Result<()> {
        self.compare_calls_if(true).await?;
        match choice::exchanges_by_relay(self.seat.members.size(), source.len) {
            true => doubling::all_to_all(&self.everyone(), source, target).await,
            false => algorithms::all_to_all(&self.everyone(), source, target).await,
        }
    }

    /// `data` is the source and the target. With `inclusive` false, the first member's target is left alone.
    pub async fn scan(self, data: (Block, Block), operator: &dyn Operator, inclusive: bool) -> Result<()> {
        let (len, everyone) = (data.0.len, self.everyone());
        if let Some(board) = self.sole_board_for(len) {
            let members = board.index + usize::from(inclusive);
            return self
                .combine_notes(board, data.0, (members > 0).then_some(data.1), members, operator)
                .await;
        }
        self.compare_calls_if(true).await?;
        match choice::chain_piece(everyone.size(), len, operator.element_size()) {
            Some(piece) => bandwidth::scan(&everyone, data, operator, inclusive, piece).await?,
            None => doubling::scan(&everyone, data, operator, inclusive).await?,
        }
        self.limit_lead().await
    }

    /// Fills each member's entry of `targets` with that member's `source`.
    pub async fn all_gather(self, source: Block, targets: &[Block]) -> Result<()> {
        let longest = targets.iter().map(|target| target.len).max().unwrap_or(0);
        if let Some(board) = self.sole_board_for(longest) {
            board.write_note(source);
            self.pass(board).await?;
            for (member, target) in targets.iter().enumerate() {
                board.copy_note(member, *target);
            }
            return Ok(());
        }
        self.compare_calls_if(true).await?;
        if choice::gathers_by_ring(targets.len(), targets.iter().map(|target| target.len).sum()) {
            targets[self.seat.index].copy_from(source);
            return bandwidth::all_gather(&self.everyone(), targets).await;
        }
        // The pieces lie group after group, so that each message of the gathering is one range.
        let (groups, mut offsets) = (&self.layout.groups, vec![0]);
        for (position, &member) in groups.order.iter().enumerate() {
            offsets.push(offsets[position] + targets[member as usize].len);
        }
        let mut scratch = Scratch::new(offsets[targets.len()])?;
        let (whole, (group, place)) = (scratch.block(), groups.find(self.seat.index));
        let in_group = &offsets[groups.starts[group]..=groups.starts[group + 1]];
        whole.part(in_group[place], source.len).copy_from(source);
        algorithms::gather(&self.group(NO_ROOT).0, whole, in_group).await?;
        if let Some((leaders, _)) = self.leaders(NO_ROOT) {
            let of_groups = Vec::from_iter(groups.starts.iter().map(|&start| offsets[start]));
            algorithms::gather(&leaders, whole, &of_groups).await?;
        }
        self.spread(NO_ROOT, whole).await?;
        for (&member, &offset) in groups.order.iter().zip(&offsets) {
            let target = targets[member as usize];
            target.copy_from(whole.part(offset, target.len));
        }
        Ok(())
    }

    /// Before messages between neighbours. One that passed a smaller size would wait on the board for ever.
    async fn compare_calls_if(self, leaves_board: bool) -> Result<()> {
        match &self.layout.board {
            Some(board) if leaves_board => self.pass(board).await,
            _ => Ok(()),
        }
    }

    async fn limit_lead(self) -> Result<()> {
        let ahead = self.seat.ahead.load(Relaxed) + u32::from(self.sole_board().is_none());
        self.seat.ahead.store(ahead, Relaxed);
        if ahead < MAX_AHEAD { Ok(()) } else { self.barrier().await }
    }

    /// Whether there are two levels, and going by them keeps what order the operator needs.
    fn reduces_by_groups(self, operator: &dyn Operator) -> bool {
        let groups = &self.layout.groups;
        (2..self.seat.members.size()).contains(&groups.count())
            && (groups.are_runs || operator.is_commutative())
    }

    /// Leaves the group's total in the `work` of the one who speaks for it.
    async fn reduce_in_group(
        self,
        root: usize,
        source: Block,
        work: Block,
        operator: &dyn Operator,
    ) -> Result<()> {
        let (group, leader) = self.group(root);
        match &self.layout.board {
            Some(board) if source.len <= SMALL => {
                self.reduce_notes(board, source, (group.index() == leader).then_some(work), operator).await
            }
            _ => algorithms::reduce(&group, leader, source, work, operator).await,
        }
    }

    async fn broadcast_in_group(self, root: usize, data: Block) -> Result<()> {
        let (group, leader) = self.group(root);
        match &self.layout.board {
            Some(board) if data.len <= SMALL => self.broadcast_note(board, leader, data).await,
            _ => algorithms::broadcast(&group, leader, data).await,
        }
    }

    async fn spread(self, root: usize, data: Block) -> Result<()> {
        if let Some((leaders, root)) = self.leaders(root) {
            broadcast(&leaders, root, data).await?;
        }
        self.broadcast_in_group(root, data).await
    }
}

async fn broadcast(mesh: &impl Mesh, root: usize, data: Block) -> Result<()> {
    match choice::chain_piece(mesh.size(), data.len, 1) {
        Some(piece) => bandwidth::broadcast(mesh, root, data, piece).await,
        None => algorithms::broadcast(mesh, root, data).await,
    }
}

async fn reduce_all(mesh: &impl Mesh, source: Block, target: Block, operator: &dyn Operator) -> Result<()> {
    match choice::reduces_by_halving(mesh.size(), source.len) {
        true => Box::pin(bandwidth::reduce_all(mesh, source, target, operator)).await,
        false => algorithms::reduce_all(mesh, source, target, operator).await,
    }
}
