//! Counters with which the sides of a one-sided test tell each other how far they are.

use std::sync::atomic::{AtomicU64, Ordering};

use ucx::{Atomic, Region, RemoteKey};

use crate::failure::Result;
use crate::station::Station;

#[derive(Clone, Copy)]
pub enum Signal {
    /// The origin has ended a round.
    Finished,
    /// A put that is to be checked is in its slot.
    Arrived,
    /// The target has checked something, which may now be overwritten.
    Checked,
}

const SIGNALS: usize = 3;

pub struct Signals<'a> {
    station: &'a Station<'a>,
    ours: Region,
    theirs: RemoteKey,
    taken: [u64; SIGNALS],
}

impl<'a> Signals<'a> {
    pub fn new(station: &'a Station) -> Result<Self> {
        let ours = station.context.allocate(size_of::<[u64; SIGNALS]>())?;
        Ok(Self { station, theirs: station.trade_keys(&ours)?, ours, taken: [0; SIGNALS] })
    }

    /// The signal arrives after all earlier accesses.
    pub fn raise(&self, signal: Signal) -> Result<()> {
        self.station.worker.fence();
        Ok(self.station.endpoint.post(
            &self.theirs,
            signal as usize * size_of::<u64>(),
            Atomic::Add(1_u64),
        )?)
    }

    /// Waits until the other side has raised the signal once more than it has been taken.
    pub fn take(&mut self, signal: Signal) {
        // SAFETY: the region has an aligned word for each signal, which only atomics change.
        let raised = unsafe { AtomicU64::from_ptr(self.ours.as_ptr().cast::<u64>().add(signal as usize)) };
        let taken = &mut self.taken[signal as usize];
        self.station.await_access(|| raised.load(Ordering::Acquire) > *taken);
        *taken += 1;
    }
}
