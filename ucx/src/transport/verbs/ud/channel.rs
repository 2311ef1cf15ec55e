//! Frames, reliably and in order, over datagrams that may be lost, repeated or reordered. No I/O.
//!
//! Every packet acknowledges what has arrived, with a bitmap of what came early, so only what is lost is sent
//! again. The congestion window grows with acknowledgements and halves at a loss.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::memory::RawBytes;

/// A few packets long, so that one loss holds little back.
pub const MAX_FRAME: usize = (8 << 10) + 64;
/// The most packets under way, which is what the bitmap covers.
const WINDOW: usize = u64::BITS as usize;
const FIRST_WINDOW: f32 = 8.0;
const LEAST_WINDOW: f32 = 2.0;
/// A packet is lost once one that left this much later has arrived.
const REORDERING: u64 = 3;
const ACK_EVERY: u8 = 8;
/// How long an acknowledgement waits for a packet to ride on.
const ACK_DELAY: Duration = Duration::from_millis(2);
/// Longer than that delay, and than a peer's progress thread takes to step in.
const LEAST_PATIENCE: Duration = Duration::from_millis(10);
const MOST_PATIENCE: Duration = Duration::from_secs(1);
/// A process that was stopped itself finds the time limit passed, and must still ask this often.
const LEAST_ATTEMPTS: u32 = 8;

const DATA: u8 = 1;
const ENDS_FRAME: u8 = 2;
/// The sender can do nothing more until it is answered.
const URGENT: u8 = 4;

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    flags: u8,
    sequence: U32,
    /// The first packet that has not arrived.
    expected: U32,
    /// Bit N is set if the Nth after that has.
    early: U64,
}

impl Header {
    pub fn is_first(&self) -> bool {
        self.flags & DATA != 0 && self.sequence == 0
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Due,
    Flying,
    Arrived,
}

struct Packet {
    bytes: Box<[u8]>,
    ends_frame: bool,
    fate: Fate,
    /// Its place among all transmissions, or zero before the first.
    turn: u64,
    /// Unless it was sent more than once, which leaves the round trip in doubt.
    left_at: Option<Instant>,
}

/// The peer has not answered for the whole time limit.
#[derive(Debug, PartialEq)]
pub struct Silent;

pub struct Channel {
    max_payload: usize,
    time_limit: Option<Duration>,

    /// From the oldest that is not acknowledged, whose number is `base`.
    unconfirmed: VecDeque<Packet>,
    base: u32,
    /// No packet before this index is due.
    cursor: usize,
    flying: usize,
    turns: u64,
    window: f32,
    /// Up to here the window doubles with each round trip.
    threshold: f32,
    /// Losses up to this turn have been answered with a smaller window already.
    recovery: u64,
    round_trip: Duration,
    jitter: Duration,
    resend_at: Option<Instant>,
    /// Since when, and through how many time-outs, nothing has been heard.
    silence: Option<(Instant, u32)>,

    expected: u32,
    early: Vec<(Header, Box<[u8]>)>,
    partial: Vec<u8>,
    unacknowledged: u8,
    acknowledge_at: Option<Instant>,
}

impl Channel {
    pub fn new(max_payload: usize, time_limit: Option<Duration>) -> Self {
        Self {
            max_payload,
            time_limit,
            unconfirmed: VecDeque::new(),
            base: 0,
            cursor: 0,
            flying: 0,
            turns: 0,
            window: FIRST_WINDOW,
            threshold: WINDOW as f32,
            recovery: 0,
            round_trip: Duration::ZERO,
            jitter: Duration::ZERO,
            resend_at: None,
            silence: None,
            expected: 0,
            early: Vec::new(),
            partial: Vec::new(),
            unacknowledged: 0,
            acknowledge_at: None,
        }
    }

    pub fn has_room(&self) -> bool {
        self.unconfirmed.len() < WINDOW
    }

    /// Whether the peer has confirmed all that was sent.
    pub fn is_settled(&self) -> bool {
        self.unconfirmed.is_empty()
    }

