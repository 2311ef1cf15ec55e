//! What the links of one interface share: buffers, the receive queue and the completion queue.

use std::sync::Arc;

use super::packets::{self, MOST_PARTS};
use crate::error::{Attempting, Result};
use crate::transport::verbs::abi::IBV_QPT_RC;
use crate::transport::verbs::objects::{Buffers, Completions, QueuePair, Shape, SharedQueue};
use crate::transport::verbs::port::Port;

/// The size of every buffer, and so the longest frame.
pub const MAX_FRAME: usize = (8 << 10) + 64;

pub struct Queues {
    shared: SharedQueue,
    pub completions: Completions,
    pub receives: Buffers,
    /// Every send request takes one, which bounds the completions too.
    pub sends: Buffers,
    pub free: Vec<u32>,
    /// The most requests of one link.
    pub depth: usize,
    /// The most requests on a queue pair that one of those becomes.
    pub parts: usize,
    /// The most completions that can be waiting.
    pub capacity: usize,
    pub port: Arc<Port>,
}

impl Queues {
    pub fn new(port: &Arc<Port>) -> Result<Self> {
        let (device, limits) = (&port.device, &port.device.limits);
        let receives = port.config.rc_receives.0.min(limits.max_srq_wr.min(limits.max_cqe / 2) as usize);
        let parts = if device.is_soft_roce() { MOST_PARTS } else { 1 };
        let sends = port.config.rc_sends.0.min(limits.max_cqe as usize / 4 / parts);
        // A queue pair that is destroyed may leave completions behind while its buffers are reused.
        let capacity = receives + 2 * sends * parts;
        let queues = Self {
            receives: Buffers::new(device, receives, MAX_FRAME)?,
            sends: Buffers::new(device, sends, MAX_FRAME)?,
            shared: SharedQueue::new(device, receives)?,
            completions: Completions::new(device, capacity)?,
            free: (0..sends as u32).rev().collect(),
            depth: (sends / 2).min(limits.max_qp_wr as usize / parts),
            parts,
            capacity,
            port: port.clone(),
        };
        queues.await_frames(0..receives).attempting(format_args!("post receives on {port}"))?;
        Ok(queues)
    }

    /// How many of the longest frames fit in the receive buffers, if the peers' ports are like this one.
    pub fn room_for_frames(&self) -> usize {
        let part = if self.parts > 1 { packets::len_for(self.port.location.mtu.into()) } else { MAX_FRAME };
        self.receives.count / MAX_FRAME.div_ceil(part)
    }

    pub fn await_frames(&self, indices: impl Iterator<Item = usize>) -> std::io::Result<()> {
        // SAFETY: the queue is dropped before the buffers, and each is read only after it has completed.
        unsafe {
            self.shared.receive(indices.map(|index| (index as u64, self.receives.piece(index, MAX_FRAME))))
        }
    }

    /// A queue pair that takes so many send requests.
    pub fn pair(&self, sends: usize) -> Result<QueuePair> {
        let (completions, shared) = (&self.completions, Some(&self.shared));
        QueuePair::new(Shape { kind: IBV_QPT_RC, completions, shared, sends, receives: 0 })
    }
}
