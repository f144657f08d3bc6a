//! Who is asking, and whether their tags let them. What they may do to a queue or an exchange is for the
//! engine to say.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::client::{self, Caller};
use super::error::{ApiError, Result};
use super::sessions::Sessions;
use crate::broker::Broker;
use crate::model::{EntityKey, Refusal, User};

/// The console sends this. A page of another site cannot, since we allow it no request with a preflight.
const CONSOLE: &str = "x-hutchmq-console";

/// If the path names a virtual host, all but administrators also need a permission in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// No login.
    Anyone,
    /// Any of the four tags.
    Management,
    /// The same, but `monitoring` needs no permission in the virtual host.
    Observer,
    Policymaker,
    Monitoring,
    Administrator,
}

impl Role {
    pub fn is_held_by(self, user: &User) -> bool {
        let tags: &[&str] = match self {
            Self::Anyone => return true,
            Self::Management | Self::Observer => &["management", "policymaker", "monitoring"],
            Self::Policymaker => &["policymaker"],
            Self::Monitoring => &["monitoring"],
            Self::Administrator => &[],
        };
        user.has_tag(User::ADMINISTRATOR) || tags.iter().any(|tag| user.has_tag(tag))
    }

    pub fn require(self, user: &User) -> Result<()> {
        match self {
            _ if self.is_held_by(user) => Ok(()),
            _ if !Self::Management.is_held_by(user) => Err(ApiError::Forbidden("Not management user")),
            Self::Administrator => Err(ApiError::Forbidden("Not administrator user")),
            Self::Monitoring => Err(ApiError::Forbidden("Not monitor user")),
            _ => Err(ApiError::NOT_THEIRS),
        }
    }

    /// Whether the user needs no permission to look into a virtual host.
    pub fn sees_all_vhosts(self, user: &User) -> bool {
        if self == Self::Observer { Self::Monitoring } else { Self::Administrator }.is_held_by(user)
    }
}

/// Stands before each route, and leaves a [`Caller`] for its handler.
pub async fn guard(
    State((broker, role)): State<(Broker, Role)>,
    request: Request,
    next: Next,
) -> Result<Response> {
    if role == Role::Anyone {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let user = identify(&broker, &parts).await?;
    role.require(&user)?;
    let path = client::path(&mut parts).await?;
    if let Some(vhost) = path.get("vhost").filter(|_| !role.sees_all_vhosts(&user)) {
        let permission = EntityKey::Permission { user: user.name.clone(), vhost: vhost.clone() };
        if broker.entity(permission).await?.is_none() {
            let key = EntityKey::Vhost(vhost.clone());
            return Err(match (broker.entity(key.clone()).await?, role) {
                (None, _) => ApiError::answering(&parts.method, &Refusal::NoSuchEntity(key), vhost),
                (_, Role::Policymaker) => ApiError::NOT_THEIRS,
                _ => ApiError::Forbidden("User not authorised to access virtual host"),
            });
        }
    }
    parts.extensions.insert(Caller { user, path });
    Ok(next.run(Request::from_parts(parts, body)).await)
}

async fn identify(broker: &Broker, parts: &Parts) -> Result<User> {
    let from_console = parts.headers.contains_key(CONSOLE);
    // A password that the browser remembers must not keep the console logged in.
    if let Some(credentials) = basic_credentials(&parts.headers).filter(|_| !from_console) {
        let ConnectInfo(address) = client::extension::<ConnectInfo<SocketAddr>>(parts);
        let mut fields = credentials.splitn(2, |byte| *byte == b':');
        let (user, password) = fields.next().zip(fields.next()).ok_or(ApiError::NotLoggedIn)?;
        return Ok(broker.login(user, password, address.ip()).await?);
    }
    if !from_console && !parts.method.is_safe() {
        return Err(ApiError::NotLoggedIn);
    }
    client::extension::<Arc<Sessions>>(parts).user(broker, &parts.headers).await
}

fn basic_credentials(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    BASE64_STANDARD.decode(encoded).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))
}

/// Stands before all routes, for what only a browser needs.
pub async fn shield(request: Request, next: Next) -> Response {
    let from_console = request.headers().contains_key(CONSOLE);
    // A browser adds the password that it remembers to a form that any page submits.
    let mut response = if !request.method().is_safe() && !from_console && is_foreign(request.headers()) {
        ApiError::Forbidden("Requests from other sites can change nothing").into_response()
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    if from_console {
        // It would open the browser's own login dialog.
        headers.remove(header::WWW_AUTHENTICATE);
    }
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// Browsers say which site asks only over HTTPS and on loopback. Elsewhere there is just the origin to go by.
fn is_foreign(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text("host"),
        (None, None) => false,
    }
}
