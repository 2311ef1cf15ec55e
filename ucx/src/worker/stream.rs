//! The stream of bytes that joins the two ends of a connection.

use std::borrow::Cow;

use super::endpoint::Endpoint;
use super::operation::{Operation, Plan};
use crate::memory::{Sink, Source};
use crate::protocol::Service;

impl Endpoint {
    /// Appends to the stream that the endpoint at the other end reads. It waits while that end has
    /// `UCX_EAGER_WINDOW` unread.
    #[inline]
    pub fn send_stream<'buffer>(&self, data: impl Into<Source<'buffer>>) -> Operation<'_, 'buffer, ()> {
        Operation::send(self.worker(), self.peer(), Service::Stream, data.into())
    }

    /// Takes the next bytes of the stream as soon as there are any, and gives their number. When the other
    /// end has closed and all has been read, it fails with [`Closed`](crate::Error::Closed).
    #[inline]
    pub fn receive_stream<'buffer>(&self, into: impl Into<Sink<'buffer>>) -> Operation<'_, 'buffer, usize> {
        self.read(into.into(), false)
    }

    /// Like [`receive_stream`](Self::receive_stream), but fills all of `into`, unless the stream ends or the
    /// receive is cancelled first.
    #[inline]
    pub fn receive_stream_exact<'buffer>(
        &self,
        into: impl Into<Sink<'buffer>>,
    ) -> Operation<'_, 'buffer, usize> {
        self.read(into.into(), true)
    }

    #[inline]
    fn read<'buffer>(&self, sink: Sink<'buffer>, exact: bool) -> Operation<'_, 'buffer, usize> {
        Operation::new(
            Cow::Borrowed(self.worker()),
            Plan::Stream { peer: self.peer(), sink, exact },
            |received| received.len,
        )
    }

    /// How many bytes of the stream have arrived and wait for a receive.
    pub fn unread_in_stream(&self) -> usize {
        self.worker().shared().engine.lock().unread_in_stream(self.peer())
    }
}
