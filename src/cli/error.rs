//! Why a command fails, in words for a person: what was wrong, then in brackets what to do.

use std::fmt::Display;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<crate::broker::StoreError> for Error {
    fn from(error: crate::broker::StoreError) -> Self {
        Self(error.to_string())
    }
}

/// Makes an [`Error`] as `format!` makes a string.
macro_rules! error {
    ($($format:tt)*) => {
        $crate::cli::error::Error(format!($($format)*))
    };
}
pub(super) use error;

pub trait Context<T> {
    /// Says what failed, ahead of the cause.
    fn context(self, what: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| error!("{what}: {cause}"))
    }
}
