//! The `UCX_*` variables.

mod protocols;
mod size;
pub mod table;
mod time;
mod transports;
mod values;

#[allow(unused_imports)]
pub use protocols::Scheme;
pub use size::Threshold;
pub use values::NameList;

use crate::error::{Error, Result};
use protocols::{ProtocolInfo, RendezvousThreshold, SchemeChoice};
use size::{BufferSize, Size};
use table::Table;
use time::{KeepAliveTime, Time};
use transports::Transports;
use values::{Count, Flag, LogLevel};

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
        /// The transports to use: all, a list of self, shm, cma and tcp, or ^ and a list to leave out.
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
    }
}

impl Config {
    /// The defaults, overridden by the environment. A variable that is empty counts as not set.
    pub fn from_env() -> Result<Self> {
        Self::from_environment()
    }

    /// Sets one variable, by its name in the environment.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        if !self.assign(name, value)? {
            return Err(Error::Config(format!("there is no variable {name}; print a Config to list them")));
        }
        self.print_protocols.follow(self.log_level);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Config> {
        let mut config = Config::default();
        config.set(name, value).map(|()| config)
    }

    #[test]
    fn transport_lists_select_what_ucx_would() {
        for (list, expected) in [
            ("all", [true, true, true]),
            ("tcp,self", [true, false, true]),
            (" SM , self ", [true, true, false]),
            ("posix", [false, true, false]),
            ("\\sysv,rc,cuda", [false, true, false]),
            ("^tcp", [true, true, false]),
            ("^posix", [true, true, true]),
            ("^posix,sysv", [true, false, true]),
            ("^shm,ud:aux", [true, false, true]),
        ] {
            let chosen = with("UCX_TLS", list).unwrap().transports;
            assert_eq!([chosen.same_worker(), chosen.shared_memory(), chosen.tcp()], expected, "{list}");
        }
    }

    #[test]
    fn sizes_are_powers_of_1024_in_any_spelling() {
        for text in ["8192", "8192b", "8k", "8K", "8KB", "8 kb"] {
            assert_eq!(with("UCX_AM_WINDOW", text).unwrap().message_window.0, 8192, "{text}");
        }
    }

    #[test]
    fn a_bad_value_names_the_variable_the_value_and_what_is_accepted() {
        for (name, value, accepted) in [
            ("UCX_TLS", "tpc", "self, shm, cma and tcp"),
            ("UCX_TLS", "rc", "self, shm and tcp"),
            ("UCX_TLS", "tcp,^self", "one ^"),
            ("UCX_NET_DEVICES", ",", "names separated by commas"),
            ("UCX_LOG_LEVEL", "loud", "warn"),
            ("UCX_AM_WINDOW", "8q", "from 1K to 1G"),
            ("UCX_AM_WINDOW", "99999999999T", "from 1K to 1G"),
            ("UCX_MAX_RNDV_RAILS", "5", "from 1 to 4"),
        ] {
            let message = with(name, value).unwrap_err().to_string();
            assert!([name, value, accepted].iter().all(|part| message.contains(part)), "{message}");
        }
    }

    #[test]
    fn what_is_printed_reads_back() {
        let mut config = with("UCX_TLS", "^shm").unwrap();
        config.set("UCX_AM_WINDOW", "1500").unwrap();
        let (printed, mut copy) = (config.to_string(), Config::default());
        for (name, value) in printed.lines().filter(|l| !l.starts_with('#')).filter_map(|l| l.split_once('='))
        {
            copy.set(name, value).unwrap();
        }
        assert_eq!(copy.to_string(), printed);
        assert!(printed.contains("UCX_TLS=^shm\n") && printed.contains("# Default: 256K\n"), "{printed}");
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_a_value_or_a_config_error(text in "\\PC{0,12}") {
            for name in ["UCX_TLS", "UCX_NET_DEVICES", "UCX_AM_WINDOW", "UCX_LOG_LEVEL"] {
                assert!(matches!(with(name, &text), Ok(_) | Err(Error::Config(_))));
            }
        }
    }
}
