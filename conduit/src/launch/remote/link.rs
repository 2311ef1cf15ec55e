//! The launcher's one connection to another host.

use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Pid, Signal};

use super::frame::{Frame, GREETING, RELEASE};
use super::read_available;
use super::shell::Shell;
use crate::Rank;
use crate::bootstrap::line::Backlog;
use crate::bootstrap::referee::{Fate, Verdict, failure};
use crate::bootstrap::{host_name, signal};
use crate::launch::crew::NOT_FOUND;
use crate::launch::hosts::Host;
use crate::launch::spawn::Preparation;

/// For a login that hangs, as on a home directory that does not answer.
const LOGIN_TIME: Duration = Duration::from_secs(60);
/// How long a host may be silent when it owes an answer.
const ANSWER_TIME: Duration = Duration::from_secs(5);
/// How long the remote shell may go on after its output has ended.
const EXIT_TIME: Duration = Duration::from_secs(1);
/// What is kept of the remote shell's own messages.
const KEPT_BYTES: usize = 4096;
const KEPT_LINES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    LoggingIn,
    Ready,
    /// The agent has reported that nothing is left.
    Finished,
    Lost,
}

pub struct Link {
    pub host: Host,
    pub ranks: Vec<Rank>,
    pub state: State,
    shell: String,
    /// Until it has been reaped.
    pid: Option<Pid>,
    /// Until they close.
    socket: Option<OwnedFd>,
    complaints: Option<PipeReader>,
    complained: Vec<u8>,
    received: Vec<u8>,
    unsent: Backlog,
    /// When it is given up.
    pub deadline: Option<Instant>,
    pub frames: Vec<Frame>,
    /// Set once, when it is lost.
    pub loss: Option<Verdict>,
}

