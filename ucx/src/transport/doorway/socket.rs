//! A TCP socket that never waits, and a connection that carries whole messages over one.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType, sockopt};

use super::{Carrier, message};
use crate::error::{Error, Result, describe};
use crate::sys::fork::{Birthplace, withhold};
use crate::sys::standard_streams;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// Dropping it tells the other end, except in a forked child.
pub struct Socket {
    descriptor: OwnedFd,
    birthplace: Birthplace,
}

impl Socket {
    /// Accepted sockets inherit the options from the listener.
    pub fn new(address: SocketAddr) -> rustix::io::Result<Self> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        standard_streams::reserve();
        let descriptor = net::socket_with(family, SocketType::STREAM, FLAGS, None)?;
        sockopt::set_tcp_nodelay(&descriptor, true)?;
        Ok(Self::own(descriptor))
    }

    fn own(descriptor: OwnedFd) -> Self {
        Self { descriptor: withhold(descriptor), birthplace: Birthplace::here() }
    }

    pub fn accept(&self) -> rustix::io::Result<Connection> {
        standard_streams::reserve();
        let (descriptor, peer) = net::acceptfrom_with(self, FLAGS)?;
        let peer = peer.ok_or(Errno::CONNABORTED)?.try_into()?;
        Ok(Connection::new(Self::own(descriptor), peer))
    }

    pub fn is_inherited(&self) -> bool {
        !self.birthplace.is_here()
    }

    /// Closing would not tell the other end while a forked child has a copy.
    pub fn shut_down(&self) {
        // Fails only if it is not connected.
        let _ = net::shutdown(self, Shutdown::Both);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if !self.is_inherited() {
            self.shut_down();
        }
    }
}

/// Every failure comes out of `receive`, after whatever the other end had said before it.
pub struct Connection {
    pub socket: Socket,
    pub peer: SocketAddr,
    received: Vec<u8>,
    unsent: Vec<u8>,
    failure: Option<Errno>,
}

impl Connection {
    fn new(socket: Socket, peer: SocketAddr) -> Self {
        Self { socket, peer, received: Vec::new(), unsent: Vec::new(), failure: None }
    }

    pub fn dial(socket: Socket, server: SocketAddr) -> Self {
        // A socket that failed to connect polls as hung up, so `receive` will be called.
        let failure = net::connect(&socket, &server).err().filter(|&cause| cause != Errno::INPROGRESS);
        Self { failure, ..Self::new(socket, server) }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Carrier for Connection {
    fn peer(&self) -> SocketAddr {
        self.peer
    }

    fn send(&mut self, message: Vec<u8>) {
        self.unsent = message;
        self.flush();
    }

    fn flush(&mut self) {
        if self.has_unsent() {
            match net::send(&self.socket, &self.unsent, SendFlags::NOSIGNAL) {
                Ok(len) => self.unsent = self.unsent.split_off(len),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(cause) => {
                    self.failure = Some(cause);
                    self.socket.shut_down();
                }
            }
        }
    }

    fn has_unsent(&self) -> bool {
        !self.unsent.is_empty() && self.failure.is_none()
    }

    /// A new socket always has room for this.
    fn reject(&mut self) {
        if !self.socket.is_inherited() {
            self.send(message::rejection());
        }
    }

    fn receive(&mut self, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut bytes = [0; 4096];
        loop {
            let wanted = message::missing(&self.received, limit)?.min(bytes.len());
            if wanted == 0 {
                return Ok(Some(std::mem::take(&mut self.received)));
            }
            match net::recv(&self.socket, &mut bytes[..wanted], RecvFlags::empty()) {
                Ok((0, _)) => return Err(explain(self.failure.unwrap_or(Errno::PIPE))),
                Ok((len, _)) => self.received.extend_from_slice(&bytes[..len]),
                Err(Errno::AGAIN | Errno::INTR) if self.failure.is_none() => return Ok(None),
                Err(cause) => return Err(explain(self.failure.unwrap_or(cause))),
            }
        }
    }
}

fn explain(cause: Errno) -> Error {
    let remedy = match cause {
        Errno::PIPE | Errno::CONNRESET => return Error::PeerFailed("it hung up".into()),
        Errno::CONNREFUSED => "; start the server first, and check the address and the port",
        Errno::TIMEDOUT | Errno::HOSTUNREACH | Errno::NETUNREACH => {
            "; check that its host is up, and the route and firewalls on the way"
        }
        _ => "",
    };
    Error::System(describe(cause) + remedy)
}
