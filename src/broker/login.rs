//! Logins. The user comes from the engine, and slow hashes are worked out away from it, a few at a time.

use std::net::IpAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Broker, blocking};
use crate::auth::{self, Attempt, Doorkeeper, Glance, LoginError};
use crate::model::{Entity, EntityKey, PasswordHash, User};

const MAX_HASHERS: usize = 4;
const MEMORY_PER_HASHER: usize = 256 << 20;

pub struct Logins {
    keeper: Doorkeeper,
    hashers: Arc<Semaphore>,
}

impl Logins {
    /// A flood of logins gets half of the cores at most.
    pub fn new(allows_remote_guest: bool, memory: usize) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let hashers = (cores / 2).min(memory / MEMORY_PER_HASHER).clamp(1, MAX_HASHERS);
        Self { keeper: Doorkeeper::new(allows_remote_guest), hashers: Arc::new(Semaphore::new(hashers)) }
    }

    async fn hasher(&self) -> OwnedSemaphorePermit {
        self.hashers.clone().acquire_owned().await.expect("it is never closed")
    }
}

impl Broker {
    /// A refusal has been logged, and counts against the address.
    pub async fn login(&self, name: &[u8], password: &[u8], from: IpAddr) -> Result<User, LoginError> {
        let user = self.user(name).await?;
        self.judge(self.0.logins.keeper.attempt(name, password, from, user.as_ref())).await?;
        user.ok_or(LoginError::UnknownUser)
    }

    /// The same for a client whose certificate has proved its name.
    pub async fn login_certified(&self, name: &str, from: IpAddr) -> Result<User, LoginError> {
        self.0.logins.keeper.admit(name.as_bytes(), from, self.user(name.as_bytes()).await?)
    }

    pub async fn hash_password(&self, password: &str) -> PasswordHash {
        let password = password.to_owned();
        hash(self.0.logins.hasher().await, move || auth::slow_hash(password.as_bytes())).await
    }

    async fn judge(&self, attempt: Attempt) -> Result<(), LoginError> {
        let logins = &self.0.logins;
        let mut glance = logins.keeper.glance(&attempt, Instant::now());
        if let Glance::Decided(verdict) = glance {
            return verdict;
        }
        let hasher = logins.hasher().await;
        // In a storm, one of those who were ahead has proved the password, or they have spent the guesses.
        if glance == Glance::Undecided {
            glance = logins.keeper.glance(&attempt, Instant::now());
        }
        if let Glance::Decided(verdict) = glance {
            return verdict;
        }
        let broker = self.clone();
        hash(hasher, move || broker.0.logins.keeper.examine(&attempt, glance, Instant::now())).await
    }

    async fn user(&self, name: &[u8]) -> Result<Option<User>, LoginError> {
        let Ok(name) = str::from_utf8(name) else { return Ok(None) };
        match self.entity(EntityKey::User(name.into())).await.map_err(|_| LoginError::Stopped)? {
            Some(Entity::User(user)) => Ok(Some(user)),
            _ => Ok(None),
        }
    }
}

/// The work keeps its permit even if the caller goes away. On an idle broker the allocator gives its memory back
/// as its thread ends, ten seconds later.
async fn hash<T: Send + 'static>(
    permit: OwnedSemaphorePermit,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    blocking(move || {
        let _permit = permit;
        work()
    })
    .await
}