impl Link {
    pub fn open(shell: &Shell, host: &Host, ranks: &[Rank], preparation: Preparation) -> io::Result<Self> {
        let ((socket, theirs), (complaints, their_stderr)) = (UnixStream::pair()?, io::pipe()?);
        socket.set_nonblocking(true)?;
        rustix::io::ioctl_fionbio(&complaints, true)?;
        let mut command = shell.command(host);
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).stderr(their_stderr);
        let prepare = move || {
            // Signals from the terminal are for the launcher, which needs the connection in order to end the job.
            [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP].into_iter().for_each(signal::ignore);
            preparation.carry_out()
        };
        // SAFETY: `prepare` only makes system calls, and allocates nothing.
        let child = unsafe { command.pre_exec(prepare) }.spawn().map_err(|cause| {
            io::Error::other(format!(
                "cannot run {:?} to reach {host}: {cause}; install it, or set GASNET_SSH_CMD",
                shell.program
            ))
        })?;
        Ok(Self {
            host: host.clone(),
            ranks: ranks.into(),
            state: State::LoggingIn,
            shell: shell.program.to_string_lossy().into(),
            pid: Some(Pid::from_child(&child)),
            socket: Some(socket.into()),
            complaints: Some(complaints),
            complained: Vec::new(),
            received: Vec::new(),
            unsent: Backlog::default(),
            deadline: Some(Instant::now() + LOGIN_TIME),
            frames: Vec::new(),
            loss: None,
        })
    }

    pub fn send(&mut self, encoded: impl Into<Arc<[u8]>>) {
        if let (Some(socket), State::Ready) = (&self.socket, self.state) {
            self.unsent.push(encoded);
            self.unsent.write_to(socket);
        }
    }

    /// From now on, a host that falls silent is given up.
    pub fn expect_answers(&mut self) {
        if self.state == State::Ready {
            self.deadline.get_or_insert(Instant::now() + ANSWER_TIME);
        }
    }

    pub fn watch(&self) -> impl Iterator<Item = PollFd<'_>> {
        let socket = self.socket.iter().map(|socket| PollFd::new(socket, self.unsent.interest()));
        socket.chain(self.complaints.iter().map(|complaints| PollFd::new(complaints, PollFlags::IN)))
    }

    /// Takes from `ready` one answer for each entry of [`watch`](Self::watch).
    pub fn attend(&mut self, ready: &mut impl Iterator<Item = bool>) {
        let entries = self.watch().count();
        if ready.take(entries).filter(|&ready| ready).count() > 0 {
            self.transfer();
        }
        // Also if something came, since a login script may print for ever.
        if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            let cause = match (self.state, &self.socket) {
                (_, None) => "the connection has closed".to_owned(),
                (State::LoggingIn, _) => format!("the login has not finished after {LOGIN_TIME:?}"),
                _ => "it does not answer, and may still have ranks running".to_owned(),
            };
            self.lose(1, &cause);
            self.give_up();
        }
    }

    /// Returns whether anything came from the agent.
    fn transfer(&mut self) -> bool {
        self.complaints.take_if(|complaints| !read_available(complaints, &mut self.complained));
        self.complained.drain(..self.complained.len().saturating_sub(KEPT_BYTES));
        self.socket.as_ref().inspect(|socket| self.unsent.write_to(socket));
        let before = self.received.len();
        let closed = self.socket.take_if(|socket| !read_available(socket, &mut self.received)).is_some();
        let heard = self.received.len() > before;
        if self.state == State::LoggingIn {
            self.look_for_greeting();
        }
        if self.state == State::Ready {
            self.deadline =
                self.deadline.map(|deadline| if heard { Instant::now() + ANSWER_TIME } else { deadline });
            match Frame::take_all(&mut self.received) {
                Ok(frames) => self.frames.extend(frames),
                Err(_) => self.lose(1, "something else writes to the connection"),
            }
            if self.frames.contains(&Frame::Finished) {
                (self.state, self.deadline) = (State::Finished, Some(Instant::now() + EXIT_TIME));
            }
        }
        if closed && self.is_needed() {
            // Its status and its last words say more.
            self.deadline = Some(Instant::now() + EXIT_TIME);
        }
        heard
    }

    fn look_for_greeting(&mut self) {
        while let Some(end) = self.received.iter().position(|&byte| byte == b'\n') {
            let line = Vec::from_iter(self.received.drain(..=end));
            match String::from_utf8_lossy(&line).trim_end().strip_prefix(GREETING) {
                Some(RELEASE) => return (self.state, self.deadline) = (State::Ready, None),
                Some(other) => {
                    return self.lose(
                        1,
                        &format!(
                            "it has Culvert {other}, and this host {RELEASE}; install one release on both"
                        ),
                    );
                }
                None => {}
            }
        }
        self.received.drain(..self.received.len().saturating_sub(KEPT_BYTES));
    }

    pub fn is_open(&self) -> bool {
        self.pid.is_some() && self.state != State::Lost
    }

    fn is_needed(&self) -> bool {
        matches!(self.state, State::LoggingIn | State::Ready)
    }

    /// A child of this process has been reaped, which may be the remote shell.
    pub fn bury(&mut self, pid: Pid, fate: Fate) {
        if self.pid.take_if(|own| *own == pid).is_none() {
            return;
        }
        while self.transfer() {}
        let shell = &self.shell;
        let (status, cause) = match fate {
            Fate::Exited(NOT_FOUND) if self.state == State::LoggingIn => (
                NOT_FOUND,
                "the launcher is missing there; install Culvert at the same path on all hosts".to_owned(),
            ),
            Fate::Exited(status) => (1, format!("{shell} exited with status {status}")),
            Fate::Killed(by) => (1, format!("{shell} was killed by {}", signal::describe(by))),
            Fate::Vanished => (1, format!("{shell} has gone")),
        };
        self.lose(status, &cause);
    }

    fn lose(&mut self, status: u8, cause: &str) {
        if !self.is_needed() {
            return;
        }
        let complained = String::from_utf8_lossy(&self.complained);
        let lines = Vec::from_iter(complained.lines().map(str::trim).filter(|line| !line.is_empty()));
        let last_words =
            lines[lines.len().saturating_sub(KEPT_LINES)..].iter().map(|line| format!(": {line}"));
        let deed =
            if self.state == State::LoggingIn { "cannot start ranks on" } else { "has lost its ranks on" };
        let message =
            format!("{} {deed} {}: {cause}{}", host_name(), self.host, String::from_iter(last_words));
        self.loss = Some(failure(status, message));
        self.give_up();
    }

    /// The agent, if there is one, sees its input end.
    fn give_up(&mut self) {
        (self.state, self.deadline, self.socket, self.complaints) = (State::Lost, None, None, None);
        self.pid.inspect(|&pid| _ = process::kill_process(pid, Signal::KILL));
    }
}