    /// Queues the parts as one frame. An empty frame is not delivered, and shows whether the peer lives.
    pub fn send(&mut self, parts: &[RawBytes<'_>]) {
        let mut add = |bytes, ends_frame| {
            self.unconfirmed.push_back(Packet { bytes, ends_frame, fate: Fate::Due, turn: 0, left_at: None })
        };
        let frame = RawBytes::concat(parts);
        if frame.len() <= self.max_payload {
            return add(frame.into(), true);
        }
        let pieces = frame.chunks(self.max_payload);
        (0..pieces.len()).rev().zip(pieces).for_each(|(left, piece)| add(piece.into(), left == 0));
    }

    /// The next packet to put on the wire.
    pub fn transmit(&mut self, now: Instant) -> Option<(Header, &[u8])> {
        let allowed = self.unconfirmed.len().min(WINDOW);
        while self.cursor < allowed && self.unconfirmed[self.cursor].fate != Fate::Due {
            self.cursor += 1;
        }
        let has_data = self.cursor < allowed && self.flying < self.window as usize;
        if !has_data && self.acknowledge_at.is_none_or(|due| now < due) {
            return None;
        }
        let bit = |(header, _): &(Header, _)| 1 << header.sequence.get().wrapping_sub(self.expected);
        let early = U64::new(self.early.iter().map(bit).sum());
        let mut header = Header { expected: self.expected.into(), early, ..Header::default() };
        (self.unacknowledged, self.acknowledge_at) = (0, None);
        if !has_data {
            return Some((header, &[]));
        }
        (self.turns, self.flying) = (self.turns + 1, self.flying + 1);
        self.resend_at = self.resend_at.or_else(|| Some(now + self.patience()));
        self.silence.get_or_insert((now, 0));
        let packet = &mut self.unconfirmed[self.cursor];
        let is_urgent = packet.turn != 0 || self.flying >= self.window as usize || self.cursor + 1 == WINDOW;
        (packet.fate, packet.left_at, packet.turn) =
            (Fate::Flying, (packet.turn == 0).then_some(now), self.turns);
        header.flags =
            DATA | if packet.ends_frame { ENDS_FRAME } else { 0 } | if is_urgent { URGENT } else { 0 };
        header.sequence = self.base.wrapping_add(self.cursor as u32).into();
        Some((header, &packet.bytes))
    }

    /// Takes a packet, and delivers the frames that it completes. The error is how the peer broke the protocol.
    pub fn receive(
        &mut self,
        header: Header,
        payload: &[u8],
        now: Instant,
        mut deliver: impl FnMut(&[u8]),
    ) -> Result<(), &'static str> {
        self.take_acknowledgement(header, now);
        if header.flags & DATA == 0 {
            return Ok(());
        }
        let ahead = header.sequence.get().wrapping_sub(self.expected) as usize;
        self.unacknowledged = self.unacknowledged.saturating_add(1);
        let can_wait = ahead == 0
            && self.early.is_empty()
            && header.flags & URGENT == 0
            && self.unacknowledged < ACK_EVERY;
        self.acknowledge_at =
            Some(if can_wait { self.acknowledge_at.unwrap_or(now + ACK_DELAY) } else { now });
        if ahead > 0 {
            if ahead < WINDOW && self.early.iter().all(|(kept, _)| kept.sequence != header.sequence) {
                self.early.push((header, payload.into()));
            }
            return Ok(());
        }
        self.take_in_order(header, payload, &mut deliver)?;
        while let Some(next) = self.early.iter().position(|(kept, _)| kept.sequence == self.expected) {
            let (header, payload) = self.early.swap_remove(next);
            self.take_in_order(header, &payload, &mut deliver)?;
        }
        Ok(())
    }

    fn take_in_order(
        &mut self,
        header: Header,
        payload: &[u8],
        deliver: &mut impl FnMut(&[u8]),
    ) -> Result<(), &'static str> {
        self.expected = self.expected.wrapping_add(1);
        if self.partial.len() + payload.len() > MAX_FRAME {
            return Err("a frame is too long");
        }
        match (header.flags & ENDS_FRAME != 0, self.partial.is_empty()) {
            (true, true) if payload.is_empty() => {}
            (true, true) => deliver(payload),
            (ends_frame, starts_frame) => {
                self.partial.reserve_exact(if starts_frame { MAX_FRAME } else { 0 });
                self.partial.extend_from_slice(payload);
                if ends_frame {
                    deliver(&std::mem::take(&mut self.partial));
                }
            }
        }
        Ok(())
    }

