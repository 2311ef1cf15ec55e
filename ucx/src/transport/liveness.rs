//! Noticing that the host at the other end of a TCP connection is cut off.
//!
//! Only that host's kernel is asked, so a process that is slow or stopped never counts as dead. Keep-alive covers
//! an idle connection. With data under way the kernel would go on for a quarter of an hour, and
//! `TCP_USER_TIMEOUT` would also end a connection whose reader is stopped. So such sockets are looked at.

use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use rustix::net::sockopt;

use crate::config::Config;

/// Linux has it from 6.15.
const TCP_RTO_MAX_MS: libc::c_int = 44;
/// What was sent more recently than this may yet be answered.
const ROUND_TRIP_MILLIS: u32 = 100;

pub const CUT_OFF: &str =
    "its host has stopped answering; check the network, or allow more time with UCX_TCP_KEEPCNT";

/// What the `UCX_TCP_KEEP*` variables ask for.
#[derive(Clone, Copy)]
pub struct Liveness {
    /// The quiet time before the first probe, and the time between probes.
    keep_alive: Option<(Duration, Duration)>,
    probes: u32,
}

impl Liveness {
    /// Reads the variables.
    pub fn new(config: &Config) -> Self {
        Self {
            keep_alive: config.tcp_keep_idle.0.zip(config.tcp_keep_interval.0),
            probes: config.tcp_keep_count.0 as u32,
        }
    }

    /// How long a host may be silent.
    pub fn limit(self) -> Option<Duration> {
        self.keep_alive.map(|(idle, interval)| idle + interval * self.probes)
    }

    /// How often to ask [`is_cut_off`](Self::is_cut_off).
    pub fn period(self) -> Option<Duration> {
        self.limit().map(|limit| (limit / 8).max(Duration::from_secs(1)))
    }

    pub(crate) fn apply(self, socket: impl AsFd) -> rustix::io::Result<()> {
        let Some(((idle, interval), period)) = self.keep_alive.zip(self.period()) else { return Ok(()) };
        // Otherwise a reader that has long been stopped is probed only every two minutes. The kernel gives up by
        // itself after eleven of these at the least, which is beyond the limit.
        set_option(&socket, TCP_RTO_MAX_MS, period.as_millis().min(120_000) as libc::c_int);
        sockopt::set_socket_keepalive(&socket, true)?;
        sockopt::set_tcp_keepidle(&socket, idle)?;
        sockopt::set_tcp_keepintvl(&socket, interval)?;
        sockopt::set_tcp_keepcnt(&socket, self.probes)
    }

    /// For a socket that carries too little to fill its reader's window, and so need not be looked at.
    pub(crate) fn apply_to_quiet(self, socket: impl AsFd) -> rustix::io::Result<()> {
        let millis = self.limit().map_or(0, |limit| limit.as_millis().min(i32::MAX as u128));
        self.apply(&socket).and_then(|()| sockopt::set_tcp_user_timeout(&socket, millis as u32))
    }

    /// Whether the other host has been silent for the limit, although it was asked. False for other kinds of socket.
    pub fn is_cut_off(self, socket: impl AsFd) -> bool {
        let info = tcp_info(socket);
        let silence = info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv);
        let is_unanswered = info.tcpi_probes >= 2
            || (info.tcpi_retransmits >= 2
                && (ROUND_TRIP_MILLIS..silence).contains(&info.tcpi_last_data_sent));
        is_unanswered && self.limit().is_some_and(|limit| Duration::from_millis(silence.into()) >= limit)
    }
}

/// All zeros for other kinds of descriptor.
pub(super) fn tcp_info(socket: impl AsFd) -> libc::tcp_info {
    let mut len = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: all zeros is a valid `tcp_info`, and stays if the call fails. It fills in at most `len` bytes.
    unsafe {
        let (mut info, socket) = (std::mem::zeroed::<libc::tcp_info>(), socket.as_fd().as_raw_fd());
        libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut len);
        info
    }
}

/// For a TCP option that rustix lacks. If it is refused, the kernel's default holds.
pub fn set_option(socket: impl AsFd, option: libc::c_int, value: libc::c_int) {
    let (socket, len) = (socket.as_fd().as_raw_fd(), size_of::<libc::c_int>() as libc::socklen_t);
    // SAFETY: `value` has `len` bytes.
    unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, option, (&raw const value).cast(), len) };
}
