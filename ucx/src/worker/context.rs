//! What the workers of a process share: configuration, transports and registered memory.

use std::fmt;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::address::{self, Address, Identity};
use super::handle::Worker;
use crate::config::{self, Config};
use crate::error::{Error, Result};
use crate::logging::{self, emit};
use crate::memory::{Backing, Buffer, Ipc, Locator, MemoryKind, Region, Registry, RemoteKey, Span, Usage};
use crate::protocol::{Destination, Engine};
use crate::sys::biased_lock::{self, Bias};
use crate::sys::host::HostId;
use crate::sys::memory_limits;
use crate::sys::standard_streams;
use crate::sys::{random, shared_file};
use crate::transport::{self, Registrar, Station, Transport, WorkerId};

/// The transports and the registered memory that its workers share. Clones refer to the same context.
#[derive(Clone)]
pub struct Context(Arc<Resources>);

struct Resources {
    config: Config,
    host: HostId,
    registrar: Arc<Registrar>,
    locator: Locator,
    workers_made: AtomicU32,
}

/// How a program's threads will use a worker. A worker is safe under any use; the mode decides what is quick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadMode {
    /// Only the thread that makes it, which takes no lock. Once another thread uses it, all take a mutex.
    #[default]
    Single,
    /// One thread at a time. A thread that has used it alone for a while takes no lock.
    Serialized,
    /// Several threads at once, through a mutex.
    Multi,
}

fn discover(config: &Config, registry: &Registry) -> Result<Vec<Box<dyn Transport>>> {
    transport::discover(config, &registry.table)
}

impl Context {
    /// Finds the transports that `config` allows. It also sets the log level, which is the process's.
    pub fn new(config: Config) -> Result<Self> {
        Self::with_transports(config, discover)
    }

    /// Like [`new`](Self::new), for processes that have found out which of them share a host, and named it.
    #[doc(hidden)]
    pub fn on_host(config: Config, host: [u8; 8]) -> Result<Self> {
        Self::build(config, HostId(host), discover)
    }

    pub(crate) fn with_transports(
        config: Config,
        discover: impl FnOnce(&Config, &Registry) -> Result<Vec<Box<dyn Transport>>>,
    ) -> Result<Self> {
        Self::build(config, HostId::current(), discover)
    }

    fn build(
        config: Config,
        host: HostId,
        discover: impl FnOnce(&Config, &Registry) -> Result<Vec<Box<dyn Transport>>>,
    ) -> Result<Self> {
        standard_streams::reserve();
        logging::set_level(config.log_level.1);
        for warning in config::take_warnings(&config) {
            emit!(Warn, "{warning}");
        }
        // Before this crate has started any thread.
        biased_lock::enable_bias();
        let registry = Arc::new(Registry::new(
            config.transports.shared_memory().then_some(host),
            Ipc::new(&config, host),
        ));
        let transports = discover(&config, &registry)?;
        let names = || Vec::from_iter(transports.iter().map(|found| found.attributes().to_string()));
        emit!(Info, "context {}: transports {}", registry.owner, names().join(", "));
        let registrar = Arc::new(Registrar { transports, registry });
        let locator = Locator::new(&config);
        Ok(Self(Arc::new(Resources { config, host, registrar, locator, workers_made: AtomicU32::new(0) })))
    }

    /// Makes a worker for [one thread](ThreadMode::Single).
    pub fn worker(&self) -> Result<Worker> {
        self.worker_with(ThreadMode::Single)
    }

    /// Makes a worker for this kind of use.
    pub fn worker_with(&self, mode: ThreadMode) -> Result<Worker> {
        self.idle_worker(mode)?.with_progress_thread()
    }

