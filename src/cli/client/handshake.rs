//! From a URL to an open channel.

use std::io;
use std::path::Path;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::Connection;
use super::connection::FRAME_MAX;
use crate::amqp::wire::{Long, Method};
use crate::cli::error::{Result, error};
use crate::cli::tls::Roots;
use crate::cli::url::Url;
use crate::model::{TableBuf, Value};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The least `frame_max` that the protocol allows.
const FRAME_MIN: usize = 4096;

/// Opens connections to one broker.
pub struct Dialer {
    pub url: Url,
    tls: Option<TlsConnector>,
    heartbeat: Option<u16>,
}

impl Dialer {
    pub fn new(url: Url, ca_file: Option<&Path>) -> Result<Self> {
        let tls = url.is_secure.then(|| Roots::load(ca_file)?.for_amqp()).transpose()?;
        Ok(Self { heartbeat: heartbeat(&url)?, url, tls })
    }

    /// Opens a connection and its channel. Operators see the connection under `name`.
    pub async fn connect(&self, vhost: &str, name: &str) -> Result<Connection> {
        let mut connection = self.greet().await?;

        let capabilities = ["authentication_failure_close", "connection.blocked", "consumer_cancel_notify"];
        let capabilities: TableBuf = capabilities.into_iter().map(|name| (name, Value::Bool(true))).collect();
        let properties = TableBuf::from_iter([
            ("product", Value::text("hutchmq")),
            ("version", Value::text(env!("CARGO_PKG_VERSION"))),
            ("connection_name", Value::text(name)),
            ("capabilities", Value::Table(capabilities.as_table())),
        ]);
        let login = format!("\0{}\0{}", self.url.user, self.url.password);
        connection.send(Method::ConnectionStartOk {
            properties: properties.as_table(),
            mechanism: "PLAIN",
            response: Long(login.as_bytes()),
            locale: "en_US",
        });
        let offer = connection.reply(|method| match method {
            Method::ConnectionTune { frame_max, heartbeat, .. } => Some((frame_max as usize, heartbeat)),
            _ => None,
        });
        let (offered_frame_max, offered_heartbeat) =
            offer.await.map_err(|cause| self.url.login_refused(cause))?;

        let frame_max =
            if offered_frame_max == 0 { FRAME_MAX } else { offered_frame_max.clamp(FRAME_MIN, FRAME_MAX) };
        let heartbeat = self.heartbeat.unwrap_or(offered_heartbeat);
        connection.send(Method::ConnectionTuneOk { channel_max: 1, frame_max: frame_max as u32, heartbeat });
        connection.tune(frame_max, Duration::from_secs(heartbeat.into()));
        connection.call(Method::ConnectionOpen { vhost }, Method::ConnectionOpenOk {}).await?;
        connection.call(Method::ChannelOpen {}, Method::ChannelOpenOk {}).await?;
        Ok(connection)
    }

    /// Connects, and waits for the other end to show that it speaks AMQP.
    async fn greet(&self) -> Result<Connection> {
        let (address, scheme) = (self.url.address(), self.url.scheme);
        let dialled =
            timeout(CONNECT_TIMEOUT, self.dial()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let mut connection = dialled.map_err(|cause| match cause.downcast::<rustls::Error>() {
            Ok(cause) => self.url.tls_failed(&cause),
            Err(cause) => {
                error!("cannot connect to {address}: {cause} ({} {})", scheme.if_absent, scheme.source)
            }
        })?;
        let start = connection.reply(|method| match method {
            Method::ConnectionStart { properties, .. } => Some(properties.to_buf()),
            _ => None,
        });
        let Ok(Ok(server)) = timeout(CONNECT_TIMEOUT, start).await else {
            return Err(error!(
                "{address} does not answer in AMQP 0-9-1 (unless the broker is stopping, has no leader or wants a client \
                 certificate, check {}; the usual port is 5672, and 5671 for amqps://)",
                scheme.source
            ));
        };
        connection.server = server;
        Ok(connection)
    }

    async fn dial(&self) -> io::Result<Connection> {
        let socket = TcpStream::connect(self.url.address()).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Connection::new(socket)) };
        let name = ServerName::try_from(self.url.bare_host().to_owned()).map_err(io::Error::other)?;
        Ok(Connection::new(tls.connect(name, socket).await?))
    }
}

/// The seconds in the URL's `heartbeat` parameter.
fn heartbeat(url: &Url) -> Result<Option<u16>> {
    if url.query.is_empty() {
        return Ok(None);
    }
    let seconds = url.query.strip_prefix("heartbeat=").and_then(|seconds| seconds.parse().ok());
    seconds.map(Some).ok_or_else(|| {
        error!("the only parameter of the URL in {} is ?heartbeat=SECONDS, up to 65535", url.scheme.source)
    })
}
