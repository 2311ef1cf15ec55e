//! Tagged messages. Short contiguous ones have paths of their own, which give up on anything unusual.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use ucx::internal::hold::{Begun, Label, NodeId};

use crate::abi::{Masked, Out};
use crate::context::Feature;
use crate::datatype::{Data, Datatype};
use crate::endpoint::Endpoint;
use crate::launch::{
    ALWAYS_REQUEST, FAST_COMPLETION, Job, NEVER_REQUEST, Params, RECEIVE_INFO, REQUEST, USUAL, conclude,
    launch,
};
use crate::request::{Callback, Kind, TagInfo};
use crate::status::{Status, StatusPointer, pointer};
use crate::worker::Worker;

/// A message that a probe has found. One that it has removed is its place in the queue, after these two.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
struct Message(usize);

const NO_MESSAGE: Message = Message(0);
const LEFT_IN_QUEUE: Message = Message(1);
const FIRST_REMOVED: usize = 2;

#[inline(always)]
fn send(endpoint: &Endpoint, data: Data, tag: u64, params: Masked<Params>) -> StatusPointer {
    let worker = endpoint.worker();
    if worker.has_plain_tags
        && !worker.is_inherited()
        && !params.has(!USUAL)
        && let Some((start, len)) = data.contiguous(params)
    {
        let mut entered = worker.enter();
        // SAFETY: see `Data`.
        if unsafe { entered.hold.try_short(endpoint.peer, Label::Tagged(tag), (start, len), params.hint()) } {
            entered.state.counts.sends += 1;
            return Status::OK.pointer();
        }
    }
    send_anyhow(endpoint, data, tag, params)
}

#[inline(never)]
fn send_anyhow(endpoint: &Endpoint, data: Data, tag: u64, params: Masked<Params>) -> StatusPointer {
    endpoint.send(Feature::Tag, Label::Tagged(tag), data, params)
}

#[inline(always)]
fn receive(worker: &Worker, data: Data, tag: u64, mask: u64, params: Masked<Params>) -> StatusPointer {
    if worker.has_plain_tags
        && !worker.is_inherited()
        && !params.has(!(USUAL | RECEIVE_INFO | ALWAYS_REQUEST))
        && params.request().get() != Some(null_mut())
        && let Some((start, len)) = data.contiguous(params)
    {
        let mut entered = worker.enter();
        if !entered.state.pool.is_empty()
            // SAFETY: see `Data`.
            && let Some(begun) = unsafe { entered.hold.receive_in_order(tag, mask, start, len) }
        {
            return conclude(worker, entered, params, Job::plain(Kind::TagReceive), begun);
        }
    }
    receive_anyhow(worker, data, tag, mask, params)
}

