//! The `tcp` transport: one interface for each network device, and loopback for peers on this host.

mod favourites;
mod filler;
mod network;
mod options;
mod reader;
mod writer;

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use super::switchboard::Switchboard;
use super::{
    Attributes, Cost, Effort, Inbox, Interface, LinkId, Medium, Reach, Remote, Secret, Sent, Station,
    Transport,
};
use crate::config::Config;
use crate::error::{Attempting, Error, Result};
use crate::logging::emit;
use crate::memory::RawBytes;
use crate::sys::host::NetDevice;
use crate::sys::numa;
use favourites::Favourites;
pub use network::{Network, decode_ip, encode_ip};
pub use options::Options;
pub use reader::Reader;
use writer::{UNCOPIED, Writer};

/// On the wire each frame follows its length, in 32 little-endian bits.
const LENGTH_PREFIX: usize = 4;
/// Long enough that the system calls for it do not count. It also bounds what a link buffers.
const MAX_FRAME: usize = (1 << 20) + 64;
/// A network is slower than loopback, and has more peers.
const MAX_NETWORK_FRAME: usize = (256 << 10) + 64;
/// While there are favourites, the other links are looked at in one of so many polls.
const OTHERS_EVERY: u32 = 8;
/// Many such frames share one system call.
const MAX_SHORT: usize = 8 << 10;
/// The nanoseconds that sending on a socket takes.
const SYSTEM_CALL: f64 = 2_000.0;
/// The same with all that the kernel does for a packet of its own, at both ends.
const PACKET: f64 = 5_000.0;
/// Taken for a device that reports no speed.
const USUAL_MEGABITS: u32 = 10_000;

pub struct Tcp {
    device: NetDevice,
    network: Arc<Network>,
    options: Options,
}

impl Tcp {
    /// Loopback, and unless every peer is on this host, the devices that `config` allows.
    pub fn discover(config: &Config) -> Result<Vec<Self>> {
        let (chosen, options, devices) = (&config.net_devices, Options::new(config), NetDevice::list()?);
        let rdma_ports = if chosen.excludes { Vec::new() } else { crate::sys::host::rdma_ports() };
        let present: Vec<&str> =
            devices.iter().map(|device| &device.name).chain(&rdma_ports).map(|name| &**name).collect();
        let absent: Vec<&str> =
            chosen.names.iter().map(|name| &**name).filter(|name| !present.contains(name)).collect();
        if !chosen.excludes && !absent.is_empty() {
            let (absent_names, present_names) = (absent.join(", "), present.join(", "));
            if absent.len() == chosen.names.len() {
                return Err(Error::Config(format!(
                    "UCX_NET_DEVICES=\"{chosen}\" names no device that is up here: expected all, or some of \
                     {present_names}"
                )));
            }
            emit!(
                Warn,
                "UCX_NET_DEVICES: skipping {absent_names}; the devices that are up are {present_names}"
            );
        }
        let loopback = devices.iter().find(|device| device.address.is_loopback()).cloned();
        let network = Arc::new(Network::of(config, devices));
        let devices = loopback.into_iter().chain(network.allowed.iter().cloned());
        Ok(devices.map(|device| Self { device, network: network.clone(), options }).collect())
    }
}

impl Transport for Tcp {
    fn attributes(&self) -> Attributes {
        let NetDevice { name, address, .. } = &self.device;
        let (medium, cost) = match address.is_loopback() {
            true => (Medium::Host, Cost { overhead: PACKET, latency: 1_000.0, per_byte: 0.2 }),
            false => {
                let megabits = self.device.megabits_per_second().unwrap_or(USUAL_MEGABITS);
                let cost =
                    Cost { overhead: PACKET, latency: 10_000.0, per_byte: 8_000.0 / f64::from(megabits) };
                (
                    Medium::Network,
                    numa::distance_to_net_device(name).map_or(cost, |far| cost.at_distance(far)),
                )
            }
        };
        let max_frame = if address.is_loopback() { MAX_FRAME } else { MAX_NETWORK_FRAME };
        Attributes {
            max_short: MAX_SHORT,
            uncopied_overhead: SYSTEM_CALL,
            calls_kernel: true,
            ..Attributes::plain("tcp", name, medium, max_frame, cost)
        }
    }

