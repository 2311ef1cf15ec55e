//! A message as its sender describes it, and as it travels.

use std::mem::MaybeUninit;

use ucx::internal::Compose;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Rank;
use crate::directory::{Directory, Location};
use crate::error::{Error, Result};

/// The most arguments of an active message.
pub const MAX_ARGUMENTS: usize = 16;
/// The longest payload of a long active message.
pub const MAX_LONG: usize = i32::MAX as usize;
/// Up to this length, copying a long payload at the target is cheaper than a put of its own.
const MAX_ENCLOSED: usize = 64 << 10;

/// What a message carries besides its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Category {
    /// Nothing.
    Short,
    /// Bytes that last as long as the handler runs.
    Medium,
    /// Bytes that are written to the target's segment before the handler runs.
    Long,
}

/// An active message to send.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    handler: u8,
    category: Category,
    arguments: &'a [i32],
    payload: &'a [u8],
    destination: usize,
    is_notice: bool,
}

/// Starts the header. A [`Landing`] follows if the message is long, and then the arguments.
#[derive(Clone, Copy)]
pub struct Label(u64);

impl Label {
    #[inline(always)]
    fn new(Route { from, to }: Route, handler: u8, category: u8) -> Self {
        let back = u32::from(from.endpoint)
            | u32::from(to.endpoint) << 8
            | u32::from(handler) << 16
            | u32::from(category) << 24;
        Self(u64::from(from.rank) | u64::from(back) << 32)
    }

    /// The label, and what follows it.
    #[inline(always)]
    pub fn split(header: &[u8]) -> Option<(Self, &[u8])> {
        header.split_first_chunk().map(|(&label, rest)| (Self(u64::from_le_bytes(label)), rest))
    }

    #[inline(always)]
    pub fn source(self) -> Location {
        Location { rank: self.0 as Rank, endpoint: ((self.0 >> 32) as u8).into() }
    }

    #[inline(always)]
    pub fn target_endpoint(self) -> u16 {
        ((self.0 >> 40) as u8).into()
    }

    #[inline(always)]
    pub fn handler(self) -> u8 {
        (self.0 >> 48) as u8
    }

    #[inline(always)]
    pub fn category(self) -> u8 {
        (self.0 >> 56) as u8
    }
}

/// In place of a category: a medium message that travels as a request, and is handled as a reply.
pub const NOTICE: u8 = 3;

/// Where a long payload belongs. It is there already unless it comes with the message.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Landing {
    pub address: u64,
    pub len: u64,
}

const MAX_HEADER: usize = size_of::<Label>() + size_of::<Landing>() + MAX_ARGUMENTS * size_of::<i32>();

/// The two ends of a message.
#[derive(Clone, Copy)]
pub struct Route {
    pub from: Location,
    pub to: Location,
}

impl<'a> Message<'a> {
    /// Arguments alone.
    #[inline]
    pub fn short(handler: u8, arguments: &'a [i32]) -> Self {
        Self { handler, category: Category::Short, arguments, payload: &[], destination: 0, is_notice: false }
    }

    /// With up to [`Endpoint::max_medium`](crate::Endpoint::max_medium) bytes for the handler to read.
    #[inline]
    pub fn medium(handler: u8, arguments: &'a [i32], payload: &'a [u8]) -> Self {
        Self { category: Category::Medium, payload, ..Self::short(handler, arguments) }
    }

    /// With bytes for the target's segment. `destination` is an [address](crate::Window::address) there, which
    /// an empty payload does not need to be.
    #[inline]
    pub fn long(handler: u8, arguments: &'a [i32], payload: &'a [u8], destination: usize) -> Self {
        Self { category: Category::Long, payload, destination, ..Self::short(handler, arguments) }
    }

    pub(crate) fn notice(handler: u8, payload: &'a [u8]) -> Self {
        Self { is_notice: true, ..Self::medium(handler, &[], payload) }
    }

    #[inline(always)]
    pub(crate) fn check(&self, max_medium: usize) -> Result<()> {
        if self.is_within_limits(max_medium) { Ok(()) } else { Err(self.too_much(self.limit(max_medium))) }
    }

