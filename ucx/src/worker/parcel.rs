//! Messages that have been picked out and wait for a buffer.

use std::borrow::Cow;
use std::fmt;

use zerocopy::FromZeros;

use super::handle::Worker;
use super::operation::{Operation, Plan};
use crate::error::{Error, Result};
use crate::memory::Sink;
use crate::protocol::{NodeId, Received};

/// A message that only its holder can receive: a tagged one from [`Worker::claim`], or the payload of an
/// active one from [`Message::take_payload`](crate::Message::take_payload). Dropping it drops the message.
pub struct Parcel {
    worker: Worker,
    /// Gone once it is being received.
    arrival: Option<NodeId>,
    received: Received,
}

impl Parcel {
    pub(super) fn new(worker: &Worker, arrival: NodeId, received: Received) -> Self {
        Self { worker: worker.clone(), arrival: Some(arrival), received }
    }

    pub(super) fn into_arrival(mut self) -> NodeId {
        self.arrival.take().expect("it is taken only here")
    }

    /// The message's tag. Zero for an active message.
    pub fn tag(&self) -> u64 {
        self.received.tag
    }

    /// The message's length in bytes.
    pub fn size(&self) -> usize {
        self.received.len
    }

    /// Receives the message.
    pub fn receive<'buffer>(self, into: impl Into<Sink<'buffer>>) -> Operation<'static, 'buffer, Received> {
        Operation::new(Cow::Owned(self.worker.clone()), Plan::Parcel(self, into.into()), |received| received)
    }

    /// Waits for the message, in a vector of its own.
    pub fn into_vec(self) -> Result<Vec<u8>> {
        let mut bytes = u8::new_vec_zeroed(self.size()).map_err(|_| no_memory(self.size()))?;
        self.receive(&mut bytes).wait()?;
        Ok(bytes)
    }
}

pub(super) fn no_memory(len: usize) -> Error {
    Error::System(format!("there is no memory for a message of {len} bytes"))
}

impl Drop for Parcel {
    fn drop(&mut self) {
        if let Some(arrival) = self.arrival {
            self.worker.shared().release(|engine| engine.discard(arrival));
        }
    }
}

impl fmt::Debug for Parcel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Parcel(tag {:#x}, {} bytes)", self.tag(), self.size())
    }
}
