//! The socket side of connections between a client and a server's listener, or what stands in for it.
//!
//! A client dials and says hello. The server's program admits it with its worker's address, or rejects it.
//! Traffic then takes other links, and the socket stays as a lifeline: it shows when the other end is gone.
//! Nothing here waits.

mod carrier;
mod listener;
pub(super) mod message;
mod socket;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustix::io::Errno;
use slab::Slab;

use super::liveness::Liveness;
use super::unproven::Unproven;
use crate::config::Config;
use crate::error::{Attempting, Error, Result};
use crate::logging::emit;
use crate::sys::poller::Poller;
pub use carrier::{Carrier, Gate, Porch};
use listener::Listener;
pub use listener::Visitor;
#[cfg(feature = "verbs")]
pub use message::MAX_MESSAGE;
use message::{MAX_ADDRESS, MAX_ANSWER, MAX_HELLO};
use socket::{Connection, Socket};

const ACCEPTS_PER_POLL: usize = 32;

/// Tokens in the poller. A line's token is its index.
const LISTENER: u64 = 1 << 62;
const CALLER: u64 = 1 << 63;

/// May be given out again after `stop_listening`.
pub type ListenerId = usize;

/// News of an owner's socket.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// The server that was dialled has answered with its worker's address.
    Admitted { owner: usize, address: Vec<u8> },
    /// The socket is gone.
    Ended { owner: usize, reason: String, rejected: bool },
}

/// What a client may settle about its call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dialler {
    /// For the server's program.
    pub id: Option<u64>,
    /// The address to call from, by TCP.
    pub from: Option<SocketAddr>,
}

/// A connection whose hello is not complete.
struct Caller {
    listener: ListenerId,
    connection: Connection,
    _counted: Unproven,
}

/// An owner's socket.
struct Line {
    owner: usize,
    connection: Box<dyn Carrier>,
    stage: Stage,
    /// While it dials through the gate: how to dial by TCP if that leads nowhere.
    fallback: Option<(Dialler, u64)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Dialling,
    ToServer,
    ToClient,
}

/// One worker's listeners and lifelines.
pub struct Doorway {
    poller: Poller,
    listeners: Slab<Listener>,
    /// By token, which is also by age.
    callers: BTreeMap<u64, Caller>,
    last_caller: u64,
    lines: Slab<Line>,
    by_owner: HashMap<usize, usize>,
    gate: Option<Arc<dyn Gate>>,
    /// Strangers must not fill the log.
    has_warned: bool,
    /// Nothing else would show that the other host is gone.
    liveness: Liveness,
}

