//! The launcher's signals, read from a descriptor.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};

pub struct Signals {
    descriptor: OwnedFd,
    pub original_mask: Mask,
}

#[derive(Clone, Copy)]
pub struct Mask(libc::sigset_t);

impl Mask {
    /// May be called between `fork` and `exec`.
    pub fn restore(&self) {
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

impl Signals {
    pub fn intercept() -> io::Result<Self> {
        let (mut wanted, mut original) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
        // SAFETY: all-zero sets and actions are valid, and `signalfd` returns a new descriptor or -1.
        unsafe {
            // If it were ignored, the kernel would throw the ranks' statuses away.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            let mut hangup: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGHUP, std::ptr::null(), &mut hangup);
            let unless_nohup = (hangup.sa_sigaction != libc::SIG_IGN).then_some(SIGHUP);
            libc::sigemptyset(wanted.as_mut_ptr());
            for signal in
                [SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2].into_iter().chain(unless_nohup)
            {
                libc::sigaddset(wanted.as_mut_ptr(), signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, wanted.as_ptr(), original.as_mut_ptr());
            match libc::signalfd(-1, wanted.as_ptr(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                raw => Ok(Self {
                    descriptor: OwnedFd::from_raw_fd(raw),
                    original_mask: Mask(original.assume_init()),
                }),
            }
        }
    }

    /// A signal that has arrived.
    pub fn take(&self) -> Option<c_int> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.descriptor, &mut record).ok()?;
        record.first_chunk().copied().map(c_int::from_ne_bytes)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// A shell stops its script only if the command died of the interrupt, rather than exiting with 130.
pub fn die_of_interrupt() {
    // SAFETY: neither call has preconditions.
    unsafe {
        libc::signal(SIGINT, libc::SIG_DFL);
        libc::raise(SIGINT);
    }
}

/// For example "signal 11 (SIGSEGV)".
pub fn describe(signal: c_int) -> String {
    macro_rules! name_among {
        ($($name:ident)+) => {
            match signal {
                $(libc::$name => format!("signal {signal} ({})", stringify!($name)),)+
                _ => format!("signal {signal}"),
            }
        };
    }
    name_among!(
        SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM
        SIGTERM SIGXCPU SIGXFSZ SIGSYS
    )
}
