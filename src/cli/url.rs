//! A broker's URL taken apart. No error here quotes the URL, because it may hold a password.

use std::fmt::Display;
use std::net::IpAddr;

use percent_encoding::percent_decode_str;
use rustls::CertificateError::{BadSignature, UnknownIssuer};
use rustls::Error::InvalidCertificate;
use ureq::http::Uri;

use super::error::{Error, Result, error};
use super::password;
use crate::transport::certificate_fault;

/// A kind of URL, and what messages say about it.
pub struct Scheme {
    /// With an `s` after it, it asks for TLS.
    pub name: &'static str,
    /// The defaults without TLS and with it.
    pub ports: [u16; 2],
    /// Where the user gives such a URL, and the authorities to trust for it.
    pub source: &'static str,
    pub ca_source: &'static str,
    pub example: &'static str,
    /// What to do if nothing answers. `source` follows it.
    pub if_absent: &'static str,
}

#[derive(Clone)]
pub struct Url {
    pub scheme: &'static Scheme,
    pub is_secure: bool,
    pub user: String,
    pub password: String,
    /// An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
    /// Still percent-encoded.
    pub path: String,
    pub query: String,
}

impl Url {
    /// At a terminal, asks for the password of a user who comes without one.
    pub fn parse(text: &str, scheme: &'static Scheme) -> Result<Self> {
        let (url, has_password) = Self::split(text, scheme)?;
        if has_password {
            return Ok(url);
        }
        if !password::can_ask() {
            return Err(scheme.invalid("has a user but no password, and there is no terminal to ask at"));
        }
        Ok(Self {
            password: password::ask(&format!("Password of '{}' at {}", url.user, url.address()))?,
            ..url
        })
    }

    /// The same, but a URL with no user has the login of `other`.
    pub fn parse_beside(text: &str, scheme: &'static Scheme, other: &Self) -> Result<Self> {
        let url = Self::parse(text, scheme)?;
        let Self { user, password, .. } = if text.contains('@') { &url } else { other }.clone();
        Ok(Self { user, password, ..url })
    }

    /// The one in the path, if any.
    pub fn vhost(&self) -> Option<String> {
        self.path.strip_prefix('/').filter(|name| !name.is_empty()).map(decode)
    }

    fn split(text: &str, scheme: &'static Scheme) -> Result<(Self, bool)> {
        let name = scheme.name;
        let (is_secure, rest) = match text.trim().split_once("://") {
            Some((given, rest)) if given.eq_ignore_ascii_case(name) => (false, rest),
            Some((given, rest)) if given.eq_ignore_ascii_case(&format!("{name}s")) => (true, rest),
            _ => return Err(scheme.invalid(&format!("must start with {name}:// or {name}s://"))),
        };
        // Cutting at the last `@` first keeps a password with a bare `/` or `#` out of the host.
        let (login, place) = rest.rsplit_once('@').unwrap_or(("guest:guest", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));

        let uri: Uri = format!("{name}://{place}").parse().map_err(|_| scheme.invalid("is malformed"))?;
        let (host, authority) =
            uri.host().zip(uri.authority()).ok_or_else(|| scheme.invalid("has no host"))?;
        let port = match uri.port_u16() {
            _ if host.is_empty() => return Err(scheme.invalid("has no host")),
            Some(port) => port,
            None if authority == host => scheme.ports[usize::from(is_secure)],
            None => return Err(scheme.invalid("has a port that is not a number up to 65535")),
        };
        let url = Self {
            scheme,
            is_secure,
            user: decode(user),
            password: decode(password),
            host: host.to_owned(),
            port,
            path: uri.path().to_owned(),
            query: uri.query().unwrap_or_default().to_owned(),
        };
        Ok((url, login.contains(':')))
    }

    /// `host:port`, which is all of a URL that messages show.
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        match self.bare_host().parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
            Err(_) => self.host.eq_ignore_ascii_case("localhost"),
        }
    }

    pub fn login_refused(&self, cause: impl Display) -> Error {
        error!(
            "cannot log in to {} as '{}': {cause} (check the user and password in {}; guest works only on \
             the broker's own machine)",
            self.address(),
            self.user,
            self.scheme.source
        )
    }

    pub fn tls_failed(&self, cause: &rustls::Error) -> Error {
        if let Some(fault) = certificate_fault(cause) {
            return error!("no TLS with {}: {fault}", self.address());
        }
        let Scheme { name, source, ca_source, .. } = self.scheme;
        let advice = match cause {
            InvalidCertificate(UnknownIssuer | BadSignature) => {
                format!("give the authority that signed it with {ca_source}")
            }
            InvalidCertificate(_) => format!("it must be a server's, current, and for the host in {source}"),
            _ => format!("if that port has no TLS, use {name}://"),
        };
        error!("no TLS with {}: {cause} ({advice})", self.address())
    }
}

impl Scheme {
    fn invalid(&self, fault: &str) -> Error {
        error!("the URL in {} {fault} (it should look like {})", self.source, self.example)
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
    use crate::cli::client::AMQP;

    #[test]
    fn missing_parts_take_their_defaults() {
        let url = Url::parse("amqp://[::1]", &AMQP).unwrap();
        assert_eq!([&url.user, &url.password, &url.address()], ["guest", "guest", "[::1]:5672"]);
        assert!(url.is_loopback() && !url.is_secure);
        assert_eq!(Url::parse("AMQPS://mq", &AMQP).unwrap().address(), "mq:5671");
    }

    #[test]
    fn a_password_may_be_encoded_or_bare() {
        for text in ["amqp://ann:1%2F%40%23%3A@mq:1/%2f?a=b", "amqp://ann:1/@#:@mq:1/%2f?a=b"] {
            let url = Url::parse(text, &AMQP).unwrap();
            assert_eq!(
                [&url.password, &url.address(), &url.path, &url.query],
                ["1/@#:", "mq:1", "/%2f", "a=b"]
            );
            assert!(!url.is_loopback());
        }
    }

    #[test]
    fn errors_name_the_fault_and_not_the_password() {
        for (text, fault) in [
            ("ann:secret@mq", "must start with amqp://"),
            ("amqp://ann:secret", "port"),
            ("amqp://ann:secret@mq:70000", "port"),
            ("amqp://ann:secret@:1", "no host"),
            ("amqp://ann:secret@m q", "malformed"),
        ] {
            let error = Url::parse(text, &AMQP).err().unwrap().to_string();
            assert!(error.contains(fault) && !error.contains("secret"), "{text}: {error}");
        }
    }
}
