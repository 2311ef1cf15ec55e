//! The shared memory that boards are cut from. Each lies with the leader of its group.

use std::sync::{Arc, Mutex, PoisonError};

use super::board::Board;
use crate::Rank;
use crate::error::Result;
use crate::ranks::Ranks;
use crate::segment::Segment;

/// Each rank has this much for the groups that it leads, besides the world's. Further groups use messages.
const SPACE: usize = 1 << 20;

pub struct BoardSpace {
    pub segment: Segment,
    /// Sorted by offset.
    loans: Mutex<Vec<Loan>>,
    /// How many ranks this host has, if it is crowded.
    crowd: Option<usize>,
}

struct Loan {
    offset: usize,
    members: usize,
}

impl BoardSpace {
    /// The world's board comes first, so that its members need not be told where it is.
    pub const WORLD: usize = 0;

    /// Collective.
    pub fn new(ranks: &Arc<Ranks>) -> Result<Self> {
        let members = ranks.roster.neighbours.len();
        let segment = Segment::allocate(ranks, Board::bytes_for(members) + SPACE)?;
        let crowd = ranks.roster.crowded.then_some(ranks.roster.on_this_host.len());
        Ok(Self { segment, loans: Mutex::new(vec![Loan { offset: Self::WORLD, members }]), crowd })
    }

    /// The offset of a cleared board, if there is room. It comes back by itself when all members have left it,
    /// so dropping a team takes no communication.
    pub fn lend(&self, members: usize) -> Option<usize> {
        let mut loans = self.loans.lock().unwrap_or_else(PoisonError::into_inner);
        let (start, len) = (self.segment.as_ptr(), Board::bytes_for(members));
        // SAFETY: every loan lies within the segment.
        loans.retain(|loan| !unsafe { Board::is_deserted(start.add(loan.offset), loan.members) });
        let (mut position, mut offset) = (0, 0);
        while let Some(next) = loans.get(position).filter(|next| next.offset - offset < len) {
            (position, offset) = (position + 1, next.offset + Board::bytes_for(next.members));
        }
        if self.segment.size() - offset < len {
            return None;
        }
        // SAFETY: the range is within the segment, and nobody uses it any more.
        unsafe { start.add(offset).write_bytes(0, len) };
        loans.insert(position, Loan { offset, members });
        Some(offset)
    }

    /// # Safety
    /// The offset must be that of a board which `leader` has lent to `size` members, of which this is the one
    /// with this `index`. The board must be dropped before `self`.
    pub unsafe fn open(&self, leader: Rank, offset: usize, index: usize, size: usize) -> Result<Board> {
        let start = self.segment.at(leader)?.locate(offset, Board::bytes_for(size))?;
        let is_crowd = self.crowd == Some(size);
        // SAFETY: the caller's promise.
        Ok(unsafe { Board::new(start.expect("a neighbour's segment can be mapped"), index, size, is_crowd) })
    }
}
