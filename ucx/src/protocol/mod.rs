//! Active messages, put, get, atomics, fence and flush, on top of any transport.
//!
//! Nothing here waits, takes the worker's lock or runs a handler.

mod credit;
mod engine;
mod frame;
mod lane;
mod mailbox;
mod peer;
mod peers;
mod ports;
mod receive;
mod requests;
mod select;

pub use credit::Class;
pub use engine::{Engine, Started};
pub use lane::Extent;
pub use mailbox::{Batch, Letter};
pub use requests::RequestId;

/// The longest header of an active message, in bytes.
pub const MAX_HEADER: usize = 256;
/// The longest payload of an active message, in bytes.
pub const MAX_PAYLOAD: usize = 64 << 10;

/// A peer's slot in its worker's table.
pub type PeerId = usize;
