//! What one link sends: frames and accesses, posted in batches with few completions.
//!
//! A refused access breaks both its queue pairs. The peer has then seen nothing that came after it, so the rest
//! is posted again on a new pair. That is why each direction of a link has pairs of its own.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::packets;
use super::queues::{MAX_FRAME, Queues};
use crate::error::{Error, Result};
use crate::memory::{Access, Action, Operator, RawBytes, copy};
use crate::transport::LinkId;
use crate::transport::verbs::abi::*;
use crate::transport::verbs::objects::{MemoryRegion, POST_BATCH, QueuePair, Request};
use crate::transport::verbs::pins::{Key, LocalKey};

/// In a request's id, above the link and the request's number. Without it, the id is a receive buffer's index.
pub const SEND: u64 = 1 << 63;
/// How much of a long transfer goes through one buffer: whole packets, at any MTU.
const PIECE: usize = 8 << 10;

pub fn link_of(completion: &Wc) -> LinkId {
    ((completion.wr_id - SEND) >> 32) as LinkId
}

/// The opcode and the two operands, if verbs has such an atomic.
pub fn atomic_form(access: &Access) -> Option<(u32, u64, u64)> {
    let (Action::Atomic(atomic), 8) = (access.action, access.len) else { return None };
    match atomic.operator {
        Operator::Load => Some((IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0)),
        Operator::Add => Some((IBV_WR_ATOMIC_FETCH_AND_ADD, atomic.operand, 0)),
        Operator::CompareSwap => Some((IBV_WR_ATOMIC_CMP_AND_SWP, atomic.expected, atomic.operand)),
        _ => None,
    }
}

struct Work {
    request: Request,
    buffer: u32,
    /// `None` for a frame or a probe.
    piece: Option<Piece>,
}

/// One request of an access.
struct Piece {
    is_last: bool,
    /// Where the buffer's contents belong afterwards, unless that is null.
    result: *mut u8,
    _cached: Option<Arc<MemoryRegion>>,
}

// SAFETY: the promise about an access's buffer holds whichever thread completes it.
unsafe impl Send for Piece {}

/// What is left of an access that needs more requests than there was room for.
struct Transfer {
    rest: Access,
    key: Key,
    /// Without one, it goes through the buffers.
    local: Option<LocalKey>,
}

pub struct Sender {
    /// It comes first, so that it is destroyed before the registrations that it uses.
    pair: Option<QueuePair>,
    is_connected: bool,
    /// The longest send or write that the pair may be given, if there is such a limit.
    packet: Option<usize>,
    /// The path's MTU is two to this power.
    mtu_bits: u32,
    /// The number of the oldest request's first packet.
    oldest_packet: u32,
    link: LinkId,
    /// Not known to be complete. The first has the number `oldest`.
    works: VecDeque<Work>,
    oldest: u32,
    posted: usize,
    /// Posted since the last that is signalled.
    unsignalled: usize,
    transfer: Option<Transfer>,
    /// Since when a completion has been due with this as `oldest`.
    overdue: Option<(u32, Instant)>,
    /// Something was posted since this was last cleared.
    pub is_lively: bool,
    pub failure: Option<String>,
}

impl Sender {
    pub fn new(link: LinkId) -> Self {
        let (pair, works, transfer, failure) = Default::default();
        Self {
            pair,
            is_connected: false,
            packet: None,
            mtu_bits: 0,
            oldest_packet: 0,
            link,
            works,
            oldest: 0,
            posted: 0,
            unsignalled: 0,
            transfer,
            overdue: None,
            is_lively: true,
            failure,
        }
    }

    /// Replaces the queue pair with one that waits for [`connect`](Self::connect).
    pub fn renew(&mut self, queues: &Queues) -> Result<&QueuePair> {
        (self.pair, self.is_connected, self.posted, self.unsignalled) = (None, false, 0, 0);
        self.overdue = None;
        Ok(self.pair.insert(queues.pair(queues.depth * queues.parts)?))
    }

