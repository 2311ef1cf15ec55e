//! Finding out which descriptors are ready, and sleeping until one is.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Result;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};

use crate::sys::standard_streams;

/// A set of sockets, each known by a token. It is itself readable when one of them is ready.
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> Result<Self> {
        standard_streams::reserve();
        epoll::create(CreateFlags::CLOEXEC).map(Self)
    }

    pub fn add(&self, socket: impl AsFd, token: u64) -> Result<()> {
        epoll::add(&self.0, socket, EventData::new_u64(token), EventFlags::IN)
    }

    /// Gives a member a new token, and says whether room to write makes it ready too.
    pub fn update(&self, socket: impl AsFd, token: u64, writable: bool) {
        let flags = if writable { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
        epoll::modify(&self.0, socket, EventData::new_u64(token), flags).expect("the socket is a member");
    }

    /// Closing a socket would not be enough, since a forked child may hold a copy.
    pub fn remove(&self, socket: impl AsFd) {
        epoll::delete(&self.0, socket).expect("the socket is a member");
    }

    /// The same, for a socket that `add` may have refused.
    pub fn remove_if_member(&self, socket: impl AsFd) {
        _ = epoll::delete(&self.0, socket);
    }

    /// Appends the tokens of some ready members, without waiting.
    pub fn ready(&self, tokens: &mut Vec<u64>) {
        let mut events = [MaybeUninit::uninit(); 64];
        if let Ok((events, _)) = epoll::wait(&self.0, &mut events, Some(&Timespec::default())) {
            tokens.extend(events.iter().map(|event| event.data.u64()));
        }
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A descriptor that one thread makes readable to wake another.
pub struct Bell(OwnedFd);

impl Bell {
    /// Makes a silent one.
    pub fn new() -> Result<Self> {
        standard_streams::reserve();
        eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map(Self)
    }

    /// Makes it readable.
    pub fn ring(&self) {
        // Fails only when the counter is full, and then the descriptor is readable already.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Undoes every ring so far.
    pub fn silence(&self) {
        // Fails only when it was silent.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A descriptor that turns readable after a delay.
pub struct Timer(OwnedFd);

impl Timer {
    pub fn new() -> Result<Self> {
        standard_streams::reserve();
        time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)
            .map(Self)
    }

    /// Replaces an earlier delay.
    pub fn start(&self, delay: Duration) {
        // Zero would stop it, and a delay too long to express never ends.
        let it_value = Timespec::try_from(delay.max(Duration::from_nanos(1))).unwrap_or_default();
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once).expect("the delay is valid");
    }

    /// Returns whether the delay has ended since the last call.
    pub fn silence(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; 8]).is_ok()
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Sleeps until a descriptor is readable, a signal arrives or `limit` passes. True if one is readable.
pub fn sleep<'a>(descriptors: impl IntoIterator<Item = BorrowedFd<'a>>, limit: Option<Duration>) -> bool {
    let mut watched: Vec<PollFd<'_>> =
        descriptors.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    poll(&mut watched, limit.as_ref()).is_ok_and(|ready| ready > 0)
}
