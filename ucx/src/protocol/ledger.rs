//! A table whose entries peers name, and may name too late or wrongly.

use slab::Slab;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Ticket {
    slot: U32,
    /// Tells the tenants of a slot apart.
    serial: U32,
}

impl Ticket {
    pub const NONE: Self = Self { slot: U32::MAX_VALUE, serial: U32::ZERO };
}

pub struct Ledger<T> {
    entries: Slab<(Ticket, T)>,
    issued: u32,
}

impl<T> Ledger<T> {
    pub fn new() -> Self {
        Self { entries: Slab::new(), issued: 0 }
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// What the next `insert` will return.
    pub fn next_ticket(&self) -> Ticket {
        Ticket { slot: (self.entries.vacant_key() as u32).into(), serial: self.issued.into() }
    }

    pub fn insert(&mut self, value: T) -> Ticket {
        let ticket = self.next_ticket();
        self.entries.insert((ticket, value));
        self.issued = self.issued.wrapping_add(1);
        ticket
    }

    pub fn get(&mut self, ticket: Ticket) -> Option<&mut T> {
        let (issued, value) = self.entries.get_mut(ticket.slot.get() as usize)?;
        (*issued == ticket).then_some(value)
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<T> {
        self.get(ticket)?;
        Some(self.entries.remove(ticket.slot.get() as usize).1)
    }

    pub fn remove_where(&mut self, chosen: impl Fn(&T) -> bool) -> Vec<T> {
        let slots =
            Vec::from_iter(self.entries.iter().filter(|(_, (_, value))| chosen(value)).map(|(slot, _)| slot));
        slots.into_iter().map(|slot| self.entries.remove(slot).1).collect()
    }
}
