//! Streams.

use std::ffi::{c_uint, c_void};

use ucx::internal::hold::{Begun, Label, PeerId};
use ucx::{Buffer, Sink};

use crate::abi::{Masked, Out, only_bits};
use crate::context::Feature;
use crate::datatype::{BYTES, Data, Datatype, Ranges};
use crate::endpoint::Endpoint;
use crate::launch::{FLAGS, Params, launch};
use crate::lent::{CLIENT, HANDLER, Lent};
use crate::request::{Callback, Kind};
use crate::status::{Status, StatusPointer, pointer};
use crate::worker::Worker;

const WAIT_ALL: u32 = 1;

#[repr(C)]
struct Readable {
    endpoint: *const Endpoint,
    user_data: *mut c_void,
    flags: c_uint,
    reserved: [u8; 16],
}

/// What one search for readable streams leaves to the next.
#[derive(Default)]
pub struct Scan {
    /// Where to start, so that no stream is starved.
    next: PeerId,
    /// The worker's activity when there was nothing to find.
    empty_at: Option<u32>,
}

impl Scan {
    /// A new endpoint may have data already.
    pub fn forget(&mut self) {
        self.empty_at = None;
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_stream_send_nbx(
    endpoint: &Endpoint,
    buffer: *const c_void,
    count: usize,
    params: Masked<Params>,
) -> StatusPointer {
    pointer(|| {
        params.validate()?;
        only_bits(params.flags().get().unwrap_or(0).into(), 0, "the flags of a stream send")?;
        // SAFETY: the caller's promise.
        Ok(endpoint.send(Feature::Stream, Label::Stream, unsafe { Data::new(buffer, count) }, params))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_stream_recv_nbx(
    endpoint: &Endpoint,
    buffer: *mut c_void,
    count: usize,
    length: Out<usize>,
    params: Masked<Params>,
) -> StatusPointer {
    pointer(|| {
        let (worker, peer) = (endpoint.worker(), endpoint.peer);
        worker.context.require(Feature::Stream)?;
        // SAFETY: the caller's promise.
        let (ranges, mut job) =
            unsafe { Data::new(buffer, count) }.resolve(&worker.context, params, Kind::Receive, false)?;
        let flags = params.flags().get().unwrap_or(0);
        only_bits(flags.into(), WAIT_ALL.into(), "the flags of a stream receive")?;
        let (capacity, element) =
            (ranges.len(), params.datatype().get().unwrap_or(BYTES).element().unwrap_or(1).max(1));
        let least = if flags == WAIT_ALL { capacity } else { element.min(capacity) };
        if least > 1 {
            job.staging.get_or_insert_default().least = least;
        }
        launch(worker, params, job, |hold| {
            let unread = hold.unread_in_stream(peer);
            params.allows_request_unless(|| {
                !hold.has_untold_receive(peer) && (unread >= least || hold.check_stream(peer).is_err())
            })?;
            let begun = match *ranges.buffers() {
                // Only whole elements are received: those that are here, or else the next.
                [buffer] if least > 1 && least < capacity => {
                    let whole: Buffer = buffer.part(0, (unread - unread % element).clamp(least, capacity))?;
                    hold.receive_stream(peer, Ranges::One(whole).sink(), true)
                }
                _ => hold.receive_stream(peer, ranges.sink(), least == capacity),
            };
            if !matches!(begun, Begun::Pending(_))
                && (params.awaits_turn(worker) || hold.has_untold_receive(peer))
            {
                return Ok(hold.defer(Some(peer), begun));
            }
            if let Begun::Done(received) = &begun {
                length.set(received.len);
            }
            Ok(begun)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_recv_data_nb(endpoint: &Endpoint, length: Out<usize>) -> StatusPointer {
    pointer(|| {
        endpoint.worker().context.require(Feature::Stream)?;
        let mut entered = endpoint.worker().enter();
        if entered.hold.has_untold_receive(endpoint.peer) {
            return Ok(Status::OK.pointer());
        }
        let len = entered.hold.unread_in_stream(endpoint.peer);
        if len == 0 {
            entered.hold.check_stream(endpoint.peer)?;
            return Ok(Status::OK.pointer());
        }
        let lent = Lent::new(len, 1, None, HANDLER)?;
        // SAFETY: there is room for the bytes, and since they are here the receive completes at once.
        entered.hold.receive_stream(endpoint.peer, unsafe { Sink::raw(lent.as_ptr().cast(), len) }, true);
        entered.state.counts.receives += 1;
        length.set(len);
        Ok(lent.as_ptr())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_data_release(_endpoint: *const Endpoint, lent: Lent) {
    lent.release(CLIENT);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_stream_worker_poll(
    worker: &Worker,
    list: *mut Readable,
    room: usize,
    flags: c_uint,
) -> isize {
    if let Err(Status(code)) =
        worker.context.require(Feature::Stream).and(only_bits(flags.into(), 0, "the flags of a poll"))
    {
        return code.into();
    }
    let mut entered = worker.enter();
    let (endpoints, scan, activity) =
        (&entered.state.endpoints, &mut entered.state.stream_scan, worker.inner.activity());
    if scan.empty_at == Some(activity) || room == 0 {
        return 0;
    }
    let in_turn = endpoints.range(scan.next..).chain(endpoints.range(..scan.next));
    let (mut found, mut has_bytes) = (0, false);
    let is_readable = |&(&peer, _): &(&PeerId, _)| {
        let is_unread = entered.hold.unread_in_stream(peer) > 0;
        has_bytes |= is_unread;
        is_unread && !entered.hold.has_untold_receive(peer)
    };
    for (peer, endpoint) in in_turn.filter(is_readable).take(room) {
        // SAFETY: an endpoint leaves the table before it is freed, and the list has room.
        unsafe {
            let user_data = endpoint.as_ref().settings().user_data;
            list.add(found).write(Readable {
                endpoint: endpoint.as_ptr(),
                user_data,
                flags: 0,
                reserved: [0; 16],
            });
        }
        (found, scan.next) = (found + 1, peer + 1);
    }
    scan.empty_at = (!has_bytes).then_some(activity);
    found as isize
}

// The older forms.

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_stream_send_nb(
    endpoint: &Endpoint,
    buffer: *const c_void,
    count: usize,
    datatype: Datatype,
    callback: Callback,
    flags: c_uint,
) -> StatusPointer {
    let params = Params { flags, ..Params::older(datatype, callback, FLAGS) };
    // SAFETY: the caller's promise.
    params.pass(|params| unsafe { ucp_stream_send_nbx(endpoint, buffer, count, params) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_stream_recv_nb(
    endpoint: &Endpoint,
    buffer: *mut c_void,
    count: usize,
    datatype: Datatype,
    callback: Callback,
    length: Out<usize>,
    flags: c_uint,
) -> StatusPointer {
    let params = Params { flags, ..Params::older(datatype, callback, FLAGS) };
    // SAFETY: the caller's promise.
    params.pass(|params| unsafe { ucp_stream_recv_nbx(endpoint, buffer, count, length, params) })
}
