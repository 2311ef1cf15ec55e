//! InfiniBand and RoCE through libibverbs: the transports `rc_verbs` and `ud_verbs`, one of each for a port.

mod abi;
mod library;

mod device;
mod objects;
mod watch;

mod cache;
mod clock;
mod ece;
mod pins;
mod port;

mod ud;

mod rc;

mod cm;

#[cfg(test)]
pub mod scripted;
#[cfg(test)]
mod soft_roce_tests;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::sync::Arc;

use super::doorway::Gate;
use super::{Attributes, Interface, Medium, Offloads, Secret, Station, Transport};
use crate::config::{Config, EceChoice, Wish};
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::memory::{Registration, Span};
use crate::sys::host;
use device::Device;
use ece::Options;
use library::Verbs;
use objects::{Completions, QueuePair, Shape};
use pins::Pins;
use port::Port;

/// An address has room for so many, each with both transports.
const MAX_PORTS: usize = 12;
/// The nanoseconds that posting a request takes.
const POSTING: f64 = 80.0;
/// The same with sequence numbers, a copy to send again, and a timer.
const POSTING_DATAGRAM: f64 = 250.0;
/// What a byte takes when the CPU makes the packets.
const DATAGRAM_PER_BYTE: f64 = 0.15;
/// With too many connections, the adapter fetches the state of each from memory before it sends.
const CONTEXT_MISS: f64 = 3_000.0;

/// The transports on this host's ports. The error says why there is none; a mistake in a variable is fatal.
pub fn discover(config: &Config) -> Result<Result<Vec<Box<dyn Transport>>, String>> {
    // Loading the library and its providers takes milliseconds.
    if host::rdma_ports().is_empty() {
        return Ok(Err("this host has no RDMA device".into()));
    }
    Verbs::system().map_or_else(|reason| Ok(Err(reason)), |library| discover_with(library, config))
}

fn discover_with(
    library: &'static Verbs,
    config: &Config,
) -> Result<Result<Vec<Box<dyn Transport>>, String>> {
    let (ports, skipped) = open_ports(library, config);
    let is_named = !config.net_devices.excludes;
    if let Some(mistake) = skipped.iter().find(|error| is_named || matches!(error, Error::Config(_)))
        && ports.is_empty()
        && (is_named || config.ib_gid_index.0.is_some())
    {
        return Err(Error::Config(mistake.to_string()));
    }
    for reason in &skipped {
        match is_named || !matches!(reason, Error::Unreachable(_)) {
            true => emit!(Warn, "skipping an RDMA device: {reason}"),
            false => emit!(Info, "skipping an RDMA device: {reason}"),
        }
    }
    if let (Some(port), Wish::Yes) = (ports.first(), config.ib_adaptive_routing) {
        return Err(Error::Config(format!(
            "UCX_IB_AR_ENABLE=yes, but verbs cannot tell whether the fabric of {port} routes adaptively; use try, \
             and UCX_IB_SL for a service level that does"
        )));
    }
    let mut found: Vec<Box<dyn Transport>> = Vec::new();
    let first_way = config
        .introductions
        .names
        .iter()
        .find(|name| ["rdmacm", "tcp", "sockcm", "*"].contains(&name.as_str()));
    let is_managed = match config.introductions.excludes {
        true => config.introductions.allows("rdmacm"),
        false => first_way.is_some_and(|name| name == "rdmacm" || name == "*"),
    };
    let gate = is_managed.then(|| Arc::new(cm::Ports(ports.clone().into())) as Arc<dyn Gate>);
    for port in ports {
        let limits = &port.device.limits;
        let reads = limits.max_qp_rd_atom.min(limits.max_qp_init_rd_atom);
        if config.transports.reliable_verbs() && limits.max_srq > 0 && reads > 0 {
            found.push(Box::new(Reliable {
                ece: offered_ece(&port)?,
                port: port.clone(),
                gate: gate.clone(),
            }));
        }
        if config.transports.datagram_verbs() {
            found.push(Box::new(Unreliable { port, gate: gate.clone() }));
        }
    }
    let none =
        || skipped.first().map_or("no suitable port is among UCX_NET_DEVICES".into(), Error::to_string);
    Ok(if found.is_empty() { Err(none()) } else { Ok(found) })
}

