//! The UCP C API over the `ucx` crate: its handles, requests, callbacks and parameter structures.
//!
//! Every export has the contract that `ucp/api/ucp.h` gives it, and "the caller's promise" refers to that.
//!
//! A client's function is never called under a worker's lock, and never by the progress thread.

#[macro_use]
mod status;
#[macro_use]
mod abi;

mod active;
mod atomic;
mod config;
mod context;
mod datatype;
mod endpoint;
mod key;
mod launch;
mod lent;
mod listener;
mod memory;
mod pool;
mod progress;
mod report;
mod request;
mod rma;
mod socket_address;
mod stream;
mod tag;
mod wake_up;
mod worker;
