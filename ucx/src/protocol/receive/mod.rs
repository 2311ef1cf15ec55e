//! What a worker does with the frames that arrive. Nothing in them is trusted.

mod accesses;
mod messages;
mod rendezvous;
mod short;

use zerocopy::little_endian::U64;

use super::PeerId;
use super::exchange::Exchange;
use super::frame::{self, Get, Target};
use super::lane::{Awaited, Lane, Reply};
use super::mailbox::Mailbox;
use super::peer::Peer;
use super::peers::Peers;
use super::ports;
use super::requests::Requests;
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::memory::{RawBytes, RawSink, Regions};
use crate::transport::{
    Annex, Arrivals, Attributes, Inbox, Landing, LinkId, Pace, Registrar, Session, Station,
};
use accesses::{end_write, open_get, queue_gather, queue_reply};
pub use messages::Inflow;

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
    pub exchange: &'a mut Exchange,
    pub registrar: &'a Registrar,
    /// Taken at the first access, and held until the poll ends.
    pub regions: Option<Regions<'a>>,
    /// The program waits for a request.
    pub is_awaited: bool,
    /// Looking for a frame after this one would probably be in vain, and would wait for a cache line.
    pub expects_no_more: bool,
    pub wants_pause: bool,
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

    #[inline]
    fn write(self, sink: &mut RawSink, offset: usize) {
        if let Self::Here(bytes) = self {
            sink.write(offset, bytes);
        }
    }
}

impl<'a> Receiver<'a> {
    /// Runs `act` for the link's peer and lane, unless the peer has failed. A violation fails it.
    #[inline(always)]
    fn on_lane<T>(
        &mut self,
        link: LinkId,
        act: impl FnOnce(&mut Effects<'a>, &mut Peer, usize) -> Result<T, Violation>,
    ) -> Option<T> {
        let (id, lane) = (*self.lanes.get(link)?)?;
        let peer = Some(&mut self.peers.all[id]).filter(|peer| peer.failure.is_none())?;
        let outcome = act(&mut self.effects, peer, lane).map_err(|violation| self.reject(id, violation));
        self.peers.check_backlog(id);
        outcome.ok()
    }

    #[cold]
    fn reject(&mut self, id: PeerId, violation: Violation) {
        let peer = &mut self.peers.all[id];
        emit!(Warn, "{peer} broke the protocol: {violation}");
        peer.fail(format_args!("{}: the peer broke the protocol: {violation}", self.attributes));
        self.peers.check_backlog(id);
    }

    /// Deals with a frame that is a whole message, or gives `None` if that is not simple. Such a frame
    /// can leave no work but a grant of credit.
    #[inline(always)]
    fn whole_message(&mut self, link: LinkId, mut bytes: RawBytes<'_>) -> Option<()> {
        let (id, _) = (*self.lanes.get(link)?)?;
        let peer = self.peers.all.get_mut(id).filter(|peer| peer.failure.is_none())?;
        let outcome = match bytes.take()? {
            frame::TAGGED => {
                self.effects.tagged_in_order(peer, bytes.take::<U64>()?.get(), bytes).then_some(Ok(()))?
            }
            frame::MESSAGE => self.effects.message(peer, bytes.take()?, bytes),
            frame::STREAM => self.effects.stream(peer, Payload::Here(bytes)),
            _ => return None,
        };
        match outcome {
            Ok(()) if peer.credits.owed => self.peers.check_backlog(id),
            Ok(()) => {}
            Err(violation) => self.reject(id, violation),
        }
        Some(())
    }

    #[inline(never)]
    fn any_frames(&mut self, link: LinkId, arrivals: &mut Arrivals<'_>) {
        self.effects.expects_no_more = arrivals.after_silence;
        arrivals.deliver(
            #[inline(always)]
            |frame| self.frame(link, frame),
        );
    }

    #[inline(never)]
    fn any_frame(&mut self, link: LinkId, frame: RawBytes<'_>) {
        if self.plain_write(link, frame).is_none() {
            self.on_lane(link, |effects, peer, lane| effects.apply(peer, lane, frame, None));
        }
    }

    /// Applies a put or an update that needs no answer, and so leaves no work. `None` if the frame is anything else.
    #[inline(always)]
    fn plain_write(&mut self, link: LinkId, mut bytes: RawBytes<'_>) -> Option<()> {
        let kind @ (frame::PUT | frame::UPDATE) = bytes.take()? else { return None };
        let (id, _) = (*self.lanes.get(link)?)?;
        self.peers.all.get(id).filter(|peer| peer.failure.is_none())?;
        if kind == frame::UPDATE {
            return self.effects.update(bytes.take()?).ok()?.map(drop);
        }
        let place = self.effects.resolve(bytes.take()?, bytes.len(), 1)?;
        // SAFETY: `resolve` checked the range, and the effects keep the region in place.
        unsafe { bytes.copy_to(place) };
        Some(())
    }
}

impl Inbox for Receiver<'_> {
    fn accepted(&mut self, link: LinkId, from: Station, session: Session) {
        emit!(Debug, "worker {}: called over {}", from.worker, self.attributes);
        let max_rails = self.peers.max_rails;
        let peer = self.peers.answer(from.worker, session);
        let index = peer.add_lane(Lane::new(self.port, self.attributes, from.interface), max_rails);
        (peer.lanes[index].link, peer.lanes[index].uncalled) = (Some(link), None);
        let id = peer.id;
        ports::assign(self.lanes, link, id, index);
        self.peers.check_backlog(id);
    }

    fn frames(&mut self, link: LinkId, arrivals: &mut Arrivals<'_>) {
        if !arrivals.may_pause || self.series(link, arrivals).is_none() {
            self.any_frames(link, arrivals);
        }
    }

