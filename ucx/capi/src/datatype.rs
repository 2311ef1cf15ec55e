//! Datatypes: turning a buffer, a count and a type into ranges of memory.
//!
//! The functions of a generic type may only run inside the client's own calls. So such data is packed when it is
//! sent, and unpacked when its receive completes, and travels between two buffers of ours.

use std::ffi::c_void;
use std::ptr::NonNull;

use ucx::{Buffer, MemoryKind, Region, Sink, Source};

use crate::abi::{Masked, Out};
use crate::context::Context;
use crate::launch::{Job, Params};
use crate::request::{Kind, Outcome};
use crate::status::{Result, Status, status};

const CLASS_BITS: u32 = 3;
const CLASS: u64 = (1 << CLASS_BITS) - 1;
const CONTIGUOUS: u64 = 0;
const IOV: u64 = 2;
const GENERIC: u64 = 7;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Datatype(u64);

pub const BYTES: Datatype = Datatype::contiguous(1);

impl Datatype {
    pub const fn contiguous(element: usize) -> Self {
        Self((element as u64) << CLASS_BITS)
    }

    /// The size of an element, if the type is contiguous.
    #[inline(always)]
    pub fn element(self) -> Option<usize> {
        (self.0 & CLASS == CONTIGUOUS).then_some((self.0 >> CLASS_BITS) as usize)
    }

