//! The launcher's loop: it tells the referee what the ranks do, and carries out its orders.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, WaitOptions};

use super::crew::{Crew, Event, Start, fate_of};
use super::hosts::Layout;
use super::output::{Forwarder, Piece};
use super::remote::frame::Frame;
use super::remote::input::Input;
use super::remote::link::{Link, State};
use super::remote::shell::{self, Shell};
use super::signals::{self, Signals};
use super::spawn::{Side, Spawner};
use super::strays::Strays;
use super::streams::Screen;
use super::{Ending, Launch, cores, say};
use crate::Rank;
use crate::bootstrap::control::Message;
use crate::bootstrap::line::await_any;
use crate::bootstrap::referee::{Fate, Order, Referee, Verdict, failure, with_hosts};
use crate::bootstrap::{SpawnSettings, host_name, signal};

struct Supervisor<'a> {
    crew: Crew,
    local_ranks: &'a [Rank],
    links: Vec<Link>,
    /// For each rank on another host, the index of its link. Empty if there is none.
    link_of: Vec<Option<usize>>,
    input: Input,
    /// Once the ranks have been started.
    forwarder: Option<Forwarder>,
    referee: Referee,
    /// The first loss of a host. It spoils even a job that was ending well, since output may be missing.
    loss: Option<Verdict>,
    signals: Signals,
    started: Instant,
    interrupted: bool,
    /// The launcher's name, if it is to report each step.
    reporting_as: Option<&'a str>,
}

pub fn run(launch: &Launch, name: &str, start: Start) -> io::Result<Side<Ending>> {
    let reporting_as = SpawnSettings::from_env().map_err(io::Error::other)?.verbose.0.then_some(name);
    let (signals, strays) = (Signals::intercept()?, Strays::adopt()?);
    let size = launch.layout.as_ref().map(Layout::ranks).or(launch.ranks);
    let size = size.unwrap_or_else(|| cores::available().len().max(1) as u32);
    let spread = launch.layout.as_ref().filter(|layout| layout.is_spread());
    let remote = Vec::from_iter(
        spread.iter().flat_map(|layout| &layout.0).filter_map(|(host, ranks)| Some((host.as_ref()?, ranks))),
    );
    let local = size as usize - remote.iter().map(|(_, ranks)| ranks.len()).sum::<usize>();
    let spawner =
        Spawner::new(launch, size, local, remote.len(), Screen::of_this_process(), signals.original_mask)?;
    let layout = spread.cloned().unwrap_or_else(|| Layout::on_this_host(size));
    let mut supervisor = Supervisor {
        crew: Crew::default(),
        local_ranks: layout.0.iter().find(|(host, _)| host.is_none()).map_or(&[], |(_, ranks)| ranks),
        links: Vec::new(),
        link_of: Vec::new(),
        input: Input::default(),
        forwarder: None,
        referee: Referee::new(size, launch.timeout),
        loss: None,
        signals,
        started: Instant::now(),
        interrupted: false,
        reporting_as,
    };
    if !remote.is_empty() {
        let shell = Shell::from_env(launch.liveness())?;
        supervisor.link_of.resize(size as usize, None);
        for (host, ranks) in remote {
            supervisor.report(format_args!("running {:?}", shell.command(host)));
            ranks.iter().for_each(|&rank| supervisor.link_of[rank as usize] = Some(supervisor.links.len()));
            supervisor.links.push(Link::open(&shell, host, ranks, spawner.unbound)?);
        }
        // No rank runs unless all can.
        while supervisor.links.iter().any(|link| link.state == State::LoggingIn)
            && supervisor.referee.ending().is_none()
        {
            supervisor.step();
        }
        if let Some(verdict) = supervisor.referee.ending() {
            strays.kill_all();
            supervisor.signals.original_mask.restore();
            return Ok(Side::Launcher(Ending { verdict, interrupted: supervisor.interrupted }));
        }
        for link in &mut supervisor.links {
            link.send(Frame::Assign(Box::new(shell::assignment(launch, size, &link.ranks)?)).encode());
        }
        supervisor.input.is_wanted = supervisor.link_of[0].is_some();
    }
    let outputs = match supervisor.crew.start(&spawner, supervisor.local_ranks, start) {
        // Returning closes the launcher's descriptors in the copy.
        Side::Rank(place) => return Ok(Side::Rank(place)),
        Side::Launcher(outputs) => outputs,
    };
    if start == Start::Fork {
        signals::take_over_from_program();
        // One of the program's threads may have had their SIGCHLD.
        supervisor.reap();
    }
    supervisor.forwarder =
        Some(Forwarder::start(outputs, launch.tag_output).inspect_err(|_| strays.kill_all())?);
    let mut verdict = supervisor.watch();
    strays.kill_all();
    // The rest may wait for a slow reader, and must be interruptible.
    supervisor.signals.original_mask.restore();
    if let Some(Err(cause)) =
        supervisor.forwarder.map(|forwarder| forwarder.finish(verdict.message.is_some()))
    {
        // Ranks that then died of SIGPIPE are a consequence.
        if [0, 128 + libc::SIGPIPE as u8].contains(&verdict.status) {
            verdict = failure(1, format!("cannot write the job's output: {cause}"));
        }
    }
    Ok(Side::Launcher(Ending { verdict, interrupted: supervisor.interrupted }))
}

