//! How connections begin and end.
//!
//! ```text
//! caller                                          answerer
//!        ---- call: its name, its mailbox ------->
//!        <--- its name, greeting -----------------
//!        ---- hello ----------------------------->
//!        <--- welcome ----------------------------
//! ```
//!
//! All four are frames of the channel. When two stations call each other at once, the lesser one's call wins.

use std::time::{Duration, Instant};

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::channel::Channel;
use super::socket::Mailbox;
use super::{Connection, Datagrams, Envelope, Link};
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::sys::random;
use crate::transport::handshake::{self, Answerer, Caller, Party};
use crate::transport::transit;
use crate::transport::verbs::port::mtu_bytes;
use crate::transport::{Inbox, LinkId, Remote};

/// Further calls are ignored, and so are made again.
const MAX_UNANSWERED: usize = 256;
pub const MAX_UNPROVEN_AGE: Duration = Duration::from_secs(60);
/// How long a connection that has ended still says so to a peer that goes on.
pub const MOURNING: Duration = Duration::from_secs(20);
/// A farewell is not acknowledged, and the interface may be gone before a lost one is missed.
const FAREWELLS: usize = 3;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Call {
    name: U64,
    mailbox: Mailbox,
}

pub enum Stage {
    Calling(LinkId, Box<Caller>),
    /// Until the call itself has been delivered, without an answerer.
    Answering(Option<Answerer>),
    /// Proven, while this side has another link to the caller. With the welcome.
    Held(Box<(Party, Vec<u8>)>),
    Open(LinkId),
    Ended,
}

/// The rest of a frame, if that is one whole message of the handshake.
fn whole(message: &[u8]) -> Result<&[u8]> {
    let is_whole = message.get(..handshake::PREFIX_LEN).map(handshake::missing).transpose()?
        == message.len().checked_sub(handshake::PREFIX_LEN);
    if is_whole && message.len() >= handshake::PREFIX_LEN { Ok(message) } else { Err(damaged()) }
}

fn damaged() -> Error {
    Error::Invalid("the handshake is damaged".into())
}

impl Datagrams {
    fn add_connection(&mut self, mailbox: Mailbox, stage: Stage) -> Result<usize> {
        let (route, port) = (self.socket.route_to(mailbox)?, &self.socket.port);
        let max_payload = mtu_bytes(port.mtu_with(&mailbox.location)) - size_of::<Envelope>();
        let channel = Channel::new(max_payload, port.config.ud_timeout.0);
        // A reliable connection is set up through one of these too.
        let retries = port.config.rc_timeout.0.map(|each| each * (port.config.rc_retries.0 as u32 + 1));
        transit::note_unseen(retries.zip(port.config.ud_timeout.0).map(|(rc, ud)| rc.max(ud)));
        let name = u64::from(random::<u32>().max(1)) << 32 | self.connections.vacant_key() as u64;
        self.sweep_at = self.sweep_at.or_else(|| Some(Instant::now() + self.sweep_interval()));
        Ok(self.connections.insert(Connection {
            name,
            their_name: 0,
            route,
            channel,
            stage,
            sweeps: 0,
            eager: false,
            timed: false,
        }))
    }

    fn say(&mut self, index: usize, message: &[u8]) {
        self.connections[index].channel.send(&[message.into()]);
        self.stir(index);
    }

    fn learn_name(&mut self, index: usize, their_name: u64) {
        self.connections[index].their_name = their_name;
        self.by_their_name.insert(their_name, index);
    }

    pub(super) fn call(&mut self, remote: &Remote, mailbox: Mailbox) -> Result<LinkId> {
        let port = &self.socket.port;
        if port.device.has_gone_down(port.number) || port.device.fatal().is_some() {
            return Err(Error::System(port.explain_silence("the port has failed")));
        }
        let (link, party) = (self.links.vacant_key(), (remote.station, remote.session));
        let caller = Caller::new(self.station, remote.station, remote.session, remote.secret);
        let index = self.add_connection(mailbox, Stage::Calling(link, Box::new(caller)))?;
        self.say(
            index,
            Call { name: self.connections[index].name.into(), mailbox: self.socket.mailbox() }.as_bytes(),
        );
        self.by_party.insert(party, link);
        Ok(self.links.insert(Link { party, connection: Some(index) }))
    }

    /// The connection for the first packet of a caller, which may have come before.
    pub(super) fn take_call(&mut self, payload: &[u8]) -> Option<usize> {
        let (Call { name, mailbox }, _) = Call::read_from_prefix(payload).ok()?;
        if let Some(&known) = self.by_their_name.get(&name.get()) {
            return Some(known);
        }
        if self.unanswered.len() >= MAX_UNANSWERED
            || name == 0
            || self.socket.port.reach(&mailbox.location).is_none()
        {
            return None;
        }
        let added = self.add_connection(mailbox, Stage::Answering(None));
        let index =
            added.inspect_err(|error| emit!(Error, "cannot answer {}: {error}", mailbox.location)).ok()?;
        self.learn_name(index, name.get());
        self.unanswered.push(index);
        Some(index)
    }