    fn open(&self, station: Station, secret: Secret) -> Result<Box<dyn Interface>> {
        let (any_port, options) = (SocketAddr::new(self.device.address, 0), self.options);
        let prepare = Box::new(move |socket: &OwnedFd| options.apply(socket, any_port.ip().is_loopback()));
        let links = match any_port.ip().is_loopback() {
            true => Switchboard::listen(station, secret, &any_port.into(), prepare)?,
            false => self.network.listen(station, secret, prepare)?.patrolled(options.liveness)?,
        };
        let bound = SocketAddr::try_from(links.local_address()?).attempting("learn the listener's port")?;
        Ok(Box::new(TcpInterface {
            device: self.device.clone(),
            network: self.network.clone(),
            address: SocketAddr::new(self.device.address, bound.port()),
            links,
            favourites: Favourites::default(),
            unwatched: Vec::new(),
            written: Vec::new(),
            ready: Vec::new(),
            scratch: Vec::new(),
            polls: 0,
            has_slept: false,
        }))
    }
}

struct Stream {
    socket: OwnedFd,
    reader: Reader,
    writer: Writer,
    /// In the interface's `written`.
    written: bool,
    watching_writable: bool,
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

struct TcpInterface {
    device: NetDevice,
    network: Arc<Network>,
    address: SocketAddr,
    links: Switchboard<Stream>,
    favourites: Favourites,
    /// The links that have left the poller, for whose members the kernel does more work on every packet. They were
    /// favourites when a round of reads ended that had no sleep in it.
    unwatched: Vec<LinkId>,
    /// The links that were sent on since the last push, or still hold output.
    written: Vec<LinkId>,
    ready: Vec<LinkId>,
    /// One receive buffer for all links.
    scratch: Vec<u8>,
    polls: u32,
    /// In this round of the favourites.
    has_slept: bool,
}

fn decode_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    Some(SocketAddr::new(decode_ip(rest)?, u16::from_le_bytes(*port)))
}

impl TcpInterface {
    /// A last part of `uncopied` bytes or more is written from where it is.
    #[inline]
    fn write(&mut self, link: LinkId, parts: &[RawBytes<'_>], uncopied: usize) -> Sent {
        let Some(stream) = self.links.channel(link) else { return Sent::Full };
        let first = !std::mem::replace(&mut stream.written, true);
        if first {
            self.written.push(link);
        }
        stream.writer.send(&stream.socket, parts, first, uncopied)
    }

    /// Returns whether any output left.
    fn write_out(&mut self) -> bool {
        let mut progressed = false;
        let links = &mut self.links;
        self.written.retain(|&link| {
            let Some(stream) = links.channel(link) else { return false };
            progressed |= stream.writer.push(&stream.socket);
            stream.written = stream.writer.holds_output();
            let written = stream.written;
            if !written && std::mem::take(&mut stream.watching_writable) {
                links.watch_writable(link, false);
            }
            written
        });
        progressed
    }

    fn read(&mut self, link: LinkId, inbox: &mut dyn Inbox) -> bool {
        let Some(stream) = self.links.channel(link) else { return false };
        match stream.reader.receive(&stream.socket, &mut self.scratch, link, inbox) {
            Ok(false) => return false,
            Ok(true) if self.favourites.note(link) && !std::mem::take(&mut self.has_slept) => self.unwatch(),
            Ok(true) => {}
            Err(reason) => {
                self.forget(link);
                self.links.fail(link, &reason, inbox);
            }
        }
        true
    }

    /// Stops at the first that has anything, so that the program has it sooner.
    #[inline]
    fn read_favourites(&mut self, inbox: &mut dyn Inbox) -> bool {
        for _ in 0..self.favourites.links().len() {
            let link = self.favourites.links()[0];
            self.favourites.take_turns();
            if self.read(link, inbox) {
                return true;
            }
        }
        false
    }

    fn read_all(&mut self, inbox: &mut dyn Inbox, unwatched_too: bool) -> bool {
        let mut establish = |socket, theirs| {
            let (reader, writer) = (Reader::default(), Writer::new(theirs));
            Ok(Stream { socket, reader, writer, written: false, watching_writable: false })
        };
        let mut happened = self.links.poll(inbox, &mut establish, &mut self.ready);
        let is_unread = |link: &&LinkId| unwatched_too || !self.favourites.links().contains(link);
        self.ready.extend(self.unwatched.iter().filter(is_unread));
        while let Some(link) = self.ready.pop() {
            happened |= self.read(link, inbox);
        }
        self.unwatched.retain(|&link| self.favourites.links().contains(&link) || !self.links.watch(link));
        happened
    }

    fn unwatch(&mut self) {
        for &link in self.favourites.links() {
            if let Some(stream) = self.links.channel(link).filter(|_| !self.unwatched.contains(&link)) {
                stream.watching_writable = false;
                self.links.unwatch(link);
                self.unwatched.push(link);
            }
        }
    }

    fn forget(&mut self, link: LinkId) {
        self.favourites.forget(link);
        self.unwatched.retain(|&other| other != link);
    }
}

impl Interface for TcpInterface {
    fn address(&self) -> Vec<u8> {
        [&self.address.port().to_le_bytes()[..], &encode_ip(self.address.ip())].concat()
    }

