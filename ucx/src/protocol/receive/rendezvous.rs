//! Frames that follow the offer of a rendezvous. They only check and record; tasks do the rest.

use super::{Effects, Payload, UNASKED, Violation};
use crate::memory::RawBytes;
use crate::protocol::exchange::{Claim, Intake, Offer, Stage, Task};
use crate::protocol::frame::{Chunk, Ready, Share, Withdrawal};
use crate::protocol::ledger::Ticket;
use crate::protocol::peer::{Peer, Way};

impl Intake {
    /// How many bytes have come, if these are due.
    fn expects(&self, offset: u64, len: usize) -> Option<usize> {
        let Stage::Awaiting(filled) = self.stage else { return None };
        let is_next = !self.receive.sink.needs_order() || offset == filled as u64;
        (is_next && len <= self.received.len - filled && offset <= (self.received.len - len) as u64)
            .then_some(filled)
    }
}

impl Effects<'_> {
    /// The offer, which takes one answer.
    fn answered_offer(&mut self, peer: &Peer, ticket: Ticket) -> Result<&mut Offer, Violation> {
        let offer = self.exchange.offers.get(ticket).filter(|offer| offer.peer == peer.id).ok_or(UNASKED)?;
        if std::mem::replace(&mut offer.answered, true) { Err(UNASKED) } else { Ok(offer) }
    }

    fn intake(&mut self, peer: &Peer, ticket: Ticket) -> Option<&mut Intake> {
        self.exchange.intakes.get(ticket).filter(|intake| intake.claim.peer == peer.id)
    }

    pub(super) fn ready(
        &mut self,
        peer: &mut Peer,
        ready: Ready,
        key: RawBytes<'_>,
    ) -> Result<(), Violation> {
        self.answered_offer(peer, ready.offer)?.source.as_ref().ok_or(UNASKED)?;
        self.exchange.tasks.push(Task::Deliver(ready, RawBytes::concat(&[key])));
        Ok(())
    }

    /// It is no answer: one of those follows.
    pub(super) fn share(&mut self, peer: &Peer, share: Share) -> Result<(), Violation> {
        self.exchange.offers.get(share.offer).filter(|offer| offer.peer == peer.id).ok_or(UNASKED)?;
        self.exchange.tasks.push(Task::WriteShare(share.into()));
        Ok(())
    }

    /// If this side's read has failed, the intake has gone on without it.
    pub(super) fn share_over(&mut self, peer: &Peer, ticket: Ticket, has_worked: u8) {
        if let Some(intake @ Intake { stage: Stage::Shared, .. }) = self.intake(peer, ticket) {
            intake.stage = Stage::Reading;
            self.exchange.tasks.push(Task::EndShare(ticket, has_worked != 0));
        }
    }

    pub(super) fn end_offer(
        &mut self,
        peer: &mut Peer,
        ticket: Ticket,
        given_back: bool,
    ) -> Result<(), Violation> {
        if self.answered_offer(peer, ticket)?.withdrawal.is_none() && given_back {
            return Err(UNASKED);
        }
        self.exchange.tasks.push(Task::EndOffer(ticket, given_back));
        Ok(())
    }

    pub(super) fn withdraw(&mut self, peer: &mut Peer, Withdrawal { offer, tag }: Withdrawal) {
        let claim = Claim { peer: peer.id, offer };
        if self.exchange.tags.withdraw(&mut self.exchange.tasks, tag.get(), claim) {
            self.exchange.tasks.push(Task::Return(claim));
        }
    }

    pub(super) fn chunk_landing(&mut self, peer: &mut Peer, chunk: Chunk, len: usize) -> Option<*mut u8> {
        let intake = self.intake(peer, chunk.intake)?;
        intake.expects(chunk.offset.get(), len)?;
        Some(intake.receive.sink.contiguous()?.wrapping_add(chunk.offset.get() as usize))
    }

    pub(super) fn chunk(
        &mut self,
        peer: &mut Peer,
        chunk: Chunk,
        payload: Payload<'_>,
    ) -> Result<(), Violation> {
        let intake = self.intake(peer, chunk.intake).ok_or(UNASKED)?;
        let filled = intake.expects(chunk.offset.get(), payload.len()).ok_or(UNASKED)? + payload.len();
        if let (Some(gauge), None) = (&peer.gauge, intake.stopwatch)
            && intake.is_gauged
        {
            intake.stopwatch = Some(gauge.start());
        }
        payload.write(&mut intake.receive.sink, chunk.offset.get() as usize);
        intake.stage = Stage::Awaiting(filled);
        if filled == intake.received.len {
            intake.stage = Stage::Filled;
            if let (Some(gauge), Some(stopwatch)) = (&mut peer.gauge, intake.stopwatch) {
                let time = gauge.read(stopwatch);
                // The sender's copy of the first chunk came before the clock started.
                let unseen = peer.lanes[0].max_chunk.min(filled) as f64 / filled.max(1) as f64;
                gauge.record(Way::Copy, filled, time.mul_f64(1.0 + unseen));
            }
            self.exchange.tasks.push(Task::EndIntake(chunk.intake));
        }
        Ok(())
    }

    pub(super) fn written(&mut self, peer: &mut Peer, ticket: Ticket) -> Result<(), Violation> {
        let intake = self.intake(peer, ticket).filter(|intake| intake.expects(0, 0) == Some(0));
        intake.ok_or(UNASKED)?.stage = Stage::Filled;
        self.exchange.tasks.push(Task::EndIntake(ticket));
        Ok(())
    }
}
