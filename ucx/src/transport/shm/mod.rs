//! The `shm` transport: rings in shared memory between processes on one host.
//!
//! Only links that were busy lately are polled. The others doze until their doorbell rings, so idle peers
//! cost nothing.

mod annex;
mod arrivals;
mod cache_lines;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod invitation;
mod lag;
mod layout;
mod link;
mod outlet;
mod pool;
mod ring;

use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use rustix::net::{SocketAddrAny, SocketAddrUnix};
use rustix::process::Pid;

use super::switchboard::Switchboard;
use super::{
    Attributes, Cost, Effort, Glance, Inbox, Interface, LinkId, Medium, Reach, Remote, Secret, Sent, Station,
    Transport,
};
use crate::error::Result;
use crate::memory::RawBytes;
pub use annex::Annex;
pub use arrivals::Arrivals;
pub use cache_lines::Line;
use cache_lines::Streaming;
pub use invitation::Invitation;
use layout::MAX_FRAME;
use link::Link;
use outlet::Unpushed;
pub use outlet::{MAX_SHORT, Outlet};
use pool::Pool;

/// About as long as the doorbell would take, many times over.
const POLLS_BEFORE_DOZING: u32 = 1 << 16;

const LINGERING_LOOKS: u32 = 16;

/// Smaller ones cost more each, and larger ones keep the receiver waiting for the first.
const BEST_CHUNK: usize = 32 << 10;

pub struct SharedMemory;

impl Transport for SharedMemory {
    fn attributes(&self) -> Attributes {
        let per_byte = match Streaming::for_this_processor() {
            Streaming::Prefetch => 0.12,
            Streaming::TakeOver | Streaming::Claim => 0.09,
        };
        let cost = Cost { overhead: 15.0, latency: 140.0, per_byte };
        Attributes {
            max_short: BEST_CHUNK,
            best_chunk: BEST_CHUNK,
            knows_processes: true,
            ..Attributes::plain("shm", "memory", Medium::Host, MAX_FRAME, cost)
        }
    }

    fn open(&self, station: Station, secret: Secret) -> Result<Box<dyn Interface>> {
        Ok(Box::new(ShmInterface {
            links: Switchboard::listen(station, secret, &socket_name(station), Box::new(|_| Ok(())))?,
            pool: Pool::create()?,
            polled: Vec::new(),
            unpushed: Unpushed::new(),
            full: Vec::new(),
            ready: Vec::new(),
            retired: Vec::new(),
            files_unshared: false,
        }))
    }
}

/// An abstract name, which leaves nothing in the file system.
fn socket_name(station: Station) -> SocketAddrAny {
    let name = format!("culvert-worker-{}", station.worker);
    SocketAddrUnix::new_abstract_name(name.as_bytes()).expect("the name is short").into()
}

struct ShmInterface {
    links: Switchboard<Link>,
    pool: Pool,
    polled: Vec<LinkId>,
    unpushed: Unpushed,
    /// The links that refused a frame since the interface was last armed.
    full: Vec<LinkId>,
    ready: Vec<LinkId>,
    /// Links that have ended, and whose chunks the peer may yet read.
    retired: Vec<Link>,
    /// Some link has yet to pass its files to the peer.
    files_unshared: bool,
}

impl ShmInterface {
    #[cold]
    fn fail(&mut self, link: LinkId, reason: &str, inbox: &mut dyn Inbox) {
        self.forget(link);
        self.links.fail(link, reason, inbox);
    }

    fn forget(&mut self, link: LinkId) {
        // That empties the list of unpushed links.
        self.push();
        self.links.channel(link).inspect(|channel| channel.see_guest_out());
        if self.links.channel(link).is_some_and(|channel| !channel.wind_up(&mut self.pool)) {
            self.retired.extend(self.links.retire(link));
        }
        for list in [&mut self.polled, &mut self.full] {
            list.retain(|&other| other != link);
        }
    }

    /// For a frame that found no room.
    #[inline(never)]
    fn try_harder(&mut self, link: LinkId, parts: &[RawBytes<'_>]) -> Sent {
        if self.pool.is_empty() {
            self.links.channels().for_each(|(_, channel)| channel.reclaim(&mut self.pool));
            if !self.pool.is_empty() {
                return self.send(link, parts);
            }
        }
        if !self.full.contains(&link) {
            self.full.push(link);
        }
        Sent::Full
    }

    #[cold]
    fn share_files_again(&mut self, inbox: &mut dyn Inbox) {
        let mut failures = Vec::new();
        for (link, channel) in self.links.channels() {
            match channel.share_files(&self.pool) {
                Ok(true) => {}
                Ok(false) => {
                    self.files_unshared = true;
                    // Other processes have to receive theirs first.
                    std::thread::yield_now();
                    break;
                }
                Err(error) => failures.push((link, error.to_string())),
            }
        }
        failures.into_iter().for_each(|(link, reason)| self.fail(link, &reason, inbox));
    }

    #[inline(never)]
    fn answer_doorbells(&mut self, inbox: &mut dyn Inbox) -> bool {
        if std::mem::take(&mut self.files_unshared) {
            self.share_files_again(inbox);
        }
        let mut establish = |socket, _| {
            Link::establish(socket, &self.pool, &self.unpushed)
                .inspect(|link| self.files_unshared |= !link.has_shared_files())
        };
        let happened = self.links.poll(inbox, &mut establish, &mut self.ready) || !self.ready.is_empty();
        let is_over = |link: &mut Link| {
            _ = link.answer_doorbell();
            link.wind_up(&mut self.pool)
        };
        let any_over = self.retired.extract_if(.., is_over).map(|link| self.links.dismiss(link)).count() > 0;
        while let Some(link) = self.ready.pop() {
            let Some(channel) = self.links.channel(link) else { continue };
            if let Err(error) = channel.answer_doorbell() {
                // What the peer sent before it left still counts.
                let _ = channel.receive(link, inbox, false);
                self.fail(link, &error.to_string(), inbox);
            } else if channel.idle_polls.replace(0).is_none() {
                self.polled.push(link);
            }
        }
        happened || any_over
    }
}

impl Drop for ShmInterface {
    fn drop(&mut self) {
        if self.links.was_made_here() {
            self.links.channels().for_each(|(_, channel)| channel.see_guest_out());
        }
    }
}

impl Interface for ShmInterface {
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn reach(&self, remote: &Remote) -> Option<Reach> {
        remote.same_host.then_some(Reach::Direct)
    }

