//! Registering a client's handlers, and calling them.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::PoisonError;

use conduit::{Category, Error, MAX_ARGUMENTS, Rank, Result, Token};

use crate::calling::{Function, call_short, call_with_payload};
use crate::failure::{fail, invalid, or_code, or_fail};
use crate::objects::{Ep, Flags, Out, give, null_array};
use crate::restrictions::while_handling;

const FIRST_INDEX: u8 = 128;
/// `CULVERT_GEX_ANY_COUNT`.
const ANY_COUNT: c_uint = 255;

// The flags of a handler. Those of the categories are in the order of `Category`.
const CATEGORIES: Flags = 0b111;
pub const REQUEST: Flags = 1 << 3;
pub const REPLY: Flags = 1 << 4;

const ALL_TOKEN_INFO: c_uint = (1 << 5) - 1;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Entry {
    index: u8,
    function: Option<Function>,
    flags: Flags,
    count: c_uint,
    client_data: *const c_void,
    name: *const c_char,
}

// SAFETY: the pointers are the client's, and are only handed back to it.
unsafe impl Send for Entry {}
// SAFETY: as above.
unsafe impl Sync for Entry {}

/// What a `gex_Token_t` points to.
pub struct Handling<'a> {
    pub token: &'a Token<'a>,
    pub ep: &'static Ep,
    entry: &'a Entry,
}

#[inline]
pub fn kind(is_request: bool, category: Category) -> Flags {
    (1 << category as u32) | if is_request { REQUEST } else { REPLY }
}

impl Entry {
    fn check(&self) -> Result<()> {
        let problem = match *self {
            Self { index: 1..FIRST_INDEX, .. } => {
                format!("must have index 0, or one from {FIRST_INDEX} to 255")
            }
            Self { function: None, .. } => "has no function".into(),
            Self { flags, .. } if flags & CATEGORIES == 0 || flags & (REQUEST | REPLY) == 0 => {
                format!("has the flags {flags:#x}, which need both a category and request or reply")
            }
            Self { count, .. } if count as usize > MAX_ARGUMENTS && count != ANY_COUNT => {
                format!("takes {count} arguments, and the limit is {MAX_ARGUMENTS}")
            }
            _ => return Ok(()),
        };
        Err(invalid(format!("handler {} {problem}", self.index)))
    }

    /// Sets it as the endpoint's handler, in a form that is compiled for its count of arguments.
    fn install(self, ep: &'static Ep) -> Result<()> {
        let function = self.function.expect("it has been checked");
        macro_rules! by_count {
            ($($count:literal)+) => {
                match self.count {
                    $($count => ep.endpoint.set_handler(self.index, move |token| self.run(function, Some($count), ep, token)),)+
                    _ => ep.endpoint.set_handler(self.index, move |token| self.run(function, None, ep, token)),
                }
            };
        }
        by_count!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
    }

    #[inline(always)]
    fn run(&self, function: Function, count: Option<usize>, ep: &'static Ep, token: &Token<'_>) {
        let (arguments, kind) = (token.arguments(), kind(token.is_request(), token.category()));
        if self.flags & kind != kind || count.is_some_and(|count| count != arguments.len()) {
            self.refuse(token);
        }
        let handling = Handling { token, ep, entry: self };
        let handle = std::ptr::from_ref(&handling).cast();
        // SAFETY: the client has registered the function for such a call. It may write to a medium payload,
        // which nothing reads afterwards.
        while_handling(
            #[inline(always)]
            || unsafe {
                let payload = match token.category() {
                    Category::Short => return call_short(function, handle, arguments),
                    Category::Medium => token.payload_in_place(),
                    Category::Long => token.landed(),
                };
                call_with_payload(function, handle, payload.cast(), payload.len(), arguments);
            },
        );
    }

    #[cold]
    fn refuse(&self, token: &Token<'_>) -> ! {
        // SAFETY: a name is a C string that outlives its handler.
        let name = (!self.name.is_null()).then(|| format!(" {:?}", unsafe { CStr::from_ptr(self.name) }));
        let text = format!(
            "{} sent a {:?} {} with {} argument(s) to handler {}{}, which is registered with the flags {:#x} and {} \
             argument(s); make the two agree",
            token.source(),
            token.category(),
            if token.is_request() { "request" } else { "reply" },
            token.arguments().len(),
            self.index,
            name.unwrap_or_default(),
            self.flags,
            self.count,
        );
        fail("active message", invalid(text))
    }
}

/// The index of each entry. The fixed ones are taken first, and the others from the top.
fn assign_indices(entries: &[Entry], taken: &mut u128) -> Result<Vec<u8>> {
    for entry in entries {
        entry.check()?;
        let bit = entry.index.checked_sub(FIRST_INDEX).map_or(0, |place| 1 << place);
        if *taken & bit != 0 {
            return Err(invalid(format!("index {} has a handler already", entry.index)));
        }
        *taken |= bit;
    }
    let assign = |entry: &Entry| match (entry.index, (!*taken).checked_ilog2()) {
        (0, None) => Err(Error::Setup(format!("all indices from {FIRST_INDEX} to 255 have handlers"))),
        (0, Some(place)) => {
            *taken |= 1 << place;
            Ok(FIRST_INDEX + place as u8)
        }
        (fixed, _) => Ok(fixed),
    };
    entries.iter().map(assign).collect()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gex_EP_RegisterHandlers(
    ep: Option<&'static Ep>,
    table: *mut Entry,
    count: usize,
) -> c_int {
    or_code("gex_EP_RegisterHandlers", || {
        let ep = ep.ok_or_else(|| invalid("the endpoint is GEX_EP_INVALID"))?;
        if table.is_null() && count > 0 {
            return Err(null_array("table", count));
        }
        // SAFETY: the crate's contract.
        let entries = Vec::from_iter((0..count).map(|row| unsafe { table.add(row).read() }));
        let mut registered = ep.registered.lock().unwrap_or_else(PoisonError::into_inner);
        let mut taken = *registered;
        for (row, index) in assign_indices(&entries, &mut taken)?.into_iter().enumerate() {
            Entry { index, ..entries[row] }.install(ep)?;
            if entries[row].index == 0 {
                // SAFETY: the crate's contract. A table of fixed indices may be constant, and is not written.
                unsafe { (*table.add(row)).index = index };
            }
        }
        *registered = taken;
        Ok(())
    })
}

#[repr(C)]
pub struct TokenInfo {
    source: Rank,
    ep: &'static Ep,
    entry: *const Entry,
    is_request: c_int,
    is_long: c_int,
}

impl<'a> Handling<'a> {
    /// Checks a handle.
    #[inline(always)]
    pub fn given(handle: Option<&'a Self>) -> Result<&'a Self> {
        handle.ok_or_else(|| invalid("the token is null"))
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn gex_Token_Info<'a>(
    handle: Option<&'a Handling<'a>>,
    info: Out<TokenInfo>,
    _wanted: c_uint,
) -> c_uint {
    let &Handling { token, ep, entry } = or_fail("gex_Token_Info", || Handling::given(handle));
    let (is_request, is_long) = (token.is_request().into(), (token.category() == Category::Long).into());
    give(info, TokenInfo { source: token.source().rank, ep, entry, is_request, is_long });
    ALL_TOKEN_INFO
}
