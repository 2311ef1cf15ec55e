//! Puts, gets, fences and flushes.

use std::ffi::{c_uint, c_void};

use ucx::internal::hold::{Begun, Hold, SENT, adopt};
use ucx::internal::{Direction, Run, Runs, copy};
use ucx::{MemoryKind, RemoteKey, Request};

use crate::abi::Masked;
use crate::context::Feature;
use crate::datatype::{BYTES, Data, Ranges};
use crate::endpoint::Endpoint;
use crate::key::Key;
use crate::launch::{Job, NEVER_REQUEST, Params, USUAL, await_outcome, launch};
use crate::memory::{REMOTE_READ, REMOTE_WRITE};
use crate::request::{Callback, Handle, Kind};
use crate::status::{Result, Status, StatusPointer, pointer};
use crate::worker::Worker;

/// The longest put that is copied aside, if it must complete at once.
const MAX_COPIED_PUT: usize = 8 << 10;

fn start(
    endpoint: &Endpoint,
    direction: Direction,
    ranges: &Ranges,
    key: &RemoteKey,
    mut offset: usize,
) -> ucx::Result<Request> {
    // SAFETY: see `Data`.
    unsafe {
        match (ranges.buffers(), direction) {
            (&[buffer], Direction::Put) => endpoint.inner.start_put_from(key, offset, buffer),
            (&[buffer], Direction::Get) => endpoint.inner.start_get_into(key, offset, buffer),
            (pieces, _) => {
                let mut runs = Runs::new(&endpoint.inner, key, direction)?;
                if pieces.iter().any(|piece| piece.kind() != MemoryKind::Host) {
                    runs.locate_with(&endpoint.worker().context.inner);
                }
                for piece in pieces {
                    let (local, len) = (piece.as_ptr(), piece.size());
                    runs.add(Run { local, local_stride: 0, offset, remote_stride: 0, len, count: 1 })?;
                    offset += len;
                }
                runs.start()
            }
        }
    }
}

/// An access through a mapping is pending only behind a fence, which is waited for if there must be no request.
pub fn conclude_access(
    worker: &Worker,
    params: Masked<Params>,
    job: Job,
    request: Request,
) -> Result<StatusPointer> {
    let begun = match params.has(NEVER_REQUEST) {
        true => request.wait().map(|()| SENT)?,
        false => adopt(Ok(request)),
    };
    launch(worker, params, job, |_| Ok(begun))
}

/// Lets an operation go on unwatched, and returns the status that it started with.
///
/// # Safety
/// If it is a request, nobody else may have it.
pub unsafe fn leave(started: StatusPointer) -> Status {
    if Status::of(started) == Status::IN_PROGRESS {
        // SAFETY: the caller's promise.
        unsafe { Handle::new(started) }.let_go(false);
    }
    Status::of(started)
}

/// Through a mapping it is a copy, unless anything is unusual.
#[inline(always)]
fn transfer(
    endpoint: &Endpoint,
    direction: Direction,
    data: Data,
    address: u64,
    key: Option<&Key>,
    params: Masked<Params>,
) -> StatusPointer {
    let worker = endpoint.worker();
    if worker.context.has(Feature::Rma)
        && !worker.is_inherited()
        && worker.context.gpu_kinds.is_empty()
        && !params.has(!USUAL)
        && let Some((local, len @ 1..)) = data.contiguous(params)
        && let Some(remote) = key.and_then(|key| key.place(address, len))
    {
        let entered = worker.enter();
        if entered.hold.is_calm(endpoint.peer) {
            entered.state.counts.accesses += 1;
            drop(entered);
            let (from, to) = if direction == Direction::Put { (local, remote) } else { (remote, local) };
            // SAFETY: see `Data`, and the key has checked the range and holds the mapping.
            unsafe { copy(from, to, len) };
            return Status::OK.pointer();
        }
    }
    transfer_anyhow(endpoint, direction, data, address, key, params)
}

