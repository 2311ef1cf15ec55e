//! The socket options that the `UCX_TCP_*` variables set.

use std::os::fd::OwnedFd;

use rustix::net::sockopt;

use crate::config::Config;
use crate::transport::liveness::{Liveness, set_option};

/// More in flight gains nothing on loopback, and pushes the kernel's copies out of the cache.
const LOOPBACK_SEND_BUFFER: usize = 1 << 20;

/// A call that nothing answers is given up after about 15 s, where the kernel would take two minutes.
const CALL_RETRIES: libc::c_int = 3;

#[derive(Clone, Copy)]
pub struct Options {
    pub liveness: Liveness,
    send_buffer: Option<usize>,
    receive_buffer: Option<usize>,
}

impl Options {
    pub fn new(config: &Config) -> Self {
        Self {
            liveness: Liveness::new(config),
            send_buffer: config.tcp_send_buffer.bytes(),
            receive_buffer: config.tcp_receive_buffer.bytes(),
        }
    }

    pub fn apply(&self, socket: &OwnedFd, is_loopback: bool) -> rustix::io::Result<()> {
        if is_loopback {
            // Loopback has no congestion, and an algorithm that paces, such as BBR, only slows it down.
            _ = sockopt::set_tcp_congestion(socket, "reno");
        } else {
            set_option(socket, libc::TCP_SYNCNT, CALL_RETRIES);
        }
        sockopt::set_tcp_nodelay(socket, true)?;
        self.liveness.apply(socket)?;
        self.send_buffer
            .or(is_loopback.then_some(LOOPBACK_SEND_BUFFER))
            .map_or(Ok(()), |bytes| sockopt::set_socket_send_buffer_size(socket, bytes))?;
        self.receive_buffer.map_or(Ok(()), |bytes| sockopt::set_socket_recv_buffer_size(socket, bytes))
    }
}
