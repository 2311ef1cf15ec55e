//! How links begin, are wired up and end, as their links of datagrams tell.

use std::time::{Duration, Instant};

use super::credits::{self, Credits};
use super::mending::INSPECT_EVERY;
use super::packets;
use super::queues::Queues;
use super::sender::Sender;
use super::wiring::{self, Terms};
use super::{Connections, Link, Retired};
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::memory::RawBytes;
use crate::transport::verbs::abi::IBV_QPS_ERR;
use crate::transport::verbs::ece::Options;
use crate::transport::verbs::objects::QueuePair;
use crate::transport::verbs::port::mtu_bytes;
use crate::transport::{Effort, Inbox, Interface, Landing, LinkId, Pace, Session, Station};

/// Far longer than an adapter takes to flush a queue pair. Not every one says when it has.
const RETIREMENT: Duration = Duration::from_millis(100);

enum Notice {
    Accepted(Station, Session),
    Said(Vec<u8>),
    Ended(String),
}

/// The inbox of the datagrams.
#[derive(Default)]
pub struct Notices(Vec<(LinkId, Notice)>);

impl Notices {
    pub fn take_ended(&mut self) -> impl Iterator<Item = LinkId> {
        self.0.drain(..).filter_map(|(id, notice)| matches!(notice, Notice::Ended(_)).then_some(id))
    }
}

impl Inbox for Notices {
    fn accepted(&mut self, link: LinkId, from: Station, session: Session) {
        self.0.push((link, Notice::Accepted(from, session)));
    }

    fn frame(&mut self, link: LinkId, frame: RawBytes<'_>) -> Pace {
        self.0.push((link, Notice::Said(RawBytes::concat(&[frame]))));
        Pace::Continue
    }

    fn failed(&mut self, link: LinkId, reason: &str) {
        self.0.push((link, Notice::Ended(reason.into())));
    }

    fn landing(&mut self, _: LinkId, _: RawBytes<'_>, _: usize) -> Option<Landing> {
        None
    }

    fn landed(&mut self, _: LinkId, _: RawBytes<'_>, _: usize) {}

    fn completed(&mut self, _: LinkId, _: Result<()>) {}
}

impl Connections {
    pub(super) fn make_queues(&mut self) -> Result<&Queues> {
        if self.queues.is_none() {
            let queues = Queues::new(&self.port)?;
            self.clock.watch_completions(&queues.completions)?;
            self.queues = Some(queues);
        }
        Ok(self.queues.as_ref().expect("they were just made"))
    }

    pub(super) fn add_link(&mut self, id: LinkId, ece: Option<Options>) {
        if self.links.len() <= id {
            self.links.resize_with(id + 1, || None);
        }
        let (sender, credits, unsaid) = (Sender::new(id), Credits::new(), Default::default());
        let link = Link {
            sender,
            receiver: None,
            inspected: None,
            credits,
            partial: Vec::new(),
            ece,
            unsaid,
            written: false,
            waiting: false,
            has_failed: false,
        };
        self.links[id] = Some(Box::new(link));
        self.ask(id);
        self.count_links(self.live_links + 1);
        self.probe_at = self.probe_at.or_else(|| Some(Instant::now() + self.probe_interval()?));
    }

    fn count_links(&mut self, live: usize) {
        let buffers = self.queues.as_ref().map_or(0, Queues::room_for_frames);
        (self.live_links, self.share) = (live, credits::share(buffers, live, self.port.config.rc_window.0));
    }

    /// Gives the link a new pair to send on, and asks the peer for its counterpart.
    pub(super) fn ask(&mut self, id: LinkId) {
        let asked = self.make_queues().map(drop).and_then(|()| {
            let (link, queues) = self.parts(id).expect("the caller has it");
            link.unsaid.push_back(wiring::ask(&queues.port, link.sender.renew(queues)?, link.ece).pack());
            Ok(())
        });
        asked.unwrap_or_else(|error| self.fail_later(id, error.to_string()));
        self.wait(id);
    }

