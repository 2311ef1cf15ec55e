//! Telling the process that made an object from a forked child that has inherited it.
//!
//! Such a child lacks the object's threads, may have inherited its locks in any state, and shares its rings with
//! the parent. It must leave all of those alone, even when it drops the object. Its copies of the sockets would
//! hide the parent's death, so it loses them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError, Weak};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

static FORKS: AtomicU32 = AtomicU32::new(0);
static ESTATE: Mutex<Estate> = Mutex::new(Estate { descriptors: BTreeMap::new(), objects: Vec::new() });

thread_local! {
    static HELD_FOR_FORK: Cell<Option<MutexGuard<'static, Estate>>> = const { Cell::new(None) };
}

/// What a child must not have.
struct Estate {
    /// Each with the file that it was. Nothing is told of its closing, so by now it may be another.
    descriptors: BTreeMap<RawFd, (u64, u64)>,
    objects: Vec<Weak<dyn Uninheritable>>,
}

/// An object whose use in a child would disturb the parent.
pub trait Uninheritable: Send + Sync {
    /// Runs in the child, while that has one thread.
    fn disinherit(&self);
}

fn watch_forks() {
    extern "C" fn prepare() {
        let estate = ESTATE.lock().unwrap_or_else(PoisonError::into_inner);
        // It fails only in a thread that is ending, whose child then keeps everything.
        let _ = HELD_FOR_FORK.try_with(|held| held.set(Some(estate)));
    }
    extern "C" fn in_parent() {
        drop(HELD_FOR_FORK.try_with(Cell::take));
    }
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
        if let Ok(Some(estate)) = HELD_FOR_FORK.try_with(Cell::take) {
            estate.renounce();
        }
    }
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        // SAFETY: the handlers may run at any fork.
        assert_eq!(unsafe { libc::pthread_atfork(Some(prepare), Some(in_parent), Some(in_child)) }, 0)
    });
}

fn estate() -> MutexGuard<'static, Estate> {
    watch_forks();
    ESTATE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn identity(descriptor: impl AsFd) -> Option<(u64, u64)> {
    rustix::fs::fstat(descriptor).ok().map(|stat| (stat.st_dev, stat.st_ino))
}

impl Estate {
    fn renounce(&self) {
        self.objects.iter().filter_map(Weak::upgrade).for_each(|object| object.disinherit());
        // The numbers stay taken, since their owners will close them.
        let Ok(dead) = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)
        else {
            return;
        };
        for descriptor in self.open_descriptors() {
            // SAFETY: only a descriptor of ours is replaced.
            unsafe { libc::dup3(dead.as_raw_fd(), descriptor.as_raw_fd(), libc::O_CLOEXEC) };
        }
    }

    fn open_descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.descriptors.iter().filter_map(|(&number, &file)| {
            // SAFETY: if the number is not open, a call with it merely fails.
            Some(unsafe { BorrowedFd::borrow_raw(number) }).filter(|open| identity(open) == Some(file))
        })
    }
}

/// Whether a withheld descriptor passes the test. That must change nothing, since its owner may close it meanwhile.
pub fn any_withheld(test: impl FnMut(BorrowedFd<'_>) -> bool) -> bool {
    estate().open_descriptors().any(test)
}

/// In a forked child, this socket or pipe will lead nowhere.
pub fn withhold<T: AsFd>(descriptor: T) -> T {
    estate().descriptors.extend(identity(&descriptor).map(|file| (descriptor.as_fd().as_raw_fd(), file)));
    descriptor
}

/// In a forked child, the object will be told so.
pub fn withhold_object(object: Weak<dyn Uninheritable>) {
    let objects = &mut estate().objects;
    if objects.len() == objects.capacity() {
        objects.retain(|object| object.strong_count() > 0);
    }
    objects.push(object);
}

/// Cheaper to check than a process id.
#[derive(Clone, Copy)]
pub struct Birthplace(u32);

impl Birthplace {
    /// This process.
    pub fn here() -> Self {
        watch_forks();
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// False in a child that has been forked since.
    #[inline]
    pub fn is_here(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}
