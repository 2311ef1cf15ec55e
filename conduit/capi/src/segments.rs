//! Attaching, creating, binding and publishing segments.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Release;

use conduit::{Rank, Result};

use crate::client::{Client, PAGE};
use crate::failure::{NOT_INIT, OK, check_no_flags, invalid, or_code, or_fail, refuse};
use crate::kinds::{Kind, KindHandle};
use crate::objects::{Ep, Flags, Object, Out, Peers, Segment, Tm, array, give};
use crate::restrictions::check_unrestricted;

#[unsafe(no_mangle)]
static mut gasnet_client_attach_hook: Option<unsafe extern "C" fn(usize, usize)> = None;

fn check_size(size: usize) -> Result<()> {
    let most = Client::get()?.max_segment_sizes[0];
    if size > most {
        return Err(invalid(format!(
            "a segment of {size} bytes is more than the {most} of gasnet_getMaxLocalSegmentSize; ask for less, or \
             see GASNET_MAX_SEGSIZE and GASNET_PHYSMEM_MAX"
        )));
    }
    if size == 0 { Err(invalid("a segment cannot have 0 bytes")) } else { Ok(()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_Segment_Attach(
    segment: Out<*mut Segment>,
    tm: Option<&Tm>,
    size: usize,
) -> c_int {
    const CALL: &str = "gex_Segment_Attach";
    let tm = or_fail(CALL, || check_unrestricted().and(Tm::given(tm)));
    if !tm.ep.segment.load(std::sync::atomic::Ordering::Relaxed).is_null() {
        return refuse(CALL, NOT_INIT, &"the endpoint has a segment already; use gex_Segment_Create");
    }
    let code = or_code(CALL, || match tm.peers {
        Peers::World if size.is_multiple_of(PAGE) => check_size(size),
        Peers::World => Err(invalid(format!("the size {size} is not a multiple of GASNET_PAGESIZE, {PAGE}"))),
        _ => Err(invalid("the team must be the one that gex_Client_Init gave")),
    });
    if code != OK {
        return code;
    }
    // From here on the other ranks would wait for one that returned an error.
    or_fail(CALL, || {
        let address = tm.ep.job.attach_bound(size)?.as_ptr().expose_provenance();
        let attached = Box::into_raw(Box::new(Segment {
            object: Object::new(0),
            address,
            size,
            memory: None,
            _kind: None,
        }));
        tm.ep.segment.store(attached, Release);
        give(segment, attached);
        // SAFETY: the client sets the hook before it attaches, and it takes these arguments.
        if let Some(hook) = unsafe { gasnet_client_attach_hook } {
            // SAFETY: as above.
            unsafe { hook(address, size) };
        }
        tm.team()?.barrier()
    });
    OK
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_Segment_Create(
    segment: Out<Box<Segment>>,
    client: Option<&Client>,
    address: *mut u8,
    size: usize,
    kind: KindHandle,
    flags: Flags,
) -> c_int {
    or_code("gex_Segment_Create", || {
        check_no_flags(flags)?;
        let job = client.ok_or_else(|| invalid("the client is GEX_CLIENT_INVALID"))?.job;
        // SAFETY: the crate's contract.
        let kind = unsafe { kind.share() }?;
        let memory = match (&kind, size) {
            // SAFETY: the crate's contract.
            (_, 1..) if !address.is_null() => unsafe { job.register(address, size) }?,
            (Some(kind), 1..) => kind.allocate(job, size)?,
            _ => check_size(size).and_then(|()| job.allocate(size.next_multiple_of(PAGE)))?,
        };
        Kind::check(kind.as_deref(), &memory)?;
        let (address, size) = (memory.as_ptr().expose_provenance(), memory.size());
        give(
            segment,
            Box::new(Segment {
                object: Object::new(flags),
                address,
                size,
                memory: Some(memory),
                _kind: kind.map(|kind| kind as _),
            }),
        );
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn gex_Segment_Destroy(segment: Option<Box<Segment>>, flags: Flags) {
    or_fail("gex_Segment_Destroy", || match &segment {
        Some(segment) if segment.memory.is_some() => check_no_flags(flags).map(|()| Ep::forget(segment)),
        _ => Err(invalid("only a segment from gex_Segment_Create can be destroyed")),
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn gex_EP_BindSegment(ep: Option<&Ep>, segment: Option<&Segment>, flags: Flags) -> c_int {
    or_code("gex_EP_BindSegment", || {
        check_no_flags(flags)?;
        let ep = ep.ok_or_else(|| invalid("the endpoint is GEX_EP_INVALID"))?;
        let segment = segment.ok_or_else(|| invalid("the segment is GEX_SEGMENT_INVALID"))?;
        match &segment.memory {
            Some(memory) => ep.bind(memory)?,
            None => ep.endpoint.bind_attached()?,
        }
        ep.segment.store(std::ptr::from_ref(segment).cast_mut(), Release);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_EP_PublishBoundSegment(
    tm: Option<&Tm>,
    eps: *const Option<&Ep>,
    count: usize,
    flags: Flags,
) -> c_int {
    const CALL: &str = "gex_EP_PublishBoundSegment";
    or_fail(CALL, check_unrestricted);
    // A rank that is refused has not entered the collective, and may call again.
    or_code(CALL, || {
        check_no_flags(flags)?;
        // SAFETY: the crate's contract.
        let (tm, eps) = (Tm::given(tm)?, unsafe { array("list of endpoints", eps, count) }?);
        let endpoints = eps.iter().map(|ep| ep.map(|ep| &ep.endpoint)).collect::<Option<Vec<_>>>();
        let (team, endpoints) =
            (tm.team()?, endpoints.ok_or_else(|| invalid("an endpoint is GEX_EP_INVALID"))?);
        // From here on the other ranks would wait for one that returned an error.
        or_fail(CALL, || tm.ep.job.publish(team, &endpoints));
        Ok(())
    })
}

/// Where a segment is at its owner and here, and its size.
fn query(call: &str, tm: Option<&Tm>, rank: Rank) -> Option<[usize; 3]> {
    or_fail(call, || {
        let tm = Tm::given(tm)?;
        Ok(tm.ep.endpoint.find_window(tm.location(rank)?)?.map(|window| {
            let mapped = window.mapped().map_or(0, |start| start.as_ptr().expose_provenance());
            let local = if window.rank() == tm.ep.job.rank() { window.address() } else { mapped };
            [window.address(), local, window.size()]
        }))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn gex_Segment_QueryBound(
    tm: Option<&Tm>,
    rank: Rank,
    owner_address: Out<usize>,
    local_address: Out<usize>,
    size: Out<usize>,
) -> c_int {
    let Some(found) = query("gex_Segment_QueryBound", tm, rank) else { return 1 };
    [owner_address, local_address, size].into_iter().zip(found).for_each(|(place, value)| give(place, value));
    OK
}

/// All that can be known is known here, so there is never an event.
#[unsafe(no_mangle)]
pub extern "C" fn gex_EP_QueryBoundSegmentNB(
    tm: Option<&Tm>,
    rank: Rank,
    owner_address: Out<usize>,
    local_address: Out<usize>,
    size: Out<usize>,
    _flags: Flags,
) -> *mut c_void {
    let found = query("gex_EP_QueryBoundSegmentNB", tm, rank).unwrap_or_default();
    [owner_address, local_address, size].into_iter().zip(found).for_each(|(place, value)| give(place, value));
    std::ptr::null_mut()
}
