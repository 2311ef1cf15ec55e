//! Ending a connection that neither side uses any more, without losing what is under way.
//!
//! A side whose program has dropped its last endpoint says `BYE`. It goes on receiving, since the other side
//! may still send. When neither has an endpoint, each says `DONE` once it has handled all that came and
//! knows that its replies have arrived. The links close after both.

use super::{MAIN, Peer};
use crate::error::Error;
use crate::protocol::credit::Class;
use crate::protocol::exchange::Exchange;
use crate::protocol::frame;
use crate::protocol::lane::{Extent, Io, Lane, Reply};
use crate::protocol::requests::Requests;

#[derive(Default)]
pub struct Parting {
    /// The program has connected or accepted. Otherwise only the peer has.
    pub opened: bool,
    pub endpoints: usize,
    /// How many of those do not keep the connection open: none or one.
    pub weak: usize,
    /// The program has closed it by force, and so needs no telling.
    pub forced: bool,
    pub said_bye: bool,
    pub heard_bye: bool,
    said_done: bool,
    pub heard_done: bool,
}

impl Parting {
    #[inline]
    pub fn is_stream_open(&self) -> bool {
        !self.said_bye && !self.heard_bye
    }
}

impl Peer {
    /// Whether an endpoint that is made now needs a connection of its own.
    pub fn is_over(&self) -> bool {
        self.failure.is_some() || self.parting.said_done
    }

    #[inline]
    pub(super) fn owes_bye(&self) -> bool {
        self.parting.endpoints == self.parting.weak && self.parting.opened && !self.parting.said_bye
    }

    #[inline]
    fn is_unused(&self) -> bool {
        let Parting { opened, said_bye, heard_bye, heard_done, weak, .. } = self.parting;
        (heard_bye || heard_done)
            && (said_bye || !opened)
            && self.references == weak
            && !self.stream.is_unread()
    }

    #[inline]
    pub(super) fn is_parting(&self) -> bool {
        self.owes_bye() || (self.is_unused() && (!self.parting.said_done || self.parting.heard_done))
    }

    pub fn hear_bye(&mut self, requests: &mut Requests, exchange: &mut Exchange) {
        self.parting.heard_bye = true;
        self.stream.end(requests, &Error::Closed);
        // A server has no other way to learn that a client has left.
        if let Some(callback) = self.on_error.take_if(|_| self.session.is_dialled()) {
            exchange.call_back(callback, Error::Closed);
        }
    }

    pub(super) fn part(&mut self, io: &mut Io<'_>) {
        if self.owes_bye() && self.held.is_empty() && self.has_sent_all() {
            self.say_bye(io);
        }
        if !self.is_unused() || self.lanes.iter().any(Lane::has_backlog) {
            return;
        }
        if !self.is_settled(Extent::AccessesAndMessages) {
            return self.confirm(io, Extent::AccessesAndMessages, None);
        }
        if !std::mem::replace(&mut self.parting.said_done, true) {
            let lane = self.lane(io.ports, MAIN);
            lane.replies.push_back(Reply::Bare(frame::DONE));
            lane.advance(io);
        }
        if self.parting.heard_done {
            // If `DONE` is still buffered, the end of the link says the same.
            io.ports.push();
            self.failure = Some(Error::Closed);
        }
    }

    fn say_bye(&mut self, io: &mut Io<'_>) {
        if self.lanes.iter().all(|lane| lane.link.is_none()) {
            // If the peer calls after all, it is told then.
            self.failure = Some(Error::Closed);
            return self.outbox.flushes.drain(..).for_each(|request| io.requests.finish_part(request));
        }
        self.parting.said_bye = true;
        self.lane(io.ports, MAIN).submit_frame(io.ports, &[[frame::BYE][..].into()]);
        self.stream.end(io.requests, &Error::Closed);
        self.credits.release(Class::Stream, self.stream.drop_unread());
    }
}
