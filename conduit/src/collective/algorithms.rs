//! Collectives as messages between the members of a team.
//!
//! They know the network only through [`Mesh`].

use super::block::{Block, Scratch};
use super::operator::Operator;
use crate::error::Result;

/// How many peers an all-to-all sends to before it receives from them.
const WINDOW: usize = 8;

/// Ordered messages between the members of a team, who are known by their index.
pub trait Mesh {
    type Sending;

    fn index(&self) -> usize;

    fn size(&self) -> usize;

    /// Never waits for the receiver to reach its `receive`.
    async fn start_send(&self, to: usize, data: Block) -> Result<Self::Sending>;

    /// Afterwards the data may change.
    async fn finish_send(&self, sending: Self::Sending) -> Result<()>;

    async fn receive(&self, from: usize, into: Block) -> Result<()>;

    async fn send(&self, to: usize, data: Block) -> Result<()> {
        self.finish_send(self.start_send(to, data).await?).await
    }

    async fn exchange(&self, to: usize, data: Block, from: usize, into: Block) -> Result<()> {
        exchange_in_steps(self, (to, data), (from, into)).await
    }

    /// An exchange with a partner that calls this too.
    async fn trade(&self, partner: usize, data: Block, into: Block) -> Result<()> {
        self.exchange(partner, data, partner, into).await
    }
}

pub async fn exchange_in_steps(
    mesh: &(impl Mesh + ?Sized),
    (to, data): (usize, Block),
    (from, into): (usize, Block),
) -> Result<()> {
    let sending = mesh.start_send(to, data).await?;
    mesh.receive(from, into).await?;
    mesh.finish_send(sending).await
}

pub fn powers_of_two_below(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().trailing_zeros()).map(|exponent| 1 << exponent)
}

/// Dissemination: after each round, a member has heard from twice as many others. It may hear from some twice,
/// so merging their `data` again must change nothing.
pub async fn barrier(mesh: &impl Mesh, data: Block, merge: &dyn Operator) -> Result<()> {
    let (own, size, mut scratch) = (mesh.index(), mesh.size(), Scratch::new(data.len)?);
    let incoming = scratch.block();
    for distance in powers_of_two_below(size) {
        mesh.exchange((own + distance) % size, data, (own + size - distance) % size, incoming).await?;
        data.combine_with(incoming, merge);
    }
    Ok(())
}

/// All report to the first member, which releases them one by one.
pub async fn central_barrier(mesh: &impl Mesh, data: Block, merge: &dyn Operator) -> Result<()> {
    if mesh.index() > 0 {
        mesh.send(0, data).await?;
        return mesh.receive(0, data).await;
    }
    let mut scratch = Scratch::new(data.len)?;
    let incoming = scratch.block();
    for from in 1..mesh.size() {
        mesh.receive(from, incoming).await?;
        data.combine_with(incoming, merge);
    }
    for to in 1..mesh.size() {
        mesh.send(to, data).await?;
    }
    Ok(())
}

/// A binomial tree. `data` is the source at the root, and the target elsewhere.
pub async fn broadcast(mesh: &impl Mesh, root: usize, data: Block) -> Result<()> {
    let size = mesh.size();
    let place = (mesh.index() + size - root) % size;
    let mut reach = size;
    if place > 0 {
        reach = 1 << place.trailing_zeros();
        mesh.receive((place - reach + root) % size, data).await?;
    }
    let mut sendings = Vec::new();
    for distance in powers_of_two_below(reach.min(size - place)).rev() {
        sendings.push(mesh.start_send((place + distance + root) % size, data).await?);
    }
    for sending in sendings {
        mesh.finish_send(sending).await?;
    }
    Ok(())
}

/// Runs of members join in pairs, so operands keep their order. A run's total is with the root if that is in
/// it, and else with its first member. The result is in the root's `work`, and the others may write to theirs.
pub async fn reduce(
    mesh: &impl Mesh,
    root: usize,
    source: Block,
    work: Block,
    operator: &dyn Operator,
) -> Result<()> {
    let (own, size) = (mesh.index(), mesh.size());
    let holder = |first: usize, len: usize| if (first..first + len).contains(&root) { root } else { first };
    let mut scratch = Scratch::new(if size > 1 { source.len } else { 0 })?;
    let (mut partial, mut incoming) = (None, scratch.block());
    for len in powers_of_two_below(size) {
        let other_run = ((own / len) ^ 1) * len;
        if other_run >= size {
            continue;
        }
        let partner = holder(other_run, len);
        if holder(own - own % (2 * len), 2 * len) == partner {
            return mesh.send(partner, partial.unwrap_or(source)).await;
        }
        let partial = partial.get_or_insert_with(|| {
            work.copy_from(source);
            work
        });
        mesh.receive(partner, incoming).await?;
        if partner < own {
            std::mem::swap(partial, &mut incoming);
        }
        partial.combine_with(incoming, operator);
    }
    work.copy_from(partial.unwrap_or(source));
    Ok(())
}

