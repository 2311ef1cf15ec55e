//! Owners of the verbs objects. Each keeps its device open.

use std::io;
use std::os::fd::AsRawFd;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::sync::Arc;

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::abi::*;
use super::device::{Device, Owned, never_wait, outcome};
use crate::error::{Attempting, Result};
use crate::memory::Span;

/// The completions that one call takes off a queue.
pub const POLL_BATCH: usize = 16;
/// The most work requests in one post.
pub const POST_BATCH: usize = 16;
/// Adapters state no limit on inline data, so these are tried in turn. More would make every request larger.
const INLINE_SIZES: [u32; 4] = [220, 92, 28, 0];

pub struct MemoryRegion {
    _mr: Owned<Mr>,
    _device: Arc<Device>,
    pub lkey: u32,
    pub rkey: u32,
}

impl MemoryRegion {
    /// # Safety
    /// The device reads and writes the range as `access` allows, until the result is dropped.
    pub unsafe fn new(device: &Arc<Device>, start: *mut u8, len: usize, access: u32) -> io::Result<Self> {
        // SAFETY: the kernel checks the range.
        unsafe { Self::own(device, (device.library.ibv_reg_mr)(device.pd.get(), start.cast(), len, access)) }
    }

    /// A GPU's memory: through a dmabuf if both drivers can, and otherwise through a peer-memory module.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    pub unsafe fn on_gpu(
        device: &Arc<Device>,
        Span { start, len, gpu, .. }: Span,
        access: u32,
    ) -> io::Result<Self> {
        let through_dmabuf = || {
            let (register, (file, offset)) = (device.library.ibv_reg_dmabuf_mr?, gpu?.dmabuf(start, len)?);
            // SAFETY: the kernel checks the range, and takes a reference of its own to the dmabuf.
            unsafe {
                let mr = register(
                    device.pd.get(),
                    offset as u64,
                    len,
                    start.addr() as u64,
                    file.as_raw_fd(),
                    access as _,
                );
                Self::own(device, mr).ok()
            }
        };
        // SAFETY: the caller's promise.
        through_dmabuf().map_or_else(|| unsafe { Self::new(device, start, len, access) }, Ok)
    }

    /// # Safety
    /// `mr` must be what a registration on this device has just returned.
    unsafe fn own(device: &Arc<Device>, mr: *mut Mr) -> io::Result<Self> {
        // SAFETY: the caller's promise, and the device outlives the region.
        unsafe {
            let mr = Owned::new(mr, device.library.ibv_dereg_mr)?;
            Ok(Self { lkey: (*mr.get()).lkey, rkey: (*mr.get()).rkey, _mr: mr, _device: device.clone() })
        }
    }
}

/// Registered buffers of one size, which no peer can name.
pub struct Buffers {
    region: MemoryRegion,
    mapping: MmapRaw,
    pub size: usize,
    pub count: usize,
}

impl Buffers {
    pub fn new(device: &Arc<Device>, count: usize, size: usize) -> Result<Self> {
        let len = count * size.next_multiple_of(64);
        let mapping = MmapRaw::from(MmapOptions::new().len(len).map_anon().attempting("map buffers")?);
        // On older kernels a fork would otherwise leave the device with the child's pages.
        mapping.advise(Advice::DontFork).attempting("keep buffers from forks")?;
        // SAFETY: the region is dropped before the mapping.
        let region = unsafe { MemoryRegion::new(device, mapping.as_mut_ptr(), len, IBV_ACCESS_LOCAL_WRITE) };
        let region = region.map_err(|cause| device.refusal("register buffers", len, cause))?;
        Ok(Self { region, mapping, size, count })
    }

    /// Valid for `size` bytes.
    #[inline]
    pub fn at(&self, index: usize) -> *mut u8 {
        assert!(index < self.count);
        self.mapping.as_mut_ptr().wrapping_add(index * self.size.next_multiple_of(64))
    }

    #[inline]
    pub fn piece(&self, index: usize, len: usize) -> Sge {
        assert!(len <= self.size);
        Sge { addr: self.at(index).expose_provenance() as u64, length: len as u32, lkey: self.region.lkey }
    }
}

/// A completion queue with a channel to sleep on.
pub struct Completions {
    cq: Owned<Cq>,
    channel: Owned<CompChannel>,
    device: Arc<Device>,
    /// Taken off the queue while arming it.
    found: Option<Wc>,
    armed: bool,
}