    fn take_acknowledgement(&mut self, header: Header, now: Instant) {
        self.silence = self.silence.map(|_| (now, 0));
        let confirmed = header.expected.get().wrapping_sub(self.base) as usize;
        // An old packet, or one that confirms what was never sent.
        if confirmed > 0 && self.unconfirmed.get(confirmed - 1).is_none_or(|last| last.turn == 0) {
            return;
        }
        let (early, mut latest, mut left_at) = (header.early.get(), 0, None);
        let covered = confirmed + (u64::BITS - early.leading_zeros()) as usize;
        for (index, packet) in self.unconfirmed.iter_mut().enumerate().take(covered) {
            let has_arrived =
                index < confirmed || (index > confirmed && early >> (index - confirmed) & 1 != 0);
            if has_arrived && packet.turn != 0 && packet.fate != Fate::Arrived {
                self.flying -=
                    usize::from(std::mem::replace(&mut packet.fate, Fate::Arrived) == Fate::Flying);
                self.window += if self.window < self.threshold { 1.0 } else { 1.0 / self.window };
                if packet.turn > latest {
                    (latest, left_at) = (packet.turn, packet.left_at);
                }
            }
        }
        self.unconfirmed.drain(..confirmed);
        (self.base, self.cursor) = (header.expected.get(), self.cursor.saturating_sub(confirmed));
        if latest == 0 {
            return;
        }
        self.window = self.window.min(WINDOW as f32);
        if let Some(sample) = left_at.map(|left_at| now.saturating_duration_since(left_at)) {
            self.jitter = (self.jitter * 3 + self.round_trip.abs_diff(sample)) / 4;
            self.round_trip = (self.round_trip * 7 + sample) / 8;
        }
        // Without a gap at the receiver, nothing can have been overtaken.
        if early != 0 {
            // With so few under way, and none behind them, only the time-out would tell otherwise.
            let is_all_heard = latest == self.turns && (self.flying as u64) < REORDERING;
            self.give_up_on(if is_all_heard { latest } else { latest.saturating_sub(REORDERING) });
        }
        self.resend_at = (self.flying > 0).then(|| now + self.patience());
        if self.unconfirmed.is_empty() {
            self.silence = None;
        }
    }

    /// Makes the packets due again that left up to this turn.
    fn give_up_on(&mut self, turn: u64) {
        for packet in
            self.unconfirmed.iter_mut().filter(|packet| packet.fate == Fate::Flying && packet.turn <= turn)
        {
            (packet.fate, self.flying, self.cursor) = (Fate::Due, self.flying - 1, 0);
            if packet.turn > self.recovery {
                self.threshold = (self.window / 2.0).max(LEAST_WINDOW);
                (self.window, self.recovery) = (self.threshold, self.turns);
            }
        }
    }

    /// How long a packet may go unanswered.
    fn patience(&self) -> Duration {
        let usual = (self.round_trip + 4 * self.jitter).max(LEAST_PATIENCE);
        let most = self.time_limit.map_or(MOST_PATIENCE, |limit| limit / (2 * LEAST_ATTEMPTS));
        let time_outs = self.silence.map_or(0, |(_, time_outs)| time_outs);
        (usual * (1 << time_outs.min(10))).min(most.clamp(LEAST_PATIENCE, MOST_PATIENCE))
    }

    /// When [`pass_time`](Self::pass_time) and [`transmit`](Self::transmit) should be called next.
    pub fn deadline(&self) -> Option<Instant> {
        self.resend_at.into_iter().chain(self.acknowledge_at).min()
    }

    pub fn pass_time(&mut self, now: Instant) -> Result<(), Silent> {
        if self.resend_at.take_if(|due| *due <= now).is_none() {
            return Ok(());
        }
        let (since, time_outs) = self.silence.get_or_insert((now, 0));
        *time_outs = time_outs.saturating_add(1);
        if *time_outs >= LEAST_ATTEMPTS && self.time_limit.is_some_and(|limit| now - *since >= limit) {
            return Err(Silent);
        }
        self.give_up_on(self.turns);
        self.window = LEAST_WINDOW;
        Ok(())
    }

    /// Gives back the memory that a burst has left.
    pub fn shrink(&mut self) {
        self.unconfirmed.shrink_to_fit();
        self.early.shrink_to_fit();
    }
}

#[cfg(test)]
#[path = "channel_tests.rs"]
mod tests;
