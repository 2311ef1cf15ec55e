//! The collectives of a team. Their flags are hints, except for the waits of GASNet-1's gathering.

use std::ffi::{c_int, c_void};

use conduit::{Rank, Result};

use crate::events::Handle;
use crate::failure::or_fail;
use crate::kinds::check_on_host;
use crate::objects::{Flags, Tm, array, null_array};
use crate::operators::{Chosen, Function};
use crate::teams::team_of;

const OUT_ALLSYNC: c_int = 1 << 5;
const IN_ALLSYNC: c_int = 1 << 2;

#[inline(always)]
fn check_given(name: &str, start: *const u8, len: usize) -> Result<()> {
    if start.is_null() && len > 0 { Err(null_array(name, len)) } else { check_on_host(name, start, len) }
}

#[unsafe(no_mangle)]
pub extern "C" fn gex_Coll_BarrierNB(tm: Option<&Tm>, _flags: Flags) -> Handle {
    or_fail("gex_Coll_BarrierNB", || team_of(tm)?.start_barrier()).into()
}

#[unsafe(no_mangle)]
pub extern "C" fn gex_Coll_BarrierBlocking(tm: Option<&Tm>, _flags: Flags) {
    or_fail("gex_Coll_BarrierBlocking", || team_of(tm)?.barrier());
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_Coll_BroadcastNB(
    tm: Option<&Tm>,
    root: Rank,
    target: *mut u8,
    source: *const u8,
    len: usize,
    _flags: Flags,
) -> Handle {
    or_fail("gex_Coll_BroadcastNB", || {
        let team = team_of(tm)?;
        check_given("source", source, if team.index() == root { len } else { 0 })?;
        check_given("target", target, len)?;
        // SAFETY: the crate's contract.
        unsafe { team.start_broadcast(root, source, target, len) }.map(Handle::from)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_Coll_ReduceToOneNB(
    tm: Option<&Tm>,
    root: Rank,
    target: *mut u8,
    source: *const u8,
    kind: u32,
    size: usize,
    count: usize,
    op: u32,
    function: Option<Function>,
    data: *const c_void,
    _flags: Flags,
) -> Handle {
    or_fail("gex_Coll_ReduceToOneNB", || {
        let (team, operator) = (team_of(tm)?, Chosen::new(kind, size, op, function, data)?);
        check_given("source", source, size.saturating_mul(count))?;
        check_given("target", target, if team.index() == root { size.saturating_mul(count) } else { 0 })?;
        // SAFETY: the crate's contract.
        unsafe { team.start_reduce(root, source, target, count, operator) }.map(Handle::from)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_Coll_ReduceToAllNB(
    tm: Option<&Tm>,
    target: *mut u8,
    source: *const u8,
    kind: u32,
    size: usize,
    count: usize,
    op: u32,
    function: Option<Function>,
    data: *const c_void,
    _flags: Flags,
) -> Handle {
    or_fail("gex_Coll_ReduceToAllNB", || {
        let (team, operator) = (team_of(tm)?, Chosen::new(kind, size, op, function, data)?);
        check_given("source", source, size.saturating_mul(count))?;
        check_given("target", target, size.saturating_mul(count))?;
        // SAFETY: the crate's contract.
        unsafe { team.start_reduce_all(source, target, count, operator) }.map(Handle::from)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gasnet_coll_gather_all(
    tm: Option<&Tm>,
    target: *mut u8,
    source: *const u8,
    len: usize,
    flags: c_int,
) {
    or_fail("gasnet_coll_gather_all", || {
        let team = team_of(tm)?;
        let barrier_if = |flag| if flags & flag != 0 { team.barrier() } else { Ok(()) };
        check_given("target", target, len).and(check_given("source", source, len))?;
        barrier_if(IN_ALLSYNC)?;
        // SAFETY: the crate's contract. The target is written only when the source has been read.
        unsafe {
            let all = team.all_gather_slice(array("source", source, len)?)?;
            target.copy_from_nonoverlapping(all.as_ptr(), all.len());
        }
        barrier_if(OUT_ALLSYNC)
    });
}