impl Completions {
    pub fn new(device: &Arc<Device>, capacity: usize) -> Result<Self> {
        let (library, context) = (device.library, device.context.get());
        // SAFETY: the queue is dropped before the channel, and that before the device.
        let make = || unsafe {
            let channel = (library.ibv_create_comp_channel)(context);
            let channel = Owned::new(channel, library.ibv_destroy_comp_channel)?;
            let cq = (library.ibv_create_cq)(context, capacity as _, null_mut(), channel.get(), 0);
            let cq = Owned::new(cq, library.ibv_destroy_cq)?;
            let made = Self { cq, channel, device: device.clone(), found: None, armed: false };
            never_wait(made.descriptor()).map(|()| made)
        };
        make().map_err(|cause| device.refusal("make a completion queue", 64 * capacity, cause))
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.channel.get()).fd) }
    }

    /// Fills `into` only partly if the queue has run empty.
    #[inline]
    pub fn poll<'a>(&mut self, into: &'a mut [Wc]) -> &'a [Wc] {
        let found = self.found.take().map(|found| into[0] = found).iter().len();
        let (poll, rest) = (self.device.ops.poll_cq.expect("every provider has it"), &mut into[found..]);
        // SAFETY: there is room for so many. A queue that is broken says so in an event.
        let count = unsafe { poll(self.cq.get(), rest.len() as _, rest.as_mut_ptr()) }.max(0);
        &into[..found + count as usize]
    }

    /// Takes the event that has made the descriptor readable.
    pub fn silence(&mut self) {
        let (library, mut cq, mut context) = (self.device.library, null_mut(), null_mut());
        // SAFETY: the channel is open, and each event is acknowledged before the queue can be destroyed.
        unsafe {
            while (library.ibv_get_cq_event)(self.channel.get(), &mut cq, &mut context) == 0 {
                (library.ibv_ack_cq_events)(cq, 1);
                self.armed = false;
            }
        }
    }

    /// Makes the next completion turn the descriptor readable. False if there is one already.
    pub fn arm(&mut self) -> bool {
        if !self.armed {
            let notify = self.device.ops.req_notify_cq.expect("every provider has it");
            // SAFETY: the queue exists.
            self.armed = unsafe { notify(self.cq.get(), 0) } == 0;
        }
        if self.found.is_none() {
            self.found = self.poll(&mut [Wc::default()]).first().copied();
        }
        self.armed && self.found.is_none()
    }
}

/// Posts `(id, buffer)` pairs as receives, in batches.
fn post_receives(
    mut buffers: impl Iterator<Item = (u64, Sge)>,
    post: impl Fn(*mut RecvWr, *mut *mut RecvWr) -> std::ffi::c_int,
) -> io::Result<()> {
    let mut batch = [(RecvWr::default(), Sge::default()); POST_BATCH];
    loop {
        let mut next = null_mut();
        for ((request, piece), (wr_id, buffer)) in batch.iter_mut().zip(&mut buffers) {
            *piece = buffer;
            *request = RecvWr { wr_id, next, sg_list: piece, num_sge: 1 };
            next = request;
        }
        if next.is_null() {
            return Ok(());
        }
        outcome(post(next, &mut null_mut()))?;
    }
}

pub struct SharedQueue {
    srq: Owned<Opaque>,
    device: Arc<Device>,
}

impl SharedQueue {
    pub fn new(device: &Arc<Device>, len: usize) -> Result<Self> {
        let attr = SrqAttr { max_wr: len as u32, max_sge: 1, srq_limit: 0 };
        let (library, mut wanted) = (device.library, SrqInitAttr { attr, ..Default::default() });
        // SAFETY: the queue is dropped before the device.
        let srq = unsafe {
            Owned::new((library.ibv_create_srq)(device.pd.get(), &mut wanted), library.ibv_destroy_srq)
        };
        let srq = srq.map_err(|cause| device.refusal("make a shared receive queue", 32 * len, cause))?;
        Ok(Self { srq, device: device.clone() })
    }

    /// # Safety
    /// The device writes to each buffer until it completes, or the queue is dropped.
    pub unsafe fn receive(&self, buffers: impl Iterator<Item = (u64, Sge)>) -> io::Result<()> {
        let post = self.device.ops.post_srq_recv.expect("the provider has made the queue");
        // SAFETY: the caller's promise.
        post_receives(buffers, |first, bad| unsafe { post(self.srq.get(), first, bad) })
    }
}

/// A send request with its one buffer.
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub work: SendWr,
    pub buffer: Sge,
}

// SAFETY: its pointers to other requests are set just before a post, and address handles suit any thread.
unsafe impl Send for Request {}

/// What a queue pair is made with.
pub struct Shape<'a> {
    pub kind: u32,
    pub completions: &'a Completions,
    pub shared: Option<&'a SharedQueue>,
    pub sends: usize,
    pub receives: usize,
}

/// It must be dropped before its completion queue and its shared queue.
pub struct QueuePair {
    qp: Owned<Qp>,
    device: Arc<Device>,
    pub number: u32,
    pub max_inline: usize,
}

