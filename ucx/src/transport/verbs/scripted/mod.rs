//! A libibverbs whose adapters follow a script, for what Soft-RoCE lacks: InfiniBand addresses, ECE, coherent
//! atomics and small limits. Requests are carried out as they are posted. Breaking a limit aborts the tests.

// Every function here is called as the library's header says, with the objects that it has made itself.
#![allow(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

mod traffic;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ffi::{c_char, c_int, c_void};
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard};

use super::abi::*;
use super::library::Verbs;
use crate::config::Config;
use crate::error::Result;
use crate::gpu::{Driver, Gpu, Vendor};
use crate::sys::poller::Bell;
use crate::transport::Transport;
use traffic::{Pair, Queue};

/// Each is far below Soft-RoCE's.
const MAX_REQUESTS: u32 = 24;
const MAX_INLINE: u32 = 64;
const MAX_MESSAGE: u32 = 1 << 18;
const MAX_READS: u8 = 4;

/// What one adapter is like.
#[derive(Clone, Copy)]
pub struct Script {
    /// What a new queue pair reports.
    pub ece: Option<u32>,
    /// In the move to RTR, as NVIDIA's do.
    pub refuses_ece: bool,
    /// It then takes no send or write of more than one packet.
    pub is_soft_roce: bool,
    pub atomic_cap: u32,
    pub mtu: u32,
    pub is_up: bool,
    /// The two ways to register a GPU's memory.
    pub takes_dmabuf: bool,
    pub has_peer_memory: bool,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            ece: None,
            refuses_ece: false,
            is_soft_roce: false,
            atomic_cap: IBV_ATOMIC_GLOB,
            mtu: IBV_MTU_4096,
            is_up: true,
            takes_dmabuf: false,
            has_peer_memory: false,
        }
    }
}

/// A receiver that breaks without telling its sender.
pub struct Break {
    /// The first that posts.
    sender: Option<u32>,
    left: usize,
    unanswered: usize,
}

impl Break {
    /// So many more requests are carried out, of which the last `unanswered` never complete.
    pub fn after(left: usize, unanswered: usize) -> Self {
        Self { sender: None, left, unanswered }
    }
}

#[derive(Default)]
pub struct State {
    pub next_break: Option<Break>,
    /// The share of datagrams that are lost.
    pub loss: f64,
    /// For each move of a reliable pair to RTR, the ECE options that it had by then.
    pub connected_with: Vec<Option<u32>>,
    /// Reliable pairs neither carry requests out nor give up.
    pub is_mute: bool,
    /// For each opcode, how many requests reliable pairs have carried out.
    pub opcodes: [usize; 7],
    pub signalled: usize,
    /// How often a frame has found no receive buffer.
    pub not_ready: usize,
    last_number: u32,
    pairs: HashMap<u32, Pair>,
    /// These two by their addresses.
    queues: HashMap<usize, Queue>,
    receives: HashMap<usize, VecDeque<(u64, Sge)>>,
    /// By key, with their access.
    regions: HashMap<u32, (std::ops::Range<u64>, u32)>,
    adapters: Vec<std::sync::Weak<Adapter>>,
}

impl State {
    fn number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn objects(&self) -> usize {
        self.pairs.len() + self.queues.len() + self.receives.len() + self.regions.len()
    }
}

/// A subnet.
#[derive(Clone, Default)]
pub struct Fabric(Arc<Mutex<State>>);

thread_local!(static PLUGGED: RefCell<Vec<*mut Device>> = const { RefCell::new(Vec::new()) });