#[inline(never)]
fn receive_anyhow(worker: &Worker, data: Data, tag: u64, mask: u64, params: Masked<Params>) -> StatusPointer {
    pointer(|| {
        worker.context.require(Feature::Tag)?;
        let (ranges, job) = data.resolve(&worker.context, params, Kind::TagReceive, false)?;
        let sink = ranges.sink();
        launch(worker, params, job, |hold| {
            params.allows_request_unless(|| {
                hold.probe(tag, mask, false).is_ok_and(|found| found.is_some_and(|(id, _)| hold.is_whole(id)))
            })?;
            Ok(hold.receive_tagged(tag, mask, sink))
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_send_nbx(
    endpoint: &Endpoint,
    buffer: *const c_void,
    count: usize,
    tag: u64,
    params: Masked<Params>,
) -> StatusPointer {
    // SAFETY: the caller's promise.
    send(endpoint, unsafe { Data::new(buffer, count) }, tag, params)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_send_sync_nbx(
    endpoint: &Endpoint,
    buffer: *const c_void,
    count: usize,
    tag: u64,
    params: Masked<Params>,
) -> StatusPointer {
    // SAFETY: the caller's promise.
    endpoint.send(Feature::Tag, Label::Synchronous(tag), unsafe { Data::new(buffer, count) }, params)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_recv_nbx(
    worker: &Worker,
    buffer: *mut c_void,
    count: usize,
    tag: u64,
    mask: u64,
    params: Masked<Params>,
) -> StatusPointer {
    // SAFETY: the caller's promise.
    receive(worker, unsafe { Data::new(buffer, count) }, tag, mask, params)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_probe_nb(
    worker: &Worker,
    tag: u64,
    mask: u64,
    removes: c_int,
    info: Out<TagInfo>,
) -> Message {
    let found = worker
        .context
        .require(Feature::Tag)
        .and_then(|()| Ok(worker.enter().hold.probe(tag, mask, removes != 0)?));
    let Ok(Some((id, received))) = found else { return NO_MESSAGE };
    info.set(TagInfo { tag: received.tag, len: received.len });
    if removes != 0 { Message(id as usize + FIRST_REMOVED) } else { LEFT_IN_QUEUE }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_msg_recv_nbx(
    worker: &Worker,
    buffer: *mut c_void,
    count: usize,
    message: Message,
    params: Masked<Params>,
) -> StatusPointer {
    pointer(|| {
        let id = message.0.checked_sub(FIRST_REMOVED).and_then(|id| NodeId::try_from(id).ok());
        let id = id.ok_or_else(|| invalid!("the message is not one that ucp_tag_probe_nb has removed"))?;
        // SAFETY: the caller's promise.
        let (ranges, job) =
            unsafe { Data::new(buffer, count) }.resolve(&worker.context, params, Kind::TagReceive, false)?;
        let sink = ranges.sink();
        launch(worker, params, job, |hold| {
            params.allows_request_unless(|| hold.is_whole(id))?;
            Ok(match hold.receive_claimed(id, sink) {
                // It must return a request, and the client may not expect the callback before it has that.
                done @ Begun::Done(_) if !params.has(ALWAYS_REQUEST | NEVER_REQUEST) => {
                    hold.defer(None, done)
                }
                begun => begun,
            })
        })
    })
}

// The older forms. Each passes the caller's promise on.

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_send_nb(
    endpoint: &Endpoint,
    buffer: *const c_void,
    count: usize,
    datatype: Datatype,
    tag: u64,
    callback: Callback,
) -> StatusPointer {
    // SAFETY: see above.
    Params::older(datatype, callback, 0)
        .pass(|params| unsafe { ucp_tag_send_nbx(endpoint, buffer, count, tag, params) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_send_nbr(
    endpoint: &Endpoint,
    buffer: *const c_void,
    count: usize,
    datatype: Datatype,
    tag: u64,
    request: *mut c_void,
) -> Status {
    let params = Params { request, ..Params::older(datatype, None, REQUEST | FAST_COMPLETION) };
    // SAFETY: see above.
    Status::of(params.pass(|params| unsafe { ucp_tag_send_nbx(endpoint, buffer, count, tag, params) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_send_sync_nb(
    endpoint: &Endpoint,
    buffer: *const c_void,
    count: usize,
    datatype: Datatype,
    tag: u64,
    callback: Callback,
) -> StatusPointer {
    // SAFETY: see above.
    Params::older(datatype, callback, 0)
        .pass(|params| unsafe { ucp_tag_send_sync_nbx(endpoint, buffer, count, tag, params) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_recv_nb(
    worker: &Worker,
    buffer: *mut c_void,
    count: usize,
    datatype: Datatype,
    tag: u64,
    mask: u64,
    callback: Callback,
) -> StatusPointer {
    // SAFETY: see above.
    Params::older(datatype, callback, ALWAYS_REQUEST)
        .pass(|params| unsafe { ucp_tag_recv_nbx(worker, buffer, count, tag, mask, params) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_recv_nbr(
    worker: &Worker,
    buffer: *mut c_void,
    count: usize,
    datatype: Datatype,
    tag: u64,
    mask: u64,
    request: *mut c_void,
) -> Status {
    let params = Params { request, ..Params::older(datatype, None, REQUEST | ALWAYS_REQUEST) };
    // SAFETY: see above.
    let started = params.pass(|params| unsafe { ucp_tag_recv_nbx(worker, buffer, count, tag, mask, params) });
    match Status::of(started) {
        Status::IN_PROGRESS => Status::OK,
        failure => failure,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_tag_msg_recv_nb(
    worker: &Worker,
    buffer: *mut c_void,
    count: usize,
    datatype: Datatype,
    message: Message,
    callback: Callback,
) -> StatusPointer {
    // SAFETY: see above.
    Params::older(datatype, callback, ALWAYS_REQUEST)
        .pass(|params| unsafe { ucp_tag_msg_recv_nbx(worker, buffer, count, message, params) })
}
