//! The one error type of the crate.

use std::io;
use std::path::PathBuf;

/// What can go wrong. Each message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Data or settings that cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// A device that is absent or failing.
    #[error("{0}")]
    Device(String),
    /// A step that needs more memory or bindings than the device has.
    #[error("the model is too large for this device: {0}")]
    TooLarge(String),
    /// A file that the system cannot read or write.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file whose contents are damaged, ambiguous or of another kind than expected.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it, and on which line if it has lines.
        problem: String,
    },
}

impl Error {
    /// Attaches `path` to a system error: `fs::read(path).map_err(Error::io(path))`.
    pub fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Formats an [`Error::Invalid`].
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)+));
        }
    }};
}

pub(crate) use {ensure, invalid};
