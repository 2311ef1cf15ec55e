//! An open adapter: its limits, its protection domain and its asynchronous events.

use std::ffi::{CStr, c_int};
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytesize::ByteSize;
use rustix::process::{Resource, getrlimit};

use super::abi::{self, *};
use super::library::{Verbs, text};
use crate::error::{Attempting, Error, Result, describe};
use crate::logging::emit;
use crate::sys::fork::Birthplace;

/// The vendor that the kernel's software adapter reports.
pub const SOFT_ROCE: u32 = 0xff_ffff;

/// An object of the library, which a forked child leaves to its parent.
pub struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
    birthplace: Birthplace,
}

// SAFETY: the library's calls are safe from any thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Takes the result of a call that has just returned, and has set `errno` if it is null.
    ///
    /// # Safety
    /// `destroy` must be the call that ends the object, and what it depends on must outlive the result.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T) -> c_int) -> io::Result<Self> {
        let pointer = NonNull::new(pointer).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { pointer, destroy, birthplace: Birthplace::here() })
    }

    #[inline]
    pub fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }

    pub fn is_inherited(&self) -> bool {
        !self.birthplace.is_here()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        if !self.is_inherited() && unsafe { (self.destroy)(self.get()) } != 0 {
            emit!(Debug, "cannot destroy a verbs object: {}", io::Error::last_os_error());
        }
    }
}

