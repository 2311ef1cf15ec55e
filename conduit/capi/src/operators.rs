//! The operator that a reduction's type and operation codes stand for.

use std::ffi::c_void;

use conduit::{Elementwise, Operator, Result};

use crate::codes::dt::{DBL, FLT, I32, I64, U32, U64, USER as USER_TYPE};
use crate::codes::op::{ADD, AND, MAX, MIN, MULT, OR, USER, USER_NC, XOR};
use crate::failure::invalid;
use crate::restrictions::while_reducing;

/// A `gex_Coll_ReduceFn_t`. Its result replaces the right operand.
pub type Function = unsafe extern "C" fn(left: *const u8, right: *mut u8, count: usize, data: *const c_void);

pub enum Chosen {
    BuiltIn { operator: &'static dyn Operator, size: usize },
    User { function: Function, data: *const c_void, size: usize, commutative: bool },
}

// SAFETY: the specification lets any thread call a client's function with its data.
unsafe impl Send for Chosen {}
// SAFETY: as above.
unsafe impl Sync for Chosen {}

macro_rules! operators {
    ($op:expr, $type:ty, $($code:pat => $function:expr),+) => {
        match $op {
            $($code => Some(&const { Elementwise::<$type, _>::commutative($function) } as &dyn Operator),)+
            _ => None,
        }
    };
}

macro_rules! of_integers {
    ($op:expr, $type:ty) => {
        operators!($op, $type, ADD => <$type>::wrapping_add, MULT => <$type>::wrapping_mul,
            MIN => <$type>::min, MAX => <$type>::max, AND => |a, b| a & b, OR => |a, b| a | b, XOR => |a, b| a ^ b)
    };
}

macro_rules! of_floats {
    ($op:expr, $type:ty) => {
        operators!($op, $type, ADD => |a, b| a + b, MULT => |a, b| a * b, MIN => <$type>::min, MAX => <$type>::max)
    };
}

impl Chosen {
    #[inline]
    pub fn new(
        kind: u32,
        size: usize,
        op: u32,
        function: Option<Function>,
        data: *const c_void,
    ) -> Result<Self> {
        let (name, proper_size, built_in) = match kind {
            I32 => ("I32", 4, of_integers!(op, i32)),
            U32 => ("U32", 4, of_integers!(op, u32)),
            I64 => ("I64", 8, of_integers!(op, i64)),
            U64 => ("U64", 8, of_integers!(op, u64)),
            FLT => ("FLT", 4, of_floats!(op, f32)),
            DBL => ("DBL", 8, of_floats!(op, f64)),
            USER_TYPE => ("USER", size, None),
            _ => return Err(invalid(format!("the type is {kind:#x}, and must be one of GEX_DT_*"))),
        };
        if size != proper_size {
            return Err(invalid(format!(
                "the type's size is given as {size}, but GEX_DT_{name} has {proper_size} bytes"
            )));
        }
        if let USER | USER_NC = op {
            let function =
                function.ok_or_else(|| invalid("a user's operation needs a function, not NULL"))?;
            return Ok(Self::User { function, data, size, commutative: op == USER });
        }
        built_in.map(|operator| Self::BuiltIn { operator, size }).ok_or_else(|| {
            invalid(format!(
                "the operation {op:#x} does not reduce GEX_DT_{name}; use GEX_OP_USER, or for numbers ADD, MULT, \
                 MIN or MAX, or for integers AND, OR or XOR"
            ))
        })
    }
}

impl Operator for Chosen {
    #[inline]
    fn element_size(&self) -> usize {
        let (Self::BuiltIn { size, .. } | Self::User { size, .. }) = *self;
        size
    }

    fn is_commutative(&self) -> bool {
        !matches!(self, Self::User { commutative: false, .. })
    }

    #[inline]
    unsafe fn combine(&self, left: *mut u8, right: *const u8, count: usize) {
        // SAFETY: the caller vouches for the arrays, and the client for its function.
        unsafe {
            match *self {
                Self::BuiltIn { operator, .. } => operator.combine(left, right, count),
                Self::User { function, data, commutative: true, .. } => {
                    while_reducing(|| function(right, left, count, data));
                }
                Self::User { function, data, size, commutative: false } => {
                    let mut aligned = Vec::<u128>::with_capacity((size * count).div_ceil(size_of::<u128>()));
                    let result = aligned.as_mut_ptr().cast::<u8>();
                    result.copy_from_nonoverlapping(right, size * count);
                    while_reducing(|| function(left, result, count, data));
                    left.copy_from_nonoverlapping(result, size * count);
                }
            }
        }
    }
}
