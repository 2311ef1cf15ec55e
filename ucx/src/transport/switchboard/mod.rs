//! Links over stream sockets: listening, calling, the handshake, and one link for each party.
//!
//! Both directions share one connection, so that TCP's acknowledgements ride on the data. When two stations
//! call each other at once, the lesser one's call wins. It leaves the other call unanswered rather than
//! refusing it, so nobody needs a timer.

mod calls;
mod crowd;
mod patrol;

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, SocketAddrAny, SocketFlags, SocketType};
use slab::Slab;

use super::handshake::{self, Abilities, Answerer, Caller, Party};
use super::liveness::Liveness;
use super::unproven::Unproven;
use super::{Inbox, LinkId, Secret, Station};
use crate::error::{Attempting, Error, Result};
use crate::logging::emit;
use crate::sys::fork::{Birthplace, withhold};
use crate::sys::poller::{Poller, Timer};
use crate::sys::standard_streams;
use calls::Call;

const SOCKET_FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const ACCEPTS_PER_POLL: usize = 32;

/// Tokens in the poller. An established link's token is its id.
const LISTENER: u64 = u64::MAX;
const ALARM: u64 = u64::MAX - 1;
const RETIRED: u64 = u64::MAX - 2;
const PATROL: u64 = u64::MAX - 3;
const HANDSHAKE: u64 = 1 << 62;

/// Sets options on a socket before it listens or connects. Accepted sockets inherit them.
pub type Preparation = Box<dyn Fn(&OwnedFd) -> rustix::io::Result<()> + Send>;

/// What a handshake yields.
type Proven = (OwnedFd, Abilities);

struct Line<C> {
    remote: Party,
    state: LineState<C>,
}

enum LineState<C> {
    Calling(Box<Call>),
    /// With whether it is in the poller.
    Open(C, bool),
    Failed,
}

struct Handshake {
    socket: OwnedFd,
    received: Vec<u8>,
    stage: Stage,
}

enum Stage {
    Calling(LinkId, Caller),
    Answering(Answerer, Unproven),
    /// Proven, while this side has another link to the caller.
    Held {
        caller: Party,
        abilities: Abilities,
        welcome: Vec<u8>,
    },
}

/// Who gets told of new links, and how their sockets become channels.
struct Client<'a, C> {
    inbox: &'a mut dyn Inbox,
    establish: &'a mut dyn FnMut(OwnedFd, Abilities) -> Result<C>,
}

pub struct Switchboard<C: AsFd> {
    birthplace: Birthplace,
    station: Station,
    secret: Secret,
    prepare: Preparation,
    listener: OwnedFd,
    /// Given up to turn a caller away when the process is out of descriptors.
    spare: Option<OwnedFd>,
    poller: Poller,
    lines: Slab<Line<C>>,
    by_party: HashMap<Party, LinkId>,
    handshakes: Slab<Handshake>,
    /// An alarm is set for dropping the callers that stay silent.
    is_sweeping: bool,
    /// A link has ended, so a held call may be due its answer.
    vacancy: bool,
    tokens: Vec<u64>,
    /// Unless it is empty, the only addresses of this host at which calls are taken.
    own_addresses: Vec<IpAddr>,
    /// When calls are due to try another address, in order.
    alarms: VecDeque<(Instant, LinkId)>,
    /// While there are alarms.
    timer: Option<Timer>,
    patrol: Option<(Liveness, Timer)>,
}

impl<C: AsFd> Switchboard<C> {
    pub fn listen(
        station: Station,
        secret: Secret,
        address: &SocketAddrAny,
        prepare: Preparation,
    ) -> Result<Self> {
        let open = || -> std::io::Result<(OwnedFd, OwnedFd, Poller)> {
            let (listener, poller) = (open_socket(address, &prepare)?, Poller::new()?);
            if address.address_family() == net::AddressFamily::INET6 {
                net::sockopt::set_ipv6_v6only(&listener, false)?;
            }
            net::bind(&listener, address)?;
            net::listen(&listener, i32::MAX)?;
            poller.add(&listener, LISTENER)?;
            Ok((listener, poller.as_fd().try_clone_to_owned()?, poller))
        };
        let (listener, spare, poller) = open().attempting(format_args!("listen on {address:?}"))?;
        Ok(Self {
            birthplace: Birthplace::here(),
            station,
            secret,
            prepare,
            listener,
            spare: Some(spare),
            poller,
            lines: Slab::new(),
            by_party: HashMap::new(),
            handshakes: Slab::new(),
            is_sweeping: false,
            vacancy: false,
            tokens: Vec::new(),
            own_addresses: Vec::new(),
            alarms: VecDeque::new(),
            timer: None,
            patrol: None,
        })
    }

