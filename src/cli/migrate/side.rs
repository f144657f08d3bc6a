//! One of the two brokers, by HTTP and by AMQP.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;

use serde_json::Value as Json;

use crate::cli::api::{Api, items};
use crate::cli::client::{Connection, Dialer};
use crate::cli::error::{Result, error};
use crate::cli::url::{Scheme, Url};
use crate::model::{PRODUCT, Value};

pub struct Side {
    pub api: Api,
    dialer: Dialer,
    overview: Json,
}

impl Side {
    pub fn new(
        api: Api,
        amqp_url: Option<&str>,
        scheme: &'static Scheme,
        ca_file: Option<&Path>,
    ) -> Result<Self> {
        let overview = api.overview()?;
        let url = match amqp_url {
            Some(text) => Url::parse_beside(text, scheme, &api.url)?,
            None => announced(&api.url, &overview, scheme)?,
        };
        Ok(Self { api, dialer: Dialer::new(url, ca_file)?, overview })
    }

    pub fn is_hutchmq(&self) -> bool {
        self.overview["product_name"] == PRODUCT
    }

    pub fn amqp_url(&self) -> &Url {
        &self.dialer.url
    }

    /// Behind a container's or a proxy's ports, the one that a broker announces may lead to another broker.
    pub async fn connect(&self, vhost: &str) -> Result<Connection> {
        let mut connection = self.dialer.connect(vhost, "hutchmq migrate").await?;
        let agrees = |property: &str, field: &str| {
            let both = connection.server.get(property).zip(self.overview[field].as_str());
            both.is_none_or(|(by_amqp, by_http)| by_amqp == Value::text(by_http))
        };
        if agrees("product", "product_name") && agrees("cluster_name", "cluster_name") {
            return Ok(connection);
        }
        connection.close().await?;
        let (amqp, http) = (self.amqp_url(), &self.api.url);
        let Scheme { if_absent, source, .. } = amqp.scheme;
        Err(error!("{} is another broker than {} ({if_absent} {source})", amqp.address(), http.address()))
    }
}

/// The API's host and user, with the port of an AMQP listener. TLS is never given up unasked.
fn announced(http: &Url, overview: &Json, scheme: &'static Scheme) -> Result<Url> {
    let port_of = |protocol: &str| {
        let listeners =
            items(&overview["listeners"]).iter().filter(|listener| listener["protocol"] == protocol);
        let nearest = listeners.min_by_key(|listener| listener["node"] != overview["node"])?;
        u16::try_from(nearest["port"].as_u64()?).ok()
    };
    let plain = port_of("amqp").filter(|_| !http.is_secure);
    let Some(port) = plain.or_else(|| port_of("amqp/ssl")) else {
        let (Scheme { if_absent, source, .. }, tls) = (scheme, if http.is_secure { " with TLS" } else { "" });
        return Err(error!("{} names no AMQP listener{tls} ({if_absent} {source})", http.address()));
    };
    Ok(Url {
        scheme,
        is_secure: plain.is_none(),
        port,
        path: String::new(),
        query: String::new(),
        ..http.clone()
    })
}

pub fn check_apart(old: &Url, new: &Url) -> Result<()> {
    let resolve =
        |url: &Url| -> Vec<SocketAddr> { url.address().to_socket_addrs().into_iter().flatten().collect() };
    let places = resolve(new);
    if resolve(old).iter().any(|place| places.contains(place)) {
        let (address, old, new) = (old.address(), old.scheme.source, new.scheme.source);
        return Err(error!(
            "both brokers are at {address} (the old one goes in {old}, and the new one in {new})"
        ));
    }
    Ok(())
}
