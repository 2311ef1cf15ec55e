//! Waiting for a local variable to change.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use conduit::{Error, Result};

use crate::runtime::{Runtime, check_aligned};

/// A test of an integer variable, as `shmem/internal.h` declares it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Comparison {
    variable: *const u8,
    /// Converted to 64 bits as C does.
    value: u64,
    /// One of the `SHMEM_CMP_` constants.
    operator: i32,
    /// 2, 4 or 8.
    width: u8,
    is_signed: bool,
}

/// For each `SHMEM_CMP_` constant, whether it holds when the variable is less, equal and greater.
const OUTCOMES: [[bool; 3]; 6] = [
    [false, true, false],
    [true, false, true],
    [false, false, true],
    [true, true, false],
    [true, false, false],
    [false, true, true],
];

impl Runtime {
    /// Checks the comparison, and returns a function that says whether it holds.
    #[inline]
    fn tester(&self, comparison: Comparison) -> Result<impl Fn() -> bool> {
        let Comparison { variable, value, operator, width, is_signed } = comparison;
        self.resolve("ivar", variable, width.into())?;
        check_aligned("ivar", variable, width.into())?;
        let Some(&outcomes) = OUTCOMES.get(operator as usize) else {
            return Err(Error::Invalid(format!(
                "cmp is {operator}; it must be one of the SHMEM_CMP_ constants"
            )));
        };
        // With its top bit at bit 63, and that flipped if it is a sign, any integer orders as a u64.
        let (shift, sign) = (64 - 8 * u32::from(width), u64::from(is_signed) << 63);
        let (ordered, variable) = (move |bits: u64| (bits << shift) ^ sign, variable.cast_mut());
        Ok(move || {
            // SAFETY: the variable is symmetric and aligned.
            let bits = unsafe {
                match width {
                    8 => AtomicU64::from_ptr(variable.cast()).load(Acquire),
                    4 => AtomicU32::from_ptr(variable.cast()).load(Acquire).into(),
                    _ => AtomicU16::from_ptr(variable.cast()).load(Acquire).into(),
                }
            };
            outcomes[(ordered(bits).cmp(&ordered(value)) as i8 + 1) as usize]
        })
    }

    /// The `wait_until` routines.
    #[inline]
    pub fn wait_until(&self, comparison: Comparison) -> Result<()> {
        self.tester(comparison).map(|holds| self.job.wait_until(holds))
    }

    /// The `test` routines.
    pub fn test(&self, comparison: Comparison) -> Result<bool> {
        let holds = self.tester(comparison)?;
        if holds() && self.job.all_mapped() {
            return Ok(true);
        }
        self.job.progress();
        Ok(holds())
    }
}
