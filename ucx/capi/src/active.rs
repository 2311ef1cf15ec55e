//! Active messages.
//!
//! They all go to one handler of the `ucx` crate. Its header holds the client's id and flags, and then the client's
//! header. If that is too long, it goes just ahead, as the payload of a message to a second handler.

use std::collections::BTreeMap;
use std::ffi::{c_uint, c_void};
use std::ptr::null;

use ucx::internal::hold::{self, Begun, Label, PeerId, SENT, claim_payload, sender_of};
use ucx::{Error, Hint, Message, Pack, Source};

use crate::abi::{Masked, only_bits};
use crate::context::Feature;
use crate::datatype::{Data, Datatype};
use crate::endpoint::Endpoint;
use crate::launch::{FLAGS, NEVER_REQUEST, Params, launch};
use crate::lent::{CLIENT, HANDLER, Lent};
use crate::request::{Callback, Kind};
use crate::status::{Result, Status, StatusPointer, pointer, status};
use crate::worker::Worker;

pub const MAX_HEADER: usize = 16 << 10;

const MESSAGES: u8 = 0;
const LONG_HEADERS: u8 = 1;

/// The id and the flags, padded so that the client's header is as aligned as ours.
const PREFIX: usize = 8;

const REPLY: u32 = 1 << 0;
const EAGER: u32 = 1 << 1;
const RENDEZVOUS: u32 = 1 << 2;
const COPY_HEADER: u32 = 1 << 3;
/// In the prefix only.
const HEADER_WENT_AHEAD: u8 = 1 << 7;

const WHOLE_MESSAGE: u32 = 1 << 0;
const PERSISTENT_DATA: u32 = 1 << 1;

const HAS_REPLY_ENDPOINT: u64 = 1 << 0;
const MAY_KEEP_DATA: u64 = 1 << 16;
const IS_RENDEZVOUS: u64 = 1 << 17;

#[repr(C)]
pub struct Arrival {
    attributes: u64,
    sender: *const Endpoint,
}

type NewerCallback =
    unsafe extern "C" fn(*mut c_void, *const u8, usize, *mut c_void, usize, *const Arrival) -> Status;
type OlderCallback = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, *const Endpoint, c_uint) -> Status;

masked! { "ucp_am_handler_param_t" HandlerParams(u64) {
    id: c_uint = 0,
    flags: u32 = 1,
    callback: Option<NewerCallback> = 2,
    argument: *mut c_void = 3,
}}

#[derive(Clone, Copy)]
enum Function {
    Newer(NewerCallback),
    Older(OlderCallback),
}

#[derive(Clone, Copy)]
struct Handler {
    function: Function,
    argument: *mut c_void,
    keeps_data: bool,
}

#[derive(Default)]
pub struct Handlers {
    by_id: Vec<Option<Handler>>,
    long_headers: BTreeMap<PeerId, Vec<u8>>,
}

pub fn install(worker: &Worker) -> Result<()> {
    let anchor = worker.anchor();
    worker.inner.set_handler(MESSAGES, move |message| {
        if let Err(Status(code)) = deliver(anchor.get(), message) {
            say!(Error, "an active message has been dropped, with status {code}");
        }
    })?;
    Ok(worker.inner.set_handler(LONG_HEADERS, move |message| {
        let header = message.payload().unwrap_or_default().to_vec();
        anchor.get().enter().state.handlers.long_headers.insert(sender_of(message), header);
    })?)
}

