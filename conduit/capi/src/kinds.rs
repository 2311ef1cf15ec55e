//! Memory kinds: what a `gex_MK_t` points to.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use conduit::{Error, Job, Memory, MemoryKind, Result};

use crate::client::Client;
use crate::failure::{check_no_flags, invalid, or_code, or_fail};
use crate::objects::{Ep, Flags, Object, Out, give};

// Of `gex_MK_Class_t`.
const CLASS_CUDA_UVA: c_int = 1;
const CLASS_HIP: c_int = 2;

/// Null until the client has made a kind. Before that it is taken to have no GPU, and pays for no question.
static JOB_WITH_GPUS: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());

/// Refuses a GPU's memory as a buffer that the CPU is about to copy.
#[inline(always)]
pub fn check_on_host(name: &str, start: *const u8, len: usize) -> Result<()> {
    // SAFETY: it is null, or from a static reference.
    unsafe { JOB_WITH_GPUS.load(Acquire).as_ref() }.map_or(Ok(()), |job| ask_driver(job, name, start, len))
}

/// The same for a put or a get, which an endpoint with a GPU's segment can make with any buffer.
#[inline(always)]
pub fn check_reachable(ep: &Ep, start: *const u8, len: usize) -> Result<()> {
    if JOB_WITH_GPUS.load(Acquire).is_null() || ep.is_on_gpu() {
        Ok(())
    } else {
        check_on_host("local buffer", start, len)
    }
}

#[cold]
fn ask_driver(job: &Job, name: &str, start: *const u8, len: usize) -> Result<()> {
    match if len == 0 { MemoryKind::Host } else { job.kind_of(start, len)? } {
        MemoryKind::Host | MemoryKind::CudaManaged => Ok(()),
        kind => Err(invalid(format!(
            "the {name} at {start:p} is in {kind} memory; only a put or a get can use that, through a gex_TM_Pair whose \
             local endpoint has a GPU's segment"
        ))),
    }
}

/// A `gex_MK_Create_args_t`, as far as the classes here go.
#[repr(C)]
pub struct Arguments {
    flags: u64,
    class: c_int,
    /// The union also has members with pointers.
    _alignment: [usize; 0],
    device: c_int,
}

#[repr(C)]
pub struct Kind {
    object: Object,
    class: c_int,
    memory: MemoryKind,
    device: u32,
}

/// A `gex_MK_t`: null, `GEX_MK_HOST`, or an `Arc` that the kind's segments share.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct KindHandle(*const Kind);

impl KindHandle {
    /// `None` for the host's.
    ///
    /// # Safety
    /// The kind must not have been destroyed.
    pub unsafe fn share(self) -> Result<Option<Arc<Kind>>> {
        match self.0.addr() {
            0 => Err(invalid("the kind is GEX_MK_INVALID")),
            1 => Ok(None),
            // SAFETY: any other came from `Arc::into_raw`, and the caller's promise covers the rest.
            _ => unsafe {
                Arc::increment_strong_count(self.0);
                Ok(Some(Arc::from_raw(self.0)))
            },
        }
    }
}

impl Kind {
    pub fn allocate(&self, job: &Job, size: usize) -> Result<Memory> {
        job.allocate_on(self.memory, self.device, size)
    }

    /// Checks that the client's own memory is of the kind that it has named.
    pub fn check(kind: Option<&Self>, memory: &Memory) -> Result<()> {
        let class_of = |kind| if kind == MemoryKind::CudaManaged { MemoryKind::Cuda } else { kind };
        let (found, device) = (memory.kind(), memory.device());
        let named = kind.map_or((MemoryKind::Host, None), |kind| (kind.memory, Some(kind.device)));
        // Managed memory belongs to every device.
        if class_of(found) == named.0 && (device == named.1 || found == MemoryKind::CudaManaged) {
            return Ok(());
        }
        let describe = |kind, device: Option<u32>| {
            format!("{kind} memory{}", device.map_or(String::new(), |number| format!(" of device {number}")))
        };
        let (start, found, named) = (memory.as_ptr(), describe(found, device), describe(named.0, named.1));
        Err(invalid(format!("{start:p} is in {found}, but the kind is for {named}")))
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn gex_MK_Create(
    kind: Out<KindHandle>,
    client: Option<&Client>,
    arguments: Option<&Arguments>,
    flags: Flags,
) -> c_int {
    or_code("gex_MK_Create", || {
        check_no_flags(flags)?;
        let job = client.ok_or_else(|| invalid("the client is GEX_CLIENT_INVALID"))?.job;
        let &Arguments { flags, class, device, .. } =
            arguments.ok_or_else(|| invalid("the arguments are null"))?;
        let memory = match (class, flags) {
            (CLASS_CUDA_UVA, 0) => MemoryKind::Cuda,
            (CLASS_HIP, 0) => MemoryKind::Rocm,
            (_, 0) => {
                return Err(invalid(format!(
                    "the class is {class}; use GEX_MK_CLASS_CUDA_UVA or GEX_MK_CLASS_HIP"
                )));
            }
            _ => return Err(invalid(format!("gex_flags is {flags:#x}, and must be 0"))),
        };
        let device = u32::try_from(device).map_err(|_| invalid(format!("there is no device {device}")))?;
        // The specification has this code for a class that is not supported, as it is not without a driver.
        job.prepare_device(memory, device).map_err(|error| match error {
            Error::Setup(cause) => invalid(cause),
            other => other,
        })?;
        JOB_WITH_GPUS.store(std::ptr::from_ref(job).cast_mut(), Release);
        give(
            kind,
            KindHandle(Arc::into_raw(Arc::new(Kind { object: Object::new(0), class, memory, device }))),
        );
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_MK_Destroy(kind: KindHandle, flags: Flags) {
    or_fail("gex_MK_Destroy", || {
        check_no_flags(flags)?;
        // SAFETY: the crate's contract.
        let shared = unsafe { kind.share() }?.ok_or_else(|| invalid("GEX_MK_HOST cannot be destroyed"))?;
        // SAFETY: the handle's own count, which the client gives up.
        unsafe { Arc::decrement_strong_count(kind.0) };
        match Arc::strong_count(&shared) - 1 {
            0 => Ok(()),
            left => Err(invalid(format!("segments of this kind remain ({left}); destroy them first"))),
        }
    });
}