/// The outcome of a call that returns an error number, or -1 with `errno` set.
pub fn outcome(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        1.. => Err(io::Error::from_raw_os_error(status)),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Makes the calls that read this descriptor return instead of waiting.
pub fn never_wait(descriptor: BorrowedFd<'_>) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(descriptor, true)?)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// `device` must be in a list that has not been freed, or be open.
pub unsafe fn name_of(device: *const abi::Device) -> String {
    // SAFETY: the caller's promise.
    let name = unsafe { (*device).name };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
}

pub struct Device {
    pub pd: Owned<Opaque>,
    pub context: Owned<Context>,
    pub library: &'static Verbs,
    pub ops: ContextOps,
    pub name: String,
    pub limits: DeviceAttr,
    /// Why nothing works any more.
    fatal: OnceLock<String>,
    ports_down: Mutex<Vec<u8>>,
}

impl Device {
    /// The InfiniBand and RoCE devices whose names are `wanted`, each opened or with the reason why not.
    pub fn open_all(library: &'static Verbs, wanted: impl Fn(&str) -> bool) -> Vec<Result<Arc<Self>>> {
        let mut count = 0;
        // SAFETY: the list has `count` devices, which stay valid until it is freed, or for as long as they are open.
        unsafe {
            let list = (library.ibv_get_device_list)(&mut count);
            if list.is_null() {
                return Vec::new();
            }
            let devices = std::slice::from_raw_parts(list, count as usize).iter();
            let usable = devices
                .filter(|&&device| (*device).transport_type == IBV_TRANSPORT_IB && wanted(&name_of(device)));
            let opened = Vec::from_iter(usable.map(|&device| {
                Self::open(library, device).map(Arc::new).attempting(format_args!("open {}", name_of(device)))
            }));
            (library.ibv_free_device_list)(list);
            opened
        }
    }

    /// # Safety
    /// `device` must be in a list that has not been freed.
    unsafe fn open(library: &'static Verbs, device: *mut abi::Device) -> io::Result<Self> {
        let mut limits = DeviceAttr::default();
        // SAFETY: the caller's promise. The domain is dropped before the context, here and in `Self`.
        let opened = unsafe {
            let context = Owned::new((library.ibv_open_device)(device), library.ibv_close_device)?;
            outcome((library.ibv_query_device)(context.get(), &mut limits))?;
            let pd = Owned::new((library.ibv_alloc_pd)(context.get()), library.ibv_dealloc_pd)?;
            let (ops, name, (fatal, ports_down)) =
                ((*context.get()).ops, name_of(device), Default::default());
            Self { pd, context, library, ops, name, limits, fatal, ports_down }
        };
        never_wait(opened.events()).map(|()| opened)
    }

    pub fn is_soft_roce(&self) -> bool {
        self.limits.vendor_id == SOFT_ROCE
    }

    pub fn query_port(&self, number: u8) -> Result<PortAttr> {
        let mut port = PortAttr::default();
        // SAFETY: the context is open.
        outcome(unsafe { (self.library.ibv_query_port)(self.context.get(), number, &mut port) })
            .attempting(format_args!("query {}:{number}", self.name))?;
        Ok(port)
    }

    /// The entries that are in use, of all ports.
    pub fn query_gids(&self) -> Result<Vec<GidEntry>> {
        let lens =
            (1..=self.limits.phys_port_cnt).map(|port| Ok(self.query_port(port)?.gid_tbl_len as usize));
        let mut table = vec![GidEntry::default(); lens.sum::<Result<usize>>()?.max(1)];
        let (context, size) = (self.context.get(), size_of::<GidEntry>());
        // SAFETY: the table has room for so many entries of that size.
        let count =
            unsafe { (self.library._ibv_query_gid_table)(context, table.as_mut_ptr(), table.len(), 0, size) };
        outcome(-count.min(0) as c_int).attempting(format_args!("read the GIDs of {}", self.name))?;
        table.truncate(count as usize);
        Ok(table)
    }

    /// Readable when [`take_events`](Self::take_events) has something to do.
    pub fn events(&self) -> BorrowedFd<'_> {
        // SAFETY: the context keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.context.get()).async_fd) }
    }

    /// The fate of a queue pair shows in its completions, so only the device's own is kept.
    pub fn take_events(&self) {
        let (mut event, name) = (AsyncEvent::default(), &self.name);
        // SAFETY: the context is open.
        while unsafe { (self.library.ibv_get_async_event)(self.context.get(), &mut event) } == 0 {
            // SAFETY: the event was just taken, and the text is static.
            let what = unsafe {
                (self.library.ibv_ack_async_event)(&mut event);
                text((self.library.ibv_event_type_str)(event.event_type))
            };
            // SAFETY: the union starts with the port's number, in the events that have one.
            let port = unsafe { (&raw const event.element).cast::<c_int>().read() } as u8;
            match event.event_type {
                IBV_EVENT_DEVICE_FATAL | IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR => {
                    _ = self.fatal.set(format!("{name} has failed: {what}"))
                }
                IBV_EVENT_PORT_ERR => lock(&self.ports_down).push(port),
                IBV_EVENT_PORT_ACTIVE => lock(&self.ports_down).retain(|&down| down != port),
                IBV_EVENT_LID_CHANGE | IBV_EVENT_GID_CHANGE => emit!(Info, "{name}:{port}: {what}"),
                _ => emit!(Debug, "{name}: {what}"),
            }
        }
    }

    #[inline]
    pub fn fatal(&self) -> Option<&str> {
        self.fatal.get().map(String::as_str)
    }

    pub fn has_gone_down(&self, port: u8) -> bool {
        self.take_events();
        lock(&self.ports_down).contains(&port)
    }

    pub fn describe_status(&self, completion: &Wc) -> String {
        // SAFETY: the text is static.
        let status = unsafe { text((self.library.ibv_wc_status_str)(completion.status)) };
        format!("{status} (vendor code {:#x})", completion.vendor_err)
    }

    /// Explains why the device refused something that locks about `need` bytes.
    pub fn refusal(&self, action: &str, need: usize, cause: io::Error) -> Error {
        let limit = getrlimit(Resource::Memlock).current;
        Error::System(explain(&format!("{action} on {}", self.name), need as u64, cause, limit, locked()))
    }
}

/// The bytes that count against `RLIMIT_MEMLOCK`.
pub fn locked() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = status.lines().find_map(|line| line.strip_prefix("VmPin:")?.split_whitespace().next());
    field.and_then(|kibibytes| kibibytes.parse::<u64>().ok()).unwrap_or(0) << 10
}

fn explain(action: &str, need: u64, cause: io::Error, limit: Option<u64>, locked: u64) -> String {
    // Queues and ragged ends take a little more than was asked for.
    let total = locked + need + (64 << 10);
    match (cause.raw_os_error(), limit) {
        (Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN), Some(limit)) if total > limit => format!(
            "cannot {action}: that locks {} of memory, {} is locked already, and the limit is {}; raise it with \
             `ulimit -l unlimited`, or with memlock in /etc/security/limits.conf",
            ByteSize(need),
            ByteSize(locked),
            ByteSize(limit),
        ),
        _ => format!("cannot {action}: {}", describe(cause)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_blamed_only_when_it_is_in_the_way() {
        let say = |code, limit| explain("pin", 3 << 20, io::Error::from_raw_os_error(code), limit, 1 << 20);
        let blamed = say(libc::ENOMEM, Some(2 << 20));
        assert!(
            ["3.0 MiB", "1.0 MiB", "2.0 MiB", "ulimit -l"].iter().all(|part| blamed.contains(part)),
            "{blamed}"
        );
        for other in [say(libc::ENOMEM, None), say(libc::ENOMEM, Some(1 << 30)), say(libc::EINVAL, Some(0))] {
            assert!(!other.contains("ulimit"), "{other}");
        }
    }
}