    #[inline(always)]
    fn frame(&mut self, link: LinkId, frame: RawBytes<'_>) -> Pace {
        if self.whole_message(link, frame).is_none() {
            self.any_frame(link, frame);
        }
        if self.effects.wants_pause { Pace::Pause } else { Pace::Continue }
    }

    fn annexed_frame(&mut self, link: LinkId, front: RawBytes<'_>, annex: Annex) {
        self.on_lane(link, |effects, peer, _| effects.annexed_message(peer, front, annex));
    }

    fn landing(&mut self, link: LinkId, start: RawBytes<'_>, frame_len: usize) -> Option<Landing> {
        self.on_lane(link, |effects, peer, lane| effects.landing(peer, lane, start, frame_len))?
    }

    fn landed(&mut self, link: LinkId, start: RawBytes<'_>, frame_len: usize) {
        self.on_lane(link, |effects, peer, lane| {
            effects.apply(peer, lane, start, Some(frame_len - start.len()))
        });
    }

    fn completed(&mut self, link: LinkId, outcome: Result<()>) {
        self.on_lane(link, |effects, peer, lane| {
            if let (Err(error), Some(Awaited::Ack(_))) = (&outcome, peer.lanes[lane].posted.0.front()) {
                effects.requests.note_unheard(peer.id, error);
            }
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

impl Effects<'_> {
    fn landing(
        &mut self,
        peer: &mut Peer,
        index: usize,
        mut start: RawBytes<'_>,
        frame_len: usize,
    ) -> Result<Option<Landing>, Violation> {
        let shown = start.len();
        // Of a frame whose head has been taken off `start`.
        let payload_len = |start: RawBytes<'_>| frame_len - (shown - start.len());
        let payload = match start.take().ok_or(SHORT)? {
            frame::PUT | frame::PUT_AND_ASK => {
                self.resolve(start.take().ok_or(SHORT)?, payload_len(start), 1)
            }
            frame::DATA => open_get(&mut peer.lanes[index], payload_len(start)).map(|get| get.local),
            frame::PARCEL => {
                self.parcel_landing(peer, index, start.take().ok_or(SHORT)?, payload_len(start))?
            }
            frame::MORE => messages::landing(peer, index, start.take().ok_or(SHORT)?, payload_len(start)),
            frame::STREAM => peer.stream.landing(payload_len(start)),
            frame::CHUNK => self.chunk_landing(peer, start.take().ok_or(SHORT)?, payload_len(start)),
            _ => None,
        };
        Ok(payload.map(|payload| Landing { head_len: shown - start.len(), payload }))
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
            kind @ (frame::UPDATE | frame::UPDATE_AND_ASK) => {
                let applied = self.update(bytes.take().ok_or(SHORT)?)?.is_some();
                end_write(lane, applied, kind == frame::UPDATE_AND_ASK)?;
            }
            frame::FETCH => {
                let before = self.update(bytes.take().ok_or(SHORT)?)?;
                queue_reply(lane, before.map_or(Reply::Bare(frame::REFUSED), Reply::Value))?;
            }
            kind @ (frame::SCATTER | frame::SCATTER_AND_ASK) => {
                let applied = self.scatter(bytes.take().ok_or(SHORT)?, bytes)?;
                end_write(lane, applied, kind == frame::SCATTER_AND_ASK)?;
            }
            kind @ (frame::STAGE | frame::STAGE_LAST) => self.stage(lane, kind, bytes)?,
            frame::GATHER => queue_gather(lane, bytes.take().ok_or(SHORT)?, bytes)?,
            frame::ASK => queue_reply(lane, Reply::Bare(frame::ACK))?,
            frame::MESSAGE => self.message(peer, bytes.take().ok_or(SHORT)?, bytes)?,
            frame::TAGGED => self.tagged(peer, bytes.take::<U64>().ok_or(SHORT)?.get(), bytes)?,
            frame::PARCEL => self.parcel(peer, index, bytes.take().ok_or(SHORT)?, payload(bytes))?,
            frame::MORE => self.more(peer, index, bytes.take().ok_or(SHORT)?, payload(bytes))?,
            frame::STREAM => self.stream(peer, payload(bytes))?,
            frame::READY => self.ready(peer, bytes.take().ok_or(SHORT)?, bytes)?,
            frame::CHUNK => self.chunk(peer, bytes.take().ok_or(SHORT)?, payload(bytes))?,
            frame::SHARE => self.share(peer, bytes.take().ok_or(SHORT)?)?,
            frame::SHARE_OVER => {
                self.share_over(peer, bytes.take().ok_or(SHORT)?, bytes.take().ok_or(SHORT)?)
            }
            frame::WRITTEN => self.written(peer, bytes.take().ok_or(SHORT)?)?,
            frame::FINISHED => self.end_offer(peer, bytes.take().ok_or(SHORT)?, false)?,
            frame::WITHDRAWN => self.end_offer(peer, bytes.take().ok_or(SHORT)?, true)?,
            frame::WITHDRAW => self.withdraw(peer, bytes.take().ok_or(SHORT)?),
            frame::BYE => peer.hear_bye(self.requests, self.exchange),
            frame::DONE => peer.parting.heard_done = true,
            frame::CREDIT => peer.credits.deposit(bytes.take().ok_or(SHORT)?),
            frame::DATA => self.data(lane, payload(bytes))?,
            frame::WRITE_REFUSED => self.requests.note_unheard(peer.id, &Error::Refused),
            kind @ (frame::VALUE | frame::GATHERED | frame::ACK | frame::REFUSED) => {
                self.answer(lane, kind, bytes)?
            }
            _ => return Err("a frame is of an unknown kind"),
        }
        Ok(())
    }
}
