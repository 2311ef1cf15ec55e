//! Listeners, and the clients that call them.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::abi::{Masked, Out};
use crate::endpoint::Endpoint;
use crate::socket_address::{SocketAddress, store};
use crate::status::{Status, status};
use crate::worker::{Anchor, Worker};

pub type Caller = ucx::Client;

/// It is given an endpoint or a caller.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Handler {
    callback: Option<unsafe extern "C" fn(*const c_void, *mut c_void)>,
    argument: *mut c_void,
}

masked! { "ucp_listener_params_t" Params(u64) {
    address: SocketAddress = 0,
    on_endpoint: Handler = 1,
    on_caller: Handler = 2,
}}

masked! { "ucp_listener_attr_t" Attributes(u64) {
    address: libc::sockaddr_storage = 0,
}}

masked! { "ucp_conn_request_attr_t" CallerAttributes(u64) {
    address: libc::sockaddr_storage = 0,
    client_id: u64 = 1,
}}

/// Its worker owns it.
pub struct Listener {
    worker: Anchor,
    /// Shared with a thread that is taking a client while another destroys the listener.
    inner: Arc<ucx::Listener>,
    handler: Handler,
    /// The handler gets an endpoint.
    accepts: bool,
}

/// Runs the handlers for the clients that wait, and returns whether there were any.
pub fn serve_clients(worker: &Worker) -> bool {
    let (mut index, mut has_served) = (0, false);
    loop {
        let entered = worker.enter();
        let Some(listener) = entered.state.chores.listeners.get(index) else { return has_served };
        // SAFETY: a listener leaves the list before it is freed.
        let Listener { inner, handler, accepts, .. } = unsafe { listener.as_ref() };
        let (inner, Handler { callback, argument }, accepts) = (inner.clone(), *handler, *accepts);
        drop(entered);
        let client = inner.take_client();
        drop(inner);
        let Some((client, callback)) = client.zip(callback) else {
            index += 1;
            continue;
        };
        // The handler may change the list.
        (index, has_served) = (0, true);
        let subject = match accepts {
            false => Box::into_raw(Box::new(client)).cast_const().cast(),
            true => match client.accept(&worker.inner).map(|inner| Endpoint::of(worker, inner)) {
                Ok(endpoint) => (endpoint.watch(false), std::ptr::from_ref(endpoint).cast()).1,
                Err(error) => {
                    say!(Warn, "cannot accept a client: {error}");
                    continue;
                }
            },
        };
        // SAFETY: the client's function gets what it expects.
        unsafe { callback(subject, argument) };
    }
}

pub fn destroy_all(worker: &Worker) {
    let listeners = std::mem::take(&mut worker.enter().state.chores.listeners);
    // SAFETY: the worker has just given them up.
    listeners.into_iter().for_each(|listener| drop(unsafe { Box::from_raw(listener.as_ptr()) }));
}

#[unsafe(no_mangle)]
extern "C" fn ucp_listener_create(
    worker: &Worker,
    params: Masked<Params>,
    out: Out<NonNull<Listener>>,
) -> Status {
    status(|| {
        params.check().and(worker.context.require_own())?;
        let address = params.address().get().ok_or_else(|| invalid!("a listener needs sockaddr"))?.parse()?;
        let (handler, accepts) = match (params.on_endpoint().get(), params.on_caller().get()) {
            (Some(handler), None) if handler.callback.is_some() => (handler, true),
            (None, Some(handler)) if handler.callback.is_some() => (handler, false),
            _ => return Err(invalid!("a listener needs either accept_handler or conn_handler")),
        };
        let inner = Arc::new(worker.inner.listen(address)?);
        let listener =
            Box::leak(Box::new(Listener { worker: worker.anchor(), inner, handler, accepts })).into();
        out.set(listener);
        worker.enter().state.chores.listeners.push(listener);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_listener_destroy(listener: NonNull<Listener>) {
    // SAFETY: the client gives it up, and so does the worker.
    unsafe {
        let worker = listener.as_ref().worker.get();
        if worker.is_inherited() {
            return;
        }
        worker.enter().state.chores.listeners.retain(|&other| other != listener);
        drop(Box::from_raw(listener.as_ptr()));
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_listener_query(listener: &Listener, attributes: Masked<Attributes>) -> Status {
    status(|| attributes.check().map(|()| attributes.address().set(store(listener.inner.address()))))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_listener_reject(_listener: *const Listener, caller: Box<Caller>) -> Status {
    caller.reject();
    Status::OK
}

#[unsafe(no_mangle)]
extern "C" fn ucp_conn_request_query(caller: &Caller, attributes: Masked<CallerAttributes>) -> Status {
    status(|| {
        attributes.check()?;
        attributes.address().set(store(caller.address()));
        attributes.client_id().set(caller.id().unwrap_or(0));
        Ok(())
    })
}