/// A binomial tree, which fills the first member's `whole`. Member `i` brings the bytes from `offsets[i]` to
/// `offsets[i + 1]`.
pub async fn gather(mesh: &impl Mesh, whole: Block, offsets: &[usize]) -> Result<()> {
    let (own, size) = (mesh.index(), mesh.size());
    let run = |first: usize, len| whole.part(offsets[first], offsets[size.min(first + len)] - offsets[first]);
    for len in powers_of_two_below(size) {
        if own & len != 0 {
            return mesh.send(own - len, run(own, len)).await;
        }
        if own + len < size {
            mesh.receive(own + len, run(own + len, len)).await?;
        }
    }
    Ok(())
}

/// Recursive doubling. Both partners put the lower members on the left, so all get the same bits.
pub async fn reduce_all(
    mesh: &impl Mesh,
    source: Block,
    target: Block,
    operator: &dyn Operator,
) -> Result<()> {
    let (own, size) = (mesh.index(), mesh.size());
    // The first members pair up, so that a power of two remains.
    let (remaining, mut scratch) = (1 << size.ilog2(), Scratch::new(source.len)?);
    let pairs = size - remaining;
    if own < 2 * pairs && own % 2 == 1 {
        mesh.send(own - 1, source).await?;
        return mesh.receive(own - 1, target).await;
    }
    let (mut partial, mut incoming) = (target, scratch.block());
    partial.copy_from(source);
    if own < 2 * pairs {
        mesh.receive(own + 1, incoming).await?;
        partial.combine_with(incoming, operator);
    }
    let place = if own < 2 * pairs { own / 2 } else { own - pairs };
    for distance in powers_of_two_below(remaining) {
        let partner = (place ^ distance) + (place ^ distance).min(pairs);
        mesh.exchange(partner, partial, partner, incoming).await?;
        if partner < own {
            std::mem::swap(&mut partial, &mut incoming);
        }
        partial.combine_with(incoming, operator);
    }
    target.copy_from(partial);
    if own < 2 * pairs {
        mesh.send(own + 1, target).await?;
    }
    Ok(())
}

