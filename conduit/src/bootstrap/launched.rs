//! A rank's side of the connection to Culvert's own launcher, or to the hub that stands in for it.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::PipeWriter;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{FdFlags, retry_on_intr};
use rustix::net::SendFlags;
use rustix::thread::futex;
use ucx::internal::{Birthplace, Liveness, NoSignals, withhold};

use super::control::{Gathered, Message, RANK_VARIABLE, SIZE_VARIABLE, SOCKET_VARIABLE, VERSION};
use super::foreign::{Introducer, check_settings, host_name};
use super::{Bootstrap, account, exit, gasnet, signal, sigquit};
use crate::Rank;
use crate::error::{Error, Result};

unsafe extern "C" {
    /// Like `atexit`, but the handler learns the status.
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// When rank 0 has died, its launcher should learn that before it learns of the others.
const AFTER_THE_HUB: Duration = Duration::from_millis(250);
/// What a SIGQUIT handler gets then.
const HANDLER_TIME: Duration = Duration::from_secs(2);
const NO_OUTCOME: u32 = u32::MAX;

thread_local! {
    static IS_LISTENER: Cell<bool> = const { Cell::new(false) };
}

/// What differs under another launcher.
struct Guest {
    /// The job's status, once the hub has announced it.
    outcome: AtomicU32,
    liveness: Liveness,
    /// A session that lasts until the process exits.
    introducer: Mutex<Option<Box<dyn Introducer>>>,
}

pub struct Launched {
    rank: Rank,
    size: u32,
    process: u32,
    socket: OwnedFd,
    guest: Option<Guest>,
    /// Keeps the messages of two threads apart.
    sending: Mutex<()>,
    joined: AtomicBool,
    /// Only held open.
    lifeline: Mutex<Option<PipeWriter>>,
    news: Mutex<News>,
    news_came: Condvar,
    /// 1 once a GASNet client that has quit may go. A futex, since it may wait in a signal handler.
    dismissed: AtomicU32,
}

/// What the listening thread has heard.
#[derive(Default)]
struct News {
    gathered: Option<Vec<u8>>,
    departed: bool,
    released: bool,
    /// A thread of the program waits for news.
    is_awaited: bool,
    /// The hub has gone while this rank did not need it.
    closed: bool,
}

/// The socket that `description` names, if this process really has it.
fn inherited_socket(description: &str) -> Option<OwnedFd> {
    let (descriptor, inode) = description.split_once(':')?;
    let descriptor: RawFd = descriptor.parse().ok().filter(|&descriptor| descriptor >= 0)?;
    // SAFETY: if the descriptor is not open, `fstat` merely fails.
    let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::fs::fstat(borrowed).ok().filter(|stat| inode.parse() == Ok(stat.st_ino))?;
    rustix::io::fcntl_setfd(borrowed, FdFlags::CLOEXEC).ok()?;
    // SAFETY: the inode shows that this is the launcher's socket, which only this function takes, once.
    Some(unsafe { OwnedFd::from_raw_fd(descriptor) })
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
        Self::connect(socket, rank, size).map(Some)
    }

    pub fn connect(socket: OwnedFd, rank: Rank, size: u32) -> Result<&'static Self> {
        Self::start(socket, rank, size, None)
    }

    pub fn connect_to_hub(
        socket: OwnedFd,
        rank: Rank,
        size: u32,
        introducer: Option<Box<dyn Introducer>>,
        liveness: Liveness,
    ) -> Result<&'static Self> {
        rustix::io::ioctl_fionbio(&socket, false)
            .map_err(|cause| Error::Setup(format!("cannot use the connection to rank 0: {cause}")))?;
        let guest = Guest { outcome: NO_OUTCOME.into(), liveness, introducer: introducer.into() };
        let launched = Self::start(socket, rank, size, Some(guest))?;
        launched.send(&Message::Host(host_name()));
        exit::LAST_RITES.get_or_init(|| Box::new(|status| launched.say_farewell(status)));
        Ok(launched)
    }

    fn outcome(&self) -> Option<i32> {
        u8::try_from(self.guest.as_ref()?.outcome.load(Ordering::SeqCst)).ok().map(i32::from)
    }

    /// Waits until the hub lets this process exit, and returns the status for that.
    fn say_farewell(&self, status: i32) -> i32 {
        let Some(guest) = self.guest.as_ref().filter(|_| self.process == std::process::id()) else {
            return status;
        };
        self.send(&Message::Farewell { status: status as u8 });
        // Not through the listening thread, which may be this one.
        self.await_socket(PollFlags::RDHUP);
        let status = self.outcome().unwrap_or(status);
        // After a failure it could wait for ranks that are gone, and in the library's thread it could disturb MPI.
        if status == 0
            && !IS_LISTENER.get()
            && let Ok(mut introducer) = guest.introducer.try_lock()
        {
            introducer.iter_mut().for_each(|introducer| introducer.leave());
            std::mem::forget(introducer.take());
        }
        status
    }

    /// The hub's being cut off counts as its hanging up.
    fn await_socket(&self, event: PollFlags) {
        let Some(&Guest { liveness, .. }) = self.guest.as_ref() else { return };
        let period = liveness.period().and_then(|period| period.try_into().ok());
        while retry_on_intr(|| poll(&mut [PollFd::new(&self.socket, event)], period.as_ref())) == Ok(0) {
            if liveness.is_cut_off(&self.socket) {
                // Fails only if it is no longer connected.
                let _ = rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Both);
            }
        }
    }

    fn read(&self, buffer: &mut [u8]) -> rustix::io::Result<usize> {
        self.await_socket(PollFlags::IN);
        retry_on_intr(|| rustix::io::read(&self.socket, &mut *buffer))
    }

    /// The hub has hung up. Returns whether this process may go on.
    fn outlives_hub(&self) -> bool {
        self.dismiss();
        let mut news = self.news();
        if news.released
            || exit::is_claimed()
            || (!self.joined.load(Ordering::SeqCst) && self.outcome().is_none())
        {
            (news.closed, news.released) = (true, true);
            self.news_came.notify_all();
            return true;
        }
        drop(news);
        if self.outcome().is_none() {
            if self.rank == 1 {
                exit::complain("rank 0 has died, or has been cut off, without finalizing");
            }
            std::thread::sleep(AFTER_THE_HUB);
            if gasnet::is_client() && sigquit::deliver() {
                std::thread::sleep(HANDLER_TIME);
            }
        }
        false
    }

    fn start(socket: OwnedFd, rank: Rank, size: u32, guest: Option<Guest>) -> Result<&'static Self> {
        super::BIRTHPLACE.get_or_init(Birthplace::here);
        let (sending, joined, lifeline, news, news_came, dismissed) = Default::default();
        let launched: &'static Self = Box::leak(Box::new(Self {
            rank,
            size,
            process: std::process::id(),
            socket: withhold(socket),
            guest,
            sending,
            joined,
            lifeline,
            news,
            news_came,
            dismissed,
        }));
        ucx::internal::spawn_service_thread("culvert-control", || launched.listen())?;
        // SAFETY: the argument is leaked, so it outlives the handler.
        unsafe { on_exit(exiting, std::ptr::from_ref(launched).cast_mut().cast()) };
        Ok(launched)
    }

    fn send(&self, message: &Message) {
        // A signal handler that exits must not find the turn taken by its own thread.
        let _undisturbed = NoSignals::begin();
        let (_turn, (head, body)) = (self.sending.lock(), message.head_and_body());
        for mut rest in [&head, body] {
            // If the launcher is gone, the listening thread is about to end this process.
            while !rest.is_empty()
                && let Ok(sent) = retry_on_intr(|| rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL))
            {
                rest = &rest[sent..];
            }
        }
    }

    fn dismiss(&self) {
        self.dismissed.store(1, Ordering::SeqCst);
        // It fails only for a bad address.
        let _ = futex::wake(&self.dismissed, futex::Flags::PRIVATE, 1);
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
            let picked = pick(&mut news);
            news.is_awaited = picked.is_none();
            match picked {
                Some(picked) => return picked,
                None => news = self.news_came.wait(news).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    /// Runs on a thread of its own, so that the job can end whatever the program is doing.
    fn listen(&self) {
        IS_LISTENER.set(true);
        let (mut received, mut buffer) = (Vec::new(), [0; 4096]);
        loop {
            match Message::take(&mut received) {
                Ok(None) => match self.read(&mut buffer) {
                    Ok(len @ 1..) => received.extend_from_slice(&buffer[..len]),
                    _ if self.guest.is_some() && self.outlives_hub() => return,
                    _ => break,
                },
                Ok(Some(Message::Gathered(bytes))) => {
                    let mut news = self.news();
                    (news.gathered, news.departed) = (Some(bytes), false);
                }
                Ok(Some(Message::Outcome { status })) => {
                    self.guest.iter().for_each(|guest| guest.outcome.store(status.into(), Ordering::SeqCst))
                }
                Ok(Some(Message::Departed)) => self.news().departed = true,
                Ok(Some(Message::Explain)) => {
                    let is_awaited = self.news().is_awaited;
                    self.send(&Message::Account(account::draw_up(self.socket.as_fd(), is_awaited)));
                }
                Ok(Some(Message::Release)) => {
                    self.dismiss();
                    self.news().released = true;
                }
                // It crossed this rank's own `Quit`.
                Ok(Some(Message::AskToQuit { .. })) if exit::is_claimed() => {}
                Ok(Some(Message::Terminate { by_signal: true } | Message::AskToQuit { by_signal: true }))
                    if sigquit::program_handles_sigterm() =>
                {
                    exit::flush();
                    signal::send_to_self(libc::SIGTERM);
                }
                Ok(Some(Message::AskToQuit { .. })) if sigquit::deliver() => {}
                // An order to end that no handler takes, or nothing that a launcher says.
                _ => break,
            }
            self.news_came.notify_all();
        }
        self.dismiss();
        exit::claim();
        exit::flush_and_exit(1)
    }
}

fn millis(time: Duration) -> u32 {
    time.as_millis().try_into().unwrap_or(u32::MAX)
}

/// Many programs return from `main` without finalizing. Their memory must stay reachable until all have.
extern "C" fn exiting(status: c_int, launched: *mut c_void) {
    // SAFETY: `connect` passed a reference that lives for ever.
    let launched = unsafe { &*launched.cast::<Launched>() };
    if launched.process != std::process::id() {
        return;
    }
    let (status, in_job) = (status as u8, launched.joined.load(Ordering::SeqCst) && !exit::is_claimed());
    if gasnet::catches_exit() {
        gasnet::quit(status);
    } else if in_job && (status == 0 || gasnet::is_client()) {
        launched.send(&Message::Leaving { status });
        launched.await_news(|news| news.released.then_some(()));
    }
    exit::claim();
    if launched.guest.is_some() {
        exit::flush();
        launched.say_farewell(status.into());
    }
}

impl Bootstrap for Launched {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn join(&self) -> Result<()> {
        check_settings()?;
        self.joined.store(true, Ordering::SeqCst);
        let join = Message::Join { version: VERSION };
        if self.guest.is_some() || self.is_child_of_launcher() {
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
        *self.lifeline.lock().unwrap_or_else(PoisonError::into_inner) = Some(withhold(lifeline));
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
        let gathered = self.await_news(|news| news.gathered.take().map(Some).or(news.closed.then_some(None)));
        let gathered = gathered.ok_or_else(|| Error::Lost { rank: 0, cause: "it has exited".into() })?;
        Gathered::unpack(gathered, self.size).map_err(|_| {
            Error::Setup(format!("the launcher does not agree with {SIZE_VARIABLE}={}", self.size))
        })
    }

    fn anyone_departed(&self) -> bool {
        self.news().departed
    }

    fn report_idle(&self, since: Instant) {
        self.send(&Message::Idle { millis: millis(since.elapsed()) });
    }

    fn report_suspicion(&self) {
        self.send(&Message::Suspicious);
    }

    fn announce_exit(&self, status: u8) {
        self.send(&Message::Exit { status });
    }

    fn set_exit_timeout(&self, timeout: Duration) {
        self.send(&Message::ExitTimeout { millis: millis(timeout) });
    }

    fn announce_quit(&self, status: u8) {
        self.send(&Message::Quit { status });
    }

    fn await_dismissal(&self) {
        while self.dismissed.load(Ordering::SeqCst) == 0 {
            // Whatever ended the wait, the word says whether it is over.
            let _ = futex::wait(&self.dismissed, futex::Flags::PRIVATE, 0, None);
        }
    }

    fn announce_failure(&self, message: String, consequence: bool) -> bool {
        if self.news().closed {
            exit::complain(&message);
            return false;
        }
        self.send(&if consequence { Message::Lost(message) } else { Message::Fail(message) });
        true
    }
}
