//! Endpoints: making, flushing and closing them, and reporting their failure.

use std::collections::btree_map::Entry;
use std::ffi::{c_uint, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ucx::Error;
use ucx::internal::Dialler;
use ucx::internal::hold::{Begun, Label, PeerId, SENT, adopt, peer_of};

use crate::abi::{Masked, Name, Out, Text, name_from, only_bits, show};
use crate::context::Feature;
use crate::datatype::{BYTES, Data};
use crate::launch::{self, FLAGS, Job, NEVER_REQUEST, await_outcome, launch};
use crate::listener::Caller;
use crate::progress::complete_now;
use crate::request::{Callback, Kind, Request};
use crate::socket_address::SocketAddress;
use crate::status::{Result, Status, StatusPointer, pointer, status};
use crate::worker::{ADDRESS, Anchor, Worker};

const CLIENT_SERVER: c_uint = 1 << 0;
const NO_LOOPBACK: c_uint = 1 << 1;
const SEND_CLIENT_ID: c_uint = 1 << 2;

const ERRORS_OF_PEER: c_uint = 1;
const CLOSE_BY_FORCE: u32 = 1;

type ErrorCallback = Option<unsafe extern "C" fn(*mut c_void, *const Endpoint, Status)>;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ErrorHandler {
    callback: ErrorCallback,
    argument: *mut c_void,
}

masked! { "ucp_ep_params_t" Params(u64) {
    address: *const u8 = 0,
    error_mode: c_uint = 1,
    error_handler: ErrorHandler = 2,
    user_data: *mut c_void = 3,
    flags: c_uint = 5,
    server: SocketAddress = 4,
    caller: *mut Caller = 6,
    name: Text = 7,
    local: SocketAddress = 8,
}}

/// Its worker owns it.
pub struct Endpoint {
    worker: Anchor,
    pub peer: PeerId,
    pub inner: ucx::Endpoint,
    /// Tells it from a later one with the same `peer`.
    serial: u64,
    settings: Mutex<Settings>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    on_error: ErrorCallback,
    pub user_data: *mut c_void,
    pub name: Name,
}

pub struct Failure {
    peer: PeerId,
    serial: u64,
    error: Error,
}

impl Endpoint {
    /// The handle of a connection that the client has asked for, and will close.
    pub fn of<'a>(worker: &Worker, inner: ucx::Endpoint) -> &'a Self {
        Self::find_or_make(worker, inner, false)
    }

    /// The handle for answering an active message. A client need not close it, so it does not keep the connection
    /// open. But a client may keep it, so it stays.
    pub fn for_replies<'a>(worker: &Worker, inner: ucx::Endpoint) -> &'a Self {
        Self::find_or_make(worker, inner, true)
    }

    /// A connection has one handle, whether an active message comes on it before the client connects or after.
    fn find_or_make<'a>(worker: &Worker, inner: ucx::Endpoint, is_weak: bool) -> &'a Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let (peer, serial) = (peer_of(&inner), SERIAL.fetch_add(1, Relaxed));
        let settings = Mutex::new(Settings { on_error: None, user_data: null_mut(), name: Name::default() });
        let made = Box::new(Self { worker: worker.anchor(), peer, inner, serial, settings });
        made.settings().name = name_from(None, &raw const *made);
        // It must not be dropped under the lock.
        let mut spare = Some(made);
        let mut entered = worker.enter();
        entered.state.stream_scan.forget();
        let endpoint = match entered.state.endpoints.entry(peer) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                *place.insert(NonNull::from(Box::leak(spare.take().expect("it was just made"))))
            }
        };
        if !is_weak || spare.is_none() {
            entered.hold.set_weak(peer, is_weak);
        }
        drop(entered);
        // SAFETY: it stays until the client closes it.
        unsafe { endpoint.as_ref() }
    }

    #[inline(always)]
    pub fn worker<'a>(&self) -> &'a Worker {
        self.worker.get()
    }

    pub fn settings(&self) -> MutexGuard<'_, Settings> {
        self.settings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `is_watched` makes the connection now, so that a peer that is dead is noticed.
    fn adjust(&self, params: Masked<Params>, is_watched: bool) {
        let mut settings = self.settings();
        if let Some(ErrorHandler { callback, argument }) = params.error_handler().get() {
            (settings.on_error, settings.user_data) = (callback, argument);
        }
        settings.user_data = params.user_data().get().unwrap_or(settings.user_data);
        if params.name().is_present() {
            settings.name = name_from(params.name().get(), self);
        }
        let is_watched = is_watched || settings.on_error.is_some();
        drop(settings);
        self.watch(is_watched);
    }

    pub fn watch(&self, connects: bool) {
        let Self { worker, peer, serial, .. } = *self;
        // The client hears of it after the completions, which may be those of the peer's last messages.
        let note = move |error| {
            worker.get().enter().state.chores.failures.push_back(Failure { peer, serial, error })
        };
        if connects { self.inner.on_error(note) } else { self.inner.on_error_once_used(note) }
    }

    /// A tagged message, or part of the stream.
    pub fn send(
        &self,
        feature: Feature,
        label: Label<'_>,
        data: Data,
        params: Masked<launch::Params>,
    ) -> StatusPointer {
        pointer(|| {
            let (worker, peer) = (self.worker(), self.peer);
            worker.context.require(feature)?;
            let (ranges, job) = data.resolve(&worker.context, params, Kind::Send, true)?;
            let source = ranges.source();
            launch(worker, params, job, |hold| match params.has(NEVER_REQUEST) {
                true => hold
                    .try_send(peer, label, source, params.hint())?
                    .then_some(SENT)
                    .ok_or(Status::NO_RESOURCE),
                false => Ok(hold.send(peer, label, source, params.hint())),
            })
        })
    }
}

