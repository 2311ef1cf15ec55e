//! Requests: their completion, and the calls that look at one or give it up.
//!
//! A client's handle points just past the [`Request`], at its private area.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::transmute;
use std::ptr::NonNull;
use std::sync::atomic::AtomicI8;
use std::sync::atomic::Ordering::{Acquire, Release};

use ucx::internal::hold::{Begun, RequestId};
use ucx::{Error, MemoryKind};

use crate::abi::{Masked, Out};
use crate::datatype::Staging;
use crate::progress::complete_now;
use crate::status::{Status, status};
use crate::worker::{Anchor, Entered, Worker};

/// The room that the longest description of a request takes.
pub const MAX_DESCRIPTION: usize = 64;

/// Stands for the id of a request that the `ucx` crate is done with.
pub const UNWATCHED: RequestId = RequestId::MAX;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TagInfo {
    pub tag: u64,
    pub len: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    TagReceive,
    /// From a stream, or of an active message's data.
    Receive,
    Send,
    Access,
    /// A flush or a close.
    Flush,
}

/// Its true type goes by the request's kind. The older forms lack the last argument, and do not mind it.
pub type Callback = Option<unsafe extern "C" fn()>;

/// Who ends the use of its memory.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Owner {
    /// It goes back to the pool when the client frees it.
    Client,
    /// The client has let go, so it goes back when it completes.
    Library,
    /// The memory is the client's own.
    Nobody,
}

#[repr(C)]
pub struct Request {
    pub info: Cell<TagInfo>,
    pub callback: Cell<Callback>,
    /// While it is free, the pool's link is here.
    pub user_data: *mut c_void,
    pub worker: Anchor,
    pub id: Cell<RequestId>,
    pub staging: Cell<Option<Box<Staging>>>,
    /// Once it is not `IN_PROGRESS`, the client may read `info` and reuse memory of its own. All else is under the lock.
    pub status: AtomicI8,
    pub kind: Kind,
    pub owner: Cell<Owner>,
    pub memory: MemoryKind,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub status: Status,
    pub info: TagInfo,
}

impl Outcome {
    /// The operation must have ended.
    #[inline(always)]
    pub fn of(begun: Begun) -> Self {
        match begun {
            Begun::Done(received) => {
                Self { status: Status::OK, info: TagInfo { tag: received.tag, len: received.len } }
            }
            Begun::Failed(error) => Self::failure(*error),
            Begun::Pending(_) => unreachable!("the operation has ended"),
        }
    }

    #[cold]
    fn failure(error: Error) -> Self {
        let info = if let Error::Truncated { tag, len, .. } = error {
            TagInfo { tag, len }
        } else {
            TagInfo::default()
        };
        Self { status: error.into(), info }
    }
}

/// A call of a client's callback. It needs nothing of the request, which the client may have reused.
#[must_use]
pub struct Notice {
    pub callback: Callback,
    pub kind: Kind,
    pub handle: *mut c_void,
    pub user_data: *mut c_void,
}

impl Notice {
    /// The worker must not be entered.
    #[inline(always)]
    pub fn give(self, Outcome { status, mut info }: Outcome) {
        type Erased = unsafe extern "C" fn();
        type OfTag = unsafe extern "C" fn(*mut c_void, Status, *mut TagInfo, *mut c_void);
        type OfLength = unsafe extern "C" fn(*mut c_void, Status, usize, *mut c_void);
        type OfSend = unsafe extern "C" fn(*mut c_void, Status, *mut c_void);
        let Self { callback: Some(callback), kind, handle, user_data } = self else { return };
        // SAFETY: the client gave a function of the type that goes with the kind.
        unsafe {
            match kind {
                Kind::TagReceive => {
                    transmute::<Erased, OfTag>(callback)(handle, status, &raw mut info, user_data)
                }
                Kind::Receive => transmute::<Erased, OfLength>(callback)(handle, status, info.len, user_data),
                _ => transmute::<Erased, OfSend>(callback)(handle, status, user_data),
            }
        }
    }
}

impl Request {
    #[inline(always)]
    pub fn handle(this: NonNull<Self>) -> *mut c_void {
        this.as_ptr().wrapping_add(1).cast()
    }

