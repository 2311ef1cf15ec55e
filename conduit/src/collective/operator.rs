//! What a reduction does with its operands.

use std::marker::PhantomData;

use zerocopy::{FromBytes, IntoBytes};

/// How to combine two arrays, element by element. The operation must be associative.
///
/// It runs while the program polls or waits, in any of its threads, and must not communicate.
pub trait Operator: Send + Sync {
    /// The size of an element in bytes.
    fn element_size(&self) -> usize;

    /// If not, operands keep the order of the members, which may take more messages between hosts.
    fn is_commutative(&self) -> bool;

    /// Replaces each of `count` elements of `left` by its combination with that of `right`.
    ///
    /// # Safety
    /// Both must be valid for `count` elements, and must not overlap. A reduction passes arrays that are
    /// aligned as its caller's are, up to 16 bytes.
    unsafe fn combine(&self, left: *mut u8, right: *const u8, count: usize);
}

/// A commutative [`Operator`] that is written in C.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    /// The size of an element in bytes.
    pub element_size: usize,
    /// See [`Operator::combine`].
    pub combine: unsafe extern "C" fn(left: *mut u8, right: *const u8, count: usize),
}

impl Operator for Reduction {
    #[inline]
    fn element_size(&self) -> usize {
        self.element_size
    }

    fn is_commutative(&self) -> bool {
        true
    }

    #[inline]
    unsafe fn combine(&self, left: *mut u8, right: *const u8, count: usize) {
        // SAFETY: whoever started the reduction vouches for the function.
        unsafe { (self.combine)(left, right, count) }
    }
}

/// An [`Operator`] made of a function of two elements.
#[derive(Clone, Copy, Debug)]
pub struct Elementwise<T, F> {
    function: F,
    commutative: bool,
    element: PhantomData<fn(T) -> T>,
}

impl<T, F: Fn(T, T) -> T> Elementwise<T, F> {
    /// For a function whose operands may be swapped, such as a sum.
    pub const fn commutative(function: F) -> Self {
        Self { function, commutative: true, element: PhantomData }
    }

    /// For a function whose left operand must come from the lower members.
    pub const fn in_order(function: F) -> Self {
        Self { function, commutative: false, element: PhantomData }
    }
}

impl<T: FromBytes + IntoBytes, F: Fn(T, T) -> T + Send + Sync> Operator for Elementwise<T, F> {
    fn element_size(&self) -> usize {
        size_of::<T>()
    }

    fn is_commutative(&self) -> bool {
        self.commutative
    }

    unsafe fn combine(&self, left: *mut u8, right: *const u8, count: usize) {
        #[cfg(target_arch = "x86_64")]
        if count >= WORTH_WIDE_VECTORS && is_x86_feature_detected!("avx2") {
            // SAFETY: the caller's promise, and the CPU has those instructions.
            return unsafe { self.combine_with_avx2(left, right, count) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.combine_each(left, right, count) }
    }
}

/// Fewer elements would not fill a turn of the loop.
#[cfg(target_arch = "x86_64")]
const WORTH_WIDE_VECTORS: usize = 16;

impl<T: FromBytes + IntoBytes, F: Fn(T, T) -> T> Elementwise<T, F> {
    /// # Safety
    /// As for [`Operator::combine`].
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn combine_with_avx2(&self, left: *mut u8, right: *const u8, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.combine_each(left, right, count) }
    }

    /// # Safety
    /// As for [`Operator::combine`].
    #[inline(always)]
    unsafe fn combine_each(&self, left: *mut u8, right: *const u8, count: usize) {
        for index in 0..count {
            // SAFETY: the caller's promise, and any bytes are a `T`.
            unsafe {
                let (left, right) = (left.cast::<T>().add(index), right.cast::<T>().add(index));
                left.write_unaligned((self.function)(left.read_unaligned(), right.read_unaligned()));
            }
        }
    }
}
