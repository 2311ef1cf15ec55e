//! The memory that one device may reach: regions for peers, and the local ends of transfers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rustix::process::{Resource, getrlimit};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::abi::*;
use super::cache::{Cache, Limits};
use super::device::{Device, lock};
use super::objects::MemoryRegion;
use crate::config::{AtomicMode, Config, Wish};
use crate::error::Result;
use crate::logging::emit;
use crate::memory::{MemoryKind, Registration, Span, Usage};

/// Staging this much of a GPU's memory takes about as long as registering it.
const WORTH_REGISTERING: usize = 512 << 10;

/// Managed memory moves, so no adapter can be given it.
pub const REACHED: &[MemoryKind] = &[MemoryKind::Host, MemoryKind::Cuda, MemoryKind::Rocm];

/// What a peer's interface needs in order to reach a region.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Key {
    pub start: U64,
    pub rkey: U32,
    /// The owner lets its adapter apply atomics, which otherwise its CPU does.
    pub allows_atomics: u8,
}

impl Key {
    /// Later releases may append to it.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        Self::read_from_prefix(bytes).ok().map(|(key, _)| key)
    }
}

/// The device's name for a local buffer.
pub struct LocalKey {
    pub lkey: u32,
    /// Keeps a cached registration for as long as a request uses it.
    pub cached: Option<Arc<MemoryRegion>>,
}

pub struct Pins {
    pub device: Arc<Device>,
    pub allows_atomics: bool,
    /// By their start: the end and the local key of the regions that own their memory.
    lasting: Mutex<BTreeMap<usize, (usize, u32)>>,
    cache: Option<Mutex<Cache<MemoryRegion>>>,
}

impl Pins {
    pub fn new(device: Arc<Device>, config: &Config) -> Self {
        let allows_atomics = match config.atomic_mode {
            AtomicMode::Cpu => false,
            AtomicMode::Guess => device.limits.atomic_cap == IBV_ATOMIC_GLOB,
            AtomicMode::Device => device.limits.atomic_cap >= IBV_ATOMIC_HCA,
        };
        // Before Linux 5.12 or so, a write after a fork moves the parent off its pinned pages without a word.
        // SAFETY: the call has no preconditions.
        let survives_forks =
            device.library.ibv_is_fork_initialized.is_some_and(|ask| unsafe { ask() } == IBV_FORK_UNNEEDED);
        let lockable = getrlimit(Resource::Memlock).current.map_or(usize::MAX, |limit| limit as usize / 4);
        let limits = Limits {
            bytes: config
                .cache_size
                .0
                .min(lockable)
                .min(device.limits.max_mr_size.try_into().unwrap_or(usize::MAX)),
            entries: config.cache_regions.0.min(device.limits.max_mr as usize / 4),
        };
        let cache =
            (config.cache_enabled != Wish::No && survives_forks).then(|| Mutex::new(Cache::new(limits)));
        Self { device, allows_atomics, lasting: Mutex::default(), cache }
    }

    /// Each call registers afresh, since dropping the result has to revoke the key.
    pub fn register(self: &Arc<Self>, span: Span) -> Result<Option<Box<dyn Registration>>> {
        if !REACHED.contains(&span.kind) || span.len == 0 || span.len as u64 > self.device.limits.max_mr_size
        {
            return Ok(None);
        }
        let allows_atomics = self.allows_atomics && span.allows == Usage::Write && span.gpu.is_none();
        let access = match span.allows {
            Usage::Read => IBV_ACCESS_REMOTE_READ,
            Usage::Write => IBV_ACCESS_REMOTE_READ | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
        } | if allows_atomics { IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
        // SAFETY: a region's span stays valid until its registrations are dropped.
        let pin = || unsafe {
            match span.gpu {
                None => MemoryRegion::new(&self.device, span.start, span.len, access),
                Some(_) => MemoryRegion::on_gpu(&self.device, span, access),
            }
        };
        let region = match pin()
            .or_else(|cause| if span.gpu.is_none() && self.empty_cache() { pin() } else { Err(cause) })
        {
            Ok(region) => region,
            // Constants and the pages of most files cannot be pinned for writing, nor can a GPU's without
            // help from its driver. Frames reach them.
            Err(cause)
                if span.gpu.is_some()
                    || matches!(cause.raw_os_error(), Some(libc::EFAULT | libc::EOPNOTSUPP)) =>
            {
                emit!(Debug, "{} cannot reach {span:?}: {cause}", self.device.name);
                return Ok(None);
            }
            Err(cause) => return Err(self.device.refusal("register memory", span.len, cause)),
        };
        let start = (span.start.expose_provenance() as u64).into();
        let key = Key { start, rkey: region.rkey.into(), allows_atomics: allows_atomics.into() };
        Ok(Some(Box::new(Pinned { pins: self.clone(), region, span, key })))
    }

    /// Returns whether there was anything in it.
    fn empty_cache(&self) -> bool {
        self.cache.as_ref().is_some_and(|cache| lock(cache).clear())
    }

    fn lasting_key(&self, start: *mut u8, len: usize) -> Option<LocalKey> {
        let (end, lkey) = *lock(&self.lasting).range(..=start.addr()).next_back()?.1;
        (start.addr() + len <= end).then_some(LocalKey { lkey, cached: None })
    }

    /// For a buffer on a GPU. No cache could tell when that is freed, so one outside a region is registered for this
    /// access alone. `None` if it is better staged.
    pub fn gpu_key(&self, buffer: Span) -> Option<LocalKey> {
        self.lasting_key(buffer.start, buffer.len).or_else(|| {
            let buffer = Some(buffer)
                .filter(|buffer| buffer.len >= WORTH_REGISTERING && REACHED.contains(&buffer.kind))?;
            // SAFETY: no peer can name the pages, and the access that holds the key keeps its buffer valid.
            let region =
                unsafe { MemoryRegion::on_gpu(&self.device, buffer, IBV_ACCESS_LOCAL_WRITE) }.ok()?;
            Some(LocalKey { lkey: region.lkey, cached: Some(Arc::new(region)) })
        })
    }

    /// `None` if the buffer is better copied.
    pub fn local_key(&self, start: *mut u8, len: usize) -> Option<LocalKey> {
        let range = start.expose_provenance()..start.addr() + len;
        if let Some(key) = self.lasting_key(start, len) {
            return Some(key);
        }
        let cached = lock(self.cache.as_ref()?).find(range, |pages| {
            let start = std::ptr::with_exposed_provenance_mut(pages.start);
            // SAFETY: no peer can name the pages, and requests use only the buffers that they were given.
            unsafe { MemoryRegion::new(&self.device, start, pages.len(), IBV_ACCESS_LOCAL_WRITE) }.ok()
        })?;
        Some(LocalKey { lkey: cached.lkey, cached: Some(cached) })
    }
}

struct Pinned {
    pins: Arc<Pins>,
    region: MemoryRegion,
    span: Span,
    key: Key,
}

impl Registration for Pinned {
    fn key(&self) -> &[u8] {
        self.key.as_bytes()
    }

    fn serve_local_buffers(&self) {
        let start = self.span.start.addr();
        lock(&self.pins.lasting).insert(start, (start + self.span.len, self.region.lkey));
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let (mut lasting, start) = (lock(&self.pins.lasting), self.span.start.addr());
        if lasting.get(&start).is_some_and(|&(_, lkey)| lkey == self.region.lkey) {
            lasting.remove(&start);
        }
    }
}
