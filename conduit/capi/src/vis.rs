//! Vector, indexed and strided puts and gets, and their peer completion.

use std::cell::Cell;

use conduit::{Dimension, Event, Rank, Result, Window};

use crate::events::Handle;
use crate::failure::{invalid, or_fail};
use crate::implicit::{GET, PUT};
use crate::kinds::check_reachable;
use crate::objects::{Flags, Tm, array, null_array};
use crate::restrictions::check_unrestricted;
use crate::rma::Completion;

/// `GEX_VIS_MAX_PEERCOMPLETION`.
const MAX_NOTICE: usize = 127;

thread_local! {
    /// The handler and the payload for this thread's next put.
    static ARMED: Cell<Option<(u8, *const [u8])>> = const { Cell::new(None) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_VIS_SetPeerCompletionHandler(
    handler: u8,
    payload: *const u8,
    len: usize,
    _: Flags,
) {
    ARMED.set(or_fail("gex_VIS_SetPeerCompletionHandler", || match handler {
        0 => Ok(None),
        _ if len > MAX_NOTICE => Err(invalid(format!(
            "the payload has {len} bytes, and GEX_VIS_MAX_PEERCOMPLETION is {MAX_NOTICE}; put the rest"
        ))),
        // SAFETY: the crate's contract.
        _ => Ok(Some((handler, std::ptr::from_ref(unsafe { array("payload", payload, len) }?)))),
    }));
}

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
#[allow(dead_code, reason = "C makes them")]
enum Direction {
    Put,
    Get,
}

/// A `struct culvert_gex_vis`.
#[repr(C)]
pub struct Call<'a> {
    tm: Option<&'a Tm>,
    rank: Rank,
    direction: Direction,
    completion: Completion,
}

/// The name of a call of this shape.
macro_rules! name {
    ($call:ident, $shape:literal) => {
        [name!($shape, "Put"), name!($shape, "Get")][$call.direction as usize][$call.completion as usize]
    };
    ($shape:literal, $direction:literal) => {
        const {
            &[
                concat!("gex_VIS_", $shape, $direction, "Blocking"),
                concat!("gex_VIS_", $shape, $direction, "NB"),
                concat!("gex_VIS_", $shape, $direction, "NBI"),
            ]
        }
    };
}

impl Call<'_> {
    fn remote_and_local<T>(&self, dest: T, source: T) -> (T, T) {
        if self.direction == Direction::Put { (dest, source) } else { (source, dest) }
    }

    /// The first piece stands for all.
    fn check_local(&self, first: Option<(*mut u8, usize)>) -> Result<()> {
        self.tm.zip(first).map_or(Ok(()), |(tm, (start, len))| check_reachable(tm.ep, start, len))
    }

    /// If `len` is 0, nothing starts, and only a peer completion needs the team and the rank.
    ///
    /// # Safety
    /// The payload of a peer completion must still be readable.
    #[inline]
    unsafe fn run(&self, len: usize, start: impl FnOnce(&Window) -> Result<Event>) -> Result<Handle> {
        check_unrestricted()?;
        let notice = ARMED.take();
        if notice.is_some() && self.direction == Direction::Get {
            return Err(invalid("only a put can have a peer completion handler; set handler 0 to cancel it"));
        }
        if len == 0 && notice.is_none() {
            return Ok(Handle::INVALID);
        }
        let tm = Tm::given(self.tm)?;
        let window = (len > 0).then(|| tm.window(self.rank)).transpose()?;
        let event = window.map_or(Ok(Event::COMPLETE), start)?;
        if let Some((handler, payload)) = notice {
            // SAFETY: the caller's promise.
            tm.ep.endpoint.notify(tm.location(self.rank)?, handler, unsafe { &*payload })?;
        }
        match (window, self.direction) {
            (None, _) => Ok(Handle::INVALID),
            (Some(window), Direction::Put) => self.completion.of_write(tm, window, event, len, PUT),
            (Some(window), Direction::Get) => self.completion.of_read(tm, window, event, GET),
        }
    }

    /// # Safety
    /// The crate's contract.
    unsafe fn run_lists(&self, dest: impl Pieces, source: impl Pieces) -> Result<Handle> {
        let is_used = |&(_, len): &(*mut u8, usize)| len > 0;
        // Lists whose totals differ are not empty, so that the window refuses them.
        let len = match total(dest.clone()) {
            0 => total(source.clone()),
            len => len,
        };
        self.check_local(self.remote_and_local(dest.clone().find(is_used), source.clone().find(is_used)).1)?;
        // SAFETY: the caller's promise.
        unsafe {
            self.run(len, |window| {
                let in_window =
                    |(start, len): (*mut u8, usize)| (start.addr().wrapping_sub(window.address()), len);
                match self.direction {
                    Direction::Put => window.start_put_pieces(
                        dest.map(in_window),
                        source.map(|(start, len)| (start.cast_const(), len)),
                    ),
                    Direction::Get => window.start_get_pieces(source.map(in_window), dest),
                }
            })
        }
    }
}

