//! Frames of active messages, tagged messages and streams.

use zerocopy::little_endian::U64;

use super::{Effects, Payload, SHORT, Violation};
use crate::config::Scheme;
use crate::error::Error;
use crate::memory::{RawBytes, Store};
use crate::protocol::credit::{self, Class, OFFER_PRICE};
use crate::protocol::exchange::{Claim, Task, Terms};
use crate::protocol::frame::{self, Head, MessageHead, ParcelHead};
use crate::protocol::lane::Io;
use crate::protocol::ledger::Ticket;
use crate::protocol::mailbox::Enclosure;
use crate::protocol::peer::Peer;
use crate::protocol::requests::Received;
use crate::protocol::tag_queue::NodeId;
use crate::protocol::tags::{Arrival, Body, Receive, SMALL, Taker, check_fit};
use crate::protocol::{MAX_HEADER, MAX_PARKED};
use crate::transport::Annex;

const UNKNOWN_CLASS: Violation = "a message is of an unknown class";
const TOO_LONG: Violation = "a message is too long";
const MISMEASURED: Violation = "a message is not as long as it said";
const NO_MEMORY: Violation =
    "it sent eagerly a message for which there is no memory; lower UCX_RNDV_THRESH there";

/// An eager message of which more frames may be to come.
pub struct Inflow {
    lane: usize,
    received: Received,
    filled: usize,
    /// Its first frame is still landing.
    opening: bool,
    target: Target,
}

enum Target {
    Receive(Receive, Option<Claim>),
    Unexpected(NodeId, Store),
    /// With the header.
    Letter(Vec<u8>, Store),
    /// It does not fit its receive.
    Nowhere,
}

impl Inflow {
    /// Where the next `len` bytes belong, if they are due and go to one place.
    fn place(&mut self, lane: usize, len: usize) -> Option<*mut u8> {
        let start = match &mut self.target {
            Target::Receive(receive, _) => receive.sink.contiguous()?,
            Target::Unexpected(_, store) | Target::Letter(_, store) => store.as_mut_ptr(),
            Target::Nowhere => return None,
        };
        self.expects(lane, len).then(|| start.wrapping_add(self.filled))
    }

    fn expects(&self, lane: usize, len: usize) -> bool {
        lane == self.lane && len <= self.received.len - self.filled
    }

    /// Returns whether the message is whole.
    #[inline]
    fn fill(&mut self, lane: usize, payload: Payload<'_>) -> Result<bool, Violation> {
        if !self.expects(lane, payload.len()) {
            return Err("a message is longer than it said");
        }
        match &mut self.target {
            Target::Receive(receive, _) => payload.write(&mut receive.sink, self.filled),
            // SAFETY: the store is as long as the message, and the payload was just checked to fit.
            Target::Unexpected(_, store) | Target::Letter(_, store) => unsafe {
                payload.place(store.as_mut_ptr().add(self.filled))
            },
            Target::Nowhere => {}
        }
        self.filled += payload.len();
        Ok(self.filled == self.received.len)
    }

    pub fn abandon(self, io: &mut Io<'_>, error: &Error) {
        let tasks = &mut io.exchange.tasks;
        match self.target {
            Target::Receive(receive, claim) => {
                tasks.extend(claim.map(Task::Acknowledge));
                receive.fail(io.requests, error.clone());
            }
            Target::Unexpected(id, _) => io.exchange.tags.arrived(io.requests, tasks, id, Err(error.clone())),
            Target::Letter(..) | Target::Nowhere => {}
        }
    }
}

pub fn landing(peer: &mut Peer, lane: usize, class: u8, len: usize) -> Option<*mut u8> {
    peer.inflows.get_mut(usize::from(class))?.as_mut()?.place(lane, len)
}

#[inline]
fn charge(peer: &mut Peer, class: Class, price: usize) -> Result<(), Violation> {
    if peer.credits.charge(class, price) { Ok(()) } else { Err("a message came without credit") }
}

fn claim(peer: &mut Peer, offer: Ticket) -> Option<Claim> {
    peer.references += usize::from(offer != Ticket::NONE);
    (offer != Ticket::NONE).then_some(Claim { peer: peer.id, offer })
}

