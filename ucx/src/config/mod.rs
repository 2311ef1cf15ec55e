//! The `UCX_*` variables, from the environment and from `ucx.conf`.

pub mod file;
mod filter;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod ignored;
pub mod location;
mod misspelling;
mod protocols;
mod rdma;
mod size;
mod sources;
pub mod table;
mod time;
mod transports;
mod values;

#[cfg(test)]
mod tests;

pub use ignored::contains as is_ignored_name;
pub use protocols::Scheme;
pub use rdma::Wish;
#[cfg(feature = "verbs")]
pub use rdma::{AtomicMode, EceChoice};
pub use size::{AnySize, Threshold};
pub use transports::{is_transport_name, transport_name_covers};
pub use values::{Count, Flag, NameList};

use crate::error::{Error, Result};
use misspelling::Misspellings;
use protocols::{ProtocolInfo, RendezvousThreshold, SchemeChoice};
use rdma::AutoCount;
use size::{BufferSize, Size};
use sources::Sources;
use table::Table;
use time::{KeepAliveTime, Time};
use transports::Transports;
use values::LogLevel;

/// The most devices that one transfer is split over.
pub const MAX_RAILS: usize = 4;

/// The credit that every receiver grants before it has said anything.
pub const MIN_WINDOW: usize = 1 << 10;

/// The most that Linux takes for `TCP_KEEPCNT`.
const MAX_PROBES: usize = 127;

crate::declare_table! {
    /// The settings of a [`Context`](crate::Context). Printing it lists every variable with its
    /// documentation and its value.
    pub struct Config {
        /// The least severe messages to print: fatal, error, warn, info, debug or trace.
        log_level: LogLevel = "UCX_LOG_LEVEL", default "warn";
        /// Warn of a name that neither Culvert nor UCX knows, in the environment or in ucx.conf.
        misspellings: Misspellings = "UCX_WARN_UNUSED_ENV_VARS", default "y";
        /// The transports to use: all, a list of self, shm, cma, tcp, rc, ud, cuda and rocm, or ^ and a list
        /// to leave out.
        transports: Transports = "UCX_TLS", default "all";
        /// The network devices that reach other hosts: all, a list, or ^ and a list to leave out.
        /// Peers on this host that use TCP always go over loopback.
        net_devices: NameList = "UCX_NET_DEVICES", default "all";
        /// Every peer is on this host, so listen on no network device but loopback.
        single_host: Flag = "UCX_SINGLE_HOST", default "n";
        /// The most devices that one rendezvous, or one large put or get, is split over.
        max_rails: Count<1, MAX_RAILS> = "UCX_MAX_RNDV_RAILS" | "UCX_MAX_RNDV_LANES", default "2";
        /// How many bytes of active messages a peer may send ahead of their handlers.
        /// Requests and replies each have this much.
        message_window: Size<MIN_WINDOW, { 1 << 30 }> = "UCX_AM_WINDOW", default "256K";
        /// How many bytes of tagged messages, and again of stream data, a peer may send ahead.
        eager_window: Size<MIN_WINDOW, { 1 << 30 }> = "UCX_EAGER_WINDOW", default "1M";
        /// The memory for tagged messages that no receive has matched. Beyond it, senders are held back.
        unexpected_limit: Size<{ 4 << 10 }, { usize::MAX }> = "UCX_UNEXPECTED_LIMIT", default "256M";
        /// How long a receive may be waited for while that limit holds a sender back, before it fails.
        unexpected_timeout: Time = "UCX_UNEXPECTED_TIMEOUT", default "5s";
        /// The size from which a buffered copy replaces a short send.
        copy_threshold: Threshold = "UCX_BCOPY_THRESH", default "auto";
        /// The size from which a send goes straight from the program's buffer.
        zero_copy_threshold: Threshold = "UCX_ZCOPY_THRESH", default "auto";
        /// The size from which data waits for its receiver. With intra:X,inter:Y, peers on this host
        /// get X and the others Y.
        rendezvous_threshold: RendezvousThreshold = "UCX_RNDV_THRESH", default "auto";
        /// How a rendezvous moves its data: the receiver reads it (get_zcopy, rkey_ptr), the sender
        /// writes it (put_zcopy), or it is copied in pieces (am, get_ppln, put_ppln).
        rendezvous_scheme: SchemeChoice = "UCX_RNDV_SCHEME", default "auto";
        /// Take the kind of a pointer that lies in a region from that region, and spare the driver the question.
        memory_kind_cache: Wish = "UCX_MEMTYPE_CACHE", default "try";
        /// Keep a neighbour's GPU memory mapped after a transfer. Memory that it frees is then given back late.
        cuda_ipc_cache: Flag = "UCX_CUDA_IPC_CACHE", default "y";
        /// Print which protocol serves which sizes. With auto, they are printed from log level debug on.
        print_protocols: ProtocolInfo = "UCX_PROTO_INFO", default "auto";
        /// How long a TCP connection is silent before its peer is probed. With inf, it never is.
        tcp_keep_idle: KeepAliveTime = "UCX_TCP_KEEPIDLE", default "10s";
        /// The time from one such probe to the next. With inf, none is sent.
        tcp_keep_interval: KeepAliveTime = "UCX_TCP_KEEPINTVL", default "5s";
        /// How many probes go unanswered before the peer counts as lost.
        tcp_keep_count: Count<1, MAX_PROBES> = "UCX_TCP_KEEPCNT", default "6";
        /// The size of each TCP socket's send buffer. With auto, the kernel adjusts it.
        tcp_send_buffer: BufferSize = "UCX_TCP_SNDBUF", default "auto";
        /// The size of each TCP socket's receive buffer. With auto, the kernel adjusts it.
        tcp_receive_buffer: BufferSize = "UCX_TCP_RCVBUF", default "auto";
        /// How many endpoints a worker is expected to have. With auto, a job's number of ranks.
        expected_endpoints: AutoCount<{ 1 << 30 }> = "UCX_NUM_EPS", default "auto";
        /// How long an RDMA link is idle before its peer is probed. With inf, it never is.
        keep_alive: Time = "UCX_KEEPALIVE_INTERVAL", default "10s";
        /// Who applies atomics that come by RDMA: the cpu, or the device if it can. With guess, the device
        /// does only if it is atomic with the CPU too.
        atomic_mode: rdma::AtomicMode = "UCX_ATOMIC_MODE", default "guess";
        /// How a client reaches a listener. If rdmacm comes before tcp, it is tried first where there is RDMA.
        introductions: NameList = "UCX_SOCKADDR_TLS_PRIORITY", default "rdmacm,tcp";
        /// The GID of an RDMA port. With auto, RoCE v2 comes before v1, and IPv4 before IPv6.
        ib_gid_index: AutoCount<255> = "UCX_IB_GID_INDEX", default "auto";
        /// The service level of RDMA traffic.
        ib_service_level: Count<0, 15> = "UCX_IB_SL", default "0";
        /// The traffic class of RDMA packets that have a global header. For RoCE it is four times the DSCP.
        ib_traffic_class: Count<0, 255> = "UCX_IB_TRAFFIC_CLASS", default "0";
        /// Adaptive routing. Verbs cannot tell whether a fabric has it, so yes is an error.
        ib_adaptive_routing: rdma::Wish = "UCX_IB_AR_ENABLE", default "auto";
        /// The options of enhanced connection establishment to offer. With auto or inf, all that the device
        /// has; with 0, none.
        rc_ece: rdma::EceChoice = "UCX_RC_ECE", default "auto";
        /// With more expected endpoints than this, ud is preferred to rc.
        rc_max_endpoints: Count<0, { 1 << 30 }> = "UCX_RC_MAX_NUM_EPS", default "256";
        /// How long an adapter waits for an acknowledgement before it sends again.
        rc_timeout: Time = "UCX_RC_TIMEOUT", default "1s";
        /// How often it does so before the peer counts as lost. With 7, Soft-RoCE goes on for UCX_UD_TIMEOUT more.
        rc_retries: Count<0, 7> = "UCX_RC_RETRY_COUNT", default "6";
        /// The receive buffers of 8K that all reliable connections of a worker on a port share.
        rc_receives: Count<16, { 1 << 20 }> = "UCX_RC_RX_QUEUE_LEN", default "512";
        /// The same for sends, puts, gets and atomics under way. One connection may take half.
        rc_sends: Count<8, { 1 << 20 }> = "UCX_RC_TX_QUEUE_LEN", default "256";
        /// The most frames that one peer may have under way to those receive buffers.
        rc_window: Count<4, { 1 << 20 }> = "UCX_RC_FC_WND_SIZE", default "128";
        /// The receive buffers for datagrams, for each worker and port.
        ud_receives: Count<16, { 1 << 20 }> = "UCX_UD_RX_QUEUE_LEN", default "1024";
        /// How long datagrams go unanswered before the peer counts as lost. A stopped peer answers none.
        ud_timeout: Time = "UCX_UD_TIMEOUT", default "30s";
        /// Keep the buffers of long puts and gets registered, where the kernel reports their unmapping.
        cache_enabled: rdma::Wish = "UCX_RCACHE_ENABLE", default "try";
        /// The most memory that stays registered so, for each device.
        cache_size: AnySize = "UCX_RCACHE_MAX_SIZE", default "1G";
        /// The most buffers that do.
        cache_regions: Count<0, 1024> = "UCX_RCACHE_MAX_REGIONS", default "256";
    }
}

