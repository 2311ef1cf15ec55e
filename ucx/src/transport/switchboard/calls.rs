//! Calling a station that may have several addresses, of which only some lead to it.
//!
//! The addresses are tried in order. One that stays silent keeps ringing while the next is tried, and the first
//! at which the right station answers wins.

use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{self, SocketAddrAny};

use super::crowd::SWEEP;
use super::{ALARM, Client, Line, LineState, Stage, Switchboard, disconnect, open_socket};
use crate::error::{Attempting, Error, Result};
use crate::logging::emit;
use crate::sys::poller::Timer;
use crate::transport::handshake::Caller;
use crate::transport::{LinkId, Remote, Secret};

/// A caller that was dropped as a stranger tries again, this often in all.
const MAX_CALLS: u32 = 8;
/// How long an address has to itself.
const HEAD_START: Duration = Duration::from_millis(300);

pub struct Call {
    secret: Secret,
    routes: Vec<Route>,
}

struct Route {
    address: SocketAddrAny,
    calls: u32,
    state: RouteState,
}

#[derive(PartialEq)]
enum RouteState {
    Waiting,
    /// With its handshake.
    Ringing(usize),
    Failed(Error),
}

impl Route {
    fn name(&self) -> String {
        SocketAddr::try_from(self.address.clone())
            .map_or_else(|_| "a local socket".into(), |address| address.ip().to_string())
    }
}

impl Call {
    fn ringing(&self) -> impl Iterator<Item = usize> {
        self.routes.iter().filter_map(|route| match route.state {
            RouteState::Ringing(handshake) => Some(handshake),
            _ => None,
        })
    }

    fn failure(&self) -> Error {
        let is_remote = |route: &Route| {
            SocketAddr::try_from(route.address.clone()).is_ok_and(|address| !address.ip().is_loopback())
        };
        let account = |route: &Route| match &route.state {
            RouteState::Failed(error) => Some(format!("{}: {error}", route.name())),
            _ => None,
        };
        match &self.routes[..] {
            [only @ Route { state: RouteState::Failed(error), .. }] if !is_remote(only) => error.clone(),
            routes => Error::PeerFailed(format!(
                "none of its addresses works ({})",
                Vec::from_iter(routes.iter().filter_map(account)).join("; ")
            )),
        }
    }
}

impl<C: AsFd> Switchboard<C> {
    pub fn connect(&mut self, remote: &Remote, address: SocketAddrAny) -> Result<LinkId> {
        self.connect_to_any(remote, [address])
    }

    /// The likeliest address comes first.
    pub fn connect_to_any(
        &mut self,
        remote: &Remote,
        addresses: impl IntoIterator<Item = SocketAddrAny>,
    ) -> Result<LinkId> {
        let route = |address| Route { address, calls: 0, state: RouteState::Waiting };
        let call = Call { secret: remote.secret, routes: addresses.into_iter().map(route).collect() };
        let party = (remote.station, remote.session);
        let link = self.lines.insert(Line { remote: party, state: LineState::Calling(Box::new(call)) });
        self.ring_next(link).inspect_err(|_| _ = self.lines.remove(link))?;
        self.by_party.insert(party, link);
        Ok(link)
    }

    fn call_of(&mut self, link: LinkId) -> Option<&mut Call> {
        match &mut self.lines.get_mut(link)?.state {
            LineState::Calling(call) => Some(call),
            _ => None,
        }
    }

