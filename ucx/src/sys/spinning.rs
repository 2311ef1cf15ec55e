//! The wait between two looks at a line that another core will write.

use super::cpu;

/// On Zen 5 a `pause` takes 30 ns, nearly half the time that the line needs to cross. So many fences take as long.
const FENCES_PER_PAUSE: u32 = 6;

/// Whether one `pause` is a large part of a line's crossing.
#[inline(always)]
pub fn pauses_are_long() -> bool {
    cpu::amd_family().is_some_and(|family| family >= cpu::ZEN_5)
}

/// Takes the time of one `pause`, or less if `has_come` holds before. Returns whether it has held.
#[inline(always)]
pub fn pause_for(mut has_come: impl FnMut() -> bool) -> bool {
    let (is_fenced, mut looks) = (pauses_are_long(), 0);
    loop {
        if is_fenced {
            finish_loads()
        } else {
            std::hint::spin_loop()
        }
        looks += 1;
        let is_over = has_come();
        if is_over || !is_fenced || looks == FENCES_PER_PAUSE {
            return is_over;
        }
    }
}

/// Like `pause`, it keeps the core from running ahead with looks that it would have to take back.
#[inline(always)]
fn finish_loads() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
}

#[test]
fn a_pause_ends_and_asks_no_more_once_it_has_been_told_yes() {
    let mut answers = [true].into_iter();
    assert!(pause_for(|| answers.next().unwrap()));
    let mut looks = 0;
    assert!(!pause_for(|| (looks += 1, false).1));
    assert!((1..=FENCES_PER_PAUSE).contains(&looks));
}
