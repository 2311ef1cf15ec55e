//! Status codes. They say little, so the reason for a failure goes to the log.

use std::ffi::c_void;

use ucx::Error;

/// `say!(Info, "format", arguments)`
macro_rules! say {
    ($level:ident, $($text:tt)+) => {
        if ucx::internal::is_logged(log::Level::$level) {
            ucx::internal::log(log::Level::$level, format_args!($($text)+));
        }
    };
}

/// Logs the mistake, and gives `INVALID_PARAM`.
macro_rules! invalid {
    ($($text:tt)+) => {{
        say!(Error, $($text)+);
        $crate::status::Status::INVALID_PARAM
    }};
}

/// Gives `UNSUPPORTED`. Clients try features out, so it is no error in the log.
macro_rules! unsupported {
    ($($text:tt)+) => {{
        say!(Info, "not supported: {}", format_args!($($text)+));
        $crate::status::Status::UNSUPPORTED
    }};
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub i8);

pub type Result<T> = std::result::Result<T, Status>;

/// A request, or else a status.
pub type StatusPointer = *mut c_void;

impl Status {
    pub const OK: Self = Self(0);
    pub const IN_PROGRESS: Self = Self(1);
    pub const NO_RESOURCE: Self = Self(-2);
    pub const IO_ERROR: Self = Self(-3);
    pub const NO_MEMORY: Self = Self(-4);
    pub const INVALID_PARAM: Self = Self(-5);
    pub const UNREACHABLE: Self = Self(-6);
    pub const INVALID_ADDRESS: Self = Self(-7);
    pub const TRUNCATED: Self = Self(-9);
    pub const BUSY: Self = Self(-15);
    pub const CANCELED: Self = Self(-16);
    pub const EXCEEDS_LIMIT: Self = Self(-21);
    pub const UNSUPPORTED: Self = Self(-22);
    pub const REJECTED: Self = Self(-23);
    pub const NOT_CONNECTED: Self = Self(-24);
    pub const CONNECTION_RESET: Self = Self(-25);
    const LAST: isize = -100;

    #[inline(always)]
    pub fn pointer(self) -> StatusPointer {
        std::ptr::without_provenance_mut(self.0 as usize)
    }

    /// `IN_PROGRESS` for a request.
    #[inline(always)]
    pub fn of(pointer: StatusPointer) -> Self {
        match pointer.addr() as isize {
            code @ Self::LAST..=0 => Self(code as i8),
            _ => Self::IN_PROGRESS,
        }
    }
}

impl From<Error> for Status {
    #[cold]
    fn from(error: Error) -> Self {
        use log::Level::{Debug, Error as Loud, Info};
        let (status, level) = match &error {
            Error::Config(_) | Error::Invalid(_) => (Self::INVALID_PARAM, Loud),
            Error::OutOfMemory(_) => (Self::NO_MEMORY, Loud),
            Error::Unreachable(_) => (Self::UNREACHABLE, Loud),
            Error::Refused => (Self::INVALID_ADDRESS, Loud),
            Error::Flooded(_) => (Self::EXCEEDS_LIMIT, Loud),
            Error::PeerFailed(reason) if reason.starts_with("cannot connect") => (Self::NOT_CONNECTED, Info),
            Error::PeerFailed(_) => (Self::CONNECTION_RESET, Info),
            Error::Rejected(_) => (Self::REJECTED, Info),
            Error::Closed => (Self::CONNECTION_RESET, Debug),
            Error::Cancelled => (Self::CANCELED, Debug),
            Error::Truncated { .. } => (Self::TRUNCATED, Debug),
            Error::System(reason) if is_due_to(reason, libc::EADDRINUSE) => (Self::BUSY, Loud),
            Error::System(reason) if is_due_to(reason, libc::ENOMEM) => (Self::NO_MEMORY, Loud),
            _ => (Self::IO_ERROR, Loud),
        };
        if ucx::internal::is_logged(level) {
            ucx::internal::log(level, format_args!("{error}"));
        }
        status
    }
}

fn is_due_to(reason: &str, code: i32) -> bool {
    reason.contains(&std::io::Error::from_raw_os_error(code).to_string())
}

/// Says what the system refused.
pub fn refused(action: &str, cause: impl Into<std::io::Error>) -> Status {
    Error::System(format!("cannot {action}: {}", cause.into())).into()
}

/// Runs the body of an export that returns a status.
#[inline(always)]
pub fn status(body: impl FnOnce() -> Result<()>) -> Status {
    body().err().unwrap_or(Status::OK)
}

/// Runs the body of an export that returns a request.
#[inline(always)]
pub fn pointer(body: impl FnOnce() -> Result<StatusPointer>) -> StatusPointer {
    body().unwrap_or_else(Status::pointer)
}
