//! Put, get, atomics, ordering, waiting and locks.

use std::ffi::c_int;

use conduit::{Atomic, Event, Result, Word};
use shmem::internal::{Comparison, Completion, ContextState, Peer, Runtime, Signal, Strides, WaitSet};

/// `struct culvert_where`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Where {
    pe: c_int,
    element_size: u16,
    implicit: bool,
}

impl Where {
    /// Starts an operation, which is told the size of an element, and ends the routine.
    #[inline(always)]
    unsafe fn perform(
        self,
        runtime: &Runtime,
        context: usize,
        start: impl FnOnce(Peer<'_>, usize) -> Result<Event>,
    ) -> Result<()> {
        // SAFETY: no program may destroy a context that is in use.
        let peer = unsafe { runtime.peer(context, self.pe) }?;
        let completion = if self.implicit { Completion::Implicit } else { Completion::Blocking };
        peer.finish(start(peer, self.element_size.into())?, completion)
    }
}

/// `struct culvert_atomic`. The pointers are to values of the operation's type.
#[repr(C)]
struct AtomicCall {
    operator: c_int,
    fetches: bool,
    operand: *const u8,
    expected: *const u8,
    fetched: *mut u8,
}

#[inline]
unsafe fn atomic<W: Word>(peer: Peer<'_>, dest: *mut u8, call: &AtomicCall) -> Result<Event> {
    // SAFETY: each operator comes with the values that it needs, and `fetched` is the program's.
    unsafe {
        let operand = || call.operand.cast::<W>().read();
        // In the order of `enum culvert_operator`.
        let atomic = match call.operator {
            0 => Atomic::Load,
            1 => Atomic::Add(operand()),
            2 => Atomic::And(operand()),
            3 => Atomic::Or(operand()),
            4 => Atomic::Xor(operand()),
            5 => Atomic::Swap(operand()),
            _ => Atomic::CompareSwap { expected: call.expected.cast::<W>().read(), new: operand() },
        };
        peer.atomic(dest.cast(), atomic, call.fetches.then_some(call.fetched.cast()))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn culvert_copy(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: C has checked the remote range, and the crate's contract covers the local one.
    unsafe { shmem::internal::copy(source, dest, len) }
}

entry_points! { runtime, call;
    fn culvert_put(context: usize, dest: *mut u8, source: *const u8, count: usize, to: Where) {
        to.perform(runtime, context, |peer, size| peer.put(dest, source, count, size))
    }
    fn culvert_get(context: usize, dest: *mut u8, source: *const u8, count: usize, from: Where) {
        from.perform(runtime, context, |peer, size| peer.get(dest, source, count, size))
    }
    fn culvert_iput(context: usize, dest: *mut u8, source: *const u8, strides: &Strides, pe: c_int) {
        runtime.peer(context, pe)?.put_strided(dest, source, *strides)
    }
    fn culvert_iget(context: usize, dest: *mut u8, source: *const u8, strides: &Strides, pe: c_int) {
        runtime.peer(context, pe)?.get_strided(dest, source, *strides)
    }
    fn culvert_put_signal(
        context: usize, dest: *mut u8, source: *const u8, count: usize, to: Where, signal: &Signal
    ) {
        to.perform(runtime, context, |peer, size| peer.put_signal(dest, source, (count, size), *signal))
    }
    fn culvert_atomic(context: usize, dest: *mut u8, operation: &AtomicCall, on: Where) {
        on.perform(runtime, context, |peer, width| match width {
            4 => atomic::<u32>(peer, dest, operation),
            _ => atomic::<u64>(peer, dest, operation),
        })
    }

    fn culvert_fence(context: usize) { runtime.context(context)?.map_or(Ok(()), ContextState::fence) }
    fn culvert_quiet(context: usize) { runtime.context(context)?.map_or(Ok(()), ContextState::quiet) }
    fn culvert_pe_quiet(context: usize, pes: *const c_int, count: usize) {
        runtime.context(context)?.map_or(Ok(()), |context| context.quiet_at(pes, count))
    }

    /// Returns the bits that passed.
    fn culvert_wait_until(comparison: &Comparison) -> u64 {
        runtime.look_at_one(*comparison, true).map(Option::unwrap_or_default)
    }
    fn culvert_test(comparison: &Comparison) -> bool {
        Ok(runtime.look_at_one(*comparison, false)?.is_some())
    }
    fn culvert_all(set: &WaitSet) -> bool { runtime.look_at_all(*set) }
    fn culvert_any(set: &WaitSet) -> usize { Ok(runtime.look_for_any(*set)?.unwrap_or(usize::MAX)) }
    fn culvert_some(set: &WaitSet, indices: *mut usize) -> usize { runtime.look_for_some(*set, indices) }
    fn culvert_signal_fetch(address: *const u64) -> u64 { runtime.fetch_signal(address) }

    fn culvert_set_lock(lock: *mut u8) { runtime.set_lock(lock) }
    /// Whether this took the lock.
    fn culvert_try_lock(lock: *mut u8) -> bool { runtime.try_lock(lock) }
    fn culvert_clear_lock(lock: *mut u8) { runtime.clear_lock(lock) }
}
