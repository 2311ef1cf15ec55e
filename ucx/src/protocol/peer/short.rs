//! The quickest way out for a short message or write: one frame, with no queue and no request.

use zerocopy::little_endian::U64;
use zerocopy::{Immutable, IntoBytes};

use super::{Epoch, MAIN, Peer, Service};
use crate::memory::{Access, Compose, MemoryKind, RawBytes, RemoteKey};
use crate::protocol::MAX_HEADER;
use crate::protocol::choice::Hint;
use crate::protocol::credit::{self, Class};
use crate::protocol::frame::{self, Head, MessageHead};
use crate::protocol::ports::Ports;
use crate::transport::{MAX_SHORT, Outlet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    Sent,
    RingIsFull,
    /// The outbox has to deal with it, errors included.
    Declined,
}

impl Peer {
    /// Returns whether the message has left. If not, the outbox has to deal with it, errors included.
    #[inline(always)]
    pub fn try_short(
        &mut self,
        ports: &mut Ports,
        epoch: Epoch,
        service: Service<&[u8]>,
        bytes: RawBytes<'_>,
        hint: Hint,
    ) -> bool {
        let (class, header) = (service.class(), service.header());
        let len = header.len() + bytes.len();
        let price = if class == Class::Stream { len } else { credit::price(class, len) };
        if len >= self.short_lens[service.family() as usize][hint as usize] as usize
            || !self.is_clear_for(epoch, class, price.max(1))
        {
            return false;
        }
        let sent = match service {
            Service::Tagged { tag, synchronous } => {
                !synchronous && self.send_short(ports, Head(frame::TAGGED, U64::new(tag)), &[], bytes)
            }
            Service::Active { id, .. } => {
                let head = Head(frame::MESSAGE, MessageHead::new(class as u8, id, header.len(), bytes.len()));
                header.len() <= MAX_HEADER && self.send_short(ports, head, header, bytes)
            }
            Service::Stream => {
                self.parting.is_stream_open() && self.send_short(ports, Head(frame::STREAM, ()), &[], bytes)
            }
        };
        if sent {
            self.credits.spend(class, price);
        }
        sent
    }

    /// Writes an active message straight into a ring.
    #[inline(always)]
    pub fn write_message(
        &mut self,
        ports: &mut Ports,
        epoch: Epoch,
        (class, id): (Class, u8),
        header: impl Compose,
        payload: RawBytes<'_>,
    ) -> bool {
        let len = header.size() + payload.len();
        if len > MAX_SHORT - size_of::<Head<MessageHead>>() || !self.is_clear_for(epoch, class, 1) {
            return false;
        }
        // SAFETY: no size exceeds `isize::MAX`, so the sum has not wrapped. Knowing this, the compiler leaves out the
        // call for longer copies.
        unsafe { std::hint::assert_unchecked(header.size() <= len && payload.len() <= len) };
        let head = Head(frame::MESSAGE, MessageHead::new(class as u8, id, header.size(), payload.len()));
        let written = self.fill_cell(ports, (head, (header, payload)));
        if written {
            self.credits.spend(class, credit::price(class, len));
        }
        written
    }

    /// The same for one that takes any number of cells.
    #[inline(always)]
    pub fn write_longer_message(
        &mut self,
        ports: &mut Ports,
        epoch: Epoch,
        (class, id): (Class, u8),
        header: impl Compose,
        payload: RawBytes<'_>,
    ) -> bool {
        if self.outlet.as_ref().is_none_or(|outlet| outlet.prefers_annex(payload.len()))
            || header.size() > MAX_HEADER
            || !self.is_clear_for(epoch, class, 1)
        {
            return false;
        }
        let head = Head(frame::MESSAGE, MessageHead::new(class as u8, id, header.size(), payload.len()));
        let written = self.fill_cells(ports, (head, (header, payload)));
        if written {
            self.credits.spend(class, credit::price(class, header.size() + payload.len()));
        }
        written
    }

    /// False unless the main lane is a ring with cells that only have to be filled.
    #[inline(always)]
    fn fill_cells(&mut self, ports: &mut Ports, frame: impl Compose) -> bool {
        let (Some(outlet), Some(lane)) = (&self.outlet, self.lanes.first_mut()) else { return false };
        let written = ports.write(outlet, frame);
        if written {
            lane.note_message();
        }
        written
    }

