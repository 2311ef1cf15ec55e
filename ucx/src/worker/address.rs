//! A worker's address: who it is, the secret that callers must know, and its interfaces.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::Result;
use crate::record::{Reader, Writer};
use crate::sys::host::HostId;
use crate::transport::{Remote, Secret, Station, WorkerId};

const IDENTITY: u8 = 1;
/// One for each interface, in order: the transport's name, a zero byte, and the interface's own address.
const INTERFACE: u8 = 2;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Identity {
    pub worker: WorkerId,
    pub secret: Secret,
    pub host: HostId,
}

pub fn pack<'a>(identity: &Identity, interfaces: impl Iterator<Item = (&'a str, Vec<u8>)>) -> Vec<u8> {
    let start = Writer::new().field(IDENTITY, identity.as_bytes());
    let add = |record: Writer, (name, address): (&str, Vec<u8>)| {
        record.field(INTERFACE, &[name.as_bytes(), &[0], &address].concat())
    };
    interfaces.fold(start, add).finish()
}

pub struct Address {
    pub worker: WorkerId,
    pub host: HostId,
    pub interfaces: Vec<Remote>,
}

impl Address {
    pub fn unpack(bytes: &[u8], this_host: HostId) -> Result<Self> {
        let record = Reader::new("address", bytes)?;
        let Identity { worker, secret, host } = record.required(IDENTITY)?;
        let remote = |(field, interface): (&[u8], u8)| {
            let end_of_name = field.iter().position(|&byte| byte == 0).ok_or_else(|| record.damaged())?;
            Ok(Remote {
                station: Station { worker, interface },
                secret,
                same_host: host == this_host,
                transport: String::from_utf8_lossy(&field[..end_of_name]).into_owned(),
                address: field[end_of_name + 1..].to_vec(),
            })
        };
        let interfaces = record.all(INTERFACE).zip(0..=u8::MAX).map(remote).collect::<Result<_>>()?;
        Ok(Self { worker, host, interfaces })
    }

    /// The names of its transports, for a message.
    pub fn transports(&self) -> String {
        let mut names: Vec<&str> = self.interfaces.iter().map(|remote| &*remote.transport).collect();
        names.dedup();
        names.join(", ")
    }
}
