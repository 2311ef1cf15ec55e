//! Polling, and explicit events.

use std::ffi::c_int;

use conduit::{Event, Job, Result};
use ucx::internal::Pacer;

use crate::client::Client;
use crate::failure::{NOT_READY, OK, invalid, or_code, or_fail};
use crate::objects::{Flags, null_array};
use crate::restrictions::check_unrestricted;

/// `GEX_EC_LC`.
pub const LOCAL: u32 = 1 << 1;

/// A `gex_Event_t`: null, or the address of a [`Root`] with a mark in its low bits.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Handle(*mut Root);

struct Root {
    event: Event,
    /// The event does not know of the sources, which are free only when it is complete.
    holds_sources: bool,
}

// A leaf is tested like its root, but leaves the root as it is.
const SOURCE_LEAF: usize = 2;
const OTHER_LEAF: usize = 4;
const MARKS: usize = 7;

impl From<Event> for Handle {
    #[inline]
    fn from(event: Event) -> Self {
        Self::new(event, false)
    }
}

impl Handle {
    pub const INVALID: Self = Self(std::ptr::null_mut());

    #[inline]
    pub fn new(event: Event, holds_sources: bool) -> Self {
        match event.is_complete() {
            true => Self::INVALID,
            false => Self(Box::into_raw(Box::new(Root { event, holds_sources }))),
        }
    }

    pub fn leaf(self, category: u32) -> Self {
        let mark = if category == LOCAL { SOURCE_LEAF } else { OTHER_LEAF };
        if self == Self::INVALID { self } else { Self(self.0.map_addr(|address| address & !MARKS | mark)) }
    }

    #[inline]
    fn mark(self) -> Result<usize> {
        match self.0.addr() {
            ..4096 => {
                Err(invalid(format!("{:p} is no event; GEX_EVENT_NO_OP means that nothing started", self.0)))
            }
            address => Ok(address & MARKS),
        }
    }

    /// # Safety
    /// The root must not have been freed, nor be in use by another thread.
    unsafe fn test(self) -> Result<bool> {
        let mark = self.mark()?;
        // SAFETY: the caller's promise.
        let root = unsafe { &mut *self.0.map_addr(|address| address & !MARKS) };
        if mark == SOURCE_LEAF && !root.holds_sources { root.event.test_source() } else { root.event.test() }
    }

    /// The event, unless this is a leaf.
    ///
    /// # Safety
    /// As for `test`. A root is freed.
    #[inline]
    unsafe fn take(self) -> Result<Option<Event>> {
        // SAFETY: the caller's promise.
        Ok((self.mark()? == 0).then(|| unsafe { Box::from_raw(self.0) }.event))
    }
}

/// The job, for a call that polls or waits.
#[inline(always)]
pub fn polling_job() -> Result<&'static Job> {
    check_unrestricted()?;
    Ok(Client::get()?.job)
}

#[unsafe(no_mangle)]
pub extern "C" fn gasnet_AMPoll() -> c_int {
    or_fail("gasnet_AMPoll", polling_job).progress();
    OK
}

#[unsafe(no_mangle)]
pub extern "C" fn culvert_gex_wait_step(pacer: &mut Pacer) {
    or_fail("GASNET_BLOCKUNTIL", polling_job).wait_step(pacer);
}

#[unsafe(no_mangle)]
pub extern "C" fn gasnet_set_waitmode(mode: c_int) -> c_int {
    const BLOCK: c_int = 1;
    or_code("gasnet_set_waitmode", || match mode {
        0..=2 => Client::get().map(|client| client.job.set_polite(mode == BLOCK)),
        _ => Err(invalid(format!("the mode is {mode}, and must be one of GASNET_WAIT_*"))),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_event_test(mut handle: Handle) -> c_int {
    // SAFETY: the crate's contract.
    let left = or_fail("gex_Event_Test", || unsafe {
        check_unrestricted().and_then(|()| sweep(std::slice::from_mut(&mut handle)))
    });
    if left.pending == 0 { OK } else { NOT_READY }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_event_wait(handle: Handle) {
    const CALL: &str = "gex_Event_Wait";
    // SAFETY: the crate's contract.
    or_fail(CALL, || unsafe {
        let job = polling_job()?;
        match handle.take()? {
            // Clients count on a loop of remote accesses to run their handlers.
            Some(event) => event.wait().map(|()| job.run_handlers())?,
            None => job.wait_until(|| or_fail(CALL, || handle.test())),
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn gex_Event_QueryLeaf(root: Handle, category: u32) -> Handle {
    if root != Handle::INVALID {
        or_fail("gex_Event_QueryLeaf", || root.mark());
    }
    root.leaf(category)
}

struct Swept {
    completed: usize,
    pending: usize,
}

/// Tests every event, and replaces those that are complete by `INVALID`.
unsafe fn sweep(handles: &mut [Handle]) -> Result<Swept> {
    let (mut swept, mut roots) = (Swept { completed: 0, pending: 0 }, Vec::new());
    let has_leaves = handles.iter().any(|handle| handle.0.addr() & MARKS != 0);
    // A root is freed only after its leaves have been tested, and those after it has been.
    for leaves in [false, true] {
        let due =
            |handle: &&mut Handle| **handle != Handle::INVALID && (handle.0.addr() & MARKS != 0) == leaves;
        for handle in handles.iter_mut().filter(due) {
            // SAFETY: the crate's contract.
            if !unsafe { handle.test() }? {
                swept.pending += 1;
                continue;
            }
            swept.completed += 1;
            match std::mem::replace(handle, Handle::INVALID) {
                root if has_leaves => roots.push(root),
                // SAFETY: as above.
                root => drop(unsafe { root.take() }?),
            }
        }
    }
    // SAFETY: as above.
    roots.into_iter().try_for_each(|root| unsafe { root.take() }.map(drop))?;
    Ok(swept)
}

/// Sweeps once, or if `waits` until that succeeds.
unsafe fn synchronize(call: &str, handles: *mut Handle, count: usize, all: bool, waits: bool) -> c_int {
    let job = or_fail(call, polling_job);
    let handles = or_fail(call, || match count {
        0 => Ok(&mut [][..]),
        _ if handles.is_null() => Err(null_array("list of events", count)),
        // SAFETY: the crate's contract.
        _ => Ok(unsafe { std::slice::from_raw_parts_mut(handles, count) }),
    });
    let mut succeeds = || {
        // SAFETY: the crate's contract.
        let Swept { completed, pending } = or_fail(call, || unsafe { sweep(handles) });
        pending == 0 || (completed > 0 && !all)
    };
    if waits {
        job.wait_until(&mut succeeds);
    }
    if waits || succeeds() { OK } else { NOT_READY }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_Event_TestSome(handles: *mut Handle, count: usize, _flags: Flags) -> c_int {
    // SAFETY: the crate's contract.
    unsafe { synchronize("gex_Event_TestSome", handles, count, false, false) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_Event_WaitSome(handles: *mut Handle, count: usize, _flags: Flags) {
    // SAFETY: the crate's contract.
    unsafe { synchronize("gex_Event_WaitSome", handles, count, false, true) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_Event_TestAll(handles: *mut Handle, count: usize, _flags: Flags) -> c_int {
    // SAFETY: the crate's contract.
    unsafe { synchronize("gex_Event_TestAll", handles, count, true, false) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_Event_WaitAll(handles: *mut Handle, count: usize, _flags: Flags) {
    // SAFETY: the crate's contract.
    unsafe { synchronize("gex_Event_WaitAll", handles, count, true, true) };
}
