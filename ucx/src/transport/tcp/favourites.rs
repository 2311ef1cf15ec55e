//! Which links are polled by reading them, which saves a system call for each message. No I/O.
//!
//! That pays while one or two links carry all the traffic, however many others there are.

use crate::transport::LinkId;

const MOST: usize = 2;
/// After so many reads that found something, the links that had none are no longer favourites.
const ROUND: u32 = 64;

#[derive(Default)]
pub struct Favourites {
    links: Vec<LinkId>,
    /// The links of this round's reads, as far as it takes to know that they are too many.
    seen: Vec<LinkId>,
    reads: u32,
    /// This round or the last has had too many.
    is_spread: bool,
}

impl Favourites {
    #[inline]
    pub fn links(&self) -> &[LinkId] {
        &self.links
    }

    /// Counts a read that has found something. Returns whether that ends a round.
    #[inline]
    pub fn note(&mut self, link: LinkId) -> bool {
        if self.seen.len() <= MOST && !self.seen.contains(&link) {
            self.seen.push(link);
            if !self.is_spread && !self.links.contains(&link) {
                self.links.push(link);
            }
            self.give_up_if_spread();
        }
        self.reads = (self.reads + 1) % ROUND;
        if self.reads == 0 {
            self.links.clear();
            self.links.append(&mut self.seen);
            self.is_spread = false;
            self.give_up_if_spread();
        }
        self.reads == 0
    }

    fn give_up_if_spread(&mut self) {
        if self.links.len() > MOST {
            self.links.clear();
            self.is_spread = true;
        }
    }

    /// Gives the other favourite the first read of the next poll.
    #[inline]
    pub fn take_turns(&mut self) {
        self.links.reverse();
    }

    pub fn forget(&mut self, link: LinkId) {
        self.links.retain(|&other| other != link);
        self.seen.retain(|&other| other != link);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_favourites_follow_the_traffic() {
        let mut favourites = Favourites::default();
        let mut after = |reads: u32, links: &[LinkId]| {
            links.iter().cycle().take(reads as usize).for_each(|&link| _ = favourites.note(link));
            favourites.links().to_vec()
        };
        assert_eq!(after(2, &[5, 7]), [5, 7]);
        assert_eq!(after(2 * ROUND - 2, &[7]), [7]);
        assert_eq!(after(1, &[9]), [7, 9]);
        assert_eq!(after(1, &[5]), []);
        assert_eq!(after(3 * ROUND - 2, &[1, 2, 3]), []);
        assert_eq!(after(ROUND - 1, &[3]), []);
        assert_eq!(after(1, &[3]), [3]);
    }
}
