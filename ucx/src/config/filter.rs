//! The lines of `ucx.conf` that keep a section to some machines.

use std::ffi::CString;
use std::sync::LazyLock;

use crate::sys::cpu::Machine;

/// Most files have no filter, and never pay for this.
static MACHINE: LazyLock<Machine> = LazyLock::new(Machine::detect);

/// Whether this machine passes the filter `name`, or `None` if that is not a filter.
pub fn passes(name: &str, pattern: &str) -> Option<bool> {
    let index = Machine::LABELS.iter().position(|label| label.eq_ignore_ascii_case(name))?;
    Some(matches(pattern, MACHINE.facts()[index]))
}

fn matches(pattern: &str, text: &str) -> bool {
    let (Ok(pattern), Ok(text)) = (CString::new(pattern), CString::new(text)) else { return false };
    // SAFETY: both strings end in a zero and outlive the call.
    unsafe { libc::fnmatch(pattern.as_ptr(), text.as_ptr(), libc::FNM_CASEFOLD) == 0 }
}
