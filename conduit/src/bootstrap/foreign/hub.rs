//! A thread of rank 0 that does for the ranks what Culvert's own launcher would.
//!
//! It is nobody's parent, so ranks tell it when they exit. They then wait until it hangs up, because most
//! launchers kill everything as soon as one rank has failed, before the others have flushed their output.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use ucx::internal::{Convener, Liveness};

use super::PATIENCE;
use crate::Rank;
use crate::bootstrap::control::Message;
use crate::bootstrap::exit;
use crate::bootstrap::line::{Line, await_any};
use crate::bootstrap::referee::{Fate, Order, Referee, Verdict, with_hosts};
use crate::error::{Error, Result};

struct Guest {
    line: Line,
    host: String,
    gone: bool,
}

struct Hub {
    guests: Vec<Guest>,
    referee: Referee,
    started: Instant,
    has_announced: bool,
    liveness: Liveness,
    /// When it last looked for hosts that are cut off.
    patrolled: Instant,
}

/// Waits for all other ranks, and returns the socket for rank 0 itself.
pub fn start(mut convener: Convener, size: u32, liveness: Liveness) -> Result<OwnedFd> {
    make_room_for_sockets(size)?;
    let mut sockets = Vec::from_iter((1..size).map(|_| None));
    let mut awaited = 0;
    while awaited < sockets.len() {
        let arrived = convener.receive(PATIENCE);
        if arrived.is_empty() {
            return Err(Error::Setup(format!(
                "rank {} has not connected within {PATIENCE:?}; check the network between their hosts",
                awaited + 1
            )));
        }
        for (rank, socket) in arrived {
            sockets.get_mut((rank as usize).wrapping_sub(1)).map(|slot| slot.insert(socket));
        }
        awaited += sockets[awaited..].iter().take_while(|socket| socket.is_some()).count();
    }
    run(sockets.into_iter().flatten(), liveness)
}

pub fn start_alone(liveness: Liveness) -> Result<OwnedFd> {
    run([], liveness)
}

/// The program keeps the room that it had.
fn make_room_for_sockets(size: u32) -> Result<()> {
    let limit = getrlimit(Resource::Nofile);
    let most = limit.maximum.unwrap_or(u64::MAX);
    if most < u64::from(size) + 64 {
        return Err(Error::Setup(format!(
            "it needs an open file for each of {size} ranks, and the limit is {most}; raise it with ulimit -n"
        )));
    }
    let current = limit.current.map(|current| current.saturating_add(size.into()).min(most));
    // A failure shows if the files do run out.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    Ok(())
}

fn run(others: impl IntoIterator<Item = OwnedFd>, liveness: Liveness) -> Result<OwnedFd> {
    let pair =
        UnixStream::pair().and_then(|(ours, theirs)| ours.set_nonblocking(true).map(|()| (ours, theirs)));
    let (ours, theirs) = pair.map_err(|cause| Error::Setup(format!("cannot open a socket: {cause}")))?;
    let guest = |socket| Guest { line: Line::new(socket), host: String::new(), gone: false };
    let guests = Vec::from_iter(std::iter::once(ours.into()).chain(others).map(guest));
    let referee = Referee::new(guests.len() as u32, None);
    let hub = Hub {
        guests,
        referee,
        started: Instant::now(),
        has_announced: false,
        liveness,
        patrolled: Instant::now(),
    };
    ucx::internal::spawn_service_thread("culvert-control", || hub.serve())?;
    Ok(theirs.into())
}

impl Hub {
    fn serve(mut self) {
        while self.guests[0].line.is_open() {
            let limit =
                self.referee.deadline().map(|deadline| deadline.saturating_sub(self.started.elapsed()));
            let limit = limit.into_iter().chain(self.liveness.period()).min();
            let open =
                Vec::from_iter((0..self.guests.len()).filter(|&rank| self.guests[rank].line.is_open()));
            let ready = await_any(self.guests.iter().filter_map(|guest| guest.line.watch()).collect(), limit);
            open.into_iter().zip(ready).filter(|&(_, ready)| ready).for_each(|(rank, _)| self.listen(rank));
            self.patrol();
            self.referee.tick(self.started.elapsed());
            self.announce_the_end();
            std::mem::take(&mut self.referee.orders).into_iter().for_each(|order| self.carry_out(order));
            self.dismiss();
        }
        self.guests.iter_mut().for_each(|guest| guest.line.close());
    }

    fn patrol(&mut self) {
        if self.liveness.period().is_none_or(|period| self.patrolled.elapsed() < period) {
            return;
        }
        self.patrolled = Instant::now();
        for rank in 0..self.guests.len() {
            if self.guests[rank].line.is_cut_off(self.liveness) {
                self.guests[rank].line.close();
                self.bury(rank as Rank, Fate::Vanished);
            }
        }
    }

    fn listen(&mut self, rank: usize) {
        self.guests[rank].line.send();
        for message in self.guests[rank].line.receive() {
            match message {
                Some(Message::Host(name)) => self.guests[rank].host = name,
                Some(Message::Farewell { status }) => self.bury(rank as Rank, Fate::Exited(status)),
                other => self.referee.hear(self.started.elapsed(), rank as Rank, other),
            }
        }
        if !self.guests[rank].line.is_open() {
            self.bury(rank as Rank, Fate::Vanished);
        }
    }

    fn bury(&mut self, rank: Rank, fate: Fate) {
        if !std::mem::replace(&mut self.guests[rank as usize].gone, true) {
            self.referee.bury(self.started.elapsed(), rank, fate);
        }
    }

    /// Every rank exits with the job's status, whichever of them the launcher goes by.
    fn announce_the_end(&mut self) {
        let Some(Verdict { status, message }) = self.referee.ending().filter(|_| !self.has_announced) else {
            return;
        };
        self.has_announced = true;
        let is_spread = self.guests.iter().any(|guest| guest.host != self.guests[0].host);
        let host =
            |rank: Rank| self.guests.get(rank as usize).filter(|_| is_spread).map(|guest| &*guest.host);
        message.inspect(|message| exit::complain(&with_hosts(message, host)));
        self.carry_out(Order::TellAll(Message::Outcome { status }));
    }

    fn carry_out(&mut self, order: Order) {
        match order {
            Order::TellAll(message) => {
                let bytes = Arc::from(message.encode());
                self.guests.iter_mut().for_each(|guest| guest.line.tell(&bytes));
            }
            Order::Tell(rank, message) => self.guests[rank as usize].line.tell(&message.encode().into()),
            // It is not waited for any longer. What is left of it is the launcher's to end.
            Order::Signal(rank, libc::SIGKILL) => self.bury(rank, Fate::Vanished),
            Order::Signal(rank, _) => {
                self.carry_out(Order::Tell(rank, Message::Terminate { by_signal: false }))
            }
        }
    }

    /// Lets those go that have exited and are not needed. The hub itself goes with rank 0.
    fn dismiss(&mut self) {
        let (is_ending, all_gone) = (self.referee.ending().is_some(), self.referee.outcome().is_some());
        let is_served = |rank: usize, guest: &Guest| {
            !is_ending && self.referee.has_finished(rank as Rank) && guest.line.has_sent_all()
        };
        if all_gone
            || (self.guests[0].gone
                && self.guests.iter().enumerate().all(|(rank, guest)| is_served(rank, guest)))
        {
            self.announce_the_end();
            return self.guests.iter_mut().rev().for_each(|guest| guest.line.close());
        }
        for rank in 1..self.guests.len() {
            if self.guests[rank].gone && is_served(rank, &self.guests[rank]) {
                self.guests[rank].line.close();
            }
        }
    }
}
