//! Bytes that the reader skips, which move a payload to where the kernel copies it quickly.
//!
//! The kernel usually copies a call's output to the start of a page, with x86's string instruction. That is slow on
//! AMD's processors if the target lies just after the source within a page, as it does when a short head precedes a
//! large allocation. A stream of such frames took 2.6 times as long.

use super::LENGTH_PREFIX;

/// Set in the length of a frame that is only a filler.
const MARK: u32 = 1 << 31;
const PAGE: usize = 4096;
/// From this distance between source and target on, the copy is quick.
const CLEAR: usize = 64;
/// Each head moves the next payload on, so a target this far before its source would soon be just after it.
const APPROACH: usize = 192;
/// With its prefix.
pub const LONGEST: usize = APPROACH + 2 * CLEAR;

/// Appends one if `payload` needs it, which would otherwise lie at `offset` in its call's output.
pub fn append(output: &mut Vec<u8>, offset: usize, payload: *const u8) {
    let approached = (offset + APPROACH).wrapping_sub(payload.addr()) % PAGE;
    if approached < APPROACH + CLEAR {
        let gap = APPROACH + CLEAR - approached;
        let body = if gap < LENGTH_PREFIX { gap + CLEAR } else { gap } - LENGTH_PREFIX;
        output.extend((MARK | body as u32).to_le_bytes());
        output.resize(output.len() + body, 0);
    }
}

/// The length, without the prefix, if that is a valid filler's.
pub fn len(prefix: u32) -> Option<usize> {
    prefix.checked_sub(MARK).map(|len| len as usize).filter(|&len| len <= LONGEST - LENGTH_PREFIX)
}

/// For a whole frame, with a valid prefix.
#[inline]
pub fn is(frame: &[u8]) -> bool {
    frame.first_chunk().is_some_and(|&prefix| u32::from_le_bytes(prefix) >= MARK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_payload_is_left_just_after_its_source() {
        let mut filled = 0;
        for address in PAGE..2 * PAGE {
            let mut output = Vec::new();
            append(&mut output, 21, std::ptr::without_provenance(address));
            let distance = (output.len() + 21).wrapping_sub(address) % PAGE;
            assert!((CLEAR..PAGE - APPROACH).contains(&distance), "{distance} from {address}");
            if let Some(&prefix) = output.first_chunk() {
                assert_eq!(len(u32::from_le_bytes(prefix)), Some(output.len() - LENGTH_PREFIX));
                assert!(is(&output) && distance.is_multiple_of(CLEAR));
                filled += 1;
            }
        }
        assert_eq!(filled, APPROACH + CLEAR);
    }
}
