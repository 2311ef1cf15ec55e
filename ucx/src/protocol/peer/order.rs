//! Accesses on one connection: their routes, and fences across lanes.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::{GpuAccess, MAIN, Peer};
use crate::config::MAX_RAILS;
use crate::memory::{Access, Action, Direction, MemoryKind, RawBytes, RemoteKey};
use crate::protocol::lane::{Extent, Io, Outgoing};
use crate::protocol::packing::{Bundle, Packing};
use crate::protocol::ports::Ports;
use crate::protocol::requests::RequestId;
use crate::protocol::{frame, rails};

/// Counts a worker's fences. Operations of one epoch are unordered.
pub type Epoch = u64;

/// An operation that waits behind a fence, or for the connection's first lane.
pub enum Held {
    Access(Access, RemoteKey, RequestId),
    Bundle(Box<Bundle>, RequestId),
    Gpu(Box<GpuAccess>, RequestId),
    Frame(Vec<u8>),
    Flush(Extent, RequestId),
}

/// Frames on the main lane are applied in order, so a fence among them costs nothing. On any other path,
/// what follows a fence waits until what precedes it is complete.
#[derive(Default)]
pub struct Order {
    epoch: Epoch,
    /// A fence has not been waited for.
    fenced: bool,
    /// Something may be under way that a later frame on the main lane could overtake.
    scattered: bool,
    /// The lanes have been asked to confirm.
    draining: bool,
}

impl Order {
    /// Whether no fence concerns an operation that starts now.
    #[inline]
    pub fn is_calm(&self, epoch: Epoch) -> bool {
        self.epoch == epoch && !self.fenced
    }

    /// Whether a frame on the main lane may start now.
    #[inline]
    pub fn lets_frame_pass(&self, epoch: Epoch) -> bool {
        !self.scattered || self.is_calm(epoch)
    }
}

impl Peer {
    /// Something has started that a later frame on the main lane could overtake.
    pub(super) fn note_scattered(&mut self) {
        self.order.scattered = true;
    }

    /// Takes over one part of the request.
    #[inline]
    pub fn access(&mut self, io: &mut Io<'_>, access: Access, key: &RemoteKey, request: RequestId) {
        if !(self.held.is_empty() && self.try_access(io, io.epoch, access, key, request)) {
            self.held.push_back((io.epoch, Held::Access(access, key.clone(), request)));
        }
    }

    /// How the pieces of a transfer with this key are best packed.
    pub fn packing(&self, key: &RemoteKey) -> Packing {
        match self.lanes.get(MAIN) {
            Some(main) if key.kind() == MemoryKind::Host && key.mapped().is_none() => {
                Packing::on(main.cost, main.max_chunk)
            }
            _ => Packing::NONE,
        }
    }

    /// Takes over one part of the request.
    pub fn submit_bundle(&mut self, io: &mut Io<'_>, bundle: Box<Bundle>, request: RequestId) {
        self.lanes[MAIN].unsent_bundles += 1;
        match self.held.is_empty() && self.may_start(io, io.epoch, true) {
            true => self.start_bundle(io, bundle, request),
            false => self.held.push_back((io.epoch, Held::Bundle(bundle, request))),
        }
    }

    pub fn unsent_bundles(&self) -> usize {
        self.lanes.get(MAIN).map_or(0, |main| main.unsent_bundles)
    }

    fn start_bundle(&mut self, io: &mut Io<'_>, bundle: Box<Bundle>, request: RequestId) {
        // Later frames can overtake a gather, as they can a get.
        self.order.scattered |= bundle.direction == Direction::Get;
        self.lane(io.ports, MAIN).submit(io, Outgoing::Bundle(bundle, request));
    }

