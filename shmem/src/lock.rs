//! First-come, first-served locks.
//!
//! A lock is a queue of PEs (Mellor-Crummey and Scott), in which each waits on its own memory. The first
//! half of the `long` is the queue's tail, on one PE. The second half is each PE's own node. Both name a PE
//! by its number plus one.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use conduit::{Atomic, Error, Rank, Result, Segment};
use rustix::thread::futex;

use crate::runtime::{Runtime, check_aligned};

const NOBODY: u32 = 0;
/// Set in the node of the PE that holds the lock.
const HELD: u32 = 1 << 31;
/// Set in the node of a PE that sleeps on it, which only a neighbour's successor does.
const ASLEEP: u32 = 1 << 30;
/// These bits name the PE that is next.
const NEXT: u32 = ASLEEP - 1;
const NODE: usize = size_of::<u32>();

struct Lock<'a> {
    segment: &'a Segment,
    offset: usize,
    /// The PE that has the tail. Locks are spread over the PEs.
    home: Rank,
    own_name: u32,
    own_node: &'a AtomicU32,
}

impl Lock<'_> {
    fn update_tail(&self, atomic: Atomic<u32>) -> Result<u32> {
        self.segment.at(self.home)?.fetch(self.offset, atomic)
    }

    fn mark_node(&self, name: u32, bits: u32) -> Result<()> {
        self.segment.at(name - 1)?.post(self.offset + NODE, Atomic::Or(bits))
    }

    fn hand_over(&self, next: u32) -> Result<()> {
        let window = self.segment.at(next - 1)?;
        let Some(start) = window.mapped().filter(|_| self.offset + 2 * NODE <= window.size()) else {
            return self.mark_node(next, HELD);
        };
        // SAFETY: the word is aligned, and lies within the mapping.
        let node = unsafe { AtomicU32::from_ptr(start.as_ptr().add(self.offset + NODE).cast()) };
        if node.fetch_add(HELD, SeqCst) & ASLEEP != 0 {
            futex::wake(node, futex::Flags::empty(), 1).expect("the word is valid");
        }
        Ok(())
    }

    fn is_held_here(&self) -> bool {
        self.own_node.load(SeqCst) & HELD != 0
    }

    fn successor(&self) -> u32 {
        self.own_node.load(SeqCst) & NEXT
    }
}

impl Runtime {
    fn lock(&self, address: *mut u8) -> Result<Lock<'_>> {
        let (segment, offset) = self.resolve("lock", address, size_of::<u64>())?;
        check_aligned("lock", address, size_of::<u64>())?;
        Ok(Lock {
            segment,
            offset,
            home: (offset / size_of::<u64>() % self.job.size() as usize) as Rank,
            own_name: self.job.rank() + 1,
            // SAFETY: the word is symmetric and aligned.
            own_node: unsafe { AtomicU32::from_ptr(address.wrapping_add(NODE).cast()) },
        })
    }

    /// `shmem_set_lock`.
    pub fn set_lock(&self, address: *mut u8) -> Result<()> {
        let lock = self.lock(address)?;
        let misused = || {
            Error::Invalid(format!(
                "lock {address:p} is held by this PE already, or was not set to 0 before its first use"
            ))
        };
        if lock.own_node.load(SeqCst) != 0 {
            return Err(misused());
        }
        match lock.update_tail(Atomic::Swap(lock.own_name))? {
            NOBODY => _ = lock.own_node.fetch_or(HELD, SeqCst),
            before if before > self.job.size() || before == lock.own_name => return Err(misused()),
            before => {
                lock.mark_node(before, lock.own_name)?;
                self.push_before_waiting();
                let describe = || format!("waiting for the lock {}", self.name(address));
                self.job.wait_in_queue((lock.segment, lock.own_node), [HELD, ASLEEP], before - 1, describe);
            }
        }
        Ok(())
    }

    /// `shmem_test_lock`: true if this call took the lock.
    pub fn try_lock(&self, address: *mut u8) -> Result<bool> {
        let lock = self.lock(address)?;
        let taken = lock.update_tail(Atomic::CompareSwap { expected: NOBODY, new: lock.own_name })? == NOBODY;
        match taken {
            true => _ = lock.own_node.fetch_or(HELD, SeqCst),
            false => self.progress(),
        }
        Ok(taken)
    }

    /// `shmem_clear_lock`.
    pub fn clear_lock(&self, address: *mut u8) -> Result<()> {
        let lock = self.lock(address)?;
        if !lock.is_held_here() {
            return Err(Error::Invalid(format!("lock {address:p} is not held by this PE; set it first")));
        }
        self.job.quiet()?;
        let leave = Atomic::CompareSwap { expected: lock.own_name, new: NOBODY };
        if lock.successor() == NOBODY && lock.update_tail(leave)? != lock.own_name {
            // Somebody has joined the queue, and is about to say so.
            let describe =
                || format!("clearing the lock {}, for which another is queueing", self.name(address));
            self.wait_for(describe, || lock.successor() != NOBODY);
        }
        match lock.own_node.swap(0, SeqCst) & NEXT {
            NOBODY => Ok(()),
            next => lock.hand_over(next),
        }
    }
}
