//! Algorithms for long data, in which no member sends much more than that.

use super::algorithms::{Mesh, powers_of_two_below};
use super::block::{Block, Scratch};
use super::operator::Operator;
use crate::error::Result;

/// The data moves along a chain, in pieces that follow each other.
pub async fn broadcast(mesh: &impl Mesh, root: usize, data: Block, piece_len: usize) -> Result<()> {
    let (own, size, mut sending) = (mesh.index(), mesh.size(), None);
    for piece in data.pieces(piece_len) {
        if own != root {
            mesh.receive((own + size - 1) % size, piece).await?;
        }
        if (own + 1) % size != root {
            let next = mesh.start_send((own + 1) % size, piece).await?;
            finish(mesh, sending.replace(next)).await?;
        }
    }
    finish(mesh, sending).await
}

async fn finish<M: Mesh>(mesh: &M, sending: Option<M::Sending>) -> Result<()> {
    match sending {
        Some(sending) => mesh.finish_send(sending).await,
        None => Ok(()),
    }
}

/// A chain again. With `inclusive` false, the first member's target is left alone.
pub async fn scan(
    mesh: &impl Mesh,
    (source, target): (Block, Block),
    operator: &dyn Operator,
    inclusive: bool,
    piece_len: usize,
) -> Result<()> {
    let (own, size, mut sending) = (mesh.index(), mesh.size(), None);
    // One total is on its way while the next is formed.
    let mut scratch = Scratch::new(3 * piece_len)?;
    for (turn, (source, target)) in source.pieces(piece_len).zip(target.pieces(piece_len)).enumerate() {
        let [total, before] = [turn % 2, 2].map(|slot| scratch.block().part(slot * piece_len, source.len));
        if own == 0 {
            total.copy_from(source);
        } else {
            mesh.receive(own - 1, if inclusive { total } else { before }).await?;
            if !inclusive {
                total.copy_from(before);
            }
            total.combine_with(source, operator);
        }
        if own + 1 < size {
            let next = mesh.start_send(own + 1, total).await?;
            finish(mesh, sending.replace(next)).await?;
        }
        if inclusive || own > 0 {
            target.copy_from(if inclusive { total } else { before });
        }
    }
    finish(mesh, sending).await
}

/// Partners split their part and each combines one half, until every element is with one member; then the halves
/// are joined again. Each element is formed once, so all get the same bits.
pub async fn reduce_all(
    mesh: &impl Mesh,
    source: Block,
    target: Block,
    operator: &dyn Operator,
) -> Result<()> {
    let (own, size, element) = (mesh.index(), mesh.size(), operator.element_size());
    // The first members pair up, so that a power of two remains.
    let remaining = 1 << size.ilog2();
    let pairs = size - remaining;
    if own < 2 * pairs && own % 2 == 1 {
        mesh.send(own - 1, source).await?;
        return mesh.receive(own - 1, target).await;
    }
    let mut scratch = Scratch::new(if own < 2 * pairs { source.len } else { source.len / 2 + element })?;
    // This member's operand for its part, which is the source until the target has been written.
    let mut operand = source;
    if own < 2 * pairs {
        mesh.receive(own + 1, scratch.block()).await?;
        target.copy_from(source);
        target.combine_with(scratch.block(), operator);
        operand = target;
    }
    let place = if own < 2 * pairs { own / 2 } else { own - pairs };
    let (mut part, mut splits) = (target, Vec::new());
    for distance in powers_of_two_below(remaining) {
        let (partner, middle) =
            ((place ^ distance) + (place ^ distance).min(pairs), part.len / element / 2 * element);
        let halves = |whole: Block| {
            let (front, back) = (whole.part(0, middle), whole.part(middle, whole.len - middle));
            if own < partner { (front, back) } else { (back, front) }
        };
        let ((kept, given), (kept_operand, given_operand)) = (halves(part), halves(operand));
        let is_left = own < partner;
        // What comes in goes straight to the target, if that is free and may be the left operand.
        let is_direct = kept.start != kept_operand.start && (!is_left || operator.is_commutative());
        let incoming = if is_direct { kept } else { scratch.block().part(0, kept.len) };
        mesh.trade(partner, given_operand, incoming).await?;
        if is_direct {
            kept.combine_with(kept_operand, operator);
        } else if is_left || operator.is_commutative() {
            kept.copy_from(kept_operand);
            kept.combine_with(incoming, operator);
        } else {
            incoming.combine_with(kept_operand, operator);
            kept.copy_from(incoming);
        }
        splits.push((partner, kept, given));
        (part, operand) = (kept, kept);
    }
    // A team of one has had no round.
    part.copy_from(operand);
    for (partner, kept, given) in splits.into_iter().rev() {
        mesh.trade(partner, kept, given).await?;
    }
    if own < 2 * pairs {
        mesh.send(own + 1, target).await?;
    }
    Ok(())
}