    /// For a frame of up to `MAX_SHORT` bytes. False unless the main lane is a ring with a cell that only has to be filled.
    #[inline(always)]
    fn fill_cell(&mut self, ports: &mut Ports, frame: impl Compose) -> bool {
        let (Some(outlet), Some(lane)) = (&self.outlet, self.lanes.first_mut()) else { return false };
        let Some(cell) = outlet.free_cell() else { return false };
        lane.note_message();
        ports.unpushed += MAX_SHORT;
        cell.fill(frame);
        true
    }

    #[inline(always)]
    fn send_short<T>(&mut self, ports: &mut Ports, head: Head<T>, header: &[u8], bytes: RawBytes<'_>) -> bool
    where
        T: IntoBytes + Immutable + Copy,
    {
        let is_written = size_of::<Head<T>>() + header.len() + bytes.len() <= MAX_SHORT
            && match header {
                [] => self.fill_cell(ports, (head, bytes)),
                _ => self.fill_cell(ports, (head, (RawBytes::from(header), bytes))),
            };
        is_written || self.send_frame(ports, head.0, head.1, header, bytes)
    }

    /// The head comes in two parts, which stay in registers.
    #[inline(never)]
    fn send_frame<T>(
        &mut self,
        ports: &mut Ports,
        kind: u8,
        head: T,
        header: &[u8],
        bytes: RawBytes<'_>,
    ) -> bool
    where
        T: IntoBytes + Immutable + Copy,
    {
        let suits_ring = |outlet: &Outlet| kind != frame::MESSAGE || !outlet.prefers_annex(bytes.len());
        let frame = (Head(kind, head), (RawBytes::from(header), bytes));
        (self.outlet.as_ref().is_some_and(suits_ring) && self.fill_cells(ports, frame))
            || self.give_to_lane(ports, kind, head, header, bytes)
    }

    /// Inlined, its copy of the head would stall a sender that fills cells.
    #[inline(never)]
    fn give_to_lane<T>(
        &mut self,
        ports: &mut Ports,
        kind: u8,
        head: T,
        header: &[u8],
        bytes: RawBytes<'_>,
    ) -> bool
    where
        T: IntoBytes + Immutable + Copy,
    {
        let Some(lane) = self.lanes.get_mut(MAIN) else { return false };
        if self.outlet.is_none() {
            self.outlet = lane.outlet().cloned();
        }
        // The sender of an active message polls instead, since its receiver may be waiting to answer.
        if let Some(outlet) = self.outlet.as_ref().filter(|_| kind != frame::MESSAGE) {
            outlet.await_room(size_of::<Head<T>>() + bytes.len());
        }
        lane.try_message(ports, Head(kind, head), header.into(), bytes)
    }

    /// Sends an active message as one frame, if it can leave at once.
    #[inline(always)]
    pub fn try_message(
        &mut self,
        ports: &mut Ports,
        epoch: Epoch,
        (class, id): (Class, u8),
        header: &[u8],
        payload: &[u8],
    ) -> Attempt {
        let len = header.len() + payload.len();
        if !self.is_clear_for(epoch, class, 1)
            || self.lanes.is_empty()
            || header.len() > MAX_HEADER
            || len > self.max_message_frame()
        {
            return Attempt::Declined;
        }
        let head = MessageHead::new(class as u8, id, header.len(), payload.len());
        if !self.send_frame(ports, frame::MESSAGE, head, header, payload.into()) {
            return if self.outlet.is_some() { Attempt::RingIsFull } else { Attempt::Declined };
        }
        self.credits.spend(class, credit::price(class, len));
        Attempt::Sent
    }

    /// Sends a put, or an atomic that fetches nothing, if it can leave at once. The key has checked the range.
    #[inline(always)]
    pub fn try_write(&mut self, ports: &mut Ports, epoch: Epoch, access: &Access, key: &RemoteKey) -> bool {
        let Some(lane) = self.lanes.get_mut(MAIN) else { return false };
        !self.busy
            && self.order.lets_frame_pass(epoch)
            && self.worker.is_some_and(|worker| worker.context == key.owner())
            && key.kind() == MemoryKind::Host
            && key.mapped().is_none()
            && key.transport_key(lane.remote_interface).is_none()
            && (1..=if self.rails.len() == 1 { lane.max_payload } else { frame::GRAIN }).contains(&access.len)
            && lane.try_write(ports, access)
    }

    /// Whether there is that much credit, and a message would overtake nothing.
    #[inline(always)]
    fn is_clear_for(&self, epoch: Epoch, class: Class, credit: usize) -> bool {
        // A peer that is not busy has nothing waiting. One that has failed is busy until its lanes are gone.
        !self.busy && self.order.lets_frame_pass(epoch) && self.credits.balance(class) >= credit
    }
}
