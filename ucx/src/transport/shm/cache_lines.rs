//! Moving cache lines between two cores before they are needed. None of it changes what either side reads.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::ring::CELL;
use crate::memory::RawBytes;
use crate::sys::cpu;

/// What keeps a stream of frames from waiting for each line in turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Streaming {
    /// Both sides ask for lines ahead.
    Prefetch,
    /// The receiver writes to each line that it has read, and prefetching is left to the processor. AMD's regain a
    /// line that both sides have a copy of some five times more slowly than one that only the other has.
    TakeOver,
    /// The same for frames of one cell. Both sides claim the lines of a longer one before they touch them, which Zen 5
    /// does a sixth faster.
    Claim,
}

impl Streaming {
    pub fn for_this_processor() -> Self {
        match cpu::amd_family() {
            None => Self::Prefetch,
            Some(..cpu::ZEN_5) => Self::TakeOver,
            Some(_) => Self::Claim,
        }
    }
}

fn lines_of(frame: RawBytes<'_>) -> impl Iterator<Item = Line> {
    let start = frame.as_ptr().addr();
    (start - start % CELL..start + frame.len()).step_by(CELL).map(Line)
}

/// Starts to read each line of the frame.
#[inline]
pub fn fetch_all(frame: RawBytes<'_>) {
    lines_of(frame).for_each(Line::fetch);
}

/// Starts to take each line of the frame from its sender.
#[inline]
pub fn claim_all(frame: RawBytes<'_>) {
    lines_of(frame).for_each(Line::claim);
}

/// Rewrites one byte in each line of the frame.
///
/// # Safety
/// The frame must be writable, and its sender must not change it meanwhile.
#[inline]
pub unsafe fn take_over(frame: RawBytes<'_>) {
    let (start, into_line) = (frame.as_ptr().cast_mut(), frame.as_ptr().addr() % CELL);
    let end = if frame.len() == 0 { 0 } else { into_line + frame.len() };
    for offset in (0..end).step_by(CELL) {
        // SAFETY: the caller's promise, and the byte lies in the frame.
        let byte = unsafe { AtomicU8::from_ptr(start.add(offset.saturating_sub(into_line))) };
        byte.store(byte.load(Relaxed), Relaxed);
    }
}

/// A cache line. It is only a hint, so it may outlive its mapping.
#[derive(Clone, Copy)]
pub struct Line(usize);

impl Line {
    #[inline(always)]
    pub fn of<T>(place: &T) -> Self {
        Self(std::ptr::from_ref(place).addr())
    }

    #[inline(always)]
    pub fn at(start: *const u8) -> Self {
        Self(start.addr())
    }

    /// Starts to read it.
    #[inline(always)]
    pub fn fetch(self) {
        let _line = self.0;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is only a hint.
        unsafe {
            std::arch::asm!("prefetcht0 [{}]", in(reg) _line, options(nostack, readonly, preserves_flags))
        };
    }

    /// Starts to take it from the peer, for writing.
    #[inline(always)]
    pub fn claim(self) {
        let _line = self.0;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is only a hint, which older processors ignore.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags))
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::shared_file;

    #[test]
    fn taking_a_frame_over_changes_nothing_and_stays_inside_it() {
        let page = rustix::param::page_size();
        let mapping = shared_file::map(shared_file::create("test", 3 * page).unwrap(), 3 * page).unwrap();
        let [before, start, after] =
            [0, page, 2 * page].map(|offset| mapping.as_mut_ptr().wrapping_add(offset));
        let pattern = Vec::from_iter((0..page).map(|index| index as u8));
        // SAFETY: every range lies in the mapping, and each frame in its middle page.
        unsafe {
            [before, after].iter().for_each(|guard| assert_eq!(libc::mprotect(guard.cast(), page, 0), 0));
            start.copy_from(pattern.as_ptr(), page);
            for (offset, len) in [(0, page), (8, 1), (63, 2), (page - 65, 65), (page - 1, 1)] {
                take_over(RawBytes::new(start.add(offset), len));
            }
            take_over(RawBytes::new(after.add(8), 0));
            assert_eq!(RawBytes::concat(&[RawBytes::new(start, page)]), pattern);
        }
    }
}
