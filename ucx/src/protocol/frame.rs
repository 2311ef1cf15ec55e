//! The frames that workers exchange. Each starts with a kind byte and the rest of its head; a payload may
//! follow. Numbers are little-endian.
//!
//! Replies name no request: on each link they come in the order of the frames that asked for them, and
//! each one also confirms every write that went before.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::memory::{RawBytes, RegionId};

/// A [`Target`], then the bytes to write there.
pub const PUT: u8 = 1;
/// A put that also asks for `ACK`.
pub const PUT_AND_ASK: u8 = 2;
/// A [`Get`]. Answered by `DATA` frames or `REFUSED`.
pub const GET: u8 = 3;
/// An [`Update`], with no answer.
pub const UPDATE: u8 = 4;
/// An [`Update`]. Answered by `VALUE` or `REFUSED`.
pub const FETCH: u8 = 5;
/// Asks for `ACK`.
pub const ASK: u8 = 6;
/// A [`MessageHead`], then as much of the header and the payload as fits.
pub const MESSAGE: u8 = 7;
/// More of the message before.
pub const FRAGMENT: u8 = 8;
/// A [`Credit`].
pub const CREDIT: u8 = 9;
/// The next bytes of a get.
pub const DATA: u8 = 10;
/// What a word held, in 64 bits.
pub const VALUE: u8 = 11;
pub const ACK: u8 = 12;
/// Ends a get or a fetch.
pub const REFUSED: u8 = 13;
/// A put or an update was not applied. This answers nothing; it precedes the next reply.
pub const WRITE_REFUSED: u8 = 14;

/// Room for any head, and a multiple of which every fragment of a put or get is long.
pub const GRAIN: usize = 64;

#[derive(IntoBytes, Immutable)]
#[repr(C, packed)]
pub struct Head<T>(pub u8, pub T);

impl<T: IntoBytes + Immutable> Head<T> {
    #[inline]
    pub fn raw(&self) -> RawBytes<'_> {
        self.as_bytes().into()
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Target {
    pub region: RegionId,
    pub offset: U64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Get {
    pub target: Target,
    pub len: U64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Update {
    pub target: Target,
    pub operator: u8,
    pub width: u8,
    pub operand: U64,
    pub expected: U64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct MessageHead {
    pub class: u8,
    pub id: u8,
    pub header_len: U16,
    pub payload_len: U32,
}

impl MessageHead {
    /// The length of header and payload together.
    #[inline]
    pub fn body_len(&self) -> usize {
        usize::from(self.header_len.get()) + self.payload_len.get() as usize
    }
}

/// More bytes that the receiver of this frame may send, for each class of message.
pub type Credit = [U32; 2];
