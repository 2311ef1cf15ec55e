//! Tagged messages, plain and synchronous.

use ucx::{Received, Request, Sink, Source};

use super::{Traffic, verifier};
use crate::catalogue::Service;
use crate::failure::Result;
use crate::station::Station;
use crate::window::{ALL, Window, ignore};

const TAG: u64 = 0x7e57;

pub struct Tagged<'a> {
    station: &'a Station<'a>,
    synchronous: bool,
    probes: bool,
    mask: u64,
    sends: Window,
    receives: Window<Received>,
}

impl<'a> Tagged<'a> {
    pub fn new(station: &'a Station) -> Self {
        let plan = station.plan;
        Self {
            station,
            synchronous: plan.test.service == Service::Synchronous,
            probes: plan.settings.probe,
            mask: if plan.settings.any_tag { 0 } else { u64::MAX },
            sends: Window::new(plan.window),
            receives: Window::new(plan.window),
        }
    }

    #[inline(always)]
    fn start_send(&self, source: Source<'a>) -> Request {
        let Station { endpoint, hint, .. } = self.station;
        let send = match self.synchronous {
            true => endpoint.send_tagged_sync(TAG, source),
            false => endpoint.send_tagged(TAG, source),
        };
        // SAFETY: the source lives as long as the station, which outlasts the send.
        unsafe { send.hint(*hint).start() }
    }
}

impl Traffic for Tagged<'_> {
    #[inline(always)]
    fn send(&mut self, number: u64) -> Result<()> {
        let station = self.station;
        self.sends.make_room(number, || station.idle(), ignore)?;
        if station.checks {
            station.outgoing.fill(number)?;
        }
        station.outgoing.with_source(
            number,
            #[inline(always)]
            |source| {
                let request = self.start_send(source);
                self.sends.add(number, request, ignore)
            },
        )
    }

    #[inline(always)]
    fn receive(&mut self, number: u64) -> Result<()> {
        let station = self.station;
        self.receives.make_room(number, || station.idle(), verifier(station))?;
        while self.probes && station.worker.probe(TAG, self.mask)?.is_none() {
            station.idle()?;
        }
        station.incoming.with_sink(
            number,
            #[inline(always)]
            |sink| {
                // SAFETY: the station's buffer outlasts the receive.
                let request = unsafe { station.worker.receive_tagged(TAG, self.mask, sink).start() };
                self.receives.add(number, request, verifier(station))
            },
        )
    }

    #[inline(always)]
    fn receive_alone(&mut self, number: u64) -> Result<()> {
        if self.probes {
            return self.receive(number).and_then(|()| self.await_receives());
        }
        let station = self.station;
        station.incoming.with_sink(
            number,
            #[inline(always)]
            |sink| {
                verifier(station)(
                    number,
                    station.complete(station.worker.receive_tagged(TAG, self.mask, sink))?,
                )
            },
        )
    }

    // bench/counts ends its count of the sends at this call.
    #[inline(never)]
    fn await_sends(&mut self) -> Result<()> {
        self.sends.make_room(ALL, || self.station.idle(), ignore)
    }

    #[inline(always)]
    fn await_receives(&mut self) -> Result<()> {
        self.receives.make_room(ALL, || self.station.idle(), verifier(self.station))
    }

    fn end_as_origin(&mut self, end: u64) -> Result<()> {
        self.await_sends()?;
        let Station { worker, incoming, .. } = self.station;
        // SAFETY: the station's buffer outlasts the receive, and has room for a byte even if messages are empty.
        let acknowledgement =
            unsafe { worker.receive_tagged(TAG, self.mask, Sink::buffer(incoming.part(end, 0, 1)?)).start() };
        self.station.finish(acknowledgement).map(drop)
    }

    fn end_as_target(&mut self, _end: u64) -> Result<()> {
        self.await_receives()?;
        self.station.finish(self.start_send(Source::from(&[0])))
    }
}
