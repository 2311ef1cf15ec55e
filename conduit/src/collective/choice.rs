//! Choosing between an algorithm with few steps and one that moves few bytes.

/// A step takes about as long as moving this many bytes: 10 µs at 25 Gbit/s, or 2 µs at 100 Gbit/s.
const STEP: usize = 32 << 10;

/// The time of steps that follow each other, and together move these bytes.
fn cost(steps: usize, bytes: usize) -> usize {
    (steps * STEP).saturating_add(bytes)
}

fn rounds(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}

/// The length of the pieces in which `len` bytes are quickest through a chain of members, if that beats a tree.
pub fn chain_piece(size: usize, len: usize, element: usize) -> Option<usize> {
    let relays = size.checked_sub(2)?;
    let pieces = (len / STEP).saturating_mul(relays).isqrt().max(1);
    let (piece, steps) = (len.div_ceil(pieces).next_multiple_of(element), pieces + relays);
    let tree = cost(rounds(size), len.saturating_mul(rounds(size)));
    (cost(steps, piece.saturating_mul(steps)) < tree).then_some(piece)
}

/// Whether a reduction is quicker by halving and gathering again than by doubling.
pub fn reduces_by_halving(size: usize, len: usize) -> bool {
    let rounds = size.ilog2() as usize;
    // Either way combines as many bytes as it receives before the gathering, at about half the cost.
    let received = len - (len >> rounds);
    cost(2 * rounds, received.saturating_mul(5) / 2) < cost(rounds, len.saturating_mul(3 * rounds) / 2)
}

/// Whether pieces of `len` bytes in all are quicker round a ring than up and down a tree.
pub fn gathers_by_ring(size: usize, len: usize) -> bool {
    cost(size - 1, len) < cost(2 * rounds(size), len.saturating_mul(1 + rounds(size)))
}

/// Whether an all-to-all of `len` bytes is quicker if blocks travel together, by way of other members.
pub fn exchanges_by_relay(size: usize, len: usize) -> bool {
    // Each round moves half, and packs and unpacks that. With the two rotations, copies count a quarter.
    let relayed = len.saturating_mul(3 * rounds(size) + 2) / 4;
    // Direct messages overlap, and so count half.
    cost(rounds(size), relayed) < cost(size / 2, len - len / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_data_takes_few_steps_and_long_data_few_bytes() {
        for size in [16, 100, 4096] {
            let choices = |len| {
                let by_chain = chain_piece(size, len, 8).is_some();
                [
                    by_chain,
                    reduces_by_halving(size, len),
                    gathers_by_ring(size, len),
                    !exchanges_by_relay(size, len),
                ]
            };
            assert_eq!([choices(0), choices(256), choices(1 << 30)], [[false; 4], [false; 4], [true; 4]]);
        }
    }

    #[test]
    fn a_small_team_gains_nothing_by_relaying() {
        assert!((1..=5).all(|size| [0, 64, 1 << 20].iter().all(|&len| !exchanges_by_relay(size, len))));
    }

    #[test]
    fn pieces_are_whole_elements_and_never_empty() {
        for (size, len) in (1..40).flat_map(|size| [0, 24, 24 << 12, 24 << 20].map(|len| (size, len))) {
            assert!(chain_piece(size, len, 24).is_none_or(|piece| piece > 0 && piece % 24 == 0));
        }
    }
}