    pub fn connect<T>(
        &mut self,
        packet: Option<usize>,
        (mtu, first_packet): (usize, u32),
        start: impl FnOnce(&QueuePair) -> Result<T>,
    ) -> Result<T> {
        let unasked = || Error::Invalid("the peer has granted what was not asked for".into());
        let started = start(self.pair.as_ref().filter(|_| !self.is_connected).ok_or_else(unasked)?)?;
        (self.is_connected, self.packet) = (true, packet);
        (self.mtu_bits, self.oldest_packet) = (mtu.ilog2(), first_packet);
        Ok(started)
    }

    pub fn is_connected(&self) -> bool {
        self.is_connected
    }

    #[inline]
    pub fn has_room(&self, queues: &Queues) -> bool {
        self.is_connected && self.works.len() < queues.depth && !queues.free.is_empty()
    }

    #[inline]
    pub fn has_transfer(&self) -> bool {
        self.transfer.is_some()
    }

    /// Whether all that it has sent is known to have arrived, or never will.
    pub fn is_drained(&self) -> bool {
        self.works.is_empty() || !self.is_connected
    }

    /// Adds a request that `fill` completes, given its buffer. There must be room.
    #[inline]
    fn add(
        &mut self,
        queues: &mut Queues,
        len: usize,
        fill: impl FnOnce(&mut Request, *mut u8) -> Option<Piece>,
    ) {
        let buffer = queues.free.pop().expect("there is room");
        let mut request =
            Request { work: SendWr::default(), buffer: queues.sends.piece(buffer as usize, len) };
        let piece = fill(&mut request, queues.sends.at(buffer as usize));
        self.works.push_back(Work { request, buffer, piece });
        if self.works.len() - self.posted >= POST_BATCH {
            self.flush(queues);
        }
    }

