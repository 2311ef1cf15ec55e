//! A table whose free entries keep their values. A slab would move each value in and out whole, and a wide load of
//! what narrow stores have just written stalls the processor for as long as a short message takes.

use std::ops::{Index, IndexMut};

#[derive(Default)]
pub struct Slots<T> {
    all: Vec<T>,
    free: Vec<usize>,
}

impl<T: Default> Slots<T> {
    /// The entry is as its last user has left it.
    #[inline(always)]
    pub fn occupy(&mut self) -> (usize, &mut T) {
        let index = self.free.pop().unwrap_or_else(|| self.grow());
        (index, &mut self.all[index])
    }

    #[cold]
    fn grow(&mut self) -> usize {
        self.all.push(T::default());
        self.all.len() - 1
    }

    /// The entry may be looked at once more.
    #[inline(always)]
    pub fn vacate(&mut self, index: usize) -> &mut T {
        debug_assert!(!self.free.iter().rev().take(8).any(|&free| free == index));
        self.free.push(index);
        &mut self.all[index]
    }

    /// Free ones too.
    pub fn entries(&self) -> &[T] {
        &self.all
    }

    pub fn entries_mut(&mut self) -> &mut [T] {
        &mut self.all
    }

    #[cfg(test)]
    pub fn occupied(&self) -> usize {
        self.all.len() - self.free.len()
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        &self.all[index]
    }
}

impl<T> IndexMut<usize> for Slots<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.all[index]
    }
}