/// The ports that `config` allows, and the reasons why others of those cannot be used.
fn open_ports(library: &'static Verbs, config: &Config) -> (Vec<Arc<Port>>, Vec<Error>) {
    let (chosen, config) = (&config.net_devices, Arc::new(config.clone()));
    let may_be_chosen = |device: &str| {
        chosen.excludes || chosen.names.iter().any(|name| name.split(':').next() == Some(device))
    };
    let addresses = if_addrs::get_if_addrs().unwrap_or_default();
    let subnet_bits = |ip: IpAddr| {
        addresses.iter().find(|known| known.ip() == ip).map(|known| match &known.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        })
    };
    let (mut ports, mut skipped) = (Vec::new(), Vec::new());
    for device in Device::open_all(library, may_be_chosen) {
        let Ok(pins) =
            device.map(|device| Arc::new(Pins::new(device, &config))).map_err(|error| skipped.push(error))
        else {
            continue;
        };
        let Device { name, limits, .. } = &*pins.device;
        for number in (1..=limits.phys_port_cnt).filter(|number| chosen.allows(&format!("{name}:{number}"))) {
            match Port::new(&pins, number, &config, subnet_bits) {
                Ok(port) => ports.push(Arc::new(port)),
                Err(error) => skipped.push(error),
            }
        }
    }
    ports.sort_by(|a, b| a.cost(0.0).per_byte.total_cmp(&b.cost(0.0).per_byte));
    ports.truncate(MAX_PORTS);
    (ports, skipped)
}

/// A new queue pair reports all that the device supports.
fn offered_ece(port: &Port) -> Result<Option<Options>> {
    let (completions, choice) = (&Completions::new(&port.device, 1)?, port.config.rc_ece);
    let pair =
        QueuePair::new(Shape { kind: abi::IBV_QPT_RC, completions, shared: None, sends: 1, receives: 1 })?;
    let offered = Options::offered_by(&pair, choice);
    if offered.is_none() && !matches!(choice, EceChoice::Auto | EceChoice::Only(0)) {
        emit!(Warn, "UCX_RC_ECE={choice}: {port} supports none of that, and connects without ECE");
    }
    Ok(offered)
}

struct Reliable {
    port: Arc<Port>,
    ece: Option<Options>,
    gate: Option<Arc<dyn Gate>>,
}

impl Transport for Reliable {
    fn attributes(&self) -> Attributes {
        let (mut cost, config) = (self.port.cost(POSTING), &self.port.config);
        if config.expected_endpoints.0.is_some_and(|expected| expected > config.rc_max_endpoints.0) {
            cost.latency += CONTEXT_MISS;
        }
        Attributes {
            registration: cache::REGISTRATION,
            offloads: Offloads { transfers: pins::REACHED, atomics: self.port.pins.allows_atomics },
            copied_puts: rc::MAX_FRAME,
            ..Attributes::plain("rc_verbs", &self.port.to_string(), Medium::Network, rc::MAX_FRAME, cost)
        }
    }

    fn open(&self, station: Station, secret: Secret) -> Result<Box<dyn Interface>> {
        Ok(Box::new(rc::Connections::new(&self.port, station, secret, self.ece)?))
    }

    fn register(&self, span: Span) -> Result<Option<Box<dyn Registration>>> {
        self.port.pins.register(span)
    }

    fn gate(&self) -> Option<Arc<dyn Gate>> {
        self.gate.clone()
    }
}

struct Unreliable {
    port: Arc<Port>,
    gate: Option<Arc<dyn Gate>>,
}

impl Transport for Unreliable {
    fn gate(&self) -> Option<Arc<dyn Gate>> {
        self.gate.clone()
    }

    fn attributes(&self) -> Attributes {
        let mut cost = self.port.cost(POSTING_DATAGRAM);
        cost.per_byte += DATAGRAM_PER_BYTE;
        Attributes::plain("ud_verbs", &self.port.to_string(), Medium::Network, ud::MAX_FRAME, cost)
    }

    fn open(&self, station: Station, secret: Secret) -> Result<Box<dyn Interface>> {
        let config = &self.port.config;
        Ok(Box::new(ud::Datagrams::new(
            &self.port,
            station,
            secret,
            config.ud_receives.0,
            config.keep_alive.0,
        )?))
    }
}