/// Runs the error handlers that are due, and returns whether there were any.
pub fn report_failures(worker: &Worker) -> bool {
    let mut has_reported = false;
    loop {
        let entered = worker.enter();
        let Some(Failure { peer, serial, error }) = entered.state.chores.failures.pop_front() else {
            return has_reported;
        };
        // SAFETY: an endpoint leaves the table before it is freed.
        let found = entered.state.endpoints.get(&peer).map(|endpoint| unsafe { endpoint.as_ref() });
        let Some(endpoint) = found.filter(|endpoint| endpoint.serial == serial) else { continue };
        let (Settings { on_error, user_data, name }, endpoint) =
            (*endpoint.settings(), std::ptr::from_ref(endpoint));
        drop(entered);
        has_reported = true;
        match on_error {
            // SAFETY: the client's function gets what it expects.
            Some(callback) => unsafe { callback(user_data, endpoint, error.into()) },
            None if error == Error::Closed => {}
            None => say!(Warn, "endpoint {} has failed, and has no error handler: {error}", show(&name)),
        }
    }
}

/// # Safety
/// The address, or the request for a connection, must be valid.
unsafe fn connect(worker: &Worker, params: Masked<Params>, flags: c_uint) -> Result<ucx::Endpoint> {
    if flags & CLIENT_SERVER != 0 {
        let server = params.server().get().ok_or_else(|| invalid!("a client's endpoint needs sockaddr"))?;
        let from = params.local().get().map(SocketAddress::parse).transpose()?;
        let id = (flags & SEND_CLIENT_ID != 0).then_some(worker.client_id);
        return Ok(worker.inner.dial_as(Dialler { id, from }, server.parse()?)?);
    }
    let address = params.address().get().ok_or_else(|| {
        invalid!(
            "an endpoint needs an address, a conn_request, or sockaddr with UCP_EP_PARAMS_FLAGS_CLIENT_SERVER"
        )
    })?;
    // SAFETY: the caller's promise.
    let address = unsafe { ADDRESS.open(address) }?;
    if flags & NO_LOOPBACK != 0 && address == worker.inner.address() {
        return Err(unsupported!("UCP_EP_PARAMS_FLAGS_NO_LOOPBACK with the worker's own address"));
    }
    Ok(worker.inner.connect(address)?)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_ep_create(
    worker: &Worker,
    params: Masked<Params>,
    out: Out<*const Endpoint>,
) -> Status {
    status(|| {
        params.check().and(worker.context.require_own())?;
        // SAFETY: the client gives the request up, whatever the outcome.
        let caller = params
            .caller()
            .get()
            .filter(|caller| !caller.is_null())
            .map(|caller| unsafe { Box::from_raw(caller) });
        let error_mode = params.error_mode().get().unwrap_or(0);
        if error_mode > ERRORS_OF_PEER {
            return Err(unsupported!("error handling mode {error_mode}"));
        }
        let flags = params.flags().get().unwrap_or(0);
        only_bits(
            flags.into(),
            (CLIENT_SERVER | NO_LOOPBACK | SEND_CLIENT_ID).into(),
            "the flags of an endpoint",
        )?;
        if flags & CLIENT_SERVER == 0 && params.local().is_present() {
            return Err(unsupported!("local_sockaddr for an endpoint that is not a client's"));
        }
        let inner = match caller {
            Some(_) if flags & CLIENT_SERVER != 0 => {
                return Err(invalid!(
                    "UCP_EP_PARAMS_FLAGS_CLIENT_SERVER and conn_request exclude each other"
                ));
            }
            Some(caller) => caller.accept(&worker.inner)?,
            // SAFETY: the caller's promise.
            None => unsafe { connect(worker, params, flags) }?,
        };
        let endpoint = Endpoint::of(worker, inner);
        endpoint.adjust(params, error_mode == ERRORS_OF_PEER);
        out.set(endpoint);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_modify_nb(endpoint: &Endpoint, params: Masked<Params>) -> StatusPointer {
    pointer(|| {
        params.check()?;
        if params.address().is_present() || params.server().is_present() || params.error_mode().is_present() {
            return Err(invalid!("the peer and the error handling mode of an endpoint cannot be changed"));
        }
        if params.caller().is_present()
            || params.local().is_present()
            || params.flags().get().unwrap_or(0) != 0
        {
            return Err(unsupported!("conn_request, local_sockaddr or flags in ucp_ep_modify_nb"));
        }
        // A client that sets an endpoint up has taken it over.
        endpoint.worker().enter().hold.set_weak(endpoint.peer, false);
        endpoint.adjust(params, false);
        Ok(Status::OK.pointer())
    })
}

/// Frees the endpoint, and returns where its close stands.
///
/// # Safety
/// The client must have given it up.
unsafe fn close(pointer: *mut Endpoint, by_force: bool) -> Result<Begun> {
    // SAFETY: the caller's promise. The reference is not used once the endpoint has been freed.
    let endpoint = unsafe { &*pointer };
    let (worker, peer) = (endpoint.worker(), endpoint.peer);
    let mut entered = worker.enter();
    if entered.state.endpoints.get(&peer).is_none_or(|known| known.as_ptr() != pointer) {
        say!(Error, "a callback has closed an endpoint that is being closed");
        return Err(Status::NOT_CONNECTED);
    }
    entered.state.endpoints.remove(&peer);
    entered.hold.set_weak(peer, false);
    for token in entered.hold.stream_tokens(peer) {
        // SAFETY: it has not completed.
        unsafe { Request::of_token(token) }.note_cancellation();
    }
    let needs_force = entered.hold.cancel_on(peer, by_force);
    drop(entered);
    if needs_force {
        endpoint.inner.clone().close_by_force();
    }
    // The client gets no request to wait for, so its callbacks run now, while they can still use the handle.
    if by_force && worker.enter().hold.has_completions_on(peer) {
        // SAFETY: every token is a request's, and comes once.
        unsafe { complete_now(worker, |entered| entered.hold.next_completion_on(peer)) };
    }
    // SAFETY: the worker has given it up, and so has the client.
    let Endpoint { inner, .. } = *unsafe { Box::from_raw(pointer) };
    Ok(if by_force { SENT } else { adopt(Ok(inner.start_close())) })
}

/// The endpoint is gone whatever this returns.
#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_ep_close_nbx(
    endpoint: *mut Endpoint,
    params: Masked<launch::Params>,
) -> StatusPointer {
    pointer(|| {
        // SAFETY: the caller's promise.
        let worker = unsafe { &*endpoint }.worker();
        if worker.is_inherited() {
            return Ok(Status::OK.pointer());
        }
        let flags = params.flags().get().unwrap_or(0);
        let by_force = flags & CLOSE_BY_FORCE != 0;
        // SAFETY: the caller's promise.
        let begun = unsafe { close(endpoint, by_force) }?;
        let checked = params
            .validate()
            .and_then(|()| only_bits(flags.into(), CLOSE_BY_FORCE.into(), "the flags of a close"));
        if let (Err(_), Begun::Pending(id)) = (checked, &begun) {
            worker.enter().hold.detach(*id);
        }
        checked?;
        match by_force {
            true => launch(worker, params, Job::plain(Kind::Flush), |_| Ok(begun)),
            false => crate::rma::conclude_flush(worker, params, |_| begun),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_flush_nbx(endpoint: &Endpoint, params: Masked<launch::Params>) -> StatusPointer {
    let (worker, peer) = (endpoint.worker(), endpoint.peer);
    pointer(|| {
        params.validate()?;
        if worker.is_inherited() {
            return Err(Status::NOT_CONNECTED);
        }
        crate::rma::conclude_flush(worker, params, |hold| hold.flush_sent(peer))
    })
}

// The older forms.

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_ep_close_nb(endpoint: *mut Endpoint, mode: c_uint) -> StatusPointer {
    const MODE_FORCE: c_uint = 0;
    let params = launch::Params {
        mask: FLAGS,
        flags: if mode == MODE_FORCE { CLOSE_BY_FORCE } else { 0 },
        ..launch::Params::NONE
    };
    // SAFETY: the caller's promise.
    params.pass(|params| unsafe { ucp_ep_close_nbx(endpoint, params) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_disconnect_nb(endpoint: *mut Endpoint) -> StatusPointer {
    // SAFETY: the caller's promise.
    launch::Params::NONE.pass(|params| unsafe { ucp_ep_close_nbx(endpoint, params) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_ep_destroy(endpoint: *mut Endpoint) {
    // SAFETY: the caller's promise, and the request is new.
    unsafe { await_outcome((*endpoint).worker(), ucp_disconnect_nb(endpoint)) };
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_flush_nb(endpoint: &Endpoint, _flags: c_uint, callback: Callback) -> StatusPointer {
    launch::Params::older(BYTES, callback, 0).pass(|params| ucp_ep_flush_nbx(endpoint, params))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_flush(endpoint: &Endpoint) -> Status {
    // SAFETY: the request is new.
    unsafe { await_outcome(endpoint.worker(), ucp_ep_flush_nb(endpoint, 0, None)) }
}