fn deliver(worker: &Worker, message: &Message<'_>) -> Result<()> {
    let (&[low, high, flags, ..], header) =
        message.header().split_first_chunk::<PREFIX>().ok_or(Status::INVALID_PARAM)?;
    let (id, peer, len) = (u16::from_le_bytes([low, high]), sender_of(message), message.payload_size());
    let wants_reply = u32::from(flags) & REPLY != 0;

    let entered = worker.enter();
    entered.state.counts.receives += 1;
    let Handlers { by_id, long_headers } = &mut entered.state.handlers;
    let handler = by_id.get(usize::from(id)).copied().flatten();
    let long_header = (flags & HEADER_WENT_AHEAD != 0).then(|| long_headers.remove(&peer)).flatten();
    let known =
        wants_reply.then(|| entered.state.endpoints.get(&peer).map(|known| known.as_ptr().cast_const()));
    drop(entered);

    let Some(Handler { function, argument, keeps_data }) = handler else {
        say!(Warn, "dropped an active message with id {id}, which has no handler");
        return Ok(());
    };
    let header = long_header.as_deref().unwrap_or(header);
    if matches!(function, Function::Older(_)) && !header.is_empty() {
        return Err(invalid!("the message with id {id} has a header; use ucp_worker_set_am_recv_handler"));
    }
    let sender = known
        .map_or(null(), |known| known.unwrap_or_else(|| Endpoint::for_replies(worker, message.sender())));

    // An older handler knows no rendezvous, so its payload is fetched first.
    let offer = matches!(function, Function::Newer(_)).then(|| claim_payload(message)).flatten();
    let (lent, data, kind) = match offer {
        Some(offer) => {
            let lent =
                Lent::new(len, 1, Some(offer), 0).inspect_err(|_| worker.enter().hold.discard(offer))?;
            (Some(lent), lent.as_ptr(), IS_RENDEZVOUS)
        }
        None => match message.payload()? {
            payload if keeps_data || !payload.as_ptr().addr().is_multiple_of(worker.am_alignment) => {
                let lent = Lent::new(len, worker.am_alignment, None, 0)?;
                // SAFETY: there is room for the payload.
                unsafe { lent.as_ptr().copy_from_nonoverlapping(payload.as_ptr().cast(), len) };
                (Some(lent), lent.as_ptr(), MAY_KEEP_DATA)
            }
            payload => (None, payload.as_ptr().cast_mut().cast(), 0),
        },
    };
    let arrival = Arrival { attributes: kind | if wants_reply { HAS_REPLY_ENDPOINT } else { 0 }, sender };
    // SAFETY: the client's function gets what it expects.
    let verdict = unsafe {
        match function {
            Function::Newer(call) => call(argument, header.as_ptr(), header.len(), data, len, &arrival),
            Function::Older(call) => call(argument, data, len, sender, lent.is_some().into()),
        }
    };
    match (lent, verdict) {
        (Some(lent), Status::IN_PROGRESS) => _ = lent.release(HANDLER),
        (Some(lent), _) => {
            let was_taken = lent.release(HANDLER | CLIENT) & CLIENT != 0;
            offer.filter(|_| !was_taken).inspect(|&offer| worker.enter().hold.discard(offer));
        }
        (None, Status::IN_PROGRESS) => {
            say!(
                Error,
                "the handler of id {id} cannot keep this data; set it with UCP_AM_FLAG_PERSISTENT_DATA"
            );
        }
        (None, _) => {}
    }
    Ok(())
}

fn check_id(worker: &Worker, id: c_uint) -> Result<u16> {
    worker.context.require(Feature::Am)?;
    id.try_into()
        .map_err(|_| invalid!("{id} is too high for an active message's id; the limit is {}", u16::MAX))
}

