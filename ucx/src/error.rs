//! The crate's one error type.

use std::io;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call or an operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A variable has a value that cannot be used.
    #[error("{0}")]
    Config(String),
    /// The operating system refused something.
    #[error("{0}")]
    System(String),
    /// The host has not that much memory, or a GPU not that much free.
    #[error("{0}")]
    OutOfMemory(String),
    /// An argument, an address or a key is not acceptable. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// No transport is common to both ends.
    #[error("{0}")]
    Unreachable(String),
    /// The peer went away or broke the protocol. Every operation on its endpoints fails from now on.
    #[error("{0}")]
    PeerFailed(String),
    /// The target no longer has the region that the key names. The endpoint stays usable.
    #[error("the target refused the access: the region that the key names is no longer registered")]
    Refused,
    /// A handler would have to wait for something that only a handler can bring about.
    #[error("a handler cannot wait for room to send this message: send it after the handler has returned")]
    WouldDeadlock,
    /// The connection was closed on purpose, at this end or at the other.
    #[error("the connection has been closed")]
    Closed,
    /// The program behind a listener has turned the connection down.
    #[error("{0}")]
    Rejected(String),
    /// The operation was [cancelled](crate::Request::cancel), and had no effect.
    #[error("the operation was cancelled")]
    Cancelled,
    /// A message was longer than the buffer that was to receive it. It has been dropped, and the buffer
    /// is unchanged.
    #[error(
        "a message of {len} bytes with tag {tag:#x} does not fit in a buffer of {capacity}; probe for its length first"
    )]
    Truncated {
        /// The message's tag.
        tag: u64,
        /// The message's length.
        len: usize,
        /// The buffer's length.
        capacity: usize,
    },
    /// The operation could wait for ever, because unexpected messages fill `UCX_UNEXPECTED_LIMIT` and hold a
    /// sender back. It had no effect, and may be tried again.
    #[error("{0}")]
    Flooded(String),
}

/// Says what was being attempted when a system call failed.
pub(crate) trait Attempting<T> {
    fn attempting(self, action: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Attempting<T> for Result<T, E> {
    fn attempting(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::System(format!("cannot {action}: {}", describe(cause))))
    }
}

/// The system's text for `cause`, with the remedy where there is a usual one.
pub(crate) fn describe(cause: impl Into<io::Error>) -> String {
    let cause = cause.into();
    match cause.raw_os_error() {
        Some(libc::EMFILE | libc::ETOOMANYREFS) => {
            format!("{cause}; raise the limit on open files (ulimit -n)")
        }
        _ => cause.to_string(),
    }
}
