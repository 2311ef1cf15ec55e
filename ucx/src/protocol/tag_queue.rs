//! A queue in which the oldest entry for a tag is found in constant time.
//!
//! Entries with the same pattern form a chain, and a hash table finds each chain. Most programs match in
//! order, so the oldest entry is tried first and the table is filled in only when that fails.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use slab::Slab;

/// An entry's place in its queue.
pub type NodeId = u32;

const NONE: NodeId = NodeId::MAX;
/// A queue that has had room for more than this gives its memory back when it is empty.
const KEPT_NODES: usize = 1 << 14;

/// Stands for the tags that agree with it in the bits of its mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    bits: u64,
    mask: u64,
}

impl Pattern {
    #[inline]
    pub fn new(tag: u64, mask: u64) -> Self {
        Self { bits: tag & mask, mask }
    }

    #[inline]
    pub fn exactly(tag: u64) -> Self {
        Self::new(tag, u64::MAX)
    }

    #[inline]
    pub fn matches(self, tag: u64) -> bool {
        tag & self.mask == self.bits
    }
}

/// A node's neighbours, or the ends of a list.
#[derive(Clone, Copy)]
struct Links {
    older: NodeId,
    newer: NodeId,
}

const UNLINKED: Links = Links { older: NONE, newer: NONE };

/// The two lists that a node can be in.
#[derive(Clone, Copy)]
enum List {
    Queue,
    Chain,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// It only keeps its id.
    Aside,
    Queued,
    Indexed,
}

struct Node<T> {
    value: T,
    pattern: Pattern,
    age: u64,
    links: [Links; 2],
    standing: Standing,
}

pub struct TagQueue<T> {
    nodes: Slab<Node<T>>,
    ends: Links,
    /// The oldest node that is not in its chain. No newer one is.
    unindexed: NodeId,
    chains: HashMap<Pattern, Links>,
    /// How many chains there are for each mask.
    masks: HashMap<u64, usize>,
    pushed: u64,
}

impl<T> TagQueue<T> {
    pub fn new() -> Self {
        let (nodes, chains, masks) = Default::default();
        Self { nodes, ends: UNLINKED, unindexed: NONE, chains, masks, pushed: 0 }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.older == NONE
    }

    /// The id that the next entry will get.
    #[inline]
    pub fn next_id(&self) -> NodeId {
        self.nodes.vacant_key() as NodeId
    }

    /// Adds an entry that no search finds.
    #[inline]
    pub fn put_aside(&mut self, pattern: Pattern, value: T) -> NodeId {
        // Doubling would take far more memory than the entries are counted as.
        if self.nodes.len() == self.nodes.capacity() {
            self.nodes.reserve_exact(self.nodes.len() / 8 + 4);
        }
        self.pushed += 1;
        let node = Node { value, pattern, age: self.pushed, links: [UNLINKED; 2], standing: Standing::Aside };
        NodeId::try_from(self.nodes.insert(node)).expect("memory would have run out")
    }

    #[inline]
    pub fn push(&mut self, pattern: Pattern, value: T) -> NodeId {
        let id = self.put_aside(pattern, value);
        self.nodes[id as usize].standing = Standing::Queued;
        append(&mut self.nodes, List::Queue, &mut self.ends, id);
        if self.unindexed == NONE {
            self.unindexed = id;
        }
        id
    }

    /// The entry, and the tag that it was queued with.
    #[inline]
    pub fn get(&mut self, id: NodeId) -> (u64, &mut T) {
        let node = &mut self.nodes[id as usize];
        (node.pattern.bits, &mut node.value)
    }

    /// Every entry, also those that are set aside, in no order.
    pub fn entries(&mut self) -> impl Iterator<Item = &mut T> {
        self.nodes.iter_mut().map(|(_, node)| &mut node.value)
    }

