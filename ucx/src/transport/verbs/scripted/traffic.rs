//! What the scripted adapters do with requests.

use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::*;
use crate::memory::copy;

pub struct Queue {
    /// Each with how many requests of its pair it takes off the send queue.
    pub entries: VecDeque<(Wc, u32)>,
    pub capacity: usize,
    pub armed: bool,
    pub bell: Arc<Bell>,
}

pub struct Pair {
    pub cq: usize,
    pub receives: usize,
    pub ece: Option<u32>,
    is_reliable: bool,
    cap: QpCap,
    lid: u16,
    attributes: QpAttr,
    /// How many packets it has taken.
    taken: u32,
    /// Its receiver has broken, and it neither hears of that nor gives up.
    is_silent: bool,
    /// Not carried out yet, because the first has found no buffer.
    pending: VecDeque<(SendWr, Sge)>,
    occupied: u32,
    unsignalled: u32,
}

// SAFETY: the addresses in requests suit any thread.
unsafe impl Send for Pair {}

impl Pair {
    pub fn new(wanted: &QpInitAttr, receives: usize, lid: u16) -> Self {
        let (cq, cap, is_reliable) = (wanted.send_cq.addr(), wanted.cap, wanted.qp_type == IBV_QPT_RC);
        let (ece, attributes, taken, is_silent, pending, occupied, unsignalled) = Default::default();
        Self {
            cq,
            receives,
            ece,
            is_reliable,
            cap,
            lid,
            attributes,
            taken,
            is_silent,
            pending,
            occupied,
            unsignalled,
        }
    }
}

fn at(address: u64) -> *mut u8 {
    with_exposed_provenance_mut(address as usize)
}

impl State {
    pub(super) fn modify(&mut self, number: u32, attributes: QpAttr, fields: u32) {
        let pair = self.pairs.get_mut(&number).unwrap();
        assert!([pair.attributes.qp_state + 1, IBV_QPS_ERR].contains(&attributes.qp_state));
        if fields & IBV_QP_DEST_QPN != 0 {
            self.connected_with.push(pair.ece);
        }
        pair.attributes = attributes;
        self.resume();
    }

    pub(super) fn remove_pair(&mut self, number: u32, own_receives: usize) {
        self.pairs.remove(&number);
        self.receives.remove(&own_receives);
        self.resume();
    }

    fn resume(&mut self) {
        let stalled =
            self.pairs.iter().filter(|(_, pair)| !pair.pending.is_empty()).map(|(&number, _)| number);
        Vec::from_iter(stalled).into_iter().for_each(|number| self.run(number));
    }

    fn run(&mut self, number: u32) {
        if self.is_mute && self.pairs[&number].is_reliable {
            return;
        }
        while let Some(&(work, buffer)) = self.pairs[&number].pending.front() {
            let QpAttr { dest_qp_num, path_mtu, .. } = self.pairs[&number].attributes;
            if self.pairs[&number].is_silent {
                return;
            }
            let Some(status) = (unsafe { self.carry_out(number, work, buffer) }) else {
                return self.not_ready += 1;
            };
            let mut is_answered = true;
            if let (Some(peer), IBV_WC_SUCCESS) = (self.pairs.get_mut(&dest_qp_num), status) {
                peer.taken += buffer.length.div_ceil(128 << path_mtu).max(1);
                if let Some(Break { sender, unanswered, left }) = &mut self.next_break
                    && *sender.get_or_insert(number) == number
                {
                    *left -= 1;
                    is_answered = *left >= *unanswered;
                }
                self.break_if(|next| next.left == 0);
            }
            let pair = self.pairs.get_mut(&number).unwrap();
            pair.pending.pop_front();
            pair.unsignalled += 1;
            if status != IBV_WC_SUCCESS {
                pair.attributes.qp_state = IBV_QPS_ERR;
            }
            if !is_answered {
                continue;
            }
            if status != IBV_WC_SUCCESS || work.send_flags & IBV_SEND_SIGNALED != 0 {
                let freed = std::mem::take(&mut pair.unsignalled);
                self.signalled += usize::from(pair.is_reliable);
                self.complete(Wc { wr_id: work.wr_id, status, qp_num: number, ..Default::default() }, freed);
            }
        }
    }