fn take_bytes(bytes: &mut RawBytes<'_>, len: usize) -> Result<Vec<u8>, Violation> {
    let taken = RawBytes::concat(&[bytes.front(len)]);
    if bytes.skip(len) == len { Ok(taken) } else { Err(SHORT) }
}

/// Without a receive, the messages after one of `len` bytes would be copied aside. For small ones that is cheaper than
/// a pause, unless the program waits for the one that has just come.
#[inline]
pub fn wants_pause(out_of_receives: bool, is_awaited: bool, len: usize) -> bool {
    out_of_receives && (is_awaited || len > SMALL)
}

/// Checks an active message of which `body_len` bytes have come, and charges the peer for it.
#[inline(always)]
fn admit_active(peer: &mut Peer, head: MessageHead, body_len: usize) -> Result<Class, Violation> {
    let class =
        Class::of_message(head.class()).filter(|&class| class != Class::Tagged).ok_or(UNKNOWN_CLASS)?;
    if head.header_len() > MAX_HEADER || head.body_len() > MAX_HEADER + MAX_PARKED {
        return Err(TOO_LONG);
    }
    if body_len != head.body_len() {
        return Err(MISMEASURED);
    }
    charge(peer, class, credit::price(class, body_len))?;
    peer.references += 1;
    Ok(class)
}

