//! The collectives that move data, and return an event.

use super::{Team, check_apart, total_len};
use crate::collective::{AtOnce, Block, Kind, Operator, Signature};
use crate::error::Result;
use crate::event::Event;

impl Team {
    /// Starts to copy `len` bytes from the `source` of the member `root` to the `target` of every member, the root
    /// too. There the two may be the same; elsewhere `source` is ignored.
    ///
    /// # Safety
    /// Until the event is complete, the buffers must be valid for `len` bytes, and nothing else may write them
    /// or read the target.
    pub unsafe fn start_broadcast(
        &self,
        root: u32,
        source: *const u8,
        target: *mut u8,
        len: usize,
    ) -> Result<Event> {
        let signature = Signature { kind: Kind::Broadcast, root, len: total_len(len, 1)? };
        let root = self.check_member("root", root)?;
        // SAFETY: the caller's promise.
        let [source, target] = [source, target].map(|start| unsafe { Block::new(start, len) });
        if self.seat.index == root {
            check_apart(source, target)?;
            target.copy_from(source);
        }
        let (turn, seat) = (self.seat.take_turn(signature)?, self.seat.clone());
        self.seat.start(turn, async move { seat.enter(turn).await?.broadcast(root, target).await })
    }

    /// Starts to combine `count` elements of every member's `source` into the `target` of the member `root`.
    /// There the two may be the same; elsewhere `target` is ignored.
    ///
    /// # Safety
    /// Until the event is complete, the buffers must be valid for `count` elements, and nothing else may write
    /// them or read the target. `operator` must be sound for such arrays.
    pub unsafe fn start_reduce(
        &self,
        root: u32,
        source: *const u8,
        target: *mut u8,
        count: usize,
        operator: impl Operator + 'static,
    ) -> Result<Event> {
        let len = total_len(count, operator.element_size())?;
        let signature = Signature { kind: Kind::ReduceToOne, root, len };
        let root = self.check_member("root", root)?;
        // SAFETY: the caller's promise.
        let [source, target] = [source, target].map(|start| unsafe { Block::new(start, len) });
        let target = (self.seat.index == root).then_some(target);
        target.map_or(Ok(()), |target| check_apart(source, target))?;
        let (turn, seat) = (self.seat.take_turn(signature)?, self.seat.clone());
        let steps =
            async move { seat.enter(turn).await?.reduce_to_one(root, source, target, &operator).await };
        self.seat.start(turn, steps)
    }

    /// Like [`start_reduce`](Self::start_reduce), but every member gets the result, with the same bits.
    ///
    /// # Safety
    /// As for `start_reduce`.
    pub unsafe fn start_reduce_all(
        &self,
        source: *const u8,
        target: *mut u8,
        count: usize,
        operator: impl Operator + 'static,
    ) -> Result<Event> {
        let len = total_len(count, operator.element_size())?;
        // SAFETY: the caller's promise.
        let [source, target] = [source, target].map(|start| unsafe { Block::new(start, len) });
        check_apart(source, target)?;
        let turn = self.seat.take_turn(Signature::rootless(Kind::ReduceToAll, len))?;
        if let Some(at_once) = AtOnce::new(&self.seat, turn) {
            return at_once.start_reduce(source, target, operator);
        }
        let seat = self.seat.clone();
        let steps = async move { seat.enter(turn).await?.reduce_to_all(source, target, &operator).await };
        self.seat.start(turn, steps)
    }
}
