//! Starting one rank.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::io::FdFlags;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes, Winsize};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::signals::Mask;
use super::streams::{STDERR, STDOUT, Screen};
use super::{Binding, Launch, cores};
use crate::Rank;
use crate::bootstrap::control::{RANK_VARIABLE, SIZE_VARIABLE, SOCKET_VARIABLE};
use crate::bootstrap::{exit, signal};

/// The control socket, standard output and standard error.
const DESCRIPTORS_PER_RANK: u64 = 3;
/// The connection, and the remote shell's standard error.
const DESCRIPTORS_PER_HOST: u64 = 2;
const SPARE_DESCRIPTORS: u64 = 32;

pub struct Spawned {
    pub pid: Pid,
    pub control: UnixStream,
    /// Where its standard output and standard error come out: one terminal, or two streams.
    pub output: Vec<OwnedFd>,
}

// glibc's standard input.
unsafe extern "C" {
    static stdin: *mut libc::FILE;
    fn __fpurge(stream: *mut libc::FILE);
}

/// Where a call that starts a rank returns.
pub enum Side<T> {
    Launcher(T),
    /// In a copy of the launcher.
    Rank(Place),
}

pub struct Place {
    pub control: UnixStream,
    pub rank: Rank,
}

/// What a new process does before it becomes a rank.
#[derive(Clone, Copy)]
pub struct Preparation {
    launcher: Pid,
    cpus: Option<CpuSet>,
    /// What the launcher changes for itself, and the ranks get back.
    signal_mask: Mask,
    open_files: Rlimit,
    /// The launcher is in the foreground of a terminal.
    has_keyboard: bool,
}

impl Preparation {
    /// Only makes system calls, and allocates nothing.
    pub fn carry_out(&self) -> io::Result<()> {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(self.launcher) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        self.cpus.map_or(Ok(()), |cpus| sched_setaffinity(None, &cpus))?;
        // The quit key signals the ranks too, which must live to say what they are waiting for.
        if self.has_keyboard && signal::handler(libc::SIGQUIT).is_none() {
            signal::ignore(libc::SIGQUIT);
        }
        self.signal_mask.restore();
        Ok(process::setrlimit(Resource::Nofile, self.open_files)?)
    }
}

pub struct Spawner<'a> {
    launch: &'a Launch,
    /// Of the whole job.
    size: u32,
    screen: Screen,
    /// Empty if ranks are not bound.
    cores: Vec<CpuSet>,
    pub unbound: Preparation,
}

impl<'a> Spawner<'a> {
    /// For a job of `size`, with so many `ranks` here, and connections to so many other `hosts`.
    pub fn new(
        launch: &'a Launch,
        size: u32,
        ranks: usize,
        hosts: usize,
        screen: Screen,
        signal_mask: Mask,
    ) -> io::Result<Self> {
        let mut cores = cores::available();
        if launch.binding == Binding::None || (launch.binding == Binding::Automatic && cores.len() < ranks) {
            cores.clear();
        }
        let open_files = process::getrlimit(Resource::Nofile);
        let needed =
            DESCRIPTORS_PER_RANK * ranks as u64 + DESCRIPTORS_PER_HOST * hosts as u64 + SPARE_DESCRIPTORS;
        if let Some(limit) = open_files.maximum.filter(|&limit| limit < needed) {
            let others = if hosts > 0 { format!(" and {hosts} other hosts") } else { String::new() };
            return Err(io::Error::other(format!(
                "{ranks} ranks{others} need {needed} open files, and the limit is {limit}; raise it with ulimit -n"
            )));
        }
        process::setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;
        let has_keyboard = File::open("/dev/tty")
            .is_ok_and(|terminal| termios::tcgetpgrp(terminal) == Ok(process::getpgrp()));
        let unbound =
            Preparation { launcher: process::getpid(), cpus: None, signal_mask, open_files, has_keyboard };
        Ok(Self { launch, size, screen, cores, unbound })
    }

    pub fn program(&self) -> &OsStr {
        &self.launch.program
    }

    fn preparation(&self, index: usize) -> Preparation {
        let each = if let Binding::Cores(each) = self.launch.binding { each as usize } else { 1 };
        Preparation { cpus: cores::share(&self.cores, index, each), ..self.unbound }
    }

