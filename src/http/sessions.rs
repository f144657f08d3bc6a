//! Logins that a cookie stands for. They are kept in memory, so a restart ends them.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::time::Instant;

use super::access::Role;
use super::body::{self, Body};
use super::client::Client;
use super::error::{ApiError, Result};
use crate::auth;
use crate::broker::Broker;
use crate::definitions::Fields;
use crate::model::{Entity, EntityKey, User};

const LIFETIME: Duration = Duration::from_secs(8 * 60 * 60);

/// Past either, a login ends the oldest session: of its user, or of all.
const MAX_PER_USER: usize = 100;
const MAX_SESSIONS: usize = 4096;

/// Anybody can make the broker hold this much for each connection.
const MAX_LOGIN: usize = 16 << 10;

type Token = [u8; 32];

struct Session {
    token: Token,
    /// As they were at the login.
    user: User,
    ends: Instant,
}

/// The oldest is first.
#[derive(Default)]
pub struct Sessions(Mutex<VecDeque<Session>>);

impl Sessions {
    /// The user whose cookie is in `headers`, with the tags that they have now.
    pub async fn user(&self, broker: &Broker, headers: &HeaderMap) -> Result<User> {
        let then = token(headers).and_then(|token| self.holder(&token, Instant::now()));
        let then = then.ok_or(ApiError::NotLoggedIn)?;
        match broker.entity(EntityKey::User(then.name)).await? {
            Some(Entity::User(now)) if now.password == then.password => Ok(now),
            _ => Err(ApiError::NotLoggedIn),
        }
    }

    /// For a deleted user, whose sessions an import of the same password would bring back.
    pub fn end_all_of(&self, user: &str) {
        self.lock().retain(|session| &*session.user.name != user);
    }

    fn begin(&self, token: Token, user: User, now: Instant) {
        let mut sessions = self.lock();
        sessions.retain(|session| session.ends > now);
        let is_own = |session: &Session| session.user.name == user.name;
        if sessions.iter().filter(|session| is_own(session)).count() >= MAX_PER_USER {
            sessions.iter().position(is_own).and_then(|oldest| sessions.remove(oldest));
        } else if sessions.len() >= MAX_SESSIONS {
            sessions.pop_front();
        }
        sessions.push_back(Session { token, user, ends: now + LIFETIME });
    }

    fn holder(&self, token: &Token, now: Instant) -> Option<User> {
        let sessions = self.lock();
        let session = sessions.iter().rfind(|session| session.has(token))?;
        (session.ends > now).then(|| session.user.clone())
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Session {
    fn has(&self, token: &Token) -> bool {
        self.token.ct_eq(token).into()
    }
}

/// Browsers share cookies among the ports of a host, so the name tells brokers apart.
fn cookie_name(headers: &HeaderMap) -> String {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.and_then(|host| host.port_u16()).map_or("hutchmq".into(), |port| format!("hutchmq-{port}"))
}

fn token(headers: &HeaderMap) -> Option<Token> {
    let prefix = format!("{}=", cookie_name(headers));
    let lines = headers.get_all(header::COOKIE).into_iter();
    let mut cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let value = cookies.find_map(|cookie| cookie.trim_ascii().strip_prefix(prefix.as_bytes()))?;
    BASE64_URL_SAFE_NO_PAD.decode(value).ok()?.try_into().ok()
}

fn set_cookie(headers: &HeaderMap, value: &str, lifetime: Duration) -> [(header::HeaderName, String); 1] {
    // The origin also tells of TLS that ends at a proxy.
    let is_secure =
        headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let (name, seconds, secure) =
        (cookie_name(headers), lifetime.as_secs(), if is_secure { "; Secure" } else { "" });
    [(
        header::SET_COOKIE,
        format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"),
    )]
}

fn identity(user: &User) -> Json<Value> {
    Json(json!({ "name": user.name, "tags": user.tags, "is_internal_user": true }))
}

pub async fn whoami(client: Client) -> Json<Value> {
    identity(&client.user)
}

pub async fn log_in(
    State(broker): State<Broker>,
    ConnectInfo(address): ConnectInfo<SocketAddr>,
    Extension(sessions): Extension<Arc<Sessions>>,
    headers: HeaderMap,
    request: Request,
) -> Result<impl IntoResponse> {
    let Body(mut body) = Body::parse(&body::read(request, &broker, MAX_LOGIN).await?)?;
    let (name, password) = (body.need("username", Fields::text)?, body.need("password", Fields::text)?);
    let user = broker.login(name.as_bytes(), password.as_bytes(), address.ip()).await?;
    Role::Management.require(&user)?;
    let token = auth::random();
    sessions.begin(token, user.clone(), Instant::now());
    Ok((set_cookie(&headers, &BASE64_URL_SAFE_NO_PAD.encode(token), LIFETIME), identity(&user)))
}

pub async fn log_out(Extension(sessions): Extension<Arc<Sessions>>, headers: HeaderMap) -> impl IntoResponse {
    if let Some(token) = token(&headers) {
        sessions.lock().retain(|session| !session.has(&token));
    }
    (StatusCode::NO_CONTENT, set_cookie(&headers, "", Duration::ZERO))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(number: usize) -> Token {
        let mut token = Token::default();
        token[..size_of::<usize>()].copy_from_slice(&number.to_le_bytes());
        token
    }

    fn user(name: impl ToString) -> User {
        User { name: name.to_string().into(), password: None, tags: Vec::new() }
    }

    #[test]
    fn session_ends_on_time() {
        let (sessions, start) = (Sessions::default(), Instant::now());
        sessions.begin(numbered(1), user("ada"), start);
        assert_eq!(sessions.holder(&numbered(1), start + LIFETIME / 2), Some(user("ada")));
        assert_eq!(sessions.holder(&numbered(2), start), None);
        assert_eq!(sessions.holder(&numbered(1), start + LIFETIME), None);
    }

    #[test]
    fn many_logins_push_out_their_own_users_first_and_stay_bounded() {
        let (sessions, now) = (Sessions::default(), Instant::now());
        let is_open = |number| sessions.holder(&numbered(number), now).is_some();
        sessions.begin(numbered(0), user("ada"), now);
        (1..=MAX_PER_USER + 1).for_each(|number| sessions.begin(numbered(number), user("eve"), now));
        assert_eq!([0, 1, 2].map(is_open), [true, false, true]);

        (1000..1000 + MAX_SESSIONS).for_each(|number| sessions.begin(numbered(number), user(number), now));
        assert_eq!(sessions.lock().len(), MAX_SESSIONS);
        assert_eq!([0, 1000].map(is_open), [false, true]);
    }
}