/// Each member starts with another peer, so that none is everybody's first.
pub async fn all_to_all(mesh: &impl Mesh, source: Block, target: Block) -> Result<()> {
    let (own, size) = (mesh.index(), mesh.size());
    let len = source.len / size;
    target.nth(own, len).copy_from(source.nth(own, len));
    for first in (1..size).step_by(WINDOW) {
        let distances = first..size.min(first + WINDOW);
        let mut sendings = Vec::new();
        for to in distances.clone().map(|distance| (own + distance) % size) {
            sendings.push(mesh.start_send(to, source.nth(to, len)).await?);
        }
        for from in distances.map(|distance| (own + size - distance) % size) {
            mesh.receive(from, target.nth(from, len)).await?;
        }
        for sending in sendings {
            mesh.finish_send(sending).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use std::cell::RefCell;
    use std::collections::{HashMap, VecDeque};
    use std::future::poll_fn;
    use std::rc::Rc;
    use std::task::{Context, Poll, Waker};

    use super::*;
    use crate::collective::Elementwise;

    /// A send finishes only when it has been received, and is read only then: the strictest a mesh may be.
    type Wires = RefCell<HashMap<(usize, usize), VecDeque<(Block, Rc<()>)>>>;

    pub struct Member<'a> {
        index: usize,
        size: usize,
        wires: &'a Wires,
    }

    impl Mesh for Member<'_> {
        type Sending = Rc<()>;

        fn index(&self) -> usize {
            self.index
        }

        fn size(&self) -> usize {
            self.size
        }

        async fn start_send(&self, to: usize, data: Block) -> Result<Rc<()>> {
            let receipt = Rc::new(());
            self.wires.borrow_mut().entry((self.index, to)).or_default().push_back((data, receipt.clone()));
            Ok(receipt)
        }

        async fn finish_send(&self, receipt: Rc<()>) -> Result<()> {
            poll_fn(|_| if Rc::strong_count(&receipt) == 1 { Poll::Ready(Ok(())) } else { Poll::Pending })
                .await
        }

        async fn receive(&self, from: usize, into: Block) -> Result<()> {
            let next = || self.wires.borrow_mut().entry((from, self.index)).or_default().pop_front();
            into.copy_from(poll_fn(|_| next().map_or(Poll::Pending, Poll::Ready)).await.0);
            Ok(())
        }
    }

    /// Runs `program` on teams of many sizes, with the members taking steps in a random order.
    pub fn on_every_size(program: impl AsyncFn(Member<'_>)) {
        for size in (1..=20).chain([31, 32, 33]) {
            let (wires, mut random) = (Wires::default(), fastrand::Rng::with_seed(size as u64));
            let mut running = Vec::from_iter(
                (0..size).map(|index| Box::pin(program(Member { index, size, wires: &wires }))),
            );
            for _ in 0..1_000_000 {
                let Some(turn) = random.choice(0..running.len()) else { break };
                if running[turn].as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
                    drop(running.swap_remove(turn));
                }
            }
            assert!(running.is_empty(), "a team of {size} hangs");
            assert!(wires.borrow().values().all(VecDeque::is_empty));
        }
    }

    pub fn block<T>(values: &mut [T]) -> Block {
        Block { start: values.as_mut_ptr().cast(), len: size_of_val(values) }
    }

    #[test]
    fn nobody_leaves_a_barrier_before_hearing_from_all() {
        let merge = Elementwise::commutative(|left: u64, right| left | right);
        on_every_size(async |member| {
            let (mut first, mut second) = ([1u64 << member.index], [1u64 << member.index]);
            barrier(&member, block(&mut first), &merge).await.unwrap();
            central_barrier(&member, block(&mut second), &merge).await.unwrap();
            assert_eq!([first, second], [[(1 << member.size) - 1]; 2]);
        });
    }

    #[test]
    fn a_broadcast_reaches_everyone_from_any_root() {
        on_every_size(async |member| {
            for root in 0..member.size {
                let mut data = [member.index; 3];
                broadcast(&member, root, block(&mut data)).await.unwrap();
                assert_eq!(data, [root; 3]);
            }
        });
    }

    /// Joins two ranges, which is associative but not commutative.
    pub fn join(left: [usize; 2], right: [usize; 2]) -> [usize; 2] {
        assert_eq!(left[1], right[0]);
        [left[0], right[1]]
    }

    #[test]
    fn a_reduction_to_any_root_keeps_the_order_and_the_sources() {
        on_every_size(async |member| {
            for root in 0..member.size {
                let (mut source, mut work) = ([[member.index, member.index + 1]], [[0; 2]]);
                let operator = Elementwise::in_order(join);
                reduce(&member, root, block(&mut source), block(&mut work), &operator).await.unwrap();
                assert_eq!(source, [[member.index, member.index + 1]]);
                assert!(member.index != root || work == [[0, member.size]]);
            }
        });
    }

    #[test]
    fn a_gathering_puts_pieces_of_any_length_in_order() {
        on_every_size(async |member| {
            let offsets = Vec::from_iter((0..=member.size).map(|index| (0..index).sum::<usize>()));
            let expected = Vec::from_iter((0..member.size).flat_map(|index| vec![index as u8; index]));
            let mut whole = vec![member.index as u8; expected.len()];
            gather(&member, block(&mut whole), &offsets).await.unwrap();
            assert!(member.index > 0 || whole == expected);
        });
    }

    #[test]
    fn a_reduction_combines_everyone_once_and_in_order() {
        let operator = Elementwise::in_order(join);
        on_every_size(async |member| {
            let (mut source, mut target) = ([[member.index, member.index + 1]; 2], [[0; 2]; 2]);
            reduce_all(&member, block(&mut source), block(&mut target), &operator).await.unwrap();
            let in_place = block(&mut source);
            reduce_all(&member, in_place, in_place, &operator).await.unwrap();
            assert_eq!([source, target], [[[0, member.size]; 2]; 2]);
        });
    }

    #[test]
    fn an_all_to_all_transposes() {
        on_every_size(async |member| {
            let mut source = Vec::from_iter((0..member.size).map(|to| [member.index, to]));
            let mut target = vec![[0; 2]; member.size];
            all_to_all(&member, block(&mut source), block(&mut target)).await.unwrap();
            assert_eq!(target, Vec::from_iter((0..member.size).map(|from| [from, member.index])));
        });
    }
}
