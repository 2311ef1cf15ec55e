//! The state between `shmem_init` and `shmem_finalize`, and the meaning of a symmetric address.

use std::fmt;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytesize::ByteSize;
use conduit::{Agreement, Error, Job, Rank, Result, Segment};
use ucx::internal::Birthplace;

use crate::allocator::Allocator;
use crate::call::{Call, report};
use crate::context::{self, ContextState};
use crate::settings::Settings;
use crate::statics;
use crate::team::Teams;

const DEFAULT_HEAP: usize = 256 << 20;
/// Blocks have the same offset on every PE, so none can be aligned more strictly than the heap.
const MAX_ALIGNMENT: usize = 64 << 20;
/// A `long double`.
const LONGEST_SCALAR: usize = 16;

static CURRENT: AtomicPtr<Runtime> = AtomicPtr::new(null_mut());
/// The calls of `init` that have had no `finalize` yet.
static DEPTH: Mutex<usize> = Mutex::new(0);
/// `global_exit` is running this process's exit handlers, whose collective calls no PE would join.
static EXITING: AtomicBool = AtomicBool::new(false);

/// One PE's OpenSHMEM.
pub struct Runtime {
    pub(crate) heap: Segment,
    pub(crate) allocator: Mutex<Allocator>,
    statics: Vec<Segment>,
    constants: &'static [Range<usize>],
    pub(crate) teams: Teams,
    pub(crate) default_context: Arc<ContextState>,
    /// Present with `SHMEM_DEBUG`.
    agreement: Option<Agreement>,
    birthplace: Birthplace,
    pub(crate) job: Job,
}

/// What is symmetric besides the heap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symmetric {
    /// Nothing.
    HeapOnly,
    /// The executable's variables.
    StaticsToo,
}

/// `struct culvert_shmem_window` of `shmem/inline.h`.
#[repr(C)]
struct Window {
    start: usize,
    limit: usize,
    peers: *const AtomicPtr<u8>,
}

/// `struct culvert_shmem_state` of `shmem/inline.h`. Compiled programs depend on its layout.
#[repr(C)]
pub struct InlineState {
    heap: Window,
    statics: Window,
    n_pes: usize,
    all_mapped: usize,
}

/// What a heap of this size is aligned to.
pub fn alignment_of_heap(size: usize) -> usize {
    MAX_ALIGNMENT.min(1 << size.ilog2())
}

fn attach_heap(job: &Job, settings: &Settings) -> Result<Segment> {
    let (page, asked) = (rustix::param::page_size(), &settings.symmetric_size);
    // Half of the share leaves the program some private memory too.
    let automatic = || DEFAULT_HEAP.min(job.max_segment_size() / 2);
    let size = asked.bytes.unwrap_or_else(automatic).max(1).next_multiple_of(page);
    let heap = job.attach_aligned(size, alignment_of_heap(size)).map_err(|error| match error {
        Error::Lost { .. } => error,
        _ => Error::Setup(format!(
            "SHMEM_SYMMETRIC_SIZE={asked} cannot be met: {error}; choose a smaller heap"
        )),
    })?;
    if asked.bytes.is_some() && heap.smallest_size() < size {
        return Err(Error::Setup(format!(
            "SHMEM_SYMMETRIC_SIZE={asked} here, but another PE's heap has {} bytes; set it alike on all PEs",
            heap.smallest_size()
        )));
    }
    Ok(heap)
}

impl Runtime {
    /// `shmem_init`. Collective; calls nest.
    pub fn init(symmetric: Symmetric) -> Result<()> {
        let mut depth = DEPTH.lock().unwrap_or_else(PoisonError::into_inner);
        if *depth == 0 {
            let runtime = Box::leak(Box::new(Self::start(symmetric)?));
            context::open_default(&runtime.default_context);
            CURRENT.store(runtime, Ordering::Release);
        }
        *depth += 1;
        Ok(())
    }

