//! A worker's address: who it is, the secret that callers must know, and its interfaces.

use zerocopy::little_endian::F32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::Result;
use crate::record::{Reader, Writer};
use crate::sys::host::HostId;
use crate::transport::{Attributes, Remote, Secret, Session, Station, WorkerId};

const IDENTITY: u8 = 1;
/// One for each interface, in order: the transport's name, a zero byte, and the interface's own address.
const INTERFACE: u8 = 2;
/// For each interface, the nanoseconds that a byte takes, as a 32-bit float.
const SPEEDS: u8 = 3;
/// As slow as a modem. Anything slower is taken for damage.
const SLOWEST: f64 = 1e6;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Identity {
    pub worker: WorkerId,
    pub secret: Secret,
    pub host: HostId,
}

/// Each interface comes with its own address.
pub fn pack(identity: &Identity, interfaces: &[(&Attributes, Vec<u8>)]) -> Vec<u8> {
    let speeds =
        Vec::from_iter(interfaces.iter().map(|(attributes, _)| F32::new(attributes.cost.per_byte as f32)));
    let start = Writer::new().field(IDENTITY, identity.as_bytes()).field(SPEEDS, speeds.as_bytes());
    let add = |record: Writer, (attributes, address): &(&Attributes, Vec<u8>)| {
        record.field(INTERFACE, &[attributes.transport.as_bytes(), &[0], address].concat())
    };
    interfaces.iter().fold(start, add).finish()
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
        let speeds =
            record.all(SPEEDS).find_map(|field| <[F32]>::ref_from_bytes(field).ok()).unwrap_or_default();
        let remote = |(field, interface): (&[u8], u8)| {
            let end_of_name = field.iter().position(|&byte| byte == 0).ok_or_else(|| record.damaged())?;
            Ok(Remote {
                station: Station { worker, interface },
                session: Session::default(),
                secret,
                per_byte: speeds
                    .get(usize::from(interface))
                    .map(|speed| f64::from(speed.get()))
                    .filter(|&time| time < SLOWEST)
                    .unwrap_or(0.0),
                same_host: host == this_host,
                transport: String::from_utf8_lossy(&field[..end_of_name]).into_owned(),
                address: field[end_of_name + 1..].to_vec(),
                siblings: Vec::new(),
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

/// The same address, with only the interfaces that reach other hosts. The rest keep their places, without a name.
pub fn network_only(bytes: &[u8]) -> Result<Vec<u8>> {
    let record = Reader::new("address", bytes)?;
    let is_local =
        |field: &[u8]| [&b"self\0"[..], b"shm\0", b"cma\0"].iter().any(|name| field.starts_with(name));
    let fields = [IDENTITY, SPEEDS, INTERFACE]
        .into_iter()
        .flat_map(|tag| record.all(tag).map(move |field| (tag, field)));
    let add = |copy: Writer, (tag, field)| {
        copy.field(tag, if tag == INTERFACE && is_local(field) { &[0] } else { field })
    };
    Ok(fields.fold(Writer::new(), add).finish())
}

/// A number that tells the worker with this address from every other.
pub fn worker_number(bytes: &[u8]) -> Result<u64> {
    let Identity { worker, .. } = Reader::new("address", bytes)?.required(IDENTITY)?;
    Ok(u64::from_be_bytes(zerocopy::transmute!(worker.context)).wrapping_add(worker.serial.get().into()))
}
