//! Atomics. Whatever its kind, operation `n` takes the target's word from `n` steps to `n + 1`.

use std::marker::PhantomData;

use ucx::{Atomic, RemoteKey, Word};
use zerocopy::{Immutable, IntoBytes};

use super::Traffic;
use crate::catalogue::Service;
use crate::failure::Result;
use crate::pattern::{self, STEP};
use crate::signals::{Signal, Signals};
use crate::station::Station;
use crate::window::{ALL, Window};

pub trait Counter: Word + IntoBytes + Immutable {
    fn steps(count: u64) -> Self;
}

impl Counter for u32 {
    fn steps(count: u64) -> Self {
        u64::steps(count) as u32
    }
}

impl Counter for u64 {
    fn steps(count: u64) -> Self {
        count.wrapping_mul(STEP)
    }
}

pub struct Atomics<'a, W> {
    station: &'a Station<'a>,
    service: Service,
    target: RemoteKey,
    signals: Signals<'a>,
    atomics: Window,
    word: PhantomData<W>,
}

impl<'a, W: Counter> Atomics<'a, W> {
    pub fn new(station: &'a Station) -> Result<Self> {
        Ok(Self {
            station,
            service: station.plan.test.service,
            target: station.trade_keys(station.incoming.region())?,
            signals: Signals::new(station)?,
            atomics: Window::new(station.plan.window),
            word: PhantomData,
        })
    }

    /// Checks what an operation has fetched.
    #[inline(always)]
    fn verifier(station: &Station) -> impl Fn(u64, ()) -> Result<()> {
        |number, ()| match station.checks && station.plan.test.service != Service::Add {
            true => station.outgoing.verify_against(number, W::steps(number).as_bytes().iter().copied()),
            false => Ok(()),
        }
    }

    /// Checks this side's word, which is all that shows of a posted add.
    fn verify_word(&self, end: u64) -> Result<()> {
        let (found, expected) = (self.station.incoming.region().fetch(0, Atomic::<W>::Load)?, W::steps(end));
        pattern::verify(end - 1, found.as_bytes().iter().copied(), expected.as_bytes().iter().copied())
    }
}

impl<W: Counter> Traffic for Atomics<'_, W> {
    #[inline(always)]
    fn send(&mut self, number: u64) -> Result<()> {
        let station = self.station;
        self.atomics.make_room(number, || station.idle(), Self::verifier(station))?;
        if station.checks {
            station.worker.fence();
        }
        let (slot, new) = (station.outgoing.slot(number).cast(), W::steps(number + 1));
        let (atomic, before) = match self.service {
            Service::Add => (Atomic::Add(W::steps(1)), std::ptr::null_mut()),
            Service::FetchAdd => (Atomic::Add(W::steps(1)), slot),
            Service::Swap => (Atomic::Swap(new), slot),
            _ => (Atomic::CompareSwap { expected: W::steps(number), new }, slot),
        };
        // SAFETY: a slot is aligned and holds a word, and the station's buffer outlasts the operation.
        let request = unsafe { station.endpoint.start_atomic(&self.target, 0, atomic, before) }?;
        self.atomics.add(number, request, Self::verifier(station))
    }

    #[inline(always)]
    fn receive(&mut self, _number: u64) -> Result<()> {
        self.station.serve();
        Ok(())
    }

    fn await_sends(&mut self) -> Result<()> {
        self.atomics.make_room(ALL, || self.station.idle(), Self::verifier(self.station))
    }

    fn end_as_origin(&mut self, _end: u64) -> Result<()> {
        self.signals.raise(Signal::Finished)?;
        self.await_sends()
    }

    fn end_as_target(&mut self, end: u64) -> Result<()> {
        self.signals.take(Signal::Finished);
        if self.station.checks { self.verify_word(end) } else { Ok(()) }
    }

    fn end_as_both(&mut self, end: u64) -> Result<()> {
        self.end_as_origin(end)?;
        self.end_as_target(end)
    }
}
