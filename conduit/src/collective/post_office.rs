//! Where the messages of collectives wait until they are asked for.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ucx::Worker;
use ucx::internal::BiasedLock;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::block::Block;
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
    /// Or the key of where it is, or is wanted. On one route, members that disagree about that notice it.
    Data,
    /// Offered data has been fetched.
    Receipt,
    /// The sender has long been waiting for the receiver. Nobody collects this.
    Reminder,
    /// Data that was asked for has been put.
    Delivery,
}

#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Label {
    pub route: Route,
    /// How many collectives the team had started before.
    pub sequence: U32,
    /// Of the call's signature.
    pub digest: U32,
    pub len: U64,
}

pub struct Parcel {
    pub label: Label,
    /// Empty if it has gone to the place that was reserved for it.
    pub payload: Vec<u8>,
}

#[derive(Default)]
struct Shelves {
    /// One that came when no other was waiting, as most do. It is older than all the others.
    first: Option<Parcel>,
    by_route: BTreeMap<Route, VecDeque<Parcel>>,
    /// Where the payload of the message with this label is wanted. A collective reserves one place at a time.
    places: Vec<(Label, Block)>,
    /// The latest from each member number, whatever the team, so that they do not pile up.
    reminders: BTreeMap<U32, Label>,
}

#[derive(Clone)]
pub struct PostOffice(Arc<BiasedLock<Shelves>>);

impl Default for PostOffice {
    fn default() -> Self {
        Self(Arc::new(BiasedLock::new(Shelves::default())))
    }
}

/// While this exists, the message that it is for is copied straight to its place.
pub struct Reservation<'a>(&'a PostOffice, Label);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.0.lock().places.retain(|(label, _)| *label != self.1);
    }
}

impl PostOffice {
    pub fn open_on(&self, worker: &Worker) -> Result<()> {
        let office = self.clone();
        Ok(worker.set_handler(HANDLER, move |message| {
            let label = Label::read_from_bytes(message.header()).expect("every rank runs this code");
            if label.route.purpose == Purpose::Reminder as u8 {
                office.0.lock().reminders.insert(label.route.from, label);
                return;
            }
            let payload = message.payload_in_place().expect("it was sent eagerly");
            // SAFETY: the payload lasts as long as the handler runs.
            office.0.lock().take_in(label, unsafe { Block::new(payload.cast(), payload.len()) });
        })?)
    }

    pub(super) fn reserve(&self, label: Label, place: Block) -> Reservation<'_> {
        self.0.lock().places.push((label, place));
        Reservation(self, label)
    }

    /// A member that has reminded this one of another call than that of this one's `own` reminder.
    pub(super) fn dissenter(&self, own: &Label) -> Option<u32> {
        let place = |label: &Label| (label.route.team, label.sequence);
        let differs = |theirs: &&Label| place(theirs) == place(own) && theirs.digest != own.digest;
        self.0.lock().reminders.values().find(differs).map(|theirs| theirs.route.from.get())
    }

    #[inline]
    pub(super) fn collect(&self, route: Route) -> Option<Parcel> {
        let mut shelves = self.0.lock();
        let parcel = match shelves.first.take_if(|first| first.label.route == route) {
            None if shelves.by_route.is_empty() => return None,
            None => shelves.take_from_shelf(route)?,
            Some(parcel) => parcel,
        };
        // Another thread may be about to handle the next message, which can have the same label.
        shelves.places.retain(|(label, _)| label.route != route);
        Some(parcel)
    }
}

impl Shelves {
    fn take_in(&mut self, label: Label, data: Block) {
        let place = self.places.iter().position(|(wanted, place)| *wanted == label && place.len == data.len);
        // Of two messages with one label, the place is for the first.
        let payload = match place.filter(|_| !self.holds(label.route)) {
            Some(index) => {
                self.places[index].1.copy_from(data);
                Vec::new()
            }
            None => data.to_vec(),
        };
        match self.first.is_none() && self.by_route.is_empty() {
            true => self.first = Some(Parcel { label, payload }),
            false => self.by_route.entry(label.route).or_default().push_back(Parcel { label, payload }),
        }
    }

    fn holds(&self, route: Route) -> bool {
        self.first.as_ref().is_some_and(|first| first.label.route == route)
            || self.by_route.contains_key(&route)
    }

    fn take_from_shelf(&mut self, route: Route) -> Option<Parcel> {
        let shelf = self.by_route.get_mut(&route)?;
        let parcel = shelf.pop_front();
        if shelf.is_empty() {
            self.by_route.remove(&route);
        }
        parcel
    }
}
