//! Reading and writing memory that another process may change meanwhile, where a slice would be unsound.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use zerocopy::FromBytes;

macro_rules! one_word {
    ($source:expr, $target:expr, $atomic:ty, $word:ty) => {{
        let (source, target) = ($source.cast::<$word>(), $target.cast::<$word>());
        let value = match source.is_aligned() {
            true => <$atomic>::from_ptr(source.cast_mut()).load(Relaxed),
            false => source.read_unaligned(),
        };
        match target.is_aligned() {
            true => <$atomic>::from_ptr(target).store(value, Relaxed),
            false => target.write_unaligned(value),
        }
    }};
}

use crate::sys::cpu;

/// Copies `len` bytes, which may overlap. Up to 8 aligned bytes are read by one load and written by one
/// store, so that a peer never sees half of a word.
///
/// # Safety
/// `source` must be readable and `target` writable for `len` bytes.
#[inline(always)]
pub unsafe fn copy(source: *const u8, target: *mut u8, len: usize) {
    // SAFETY: the caller's promise. These are the lengths of most heads, and of the most usual value.
    unsafe {
        match len {
            8 => one_word!(source, target, AtomicU64, u64),
            9..=16 => both_ends::<u64>(source, target, len),
            _ => copy_other(source, target, len),
        }
    }
}

/// Copies up to 64 bytes with no call.
///
/// # Safety
/// As for [`copy`], and the ranges must not overlap.
#[inline(always)]
unsafe fn copy_short(source: *const u8, target: *mut u8, len: usize) {
    // SAFETY: the caller's promise. Each length is from one to two pieces.
    let both_ends = |piece: usize| unsafe {
        std::ptr::copy_nonoverlapping(source, target, piece);
        std::ptr::copy_nonoverlapping(source.add(len - piece), target.add(len - piece), piece);
    };
    match len {
        8..=16 => both_ends(8),
        17..=32 => both_ends(16),
        33.. => both_ends(32),
        4.. => both_ends(4),
        2.. => both_ends(2),
        1 => both_ends(1),
        0 => {}
    }
}

/// # Safety
/// As for [`copy`].
unsafe fn copy_other(source: *const u8, target: *mut u8, len: usize) {
    // SAFETY: each arm touches exactly `len` bytes, and uses atomics only where they are aligned.
    unsafe {
        match len {
            VECTOR_PIECE.. if SWEPT.contains(&len) => sweep(source, target, len),
            VECTOR_PIECE.. => straight(source, target, len),
            33.. => std::ptr::copy(source, target, len),
            17.. => both_ends::<u128>(source, target, len),
            8.. => unreachable!("`copy` takes those"),
            5.. => both_ends::<u32>(source, target, len),
            4 => one_word!(source, target, AtomicU32, u32),
            3 => both_ends::<u16>(source, target, len),
            2 => one_word!(source, target, AtomicU16, u16),
            1 => one_word!(source, target, AtomicU8, u8),
            0 => {}
        }
    }
}

/// Spares a short copy the call of `memmove`.
///
/// # Safety
/// As for [`copy`], and `len` must be from one to two `Word`s.
#[inline(always)]
unsafe fn both_ends<Word>(source: *const u8, target: *mut u8, len: usize) {
    let last = len - size_of::<Word>();
    // SAFETY: both words lie within the ranges, and are read before either is written.
    unsafe {
        let (front, back) =
            (source.cast::<Word>().read_unaligned(), source.add(last).cast::<Word>().read_unaligned());
        target.cast::<Word>().write_unaligned(front);
        target.add(last).cast::<Word>().write_unaligned(back);
    }
}

/// `memmove` copies up to this much with vector instructions, and more with a string instruction.
const VECTOR_PIECE: usize = 2 << 10;

/// On AMD's Zen 3 and later the string instruction is some twenty times slower when the target lies just after
/// the source within a page. Between cached bytes it takes half as long again unless both lie alike in their
/// cache lines. Earlier processors lack the quick form of that instruction, and `memmove` avoids it.
fn trips_string_move(source: *const u8, target: *mut u8, len: usize) -> bool {
    let distance = target.addr().wrapping_sub(source.addr()) % 4096;
    let is_skewed = || !distance.is_multiple_of(64) && len <= longest_slowed_by_skew();
    ((1..32).contains(&distance) || is_skewed())
        && source.addr().abs_diff(target.addr()) >= len
        && cpu::has_quick_string_move()
}

