//! Handing the messages that arrive to their handlers.

use std::sync::{Arc, OnceLock, Weak};

use ucx::{Region, Worker};
use zerocopy::FromBytes;

use super::CHANNEL;
use super::message::{Category, Label, Landing, NOTICE};
use super::token::Token;
use crate::Rank;
use crate::bootstrap::fail;
use crate::directory::{Directory, Location, MAX_ENDPOINTS};
use crate::error::{Error, Result};

type Handler = Box<dyn Fn(&Token<'_>) + Send + Sync>;

/// What the messages for one endpoint need.
pub struct Slot {
    pub handlers: [OnceLock<Handler>; 256],
    pub bound: OnceLock<Weak<Region>>,
}

/// The worker owns this, so it must not own the worker.
pub struct Inbox {
    pub rank: Rank,
    pub max_medium: usize,
    pub directory: Weak<Directory>,
    pub slots: [OnceLock<Arc<Slot>>; MAX_ENDPOINTS],
}

impl Inbox {
    pub fn open(worker: &Worker, directory: &Arc<Directory>, max_medium: usize) -> Result<Arc<Self>> {
        let (rank, directory) = (directory.ranks.own, Arc::downgrade(directory));
        let inbox =
            Arc::new(Self { rank, max_medium, directory, slots: [const { OnceLock::new() }; MAX_ENDPOINTS] });
        let theirs = inbox.clone();
        worker.set_handler(
            CHANNEL,
            #[inline(always)]
            move |message| theirs.deliver(message),
        )?;
        Ok(inbox)
    }

    /// The next free index, and its slot.
    pub fn add_slot(&self) -> Option<(u16, Arc<Slot>)> {
        let slot = Arc::new(Slot { handlers: [const { OnceLock::new() }; 256], bound: OnceLock::new() });
        self.slots.iter().position(|place| place.set(slot.clone()).is_ok()).map(|index| (index as u16, slot))
    }

    #[inline(always)]
    fn deliver(&self, message: &ucx::Message<'_>) {
        let Some((label, rest)) = Label::split(message.header()) else { garbled() };
        let payload = message.payload_in_place().unwrap_or_else(
            #[inline(always)]
            |_| garbled(),
        );
        let category = match label.category() {
            0 => Category::Short,
            1 => Category::Medium,
            _ => return self.deliver_other(message, label, rest, payload),
        };
        self.run(message, label, (category, message.is_request()), rest, payload);
    }

    #[inline(never)]
    fn deliver_other(&self, message: &ucx::Message<'_>, label: Label, rest: &[u8], payload: *const [u8]) {
        if label.category() == NOTICE {
            return self.run(message, label, (Category::Medium, false), rest, payload);
        }
        let (Ok((landing, arguments)), true) =
            (Landing::read_from_prefix(rest), label.category() == Category::Long as u8)
        else {
            garbled()
        };
        self.slot(label).land(landing, message).unwrap_or_else(|error| refuse(&error));
        self.run(message, label, (Category::Long, message.is_request()), arguments, &[] as &[u8]);
    }

    #[inline(always)]
    fn slot(&self, label: Label) -> &Slot {
        let slot = self.slots.get(usize::from(label.target_endpoint())).and_then(OnceLock::get);
        slot.unwrap_or_else(|| self.no_handler(label))
    }

    #[inline(always)]
    fn run(
        &self,
        message: &ucx::Message<'_>,
        label: Label,
        (category, is_request): (Category, bool),
        arguments: &[u8],
        payload: *const [u8],
    ) {
        let Some(handler) = self.slot(label).handlers[usize::from(label.handler())].get() else {
            self.no_handler(label)
        };
        let arguments = <[i32]>::ref_from_bytes(arguments).unwrap_or_else(|_| garbled());
        let replied = false.into();
        handler(&Token { inbox: self, message, label, category, is_request, arguments, payload, replied });
    }

    #[cold]
    fn no_handler(&self, label: Label) -> ! {
        let own = Location { rank: self.rank, endpoint: label.target_endpoint() };
        refuse(&Error::Invalid(format!(
            "rank {} sent a message for handler {}, which {own} has not registered; register it, and pass a \
             barrier, before anyone sends to it",
            label.source().rank,
            label.handler(),
        )))
    }
}

/// The sender has returned long ago, so there is nobody to give an error to.
fn refuse(error: &Error) -> ! {
    fail("active message", error)
}

#[cold]
fn garbled() -> ! {
    refuse(&Error::Invalid("a message is garbled; run the same Culvert on all ranks".into()))
}

impl Slot {
    /// Copies a long payload that has come with its message.
    fn land(&self, landing: Landing, message: &ucx::Message<'_>) -> Result<()> {
        let enclosed = message.payload()?;
        if enclosed.is_empty() {
            return Ok(());
        }
        let region = self.bound.get().and_then(Weak::upgrade).ok_or_else(|| {
            Error::Invalid("a long message came for a segment that has been destroyed".into())
        })?;
        Ok(region.write((landing.address as usize).wrapping_sub(region.as_ptr().addr()), enclosed)?)
    }
}
