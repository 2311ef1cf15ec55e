//! Workers: their state, their life and their addresses.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use ucx::internal::hold::{Hold, PeerId};
use ucx::internal::{Birthplace, network_only, worker_number};
use ucx::{ThreadMode, WakeUp};

use crate::abi::{Masked, Name, Out, Text, Wrapping, name_from, only_bits, show};
use crate::context::{Context, Feature, THREAD_MULTI, THREAD_SINGLE};
use crate::endpoint::Endpoint;
use crate::pool::Pool;
use crate::progress::{Chores, Idleness, Turn};
use crate::request::{self, Request};
use crate::status::{Result, Status, status};
use crate::{active, listener, stream, wake_up};

pub const ADDRESS: Wrapping = Wrapping { mark: *b"\xc7A", what: "address" };

const NETWORK_ONLY: u32 = 1;

masked! { "ucp_worker_params_t" Params(u64) {
    thread_mode: c_uint = 0,
    cpus: [c_ulong; 1024 / c_ulong::BITS as usize] = 1,
    events: c_uint = 2,
    user_data: *mut c_void = 3,
    event_fd: c_int = 4,
    // The one flag is a hint, and Open MPI leaves the other bits uninitialised.
    flags: u64 = 5,
    name: Text = 6,
    am_alignment: usize = 7,
    client_id: u64 = 8,
}}

masked! { "ucp_worker_attr_t" Attributes(u64) {
    thread_mode: c_uint = 0,
    address_flags: u32 = 2,
    address: *mut u8 = 1,
    address_length: usize = 1,
    max_am_header: usize = 3,
    name: Name = 4,
    max_debug_string: usize = 5,
}}

masked! { "ucp_worker_address_attr_t" AddressAttributes(u64) {
    worker_uid: u64 = 0,
}}

pub struct Worker {
    pub inner: ucx::Worker,
    /// Under the lock of `inner`.
    state: UnsafeCell<State>,
    /// Tags are a feature, and every buffer is the host's.
    pub has_plain_tags: bool,
    /// Present if several threads may call at once.
    pub turn: Option<Turn>,
    pub context: Arc<Context>,
    pub name: Name,
    thread_mode: c_uint,
    pub am_alignment: usize,
    pub client_id: u64,
    pub wake_up: OnceLock<WakeUp>,
    /// The client's own epoll descriptor, if it gave one.
    pub event_fd: Option<c_int>,
    birthplace: Birthplace,
}

#[derive(Default)]
pub struct State {
    pub pool: Pool,
    pub counts: Counts,
    pub idleness: Idleness,
    pub chores: Chores,
    /// In a shared worker, the addresses of the requests whose callbacks are running. Those may nest.
    pub completing: Vec<usize>,
    pub endpoints: BTreeMap<PeerId, NonNull<Endpoint>>,
    pub handlers: active::Handlers,
    pub stream_scan: stream::Scan,
}

/// The operations that have been started.
#[derive(Default)]
pub struct Counts {
    pub sends: u64,
    pub receives: u64,
    pub accesses: u64,
}

/// The worker's lock, and what it guards.
pub struct Entered<'a> {
    pub hold: Hold<'a>,
    pub state: &'a mut State,
}

impl Worker {
    #[inline(always)]
    pub fn enter(&self) -> Entered<'_> {
        self.entered(Hold::new(&self.inner))
    }

    /// Makes progress first, and says whether anything happened.
    #[inline(always)]
    pub fn enter_after_progress(&self) -> (Entered<'_>, bool) {
        let (hold, happened) = Hold::after_progress(&self.inner);
        (self.entered(hold), happened)
    }

    #[inline(always)]
    fn entered<'a>(&'a self, hold: Hold<'a>) -> Entered<'a> {
        // SAFETY: there is one hold at a time, and the two are dropped together.
        Entered { hold, state: unsafe { &mut *self.state.get() } }
    }

    /// The progress thread never uses the state.
    ///
    /// # Safety
    /// No thread of the program may enter the worker, or be inside, while the result is in use.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the caller's promise stands in for the lock")]
    pub unsafe fn state_without_lock(&self) -> &mut State {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.state.get() }
    }

    /// Whether this is a forked child. It cannot enter the worker, and leaves to its parent whatever it gives up.
    pub fn is_inherited(&self) -> bool {
        !self.birthplace.is_here()
    }

    /// For what the worker owns or outlives.
    pub fn anchor(&self) -> Anchor {
        Anchor(self.into())
    }

    fn address(&self, flags: u32) -> Result<(*mut u8, usize)> {
        only_bits(flags.into(), NETWORK_ONLY.into(), "the flags of an address")?;
        match flags {
            NETWORK_ONLY => ADDRESS.wrap(&[&network_only(self.inner.address())?]),
            _ => ADDRESS.wrap(&[self.inner.address()]),
        }
    }

    pub fn summary(&self) -> String {
        let (name, entered) = (show(&self.name), self.enter());
        let Counts { sends, receives, accesses } = entered.state.counts;
        format!("worker {name} has started {sends} sends, {receives} receives and {accesses} accesses")
    }
}

