//! What the workers of a process share: configuration, transports and registered memory.

use std::fmt;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::address::{self, Address, Identity};
use super::handle::Worker;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::logging::{self, emit};
use crate::memory::{Backing, MemoryKind, Region, Registry, RemoteKey, Span};
use crate::protocol::Engine;
use crate::sys::host::HostId;
use crate::sys::{biased_lock, random, shared_file};
use crate::transport::{self, Station, Transport, WorkerId};

/// The transports and the registered memory that its workers share. Clones refer to the same context.
#[derive(Clone)]
pub struct Context(Arc<Resources>);

struct Resources {
    config: Config,
    host: HostId,
    transports: Vec<Box<dyn Transport>>,
    registry: Arc<Registry>,
    workers_made: AtomicU32,
}

impl Context {
    /// Finds the transports that `config` allows. It also sets the log level, which is the process's.
    pub fn new(config: Config) -> Result<Self> {
        Self::with_transports(config, |config, registry| transport::discover(config, &registry.table))
    }

    pub(crate) fn with_transports(
        config: Config,
        discover: impl FnOnce(&Config, &Registry) -> Result<Vec<Box<dyn Transport>>>,
    ) -> Result<Self> {
        logging::set_level(config.log_level.1);
        // Before this crate has started any thread.
        biased_lock::enable_bias();
        let host = HostId::current();
        let registry = Arc::new(Registry::new(config.transports.shared_memory().then_some(host)));
        let transports = discover(&config, &registry)?;
        let names = || Vec::from_iter(transports.iter().map(|found| found.attributes().to_string()));
        emit!(Info, "context {}: transports {}", registry.owner, names().join(", "));
        Ok(Self(Arc::new(Resources { config, host, transports, registry, workers_made: AtomicU32::new(0) })))
    }

    /// Makes a worker, which is quickest when only the calling thread uses it.
    pub fn worker(&self) -> Result<Worker> {
        self.idle_worker()?.with_progress_thread()
    }

    /// A worker that moves only when it is called.
    pub(crate) fn idle_worker(&self) -> Result<Worker> {
        let Resources { config, host, transports, registry, workers_made } = &*self.0;
        let worker =
            WorkerId { context: registry.owner, serial: workers_made.fetch_add(1, Ordering::Relaxed).into() };
        let identity = Identity { worker, secret: random(), host: *host };
        let mut interfaces = Vec::new();
        for (transport, interface) in transports.iter().zip(0..) {
            interfaces.push((
                transport.open(Station { worker, interface }, identity.secret)?,
                transport.attributes(),
            ));
        }
        let listed =
            interfaces.iter().map(|(interface, attributes)| (attributes.transport, interface.address()));
        let address = address::pack(&identity, listed);
        Ok(Worker::new(self.clone(), address, Engine::new(interfaces, registry.table.clone(), config)))
    }

    /// Allocates a zero-filled, page-aligned region that processes on this host can
    /// [map](RemoteKey::map). Pages are committed when they are touched.
    pub fn allocate(&self, size: usize) -> Result<Region> {
        let file = shared_file::create("ucx-region", size)?;
        let mapping = shared_file::map(&file, size)?;
        let span = Span { start: mapping.as_mut_ptr(), len: size, kind: MemoryKind::Host };
        // SAFETY: the region owns the mapping.
        unsafe { self.add_region(span, Backing { file: Some(file), mapping: Some(mapping) }) }
    }

    /// Makes a region of the program's own memory.
    ///
    /// # Safety
    /// The memory must stay readable and writable until the region is dropped, and no Rust reference may
    /// cover bytes while a peer writes them.
    pub unsafe fn register(&self, start: *mut u8, size: usize) -> Result<Region> {
        // SAFETY: the caller's promise.
        unsafe { self.add_region(Span { start, len: size, kind: MemoryKind::Host }, Backing::default()) }
    }

    /// Like [`register`](Self::register), for memory that processes on this host can map as well.
    ///
    /// # Safety
    /// As for `register`. The memory must also be a shared mapping of the start of `file`, which must be a
    /// `memfd` sealed against shrinking.
    pub unsafe fn register_shared(&self, start: *mut u8, size: usize, file: OwnedFd) -> Result<Region> {
        let span = Span { start, len: size, kind: MemoryKind::Host };
        // SAFETY: the caller's promise.
        unsafe { self.add_region(span, Backing { file: Some(file), mapping: None }) }
    }

    /// # Safety
    /// `span` must stay valid until the region is dropped.
    pub(crate) unsafe fn add_region(&self, span: Span, backing: Backing) -> Result<Region> {
        if span.start.is_null() {
            return Err(Error::Invalid("a region cannot start at the null pointer".into()));
        }
        let mut registrations = Vec::new();
        for (transport, index) in self.0.transports.iter().zip(0..) {
            registrations.extend(transport.register(span)?.map(|registration| (index, registration)));
        }
        // SAFETY: the caller's promise.
        unsafe { self.0.registry.add(span, backing, registrations) }
    }

    /// Reads the bytes of a [`Region::key`]. The key then works with every worker of this context.
    pub fn unpack_key(&self, key: &[u8]) -> Result<RemoteKey> {
        RemoteKey::unpack(key, self.0.registry.mapping_host)
    }

    /// Whether the worker with this address runs on this host, in the same network namespace.
    pub fn is_on_this_host(&self, address: &[u8]) -> Result<bool> {
        Ok(self.unpack_address(address)?.host == self.0.host)
    }

    /// Whether `UCX_TLS` lets this context map memory and have it mapped.
    pub fn shares_memory(&self) -> bool {
        self.0.registry.mapping_host.is_some()
    }

    pub(super) fn unpack_address(&self, address: &[u8]) -> Result<Address> {
        Address::unpack(address, self.0.host)
    }

    pub(super) fn unreachable(&self, ours: &Address, theirs: &Address) -> Error {
        let place = if theirs.host == self.0.host { "this" } else { "another" };
        Error::Unreachable(format!(
            "no transport reaches the peer on {place} host: it offers {}, and this side offers {} with \
             UCX_TLS={} and UCX_NET_DEVICES={}; allow both a common one, such as tcp",
            theirs.transports(),
            ours.transports(),
            self.0.config.transports,
            self.0.config.net_devices,
        ))
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Context({})", self.0.registry.owner)
    }
}
