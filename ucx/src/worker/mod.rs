//! The public face: contexts, workers, endpoints and requests.

mod address;
mod context;
mod endpoint;
mod handle;
mod handlers;
mod progress_thread;
mod request;
mod shared;
mod transfer;
mod wait;

pub use context::Context;
pub use endpoint::Endpoint;
pub use handle::Worker;
pub use handlers::Message;
pub use request::Request;
pub use transfer::{Scope, Transfer};
