//! Flow control for active messages, between one worker and one peer.
//!
//! A sender may start a message while its balance is positive, however long the message is. So the
//! smallest window lets every message through, and a receiver holds at most a window and one message.

use super::frame::{Credit, MessageHead};
use crate::config::MIN_WINDOW;

/// Replies have credit of their own, so that requests can never block them. The discriminants travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    Request = 0,
    Reply = 1,
}

impl Class {
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        [Self::Request, Self::Reply].get(usize::from(code)).copied()
    }
}

/// What a message costs beyond its bytes. It covers the space that the mailbox adds.
pub const OVERHEAD: usize = 32;

#[inline]
fn price(head: &MessageHead) -> i64 {
    (OVERHEAD + head.body_len()) as i64
}

#[derive(Clone, Copy)]
struct Account {
    /// What this side may still send.
    ours: i64,
    /// What the peer may still send, counting all grants as arrived.
    theirs: i64,
    /// Room here that has not been granted to the peer yet.
    ungranted: i64,
}

pub struct Credits {
    accounts: [Account; 2],
    window: i64,
    has_granted: bool,
}

impl Credits {
    pub fn new(window: usize) -> Self {
        let (window, start) = (window as i64, MIN_WINDOW as i64);
        Self {
            accounts: [Account { ours: start, theirs: start, ungranted: window - start }; 2],
            window,
            has_granted: false,
        }
    }

    /// Pays for a message to send. False if it has to wait.
    #[inline]
    pub fn spend(&mut self, class: Class, head: &MessageHead) -> bool {
        let account = &mut self.accounts[class as usize];
        let allowed = account.ours > 0;
        account.ours -= if allowed { price(head) } else { 0 };
        allowed
    }

    pub fn can_spend(&self, class: Class) -> bool {
        self.accounts[class as usize].ours > 0
    }

    pub fn deposit(&mut self, credit: Credit) {
        for (account, amount) in self.accounts.iter_mut().zip(credit) {
            account.ours = account.ours.saturating_add(amount.get().into());
        }
    }

    /// Charges the peer for a message that starts to arrive. False if the peer had no credit.
    #[inline]
    pub fn charge(&mut self, class: Class, head: &MessageHead) -> bool {
        let account = &mut self.accounts[class as usize];
        let allowed = account.theirs > 0;
        account.theirs -= price(head);
        allowed
    }

    /// Frees the room of a message that has been handled.
    #[inline]
    pub fn release(&mut self, class: Class, head: &MessageHead) {
        self.accounts[class as usize].ungranted += price(head);
    }

    /// The grant to send, if it is the first or half a window is free. That is so whenever the peer has
    /// run out of credit and its messages have been handled.
    #[inline]
    pub fn due(&self) -> Option<Credit> {
        let threshold = if self.has_granted { self.window / 2 } else { 1 };
        let worthwhile = self.accounts.iter().any(|account| account.ungranted >= threshold);
        worthwhile.then(|| self.accounts.map(|account| (account.ungranted as u32).into()))
    }

    pub fn granted(&mut self, credit: Credit) {
        self.has_granted = true;
        for (account, amount) in self.accounts.iter_mut().zip(credit) {
            account.ungranted -= i64::from(amount.get());
            account.theirs += i64::from(amount.get());
        }
    }
}
