//! Sleeping until a worker has something to do.

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::event::epoll::{self, EventData, EventFlags};
use ucx::WakeUp;

use crate::abi::{Masked, Out};
use crate::context::Feature;
use crate::status::{Result, Status, refused, status};
use crate::worker::{Params, Worker};

const EDGE_TRIGGERED: c_uint = 1 << 16;

fn event_fd(worker: &Worker) -> Option<BorrowedFd<'_>> {
    // SAFETY: the client keeps it open for the life of the worker.
    worker
        .event_fd
        .filter(|&descriptor| descriptor >= 0)
        .map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
}

/// Every kind of event wakes the client, which may be more than it has asked for.
pub fn install(worker: &Worker, params: Masked<Params>) -> Result<()> {
    if !worker.context.has(Feature::WakeUp) {
        return Ok(());
    }
    let wake_up = worker.inner.wake_up()?;
    if let Some(number) = worker.event_fd {
        let theirs = event_fd(worker).ok_or_else(|| invalid!("event_fd is {number}"))?;
        let is_edge = params.events().get().is_some_and(|events| events & EDGE_TRIGGERED != 0);
        let flags = if is_edge { EventFlags::IN | EventFlags::ET } else { EventFlags::IN };
        let data = EventData::new_ptr(params.user_data().get().unwrap_or(std::ptr::null_mut()));
        epoll::add(theirs, &wake_up, data, flags)
            .map_err(|cause| refused("add the worker to event_fd", cause))?;
    }
    _ = worker.wake_up.set(wake_up);
    Ok(())
}

pub fn uninstall(worker: &Worker) {
    // Closing ours would not be enough while a forked child has a copy.
    event_fd(worker).zip(worker.wake_up.get()).map(|(theirs, ours)| epoll::delete(theirs, ours));
}

fn of(worker: &Worker) -> Result<&WakeUp> {
    worker.context.require(Feature::WakeUp).map(|()| worker.wake_up.get().expect("it comes with the feature"))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_get_efd(worker: &Worker, out: Out<c_int>) -> Status {
    status(|| match worker.event_fd {
        Some(_) => Err(unsupported!("ucp_worker_get_efd for a worker that has an event_fd")),
        None => of(worker).map(|wake_up| out.set(wake_up.as_fd().as_raw_fd())),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_arm(worker: &Worker) -> Status {
    status(|| {
        if of(worker)?.arm() && !worker.enter().hold.has_completions() { Ok(()) } else { Err(Status::BUSY) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_wait(worker: &Worker) -> Status {
    status(|| {
        let wake_up = of(worker)?;
        if !worker.enter().hold.has_completions() {
            wake_up.wait(None);
        }
        Ok(())
    })
}

/// It may return before the memory has changed, and does.
#[unsafe(no_mangle)]
extern "C" fn ucp_worker_wait_mem(_worker: *const Worker, _address: *mut c_void) {
    std::hint::spin_loop();
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_signal(worker: &Worker) -> Status {
    status(|| of(worker).map(WakeUp::signal))
}