/// Starts and lengths.
trait Pieces: Iterator<Item = (*mut u8, usize)> + Clone {}
impl<List: Iterator<Item = (*mut u8, usize)> + Clone> Pieces for List {}

fn total(list: impl Pieces) -> usize {
    list.fold(0, |total, (_, len)| total.saturating_add(len))
}

/// A `gex_Memvec_t`.
#[repr(C)]
pub struct Piece {
    start: *mut u8,
    len: usize,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_vector(
    call: &Call<'_>,
    dest_count: usize,
    dest: *const Piece,
    source_count: usize,
    source: *const Piece,
) -> Handle {
    // SAFETY: the crate's contract.
    or_fail(name!(call, "Vector"), || unsafe {
        let pieces = |name, list: *const Piece, count| {
            array(name, list, count).map(|list| list.iter().map(|piece| (piece.start, piece.len)))
        };
        call.run_lists(
            pieces("destination list", dest, dest_count)?,
            pieces("source list", source, source_count)?,
        )
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_indexed(
    call: &Call<'_>,
    dest_count: usize,
    dest: *const *mut u8,
    dest_len: usize,
    source_count: usize,
    source: *const *mut u8,
    source_len: usize,
) -> Handle {
    // SAFETY: the crate's contract.
    or_fail(name!(call, "Indexed"), || unsafe {
        let pieces = |name, list: *const *mut u8, count, len: usize| {
            array(name, list, count).map(|list| list.iter().map(move |&start| (start, len)))
        };
        call.run_lists(
            pieces("destination list", dest, dest_count, dest_len)?,
            pieces("source list", source, source_count, source_len)?,
        )
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn culvert_gex_strided(
    call: &Call<'_>,
    dest: *mut u8,
    dest_strides: *const isize,
    source: *mut u8,
    source_strides: *const isize,
    element: usize,
    counts: *const usize,
    levels: usize,
) -> Handle {
    // SAFETY: the crate's contract.
    or_fail(name!(call, "Strided"), || unsafe {
        let levels = if element == 0 { 0 } else { levels };
        let counts = array("list of counts", counts, levels)?;
        let ((remote, remote_strides), (local, local_strides)) = call.remote_and_local(
            (dest, array("list of destination strides", dest_strides, levels)?),
            (source, array("list of source strides", source_strides, levels)?),
        );
        let dimensions = (0..levels).map(|level| Dimension {
            count: counts[level],
            local_stride: local_strides[level],
            remote_stride: remote_strides[level],
        });
        let len = counts.iter().fold(element, |len, &count| len.saturating_mul(count));
        call.check_local((len > 0).then_some((local, element)))?;
        call.run(len, |window| match (call.direction, remote.addr().wrapping_sub(window.address())) {
            _ if local.is_null() => Err(null_array("local buffer", len)),
            (Direction::Put, offset) => window.start_put_strided(offset, local, element, dimensions),
            (Direction::Get, offset) => window.start_get_strided(offset, local, element, dimensions),
        })
    })
}
