//! The types and constants of libibverbs and librdmacm, as far as they are used.
//!
//! Each comes with its name in C, so that a test can compare it with the system's headers.

// Some are only there to be compared, or for the scripted devices.
#![allow(dead_code)]

use std::ffi::{c_int, c_void};

/// A struct is declared `whole`, or only its `start` if the library allocates it or it grows. Fields that begin with
/// an underscore stand for parts that are not used.
macro_rules! structs {
    ($($name:ident = $c:literal $extent:tt { $($field:ident: $kind:ty),* $(,)? })+) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $name { $(pub $field: $kind),* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: the fields are numbers, raw pointers and optional functions.
                    unsafe { std::mem::zeroed() }
                }
            }
        )+

        /// Expressions in C, with the values that the structs here give them.
        #[cfg(test)]
        pub fn layouts() -> Vec<(String, usize)> {
            let mut facts = Vec::new();
            $(
                if stringify!($extent) == "whole" {
                    facts.push((format!("sizeof({})", $c), size_of::<$name>()));
                }
                $(if !stringify!($field).starts_with('_') {
                    let field = stringify!($field);
                    facts.push((format!("offsetof({}, {field})", $c), std::mem::offset_of!($name, $field)));
                    facts.push((format!("sizeof((({} *)0)->{field})", $c), size_of::<$kind>()));
                })*
            )+
            facts
        }
    };
}

macro_rules! constants {
    ($($kind:ty { $($name:ident = $value:expr),+ $(,)? })+) => {
        $($(pub const $name: $kind = $value;)+)+

        #[cfg(test)]
        pub const CONSTANTS: &[(&str, usize)] = &[$($((stringify!($name), $name as usize),)+)+];
    };
}

/// What is only ever pointed to.
pub type Opaque = c_void;
pub type Gid = [u8; 16];

/// `wr` of a [`SendWr`].
#[derive(Clone, Copy)]
#[repr(C)]
pub union SendTarget {
    pub rdma: RdmaTarget,
    pub atomic: AtomicTarget,
    pub ud: UdTarget,
}

type PollCq = unsafe extern "C" fn(*mut Cq, c_int, *mut Wc) -> c_int;
type Notify = unsafe extern "C" fn(*mut Cq, c_int) -> c_int;
type Post<Queue, Request> = unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> c_int;

