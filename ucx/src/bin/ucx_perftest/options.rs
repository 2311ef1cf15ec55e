//! The command line.

use std::net::IpAddr;
use std::path::PathBuf;

use lexopt::prelude::*;
use rustix::thread::CpuSet;

use crate::failure::Result;
use crate::plan::{Settings, number};

pub const USAGE: &str = include_str!("usage.txt");
const DEFAULT_PORT: u16 = 13337;

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub final_only: bool,
    pub csv: bool,
    pub thousands: bool,
}

#[derive(Default)]
pub struct Options {
    pub help: bool,
    /// The host that a client calls.
    pub server: Option<String>,
    pub loopback: bool,
    pub listen: Option<IpAddr>,
    pub port: u16,
    pub ipv6: bool,
    pub cpus: Vec<usize>,
    pub batch_files: Vec<PathBuf>,
    pub style: Style,
    pub settings: Settings,
}

impl Options {
    pub fn parse(mut parser: lexopt::Parser) -> Result<Self> {
        let mut options = Self { port: DEFAULT_PORT, ..Self::default() };
        while let Some(argument) = parser.next()? {
            match argument {
                Short('h') | Long("help") => return Ok(Self { help: true, ..Self::default() }),
                Short('l') => options.loopback = true,
                Short('6') => options.ipv6 = true,
                Short('f') => options.style.final_only = true,
                Short('v') => options.style.csv = true,
                Short('N') => options.style.thousands = true,
                Short('b') => options.batch_files.push(parser.value()?.into()),
                Short('p') => {
                    options.port = bounded("-p", &parser.value()?.string()?, u16::MAX.into())? as u16
                }
                Short('c') => {
                    let cpu = |text| bounded("-c", text, CpuSet::MAX_CPU - 1);
                    options.cpus = parser.value()?.string()?.split(',').map(cpu).collect::<Result<_>>()?;
                }
                Long("listen") => options.listen = Some(parser.value()?.parse()?),
                Short(flag) => options.settings.take(flag, &mut parser)?,
                Value(host) if options.server.is_none() => options.server = Some(host.string()?),
                other => return Err(other.unexpected().into()),
            }
        }
        if options.loopback && options.server.is_some() {
            return Err("-l runs in one process, and takes no server".into());
        }
        if options.listen.is_some() && !options.is_server() {
            return Err("--listen is for the server".into());
        }
        Ok(options)
    }

    pub fn is_server(&self) -> bool {
        self.server.is_none() && !self.loopback
    }
}

fn bounded(flag: &str, text: &str, most: usize) -> Result<usize> {
    number(text, 0..=most).map_err(|failure| failure.within(format_args!("{flag} {text:?}")))
}