    /// A worker that moves only when it is called.
    pub(crate) fn idle_worker(&self, mode: ThreadMode) -> Result<Worker> {
        let Resources { config, host, registrar, workers_made, .. } = &*self.0;
        let serial = workers_made.fetch_add(1, Ordering::Relaxed).into();
        let worker = WorkerId { context: registrar.registry.owner, serial };
        let identity = Identity { worker, secret: random(), host: *host };
        let mut interfaces = Vec::new();
        for (transport, interface) in registrar.transports.iter().zip(0..) {
            interfaces.push((
                transport.open(Station { worker, interface }, identity.secret)?,
                transport.attributes(),
            ));
        }
        let listed = Vec::from_iter(
            interfaces.iter().map(|(interface, attributes)| (attributes, interface.address())),
        );
        let address = address::pack(&identity, &listed);
        let context = self.clone();
        let read_address = Box::new(move |address: &[u8]| context.destination(address));
        let engine = Engine::new(interfaces, registrar.clone(), read_address, config)?;
        let bias = match mode {
            ThreadMode::Single => Bias::Fixed,
            ThreadMode::Serialized => Bias::Moving,
            ThreadMode::Multi => Bias::None,
        };
        Ok(Worker::new(self.clone(), address, engine, bias))
    }

    /// Allocates a zero-filled, page-aligned region that processes on this host can
    /// [map](RemoteKey::map). Pages are committed when they are touched. It fails for more than
    /// the host or the process's cgroup has.
    pub fn allocate(&self, size: usize) -> Result<Region> {
        memory_limits::check_possible(size)?;
        self.allocate_aligned(size, 1)
    }

    /// Like [`allocate`](Self::allocate), at a multiple of `alignment`, which is a power of two. The
    /// caller checks the size.
    #[doc(hidden)]
    pub fn allocate_aligned(&self, size: usize, alignment: usize) -> Result<Region> {
        let file = shared_file::create("ucx-region", size)?;
        let (mapping, start) = shared_file::map_aligned(&file, size, alignment)?;
        let span = Span::host(start, size);
        // SAFETY: the region owns the mapping.
        let region =
            unsafe { self.registrar().add(span, Backing { file: Some(file), mapping: Some(mapping) }) }?;
        Ok(region.known_to(&self.0.locator, None))
    }

    /// Allocates a zero-filled region of any kind. For a GPU's memory it loads the driver, and `device` is that
    /// driver's number for the GPU.
    pub fn allocate_on(&self, kind: MemoryKind, device: u32, size: usize) -> Result<Region> {
        let Some(vendor) = kind.vendor() else { return self.allocate(size) };
        let gpu = self.0.locator.gpu(kind, vendor, device)?;
        let allocation = gpu.allocate(kind, size)?;
        let span = Span { kind, gpu: Some(gpu), ..Span::host(allocation.start, size) };
        // SAFETY: the region is about to own the allocation.
        let region = unsafe { self.registrar().add(span, Backing::default()) }?;
        Ok(region.known_to(&self.0.locator, Some(allocation)))
    }

    /// Checks that [`allocate_on`](Self::allocate_on) could use this device, and makes it ready.
    pub fn prepare_device(&self, kind: MemoryKind, device: u32) -> Result<()> {
        kind.vendor().map_or(Ok(()), |vendor| self.0.locator.gpu(kind, vendor, device).map(drop))
    }

    /// Finds out what kind of memory a range is, by asking the GPU drivers that the program has loaded. It fails
    /// for a GPU's memory that `UCX_TLS` leaves no transport for, or whose allocation ends before the range does.
    ///
    /// ```
    /// # use ucx::{Context, Endpoint, Source};
    /// /// `data` may be from `malloc`, `cudaMalloc`, `cudaMallocManaged` or `hipMalloc`.
    /// unsafe fn send(context: &Context, peer: &Endpoint, data: *mut u8, len: usize) -> ucx::Result<()> {
    ///     peer.send_tagged(7, unsafe { Source::buffer(context.locate(data, len)?) }).wait()
    /// }
    /// ```
    pub fn locate(&self, start: *mut u8, size: usize) -> Result<Buffer> {
        self.0.locator.locate(start, size).map(Buffer)
    }