    /// Starts a rank as a copy of this process.
    pub fn fork(&self, rank: Rank) -> io::Result<Side<Spawned>> {
        let (control, theirs) = UnixStream::pair()?;
        control.set_nonblocking(true)?;
        let (output, their_stdout, their_stderr) = output_streams(self.screen)?;
        let nothing = File::open("/dev/null")?;
        // SAFETY: the launcher has no threads of its own yet, and the C library keeps its allocator and its
        // streams usable in the child whatever the program's threads were doing.
        match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            0 => {}
            pid => {
                let pid = Pid::from_raw(pid).expect("it is not 0");
                return Ok(Side::Launcher(Spawned { pid, control, output }));
            }
        }
        let become_rank = || -> io::Result<()> {
            rustix::stdio::dup2_stdout(their_stdout)?;
            rustix::stdio::dup2_stderr(their_stderr)?;
            if rank != 0 {
                rustix::stdio::dup2_stdin(nothing)?;
                // SAFETY: the stream lasts as long as the process, which has one thread.
                unsafe { __fpurge(stdin) };
            }
            self.preparation(rank as usize).carry_out()
        };
        if let Err(cause) = become_rank() {
            exit::complain(&format!("rank {rank}: cannot start: {cause}"));
            exit::flush_and_exit(1);
        }
        Ok(Side::Rank(Place { control: theirs, rank }))
    }

    /// Starts a rank that runs the program. `index` counts the ranks of this host.
    pub fn spawn(&self, rank: Rank, index: usize) -> io::Result<Spawned> {
        let program = &self.launch.program;
        match self.spawn_program(rank, index, program) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && Path::new(program).is_file() => {
                self.spawn_program(rank, index, PathBuf::from(".").join(program).as_os_str())
            }
            outcome => outcome,
        }
    }

    fn spawn_program(&self, rank: Rank, index: usize, program: &OsStr) -> io::Result<Spawned> {
        let (control, theirs) = UnixStream::pair()?;
        control.set_nonblocking(true)?;
        let (output, their_stdout, their_stderr) = output_streams(self.screen)?;
        let mut command = Command::new(program);
        command
            .args(&self.launch.arguments)
            .envs(self.launch.environment.iter().cloned())
            .env(SOCKET_VARIABLE, format!("{}:{}", theirs.as_raw_fd(), rustix::fs::fstat(&theirs)?.st_ino))
            .env(RANK_VARIABLE, rank.to_string())
            .env(SIZE_VARIABLE, self.size.to_string())
            .stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() })
            .stdout(their_stdout)
            .stderr(their_stderr);
        let preparation = self.preparation(index);
        let prepare = move || {
            rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?;
            preparation.carry_out()
        };
        // SAFETY: `prepare` only makes system calls, and allocates nothing.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok(Spawned { pid: Pid::from_child(&child), control, output })
    }
}

/// The ends to read, and the rank's standard output and standard error.
fn output_streams(screen: Screen) -> io::Result<(Vec<OwnedFd>, OwnedFd, OwnedFd)> {
    match terminal(screen) {
        // Sharing it keeps the rank's lines in order.
        Some((reader, writer)) if screen.is_terminal[STDERR] => {
            Ok((vec![reader], writer.try_clone()?, writer))
        }
        terminal => {
            let ((stdout, their_stdout), (stderr, their_stderr)) = (terminal.map_or_else(pipe, Ok)?, pipe()?);
            Ok((vec![stdout, stderr], their_stdout, their_stderr))
        }
    }
}

/// The end to read and the end to write.
fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

/// If a person is watching, the rank gets a terminal too, so that C's library flushes each line.
fn terminal(Screen { is_terminal, size: [ws_row, ws_col] }: Screen) -> Option<(OwnedFd, OwnedFd)> {
    if !is_terminal[STDOUT] {
        return None;
    }
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags).ok()?;
    pty::unlockpt(&reader).ok()?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags).ok()?;
    // The real terminal translates newlines, and once is enough.
    let mut settings = termios::tcgetattr(&writer).ok()?;
    settings.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &settings).ok()?;
    termios::tcsetwinsize(&writer, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).ok()?;
    Some((reader, writer))
}
