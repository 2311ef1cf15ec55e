//! Requests and replies whose payloads the client has ready.

use std::ffi::c_int;

use conduit::{Category, Draft, Location, Message, Rank, Result};

use crate::failure::or_fail;
use crate::handlers::Handling;
use crate::kinds::check_on_host;
use crate::objects::{Ep, Flags, IMMEDIATE, Tm, array};
use crate::restrictions::{check_may_reply, check_unrestricted};

/// A `struct culvert_gex_message`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Outgoing {
    arguments: *const i32,
    pub payload: *const u8,
    pub len: usize,
    pub destination: usize,
    pub flags: Flags,
    handler: u8,
    pub count: u8,
}

/// Where a message goes.
#[derive(Clone, Copy)]
pub enum Peer<'a> {
    Request(&'static Ep, Location),
    Reply(&'a Handling<'a>),
}

impl<'a> Peer<'a> {
    #[inline(always)]
    pub fn of_request(tm: Option<&Tm>, rank: Rank) -> Result<Self> {
        check_unrestricted()?;
        let tm = Tm::given(tm)?;
        Ok(Self::Request(tm.ep, tm.location(rank)?))
    }

    #[inline(always)]
    pub fn of_reply(handle: Option<&'a Handling<'a>>) -> Result<Self> {
        check_may_reply()?;
        Handling::given(handle).map(Self::Reply)
    }

    pub fn ep(self) -> &'static Ep {
        match self {
            Self::Request(ep, _) | Self::Reply(&Handling { ep, .. }) => ep,
        }
    }

    /// Whether the flags ask not to wait, and a message would have to.
    #[inline(always)]
    pub fn refuses(self, flags: Flags) -> Result<bool> {
        Ok(flags & IMMEDIATE != 0
            && !match self {
                Self::Request(ep, to) => ep.endpoint.can_request_at_once(to)?,
                Self::Reply(handling) => handling.token.can_reply_at_once()?,
            })
    }

    pub fn draft(self, len: usize) -> Result<Draft> {
        match self {
            Self::Request(ep, to) => ep.endpoint.draft(to, len),
            Self::Reply(handling) => handling.token.draft(len),
        }
    }

    /// # Safety
    /// The arguments and the payload must be readable.
    #[inline(always)]
    pub unsafe fn send(self, category: Category, outgoing: &Outgoing) -> Result<()> {
        let &Outgoing { arguments, payload, len, destination, flags, handler, count } = outgoing;
        // SAFETY: the caller's promise. The header never passes null for the arguments.
        let (arguments, payload) = unsafe {
            (std::slice::from_raw_parts(arguments, count.into()), || {
                check_on_host("payload", payload, len).and_then(|()| array("payload", payload, len))
            })
        };
        let message = match category {
            Category::Short => Message::short(handler, arguments),
            Category::Medium => Message::medium(handler, arguments, payload()?),
            Category::Long => Message::long(handler, arguments, payload()?, destination),
        };
        match self {
            Self::Request(ep, to) if flags & IMMEDIATE != 0 => ep.endpoint.request_at_once(to, message),
            Self::Request(ep, to) => ep.endpoint.request(to, message),
            Self::Reply(handling) => handling.token.reply(message),
        }
    }

    /// Returns 1 if nothing was sent.
    #[inline(always)]
    unsafe fn send_unless_refused(self, category: Category, outgoing: &Outgoing) -> Result<c_int> {
        if self.refuses(outgoing.flags)? {
            return Ok(1);
        }
        // SAFETY: the crate's contract.
        unsafe { self.send(category, outgoing) }.map(|()| 0)
    }
}

/// One function for each category, so that each holds only its own path.
macro_rules! sends {
    ($($category:ident: $request:ident, $reply:ident;)+) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $request(tm: Option<&Tm>, rank: Rank, outgoing: &Outgoing) -> c_int {
            // SAFETY: the crate's contract.
            or_fail(concat!("gex_AM_Request", stringify!($category)), || unsafe {
                Peer::of_request(tm, rank)?.send_unless_refused(Category::$category, outgoing)
            })
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $reply<'a>(handle: Option<&'a Handling<'a>>, outgoing: &Outgoing) -> c_int {
            // SAFETY: the crate's contract.
            or_fail(concat!("gex_AM_Reply", stringify!($category)), || unsafe {
                Peer::of_reply(handle)?.send_unless_refused(Category::$category, outgoing)
            })
        }
    )+};
}

sends! {
    Short: culvert_gex_request_short, culvert_gex_reply_short;
    Medium: culvert_gex_request_medium, culvert_gex_reply_medium;
    Long: culvert_gex_request_long, culvert_gex_reply_long;
}