    /// `shmem_query_initialized`.
    pub fn is_running() -> bool {
        !CURRENT.load(Ordering::Acquire).is_null()
    }

    fn start(symmetric: Symmetric) -> Result<Self> {
        let data = if symmetric == Symmetric::StaticsToo { statics::get() } else { &statics::NONE };
        let (settings, job) = (conduit::settings::read()?, Job::join()?);
        let heap = attach_heap(&job, &settings)?;
        let attach = |area: &statics::Area| {
            let file = area.file.as_ref().map(|file| file.try_clone()).transpose();
            let file =
                file.map_err(|cause| Error::Setup(format!("cannot share the static variables: {cause}")))?;
            // SAFETY: the executable's data lasts as long as the process, and `statics` made the file.
            unsafe {
                job.attach_existing_at_once(area.addresses.start as *mut u8, area.addresses.len(), file)
            }
        };
        let statics = data.writable.iter().map(attach).collect::<Result<_>>()?;
        let unlike = |error| Error::Setup(format!("SHMEM_DEBUG may not be set on all PEs: {error}"));
        let agreement = settings.debug.is_set().then(|| Agreement::new(job.world(), "PE").map_err(unlike));
        let teams = Teams::new(&job)?;
        let runtime = Self {
            allocator: Mutex::new(Allocator::new(heap.smallest_size())),
            heap,
            statics,
            constants: &data.read_only,
            default_context: ContextState::new(job.channel(None), &teams.world, false),
            teams,
            agreement: agreement.transpose()?,
            birthplace: Birthplace::here(),
            job,
        };
        if runtime.job.rank() == 0 {
            runtime.introduce(&settings, data);
        }
        Ok(runtime)
    }

    fn introduce(&self, settings: &Settings, data: &statics::Statics) {
        if settings.version.is_set() {
            report(format_args!("version {}, OpenSHMEM 1.6", env!("CARGO_PKG_VERSION")));
        }
        if settings.info.is_set() {
            report(format_args!("OpenSHMEM's variables follow; each may also begin with SMA_\n\n{settings}"));
        }
        if settings.debug.is_set() {
            let statics = ByteSize(self.statics.iter().map(|segment| segment.size() as u64).sum());
            report(format_args!(
                "checking the collectives of {} PEs; PE 0 has {} of heap and {statics} of variables, and {} PEs \
                 map {}",
                self.job.size(),
                ByteSize(self.heap.size() as u64),
                self.job.neighbours().len(),
                if data.writable.iter().all(|area| area.file.is_some()) { "both" } else { "the heap" },
            ));
        }
    }

    /// `shmem_finalize`. Collective.
    ///
    /// # Safety
    /// If this is the last, no other thread may be using the runtime, and none may use a reference to it afterwards.
    pub unsafe fn finalize(call: Call) -> Result<()> {
        // SAFETY: the reference is not kept.
        let is_forked = unsafe { Self::current() }.is_ok_and(|runtime| !runtime.birthplace.is_here());
        // A child's `exit` runs the handlers that its parent has registered.
        if is_forked || EXITING.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut depth = DEPTH.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the reference is not kept.
        let runtime = unsafe { Self::current() }?;
        *depth -= 1;
        if *depth > 0 {
            return runtime.barrier_all(call);
        }
        runtime.agree(runtime.job.world(), call, format_args!(""))?;
        // SAFETY: `init` made the box, and the caller promises that nobody else uses it or its contexts.
        let runtime = unsafe {
            context::close_all()?;
            Box::from_raw(CURRENT.swap(null_mut(), Ordering::AcqRel))
        };
        // The segments go only afterwards, when no PE needs them.
        runtime.job.finalize()
    }

    /// `shmem_global_exit`.
    pub fn global_exit(status: i32) -> ! {
        EXITING.store(true, Ordering::Relaxed);
        conduit::exit_job(status)
    }