impl Effects<'_> {
    #[inline]
    fn pause_if(&mut self, out_of_receives: bool, len: usize) {
        self.wants_pause = wants_pause(out_of_receives, self.is_awaited, len);
    }

    #[inline(always)]
    pub(super) fn message(
        &mut self,
        peer: &mut Peer,
        head: MessageHead,
        body: RawBytes<'_>,
    ) -> Result<(), Violation> {
        let class = admit_active(peer, head, body.len())?;
        self.mailbox.park(class, peer.id, head, body);
        self.wants_pause = self.expects_no_more;
        Ok(())
    }

    /// Only the payload of an active message may come in an annex.
    pub(super) fn annexed_message(
        &mut self,
        peer: &mut Peer,
        mut front: RawBytes<'_>,
        annex: Annex,
    ) -> Result<(), Violation> {
        let Head(kind, head) = front.take::<Head<MessageHead>>().ok_or(SHORT)?;
        if kind != frame::MESSAGE || front.len() != head.header_len() {
            return Err(MISMEASURED);
        }
        let class = admit_active(peer, head, front.len() + annex.raw().len())?;
        self.mailbox.park_enclosed(class, peer.id, head.id(), front, Enclosure::Annexed(annex));
        Ok(())
    }

    /// Deals with a whole tagged message if it is the common case, and returns whether it did.
    #[inline(always)]
    pub(super) fn tagged_in_order(&mut self, peer: &mut Peer, tag: u64, bytes: RawBytes<'_>) -> bool {
        if !peer.credits.peer_has_credit(Class::Tagged) {
            return false;
        }
        let Some(took_last) = self.exchange.tags.arrive_in_order(self.requests, tag, bytes) else {
            return false;
        };
        peer.credits.pass(Class::Tagged, credit::price(Class::Tagged, bytes.len()));
        self.pause_if(took_last, bytes.len());
        true
    }

    pub(super) fn tagged(&mut self, peer: &mut Peer, tag: u64, bytes: RawBytes<'_>) -> Result<(), Violation> {
        let received @ Received { len, .. } = Received { tag, len: bytes.len() };
        match self.admit(peer, tag, credit::price(Class::Tagged, len))? {
            Some(mut receive) => match check_fit(received, &receive.sink) {
                Ok(()) => {
                    receive.sink.write(0, bytes);
                    receive.finish(self.requests, received);
                    self.pause_if(self.exchange.tags.has_no_receive(), len);
                }
                Err(error) => receive.fail(self.requests, error),
            },
            None => {
                let body = Body::copy_of(bytes).ok_or(NO_MEMORY)?;
                self.exchange.tags.keep(peer.id, tag, Arrival { len, claim: None, body });
            }
        }
        Ok(())
    }

    /// Settles the credit for a tagged message, and takes the receive that wants it, if any.
    #[inline]
    fn admit(&mut self, peer: &mut Peer, tag: u64, price: usize) -> Result<Option<Receive>, Violation> {
        charge(peer, Class::Tagged, price)?;
        let tags = &mut self.exchange.tags;
        let receive = tags.take_posted(self.requests, tag);
        if receive.is_some() || tags.limit.has_room_for(price) {
            peer.credits.release(Class::Tagged, price);
        } else {
            tags.held_back.extend((peer.credits.withheld == 0).then_some(peer.id));
            peer.credits.withheld += price;
        }
        Ok(receive)
    }

    /// The match has to be made before the first frame is whole, for that frame to land.
    pub(super) fn parcel_landing(
        &mut self,
        peer: &mut Peer,
        lane: usize,
        head: ParcelHead,
        len: usize,
    ) -> Result<Option<*mut u8>, Violation> {
        if (head.class, head.delivery, head.header_len.get()) != (Class::Tagged as u8, frame::EAGER, 0) {
            return Ok(None);
        }
        if peer.inflows[Class::Tagged as usize].is_none() {
            let inflow = Inflow { opening: true, ..self.open_tagged(peer, lane, head)? };
            peer.inflows[Class::Tagged as usize] = Some(Box::new(inflow));
        }
        Ok(landing(peer, lane, head.class, len))
    }

    pub(super) fn parcel(
        &mut self,
        peer: &mut Peer,
        lane: usize,
        head: ParcelHead,
        mut payload: Payload<'_>,
    ) -> Result<(), Violation> {
        let class = Class::of_message(head.class).ok_or(UNKNOWN_CLASS)?;
        if let Some(inflow) = &mut peer.inflows[class as usize] {
            return match std::mem::take(&mut inflow.opening) {
                true => self.more(peer, lane, head.class, payload),
                false => Err("a message began before the last had ended"),
            };
        }
        let (header_len, Payload::Here(bytes)) = (head.header_len.get().into(), &mut payload) else {
            return Err(SHORT);
        };
        if header_len > MAX_HEADER || isize::try_from(head.len.get()).is_err() {
            return Err(TOO_LONG);
        }
        let header = take_bytes(bytes, header_len)?;
        if head.delivery != frame::EAGER {
            return self.offered(peer, class, head, &header, *bytes);
        }
        let inflow = match class {
            Class::Tagged => self.open_tagged(peer, lane, head)?,
            _ => {
                let received = head.received();
                charge(peer, class, credit::price(class, header_len + received.len))?;
                let target = Target::Letter(header, Store::new(received.len).ok_or(NO_MEMORY)?);
                Inflow { lane, received, filled: 0, opening: false, target }
            }
        };
        self.start_inflow(peer, class, inflow, payload)
    }

    /// Most messages are one frame, and need no place in the peer.
    #[inline]
    fn start_inflow(
        &mut self,
        peer: &mut Peer,
        class: Class,
        mut inflow: Inflow,
        payload: Payload<'_>,
    ) -> Result<(), Violation> {
        let outcome = inflow.fill(inflow.lane, payload);
        match outcome {
            Ok(true) => self.close(peer, class, inflow),
            _ => peer.inflows[class as usize] = Some(Box::new(inflow)),
        }
        outcome.map(drop)
    }

    fn open_tagged(&mut self, peer: &mut Peer, lane: usize, head: ParcelHead) -> Result<Inflow, Violation> {
        let received @ Received { tag, len } = head.received();
        let target = match self.admit(peer, tag, credit::price(Class::Tagged, len))? {
            Some(receive) => {
                let claim = claim(peer, head.ticket);
                self.fitting(receive, received, claim)
                    .map_or(Target::Nowhere, |receive| Target::Receive(receive, claim))
            }
            None => {
                let store = Store::new(len).ok_or(NO_MEMORY)?;
                let (claim, body) =
                    (claim(peer, head.ticket).map(Box::new), Body::Arriving(Taker::Undecided));
                Target::Unexpected(self.exchange.tags.keep(peer.id, tag, Arrival { len, claim, body }), store)
            }
        };
        Ok(Inflow { lane, received, filled: 0, opening: false, target })
    }

    /// The receive, unless it is too short. Then it fails, and the sender is done.
    fn fitting(&mut self, receive: Receive, received: Received, claim: Option<Claim>) -> Option<Receive> {
        let Err(error) = check_fit(received, &receive.sink) else { return Some(receive) };
        receive.fail(self.requests, error);
        self.exchange.tasks.extend(claim.map(Task::Acknowledge));
        None
    }

    pub(super) fn more(
        &mut self,
        peer: &mut Peer,
        lane: usize,
        class: u8,
        payload: Payload<'_>,
    ) -> Result<(), Violation> {
        let class = Class::of_message(class).ok_or(UNKNOWN_CLASS)?;
        let slot = &mut peer.inflows[class as usize];
        if slot.as_mut().ok_or("a fragment belongs to no message")?.fill(lane, payload)? {
            let inflow = slot.take().expect("it was just filled");
            self.close(peer, class, *inflow);
        }
        Ok(())
    }

    fn close(&mut self, peer: &mut Peer, class: Class, Inflow { received, target, .. }: Inflow) {
        let tasks = &mut self.exchange.tasks;
        match target {
            Target::Receive(receive, claim) => {
                tasks.extend(claim.map(Task::Acknowledge));
                receive.finish(self.requests, received);
                self.pause_if(self.exchange.tags.has_no_receive(), received.len);
            }
            Target::Unexpected(id, store) => self.exchange.tags.arrived(self.requests, tasks, id, Ok(store)),
            Target::Letter(header, store) => {
                peer.references += 1;
                self.mailbox.park_enclosed(
                    class,
                    peer.id,
                    received.tag as u8,
                    header[..].into(),
                    Enclosure::Stored(store),
                );
            }
            Target::Nowhere => {}
        }
    }

    fn offered(
        &mut self,
        peer: &mut Peer,
        class: Class,
        head: ParcelHead,
        header: &[u8],
        mut rest: RawBytes<'_>,
    ) -> Result<(), Violation> {
        let may_copy = head.delivery == frame::READ_OR_COPY;
        let listed = frame::SCHEMES.get(usize::from(head.delivery)).copied();
        let scheme =
            listed.or(may_copy.then_some(Scheme::Read)).ok_or("a rendezvous has an unknown scheme")?;
        let offset = rest.take::<U64>().ok_or(SHORT)?.get();
        if rest.len() > frame::MAX_KEY || head.ticket == Ticket::NONE {
            return Err("a rendezvous has too long a key, or no ticket");
        }
        let terms = Box::new(Terms { scheme, may_copy, key: RawBytes::concat(&[rest]), offset });
        let received @ Received { tag, len } = head.received();
        let receive = match class {
            Class::Tagged => self.admit(peer, tag, OFFER_PRICE)?,
            _ => charge(peer, class, OFFER_PRICE).map(|()| None)?,
        };
        let claim = claim(peer, head.ticket).expect("there is a ticket");
        if let Some(receive) = receive {
            let accept = self.fitting(receive, received, Some(claim)).map(|receive| Task::Accept {
                claim,
                terms,
                received,
                receive,
            });
            self.exchange.tasks.extend(accept);
            return Ok(());
        }
        let arrival = Arrival { len, claim: Some(Box::new(claim)), body: Body::Offered(terms) };
        if class == Class::Tagged {
            self.exchange.tags.keep(peer.id, tag, arrival);
        } else {
            let payload = Enclosure::Offered { arrival: self.exchange.tags.keep_aside(arrival), len };
            peer.references += 1;
            self.mailbox.park_enclosed(class, peer.id, tag as u8, header.into(), payload);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn stream(&mut self, peer: &mut Peer, payload: Payload<'_>) -> Result<(), Violation> {
        charge(peer, Class::Stream, payload.len())?;
        let taken = match payload {
            Payload::Here(bytes) => peer.stream.arrive(self.requests, bytes),
            Payload::Landed(len) if peer.stream.landed(self.requests, len) => len,
            Payload::Landed(_) => return Err("the stream came on two lanes"),
        };
        peer.credits.release(Class::Stream, taken);
        self.pause_if(taken > 0 && peer.stream.has_no_reader(), taken);
        Ok(())
    }
}
