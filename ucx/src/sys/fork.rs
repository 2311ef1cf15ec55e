//! Telling the process that made an object from a forked child that has inherited it.
//!
//! Such a child lacks the object's threads, may have inherited its locks in any state, and shares its
//! sockets with the parent. It must leave all of those alone when it drops the object.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Cheaper to check than a process id.
#[derive(Clone, Copy)]
pub struct Birthplace(u32);

impl Birthplace {
    pub fn here() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static COUNTING: Once = Once::new();
        // SAFETY: the handler may run at any fork.
        COUNTING.call_once(|| assert_eq!(unsafe { libc::pthread_atfork(None, None, Some(in_child)) }, 0));
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn is_here(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}
