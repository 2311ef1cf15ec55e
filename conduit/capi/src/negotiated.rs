//! Messages that are prepared first, and committed once the client has written their payloads.

use std::ffi::{c_int, c_uint};

use conduit::{Category, Draft, MAX_ARGUMENTS, MAX_LONG, Rank, Result};

use crate::events::Handle;
use crate::failure::{OK, check_no_flags, invalid, or_code, or_fail};
use crate::handlers::{Handling, REQUEST, kind};
use crate::messages::{Outgoing, Peer};
use crate::objects::{Flags, Tm};
use crate::restrictions::{check_may_reply, check_unrestricted, is_prepared, set_prepared};
use crate::rma::LocalCompletion;

/// What a `gex_AM_SrcDesc_t` points to.
#[repr(C)]
pub struct Prepared<'a> {
    address: *const u8,
    len: usize,
    peer: Peer<'a>,
    category: Category,
    /// Absent if the buffer is the client's.
    draft: Option<Draft>,
    local: LocalCompletion,
    count: c_uint,
    flags: Flags,
}

type Descriptor<'a> = Option<Box<Prepared<'a>>>;

struct Terms {
    buffer: *const u8,
    least: usize,
    most: usize,
    local: LocalCompletion,
    flags: Flags,
    count: c_uint,
}

fn prepare(peer: Peer<'_>, category: Category, terms: Terms) -> Result<Descriptor<'_>> {
    let (Terms { buffer, least, most, local, flags, count }, max_medium) =
        (terms, peer.ep().endpoint.max_medium());
    let limit = if category == Category::Long { MAX_LONG } else { max_medium };
    if least > most.min(limit) {
        let text =
            format!("least_payload is {least}, and must exceed neither most_payload, {most}, nor {limit}");
        return Err(invalid(text));
    }
    if count as usize > MAX_ARGUMENTS {
        return Err(invalid(format!("numargs is {count}, and the limit is {MAX_ARGUMENTS}")));
    }
    if peer.refuses(flags)? {
        return Ok(None);
    }
    // A client may offer far more than is worth allocating.
    let len = most.min(if buffer.is_null() { least.max(max_medium) } else { limit });
    let mut draft = buffer.is_null().then(|| peer.draft(len)).transpose()?;
    let address = draft.as_mut().map_or(buffer, |draft| draft.as_mut_ptr());
    set_prepared(true);
    Ok(Some(Box::new(Prepared { address, len, peer, category, draft, local, count, flags })))
}

/// Defines the two calls that prepare a category, with `$destination` as the parameter that only longs have.
macro_rules! prepares {
    ($category:ident: $request:ident, $reply:ident $(, $destination:ident)?) => {
        #[unsafe(no_mangle)]
        pub extern "C" fn $request(
            tm: Option<&Tm>, rank: Rank, buffer: *const u8, least: usize, most: usize, $($destination: usize,)?
            local: LocalCompletion, flags: Flags, count: c_uint,
        ) -> Descriptor<'static> {
            let terms = Terms { buffer, least, most, local, flags, count };
            or_fail(stringify!($request), || prepare(Peer::of_request(tm, rank)?, Category::$category, terms))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $reply<'a>(
            handle: Option<&'a Handling<'a>>, buffer: *const u8, least: usize, most: usize, $($destination: usize,)?
            local: LocalCompletion, flags: Flags, count: c_uint,
        ) -> Descriptor<'a> {
            let terms = Terms { buffer, least, most, local, flags, count };
            or_fail(stringify!($reply), || prepare(Peer::of_reply(handle)?, Category::$category, terms))
        }
    };
}

prepares!(Medium: gex_AM_PrepareRequestMedium, gex_AM_PrepareReplyMedium);
prepares!(Long: gex_AM_PrepareRequestLong, gex_AM_PrepareReplyLong, _destination);

/// Checks that this thread has prepared a message of that kind.
unsafe fn check<'p, 'a>(descriptor: *mut Prepared<'a>, wanted: Flags) -> Result<&'p Prepared<'a>> {
    if descriptor.is_null() || !is_prepared() {
        return Err(invalid("this thread has no message prepared"));
    }
    // SAFETY: the crate's contract.
    let prepared = unsafe { &*descriptor };
    let is_request = matches!(prepared.peer, Peer::Request(..));
    if kind(is_request, prepared.category) != wanted {
        let direction = if is_request { "Request" } else { "Reply" };
        return Err(invalid(format!("the message was prepared as a {direction}{:?}", prepared.category)));
    }
    Ok(prepared)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_commit(
    descriptor: *mut Prepared<'_>,
    wanted: Flags,
    outgoing: &Outgoing,
) -> c_int {
    let call = if wanted & REQUEST != 0 { "gex_AM_CommitRequest" } else { "gex_AM_CommitReply" };
    // SAFETY: the crate's contract. A commit that is not refused consumes the descriptor.
    or_fail(call, || unsafe {
        let &Prepared { len, count, peer, .. } = check(descriptor, wanted)?;
        if outgoing.len > len || c_uint::from(outgoing.count) != count {
            return Err(invalid(format!(
                "the message has {} bytes and {} argument(s), but was prepared for up to {len} bytes and {count}",
                outgoing.len, outgoing.count,
            )));
        }
        if peer.refuses(outgoing.flags)? {
            return Ok(1);
        }
        let Prepared { address, category, draft, local, flags, .. } = *Box::from_raw(descriptor);
        let (sealed, mut outgoing) = (draft.map(|draft| draft.seal(outgoing.len)), *outgoing);
        outgoing.payload = sealed.as_ref().map_or(address, |sealed| sealed.as_ptr());
        // A message that was prepared without waiting is also sent so.
        outgoing.flags |= flags;
        set_prepared(false);
        // The thread may have taken a lock since, and sending may run handlers.
        if wanted & REQUEST != 0 { check_unrestricted() } else { check_may_reply() }?;
        peer.send(category, &outgoing)?;
        local.report(Handle::INVALID);
        Ok(OK)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_cancel(
    descriptor: *mut Prepared<'_>,
    wanted: Flags,
    flags: Flags,
) -> c_int {
    // SAFETY: the crate's contract.
    or_code("gex_AM_Cancel", || unsafe {
        check_no_flags(flags).and(check(descriptor, wanted))?;
        drop(Box::from_raw(descriptor));
        set_prepared(false);
        Ok(())
    })
}