    /// There must be room. Without parts, it only carries the credits.
    #[inline]
    pub fn add_frame(&mut self, queues: &mut Queues, parts: &[RawBytes<'_>], credits: u32) {
        self.add(queues, RawBytes::total(parts), |request, mut room| {
            for part in parts {
                // SAFETY: the buffer is free, and has been checked to hold all the parts.
                unsafe { part.copy_to(room) };
                room = room.wrapping_add(part.len());
            }
            (request.work.opcode, request.work.imm_data) = (IBV_WR_SEND_WITH_IMM, credits.to_be());
            None
        })
    }

    /// An empty write, which needs no key, and which the peer's adapter answers even if the peer is stopped.
    pub fn probe(&mut self, queues: &mut Queues) {
        if self.has_room(queues) {
            self.add(queues, 0, |request, _| {
                (request.work.opcode, request.work.send_flags) = (IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
                None
            });
            self.flush(queues);
        }
    }

    /// Whether a completion has been due, at every call, for so long.
    pub fn is_stuck(&mut self, now: Instant, patience: Duration) -> bool {
        let known = self.overdue.filter(|&(oldest, _)| oldest == self.oldest);
        let is_due = self.is_connected && self.posted > self.unsignalled;
        self.overdue = is_due.then(|| known.unwrap_or((self.oldest, now)));
        self.overdue.is_some_and(|(_, since)| now - since >= patience)
    }

    /// There must be room, and no transfer. A put that fits in one buffer is copied by the time this returns.
    #[inline]
    pub fn add_access(&mut self, queues: &mut Queues, access: Access, key: Key) {
        let local =
            (access.len > MAX_FRAME).then(|| queues.port.pins.local_key(access.local, access.len)).flatten();
        self.add_transfer(queues, access, key, local);
    }

    /// Like `add_access`, with the key of the buffer if it has one.
    #[inline]
    pub fn add_transfer(&mut self, queues: &mut Queues, access: Access, key: Key, local: Option<LocalKey>) {
        self.transfer = Some(Transfer { rest: access, key, local });
        self.continue_transfer(queues);
    }

    pub fn continue_transfer(&mut self, queues: &mut Queues) {
        while self.has_room(queues)
            && let Some(mut transfer) = self.transfer.take()
        {
            let (left, most) = (transfer.rest.len, queues.port.max_message);
            let is_cut = self.packet.is_some() && matches!(transfer.rest.action, Action::Put);
            let len = match transfer.local.is_some() && !is_cut {
                // The CPU copies the data of short requests, which it cannot do for a GPU. So no rest is left that
                // short.
                true if (most + 1..=most + MAX_FRAME).contains(&left) => most / 2,
                true => left.min(most),
                false if left > MAX_FRAME => PIECE,
                false => left,
            };
            let access = transfer.rest.take_front(len);
            let bounced = if transfer.local.is_some() { 0 } else { access.len };
            self.add(queues, bounced, |request, room| Some(transfer.fill(access, request, room)));
            self.transfer = Some(transfer).filter(|transfer| transfer.rest.len > 0);
        }
    }

    /// Posts what has been added.
    #[inline]
    pub fn flush(&mut self, queues: &Queues) {
        let (Some(pair), true) = (&self.pair, self.is_connected && self.posted < self.works.len()) else {
            return;
        };
        let mut is_awaited = false;
        let (count, most_unsignalled) = (self.works.len(), POST_BATCH.min(queues.depth / 2));
        for (index, Work { request, piece, .. }) in (self.posted..).zip(self.works.range_mut(self.posted..)) {
            let Request { work, buffer } = request;
            work.wr_id = SEND | (self.link as u64) << 32 | u64::from(self.oldest.wrapping_add(index as u32));
            // A new pair may take less inline than the one that a request was first posted on.
            work.send_flags &= !IBV_SEND_INLINE;
            if matches!(work.opcode, IBV_WR_SEND_WITH_IMM | IBV_WR_RDMA_WRITE)
                && (1..=pair.max_inline).contains(&(buffer.length as usize))
            {
                work.send_flags |= IBV_SEND_INLINE;
            }
            is_awaited |= piece.is_some();
            self.unsignalled += 1;
            // Requests that wait for a later completion must leave half of the buffers to the other links.
            let is_due = index + 1 == count && (is_awaited || queues.free.len() < queues.sends.count / 2);
            if is_due || work.send_flags & IBV_SEND_SIGNALED != 0 || self.unsignalled >= most_unsignalled {
                work.send_flags |= IBV_SEND_SIGNALED;
                self.unsignalled = 0;
            }
        }
        let requests = self.works.range_mut(self.posted..).map(|work| &mut work.request);
        // SAFETY: a buffer is freed only when its request is complete or the pair is gone, and the same goes for
        // ending an access, which frees the program's buffer.
        let outcome = unsafe {
            match self.packet {
                None => pair.send(requests),
                Some(packet) => pair
                    .send(Vec::from_iter(requests.flat_map(|whole| packets::cut(*whole, packet))).iter_mut()),
            }
        };
        (self.posted, self.is_lively) = (count, true);
        if let Err(cause) = outcome {
            (self.is_connected, self.failure) = (false, Some(format!("cannot post a request: {cause}")));
        }
    }

    /// Takes a completion, and calls `ended` for each access that it ends. Returns whether one was refused, so
    /// that the pair has to be renewed.
    #[inline]
    pub fn complete(
        &mut self,
        queues: &mut Queues,
        completion: &Wc,
        mut ended: impl FnMut(Result<()>),
    ) -> bool {
        let before = (completion.wr_id as u32).wrapping_sub(self.oldest) as usize;
        let is_ours =
            self.is_connected && self.pair.as_ref().is_some_and(|pair| pair.number == completion.qp_num);
        if !is_ours || before >= self.posted {
            return false;
        }
        let is_refused = completion.status == IBV_WC_REM_ACCESS_ERR && self.works[before].piece.is_some();
        if completion.status != IBV_WC_SUCCESS && !is_refused {
            self.fail(queues, completion);
            return false;
        }
        let count = before + usize::from(!is_refused);
        (self.oldest, self.posted) = (self.oldest.wrapping_add(count as u32), self.posted - count);
        for Work { request, buffer, piece } in self.works.drain(..count) {
            queues.free.push(buffer);
            self.oldest_packet = self.oldest_packet.wrapping_add(packets::count(&request, self.mtu_bits));
            let Some(Piece { is_last, result, .. }) = piece else { continue };
            if !result.is_null() {
                // SAFETY: the device has filled the buffer, and the access's own is valid until it ends.
                unsafe { copy(queues.sends.at(buffer as usize), result, request.buffer.length as usize) };
            }
            if is_last {
                ended(Ok(()));
            }
        }
        if is_refused {
            self.drop_oldest_access(queues);
            ended(Err(Error::Refused));
        }
        is_refused
    }

    /// For a pair whose receiver has broken at this packet: what that has carried out must not take effect again on
    /// the next pair, but still has to complete in its turn.
    pub fn void_before(&mut self, packet: u32) -> Result<()> {
        let mut taken = packet.wrapping_sub(self.oldest_packet) % packets::NUMBERS;
        for Work { request, .. } in self.works.range_mut(..self.posted) {
            let Some(rest) = taken.checked_sub(packets::count(request, self.mtu_bits)) else { return Ok(()) };
            taken = rest;
            match request.work.opcode {
                IBV_WR_RDMA_READ => {}
                IBV_WR_SEND_WITH_IMM | IBV_WR_RDMA_WRITE => {
                    (request.work.opcode, request.buffer.length) = (IBV_WR_RDMA_WRITE, 0)
                }
                _ => {
                    return Err(Error::System("the peer's queue pair broke, with an atomic's result".into()));
                }
            }
        }
        let invented =
            || Error::Invalid("the peer broke the protocol: it has taken more than was sent".into());
        (taken == 0).then_some(()).ok_or_else(invented)
    }

    #[cold]
    fn drop_oldest_access(&mut self, queues: &mut Queues) {
        (self.pair, self.is_connected) = (None, false);
        let mut has_ended = false;
        self.works.retain(|work| {
            let Some(piece) = work.piece.as_ref().filter(|_| !has_ended) else { return true };
            has_ended = piece.is_last;
            queues.free.push(work.buffer);
            false
        });
        self.transfer.take_if(|_| !has_ended);
    }

    #[cold]
    fn fail(&mut self, queues: &Queues, completion: &Wc) {
        let status = queues.port.device.describe_status(completion);
        self.is_connected = false;
        self.failure = Some(match completion.status {
            IBV_WC_RETRY_EXC_ERR => queues.port.explain_silence(&status),
            IBV_WC_LOC_PROT_ERR => format!("{status}: a region was dropped while a transfer used its memory"),
            _ => status,
        });
    }

    /// The device touches none of its memory after this.
    pub fn stop(&mut self, queues: &mut Queues) {
        (self.pair, self.is_connected, self.transfer, self.posted) = (None, false, None, 0);
        queues.free.extend(self.works.drain(..).map(|work| work.buffer));
    }

    /// Gives the accesses' buffers up, and asks to be told when the rest has arrived.
    pub fn wind_up(&mut self, queues: &mut Queues) {
        self.transfer = None;
        self.works
            .iter_mut()
            .filter_map(|work| work.piece.as_mut())
            .for_each(|piece| piece.result = null_mut());
        if !self.is_drained() {
            self.probe(queues);
            self.flush(queues);
        }
    }
}

impl Transfer {
    /// Makes a request of `access`, which has just been taken off the front. `room` is the request's buffer.
    #[inline]
    fn fill(&self, access: Access, request: &mut Request, room: *mut u8) -> Piece {
        let (remote_addr, rkey) = (self.key.start.get().wrapping_add(access.offset), self.key.rkey.get());
        let (is_put, rdma) = (matches!(access.action, Action::Put), RdmaTarget { remote_addr, rkey });
        (request.work.opcode, request.work.wr) = match atomic_form(&access) {
            Some((opcode, compare_add, swap)) => {
                (opcode, SendTarget { atomic: AtomicTarget { remote_addr, compare_add, swap, rkey } })
            }
            None => (if is_put { IBV_WR_RDMA_WRITE } else { IBV_WR_RDMA_READ }, SendTarget { rdma }),
        };
        let mut piece = Piece { is_last: self.rest.len == 0, result: null_mut(), _cached: None };
        match &self.local {
            Some(LocalKey { lkey, cached }) => {
                request.buffer =
                    Sge { addr: access.local.addr() as u64, length: access.len as u32, lkey: *lkey };
                piece._cached = cached.clone();
            }
            // SAFETY: the buffer is free and holds the piece, and the source is valid until the access ends.
            None if is_put => unsafe { copy(access.local, room, access.len) },
            None => piece.result = access.local,
        }
        piece
    }
}
