//! Point-to-point communication in the style of UCX: tagged messages, active messages, streams, put, get
//! and atomics over shared memory and TCP.
//!
//! A [`Context`] owns the transports and the registered memory. A [`Worker`] sends and receives, and
//! reaches another worker through an [`Endpoint`]. Addresses and keys are bytes, which the program
//! carries from one process to another in any way it likes. A [`Listener`] needs no such way.
//!
//! | To | Start at |
//! |---|---|
//! | match messages with receives | [`Endpoint::send_tagged`], [`Worker::receive_tagged`] |
//! | run a handler at the peer | [`Endpoint::send`], [`Worker::set_handler`] |
//! | send a stream of bytes | [`Endpoint::send_stream`] |
//! | reach the peer's memory | [`Endpoint::put`], as below |
//! | use the memory of a GPU | [`Context::locate`] |
//! | have many operations under way | [`Operation`] |
//! | sleep in an event loop | [`WakeUp`] |
//!
//! ```
//! use ucx::{Config, Context};
//!
//! let mut config = Config::default();
//! config.set("UCX_NET_DEVICES", "lo")?;
//!
//! let target = Context::new(config.clone())?;
//! let target_worker = target.worker()?;
//! let region = target.allocate(4096)?;
//!
//! let origin = Context::new(config)?;
//! let endpoint = origin.worker()?.connect(target_worker.address())?;
//! let key = origin.unpack_key(region.key())?;
//!
//! // The target makes no call: its progress thread serves the put.
//! endpoint.put(&key, 16, b"hello")?;
//! endpoint.flush()?;
//!
//! let mut arrived = [0; 5];
//! region.read(16, &mut arrived)?;
//! assert_eq!(&arrived, b"hello");
//! # Ok::<(), ucx::Error>(())
//! ```
//!
//! # Ordering
//!
//! - A put or a posted atomic is *locally complete* when its source may be reused, and *remotely
//!   complete* when a later flush has finished. A get or a fetching atomic is complete when its result
//!   has arrived.
//! - Operations are unordered unless [`Worker::fence`] stands between them.
//! - An aligned put or get of 1, 2, 4 or 8 bytes is one store or load at the target.
//! - Atomics on a word are atomic with each other and with the owner's own atomic instructions.
//! - On one endpoint, requests are handled in the order they were sent, and so are replies; tagged messages
//!   are matched in that order. Messages of different kinds may overtake each other.
//! - A flush does not wait for messages. [`Endpoint::close`] does.

// Each module imports only those listed before it.
mod error;

mod sys;

mod record;

mod config;

mod logging;

mod gpu;

mod memory;

mod transport;

mod protocol;

mod worker;

#[cfg(test)]
mod conformance;

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

pub use config::Config;
pub use error::{Error, Result};
pub use gpu::MemoryKind;
pub use memory::{Atomic, Buffer, Pack, Region, RemoteKey, Sink, Source, Unpack, Word};
pub use protocol::choice::Hint;
pub use protocol::{MAX_HEADER, Received};
pub use worker::{
    Client, Context, Draft, Endpoint, Listener, Message, Operation, Parcel, Pending, Request, Scope, Sealed,
    ThreadMode, Transfer, WakeUp, Worker,
};

/// Shared with Culvert's other crates. Not part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::config::file::decode as decode_text;
    pub use crate::config::location::{config_files, library_path};
    pub use crate::config::table::{Table, Value, Variable};
    pub use crate::config::{
        AnySize, Count, Flag, is_ignored_name, is_transport_name, take_warnings, transport_name_covers,
    };
    pub use crate::logging::{enabled as is_logged, write as log};
    pub use crate::memory::{Compose, Direction, Run, copy, copy_pieces};
    pub use crate::sys::biased_lock::{BiasedLock, Guard, enable_bias};
    pub use crate::sys::cgroup::Quota;
    pub use crate::sys::cpu::Machine;
    pub use crate::sys::descriptors::{receive as receive_descriptors, send_patiently as send_descriptors};
    pub use crate::sys::fork::{Birthplace, Uninheritable, withhold, withhold_object};
    pub use crate::sys::host::Beacon;
    pub use crate::sys::memory_limits;
    pub use crate::sys::poller::Bell;
    pub use crate::sys::shared_file::create as create_shared_file;
    pub use crate::sys::standard_streams::reserve as reserve_standard_streams;
    pub use crate::sys::thread::{NoSignals, spawn as spawn_service_thread};
    pub use crate::sys::yielding::{make_way, yields_are_quick};
    pub use crate::transport::doorway::Dialler;
    pub use crate::transport::liveness::Liveness;
    pub use crate::transport::meeting::{Convener, attend};
    pub use crate::transport::transit;
    pub use crate::worker::{Pacer, Runs, hold, inquiry, inspect, is_handling, network_only, worker_number};
}
