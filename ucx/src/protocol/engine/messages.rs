//! Starting and cancelling sends and receives, and handing active messages to the program.

use std::ptr::NonNull;

use super::{Engine, Started};
use crate::error::{Error, Result};
use crate::memory::{Compose, RawBytes, RawSink, RawSource, Source};
use crate::protocol::choice::{Hint, Protocol};
use crate::protocol::credit::{self, Class, Credits};
use crate::protocol::frame::{self, Head, MessageHead};
use crate::protocol::mailbox::{Batch, Debt, Handed};
use crate::protocol::peer::{Attempt, Send, Service};
use crate::protocol::requests::{Begun, Received, RequestId, Subject};
use crate::protocol::tag_queue::{NodeId, Pattern};
use crate::protocol::{MAX_HEADER, PeerId};

#[inline]
fn check_header(header: &[u8]) -> Result<()> {
    match header.len() {
        ..=MAX_HEADER => Ok(()),
        len => Err(Error::Invalid(format!(
            "a message has a header of {len} bytes, and the limit is {MAX_HEADER}; put the rest in the payload"
        ))),
    }
}

impl Engine {
    /// Sends a short message if it can leave at once, and returns whether it did.
    #[inline(always)]
    pub fn try_short(
        &mut self,
        id: PeerId,
        service: Service<&[u8]>,
        bytes: RawBytes<'_>,
        hint: Hint,
    ) -> bool {
        self.peers.all[id].try_short(&mut self.ports, self.epoch, service, bytes, hint)
    }

    /// Writes a short active message straight into the peer's ring, if that is simple. Returns whether it did.
    #[inline(always)]
    pub fn write_message(
        &mut self,
        id: PeerId,
        to: (Class, u8),
        header: impl Compose,
        payload: &[u8],
    ) -> bool {
        let Some(peer) = self.peers.all.get_mut(id) else { return false };
        peer.write_message(&mut self.ports, self.epoch, to, header, payload.into())
    }

    /// The same for one that takes any number of cells.
    #[inline(always)]
    pub fn write_longer_message(
        &mut self,
        id: PeerId,
        to: (Class, u8),
        header: impl Compose,
        payload: &[u8],
    ) -> bool {
        let Some(peer) = self.peers.all.get_mut(id) else { return false };
        peer.write_longer_message(&mut self.ports, self.epoch, to, header, payload.into())
    }

    /// Sends an active message as one frame, if it can leave at once.
    #[inline(always)]
    pub fn try_message(&mut self, id: PeerId, to: (Class, u8), header: &[u8], payload: &[u8]) -> Attempt {
        self.peers.all[id].try_message(&mut self.ports, self.epoch, to, header, payload)
    }

    /// Starts a send, by the protocol that the tables choose.
    pub fn send(
        &mut self,
        id: PeerId,
        service: Service<&[u8]>,
        source: RawSource,
        hint: Hint,
    ) -> Result<Started> {
        self.check_open(id, service)?;
        check_header(service.header())?;
        self.enqueue(id, service.to_owned(), source, hint, None)
    }

    /// Fails if the connection takes no more messages of this kind.
    #[inline]
    pub(super) fn check_open(&self, id: PeerId, service: Service<&[u8]>) -> Result<()> {
        self.status(id)?;
        if matches!(service, Service::Stream) && !self.peers.all[id].parting.is_stream_open() {
            return Err(Error::Closed);
        }
        Ok(())
    }

    pub(super) fn enqueue(
        &mut self,
        id: PeerId,
        service: Service,
        source: RawSource,
        hint: Hint,
        protocol: Option<Protocol>,
    ) -> Result<Started> {
        let request = self.requests.start(Subject::Send(id));
        self.with_peer(id, |peer, io| peer.send(io, Send::new(service, source, hint, protocol, request)));
        self.started(request)
    }