fn set_handler(
    worker: &Worker,
    id: c_uint,
    function: Option<Function>,
    argument: *mut c_void,
    flags: u32,
) -> Result<()> {
    let id = usize::from(check_id(worker, id)?);
    only_bits(flags.into(), (WHOLE_MESSAGE | PERSISTENT_DATA).into(), "the flags of a handler")?;
    let entered = worker.enter();
    let by_id = &mut entered.state.handlers.by_id;
    by_id.resize(by_id.len().max(id + 1), None);
    by_id[id] =
        function.map(|function| Handler { function, argument, keeps_data: flags & PERSISTENT_DATA != 0 });
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_set_am_recv_handler(worker: &Worker, params: Masked<HandlerParams>) -> Status {
    status(|| {
        params.check()?;
        let (id, callback) = params
            .id()
            .get()
            .zip(params.callback().get())
            .ok_or_else(|| invalid!("a handler needs id and cb"))?;
        let argument = params.argument().get().unwrap_or(std::ptr::null_mut());
        set_handler(worker, id, callback.map(Function::Newer), argument, params.flags().get().unwrap_or(0))
    })
}

/// A copy of a long header, since the client's may be gone when the link has room.
struct LongHeader(Vec<u8>);

impl Pack for LongHeader {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn pack(&mut self, offset: usize, into: &mut [u8]) -> usize {
        into.copy_from_slice(&self.0[offset..][..into.len()]);
        into.len()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_am_send_nbx(
    endpoint: &Endpoint,
    id: c_uint,
    header: *const u8,
    header_len: usize,
    buffer: *const c_void,
    count: usize,
    params: Masked<Params>,
) -> StatusPointer {
    pointer(|| {
        let (worker, peer) = (endpoint.worker(), endpoint.peer);
        let id = check_id(worker, id)?;
        // SAFETY: the caller's promise.
        let (ranges, job) =
            unsafe { Data::new(buffer, count) }.resolve(&worker.context, params, Kind::Send, true)?;
        let flags = params.flags().get().unwrap_or(0);
        only_bits(
            flags.into(),
            (REPLY | EAGER | RENDEZVOUS | COPY_HEADER).into(),
            "the flags of an active message",
        )?;
        if flags & EAGER != 0 && flags & RENDEZVOUS != 0 {
            return Err(invalid!("UCP_AM_SEND_FLAG_EAGER and UCP_AM_SEND_FLAG_RNDV exclude each other"));
        }
        let header = match header_len {
            0 => &[],
            // SAFETY: the caller's promise.
            ..=MAX_HEADER if !header.is_null() => unsafe { std::slice::from_raw_parts(header, header_len) },
            _ => return Err(invalid!("a header of {header_len} bytes is NULL, or longer than {MAX_HEADER}")),
        };
        let goes_ahead = PREFIX + header_len > ucx::MAX_HEADER;
        params.allows_request_unless(|| !goes_ahead && flags & RENDEZVOUS == 0)?;

        let (mut ours, inline) = ([0; ucx::MAX_HEADER], if goes_ahead { &[] } else { header });
        ours[..2].copy_from_slice(&id.to_le_bytes());
        ours[2] = (flags & REPLY) as u8 | if goes_ahead { HEADER_WENT_AHEAD } else { 0 };
        ours[PREFIX..][..inline.len()].copy_from_slice(inline);
        let label =
            Label::Active { id: MESSAGES, header: &ours[..PREFIX + inline.len()], eager: flags & EAGER != 0 };
        let source = ranges.source();
        launch(worker, params, job, |hold| {
            if goes_ahead {
                let label = Label::Active { id: LONG_HEADERS, header: &[], eager: true };
                // If it fails, so does the message.
                if let Begun::Pending(id) =
                    hold.send(peer, label, Source::packed(LongHeader(header.into())), Hint::Default)
                {
                    hold.detach(id);
                }
            }
            match params.has(NEVER_REQUEST) {
                true => hold
                    .try_send(peer, label, source, params.hint())?
                    .then_some(SENT)
                    .ok_or(Status::NO_RESOURCE),
                false if flags & RENDEZVOUS != 0 => Ok(hold.send_by_rendezvous(peer, label, source)),
                false => Ok(hold.send(peer, label, source, params.hint())),
            }
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_am_recv_data_nbx(
    worker: &Worker,
    lent: Lent,
    buffer: *mut c_void,
    count: usize,
    params: Masked<Params>,
) -> StatusPointer {
    let mut is_fetched = false;
    let started = pointer(|| {
        // SAFETY: the caller's promise.
        let (ranges, job) =
            unsafe { Data::new(buffer, count) }.resolve(&worker.context, params, Kind::Receive, false)?;
        let (len, capacity) = (lent.len(), ranges.len());
        let begun = match lent.offer() {
            // That is how a client says that it does not want the data.
            Some(_) if count == 0 => hold::received(0),
            Some(offer) => {
                params.allows_request_unless(|| false)?;
                let sink = ranges.sink();
                return launch(worker, params, job, |hold| {
                    is_fetched = true;
                    Ok(hold.receive_claimed(offer, sink))
                });
            }
            None if len > capacity => Begun::Failed(Error::Truncated { tag: 0, len, capacity }.into()),
            None => {
                // SAFETY: it holds that many bytes until it is released.
                ranges.fill(unsafe { std::slice::from_raw_parts(lent.as_ptr().cast(), len) })?;
                hold::received(len)
            }
        };
        launch(worker, params, job, |_| Ok(begun))
    });
    // The client has given the descriptor up whatever the outcome, and the sender waits for an answer.
    match is_fetched {
        true => _ = lent.release(CLIENT),
        false => ucp_am_data_release(worker, lent),
    }
    started
}

#[unsafe(no_mangle)]
extern "C" fn ucp_am_data_release(worker: &Worker, lent: Lent) {
    lent.offer().filter(|_| !worker.is_inherited()).inspect(|&offer| worker.enter().hold.discard(offer));
    lent.release(CLIENT);
}

// The older forms.

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_set_am_handler(
    worker: &Worker,
    id: u16,
    callback: Option<OlderCallback>,
    argument: *mut c_void,
    flags: u32,
) -> Status {
    status(|| set_handler(worker, id.into(), callback.map(Function::Older), argument, flags))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ucp_am_send_nb(
    endpoint: &Endpoint,
    id: u16,
    buffer: *const c_void,
    count: usize,
    datatype: Datatype,
    callback: Callback,
    flags: c_uint,
) -> StatusPointer {
    let params = Params { flags: flags | EAGER, ..Params::older(datatype, callback, FLAGS) };
    // SAFETY: the caller's promise.
    params.pass(|params| unsafe { ucp_am_send_nbx(endpoint, id.into(), null(), 0, buffer, count, params) })
}
