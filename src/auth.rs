//! Who may log in, for every front end.

use std::net::IpAddr;

use crate::model::Name;

const GUEST: &str = "guest";

/// The text is for the log. A client learns only that its login was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("wrong user name or password for {0:?}")]
    Credentials(String),
    #[error("user {GUEST:?} can only connect from loopback")]
    GuestFromAfar,
}

/// Returns the user's name. There is one user, whose password everybody knows, so it stays local.
pub fn login(user: &[u8], password: &[u8], from: IpAddr) -> Result<Name, LoginError> {
    if user != GUEST.as_bytes() || password != GUEST.as_bytes() {
        return Err(LoginError::Credentials(
            String::from_utf8_lossy(&user[..user.len().min(64)]).into_owned(),
        ));
    }
    if from.to_canonical().is_loopback() { Ok(GUEST.into()) } else { Err(LoginError::GuestFromAfar) }
}

pub async fn first_start(broker: &crate::broker::Broker) {
    use crate::model::*;
    let (mut link, user, vhost, all) =
        (broker.connect(), Name::from(GUEST), Name::from(DEFAULT_VHOST), || ".*".into());
    if link.call(Call::List(Query::Entity(EntityKey::User(user.clone())))).await.is_err() {
        let entities = [
            Entity::Vhost(Vhost { name: vhost.clone(), ..Vhost::default() }),
            Entity::User(User { name: user.clone(), password: None, tags: vec![User::ADMINISTRATOR.into()] }),
            Entity::Permission(Permission { user, vhost, configure: all(), write: all(), read: all() }),
        ];
        let declarations = entities.map(Declaration::Entity).into();
        let _ = link
            .call(Admin::Import(Import { declarations, dry_run: false, skip_refused: false }).into())
            .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guest_logs_in_from_loopback_only() {
        let from = |address: &str| login(b"guest", b"guest", address.parse().unwrap());
        for local in ["127.0.0.1", "127.8.9.1", "::1", "::ffff:127.0.0.1"] {
            assert_eq!(from(local), Ok("guest".into()));
        }
        for remote in ["192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1"] {
            assert_eq!(from(remote), Err(LoginError::GuestFromAfar));
        }
    }
}
