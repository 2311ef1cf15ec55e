//! The `rc_verbs` transport: frames, puts, gets and atomics over reliable connections.
//!
//! A link is first a link of datagrams, which proves the secret, wires the queue pairs up and tells of the end.

mod control;
mod credits;
mod mending;
mod packets;
mod queues;
mod sender;
pub mod wiring;

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::abi::*;
use super::clock::Clock;
use super::ece::{self, Options};
use super::objects::{POLL_BATCH, QueuePair};
use super::pins::Key;
use super::port::Port;
use super::ud::{Datagrams, LINGER};
use crate::error::{Error, Result};
use crate::memory::{Access, Action, RawBytes, Span};
use crate::record::Reader;
use crate::transport::{Effort, Inbox, Interface, LinkId, Pace, Reach, Remote, Secret, Sent, Station};
use control::Notices;
use credits::Credits;
use packets::CONTINUES;
pub use queues::MAX_FRAME;
use queues::Queues;
use sender::{SEND, Sender};

const CONTROL_RECEIVES: usize = 256;
/// The most batches of completions in one poll.
const MAX_BATCHES: usize = 8;

struct Link {
    sender: Sender,
    /// The pair that the peer's sender is connected to.
    receiver: Option<QueuePair>,
    /// What that was granted with, while it has to be looked at from time to time.
    inspected: Option<wiring::Terms>,
    credits: Credits,
    /// What has come of a frame that was cut into packets.
    partial: Vec<u8>,
    /// The most that this side agrees to.
    ece: Option<Options>,
    /// Wire-up messages that the datagrams have not taken yet.
    unsaid: VecDeque<Vec<u8>>,
    /// In the interface's lists of these names.
    written: bool,
    waiting: bool,
    has_failed: bool,
}

/// A pair that no longer receives. Destroying it at once could lose buffers of the shared queue.
struct Retired {
    pair: QueuePair,
    until: Instant,
}

pub struct Connections {
    // The pairs go before the queues that they use.
    /// By the id of their link of datagrams.
    links: Vec<Option<Box<Link>>>,
    retired: VecDeque<Retired>,
    /// Made for the first link, since most interfaces never have one.
    queues: Option<Queues>,
    control: Datagrams,
    notices: Notices,
    clock: Clock,
    port: Arc<Port>,
    ece: Option<Options>,
    /// The link of each pair that receives.
    by_receiver: HashMap<u32, LinkId>,
    live_links: usize,
    /// The credits of each link.
    share: u32,
    /// The links that were sent on since the last push.
    written: Vec<LinkId>,
    /// The links that have something to do, or to wait for, that no call of the protocols brings about.
    waiting: Vec<LinkId>,
    probe_at: Option<Instant>,
    inspect_at: Option<Instant>,
}

impl Connections {
    pub fn new(port: &Arc<Port>, station: Station, secret: Secret, ece: Option<Options>) -> Result<Self> {
        // The adapter shows that a peer lives, even while that is stopped.
        let control = Datagrams::new(port, station, secret, CONTROL_RECEIVES, None)?;
        let clock = Clock::new(&port.device)?;
        control.descriptor().into_iter().try_for_each(|descriptor| clock.watch(descriptor))?;
        let (links, retired, notices, by_receiver, written, waiting) = Default::default();
        let port = port.clone();
        Ok(Self {
            links,
            retired,
            queues: None,
            control,
            notices,
            clock,
            port,
            ece,
            by_receiver,
            live_links: 0,
            share: 0,
            written,
            waiting,
            probe_at: None,
            inspect_at: None,
        })
    }

    #[inline]
    fn parts(&mut self, id: LinkId) -> Option<(&mut Link, &mut Queues)> {
        Some((self.links.get_mut(id)?.as_deref_mut()?, self.queues.as_mut()?))
    }

    #[inline]
    fn wait(&mut self, id: LinkId) {
        if self.links[id].as_mut().is_some_and(|link| !std::mem::replace(&mut link.waiting, true)) {
            self.waiting.push(id);
        }
    }

