//! What all operations have in common: their parameters, and the choice between a status and a request.

use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::ptr::{NonNull, null_mut};

use ucx::internal::hold::{Begun, Hold, SENT};
use ucx::{Hint, MemoryKind};

use crate::abi::Masked;
use crate::datatype::{BYTES, Datatype, Staging};
use crate::memory::Memory;
use crate::pool::Pool;
use crate::request::{Callback, Handle, Kind, Notice, Outcome, Owner, Request, TagInfo, UNWATCHED};
use crate::status::{Result, Status, StatusPointer};
use crate::worker::{Entered, Worker};

pub const REQUEST: u32 = 1 << 0;
const CALLBACK: u32 = 1 << 1;
const USER_DATA: u32 = 1 << 2;
const DATATYPE: u32 = 1 << 3;
pub const FLAGS: u32 = 1 << 4;
pub const REPLY_BUFFER: u32 = 1 << 5;
pub const RECEIVE_INFO: u32 = 1 << 7;
pub const ALWAYS_REQUEST: u32 = 1 << 16;
pub const FAST_COMPLETION: u32 = 1 << 17;
pub const NEVER_REQUEST: u32 = 1 << 18;
const MULTI_SEND: u32 = 1 << 19;
/// What the quick paths can deal with.
pub const USUAL: u32 = REQUEST | CALLBACK | USER_DATA | DATATYPE | FAST_COMPLETION | MULTI_SEND;

masked! { "ucp_request_param_t" Params(u32) {
    flags: u32 = 4,
    request: *mut c_void = 0,
    callback: Callback = 1,
    datatype: Datatype = 3,
    user_data: *mut c_void = 2,
    reply_buffer: *mut c_void = 5,
    memory_type: c_uint = 6,
    receive_info: *mut c_void = 7,
    memory: *const Memory = 8,
}}

impl Params {
    pub const NONE: Self = Self {
        mask: 0,
        flags: 0,
        request: null_mut(),
        callback: None,
        datatype: BYTES,
        user_data: null_mut(),
        reply_buffer: null_mut(),
        memory_type: 0,
        receive_info: null_mut(),
        memory: std::ptr::null(),
    };

    /// What most of the older calls stand for, with `more` in the mask.
    #[inline(always)]
    pub fn older(datatype: Datatype, callback: Callback, more: u32) -> Self {
        Self { mask: DATATYPE | CALLBACK | more, datatype, callback, ..Self::NONE }
    }

    #[inline(always)]
    pub fn pass<T>(self, call: impl FnOnce(Masked<Self>) -> T) -> T {
        // SAFETY: it outlives the call, and parameters are only read.
        call(unsafe { Masked::of(&self) })
    }
}

impl Masked<Params> {
    #[inline(always)]
    pub fn has(self, bits: u32) -> bool {
        self.mask() & u64::from(bits) != 0
    }