structs! {
    Device = "struct ibv_device" start { _ops: [usize; 2], node_type: c_int, transport_type: c_int, name: [u8; 64] }
    ContextOps = "struct ibv_context_ops" whole {
        _memory: [usize; 11], poll_cq: Option<PollCq>, req_notify_cq: Option<Notify>, _queues: [usize; 7],
        post_srq_recv: Option<Post<Opaque, RecvWr>>, _pairs: [usize; 4], post_send: Option<Post<Qp, SendWr>>,
        post_recv: Option<Post<Qp, RecvWr>>, _rest: [usize; 5],
    }
    Context = "struct ibv_context" start { device: *mut Device, ops: ContextOps, cmd_fd: c_int, async_fd: c_int }
    DeviceAttr = "struct ibv_device_attr" whole {
        fw_ver: [u8; 64], _guids: [u64; 2], max_mr_size: u64, page_size_cap: u64, vendor_id: u32,
        _model: [u32; 2], max_qp: c_int, max_qp_wr: c_int, _gather: [c_int; 4], max_cqe: c_int, max_mr: c_int,
        max_pd: c_int, max_qp_rd_atom: c_int, _reads: [c_int; 2], max_qp_init_rd_atom: c_int,
        max_ee_init_rd_atom: c_int, atomic_cap: u32, _others: [c_int; 11], max_srq: c_int, max_srq_wr: c_int,
        max_srq_sge: c_int, max_pkeys: u16, local_ca_ack_delay: u8, phys_port_cnt: u8,
    }
    PortAttr = "struct ibv_port_attr" start {
        state: u32, max_mtu: u32, active_mtu: u32, gid_tbl_len: c_int, port_cap_flags: u32, max_msg_sz: u32,
        _counters: [u32; 2], pkey_tbl_len: u16, lid: u16, sm_lid: u16, _subnet: [u8; 5], active_width: u8,
        active_speed: u8, phys_state: u8, link_layer: u8, flags: u8, _later_fields: [u32; 4],
    }
    GidEntry = "struct ibv_gid_entry" whole {
        gid: Gid, gid_index: u32, port_num: u32, gid_type: u32, ndev_ifindex: u32, _aligned: [u64; 0],
    }
    AsyncEvent = "struct ibv_async_event" whole { element: usize, event_type: u32 }
    Mr = "struct ibv_mr" whole {
        context: *mut Context, pd: *mut Opaque, addr: *mut c_void, length: usize, handle: u32, lkey: u32, rkey: u32,
    }
    CompChannel = "struct ibv_comp_channel" whole { context: *mut Context, fd: c_int, refcnt: c_int }
    Cq = "struct ibv_cq" start { context: *mut Context }
    Wc = "struct ibv_wc" whole {
        wr_id: u64, status: u32, opcode: u32, vendor_err: u32, byte_len: u32, imm_data: u32, qp_num: u32,
        src_qp: u32, wc_flags: u32, _source: [u16; 3],
    }
    SrqInitAttr = "struct ibv_srq_init_attr" whole { srq_context: *mut c_void, attr: SrqAttr }
    SrqAttr = "struct ibv_srq_attr" whole { max_wr: u32, max_sge: u32, srq_limit: u32 }
    Qp = "struct ibv_qp" start { context: *mut Context, _parts: [usize; 5], handle: u32, qp_num: u32 }
    QpCap = "struct ibv_qp_cap" whole {
        max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32, max_inline_data: u32,
    }
    QpInitAttr = "struct ibv_qp_init_attr" whole {
        qp_context: *mut c_void, send_cq: *mut Cq, recv_cq: *mut Cq, srq: *mut Opaque, cap: QpCap, qp_type: u32,
        sq_sig_all: c_int,
    }
    GlobalRoute = "struct ibv_global_route" whole {
        dgid: Gid, flow_label: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8, _aligned: [u64; 0],
    }
    AhAttr = "struct ibv_ah_attr" whole {
        grh: GlobalRoute, dlid: u16, sl: u8, src_path_bits: u8, static_rate: u8, is_global: u8, port_num: u8,
    }
    QpAttr = "struct ibv_qp_attr" whole {
        qp_state: u32, cur_qp_state: u32, path_mtu: u32, path_mig_state: u32, qkey: u32, rq_psn: u32, sq_psn: u32,
        dest_qp_num: u32, qp_access_flags: u32, cap: QpCap, ah_attr: AhAttr, alt_ah_attr: AhAttr,
        pkey_index: u16, alt_pkey_index: u16, _draining: [u8; 2], max_rd_atomic: u8, max_dest_rd_atomic: u8,
        min_rnr_timer: u8, port_num: u8, timeout: u8, retry_cnt: u8, rnr_retry: u8, _alternate: [u8; 2],
        rate_limit: u32,
    }
    Ece = "struct ibv_ece" whole { vendor_id: u32, options: u32, comp_mask: u32 }
    Sge = "struct ibv_sge" whole { addr: u64, length: u32, lkey: u32 }
    RecvWr = "struct ibv_recv_wr" whole { wr_id: u64, next: *mut RecvWr, sg_list: *mut Sge, num_sge: c_int }
    SendWr = "struct ibv_send_wr" whole {
        wr_id: u64, next: *mut SendWr, sg_list: *mut Sge, num_sge: c_int, opcode: u32, send_flags: u32,
        imm_data: u32, wr: SendTarget, qp_type: u32, _window: [usize; 2], _binding: MwBindInfo,
    }
    MwBindInfo = "struct ibv_mw_bind_info" whole { mr: *mut Mr, addr: u64, length: u64, mw_access_flags: u32 }
    RdmaTarget = "__typeof__(((struct ibv_send_wr *)0)->wr.rdma)" whole { remote_addr: u64, rkey: u32 }
    AtomicTarget = "__typeof__(((struct ibv_send_wr *)0)->wr.atomic)" whole {
        remote_addr: u64, compare_add: u64, swap: u64, rkey: u32,
    }
    UdTarget = "__typeof__(((struct ibv_send_wr *)0)->wr.ud)" whole { ah: *mut Opaque, remote_qpn: u32, remote_qkey: u32 }

    EventChannel = "struct rdma_event_channel" whole { fd: c_int }
    CmAddresses = "struct rdma_addr" start {
        src_storage: libc::sockaddr_storage, dst_storage: libc::sockaddr_storage, _fabric: [u64; 5],
    }
    CmRoute = "struct rdma_route" whole { addr: CmAddresses, path_rec: *mut Opaque, num_paths: c_int }
    CmId = "struct rdma_cm_id" start {
        verbs: *mut Context, channel: *mut EventChannel, context: *mut c_void, qp: *mut Qp, route: CmRoute,
        ps: u32, port_num: u8,
    }
    ConnParam = "struct rdma_conn_param" whole {
        private_data: *const c_void, private_data_len: u8, responder_resources: u8, initiator_depth: u8,
        flow_control: u8, retry_count: u8, rnr_retry_count: u8, srq: u8, qp_num: u32,
    }
    CmEvent = "struct rdma_cm_event" start {
        id: *mut CmId, listen_id: *mut CmId, event: u32, status: c_int, param: CmEventParam,
    }
    CmEventParam = "__typeof__(((struct rdma_cm_event *)0)->param)" whole {
        conn: ConnParam, _datagram: [u8; 32 + size_of::<usize>() - 8],
    }
}

