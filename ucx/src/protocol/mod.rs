//! Messages, streams, put, get, atomics, fence and flush, on top of any transport.
//!
//! Nothing here waits, takes the worker's lock or runs a handler.

pub mod choice;
mod credit;
mod engine;
mod exchange;
pub mod frame;
mod lane;
mod ledger;
mod mailbox;
mod packing;
mod peer;
mod peers;
mod ports;
mod rails;
mod receive;
mod requests;
mod slots;
mod stream;
mod tag_queue;
mod tags;

pub use credit::Class;
#[cfg(test)]
pub use credit::TAGGED_OVERHEAD;
pub use engine::{Destination, Engine, Polled, Started};
pub use lane::Extent;
pub use mailbox::{Batch, Enclosure, Hand, Handed, Letter, Letters};
pub use packing::{Bundle, Packing};
pub use peer::{Attempt, GpuAccess, Service};
pub use requests::{Begun, Received, RequestId};
pub use tag_queue::{NodeId, Pattern};

/// The longest header of an active message, in bytes.
pub const MAX_HEADER: usize = 256;
/// The longest payload of an active message that is parked among others instead of in memory of its own.
pub const MAX_PARKED: usize = 64 << 10;

/// A connection's slot in its worker's table.
pub type PeerId = usize;
#[cfg(test)]
pub use tags::SMALL;