impl Fabric {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// The transports of a host with these adapters, which are called `hca0` and so on.
    pub fn host(
        &self,
        scripts: &[Script],
        config: &Config,
    ) -> Result<Result<Vec<Box<dyn Transport>>, String>> {
        let plug = |(index, &script)| {
            let (lid, mut device) = (self.state().number() as u16, Device::default());
            let adapter = Arc::new(Adapter {
                fabric: self.clone(),
                script,
                lid,
                bell: Bell::new().unwrap(),
                event: None.into(),
            });
            self.state().adapters.push(Arc::downgrade(&adapter));
            device.name[..4].copy_from_slice(format!("hca{index}").as_bytes());
            make(device, &adapter)
        };
        PLUGGED.set(scripts.iter().enumerate().map(plug).collect());
        let found = super::discover_with(&LIBRARY, config);
        PLUGGED.take().into_iter().for_each(|device| _ = unsafe { destroy(device) });
        found
    }

    /// Every adapter reports this of its port.
    pub fn raise(&self, event_type: u32) {
        for adapter in self.state().adapters.iter().filter_map(std::sync::Weak::upgrade) {
            *adapter.event.lock().unwrap() = Some(AsyncEvent { element: 1, event_type });
            adapter.bell.ring();
        }
    }
}

struct Adapter {
    fabric: Fabric,
    script: Script,
    lid: u16,
    bell: Bell,
    event: Mutex<Option<AsyncEvent>>,
}

#[repr(C)]
struct Object<T> {
    adapter: Arc<Adapter>,
    bell: Option<Arc<Bell>>,
    head: T,
}

fn make<T>(head: T, adapter: &Arc<Adapter>) -> *mut T {
    let object = Box::into_raw(Box::new(Object { adapter: adapter.clone(), bell: None, head }));
    unsafe { &raw mut (*object).head }
}

fn object<T>(head: *mut T) -> *mut Object<T> {
    head.wrapping_byte_sub(std::mem::offset_of!(Object<T>, head)).cast()
}

unsafe fn adapter<'a, T>(head: *mut T) -> &'a Arc<Adapter> {
    &(*object(head)).adapter
}

unsafe fn state<'a, T>(head: *mut T) -> MutexGuard<'a, State> {
    adapter(head).fabric.state()
}

unsafe extern "C" fn destroy<T>(head: *mut T) -> c_int {
    drop(Box::from_raw(object(head)));
    0
}

unsafe fn refuse<T>(code: c_int) -> *mut T {
    *libc::__errno_location() = code;
    null_mut()
}

fn gpu_of(address: *const u8) -> Option<&'static Gpu> {
    let driver = Driver::if_loaded(Vendor::Cuda).unwrap()?;
    Some(driver.gpu(driver.find(address)?.ordinal).unwrap())
}

unsafe fn register(pd: *mut Opaque, start: u64, len: usize, access: u32) -> *mut Mr {
    let mut state = state(pd);
    let key = state.number();
    state.regions.insert(key, (start..start + len as u64, access));
    make(Mr { lkey: key, rkey: key, ..Default::default() }, adapter(pd))
}

unsafe extern "C" fn register_dmabuf(
    pd: *mut Opaque,
    offset: u64,
    len: usize,
    start: u64,
    file: c_int,
    access: c_int,
) -> *mut Mr {
    assert!(
        offset % 4096 == start % 4096 && offset + len as u64 <= libc::lseek(file, 0, libc::SEEK_END) as u64
    );
    if adapter(pd).script.takes_dmabuf {
        register(pd, start, len, access as u32)
    } else {
        refuse(libc::EOPNOTSUPP)
    }
}

/// Defines the table, with each function as a closure would be written.
macro_rules! library {
    ($($name:ident($($argument:tt: $kind:ty),*) $(-> $result:ty)? $body:block)+) => {
        static LIBRARY: Verbs = Verbs {
            $($name: { unsafe extern "C" fn function($($argument: $kind),*) $(-> $result)? $body function },)+
            ibv_reg_dmabuf_mr: Some(register_dmabuf),
            ibv_close_device: destroy,
            ibv_dealloc_pd: destroy,
            ibv_destroy_comp_channel: destroy,
            ibv_is_fork_initialized: Some({ extern "C" fn function() -> c_int { IBV_FORK_UNNEEDED } function }),
        };
    };
}

