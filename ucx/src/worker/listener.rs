//! Connections between a client and a server that is known by a socket address.

use std::fmt;
use std::net::SocketAddr;

use super::endpoint::Endpoint;
use super::handle::Worker;
use crate::error::Result;
use crate::transport::Effort;
use crate::transport::doorway::{Dialler, ListenerId, Visitor};

impl Worker {
    /// Listens for clients on an IPv4 or IPv6 address. With port 0 the system picks one.
    ///
    /// ```
    /// # let mut config = ucx::Config::default();
    /// # config.set("UCX_NET_DEVICES", "lo")?;
    /// # let context = ucx::Context::new(config)?;
    /// # let (server, client) = (context.worker()?, context.worker()?);
    /// let listener = server.listen("127.0.0.1:0".parse()?)?;
    /// let to_server = client.dial(listener.address())?;
    /// let to_client = listener.next_client().accept(&server)?;
    ///
    /// to_server.send_stream("hello").wait()?;
    /// let mut greeting = [0; 5];
    /// to_client.receive_stream_exact(&mut greeting).wait()?;
    /// assert_eq!(&greeting, b"hello");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn listen(&self, address: SocketAddr) -> Result<Listener> {
        let (id, address) = self.shared().engine.lock().doorway().listen(address)?;
        Ok(Listener { worker: self.clone(), id, address })
    }

    /// Makes an endpoint to the worker that the [`Listener`] at this address chooses. It does not wait:
    /// operations are queued until the server has accepted, and fail if it cannot be reached or rejects.
    pub fn dial(&self, server: SocketAddr) -> Result<Endpoint> {
        self.dial_as(Dialler::default(), server)
    }

    /// Like [`dial`](Self::dial), for a client that has more to say about itself.
    #[doc(hidden)]
    pub fn dial_as(&self, dialler: Dialler, server: SocketAddr) -> Result<Endpoint> {
        let peer = self.shared().engine.lock().dial(server, dialler)?;
        Ok(Endpoint::new(self.clone(), peer))
    }
}

/// Takes calls from [`Worker::dial`]. Dropping it rejects the clients that still wait.
///
/// The socket only introduces the two workers. Their traffic takes the best transports that they share.
pub struct Listener {
    worker: Worker,
    id: ListenerId,
    address: SocketAddr,
}

impl Listener {
    /// The address that it listens on, with its port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Makes progress once, and returns the client that has waited longest, if any.
    pub fn try_next_client(&self) -> Option<Client> {
        self.worker.poll_and_dispatch(Effort::Thorough);
        self.take_client()
    }

    /// Waits for a client, and runs handlers meanwhile.
    pub fn next_client(&self) -> Client {
        let mut client = None;
        self.worker.wait_until(|| {
            client = self.take_client();
            client.is_some()
        });
        client.expect("the wait had no limit")
    }

    /// The client that has waited longest, without making progress.
    #[doc(hidden)]
    pub fn take_client(&self) -> Option<Client> {
        self.worker.shared().engine.lock().doorway().take_visitor(self.id).map(Client)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let shared = self.worker.shared();
        shared.release(|engine| {
            // Those who are still in the kernel's queue would take this for a crash.
            shared.poll(engine, Effort::Thorough);
            engine.doorway().stop_listening(self.id);
        });
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Listener({})", self.address)
    }
}

/// A client that waits to be let in. Dropping it rejects it.
pub struct Client(Visitor);

impl Client {
    /// Where it calls from.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// What it gave to [`Worker::dial_as`].
    #[doc(hidden)]
    pub fn id(&self) -> Option<u64> {
        self.0.client_id
    }

    /// Connects the client to a worker, which need not be the listener's. The client is sent that worker's
    /// [address](Worker::address) unencrypted.
    pub fn accept(self, worker: &Worker) -> Result<Endpoint> {
        let peer = worker.shared().engine.lock().admit(self.0, worker.address())?;
        Ok(Endpoint::new(worker.clone(), peer))
    }

    /// Fails the client's endpoint with [`Rejected`](crate::Error::Rejected).
    pub fn reject(self) {}
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Client({})", self.address())
    }
}
