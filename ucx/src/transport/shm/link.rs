//! One shared-memory link: a ring each way, and a socket that is the doorbell and shows the peer's death.

mod glance;

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, SendFlags};
use rustix::process::{Pid, test_kill_process};

use super::arrivals::Arrivals;
use super::cache_lines::Streaming;
use super::invitation::{self, Invitation};
use super::lag::Lag;
use super::layout::{ANNEXED, Chunks, MAX_INLINE, POOLED, Reference, RingFile};
use super::outlet::{Outlet, Unpushed};
use super::pool::{DRAFT_OFFSET, Pool};
use super::ring::{CELL, Consumer, Corrupt};
use crate::error::{Attempting, Error, Result, describe};
use crate::memory::RawBytes;
use crate::sys::{descriptors, process};
use crate::transport::{Inbox, LinkId};

/// A peer that has stopped must not hold the whole pool.
const MAX_BORROWED: usize = 16;
const RECLAIMED_AT_ONCE: usize = 8;

pub struct Link {
    socket: OwnedFd,
    /// The peer, once that has been asked.
    process: Option<Pid>,
    /// A process of another user may neither keep this one waiting, nor have it write.
    is_same_user: OnceCell<bool>,
    invitations_given: u64,
    pub outlet: Outlet,
    /// The file of the outlet's ring, until the peer has been sent it.
    unshared: Option<OwnedFd>,
    /// The chunks in flight, each with the position at which it is free again.
    borrowed: VecDeque<(u64, u32)>,
    /// The peer's ring and pool, once their files have arrived.
    incoming: Option<(RingFile, Rc<Chunks>)>,
    consumer: Consumer,
    /// If the last frame came alone, and no wait has followed an answer yet: where that answer goes.
    answer_at: Option<u64>,
    lag: Lag,
    /// Polls since the last frame, while the link is among those that are polled.
    pub idle_polls: Option<u32>,
}

