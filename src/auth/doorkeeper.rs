//! Judges logins, and logs those that it refuses.
//!
//! Every failure that counts costs one slow hash, whatever its cause, so that its time says nothing of the user.

use std::collections::HashMap;
use std::hint::black_box;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::password::{matches, slow_hash};
use super::throttle::{Guess, Throttle};
use super::{Fingerprint, GUEST, LoginError, random};
use crate::model::{HashAlgorithm, MAX_SHORT, PasswordHash, User};

const MAX_PROVEN: usize = 50_000;

/// Refusals that cost their client nothing must not fill the log.
const LOG_EVERY: Duration = Duration::from_secs(1);

pub struct Doorkeeper {
    allows_remote_guest: bool,
    key: [u8; 32],
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    throttle: Throttle,
    /// The password that a slow hash has been found to match. A new password has a new hash, so none goes stale.
    proven: HashMap<Fingerprint, Fingerprint>,
    quiet_until: Option<Instant>,
}

pub struct Attempt {
    name: Box<[u8]>,
    password: Box<[u8]>,
    /// The user's hash, and its fingerprint.
    stored: Result<(PasswordHash, Fingerprint), LoginError>,
    guess: Guess,
}

/// What can be said of an attempt at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glance {
    Decided(Result<(), LoginError>),
    /// It has been counted and logged, and is yet to take its time.
    Failed(LoginError),
    Undecided,
}

impl Doorkeeper {
    pub fn new(allows_remote_guest: bool) -> Self {
        Self { allows_remote_guest, key: random(), memory: Mutex::default() }
    }

    /// `user` is the one of that name, if there is one.
    pub fn attempt(&self, name: &[u8], password: &[u8], from: IpAddr, user: Option<&User>) -> Attempt {
        let hash = user.ok_or(LoginError::UnknownUser);
        let hash = hash.and_then(|user| user.password.clone().ok_or(LoginError::NoPassword));
        let identity = hash.as_ref().map_or(Fingerprint::default(), |hash| {
            self.fingerprint(&[hash.algorithm as u8], hash.text.as_bytes())
        });
        let guess = Guess {
            from,
            user: self.fingerprint(&[], name),
            password: self.fingerprint(&identity, password),
        };
        let name = name[..name.len().min(MAX_SHORT)].into();
        Attempt { name, password: password.into(), stored: hash.map(|hash| (hash, identity)), guess }
    }

    pub fn glance(&self, attempt: &Attempt, now: Instant) -> Glance {
        let (mut memory, guess) = (self.memory(), attempt.guess);
        let bar = if self.is_stray_guest(&attempt.name, guess.from) {
            Some(LoginError::GuestFromAfar)
        } else if memory.throttle.is_spent(guess, now) {
            Some(LoginError::Throttled)
        } else {
            memory.throttle.is_repeat(guess).then_some(LoginError::Repeated)
        };
        if let Some(error) = bar {
            if memory.quiet_until.is_none_or(|until| now >= until) {
                memory.quiet_until = Some(now + LOG_EVERY);
                log(&attempt.name, guess.from, error);
            }
            return Glance::Decided(Err(error));
        }
        let verdict = match &attempt.stored {
            Ok((hash, identity)) if hash.algorithm == HashAlgorithm::Argon2id => {
                let Some(proven) = memory.proven.get(identity) else { return Glance::Undecided };
                bool::from(proven.ct_eq(&guess.password)).then_some(()).ok_or(LoginError::WrongPassword)
            }
            _ => attempt.check(),
        };
        memory.note(attempt, verdict, now);
        verdict.map_or_else(Glance::Failed, |()| Glance::Decided(Ok(())))
    }

    /// Does what the glance has left to do. It blocks for one slow hash.
    pub fn examine(&self, attempt: &Attempt, glance: Glance, now: Instant) -> Result<(), LoginError> {
        match glance {
            Glance::Decided(verdict) => verdict,
            Glance::Failed(error) => {
                black_box(slow_hash(&attempt.password));
                Err(error)
            }
            Glance::Undecided => {
                let verdict = attempt.check();
                let mut memory = self.memory();
                memory.note(attempt, verdict, now);
                if let (Ok(()), Ok((_, identity))) = (verdict, &attempt.stored) {
                    if memory.proven.len() >= MAX_PROVEN {
                        memory.proven.clear();
                    }
                    memory.proven.insert(*identity, attempt.guess.password);
                }
                verdict
            }
        }
    }

    /// For a client whose certificate has proved its name.
    pub fn admit(&self, name: &[u8], from: IpAddr, user: Option<User>) -> Result<User, LoginError> {
        let user = if self.is_stray_guest(name, from) {
            Err(LoginError::GuestFromAfar)
        } else {
            user.ok_or(LoginError::UnknownUser)
        };
        user.inspect_err(|error| log(name, from, *error))
    }

    fn is_stray_guest(&self, name: &[u8], from: IpAddr) -> bool {
        name == GUEST.as_bytes() && !self.allows_remote_guest && !from.to_canonical().is_loopback()
    }