    #[inline]
    pub fn validate(self) -> Result<()> {
        self.check_with((ALWAYS_REQUEST | FAST_COMPLETION | NEVER_REQUEST | MULTI_SEND).into())?;
        match self.request().get() {
            _ if self.has(ALWAYS_REQUEST) && self.has(NEVER_REQUEST) => Err(invalid!(
                "UCP_OP_ATTR_FLAG_NO_IMM_CMPL and UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL exclude each other"
            )),
            Some(storage) if storage.is_null() => {
                Err(invalid!("UCP_OP_ATTR_FIELD_REQUEST is set, and request is NULL"))
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn hint(self) -> Hint {
        match () {
            () if !self.has(FAST_COMPLETION | MULTI_SEND) => Hint::Default,
            () if self.has(FAST_COMPLETION) => Hint::FastCompletion,
            () => Hint::Multi,
        }
    }

    /// Whether an outcome that is known at once has a callback, which must not run beside another thread's.
    #[inline(always)]
    pub fn awaits_turn(self, worker: &Worker) -> bool {
        self.has(ALWAYS_REQUEST) && worker.turn.is_some() && self.callback().get().flatten().is_some()
    }

    /// Fails unless the operation may be a request, or `is_immediate`.
    pub fn allows_request_unless(self, is_immediate: impl FnOnce() -> bool) -> Result<()> {
        if !self.has(NEVER_REQUEST) || is_immediate() { Ok(()) } else { Err(Status::NO_RESOURCE) }
    }
}

/// What an operation needs until it completes.
pub struct Job {
    pub kind: Kind,
    pub memory: MemoryKind,
    /// It runs the client's functions when it is dropped, which must not be under the lock.
    pub staging: Option<Box<Staging>>,
}

impl Job {
    #[inline(always)]
    pub fn plain(kind: Kind) -> Self {
        Self { kind, memory: MemoryKind::Host, staging: None }
    }
}

/// Enters the worker when it has a request to spare.
#[inline]
pub fn enter_with_request(worker: &Worker) -> Result<Entered<'_>> {
    loop {
        let entered = worker.enter();
        if !entered.state.pool.is_empty() {
            return Ok(entered);
        }
        drop(entered);
        Pool::grow(worker)?;
    }
}

/// Starts an operation under the lock, and returns what the client is to get. An error from `start` means that
/// nothing has happened.
#[inline]
pub fn launch(
    worker: &Worker,
    params: Masked<Params>,
    job: Job,
    start: impl FnOnce(&mut Hold<'_>) -> Result<Begun>,
) -> Result<StatusPointer> {
    let mut entered = enter_with_request(worker)?;
    let begun = start(&mut entered.hold)?;
    Ok(conclude_apart(worker, entered, params, job, begun))
}

#[inline(never)]
fn conclude_apart(
    worker: &Worker,
    entered: Entered<'_>,
    params: Masked<Params>,
    job: Job,
    begun: Begun,
) -> StatusPointer {
    conclude(worker, entered, params, job, begun)
}

/// Leaves the callback of a request that has its outcome to `ucp_worker_progress`.
///
/// # Safety
/// The room must be free, and stay until the request has completed.
#[cold]
#[inline(never)]
unsafe fn complete_later(hold: &mut Hold<'_>, place: NonNull<Request>, request: Request, begun: Begun) {
    let Begun::Pending(id) = hold.defer(None, begun) else { unreachable!("it has been deferred") };
    request.id.set(id);
    // SAFETY: the caller's promise.
    unsafe { place.write(request) };
    hold.watch(id, place.as_ptr().expose_provenance());
}

/// The second half of [`launch`]. The pool must not be empty.
#[inline(always)]
pub fn conclude(
    worker: &Worker,
    mut entered: Entered<'_>,
    params: Masked<Params>,
    job: Job,
    begun: Begun,
) -> StatusPointer {
    let Job { kind, memory, staging } = job;
    let counts = &mut entered.state.counts;
    match kind {
        Kind::TagReceive | Kind::Receive => counts.receives += 1,
        Kind::Send => counts.sends += 1,
        Kind::Access => counts.accesses += 1,
        Kind::Flush => {}
    }
    let (callback, user_data) =
        (params.callback().get().flatten(), params.user_data().get().unwrap_or(null_mut()));
    // SAFETY: the caller's promise.
    let own = params.request().get().map(|storage| (unsafe { Request::before(storage) }, Owner::Nobody));
    let request = |owner, id, Outcome { status, info }, staging| Request {
        info: Cell::new(info),
        callback: Cell::new(callback),
        user_data,
        worker: worker.anchor(),
        id: Cell::new(id),
        staging: Cell::new(staging),
        status: status.0.into(),
        kind,
        owner: Cell::new(owner),
        memory,
    };

    let unknown = Outcome { status: Status::IN_PROGRESS, info: TagInfo::default() };
    if let Begun::Pending(id) = begun {
        let (place, owner) = own.unwrap_or_else(|| (entered.state.pool.take(), Owner::Client));
        // SAFETY: the room is free, and stays until the request has completed.
        unsafe { place.write(request(owner, id, unknown, staging)) };
        entered.hold.watch(id, place.as_ptr().expose_provenance());
        return Request::handle(place);
    }

    let place =
        own.or_else(|| params.has(ALWAYS_REQUEST).then(|| (entered.state.pool.take(), Owner::Client)));
    if let Some((place, owner)) = place
        && params.awaits_turn(worker)
    {
        // SAFETY: as above.
        unsafe {
            complete_later(&mut entered.hold, place, request(owner, UNWATCHED, unknown, staging), begun)
        };
        return Request::handle(place);
    }
    drop(entered);
    let mut outcome = Outcome::of(begun);
    if let Some(staging) = staging {
        outcome.status = staging.finish(outcome);
    }
    // Some clients test their storage for a receive whatever the call returns. The quick paths of sends and accesses
    // never come here, and leave it alone.
    if let Some((place, owner)) = place {
        // SAFETY: the room is free.
        unsafe { place.write(request(owner, UNWATCHED, outcome, None)) };
        if params.has(ALWAYS_REQUEST) {
            let handle = Request::handle(place);
            Notice { callback, kind, handle, user_data }.give(outcome);
            return handle;
        }
    }
    if let Some(place) = params.receive_info().get().filter(|place| !place.is_null()) {
        // SAFETY: the caller's promise, and the type goes with the kind.
        unsafe {
            match kind {
                Kind::TagReceive => place.cast::<TagInfo>().write(outcome.info),
                Kind::Receive => place.cast::<usize>().write(outcome.info.len),
                _ => {}
            }
        }
    }
    outcome.status.pointer()
}

/// For the blocking calls: makes progress until the operation has completed.
///
/// # Safety
/// If it is a request, it must be the worker's, and nobody else may have it.
pub unsafe fn await_outcome(worker: &Worker, started: StatusPointer) -> Status {
    if Status::of(started) != Status::IN_PROGRESS {
        return Status::of(started);
    }
    // SAFETY: the caller's promise.
    let request = unsafe { Handle::new(started) };
    while request.status() == Status::IN_PROGRESS {
        crate::progress::ucp_worker_progress(worker);
    }
    (request.status(), request.let_go(false)).0
}

/// A request that stands for no operation, for a client that wants the private area.
#[unsafe(no_mangle)]
extern "C" fn ucp_request_alloc(worker: &Worker) -> *mut c_void {
    let made = Params { mask: ALWAYS_REQUEST, ..Params::NONE }
        .pass(|params| launch(worker, params, Job::plain(Kind::Flush), |_| Ok(SENT)));
    made.unwrap_or(null_mut())
}
