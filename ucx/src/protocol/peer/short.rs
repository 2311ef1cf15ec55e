//! The quickest way out for a short message: one frame, with no queue and no request.

use zerocopy::little_endian::U64;

use super::{Epoch, MAIN, Peer, Service};
use crate::memory::RawBytes;
use crate::protocol::MAX_HEADER;
use crate::protocol::choice::Hint;
use crate::protocol::credit::{self, Class};
use crate::protocol::frame::{self, Head, MessageHead};
use crate::protocol::ports::Ports;

impl Peer {
    /// Returns whether the message has left. If not, the outbox has to deal with it, errors included.
    #[inline(always)]
    pub fn try_short(
        &mut self,
        ports: &mut Ports,
        epoch: Epoch,
        service: Service<&[u8]>,
        bytes: RawBytes<'_>,
        hint: Hint,
    ) -> bool {
        let (class, header) = (service.class(), service.header());
        let len = header.len() + bytes.len();
        let price = if class == Class::Stream { len } else { credit::price(class, len) };
        // A peer that is not busy has nothing waiting that this could overtake.
        if len >= self.short_lens[service.family() as usize][hint as usize] as usize
            || self.busy
            || !self.order.is_calm(epoch)
            || self.credits.balance(class) < price.max(1)
        {
            return false;
        }
        // A peer that has failed is busy until its lanes are gone.
        let Some(lane) = self.lanes.get_mut(MAIN) else { return false };
        let sent = match service {
            Service::Tagged { tag, synchronous } => {
                !synchronous && lane.try_frame(ports, &[Head(frame::TAGGED, U64::new(tag)).raw(), bytes])
            }
            Service::Active { id, .. } => {
                let head = Head(frame::MESSAGE, MessageHead::new(class, id, header.len(), bytes.len()));
                match header.len() {
                    0 => lane.try_frame(ports, &[head.raw(), bytes]),
                    len => len <= MAX_HEADER && lane.try_frame(ports, &[head.raw(), header.into(), bytes]),
                }
            }
            Service::Stream => {
                self.parting.is_stream_open()
                    && lane.try_frame(ports, &[Head(frame::STREAM, ()).raw(), bytes])
            }
        };
        if sent {
            self.credits.spend(class, price);
        }
        sent
    }
}
