//! The answers that a lane owes to its peer's accesses.

use zerocopy::little_endian::U64;

use super::staged::StagedReply;
use super::{Io, Lane};
use crate::memory::{RawBytes, RegionId, Usage};
use crate::protocol::frame::{self, Head};
use crate::protocol::packing::Gather;

pub enum Reply {
    /// Read as it is sent, so a queued reply holds no data.
    Data {
        region: RegionId,
        offset: u64,
        len: usize,
    },
    /// Read when its turn comes, and then kept as `Gathered` until the link has room.
    Gather(Box<Gather>),
    Gathered(Vec<u8>),
    /// What `Data` turns into if the region is a GPU's.
    Staged(Box<StagedReply>),
    Value(u64),
    /// A frame that is only its kind.
    Bare(u8),
}

impl Lane {
    pub(super) fn send_replies(&mut self, io: &mut Io<'_>) {
        let Some(wire) = self.wire() else { return };
        while let Some(reply) = self.replies.front_mut() {
            let accepted = match reply {
                Reply::Bare(kind) => io.ports.send(wire, &[Head(*kind, ()).raw()]),
                Reply::Value(value) => io.ports.send(wire, &[Head(frame::VALUE, U64::new(*value)).raw()]),
                Reply::Gather(gather) => {
                    self.owed_rows -= gather.rows();
                    let pieces = gather.read(&io.registrar.registry.table.read());
                    *reply = pieces.map_or(Reply::Bare(frame::REFUSED), Reply::Gathered);
                    continue;
                }
                Reply::Gathered(pieces) => {
                    io.ports.send(wire, &[Head(frame::GATHERED, ()).raw(), pieces[..].into()])
                }
                Reply::Staged(staged) => {
                    let Some(has_gone) = staged.send(io, wire, self.max_payload) else {
                        *reply = Reply::Bare(frame::REFUSED);
                        continue;
                    };
                    has_gone
                }
                Reply::Data { region, offset, len } => {
                    let regions = io.registrar.registry.table.read();
                    let Some(start) = regions.resolve(*region, *offset, *len, 1, Usage::Read) else {
                        *reply = Reply::staged(&regions, *region, *offset, *len);
                        continue;
                    };
                    // SAFETY: `resolve` checked the range, and `regions` keeps the region in place.
                    let piece = unsafe { RawBytes::new(start, self.max_payload.min(*len)) };
                    let accepted = io.ports.send(wire, &[Head(frame::DATA, ()).raw(), piece]);
                    if accepted && piece.len() < *len {
                        (*offset, *len) = (*offset + piece.len() as u64, *len - piece.len());
                        continue;
                    }
                    accepted
                }
            };
            if !accepted {
                return;
            }
            self.replies.pop_front();
        }
    }
}