    /// The runtime, between `init` and the last `finalize`.
    ///
    /// # Safety
    /// The reference must not be used after that `finalize`.
    #[inline]
    pub unsafe fn current() -> Result<&'static Self> {
        // SAFETY: the pointer is null or a live box, and the caller promises not to outlast that.
        unsafe { CURRENT.load(Ordering::Acquire).as_ref() }.ok_or_else(|| {
            Error::Invalid(
                "OpenSHMEM is not initialized; call shmem_init first, and shmem_finalize last".into(),
            )
        })
    }

    /// What the inline functions need, valid until the last `finalize`.
    pub fn inline_state(&self) -> InlineState {
        let window = |segment: Option<&Segment>| Window {
            start: segment.map_or(0, |segment| segment.as_ptr().addr()),
            limit: segment.map_or(0, |segment| segment.smallest_size() + 1 - LONGEST_SCALAR),
            peers: segment.map_or(std::ptr::null(), |segment| segment.mapped_so_far().as_ptr()),
        };
        InlineState {
            heap: window(Some(&self.heap)),
            statics: window(self.statics.iter().max_by_key(|segment| segment.size())),
            n_pes: self.job.size() as usize,
            all_mapped: self.job.all_mapped().into(),
        }
    }

    /// The job that the PEs form.
    #[inline]
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// With `SHMEM_DEBUG`, checks that all members are in this call with these arguments.
    #[inline]
    pub(crate) fn agree(
        &self,
        team: &conduit::Team,
        call: Call,
        arguments: fmt::Arguments<'_>,
    ) -> Result<()> {
        self.agreement.as_ref().map_or(Ok(()), |agreement| compare(agreement, team, call, Some(arguments)))
    }

    #[inline]
    pub(crate) fn checks_agreement(&self) -> bool {
        self.agreement.is_some()
    }

    /// Like [`agree`](Self::agree), for the routines that only synchronize, which may stand in for each other.
    #[inline]
    pub(crate) fn agree_on_barrier(&self, team: &conduit::Team, call: Call) -> Result<()> {
        self.agreement.as_ref().map_or(Ok(()), |agreement| compare(agreement, team, call, None))
    }

    /// An address in a form that is the same on all PEs if it is symmetric.
    pub(crate) fn place(&self, address: *const u8) -> impl fmt::Display {
        Place(self, address)
    }

    /// The same, or better the name of the variable.
    pub(crate) fn name(&self, address: *const u8) -> String {
        statics::name_of(address.addr()).unwrap_or_else(|| self.place(address).to_string())
    }

    /// `shmem_barrier_all`.
    #[inline]
    pub fn barrier_all(&self, call: Call) -> Result<()> {
        self.agree_on_barrier(self.job.world(), call)?;
        self.quiet_and_sync()
    }

    #[inline]
    pub(crate) fn quiet_and_sync(&self) -> Result<()> {
        if EXITING.load(Ordering::Relaxed) {
            return Ok(());
        }
        // The barrier itself publishes stores.
        if !self.job.all_mapped() {
            self.job.quiet()?;
        }
        self.job.world().barrier()
    }

    /// `shmem_pe_accessible`.
    pub fn has_pe(&self, pe: i32) -> bool {
        (pe as Rank) < self.job.size()
    }

    #[inline]
    fn find(&self, address: usize) -> Option<(&Segment, usize)> {
        let offset_in = |segment: &Segment| address.wrapping_sub(segment.as_ptr().addr());
        let segment = std::iter::once(&self.heap)
            .chain(&self.statics)
            .find(|segment| offset_in(segment) < segment.size())?;
        Some((segment, offset_in(segment)))
    }

    /// The segment and the offset that `len` bytes at a symmetric address stand for. `role` names the
    /// argument in an error.
    #[inline]
    pub(crate) fn resolve(&self, role: &str, address: *const u8, len: usize) -> Result<(&Segment, usize)> {
        match self.find(address.addr()) {
            Some((segment, offset)) if len <= segment.size() - offset => Ok((segment, offset)),
            _ => Err(self.not_symmetric(role, address, len)),
        }
    }

    #[cold]
    fn not_symmetric(&self, role: &str, address: *const u8, len: usize) -> Error {
        Error::Invalid(match self.find(address.addr()) {
            Some((segment, offset)) => format!(
                "{role} {address:p} with {len} bytes runs past the end of the symmetric {}, which is {} bytes on",
                if std::ptr::eq(segment, &self.heap) { "heap" } else { "static variables" },
                segment.size() - offset,
            ),
            None if self.is_constant(address, 1) => {
                format!("{role} {address:p} is a constant, which can only be read")
            }
            None => format!(
                "{role} {address:p} is not a symmetric address; use memory from shmem_malloc, or a global or \
                 static variable of the executable"
            ),
        })
    }

    /// Whether the bytes are constants of the executable, so that this PE's copy can stand in for any other.
    pub(crate) fn is_constant(&self, address: *const u8, len: usize) -> bool {
        self.constants
            .iter()
            .any(|range| range.contains(&address.addr()) && len <= range.end - address.addr())
    }

    /// `shmem_addr_accessible`.
    pub fn is_accessible(&self, address: *const u8, pe: i32) -> bool {
        self.has_pe(pe) && (self.find(address.addr()).is_some() || self.is_constant(address, 1))
    }

    /// `shmem_team_ptr`: null unless loads and stores reach the object.
    pub fn pointer(&self, team: usize, address: *const u8, pe: i32) -> Result<*mut u8> {
        let Some(team) = self.teams.find(team)? else { return Ok(null_mut()) };
        let rank = team.rank_of(pe)?;
        match self.find(address.addr()) {
            Some((segment, offset)) if offset < segment.size_at(rank)? => {
                Ok(segment.at(rank)?.mapped().map_or(null_mut(), |start| start.as_ptr().wrapping_add(offset)))
            }
            None if rank == self.job.rank() && self.is_constant(address, 1) => Ok(address.cast_mut()),
            _ => Ok(null_mut()),
        }
    }
}