library! {
    ibv_get_device_list(count: *mut c_int) -> *mut *mut Device {
        PLUGGED.with_borrow_mut(|devices| {
            *count = devices.len() as c_int;
            devices.as_mut_ptr()
        })
    }
    ibv_free_device_list(_: *mut *mut Device) {}
    ibv_open_device(device: *mut Device) -> *mut Context {
        let async_fd = adapter(device).bell.as_fd().as_raw_fd();
        make(Context { ops: traffic::operations(), async_fd, ..Default::default() }, adapter(device))
    }
    ibv_query_device(context: *mut Context, limits: *mut DeviceAttr) -> c_int {
        let (requests, reads) = (MAX_REQUESTS as c_int, MAX_READS.into());
        *limits = DeviceAttr {
            max_mr_size: 1 << 32, max_qp_wr: requests, max_cqe: 256, max_mr: 1 << 16, max_srq: 64, max_srq_wr: 32,
            max_qp_rd_atom: reads, max_qp_init_rd_atom: reads, atomic_cap: adapter(context).script.atomic_cap,
            vendor_id: if adapter(context).script.is_soft_roce { super::device::SOFT_ROCE } else { 0x2c9 },
            phys_port_cnt: 1, ..Default::default()
        };
        0
    }
    ibv_query_port(context: *mut Context, _: u8, port: *mut PortAttr) -> c_int {
        let Adapter { script, lid, .. } = **adapter(context);
        *port = PortAttr {
            state: if script.is_up { IBV_PORT_ACTIVE } else { 1 }, active_mtu: script.mtu, gid_tbl_len: 8, lid,
            max_msg_sz: MAX_MESSAGE, active_width: 2, active_speed: 32, link_layer: 1, ..Default::default()
        };
        0
    }
    _ibv_query_gid_table(context: *mut Context, table: *mut GidEntry, _: usize, _: u32, _: usize) -> isize {
        let gid = (0xfe80 << 112 | u128::from(adapter(context).lid)).to_be_bytes();
        *table = GidEntry { gid, port_num: 1, ..Default::default() };
        1
    }
    ibv_get_async_event(context: *mut Context, event: *mut AsyncEvent) -> c_int {
        adapter(context).bell.silence();
        adapter(context).event.lock().unwrap().take().map(|taken| *event = taken).map_or(-1, |()| 0)
    }
    ibv_ack_async_event(_: *mut AsyncEvent) {}
    ibv_event_type_str(_: u32) -> *const c_char { c"a scripted event".as_ptr() }
    ibv_wc_status_str(_: u32) -> *const c_char { c"a scripted status".as_ptr() }
    ibv_alloc_pd(context: *mut Context) -> *mut Opaque { make(0u8, adapter(context)).cast() }
    ibv_reg_mr(pd: *mut Opaque, start: *mut c_void, len: usize, access: u32) -> *mut Mr {
        if gpu_of(start.cast()).is_some() && !adapter(pd).script.has_peer_memory {
            return refuse(libc::EFAULT);
        }
        register(pd, start.expose_provenance() as u64, len, access)
    }
    ibv_dereg_mr(mr: *mut Mr) -> c_int {
        state(mr).regions.remove(&(*mr).lkey);
        destroy(mr)
    }
    ibv_create_comp_channel(context: *mut Context) -> *mut CompChannel {
        let bell = Arc::new(Bell::new().unwrap());
        let channel = make(CompChannel { fd: bell.as_fd().as_raw_fd(), ..Default::default() }, adapter(context));
        (*object(channel)).bell = Some(bell);
        channel
    }
    ibv_create_cq(context: *mut Context, len: c_int, _: *mut c_void, channel: *mut CompChannel, _: c_int) -> *mut Cq {
        assert!(len <= 256);
        let (cq, bell) = (make(Cq::default(), adapter(context)), (*object(channel)).bell.clone().unwrap());
        state(cq).queues.insert(cq.addr(), Queue { entries: VecDeque::new(), capacity: len as usize, armed: false, bell });
        cq
    }
    ibv_destroy_cq(cq: *mut Cq) -> c_int {
        assert!(state(cq).pairs.values().all(|pair| pair.cq != cq.addr()), "a pair outlives its queue");
        state(cq).queues.remove(&cq.addr());
        destroy(cq)
    }
    ibv_get_cq_event(channel: *mut CompChannel, _: *mut *mut Cq, _: *mut *mut c_void) -> c_int {
        libc::eventfd_read((*channel).fd, &mut 0)
    }
    ibv_ack_cq_events(_: *mut Cq, _: u32) {}
    ibv_create_srq(pd: *mut Opaque, wanted: *mut SrqInitAttr) -> *mut Opaque {
        assert!((*wanted).attr.max_wr <= 32);
        let srq = make(0u8, adapter(pd));
        state(pd).receives.insert(srq.addr(), VecDeque::new());
        srq.cast()
    }
    ibv_destroy_srq(srq: *mut Opaque) -> c_int {
        assert!(state(srq).pairs.values().all(|pair| pair.receives != srq.addr()), "a pair outlives its queue");
        state(srq).receives.remove(&srq.addr());
        destroy(srq)
    }
    ibv_create_qp(pd: *mut Opaque, wanted: *mut QpInitAttr) -> *mut Qp {
        let QpInitAttr { cap, srq, .. } = *wanted;
        if cap.max_inline_data > MAX_INLINE || cap.max_send_wr.max(cap.max_recv_wr) > MAX_REQUESTS {
            return refuse(libc::EINVAL);
        }
        let mut state = state(pd);
        let qp = make(Qp { qp_num: state.number(), ..Default::default() }, adapter(pd));
        let receives = if srq.is_null() { qp.addr() } else { srq.addr() };
        state.receives.entry(receives).or_default();
        state.pairs.insert((*qp).qp_num, Pair::new(&*wanted, receives, adapter(pd).lid));
        qp
    }
    ibv_modify_qp(qp: *mut Qp, attributes: *mut QpAttr, fields: u32) -> c_int {
        assert!((*attributes).max_rd_atomic.max((*attributes).max_dest_rd_atomic) <= MAX_READS);
        assert!((*attributes).path_mtu <= adapter(qp).script.mtu);
        let has_ece = state(qp).pairs[&(*qp).qp_num].ece.is_some();
        if has_ece && adapter(qp).script.refuses_ece && (*attributes).qp_state == IBV_QPS_RTR {
            return libc::EINVAL;
        }
        state(qp).modify((*qp).qp_num, *attributes, fields);
        0
    }
    ibv_query_qp(qp: *mut Qp, attributes: *mut QpAttr, _: u32, _: *mut QpInitAttr) -> c_int {
        *attributes = state(qp).query((*qp).qp_num);
        0
    }
    ibv_destroy_qp(qp: *mut Qp) -> c_int {
        state(qp).remove_pair((*qp).qp_num, qp.addr());
        destroy(qp)
    }
    ibv_query_ece(qp: *mut Qp, ece: *mut Ece) -> c_int {
        let Some(supported) = adapter(qp).script.ece else { return libc::EOPNOTSUPP };
        *ece = Ece { vendor_id: 0x15b3, options: state(qp).pairs[&(*qp).qp_num].ece.unwrap_or(supported), comp_mask: 0 };
        0
    }
    ibv_set_ece(qp: *mut Qp, ece: *mut Ece) -> c_int {
        state(qp).pairs.get_mut(&(*qp).qp_num).unwrap().ece = Some((*ece).options).filter(|&options| options != 0);
        0
    }
    ibv_create_ah(pd: *mut Opaque, path: *mut AhAttr) -> *mut Opaque { make(*path, adapter(pd)).cast() }
    ibv_destroy_ah(ah: *mut Opaque) -> c_int { destroy(ah.cast::<AhAttr>()) }
}
