//! libibverbs, loaded when a host has a device, so that one build starts anywhere.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use super::abi::*;

/// Declares a table of functions, whose names in the library are the fields' names.
macro_rules! functions {
    ($(#[$doc:meta])* $table:ident in $file:literal {
        $($name:ident($($argument:ty),*) $(-> $result:ty)?;)+
    } $(optional { $($newer:ident($($newer_argument:ty),*) -> $newer_result:ty;)+ })?) => {
        $(#[$doc])*
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
            $($(pub $newer: Option<unsafe extern "C" fn($($newer_argument),*) -> $newer_result>,)+)?
        }

        impl $table {
            /// The error says why the library cannot be used.
            pub fn system() -> Result<&'static Self, String> {
                static LOADED: OnceLock<Result<$table, String>> = OnceLock::new();
                let load = || {
                    let library = $crate::sys::library::Library::load($file).map_err(|cause| format!("{cause}; install rdma-core"))?;
                    let lacks = |name| format!("{:?} has no {name}; install rdma-core 32 or later", $file);
                    // SAFETY: the signatures are those of the library's header.
                    unsafe {
                        Ok(Self {
                            $($name: library.function(stringify!($name))
                                .ok_or_else(|| lacks(stringify!($name)))?,)+
                            $($($newer: library.function(stringify!($newer)),)+)?
                        })
                    }
                };
                LOADED.get_or_init(load).as_ref().map_err(String::clone)
            }
        }
    };
}
pub(super) use functions;

functions! {
    /// The calls that are inline in the header go through [`ContextOps`] instead.
    Verbs in c"libibverbs.so.1" {
        ibv_get_device_list(*mut c_int) -> *mut *mut Device;
        ibv_free_device_list(*mut *mut Device);
        ibv_open_device(*mut Device) -> *mut Context;
        ibv_close_device(*mut Context) -> c_int;
        ibv_query_device(*mut Context, *mut DeviceAttr) -> c_int;
        ibv_query_port(*mut Context, u8, *mut PortAttr) -> c_int;
        _ibv_query_gid_table(*mut Context, *mut GidEntry, usize, u32, usize) -> isize;
        ibv_get_async_event(*mut Context, *mut AsyncEvent) -> c_int;
        ibv_ack_async_event(*mut AsyncEvent);
        ibv_event_type_str(u32) -> *const c_char;
        ibv_wc_status_str(u32) -> *const c_char;
        ibv_alloc_pd(*mut Context) -> *mut Opaque;
        ibv_dealloc_pd(*mut Opaque) -> c_int;
        ibv_reg_mr(*mut Opaque, *mut c_void, usize, u32) -> *mut Mr;
        ibv_dereg_mr(*mut Mr) -> c_int;
        ibv_create_comp_channel(*mut Context) -> *mut CompChannel;
        ibv_destroy_comp_channel(*mut CompChannel) -> c_int;
        ibv_create_cq(*mut Context, c_int, *mut c_void, *mut CompChannel, c_int) -> *mut Cq;
        ibv_destroy_cq(*mut Cq) -> c_int;
        ibv_get_cq_event(*mut CompChannel, *mut *mut Cq, *mut *mut c_void) -> c_int;
        ibv_ack_cq_events(*mut Cq, u32);
        ibv_create_srq(*mut Opaque, *mut SrqInitAttr) -> *mut Opaque;
        ibv_destroy_srq(*mut Opaque) -> c_int;
        ibv_create_qp(*mut Opaque, *mut QpInitAttr) -> *mut Qp;
        ibv_modify_qp(*mut Qp, *mut QpAttr, u32) -> c_int;
        ibv_query_qp(*mut Qp, *mut QpAttr, u32, *mut QpInitAttr) -> c_int;
        ibv_destroy_qp(*mut Qp) -> c_int;
        ibv_query_ece(*mut Qp, *mut Ece) -> c_int;
        ibv_set_ece(*mut Qp, *mut Ece) -> c_int;
        ibv_create_ah(*mut Opaque, *mut AhAttr) -> *mut Opaque;
        ibv_destroy_ah(*mut Opaque) -> c_int;
    } optional {
        ibv_is_fork_initialized() -> c_int;
        ibv_reg_dmabuf_mr(*mut Opaque, u64, usize, u64, c_int, c_int) -> *mut Mr;
    }
}

/// # Safety
/// `string` must be null or end in a zero.
pub unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        "unknown".into()
    } else {
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr(string) }.to_string_lossy().into()
    }
}