    #[inline(always)]
    pub(crate) fn is_within_limits(&self, max_medium: usize) -> bool {
        self.arguments.len() <= MAX_ARGUMENTS && self.payload.len() <= self.limit(max_medium)
    }

    #[inline(always)]
    fn limit(&self, max_medium: usize) -> usize {
        if self.category == Category::Long { MAX_LONG } else { max_medium }
    }

    #[cold]
    fn too_much(self, limit: usize) -> Error {
        Error::Invalid(match (self.arguments.len(), self.payload.len()) {
            (count, _) if count > MAX_ARGUMENTS => {
                format!("a message has {count} arguments, and the limit is {MAX_ARGUMENTS}")
            }
            (_, len) if self.category == Category::Long => {
                format!("a long payload has {len} bytes, and the limit is {limit}; put the rest first")
            }
            (_, len) => format!(
                "a medium payload has {len} bytes, and the limit is {limit}; send a long message, or raise \
                 GASNET_UCX_MAX_MEDIUM"
            ),
        })
    }

    /// Whether [`land`](Self::land) has anything to do.
    #[inline(always)]
    pub(crate) fn has_long_payload(&self) -> bool {
        self.category == Category::Long && !self.payload.is_empty()
    }

    /// Writes a long payload to its destination, unless it had better travel with the message. Returns what
    /// is left of it.
    pub(crate) fn land(self, directory: &Directory, to: Location) -> Result<&'a [u8]> {
        let window = directory.window(to)?;
        let offset = window.offset_of(self.destination, self.payload.len())?;
        if window.mapped().is_none() && self.payload.len() <= MAX_ENCLOSED {
            return Ok(self.payload);
        }
        window.put(offset, self.payload)?;
        // A store needs no fence: the transport orders it before the message.
        if window.mapped().is_none() {
            directory.ranks.worker.fence();
        }
        Ok(&[])
    }

    #[inline(always)]
    pub(crate) fn payload(&self) -> &'a [u8] {
        self.payload
    }

    /// Whether it has nothing to land. If it also fits one cell of a ring, it passes [`check`](Self::check).
    #[inline(always)]
    pub(crate) fn is_self_contained(&self) -> bool {
        self.category != Category::Long
    }

    /// The message and the route must have been checked.
    #[inline(always)]
    pub(crate) fn header(&self, route: Route) -> Header<'a> {
        let label =
            Label::new(route, self.handler, if self.is_notice { NOTICE } else { self.category as u8 });
        let landing = Landing { address: self.destination as u64, len: self.payload.len() as u64 };
        Header {
            label,
            landing: (self.category == Category::Long).then_some(landing),
            arguments: self.arguments,
        }
    }
}

/// All of a message but its payload.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    label: Label,
    landing: Option<Landing>,
    arguments: &'a [i32],
}

impl Header<'_> {
    pub fn with_bytes<T>(self, send: impl FnOnce(&[u8]) -> T) -> T {
        let mut bytes = [MaybeUninit::<u8>::uninit(); MAX_HEADER];
        let start = bytes[..self.size()].as_mut_ptr().cast();
        // SAFETY: there is room for that size, and `write` fills it.
        unsafe {
            self.write(start);
            send(std::slice::from_raw_parts(start, self.size()))
        }
    }
}

// SAFETY: the size is that of the three parts that are written, and none has padding.
unsafe impl Compose for Header<'_> {
    #[inline(always)]
    fn size(self) -> usize {
        size_of::<Label>() + self.landing.map_or(0, |_| size_of::<Landing>()) + size_of_val(self.arguments)
    }

    #[inline(always)]
    unsafe fn write(self, mut target: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            target.cast::<u64>().write_unaligned(self.label.0.to_le());
            target = target.add(size_of::<Label>());
            if let Some(landing) = self.landing {
                target.cast::<Landing>().write_unaligned(landing);
                target = target.add(size_of::<Landing>());
            }
            // The caller has just stored them one by one, so they are loaded that way too.
            let std::ops::Range { mut start, end } = self.arguments.as_ptr_range();
            while start != end {
                target.cast::<i32>().write_unaligned(start.read_volatile());
                (target, start) = (target.add(size_of::<i32>()), start.add(1));
                // Unrolling this would cost more than it saves.
                std::arch::asm!("", options(nomem, nostack, preserves_flags));
            }
        }
    }
}
