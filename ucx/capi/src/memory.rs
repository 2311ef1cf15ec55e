//! Mapping memory.

use std::ffi::{c_uint, c_void};
use std::ptr::null_mut;

use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::param::page_size;
use ucx::internal::create_shared_file;
use ucx::{Buffer, MemoryKind, Region};

use crate::abi::{Masked, Out, only_bits};
use crate::context::Context;
use crate::datatype::Ranges;
use crate::status::{Result, Status, refused, status};

const NONBLOCK: c_uint = 1 << 0;
const ALLOCATE: c_uint = 1 << 1;
const FIXED: c_uint = 1 << 2;
const SYMMETRIC_KEY: c_uint = 1 << 3;
const LOCK: c_uint = 1 << 4;

const LOCAL_READ_WRITE: c_uint = 3;
pub const REMOTE_READ: c_uint = 1 << 8;
pub const REMOTE_WRITE: c_uint = 1 << 9;
const EVERY_RIGHT: c_uint = LOCAL_READ_WRITE | REMOTE_READ | REMOTE_WRITE;

masked! { "ucp_mem_map_params_t" Params(u64) {
    address: *mut u8 = 0,
    length: usize = 1,
    flags: c_uint = 2,
    rights: c_uint = 3,
    memory_type: c_uint = 4,
}}

masked! { "ucp_mem_attr_t" Attributes(u64) {
    address: *mut u8 = 0,
    length: usize = 1,
    memory_type: c_uint = 2,
}}

masked! { "ucp_mem_advise_params_t" Advice(u64) {
    address: *mut u8 = 0,
    length: usize = 1,
    advice: c_uint = 2,
}}

#[derive(Default)]
pub struct Memory {
    /// Absent if the length is zero. It goes before the pages do.
    pub region: Option<Region>,
    pub rights: c_uint,
    pages: Option<Pages>,
}

/// What has to be undone to a range.
enum Pages {
    Mapped(*mut c_void, usize),
    Locked(*mut c_void, usize),
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the range was mapped or locked for this handle, which the client has given up.
        _ = unsafe {
            match *self {
                Self::Mapped(start, len) => mm::munmap(start, len),
                Self::Locked(start, len) => mm::munlock(start, len),
            }
        };
    }
}

impl Memory {
    pub fn buffer(&self) -> Buffer {
        self.region.as_ref().map_or(Buffer::host(null_mut(), 0), Region::buffer)
    }

    pub fn part(&self, start: *mut u8, len: usize) -> Result<Ranges> {
        if len == 0 {
            return Ok(Ranges::One(Buffer::host(std::ptr::dangling_mut(), 0)));
        }
        let (whole, size) = (self.buffer().as_ptr(), self.buffer().size());
        let offset = start.addr().wrapping_sub(whole.addr());
        let part = self.buffer().part(offset, len);
        let part = part
            .map_err(|_| invalid!("{len} bytes at {start:p} lie outside the {size} mapped at {whole:p}"))?;
        Ok(match &self.region {
            // A rendezvous may show the peer the region's key.
            Some(region) if self.rights == EVERY_RIGHT => Ranges::Registered(part, region.into(), offset),
            _ => Ranges::One(part),
        })
    }

    /// # Safety
    /// Whatever is at these addresses must be the client's to replace.
    unsafe fn allocate_at(&mut self, context: &Context, start: *mut u8, len: usize) -> Result<Region> {
        ucx::internal::memory_limits::check_possible(len)?;
        let file = create_shared_file("ucx-region", len)?;
        let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the caller's promise, and the pages outlast the region.
        unsafe {
            let mapped = mm::mmap(start.cast(), len, protection, flags, &file, 0);
            self.pages = Some(Pages::Mapped(mapped.map_err(|cause| refused("map memory", cause))?, len));
            Ok(context.inner.register_shared(start, len, file)?)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_mem_map(context: &Context, params: Masked<Params>, out: Out<Box<Memory>>) -> Status {
    status(|| {
        params.check().and(context.require_own())?;
        let len = params.length().get().ok_or_else(|| invalid!("ucp_mem_map needs a length"))?;
        let (start, flags) =
            (params.address().get().unwrap_or(null_mut()), params.flags().get().unwrap_or(0));
        let (kind, rights) =
            (context.kind(params.memory_type().get())?, params.rights().get().unwrap_or(EVERY_RIGHT));
        only_bits(
            flags.into(),
            (NONBLOCK | ALLOCATE | FIXED | SYMMETRIC_KEY | LOCK).into(),
            "the flags of a mapping",
        )?;
        only_bits(rights.into(), EVERY_RIGHT.into(), "the protection of a mapping")?;
        if flags & FIXED != 0
            && (flags & ALLOCATE == 0 || start.is_null() || !start.addr().is_multiple_of(page_size()))
        {
            return Err(invalid!(
                "UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE and the start of a page, not {start:p}"
            ));
        }
        if flags & NONBLOCK != 0 && flags & LOCK != 0 {
            return Err(invalid!("UCP_MEM_MAP_NONBLOCK and UCP_MEM_MAP_LOCK exclude each other"));
        }

        let mut memory = Box::new(Memory { rights, ..Memory::default() });
        // SAFETY: the caller's promise covers the range until it is unmapped.
        memory.region = unsafe {
            match (flags & (ALLOCATE | FIXED), kind.unwrap_or(MemoryKind::Host)) {
                _ if len == 0 => None,
                (0, _) => Some(
                    context
                        .inner
                        .register_buffer(context.locate(kind, start, len)?, rights & REMOTE_WRITE != 0)?,
                ),
                (ALLOCATE, kind) => Some(context.inner.allocate_on(kind, 0, len)?),
                (_, MemoryKind::Host) => Some(memory.allocate_at(context, start, len)?),
                (_, kind) => return Err(unsupported!("{kind} memory at a fixed address")),
            }
        };
        let buffer = memory.buffer();
        if flags & LOCK != 0 && buffer.kind() == MemoryKind::Host {
            // SAFETY: the range is mapped.
            unsafe { mm::mlock(buffer.as_ptr().cast(), len) }
                .map_err(|cause| refused("lock memory (see ulimit -l)", cause))?;
            if flags & ALLOCATE == 0 {
                memory.pages = Some(Pages::Locked(buffer.as_ptr().cast(), len));
            }
        }
        out.set(memory);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_mem_unmap(_context: *const Context, _memory: Option<Box<Memory>>) -> Status {
    Status::OK
}

#[unsafe(no_mangle)]
extern "C" fn ucp_mem_query(memory: &Memory, attributes: Masked<Attributes>) -> Status {
    status(|| {
        attributes.check()?;
        attributes.address().set(memory.buffer().as_ptr());
        attributes.length().set(memory.buffer().size());
        attributes.memory_type().set(memory.buffer().kind() as c_uint);
        Ok(())
    })
}

/// It is only advice, and pages are committed when they are touched. So this checks its arguments and no more.
#[unsafe(no_mangle)]
extern "C" fn ucp_mem_advise(_context: *const Context, memory: &Memory, params: Masked<Advice>) -> Status {
    const WILL_NEED: c_uint = 1;
    status(|| {
        params.check()?;
        match (params.address().get(), params.length().get(), params.advice().get()) {
            (Some(start), Some(len), Some(..=WILL_NEED)) => memory.part(start, len).map(drop),
            _ => Err(invalid!("ucp_mem_advise needs an address, a length and a ucp_mem_advice_t")),
        }
    })
}