/// Refers to a worker from something that is not used once the worker has been destroyed.
#[derive(Clone, Copy)]
pub struct Anchor(NonNull<Worker>);

// SAFETY: whatever changes in a worker is atomic or under its lock.
unsafe impl Send for Anchor {}
// SAFETY: as above.
unsafe impl Sync for Anchor {}

impl Anchor {
    #[inline(always)]
    pub fn get<'a>(self) -> &'a Worker {
        // SAFETY: see the type.
        unsafe { self.0.as_ref() }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_worker_create(
    context: *const Context,
    params: Masked<Params>,
    out: Out<*mut Worker>,
) -> Status {
    // SAFETY: `ucp_init_version` made it, and the client has not given it up.
    let context = unsafe {
        Arc::increment_strong_count(context);
        Arc::from_raw(context)
    };
    status(|| {
        params.check().and(context.require_own())?;
        let thread_mode = params.thread_mode().get().unwrap_or(THREAD_SINGLE);
        let mode = match thread_mode {
            // The one thread need not be the one that makes the worker.
            ..THREAD_MULTI => ThreadMode::Serialized,
            THREAD_MULTI => ThreadMode::Multi,
            _ => return Err(invalid!("{thread_mode} is not a thread mode")),
        };
        let am_alignment = params.am_alignment().get().unwrap_or(1);
        if !am_alignment.is_power_of_two() {
            return Err(invalid!("am_alignment is {am_alignment}, and must be a power of two"));
        }
        let worker = Box::into_raw(Box::new(Worker {
            inner: context.inner.worker_with(mode)?,
            state: UnsafeCell::default(),
            has_plain_tags: context.has(Feature::Tag) && context.gpu_kinds.is_empty(),
            turn: (mode == ThreadMode::Multi).then(Turn::default),
            name: Name::default(),
            thread_mode,
            am_alignment,
            client_id: params.client_id().get().unwrap_or(0),
            wake_up: OnceLock::new(),
            event_fd: params.event_fd().get().filter(|_| context.has(Feature::WakeUp)),
            birthplace: Birthplace::here(),
            context,
        }));
        // SAFETY: nothing else has the worker yet.
        unsafe {
            (*worker).name = name_from(params.name().get(), worker);
            let equipped = active::install(&*worker).and_then(|()| wake_up::install(&*worker, params));
            equipped.inspect_err(|_| drop(Box::from_raw(worker)))?;
        }
        out.set(worker);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_worker_destroy(pointer: *mut Worker) {
    // SAFETY: the caller's promise.
    let worker = unsafe { &*pointer };
    if worker.is_inherited() {
        return;
    }
    say!(Info, "{}", worker.summary());
    wake_up::uninstall(worker);
    listener::destroy_all(worker);

    let mut entered = worker.enter();
    let mut stagings = Vec::new();
    for (id, token) in entered.hold.watched() {
        entered.hold.cancel(id);
        // The client's own storage may be gone already.
        if entered.state.pool.holds(token, &worker.context) {
            // SAFETY: it has not completed.
            stagings.push(unsafe { Request::of_token(token) }.staging.take());
        }
    }
    let State { pool, endpoints, .. } = std::mem::take(entered.state);
    drop(entered);

    // SAFETY: the worker owns its endpoints, and the client has given it up.
    let worker = unsafe {
        endpoints.into_values().for_each(|endpoint| drop(Box::from_raw(endpoint.as_ptr())));
        Box::from_raw(pointer)
    };
    let context = worker.context.clone();
    // It waits a moment for what has been sent to arrive, and only then stops using the buffers.
    drop(worker);
    drop(stagings);
    pool.destroy(&context);
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_query(worker: &Worker, attributes: Masked<Attributes>) -> Status {
    status(|| {
        attributes.check()?;
        if attributes.address().is_present() {
            let (address, len) = worker.address(attributes.address_flags().get().unwrap_or(0))?;
            attributes.address().set(address);
            attributes.address_length().set(len);
        }
        attributes.thread_mode().set(worker.thread_mode);
        attributes.max_am_header().set(if worker.context.has(Feature::Am) { active::MAX_HEADER } else { 0 });
        attributes.name().set(worker.name);
        attributes.max_debug_string().set(request::MAX_DESCRIPTION);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_get_address(worker: &Worker, address: Out<*mut u8>, length: Out<usize>) -> Status {
    status(|| worker.address(0).map(|(start, len)| (address.set(start), length.set(len)).0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_worker_release_address(_worker: *const Worker, address: *mut c_void) {
    // SAFETY: it is from `Wrapping::wrap`.
    unsafe { libc::free(address) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_worker_address_query(
    address: *const u8,
    attributes: Masked<AddressAttributes>,
) -> Status {
    status(|| {
        attributes.check()?;
        // SAFETY: the caller's promise.
        attributes.worker_uid().set(worker_number(unsafe { ADDRESS.open(address) }?)?);
        Ok(())
    })
}