    fn generic(self) -> *mut Generic {
        std::ptr::with_exposed_provenance_mut((self.0 & !CLASS) as usize)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Piece {
    start: *mut u8,
    len: usize,
}

type Start = unsafe extern "C" fn(*mut c_void, *mut c_void, usize) -> *mut c_void;

/// A type that is used in one direction may lack the functions of the other.
#[derive(Clone, Copy)]
#[repr(C)]
struct Functions {
    start_pack: Option<Start>,
    start_unpack: Option<Start>,
    packed_size: Option<unsafe extern "C" fn(*mut c_void) -> usize>,
    pack: Option<unsafe extern "C" fn(*mut c_void, usize, *mut u8, usize) -> usize>,
    unpack: Option<unsafe extern "C" fn(*mut c_void, usize, *const u8, usize) -> Status>,
    finish: Option<unsafe extern "C" fn(*mut c_void)>,
}

#[repr(align(8))]
struct Generic {
    functions: Functions,
    context: *mut c_void,
}

/// One packing or unpacking. It has its own copy of the functions, since `finish` may destroy the type.
struct Conversion {
    functions: Functions,
    state: *mut c_void,
}

fn needed<F>(function: Option<F>, name: &str) -> Result<F> {
    function.ok_or_else(|| invalid!("the generic datatype has no {name} function"))
}

impl Conversion {
    /// Also returns the packed size.
    fn start(Data { start, count }: Data, datatype: Datatype, is_source: bool) -> Result<(Self, usize)> {
        // SAFETY: `ucp_dt_create_generic` made the type, and the client's functions get what they expect.
        unsafe {
            let Generic { functions, context } = *datatype.generic().as_ref().ok_or(Status::INVALID_PARAM)?;
            let packed_size = needed(functions.packed_size, "packed_size")?;
            let begin = match is_source {
                true => needed(functions.start_pack, "start_pack")?,
                false => needed(functions.start_unpack, "start_unpack")?,
            };
            let state = begin(context, start.cast(), count);
            Ok((Self { functions, state }, packed_size(state)))
        }
    }

    fn pack(self, into: Buffer) -> Result<()> {
        let (mut packed, len) = (0, into.size());
        while packed < len {
            let (pack, room) = (needed(self.functions.pack, "pack")?, len - packed);
            // SAFETY: there is that much room.
            let added = unsafe { pack(self.state, packed, into.as_ptr().add(packed), room) };
            if !(1..=room).contains(&added) {
                return Err(invalid!("a generic datatype packed {added} bytes at offset {packed} of {len}"));
            }
            packed += added;
        }
        Ok(())
    }
}

impl Drop for Conversion {
    fn drop(&mut self) {
        // SAFETY: the state is finished once.
        self.functions.finish.inspect(|finish| unsafe { finish(self.state) });
    }
}

/// What is left to do when an operation completes.
#[derive(Default)]
pub struct Staging {
    /// Its spare capacity is the buffer.
    bytes: Vec<u8>,
    unpacking: Option<Conversion>,
    /// The length to unpack, for an operation that does not tell.
    pub known_len: Option<usize>,
    /// A stream receive that ends with fewer bytes has been cut short.
    pub least: usize,
    is_cancelled: bool,
}

impl Staging {
    fn with_room(len: usize) -> Result<(Box<Self>, Buffer)> {
        let mut staging = Box::<Self>::default();
        staging.bytes.try_reserve_exact(len).map_err(|_| Status::NO_MEMORY)?;
        let buffer = Buffer::host(staging.bytes.as_mut_ptr(), len);
        Ok((staging, buffer))
    }

    pub fn cancelled(mut self: Box<Self>) -> Box<Self> {
        self.is_cancelled = true;
        self
    }

    /// Returns the operation's final status.
    #[inline(never)]
    #[expect(clippy::boxed_local, reason = "callers on the fast path need no room for it")]
    pub fn finish(self: Box<Self>, Outcome { status: so_far, info }: Outcome) -> Status {
        if so_far != Status::OK {
            return so_far;
        }
        let len = self.known_len.unwrap_or(info.len);
        let unpacked = match &self.unpacking {
            Some(Conversion { functions, state }) if len > 0 => match needed(functions.unpack, "unpack") {
                // SAFETY: that much has been received into the buffer.
                Ok(unpack) => unsafe { unpack(*state, 0, self.bytes.as_ptr(), len) },
                Err(status) => status,
            },
            _ => Status::OK,
        };
        match len < self.least {
            true if self.is_cancelled => Status::CANCELED,
            true => Status::CONNECTION_RESET,
            false => unpacked,
        }
    }
}

/// A buffer and a count, which the client keeps valid until the operation has completed.
#[derive(Clone, Copy)]
pub struct Data {
    start: *mut u8,
    count: usize,
}

/// Where the bytes of an operation are.
pub enum Ranges {
    One(Buffer),
    /// With the offset in that region.
    Registered(Buffer, NonNull<Region>, usize),
    Many(Vec<Buffer>),
}

impl Data {
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub unsafe fn new(start: *const c_void, count: usize) -> Self {
        Self { start: start.cast_mut().cast(), count }
    }

    /// The bytes, if they are contiguous and nothing is wrong with them.
    #[inline(always)]
    pub fn contiguous(self, params: Masked<Params>) -> Option<(*mut u8, usize)> {
        let len = match params.datatype().get() {
            None => self.count,
            Some(datatype) => datatype.element()?.checked_mul(self.count)?,
        };
        (!self.start.is_null() || len == 0).then_some((self.start, len))
    }

    fn pieces<'a>(self) -> Result<&'a [Piece]> {
        match self.count {
            0 => Ok(&[]),
            count if self.start.is_null() => Err(invalid!("a list of {count} pieces is NULL")),
            // SAFETY: see the type.
            count => Ok(unsafe { std::slice::from_raw_parts(self.start.cast(), count) }),
        }
    }

    fn len(self, element: usize) -> Result<usize> {
        let (count, len) =
            (self.count, element.checked_mul(self.count).filter(|&len| len <= isize::MAX as usize));
        len.ok_or_else(|| invalid!("{count} elements of {element} bytes are too many"))
    }

    /// Checks the parameters too. Generic data is packed if it `is_source`.
    pub fn resolve(
        self,
        context: &Context,
        params: Masked<Params>,
        kind: Kind,
        is_source: bool,
    ) -> Result<(Ranges, Job)> {
        params.validate()?;
        let datatype = params.datatype().get().unwrap_or(BYTES);
        let (named, mut job) = (context.kind(params.memory_type().get())?, Job::plain(kind));
        let ranges = match (datatype.0 & CLASS, datatype.element()) {
            (_, Some(element)) => match params.memory().get() {
                Some(memory) if !memory.is_null() => {
                    // SAFETY: the caller's promise.
                    unsafe { &*memory }.part(self.start, self.len(element)?)?
                }
                _ => Ranges::One(context.locate(named, self.start, self.len(element)?)?),
            },
            (IOV, _) => {
                let pieces = self.pieces()?.iter().filter(|piece| piece.len > 0);
                let located = pieces.map(|piece| context.locate(named, piece.start, piece.len));
                match located.collect::<Result<Vec<_>>>()? {
                    pieces if pieces.len() == 1 => Ranges::One(pieces[0]),
                    pieces => Ranges::Many(pieces),
                }
            }
            (GENERIC, _) => {
                let (conversion, len) = Conversion::start(self, datatype, is_source)?;
                let (mut staging, buffer) = Staging::with_room(len)?;
                match is_source {
                    true => conversion.pack(buffer)?,
                    false => staging.unpacking = Some(conversion),
                }
                job.staging = Some(staging);
                Ranges::One(buffer)
            }
            (class, _) => return Err(unsupported!("datatypes of class {class}")),
        };
        job.memory = ranges.buffers().first().map_or(MemoryKind::Host, |first| first.kind());
        Ok((ranges, job))
    }
}

fn is_host(pieces: &[Buffer]) -> bool {
    pieces.iter().all(|piece| piece.kind() == MemoryKind::Host)
}

impl Ranges {
    pub fn buffers(&self) -> &[Buffer] {
        match self {
            Self::One(buffer) | Self::Registered(buffer, ..) => std::slice::from_ref(buffer),
            Self::Many(pieces) => pieces,
        }
    }

    pub fn len(&self) -> usize {
        self.buffers().iter().map(|piece| piece.size()).sum()
    }

    /// The same bytes in a buffer that the job owns.
    pub fn copy_aside(self, job: &mut Job) -> Result<Self> {
        let ((staging, copy), mut filled) = (Staging::with_room(self.len())?, 0);
        for piece in self.buffers() {
            // SAFETY: the copy has room for all pieces, which are the client's until the call returns.
            unsafe {
                let place = copy.as_ptr().add(filled);
                place.write_bytes(0, piece.size());
                piece.read(0, std::slice::from_raw_parts_mut(place, piece.size()))?;
            }
            filled += piece.size();
        }
        job.staging = Some(staging);
        Ok(Self::One(copy))
    }

    /// Fills the front of the ranges, which must be long enough.
    pub fn fill(&self, mut bytes: &[u8]) -> Result<()> {
        for piece in self.buffers() {
            let (part, rest) = bytes.split_at(piece.size().min(bytes.len()));
            // SAFETY: see `Data`.
            unsafe { piece.write(0, part) }?;
            bytes = rest;
        }
        Ok(())
    }

    pub fn source(self) -> Source<'static> {
        // SAFETY: see `Data`. A job keeps its staging, and the client its regions, for as long.
        unsafe {
            let slice =
                |piece: &Buffer| std::slice::from_raw_parts(piece.as_ptr().cast_const(), piece.size());
            match self {
                Self::One(buffer) => Source::buffer(buffer),
                Self::Registered(buffer, region, offset) => {
                    Source::registered(region.as_ref(), offset, buffer.size()).expect("it is part of that")
                }
                Self::Many(pieces) if is_host(&pieces) => Source::gathered(pieces.iter().map(slice)),
                Self::Many(pieces) => Source::buffers(pieces),
            }
        }
    }

    pub fn sink(self) -> Sink<'static> {
        // SAFETY: as for `source`.
        unsafe {
            let slice = |piece: &Buffer| std::slice::from_raw_parts_mut(piece.as_ptr(), piece.size());
            match self {
                Self::One(buffer) => Sink::buffer(buffer),
                Self::Registered(buffer, region, offset) => {
                    Sink::registered(region.as_ref(), offset, buffer.size()).expect("it is part of that")
                }
                Self::Many(pieces) if is_host(&pieces) => Sink::scattered(pieces.iter().map(slice)),
                Self::Many(pieces) => Sink::buffers(pieces),
            }
        }
    }
}