    /// # Safety
    /// The handle must follow room for a request.
    #[inline(always)]
    pub unsafe fn before(handle: *mut c_void) -> NonNull<Self> {
        // SAFETY: the caller's promise.
        unsafe { NonNull::new_unchecked(handle.cast::<Self>().sub(1)) }
    }

    #[inline(always)]
    pub fn link(this: NonNull<Self>) -> *mut Option<NonNull<Self>> {
        this.as_ptr().wrapping_byte_add(std::mem::offset_of!(Self, user_data)).cast()
    }

    /// # Safety
    /// The token must be that of a request that has not completed.
    pub unsafe fn of_token<'a>(token: usize) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*std::ptr::with_exposed_provenance(token) }
    }

    pub fn is_receive(&self) -> bool {
        matches!(self.kind, Kind::TagReceive | Kind::Receive)
    }

    /// If it is cut short now, the peer is not to blame. The worker must be entered.
    pub fn note_cancellation(&self) {
        self.staging.set(self.staging.take().map(Staging::cancelled));
    }

    /// Completes a request that was watched. The lock is let go meanwhile.
    ///
    /// # Safety
    /// As for [`of_token`](Self::of_token).
    #[inline(always)]
    pub unsafe fn complete<'a>(
        worker: &'a Worker,
        mut entered: Entered<'a>,
        token: usize,
        mut outcome: Outcome,
    ) -> Entered<'a> {
        // SAFETY: the caller's promise. The reference is not used once the status is out.
        let (this, request) = unsafe {
            (
                NonNull::new_unchecked(std::ptr::with_exposed_provenance_mut::<Self>(token)),
                Self::of_token(token),
            )
        };
        if let Some(staging) = request.staging.take() {
            request.id.set(UNWATCHED);
            drop(entered);
            outcome.status = staging.finish(outcome);
            entered = worker.enter();
        }
        let Self { kind, user_data, .. } = *request;
        let notice = Notice { callback: request.callback.get(), kind, handle: Self::handle(this), user_data };
        let owner = request.owner.get();
        request.info.set(outcome.info);
        request.status.store(outcome.status.0, Release);
        if notice.callback.is_some() {
            drop(entered);
            notice.give(outcome);
            entered = worker.enter();
        }
        if owner == Owner::Library {
            // SAFETY: nobody else has it.
            unsafe { entered.state.pool.put(this) };
        }
        entered
    }
}

/// A request as the client holds it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(*mut c_void);

impl Handle {
    /// # Safety
    /// A call must have returned it, and it must not have been freed.
    pub unsafe fn new(handle: *mut c_void) -> Self {
        Self(handle)
    }

    #[inline(always)]
    fn place(self) -> NonNull<Request> {
        // SAFETY: the caller's promise.
        unsafe { Request::before(self.0) }
    }

    #[inline(always)]
    fn get<'a>(self) -> &'a Request {
        // SAFETY: the caller's promise.
        unsafe { self.place().as_ref() }
    }

    #[inline(always)]
    pub fn status(self) -> Status {
        Status(self.get().status.load(Acquire))
    }

    /// The status, and what was received if there is an outcome.
    #[inline(always)]
    fn test(self, tell: impl FnOnce(TagInfo)) -> Status {
        let status = self.status();
        if status != Status::IN_PROGRESS {
            tell(self.get().info.get());
        }
        status
    }

    #[inline(always)]
    pub fn let_go(self, keeps_callback: bool) {
        let (request, worker) = (self.get(), self.get().worker.get());
        if worker.turn.is_some() || self.status() == Status::IN_PROGRESS {
            return self.let_go_under_lock(worker, keeps_callback);
        }
        if request.owner.get() != Owner::Nobody {
            // SAFETY: both sides are done with it. The worker is not shared, and no client's code runs under its lock.
            unsafe { worker.state_without_lock().pool.put(self.place()) };
        }
    }

