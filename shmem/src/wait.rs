//! Waiting for local variables to change.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use conduit::{Error, Result};

use crate::context::push_written;
use crate::rma::check_local;
use crate::runtime::{Runtime, byte_count, check_aligned};

/// A test of integer variables, as `c/internal.h` declares it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Comparison {
    variables: *const u8,
    /// Of the variables' type.
    values: *const u8,
    /// One of the `SHMEM_CMP_` constants.
    operator: i32,
    /// 2, 4 or 8.
    width: u8,
    is_signed: bool,
    /// Each variable has a value of its own.
    is_vector: bool,
}

/// The variables that a routine for many looks at, as `c/internal.h` declares it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct WaitSet {
    comparison: Comparison,
    count: usize,
    /// Null, or for each variable whether it is left out.
    status: *const i32,
    /// The routine waits, and does not only test.
    waits: bool,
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

const SYMBOLS: [&str; 6] = ["==", "!=", ">", "<=", "<", ">="];

/// A comparison that has been checked.
#[derive(Clone, Copy)]
struct Tester {
    comparison: Comparison,
    outcomes: [bool; 3],
}

impl Tester {
    /// # Safety
    /// `array` must hold an aligned integer of this width at `index`.
    #[inline]
    unsafe fn load(self, array: *const u8, index: usize) -> u64 {
        let word = array.wrapping_add(index * usize::from(self.comparison.width)).cast_mut();
        // SAFETY: the caller's promise.
        unsafe {
            match self.comparison.width {
                8 => AtomicU64::from_ptr(word.cast()).load(Acquire),
                4 => AtomicU32::from_ptr(word.cast()).load(Acquire).into(),
                _ => AtomicU16::from_ptr(word.cast()).load(Acquire).into(),
            }
        }
    }

    /// The bits of a variable, if it passes.
    ///
    /// # Safety
    /// The index must be among those that were checked, and have a value.
    #[inline]
    unsafe fn passing(self, index: usize) -> Option<u64> {
        let Comparison { variables, values, width, is_signed, is_vector, .. } = self.comparison;
        // With its top bit at bit 63, and that flipped if it is a sign, any integer orders as a u64.
        let ordered = |bits: u64| (bits << (64 - 8 * u32::from(width))) ^ u64::from(is_signed) << 63;
        // SAFETY: the caller's promise.
        let (value, bits) =
            unsafe { (self.load(values, if is_vector { index } else { 0 }), self.load(variables, index)) };
        self.outcomes[(ordered(bits).cmp(&ordered(value)) as i8 + 1) as usize].then_some(bits)
    }
}

impl WaitSet {
    /// The indices that are not left out, from `first` round to the one before.
    ///
    /// # Safety
    /// `status` must be null, or readable for all variables as long as the result is used.
    unsafe fn indices(self, first: usize) -> impl Iterator<Item = usize> {
        // SAFETY: the caller's promise.
        (first..self.count)
            .chain(0..first)
            .filter(move |&index| self.status.is_null() || unsafe { *self.status.add(index) } == 0)
    }
}

/// A search that always began at the same place, or went round in step with its callers, could miss a variable for
/// ever.
fn scattered_below(limit: usize) -> usize {
    static STATE: AtomicU64 = AtomicU64::new(0);
    let state = STATE.load(Relaxed).wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    STATE.store(state, Relaxed);
    ((u128::from(state) * limit as u128) >> 64) as usize
}

impl Runtime {
    #[inline]
    pub(crate) fn push_before_waiting(&self) {
        if !self.job.all_mapped() {
            push_written();
        }
    }

    /// Makes progress until `condition` holds. `describe` is called only if the job is stuck.
    #[inline]
    pub(crate) fn wait_for(&self, describe: impl Fn() -> String, condition: impl FnMut() -> bool) {
        self.push_before_waiting();
        self.job.wait_described(describe, condition);
    }

    /// For a routine that the program may be calling in a loop until something arrives.
    pub(crate) fn progress(&self) {
        self.push_before_waiting();
        self.job.progress();
    }

    /// What `look` finds, either at last or at once.
    #[inline]
    pub(crate) fn find_or_wait<T>(
        &self,
        waits: bool,
        describe: impl Fn() -> String,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let mut found = None;
        if waits {
            self.wait_for(describe, || {
                found = look();
                found.is_some()
            });
            return found;
        }
        self.job.all_mapped().then(&mut look).flatten().or_else(|| {
            self.progress();
            look()
        })
    }

    /// A wait for one variable.
    ///
    /// # Safety
    /// As for [`Tester::passing`].
    #[cold]
    unsafe fn describe(&self, tester: Tester, index: usize) -> String {
        let Comparison { variables, values, operator, width, is_signed, is_vector } = tester.comparison;
        let spare = 64 - 8 * u32::from(width);
        let show = |bits: u64| {
            if is_signed { ((bits << spare) as i64 >> spare).to_string() } else { bits.to_string() }
        };
        // SAFETY: the caller's promise.
        let [value, now] = unsafe {
            [tester.load(values, if is_vector { index } else { 0 }), tester.load(variables, index)]
        }
        .map(show);
        let name = self.name(variables.wrapping_add(index * usize::from(width)));
        format!("waiting until {name} {} {value}; it is {now}", SYMBOLS[operator as usize])
    }