    fn break_if(&mut self, is_due: impl FnOnce(&mut Break) -> bool) {
        if let Some(number) = self.next_break.take_if(is_due).and_then(|next| next.sender) {
            let sender = self.pairs.get_mut(&number).unwrap();
            sender.is_silent = true;
            let receiver = sender.attributes.dest_qp_num;
            self.pairs.get_mut(&receiver).unwrap().attributes.qp_state = IBV_QPS_ERR;
        }
    }

    pub(super) fn query(&mut self, number: u32) -> QpAttr {
        // A sender that waits for an answer may never post the rest.
        self.break_if(|next| next.left < next.unanswered);
        let Pair { attributes, taken, .. } = self.pairs[&number];
        QpAttr { rq_psn: (attributes.rq_psn + taken) % (1 << 24), ..attributes }
    }

    fn complete(&mut self, completion: Wc, freed: u32) {
        let queue = self.queues.get_mut(&self.pairs[&completion.qp_num].cq).unwrap();
        assert!(queue.entries.len() < queue.capacity, "a completion queue overflows");
        queue.entries.push_back((completion, freed));
        if std::mem::take(&mut queue.armed) {
            queue.bell.ring();
        }
    }

    fn allows(&self, key: u32, address: u64, len: u32, access: u32) -> bool {
        let covers = |(range, allowed): &(std::ops::Range<u64>, u32)| {
            range.start <= address && address + u64::from(len) <= range.end && allowed & access == access
        };
        len == 0 || self.regions.get(&key).is_some_and(covers)
    }

    /// `None` if there is no buffer.
    unsafe fn deliver(&mut self, to: u32, work: SendWr, buffer: Sge, header: u32) -> Option<u32> {
        let (wr_id, room) = self.receives.get_mut(&self.pairs.get(&to)?.receives)?.pop_front()?;
        let byte_len = header + buffer.length;
        assert!(
            byte_len <= room.length && self.allows(room.lkey, room.addr, byte_len, IBV_ACCESS_LOCAL_WRITE)
        );
        copy(at(buffer.addr), at(room.addr + u64::from(header)), buffer.length as usize);
        let wc_flags = if work.opcode == IBV_WR_SEND_WITH_IMM { IBV_WC_WITH_IMM } else { 0 };
        self.complete(
            Wc { wr_id, byte_len, imm_data: work.imm_data, qp_num: to, wc_flags, ..Default::default() },
            0,
        );
        Some(IBV_WC_SUCCESS)
    }

    unsafe fn carry_out(&mut self, number: u32, work: SendWr, buffer: Sge) -> Option<u32> {
        let (pair, len) = (&self.pairs[&number], buffer.length);
        let QpAttr { qp_state, dest_qp_num, ah_attr, sq_psn, .. } = pair.attributes;
        if qp_state == IBV_QPS_ERR {
            return Some(IBV_WC_WR_FLUSH_ERR);
        }
        assert!(
            qp_state == IBV_QPS_RTS && len <= MAX_MESSAGE && self.allows(buffer.lkey, buffer.addr, len, 0)
        );
        if !pair.is_reliable {
            let (to, lid) = (work.wr.ud.remote_qpn, (*work.wr.ud.ah.cast::<AhAttr>()).dlid);
            if fastrand::f64() >= self.loss && self.pairs.get(&to).is_some_and(|peer| peer.lid == lid) {
                self.deliver(to, work, buffer, 40);
            }
            return Some(IBV_WC_SUCCESS);
        }
        let answers = |peer: &&Pair| {
            let QpAttr { qp_state, dest_qp_num, rq_psn, .. } = peer.attributes;
            (peer.lid, dest_qp_num, rq_psn) == (ah_attr.dlid, number, sq_psn) && qp_state != IBV_QPS_ERR
        };
        let Some(peer) = self.pairs.get(&dest_qp_num).filter(answers) else {
            return Some(IBV_WC_RETRY_EXC_ERR);
        };
        assert_eq!(pair.ece, peer.ece, "the two ends have different options");
        let (AtomicTarget { remote_addr, compare_add, swap, rkey }, rdma_key) =
            (work.wr.atomic, work.wr.rdma.rkey);
        let (key, access) = match work.opcode {
            IBV_WR_SEND_WITH_IMM => {
                return self
                    .deliver(dest_qp_num, work, buffer, 0)
                    .inspect(|_| self.opcodes[work.opcode as usize] += 1);
            }
            IBV_WR_RDMA_WRITE => (rdma_key, IBV_ACCESS_REMOTE_WRITE),
            IBV_WR_RDMA_READ => (rdma_key, IBV_ACCESS_REMOTE_READ),
            _ => (rkey, IBV_ACCESS_REMOTE_ATOMIC),
        };
        if peer.attributes.qp_access_flags & access == 0 || !self.allows(key, remote_addr, len, access) {
            self.pairs.get_mut(&dest_qp_num).unwrap().attributes.qp_state = IBV_QPS_ERR;
            return Some(IBV_WC_REM_ACCESS_ERR);
        }
        self.opcodes[work.opcode as usize] += 1;
        let (local, remote) = (at(buffer.addr), at(remote_addr));
        assert!(
            len > super::MAX_INLINE || super::gpu_of(local).is_none(),
            "the CPU may copy so short a buffer"
        );
        let copy_on_bus = |from: *mut u8, to: *mut u8| match super::gpu_of(from).or(super::gpu_of(to)) {
            Some(gpu) => gpu.copy(from, to, len as usize).unwrap(),
            None => copy(from, to, len as usize),
        };
        let word = || AtomicU64::from_ptr(remote.cast());
        match work.opcode {
            IBV_WR_RDMA_WRITE => copy_on_bus(local, remote),
            IBV_WR_RDMA_READ => copy_on_bus(remote, local),
            IBV_WR_ATOMIC_FETCH_AND_ADD => *local.cast() = word().fetch_add(compare_add, SeqCst),
            _ => {
                *local.cast() =
                    word().compare_exchange(compare_add, swap, SeqCst, SeqCst).unwrap_or_else(|found| found)
            }
        }
        Some(IBV_WC_SUCCESS)
    }