    pub(super) fn poll_control(&mut self, inbox: &mut dyn Inbox, effort: Effort) -> bool {
        let happened = self.control.poll(&mut self.notices, effort);
        for (id, notice) in std::mem::take(&mut self.notices.0) {
            match notice {
                Notice::Accepted(from, session) => {
                    inbox.accepted(id, from, session);
                    // The caller learns only that the link has ended, and this side may never look.
                    if let Err(error) = self.make_queues() {
                        emit!(Error, "cannot answer worker {}: {error}", from.worker);
                    }
                    self.add_link(id, self.ece);
                }
                Notice::Said(message) => self
                    .hear(id, &message, inbox)
                    .unwrap_or_else(|error| self.fail_later(id, error.to_string())),
                Notice::Ended(reason) => self.fail(id, &reason, inbox),
            }
        }
        happened
    }

    fn hear(&mut self, id: LinkId, message: &[u8], inbox: &mut dyn Inbox) -> Result<()> {
        let (terms, Some(peer)) = (Terms::unpack(message)?, self.control.location(id)) else { return Ok(()) };
        let Some((link, queues)) = self.parts(id).filter(|(link, _)| !link.has_failed) else { return Ok(()) };
        if let Some(packet) = terms.broken_at {
            self.mend(id, packet, inbox)?;
        } else if terms.is_grant {
            let mtu = queues.port.mtu_with(&peer);
            let packet = (queues.parts > 1 && terms.joins_parts).then(|| packets::len_for(mtu));
            let start = |pair: &QueuePair| wiring::start(&queues.port, pair, &peer, terms);
            let taken = link.sender.connect(packet, (mtu_bytes(mtu), terms.first_packet), start)?;
            // Two pairs that disagree on how lost packets are sent again might never recover from a loss.
            if taken != terms.ece && link.ece.take().is_some() {
                self.ask(id);
            }
        } else if link.unsaid.len() > 2 {
            return Err(Error::Invalid("the peer broke the protocol: it asks for more than it reads".into()));
        } else {
            let pair = queues.pair(1)?;
            let granted = wiring::grant(&queues.port, &pair, &peer, terms, link.ece)?;
            link.unsaid.push_back(granted.pack());
            link.inspected = (terms.mends && queues.port.device.is_soft_roce()).then_some(granted);
            let first_look = link.inspected.map(|_| Instant::now() + INSPECT_EVERY);
            let (number, broken) = (pair.number, link.receiver.replace(pair));
            self.inspect_at = self.inspect_at.or(first_look);
            self.by_receiver.insert(number, id);
            self.retire(broken);
        }
        self.wait(id);
        Ok(())
    }

    fn retire(&mut self, receiver: Option<QueuePair>) {
        if let Some(pair) = receiver {
            // This fails only if the device has, and then the pair receives nothing either.
            let _ = pair.move_to(IBV_QPS_ERR, 0, Default::default());
            self.retired.push_back(Retired { pair, until: Instant::now() + RETIREMENT });
        }
    }

    /// The next poll reports it.
    pub(super) fn fail_later(&mut self, id: LinkId, reason: String) {
        if let Some(link) = &mut self.links[id] {
            link.sender.failure.get_or_insert(reason);
            self.wait(id);
        }
    }

    /// Delivers what has arrived, and then reports the failure.
    pub(super) fn fail(&mut self, id: LinkId, reason: &str, inbox: &mut dyn Inbox) {
        self.take_all_completions(inbox);
        if self.stop(id) {
            inbox.failed(id, reason);
        }
    }

    /// Returns whether the link was alive.
    pub(super) fn stop(&mut self, id: LinkId) -> bool {
        let Some(link) = self.links[id].as_deref_mut().filter(|link| !link.has_failed) else { return false };
        link.has_failed = true;
        self.queues.iter_mut().for_each(|queues| link.sender.stop(queues));
        let receiver = link.receiver.take();
        self.retire(receiver);
        for Retired { pair, .. } in &self.retired {
            if self.by_receiver.get(&pair.number) == Some(&id) {
                self.by_receiver.remove(&pair.number);
            }
        }
        self.count_links(self.live_links - 1);
        true
    }
}