/// Each member has its own of the `pieces`, and passes on the one that it got last.
pub async fn all_gather(mesh: &impl Mesh, pieces: &[Block]) -> Result<()> {
    let (own, size) = (mesh.index(), mesh.size());
    let behind = |distance| (own + size - distance) % size;
    for step in 1..size {
        mesh.exchange((own + 1) % size, pieces[behind(step - 1)], behind(1), pieces[behind(step)]).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collective::Elementwise;
    use crate::collective::algorithms::tests::{block, join, on_every_size};

    #[test]
    fn a_broadcast_in_pieces_reaches_everyone_from_any_root() {
        on_every_size(async |member| {
            for root in 0..member.size() {
                let mut data = [member.index(); 7];
                broadcast(&member, root, block(&mut data), 24).await.unwrap();
                assert_eq!(data, [root; 7]);
            }
        });
    }

    #[test]
    fn a_reduction_by_halves_combines_everyone_once_and_in_order() {
        let operator = Elementwise::in_order(join);
        on_every_size(async |member| {
            for count in [1, 37] {
                let range = |element| [element + member.index(), element + member.index() + 1];
                let (mut source, mut target) = (Vec::from_iter((0..count).map(range)), vec![[0; 2]; count]);
                reduce_all(&member, block(&mut source), block(&mut target), &operator).await.unwrap();
                let in_place = block(&mut source);
                reduce_all(&member, in_place, in_place, &operator).await.unwrap();
                let expected = Vec::from_iter((0..count).map(|element| [element, element + member.size()]));
                assert!(source == expected && target == expected);
            }
        });
    }

    #[test]
    fn a_commutative_reduction_by_halves_leaves_the_sources_alone() {
        let operator = Elementwise::commutative(|left: usize, right| left + right);
        on_every_size(async |member| {
            let own = Vec::from_iter((0..37).map(|element| element << 10 | member.index()));
            let (mut source, mut target, size) = (own.clone(), vec![0; 37], member.size());
            reduce_all(&member, block(&mut source), block(&mut target), &operator).await.unwrap();
            let expected =
                Vec::from_iter((0..37).map(|element| (element << 10) * size + size * (size - 1) / 2));
            assert_eq!((source, target), (own, expected));
        });
    }

    #[test]
    fn a_scan_in_pieces_works_in_place() {
        let operator = Elementwise::in_order(join);
        on_every_size(async |member| {
            for inclusive in [true, false] {
                let own = member.index();
                let mut data = Vec::from_iter((0..7).map(|element| [element + own, element + own + 1]));
                let in_place = block(&mut data);
                scan(&member, (in_place, in_place), &operator, inclusive, 32).await.unwrap();
                let end = (own + usize::from(inclusive)).max(1);
                assert_eq!(data, Vec::from_iter((0..7).map(|element| [element, element + end])));
            }
        });
    }

    #[test]
    fn a_ring_fills_in_pieces_of_any_length() {
        on_every_size(async |member| {
            let piece = |index| vec![if index == member.index() { index } else { 0 }; index % 3];
            let mut pieces = Vec::from_iter((0..member.size()).map(piece));
            all_gather(&member, &Vec::from_iter(pieces.iter_mut().map(|piece| block(piece)))).await.unwrap();
            assert_eq!(pieces, Vec::from_iter((0..member.size()).map(|index| vec![index; index % 3])));
        });
    }
}
