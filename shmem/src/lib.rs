//! OpenSHMEM: a thin layer that turns symmetric addresses into [`conduit`] calls.
//!
//! Programs use it from C, through `shmem.h` and `libshmem`. There is no stable Rust interface.

// Each module imports only those listed before it.
mod settings;

mod allocator;

mod statics;

mod runtime;

mod heap;

mod rma;

mod atomic;

mod wait;

mod lock;

mod collective;

/// What the C library is made of. Not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::collective::ActiveSet;
    pub use crate::rma::{Completion, Strides};
    pub use crate::runtime::{InlineState, Runtime};
    pub use crate::statics::prepare_for_forks;
    pub use crate::wait::Comparison;
}
