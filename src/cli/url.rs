//! A broker's URL taken apart. No error here quotes the URL, because it may hold a password.

use std::fmt::Display;
use std::net::SocketAddr;

use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use super::error::{Error, Result, error};

/// What tells the two kinds of URL apart.
pub struct Scheme {
    pub name: &'static str,
    pub default_port: u16,
    /// Where the user gives such a URL.
    pub source: &'static str,
    pub example: &'static str,
}

pub struct Url {
    pub user: String,
    pub password: String,
    /// `host:port`, which is all of a URL that messages show.
    pub address: String,
    /// Still percent-encoded.
    pub path: String,
    pub query: String,
}

impl Url {
    pub fn parse(text: &str, scheme: &Scheme) -> Result<Self> {
        let Scheme { name, default_port, source, example } = scheme;
        let invalid = |fault: &str| error!("the URL in {source} {fault} (it should look like {example})");

        let text = text.trim();
        let rest = match text.split_once("://") {
            Some((given, rest)) if given.eq_ignore_ascii_case(name) => rest,
            Some((given, _)) if given.eq_ignore_ascii_case(&format!("{name}s")) => {
                return Err(invalid("asks for TLS, which is not supported"));
            }
            _ => return Err(invalid(&format!("must start with {name}://"))),
        };
        // Cutting at the last `@` first keeps a password with a bare `/` or `#` out of the host.
        let (login, place) = rest.rsplit_once('@').unwrap_or(("guest:guest", rest));
        let (user, password) = login.split_once(':').ok_or_else(|| invalid("has a user but no password"))?;

        let uri: Uri = format!("{name}://{place}").parse().map_err(|_| invalid("is malformed"))?;
        let (host, authority) = uri.host().zip(uri.authority()).ok_or_else(|| invalid("has no host"))?;
        let port = match uri.port_u16() {
            _ if host.is_empty() => return Err(invalid("has no host")),
            Some(port) => port,
            None if authority == host => *default_port,
            None => return Err(invalid("has a port that is not a number up to 65535")),
        };
        Ok(Self {
            user: decode(user),
            password: decode(password),
            address: format!("{host}:{port}"),
            path: uri.path().to_owned(),
            query: uri.query().unwrap_or_default().to_owned(),
        })
    }

    pub fn login_refused(&self, cause: impl Display, scheme: &Scheme) -> Error {
        error!(
            "cannot log in to {} as '{}': {cause} (check the user and password in {}; guest works only on \
             the broker's own machine)",
            self.address, self.user, scheme.source
        )
    }

    pub fn is_loopback(&self) -> bool {
        match self.address.parse::<SocketAddr>() {
            Ok(address) => address.ip().to_canonical().is_loopback() || address.ip().is_unspecified(),
            Err(_) => self.address.to_ascii_lowercase().starts_with("localhost:"),
        }
    }
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// `text` without the user and password of a URL in it.
pub fn redact(text: &str) -> String {
    let parts = text.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or_else(|| text.to_owned(), |(scheme, place)| format!("{scheme}://...@{place}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const AMQP: Scheme = Scheme { name: "amqp", default_port: 5672, source: "--url", example: "amqp://host" };

    #[test]
    fn missing_parts_take_their_defaults() {
        let url = Url::parse("amqp://[::1]", &AMQP).unwrap();
        assert_eq!([&url.user, &url.password, &url.address], ["guest", "guest", "[::1]:5672"]);
        assert!(url.is_loopback());
    }

    #[test]
    fn a_password_may_be_encoded_or_bare() {
        for text in ["amqp://ann:1%2F%40%23%3A@mq:1/%2f?a=b", "amqp://ann:1/@#:@mq:1/%2f?a=b"] {
            let url = Url::parse(text, &AMQP).unwrap();
            assert_eq!(
                [&url.password, &url.address, &url.path, &url.query],
                ["1/@#:", "mq:1", "/%2f", "a=b"]
            );
            assert!(!url.is_loopback());
        }
    }

    #[test]
    fn errors_name_the_fault_and_not_the_password() {
        for (text, fault) in [
            ("ann:secret@mq", "must start with amqp://"),
            ("amqps://ann:secret@mq", "TLS"),
            ("amqp://ann:secret", "port"),
            ("amqp://ann:secret@mq:70000", "port"),
            ("amqp://ann:secret@:1", "no host"),
            ("amqp://ann:secret@m q", "malformed"),
            ("amqp://secret@mq", "no password"),
        ] {
            let error = Url::parse(text, &AMQP).err().unwrap().to_string();
            assert!(error.contains(fault) && !error.contains("secret"), "{text}: {error}");
        }
    }
}
