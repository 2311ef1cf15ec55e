//! What the crate needs from Linux.

pub mod biased_lock;
pub mod cgroup;
pub mod cpu;
pub mod descriptors;
pub mod fork;
pub mod host;
pub mod library;
pub mod memory_limits;
pub mod numa;
pub mod poller;
pub mod process;
mod sanitizer;
pub mod shared_file;
pub mod spinning;
pub mod standard_streams;
pub mod thread;
pub mod yielding;

use zerocopy::{FromBytes, IntoBytes};

/// A value that nobody can guess.
pub fn random<T: FromBytes + IntoBytes>() -> T {
    let mut value = T::new_zeroed();
    getrandom::fill(value.as_mut_bytes()).expect("the kernel supplies random bytes");
    value
}
