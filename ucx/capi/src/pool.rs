//! The memory of a worker's requests, each followed by the client's private area.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::collections::BTreeMap;
use std::ptr::NonNull;

use crate::context::{Context, RequestHook};
use crate::request::Request;
use crate::status::{Result, Status};
use crate::worker::Worker;

const REQUESTS_PER_BLOCK: usize = 64;
const CACHE_LINE: usize = 64;

#[derive(Default)]
pub struct Pool {
    /// The first of those that are free. Each links to the next.
    free: Option<NonNull<Request>>,
    /// By their addresses.
    blocks: BTreeMap<usize, NonNull<u8>>,
}

fn stride(context: &Context) -> usize {
    (size_of::<Request>() + context.private_area).next_multiple_of(CACHE_LINE)
}

fn layout(context: &Context) -> Layout {
    Layout::from_size_align(REQUESTS_PER_BLOCK * stride(context), CACHE_LINE).expect("the area has a limit")
}

fn requests(block: NonNull<u8>, context: &Context) -> impl DoubleEndedIterator<Item = NonNull<Request>> {
    // SAFETY: the block has room for them all.
    (0..REQUESTS_PER_BLOCK).map(move |index| unsafe { block.add(index * stride(context)) }.cast())
}

fn call_for_each(hook: RequestHook, block: NonNull<u8>, context: &Context) {
    let Some(hook) = hook else { return };
    // SAFETY: the client's function is given one of its private areas.
    requests(block, context).for_each(|request| unsafe { hook(Request::handle(request)) });
}

impl Pool {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.free.is_none()
    }

    /// The pool must not be empty.
    #[inline(always)]
    pub fn take(&mut self) -> NonNull<Request> {
        let request = self.free.expect("the pool has been filled");
        // SAFETY: `put` has linked it.
        self.free = unsafe { Request::link(request).read() };
        request
    }

    /// # Safety
    /// The request must be of this pool, and not in use.
    #[inline(always)]
    pub unsafe fn put(&mut self, request: NonNull<Request>) {
        // SAFETY: the caller's promise.
        unsafe { Request::link(request).write(self.free.replace(request)) };
    }

    /// The worker must not be entered, since the client sets the new requests up.
    #[cold]
    pub fn grow(worker: &Worker) -> Result<()> {
        let context = &*worker.context;
        // SAFETY: the layout is not empty.
        let block = NonNull::new(unsafe { alloc_zeroed(layout(context)) }).ok_or(Status::NO_MEMORY)?;
        call_for_each(context.request_init, block, context);
        let entered = worker.enter();
        entered.state.pool.blocks.insert(block.addr().get(), block);
        // SAFETY: they are new.
        requests(block, context).rev().for_each(|request| unsafe { entered.state.pool.put(request) });
        Ok(())
    }

    pub fn holds(&self, address: usize, context: &Context) -> bool {
        self.blocks
            .range(..=address)
            .next_back()
            .is_some_and(|(start, _)| address - start < layout(context).size())
    }

    pub fn destroy(self, context: &Context) {
        for block in self.blocks.into_values() {
            call_for_each(context.request_cleanup, block, context);
            // SAFETY: `grow` has allocated it so.
            unsafe { dealloc(block.as_ptr(), layout(context)) };
        }
    }
}
