//! Memory that peers may read and write: regions, their keys, and the accesses to them.

mod access;
mod atomic;
mod bytes;
mod key;
mod lender;
mod region;
mod table;

pub use access::{Access, Action};
pub use atomic::{Atomic, Operator, RawAtomic, Word};
pub use bytes::{RawBytes, copy};
pub use key::{ContextId, RemoteKey};
pub use region::{Backing, Region, Registration, Registry};
pub use table::{MemoryKind, RegionId, RegionTable, Regions, Span};
