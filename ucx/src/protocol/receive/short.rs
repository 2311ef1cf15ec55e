//! The quickest ways in for short messages from a ring: one that comes alone, and a series.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use zerocopy::little_endian::U64;

use super::messages::wants_pause;
use super::{Effects, Receiver};
use crate::memory::RawBytes;
use crate::protocol::PeerId;
use crate::protocol::credit::{Class, OVERHEAD, TAGGED_OVERHEAD};
use crate::protocol::frame::{self, Head, MessageHead};
use crate::protocol::mailbox::{Batch, Hand, Handed, Series};
use crate::transport::{Annex, Arrivals, Inbox, Line, LinkId, Pace};

const HEAD: usize = size_of::<Head<MessageHead>>();
/// The ring gives cells back after each series, and the first handler waits for its end.
const LONGEST_SERIES: usize = 64;
/// A tiny message that comes before its receive is the cheaper kind, so a poll takes a whole ring of them.
const TAGGED_SERIES: usize = 4;

impl Receiver<'_> {
    /// Takes the frame of a [glance](crate::transport::Interface::glance) into the hand, if it is a sound active
    /// message. The mailbox must be idle.
    #[inline(always)]
    pub fn hand_over<'a>(
        &mut self,
        link: LinkId,
        frame: RawBytes<'_>,
        answer: Line,
        hand: &'a mut Hand,
    ) -> Option<Handed<'a>> {
        // SAFETY: a glance gives a whole cell.
        let head = unsafe { sound_head(frame) }?;
        let class = Class::of_message(head.class()).filter(|&class| class != Class::Tagged)?;
        let (id, _) = (*self.lanes.get(link)?)?;
        let peer = self.peers.all.get_mut(id)?;
        if peer.failure.is_some() || !peer.credits.peer_has_credit(class) {
            return None;
        }
        peer.references += 1;
        // SAFETY: the same, and the body is the rest of the frame.
        let letter = unsafe { hand.take(id, head, frame.as_ptr().add(HEAD)) };
        Some(self.effects.mailbox.take_turn(class, letter, answer))
    }

    /// Deals with the short frame of a [glance](crate::transport::Interface::glance), if it is an active or a tagged message
    /// and nothing is unusual.
    #[inline(always)]
    pub fn lone_message(&mut self, link: LinkId, frame: RawBytes<'_>, answer: Line) -> Option<()> {
        let (id, _) = (*self.lanes.get(link)?)?;
        let peer = self.peers.all.get_mut(id).filter(|peer| peer.failure.is_none())?;
        if let Some(class) = class_of(frame).filter(|&class| peer.credits.peer_has_credit(class)) {
            let mut series = self.effects.mailbox.waiting(class).begin_series(id, 1);
            // SAFETY: a glance gives a whole cell.
            let price = unsafe { push(&mut series, class, frame) }?;
            series.end(1, price);
            self.effects.mailbox.answer = Some(answer);
            peer.references += 1;
            peer.credits.charge(class, price);
        } else {
            answer.claim();
            let mut bytes = frame;
            let Head(frame::TAGGED, tag) = bytes.take::<Head<U64>>()? else { return None };
            self.effects.tagged_in_order(peer, tag.get(), bytes).then_some(())?;
        }
        if peer.credits.owed {
            self.peers.check_backlog(id);
        }
        Some(())
    }

    /// Deals with any other frame of a glance.
    #[inline(always)]
    pub fn lone_longer(&mut self, link: LinkId, frame: RawBytes<'_>, annex: Option<Annex>, answer: Line) {
        match class_of(frame) {
            Some(_) => self.effects.mailbox.answer = Some(answer),
            None => answer.claim(),
        }
        match annex {
            Some(annex) => self.annexed_frame(link, frame, annex),
            None => _ = self.frame(link, frame),
        }
    }

    /// Takes the messages that are next, as far as they are of one class and nothing is unusual about them. `None`
    /// if there were none.
    #[inline(always)]
    pub(super) fn series(&mut self, link: LinkId, arrivals: &mut Arrivals<'_>) -> Option<()> {
        let first = arrivals.peek_short()?;
        let (id, _) = (*self.lanes.get(link)?)?;
        let peer = self.peers.all.get_mut(id).filter(|peer| peer.failure.is_none())?;
        if let Some(class) = class_of(first) {
            let credit = peer.credits.peer_balance(class) as isize;
            let (letters, price) = park(arrivals, self.effects.mailbox.waiting(class), id, class, credit)?;
            peer.references += letters;
            peer.credits.charge(class, price);
        } else {
            let credit = peer.credits.peer_balance(Class::Tagged) as isize;
            peer.credits.pass(Class::Tagged, match_in_order(arrivals, &mut self.effects, credit)?);
        }
        if peer.credits.owed {
            self.peers.check_backlog(id);
        }
        Some(())
    }
}

