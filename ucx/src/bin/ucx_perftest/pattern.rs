//! What messages hold when they are checked. They are numbered from the start of the warm-up.

use crate::failure::Result;

/// Odd, with well-mixed bits, so that its multiples differ in every part.
pub const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// The bytes of message `number`, from `offset` on.
pub fn content(number: u64, offset: usize) -> impl Iterator<Item = u8> {
    let seed = (number + 1).wrapping_mul(STEP).rotate_left(32);
    (offset as u64..).map(move |offset| (seed.wrapping_add(offset).wrapping_mul(STEP) >> 56) as u8)
}

pub fn verify(
    number: u64,
    found: impl Iterator<Item = u8>,
    expected: impl Iterator<Item = u8>,
) -> Result<()> {
    match found.zip(expected).enumerate().find(|(_, (found, expected))| found != expected) {
        None => Ok(()),
        Some((offset, (found, expected))) => Err(format!(
            "wrong data in iteration {number} at offset {offset}: {found:#04x} instead of {expected:#04x}"
        )
        .into()),
    }
}

pub fn verify_length(number: u64, found: usize, expected: usize) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(format!("wrong length in iteration {number}: {found} bytes instead of {expected}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_byte_is_reported_with_its_place() {
        let mut message = Vec::from_iter(content(7, 0).take(5000));
        assert_eq!(verify(7, message.iter().copied(), content(7, 0)), Ok(()));
        message[4097] ^= 1;
        let failure = verify(7, message.into_iter(), content(7, 0)).unwrap_err();
        assert!(failure.to_string().contains("iteration 7 at offset 4097"), "{failure}");
    }

    #[test]
    fn a_stale_or_shifted_message_does_not_pass() {
        for distance in (0..24).map(|power| 1 << power) {
            assert!(verify(0, content(distance as u64, 0).take(8), content(0, 0)).is_err());
            assert!(verify(0, content(0, distance).take(8), content(0, 0)).is_err());
        }
    }
}