    /// Sends an active message eagerly. `None` if there is no credit for it. Only a payload that is too long
    /// for `protocol` to copy aside is still in use afterwards.
    ///
    /// # Safety
    /// The payload must stay valid until the operation has completed.
    #[inline]
    pub unsafe fn send_eagerly(
        &mut self,
        id: PeerId,
        (class, handler): (Class, u8),
        header: &[u8],
        payload: &[u8],
        protocol: Protocol,
    ) -> Result<Option<Started>> {
        check_header(header)?;
        self.status(id)?;
        if !self.can_send(id, class) {
            return Ok(None);
        }
        let (peer, len) = (&mut self.peers.all[id], header.len() + payload.len());
        if len > peer.max_message_frame() || !peer.outbox.is_empty(class) {
            let service = Service::Active { class, id: handler, header: header.to_vec(), eager: true };
            // SAFETY: the caller's promise.
            let source = unsafe { Source::from(payload).erase() };
            return self.enqueue(id, service, source, Hint::FastCompletion, Some(protocol)).map(Some);
        }
        peer.credits.spend(class, credit::price(class, len));
        let head = Head(frame::MESSAGE, MessageHead::new(class as u8, handler, header.len(), payload.len()));
        self.with_peer(id, |peer, io| peer.submit_frame(io, &[head.raw(), header.into(), payload.into()]));
        self.status(id).map(|()| Some(None))
    }

    /// Whether `send_eagerly` would do something other than ask to wait.
    #[inline]
    pub fn can_send(&self, id: PeerId, class: Class) -> bool {
        let peer = &self.peers.all[id];
        (peer.credits.balance(class) > 0 && peer.outbox.is_paid(class) && !peer.lanes.is_empty())
            || peer.failure.is_some()
    }

    /// A buffer of the transport that carries this peer's messages, with the index of its port.
    pub fn lend(&mut self, id: PeerId, len: usize) -> Option<(usize, NonNull<u8>)> {
        let port = self.peers.all[id].lanes.first()?.port;
        Some((port, self.ports.all[port].interface.lend(len)?))
    }

    pub fn seal(&mut self, port: usize, buffer: NonNull<u8>) {
        self.ports.all[port].interface.seal(buffer);
    }

    pub fn take_back(&mut self, port: usize, buffer: NonNull<u8>) {
        self.ports.all[port].interface.take_back(buffer);
    }

    /// Like `receive_tagged`, for the common case alone.
    ///
    /// # Safety
    /// `start` must stay writable for `capacity` bytes until the receive has completed.
    #[inline(always)]
    pub unsafe fn receive_in_order(
        &mut self,
        wanted: Pattern,
        start: *mut u8,
        capacity: usize,
    ) -> Option<Begun> {
        // SAFETY: the caller's promise.
        unsafe { self.exchange.tags.post_in_order(&mut self.requests, wanted, start, capacity) }
    }

    pub fn receive_tagged(&mut self, wanted: Pattern, sink: RawSink) -> Begun {
        let begun = self.exchange.tags.post(&mut self.requests, &mut self.exchange.tasks, wanted, sink);
        self.after_taking();
        begun
    }

    /// Receives a message that has been set aside.
    pub fn receive_parcel(&mut self, arrival: NodeId, sink: RawSink) -> Begun {
        let begun = self.exchange.tags.receive(&mut self.requests, &mut self.exchange.tasks, arrival, sink);
        self.after_taking();
        begun
    }

    pub fn discard(&mut self, arrival: NodeId) {
        self.exchange.tags.discard(&mut self.exchange.tasks, arrival);
        self.after_taking();
    }

    /// The oldest unexpected message that `wanted` matches. It is set aside if `claims`.
    pub fn probe(&mut self, wanted: Pattern, claims: bool) -> Result<Option<(NodeId, Received)>> {
        let found = self.exchange.tags.find(wanted);
        match found {
            Some((arrival, _)) if claims => self.exchange.tags.set_aside(arrival),
            None if self.holds_any_back() => {
                self.exchange.tags.limit.check_patience("a probe has found nothing")?
            }
            _ => {}
        }
        Ok(found)
    }

    /// Answers the sender of a message that has been taken, and lets senders use the room that it leaves.
    #[inline]
    fn after_taking(&mut self) {
        if self.has_tasks() {
            self.advance();
        }
    }

