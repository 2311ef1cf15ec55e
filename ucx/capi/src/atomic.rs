//! Atomic operations.

use std::ffi::{c_uint, c_void};
use std::ptr::null_mut;

use ucx::{Atomic, Word};

use crate::abi::Masked;
use crate::context::Feature;
use crate::datatype::Datatype;
use crate::endpoint::Endpoint;
use crate::key::Key;
use crate::launch::{ALWAYS_REQUEST, Job, Params, REPLY_BUFFER, await_outcome};
use crate::memory::{REMOTE_READ, REMOTE_WRITE};
use crate::request::{Callback, Kind};
use crate::rma::{conclude_access, leave};
use crate::status::{Result, Status, StatusPointer, pointer};

const ADD: c_uint = 0;
const SWAP: c_uint = 1;
const COMPARE_SWAP: c_uint = 2;
const AND: c_uint = 3;
const OR: c_uint = 4;
const XOR: c_uint = 5;

/// # Safety
/// `operand` must be readable now, and the reply buffer valid until the operation has completed.
unsafe fn apply<W: Word>(
    endpoint: &Endpoint,
    operation: c_uint,
    operand: *const c_void,
    address: u64,
    key: &Key,
    params: Masked<Params>,
) -> Result<StatusPointer> {
    let worker = endpoint.worker();
    worker.context.require(if size_of::<W>() == 4 { Feature::Amo32 } else { Feature::Amo64 })?;
    let reply = params.reply_buffer().get().unwrap_or(null_mut()).cast::<W>();
    let kind = worker.context.kind(params.memory_type().get())?;
    for local in [operand.cast_mut().cast(), reply.cast::<u8>()].into_iter().filter(|local| !local.is_null())
    {
        if worker.context.locate(kind, local, size_of::<W>())?.kind() != ucx::MemoryKind::Host {
            return Err(unsupported!("an atomic whose operand or reply is in a GPU's memory"));
        }
    }
    // SAFETY: the caller's promise.
    let value = unsafe { operand.cast::<W>().read_unaligned() };
    let atomic = match operation {
        ADD => Atomic::Add(value),
        SWAP => Atomic::Swap(value),
        COMPARE_SWAP if reply.is_null() => return Err(invalid!("UCP_ATOMIC_OP_CSWAP needs a reply_buffer")),
        // SAFETY: the caller's promise.
        COMPARE_SWAP => Atomic::CompareSwap { expected: value, new: unsafe { reply.read_unaligned() } },
        AND => Atomic::And(value),
        OR => Atomic::Or(value),
        XOR => Atomic::Xor(value),
        _ => return Err(invalid!("{operation} is not an atomic operation")),
    };
    let (region, offset) =
        key.locate(address, size_of::<W>(), REMOTE_WRITE | if reply.is_null() { 0 } else { REMOTE_READ })?;
    params.allows_request_unless(|| reply.is_null() || key.mapped.is_some())?;
    // SAFETY: the caller's promise.
    let request = unsafe { endpoint.inner.start_atomic(region, offset, atomic, reply) }?;
    if reply.is_null() && !params.has(ALWAYS_REQUEST) && !request.is_complete() {
        // The operand has been copied, so there is nothing to wait for. The next flush reports a failure.
        worker.enter().state.counts.accesses += 1;
        return Ok(Status::OK.pointer());
    }
    conclude_access(worker, params, Job::plain(Kind::Access), request)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_atomic_op_nbx(
    endpoint: &Endpoint,
    operation: c_uint,
    operand: *const c_void,
    count: usize,
    address: u64,
    key: Option<&Key>,
    params: Masked<Params>,
) -> StatusPointer {
    pointer(|| {
        params.validate()?;
        let key = key
            .filter(|_| !operand.is_null())
            .ok_or_else(|| invalid!("an operand or a remote key is NULL"))?;
        // SAFETY: the caller's promise.
        unsafe {
            match (count, params.datatype().get().and_then(Datatype::element)) {
                (1, Some(4)) => apply::<u32>(endpoint, operation, operand, address, key, params),
                (1, Some(8)) => apply::<u64>(endpoint, operation, operand, address, key, params),
                _ => Err(invalid!("an atomic takes one element of a contiguous datatype of 4 or 8 bytes")),
            }
        }
    })
}

// The older forms.

/// Their operations have the same numbers as the newer ones.
#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_atomic_fetch_nb(
    endpoint: &Endpoint,
    operation: c_uint,
    value: u64,
    reply_buffer: *mut c_void,
    size: usize,
    address: u64,
    key: Option<&Key>,
    callback: Callback,
) -> StatusPointer {
    let narrow = value as u32;
    let operand = if size == 4 { (&raw const narrow).cast() } else { (&raw const value).cast() };
    let params = Params { reply_buffer, ..Params::older(Datatype::contiguous(size), callback, REPLY_BUFFER) };
    // SAFETY: the caller's promise.
    params.pass(|params| unsafe { ucp_atomic_op_nbx(endpoint, operation, operand, 1, address, key, params) })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_atomic_post(
    endpoint: &Endpoint,
    operation: c_uint,
    value: u64,
    size: usize,
    address: u64,
    key: Option<&Key>,
) -> Status {
    let Some(&operation) = [ADD, AND, OR, XOR].get(operation as usize) else {
        return invalid!("{operation} is not an atomic operation that can be posted");
    };
    // SAFETY: there is no reply, and any request is new.
    unsafe { leave(ucp_atomic_fetch_nb(endpoint, operation, value, null_mut(), size, address, key, None)) }
}

/// Declares the blocking forms for one width.
macro_rules! blocking_forms {
    ($word:ty: $add:ident, $compare_swap:ident, $($fetch:ident = $operation:ident),+) => {
        #[unsafe(no_mangle)]
        extern "C" fn $add(endpoint: &Endpoint, value: $word, address: u64, key: Option<&Key>) -> Status {
            ucp_atomic_post(endpoint, ADD, value.into(), size_of::<$word>(), address, key)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $compare_swap(
            endpoint: &Endpoint,
            expected: $word,
            new: $word,
            address: u64,
            key: Option<&Key>,
            result: *mut $word,
        ) -> Status {
            // SAFETY: the caller's promise.
            unsafe {
                result.write_unaligned(new);
                fetch(endpoint, COMPARE_SWAP, expected.into(), address, key, result)
            }
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $fetch(
            endpoint: &Endpoint,
            value: $word,
            address: u64,
            key: Option<&Key>,
            result: *mut $word,
        ) -> Status {
            // SAFETY: the caller's promise.
            unsafe { fetch(endpoint, $operation, value.into(), address, key, result) }
        })+
    };
}

/// # Safety
/// `result` must be writable.
unsafe fn fetch<W>(
    endpoint: &Endpoint,
    operation: c_uint,
    value: u64,
    address: u64,
    key: Option<&Key>,
    result: *mut W,
) -> Status {
    let worker = endpoint.worker();
    // SAFETY: the caller's promise, and the request is new.
    unsafe {
        await_outcome(
            worker,
            ucp_atomic_fetch_nb(
                endpoint,
                operation,
                value,
                result.cast(),
                size_of::<W>(),
                address,
                key,
                None,
            ),
        )
    }
}

blocking_forms!(u32: ucp_atomic_add32, ucp_atomic_cswap32, ucp_atomic_fadd32 = ADD, ucp_atomic_swap32 = SWAP);
blocking_forms!(u64: ucp_atomic_add64, ucp_atomic_cswap64, ucp_atomic_fadd64 = ADD, ucp_atomic_swap64 = SWAP);