fn longest_slowed_by_skew() -> usize {
    match cpu::amd_family() {
        None => 0,
        Some(..cpu::ZEN_5) => *SWEPT.start() - 1,
        // Beyond its first cache, vector moves are a third slower.
        Some(_) => 16 << 10,
    }
}

/// # Safety
/// As for [`copy`].
#[inline(never)]
unsafe fn straight(source: *const u8, target: *mut u8, len: usize) {
    let piece = if trips_string_move(source, target, len) { VECTOR_PIECE } else { len };
    let mut offset = 0;
    while offset < len {
        // SAFETY: the piece lies within both ranges, and is the whole if they overlap.
        unsafe { std::ptr::copy(source.add(offset), target.add(offset), piece.min(len - offset)) };
        offset += piece;
    }
}

/// Copies that overflow a core's own cache, but not by so much that what stays in it is negligible.
const SWEPT: RangeInclusive<usize> = 512 << 10..=4 << 20;
const SWEEP_STEP: usize = 64 << 10;

/// Copies in the opposite direction to the thread's last such copy. Going the same way each time would
/// evict every line just before it is needed again, when one source goes to several targets or a buffer
/// is reused. For memory that is not cached, the direction makes no difference.
///
/// # Safety
/// As for [`copy`].
#[inline(never)]
unsafe fn sweep(source: *const u8, target: *mut u8, len: usize) {
    thread_local!(static BACKWARDS: Cell<bool> = const { Cell::new(true) });
    let backwards = BACKWARDS.replace(!BACKWARDS.get()) && source.addr().abs_diff(target.addr()) >= len;
    let step = if backwards { SWEEP_STEP } else { len };
    for offset in (0..len).step_by(step).rev() {
        // SAFETY: the piece lies within both ranges.
        unsafe { straight(source.add(offset), target.add(offset), step.min(len - offset)) };
    }
}

/// Bytes that stay readable for `'a`, but may not stay the same. They can only be copied out.
#[derive(Clone, Copy)]
pub struct RawBytes<'a> {
    start: *const u8,
    len: usize,
    lifetime: PhantomData<&'a ()>,
}

impl<'a> From<&'a [u8]> for RawBytes<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), lifetime: PhantomData }
    }
}

impl RawBytes<'_> {
    /// # Safety
    /// `start` must be readable for `len` bytes as long as the result is used.
    #[inline]
    pub unsafe fn new(start: *const u8, len: usize) -> Self {
        Self { start, len, lifetime: PhantomData }
    }

    #[inline]
    pub fn total(parts: &[Self]) -> usize {
        parts.iter().map(Self::len).sum()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.start
    }

    /// Drops up to `count` bytes from the front, and returns how many that was.
    #[inline]
    pub fn skip(&mut self, count: usize) -> usize {
        let count = count.min(self.len);
        self.start = self.start.wrapping_add(count);
        self.len -= count;
        count
    }

    /// Up to `count` bytes from the front.
    #[inline]
    pub fn front(self, count: usize) -> Self {
        Self { len: self.len.min(count), ..self }
    }

    /// Takes a value off the front, if enough bytes remain.
    #[inline]
    pub fn take<T: FromBytes>(&mut self) -> Option<T> {
        if self.len < size_of::<T>() {
            return None;
        }
        // SAFETY: the bytes are readable, and any bytes are a valid `T`.
        let value = unsafe { self.start.cast::<T>().read_unaligned() };
        self.skip(size_of::<T>());
        // The copy is about to be checked, so the compiler must not read the original again in its place.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        Some(value)
    }

    /// # Safety
    /// `target` must be writable for `self.len()` bytes.
    #[inline(always)]
    pub unsafe fn copy_to(self, target: *mut u8) {
        // SAFETY: the source is readable by this type's invariant, the target by the caller's promise.
        unsafe { copy(self.start, target, self.len) }
    }

    #[inline]
    pub fn append_to(self, buffer: &mut Vec<u8>) {
        buffer.reserve(self.len);
        // SAFETY: the room was just reserved, and the copy initialises it.
        unsafe {
            self.copy_to(buffer.as_mut_ptr().add(buffer.len()));
            buffer.set_len(buffer.len() + self.len);
        }
    }

    /// The parts, one after another.
    pub fn concat(parts: &[Self]) -> Vec<u8> {
        let mut joined = Vec::with_capacity(Self::total(parts));
        parts.iter().for_each(|part| part.append_to(&mut joined));
        joined
    }
}

