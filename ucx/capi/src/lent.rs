//! Data that a client is lent until it gives it back: that of an active message, or of a stream.

use std::alloc::{Layout, alloc, dealloc};
use std::ffi::c_void;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::AcqRel;

use ucx::internal::hold::NodeId;

use crate::status::{Result, Status};

/// Who is done with the data. It is freed when both are.
pub const HANDLER: u8 = 1;
pub const CLIENT: u8 = 2;

/// Stands just before the data.
struct Head {
    layout: Layout,
    len: usize,
    /// If the bytes are still at their sender.
    offer: Option<NodeId>,
    done: AtomicU8,
}

/// The start of the data.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Lent(*mut u8);

impl Lent {
    /// With room for `len` bytes, unless they are on offer. `done` is who has no claim to it.
    pub fn new(len: usize, alignment: usize, offer: Option<NodeId>, done: u8) -> Result<Self> {
        let alignment = alignment.max(16);
        let offset = size_of::<Head>().next_multiple_of(alignment);
        let size = offset.checked_add(if offer.is_some() { 0 } else { len }).ok_or(Status::NO_MEMORY)?;
        let layout = Layout::from_size_align(size, alignment).map_err(|_| Status::NO_MEMORY)?;
        // SAFETY: the layout is not empty, and has room for the head before the data.
        unsafe {
            let data = std::ptr::NonNull::new(alloc(layout)).ok_or(Status::NO_MEMORY)?.add(offset);
            data.cast::<Head>().sub(1).write(Head { layout, len, offer, done: done.into() });
            Ok(Self(data.as_ptr()))
        }
    }

    fn head<'a>(self) -> &'a Head {
        // SAFETY: `new` has written it, and nobody uses the data after being done with it.
        unsafe { &*self.0.cast::<Head>().sub(1) }
    }

    pub fn as_ptr(self) -> *mut c_void {
        self.0.cast()
    }

    pub fn len(self) -> usize {
        self.head().len
    }

    pub fn offer(self) -> Option<NodeId> {
        self.head().offer
    }

    /// Says that `who` is done with it, and returns who was before.
    pub fn release(self, who: u8) -> u8 {
        let layout = self.head().layout;
        let before = self.head().done.fetch_or(who, AcqRel);
        if before | who == HANDLER | CLIENT {
            // SAFETY: `new` has allocated it so, and nobody has a claim left.
            unsafe { dealloc(self.0.sub(size_of::<Head>().next_multiple_of(layout.align())), layout) };
        }
        before
    }
}
