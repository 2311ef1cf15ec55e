//! What went wrong, in words for the user.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Mutex;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

impl Failure {
    pub fn within(self, place: impl Display) -> Self {
        Self(format!("{place}: {self}"))
    }

    pub fn exit(self) -> ! {
        self.exit_after(|_| ())
    }

    /// Ends the process without unwinding, since operations under way still use their buffers.
    pub fn exit_after(self, last_words: impl FnOnce(&Self)) -> ! {
        // Only the first failure is told: the others follow from it.
        static FIRST: Mutex<()> = Mutex::new(());
        let _first = FIRST.lock();
        complain(&self);
        last_words(&self);
        std::process::exit(1)
    }
}

/// Unlike `eprintln`, this does not panic on a closed pipe.
pub fn complain(message: impl Display) {
    let _ = writeln!(io::stderr(), "ucx_perftest: {message}");
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self(message)
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        Self(message.into())
    }
}

impl From<ucx::Error> for Failure {
    #[cold]
    fn from(error: ucx::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<lexopt::Error> for Failure {
    fn from(error: lexopt::Error) -> Self {
        Self(error.to_string())
    }
}
