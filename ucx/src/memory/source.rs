//! The data of a message that is sent: contiguous, gathered from pieces, or packed by the program.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;

use super::bytes::RawBytes;
use super::contained::Contained;
use super::region::Region;
use crate::error::Result;

/// How much is packed or gathered at a time.
const STAGE: usize = 64 << 10;
/// A piece of this length is sent from where it is, instead of being gathered with its neighbours.
const LONG_PIECE: usize = 8 << 10;

/// Turns a value into the bytes of a message, a part at a time.
///
/// It is called, and dropped, under the worker's lock and perhaps by the progress thread, so it must not use
/// or own a worker, an endpoint or a region. If it panics or stops early, the connection fails.
pub trait Pack: Send {
    /// The length of the message.
    fn size(&self) -> usize;

    /// Writes the bytes from `offset` on, and returns how many: at least one, and at most `into.len()`. The
    /// calls go through the message once and in order, and `into` holds 64 KiB or all that is left.
    fn pack(&mut self, offset: usize, into: &mut [u8]) -> usize;
}

/// The data of a message. Slices, arrays, vectors and strings turn into one by themselves.
pub struct Source<'a>(RawSource, PhantomData<Box<dyn Pack + 'a>>);

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Source<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        let bytes = bytes.as_ref();
        // SAFETY: the bytes are borrowed for `'a`.
        unsafe { Self::raw(bytes.as_ptr(), bytes.len()) }
    }
}

impl<'a> Source<'a> {
    /// The pieces, one after another.
    pub fn gathered(pieces: impl IntoIterator<Item = &'a [u8]>) -> Self {
        // SAFETY: the pieces are borrowed for `'a`, which no use of the source outlasts.
        let erase = |piece: &[u8]| unsafe { RawBytes::new(piece.as_ptr(), piece.len()) };
        let pieces: VecDeque<_> = pieces.into_iter().filter(|piece| !piece.is_empty()).map(erase).collect();
        Self::staged(pieces.iter().map(RawBytes::len).sum(), Producer::Pieces(pieces))
    }

    /// What `packer` writes.
    pub fn packed(packer: impl Pack + 'a) -> Self {
        let (len, packer): (_, Box<dyn Pack + 'a>) = (packer.size(), Box::new(packer));
        // SAFETY: only the lifetime changes, and the packer is dropped before its operation ends.
        let packer = unsafe { std::mem::transmute::<Box<dyn Pack + 'a>, Box<dyn Pack>>(packer) };
        Self::staged(len, Producer::Packer { packer: Contained::new(packer), packed: 0 })
    }

    /// Part of a region, which a rendezvous need not register. The receiver may learn the region's key.
    pub fn registered(region: &'a Region, offset: usize, len: usize) -> Result<Self> {
        let start = region.locate(offset, len)?;
        Ok(Self(RawSource { start, len, region, extra: None }, PhantomData))
    }

    /// # Safety
    /// `start` must stay readable for `len` bytes during `'a`.
    #[inline]
    pub unsafe fn raw(start: *const u8, len: usize) -> Self {
        Self(RawSource { start, len, region: std::ptr::null(), extra: None }, PhantomData)
    }

    fn staged(len: usize, producer: Producer) -> Self {
        let extra = Some(Box::new(Extra { stage: Vec::new(), sent: 0, producer }));
        Self(RawSource { start: std::ptr::null(), len, region: std::ptr::null(), extra }, PhantomData)
    }

    /// # Safety
    /// The result must be dropped before `'a` ends.
    #[inline]
    pub(crate) unsafe fn erase(self) -> RawSource {
        self.0
    }
}

impl fmt::Debug for Source<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Source({} bytes)", self.0.len)
    }
}

/// What protocols can do with a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// It is one range of addresses.
    Contiguous,
    /// That range lies in a region.
    Registered,
    /// It can only be read in order.
    Scattered,
}

/// What is left of a [`Source`], which its owner keeps valid.
pub struct RawSource {
    /// Unused if there is an `extra`.
    start: *const u8,
    len: usize,
    /// Null unless the bytes lie in a region.
    region: *const Region,
    extra: Option<Box<Extra>>,
}

// SAFETY: it only reads memory that is shared for its whole life, and a packer is `Send`.
unsafe impl Send for RawSource {}

struct Extra {
    /// The next bytes, of which `sent` have gone.
    stage: Vec<u8>,
    sent: usize,
    producer: Producer,
}

