//! Symmetric arrays.

use std::collections::HashSet;
use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::PoisonError;
use std::sync::atomic::AtomicPtr;

use conduit::{Atomic, Error, Result, Word};
use zerocopy::{FromBytes, IntoBytes};

use super::{Pe, Remote, Shmem};
use crate::call::Call;
use crate::context::ContextState;
use crate::runtime::Runtime;

/// What an [`Array`] can hold: numbers, arrays of them, and structs without padding that derive `zerocopy`'s
/// `FromBytes` and `IntoBytes`.
pub trait Element: FromBytes + IntoBytes + Copy + Send + Sync + 'static {}

impl<T: FromBytes + IntoBytes + Copy + Send + Sync + 'static> Element for T {}

/// An array that every PE has a copy of, and whose copies all PEs can reach.
///
/// Dropping it takes no communication. Its memory is free again at the first allocation after all PEs have.
pub struct Array<'a, T> {
    shmem: &'a Shmem,
    pub(super) runtime: &'a Runtime,
    pub(super) start: *mut T,
    pub(super) len: usize,
    /// In the heap.
    pub(super) offset: usize,
    /// For each rank, where its heap is mapped, or null.
    pub(super) heaps: &'a [AtomicPtr<u8>],
    default_context: &'a ContextState,
}

// SAFETY: the elements are only ever copied, as other processes do at the same time.
unsafe impl<T: Element> Send for Array<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for Array<'_, T> {}

/// A range of an [`Array`], for a collective. A reference to an array converts to all of it.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a, T> {
    array: &'a Array<'a, T>,
    first: usize,
    pub(super) len: usize,
}

impl Shmem {
    /// Allocates an array of `len` elements on every PE, with all bits zero. Collective, and a
    /// [`barrier`](Self::barrier). If the heap is exhausted, or the PEs ask for different sizes, it fails on all.
    pub fn array<T: Element>(&self, len: usize) -> Result<Array<'_, T>> {
        const { assert!(size_of::<T>() > 0, "the elements of a symmetric array must have a size") };
        let (runtime, size) = (self.runtime, len.saturating_mul(size_of::<T>()));
        runtime.agree(runtime.job.world(), Call::named(c"array"), format_args!("{size} bytes"))?;
        self.settle(size, align_of::<T>())?;
        let start = runtime.claim(size.max(1), align_of::<T>(), true);
        runtime.quiet_and_sync()?;
        let (start, heaps) = (start?, runtime.heap.mapped_so_far());
        let offset = start.addr() - runtime.heap.as_ptr().addr();
        Ok(Array {
            shmem: self,
            runtime,
            start: start.cast(),
            len,
            offset,
            heaps,
            default_context: &runtime.default_context,
        })
    }

    /// Checks that all PEs want the same block, and frees those that all have dropped.
    fn settle(&self, size: usize, alignment: usize) -> Result<()> {
        let (world, dropped) =
            (self.runtime.job.world(), || self.dropped.lock().unwrap_or_else(PoisonError::into_inner));
        let mut offsets = dropped().clone();
        self.quiet()?;
        let wishes = world.all_gather_slice(&[[size, alignment, offsets.len()]])?;
        if let Some(pe) = wishes.iter().position(|wish| wish[..2] != wishes[0][..2]) {
            let [first, other] =
                [0, pe].map(|pe| format!("{} bytes aligned to {}", wishes[pe][0], wishes[pe][1]));
            return Err(Error::Invalid(format!(
                "PE 0 allocates {first}, but PE {pe} {other}; all PEs must allocate the same arrays in the same order"
            )));
        }
        if wishes.iter().any(|wish| wish[2] == 0) {
            return Ok(());
        }
        for theirs in world.all_gather(offsets.as_bytes())? {
            let theirs =
                HashSet::<usize>::from_iter(theirs.as_chunks().0.iter().copied().map(usize::from_ne_bytes));
            offsets.retain(|offset| theirs.contains(offset));
        }
        offsets.sort_unstable();
        dropped().retain(|offset| offsets.binary_search(offset).is_err());
        offsets.into_iter().for_each(|offset| _ = self.runtime.allocator().free(offset));
        Ok(())
    }
}

impl<T> Drop for Array<'_, T> {
    fn drop(&mut self) {
        self.shmem.dropped.lock().unwrap_or_else(PoisonError::into_inner).push(self.offset);
    }
}

impl<T: Element> Array<'_, T> {
    /// The number of elements on each PE.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The start of this PE's copy.
    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.start
    }

    /// The copy of a PE of the job. [`Context::at`](super::Context::at) reaches it through another context.
    #[inline]
    pub fn at(&self, pe: Pe) -> Result<Remote<'_, T>> {
        match self.heaps.get(pe as usize) {
            Some(heap) => Ok(Remote::new(self, self.default_context, pe, heap)),
            None => Err(self.default_context.team.no_such_pe(pe)),
        }
    }

    /// This PE's copy.
    #[inline]
    pub fn local(&self) -> Remote<'_, T> {
        let own = self.shmem.pe();
        Remote::new(self, self.default_context, own, &self.heaps[own as usize])
    }

    /// Some of the elements.
    pub fn part(&self, range: impl RangeBounds<usize>) -> Result<Part<'_, T>> {
        let first = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        let len = end
            .checked_sub(first)
            .ok_or_else(|| Error::Invalid(format!("the range {first}..{end} runs backwards")))?;
        check_range(self.len, first, len).map(|()| Part { array: self, first, len })
    }
}

impl<T: Element + Word> Array<'_, T> {
    /// Waits until an element of this PE's copy meets the condition, and returns the value that did. Other PEs
    /// change it by atomics or signals.
    pub fn wait_until(&self, index: usize, mut condition: impl FnMut(T) -> bool) -> Result<T> {
        check_range(self.len, index, 1)?;
        // SAFETY: the element lies in the array, and is aligned.
        let load = || unsafe { Atomic::Load.apply(self.start.add(index)) };
        let describe = || format!("waiting for element {index} of the array at heap+{}", self.offset);
        let found =
            self.runtime.find_or_wait(true, describe, || Some(load()).filter(|&value| condition(value)));
        Ok(found.expect("the wait ends with a value"))
    }
}

impl<T> fmt::Debug for Array<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Array({} elements at heap+{})", self.len, self.offset)
    }
}

impl<'a, T> From<&'a Array<'a, T>> for Part<'a, T> {
    fn from(array: &'a Array<'a, T>) -> Self {
        Self { array, first: 0, len: array.len }
    }
}

impl<T> Part<'_, T> {
    pub(super) fn start(&self) -> *mut u8 {
        self.array.start.wrapping_add(self.first).cast()
    }
}

/// Checks that `count` elements from `first` lie among `len`.
#[inline]
pub(super) fn check_range(len: usize, first: usize, count: usize) -> Result<()> {
    if first <= len && count <= len - first { Ok(()) } else { Err(outside(len, first, count)) }
}

#[cold]
fn outside(len: usize, first: usize, count: usize) -> Error {
    Error::Invalid(format!("{count} elements from index {first} do not fit in an array of {len}"))
}
