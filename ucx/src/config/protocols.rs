//! The values that steer the choice of protocol, and show it.

use std::fmt::{self, Display};

use log::LevelFilter;

use super::size::Threshold;
use super::table::Value;
use super::values::{Flag, LogLevel};

/// The value of `UCX_RNDV_THRESH`.
#[derive(Clone, Copy, Debug)]
pub struct RendezvousThreshold {
    within_host: Threshold,
    between_hosts: Threshold,
}

impl RendezvousThreshold {
    /// The threshold for a peer on this host, or on another.
    pub fn at(&self, same_host: bool) -> Threshold {
        if same_host { self.within_host } else { self.between_hosts }
    }
}

impl Value for RendezvousThreshold {
    fn parse(text: &str) -> Result<Self, String> {
        let (mut intra, mut inter, mut both) = (None, None, None);
        for item in text.to_ascii_lowercase().split(',') {
            let (slot, size) = match item.split_once(':').map(|(key, size)| (key.trim(), size)) {
                Some(("intra", size)) => (&mut intra, size),
                Some(("inter", size)) => (&mut inter, size),
                _ => (&mut both, item),
            };
            // A repeat is more likely a number with a comma in it, such as 65,536, than a change of mind.
            if slot.replace(Threshold::parse(size.trim()).map_err(|_| Self::syntax())?).is_some() {
                return Err(Self::syntax());
            }
        }
        let rest = both.unwrap_or(Threshold::Auto);
        Ok(Self { within_host: intra.unwrap_or(rest), between_hosts: inter.unwrap_or(rest) })
    }

    fn syntax() -> String {
        format!("{}, or two of those as intra:X,inter:Y", Threshold::syntax())
    }
}

impl Display for RendezvousThreshold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.within_host == self.between_hosts {
            true => self.within_host.fmt(out),
            false => write!(out, "intra:{},inter:{}", self.within_host, self.between_hosts),
        }
    }
}

/// How a rendezvous moves its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// The receiver reads the sender's buffer.
    Read,
    /// The sender writes the receiver's buffer.
    Write,
    /// The data is copied through the transport in pieces.
    Pipelined,
}

/// One of UCX's names for a scheme, with the nearest scheme here.
#[derive(Clone, Copy, Debug)]
pub struct SchemeChoice(&'static str, Option<Scheme>);

const SCHEMES: [SchemeChoice; 7] = [
    SchemeChoice("auto", None),
    SchemeChoice("get_zcopy", Some(Scheme::Read)),
    SchemeChoice("rkey_ptr", Some(Scheme::Read)),
    SchemeChoice("put_zcopy", Some(Scheme::Write)),
    SchemeChoice("am", Some(Scheme::Pipelined)),
    SchemeChoice("get_ppln", Some(Scheme::Pipelined)),
    SchemeChoice("put_ppln", Some(Scheme::Pipelined)),
];

impl SchemeChoice {
    /// `None` leaves the choice to the costs.
    pub fn forced(&self) -> Option<Scheme> {
        self.1
    }
}

impl Value for SchemeChoice {
    fn parse(text: &str) -> Result<Self, String> {
        SCHEMES.into_iter().find(|choice| choice.0.eq_ignore_ascii_case(text)).ok_or_else(Self::syntax)
    }

    fn syntax() -> String {
        format!("one of {}", SCHEMES.map(|choice| choice.0).join(", "))
    }
}

impl Display for SchemeChoice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0)
    }
}

/// The value of `UCX_PROTO_INFO`. The tables are few, so whatever asks UCX for some asks for all.
#[derive(Clone, Debug)]
pub struct ProtocolInfo {
    text: String,
    on: bool,
}

impl ProtocolInfo {
    /// Whether to print the protocol tables.
    pub fn is_on(&self) -> bool {
        self.on
    }

    /// Settles what `auto` means.
    pub(super) fn follow(&mut self, level: LogLevel) {
        if self.text == "auto" {
            self.on = level.1 >= LevelFilter::Debug;
        }
    }
}

impl Value for ProtocolInfo {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        // UCX takes any other text for a pattern, and one with no wildcard selects nothing.
        let selects_some = text == "used" || text.contains(['*', '?', '[']);
        Ok(Self { on: Flag::parse(&text).map_or(selects_some, |flag| flag.0), text })
    }

    fn syntax() -> String {
        "y, n or auto; used, or a pattern such as *tag*, counts as y".into()
    }
}

impl Display for ProtocolInfo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}