    /// A wait for a set, by the first variable that does not pass.
    ///
    /// # Safety
    /// As for [`look_at_all`](Self::look_at_all), and the tester must be that of the set.
    #[cold]
    unsafe fn describe_set(&self, tester: Tester, set: WaitSet, needed: &str) -> String {
        // SAFETY: the caller's promise.
        unsafe {
            let first = set.indices(0).find(|&index| tester.passing(index).is_none()).unwrap_or(0);
            format!(
                "{} (of {} variables, {needed} must pass)",
                self.describe(tester, first),
                set.indices(0).count()
            )
        }
    }

    #[inline]
    fn tester(&self, role: &str, comparison: Comparison, count: usize) -> Result<Tester> {
        let Comparison { variables, values, operator, width, .. } = comparison;
        let Some(&outcomes) = OUTCOMES.get(operator as usize) else {
            return Err(Error::Invalid(format!(
                "cmp is {operator}; it must be one of the SHMEM_CMP_ constants"
            )));
        };
        if count > 0 {
            self.resolve(role, variables, byte_count(count, width.into())?)?;
            check_aligned(role, variables, width.into())?;
            check_local("cmp_values", values)?;
            check_aligned("cmp_values", values, width.into())?;
        }
        Ok(Tester { comparison, outcomes })
    }

    /// The `wait_until` and `test` routines, and `shmem_signal_wait_until`: the bits that passed.
    ///
    /// # Safety
    /// The value must be readable.
    #[inline]
    pub unsafe fn look_at_one(&self, comparison: Comparison, waits: bool) -> Result<Option<u64>> {
        let tester = self.tester("ivar", comparison, 1)?;
        // SAFETY: the variable has been checked, and the caller's promise covers the value.
        Ok(unsafe { self.find_or_wait(waits, || self.describe(tester, 0), || tester.passing(0)) })
    }

    /// `shmem_signal_fetch`.
    pub fn fetch_signal(&self, address: *const u64) -> Result<u64> {
        self.resolve("sig_addr", address.cast(), size_of::<u64>())?;
        check_aligned("sig_addr", address.cast(), size_of::<u64>())?;
        if !self.job.all_mapped() {
            self.progress();
        }
        // SAFETY: the word is symmetric and aligned.
        Ok(unsafe { AtomicU64::from_ptr(address.cast_mut()) }.load(Acquire))
    }

    /// The `_all` routines: whether all variables passed.
    ///
    /// # Safety
    /// The values, and the status if there is one, must be readable for all variables.
    pub unsafe fn look_at_all(&self, set: WaitSet) -> Result<bool> {
        let tester = self.tester("ivars", set.comparison, set.count)?;
        // SAFETY: the variables have been checked, and the caller's promise covers the rest.
        unsafe {
            // One that has passed is not looked at again.
            let mut rest = set.indices(0).peekable();
            let all_passed = || {
                while rest.next_if(|&index| tester.passing(index).is_some()).is_some() {}
                rest.peek().is_none().then_some(())
            };
            Ok(self.find_or_wait(set.waits, || self.describe_set(tester, set, "all"), all_passed).is_some())
        }
    }

    /// The `_any` routines: a variable that passed.
    ///
    /// # Safety
    /// As for [`look_at_all`](Self::look_at_all).
    pub unsafe fn look_for_any(&self, set: WaitSet) -> Result<Option<usize>> {
        let (tester, first) = (self.tester("ivars", set.comparison, set.count)?, scattered_below(set.count));
        // SAFETY: the variables have been checked, and the caller's promise covers the rest.
        unsafe {
            let waits = set.waits && set.indices(0).next().is_some();
            Ok(self.find_or_wait(
                waits,
                || self.describe_set(tester, set, "one"),
                || set.indices(first).find(|&index| tester.passing(index).is_some()),
            ))
        }
    }

    /// The `_some` routines: how many variables passed. Their indices go to `passed`.
    ///
    /// # Safety
    /// As for [`look_at_all`](Self::look_at_all), and `passed` must be writable for all variables.
    pub unsafe fn look_for_some(&self, set: WaitSet, passed: *mut usize) -> Result<usize> {
        let tester = self.tester("ivars", set.comparison, set.count)?;
        // SAFETY: the variables have been checked, and the caller's promise covers the rest.
        unsafe {
            if set.indices(0).next().is_none() {
                return Ok(0);
            }
            check_local("indices", passed.cast())?;
            let list = || {
                let passing = set.indices(0).filter(|&index| tester.passing(index).is_some());
                passing.enumerate().inspect(|&(place, index)| passed.add(place).write(index)).count()
            };
            Ok(self
                .find_or_wait(
                    set.waits,
                    || self.describe_set(tester, set, "one"),
                    || Some(list()).filter(|&count| count > 0),
                )
                .unwrap_or(0))
        }
    }
}
