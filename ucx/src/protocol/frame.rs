//! The frames that workers exchange. Each starts with a kind byte and the rest of its head; a payload may
//! follow. Numbers are little-endian.
//!
//! Replies to accesses name no request: on each link they come in the order of the frames that asked for
//! them, and each one also confirms every frame that went before.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::MAX_HEADER;
use super::ledger::Ticket;
use super::requests::Received;
use crate::config::Scheme;
use crate::memory::{Compose, RawBytes, RegionId};
use crate::transport::{Invitation, MIN_FRAME};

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
/// A [`MessageHead`], the header and the payload.
pub const MESSAGE: u8 = 7;
/// A tag in 64 bits, then the whole of a tagged message.
pub const TAGGED: u8 = 8;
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
/// A [`ParcelHead`] and the header of an active message. If eager, the first of the data follows; if it is
/// to be read, an offset in 64 bits and a key.
pub const PARCEL: u8 = 15;
/// A class, then more of the eager parcel of that class.
pub const MORE: u8 = 16;
/// The next bytes of the stream.
pub const STREAM: u8 = 17;
/// A [`Ready`], then a key if the sender is to write.
pub const READY: u8 = 18;
/// A [`Chunk`], then the bytes at that offset. It may come on any lane.
pub const CHUNK: u8 = 19;
/// The ticket of an intake whose buffer has been written.
pub const WRITTEN: u8 = 20;
/// The ticket of a parcel that the receiver is done with.
pub const FINISHED: u8 = 21;
/// The ticket and the tag of a parcel that the sender wants back. Answered only if it is given back.
pub const WITHDRAW: u8 = 22;
/// The ticket of a parcel that no receive will see.
pub const WITHDRAWN: u8 = 23;
/// The sender has dropped its endpoints. Its worker still receives, and may reply.
pub const BYE: u8 = 24;
/// The sender has no more use for the connection.
pub const DONE: u8 = 25;
/// An update that also asks for `ACK`.
pub const UPDATE_AND_ASK: u8 = 26;
/// A region, and then rows, each a [`RowHead`] followed by the bytes to write to its pieces.
pub const SCATTER: u8 = 27;
/// A scatter that also asks for `ACK`.
pub const SCATTER_AND_ASK: u8 = 28;
/// A region, and then the [`RowHead`]s of the rows to read. Answered by `GATHERED` or `REFUSED`.
pub const GATHER: u8 = 29;
/// All the pieces of a gather, one after another.
pub const GATHERED: u8 = 30;
/// Like `PUT`, into a GPU's region. The target may keep the bytes back until the put's last fragment has come.
pub const STAGE: u8 = 31;
/// The last fragment of such a put.
pub const STAGE_LAST: u8 = 32;
/// A [`Share`]. A sender that has never taken one up may ignore it.
pub const SHARE: u8 = 33;
/// The ticket of an intake whose share has been taken up, and a byte that is not zero if the write has worked.
pub const SHARE_OVER: u8 = 34;

/// Room for any head, and a multiple of which every fragment of a put or get is long.
pub const GRAIN: usize = 64;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub struct Head<T>(pub u8, pub T);

impl<T: IntoBytes + Immutable> Head<T> {
    #[inline]
    pub fn raw(&self) -> RawBytes<'_> {
        self.as_bytes().into()
    }
}

// SAFETY: the head has no padding.
unsafe impl<T: IntoBytes + Copy> Compose for Head<T> {
    #[inline(always)]
    fn size(self) -> usize {
        size_of::<Self>()
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut u8) {
        // One load of both fields would have to wait for their two stores.
        // SAFETY: the caller's promise, and the head is packed.
        unsafe {
            target.write(self.0);
            target.add(1).cast::<T>().write_unaligned(self.1);
        }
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

/// Pieces of one length. If there are several, the signed distance from each to the next follows in 64 bits.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RowHead {
    pub offset: U64,
    pub len: U16,
    pub count: U16,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct MessageHead(U64);

impl MessageHead {
    /// The class and the id have a byte each, the header's length has two, and the payload's four. They are one
    /// word, so that they stay in one register.
    #[inline(always)]
    pub fn new(class: u8, id: u8, header_len: usize, payload_len: usize) -> Self {
        let front = u32::from(class) | u32::from(id) << 8 | (header_len as u32) << 16;
        Self((u64::from(front) | (payload_len as u64) << 32).into())
    }

    #[inline(always)]
    pub fn class(self) -> u8 {
        self.0.get() as u8
    }

    #[inline(always)]
    pub fn id(self) -> u8 {
        (self.0.get() >> 8) as u8
    }

    #[inline(always)]
    pub fn header_len(self) -> usize {
        (self.0.get() as u32 >> 16) as usize
    }

    /// The length of header and payload together.
    #[inline(always)]
    pub fn body_len(self) -> usize {
        self.header_len() + (self.0.get() >> 32) as usize
    }
}

/// Starts a tagged or an active message that is long, synchronous or sent by rendezvous.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ParcelHead {
    pub class: u8,
    /// [`EAGER`], [`READ_OR_COPY`], or the scheme's index in [`SCHEMES`].
    pub delivery: u8,
    pub header_len: U16,
    /// For an active message, its id.
    pub tag: U64,
    pub len: U64,
    /// [`Ticket::NONE`] if the sender waits for no answer.
    pub ticket: Ticket,
}

impl ParcelHead {
    pub fn received(&self) -> Received {
        Received { tag: self.tag.get(), len: usize::try_from(self.len.get()).unwrap_or(usize::MAX) }
    }
}

pub const EAGER: u8 = u8::MAX;
/// A read, unless the receiver finds a pipelined copy faster.
pub const READ_OR_COPY: u8 = u8::MAX - 1;
pub const SCHEMES: [Scheme; 3] = [Scheme::Pipelined, Scheme::Read, Scheme::Write];

/// The longest key in a rendezvous. With any head and header it fits in the shortest frame.
pub const MAX_KEY: usize = MIN_FRAME - GRAIN - MAX_HEADER;

/// The receiver of a rendezvous has a buffer.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Ready {
    pub offer: Ticket,
    pub intake: Ticket,
    /// Where the buffer starts in the region that the key names.
    pub offset: U64,
    /// Not zero if the chunks must come in order.
    pub in_order: u8,
    /// Not zero if the kernel does not let the receiver read the sender's memory.
    pub cannot_attach: u8,
}

/// The receiver of a rendezvous reads the message up to `offset`, and invites the sender to write the rest.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Share {
    pub offer: Ticket,
    pub intake: Ticket,
    pub offset: U64,
    /// Where the rest belongs in the receiver's process.
    pub address: U64,
    pub invitation: Invitation,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Chunk {
    pub intake: Ticket,
    pub offset: U64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Withdrawal {
    pub offer: Ticket,
    pub tag: U64,
}

/// More bytes that the receiver of this frame may send, for each class of message.
pub type Credit = [U32; 4];