impl Doorway {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            poller: Poller::new().attempting("watch sockets")?,
            listeners: Slab::new(),
            callers: BTreeMap::new(),
            last_caller: CALLER,
            lines: Slab::new(),
            by_owner: HashMap::new(),
            gate: None,
            has_warned: false,
            liveness: Liveness::new(config),
        })
    }

    pub fn with_gate(self, gate: Option<Arc<dyn Gate>>) -> Self {
        Self { gate, ..self }
    }

    /// Readable whenever a poll has work. It never changes.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    /// Whether there is nothing to poll.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.listeners.is_empty() && self.lines.is_empty()
    }

    /// Also returns the address with the port that was picked, if it was 0.
    pub fn listen(&mut self, address: SocketAddr) -> Result<(ListenerId, SocketAddr)> {
        let listener = Listener::open(
            address,
            self.gate.as_deref(),
            &self.poller,
            LISTENER | self.listeners.vacant_key() as u64,
            self.liveness,
        )?;
        let address = listener.address;
        Ok((self.listeners.insert(listener), address))
    }

    /// Rejects everyone who waits at the listener.
    pub fn stop_listening(&mut self, listener: ListenerId) {
        let Some(mut stopped) = self.listeners.try_remove(listener) else { return };
        stopped.unwatch(&self.poller);
        self.callers.retain(|_, caller| {
            if caller.listener == listener {
                self.poller.remove(&caller.connection.socket);
                caller.connection.reject();
            }
            caller.listener != listener
        });
    }

    /// The visitor that has waited longest.
    pub fn take_visitor(&mut self, listener: ListenerId) -> Option<Visitor> {
        let listener = self.listeners.get_mut(listener)?;
        let visitor = listener.waiting.pop_front();
        listener.watch_if_room(&self.poller);
        visitor
    }

    /// The visitor may come from another doorway. After an error it has been rejected.
    pub fn admit(&mut self, mut visitor: Visitor, address: &[u8], owner: usize) -> Result<()> {
        if address.len() > MAX_ADDRESS {
            let len = address.len();
            return Err(Error::Invalid(format!(
                "the address has {len} bytes, and at most {MAX_ADDRESS} fit"
            )));
        }
        self.watch_next_line(visitor.connection.as_ref().expect("it was not admitted").as_fd(), owner)?;
        let connection = visitor.connection.take().expect("it was not admitted");
        self.open(
            Line { owner, connection, stage: Stage::ToClient, fallback: None },
            message::admission(address),
        );
        Ok(())
    }

    #[cfg(test)]
    pub fn dial(&mut self, server: SocketAddr, session: u64, owner: usize) -> Result<()> {
        self.dial_as(Dialler::default(), server, session, owner)
    }

    /// Fails only for want of a socket. A failure to connect comes as an event.
    pub fn dial_as(
        &mut self,
        dialler: Dialler,
        server: SocketAddr,
        session: u64,
        owner: usize,
    ) -> Result<()> {
        let gate = self.gate.as_ref().filter(|_| dialler.from.is_none());
        let Some(connection) = gate.and_then(|gate| gate.dial(server)) else {
            return self.dial_by_tcp(dialler, server, session, owner);
        };
        self.watch_next_line(connection.as_fd(), owner)?;
        self.open(
            Line { owner, connection, stage: Stage::Dialling, fallback: Some((dialler, session)) },
            message::hello_from(dialler.id, session),
        );
        Ok(())
    }

    fn dial_by_tcp(
        &mut self,
        dialler: Dialler,
        server: SocketAddr,
        session: u64,
        owner: usize,
    ) -> Result<()> {
        let socket = Socket::new(server).attempting(format_args!("open a socket to {server}"))?;
        self.liveness.apply_to_quiet(&socket).attempting("set a socket's keep-alive")?;
        if let Some(from) = dialler.from {
            rustix::net::bind(&socket, &from).attempting(format_args!("call from {from}"))?;
        }
        self.watch_next_line(socket.as_fd(), owner)?;
        let connection = Box::new(Connection::dial(socket, server));
        self.open(
            Line { owner, connection, stage: Stage::Dialling, fallback: None },
            message::hello_from(dialler.id, session),
        );
        Ok(())
    }

    /// All of `open` that can fail, to be done before the other end hears anything.
    fn watch_next_line(&self, socket: BorrowedFd<'_>, owner: usize) -> Result<()> {
        if self.by_owner.contains_key(&owner) {
            return Err(Error::Invalid("the endpoint has a connection already".into()));
        }
        self.poller.add(socket, self.lines.vacant_key() as u64).attempting("watch a socket")
    }

    fn open(&mut self, mut line: Line, message: Vec<u8>) {
        let index = self.lines.vacant_key();
        line.connection.send(message);
        self.poller.update(line.connection.as_fd(), index as u64, line.connection.has_unsent());
        self.by_owner.insert(line.owner, index);
        self.lines.insert(line);
    }

    /// This end of an owner's line, if that is a socket, and the other end.
    pub fn ends(&self, owner: usize) -> Option<(Option<SocketAddr>, SocketAddr)> {
        let connection = &self.lines[*self.by_owner.get(&owner)?].connection;
        let here = rustix::net::getsockname(connection.as_fd()).ok().and_then(|here| here.try_into().ok());
        Some((here, connection.peer()))
    }

    /// No event follows.
    pub fn hang_up(&mut self, owner: usize) {
        if let Some(index) = self.by_owner.remove(&owner) {
            self.poller.remove(self.lines.remove(index).connection.as_fd());
        }
    }

    /// Appends the news to `events`. Returns whether anything happened, such as a new visitor.
    pub fn poll(&mut self, events: &mut Vec<Event>) -> bool {
        let mut tokens = Vec::new();
        self.poller.ready(&mut tokens);
        for &token in &tokens {
            match token {
                CALLER.. => self.hear_caller(token),
                LISTENER.. => self.accept((token - LISTENER) as usize),
                line => events.extend(self.serve_line(line as usize)),
            }
        }
        !tokens.is_empty()
    }

    fn accept_at_porch(&mut self, listener: ListenerId) {
        let listener = &mut self.listeners[listener];
        let porch = listener.has_room().then_some(listener.porch.as_mut()).flatten();
        let Some((mut connection, hello)) = porch.and_then(|porch| porch.next_caller()) else { return };
        let address = connection.peer();
        match message::parse_padded_hello(&hello).inspect_err(|_| connection.reject()) {
            Ok(session) => listener.waiting.push_back(Visitor {
                session,
                client_id: message::parse_client_id(&hello),
                address,
                connection: Some(connection),
            }),
            Err(error) => emit!(Debug, "dropped the caller at {address}: {error}"),
        }
        listener.watch_if_room(&self.poller);
    }

    fn accept(&mut self, listener: ListenerId) {
        self.accept_at_porch(listener);
        for accepted in 0..ACCEPTS_PER_POLL {
            if !self.listeners[listener].has_room() {
                return;
            }
            match self.listeners[listener].socket.accept() {
                Ok(connection) => self.add_caller(Caller { listener, connection, _counted: Unproven::new() }),
                // The kernel says this even of an empty queue, and only the first caller is known to exist.
                Err(cause @ (Errno::MFILE | Errno::NFILE)) if accepted == 0 => {
                    if !self.drop_oldest_caller() {
                        self.listeners[listener].turn_away(cause, &self.poller);
                    }
                    return;
                }
                Err(_) => return,
            }
        }
    }

    fn add_caller(&mut self, caller: Caller) {
        self.last_caller += 1;
        if let Err(cause) = self.poller.add(&caller.connection.socket, self.last_caller) {
            return emit!(Error, "turned away {}: cannot watch a socket: {cause}", caller.connection.peer);
        }
        self.callers.insert(self.last_caller, caller);
        self.hear_caller(self.last_caller);
        if Unproven::are_too_many(self.callers.len()) {
            self.drop_oldest_caller();
        }
    }

    /// It becomes a visitor instead if its hello has just come. Returns whether there was a caller.
    fn drop_oldest_caller(&mut self) -> bool {
        let Some(&oldest) = self.callers.keys().next() else { return false };
        self.hear_caller(oldest);
        self.remove_caller(oldest);
        true
    }

    fn remove_caller(&mut self, token: u64) -> Option<Caller> {
        self.callers.remove(&token).inspect(|caller| self.poller.remove(&caller.connection.socket))
    }

    fn hear_caller(&mut self, token: u64) {
        // An earlier token of the same poll may have ended it.
        let Some(caller) = self.callers.get_mut(&token) else { return };
        let Some(hello) = caller.connection.receive(MAX_HELLO).transpose() else { return };
        let Caller { listener, mut connection, .. } = self.remove_caller(token).expect("it was just heard");
        let address = connection.peer;
        let client_id = hello.as_deref().ok().and_then(message::parse_client_id);
        let is_ours = hello.is_ok();
        // The rejection shows a client of another release which version this is.
        match hello.and_then(|hello| message::parse_hello(&hello).inspect_err(|_| connection.reject())) {
            Ok(session) => {
                let listener = &mut self.listeners[listener];
                listener.waiting.push_back(Visitor {
                    session,
                    client_id,
                    address,
                    connection: Some(Box::new(connection)),
                });
                listener.watch_if_room(&self.poller);
            }
            Err(error) if is_ours && !std::mem::replace(&mut self.has_warned, true) => {
                emit!(Warn, "rejected the client at {address}: {error}")
            }
            Err(error) => emit!(Debug, "dropped the caller at {address}: {error}"),
        }
    }

    fn serve_line(&mut self, index: usize) -> Option<Event> {
        let Line { owner, ref mut connection, ref mut stage, fallback } = self.lines[index];
        if connection.has_unsent() {
            connection.flush();
            self.poller.update(connection.as_fd(), index as u64, connection.has_unsent());
        }
        let limit = if *stage == Stage::Dialling { MAX_ANSWER } else { 0 };
        let answer = connection.receive(limit).transpose()?.and_then(|answer| match stage {
            Stage::Dialling => message::parse_answer(&answer),
            _ => Err(message::foreign()),
        });
        let peer = connection.peer();
        let answer = match (answer, fallback) {
            (Err(Error::Rejected(_)), _) => Ok(None),
            (Err(Error::Unreachable(reason)), Some((dialler, session))) => {
                emit!(Info, "dialling {peer} by TCP: {reason}");
                self.hang_up(owner);
                let reason = self.dial_by_tcp(dialler, peer, session, owner).err()?.to_string();
                return Some(Event::Ended { owner, reason, rejected: false });
            }
            (answer, _) => answer,
        };
        let rejected = answer == Ok(None);
        let reason = match (answer, *stage) {
            (Ok(Some(address)), _) => {
                *stage = Stage::ToServer;
                return Some(Event::Admitted { owner, address });
            }
            (Ok(None), _) => format!("the server at {peer} rejected the connection"),
            (Err(Error::PeerFailed(_)), Stage::Dialling) => format!(
                "cannot connect to {peer}: it hung up without an answer; \
                 check that it is the right server and is not overloaded"
            ),
            (Err(error), Stage::Dialling) => format!("cannot connect to {peer}: {error}"),
            (Err(error), Stage::ToServer) => format!("lost the server at {peer}: {error}"),
            (Err(error), Stage::ToClient) => format!(
                "lost the client at {peer}: {error}; \
                 if it is alive, check that UCX_TLS allows both sides a common transport"
            ),
        };
        self.hang_up(owner);
        Some(Event::Ended { owner, reason, rejected })
    }
}
