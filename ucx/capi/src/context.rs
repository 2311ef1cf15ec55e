//! The library's version, and contexts.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::{Arc, Once};

use ucx::internal::{Birthplace, inspect, library_path};
use ucx::{Buffer, Config, MemoryKind};

use crate::abi::{Masked, Name, Out, Text, name_from, only_bits};
use crate::config;
use crate::request::Request;
use crate::status::{Result, Status, status};

/// The release of UCX whose interface this is.
const VERSION: [c_uint; 3] = [1, 22, 0];
const VERSION_TEXT: &CStr = c"1.22.0";

pub const THREAD_SINGLE: c_uint = 0;
pub const THREAD_MULTI: c_uint = 2;

#[derive(Clone, Copy)]
pub enum Feature {
    Tag = 1 << 0,
    Rma = 1 << 1,
    Amo32 = 1 << 2,
    Amo64 = 1 << 3,
    WakeUp = 1 << 4,
    Stream = 1 << 5,
    Am = 1 << 6,
}

const FEATURE_NAMES: [&str; 7] = ["TAG", "RMA", "AMO32", "AMO64", "WAKEUP", "STREAM", "AM"];

/// Far more than any client asks for, and little enough for sums not to wrap.
const MAX_PRIVATE_AREA: usize = 1 << 24;

pub type RequestHook = Option<unsafe extern "C" fn(*mut c_void)>;

masked! { "ucp_params_t" Params(u64) {
    features: u64 = 0,
    request_size: usize = 1,
    request_init: RequestHook = 2,
    request_cleanup: RequestHook = 3,
    tag_sender_mask: u64 = 4,
    workers_are_shared: c_int = 5,
    endpoints: usize = 6,
    processes_per_node: usize = 7,
    name: Text = 8,
    node_local_id: usize = 9,
}}

masked! { "ucp_lib_attr_t" LibraryAttributes(u64) {
    max_thread_level: c_uint = 0,
}}

masked! { "ucp_context_attr_t" Attributes(u64) {
    request_size: usize = 0,
    thread_mode: c_uint = 1,
    memory_types: u64 = 2,
    name: Name = 3,
}}

pub struct Context {
    pub inner: ucx::Context,
    pub name: Name,
    features: u64,
    birthplace: Birthplace,
    pub private_area: usize,
    pub request_init: RequestHook,
    pub request_cleanup: RequestHook,
    thread_mode: c_uint,
    /// Empty if every pointer can be taken for the host's.
    pub gpu_kinds: Vec<MemoryKind>,
    /// `UCS_MEMORY_TYPE_UNKNOWN` in the client's headers.
    unknown_memory: c_uint,
}

impl Context {
    pub fn has(&self, feature: Feature) -> bool {
        self.features & feature as u64 != 0
    }

    /// Fails in a forked child, which would disturb its parent's connections.
    #[inline]
    pub fn require_own(&self) -> Result<()> {
        #[cold]
        fn refuse() -> Status {
            // A child may well call in a loop.
            static ONCE: Once = Once::new();
            ONCE.call_once(|| {
                say!(
                    Error,
                    "a forked child cannot communicate through what it has inherited; call ucp_init again"
                )
            });
            Status::NOT_CONNECTED
        }
        if self.birthplace.is_here() { Ok(()) } else { Err(refuse()) }
    }

    /// Every call that communicates starts here, unless it takes a quick path.
    #[inline]
    pub fn require(&self, feature: Feature) -> Result<()> {
        #[cold]
        fn refuse(feature: Feature) -> Status {
            let name = FEATURE_NAMES[(feature as u64).ilog2() as usize];
            invalid!("the call needs UCP_FEATURE_{name}; add that to the features given to ucp_init")
        }
        self.require_own()?;
        if self.has(feature) { Ok(()) } else { Err(refuse(feature)) }
    }

    /// The kind that a client names. `None` if it does not know.
    pub fn kind(&self, memory_type: Option<c_uint>) -> Result<Option<MemoryKind>> {
        const ROCM_MANAGED: c_uint = 4;
        match memory_type.filter(|&named| named != self.unknown_memory) {
            None => Ok(None),
            Some(ROCM_MANAGED) => Ok(Some(MemoryKind::Rocm)),
            Some(named) => match MemoryKind::ALL.iter().find(|&&kind| kind as c_uint == named) {
                Some(&kind) => Ok(Some(kind)),
                None => Err(unsupported!("memory type {named}")),
            },
        }
    }