    /// Like [`locate`](Self::locate), for a caller that knows the kind. For the host's it is believed. For a
    /// GPU's, the driver still has to say which GPU it is, and it is an error if that disagrees.
    #[inline]
    pub fn locate_as(&self, kind: MemoryKind, start: *mut u8, size: usize) -> Result<Buffer> {
        if kind == MemoryKind::Host || size == 0 {
            return Ok(Buffer::host(start, size));
        }
        match self.locate(start, size)? {
            found if found.kind().vendor() == kind.vendor() => Ok(found),
            found => {
                Err(Error::Invalid(format!("{start:p} is in {} memory, not {kind} memory", found.kind())))
            }
        }
    }

    /// Makes a region of the program's own memory, of whatever kind [`locate`](Self::locate) finds it to be.
    ///
    /// # Safety
    /// The memory must stay readable and writable until the region is dropped, and no Rust reference may
    /// cover bytes while a peer writes them.
    pub unsafe fn register(&self, start: *mut u8, size: usize) -> Result<Region> {
        // SAFETY: the caller's promise.
        unsafe { self.register_buffer(self.locate(start, size)?, true) }
    }

    /// Like [`register`](Self::register), for memory whose kind is known, and that peers may perhaps only read.
    ///
    /// # Safety
    /// As for `register`, but the memory need be writable only if peers may write it.
    #[doc(hidden)]
    pub unsafe fn register_buffer(&self, Buffer(span): Buffer, is_writable: bool) -> Result<Region> {
        let span = Span { allows: if is_writable { Usage::Write } else { Usage::Read }, ..span };
        // SAFETY: the caller's promise.
        let region = unsafe { self.registrar().add(span, Backing::default()) }?;
        Ok(if is_writable { region.known_to(&self.0.locator, None) } else { region })
    }

    /// Like [`register`](Self::register), for host memory that processes on this host can map as well.
    ///
    /// # Safety
    /// As for `register`. The memory must also be a shared mapping of the start of `file`, which must be a
    /// `memfd` sealed against shrinking.
    pub unsafe fn register_shared(&self, start: *mut u8, size: usize, file: OwnedFd) -> Result<Region> {
        let span = Span::host(start, size);
        // SAFETY: the caller's promise.
        unsafe { self.registrar().add(span, Backing { file: Some(file), mapping: None }) }
    }

    pub(crate) fn registrar(&self) -> &Registrar {
        &self.0.registrar
    }

    pub(super) fn config(&self) -> &Config {
        &self.0.config
    }

    /// Reads the bytes of a [`Region::key`]. The key then works with every worker of this context.
    pub fn unpack_key(&self, key: &[u8]) -> Result<RemoteKey> {
        RemoteKey::unpack(key, self.0.registrar.registry.mapping_host)
    }

    /// Whether the worker with this address runs on this host, in the same network namespace.
    pub fn is_on_this_host(&self, address: &[u8]) -> Result<bool> {
        Ok(Address::unpack(address, self.0.host)?.host == self.0.host)
    }

    /// The names of its transports, in order, each once.
    #[doc(hidden)]
    pub fn transport_names(&self) -> Vec<&'static str> {
        let mut names =
            Vec::from_iter(self.registrar().transports.iter().map(|found| found.attributes().transport));
        names.dedup();
        names
    }

    /// Whether `UCX_TLS` lets this context map memory and have it mapped.
    pub fn shares_memory(&self) -> bool {
        self.0.registrar.registry.mapping_host.is_some()
    }

    fn destination(&self, address: &[u8]) -> Result<Destination> {
        let (theirs, context) = (Address::unpack(address, self.0.host)?, self.clone());
        let (worker, interfaces) = (theirs.worker, theirs.interfaces.clone());
        Ok(Destination { worker, interfaces, unreachable: Box::new(move || context.unreachable(&theirs)) })
    }

    fn unreachable(&self, theirs: &Address) -> Error {
        let place = if theirs.host == self.0.host { "this" } else { "another" };
        Error::Unreachable(format!(
            "no transport reaches the peer on {place} host: it offers {}, and this side offers {} with \
             UCX_TLS={} and UCX_NET_DEVICES={}; allow both a common one, such as tcp",
            theirs.transports(),
            self.transport_names().join(", "),
            self.0.config.transports,
            self.0.config.net_devices,
        ))
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Context({})", self.0.registrar.registry.owner)
    }
}
