//! Remote keys: what a peer needs to reach a region.

use std::fmt;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use memmap2::MmapRaw;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::ipc::Export;
use super::lender;
use super::table::{Pass, RegionId, Span, Usage};
use crate::error::Result;
use crate::gpu::MemoryKind;
use crate::record::{Reader, Writer};
use crate::sys::host::HostId;
use crate::sys::shared_file;

/// Random, and so different for every context anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct ContextId([u8; 8]);

impl fmt::Display for ContextId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", u64::from_be_bytes(self.0))
    }
}

const REGION: u8 = 1;
const MAPPABLE: u8 = 2;
/// The index of one of the owner's transports, then that transport's own key.
const TRANSPORT_KEY: u8 = 3;
const EXPORT: u8 = 4;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct RegionField {
    owner: ContextId,
    id: RegionId,
    start: U64,
    len: U64,
    kind: u8,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Mappable {
    pub host: HostId,
    pub pass: Pass,
}

pub(super) fn pack<'a>(
    owner: ContextId,
    id: RegionId,
    span: Span,
    mappable: Option<Mappable>,
    export: Option<Export>,
    transport_keys: impl Iterator<Item = (u8, &'a [u8])>,
) -> Vec<u8> {
    let (start, len) = ((span.start.addr() as u64).into(), (span.len as u64).into());
    let region = RegionField { owner, id, start, len, kind: span.kind as u8 };
    let mut record = Writer::new().field(REGION, region.as_bytes());
    if let Some(mappable) = mappable {
        record = record.field(MAPPABLE, mappable.as_bytes());
    }
    if let Some(export) = export {
        record = record.field(EXPORT, export.as_bytes());
    }
    for (index, key) in transport_keys {
        record = record.field(TRANSPORT_KEY, &[&[index], key].concat());
    }
    record.finish()
}

/// The right to read and write a peer's [`Region`](crate::Region), through an endpoint to any worker of
/// the context that owns it.
#[derive(Clone)]
pub struct RemoteKey(Arc<Unpacked>);

struct Unpacked {
    owner: ContextId,
    id: RegionId,
    /// In the owner's address space.
    span: Span,
    pass: Option<Pass>,
    mapping: OnceLock<MmapRaw>,
    export: Option<Box<Export>>,
    transport_keys: Vec<(u8, Arc<[u8]>)>,
}

impl RemoteKey {
    /// `mapping_host` is this host, unless shared memory is switched off.
    pub(crate) fn unpack(bytes: &[u8], mapping_host: Option<HostId>) -> Result<Self> {
        let record = Reader::new("key", bytes)?;
        let region: RegionField = record.required(REGION)?;
        let mappable =
            record.optional::<Mappable>(MAPPABLE)?.filter(|found| Some(found.host) == mapping_host);
        let span = Span {
            start: std::ptr::without_provenance_mut(region.start.get() as usize),
            len: usize::try_from(region.len.get()).map_err(|_| record.damaged())?,
            kind: *MemoryKind::ALL.get(usize::from(region.kind)).ok_or_else(|| record.damaged())?,
            gpu: None,
            allows: Usage::Write,
        };
        // Alignment is checked against the owner's address, so a mapping must share it.
        if mappable.is_some() && (!span.start.cast::<u64>().is_aligned() || span.kind != MemoryKind::Host) {
            return Err(record.damaged());
        }
        let transport_keys = record.all(TRANSPORT_KEY).filter_map(<[u8]>::split_first);
        Ok(Self(Arc::new(Unpacked {
            owner: region.owner,
            id: region.id,
            span,
            pass: mappable.map(|found| found.pass),
            mapping: OnceLock::new(),
            export: record.optional(EXPORT)?.map(Box::new),
            transport_keys: transport_keys.map(|(&index, key)| (index, key.into())).collect(),
        })))
    }

    /// The size of the region in bytes.
    pub fn size(&self) -> usize {
        self.0.span.len
    }

    /// Whether the region is shared memory on this host, and both contexts allow shared memory.
    pub fn is_mappable(&self) -> bool {
        self.0.pass.is_some()
    }

    /// Maps the region into this process and returns its start, or `None` if it is not
    /// [mappable](Self::is_mappable).
    ///
    /// From then on a put, get or atomic with this key is a plain memory access. The mapping lasts as long
    /// as the key and its clones, whatever becomes of the owner. The first call waits for the owner's
    /// process to run, but not for it to call the library.
    #[doc(alias = "rkey_ptr")]
    pub fn map(&self) -> Result<Option<NonNull<u8>>> {
        if let (None, Some(pass)) = (self.0.mapping.get(), self.0.pass) {
            let mapping = shared_file::map(lender::borrow(self.0.owner, self.0.id, pass)?, self.size())?;
            // If another thread was quicker, its mapping serves.
            let _ = self.0.mapping.set(mapping);
        }
        Ok(self.mapped())
    }

    #[inline]
    pub(crate) fn mapped(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.0.mapping.get()?.as_mut_ptr())
    }

    #[inline]
    pub(crate) fn region(&self) -> RegionId {
        self.0.id
    }

    #[inline]
    pub(crate) fn owner(&self) -> ContextId {
        self.0.owner
    }

    pub(super) fn export(&self) -> Option<&Export> {
        self.0.export.as_deref()
    }

    /// Where the region is at its owner.
    #[inline]
    pub fn kind(&self) -> MemoryKind {
        self.0.span.kind
    }

    /// The key that the owner's transport number `index` issued, if it issued one.
    #[inline]
    pub(crate) fn transport_key(&self, index: u8) -> Option<&Arc<[u8]>> {
        self.0.transport_keys.iter().find(|(issuer, _)| *issuer == index).map(|(_, key)| key)
    }

    /// Checks an access before anything is sent, and returns its address at the owner.
    #[inline]
    pub(crate) fn locate(&self, offset: u64, len: usize, alignment: usize) -> Result<usize> {
        self.0.span.locate(offset, len, alignment).map(<*mut u8>::addr)
    }
}

impl fmt::Debug for RemoteKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "RemoteKey({} bytes of context {})", self.size(), self.0.owner)
    }
}