    fn reach(&self, remote: &Remote) -> Option<Reach> {
        let (ours, theirs) = (self.address.ip(), decode_address(&remote.address)?.ip());
        if remote.same_host || ours.is_loopback() || theirs.is_loopback() {
            return (remote.same_host && ours.is_loopback() && theirs.is_loopback()).then_some(Reach::Direct);
        }
        if self.network.is_own(theirs) || ours.is_ipv4() != theirs.is_ipv4() {
            return None;
        }
        Some(if self.device.shares_subnet_with(theirs) { Reach::Direct } else { Reach::Routed })
    }

    fn connect(&mut self, remote: &Remote) -> Result<LinkId> {
        let address = decode_address(&remote.address).expect("`reach` has read it");
        let others = remote.siblings.iter().filter_map(|other| Some(decode_address(other)?.ip()));
        let others =
            self.network.routes(others.collect()).into_iter().map(|ip| SocketAddr::new(ip, address.port()));
        self.links.connect_to_any(remote, std::iter::once(address).chain(others).map(Into::into))
    }

    fn send(&mut self, link: LinkId, parts: &[RawBytes<'_>]) -> Sent {
        self.write(link, parts, UNCOPIED)
    }

    fn send_uncopied(&mut self, link: LinkId, parts: &[RawBytes<'_>]) -> Sent {
        self.write(link, parts, 1)
    }

    fn append(&mut self, link: LinkId, len: usize) -> Option<NonNull<u8>> {
        self.links.channel(link).filter(|stream| stream.written)?.writer.room(len)
    }

    fn push(&mut self) {
        self.write_out();
    }

    fn poll(&mut self, inbox: &mut dyn Inbox, effort: Effort) -> bool {
        let has_written = !self.written.is_empty() && self.write_out();
        if effort == Effort::Thorough || self.favourites.links().is_empty() {
            return has_written | self.read_all(inbox, true);
        }
        self.polls = self.polls.wrapping_add(1);
        let are_others_due = self.polls.is_multiple_of(OTHERS_EVERY);
        has_written | (are_others_due && self.read_all(inbox, false)) | self.read_favourites(inbox)
    }

    fn arm(&mut self) -> bool {
        self.has_slept = true;
        // The kernel may have no room for one at the moment.
        self.unwatched.retain(|&link| !self.links.watch(link));
        if !self.unwatched.is_empty() {
            return false;
        }
        for &link in &self.written {
            if let Some(stream) = self.links.channel(link)
                && stream.writer.holds_output()
                && !std::mem::replace(&mut stream.watching_writable, true)
            {
                self.links.watch_writable(link, true);
            }
        }
        !self.links.has_hidden_work()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.links.descriptor())
    }

    fn close(&mut self, link: LinkId) {
        self.forget(link);
        self.written.retain(|&other| other != link);
        self.links.close(link);
    }
}
