//! One put, get or atomic, described apart from the way it travels.

use super::atomic::RawAtomic;
use super::bytes::copy;
use super::table::RegionId;
use crate::error::Result;
use crate::gpu::Gpu;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Put,
    Get,
    Atomic(RawAtomic),
}

/// Whoever makes an `Access` has promised that `local` stays valid for `len` bytes until it completes.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub action: Action,
    /// The source of a put, or where a result goes. Null for an atomic that fetches nothing.
    pub local: *mut u8,
    /// For an atomic, its width.
    pub len: usize,
    pub region: RegionId,
    pub offset: u64,
}

// SAFETY: the promise about `local` holds whichever thread carries the access out.
unsafe impl Send for Access {}

impl Access {
    /// Splits off the first `len` bytes of a put or get.
    pub fn take_front(&mut self, len: usize) -> Self {
        let front = Self { len, ..*self };
        self.local = self.local.wrapping_add(len);
        self.offset += len as u64;
        self.len -= len;
        front
    }

    /// Whether nothing comes back.
    #[inline(always)]
    pub fn is_write(&self) -> bool {
        match self.action {
            Action::Put => true,
            Action::Get => false,
            Action::Atomic(_) => self.local.is_null(),
        }
    }

    /// What the target's address must be a multiple of.
    #[inline]
    pub fn alignment(&self) -> usize {
        if matches!(self.action, Action::Atomic(_)) { self.len } else { 1 }
    }

    /// Has a GPU's driver carry a put or a get out, and waits for that.
    ///
    /// # Safety
    /// `remote` must be valid for `len` bytes.
    pub unsafe fn perform_on(&self, gpu: &Gpu, remote: *mut u8) -> Result<()> {
        let (source, target) = match self.action {
            Action::Put => (self.local, remote),
            Action::Get => (remote, self.local),
            Action::Atomic(_) => unreachable!("an atomic on a GPU's memory is refused at its start"),
        };
        // SAFETY: `remote` is valid by the caller's promise, `local` by the promise of whoever made `self`.
        unsafe { gpu.copy(source, target, self.len) }
    }

    /// Carries the access out with the CPU.
    ///
    /// # Safety
    /// `remote` must be valid for `len` bytes and a multiple of [`Self::alignment`].
    #[inline]
    pub unsafe fn perform(&self, remote: *mut u8) {
        // SAFETY: `remote` is valid by the caller's promise, `local` by the promise of whoever made `self`.
        unsafe {
            match self.action {
                Action::Put => copy(self.local, remote, self.len),
                Action::Get => copy(remote, self.local, self.len),
                Action::Atomic(atomic) => {
                    let before = atomic.apply(remote, self.len);
                    if !self.local.is_null() {
                        RawAtomic::deliver(before, self.local, self.len);
                    }
                }
            }
        }
    }
}
