//! Active messages.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ucx::{Message, Parcel, Received};

use super::{Traffic, verifier};
use crate::buffer::Buffer;
use crate::failure::Result;
use crate::pattern;
use crate::station::Station;
use crate::window::{ALL, Window, ignore};

const DATA: u8 = 1;
const ACKNOWLEDGEMENT: u8 = 2;

pub struct Active<'a> {
    station: &'a Station<'a>,
    header: Vec<u8>,
    sends: Window,
    receiver: Receiver<'a>,
    /// How many messages the loop has asked for.
    expected: u64,
}

/// The handlers' side. They run in the station's thread, so nothing here is contended.
struct Inbox {
    buffer: Arc<Buffer>,
    size: usize,
    header_size: usize,
    checks: bool,
    copies: bool,
    handled: AtomicU64,
    acknowledged: AtomicBool,
    /// Payloads that are still at the sender, and failures.
    leftovers: Mutex<Vec<Result<(u64, Parcel)>>>,
    has_leftovers: AtomicBool,
}

/// Fetches the payloads that go by rendezvous.
struct Receiver<'a> {
    station: &'a Station<'a>,
    inbox: Arc<Inbox>,
    fetches: Window<Received>,
}

impl<'a> Active<'a> {
    pub fn new(station: &'a Station) -> Result<Self> {
        let plan = station.plan;
        let inbox = Arc::new(Inbox {
            buffer: station.incoming.clone(),
            size: plan.size,
            header_size: plan.settings.header_size,
            checks: station.checks,
            copies: plan.settings.copy_payload,
            handled: 0.into(),
            acknowledged: false.into(),
            leftovers: Mutex::default(),
            has_leftovers: false.into(),
        });
        let (for_data, for_acknowledgements) = (inbox.clone(), inbox.clone());
        station.worker.set_handler(DATA, move |message| for_data.handle(message))?;
        station
            .worker
            .set_handler(ACKNOWLEDGEMENT, move |_| for_acknowledgements.acknowledged.store(true, Relaxed))?;
        Ok(Self {
            station,
            header: vec![0; plan.settings.header_size],
            sends: Window::new(plan.window),
            receiver: Receiver { station, inbox, fetches: Window::new(plan.window) },
            expected: 0,
        })
    }
}

impl Inbox {
    #[inline(always)]
    fn handle(&self, message: &Message) {
        let number = self.handled.load(Relaxed);
        self.handled.store(number + 1, Relaxed);
        if self.checks || self.copies || message.is_payload_at_sender() {
            self.look_into(number, message);
        }
    }

    #[inline(never)]
    fn look_into(&self, number: u64, message: &Message) {
        if let Some(leftover) = self.consume(number, message).transpose() {
            self.leftovers().push(leftover.map(|parcel| (number, parcel)));
            self.has_leftovers.store(true, Relaxed);
        }
    }

    #[inline(always)]
    fn consume(&self, number: u64, message: &Message) -> Result<Option<Parcel>> {
        let verify = |bytes: &[u8], len| {
            pattern::verify_length(number, bytes.len(), len)?;
            pattern::verify(number, bytes.iter().copied(), pattern::content(number, 0))
        };
        if self.checks {
            verify(message.header(), self.header_size).map_err(|failure| failure.within("a header"))?;
        }
        if let Some(parcel) = message.take_payload() {
            return Ok(Some(parcel));
        }
        if self.checks {
            verify(message.payload()?, self.size)?;
        }
        if self.copies {
            self.buffer.store(number, message.payload()?)?;
        }
        Ok(None)
    }

    fn leftovers(&self) -> MutexGuard<'_, Vec<Result<(u64, Parcel)>>> {
        self.leftovers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Receiver<'_> {
    /// One step of any wait: with `-l`, a send by rendezvous needs this thread to fetch it.
    #[inline(always)]
    fn idle(&mut self) -> Result<()> {
        if self.inbox.has_leftovers.load(Relaxed) { self.fetch() } else { self.station.idle() }
    }

    fn fetch(&mut self) -> Result<()> {
        let station = self.station;
        self.inbox.has_leftovers.store(false, Relaxed);
        let leftovers = std::mem::take(&mut *self.inbox.leftovers());
        for leftover in leftovers {
            let (number, parcel) = leftover?;
            self.fetches.make_room(number, || station.idle(), verifier(station))?;
            // SAFETY: the station's buffer outlasts the receive.
            let request = unsafe { parcel.receive(station.incoming.sink(number)?).start() };
            self.fetches.add(number, request, verifier(station))?;
        }
        Ok(())
    }
}

impl Traffic for Active<'_> {
    #[inline(always)]
    fn send(&mut self, number: u64) -> Result<()> {
        let Station { endpoint, outgoing, hint, checks, .. } = self.station;
        self.sends.make_room(number, || self.receiver.idle(), ignore)?;
        if *checks {
            outgoing.fill(number)?;
            self.header = pattern::content(number, 0).take(self.header.len()).collect();
        }
        outgoing.with_source(
            number,
            #[inline(always)]
            |source| {
                // SAFETY: the station's buffer outlasts the send, and the header is copied.
                let request = unsafe { endpoint.send_active(DATA, &self.header, source).hint(*hint).start() };
                self.sends.add(number, request, ignore)
            },
        )
    }

    #[inline(always)]
    fn receive(&mut self, number: u64) -> Result<()> {
        self.expected = number + 1;
        Ok(())
    }

    fn await_sends(&mut self) -> Result<()> {
        self.sends.make_room(ALL, || self.receiver.idle(), ignore)
    }

    #[inline(always)]
    fn await_receives(&mut self) -> Result<()> {
        let receiver = &mut self.receiver;
        while receiver.inbox.handled.load(Relaxed) < self.expected
            || receiver.inbox.has_leftovers.load(Relaxed)
        {
            receiver.idle()?;
        }
        receiver.fetches.make_room(ALL, || self.station.idle(), verifier(self.station))
    }

    #[inline(always)]
    fn receive_alone(&mut self, number: u64) -> Result<()> {
        let Receiver { station, inbox, .. } = &self.receiver;
        station.await_handler(|| inbox.handled.load(Relaxed) > number);
        self.receive(number)?;
        self.await_receives()
    }

    fn end_as_origin(&mut self, _end: u64) -> Result<()> {
        self.await_sends()?;
        while !self.receiver.inbox.acknowledged.swap(false, Relaxed) {
            self.station.idle()?;
        }
        Ok(())
    }

    fn end_as_target(&mut self, _end: u64) -> Result<()> {
        self.await_receives()?;
        Ok(self.station.endpoint.send(ACKNOWLEDGEMENT, &self.header, &[0])?)
    }
}