impl Config {
    /// The defaults, overridden in turn by `etc/ucx/ucx.conf` in the installation's prefix, by `ucx.conf` in
    /// `UCX_CONFIG_DIR`, and by the environment. A variable that is empty counts as not set.
    pub fn from_env() -> Result<Self> {
        Self::default().with_env()
    }

    /// Like [`from_env`](Self::from_env), for a program with defaults of its own.
    pub fn with_env(self) -> Result<Self> {
        self.with(&Sources::read()?)
    }

    /// Like [`with_env`](Self::with_env), with one more file if it exists, and with variables `PREFIX_UCX_*`.
    #[doc(hidden)]
    pub fn with_more_sources(self, file: Option<&std::path::Path>, prefix: Option<&str>) -> Result<Self> {
        self.with(&Sources::read_with(file, prefix)?)
    }

    fn with(mut self, sources: &Sources) -> Result<Self> {
        for setting in Self::NAMES.iter().filter_map(|names| sources.find(names)) {
            self.set(&setting.name, &setting.text).map_err(|error| Error::Config(setting.locate(error)))?;
        }
        self.misspellings.look_in(sources, &Self::NAMES.concat());
        Ok(self)
    }

    /// Settles what `UCX_NUM_EPS=auto` means.
    #[doc(hidden)]
    pub fn expect_endpoints(&mut self, count: usize) {
        self.expected_endpoints.0.get_or_insert(count);
    }

    /// Sets one variable, by its name in the environment.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        if !self.assign(name, value)? {
            return Err(Error::Config(misspelling::describe(name, &Self::NAMES.concat())));
        }
        self.print_protocols.follow(self.log_level);
        Ok(())
    }
}

/// The warnings about misspelt names that this process has not had yet. The caller prints them, because
/// there is no log until a configuration has set its level.
pub fn take_warnings(config: &Config) -> Vec<String> {
    if config.log_level.1 >= log::Level::Warn { config.misspellings.take() } else { Vec::new() }
}
