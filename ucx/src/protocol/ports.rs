//! A worker's interfaces, and which lane each of their links belongs to.

use super::PeerId;
use crate::memory::{Access, Compose, RawBytes, Span};
use crate::transport::doorway::Doorway;
use crate::transport::{Attributes, Interface, LinkId, Outlet, Sent};

/// A link, with the index of its interface.
#[derive(Clone, Copy)]
pub struct Wire {
    pub port: usize,
    pub link: LinkId,
}

pub struct Port {
    pub interface: Box<dyn Interface>,
    pub attributes: Attributes,
    /// For each link, the peer and the index of the lane there.
    pub lanes: Vec<Option<(PeerId, usize)>>,
}

pub fn assign(lanes: &mut Vec<Option<(PeerId, usize)>>, link: LinkId, peer: PeerId, lane: usize) {
    if lanes.len() <= link {
        lanes.resize(link + 1, None);
    }
    lanes[link] = Some((peer, lane));
}

pub struct Ports {
    pub all: Vec<Port>,
    /// Its sockets belong to peers, by their ids.
    pub doorway: Doorway,
    /// A bit for each port that has had a link.
    pub linked: u64,
    /// How much has been sent since the last push, with a charge for each frame.
    pub unpushed: usize,
}

/// The indices of the bits that are set.
#[inline]
pub fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// Makes short frames count for something in `unpushed`.
const FRAME_CHARGE: usize = 8;

impl Ports {
    /// Returns whether the frame was taken.
    #[inline(always)]
    pub fn send(&mut self, wire: Wire, parts: &[RawBytes<'_>]) -> bool {
        let accepted = self.all[wire.port].interface.send(wire.link, parts) == Sent::Accepted;
        self.unpushed += if accepted { FRAME_CHARGE + RawBytes::total(parts) } else { 0 };
        accepted
    }

    /// Like `send`, with [`Interface::send_annexed`].
    #[inline]
    pub fn send_annexed(&mut self, wire: Wire, front: [RawBytes<'_>; 2], payload: RawBytes<'_>) -> bool {
        let accepted =
            self.all[wire.port].interface.send_annexed(wire.link, front, payload) == Sent::Accepted;
        self.unpushed += if accepted { FRAME_CHARGE + payload.len() } else { 0 };
        accepted
    }

    /// Like `send`, with [`Interface::append`].
    #[inline(always)]
    pub fn append(&mut self, wire: Wire, frame: impl Compose) -> bool {
        let Some(room) = self.all[wire.port].interface.append(wire.link, frame.size()) else { return false };
        // SAFETY: the interface has made room for that size.
        unsafe { frame.write(room.as_ptr()) };
        self.unpushed += FRAME_CHARGE + frame.size();
        true
    }

    /// Like `send`, with [`Outlet::write`].
    #[inline(always)]
    pub fn write(&mut self, outlet: &Outlet, frame: impl Compose) -> bool {
        let accepted = outlet.write(frame);
        self.unpushed += if accepted { FRAME_CHARGE + frame.size() } else { 0 };
        accepted
    }

    /// Like `send`, with [`Interface::send_uncopied`].
    pub fn send_uncopied(&mut self, wire: Wire, parts: &[RawBytes<'_>]) -> bool {
        let accepted = self.all[wire.port].interface.send_uncopied(wire.link, parts) == Sent::Accepted;
        self.unpushed += if accepted { FRAME_CHARGE + RawBytes::total(parts) } else { 0 };
        accepted
    }

    /// The port that copies from other processes, if there is one.
    pub fn attaching(&self) -> Option<usize> {
        self.all.iter().position(|port| !port.attributes.carries_frames())
    }

    /// Returns whether the access was taken.
    pub fn post(&mut self, wire: Wire, access: Access, key: &[u8]) -> bool {
        let accepted = self.all[wire.port].interface.post(wire.link, access, key) == Sent::Accepted;
        self.unpushed += if accepted { FRAME_CHARGE + access.len } else { 0 };
        accepted
    }

    /// See [`Interface::post_from_gpu`].
    pub fn post_from_gpu(&mut self, wire: Wire, access: Access, local: Span, key: &[u8]) -> Option<Sent> {
        let sent = self.all[wire.port].interface.post_from_gpu(wire.link, access, local, key);
        self.unpushed += if sent == Some(Sent::Accepted) { FRAME_CHARGE + access.len } else { 0 };
        sent
    }

    /// Returns whether there was anything to push.
    #[inline]
    pub fn push(&mut self) -> bool {
        let any = std::mem::take(&mut self.unpushed) > 0;
        if any {
            for port in bits(self.linked) {
                self.all[port].interface.push();
            }
        }
        any
    }

    pub fn close(&mut self, wire: Wire) {
        let port = &mut self.all[wire.port];
        port.lanes[wire.link] = None;
        port.interface.close(wire.link);
    }
}
