//! OpenSHMEM 1.6: processing elements (PEs) that read and write each other's memory.
//!
//! C and C++ programs use it through `shmem.h`. This crate is the same library with a safe interface. Start a
//! program with `oshrun -n 4 PROGRAM`; one that no launcher started is a job of one PE.
//!
//! ```
//! use shmem::Atomic;
//!
//! shmem::run(|shmem| {
//!     let visitors = shmem.array::<u64>(1)?;
//!     visitors.at(0)?.post(0, Atomic::Add(1))?;
//!     shmem.barrier()?;
//!     assert_eq!(visitors.at(0)?.read(0)?, u64::from(shmem.pes()));
//!     Ok::<(), shmem::Error>(())
//! })?;
//! # Ok::<(), shmem::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | allocate symmetric memory | [`Shmem::array`] |
//! | put, get, and apply atomics | [`Array::at`], [`Remote`] |
//! | overlap transfers with other work | [`scope`] |
//! | wait for another PE | [`Array::wait_until`], [`Remote::put_signal`], [`Lock`] |
//! | call collectives | [`Shmem::world`], [`Team`] |
//! | keep threads or streams of operations apart | [`Context`] |
//!
//! Other PEs may write an [`Array`] at any time, so it lends no references and its elements are plain data.
//! Accesses that race give a mixture of their bytes, except that one aligned element of up to 8 bytes moves whole.

// Each module imports only those listed before it.
mod settings;

mod call;

mod allocator;

mod statics;

mod team;

mod context;

mod runtime;

mod heap;

mod rma;

mod atomic;

mod handles;

mod wait;

mod lock;

mod collective;

mod safe;

pub use conduit::{Atomic, Error, Result, Word};
pub use safe::{
    Array, Context, Element, Lock, LockGuard, Part, Pe, Remote, Scope, Shmem, Signal, Team, exit, run, scope,
};

/// What the C library is made of. Not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::atomic::Signal;
    pub use crate::call::Call;
    pub use crate::collective::{Among, Arrays, Extent, not_negative};
    pub use crate::context::{ContextState, Slot, TABLE as CONTEXTS};
    pub use crate::handles::{NewTeam, Triplet, result};
    pub use crate::rma::{Completion, Peer, Strides};
    pub use crate::runtime::{InlineState, Runtime, Symmetric, check_thread_level};
    pub use crate::statics::prepare_for_forks;
    pub use crate::team::TeamConfig;
    pub use crate::wait::{Comparison, WaitSet};
    pub use ucx::internal::copy;
}
