//! What a worker does with the frames that arrive. Nothing in them is trusted.

use std::sync::atomic::{Ordering, fence};

use zerocopy::little_endian::U64;

use super::credit::Class;
use super::frame::{self, Get, MessageHead, Target, Update};
use super::lane::{Awaited, Lane, MAX_AWAITED, Reply};
use super::mailbox::Mailbox;
use super::peer::Peer;
use super::peers::Peers;
use super::ports;
use super::requests::Requests;
use super::{MAX_HEADER, MAX_PAYLOAD, PeerId};
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::memory::{Access, Action, Operator, RawAtomic, RawBytes, RegionTable, Regions};
use crate::transport::{Attributes, Inbox, Landing, LinkId, Station};

/// How a peer broke the protocol.
type Violation = &'static str;

const SHORT: Violation = "a frame is cut short";
const UNASKED: Violation = "a reply answers nothing";

/// The inbox for one poll of one interface.
pub struct Receiver<'a> {
    pub port: usize,
    pub attributes: &'a Attributes,
    pub lanes: &'a mut Vec<Option<(PeerId, usize)>>,
    pub peers: &'a mut Peers,
    pub effects: Effects<'a>,
}

/// What frames act on, apart from their peer.
pub struct Effects<'a> {
    pub requests: &'a mut Requests,
    pub mailbox: &'a mut Mailbox,
    pub table: &'a RegionTable,
    /// Taken at the first access, and held until the poll ends.
    pub regions: Option<Regions<'a>>,
}

/// The bytes after a head: still to be copied, or already at their landing.
#[derive(Clone, Copy)]
enum Payload<'a> {
    Here(RawBytes<'a>),
    Landed(usize),
}

impl Payload<'_> {
    #[inline]
    fn len(&self) -> usize {
        match self {
            Self::Here(bytes) => bytes.len(),
            Self::Landed(len) => *len,
        }
    }

    /// # Safety
    /// `target` must be writable for `self.len()` bytes.
    #[inline]
    unsafe fn place(self, target: *mut u8) {
        if let Self::Here(bytes) = self {
            // SAFETY: the caller's promise.
            unsafe { bytes.copy_to(target) };
        }
    }
}

impl<'a> Receiver<'a> {
    /// Runs `act` for the link's peer and lane, unless the peer has failed. A violation fails it.
    #[inline]
    fn on_lane<T>(
        &mut self,
        link: LinkId,
        act: impl FnOnce(&mut Effects<'a>, &mut Peer, usize) -> Result<T, Violation>,
    ) -> Option<T> {
        let (id, lane) = (*self.lanes.get(link)?)?;
        let peer = Some(&mut self.peers.all[id]).filter(|peer| peer.failure.is_none())?;
        let outcome = act(&mut self.effects, peer, lane).map_err(|violation| {
            emit!(Warn, "worker {} broke the protocol: {violation}", peer.worker);
            peer.fail(format_args!("{}: the peer broke the protocol: {violation}", self.attributes));
        });
        self.peers.check_backlog(id);
        outcome.ok()
    }
}

impl Inbox for Receiver<'_> {
    fn accepted(&mut self, link: LinkId, from: Station) {
        emit!(Debug, "worker {}: called over {}", from.worker, self.attributes);
        let peer = self.peers.find_or_add(from.worker);
        let planned =
            |lane: &Lane| (lane.port, lane.remote_interface, lane.link) == (self.port, from.interface, None);
        let index = peer.lanes.iter().position(planned).unwrap_or_else(|| {
            peer.lanes.push(Lane::new(self.port, self.attributes, from.interface));
            peer.lanes.len() - 1
        });
        (peer.lanes[index].link, peer.lanes[index].uncalled) = (Some(link), None);
        ports::assign(self.lanes, link, peer.id, index);
    }

    fn frame(&mut self, link: LinkId, frame: RawBytes<'_>) {
        self.on_lane(link, |effects, peer, lane| effects.apply(peer, lane, frame, None));
    }

    fn landing(&mut self, link: LinkId, start: RawBytes<'_>, frame_len: usize) -> Option<Landing> {
        self.on_lane(link, |effects, peer, lane| {
            Ok(effects.landing(&mut peer.lanes[lane], start, frame_len))
        })?
    }

    fn landed(&mut self, link: LinkId, start: RawBytes<'_>, frame_len: usize) {
        self.on_lane(link, |effects, peer, lane| {
            effects.apply(peer, lane, start, Some(frame_len - start.len()))
        });
    }

