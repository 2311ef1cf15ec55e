//! How much memory segments may have. Shared memory reserves nothing when it is made, so without these
//! checks a segment that is too large would end in the kernel's killing a rank.

mod amount;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytesize::ByteSize;
use rustix::process::{Resource, geteuid, getrlimit};
use ucx::internal::{Flag, Value, inspect};

use ucx::internal::memory_limits::{Host, Limit, process_limit};

use crate::Rank;
use crate::bootstrap::{Bootstrap, gasnet, settings};
use crate::error::{Error, Result};
use amount::{HostLimit, SegmentLimit};

ucx::variable_table! {
    struct Settings {
        /// The memory for segments on each host, divided among its ranks. 0 is whatever the host allows.
        physmem_max: HostLimit = "GASNET_PHYSMEM_MAX", default "0";
        /// Check at start-up that so much is available.
        physmem_probe: Flag = "GASNET_PHYSMEM_PROBE", default "n";
        /// The largest segment that can be attached, for each process (/P) or for each host (/H).
        max_segsize: SegmentLimit = "GASNET_MAX_SEGSIZE", default "none";
    }
}

const GASNET_DEFAULT_SEGSIZE: &str = "0.85/H";

/// The locked memory that is left to the queues and buffers of each RDMA device.
const DEVICE_RESERVE: u64 = 16 << 20;

impl Settings {
    fn read() -> Result<Self> {
        let mut defaults = Self::default();
        if gasnet::is_client() {
            defaults.max_segsize = SegmentLimit::parse(GASNET_DEFAULT_SEGSIZE).expect("it is valid");
        }
        settings::read_over(&defaults)
    }
}

/// What a variable leaves to one rank.
struct Share {
    bytes: u64,
    /// For example "GASNET_PHYSMEM_MAX=1G".
    setting: String,
}

impl Share {
    fn new(setting: String, total: u64, ranks: usize) -> Result<Self> {
        let page = rustix::param::page_size() as u64;
        match total / ranks as u64 / page * page {
            0 => Err(Error::Setup(format!(
                "{setting} is too small for the {ranks} rank(s) on this host: expected at least {}",
                ByteSize(page * ranks as u64)
            ))),
            bytes => Ok(Self { bytes, setting }),
        }
    }

    fn check(&self, size: usize, taken: u64) -> Result<()> {
        if taken.saturating_add(size as u64) <= self.bytes {
            return Ok(());
        }
        let of_which = if taken == 0 { String::new() } else { format!(", of which {taken} are taken") };
        Err(Error::OutOfMemory(format!(
            "a segment of {size} bytes is too large: {} allows this rank {} bytes{of_which}",
            self.setting, self.bytes
        )))
    }
}

/// What memory is for, which decides the variables that bound it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The library's own needs, which only the host bounds.
    Library,
    /// Memory that one rank allocates by itself.
    Allocated,
    /// A segment that all ranks attach together.
    Attached,
}

#[derive(Default)]
struct Used {
    on_host: AtomicU64,
    /// By this rank's program, as opposed to the library.
    by_program: AtomicU64,
}

/// The memory that the ranks of this host may allocate as segments.
pub struct Budget {
    host: Limit,
    ranks_on_host: usize,
    /// For all of the program's segments together.
    physmem: Option<Share>,
    /// For each segment that it attaches.
    segsize: Option<Share>,
    /// The largest segment that the processes' own limits allow.
    mappable: u64,
    /// Segments are locked in memory, for RDMA.
    is_pinned: bool,
    used: Arc<Used>,
}

/// Goes back to the budget when it is dropped.
pub struct Charge {
    on_host: u64,
    by_program: u64,
    used: Arc<Used>,
}

fn probe(host: &Host, setting: &str, wanted: u64, ranks: usize) -> Result<()> {
    let for_all = |each: Limit| Limit { bytes: each.bytes.saturating_mul(ranks as u64), ..each };
    let possible = process_limit(ranks).map(for_all).into_iter().fold(host.available(), Limit::min);
    if wanted <= possible.bytes {
        return Ok(());
    }
    Err(Error::OutOfMemory(format!(
        "{setting} asks for {}, but GASNET_PHYSMEM_PROBE finds that only {}M is possible, which is what {}",
        ByteSize(wanted),
        possible.bytes >> 20,
        possible.source
    )))
}

/// Collective. The largest segment that the limits of all processes on this host allow. Each has used a
/// different amount of its address space, and each maps the segments of the others.
fn agree_on_mappable(launcher: &dyn Bootstrap, on_host: &[Rank]) -> Result<u64> {
    let own = process_limit(on_host.len()).map_or(u64::MAX, |limit| limit.bytes);
    let all = launcher.exchange(own.to_le_bytes().into())?;
    let theirs = on_host.iter().filter_map(|&rank| all.of(rank).first_chunk().copied());
    Ok(theirs.map(u64::from_le_bytes).fold(own, u64::min))
}

