//! Structures that are read by their field masks, and other things that C passes.

use std::ffi::{CStr, c_char};

use crate::status::{Result, Status};

/// A structure that starts with a mask of the fields that its owner has set or wants.
///
/// A client that was built for an older release has a shorter one, so it is never read as a whole.
#[repr(transparent)]
pub struct Masked<T>(*mut T);

impl<T> Clone for Masked<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Masked<T> {}

pub trait Fields {
    const NAME: &str;
    /// The bits that have a field.
    const KNOWN: u64;
    type Mask: Copy + Into<u64>;
}

impl<T: Fields> Masked<T> {
    /// # Safety
    /// The result must not outlive the structure, and no field may be set through it.
    #[inline(always)]
    pub unsafe fn of(whole: &T) -> Self {
        Self(std::ptr::from_ref(whole).cast_mut())
    }

    #[inline(always)]
    pub fn mask(self) -> u64 {
        // SAFETY: the caller's promise covers the mask, which comes first.
        unsafe { self.0.cast::<T::Mask>().read() }.into()
    }

    /// Fails if there is no structure, or if it has a field that this release does not know.
    pub fn check(self) -> Result<()> {
        self.check_with(0)
    }

    /// Like `check`, for a mask that may also have these flags.
    #[inline]
    pub fn check_with(self, flags: u64) -> Result<()> {
        if self.0.is_null() {
            return Err(invalid!("the {} is NULL", T::NAME));
        }
        only_bits(self.mask(), T::KNOWN | flags, T::NAME)
    }

    /// # Safety
    /// The bit must say that there is a `V` at this offset.
    #[inline(always)]
    pub unsafe fn field<V>(self, bit: u32, offset: usize) -> Field<V> {
        Field { place: self.0.wrapping_byte_add(offset).cast(), is_present: self.mask() >> bit & 1 != 0 }
    }
}

pub struct Field<V> {
    place: *mut V,
    is_present: bool,
}

impl<V: Copy> Field<V> {
    #[inline(always)]
    pub fn get(self) -> Option<V> {
        // SAFETY: the mask says that it is there.
        self.is_present.then(|| unsafe { self.place.read() })
    }

    pub fn is_present(&self) -> bool {
        self.is_present
    }

    /// Does nothing unless the field is wanted.
    pub fn set(self, value: V) {
        if self.is_present {
            // SAFETY: the mask says that it is there.
            unsafe { self.place.write(value) };
        }
    }
}

/// Declares a structure after its mask, and a method of [`Masked`] for each field. `= N` is the field's bit.
macro_rules! masked {
    ($(#[$attribute:meta])* $name:literal $struct:ident($mask:ty) { $($field:ident: $kind:ty = $bit:literal,)* }) => {
        $(#[$attribute])*
        #[repr(C)]
        pub struct $struct {
            pub mask: $mask,
            $(pub $field: $kind,)*
        }

        impl $crate::abi::Fields for $struct {
            const NAME: &str = $name;
            const KNOWN: u64 = 0 $(| 1 << $bit)*;
            type Mask = $mask;
        }

        #[allow(dead_code, reason = "some fields are hints that are not needed")]
        impl $crate::abi::Masked<$struct> {
            $(#[inline(always)]
            pub fn $field(self) -> $crate::abi::Field<$kind> {
                // SAFETY: the declaration follows the header.
                unsafe { self.field($bit, std::mem::offset_of!($struct, $field)) }
            })*
        }
    };
}

#[inline]
pub fn only_bits(bits: u64, known: u64, what: &str) -> Result<()> {
    #[cold]
    fn refuse(bits: u64, what: &str) -> Status {
        unsupported!("the bits {bits:#x} in {what}")
    }
    if bits & !known == 0 { Ok(()) } else { Err(refuse(bits & !known, what)) }
}

/// A string of the client's, or NULL.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(self) -> Option<String> {
        // SAFETY: the caller's promise.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }
}

/// The name of a context, a worker or an endpoint, which ends in a zero.
pub type Name = [u8; 32];

/// The name that the client gave, as far as it fits, or else the object's address.
pub fn name_from<T>(given: Option<Text>, object: *const T) -> Name {
    let text = given.and_then(Text::get).unwrap_or_else(|| format!("{object:p}"));
    let (mut name, len) = (Name::default(), text.len().min(size_of::<Name>() - 1));
    name[..len].copy_from_slice(&text.as_bytes()[..len]);
    name
}

pub fn show(name: &Name) -> String {
    CStr::from_bytes_until_nul(name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Where a call leaves a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    #[inline]
    pub fn set(self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the caller's promise.
            unsafe { self.0.write(value) };
        }
    }
}

/// Addresses and keys reach us without their lengths, so they start with a mark and their length.
pub struct Wrapping {
    pub mark: [u8; 2],
    pub what: &'static str,
}

impl Wrapping {
    /// The result is for `free`.
    pub fn wrap(&self, parts: &[&[u8]]) -> Result<(*mut u8, usize)> {
        let body = parts.concat();
        let len = u16::try_from(body.len()).map_err(|_| Status::EXCEEDS_LIMIT)?;
        let whole = [&self.mark[..], &len.to_le_bytes(), &body].concat();
        // SAFETY: the block is checked, and as long as what is copied.
        unsafe {
            let block =
                std::ptr::NonNull::new(libc::malloc(whole.len()).cast::<u8>()).ok_or(Status::NO_MEMORY)?;
            block.as_ptr().copy_from_nonoverlapping(whole.as_ptr(), whole.len());
            Ok((block.as_ptr(), whole.len()))
        }
    }

    /// # Safety
    /// Unless it is null or lacks the mark, `start` must hold all that `wrap` made, for `'a`.
    pub unsafe fn open<'a>(&self, start: *const u8) -> Result<&'a [u8]> {
        // SAFETY: the caller's promise.
        unsafe {
            if start.is_null() || start.cast::<[u8; 2]>().read() != self.mark {
                return Err(invalid!(
                    "the {} was not made by Culvert's libucp; every process must load the same library",
                    self.what
                ));
            }
            let len = u16::from_le_bytes(start.add(2).cast::<[u8; 2]>().read());
            Ok(std::slice::from_raw_parts(start.add(4), len.into()))
        }
    }
}
