//! Ranks on other hosts.
//!
//! The launcher logs in to each host once, and runs a copy of itself there as its [`agent`]. Everything else,
//! from the program's arguments to the ranks' secrets, passes through that login's input and output. No host has
//! to call back, or to know its own name.

pub mod agent;
pub mod frame;
mod health;
pub mod input;
pub mod link;
pub mod shell;

use std::os::fd::AsFd;

use rustix::io::Errno;

pub const AGENT_OPTION: &str = "--culvert-agent";

/// Appends some of what can be read at once. False if the stream has ended, and had nothing more.
fn read_available(source: impl AsFd, bytes: &mut Vec<u8>) -> bool {
    bytes.reserve(64 << 10);
    matches!(
        rustix::io::read(source, rustix::buffer::spare_capacity(bytes)),
        Ok(1..) | Err(Errno::AGAIN | Errno::INTR)
    )
}
