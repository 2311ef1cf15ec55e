//! Remote keys. A packed one is the mapping's address and rights, and then the key of its region, if it has one.

use std::ffi::{c_int, c_uint, c_void};

use ucx::RemoteKey;

use crate::abi::{Masked, Out, Wrapping, only_bits};
use crate::endpoint::Endpoint;
use crate::memory::{Memory, REMOTE_READ, REMOTE_WRITE};
use crate::status::{Result, Status, status};

const PACKED: Wrapping = Wrapping { mark: *b"\xc7K", what: "remote key" };

masked! { "ucp_memh_pack_params_t" PackParams(u64) {
    flags: u64 = 0,
}}

masked! { "ucp_rkey_compare_params_t" CompareParams(u64) {} }

pub struct Key {
    inner: Option<RemoteKey>,
    start: u64,
    rights: c_uint,
    /// Where the region is in this process, if it is.
    pub mapped: Option<*mut u8>,
    packed: Vec<u8>,
}

impl Key {
    /// The region's key and the offset in it, if the key gives these rights to those bytes.
    #[inline]
    pub fn locate(&self, address: u64, len: usize, rights: c_uint) -> Result<(&RemoteKey, usize)> {
        match self.inner.as_ref().zip(self.offset(address, len)) {
            Some(found) if rights & !self.rights == 0 => Ok(found),
            _ => Err(self.refusal(address, len, rights)),
        }
    }

    /// Where those bytes are in this process, if they are.
    #[inline(always)]
    pub fn place(&self, address: u64, len: usize) -> Option<*mut u8> {
        Some(self.mapped?.wrapping_add(self.offset(address, len)?))
    }

    #[inline]
    fn size(&self) -> usize {
        self.inner.as_ref().map_or(0, RemoteKey::size)
    }

    #[inline]
    fn offset(&self, address: u64, len: usize) -> Option<usize> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        (offset <= self.size().checked_sub(len)?).then_some(offset)
    }

    #[cold]
    fn refusal(&self, address: u64, len: usize, rights: c_uint) -> Status {
        match rights & !self.rights {
            0 => invalid!(
                "{len} bytes at {address:#x} lie outside the key's {} at {:#x}",
                self.size(),
                self.start
            ),
            REMOTE_READ => {
                invalid!("the memory at {address:#x} was mapped without UCP_MEM_MAP_PROT_REMOTE_READ")
            }
            _ => invalid!("the memory at {address:#x} was mapped without UCP_MEM_MAP_PROT_REMOTE_WRITE"),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_rkey_pack(
    _context: *const c_void,
    memory: &Memory,
    buffer: Out<*mut u8>,
    size: Out<usize>,
) -> Status {
    let (start, key) = (
        memory.buffer().as_ptr().addr() as u64,
        memory.region.as_ref().map_or(&[][..], |region| region.key()),
    );
    let packed = PACKED.wrap(&[&start.to_le_bytes(), &(memory.rights as u16).to_le_bytes(), key]);
    status(|| packed.map(|(start, len)| (buffer.set(start), size.set(len)).0))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_memh_pack(
    memory: &Memory,
    params: Masked<PackParams>,
    buffer: Out<*mut u8>,
    size: Out<usize>,
) -> Status {
    match params
        .check()
        .and_then(|()| only_bits(params.flags().get().unwrap_or(0), 0, "the flags of ucp_memh_pack"))
    {
        Ok(()) => ucp_rkey_pack(std::ptr::null(), memory, buffer, size),
        Err(status) => status,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_rkey_buffer_release(buffer: *mut c_void) {
    // SAFETY: it is from `Wrapping::wrap`.
    unsafe { libc::free(buffer) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_memh_buffer_release(buffer: *mut c_void, _params: *const c_void) {
    // SAFETY: the caller's promise.
    unsafe { ucp_rkey_buffer_release(buffer) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_ep_rkey_unpack(
    endpoint: &Endpoint,
    packed: *const u8,
    out: Out<Box<Key>>,
) -> Status {
    status(|| {
        // SAFETY: the caller's promise.
        let packed = unsafe { PACKED.open(packed) }?;
        let parts =
            packed.split_first_chunk().and_then(|(start, rest)| Some((start, rest.split_first_chunk()?)));
        let (start, (rights, key)) = parts.ok_or_else(|| invalid!("the remote key is damaged"))?;
        let (start, rights) = (u64::from_le_bytes(*start), c_uint::from(u16::from_le_bytes(*rights)));
        let inner = (!key.is_empty()).then(|| endpoint.worker().context.inner.unpack_key(key)).transpose()?;
        let give_way =
            |error: &_| say!(Info, "accesses will be messages, since the memory cannot be mapped: {error}");
        // A mapping could be both read and written.
        let mappable = inner.as_ref().filter(|_| rights & REMOTE_READ != 0 && rights & REMOTE_WRITE != 0);
        let mapped =
            mappable.and_then(|key| key.map().inspect_err(give_way).ok()?).map(|start| start.as_ptr());
        out.set(Box::new(Key { inner, start, rights, mapped, packed: packed.to_vec() }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_rkey_destroy(_key: Option<Box<Key>>) {}

#[unsafe(no_mangle)]
extern "C" fn ucp_rkey_ptr(key: &Key, address: u64, out: Out<*mut u8>) -> Status {
    status(|| {
        let start = key.mapped.ok_or(Status::UNREACHABLE)?;
        out.set(start.wrapping_add(key.offset(address, 1).ok_or(Status::INVALID_ADDRESS)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_rkey_compare(
    _worker: *const c_void,
    first: &Key,
    second: &Key,
    params: Masked<CompareParams>,
    order: Out<c_int>,
) -> Status {
    status(|| params.check().map(|()| order.set(first.packed.cmp(&second.packed) as c_int)))
}