    /// Fails a send that only the peer's handlers can set going, for a caller that must not wait for them.
    pub fn refuse_to_wait(&mut self, request: RequestId) {
        if let Some(Subject::Send(id)) = self.requests.subject(request)
            && self
                .peers
                .all
                .get(id)
                .is_some_and(|peer| peer.outbox.unpaid_class(request) == Some(Class::Request))
        {
            self.cancel(request, &Error::WouldDeadlock);
        }
    }

    /// Ends the request with `error` if it has had no effect yet, or asks the peer to.
    pub fn cancel(&mut self, request: RequestId, error: &Error) {
        match self.requests.subject(request) {
            Some(Subject::Posted(_)) => self.exchange.tags.cancel(&mut self.requests, request, error),
            Some(Subject::Send(id)) => self.with_peer(id, |peer, io| peer.cancel_send(io, request, error)),
            Some(Subject::Offer(id, ticket)) => {
                if let Some(offer) =
                    self.exchange.offers.get(ticket).filter(|offer| offer.withdrawal.is_none())
                {
                    offer.withdrawal = Some(error.clone().into());
                    let tag = offer.tag;
                    self.with_peer(id, |peer, io| peer.withdraw(io.ports, ticket, tag));
                }
            }
            Some(Subject::Stream(id)) => self.peers.all[id].stream.cancel(&mut self.requests, request, error),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn receive_stream(&mut self, id: PeerId, sink: RawSink, exact: bool) -> Begun {
        let peer = &mut self.peers.all[id];
        let (begun, taken) = peer.stream.receive(&mut self.requests, id, sink, exact);
        peer.credits.release(Class::Stream, taken);
        // Unread bytes may have been all that kept the connection open.
        if peer.credits.owed || peer.parting.heard_bye || !peer.is_watched() {
            self.with_peer(id, |peer, io| peer.watch(io.ports));
        }
        begun
    }

    pub fn unread_in_stream(&self, id: PeerId) -> usize {
        self.peers.all[id].stream.unread()
    }

    #[inline]
    pub fn has_mail(&self, class: Class) -> bool {
        self.mailbox.is_ready(class)
    }

    #[inline(always)]
    pub fn has_any_mail(&self) -> bool {
        self.has_mail(Class::Reply) || self.has_mail(Class::Request)
    }

    #[inline(always)]
    pub fn is_without_mail(&self) -> bool {
        self.mailbox.is_idle()
    }

    /// Messages to hand to their handlers, and then to [`handled`](Self::handled).
    #[inline]
    pub fn take_mail(&mut self, class: Class) -> Box<Batch> {
        self.mailbox.take(class)
    }

    #[inline(always)]
    pub fn handled(&mut self, class: Class, mut batch: Box<Batch>) {
        batch.settle(
            #[inline(always)]
            |Debt { peer, letters, price }| {
                self.settle(
                    peer,
                    letters,
                    #[inline(always)]
                    |credits| credits.release(class, price),
                )
            },
        );
        self.mailbox.give_back(class, batch);
        self.ports.push();
        self.advance_if_busy();
    }

    #[inline(always)]
    pub fn handled_alone(&mut self, handed @ Handed { letter, class, .. }: Handed<'_>) {
        self.mailbox.end_turn(handed, self.ports.unpushed > 0);
        let (id, price) = (letter.sender(), letter.body_len() + credit::OVERHEAD);
        self.settle(
            id,
            1,
            #[inline(always)]
            |credits| credits.pass(class, price),
        );
        self.ports.push();
        self.advance_if_busy();
    }

    #[inline(always)]
    fn settle(&mut self, id: PeerId, letters: usize, pay: impl FnOnce(&mut Credits)) {
        let peer = &mut self.peers.all[id];
        pay(&mut peer.credits);
        peer.references -= letters;
        if peer.references == peer.parting.weak || peer.credits.owed {
            self.peers.check_backlog(id);
            self.remove_if_forgotten(id);
        }
    }

    /// The memory that unexpected messages are counted as.
    #[cfg(test)]
    pub fn unexpected_memory(&self) -> usize {
        self.exchange.tags.limit.memory
    }
}
