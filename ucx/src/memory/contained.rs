//! The program's own objects, where the engine holds them.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// No panic gets out of it, not even from its `Drop`. One that unwound through the engine would leave other
/// operations with buffers that are gone.
pub struct Contained<T>(ManuallyDrop<T>);

impl<T> Contained<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    /// `None` if `call` panics.
    pub fn run<R>(&mut self, call: impl FnOnce(&mut T) -> R) -> Option<R> {
        // Dropping what it panicked with could panic again.
        catch_unwind(AssertUnwindSafe(|| call(&mut self.0))).map_err(std::mem::forget).ok()
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        // SAFETY: the value is not used again.
        self.run(|value| unsafe { std::ptr::drop_in_place(value) });
    }
}
