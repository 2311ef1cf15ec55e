//! Keeping callers that have not proved the secret from using up the process's descriptors.

use std::os::fd::AsFd;

use rustix::io::Errno;
use rustix::net;

use super::{SOCKET_FLAGS, Stage, Switchboard};
use crate::error::describe;
use crate::logging::emit;
use crate::transport::LinkId;
use crate::transport::unproven::{FEWEST, Unproven};

/// In an alarm, in place of a link.
pub const SWEEP: LinkId = LinkId::MAX;

impl<C: AsFd> Switchboard<C> {
    /// Makes room for one more.
    pub(super) fn thin_out_crowd(&mut self) {
        if Unproven::are_too_many(self.unproven().count() + 1) {
            self.drop_oldest_unproven();
        }
        self.is_sweeping =
            self.is_sweeping || (self.handshakes.len() >= FEWEST && self.set_alarm(SWEEP).is_ok());
    }

    pub(super) fn sweep(&mut self) {
        while self.unproven().any(|(caller, _)| caller.is_overdue()) {
            self.drop_oldest_unproven();
        }
        let any_left = self.unproven().next().is_some();
        self.is_sweeping = any_left && self.set_alarm(SWEEP).is_ok();
    }

    /// A caller left in the listener's queue would wait for ever.
    pub(super) fn shed_load(&mut self, cause: Errno) {
        if !self.drop_oldest_unproven() {
            self.spare = None;
            if net::accept_with(&self.listener, SOCKET_FLAGS).is_ok() {
                emit!(Error, "turned a caller away: {}", describe(cause));
            }
            self.spare = self.poller.as_fd().try_clone_to_owned().ok();
        }
    }

    fn unproven(&self) -> impl Iterator<Item = (&Unproven, usize)> {
        self.handshakes.iter().filter_map(|(index, handshake)| match &handshake.stage {
            Stage::Answering(_, caller) => Some((caller, index)),
            _ => None,
        })
    }

    fn drop_oldest_unproven(&mut self) -> bool {
        let oldest = self.unproven().min().map(|(_, handshake)| handshake);
        oldest.map(|handshake| self.end(handshake)).is_some()
    }
}
