//! What sending and receiving mean for each service.
//!
//! Operations here outlive the borrows of their buffers. That is sound because the station owns the buffers,
//! every round ends with nothing in flight, and a failure ends the process before the station is dropped.

mod active;
mod atomics;
mod gets;
mod puts;
mod stream;
mod tagged;

pub use active::Active;
pub use atomics::Atomics;
pub use gets::Gets;
pub use puts::Puts;
pub use stream::Stream;
pub use tagged::Tagged;
use ucx::Received;

use crate::failure::Result;
use crate::station::Station;

/// `end` is the number after the last message of a round.
pub trait Traffic {
    /// Starts an operation, once the window has room.
    fn send(&mut self, number: u64) -> Result<()>;

    /// Does the target's part of an operation, or starts it.
    fn receive(&mut self, number: u64) -> Result<()>;

    fn await_sends(&mut self) -> Result<()>;

    fn await_receives(&mut self) -> Result<()> {
        Ok(())
    }

    /// Receives with nothing else in flight.
    #[inline(always)]
    fn receive_alone(&mut self, number: u64) -> Result<()> {
        self.receive(number)?;
        self.await_receives()
    }

    /// Ends a one-way round. After this and a flush, the target has everything.
    fn end_as_origin(&mut self, end: u64) -> Result<()>;

    fn end_as_target(&mut self, end: u64) -> Result<()>;

    /// Ends a round in which this side has both sent and received.
    fn end_as_both(&mut self, _end: u64) -> Result<()> {
        self.await_sends()?;
        self.await_receives()
    }
}

/// What a window of receives does with each that is complete.
#[inline(always)]
fn verifier(station: &Station) -> impl Fn(u64, Received) -> Result<()> {
    |number, received| if station.checks { station.incoming.verify(number, received.len) } else { Ok(()) }
}
