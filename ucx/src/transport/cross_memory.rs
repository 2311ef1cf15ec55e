//! The `cma` transport: the kernel copies straight out of another process of this host.
//!
//! It serves only a rendezvous. The kernel knows nothing of keys, so a read of memory that its owner has taken back is
//! noticed afterwards, and discarded. A write needs an invitation, which the `shm` link gives.

use std::os::fd::BorrowedFd;

use rustix::process::Pid;

use super::{
    Attributes, Cost, Effort, Inbox, Interface, LinkId, Medium, Reach, Remote, Secret, Sent, Station,
    Transport,
};
use crate::error::{Attempting, Result};
use crate::memory::RawBytes;
use crate::sys::cpu;
use crate::sys::process;

pub struct CrossMemory;

impl Transport for CrossMemory {
    fn attributes(&self) -> Attributes {
        // On Zen 3 and Zen 5 a lone read loses to an eager message, whose two copies overlap, up to 64 KiB at least.
        let latency = if cpu::amd_family().is_some() { 2_000.0 } else { 0.0 };
        // Two system calls: the read, and the check that the peer has not left meanwhile.
        let cost = Cost { overhead: 1_500.0, latency, per_byte: 0.05 };
        Attributes::plain("cma", "memory", Medium::Host, 0, cost)
    }

    fn open(&self, _: Station, _: Secret) -> Result<Box<dyn Interface>> {
        Ok(Box::new(Self))
    }
}

impl Interface for CrossMemory {
    unsafe fn attach(&mut self, process: Pid, address: usize, into: *mut u8, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { process::read(process, address, into, len) }
            .attempting(format_args!("read the memory of process {}", process.as_raw_pid()))
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn reach(&self, _: &Remote) -> Option<Reach> {
        None
    }

    fn connect(&mut self, _: &Remote) -> Result<LinkId> {
        unreachable!("it reaches nobody by a link")
    }

    fn send(&mut self, _: LinkId, _: &[RawBytes<'_>]) -> Sent {
        unreachable!("it has no links")
    }

    fn poll(&mut self, _: &mut dyn Inbox, _: Effort) -> bool {
        false
    }

    fn arm(&mut self) -> bool {
        true
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn close(&mut self, _: LinkId) {}
}
