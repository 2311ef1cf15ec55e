//! Room for a message that arrives before its buffer is known.

use std::mem::MaybeUninit;

use zerocopy::FromZeros;

use super::bytes::RawBytes;

/// Aligned to 8 bytes. It is not cleared first, so that pages are committed only as bytes arrive.
pub struct Store {
    words: Vec<MaybeUninit<u64>>,
    len: usize,
}

impl Store {
    /// `None` if there is not that much memory.
    pub fn new(len: usize) -> Option<Self> {
        let mut words = Vec::new();
        words.try_reserve_exact(len.div_ceil(size_of::<u64>())).ok()?;
        Some(Self { words, len })
    }

    /// For bytes that a peer could leave gaps in.
    pub fn cleared(len: usize) -> Option<Self> {
        Some(Self { words: FromZeros::new_vec_zeroed(len.div_ceil(size_of::<u64>())).ok()?, len })
    }

    pub fn copy_of(bytes: RawBytes<'_>) -> Option<Self> {
        let mut store = Self::new(bytes.len())?;
        // SAFETY: the store is as long as the bytes.
        unsafe { bytes.copy_to(store.as_mut_ptr()) };
        Some(store)
    }

    /// Writable for `len` bytes, wherever the store is moved.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.words.as_mut_ptr().cast()
    }

    /// # Safety
    /// Every byte must have been written.
    pub unsafe fn filled(&self) -> &[u8] {
        // SAFETY: the room was reserved in `new`, and is initialised by the caller's promise.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.len) }
    }

    pub fn raw(&self) -> RawBytes<'_> {
        // SAFETY: the room was reserved in `new`, and lives as long as `self`.
        unsafe { RawBytes::new(self.words.as_ptr().cast(), self.len) }
    }
}
