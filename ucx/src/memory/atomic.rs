//! Atomic operations on 32- and 64-bit words.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// An atomic operation on a word of type `W`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Atomic<W> {
    /// Leaves the word as it is.
    Load,
    /// Adds, wrapping round.
    Add(W),
    /// Bitwise and.
    And(W),
    /// Bitwise or.
    Or(W),
    /// Bitwise exclusive or.
    Xor(W),
    /// Replaces the word.
    Swap(W),
    /// Replaces the word if it has the expected value.
    CompareSwap {
        /// The value that the word must have.
        expected: W,
        /// The value that it then gets.
        new: W,
    },
}

/// The types that atomics work on: `u32` and `u64`.
pub trait Word: Copy + Default + Into<u64> + sealed::Truncate {}

mod sealed {
    pub trait Truncate {
        fn truncate(value: u64) -> Self;
    }
}

impl Word for u32 {}
impl sealed::Truncate for u32 {
    #[inline]
    fn truncate(value: u64) -> Self {
        value as u32
    }
}

impl Word for u64 {}
impl sealed::Truncate for u64 {
    #[inline]
    fn truncate(value: u64) -> Self {
        value
    }
}

impl<W: Word> Atomic<W> {
    /// Applies the operation with the CPU, and returns what the word held before.
    ///
    /// # Safety
    /// `word` must be aligned and valid for atomic reads and writes.
    #[inline]
    pub unsafe fn apply(self, word: *mut W) -> W {
        // SAFETY: the caller's promise, and the width is that of `W`.
        W::truncate(unsafe { RawAtomic::from(self).apply(word.cast(), size_of::<W>()) })
    }
}

/// The discriminants travel in frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Operator {
    Load = 0,
    Add = 1,
    And = 2,
    Or = 3,
    Xor = 4,
    Swap = 5,
    CompareSwap = 6,
}

impl Operator {
    pub fn from_code(code: u8) -> Option<Self> {
        use Operator::*;
        [Load, Add, And, Or, Xor, Swap, CompareSwap].into_iter().find(|&operator| operator as u8 == code)
    }
}

/// An [`Atomic`] without its type.
#[derive(Clone, Copy, Debug)]
pub struct RawAtomic {
    pub operator: Operator,
    pub operand: u64,
    pub expected: u64,
}

impl<W: Word> From<Atomic<W>> for RawAtomic {
    #[inline]
    fn from(atomic: Atomic<W>) -> Self {
        let none = W::default();
        let (operator, operand, expected) = match atomic {
            Atomic::Load => (Operator::Load, none, none),
            Atomic::Add(operand) => (Operator::Add, operand, none),
            Atomic::And(operand) => (Operator::And, operand, none),
            Atomic::Or(operand) => (Operator::Or, operand, none),
            Atomic::Xor(operand) => (Operator::Xor, operand, none),
            Atomic::Swap(operand) => (Operator::Swap, operand, none),
            Atomic::CompareSwap { expected, new } => (Operator::CompareSwap, new, expected),
        };
        Self { operator, operand: operand.into(), expected: expected.into() }
    }
}

impl RawAtomic {
    /// Returns what the word held before.
    ///
    /// # Safety
    /// `width` must be 4 or 8, and `word` aligned to it and valid for atomic reads and writes.
    #[inline]
    pub unsafe fn apply(self, word: *mut u8, width: usize) -> u64 {
        macro_rules! apply_to {
            ($word:expr, $integer:ty) => {{
                let (word, operand) = ($word, self.operand as $integer);
                match self.operator {
                    Operator::Load => word.load(SeqCst),
                    Operator::Add => word.fetch_add(operand, SeqCst),
                    Operator::And => word.fetch_and(operand, SeqCst),
                    Operator::Or => word.fetch_or(operand, SeqCst),
                    Operator::Xor => word.fetch_xor(operand, SeqCst),
                    Operator::Swap => word.swap(operand, SeqCst),
                    Operator::CompareSwap => word
                        .compare_exchange(self.expected as $integer, operand, SeqCst, SeqCst)
                        .unwrap_or_else(|found| found),
                }
            }};
        }
        // SAFETY: the caller's promise.
        unsafe {
            match width {
                4 => apply_to!(AtomicU32::from_ptr(word.cast()), u32).into(),
                _ => apply_to!(AtomicU64::from_ptr(word.cast()), u64),
            }
        }
    }

    /// Hands a fetched value to the caller.
    ///
    /// # Safety
    /// `width` must be 4 or 8, and `result` writable for that many bytes.
    #[inline]
    pub unsafe fn deliver(value: u64, result: *mut u8, width: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match width {
                4 => result.cast::<u32>().write_unaligned(value as u32),
                _ => result.cast::<u64>().write_unaligned(value),
            }
        }
    }
}
