//! A listening socket, and the visitors that wait at it.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, sockopt};

use super::socket::Socket;
use super::{Carrier, Gate, Porch};
use crate::error::{Error, Result, describe};
use crate::logging::emit;
use crate::sys::fork::withhold;
use crate::sys::poller::Poller;
use crate::transport::liveness::Liveness;

/// With this many visitors waiting, new callers stay in the kernel's queue.
pub const MAX_WAITING: usize = 128;
const BACKLOG: i32 = 4096;

/// A client whose hello is complete. Dropping it tells the client that it was rejected.
pub struct Visitor {
    pub session: u64,
    pub client_id: Option<u64>,
    pub address: SocketAddr,
    /// Taken on admission.
    pub(super) connection: Option<Box<dyn Carrier>>,
}

impl Drop for Visitor {
    fn drop(&mut self) {
        if let Some(connection) = &mut self.connection {
            connection.reject();
        }
    }
}

pub struct Listener {
    pub socket: Socket,
    /// The same address, by another way than TCP.
    pub porch: Option<Box<dyn Porch>>,
    pub address: SocketAddr,
    pub waiting: VecDeque<Visitor>,
    /// Given up to turn a caller away when the process is out of descriptors.
    spare: Option<OwnedFd>,
    token: u64,
    watched: bool,
    /// Another socket took the port during `reset_queue`.
    lost: bool,
}

impl Listener {
    pub fn open(
        address: SocketAddr,
        gate: Option<&dyn Gate>,
        poller: &Poller,
        token: u64,
        liveness: Liveness,
    ) -> Result<Self> {
        let open = || -> std::io::Result<Self> {
            let socket = Socket::new(address)?;
            liveness.apply_to_quiet(&socket)?;
            sockopt::set_socket_reuseaddr(&socket, true)?;
            net::bind(&socket, &address)?;
            net::listen(&socket, BACKLOG)?;
            let address = net::getsockname(&socket)?.try_into()?;
            let spare = Some(socket.as_fd().try_clone_to_owned().map(withhold)?);
            poller.add(&socket, token)?;
            let porch = gate.and_then(|gate| gate.listen(address));
            porch.iter().try_for_each(|porch| poller.add(porch.as_fd(), token))?;
            Ok(Self {
                porch,
                socket,
                address,
                waiting: VecDeque::new(),
                spare,
                token,
                watched: true,
                lost: false,
            })
        };
        open().map_err(|cause| {
            let remedy = match Errno::from_io_error(&cause) {
                Some(Errno::ADDRINUSE) => {
                    "; stop what listens there, or choose another port (0 picks a free one)"
                }
                Some(Errno::ADDRNOTAVAIL) => "; choose an address of this host",
                Some(Errno::ACCESS) => "; choose a port from 1024 up",
                _ => "",
            };
            Error::System(format!("cannot listen on {address}: {}{remedy}", describe(cause)))
        })
    }

    pub fn has_room(&self) -> bool {
        self.waiting.len() < MAX_WAITING && !self.lost
    }

    /// A full listener has to leave the poller, which it would keep readable.
    pub fn watch_if_room(&mut self, poller: &Poller) {
        if !self.has_room() {
            self.unwatch(poller);
        } else if !self.watched {
            // After a failure, the next look for a visitor tries again.
            self.watched = poller.add(&self.socket, self.token).is_ok();
            // Without its porch, clients fall back on TCP.
            self.porch.take_if(|porch| self.watched && poller.add(porch.as_fd(), self.token).is_err());
        }
    }

    pub fn unwatch(&mut self, poller: &Poller) {
        if std::mem::take(&mut self.watched) {
            poller.remove(&self.socket);
            self.porch.iter().for_each(|porch| poller.remove(porch.as_fd()));
        }
    }

    /// A caller left in the queue for want of a descriptor would wait for ever, and keep the poller busy.
    pub fn turn_away(&mut self, cause: Errno, poller: &Poller) {
        emit!(Error, "turned a caller away from {}: {}", self.address, describe(cause));
        self.spare = None;
        if let Err(Errno::MFILE | Errno::NFILE) = self.socket.accept() {
            self.reset_queue(poller);
        }
        self.spare = self.socket.as_fd().try_clone_to_owned().map(withhold).ok();
    }

    /// The last resort, for when another thread has taken the spare's place.
    fn reset_queue(&mut self, poller: &Poller) {
        self.socket.shut_down();
        // That released the port only if the kernel had picked it. Otherwise this fails, harmlessly.
        let _ = net::bind(&self.socket, &self.address);
        if let Err(cause) = net::listen(&self.socket, BACKLOG) {
            emit!(Error, "cannot listen on {} any more: {}", self.address, describe(cause));
            self.unwatch(poller);
            self.lost = true;
        }
    }
}

impl Drop for Listener {
    /// Callers in the kernel's queue get the same answer as those that were accepted.
    fn drop(&mut self) {
        if !self.socket.is_inherited() {
            (0..BACKLOG).map_while(|_| self.socket.accept().ok()).for_each(|mut caller| caller.reject());
        }
    }
}
