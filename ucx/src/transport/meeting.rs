//! Plain sockets from many guests to one convener, on any hosts, for a job's control messages.
//!
//! The guests need only the invitation. They find an address that works, and prove that they know its secret,
//! as the transports' links do.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, SocketAddrAny, SocketAddrUnix, sockopt};
use zerocopy::IntoBytes;
use zerocopy::little_endian::U16;

use super::switchboard::{Preparation, Switchboard};
use super::tcp::{Network, Options, decode_ip, encode_ip};
use super::{Inbox, Landing, LinkId, Pace, Remote, Secret, Session, Station};
use crate::config::Config;
use crate::error::{Attempting, Error, Result};
use crate::memory::RawBytes;
use crate::record::{Reader, Writer};
use crate::sys::{poller, random};

const STATION: u8 = 1;
const SECRET: u8 = 2;
const PORT: u8 = 3;
const ADDRESS: u8 = 4;

/// Waits for guests. Dropping it stops the listening.
pub struct Convener {
    boards: Vec<Switchboard<OwnedFd>>,
    invitation: Vec<u8>,
}

#[derive(Default)]
struct Arrivals {
    accepted: Vec<(LinkId, Session)>,
    failure: Option<String>,
}

/// A switchboard delivers no frames.
impl Inbox for Arrivals {
    fn accepted(&mut self, link: LinkId, _: Station, session: Session) {
        self.accepted.push((link, session));
    }

    fn frame(&mut self, _: LinkId, _: RawBytes<'_>) -> Pace {
        Pace::Continue
    }

    fn landing(&mut self, _: LinkId, _: RawBytes<'_>, _: usize) -> Option<Landing> {
        None
    }

    fn landed(&mut self, _: LinkId, _: RawBytes<'_>, _: usize) {}

    fn completed(&mut self, _: LinkId, _: Result<()>) {}

    fn failed(&mut self, _: LinkId, reason: &str) {
        self.failure = Some(reason.into());
    }
}

impl Arrivals {
    fn poll(board: &mut Switchboard<OwnedFd>) -> Self {
        let mut arrivals = Self::default();
        board.poll(&mut arrivals, &mut |socket, _| Ok(socket), &mut Vec::new());
        arrivals
    }
}

fn local_name(station: Station) -> SocketAddrAny {
    let name = format!("culvert-meeting-{}", station.worker);
    SocketAddrUnix::new_abstract_name(name.as_bytes()).expect("the name is short").into()
}

fn preparation(config: &Config) -> Preparation {
    let options = Options::new(config);
    Box::new(move |socket| match sockopt::socket_domain(socket)? {
        AddressFamily::UNIX => Ok(()),
        _ => options.apply(socket, false),
    })
}

impl Convener {
    /// Listens on this host, and on the network devices that `config` allows.
    pub fn open(config: &Config) -> Result<Self> {
        let (station, secret): (Station, Secret) = (random(), random());
        let mut boards =
            vec![Switchboard::listen(station, secret, &local_name(station), preparation(config))?];
        let mut invitation = Writer::new().field(STATION, station.as_bytes()).field(SECRET, &secret);
        let network = Network::discover(config)?;
        if !network.allowed.is_empty() {
            let board = network.listen(station, secret, preparation(config))?;
            let address =
                SocketAddr::try_from(board.local_address()?).attempting("learn the listener's port")?;
            invitation = invitation.field(PORT, &address.port().to_le_bytes());
            for device in &network.allowed {
                invitation = invitation.field(ADDRESS, &encode_ip(device.address));
            }
            boards.push(board);
        }
        Ok(Self { boards, invitation: invitation.finish() })
    }

    /// What [`attend`] needs. It holds a secret.
    pub fn invitation(&self) -> &[u8] {
        &self.invitation
    }

    /// The next guests, with their numbers and their sockets, which do not block. Empty if none comes in time.
    pub fn receive(&mut self, patience: Duration) -> Vec<(u32, OwnedFd)> {
        let (started, mut guests) = (Instant::now(), Vec::new());
        while let Some(left) = patience.checked_sub(started.elapsed()).filter(|_| guests.is_empty()) {
            poller::sleep(self.boards.iter().map(Switchboard::descriptor), Some(left));
            for board in &mut self.boards {
                for (link, session) in Arrivals::poll(board).accepted {
                    guests.extend(board.hand_over(link).map(|socket| (session.0 as u32, socket)));
                }
            }
        }
        guests
    }
}

/// Connects to a [`Convener`] as the guest with this number. The socket does not block.
pub fn attend(config: &Config, invitation: &[u8], number: u32, patience: Duration) -> Result<OwnedFd> {
    let invitation = Reader::new("invitation", invitation)?;
    let remote = Remote {
        station: invitation.required(STATION)?,
        session: Session(number.into()),
        secret: invitation.required(SECRET)?,
        same_host: false,
        transport: String::new(),
        per_byte: 0.0,
        address: Vec::new(),
        siblings: Vec::new(),
    };
    let station = random();
    let mut board = Switchboard::listen(station, random(), &local_name(station), preparation(config))?;
    let link = board.connect(&remote, local_name(remote.station)).or_else(|_| {
        let port = invitation.optional::<U16>(PORT)?.map_or(0, U16::get);
        let offered: Vec<IpAddr> = invitation.all(ADDRESS).filter_map(decode_ip).collect();
        let routes = Network::discover(config)?.routes(offered);
        if routes.is_empty() {
            return Err(Error::Unreachable(
                "it is on another host, and offers no network address that this one lacks; check \
                 UCX_NET_DEVICES and UCX_SINGLE_HOST there"
                    .into(),
            ));
        }
        board.connect_to_any(&remote, routes.into_iter().map(|ip| SocketAddr::new(ip, port).into()))
    })?;
    let started = Instant::now();
    while let Some(left) = patience.checked_sub(started.elapsed()) {
        poller::sleep([board.descriptor()], Some(left));
        if let Some(reason) = Arrivals::poll(&mut board).failure {
            return Err(Error::PeerFailed(reason));
        }
        if let Some(socket) = board.hand_over(link) {
            return Ok(socket);
        }
    }
    Err(Error::PeerFailed(format!("it has not answered within {patience:?}; check for a firewall")))
}
