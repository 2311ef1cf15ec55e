//! A message as its handler sees it.

use std::cell::Cell;
use std::fmt;

use ucx::Draft;
use zerocopy::FromBytes;

use super::CHANNEL;
use super::inbox::Inbox;
use super::message::{Category, Label, Landing, Message, Route};
use crate::directory::Location;
use crate::error::{Error, Result};

/// An active message, as its handler sees it. The handler of a request may reply once, and must not otherwise
/// communicate or wait.
pub struct Token<'a> {
    pub(super) inbox: &'a Inbox,
    pub(super) message: &'a ucx::Message<'a>,
    pub(super) label: Label,
    pub(super) category: Category,
    pub(super) is_request: bool,
    pub(super) arguments: &'a [i32],
    pub(super) payload: *const [u8],
    pub(super) replied: Cell<bool>,
}

impl Token<'_> {
    /// The endpoint that sent it.
    #[inline]
    pub fn source(&self) -> Location {
        self.label.source()
    }

    /// The endpoint that it came to.
    #[inline]
    pub fn target(&self) -> Location {
        Location { rank: self.inbox.rank, endpoint: self.label.target_endpoint() }
    }

    /// The index of the handler.
    #[inline]
    pub fn handler(&self) -> u8 {
        self.label.handler()
    }

    /// False for a reply, and for a [notice](crate::Endpoint::notify).
    #[inline]
    pub fn is_request(&self) -> bool {
        self.is_request
    }

    /// How it was sent.
    #[inline]
    pub fn category(&self) -> Category {
        self.category
    }

    /// Its arguments.
    #[inline]
    pub fn arguments(&self) -> &[i32] {
        self.arguments
    }

    /// The payload of a medium message, aligned to 8 bytes. Empty for the others.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        match self.category {
            Category::Medium => self.message.payload().expect("it has been delivered with its payload"),
            Category::Short | Category::Long => &[],
        }
    }

    /// The same, but it may lie in memory that the sender can write, which saves a copy.
    #[doc(hidden)]
    #[inline]
    pub fn payload_in_place(&self) -> *const [u8] {
        self.payload
    }

    /// Where the payload of a long message has been written. It is no slice, since other ranks can write there.
    #[inline(never)]
    pub fn landed(&self) -> *mut [u8] {
        let landing = Landing::read_from_prefix(&self.message.header()[size_of::<Label>()..]).ok();
        let (Landing { address, len }, _) =
            landing.filter(|_| self.category == Category::Long).unwrap_or_default();
        std::ptr::slice_from_raw_parts_mut(
            std::ptr::with_exposed_provenance_mut(address as usize),
            len as usize,
        )
    }

    /// Sends the reply. Replies have credit of their own, so this may wait but cannot deadlock.
    #[inline(always)]
    pub fn reply(&self, message: Message<'_>) -> Result<()> {
        if self.write_reply(message) { Ok(()) } else { self.send_reply(message) }
    }

    /// Like [`Endpoint::write_request`](crate::Endpoint::write_request), for the reply.
    #[doc(hidden)]
    #[inline(always)]
    pub fn write_reply(&self, message: Message<'_>) -> bool {
        let written = self.may_reply()
            && message.is_self_contained()
            && self.message.write_reply(CHANNEL, message.header(self.way_back()), message.payload());
        if written {
            self.replied.set(true);
        }
        written
    }

    #[inline(never)]
    fn send_reply(&self, message: Message<'_>) -> Result<()> {
        self.check_turn()?;
        message.check(self.inbox.max_medium)?;
        let payload = if message.has_long_payload() { self.land(message)? } else { message.payload() };
        self.replied.set(true);
        let sent =
            message.header(self.way_back()).with_bytes(|header| self.message.reply(CHANNEL, header, payload));
        sent.map_err(|error| Error::at(self.source().rank, error))
    }

    #[inline(always)]
    fn way_back(&self) -> Route {
        Route { from: self.target(), to: self.source() }
    }

    /// Whether [`reply`](Self::reply) would leave without waiting for the source to handle earlier ones.
    pub fn can_reply_at_once(&self) -> Result<bool> {
        self.check_turn().map(|()| self.message.has_room_for_reply())
    }

    /// Like [`Endpoint::draft`](crate::Endpoint::draft), for the reply.
    pub fn draft(&self, len: usize) -> Result<Draft> {
        self.check_turn()?;
        Ok(self.message.draft_reply(len)?)
    }

    fn land<'m>(&self, message: Message<'m>) -> Result<&'m [u8]> {
        let directory = self.inbox.directory.upgrade();
        message.land(
            &*directory.ok_or_else(|| Error::Invalid("this rank has left the job".into()))?,
            self.source(),
        )
    }

    #[inline(always)]
    fn may_reply(&self) -> bool {
        self.is_request() && !self.replied.get()
    }

    fn check_turn(&self) -> Result<()> {
        if self.may_reply() { Ok(()) } else { Err(self.out_of_turn()) }
    }

    #[cold]
    fn out_of_turn(&self) -> Error {
        Error::Invalid(match self.is_request() {
            true => format!(
                "handler {} has replied to {} already, and may do so only once",
                self.handler(),
                self.source()
            ),
            false => format!("handler {} is handling a reply, and may not reply to that", self.handler()),
        })
    }
}

impl fmt::Debug for Token<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Token({:?} for handler {} from {})", self.category(), self.handler(), self.source())
    }
}
