//! The limit on the memory of unexpected messages, and how long a program may wait behind it.

use std::time::{Duration, Instant};

use crate::config::Config;
use crate::error::{Error, Result};
use crate::logging::emit;

/// A program that does not ask may be computing, so no pause counts for more than this share of the timeout.
const FEWEST_PAUSES: u32 = 4;

pub struct Limit {
    /// What the messages are counted as.
    pub memory: usize,
    limit: usize,
    has_overflowed: bool,
    has_warned: bool,
    patience: Option<Duration>,
    /// Since the last match: when the program last asked in vain for something, and how long it has waited.
    asking: Option<(Instant, Duration)>,
    /// It has asked since it last went to sleep.
    wants_reminder: bool,
}

impl Limit {
    pub fn new(config: &Config) -> Self {
        let (limit, patience) = (config.unexpected_limit.0, config.unexpected_timeout.0);
        Self {
            memory: 0,
            limit,
            has_overflowed: false,
            has_warned: false,
            patience,
            asking: None,
            wants_reminder: false,
        }
    }

    #[inline]
    pub fn is_kept(&self) -> bool {
        self.memory <= self.limit
    }

    /// Counts a message, if it stays within the limit.
    #[inline]
    pub fn try_take(&mut self, memory: usize) -> bool {
        let fits = self.memory + memory <= self.limit;
        self.memory += if fits { memory } else { 0 };
        fits
    }

    /// The program is getting somewhere, so its patience starts afresh.
    #[inline]
    pub fn note_match(&mut self) {
        self.asking = None;
    }

    /// Whether the sender of one more unexpected message may have its credit back.
    #[inline]
    pub fn has_room_for(&mut self, price: usize) -> bool {
        let has_room = self.memory.saturating_add(price) <= self.limit;
        if !has_room && !std::mem::replace(&mut self.has_overflowed, true) {
            emit!(
                Info,
                "unexpected messages have filled UCX_UNEXPECTED_LIMIT ({} bytes): their senders now wait",
                self.limit
            );
        }
        has_room
    }

    /// The program asks for something that may be stuck behind the limit. Fails once it has done so for
    /// too long, with no message matched meanwhile.
    pub fn check_patience(&mut self, what: &str) -> Result<()> {
        let (Some(patience), now) = (self.patience, Instant::now()) else { return Ok(()) };
        let so_far = |(asked_at, waited)| Duration::min(now - asked_at, patience / FEWEST_PAUSES) + waited;
        let waited = self.asking.take().map_or(Duration::ZERO, so_far);
        if waited < patience {
            (self.asking, self.wants_reminder) = (Some((now, waited)), true);
            return Ok(());
        }
        Err(Error::Flooded(self.complaint(what, waited)))
    }

    /// Warns once, after twice the time in which a request would have failed.
    pub fn warn_if_impatient(&mut self, waited: Duration) {
        if self.patience.is_some_and(|patience| waited / 2 >= patience)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            emit!(Warn, "{}", self.complaint("the program has waited", waited));
        }
    }

    fn complaint(&self, what: &str, waited: Duration) -> String {
        format!(
            "{what} for {:.1} s while {} bytes of messages that no receive wants hold a sender back; \
             receive those first, or raise UCX_UNEXPECTED_LIMIT from {} bytes (or UCX_UNEXPECTED_TIMEOUT, \
             if the wait is for another sender)",
            waited.as_secs_f64(),
            self.memory,
            self.limit
        )
    }

    /// When a program that has asked in vain, and now goes to sleep, must be woken to ask again.
    pub fn take_reminder(&mut self) -> Option<Duration> {
        std::mem::take(&mut self.wants_reminder).then_some(self.patience? / FEWEST_PAUSES)
    }
}