/// Bytes that are written straight to where they are needed. Assembling them first would stall the processor,
/// which cannot pass several narrow stores on to one wide load.
///
/// # Safety
/// `size` must neither change nor exceed `isize::MAX`, and `write` must write exactly that many bytes.
pub unsafe trait Compose: Copy {
    /// The number of bytes.
    fn size(self) -> usize;

    /// # Safety
    /// `target` must be writable for `self.size()` bytes, none of which this reads.
    unsafe fn write(self, target: *mut u8);
}

// SAFETY: both use `len`.
unsafe impl Compose for RawBytes<'_> {
    #[inline(always)]
    fn size(self) -> usize {
        self.len
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut u8) {
        // SAFETY: the source is readable by this type's invariant, the target by the caller's promise.
        unsafe {
            match self.len {
                ..=64 => copy_short(self.start, target, self.len),
                _ => copy_other(self.start, target, self.len),
            }
        }
    }
}

// SAFETY: each of the two keeps the contract.
unsafe impl<A: Compose, B: Compose> Compose for (A, B) {
    #[inline(always)]
    fn size(self) -> usize {
        self.0.size() + self.1.size()
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut u8) {
        // SAFETY: the caller's promise covers both.
        unsafe {
            self.0.write(target);
            self.1.write(target.add(self.0.size()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_copies_are_exact_when_they_overlap() {
        for (len, (from, to)) in (0..70).flat_map(|len| [(0, 71), (3, 0), (0, 3)].map(|ends| (len, ends))) {
            let (mut memory, mut expected) = (Vec::from_iter(0..150u8), Vec::from_iter(0..150u8));
            expected.copy_within(from..from + len, to);
            let start = memory.as_mut_ptr();
            // SAFETY: both ranges lie in the vector.
            unsafe { copy(start.add(from), start.add(to), len) };
            assert_eq!(memory, expected);
        }
    }

    #[test]
    fn long_copies_are_exact_at_every_distance_within_a_line() {
        let (len, mut memory) = (2 * VECTOR_PIECE + 77, vec![0; 4 * 4096]);
        for (from, to) in (0..=64).flat_map(|skew| [(0, 8192 + skew), (0, skew), (skew, 0)]) {
            fastrand::fill(&mut memory);
            let mut expected = memory.clone();
            expected.copy_within(from..from + len, to);
            let start = memory.as_mut_ptr();
            // SAFETY: both ranges lie in the vector.
            unsafe { copy(start.add(from), start.add(to), len) };
            assert!(memory == expected, "from {from} to {to}");
        }
    }

    #[test]
    fn composing_writes_its_size_and_no_more() {
        let source = Vec::from_iter(1..=70u8);
        for len in 0..=source.len() {
            let (parts, mut target) = ((RawBytes::from(&source[..len]), RawBytes::from(&[99][..])), [0; 80]);
            // SAFETY: the target is long enough.
            unsafe { parts.write(target.as_mut_ptr()) };
            assert_eq!(
                (parts.size(), &target[..]),
                (len + 1, &[&source[..len], &[99], &[0; 79][len..]].concat()[..])
            );
        }
    }

    #[test]
    fn copies_are_exact_in_both_directions_and_when_they_overlap() {
        let len = SWEPT.start() + 12_345;
        let mut memory = vec![0; 3 * len];
        for (from, to) in [
            (0, len),
            (0, len),
            (2 * len, 3),
            (2 * len, 3),
            (9, 0),
            (9, 0),
            (0, 9),
            (0, 9),
            (0, len.next_multiple_of(4096) + 9),
        ] {
            fastrand::fill(&mut memory);
            let mut expected = memory.clone();
            expected.copy_within(from..from + len, to);
            let start = memory.as_mut_ptr();
            // SAFETY: both ranges lie in the vector.
            unsafe { copy(start.add(from), start.add(to), len) };
            assert!(memory == expected, "from {from} to {to}");
        }
    }
}