    fn completed(&mut self, link: LinkId, outcome: Result<()>) {
        self.on_lane(link, |effects, peer, lane| {
            peer.lanes[lane].posted.end_oldest(effects.requests, outcome.as_ref().err());
            Ok(())
        });
    }

    fn failed(&mut self, link: LinkId, reason: &str) {
        let attributes = self.attributes;
        self.on_lane(link, |_, peer, _| {
            peer.fail(format_args!("{attributes}: {reason}"));
            Ok(())
        });
    }
}

/// The get that is being answered, if `len` more bytes fit in it.
#[inline]
fn open_get(lane: &mut Lane, len: usize) -> Option<&mut Access> {
    match lane.awaited.0.front_mut()? {
        Awaited::Result(get @ Access { action: Action::Get, .. }, _) if len <= get.len => Some(get),
        _ => None,
    }
}

fn queue_reply(lane: &mut Lane, reply: Reply) -> Result<(), Violation> {
    // A refusal of writes may stand between any two answers.
    if lane.replies.len() > 2 * MAX_AWAITED {
        return Err("it asks for more than it reads");
    }
    lane.replies.push_back(reply);
    Ok(())
}

fn refuse_write(lane: &mut Lane) -> Result<(), Violation> {
    match lane.replies.back() {
        Some(Reply::Bare(frame::WRITE_REFUSED)) => Ok(()),
        _ => queue_reply(lane, Reply::Bare(frame::WRITE_REFUSED)),
    }
}

