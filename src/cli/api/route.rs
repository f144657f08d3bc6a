//! Paths under `/api`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Default)]
pub struct Route {
    /// With the query.
    pub(super) path: String,
    pub(super) vhost: Option<String>,
    /// The kind and name of what the path is about. The kind is also a command.
    pub(super) subject: Option<(&'static str, String)>,
}

impl Route {
    pub fn at(path: &str) -> Self {
        Self { path: format!("/{path}"), ..Self::default() }
    }

    /// All the queues, exchanges or bindings of a virtual host.
    pub fn all(kind: &'static str, vhost: &str) -> Self {
        Self::at(&format!("{kind}s")).within(Some(vhost))
    }

    pub fn one(kind: &'static str, vhost: &str, name: &str) -> Self {
        Self::all(kind, vhost).about(kind, name)
    }

    pub fn group(vhost: &str, stream: &str, name: &str) -> Self {
        Self::all("group", vhost).join([stream]).about("group", name)
    }

    /// A user, a virtual host or a connection, whose names are unique in the whole broker.
    pub fn global(kind: &'static str, name: &str) -> Self {
        Self::at(&format!("{kind}s")).about(kind, name)
    }

    /// For the listings that the API files under a virtual host.
    pub fn under(vhost: Option<&str>, listing: &str) -> Self {
        vhost.map_or_else(|| Self::at(listing), |vhost| Self::all("vhost", vhost).join([listing]))
    }

    /// Adds the virtual host, if there is one.
    pub fn within(self, vhost: Option<&str>) -> Self {
        let Some(vhost) = vhost else { return self };
        Self { vhost: Some(vhost.to_owned()), ..self.join([vhost]) }
    }

    /// Adds the name of what a 404 would mean is missing.
    pub fn about(self, kind: &'static str, name: &str) -> Self {
        Self { subject: Some((kind, name.to_owned())), ..self.join([name]) }
    }

    pub fn join<const N: usize>(mut self, segments: [&str; N]) -> Self {
        for segment in segments {
            self.path.push('/');
            self.path.extend(utf8_percent_encode(segment, ENCODED));
        }
        self
    }

    pub fn parameter(mut self, name: &str, value: &str) -> Self {
        self.path.extend([if self.path.contains('?') { "&" } else { "?" }, name, "="]);
        self.path.extend(utf8_percent_encode(value, ENCODED));
        self
    }

    pub fn flag(self, name: &str, set: bool) -> Self {
        if set { self.parameter(name, "true") } else { self }
    }
}