    /// After something was added to a sender. The first leaves at once, and those behind it share a doorbell.
    #[inline]
    fn note_written(&mut self, id: LinkId) -> Sent {
        let (link, queues) = self.parts(id).expect("it was just used");
        let is_first = !std::mem::replace(&mut link.written, true);
        if is_first {
            link.sender.flush(queues);
        }
        if link.sender.has_transfer() || link.sender.failure.is_some() {
            self.wait(id);
        }
        self.written.extend(is_first.then_some(id));
        Sent::Accepted
    }

    /// Returns how many completions there were, and whether the program should have a turn.
    #[inline]
    fn take_completions(&mut self, inbox: &mut dyn Inbox) -> (usize, Pace) {
        let (mut batch, mut pace) = ([Wc::default(); POLL_BATCH], Pace::Continue);
        let Some(queues) = &mut self.queues else { return (0, pace) };
        let batch = queues.completions.poll(&mut batch);
        if batch.is_empty() {
            return (0, pace);
        }
        for completion in batch {
            if completion.wr_id & SEND != 0 {
                self.take_sent(completion, inbox);
            } else if self.take_received(completion, inbox) == Some(Pace::Pause) {
                pace = Pace::Pause;
            }
        }
        let used = batch.iter().filter(|completion| completion.wr_id & SEND == 0);
        let queues = self.queues.as_ref().expect("they were just polled");
        if let Err(cause) = queues.await_frames(used.map(|completion| completion.wr_id as usize)) {
            (0..self.links.len())
                .for_each(|id| self.fail_later(id, format!("cannot post receives: {cause}")));
        }
        (batch.len(), pace)
    }

    /// Takes every completion that has come so far.
    fn take_all_completions(&mut self, inbox: &mut dyn Inbox) {
        let most = self.queues.as_ref().map_or(0, |queues| queues.capacity);
        (0..=most / POLL_BATCH).find(|_| self.take_completions(inbox).0 < POLL_BATCH);
    }

    #[inline]
    fn take_sent(&mut self, completion: &Wc, inbox: &mut dyn Inbox) {
        let id = sender::link_of(completion);
        let Some((link, queues)) = self.parts(id) else { return };
        if link.sender.complete(queues, completion, |outcome| inbox.completed(id, outcome)) {
            self.ask(id);
        } else if link.sender.failure.is_some() {
            self.wait(id);
        }
    }

    /// A receive that fails is the sender's to report.
    #[inline]
    fn take_received(&mut self, completion: &Wc, inbox: &mut dyn Inbox) -> Option<Pace> {
        let (id, share) = (*self.by_receiver.get(&completion.qp_num)?, self.share);
        let (link, queues) = self.parts(id).filter(|_| completion.status == IBV_WC_SUCCESS)?;
        let len = (completion.byte_len as usize).min(MAX_FRAME);
        let immediate =
            if completion.wc_flags & IBV_WC_WITH_IMM != 0 { u32::from_be(completion.imm_data) } else { 0 };
        // SAFETY: the device has filled the buffer, and gets it back only after this batch.
        let mut frame = unsafe { RawBytes::new(queues.receives.at(completion.wr_id as usize), len) };
        let (continues, joined) = (immediate & CONTINUES != 0, &mut Vec::new());
        if continues || !link.partial.is_empty() {
            if !packets::join(&mut link.partial, frame) {
                self.fail_later(id, "the peer broke the protocol: a frame is too long".into());
                return None;
            }
            if continues {
                return None;
            }
            std::mem::swap(joined, &mut link.partial);
            frame = joined[..].into();
        }
        if !link.credits.receive(frame.len() > 0, immediate) {
            self.fail_later(id, "the peer broke the protocol: it sends without credit".into());
            return None;
        }
        if link.credits.are_due(share) {
            self.wait(id);
        }
        (frame.len() > 0).then(|| inbox.frame(id, frame))
    }