impl QueuePair {
    pub fn new(shape: Shape<'_>) -> Result<Self> {
        let (device, cq) = (&shape.completions.device, shape.completions.cq.get());
        let make = |max_inline_data| {
            let (max_send_wr, max_recv_wr) = (shape.sends as u32, shape.receives as u32);
            let cap = QpCap { max_send_wr, max_recv_wr, max_send_sge: 1, max_recv_sge: 1, max_inline_data };
            let srq = shape.shared.map_or(null_mut(), |shared| shared.srq.get());
            let mut wanted =
                QpInitAttr { send_cq: cq, recv_cq: cq, srq, cap, qp_type: shape.kind, ..Default::default() };
            // SAFETY: the queues exist, and the pair is dropped before the device.
            unsafe {
                let qp = (device.library.ibv_create_qp)(device.pd.get(), &mut wanted);
                let qp = Owned::new(qp, device.library.ibv_destroy_qp)?;
                let (number, max_inline) = ((*qp.get()).qp_num, wanted.cap.max_inline_data as usize);
                Ok(Self { qp, device: device.clone(), number, max_inline })
            }
        };
        let sizes = if shape.sends > 1 { &INLINE_SIZES[..] } else { &[0] };
        let made =
            sizes[1..].iter().fold(make(sizes[0]), |made: io::Result<_>, &less| made.or_else(|_| make(less)));
        made.map_err(|cause| {
            device.refusal("make a queue pair", 256 * shape.sends + 32 * shape.receives, cause)
        })
    }

    pub fn is_inherited(&self) -> bool {
        self.qp.is_inherited()
    }

    /// `fields` says which of `attributes` count, apart from the state.
    pub fn move_to(&self, qp_state: u32, fields: u32, attributes: QpAttr) -> io::Result<()> {
        let mut attributes = QpAttr { qp_state, ..attributes };
        // SAFETY: the pair exists.
        outcome(unsafe {
            (self.device.library.ibv_modify_qp)(self.qp.get(), &mut attributes, fields | IBV_QP_STATE)
        })
    }

    /// The number of the packet that it would have taken next, if it has broken.
    pub fn broken_at(&self) -> Option<u32> {
        let (mut attributes, fields) = (QpAttr::default(), IBV_QP_STATE | IBV_QP_RQ_PSN);
        // SAFETY: the pair exists.
        let code = unsafe {
            (self.device.library.ibv_query_qp)(
                self.qp.get(),
                &mut attributes,
                fields,
                &mut Default::default(),
            )
        };
        (code == 0 && attributes.qp_state == IBV_QPS_ERR).then_some(attributes.rq_psn)
    }

    pub fn query_ece(&self) -> io::Result<Ece> {
        let mut ece = Ece::default();
        // SAFETY: the pair exists.
        outcome(unsafe { (self.device.library.ibv_query_ece)(self.qp.get(), &mut ece) }).map(|()| ece)
    }

    pub fn set_ece(&self, mut ece: Ece) -> io::Result<()> {
        // SAFETY: the pair exists.
        outcome(unsafe { (self.device.library.ibv_set_ece)(self.qp.get(), &mut ece) })
    }

    /// Posts the requests with one ring of the doorbell.
    ///
    /// # Safety
    /// The device uses each buffer and address handle until its request completes, or the pair is dropped.
    #[inline]
    pub unsafe fn send<'a>(
        &self,
        requests: impl DoubleEndedIterator<Item = &'a mut Request>,
    ) -> io::Result<()> {
        let mut next = null_mut();
        for Request { work, buffer } in requests.rev() {
            (work.next, work.num_sge) = (next, (buffer.length > 0).into());
            work.sg_list = buffer;
            next = work;
        }
        let post = self.device.ops.post_send.expect("every provider has it");
        // SAFETY: the caller's promise, and the requests are borrowed until the call returns.
        if next.is_null() { Ok(()) } else { outcome(unsafe { post(self.qp.get(), next, &mut null_mut()) }) }
    }

    /// # Safety
    /// The device writes to each buffer until it completes, or the pair is dropped.
    pub unsafe fn receive(&self, buffers: impl Iterator<Item = (u64, Sge)>) -> io::Result<()> {
        let post = self.device.ops.post_recv.expect("every provider has it");
        // SAFETY: the caller's promise.
        post_receives(buffers, |first, bad| unsafe { post(self.qp.get(), first, bad) })
    }
}

/// The way to a port, for datagrams.
pub struct AddressHandle {
    pub ah: Owned<Opaque>,
    _device: Arc<Device>,
}

impl AddressHandle {
    pub fn new(device: &Arc<Device>, mut path: AhAttr) -> io::Result<Self> {
        let library = device.library;
        // SAFETY: the handle is dropped before the device.
        let ah = unsafe {
            Owned::new((library.ibv_create_ah)(device.pd.get(), &mut path), library.ibv_destroy_ah)
        }?;
        Ok(Self { ah, _device: device.clone() })
    }
}