    #[inline(never)]
    fn let_go_under_lock(self, worker: &Worker, keeps_callback: bool) {
        if worker.is_inherited() {
            return;
        }
        let entered = match &worker.turn {
            None => worker.enter(),
            Some(turn) => turn.enter_after_callback(worker, self.place()),
        };
        match self.get().owner.get() {
            _ if self.status() == Status::IN_PROGRESS => self.let_go_early(entered, keeps_callback),
            Owner::Nobody => {}
            // SAFETY: both sides are done with it.
            _ => unsafe { entered.state.pool.put(self.place()) },
        }
    }

    fn let_go_early(self, mut entered: Entered<'_>, keeps_callback: bool) {
        let request = self.get();
        let (callback, staging) = (request.callback.get().filter(|_| keeps_callback), request.staging.take());
        let is_needed =
            callback.is_some() || staging.is_some() || request.is_receive() || request.id.get() == UNWATCHED;
        request.callback.set(callback);
        request.staging.set(staging);
        match request.owner.get() {
            Owner::Nobody => {}
            _ if is_needed => request.owner.set(Owner::Library),
            // So the next flush reports a failure.
            _ => {
                entered.hold.detach(request.id.get());
                // SAFETY: both sides are done with it.
                unsafe { entered.state.pool.put(self.place()) };
            }
        }
    }
}

masked! { "ucp_request_attr_t" Attributes(u64) {
    description: *mut c_char = 0,
    room: usize = 1,
    status: Status = 2,
    memory_type: c_uint = 3,
}}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_check_status(request: Handle) -> Status {
    request.status()
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_is_completed(request: Handle) -> c_int {
    (request.status() != Status::IN_PROGRESS).into()
}

#[unsafe(no_mangle)]
extern "C" fn ucp_tag_recv_request_test(request: Handle, info: Out<TagInfo>) -> Status {
    request.test(|received| info.set(received))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_test(request: Handle, info: Out<TagInfo>) -> Status {
    match request.get().kind {
        Kind::TagReceive => request.test(|received| info.set(received)),
        _ => request.status(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_stream_recv_request_test(request: Handle, length: Out<usize>) -> Status {
    request.test(|received| length.set(received.len))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_free(request: Handle) {
    request.let_go(false);
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_release(request: Handle) {
    request.let_go(true);
}

/// Clients count on a receive that can be cancelled being complete, callback and all, when this returns.
#[unsafe(no_mangle)]
extern "C" fn ucp_request_cancel(worker: &Worker, handle: Handle) {
    if worker.is_inherited() || handle.status() != Status::IN_PROGRESS {
        return;
    }
    // Its callback may free it, so it is looked at only once.
    let mut untried = Some(handle);
    let cancel = |entered: &mut Entered<'_>| {
        let request = untried.take()?.get();
        if handle.status() != Status::IN_PROGRESS || request.id.get() == UNWATCHED {
            return None;
        }
        request.note_cancellation();
        match entered.hold.cancel(request.id.get()) {
            Begun::Pending(_) => None,
            begun => Some((handle.place().as_ptr().expose_provenance(), begun)),
        }
    };
    // SAFETY: it was watched until now.
    unsafe { complete_now(worker, cancel) };
}

#[unsafe(no_mangle)]
extern "C" fn ucp_request_query(request: Handle, attributes: Masked<Attributes>) -> Status {
    status(|| {
        attributes.check()?;
        let (Request { kind, memory, .. }, status) = (request.get(), request.status());
        attributes.status().set(status);
        attributes.memory_type().set(*memory as c_uint);
        let Some(place) = attributes.description().get() else { return Ok(()) };
        let room = attributes.room().get().ok_or_else(|| invalid!("debug_string needs debug_string_size"))?;
        let kind = match kind {
            Kind::TagReceive => "tagged receive",
            Kind::Receive => "receive",
            Kind::Send => "send",
            Kind::Access => "access",
            Kind::Flush => "flush",
        };
        let stage = if status == Status::IN_PROGRESS { "in progress" } else { "complete" };
        let text = format!("{kind}, {memory} memory, {stage}\0");
        // SAFETY: the client has that much room, and the text ends in a zero.
        unsafe { libc::snprintf(place, room, c"%s".as_ptr(), text.as_ptr()) };
        Ok(())
    })
}