/// Returns the number of messages, unless it is zero, and their price. Inlined, the loop would run out of registers.
#[inline(never)]
fn park(
    arrivals: &mut Arrivals<'_>,
    batch: &mut Batch,
    from: PeerId,
    class: Class,
    credit: isize,
) -> Option<(usize, usize)> {
    let (mut balance, mut series) = (credit, batch.begin_series(from, LONGEST_SERIES));
    let letters = arrivals.deliver_short(
        LONGEST_SERIES,
        #[inline(always)]
        |frame| {
            // SAFETY: `deliver_short` offers whole cells, and no more than there is room for.
            balance -= (balance > 0).then(|| unsafe { push(&mut series, class, frame) })?? as isize;
            Some(Pace::Continue)
        },
    );
    let price = (credit - balance) as usize;
    (letters > 0).then(|| series.end(letters, price)).map(|()| (letters, price))
}

/// Returns the price of the tagged messages that it has taken, unless there were none.
#[inline(never)]
fn match_in_order(arrivals: &mut Arrivals<'_>, effects: &mut Effects<'_>, credit: isize) -> Option<usize> {
    let (mut balance, is_awaited) = (credit, effects.is_awaited);
    let (tags, requests) = (&mut effects.exchange.tags, &mut *effects.requests);
    let mut is_paused = false;
    for _ in 0..TAGGED_SERIES {
        let taken = arrivals.deliver_short(
            LONGEST_SERIES,
            #[inline(always)]
            |mut frame| {
                let (Head(frame::TAGGED, tag), 1..) = (frame.take::<Head<U64>>()?, balance) else {
                    return None;
                };
                let took_last = tags.arrive_in_order(requests, tag.get(), frame)?;
                balance -= (frame.len() + TAGGED_OVERHEAD) as isize;
                is_paused = wants_pause(took_last, is_awaited, frame.len());
                Some(if is_paused { Pace::Pause } else { Pace::Continue })
            },
        );
        if taken < LONGEST_SERIES || is_paused {
            break;
        }
    }
    (balance < credit).then_some((credit - balance) as usize)
}

/// The class of what seems to be an active message.
#[inline(always)]
fn class_of(mut frame: RawBytes<'_>) -> Option<Class> {
    const REQUEST: u8 = Class::Request as u8;
    const REPLY: u8 = Class::Reply as u8;
    match frame.take::<[u8; 2]>()? {
        [frame::MESSAGE, REQUEST] => Some(Class::Request),
        [frame::MESSAGE, REPLY] => Some(Class::Reply),
        _ => None,
    }
}

/// The head of a frame that is an active message, and as long as it says.
///
/// # Safety
/// The frame must be short, with `MAX_SHORT` bytes readable.
#[inline(always)]
unsafe fn sound_head(frame: RawBytes<'_>) -> Option<MessageHead> {
    // SAFETY: the caller's promise, and any bytes are a head.
    let Head(kind, head) = unsafe { frame.as_ptr().cast::<Head<MessageHead>>().read() };
    // The copy is about to be checked, so the compiler must not read the original again in its place.
    compiler_fence(SeqCst);
    (kind == frame::MESSAGE && HEAD + head.body_len() == frame.len()).then_some(head)
}

/// Returns the price, if the frame is a sound message of that class.
///
/// # Safety
/// The frame must be short, with `MAX_SHORT` bytes readable, and the series must have room.
#[inline(always)]
unsafe fn push(series: &mut Series<'_>, class: Class, frame: RawBytes<'_>) -> Option<usize> {
    // SAFETY: the caller's promise.
    let head = unsafe { sound_head(frame) }.filter(|head| head.class() == class as u8)?;
    // SAFETY: the caller's promise, and the body is the rest of the frame.
    unsafe { series.push(head, frame.as_ptr().add(HEAD)) };
    Some(head.body_len() + OVERHEAD)
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn a_cell_is_parked_only_if_it_is_a_sound_message(
        mut cell: [[u8; 28]; 2], len in 0..=56usize, kind in 6..9u8, class in 0..3u8, lens in (0..50u8, 0..50u8),
    ) {
        let cell = cell.as_flattened_mut();
        let (header_len, payload_len) = (usize::from(lens.0), usize::from(lens.1));
        cell[..9].copy_from_slice(&[kind, class, 5, lens.0, 0, lens.1, 0, 0, 0]);
        for len in [len, (9 + header_len + payload_len).min(56)] {
            let mut batch = Batch::default();
            let mut series = batch.begin_series(3, 1);
            // SAFETY: the whole cell is readable.
            let price = unsafe { push(&mut series, Class::Reply, RawBytes::new(cell.as_ptr(), len)) };
            series.end(1, 0);
            let is_sound = (kind, class, len) == (frame::MESSAGE, Class::Reply as u8, 9 + header_len + payload_len);
            assert_eq!(price, is_sound.then(|| len - 9 + OVERHEAD));
            let parked = batch.letters().peek().map(|letter| (letter.sender(), letter.id(), letter.contents()));
            assert_eq!(parked, is_sound.then(|| (3, 5, cell[9..len].split_at(header_len))));
        }
    }
}