    /// For a listener that is bound to every address of this host.
    pub fn answer_only_at(&mut self, addresses: Vec<IpAddr>) {
        self.own_addresses = addresses;
    }

    fn is_answered_at(&self, socket: &OwnedFd) -> bool {
        let called = || Some(SocketAddr::try_from(net::getsockname(socket).ok()?).ok()?.ip().to_canonical());
        self.own_addresses.is_empty() || called().is_some_and(|address| self.own_addresses.contains(&address))
    }

    /// False in a forked child.
    pub fn was_made_here(&self) -> bool {
        self.birthplace.is_here()
    }

    pub fn local_address(&self) -> Result<SocketAddrAny> {
        net::getsockname(&self.listener).attempting("learn the listener's address")
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    /// Whether a poll has work that the descriptor does not show.
    pub fn has_hidden_work(&self) -> bool {
        self.vacancy
    }

    /// The channel of a link that is established and has not failed.
    #[inline]
    pub fn channel(&mut self, link: LinkId) -> Option<&mut C> {
        match &mut self.lines.get_mut(link)?.state {
            LineState::Open(channel, _) => Some(channel),
            _ => None,
        }
    }

    pub fn channels(&mut self) -> impl Iterator<Item = (LinkId, &mut C)> {
        self.lines.iter_mut().filter_map(|(link, line)| match &mut line.state {
            LineState::Open(channel, _) => Some((link, channel)),
            _ => None,
        })
    }

    /// Says whether room to write makes the link ready.
    pub fn watch_writable(&self, link: LinkId, writable: bool) {
        if let LineState::Open(channel, true) = &self.lines[link].state {
            self.poller.update(channel, link as u64, writable);
        }
    }

    /// Gives the channel of an established link away. Further calls of that party get no answer.
    pub fn hand_over(&mut self, link: LinkId) -> Option<C> {
        self.channel(link)?;
        self.unwatch(link);
        match std::mem::replace(&mut self.lines[link].state, LineState::Failed) {
            LineState::Open(channel, _) => Some(channel),
            _ => None,
        }
    }

    /// Takes a link out of the poller, so that it is never ready.
    pub fn unwatch(&mut self, link: LinkId) {
        if let LineState::Open(channel, is_watched @ true) = &mut self.lines[link].state {
            self.poller.remove(channel);
            *is_watched = false;
        }
    }

    /// Undoes `unwatch`, and returns whether the kernel let it.
    pub fn watch(&mut self, link: LinkId) -> bool {
        let LineState::Open(channel, is_watched @ false) = &mut self.lines[link].state else { return true };
        *is_watched = self.poller.add(channel, link as u64).is_ok();
        *is_watched
    }

    /// Like `hand_over`, and tells the peer that the link has ended. Until the channel is
    /// [dismissed](Self::dismiss), its input makes the descriptor readable, and the caller has to read it.
    pub fn retire(&mut self, link: LinkId) -> Option<C> {
        let channel = self.hand_over(link)?;
        // The first fails only if the peer has gone, and the second only delays the news of that.
        _ = (net::shutdown(&channel, Shutdown::Write), self.poller.add(&channel, RETIRED));
        Some(channel)
    }

    pub fn dismiss(&self, retired: C) {
        self.poller.remove_if_member(&retired);
        disconnect(retired);
    }

    fn begin(&mut self, socket: OwnedFd, stage: Stage) -> Result<usize> {
        self.poller
            .add(&socket, HANDSHAKE | self.handshakes.vacant_key() as u64)
            .attempting("watch a socket")?;
        Ok(self.handshakes.insert(Handshake { socket, received: Vec::new(), stage }))
    }

    fn end(&mut self, handshake: usize) -> Handshake {
        let ended = self.handshakes.remove(handshake);
        self.poller.remove(&ended.socket);
        ended
    }

    /// Reports a link as failed. Its id stays taken until it is closed.
    pub fn fail(&mut self, link: LinkId, reason: &str, inbox: &mut dyn Inbox) {
        self.hang_up(link);
        inbox.failed(link, reason);
    }

    pub fn close(&mut self, link: LinkId) {
        self.hang_up(link);
        self.lines.remove(link);
    }

    fn hang_up(&mut self, link: LinkId) {
        self.unwatch(link);
        match std::mem::replace(&mut self.lines[link].state, LineState::Failed) {
            LineState::Calling(call) => self.stop_ringing(&call, None),
            LineState::Open(channel, _) => disconnect(&channel),
            LineState::Failed => {}
        }
        let remote = self.lines[link].remote;
        if self.by_party.get(&remote) == Some(&link) {
            self.by_party.remove(&remote);
            self.vacancy = !self.handshakes.is_empty();
        }
    }

    /// Advances the handshakes, and appends the established links that are ready to `ready`.
    /// Returns whether a handshake moved.
    pub fn poll(
        &mut self,
        inbox: &mut dyn Inbox,
        establish: &mut dyn FnMut(OwnedFd, Abilities) -> Result<C>,
        ready: &mut Vec<LinkId>,
    ) -> bool {
        let client = &mut Client { inbox, establish };
        let mut moved = std::mem::take(&mut self.vacancy);
        if moved {
            let handshakes: Vec<usize> = self.handshakes.iter().map(|(handshake, _)| handshake).collect();
            handshakes.into_iter().for_each(|handshake| self.answer_if_due(handshake, client));
        }
        let mut tokens = std::mem::take(&mut self.tokens);
        self.poller.ready(&mut tokens);
        for token in tokens.drain(..) {
            moved |= token >= HANDSHAKE && token != PATROL;
            match token {
                LISTENER => self.accept(),
                PATROL => moved |= self.go_round(client.inbox),
                ALARM => self.heed_alarms(),
                RETIRED => {}
                HANDSHAKE.. => self.continue_handshake((token - HANDSHAKE) as usize, client),
                link => ready.push(link as LinkId),
            }
        }
        self.tokens = tokens;
        moved
    }

    fn accept(&mut self) {
        standard_streams::reserve();
        for _ in 0..ACCEPTS_PER_POLL {
            let socket = match net::accept_with(&self.listener, SOCKET_FLAGS) {
                Ok(socket) if self.is_answered_at(&socket) => withhold(socket),
                Ok(_) => continue,
                Err(cause @ (Errno::MFILE | Errno::NFILE)) => return self.shed_load(cause),
                Err(_) => return,
            };
            self.thin_out_crowd();
            let (answerer, greeting) = Answerer::new();
            let stage = Stage::Answering(answerer, Unproven::new());
            if let Err(error) = say(&socket, &greeting).and_then(|()| self.begin(socket, stage)) {
                emit!(Debug, "dropped a caller: {error}");
            }
        }
    }

    fn continue_handshake(&mut self, index: usize, client: &mut Client<'_, C>) {
        // An earlier token of the same poll may have ended it.
        let Some(handshake) = self.handshakes.get_mut(index) else { return };
        let outcome = match handshake.next_message() {
            Ok(None) => Ok(()),
            Ok(Some(message)) => self.take_message(index, &message, client),
            Err(error) => Err(error),
        };
        match (outcome, self.handshakes.get(index).map(|handshake| &handshake.stage)) {
            (Ok(()), _) => {}
            (Err(error), Some(&Stage::Calling(link, _))) => self.try_again(link, index, error, client),
            (Err(error), _) => {
                emit!(Debug, "dropped a caller: {error}");
                self.end(index);
            }
        }
    }

    fn take_message(&mut self, index: usize, message: &[u8], client: &mut Client<'_, C>) -> Result<()> {
        let handshake = &mut self.handshakes[index];
        match &mut handshake.stage {
            &mut Stage::Calling(link, ref mut caller) => match caller.receive(message)? {
                Some(hello) => say(&handshake.socket, &hello)?,
                None => {
                    let abilities = Abilities::of(message)?;
                    self.end_call(link, Some(index));
                    let socket = self.end(index).socket;
                    self.open(link, (socket, abilities), client);
                }
            },
            Stage::Answering(answerer, _) => {
                let (caller, welcome) = answerer.receive(self.station, self.secret, message)?;
                handshake.stage = Stage::Held { caller, abilities: Abilities::of(message)?, welcome };
                self.answer_if_due(index, client);
            }
            Stage::Held { .. } => return Err(Error::Invalid("it spoke before it was welcomed".into())),
        }
        Ok(())
    }

    /// Ends the handshakes of a link that is being called, but for the one that has won.
    fn end_call(&mut self, link: LinkId, winner: Option<usize>) {
        if let LineState::Calling(call) = std::mem::replace(&mut self.lines[link].state, LineState::Failed) {
            self.stop_ringing(&call, winner);
        }
    }

    /// Ends a held handshake. Returns its socket, unless the caller has gone.
    fn welcome(&mut self, index: usize) -> Option<Proven> {
        let Handshake { socket, stage: Stage::Held { welcome, abilities, .. }, .. } = self.end(index) else {
            return None;
        };
        say(&socket, &welcome).ok().map(|()| (socket, abilities))
    }

    fn answer_if_due(&mut self, index: usize, client: &mut Client<'_, C>) {
        let Some(&Handshake { stage: Stage::Held { caller, .. }, .. }) = self.handshakes.get(index) else {
            return;
        };
        let (station, session) = caller;
        let calls_itself = station == self.station && !session.is_dialled();
        let rival = self.by_party.get(&caller).copied().filter(|_| !calls_itself);
        let own_call = match rival.map(|link| (link, &self.lines[link].state)) {
            None => None,
            Some((link, LineState::Calling(_))) if station < self.station => Some(link),
            Some(_) => return,
        };
        let Some(proven) = self.welcome(index) else { return };
        if let Some(link) = own_call {
            self.end_call(link, None);
            return self.open(link, proven, client);
        }
        let link = self.lines.insert(Line { remote: caller, state: LineState::Failed });
        if !calls_itself {
            self.by_party.insert(caller, link);
        }
        client.inbox.accepted(link, station, session);
        self.open(link, proven, client);
    }

    /// The link has no handshake any more.
    fn open(&mut self, link: LinkId, (socket, abilities): Proven, client: &mut Client<'_, C>) {
        self.lines[link].state = LineState::Failed;
        let channel = (client.establish)(socket, abilities).and_then(|channel| {
            self.poller.add(&channel, link as u64).attempting("watch a socket").map(|()| channel)
        });
        match channel {
            Ok(channel) => self.lines[link].state = LineState::Open(channel, true),
            Err(error) => self.fail(link, &error.to_string(), client.inbox),
        }
    }
}

impl<C: AsFd> Drop for Switchboard<C> {
    fn drop(&mut self) {
        if self.birthplace.is_here() {
            disconnect(&self.listener);
            self.handshakes.iter().for_each(|(_, handshake)| disconnect(&handshake.socket));
            self.channels().for_each(|(_, channel)| disconnect(channel));
        }
    }
}

fn open_socket(address: &SocketAddrAny, prepare: &Preparation) -> rustix::io::Result<OwnedFd> {
    standard_streams::reserve();
    let socket = net::socket_with(address.address_family(), SocketType::STREAM, SOCKET_FLAGS, None)?;
    prepare(&socket).map(|()| withhold(socket))
}

/// Closing a socket would not tell the peer while a forked child has a copy.
fn disconnect(socket: impl AsFd) {
    // Fails only if it is not connected.
    let _ = net::shutdown(socket, Shutdown::Both);
}

impl Handshake {
    /// Reads no further than the end of the message, since frames may follow it.
    fn next_message(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            let mut bytes = [0; u8::MAX as usize];
            let missing = handshake::missing(&self.received)?;
            if missing == 0 {
                return Ok(Some(std::mem::take(&mut self.received)));
            }
            match net::recv(&self.socket, &mut bytes[..missing], RecvFlags::empty()) {
                Ok((0, _)) | Err(Errno::CONNRESET) => return Err(hung_up()),
                Ok((len, _)) => self.received.extend_from_slice(&bytes[..len]),
                Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
                Err(cause) => return Err(cause).attempting("connect"),
            }
        }
    }
}

fn hung_up() -> Error {
    Error::PeerFailed(
        "it hung up during the handshake: it is gone, or is not the worker in the address".into(),
    )
}

/// A new socket always has room for a handshake.
fn say(socket: &OwnedFd, message: &[u8]) -> Result<()> {
    match net::send(socket, message, SendFlags::NOSIGNAL) {
        Ok(len) if len == message.len() => Ok(()),
        _ => Err(hung_up()),
    }
}
