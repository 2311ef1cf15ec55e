//! The puts and gets that inline code leaves to the library, and the ways in which accesses complete.

use std::ffi::c_int;

use conduit::{Event, Rank, Result, Window};

use crate::events::{Handle, LOCAL};
use crate::failure::{fail, invalid, or_fail};
use crate::implicit::{self, GET, PUT};
use crate::kinds::{check_on_host, check_reachable};
use crate::objects::{Tm, null_array};
use crate::restrictions::check_unrestricted;

/// How a call tells of its completion.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
#[allow(dead_code, reason = "C makes them")]
pub enum Completion {
    Blocking,
    Explicit,
    Implicit,
    /// A later put to the same rank stands for it.
    Unconfirmed,
}

// The names of the calls, by their completion.
const PUTS: [&str; 4] = ["gex_RMA_PutBlocking", "gex_RMA_PutNB", "gex_RMA_PutNBI", "gasnet_memset"];
const GETS: [&str; 3] = ["gex_RMA_GetBlocking", "gex_RMA_GetNB", "gex_RMA_GetNBI"];

/// An `lc_opt`: one of three constants, or where to store the event of local completion.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct LocalCompletion(*mut Handle);

impl LocalCompletion {
    pub const NOW: Self = Self(std::ptr::without_provenance_mut(1));
    pub const GROUP: Self = Self(std::ptr::without_provenance_mut(3));

    /// # Safety
    /// Unless it is a constant, the pointer must be writable.
    pub unsafe fn report(self, event: Handle) {
        if self.0.addr() > Self::GROUP.0.addr() {
            // SAFETY: the caller's promise.
            unsafe { self.0.write(event) };
        }
    }
}

impl Completion {
    /// For an operation whose event says that its result has arrived.
    pub fn of_read(self, tm: &Tm, window: &Window, event: Event, category: u32) -> Result<Handle> {
        match self {
            _ if event.is_complete() => {}
            Self::Explicit => return Ok(event.into()),
            Self::Implicit => window.leave(event).map(|()| implicit::note(category))?,
            Self::Blocking | Self::Unconfirmed => block(tm, event)?,
        }
        Ok(Handle::INVALID)
    }

    /// For a write of `len` bytes, whose event only says that its source is free.
    #[inline]
    pub fn of_write(
        self,
        tm: &Tm,
        window: &Window,
        event: Event,
        len: usize,
        category: u32,
    ) -> Result<Handle> {
        match self {
            _ if window.mapped().is_some() => {}
            Self::Explicit => return Ok(window.confirm(event).into()),
            Self::Implicit => {
                implicit::note(if event.is_complete() { category } else { category | LOCAL });
                window.leave_put(event, len)?;
            }
            Self::Blocking => block(tm, window.confirm(event))?,
            Self::Unconfirmed => event.wait()?,
        }
        Ok(Handle::INVALID)
    }
}

/// Clients count on a loop of remote accesses to run their handlers.
fn block(tm: &Tm, event: Event) -> Result<()> {
    event.wait().map(|()| tm.ep.job.run_handlers())
}

/// The peer's window, and the offset of the access in it.
#[inline(always)]
fn resolve(tm: &Tm, rank: Rank, remote: usize, local: *const u8, len: usize) -> Result<(&Window, usize)> {
    check_unrestricted()?;
    if local.is_null() {
        return Err(null_array("local buffer", len));
    }
    check_reachable(tm.ep, local, len)?;
    let window = tm.window(rank)?;
    Ok((window, window.offset_of(remote, len)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_put(
    tm: Option<&Tm>,
    rank: Rank,
    dest: usize,
    source: *const u8,
    len: usize,
    local: LocalCompletion,
    completion: Completion,
) -> Handle {
    let call = PUTS[completion as usize];
    let put = || {
        let tm = Tm::given(tm)?;
        let (window, offset) = resolve(tm, rank, dest, source, len)?;
        // SAFETY: the crate's contract.
        let mut event = unsafe { window.start_put(offset, source, len) }?;
        if local == LocalCompletion::NOW {
            std::mem::replace(&mut event, Event::COMPLETE).wait()?;
        }
        let is_free = event.is_complete();
        let root = completion.of_write(tm, window, event, len, PUT)?;
        Ok((root, if is_free { Handle::INVALID } else { root.leaf(LOCAL) }))
    };
    let (root, leaf) = if len == 0 { (Handle::INVALID, Handle::INVALID) } else { or_fail(call, put) };
    // SAFETY: the crate's contract.
    unsafe { local.report(leaf) };
    root
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_get(
    tm: Option<&Tm>,
    rank: Rank,
    dest: *mut u8,
    source: usize,
    len: usize,
    completion: Completion,
) -> Handle {
    if len == 0 {
        return Handle::INVALID;
    }
    or_fail(GETS[completion as usize], || {
        let tm = Tm::given(tm)?;
        let (window, offset) = resolve(tm, rank, source, dest, len)?;
        // SAFETY: the crate's contract.
        completion.of_read(tm, window, unsafe { window.start_get(offset, dest, len) }?, GET)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_copy_long(
    dest: *mut u8,
    source: *const u8,
    len: usize,
    is_put: c_int,
    completion: Completion,
) {
    let (call, local) = match is_put {
        0 => (GETS[completion as usize], dest.cast_const()),
        _ => (PUTS[completion as usize], source),
    };
    or_fail(call, || match local.is_null() {
        true => Err(null_array("local buffer", len)),
        false => check_on_host("local buffer", local, len),
    });
    // SAFETY: the header has checked the remote range, and the crate's contract covers the local one.
    unsafe { ucx::internal::copy(source, dest, len) }
}

#[unsafe(no_mangle)]
pub extern "C" fn culvert_gex_refuse_value(len: usize) -> ! {
    let most = size_of::<usize>();
    fail(
        "gex_RMA_*Val",
        invalid(format!("a value has at most {most} bytes, not {len}; pass a buffer instead")),
    )
}
