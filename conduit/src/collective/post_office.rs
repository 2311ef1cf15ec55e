//! Where the messages of collectives wait until they are asked for.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ucx::Worker;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::Result;

/// The `ucx` handler that they all go to.
pub const HANDLER: u8 = 0;

/// Messages with the same route arrive in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Route {
    pub team: [U32; 3],
    pub from: U32,
    /// A rank may have several members in a team.
    pub to: U32,
    pub purpose: u8,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Data,
    /// Offered data has been fetched.
    Receipt,
    /// The sender has long been waiting for the receiver. Nobody collects this.
    Reminder,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Label {
    pub route: Route,
    /// How many collectives the team had started before.
    pub sequence: U32,
    /// Of the call's signature.
    pub digest: U32,
    pub len: U64,
}

#[derive(Default)]
struct Shelves {
    parcels: BTreeMap<Route, VecDeque<(Label, Vec<u8>)>>,
    /// The latest from each member number, whatever the team, so that they do not pile up.
    reminders: BTreeMap<U32, Label>,
}

#[derive(Clone, Default)]
pub struct PostOffice(Arc<Mutex<Shelves>>);

impl PostOffice {
    pub fn open_on(&self, worker: &Worker) -> Result<()> {
        let office = self.clone();
        Ok(worker.set_handler(HANDLER, move |message| {
            let label = Label::read_from_bytes(message.header()).expect("every rank runs this code");
            if label.route.purpose == Purpose::Reminder as u8 {
                office.shelves().reminders.insert(label.route.from, label);
                return;
            }
            let payload = message.payload().expect("it was sent eagerly").to_vec();
            office.shelves().parcels.entry(label.route).or_default().push_back((label, payload));
        })?)
    }

    fn shelves(&self) -> MutexGuard<'_, Shelves> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A member that has reminded this one of another call than that of this one's `own` reminder.
    pub(super) fn dissenter(&self, own: &Label) -> Option<u32> {
        let place = |label: &Label| (label.route.team, label.sequence);
        let differs = |theirs: &&Label| place(theirs) == place(own) && theirs.digest != own.digest;
        self.shelves().reminders.values().find(differs).map(|theirs| theirs.route.from.get())
    }

    pub(super) fn collect(&self, route: Route) -> Option<(Label, Vec<u8>)> {
        let shelves = &mut self.shelves().parcels;
        let shelf = shelves.get_mut(&route)?;
        let parcel = shelf.pop_front();
        if shelf.is_empty() {
            shelves.remove(&route);
        }
        parcel
    }
}
