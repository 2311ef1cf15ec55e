//! What the handles point to. Each begins with the fields that `gasnetex/objects.h` declares.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use conduit::{Endpoint, Job, Location, MAX_ENDPOINTS, Memory, MemoryKind, Rank, Result, Team, Window};

use crate::failure::{fail, invalid};

pub type Flags = u32;

pub const IMMEDIATE: Flags = 1 << 0;

#[repr(C)]
pub struct Object {
    /// Only C uses it.
    client_data: AtomicPtr<c_void>,
    pub flags: Flags,
}

impl Object {
    pub fn new(flags: Flags) -> Self {
        Self { client_data: AtomicPtr::default(), flags }
    }
}

/// Ends the job for an inline call whose handle points to nothing.
///
/// # Safety
///
/// `call` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_refuse_handle(call: *const c_char, handle: *const c_void) -> ! {
    // SAFETY: the header passes the name of a function.
    let call = unsafe { CStr::from_ptr(call) }.to_string_lossy();
    let handle = if handle.is_null() { "null, as the invalid ones are" } else { "GEX_MK_HOST" };
    fail(&call, invalid(format!("the handle is {handle}; pass one that a call has created")))
}

/// Stores a result, unless the caller does not want it.
pub fn give<T>(place: Option<&mut std::mem::MaybeUninit<T>>, value: T) {
    if let Some(place) = place {
        place.write(value);
    }
}

/// A parameter for a result.
pub type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

/// An array from C, which may be null if it is empty.
///
/// # Safety
/// Unless it is null, `start` must be valid for `len` elements as long as the slice is used.
#[inline(always)]
pub unsafe fn array<'a, T>(name: &str, start: *const T, len: usize) -> Result<&'a [T]> {
    match len {
        0 => Ok(&[]),
        _ if start.is_null() => Err(null_array(name, len)),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(start, len) }),
    }
}

#[cold]
pub fn null_array(name: &str, len: usize) -> conduit::Error {
    invalid(format!("the {name} is null, but its length is {len}"))
}

#[repr(C)]
pub struct Segment {
    pub object: Object,
    pub address: usize,
    pub size: usize,
    /// Absent for the attached segment, which the job holds.
    pub memory: Option<Memory>,
    /// Its kind, which is in use for as long as this is held.
    pub _kind: Option<Arc<dyn Send + Sync>>,
}

#[repr(C)]
pub struct Ep {
    object: Object,
    pub segment: AtomicPtr<Segment>,
    index: u16,
    pub job: &'static Job,
    pub endpoint: Endpoint,
    /// A bit for each index that has a handler, from `GEX_AM_INDEX_BASE`.
    pub registered: Mutex<u128>,
    /// By the index of the remote endpoint.
    pairs: [OnceLock<Box<Tm>>; MAX_ENDPOINTS],
    /// Its segment is a GPU's, and so may the buffers of its puts and gets be.
    is_on_gpu: AtomicBool,
    /// Inline code copies for it with the CPU.
    is_inlined: AtomicBool,
}

static ENDPOINTS: [OnceLock<Ep>; MAX_ENDPOINTS] = [const { OnceLock::new() }; MAX_ENDPOINTS];

impl Ep {
    /// Endpoints are never destroyed.
    pub fn create(job: &'static Job, endpoint: Endpoint, flags: Flags) -> &'static Self {
        ENDPOINTS[usize::from(endpoint.index())].get_or_init(|| Self {
            object: Object::new(flags),
            segment: AtomicPtr::default(),
            index: endpoint.index(),
            job,
            endpoint,
            registered: Mutex::default(),
            pairs: [const { OnceLock::new() }; MAX_ENDPOINTS],
            is_on_gpu: false.into(),
            is_inlined: false.into(),
        })
    }

    pub fn bind(&self, memory: &Memory) -> Result<()> {
        let is_on_gpu = memory.kind() != MemoryKind::Host;
        if is_on_gpu && (self.index == 0 || self.is_inlined.load(Ordering::Relaxed)) {
            return Err(invalid(
                "a GPU's segment needs an endpoint from gex_EP_Create that has not been used",
            ));
        }
        self.endpoint.bind(memory).map(|()| self.is_on_gpu.store(is_on_gpu, Ordering::Relaxed))
    }

    #[inline]
    pub fn is_on_gpu(&self) -> bool {
        self.is_on_gpu.load(Ordering::Relaxed)
    }

    pub fn with_index(index: u16) -> Result<&'static Self> {
        let missing = || invalid(format!("this rank has no endpoint {index}; call gex_EP_Create first"));
        ENDPOINTS.get(usize::from(index)).and_then(OnceLock::get).ok_or_else(missing)
    }