    #[inline]
    pub fn locate(&self, kind: Option<MemoryKind>, start: *mut u8, len: usize) -> Result<Buffer> {
        match kind {
            _ if len == 0 => Ok(Buffer::host(std::ptr::dangling_mut(), 0)),
            _ if start.is_null() => Err(invalid!("a buffer of {len} bytes is NULL")),
            Some(kind) => Ok(self.inner.locate_as(kind, start, len)?),
            None if self.gpu_kinds.is_empty() => Ok(Buffer::host(start, len)),
            None => Ok(self.inner.locate(start, len)?),
        }
    }
}

/// Which library this is.
pub fn identity() -> String {
    let path = library_path().unwrap_or_default();
    let (release, interface) = (env!("CARGO_PKG_VERSION"), VERSION_TEXT.to_string_lossy());
    format!("Culvert {release} with the interface of UCP {interface}, in {}", path.display())
}

#[unsafe(no_mangle)]
extern "C" fn ucp_get_version(major: Out<c_uint>, minor: Out<c_uint>, release: Out<c_uint>) {
    [major, minor, release].into_iter().zip(VERSION).for_each(|(place, number)| place.set(number));
}

#[unsafe(no_mangle)]
extern "C" fn ucp_get_version_string() -> *const c_char {
    VERSION_TEXT.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ucp_lib_query(attributes: Masked<LibraryAttributes>) -> Status {
    status(|| attributes.check().map(|()| attributes.max_thread_level().set(THREAD_MULTI)))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_init_version(
    major: c_uint,
    minor: c_uint,
    params: Masked<Params>,
    config: Option<&Config>,
    context: Out<*const Context>,
) -> Status {
    status(|| {
        let mut config = config.map_or_else(|| config::read(None, None), |config| Ok(config.clone()))?;
        if major != VERSION[0] {
            return Err(unsupported!("version {major}.{minor} of the interface"));
        }
        params.check()?;
        let features = params.features().get().filter(|&features| features != 0);
        let features = features.ok_or_else(|| invalid!("ucp_init needs at least one feature"))?;
        let private_area = params.request_size().get().unwrap_or(0);
        if private_area > MAX_PRIVATE_AREA {
            return Err(invalid!(
                "request_size is {private_area}, and at most {MAX_PRIVATE_AREA} is possible"
            ));
        }
        params.endpoints().get().inspect(|&count| config.expect_endpoints(count));

        // This sets the log level.
        let inner = ucx::Context::new(config)?;
        say!(Info, "{}", identity());
        only_bits(features, (1 << FEATURE_NAMES.len()) - 1, "the features")?;
        let is_shared = params.workers_are_shared().get().is_some_and(|shared| shared != 0);
        context.set(Arc::into_raw(Arc::new_cyclic(|this| Context {
            name: name_from(params.name().get(), this.as_ptr()),
            features,
            birthplace: Birthplace::here(),
            private_area,
            request_init: params.request_init().get().flatten(),
            request_cleanup: params.request_cleanup().get().flatten(),
            thread_mode: if is_shared { THREAD_MULTI } else { THREAD_SINGLE },
            gpu_kinds: inspect::gpu_kinds(&inner),
            // It comes after the last real type, so it has moved as types were added.
            unknown_memory: match minor {
                ..=15 => 5,
                16 => 6,
                17..=20 => 9,
                _ => 10,
            },
            inner,
        })));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_cleanup(context: *const Context) {
    // SAFETY: `ucp_init_version` made it, and the client gives it up.
    drop(unsafe { Arc::from_raw(context) });
}

#[unsafe(no_mangle)]
extern "C" fn ucp_context_query(context: &Context, attributes: Masked<Attributes>) -> Status {
    status(|| {
        attributes.check()?;
        attributes.request_size().set(size_of::<Request>());
        attributes.thread_mode().set(context.thread_mode);
        let kinds = context.gpu_kinds.iter().chain([&MemoryKind::Host]);
        attributes.memory_types().set(kinds.fold(0, |types, &kind| types | 1 << kind as u32));
        attributes.name().set(context.name);
        Ok(())
    })
}