enum Producer {
    Pieces(VecDeque<RawBytes<'static>>),
    Packer { packer: Contained<Box<dyn Pack>>, packed: usize },
}

/// Why a packer could not go on.
pub type Unpackable = &'static str;

impl RawSource {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn layout(&self) -> Layout {
        match (&self.extra, self.region.is_null()) {
            (Some(_), _) => Layout::Scattered,
            (None, true) => Layout::Contiguous,
            (None, false) => Layout::Registered,
        }
    }

    #[inline]
    pub fn contiguous(&self) -> Option<RawBytes<'_>> {
        // SAFETY: the owner keeps the bytes valid.
        self.extra.is_none().then(|| unsafe { RawBytes::new(self.start, self.len) })
    }

    pub fn region(&self) -> Option<&Region> {
        // SAFETY: the owner keeps the region borrowed.
        unsafe { self.region.as_ref() }
    }

    /// Up to `max` of the next bytes, and at least one if any are left.
    #[inline]
    pub fn peek(&mut self, max: usize) -> Result<RawBytes<'_>, Unpackable> {
        match &mut self.extra {
            // SAFETY: the owner keeps the bytes valid.
            None => Ok(unsafe { RawBytes::new(self.start, self.len.min(max)) }),
            Some(extra) => Ok(extra.peek(self.len)?.front(max)),
        }
    }

    /// Goes past `count` of the bytes that `peek` showed.
    #[inline]
    pub fn skip(&mut self, count: usize) {
        (self.start, self.len) = (self.start.wrapping_add(count), self.len - count);
        match self.extra.as_deref_mut() {
            None => {}
            Some(Extra { stage, sent, .. }) if *sent < stage.len() => *sent += count,
            Some(Extra { producer: Producer::Pieces(pieces), .. }) => skip_pieces(pieces, count),
            Some(Extra { producer: Producer::Packer { .. }, .. }) => {}
        }
    }

    /// Moves all of it out.
    pub fn take(&mut self) -> Self {
        Self { extra: self.extra.take(), len: std::mem::take(&mut self.len), ..*self }
    }

    /// Splits off the first `len` bytes of a contiguous source.
    pub fn take_front(&mut self, len: usize) -> Self {
        assert!(self.extra.is_none());
        let front = Self { len, extra: None, ..*self };
        self.skip(len);
        front
    }

    /// Copies what is left, so that the owner has its buffer back. False if there is no memory for that.
    pub fn copy_aside(&mut self) -> Result<bool, Unpackable> {
        let mut stage = Vec::new();
        if stage.try_reserve_exact(self.len).is_err() {
            return Ok(false);
        }
        while self.len > 0 {
            let next = self.peek(usize::MAX)?;
            let len = next.len();
            next.append_to(&mut stage);
            self.skip(len);
        }
        (self.len, self.region) = (stage.len(), std::ptr::null());
        self.extra = Some(Box::new(Extra { stage, sent: 0, producer: Producer::Pieces(VecDeque::new()) }));
        Ok(true)
    }
}

/// `count` must not reach past the first piece.
fn skip_pieces(pieces: &mut VecDeque<RawBytes<'_>>, count: usize) {
    if pieces.front_mut().is_some_and(|first| first.skip(count) > 0 && first.len() == 0) {
        pieces.pop_front();
    }
}

impl Extra {
    fn peek(&mut self, left: usize) -> Result<RawBytes<'_>, Unpackable> {
        if self.sent < self.stage.len() || left == 0 {
            return Ok(self.stage[self.sent..].into());
        }
        match &mut self.producer {
            Producer::Pieces(pieces) if pieces[0].len() >= LONG_PIECE.min(left) => return Ok(pieces[0]),
            Producer::Pieces(pieces) => {
                self.stage.clear();
                while let Some(&piece) = pieces.front().filter(|_| self.stage.len() < STAGE) {
                    if piece.len() >= LONG_PIECE {
                        break;
                    }
                    piece.append_to(&mut self.stage);
                    pieces.pop_front();
                }
            }
            Producer::Packer { packer, packed } => {
                self.stage.resize(left.min(STAGE), 0);
                let written = packer
                    .run(|packer| packer.pack(*packed, &mut self.stage))
                    .ok_or("Pack::pack panicked")?;
                if !(1..=self.stage.len()).contains(&written) {
                    return Err("Pack::pack must return from 1 to the length of its buffer");
                }
                self.stage.truncate(written);
                *packed += written;
            }
        }
        self.sent = 0;
        Ok(self.stage[..].into())
    }
}