    /// Does what the waiting links can do now, and returns whether one of them has failed or moved data.
    fn serve_waiting(&mut self, inbox: &mut dyn Inbox) -> bool {
        let (mut happened, share) = (false, self.share);
        for id in std::mem::take(&mut self.waiting) {
            let Some(link) = self.links[id].as_deref_mut() else { continue };
            link.waiting = false;
            if link.has_failed {
                continue;
            }
            if let (Some(queues), None) = (&mut self.queues, &link.sender.failure) {
                while link
                    .unsaid
                    .front()
                    .is_some_and(|first| self.control.send(id, &[first[..].into()]) == Sent::Accepted)
                {
                    link.unsaid.pop_front();
                    self.control.push();
                }
                if link.credits.are_due(share) && link.sender.has_room(queues) {
                    link.sender.add_frame(queues, &[], link.credits.grant(share));
                }
                happened |= link.sender.has_transfer() && link.sender.has_room(queues);
                link.sender.continue_transfer(queues);
                link.sender.flush(queues);
            }
            if let Some(reason) = link.sender.failure.take() {
                self.fail(id, &reason, inbox);
                happened = true;
            } else if !link.sender.is_connected()
                || link.sender.has_transfer()
                || link.credits.are_due(share)
                || !link.unsaid.is_empty()
            {
                self.wait(id);
            }
        }
        happened
    }

    /// Whether a poll has work that no descriptor shows.
    fn has_hidden_work(&self) -> bool {
        self.waiting.iter().filter_map(|&id| Some((id, self.links[id].as_deref()?))).any(|(id, link)| {
            let wants_room = link.sender.has_transfer() || link.credits.are_due(self.share);
            link.sender.failure.is_some()
                || (!link.unsaid.is_empty() && self.control.has_room(id))
                || (wants_room && self.queues.as_ref().is_some_and(|queues| link.sender.has_room(queues)))
        })
    }

    fn probe_interval(&self) -> Option<Duration> {
        let limits = self.port.config.keep_alive.0.into_iter().chain(wiring::patience(&self.port));
        limits.min().filter(|_| self.live_links > 0).map(|limit| limit / 2)
    }

    /// Probes the links that have sent nothing since the last time. `is_informed`: every completion has been taken.
    fn probe(&mut self, now: Instant, is_informed: bool) {
        let patience = wiring::patience(&self.port).filter(|_| is_informed);
        for id in 0..self.links.len() {
            let Some((link, queues)) = self.parts(id) else { continue };
            if !link.sender.is_lively {
                link.sender.probe(queues);
            }
            link.sender.is_lively = false;
            if patience.is_some_and(|patience| link.sender.is_stuck(now, patience)) {
                let limit = queues.port.config.ud_timeout;
                let silence = format!("no answer for {limit} (UCX_UD_TIMEOUT) beyond the adapter's retries");
                link.sender.failure.get_or_insert(queues.port.explain_silence(&silence));
            }
            if link.sender.failure.is_some() {
                self.wait(id);
            }
        }
        self.probe_at = self.probe_interval().map(|interval| now + interval);
    }
}

impl Interface for Connections {
    fn address(&self) -> Vec<u8> {
        wiring::with_ece(self.control.record(), self.ece).finish()
    }

    fn reach(&self, remote: &Remote) -> Option<Reach> {
        self.control.reach(remote)
    }

    fn connect(&mut self, remote: &Remote) -> Result<LinkId> {
        let theirs = Reader::new("address", &remote.address)?.optional(wiring::ECE)?;
        self.make_queues()?;
        let id = self.control.connect(remote)?;
        self.add_link(id, ece::agree(self.ece, theirs));
        match self.links[id].as_mut().and_then(|link| link.sender.failure.take()) {
            Some(reason) => {
                self.close(id);
                Err(Error::System(reason))
            }
            None => Ok(id),
        }
    }

