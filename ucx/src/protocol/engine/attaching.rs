//! A rendezvous by cross-memory attach. The sender of a long message is invited to write half of it, which puts a second
//! core and its cache to work. If it has not begun when the other half is read, the receiver reads the rest too.

use zerocopy::IntoBytes;

use super::Engine;
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::memory::RawBytes;
use crate::protocol::choice::senders_share;
use crate::protocol::exchange::Stage;
use crate::protocol::frame::{self, Head, Share};
use crate::protocol::lane::Io;
use crate::protocol::ledger::Ticket;
use crate::protocol::peer::{Attachment, Peer};
use crate::protocol::ports::{Ports, Wire};

/// The two halves meet at a multiple of this in the receiver, so that they share no page.
const PAGE: usize = 4 << 10;

#[derive(PartialEq)]
pub enum Attached {
    Whole,
    /// The sender will say when it has written the rest.
    Front,
}

/// Starts to fill an intake from `address` in the peer's process. `None` if no transport could try.
pub fn fetch(
    peer: &mut Peer,
    io: &mut Io<'_>,
    ticket: Ticket,
    address: usize,
    into: *mut u8,
    len: usize,
) -> Option<Result<Attached>> {
    let (port, wire) = (io.ports.attaching()?, wire_to_process(peer, io.ports)?);
    let read = |peer: &mut Peer, ports: &mut Ports, from: usize, to: usize| {
        read(peer, ports, (port, wire), address + from, into.wrapping_add(from), to - from)
    };
    let is_willing = matches!(peer.attachment, Attachment::Works(_)) && !peer.cannot_write_here;
    let share =
        senders_share(io.ports.all[port].attributes.cost, len).filter(|&share| is_willing && share > PAGE);
    let invite = |share| Some((share, io.ports.all[wire.port].interface.invite(wire.link)?));
    let Some((share, invitation)) = share.and_then(invite) else {
        return Some(read(peer, io.ports, 0, len).map(|()| Attached::Whole));
    };
    let intake = io.exchange.intakes.get(ticket).expect("the caller has it");
    let middle = (into.addr() + len - share).next_multiple_of(PAGE) - into.addr();
    let (offset, address) = ((middle as u64).into(), ((into.addr() + middle) as u64).into());
    let share = Share { offer: intake.claim.offer, intake: ticket, offset, address, invitation };
    peer.note(io.ports, Head(frame::SHARE, share).as_bytes().to_vec());
    let front = read(peer, io.ports, 0, middle);
    let is_withdrawn = io.ports.all[wire.port].interface.withdraw(wire.link, invitation);
    Some(front.and_then(|()| {
        if is_withdrawn {
            return read(peer, io.ports, middle, len).map(|()| Attached::Whole);
        }
        intake.stage = Stage::Shared;
        Ok(Attached::Front)
    }))
}

fn wire_to_process(peer: &Peer, ports: &Ports) -> Option<Wire> {
    peer.lanes
        .iter()
        .filter_map(|lane| lane.wire())
        .find(|wire| ports.all[wire.port].attributes.knows_processes)
}

/// `port` is the one that attaches, and `wire` knows the process.
fn read(
    peer: &mut Peer,
    ports: &mut Ports,
    (port, wire): (usize, Wire),
    address: usize,
    into: *mut u8,
    len: usize,
) -> Result<()> {
    let ports = &mut ports.all;
    let unknown = || Error::System("its process has left, or is in another PID namespace".into());
    let process = match peer.attachment {
        Attachment::Works(process) => Some(process),
        Attachment::Untried => ports[wire.port].interface.peer_process(wire.link),
        Attachment::Refused => None,
    };
    // SAFETY: `into` is in the intake's sink, which was checked to hold the message.
    unsafe { ports[port].interface.attach(process.ok_or_else(unknown)?, address, into, len) }?;
    // A peer closes its links before it takes a buffer back unread, so these bytes were still lent.
    peer.attachment =
        Attachment::Works(ports[wire.port].interface.peer_process(wire.link).ok_or_else(unknown)?);
    Ok(())
}

impl Engine {
    pub(super) fn write_share(&mut self, share: &Share) -> Option<()> {
        let offer = self.exchange.offers.get(share.offer)?;
        let (id, source) = (offer.peer, offer.source.as_ref()?.span().filter(|span| span.gpu.is_none())?);
        // SAFETY: the offer keeps its source.
        let mut rest = unsafe { RawBytes::new(source.start, source.len) };
        rest.skip(share.offset.get() as usize);
        self.ports.attaching()?;
        self.with_peer(id, |peer, io| {
            let (wire, address) = (wire_to_process(peer, io.ports)?, share.address.get() as usize);
            let outcome =
                io.ports.all[wire.port].interface.take_up(wire.link, share.invitation, address, rest)?;
            let has_worked = outcome.inspect_err(|error| emit!(Debug, "{peer}: {error}")).is_ok();
            peer.note(
                io.ports,
                [Head(frame::SHARE_OVER, share.intake).as_bytes(), &[has_worked.into()]].concat(),
            );
            Some(())
        })
    }
}