    fn connect(&mut self, remote: &Remote) -> Result<LinkId> {
        self.links.connect(remote, socket_name(remote.station))
    }

    fn send(&mut self, link: LinkId, parts: &[RawBytes<'_>]) -> Sent {
        let Some(channel) = self.links.channel(link) else { return Sent::Full };
        if !channel.send(parts, &mut self.pool) {
            return self.try_harder(link, parts);
        }
        channel.outlet.note_unpushed(link);
        Sent::Accepted
    }

    fn send_annexed(&mut self, link: LinkId, front: [RawBytes<'_>; 2], payload: RawBytes<'_>) -> Sent {
        let Some(channel) = self.links.channel(link) else { return Sent::Full };
        if channel.send_annexed(front, payload, &mut self.pool).is_none() {
            return Sent::Full;
        }
        channel.outlet.note_unpushed(link);
        Sent::Accepted
    }

    fn outlet(&mut self, link: LinkId) -> Option<Outlet> {
        self.links.channel(link).map(|channel| channel.outlet.share(link))
    }

    fn lend(&mut self, len: usize) -> Option<NonNull<u8>> {
        self.pool.lend(len)
    }

    fn seal(&mut self, buffer: NonNull<u8>) {
        self.pool.seal(buffer);
    }

    fn take_back(&mut self, buffer: NonNull<u8>) {
        self.pool.take_back(buffer);
    }

    fn peer_process(&mut self, link: LinkId) -> Option<Pid> {
        self.links.channel(link)?.peer_process()
    }

    fn invite(&mut self, link: LinkId) -> Option<Invitation> {
        self.links.channel(link)?.invite()
    }

    fn withdraw(&mut self, link: LinkId, invitation: Invitation) -> bool {
        self.links.channel(link).is_none_or(|channel| channel.withdraw(invitation))
    }

    fn take_up(
        &mut self,
        link: LinkId,
        invitation: Invitation,
        address: usize,
        bytes: RawBytes<'_>,
    ) -> Option<Result<()>> {
        self.links.channel(link)?.take_up(invitation, address, bytes)
    }

    fn push(&mut self) {
        while let Some(link) = self.unpushed.first() {
            self.links.channel(link).expect("links are forgotten when they end").push();
        }
    }

    fn poll(&mut self, inbox: &mut dyn Inbox, effort: Effort) -> bool {
        let mut happened = effort == Effort::Thorough && self.answer_doorbells(inbox);
        // Backwards, so that a link can leave the list on the way.
        for index in (0..self.polled.len()).rev() {
            let link = self.polled[index];
            let channel = self.links.channel(link).expect("links are forgotten when they end");
            match (channel.receive(link, inbox, true), channel.idle_polls) {
                (Ok(false), Some(idle @ ..POLLS_BEFORE_DOZING)) => channel.idle_polls = Some(idle + 1),
                (Ok(false), _) if channel.doze() => {
                    channel.idle_polls = None;
                    self.polled.swap_remove(index);
                }
                (Ok(received), _) => {
                    channel.idle_polls = Some(0);
                    happened |= received;
                }
                (Err(_), _) => {
                    self.fail(link, "its ring is corrupt", inbox);
                    happened = true;
                }
            }
        }
        happened
    }

    fn glance(&mut self, effort: Effort, pauses: u32) -> Glance<'_> {
        let is_stirring = |&&link: &&LinkId| !self.links.channel(link).is_some_and(Link::stays_silent);
        let (link, looks, pauses) = match self.polled[..] {
            [link] if effort == Effort::Lingering => (link, LINGERING_LOOKS, pauses),
            [link] => (link, 1, 0),
            _ => match self.polled.iter().find(is_stirring) {
                Some(&link) => (link, 1, 0),
                None => return Glance::Nothing,
            },
        };
        let Some(channel) = self.links.channel(link) else { return Glance::Unclear };
        if self.polled.len() == 1 {
            channel.lag_behind_stream();
        }
        channel.glance(link, looks, pauses)
    }

    fn arm(&mut self) -> bool {
        if !self.full.is_empty() && self.pool.is_empty() {
            self.links.channels().for_each(|(_, channel)| channel.starve());
        }
        for link in self.full.drain(..) {
            self.links.channel(link).inspect(|channel| channel.starve());
        }
        // The links stay in the list, so that a program that polls sees a frame without the doorbell.
        let all_quiet =
            self.polled.iter().all(|&link| self.links.channel(link).is_none_or(|open| open.doze()));
        all_quiet && !self.files_unshared && !self.links.has_hidden_work()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.links.descriptor())
    }

    fn close(&mut self, link: LinkId) {
        self.forget(link);
        self.links.close(link);
    }
}