#[cold]
fn compare(
    agreement: &Agreement,
    team: &conduit::Team,
    call: Call,
    arguments: Option<fmt::Arguments<'_>>,
) -> Result<()> {
    if EXITING.load(Ordering::Relaxed) {
        return Ok(());
    }
    let text = format!("{call}({})", arguments.unwrap_or(format_args!("")));
    agreement.check(team, if arguments.is_some() { &text } else { "" }, &text)
}

struct Place<'a>(&'a Runtime, *const u8);

impl fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self(runtime, address) = self;
        match runtime.find(address.addr()) {
            Some((segment, offset)) if std::ptr::eq(segment, &runtime.heap) => write!(out, "heap+{offset}"),
            Some((_, offset)) => write!(out, "static+{offset}"),
            None if address.is_null() => out.write_str("NULL"),
            None if runtime.is_constant(address, 1) => out.write_str("constant"),
            None => out.write_str("private"),
        }
    }
}

/// The bytes in `count` elements.
#[inline]
pub fn byte_count(count: usize, element_size: usize) -> Result<usize> {
    count.checked_mul(element_size).ok_or_else(|| {
        Error::Invalid(format!("{count} elements of {element_size} bytes are more than memory holds"))
    })
}

/// Checks the address of a word that is accessed atomically.
#[inline]
pub fn check_aligned(role: &str, address: *const u8, width: usize) -> Result<()> {
    match address.addr().is_multiple_of(width) {
        true => Ok(()),
        false => Err(Error::Invalid(format!("{role} {address:p} is not aligned to its {width} bytes"))),
    }
}

/// Whether a program has asked for one of the `SHMEM_THREAD_` levels. All get the highest.
pub fn check_thread_level(call: Call, requested: i32) -> bool {
    let is_level = (0..=3).contains(&requested);
    if !is_level {
        report(format_args!("{call}: requested is {requested}; it must be one of the SHMEM_THREAD_ levels"));
    }
    is_level
}