    fn fingerprint(&self, context: &[u8], text: &[u8]) -> Fingerprint {
        let digest = Sha256::new().chain_update(self.key).chain_update(context).chain_update(text).finalize();
        *digest.first_chunk().expect("a digest is longer")
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("nothing panics with the lock")
    }
}

impl Attempt {
    fn check(&self) -> Result<(), LoginError> {
        let (hash, _) = self.stored.as_ref().map_err(|error| *error)?;
        let is_right = matches(hash, &self.password).ok_or(LoginError::UnusableHash)?;
        // As in RabbitMQ, where the hash of the empty password marks a user who has only a certificate.
        if is_right && !self.password.is_empty() { Ok(()) } else { Err(LoginError::WrongPassword) }
    }
}

impl Memory {
    fn note(&mut self, attempt: &Attempt, verdict: Result<(), LoginError>, now: Instant) {
        match verdict {
            Ok(()) => self.throttle.succeeded(attempt.guess, now),
            Err(error) => {
                self.throttle.failed(attempt.guess, now);
                log(&attempt.name, attempt.guess.from, error);
            }
        }
    }
}

fn log(name: &[u8], from: IpAddr, error: LoginError) {
    let (name, from) = (String::from_utf8_lossy(name), from.to_canonical());
    tracing::warn!("refused a login from {from} as {name:?}: {error}");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::auth::fast_hash;

    const HERE: &str = "127.0.0.1";
    const IN: Glance = Glance::Decided(Ok(()));

    fn user(name: &str, hash: PasswordHash) -> User {
        User { name: name.into(), password: Some(hash), tags: Vec::new() }
    }

    fn attempt(keeper: &Doorkeeper, user: &User, password: &str, from: &str) -> Attempt {
        keeper.attempt(user.name.as_bytes(), password.as_bytes(), from.parse().unwrap(), Some(user))
    }

    #[test]
    fn guest_logs_in_from_loopback_only_unless_allowed() {
        let guest = user(GUEST, fast_hash(b"guest"));
        let glance = |is_allowed, from| {
            let keeper = Doorkeeper::new(is_allowed);
            keeper.glance(&attempt(&keeper, &guest, "guest", from), Instant::now())
        };
        for local in [HERE, "127.8.9.1", "::1", "::ffff:127.0.0.1"] {
            assert_eq!(glance(false, local), IN);
        }
        for remote in ["192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1"] {
            assert_eq!(glance(false, remote), Glance::Decided(Err(LoginError::GuestFromAfar)));
            assert_eq!(glance(true, remote), IN);
            let certified =
                Doorkeeper::new(false).admit(b"guest", remote.parse().unwrap(), Some(guest.clone()));
            assert_eq!(certified, Err(LoginError::GuestFromAfar));
        }
    }

    #[test]
    fn slow_hash_is_worked_out_once_and_proves_nothing_for_the_next_one() {
        let (keeper, now) = (Doorkeeper::new(false), Instant::now());
        let (before, after) = (user("a", slow_hash(b"old")), user("a", slow_hash(b"new")));
        let glance = |user, password| keeper.glance(&attempt(&keeper, user, password, HERE), now);
        assert_eq!(glance(&before, "old"), Glance::Undecided);
        assert_eq!(keeper.examine(&attempt(&keeper, &before, "old", HERE), Glance::Undecided, now), Ok(()));
        assert_eq!(glance(&before, "old"), IN);
        assert_eq!(glance(&before, "new"), Glance::Failed(LoginError::WrongPassword));
        assert_eq!([glance(&after, "old"), glance(&after, "new")], [Glance::Undecided; 2]);
    }

    #[test]
    fn every_kind_of_failure_has_yet_to_take_its_time() {
        let (keeper, from) = (Doorkeeper::new(false), HERE.parse().unwrap());
        let blank = user("a", fast_hash(b""));
        for (user, error) in [
            (None, LoginError::UnknownUser),
            (Some(&blank), LoginError::WrongPassword),
            (Some(&User { password: None, ..blank.clone() }), LoginError::NoPassword),
        ] {
            assert_eq!(
                keeper.glance(&keeper.attempt(b"a", b"", from, user), Instant::now()),
                Glance::Failed(error)
            );
        }
    }

    #[test]
    fn guesses_are_throttled_and_one_stale_password_is_not() {
        let (keeper, now, user) = (Doorkeeper::new(false), Instant::now(), user("a", fast_hash(b"right")));
        let glance = |password: &str, from| keeper.glance(&attempt(&keeper, &user, password, from), now);
        glance("stale", HERE);
        (0..100).for_each(|_| assert_eq!(glance("stale", HERE), Glance::Decided(Err(LoginError::Repeated))));
        assert_eq!(glance("right", HERE), IN);

        (0..9).for_each(|guess| assert!(matches!(glance(&guess.to_string(), HERE), Glance::Failed(_))));
        assert_eq!(glance("right", HERE), Glance::Decided(Err(LoginError::Throttled)));
        assert_eq!(glance("right", "192.0.2.1"), IN);
    }
}