masked! { "ucp_datatype_attr_t" Attributes(u64) {
    packed_size: usize = 0,
    buffer: *mut u8 = 1,
    count: usize = 2,
}}

#[unsafe(no_mangle)]
extern "C" fn ucp_dt_create_generic(
    functions: Option<&Functions>,
    context: *mut c_void,
    out: Out<Datatype>,
) -> Status {
    status(|| {
        let functions = *functions.ok_or_else(|| invalid!("the functions of a generic datatype are NULL"))?;
        let generic = Box::into_raw(Box::new(Generic { functions, context }));
        out.set(Datatype(generic.expose_provenance() as u64 | GENERIC));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_dt_destroy(datatype: Datatype) {
    if datatype.0 & CLASS == GENERIC {
        // SAFETY: `ucp_dt_create_generic` made it, and the client gives it up.
        drop(unsafe { Box::from_raw(datatype.generic()) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_dt_query(datatype: Datatype, attributes: Masked<Attributes>) -> Status {
    status(|| {
        attributes.check()?;
        if !attributes.packed_size().is_present() {
            return Ok(());
        }
        let start = attributes.buffer().get().unwrap_or(std::ptr::null_mut());
        let data = Data { start, count: attributes.count().get().unwrap_or(1) };
        attributes.packed_size().set(match (datatype.0 & CLASS, datatype.element()) {
            (_, Some(element)) => data.len(element)?,
            (IOV | GENERIC, _) if start.is_null() => {
                return Err(invalid!("ucp_dt_query needs a buffer for this type"));
            }
            (IOV, _) => data.pieces()?.iter().map(|piece| piece.len).sum(),
            (GENERIC, _) => Conversion::start(data, datatype, true)?.1,
            (class, _) => return Err(unsupported!("datatypes of class {class}")),
        });
        Ok(())
    })
}
