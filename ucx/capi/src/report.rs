//! The calls that print an object, and those that describe an endpoint.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_uint, c_void};
use std::sync::{Mutex, PoisonError};

use ucx::MemoryKind;
use ucx::internal::inspect::{self, Attributes as Transport};
use ucx::internal::{AnySize, Value};

use crate::abi::{Masked, Name, Text, show};
use crate::context::{Context, identity};
use crate::endpoint::Endpoint;
use crate::socket_address::store;
use crate::status::{Status, status};
use crate::worker::Worker;

/// A client's `FILE *`.
#[repr(transparent)]
pub struct Stream(*mut libc::FILE);

impl Stream {
    pub fn print(self, text: &str) {
        // SAFETY: the caller's promise.
        unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), self.0) };
    }

    fn print_box(self, title: &str, lines: impl IntoIterator<Item = String>) {
        let body = String::from_iter(lines.into_iter().map(|line| format!("#      {line}\n")));
        self.print(&format!("#\n# {title}\n#\n{body}#\n"));
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Transports {
    entries: *mut [*const c_char; 2],
    count: c_uint,
    entry_size: usize,
}

masked! { "ucp_ep_attr_t" EndpointAttributes(u64) {
    name: Name = 0,
    local: libc::sockaddr_storage = 1,
    remote: libc::sockaddr_storage = 2,
    transports: Transports = 3,
    user_data: *mut c_void = 4,
}}

masked! { "ucp_ep_evaluate_perf_param_t" Question(u64) {
    message_size: usize = 0,
}}

masked! { "ucp_ep_evaluate_perf_attr_t" Estimate(u64) {
    seconds: f64 = 0,
}}

/// A copy that stays for good. A process has few names of transports and devices.
fn intern(name: &str) -> *const c_char {
    static NAMES: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let (mut names, name) =
        (NAMES.lock().unwrap_or_else(PoisonError::into_inner), CString::new(name).unwrap_or_default());
    names.insert(name.clone());
    names.get::<CStr>(&name).expect("it was just inserted").as_ptr()
}

fn rails(endpoint: &Endpoint) -> Vec<Transport> {
    endpoint.worker().enter().hold.rails(endpoint.peer)
}

fn device(transport: &Transport) -> &str {
    if transport.device.is_empty() { "memory" } else { &transport.device }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_query(endpoint: &Endpoint, attributes: Masked<EndpointAttributes>) -> Status {
    status(|| {
        attributes.check()?;
        let settings = *endpoint.settings();
        attributes.name().set(settings.name);
        attributes.user_data().set(settings.user_data);
        if attributes.local().is_present() || attributes.remote().is_present() {
            let ends = endpoint.worker().enter().hold.socket_addresses(endpoint.peer);
            let (local, remote) = ends.ok_or(Status::NOT_CONNECTED)?;
            attributes.remote().set(store(remote));
            match local {
                Some(local) => attributes.local().set(store(local)),
                None if attributes.local().is_present() => {
                    return Err(unsupported!("local_sockaddr with rdmacm"));
                }
                None => {}
            }
        }
        if let Some(list @ Transports { entries, count, entry_size }) = attributes.transports().get() {
            let rails = rails(endpoint);
            for (index, rail) in rails.iter().take(count as usize).enumerate() {
                let entry = [intern(rail.transport), intern(device(rail))];
                // SAFETY: the client has room for so many entries of that size.
                unsafe {
                    let place = entries.byte_add(index * entry_size).cast::<u8>();
                    place
                        .copy_from_nonoverlapping(entry.as_ptr().cast(), entry_size.min(size_of_val(&entry)));
                }
            }
            attributes.transports().set(Transports { count: count.min(rails.len() as c_uint), ..list });
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_evaluate_perf(
    endpoint: &Endpoint,
    question: Masked<Question>,
    estimate: Masked<Estimate>,
) -> Status {
    status(|| {
        question.check().and(estimate.check())?;
        let len = question.message_size().get().ok_or_else(|| invalid!("an estimate needs message_size"))?;
        let rails = rails(endpoint);
        let first = rails.first().ok_or(Status::NOT_CONNECTED)?.cost;
        let bytes_per_nanosecond: f64 = rails.iter().map(|rail| rail.cost.per_byte.recip()).sum();
        estimate.seconds().set((first.overhead + first.latency + len as f64 / bytes_per_nanosecond) / 1e9);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_context_print_info(context: &Context, stream: Stream) {
    // Open MPI reads lines of this form to decide whether to use the library.
    let resource = |(index, found): (usize, Transport)| {
        format!(
            "resource {index:<2} :  md {index:<2} dev {index:<2} flags -- {}/{}",
            found.transport,
            device(&found)
        )
    };
    let resources = inspect::transports(&context.inner).into_iter().enumerate().map(resource);
    stream.print_box(
        &format!("UCP context {}", show(&context.name)),
        [identity()].into_iter().chain(resources),
    );
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_print_info(worker: &Worker, stream: Stream) {
    let transports = format!("transports: {}", worker.context.inner.transport_names().join(", "));
    stream.print_box(&format!("UCP worker {}", show(&worker.name)), [transports, worker.summary()]);
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_print_info(endpoint: &Endpoint, stream: Stream) {
    let lane =
        |(index, rail): (usize, Transport)| format!("lane[{index}]: {}/{}", rail.transport, device(&rail));
    let state = endpoint.inner.status().map_or_else(|error| error.to_string(), |()| "it is usable".into());
    let name = endpoint.settings().name;
    stream.print_box(
        &format!("UCP endpoint {}", show(&name)),
        rails(endpoint).into_iter().enumerate().map(lane).chain([state]),
    );
}

/// `request` is a size, and perhaps a comma and a kind of memory.
#[unsafe(no_mangle)]
extern "C" fn ucp_mem_print_info(request: Text, context: &Context, stream: Stream) {
    let request = request.get().unwrap_or_default();
    let (size, kind) = request.split_once(',').unwrap_or((&request, "host"));
    let allocate = || {
        let size = AnySize::parse(size).map_err(|accepted| format!("the size must be {accepted}"))?;
        let kind = MemoryKind::ALL
            .iter()
            .find(|known| known.name() == kind)
            .ok_or("the kind of memory is unknown")?;
        context.inner.allocate_on(*kind, 0, size.0).map_err(|error| error.to_string())
    };
    let line = match allocate() {
        Ok(region) => {
            format!("allocated {} bytes of {} memory at {:p}", region.size(), region.kind(), region.as_ptr())
        }
        Err(reason) => format!("cannot allocate {request:?}: {reason}"),
    };
    stream.print_box("UCP memory allocation", [line]);
}