    /// Makes sure that no endpoint hands out the handle of a segment that is being destroyed.
    pub fn forget(segment: &Segment) {
        let (bound, none) = (std::ptr::from_ref(segment).cast_mut(), std::ptr::null_mut());
        for ep in ENDPOINTS.iter().filter_map(OnceLock::get) {
            _ = ep.segment.compare_exchange(bound, none, Ordering::Relaxed, Ordering::Relaxed);
        }
    }

    pub fn pair(&'static self, remote: u16) -> Result<&'static Tm> {
        let pair = self.pairs.get(usize::from(remote)).ok_or_else(|| {
            invalid(format!("there is no endpoint {remote}: a rank has at most {MAX_ENDPOINTS}"))
        })?;
        Ok(pair.get_or_init(|| Tm::new(self, Peers::Pair(remote), 0).into()))
    }
}

/// Where inline code finds a peer's segment.
#[derive(Default)]
#[repr(C)]
struct Mapping {
    address: AtomicUsize,
    size: AtomicUsize,
    local: AtomicPtr<u8>,
}

/// What the ranks of a [`Tm`] stand for.
pub enum Peers {
    World,
    Team(Arc<Team>),
    /// The endpoints with this index, on every rank.
    Pair(u16),
}

#[repr(C)]
pub struct Tm {
    pub object: Object,
    pub rank: Rank,
    pub size: u32,
    pub ep: &'static Ep,
    first_mapping: AtomicPtr<Mapping>,
    mappings: Vec<Mapping>,
    pub peers: Peers,
}

impl Tm {
    pub fn new(ep: &'static Ep, peers: Peers, flags: Flags) -> Self {
        let (rank, size) = match &peers {
            Peers::Team(team) => (team.index(), team.size()),
            Peers::World | Peers::Pair(_) => (ep.job.rank(), ep.job.size()),
        };
        let mut mappings = Vec::from_iter((0..size).map(|_| Mapping::default()));
        let first_mapping = AtomicPtr::new(mappings.as_mut_ptr());
        Self { object: Object::new(flags), rank, size, ep, first_mapping, mappings, peers }
    }

    /// Checks a handle.
    #[inline(always)]
    pub fn given(handle: Option<&Self>) -> Result<&Self> {
        handle.ok_or_else(|| invalid("the team is GEX_TM_INVALID, or GASNet has not been initialized"))
    }

    /// For a collective call.
    #[inline]
    pub fn team(&self) -> Result<&Team> {
        match &self.peers {
            Peers::World => Ok(self.ep.job.world()),
            Peers::Team(team) => Ok(team),
            Peers::Pair(_) => Err(invalid("a pair from gex_TM_Pair is no team")),
        }
    }

    #[inline(always)]
    pub fn location(&self, rank: Rank) -> Result<Location> {
        self.find(rank).ok_or_else(|| self.no_such(rank))
    }

    /// The job checks the ranks that are its own.
    #[inline(always)]
    pub fn find(&self, rank: Rank) -> Option<Location> {
        match &self.peers {
            Peers::World => Some(rank.into()),
            &Peers::Pair(endpoint) => Some(Location { rank, endpoint }),
            Peers::Team(team) => team.location_of(rank),
        }
    }

    #[cold]
    fn no_such(&self, rank: Rank) -> conduit::Error {
        invalid(format!("there is no rank {rank}: the team has ranks 0 to {}", self.size - 1))
    }

    /// A peer's segment. If it is mapped, inline code finds it from now on.
    #[inline(always)]
    pub fn window(&self, rank: Rank) -> Result<&Window> {
        let window = self.ep.endpoint.window(self.location(rank)?)?;
        if self.ep.is_on_gpu.load(Ordering::Relaxed) {
            return Ok(window.for_any_memory());
        }
        let Mapping { address, size, local } = &self.mappings[rank as usize];
        if let Some(start) = window.mapped()
            && size.load(Ordering::Relaxed) == 0
        {
            self.ep.is_inlined.store(true, Ordering::Relaxed);
            address.store(window.address(), Ordering::Relaxed);
            local.store(start.as_ptr(), Ordering::Relaxed);
            size.store(window.size(), Ordering::Release);
        }
        Ok(window)
    }
}