    unsafe fn add_receives(&mut self, queue: usize, mut next: *mut RecvWr) -> c_int {
        while let Some(request) = next.as_ref() {
            self.receives.get_mut(&queue).unwrap().push_back((request.wr_id, *request.sg_list));
            next = request.next;
        }
        self.resume();
        0
    }
}

unsafe extern "C" fn post_send(qp: *mut Qp, mut next: *mut SendWr, _: *mut *mut SendWr) -> c_int {
    let mut state = state(qp);
    let pair = state.pairs.get_mut(&(*qp).qp_num).unwrap();
    while let Some(&work) = next.as_ref() {
        let buffer = *work.sg_list;
        pair.occupied += 1;
        assert!(pair.occupied <= pair.cap.max_send_wr, "a send queue overflows");
        assert!(work.send_flags & IBV_SEND_INLINE == 0 || buffer.length <= pair.cap.max_inline_data);
        assert!(pair.is_reliable || buffer.length <= 128 << adapter(qp).script.mtu);
        let is_limited =
            pair.is_reliable && adapter(qp).script.is_soft_roce && work.opcode != IBV_WR_RDMA_READ;
        assert!(!is_limited || buffer.length <= 128 << pair.attributes.path_mtu, "more than one packet");
        pair.pending.push_back((work, buffer));
        next = work.next;
    }
    state.run((*qp).qp_num);
    0
}

unsafe extern "C" fn post_receive<Queue>(
    queue: *mut Queue,
    first: *mut RecvWr,
    _: *mut *mut RecvWr,
) -> c_int {
    state(queue).add_receives(queue.addr(), first)
}

unsafe extern "C" fn poll(cq: *mut Cq, room: c_int, into: *mut Wc) -> c_int {
    let State { queues, pairs, .. } = &mut *state(cq);
    let entries = &mut queues.get_mut(&cq.addr()).unwrap().entries;
    let count = entries.len().min(room as usize);
    for (index, (completion, freed)) in entries.drain(..count).enumerate() {
        pairs.get_mut(&completion.qp_num).into_iter().for_each(|pair| pair.occupied -= freed);
        *into.add(index) = completion;
    }
    count as c_int
}

unsafe extern "C" fn notify(cq: *mut Cq, _: c_int) -> c_int {
    state(cq).queues.get_mut(&cq.addr()).unwrap().armed = true;
    0
}

pub fn operations() -> ContextOps {
    ContextOps {
        poll_cq: Some(poll),
        req_notify_cq: Some(notify),
        post_srq_recv: Some(post_receive),
        post_send: Some(post_send),
        post_recv: Some(post_receive),
        ..Default::default()
    }
}
