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
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    env_logger::Builder::new()
        .filter_level(LevelFilter::Trace)
        .format(move |line, record| {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            let (seconds, micros, pid) = (now.as_secs(), now.subsec_micros(), std::process::id());
            writeln!(
                line,
                "[{seconds}.{micros:06}] [{host}:{pid}] UCX {:5} {}",
                record.level(),
                record.args()
            )
        })
        .build()
});

pub fn set_level(level: LevelFilter) {
    LEVEL.store(level as usize, Ordering::Relaxed);
}

pub fn enabled(level: Level) -> bool {
    level as usize <= LEVEL.load(Ordering::Relaxed)
}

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