    /// A frame of a connection that was not open when its packet came.
    pub(super) fn take_early_frame(&mut self, index: usize, frame: &[u8], inbox: &mut dyn Inbox) {
        if let Err(error) = self.advance_handshake(index, frame, inbox) {
            self.fail(index, &error.to_string(), inbox);
        }
    }

    fn advance_handshake(&mut self, index: usize, mut frame: &[u8], inbox: &mut dyn Inbox) -> Result<()> {
        if self.connections[index].their_name == 0 {
            let (name, greeting) = U64::read_from_prefix(frame).map_err(|_| damaged())?;
            self.learn_name(index, name.get());
            frame = greeting;
        }
        let Connection { name, stage, .. } = &mut self.connections[index];
        match stage {
            &mut Stage::Calling(link, ref mut caller) => match caller.receive(whole(frame)?)? {
                Some(hello) => self.say(index, &hello),
                None => *stage = Stage::Open(link),
            },
            Stage::Answering(None) => {
                let (answerer, greeting) = Answerer::new();
                *stage = Stage::Answering(Some(answerer));
                let greeting = [&name.to_le_bytes()[..], &greeting].concat();
                self.say(index, &greeting);
            }
            Stage::Answering(Some(answerer)) => {
                *stage = Stage::Held(Box::new(answerer.receive(self.station, self.secret, whole(frame)?)?));
                self.answer_if_due(index, inbox);
            }
            Stage::Held(_) => return Err(Error::Invalid("it spoke before it was welcomed".into())),
            &mut Stage::Open(link) => _ = inbox.frame(link, frame.into()),
            Stage::Ended => {}
        }
        Ok(())
    }

    pub(super) fn answer_if_due(&mut self, index: usize, inbox: &mut dyn Inbox) {
        let Stage::Held(held) = &self.connections[index].stage else { return };
        let (party @ (station, session), welcome) = (held.0, held.1.clone());
        let calls_itself = station == self.station && !session.is_dialled();
        let link = match self.by_party.get(&party).copied().filter(|_| !calls_itself) {
            None => {
                let link = self.links.insert(Link { party, connection: None });
                inbox.accepted(link, station, session);
                link
            }
            Some(link) if station < self.station && self.established(link).is_none() => {
                self.links[link].connection.inspect(|&own_call| self.end(own_call));
                link
            }
            Some(_) => return,
        };
        if !calls_itself {
            self.by_party.insert(party, link);
        }
        self.unanswered.retain(|&other| other != index);
        (self.links[link].connection, self.connections[index].stage) = (Some(index), Stage::Open(link));
        self.say(index, &welcome);
    }

    pub(super) fn hear_farewell(&mut self, index: usize, inbox: &mut dyn Inbox) {
        let link = self.retire(index);
        let reason = "the peer has closed the link, or is not the worker in the address";
        link.inspect(|&link| inbox.failed(link, reason));
    }

    pub(super) fn fail(&mut self, index: usize, reason: &str, inbox: &mut dyn Inbox) {
        match self.connections[index].stage {
            Stage::Calling(link, _) | Stage::Open(link) => inbox.failed(link, reason),
            _ => emit!(Debug, "dropped a caller: {reason}"),
        }
        self.end(index);
    }

    /// Ends a connection, and tells the peer.
    pub(super) fn end(&mut self, index: usize) {
        // What is queued leaves first, as far as it can.
        self.transmit(Instant::now());
        self.retire(index);
        for _ in 1..FAREWELLS {
            self.stir(index);
            self.transmit(Instant::now());
        }
        self.stir(index);
    }

    /// Returns the link that the connection had.
    fn retire(&mut self, index: usize) -> Option<LinkId> {
        self.unanswered.retain(|&other| other != index);
        let connection = &mut self.connections[index];
        (connection.channel, connection.sweeps) = (Channel::new(0, None), 0);
        let (Stage::Calling(link, _) | Stage::Open(link)) =
            std::mem::replace(&mut connection.stage, Stage::Ended)
        else {
            return None;
        };
        let Link { party, connection } = &mut self.links[link];
        *connection = None;
        if self.by_party.get(party) == Some(&link) {
            self.by_party.remove(party);
            self.vacancy = !self.unanswered.is_empty();
        }
        Some(link)
    }

    pub(super) fn forget(&mut self, index: usize) {
        let their_name = self.connections.remove(index).their_name;
        if self.by_their_name.get(&their_name) == Some(&index) {
            self.by_their_name.remove(&their_name);
        }
    }
}