    /// Sends an active message of one frame, or keeps a copy. The credit has been spent already.
    #[inline]
    pub fn submit_frame(&mut self, io: &mut Io<'_>, parts: &[RawBytes<'_>]) {
        match self.held.is_empty() && self.may_start(io, io.epoch, true) {
            true => self.lane(io.ports, MAIN).submit_frame(io.ports, parts),
            false => self.held.push_back((io.epoch, Held::Frame(RawBytes::concat(parts)))),
        }
    }

    /// Whether a message that starts now would overtake nothing that it must follow.
    #[inline]
    pub fn is_clear(&mut self, io: &mut Io<'_>) -> bool {
        self.held.is_empty() && self.may_start(io, io.epoch, true) && !self.lane(io.ports, MAIN).has_queue()
    }

    /// Adds to the request the parts that wait for all that has been given to the lanes or is held.
    pub fn flush_lanes(&mut self, io: &mut Io<'_>, extent: Extent, request: RequestId) {
        match self.held.is_empty() {
            true => self.confirm(io, extent, Some(request)),
            false => self.held.push_back((0, Held::Flush(extent, io.requests.add_part(request)))),
        }
    }

    pub fn confirm(&mut self, io: &mut Io<'_>, extent: Extent, request: Option<RequestId>) {
        self.lanes.iter_mut().for_each(|lane| lane.confirm(io, extent, request));
    }

    pub(super) fn release_held(&mut self, io: &mut Io<'_>) {
        while let Some((epoch, held)) = self.held.pop_front() {
            if let Err(held) = self.try_release(io, epoch, held) {
                self.held.push_front((epoch, held));
                break;
            }
        }
    }

    /// Gives back what must wait longer.
    fn try_release(&mut self, io: &mut Io<'_>, epoch: Epoch, held: Held) -> Result<(), Held> {
        match held {
            Held::Access(access, ref key, request) => {
                if !self.try_access(io, epoch, access, key, request) {
                    return Err(held);
                }
            }
            Held::Gpu(ref access, request) => {
                if !self.try_gpu_access(io, epoch, access, request) {
                    return Err(held);
                }
            }
            Held::Bundle(..) | Held::Frame(_) if !self.may_start(io, epoch, true) => return Err(held),
            Held::Bundle(bundle, request) => self.start_bundle(io, bundle, request),
            Held::Frame(frame) => self.lane(io.ports, MAIN).submit_frame(io.ports, &[frame[..].into()]),
            Held::Flush(extent, request) => {
                self.confirm(io, extent, Some(request));
                io.requests.finish_part(request);
            }
        }
        Ok(())
    }

    #[inline]
    fn try_access(
        &mut self,
        io: &mut Io<'_>,
        epoch: Epoch,
        access: Access,
        key: &RemoteKey,
        request: RequestId,
    ) -> bool {
        if self.lanes.is_empty() {
            return false;
        }
        if let Some(start) = key.mapped() {
            if !self.may_start(io, epoch, false) {
                return false;
            }
            // SAFETY: the key has checked range and alignment, and holds the mapping.
            unsafe { access.perform(start.as_ptr().wrapping_add(access.offset as usize)) };
        } else {
            let shares = self.shares(access.len, |_| true);
            let in_frames =
                shares[0] == access.len && self.posting_key(io.ports, MAIN, &access, key).is_none();
            if !self.may_start(io, epoch, in_frames) {
                return false;
            }
            // The target reads for a get only when it sends the reply, so later frames can overtake that.
            self.order.scattered |= !in_frames || matches!(access.action, Action::Get);
            self.spread(io, access, shares, key, request);
        }
        io.requests.finish_part(request);
        true
    }

    /// Adds to the request the parts of an access that a rendezvous makes, and that no fence concerns.
    pub fn access_unordered(&mut self, io: &mut Io<'_>, access: Access, key: &RemoteKey, request: RequestId) {
        self.spread(io, access, self.shares(access.len, |_| true), key, request);
    }

    #[inline]
    fn spread(
        &mut self,
        io: &mut Io<'_>,
        mut access: Access,
        shares: [usize; MAX_RAILS],
        key: &RemoteKey,
        request: RequestId,
    ) {
        for (rail, share) in shares.into_iter().enumerate().filter(|&(_, share)| share > 0) {
            let (index, part, request) =
                (self.rails[rail], access.take_front(share), io.requests.add_part(request));
            let item = match self.posting_key(io.ports, index, &part, key) {
                Some(transport_key) => Outgoing::Offloaded(part, transport_key.clone(), request),
                None => Outgoing::Access(part, request),
            };
            self.lane(io.ports, index).submit(io, item);
        }
    }

    /// The bytes for each rail, of those before the first that is not `usable`.
    #[inline]
    pub(super) fn shares(&self, len: usize, usable: impl Fn(usize) -> bool) -> [usize; MAX_RAILS] {
        if self.rails.len() == 1 || len <= frame::GRAIN {
            return std::array::from_fn(|rail| if rail == 0 { len } else { 0 });
        }
        let usable = self.rails.iter().take_while(|&&lane| lane == MAIN || usable(lane));
        rails::shares(len, &Vec::from_iter(usable.map(|&lane| self.lanes[lane].cost)))
    }

    #[inline]
    fn offload_key<'k>(
        &self,
        ports: &Ports,
        lane: usize,
        action: Action,
        key: &'k RemoteKey,
    ) -> Option<&'k Arc<[u8]>> {
        let lane = &self.lanes[lane];
        let offloads = ports.all[lane.port].attributes.offloads;
        offloads.covers(action, key.kind()).then(|| key.transport_key(lane.remote_interface))?
    }

    /// The transport's key, if the lane offloads this very access.
    #[inline]
    pub(super) fn posting_key<'k>(
        &self,
        ports: &Ports,
        lane: usize,
        access: &Access,
        key: &'k RemoteKey,
    ) -> Option<&'k Arc<[u8]>> {
        let takes = |key: &&Arc<[u8]>| ports.all[self.lanes[lane].port].interface.can_post(access, key);
        self.offload_key(ports, lane, access.action, key).filter(takes)
    }

    /// Whether the fences before an operation let it start. `in_frames`: it is all frames on the main lane.
    #[inline]
    pub(super) fn may_start(&mut self, io: &mut Io<'_>, epoch: Epoch, in_frames: bool) -> bool {
        self.order.fenced |= std::mem::replace(&mut self.order.epoch, epoch) != epoch;
        if (self.order.fenced || self.order.scattered)
            && self.lanes.iter().all(|lane| lane.is_settled(Extent::Accesses))
        {
            // Mapped accesses are complete at once, but the CPU may still reorder them.
            fence(Ordering::AcqRel);
            self.order = Order { epoch, ..Order::default() };
        }
        if !self.order.fenced || (in_frames && !self.order.scattered) {
            return true;
        }
        if !std::mem::replace(&mut self.order.draining, true) {
            self.confirm(io, Extent::Accesses, None);
        }
        false
    }
}
