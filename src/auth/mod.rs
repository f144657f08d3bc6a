//! Who may log in, for every front end.

mod doorkeeper;
mod password;
mod throttle;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
pub use doorkeeper::{Attempt, Doorkeeper, Glance};
pub use password::{fast_hash, is_usable, slow_hash};

use crate::model::Name;

/// The user of a first start. Everybody knows its password, which is its name, so it stays local.
pub const GUEST: &str = "guest";

/// The text is for the log. A client learns only that its login was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("there is no such user")]
    UnknownUser,
    #[error("wrong password")]
    WrongPassword,
    #[error("the user has no password")]
    NoPassword,
    #[error("the user's password hash is malformed or too costly (set the password again)")]
    UnusableHash,
    #[error("it fails again, as it did the last time")]
    Repeated,
    #[error("too many logins from there have failed")]
    Throttled,
    #[error("it can only connect from loopback (add another user, or see allow_remote_guest)")]
    GuestFromAfar,
    #[error("the broker is stopping")]
    Stopped,
}

/// A digest under a key that never leaves the process.
type Fingerprint = [u8; 16];

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gave random bytes when the journal was opened");
    bytes
}

/// A name that nobody can guess.
pub fn generated_name(prefix: &str) -> Name {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(random::<16>())).into()
}
