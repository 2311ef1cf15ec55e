//! The reports of `-v`, `-b` and `-s`.

use std::env::consts::ARCH;
use std::io::{Result, Write};
use std::time::{Duration, Instant, SystemTime};

use rustix::time::{ClockId, clock_getres};
use ucx::internal::{Machine, config_files, library_path};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How long the timer is compared with the time of day.
const TIMER_TRIAL: Duration = Duration::from_millis(100);

pub fn version(out: &mut impl Write) -> Result<()> {
    let path = library_path().unwrap_or_else(|| "unknown".into());
    writeln!(out, "# Library version: {VERSION}")?;
    writeln!(out, "# Library path: {}", path.display())?;
    writeln!(out, "# Implementation: Culvert")?;
    for file in config_files() {
        let state = if file.exists() { "" } else { " (absent)" };
        writeln!(out, "# Configuration file: {}{state}", file.display())?;
    }
    Ok(())
}

/// Scripts search this for UCX's names, so those are used where UCX has one.
pub fn build(out: &mut impl Write) -> Result<()> {
    let texts = [("PACKAGE_NAME", "culvert"), ("PACKAGE_VERSION", VERSION), ("TARGET_ARCH", ARCH)];
    let switches =
        [("ENABLE_ASSERT", cfg!(debug_assertions)), ("ENABLE_MT", true), ("ENABLE_PARAMS_CHECK", true)];
    for (name, on) in switches {
        writeln!(out, "#define {name:25} {}", u8::from(on))?;
    }
    for (name, text) in texts {
        writeln!(out, "#define {name:25} {text:?}")?;
    }
    Ok(())
}

pub fn system(out: &mut impl Write) -> Result<()> {
    let tick = clock_getres(ClockId::Monotonic);
    let tick_micros = tick.tv_sec as f64 * 1e6 + tick.tv_nsec as f64 / 1e3;
    writeln!(out, "# Timer frequency: {:.3} MHz", 1.0 / tick_micros)?;
    writeln!(out, "# Timer accuracy: {:.3} %", 100.0 * timer_accuracy())?;
    for (label, fact) in Machine::LABELS.iter().zip(Machine::detect().facts()) {
        writeln!(out, "# {label}: {fact}")?;
    }
    Ok(())
}

/// How well the clock behind all timeouts agrees with the time of day, from 0 to 1.
fn timer_accuracy() -> f64 {
    let (timer, day) = (Instant::now(), SystemTime::now());
    std::thread::sleep(TIMER_TRIAL);
    let (timer, day) = (timer.elapsed(), day.elapsed().unwrap_or_default());
    timer.min(day).div_duration_f64(timer.max(day))
}
