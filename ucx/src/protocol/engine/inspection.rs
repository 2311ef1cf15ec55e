//! What tests need to know of a connection to find its edges.

use super::Engine;
use crate::protocol::choice::{Case, Protocol};
use crate::protocol::tags::{SMALL, TINY};
use crate::protocol::{MAX_PARKED, PeerId};

impl Engine {
    /// A bit for each interface that has had a link.
    pub fn linked_ports(&self) -> u64 {
        self.ports.linked
    }

    pub fn protocol_for(&mut self, id: PeerId, case: Case, len: usize) -> Protocol {
        self.exchange.selectors.for_path(self.peers.all[id].path(&self.ports)).table(case).at(len)
    }

    /// The lengths beyond which a message is framed or kept in another way.
    pub fn frame_limits(&self, id: PeerId) -> [usize; 5] {
        let peer = &self.peers.all[id];
        [TINY, SMALL, MAX_PARKED, peer.lanes[0].max_payload, peer.max_message_frame()]
    }

    /// The requests whose outcome nobody has taken.
    pub fn open_requests(&self) -> usize {
        self.requests.count()
    }
}
