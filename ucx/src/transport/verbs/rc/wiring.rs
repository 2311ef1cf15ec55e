//! Connecting the two queue pairs that carry one direction of a link.
//!
//! ```text
//! sender                                              receiver
//! make a pair  ---- ask: pair, PSN, ECE offer ------>  make a pair, set ECE, move to RTR
//! set ECE,     <--- grant: pair, reads, ECE agreed ---
//! move to RTS
//! ```

use std::time::Duration;

use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use crate::error::{Attempting, Error, Result};
use crate::record::{Reader, Writer};
use crate::sys::random;
use crate::transport::verbs::abi::*;
use crate::transport::verbs::ece::{self, Options};
use crate::transport::verbs::objects::QueuePair;
use crate::transport::verbs::port::{Location, Port};

const IS_GRANT: u8 = 1;
const PAIR: u8 = 2;
const FIRST_PACKET: u8 = 3;
const READS: u8 = 4;
/// Also the field of an address. It is absent without ECE.
pub const ECE: u8 = 5;
/// Whether its writer joins frames that come in parts, which the first release did not.
const JOINS: u8 = 6;
/// Whether its writer understands `BROKEN_AT`.
const MENDS: u8 = 7;
const BROKEN_AT: u8 = 8;

/// More reads and atomics under way gain nothing, and cost the adapter memory.
const MAX_READS: i32 = 16;
/// 0.64 ms.
const RECEIVER_NOT_READY_DELAY: u8 = 12;
/// A receiver that has no buffer may only be stopped.
pub const RETRY_FOR_EVER: u8 = 7;

/// An ask or a grant.
#[derive(Clone, Copy)]
pub struct Terms {
    pub is_grant: bool,
    pair: u32,
    /// The sender's.
    pub first_packet: u32,
    /// How many reads and atomics may be under way.
    reads: u8,
    pub ece: Option<Options>,
    pub joins_parts: bool,
    pub mends: bool,
    /// In a grant that is repeated because its pair has broken: the first packet that the pair has not taken.
    pub broken_at: Option<u32>,
}

impl Terms {
    pub fn pack(&self) -> Vec<u8> {
        let record = Writer::new()
            .field(IS_GRANT, &[self.is_grant.into()])
            .field(PAIR, &self.pair.to_le_bytes())
            .field(FIRST_PACKET, &self.first_packet.to_le_bytes())
            .field(READS, &[self.reads])
            .field(JOINS, &[self.joins_parts.into()])
            .field(MENDS, &[self.mends.into()]);
        let record = self
            .broken_at
            .iter()
            .fold(record, |record, packet| record.field(BROKEN_AT, &packet.to_le_bytes()));
        with_ece(record, self.ece).finish()
    }

    pub fn unpack(bytes: &[u8]) -> Result<Self> {
        let record = Reader::new("wire-up message", bytes)?;
        Ok(Self {
            is_grant: record.required::<u8>(IS_GRANT)? != 0,
            pair: record.required::<U32>(PAIR)?.get(),
            first_packet: record.required::<U32>(FIRST_PACKET)?.get(),
            reads: record.required(READS)?,
            ece: record.optional(ECE)?,
            joins_parts: record.optional::<u8>(JOINS)?.is_some_and(|joins| joins != 0),
            mends: record.optional::<u8>(MENDS)?.is_some_and(|mends| mends != 0),
            broken_at: record.optional(BROKEN_AT)?.map(U32::get),
        })
    }
}

pub fn with_ece(record: Writer, ece: Option<Options>) -> Writer {
    ece.iter().fold(record, |record, ece| record.field(ECE, ece.as_bytes()))
}

pub fn ask(port: &Port, pair: &QueuePair, ece: Option<Options>) -> Terms {
    let reads = port.device.limits.max_qp_init_rd_atom.min(MAX_READS) as u8;
    Terms {
        is_grant: false,
        pair: pair.number,
        first_packet: random::<u32>() >> 8,
        reads,
        ece,
        joins_parts: true,
        mends: true,
        broken_at: None,
    }
}

