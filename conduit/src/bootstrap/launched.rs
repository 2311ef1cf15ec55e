//! A rank's side of the connection to Culvert's own launcher.

use std::ffi::{c_int, c_void};
use std::io::{ErrorKind, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rustix::io::{FdFlags, retry_on_intr};
use rustix::net::SendFlags;
use rustix::process::Signal;

use super::control::{Gathered, Message, RANK_VARIABLE, SIZE_VARIABLE, SOCKET_VARIABLE, VERSION};
use super::{Bootstrap, exit};
use crate::Rank;
use crate::error::{Error, Result};

unsafe extern "C" {
    /// Like `atexit`, but the handler learns the status.
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub struct Launched {
    rank: Rank,
    size: u32,
    process: u32,
    socket: UnixStream,
    /// Keeps the messages of two threads apart.
    sending: Mutex<()>,
    joined: AtomicBool,
    /// Only held open.
    lifeline: Mutex<Option<PipeWriter>>,
    news: Mutex<News>,
    news_came: Condvar,
}

/// What the listening thread has heard.
#[derive(Default)]
struct News {
    gathered: Option<Vec<u8>>,
    departed: bool,
    released: bool,
}

/// The socket that `description` names, if this process really has it.
fn inherited_socket(description: &str) -> Option<UnixStream> {
    let (descriptor, inode) = description.split_once(':')?;
    let descriptor: RawFd = descriptor.parse().ok().filter(|&descriptor| descriptor >= 0)?;
    // SAFETY: if the descriptor is not open, `fstat` merely fails.
    let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::fs::fstat(borrowed).ok().filter(|stat| inode.parse() == Ok(stat.st_ino))?;
    rustix::io::fcntl_setfd(borrowed, FdFlags::CLOEXEC).ok()?;
    // SAFETY: the inode shows that this is the launcher's socket, which only this function takes, once.
    Some(unsafe { UnixStream::from_raw_fd(descriptor) })
}

impl Launched {
    /// `None` if Culvert's launcher did not start this process.
    pub fn find() -> Result<Option<&'static Self>> {
        let Ok(description) = std::env::var(SOCKET_VARIABLE) else { return Ok(None) };
        let number = |name: &str| std::env::var(name).ok()?.parse::<u32>().ok();
        let place = number(RANK_VARIABLE).zip(number(SIZE_VARIABLE)).filter(|(rank, size)| rank < size);
        let (Some(socket), Some((rank, size))) = (inherited_socket(&description), place) else {
            return Err(Error::Setup(format!(
                "{SOCKET_VARIABLE}={description:?} does not lead to a launcher; a wrapper must pass on that \
                 descriptor, {RANK_VARIABLE} and {SIZE_VARIABLE}; unset {SOCKET_VARIABLE} to run as a job of one"
            )));
        };
        let (sending, joined, lifeline, news, news_came) = Default::default();
        let launched: &'static Self = Box::leak(Box::new(Self {
            rank,
            size,
            process: std::process::id(),
            socket,
            sending,
            joined,
            lifeline,
            news,
            news_came,
        }));
        ucx::internal::spawn_service_thread("culvert-control", || launched.listen())?;
        // SAFETY: the argument is leaked, so it outlives the handler.
        unsafe { on_exit(exiting, std::ptr::from_ref(launched).cast_mut().cast()) };
        Ok(Some(launched))
    }

    fn send(&self, message: &Message) {
        let (_turn, bytes) = (self.sending.lock(), message.encode());
        let mut rest = &bytes[..];
        // If the launcher is gone, the listening thread is about to end this process.
        while !rest.is_empty()
            && let Ok(sent) = retry_on_intr(|| rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL))
        {
            rest = &rest[sent..];
        }
    }

    /// Not with rustix, whose type cannot hold the 0 that stands for a process in another PID namespace.
    fn is_child_of_launcher(&self) -> bool {
        let (mut launcher, mut len) =
            (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as u32);
        // SAFETY: the option fills in a `ucred`, and `getppid` has no preconditions.
        unsafe {
            let socket = self.socket.as_raw_fd();
            libc::getsockopt(
                socket,
                libc::SOL_SOCKET,
                libc::SO_PEERCRED,
                (&raw mut launcher).cast(),
                &mut len,
            );
            launcher.pid != 0 && launcher.pid == libc::getppid()
        }
    }

    fn news(&self) -> MutexGuard<'_, News> {
        self.news.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn await_news<T>(&self, mut pick: impl FnMut(&mut News) -> Option<T>) -> T {
        let mut news = self.news();
        loop {
            match pick(&mut news) {
                Some(picked) => return picked,
                None => news = self.news_came.wait(news).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    /// Runs on a thread of its own, so that the job can end whatever the program is doing.
    fn listen(&self) {
        let (mut received, mut buffer) = (Vec::new(), [0; 4096]);
        loop {
            match Message::take(&mut received) {
                Ok(None) => match (&self.socket).read(&mut buffer) {
                    Ok(len @ 1..) => received.extend_from_slice(&buffer[..len]),
                    Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                    _ => break,
                },
                Ok(Some(Message::Gathered(bytes))) => {
                    let mut news = self.news();
                    (news.gathered, news.departed) = (Some(bytes), false);
                }
                Ok(Some(Message::Departed)) => self.news().departed = true,
                Ok(Some(Message::Release)) => self.news().released = true,
                Ok(Some(Message::Terminate { by_signal: true })) if exit::program_handles(libc::SIGTERM) => {
                    exit::flush();
                    // It cannot fail for this process.
                    let _ = rustix::process::kill_process(rustix::process::getpid(), Signal::TERM);
                }
                // `Terminate`, or nothing that a launcher says.
                _ => break,
            }
            self.news_came.notify_all();
        }
        exit::claim();
        exit::flush_and_exit(1)
    }
}

fn millis_since(since: Instant) -> u32 {
    since.elapsed().as_millis().try_into().unwrap_or(u32::MAX)
}

/// Many programs return from `main` without finalizing. Their memory must stay reachable until all have.
extern "C" fn exiting(status: c_int, launched: *mut c_void) {
    // SAFETY: `find` passed a reference that lives for ever.
    let launched = unsafe { &*launched.cast::<Launched>() };
    if launched.process != std::process::id() {
        return;
    }
    if status as u8 == 0 && launched.joined.load(Ordering::SeqCst) && !exit::is_claimed() {
        launched.send(&Message::Leaving);
        launched.await_news(|news| news.released.then_some(()));
    }
    exit::claim();
}

impl Bootstrap for Launched {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn join(&self) -> Result<()> {
        self.joined.store(true, Ordering::SeqCst);
        let join = Message::Join { version: VERSION };
        if self.is_child_of_launcher() {
            self.send(&join);
            return Ok(());
        }
        // Under a wrapper, the launcher would otherwise not learn of this process's death.
        let send_lifeline = || -> std::io::Result<PipeWriter> {
            let ((theirs, ours), _turn) = (std::io::pipe()?, self.sending.lock());
            ucx::internal::send_descriptors(&self.socket, &join.encode(), &[theirs.as_fd()])?;
            Ok(ours)
        };
        let lifeline =
            send_lifeline().map_err(|cause| Error::Setup(format!("cannot reach the launcher: {cause}")))?;
        *self.lifeline.lock().unwrap_or_else(PoisonError::into_inner) = Some(lifeline);
        Ok(())
    }

    fn finalize(&self) -> Result<()> {
        self.send(&Message::Finalizing);
        self.exchange(Vec::new())?;
        self.joined.store(false, Ordering::SeqCst);
        self.send(&Message::Finalized);
        Ok(())
    }

    fn exchange(&self, own: Vec<u8>) -> Result<Gathered> {
        self.send(&Message::Contribute(own));
        Gathered::unpack(self.await_news(|news| news.gathered.take()), self.size).map_err(|_| {
            Error::Setup(format!("the launcher does not agree with {SIZE_VARIABLE}={}", self.size))
        })
    }

    fn anyone_departed(&self) -> bool {
        self.news().departed
    }

    fn report_idle(&self, since: Instant) {
        self.send(&Message::Idle { millis: millis_since(since) });
    }

    fn report_awaiting_all(&self, since: Instant) {
        self.send(&Message::AwaitingAll { millis: millis_since(since) });
    }

    fn announce_exit(&self, status: u8) {
        self.send(&Message::Exit { status });
    }

    fn announce_failure(&self, message: String, consequence: bool) {
        self.send(&if consequence { Message::Lost(message) } else { Message::Fail(message) });
    }
}