impl Effects<'_> {
    #[inline]
    fn resolve(&mut self, target: Target, len: usize, alignment: usize) -> Option<*mut u8> {
        // Whoever sees this write must also see those of the frames before it.
        fence(Ordering::Release);
        self.regions.get_or_insert_with(|| self.table.read()).resolve(
            target.region,
            target.offset.get(),
            len,
            alignment,
        )
    }

    fn landing(&mut self, lane: &mut Lane, mut start: RawBytes<'_>, frame_len: usize) -> Option<Landing> {
        let (head_len, payload) = match start.take()? {
            frame::PUT | frame::PUT_AND_ASK => {
                let head_len = 1 + size_of::<Target>();
                (head_len, self.resolve(start.take()?, frame_len - head_len, 1)?)
            }
            frame::DATA => (1, open_get(lane, frame_len - 1)?.local),
            _ => return None,
        };
        Some(Landing { head_len, payload })
    }

    /// If the payload has landed, `bytes` is only the frame's start, and `landed` counts the rest.
    #[inline]
    fn apply(
        &mut self,
        peer: &mut Peer,
        index: usize,
        mut bytes: RawBytes<'_>,
        landed: Option<usize>,
    ) -> Result<(), Violation> {
        let payload = |bytes| landed.map_or(Payload::Here(bytes), |rest| Payload::Landed(bytes.len() + rest));
        let lane = &mut peer.lanes[index];
        match bytes.take().ok_or(SHORT)? {
            kind @ (frame::PUT | frame::PUT_AND_ASK) => {
                let target = bytes.take().ok_or(SHORT)?;
                self.put(lane, target, payload(bytes))?;
                if kind == frame::PUT_AND_ASK {
                    queue_reply(lane, Reply::Bare(frame::ACK))?;
                }
            }
            frame::GET => {
                let Get { target: Target { region, offset }, len } = bytes.take().ok_or(SHORT)?;
                let len = usize::try_from(len.get()).unwrap_or(usize::MAX);
                queue_reply(lane, Reply::Data { region, offset: offset.get(), len })?;
            }
            kind @ (frame::UPDATE | frame::FETCH) => match (kind, self.update(bytes.take().ok_or(SHORT)?)?) {
                (frame::UPDATE, Some(_)) => {}
                (frame::UPDATE, None) => refuse_write(lane)?,
                (_, before) => queue_reply(lane, before.map_or(Reply::Bare(frame::REFUSED), Reply::Value))?,
            },
            frame::ASK => queue_reply(lane, Reply::Bare(frame::ACK))?,
            frame::MESSAGE => self.message(peer, index, bytes.take().ok_or(SHORT)?, bytes)?,
            frame::FRAGMENT => self.fragment(peer, index, bytes)?,
            frame::CREDIT => peer.credits.deposit(bytes.take().ok_or(SHORT)?),
            frame::DATA => self.data(lane, payload(bytes))?,
            frame::WRITE_REFUSED => self.requests.note_unheard(peer.id, &Error::Refused),
            kind @ (frame::VALUE | frame::ACK | frame::REFUSED) => self.answer(lane, kind, bytes)?,
            _ => return Err("a frame is of an unknown kind"),
        }
        Ok(())
    }

    #[inline]
    fn put(&mut self, lane: &mut Lane, target: Target, payload: Payload<'_>) -> Result<(), Violation> {
        let Some(place) = self.resolve(target, payload.len(), 1) else { return refuse_write(lane) };
        // SAFETY: `resolve` checked the range, and `self.regions` keeps the region in place.
        unsafe { payload.place(place) };
        Ok(())
    }

    /// What the word held before, or `None` if the peer may not have it.
    #[inline]
    fn update(&mut self, update: Update) -> Result<Option<u64>, Violation> {
        let (Some(operator), width @ (4 | 8)) = (Operator::from_code(update.operator), update.width.into())
        else {
            return Err("an atomic has an unknown operator or width");
        };
        let atomic = RawAtomic { operator, operand: update.operand.get(), expected: update.expected.get() };
        // SAFETY: `resolve` checked range and alignment, and `self.regions` keeps the region in place.
        Ok(self.resolve(update.target, width, width).map(|word| unsafe { atomic.apply(word, width) }))
    }

    #[inline]
    fn data(&mut self, lane: &mut Lane, payload: Payload<'_>) -> Result<(), Violation> {
        let get = open_get(lane, payload.len()).ok_or(UNASKED)?;
        // SAFETY: the get's buffer is valid until its request finishes, and `open_get` checked the length.
        unsafe { payload.place(get.take_front(payload.len()).local) };
        if get.len == 0 {
            lane.awaited.end_oldest(self.requests, None);
        }
        Ok(())
    }

    fn answer(&mut self, lane: &mut Lane, kind: u8, mut bytes: RawBytes<'_>) -> Result<(), Violation> {
        match (kind, lane.awaited.0.front()) {
            (
                frame::VALUE,
                Some(Awaited::Result(Access { action: Action::Atomic(_), local, len, .. }, _)),
            ) => {
                // SAFETY: the place for the result is valid until its request finishes.
                unsafe { RawAtomic::deliver(bytes.take::<U64>().ok_or(SHORT)?.get(), *local, *len) };
            }
            (frame::ACK, Some(Awaited::Ack)) | (frame::REFUSED, Some(Awaited::Result(..))) => {}
            _ => return Err(UNASKED),
        }
        lane.awaited.end_oldest(self.requests, (kind == frame::REFUSED).then_some(&Error::Refused));
        Ok(())
    }

    #[inline]
    fn message(
        &mut self,
        peer: &mut Peer,
        index: usize,
        head: MessageHead,
        body: RawBytes<'_>,
    ) -> Result<(), Violation> {
        let class = Class::from_code(head.class).ok_or("a message is of an unknown class")?;
        if usize::from(head.header_len.get()) > MAX_HEADER || head.payload_len.get() as usize > MAX_PAYLOAD {
            return Err("a message is too long");
        }
        if peer.lanes[index].assembling.is_some() || !peer.credits.charge(class, &head) {
            return Err("a message came out of turn or without credit");
        }
        // The first message earns the peer the rest of its window.
        peer.owes_credit |= peer.credits.due().is_some();
        if body.len() == head.body_len() {
            peer.references += 1;
            self.mailbox.park(class, peer.id, head, body);
            return Ok(());
        }
        peer.lanes[index].assembling = Some((head, Vec::with_capacity(head.body_len())));
        self.fragment(peer, index, body)
    }

    fn fragment(&mut self, peer: &mut Peer, index: usize, piece: RawBytes<'_>) -> Result<(), Violation> {
        let assembling = &mut peer.lanes[index].assembling;
        match assembling {
            Some((head, body)) if piece.len() <= head.body_len() - body.len() => piece.append_to(body),
            _ => return Err("a fragment belongs to no message"),
        }
        if let Some((head, body)) = assembling.take_if(|(head, body)| body.len() == head.body_len()) {
            let class = Class::from_code(head.class).expect("the first frame was checked");
            peer.references += 1;
            self.mailbox.park(class, peer.id, head, body[..].into());
        }
        Ok(())
    }
}