impl Supervisor<'_> {
    fn report(&self, step: std::fmt::Arguments<'_>) {
        self.reporting_as.inspect(|name| say(name, step));
    }

    fn watch(&mut self) -> Verdict {
        self.judge();
        while self.referee.outcome().is_none() {
            self.step();
        }
        self.input.is_wanted = false;
        for link in &mut self.links {
            link.send(Frame::Finish.encode());
            link.expect_answers();
        }
        // Taken now, since a time-out that falls later is no failure.
        let mut verdict = self.referee.outcome().expect("the loop has seen it");
        while self.links.iter().any(Link::is_open) {
            self.step();
        }
        let own_name = host_name();
        let host = |rank: Rank| {
            Some(self.link_of.get(rank as usize)?.map_or(&*own_name, |link| &self.links[link].host.name))
        };
        verdict.message = verdict.message.map(|message| with_hosts(&message, host));
        self.loss.take().filter(|_| verdict.status == 0).unwrap_or(verdict)
    }

    /// Sleeps until something happens, and deals with it.
    fn step(&mut self) {
        let (input, patience) = self.input.watch();
        let watches_input = input.is_some();
        let mut watched = Vec::from_iter(input.into_iter().chain(self.crew.watch()));
        watched.extend(
            self.links.iter().flat_map(Link::watch).chain([PollFd::new(&self.signals, PollFlags::IN)]),
        );
        watched.extend(self.forwarder.iter().map(Forwarder::watch));
        let deadlines = self.links.iter().filter_map(|link| link.deadline);
        let deadlines = deadlines.chain(self.referee.deadline().and_then(|at| self.started.checked_add(at)));
        let limit = deadlines.map(|at| at.saturating_duration_since(Instant::now())).chain(patience).min();
        let ready = &mut await_any(watched, limit).into_iter();
        // Signals first: an interrupt from the terminal also reaches the ranks, and is the cause.
        self.take_signals();
        if watches_input
            && ready.next() == Some(true)
            && let Some(bytes) = self.input.read()
        {
            self.send(Some(0), &Frame::Input(bytes));
        }
        self.crew.attend(ready);
        self.links.iter_mut().for_each(|link| link.attend(ready));
        self.reap();
        self.judge();
    }

    fn take_signals(&mut self) {
        while let Some(signal) = self.signals.take() {
            self.interrupted |= signal == libc::SIGINT;
            match signal {
                libc::SIGCHLD => {}
                libc::SIGUSR1 | libc::SIGUSR2 => self.signal(None, signal),
                _ => self.referee.interrupted(self.started.elapsed(), signal),
            }
        }
    }

    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            self.crew.bury(pid, status);
            self.links.iter_mut().for_each(|link| link.bury(pid, fate_of(status)));
        }
    }

    fn judge(&mut self) {
        std::mem::take(&mut self.crew.events).into_iter().for_each(|(rank, event)| self.learn(rank, event));
        (0..self.links.len()).for_each(|link| self.hear_from(link));
        if let Some(forwarder) = &self.forwarder {
            forwarder.last_held_up().inspect(|&when| self.referee.output_was_held_up(when - self.started));
            for (link, len, broken) in forwarder.take_receipts() {
                self.links[link].send(Frame::Written { len, broken }.encode());
            }
        }
        self.referee.tick(self.started.elapsed());
        std::mem::take(&mut self.referee.orders).into_iter().for_each(|order| self.carry_out(order));
    }

    fn hear_from(&mut self, link: usize) {
        for frame in std::mem::take(&mut self.links[link].frames) {
            match (frame, &self.forwarder) {
                (Frame::Event(rank, event), _) if self.link_of.get(rank as usize) == Some(&Some(link)) => {
                    self.learn(rank, event)
                }
                (Frame::Output { rank, sink, text }, Some(forwarder)) => {
                    forwarder.relay(Piece { link, rank, sink, text })
                }
                (Frame::Beat, _) => self.links[link].send(Frame::Beat.encode()),
                (Frame::InputTaken, _) => self.input.is_wanted = true,
                _ => {}
            }
        }
        if let Some(verdict) = self.links[link].loss.take() {
            self.links[link].ranks.iter().for_each(|&rank| self.referee.never_started(rank));
            self.loss.get_or_insert(verdict.clone());
            self.referee.end(self.started.elapsed(), verdict);
        }
    }

    fn learn(&mut self, rank: Rank, event: Event) {
        let now = self.started.elapsed();
        match event {
            Event::Started { process } => {
                self.report(format_args!("started rank {rank} as process {process}"))
            }
            Event::NotStarted { status, message } => {
                let link = self.link_of.get(rank as usize).copied().flatten();
                let on_host = link.map_or(self.local_ranks, |link| &self.links[link].ranks);
                on_host
                    .iter()
                    .filter(|&&later| later >= rank)
                    .for_each(|&later| self.referee.never_started(later));
                self.referee.end(now, failure(status, message));
            }
            Event::Said(message) => {
                if let Some(Message::Quit { status } | Message::Exit { status }) = message {
                    self.report(format_args!("rank {rank} ends the job with status {status}"));
                }
                self.referee.hear(now, rank, message);
            }
            Event::LifelineClosed => self.referee.lifeline_closed(now, rank),
            Event::Gone(fate) => {
                match fate {
                    Fate::Exited(status) => {
                        self.report(format_args!("rank {rank} has gone, with status {status}"))
                    }
                    Fate::Killed(by) => {
                        self.report(format_args!("rank {rank} has died of {}", signal::describe(by)))
                    }
                    Fate::Vanished => {}
                }
                self.referee.bury(now, rank, fate);
            }
        }
    }

    /// The link of one rank, if it has one, or else all.
    fn links_to(&mut self, rank: Option<Rank>) -> &mut [Link] {
        match rank.map(|rank| self.link_of.get(rank as usize).copied().flatten()) {
            None => &mut self.links,
            Some(Some(link)) => &mut self.links[link..=link],
            Some(None) => &mut [],
        }
    }

    fn send(&mut self, rank: Option<Rank>, frame: &Frame) {
        let mut encoded = None;
        for link in self.links_to(rank) {
            link.send(encoded.get_or_insert_with(|| Arc::<[u8]>::from(frame.encode())).clone());
        }
    }

    fn tell(&mut self, rank: Option<Rank>, message: &Message) {
        let encoded = message.encode();
        self.crew.tell(rank, &encoded[..].into());
        self.send(rank, &Frame::Tell(rank, encoded));
    }

    fn signal(&mut self, rank: Option<Rank>, signal: i32) {
        self.crew.signal(rank, signal);
        self.send(rank, &Frame::Signal(rank, signal));
        if signal == libc::SIGKILL {
            self.links_to(rank).iter_mut().for_each(Link::expect_answers);
        }
    }

    fn carry_out(&mut self, order: Order) {
        match order {
            Order::TellAll(message) => self.tell(None, &message),
            Order::Tell(rank, message) => {
                match message {
                    Message::AskToQuit { .. } => self.report(format_args!("asking rank {rank} to quit")),
                    Message::Terminate { .. } => self.report(format_args!("telling rank {rank} to exit")),
                    _ => {}
                }
                self.tell(Some(rank), &message);
            }
            Order::Signal(rank, sent) => {
                self.report(format_args!("sending rank {rank} {}", signal::describe(sent)));
                self.signal(Some(rank), sent);
            }
        }
    }
}
