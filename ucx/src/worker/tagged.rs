//! Tagged messages.

use std::borrow::Cow;

use super::endpoint::Endpoint;
use super::handle::Worker;
use super::operation::{Operation, Plan};
use super::parcel::Parcel;
use crate::error::Result;
use crate::memory::{Sink, Source};
use crate::protocol::{Pattern, Received, Service};
use crate::transport::Effort;

impl Endpoint {
    /// Sends a message to whichever receive of the peer's worker wants its tag. A long one is not complete
    /// before that receive has been started.
    ///
    /// ```
    /// # let mut config = ucx::Config::default();
    /// # config.set("UCX_TLS", "self")?;
    /// # let worker = ucx::Context::new(config)?.worker()?;
    /// # let endpoint = worker.connect(worker.address())?;
    /// endpoint.send_tagged(0x2a07, b"hello").wait()?;
    ///
    /// let mut buffer = [0; 64];
    /// let received = worker.receive_tagged(0x2a00, 0xff00, &mut buffer).wait()?;
    /// assert_eq!((received.tag, &buffer[..received.len]), (0x2a07, &b"hello"[..]));
    /// # Ok::<(), ucx::Error>(())
    /// ```
    #[inline]
    pub fn send_tagged<'buffer>(
        &self,
        tag: u64,
        data: impl Into<Source<'buffer>>,
    ) -> Operation<'_, 'buffer, ()> {
        Operation::send(self.worker(), self.peer(), Service::Tagged { tag, synchronous: false }, data.into())
    }

    /// Like [`send_tagged`](Self::send_tagged), but complete only when a receive has taken the message.
    pub fn send_tagged_sync<'buffer>(
        &self,
        tag: u64,
        data: impl Into<Source<'buffer>>,
    ) -> Operation<'_, 'buffer, ()> {
        Operation::send(self.worker(), self.peer(), Service::Tagged { tag, synchronous: true }, data.into())
    }
}

impl Worker {
    /// Receives the oldest message, from any peer, whose tag agrees with `tag` in the bits of `mask`. A message
    /// goes to the oldest receive that wants it.
    ///
    /// It fails with [`Truncated`](crate::Error::Truncated) if the message is longer than `into`, and with
    /// [`Flooded`](crate::Error::Flooded) if it may be stuck behind too many others. A peer's failure does not
    /// end a receive that no message has matched: see [`Endpoint::on_error`].
    #[inline]
    pub fn receive_tagged<'buffer>(
        &self,
        tag: u64,
        mask: u64,
        into: impl Into<Sink<'buffer>>,
    ) -> Operation<'_, 'buffer, Received> {
        Operation::new(Cow::Borrowed(self), Plan::Tagged(Pattern::new(tag, mask), into.into()), |received| {
            received
        })
    }

    /// Makes progress once, and describes the message that such a receive would get now.
    pub fn probe(&self, tag: u64, mask: u64) -> Result<Option<Received>> {
        self.poll_and_dispatch(Effort::Quick);
        let found = self.shared().engine.lock().probe(Pattern::new(tag, mask), false)?;
        Ok(found.map(|(_, received)| received))
    }

    /// Like [`probe`](Self::probe), but keeps the message from every other receive.
    pub fn claim(&self, tag: u64, mask: u64) -> Result<Option<Parcel>> {
        self.poll_and_dispatch(Effort::Quick);
        let found = self.shared().engine.lock().probe(Pattern::new(tag, mask), true)?;
        Ok(found.map(|(arrival, received)| Parcel::new(self, arrival, received)))
    }
}