    /// Hides an entry from searches.
    #[inline]
    pub fn set_aside(&mut self, id: NodeId) {
        let node = &mut self.nodes[id as usize];
        let (standing, newer) = (std::mem::replace(&mut node.standing, Standing::Aside), node.links[0].newer);
        if standing == Standing::Indexed {
            self.leave_chain(id);
        }
        if standing != Standing::Aside {
            unlink(&mut self.nodes, List::Queue, &mut self.ends, id);
        }
        if self.unindexed == id {
            self.unindexed = newer;
        }
    }

    #[inline]
    pub fn remove(&mut self, id: NodeId) -> T {
        self.set_aside(id);
        let value = self.nodes.remove(id as usize).value;
        if self.nodes.capacity() > KEPT_NODES && self.nodes.is_empty() {
            *self = Self::new();
        }
        value
    }

    /// The oldest entry whose pattern matches `tag`. The time grows only with the number of different masks.
    #[inline]
    pub fn oldest_for_tag(&mut self, tag: u64) -> Option<NodeId> {
        if self.nodes.get(self.ends.older as usize)?.pattern.matches(tag) {
            return Some(self.ends.older);
        }
        self.index();
        let chains = self.masks.keys().filter_map(|&mask| self.chains.get(&Pattern::new(tag, mask)));
        chains.map(|chain| chain.older).min_by_key(|&id| self.nodes[id as usize].age)
    }

    /// Among entries that are queued by exact tags, the oldest that `wanted` matches.
    #[inline]
    pub fn oldest_matching(&mut self, wanted: Pattern) -> Option<NodeId> {
        if wanted.matches(self.nodes.get(self.ends.older as usize)?.pattern.bits) {
            return Some(self.ends.older);
        }
        if wanted.mask == u64::MAX {
            return self.find_in_chain(wanted, |_| true);
        }
        self.walk(List::Queue, self.ends.older)
            .find(|&id| wanted.matches(self.nodes[id as usize].pattern.bits))
    }

    /// The oldest entry with just this pattern that is `chosen`.
    pub fn find_in_chain(&mut self, pattern: Pattern, chosen: impl Fn(&T) -> bool) -> Option<NodeId> {
        self.index();
        self.walk(List::Chain, self.chains.get(&pattern)?.older)
            .find(|&id| chosen(&self.nodes[id as usize].value))
    }

    fn walk(&self, list: List, first: NodeId) -> impl Iterator<Item = NodeId> {
        let existing = |id| Some(id).filter(|&id| id != NONE);
        std::iter::successors(existing(first), move |&id| {
            existing(self.nodes[id as usize].links[list as usize].newer)
        })
    }

    fn index(&mut self) {
        while let Some(node) = self.nodes.get_mut(self.unindexed as usize) {
            node.standing = Standing::Indexed;
            let (id, pattern) = (std::mem::replace(&mut self.unindexed, node.links[0].newer), node.pattern);
            let chain = self.chains.entry(pattern).or_insert_with(|| {
                *self.masks.entry(pattern.mask).or_default() += 1;
                UNLINKED
            });
            append(&mut self.nodes, List::Chain, chain, id);
        }
    }

