//! Keeping sends and writes to one packet each, for Soft-RoCE. No I/O.
//!
//! If the last packet of a longer request is acknowledged while the driver is sending that request again, and a
//! time-out follows, the driver puts an empty request in its place and numbers all later packets one too high. The
//! receiver then takes some twice, or ends the connection. A request of one packet is never half sent.

use super::queues::MAX_FRAME;
use crate::memory::RawBytes;
use crate::transport::verbs::abi::*;
use crate::transport::verbs::objects::Request;
use crate::transport::verbs::port::mtu_bytes;

/// In the immediate data of a send, in place of credits: the frame goes on in the next.
pub const CONTINUES: u32 = 1 << 31;
/// The most requests that one is cut into.
pub const MOST_PARTS: usize = MAX_FRAME.div_ceil(SHORTEST);
/// That of standard Ethernet. Queues for less would be too long.
const SHORTEST: usize = 1024;

/// Packet numbers have 24 bits.
pub const NUMBERS: u32 = 1 << 24;

/// How many packet numbers a request takes, at an MTU of two to this power.
#[inline]
pub fn count(request: &Request, mtu_bits: u32) -> u32 {
    (request.buffer.length.saturating_sub(1) >> mtu_bits) + 1
}

/// The longest request on a path with this `IBV_MTU`.
pub fn len_for(mtu: u32) -> usize {
    mtu_bytes(mtu).max(SHORTEST)
}

/// Requests with the id of `whole` that together do what it does. Only the last can be signalled.
pub fn cut(whole: Request, packet: usize) -> impl Iterator<Item = Request> {
    let (len, opcode) = (whole.buffer.length as usize, whole.work.opcode);
    let step = if matches!(opcode, IBV_WR_SEND_WITH_IMM | IBV_WR_RDMA_WRITE) { packet } else { usize::MAX };
    (0..len.max(1)).step_by(step).map(move |offset| {
        let mut part = whole;
        part.buffer.addr += offset as u64;
        part.buffer.length = step.min(len - offset) as u32;
        if opcode == IBV_WR_RDMA_WRITE {
            // SAFETY: the union of a write holds this field.
            unsafe {
                part.work.wr.rdma.remote_addr = whole.work.wr.rdma.remote_addr.wrapping_add(offset as u64)
            };
        }
        if step < len - offset {
            part.work.send_flags &= !IBV_SEND_SIGNALED;
            part.work.imm_data = CONTINUES.to_be();
        }
        part
    })
}

/// Appends a part to the frame that is being joined. False if that would be too long.
pub fn join(frame: &mut Vec<u8>, part: RawBytes<'_>) -> bool {
    let fits = frame.len() + part.len() <= MAX_FRAME;
    if fits {
        frame.extend(RawBytes::concat(&[part]));
    }
    fits
}