// SAFETY: the count of the peer's chunks is shared only with annexes, which stay with the same engine.
unsafe impl Send for Link {}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// # Safety
/// `target` must be writable for the parts' total length.
#[inline(always)]
unsafe fn gather(parts: &[RawBytes<'_>], mut target: *mut u8) {
    for part in parts {
        // SAFETY: the caller's promise.
        unsafe { part.copy_to(target) };
        target = target.wrapping_add(part.len());
    }
}

impl Link {
    pub fn establish(socket: OwnedFd, pool: &Pool, unpushed: &Unpushed) -> Result<Self> {
        let (outgoing, file) = RingFile::create()?;
        let mut link = Self {
            socket,
            process: None,
            is_same_user: OnceCell::new(),
            invitations_given: 0,
            outlet: Outlet::new(outgoing, unpushed),
            unshared: Some(file),
            borrowed: VecDeque::new(),
            incoming: None,
            consumer: Consumer::default(),
            answer_at: None,
            lag: Lag::default(),
            idle_polls: None,
        };
        link.share_files(pool).map(|_| link)
    }

    /// Passes this side's files to the peer. False if that has to be tried again.
    pub fn share_files(&mut self, pool: &Pool) -> Result<bool> {
        let Some(ring) = &self.unshared else { return Ok(true) };
        match descriptors::send(&self.socket, &[0], &[ring.as_fd(), pool.file()]) {
            Err(Errno::TOOMANYREFS) => return Ok(false),
            // A peer that has gone shows when the socket is read.
            Ok(()) | Err(Errno::PIPE | Errno::CONNRESET) => self.unshared = None,
            Err(cause) => return Err(cause).attempting("pass a ring to the peer"),
        }
        Ok(true)
    }

    pub fn has_shared_files(&self) -> bool {
        self.unshared.is_none()
    }

    pub fn peer_process(&mut self) -> Option<Pid> {
        self.process = self.process.or_else(|| process::at_other_end(&self.socket));
        self.process.filter(|_| process::is_connected(&self.socket))
    }

    fn may_exchange_invitations(&self) -> bool {
        self.knows_annexes() && *self.is_same_user.get_or_init(|| process::is_same_user(&self.socket))
    }

    #[inline]
    fn knows_annexes(&self) -> bool {
        self.incoming.as_ref().is_some_and(|(_, theirs)| theirs.has_annexes())
    }

    pub fn invite(&mut self) -> Option<Invitation> {
        self.invitations_given += 1;
        let open = || Invitation::open(self.outlet.parts().1.invitations(), self.invitations_given);
        self.may_exchange_invitations().then(open)?
    }

    pub fn withdraw(&self, invitation: Invitation) -> bool {
        invitation.withdraw(self.outlet.parts().1.invitations())
    }

    pub fn take_up(
        &mut self,
        invitation: Invitation,
        address: usize,
        bytes: RawBytes<'_>,
    ) -> Option<Result<()>> {
        let host = self.peer_process().filter(|_| self.may_exchange_invitations())?;
        // SAFETY: the bytes are readable, and the host has asked for the write, which it has not withdrawn.
        let write = |state| unsafe { process::write(host, address, bytes.as_ptr(), bytes.len(), state) };
        let outcome = invitation.take_up(self.incoming.as_ref()?.0.ring().invitations(), write)?;
        Some(outcome.attempting(format_args!("write the memory of process {}", host.as_raw_pid())))
    }

    /// For a link that is ending. It waits for a write that has begun, which is one system call of the peer.
    pub fn see_guest_out(&self) {
        let (_, ring) = self.outlet.parts();
        while self.invitations_given > 0
            && self.may_exchange_invitations()
            && !invitation::withdraw_all(ring.invitations())
            && process::is_connected(&self.socket)
            // A child may keep the socket of a dead peer open.
            && self.process.is_some_and(|guest| test_kill_process(guest).is_ok())
        {
            std::thread::sleep(Duration::from_micros(50));
        }
    }

    /// False if there is no room.
    #[inline(always)]
    pub fn send(&mut self, parts: &[RawBytes<'_>], pool: &mut Pool) -> bool {
        match *parts {
            // With the number of parts known, the loops over them unfold.
            [head, payload] => self.send_parts(&[head, payload], pool),
            [head, header, payload] => self.send_parts(&[head, header, payload], pool),
            _ => self.send_parts(parts, pool),
        }
    }

    #[inline(always)]
    fn send_parts(&mut self, parts: &[RawBytes<'_>], pool: &mut Pool) -> bool {
        let (producer, ring) = self.outlet.parts();
        let sent = match RawBytes::total(parts) {
            len @ ..=MAX_INLINE => producer.reserve(ring, len).is_some_and(|slot| {
                // SAFETY: the slot has room for `len` bytes.
                unsafe { gather(parts, ring.body(slot.cell)) };
                self.outlet.publish(ring, slot, len);
                self.outlet.claim_for_longer(ring, len);
                true
            }),
            len => self.send_pooled(parts, len, pool),
        };
        let (producer, ring) = self.outlet.parts();
        if sent && producer.glance_at_consumer(ring) {
            self.ring_doorbell();
        }
        sent
    }

    #[inline(never)]
    fn send_pooled(&mut self, parts: &[RawBytes<'_>], len: usize, pool: &mut Pool) -> bool {
        // The peer writes its position after every chunk, so each look costs a cache line's crossing.
        if self.borrowed.len().is_multiple_of(RECLAIMED_AT_ONCE) {
            self.reclaim(pool);
        }
        let (last, heads) = parts.split_last().expect("a frame has a head");
        let heads_len = len - last.len();
        let draft = pool.sealed_at(last.as_ptr()).filter(|_| heads_len <= DRAFT_OFFSET);
        let Some(chunk) = draft.or(pool.next_free()).filter(|_| self.borrowed.len() < MAX_BORROWED) else {
            return false;
        };
        let (parts, offset) = match draft {
            Some(_) => (heads, DRAFT_OFFSET - heads_len),
            // Whole cache lines are copied fastest, so the last part starts at one.
            None => (parts, heads_len.wrapping_neg() % CELL),
        };
        let place = pool.chunks.locate(chunk, offset, len).expect("no frame is longer than a chunk");
        let (producer, ring) = self.outlet.parts();
        let Some(slot) = producer.reserve(ring, size_of::<Reference>()) else { return false };
        // SAFETY: the chunk is free and long enough, and the slot has room for the reference.
        unsafe {
            gather(parts, place);
            ring.body(slot.cell).cast::<Reference>().write([chunk, offset as u32, len as u32]);
        }
        pool.sent(chunk);
        self.borrowed.push_back((producer.publish(ring, slot, POOLED, size_of::<Reference>()), chunk));
        if draft.is_none() && self.outlet.streaming() == Streaming::Prefetch && self.outlet.claims_ahead(len)
        {
            pool.claim_next(offset, len);
        }
        true
    }

    /// `None` if there is no annex or no room, or if the payload is a draft, which needs no copy here.
    #[inline]
    pub fn send_annexed(
        &mut self,
        front: [RawBytes<'_>; 2],
        payload: RawBytes<'_>,
        pool: &mut Pool,
    ) -> Option<()> {
        let (producer, ring) = self.outlet.parts();
        let len = size_of::<Reference>() + RawBytes::total(&front);
        if !self.knows_annexes() || len > MAX_INLINE || pool.sealed_at(payload.as_ptr()).is_some() {
            return None;
        }
        let slot = producer.reserve(ring, len)?;
        let (reference, body) = (pool.annexes.fill(&pool.chunks, payload)?, ring.body(slot.cell));
        // SAFETY: the slot has room for both.
        unsafe {
            body.cast::<Reference>().write(reference);
            gather(&front, body.add(size_of::<Reference>()));
        }
        producer.publish(ring, slot, ANNEXED, len);
        if self.outlet.claims_ahead(payload.len()) {
            pool.annexes.claim_next(&pool.chunks, payload.len());
        }
        if producer.glance_at_consumer(ring) {
            self.ring_doorbell();
        }
        Some(())
    }

    /// Returns to the pool the chunks that the peer has read.
    pub fn reclaim(&mut self, pool: &mut Pool) {
        if !self.borrowed.is_empty() {
            let (producer, ring) = self.outlet.parts();
            let consumed = producer.consumed(ring);
            let read = self.borrowed.partition_point(|&(free_at, _)| free_at <= consumed);
            self.borrowed.drain(..read).for_each(|(_, chunk)| pool.landed(chunk));
        }
    }

    /// For a link that has ended here. The peer reads what it was sent even then, so each chunk stays until it has
    /// been read or the peer has hung up. Returns whether all are back.
    pub fn wind_up(&mut self, pool: &mut Pool) -> bool {
        self.reclaim(pool);
        if !self.borrowed.is_empty() && !process::is_connected(&self.socket) {
            self.borrowed.drain(..).for_each(|(_, chunk)| pool.landed(chunk));
        }
        self.borrowed.is_empty()
    }

    pub fn push(&mut self) {
        if self.outlet.push() {
            self.ring_doorbell();
        }
    }

    /// Asks for the doorbell when the peer has read more.
    pub fn starve(&self) {
        let (producer, ring) = self.outlet.parts();
        producer.starve(ring);
    }

    /// Asks for the doorbell at the next frame. False if there is one already.
    pub fn doze(&self) -> bool {
        self.incoming.as_ref().is_none_or(|(file, _)| self.consumer.doze(file.ring()))
    }

    #[cold]
    fn ring_doorbell(&self) {
        // A full socket is ringing already, and a dead peer shows when the socket is read.
        let _ = net::send(&self.socket, &[0], SendFlags::NOSIGNAL);
    }

    /// Reads the socket: at first the peer's files, then only the doorbell.
    pub fn answer_doorbell(&mut self) -> Result<()> {
        match descriptors::receive(&self.socket, &mut [0; 64]) {
            Ok((0, _)) | Err(Errno::CONNRESET) => Err(Error::PeerFailed("it closed the connection".into())),
            Ok((_, files)) => {
                if let (None, [ring, pool]) = (&self.incoming, &files[..]) {
                    self.incoming = Some((RingFile::map(ring)?, Chunks::map(pool)?.into()));
                }
                Ok(())
            }
            Err(Errno::AGAIN) => Ok(()),
            Err(cause) => Err(Error::System(describe(cause))),
        }
    }

    /// Delivers up to a ring's worth of frames, and returns whether there were any.
    #[inline(always)]
    pub fn receive(&mut self, link: LinkId, inbox: &mut dyn Inbox, may_pause: bool) -> Result<bool, Corrupt> {
        let Some((file, chunks)) = &self.incoming else { return Ok(false) };
        let ring = file.ring();
        if !self.consumer.sees_record(ring) {
            return Ok(false);
        }
        let (before, after_silence) = (self.consumer.position(), self.idle_polls != Some(0));
        let (consumer, is_corrupt, doorbell_due) = (&mut self.consumer, false, false);
        let streaming = self.outlet.streaming();
        let mut arrivals = Arrivals {
            ring,
            chunks,
            consumer,
            streaming,
            longer: 0,
            is_corrupt,
            doorbell_due,
            may_pause,
            after_silence,
        };
        arrivals.give_to(link, inbox);
        let Arrivals { is_corrupt, doorbell_due, longer, .. } = arrivals;
        if longer > 0 {
            self.lag.after_poll(longer, self.outlet.parts().0.position(), || self.consumer.sees_record(ring));
        }
        if doorbell_due {
            self.ring_doorbell();
        }
        if is_corrupt { Err(Corrupt) } else { Ok(self.consumer.position() != before) }
    }
}