impl Budget {
    /// Collective.
    pub fn new(launcher: &dyn Bootstrap, on_host: &[Rank]) -> Result<Self> {
        let ranks_on_host = on_host.len();
        let (Settings { physmem_max, physmem_probe, max_segsize }, host) =
            (Settings::read()?, Host::detect());
        let physmem = physmem_max.amount.map(|amount| {
            let (setting, total) =
                (format!("GASNET_PHYSMEM_MAX={physmem_max}"), amount.out_of(host.memory()));
            if physmem_probe.0 {
                probe(&host, &setting, total, ranks_on_host)?;
            }
            Share::new(setting, total, ranks_on_host)
        });
        let segsize = max_segsize.amount.map(|amount| {
            let (setting, bytes) =
                (format!("GASNET_MAX_SEGSIZE={max_segsize}"), amount.out_of(host.memory()));
            // A client that sets the variable to what it needs must get all of that.
            let whole_pages = bytes.saturating_add(rustix::param::page_size() as u64 - 1);
            match max_segsize.per_host {
                true => Share::new(setting, bytes, ranks_on_host),
                false => Share::new(setting, whole_pages, 1),
            }
        });
        // GASNet clients attach the largest segment on offer. Others find out when they ask for too much.
        let mappable = if gasnet::is_client() { agree_on_mappable(launcher, on_host)? } else { u64::MAX };
        Ok(Self {
            host: host.limit(),
            ranks_on_host,
            physmem: physmem.transpose()?,
            segsize: segsize.transpose()?,
            mappable,
            is_pinned: false,
            used: Arc::default(),
        })
    }

    /// Takes the context's RDMA devices into account, each of which locks every segment.
    pub fn pinned_by(mut self, context: &ucx::Context) -> Self {
        let devices = inspect::pinning_devices(context) as u64;
        let limit = getrlimit(Resource::Memlock).current.filter(|_| !geteuid().is_root());
        // Under a limit that leaves nothing, it is better that attaching fails, and says why.
        let lockable = limit.and_then(|limit| limit.checked_div(devices)?.checked_sub(DEVICE_RESERVE));
        let page = rustix::param::page_size() as u64;
        self.mappable = lockable
            .filter(|&bytes| bytes >= page)
            .map_or(self.mappable, |bytes| self.mappable.min(bytes / page * page));
        Self { is_pinned: devices > 0, ..self }
    }

    /// What the host is taken to need before the other ranks have named their sizes. Locking commits every page
    /// at once, so a total that is checked afterwards would come too late.
    pub fn presumed_on_host(&self, size: usize) -> u64 {
        (size as u64).saturating_mul(if self.is_pinned { self.ranks_on_host as u64 } else { 1 })
    }

    /// For memory that the program has already, which counts only if making it a segment locks it.
    pub fn charge_existing(&self, size: usize) -> Result<Option<Charge>> {
        self.is_pinned.then(|| self.charge(Purpose::Allocated, size, 0)).transpose()
    }

    /// The largest segment that every rank on this host could still attach at once.
    pub fn max_segment_size(&self) -> usize {
        let [on_host, by_program] =
            [&self.used.on_host, &self.used.by_program].map(|used| used.load(Ordering::Relaxed));
        let of_host = self.host.bytes.saturating_sub(on_host) / self.ranks_on_host as u64;
        let physmem = self.physmem.iter().map(|share| share.bytes.saturating_sub(by_program));
        let shares = physmem.chain(self.segsize.iter().map(|share| share.bytes));
        usize::try_from(shares.fold(of_host.min(self.mappable), u64::min)).unwrap_or(usize::MAX)
    }

    /// For a segment of `size` bytes here, and of `on_host` bytes on all ranks of this host together.
    pub fn charge(&self, purpose: Purpose, size: usize, on_host: u64) -> Result<Charge> {
        let by_program = if purpose == Purpose::Library { 0 } else { size as u64 };
        if let Some(share) = self.physmem.as_ref().filter(|_| purpose != Purpose::Library) {
            share.check(size, self.used.by_program.load(Ordering::Relaxed))?;
        }
        if let Some(share) = self.segsize.as_ref().filter(|_| purpose == Purpose::Attached) {
            share.check(size, 0)?;
        }
        let needed = on_host.saturating_add(self.used.on_host.load(Ordering::Relaxed));
        if needed > self.host.bytes {
            return Err(Error::OutOfMemory(format!(
                "a segment of {} is too large: the {} rank(s) on this host need {} or more, and {} {}",
                ByteSize(size as u64),
                self.ranks_on_host,
                ByteSize(needed),
                self.host.source,
                ByteSize(self.host.bytes),
            )));
        }
        self.used.on_host.fetch_add(on_host, Ordering::Relaxed);
        self.used.by_program.fetch_add(by_program, Ordering::Relaxed);
        Ok(Charge { on_host, by_program, used: self.used.clone() })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.on_host.fetch_sub(self.on_host, Ordering::Relaxed);
        self.used.by_program.fetch_sub(self.by_program, Ordering::Relaxed);
    }
}

/// Arbitrary bytes as the value of each variable.
#[cfg(any(test, fuzzing))]
pub fn fuzz(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let amounts = [
        HostLimit::parse(&text).map(|limit| limit.amount),
        SegmentLimit::parse(&text).map(|limit| limit.amount),
    ];
    assert!(
        amounts.into_iter().flatten().flatten().all(|amount| amount.out_of(u64::MAX) >= amount.out_of(1))
    );
}
