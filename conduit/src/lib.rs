//! A job of ranks that read and write each other's memory, with the semantics of GASNet-EX.
//!
//! Every process [joins](Job::join) the job and [attaches](Job::attach) segments. Ranks on one host are
//! *neighbours*: they map each other's segments, so that a put is a store. Everything else goes through
//! [`ucx`]. A program that no launcher started is a job of one.
//!
//! ```
//! use conduit::{Atomic, Job};
//!
//! let job = Job::join()?;
//! let counter = job.attach(8)?;
//! counter.at(0)?.post(0, Atomic::Add(1u64))?;
//! job.quiet()?;
//! job.world().barrier()?;
//! assert_eq!(counter.at(0)?.fetch(0, Atomic::<u64>::Load)?, u64::from(job.size()));
//! job.finalize()?;
//! # Ok::<(), conduit::Error>(())
//! ```

// Each module imports only those listed before it.
mod error;

mod bootstrap;

#[doc(hidden)]
pub mod launch;

mod limits;

mod barrier_kind;

mod survey;

mod roster;

mod stall;

mod background;

// These three refer to each other.
mod event;
mod implicit;
mod placement;
mod ranks;

mod window;

mod vis;

mod channel;

mod segment;

mod memory;

mod directory;

mod am;

mod collective;

mod team;

mod endpoint;

mod job;

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

pub use am::{Category, MAX_ARGUMENTS, MAX_LONG, Message, Token};
#[doc(hidden)]
pub use bootstrap::{end_job_on_panic, gasnet, settings};
pub use bootstrap::{exit_job, fail};
#[doc(hidden)]
pub use channel::Channel;
pub use collective::{Elementwise, Operator, Reduction};
pub use directory::{Location, MAX_ENDPOINTS};
pub use endpoint::Endpoint;
pub use error::{Error, Result};
pub use event::Event;
pub use job::Job;
pub use memory::Memory;
pub use roster::Place;
pub use segment::Segment;
#[doc(hidden)]
pub use team::Agreement;
pub use team::{BarrierName, Buffer, NamedBarrier, Spacing, Team};
pub use ucx::{Atomic, Draft, MemoryKind, Sealed, Word};
pub use vis::Dimension;
pub use window::Window;

/// A process's number in its job, from 0.
pub type Rank = u32;