    fn send(&mut self, id: LinkId, parts: &[RawBytes<'_>]) -> Sent {
        let share = self.share;
        match self.parts(id) {
            Some((link, queues)) if link.credits.can_send() && link.sender.has_room(queues) => {
                link.credits.spend();
                link.sender.add_frame(queues, parts, link.credits.grant(share));
                self.note_written(id)
            }
            _ => Sent::Full,
        }
    }

    fn can_post(&self, access: &Access, key: &[u8]) -> bool {
        let limits = &self.port.device.limits;
        Key::read(key).is_some_and(|key| match access.action {
            Action::Put | Action::Get => true,
            Action::Atomic(_) => {
                key.allows_atomics != 0
                    && limits.atomic_cap >= IBV_ATOMIC_HCA
                    && sender::atomic_form(access).is_some()
            }
        })
    }

    fn post(&mut self, id: LinkId, access: Access, key: &[u8]) -> Sent {
        match self.parts(id) {
            Some((link, queues)) if !link.sender.has_transfer() && link.sender.has_room(queues) => {
                link.sender.add_access(queues, access, Key::read(key).expect("`can_post` has read it"));
                self.note_written(id)
            }
            _ => Sent::Full,
        }
    }

    fn post_from_gpu(&mut self, id: LinkId, access: Access, local: Span, key: &[u8]) -> Option<Sent> {
        // The CPU copies the data of short requests: into the request, or out of its completion.
        let key = Key::read(key).filter(|_| access.len > MAX_FRAME)?;
        match self.parts(id) {
            Some((link, queues)) if !link.sender.has_transfer() && link.sender.has_room(queues) => {
                let local =
                    queues.port.pins.gpu_key(Span { start: access.local, len: access.len, ..local })?;
                link.sender.add_transfer(queues, access, key, Some(local));
                Some(self.note_written(id))
            }
            _ => Some(Sent::Full),
        }
    }

    fn push(&mut self) {
        while let Some(id) = self.written.pop() {
            let Some((link, queues)) = self.parts(id) else { continue };
            link.written = false;
            link.sender.flush(queues);
            if link.sender.failure.is_some() {
                self.wait(id);
            }
        }
    }

    fn poll(&mut self, inbox: &mut dyn Inbox, effort: Effort) -> bool {
        let now = (effort == Effort::Thorough).then(Instant::now);
        let (mut happened, mut is_empty) = (false, false);
        for _ in 0..MAX_BATCHES {
            let (count, pace) = self.take_completions(inbox);
            (happened, is_empty) = (happened || count > 0, count < POLL_BATCH);
            if is_empty || pace == Pace::Pause {
                break;
            }
        }
        if now.is_some() || !self.waiting.is_empty() {
            happened |= self.poll_control(inbox, effort);
        }
        if let Some(now) = now {
            while is_empty && self.retired.front().is_some_and(|oldest| oldest.until <= now) {
                self.retired.pop_front().map(|oldest| self.by_receiver.remove(&oldest.pair.number));
            }
            if self.probe_at.is_some_and(|due| due <= now) {
                self.probe(now, is_empty);
            }
            if self.inspect_at.is_some_and(|due| due <= now) {
                happened |= self.report_broken_pairs(now, inbox);
            }
        }
        happened | (!self.waiting.is_empty() && self.serve_waiting(inbox))
    }

    fn arm(&mut self) -> bool {
        self.push();
        let deadline = [self.probe_at, self.inspect_at, self.retired.front().map(|oldest| oldest.until)];
        let deadline = deadline.into_iter().flatten().min();
        let completions = self.queues.as_mut().map(|queues| &mut queues.completions);
        self.clock.arm(&self.port.device, completions, deadline)
            && self.control.arm()
            && !self.has_hidden_work()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.clock.descriptor())
    }

    fn close(&mut self, id: LinkId) {
        self.stop(id);
        self.links[id] = None;
        self.waiting.retain(|&other| other != id);
        self.control.close(id);
    }
}

impl Drop for Connections {
    /// A socket delivers what it has taken even after it is closed, and a queue pair does not.
    fn drop(&mut self) {
        let Some(queues) = self.queues.as_mut().filter(|_| !self.port.device.context.is_inherited()) else {
            return;
        };
        self.links.iter_mut().flatten().for_each(|link| link.sender.wind_up(queues));
        let (started, mut batch) = (Instant::now(), [Wc::default(); POLL_BATCH]);
        while !self.links.iter().flatten().all(|link| link.sender.is_drained()) && started.elapsed() < LINGER
        {
            for completion in
                queues.completions.poll(&mut batch).iter().filter(|found| found.wr_id & SEND != 0)
            {
                if let Some(link) = &mut self.links[sender::link_of(completion)] {
                    link.sender.complete(queues, completion, drop);
                }
            }
            // A peer that has gone takes nothing more.
            self.control.poll(&mut self.notices, Effort::Thorough);
            for id in self.notices.take_ended() {
                self.links.get_mut(id).into_iter().flatten().for_each(|link| link.sender.stop(queues));
            }
            std::thread::yield_now();
        }
    }
}
