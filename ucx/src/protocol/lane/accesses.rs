//! Puts, gets and atomics as the frames of a lane.

use zerocopy::{Immutable, IntoBytes};

use super::{Awaited, Io, Lane, MAX_AWAITED};
use crate::memory::{Access, Action, Direction, RawAtomic, RawBytes};
use crate::protocol::frame::{self, Head, Target, Update};
use crate::protocol::packing::{Bundle, MAX_AWAITED_ROWS};
use crate::protocol::ports::{Ports, Wire};
use crate::protocol::requests::RequestId;

/// Guesses whether a write is about to be flushed: it is, if the last flush followed a single write.
#[derive(Default)]
pub struct FlushHabit {
    writes_since_flush: u32,
    flushes_each_write: bool,
}

impl FlushHabit {
    #[inline]
    fn is_flush_likely(&self) -> bool {
        self.flushes_each_write && self.writes_since_flush == 0
    }

    #[inline]
    fn count_write(&mut self) {
        self.writes_since_flush = self.writes_since_flush.saturating_add(1);
    }

    #[inline]
    pub fn count_flush(&mut self) {
        if self.writes_since_flush > 0 {
            *self = Self { flushes_each_write: self.writes_since_flush == 1, writes_since_flush: 0 };
        }
    }
}

impl Lane {
    /// An access that no longer needs its buffer is locally complete, and only a flush waits for it.
    pub(super) fn await_posted(&mut self, io: &mut Io<'_>, access: &Access, request: RequestId) {
        let copied_puts = io.ports.all[self.port].attributes.copied_puts;
        let is_copied = match access.action {
            Action::Put => access.len <= copied_puts,
            Action::Get => false,
            Action::Atomic(_) => access.local.is_null() && copied_puts > 0,
        };
        self.posted.0.push_back(if is_copied { Awaited::Ack(true) } else { Awaited::Posted(request) });
        if is_copied {
            io.requests.finish_part(request);
        }
    }

    /// Sends a frame that will be answered.
    #[inline]
    pub(super) fn ask(
        &mut self,
        ports: &mut Ports,
        wire: Wire,
        parts: &[RawBytes<'_>],
        answer: Awaited,
    ) -> bool {
        let accepted = self.send_question(ports, wire, parts);
        if accepted {
            self.awaited.0.push_back(answer);
        }
        accepted
    }

    /// If it is accepted, the caller must add to `awaited`.
    #[inline]
    fn send_question(&mut self, ports: &mut Ports, wire: Wire, parts: &[RawBytes<'_>]) -> bool {
        let accepted = self.awaited.0.len() < MAX_AWAITED && ports.send(wire, parts);
        if accepted {
            (self.unconfirmed_writes, self.unconfirmed_messages) = (false, false);
        }
        accepted
    }

    /// Sends a put or an update that will not be answered.
    #[inline]
    pub(super) fn write(&mut self, ports: &mut Ports, wire: Wire, parts: &[RawBytes<'_>]) -> bool {
        let accepted = ports.send(wire, parts);
        self.unconfirmed_writes |= accepted;
        accepted
    }

    /// Sends the last frame of a write. `kinds` are those without and with a request for `ACK`.
    #[inline(always)]
    fn end_write<T>(
        &mut self,
        ports: &mut Ports,
        wire: Wire,
        kinds: [u8; 2],
        head: T,
        payload: RawBytes<'_>,
    ) -> bool
    where
        T: IntoBytes + Immutable + Copy,
    {
        let written = if self.habit.is_flush_likely() {
            self.ask(ports, wire, &[Head(kinds[1], head).raw(), payload], Awaited::Ack(true))
        } else if ports.append(wire, (Head(kinds[0], head), payload)) {
            self.unconfirmed_writes = true;
            true
        } else {
            self.write(ports, wire, &[Head(kinds[0], head).raw(), payload])
        };
        if written {
            self.habit.count_write();
        }
        written
    }

    /// Sends a put of up to `max_payload` bytes, or an atomic that fetches nothing, unless the link is full. It overtakes
    /// the queue.
    #[inline(always)]
    pub fn try_write(&mut self, ports: &mut Ports, access: &Access) -> bool {
        let Some(wire) = self.wire() else { return false };
        match access.action {
            Action::Put => {
                // SAFETY: the source is valid until the access completes, which is after this.
                let payload = unsafe { RawBytes::new(access.local, access.len) };
                self.end_write(ports, wire, [frame::PUT, frame::PUT_AND_ASK], target_of(access), payload)
            }
            Action::Atomic(atomic) => {
                let kinds = [frame::UPDATE, frame::UPDATE_AND_ASK];
                self.end_write(ports, wire, kinds, update_of(access, atomic), [][..].into())
            }
            Action::Get => unreachable!("a get is no write"),
        }
    }

    #[inline]
    pub(super) fn send_access(
        &mut self,
        io: &mut Io<'_>,
        wire: Wire,
        access: &mut Access,
        request: RequestId,
    ) -> bool {
        let result = Awaited::Result(*access, request);
        match access.action {
            Action::Get => {
                let get = frame::Get { target: target_of(access), len: (access.len as u64).into() };
                return self.ask(io.ports, wire, &[Head(frame::GET, get).raw()], result);
            }
            Action::Atomic(atomic) if !access.is_write() => {
                return self.ask(
                    io.ports,
                    wire,
                    &[Head(frame::FETCH, update_of(access, atomic)).raw()],
                    result,
                );
            }
            _ => {}
        }
        while access.len > self.max_payload {
            // SAFETY: the source is valid until the request finishes, which is after this.
            let payload = unsafe { RawBytes::new(access.local, self.max_payload) };
            if !self.write(io.ports, wire, &[Head(frame::PUT, target_of(access)).raw(), payload]) {
                return false;
            }
            access.take_front(self.max_payload);
        }
        let written = self.try_write(io.ports, access);
        if written {
            io.requests.finish_part(request);
        }
        written
    }

    pub(super) fn send_bundle(
        &mut self,
        io: &mut Io<'_>,
        wire: Wire,
        bundle: &mut Bundle,
        request: RequestId,
    ) -> bool {
        let (region, body) = (bundle.region, bundle.body());
        if bundle.direction == Direction::Get {
            let head = Head(frame::GATHER, region);
            let accepted = self.awaited_rows + bundle.rows() <= MAX_AWAITED_ROWS
                && self.send_question(io.ports, wire, &[head.raw(), body]);
            if accepted {
                self.awaited_rows += bundle.rows();
                self.awaited.0.push_back(Awaited::Gathered(bundle.take_landings(), request));
            }
            return accepted;
        }
        let written = self.end_write(io.ports, wire, [frame::SCATTER, frame::SCATTER_AND_ASK], region, body);
        if written {
            io.requests.finish_part(request);
        }
        written
    }
}

#[inline]
pub fn target_of(access: &Access) -> Target {
    Target { region: access.region, offset: access.offset.into() }
}

#[inline(always)]
fn update_of(access: &Access, atomic: RawAtomic) -> Update {
    let (operand, expected) = (atomic.operand.into(), atomic.expected.into());
    Update {
        target: target_of(access),
        operator: atomic.operator as u8,
        width: access.len as u8,
        operand,
        expected,
    }
}