#[inline(never)]
fn transfer_anyhow(
    endpoint: &Endpoint,
    direction: Direction,
    data: Data,
    address: u64,
    key: Option<&Key>,
    params: Masked<Params>,
) -> StatusPointer {
    pointer(|| {
        let (worker, is_put) = (endpoint.worker(), direction == Direction::Put);
        worker.context.require(Feature::Rma)?;
        let (ranges, mut job) = data.resolve(&worker.context, params, Kind::Access, is_put)?;
        let len = ranges.len();
        if len == 0 {
            return launch(worker, params, job, |_| Ok(SENT));
        }
        let key = key.ok_or_else(|| invalid!("the remote key is NULL"))?;
        let (region, offset) = key.locate(address, len, if is_put { REMOTE_WRITE } else { REMOTE_READ })?;
        if let Some(staging) = &mut job.staging {
            staging.known_len = Some(len);
        }
        if params.has(NEVER_REQUEST) && key.mapped.is_none() {
            params.allows_request_unless(|| is_put && len <= MAX_COPIED_PUT)?;
            let aside = ranges.copy_aside(&mut job)?;
            let request = start(endpoint, direction, &aside, region, offset)?;
            let started = Params::NONE.pass(|none| conclude_access(worker, none, job, request))?;
            // SAFETY: the request is new.
            return Ok(Status(unsafe { leave(started) }.0.min(0)).pointer());
        }
        let request = start(endpoint, direction, &ranges, region, offset)?;
        conclude_access(worker, params, job, request)
    })
}

/// Ends the call for a flush or a close. The callbacks of what it covers come before it completes.
pub fn conclude_flush(
    worker: &Worker,
    params: Masked<Params>,
    start: impl FnOnce(&mut Hold<'_>) -> Begun,
) -> Result<StatusPointer> {
    launch(worker, params, Job::plain(Kind::Flush), |hold| match start(hold) {
        Begun::Pending(id) if params.has(NEVER_REQUEST) => {
            hold.detach(id);
            Err(Status::NO_RESOURCE)
        }
        begun if params.has(NEVER_REQUEST) => Ok(begun),
        begun => Ok(hold.in_turn(begun)),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_put_nbx(
    endpoint: &Endpoint,
    buffer: *const c_void,
    count: usize,
    address: u64,
    key: Option<&Key>,
    params: Masked<Params>,
) -> StatusPointer {
    // SAFETY: the caller's promise.
    transfer(endpoint, Direction::Put, unsafe { Data::new(buffer, count) }, address, key, params)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_get_nbx(
    endpoint: &Endpoint,
    buffer: *const c_void,
    count: usize,
    address: u64,
    key: Option<&Key>,
    params: Masked<Params>,
) -> StatusPointer {
    // SAFETY: the caller's promise.
    transfer(endpoint, Direction::Get, unsafe { Data::new(buffer, count) }, address, key, params)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_fence(worker: &Worker) -> Status {
    worker.inner.fence();
    Status::OK
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_flush_nbx(worker: &Worker, params: Masked<Params>) -> StatusPointer {
    pointer(|| {
        params.validate()?;
        if worker.is_inherited() {
            return Err(Status::NOT_CONNECTED);
        }
        let begun = adopt(worker.inner.start_flush());
        conclude_flush(worker, params, |_| begun)
    })
}

// The older forms.

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_flush_nb(worker: &Worker, _flags: c_uint, callback: Callback) -> StatusPointer {
    Params::older(BYTES, callback, 0).pass(|params| ucp_worker_flush_nbx(worker, params))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_flush(worker: &Worker) -> Status {
    // SAFETY: the request is new.
    unsafe { await_outcome(worker, ucp_worker_flush_nb(worker, 0, None)) }
}

/// Declares the forms with a callback, with no request, and that block.
macro_rules! older_forms {
    ($newest:ident: $with_callback:ident, $implicit:ident, $blocking:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $with_callback(
            endpoint: &Endpoint,
            buffer: *const c_void,
            len: usize,
            address: u64,
            key: Option<&Key>,
            callback: Callback,
        ) -> StatusPointer {
            let params = Params::older(BYTES, callback, 0);
            // SAFETY: the caller's promise.
            params.pass(|params| unsafe { $newest(endpoint, buffer, len, address, key, params) })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $implicit(
            endpoint: &Endpoint,
            buffer: *const c_void,
            len: usize,
            address: u64,
            key: Option<&Key>,
        ) -> Status {
            // SAFETY: the caller's promise, and the request is new.
            unsafe { leave($with_callback(endpoint, buffer, len, address, key, None)) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $blocking(
            endpoint: &Endpoint,
            buffer: *const c_void,
            len: usize,
            address: u64,
            key: Option<&Key>,
        ) -> Status {
            let worker = endpoint.worker();
            // SAFETY: the caller's promise, and the request is new.
            unsafe { await_outcome(worker, $with_callback(endpoint, buffer, len, address, key, None)) }
        }
    };
}

older_forms!(ucp_put_nbx: ucp_put_nb, ucp_put_nbi, ucp_put);
older_forms!(ucp_get_nbx: ucp_get_nb, ucp_get_nbi, ucp_get);