    /// Calls one more address, if there is one. It fails if that leaves none ringing.
    fn ring_next(&mut self, link: LinkId) -> Result<()> {
        let is_waiting = |route: &Route| route.state == RouteState::Waiting;
        while let Some(call) = self.call_of(link) {
            let Some(index) = call.routes.iter().position(is_waiting) else {
                return call.ringing().next().map(drop).ok_or_else(|| call.failure());
            };
            let (address, secret) = (call.routes[index].address.clone(), call.secret);
            let outcome = self.ring(link, secret, &address);
            let (rings, call) = (outcome.is_ok(), self.call_of(link).expect("it is still being called"));
            call.routes[index].calls += 1;
            call.routes[index].state = outcome.map_or_else(RouteState::Failed, RouteState::Ringing);
            if rings {
                if call.routes.iter().any(is_waiting) {
                    // Without an alarm, the next address is still tried when this one fails.
                    _ = self.set_alarm(link);
                }
                break;
            }
        }
        Ok(())
    }

    fn ring(&mut self, link: LinkId, secret: Secret, address: &SocketAddrAny) -> Result<usize> {
        let socket = open_socket(address, &self.prepare).attempting("open a socket")?;
        match net::connect(&socket, address) {
            // The answerer speaks first, so success and failure both show as input.
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(cause) => return Err(cause).attempting("connect"),
        }
        let (remote, session) = self.lines[link].remote;
        self.begin(socket, Stage::Calling(link, Caller::new(self.station, remote, session, secret)))
    }

    pub(super) fn set_alarm(&mut self, link: LinkId) -> rustix::io::Result<()> {
        let timer = match self.timer.take() {
            Some(timer) => timer,
            None => Timer::new().and_then(|timer| self.poller.add(&timer, ALARM).map(|()| timer))?,
        };
        if self.alarms.is_empty() {
            timer.start(HEAD_START);
        }
        self.timer = Some(timer);
        self.alarms.push_back((Instant::now() + HEAD_START, link));
        Ok(())
    }

    /// An alarm may outlast its call. At worst another call then tries its next address early.
    pub(super) fn heed_alarms(&mut self) {
        self.timer.as_ref().map(Timer::silence);
        let now = Instant::now();
        for (_, link) in
            self.alarms.drain(..self.alarms.partition_point(|&(at, _)| at <= now)).collect::<Vec<_>>()
        {
            match link {
                SWEEP => self.sweep(),
                // A call that is still going on has an address ringing, and so cannot fail here.
                _ => _ = self.ring_next(link),
            }
        }
        if let (Some(timer), Some((at, _))) = (&self.timer, self.alarms.front()) {
            timer.start(at.saturating_duration_since(now));
        } else if let Some(timer) = self.timer.take() {
            self.poller.remove(timer);
        }
    }

    /// One address has not led to the station.
    pub(super) fn try_again(
        &mut self,
        link: LinkId,
        handshake: usize,
        error: Error,
        client: &mut Client<'_, C>,
    ) {
        self.end(handshake);
        let party = self.lines[link].remote;
        let routes = &mut self.call_of(link).expect("it has a handshake").routes;
        let route = routes.iter_mut().find(|route| route.state == RouteState::Ringing(handshake));
        let route = route.expect("the handshake is one of this call's");
        emit!(Debug, "worker {} at {}: {error}", party.0.worker, route.name());
        route.state = match error {
            Error::PeerFailed(_) if route.calls < MAX_CALLS => RouteState::Waiting,
            error => RouteState::Failed(error),
        };
        let Err(error) = self.ring_next(link) else { return };
        // Its own call may have got through, as with a firewall at one end.
        let is_theirs = |stage: &Stage| matches!(stage, Stage::Held { caller, .. } if *caller == party);
        let theirs =
            self.handshakes.iter().find(|(_, other)| is_theirs(&other.stage)).map(|(index, _)| index);
        match theirs.and_then(|index| self.welcome(index)) {
            Some(proven) => self.open(link, proven, client),
            None => self.fail(link, &error.to_string(), client.inbox),
        }
    }

    /// Ends the handshakes that the call still has.
    pub(super) fn stop_ringing(&mut self, call: &Call, except: Option<usize>) {
        for handshake in call.ringing().filter(|&handshake| Some(handshake) != except) {
            disconnect(self.end(handshake).socket);
        }
    }
}
