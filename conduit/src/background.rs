//! What has to move on whenever the program polls or waits: non-blocking collectives, and handlers.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

#[derive(Default)]
pub struct Background {
    /// How many operations are under way. While there are none, `step` is not called.
    pub underway: AtomicUsize,
    /// Moves them all on, without waiting. Several threads may call it at once, but never a handler.
    pub step: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// The program has set a handler for active messages.
    pub has_handlers: AtomicBool,
}

impl Background {
    #[inline]
    pub fn advance(&self) {
        if !self.is_idle() && !ucx::internal::is_handling() {
            self.step.get().inspect(|step| step());
        }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.underway.load(Relaxed) == 0
    }
}
