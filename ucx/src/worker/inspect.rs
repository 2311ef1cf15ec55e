//! What `ucx_info` shows of a context.

use super::context::Context;
use crate::error::Result;
use crate::gpu::{Driver, MemoryKind, Vendor};
pub use crate::memory::Layout;
use crate::protocol::choice::{self, GPU_BUS, GPU_CALL, GPU_DIRECT, Path};
pub use crate::protocol::choice::{Case, Family};
pub use crate::transport::{Attributes, Cost, Medium};

/// The context's transports, one for each device.
pub fn transports(context: &Context) -> Vec<Attributes> {
    context.registrar().transports.iter().map(|transport| transport.attributes()).collect()
}

/// How many times the context locks each region in memory.
pub fn pinning_devices(context: &Context) -> usize {
    transports(context)
        .iter()
        .filter(|found| found.medium == Medium::Network && found.registration > 0.0)
        .count()
}

/// A transport that a GPU's driver provides.
pub struct GpuTransport {
    /// Its name in `UCX_TLS`.
    pub name: &'static str,
    /// The memory that it copies.
    pub kinds: &'static [MemoryKind],
    /// Of a copy.
    pub cost: Cost,
    /// The model of each device, or why there is none.
    pub devices: Result<Vec<String>>,
}

/// Those whose names are `chosen`. This loads their drivers.
pub fn gpu_transports(chosen: impl Fn(&str) -> bool) -> Vec<GpuTransport> {
    use MemoryKind::{Cuda, CudaManaged, Rocm};
    let all: [(_, _, &[_], _); 3] = [
        ("cuda_copy", Vendor::Cuda, &[Cuda, CudaManaged], GPU_BUS),
        ("cuda_ipc", Vendor::Cuda, &[Cuda], GPU_DIRECT),
        ("rocm_copy", Vendor::Rocm, &[Rocm], GPU_BUS),
    ];
    let describe = |(name, vendor, kinds, per_byte)| GpuTransport {
        name,
        kinds,
        cost: Cost { overhead: GPU_CALL, latency: 0.0, per_byte },
        devices: Driver::load(vendor)
            .and_then(|driver| (0..driver.count()).map(|at| driver.name(at)).collect()),
    };
    all.into_iter().filter(|(name, ..)| chosen(name)).map(describe).collect()
}

/// The kinds of GPU memory that the context allows and this host has devices for. This loads their drivers.
pub fn gpu_kinds(context: &Context) -> Vec<MemoryKind> {
    let copiers = gpu_transports(|name| name.ends_with("_copy") && context.config().transports.allows(name));
    copiers.iter().filter(|found| found.devices.is_ok()).flat_map(|found| found.kinds).copied().collect()
}

/// The lanes and protocols that an endpoint would have.
pub struct Preview<'a> {
    context: &'a Context,
    path: Path,
}

impl<'a> Preview<'a> {
    /// For a peer that has the same `transports` as this side, and is as far away as `distance`. `None` if none
    /// of them reaches it.
    pub fn new(context: &'a Context, transports: &[Attributes], distance: Medium) -> Option<Self> {
        let usable = |medium| medium == distance || (medium, distance) == (Medium::Host, Medium::Worker);
        Path::to_twin(transports, usable, context.config().max_rails.0)
            .map(|path| Self { context, path: path.with_gpus(context.config()) })
    }

    /// The first carries messages, and all of them long transfers.
    pub fn rails(&self) -> &[Attributes] {
        &self.path.rails
    }

    /// The transport by which the peer can read this process.
    pub fn attach(&self) -> Option<&Attributes> {
        self.path.attach.as_ref()
    }

    /// The transport by which a driver would copy straight from or to this kind of memory at the peer.
    pub fn direct(&self, kind: MemoryKind) -> Option<&'static str> {
        self.path.direct(kind)
    }

    /// How many of `len` bytes each rail would carry.
    pub fn shares(&self, len: usize) -> Vec<usize> {
        self.path.shares(len)
    }

    /// The table of protocols.
    pub fn table(&self, case: Case) -> String {
        choice::print_table(self.context.config(), &self.path, case)
    }

    /// The costs behind the table, for a message of `len` bytes.
    pub fn explain(&self, case: Case, len: usize) -> String {
        choice::explain(self.context.config(), &self.path, case, len)
    }
}

#[cfg(test)]
impl super::Endpoint {
    pub(crate) fn protocol_for(&self, case: Case, len: usize) -> choice::Protocol {
        self.worker().shared().engine.lock().protocol_for(self.peer(), case, len)
    }

    pub(crate) fn frame_limits(&self) -> [usize; 5] {
        self.worker().inspect(|engine| engine.frame_limits(self.peer()))
    }
}