    fn leave_chain(&mut self, id: NodeId) {
        let pattern = self.nodes[id as usize].pattern;
        let Entry::Occupied(mut chain) = self.chains.entry(pattern) else { unreachable!("it is indexed") };
        unlink(&mut self.nodes, List::Chain, chain.get_mut(), id);
        if chain.get().older == NONE {
            chain.remove();
            if let Entry::Occupied(mut count) = self.masks.entry(pattern.mask) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
    }
}

#[inline]
fn append<T>(nodes: &mut Slab<Node<T>>, list: List, ends: &mut Links, id: NodeId) {
    let older = std::mem::replace(&mut ends.newer, id);
    nodes[id as usize].links[list as usize] = Links { older, newer: NONE };
    match older {
        NONE => ends.older = id,
        _ => nodes[older as usize].links[list as usize].newer = id,
    }
}

#[inline]
fn unlink<T>(nodes: &mut Slab<Node<T>>, list: List, ends: &mut Links, id: NodeId) {
    let Links { older, newer } = nodes[id as usize].links[list as usize];
    match older {
        NONE => ends.older = newer,
        _ => nodes[older as usize].links[list as usize].newer = newer,
    }
    match newer {
        NONE => ends.newer = older,
        _ => nodes[newer as usize].links[list as usize].older = older,
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Runs random operations beside a vector. Receives are queued by patterns, and messages by exact tags.
    fn compare_with_a_vector(seed: u64, holds_receives: bool) {
        let (random, mut queue) = (&mut Rng::with_seed(seed), TagQueue::new());
        let (mut model, mut aside) = (Vec::<(Pattern, NodeId)>::new(), Vec::new());
        for _ in 0..400 {
            let tag = random.u64(..8);
            let masked = Pattern::new(tag, random.choice([u64::MAX, u64::MAX, 0, 1, 6]).unwrap());
            let (entry, wanted) = (if holds_receives { masked } else { Pattern::exactly(tag) }, masked);
            let first = |chosen: &dyn Fn(Pattern) -> bool| {
                model.iter().find(|(at, _)| chosen(*at)).map(|(_, id)| *id)
            };
            let (found, expected) = match random.u8(..9) {
                0..4 => {
                    let id = queue.next_id();
                    assert_eq!(queue.push(entry, id), id);
                    model.push((entry, id));
                    continue;
                }
                4 => (queue.find_in_chain(entry, |_| true), first(&|at| at == entry)),
                5 => random.choice(&model).map_or((None, None), |&(_, any)| (Some(any), Some(any))),
                _ if holds_receives => (queue.oldest_for_tag(tag), first(&|at| at.matches(tag))),
                _ => (queue.oldest_matching(wanted), first(&|at| wanted.matches(at.bits))),
            };
            assert_eq!(found, expected, "seed {seed}");
            model.retain(|&(_, id)| Some(id) != found);
            aside.extend(found);
            match random.bool() {
                true => aside.drain(..).for_each(|id| assert_eq!(queue.remove(id), id)),
                false => found.into_iter().for_each(|id| queue.set_aside(id)),
            }
            assert_eq!(queue.is_empty(), model.is_empty());
        }
    }

    #[test]
    fn every_search_finds_what_a_search_of_a_vector_would() {
        (0..400).for_each(|seed| compare_with_a_vector(seed, seed % 2 == 0));
    }

    /// Once the entries are indexed, the list through all of them is cut after its first at every search. So a
    /// search that walked it would find nothing.
    #[test]
    fn a_full_mask_finds_any_of_a_hundred_thousand_without_walking_past_the_others() {
        type Search = fn(&mut TagQueue<u64>, u64) -> Option<NodeId>;
        let searches: [Search; 2] =
            [TagQueue::oldest_for_tag, |queue, tag| queue.oldest_matching(Pattern::exactly(tag))];
        let reversed = Vec::from_iter((0..100_000).rev());
        let mut shuffled = reversed.clone();
        Rng::with_seed(0).shuffle(&mut shuffled);
        for (search, order) in
            searches.into_iter().flat_map(|search| [(search, &reversed), (search, &shuffled)])
        {
            let mut queue = TagQueue::new();
            (0..100_000).for_each(|tag| _ = queue.push(Pattern::exactly(tag), tag));
            assert_eq!(search(&mut queue, u64::MAX), None);
            for &tag in order {
                assert_eq!((queue.unindexed, queue.masks.len()), (NONE, 1));
                let oldest = queue.ends.older as usize;
                let second =
                    std::mem::replace(&mut queue.nodes[oldest].links[List::Queue as usize].newer, NONE);
                let found = search(&mut queue, tag).unwrap();
                queue.nodes[oldest].links[List::Queue as usize].newer = second;
                assert_eq!(queue.remove(found), tag);
            }
            assert!(queue.is_empty() && queue.nodes.capacity() <= KEPT_NODES);
        }
    }
}