/// Makes `pair` receive from the one that asks.
pub fn grant(
    port: &Port,
    pair: &QueuePair,
    peer: &Location,
    asked: Terms,
    ece: Option<Options>,
) -> Result<Terms> {
    let reads = asked.reads.min(port.device.limits.max_qp_rd_atom.min(MAX_READS) as u8);
    let atomics = if port.device.limits.atomic_cap >= IBV_ATOMIC_HCA { IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
    let access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | atomics;
    let terms = Terms { reads, ece: ece::agree(ece, asked.ece), joins_parts: true, ..asked };
    Ok(Terms { is_grant: true, pair: pair.number, ece: connect(port, pair, peer, terms, access)?, ..terms })
}

/// Makes `pair` send to the one that has granted. Returns the options that it has taken.
pub fn start(port: &Port, pair: &QueuePair, peer: &Location, granted: Terms) -> Result<Option<Options>> {
    connect(port, pair, peer, granted, 0)
}

/// Returns the options that the pair has taken.
fn connect(
    port: &Port,
    pair: &QueuePair,
    peer: &Location,
    terms: Terms,
    access: u32,
) -> Result<Option<Options>> {
    let attributes = QpAttr {
        port_num: port.number,
        qp_access_flags: access,
        ah_attr: port.path_to(peer),
        path_mtu: port.mtu_with(peer),
        dest_qp_num: terms.pair,
        rq_psn: terms.first_packet,
        sq_psn: terms.first_packet,
        max_dest_rd_atomic: if terms.is_grant { 0 } else { terms.reads },
        max_rd_atomic: if terms.is_grant { terms.reads } else { 0 },
        min_rnr_timer: RECEIVER_NOT_READY_DELAY,
        timeout: timeout_code(port.config.rc_timeout.0),
        retry_cnt: port.config.rc_retries.0 as u8,
        rnr_retry: RETRY_FOR_EVER,
        ..Default::default()
    };
    let initial = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    pair.move_to(IBV_QPS_INIT, initial, attributes).attempting("prepare a queue pair")?;
    let mut applied = ece::apply(pair, terms.ece);
    let receiving = IBV_QP_AV
        | IBV_QP_PATH_MTU
        | IBV_QP_DEST_QPN
        | IBV_QP_RQ_PSN
        | IBV_QP_MAX_DEST_RD_ATOMIC
        | IBV_QP_MIN_RNR_TIMER;
    let mut moved = pair.move_to(IBV_QPS_RTR, receiving, attributes);
    // The library only notes the options. The adapter first sees them in this move.
    if moved.is_err() && applied.take().is_some_and(|refused| ece::withdraw(pair, refused)) {
        moved = pair.move_to(IBV_QPS_RTR, receiving, attributes);
    }
    moved.map_err(|cause| {
        Error::System(port.explain_silence(&format!("cannot connect a queue pair to {peer} ({cause})")))
    })?;
    let accepted = ece::accepted(pair, applied);
    // The receiver's too, since a pair that stays in RTR raises an event at its first packet.
    let sending =
        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    pair.move_to(IBV_QPS_RTS, sending, attributes).attempting("start a queue pair")?;
    Ok(accepted)
}

/// How long a request may go without a completion, if the adapter cannot be trusted to end it. Soft-RoCE takes 7
/// retries for no limit, and completes nothing more once a request fails locally behind one that is unanswered.
pub fn patience(port: &Port) -> Option<Duration> {
    let config = port.device.is_soft_roce().then_some(&port.config)?;
    Some(config.rc_timeout.0? * (config.rc_retries.0 as u32 + 1) + config.ud_timeout.0?)
}

/// The adapter waits for 4.096 µs times two to this power, or for ever if it is zero.
pub fn timeout_code(timeout: Option<Duration>) -> u8 {
    timeout.map_or(0, |timeout| (timeout.as_nanos() as f64 / 4096.0).log2().round().clamp(1.0, 31.0) as u8)
}
