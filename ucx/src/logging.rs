//! Logging to standard error at the level of `UCX_LOG_LEVEL`.
//!
//! The logger is private to this crate: the process-wide one belongs to the program.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use log::{Level, LevelFilter, Log, Record};

static LEVEL: AtomicUsize = AtomicUsize::new(LevelFilter::Warn as usize);

static LOGGER: LazyLock<env_logger::Logger> = LazyLock::new(|| {
    env_logger::Builder::new()
        .filter_level(LevelFilter::Trace)
        .is_test(cfg!(test))
        .format(|line, record| writeln!(line, "{} UCX {:5} {}", stamp(), record.level(), record.args()))
        .build()
});

/// When and where a line is written.
fn stamp() -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    format!("[{}.{:06}] [{host}:{}]", now.as_secs(), now.subsec_micros(), std::process::id())
}

/// Prints lines that were asked for by name, whatever the level, and in one piece.
pub fn print(text: &str) {
    let stamp = stamp();
    // There is nobody to tell if standard error is closed.
    _ = std::io::stderr()
        .write_all(String::from_iter(text.lines().map(|line| format!("{stamp}   {line}\n"))).as_bytes());
}

pub fn set_level(level: LevelFilter) {
    LEVEL.store(level as usize, Ordering::Relaxed);
}

/// Whether a line of this level would be printed.
pub fn enabled(level: Level) -> bool {
    level as usize <= LEVEL.load(Ordering::Relaxed)
}

/// Prints a line, whatever the level in force.
#[cold]
pub fn write(level: Level, text: std::fmt::Arguments<'_>) {
    LOGGER.log(&Record::builder().level(level).args(text).build());
}

/// `emit!(Info, "format", arguments)`
macro_rules! emit {
    ($level:ident, $($text:tt)+) => {
        if $crate::logging::enabled(log::Level::$level) {
            $crate::logging::write(log::Level::$level, format_args!($($text)+));
        }
    };
}
pub(crate) use emit;