constants! {
    c_int { IBV_TRANSPORT_IB = 0, IBV_FORK_UNNEEDED = 2 }
    u8 { IBV_LINK_LAYER_ETHERNET = 2, IBV_QPF_GRH_REQUIRED = 1 }
    u32 {
        IBV_PORT_ACTIVE = 4, IBV_MTU_256 = 1, IBV_MTU_4096 = 5, IBV_ATOMIC_HCA = 1, IBV_ATOMIC_GLOB = 2,
        IBV_GID_TYPE_IB = 0, IBV_GID_TYPE_ROCE_V1 = 1, IBV_GID_TYPE_ROCE_V2 = 2,
        IBV_ACCESS_LOCAL_WRITE = 1, IBV_ACCESS_REMOTE_WRITE = 2, IBV_ACCESS_REMOTE_READ = 4,
        IBV_ACCESS_REMOTE_ATOMIC = 8,
        IBV_QPT_RC = 2, IBV_QPT_UD = 4, IBV_QPS_INIT = 1, IBV_QPS_RTR = 2, IBV_QPS_RTS = 3, IBV_QPS_ERR = 6,
        IBV_QP_STATE = 1, IBV_QP_ACCESS_FLAGS = 1 << 3, IBV_QP_PKEY_INDEX = 1 << 4, IBV_QP_PORT = 1 << 5,
        IBV_QP_QKEY = 1 << 6, IBV_QP_AV = 1 << 7, IBV_QP_PATH_MTU = 1 << 8, IBV_QP_TIMEOUT = 1 << 9,
        IBV_QP_RETRY_CNT = 1 << 10, IBV_QP_RNR_RETRY = 1 << 11, IBV_QP_RQ_PSN = 1 << 12,
        IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13, IBV_QP_MIN_RNR_TIMER = 1 << 15, IBV_QP_SQ_PSN = 1 << 16,
        IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17, IBV_QP_DEST_QPN = 1 << 20,
        IBV_WR_RDMA_WRITE = 0, IBV_WR_SEND = 2, IBV_WR_SEND_WITH_IMM = 3, IBV_WR_RDMA_READ = 4,
        IBV_WR_ATOMIC_CMP_AND_SWP = 5, IBV_WR_ATOMIC_FETCH_AND_ADD = 6,
        IBV_SEND_SIGNALED = 2, IBV_SEND_INLINE = 8,
        IBV_WC_SUCCESS = 0, IBV_WC_LOC_PROT_ERR = 4, IBV_WC_WR_FLUSH_ERR = 5, IBV_WC_REM_ACCESS_ERR = 10,
        IBV_WC_RETRY_EXC_ERR = 12, IBV_WC_WITH_IMM = 2,
        IBV_EVENT_CQ_ERR = 0, IBV_EVENT_DEVICE_FATAL = 8, IBV_EVENT_PORT_ACTIVE = 9, IBV_EVENT_PORT_ERR = 10,
        IBV_EVENT_LID_CHANGE = 11, IBV_EVENT_SRQ_ERR = 14, IBV_EVENT_GID_CHANGE = 18,
        RDMA_PS_TCP = 0x106, RDMA_CM_EVENT_ADDR_RESOLVED = 0, RDMA_CM_EVENT_ROUTE_RESOLVED = 2,
        RDMA_CM_EVENT_CONNECT_REQUEST = 4, RDMA_CM_EVENT_CONNECT_RESPONSE = 5, RDMA_CM_EVENT_REJECTED = 8,
        RDMA_CM_EVENT_ESTABLISHED = 9, RDMA_CM_EVENT_DISCONNECTED = 10, RDMA_CM_EVENT_ADDR_CHANGE = 14,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Output, Stdio};

    fn compile(assertions: &str) -> Output {
        let mut compiler = Command::new("cc");
        compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut compiler = compiler.spawn().unwrap();
        let source = format!("#include <stddef.h>\n#include <rdma/rdma_cma.h>\n{assertions}");
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        compiler.wait_with_output().unwrap()
    }

    #[test]
    fn layouts_and_constants_are_those_of_the_headers() {
        if !compile("").status.success() {
            return crate::conformance::skip("it needs the headers of libibverbs and librdmacm");
        }
        let constants = super::CONSTANTS.iter().map(|&(name, value)| (name.to_owned(), value));
        let facts = super::layouts().into_iter().chain(constants);
        let assertions = facts
            .map(|(what, value)| format!("_Static_assert({what} == {value}, \"{what} is not {value}\");\n"));
        let output = compile(&String::from_iter(assertions));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(!compile("_Static_assert(IBV_QPT_RC == 3, \"\");").status.success());
    }
}
