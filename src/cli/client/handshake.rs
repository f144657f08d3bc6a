//! From a URL to an open channel.

use std::time::Duration;

use clap::Args;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Connection;
use super::connection::FRAME_MAX;
use crate::amqp::wire::{Long, Method};
use crate::cli::error::{Context, Result, error};
use crate::cli::url::{self, Scheme, Url};
use crate::cli::values;
use crate::model::{TableBuf, Value};

const AMQP: Scheme = Scheme {
    name: "amqp",
    default_port: 5672,
    source: "--amqp-url or HUTCHMQ_AMQP_URL",
    example: "amqp://USER:PASSWORD@HOST:5672",
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The least `frame_max` that the protocol allows.
const FRAME_MIN: usize = 4096;

#[derive(Args)]
pub struct Broker {
    /// The broker, as amqp://USER:PASSWORD@HOST:PORT; the user is guest unless given
    #[arg(long, value_name = "URL", display_order = 100, env = "HUTCHMQ_AMQP_URL", hide_env_values = true)]
    #[arg(default_value = "amqp://127.0.0.1:5672")]
    amqp_url: String,
}

impl Broker {
    /// Opens a connection and its channel. Operators see the connection under `name`.
    pub async fn connect(&self, name: &str) -> Result<Connection> {
        let url = Url::parse(&self.amqp_url, &AMQP)?;
        let (vhost, heartbeat) = (vhost(&url)?, heartbeat(&url)?);
        let mut connection = greet(&url.address).await?;

        let capabilities = ["authentication_failure_close", "connection.blocked", "consumer_cancel_notify"];
        let capabilities: TableBuf = capabilities.into_iter().map(|name| (name, Value::Bool(true))).collect();
        let properties = TableBuf::from_iter([
            ("product", Value::text("hutchmq")),
            ("version", Value::text(env!("CARGO_PKG_VERSION"))),
            ("connection_name", Value::text(name)),
            ("capabilities", Value::Table(capabilities.as_table())),
        ]);
        let login = format!("\0{}\0{}", url.user, url.password);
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
            offer.await.map_err(|cause| url.login_refused(cause, &AMQP))?;

        let frame_max =
            if offered_frame_max == 0 { FRAME_MAX } else { offered_frame_max.clamp(FRAME_MIN, FRAME_MAX) };
        let heartbeat = heartbeat.unwrap_or(offered_heartbeat);
        connection.send(Method::ConnectionTuneOk { channel_max: 1, frame_max: frame_max as u32, heartbeat });
        connection.tune(frame_max, Duration::from_secs(heartbeat.into()));
        let opened =
            connection.call(Method::ConnectionOpen { vhost: &vhost }, Method::ConnectionOpenOk {}).await;
        opened.map_err(|cause| error!("{cause} (the vhost is the path in {})", AMQP.source))?;
        connection.call(Method::ChannelOpen {}, Method::ChannelOpenOk {}).await?;
        Ok(connection)
    }
}

/// Connects, and waits for the other end to show that it speaks AMQP.
async fn greet(address: &str) -> Result<Connection> {
    let source = AMQP.source;
    let socket = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
    let connection = socket.unwrap_or_else(|elapsed| Err(elapsed.into())).and_then(Connection::new);
    let mut connection = connection.map_err(|cause| {
        error!(
            "cannot connect to {address}: {cause} (start a broker with `hutchmq serve`, or name another \
             with {source})"
        )
    })?;
    let start = connection.reply(|method| matches!(method, Method::ConnectionStart { .. }).then_some(()));
    match timeout(CONNECT_TIMEOUT, start).await {
        Ok(Ok(())) => Ok(connection),
        _ => Err(error!(
            "{address} does not answer in AMQP 0-9-1 (unless the broker is stopping, check {source}; the usual port is 5672)"
        )),
    }
}

fn vhost(url: &Url) -> Result<String> {
    match url.path.strip_prefix('/').unwrap_or_default() {
        "" => Ok("/".to_owned()),
        path => values::short(&url::decode(path)).context(format_args!("bad vhost in {}", AMQP.source)),
    }
}

/// The seconds in the URL's `heartbeat` parameter.
fn heartbeat(url: &Url) -> Result<Option<u16>> {
    if url.query.is_empty() {
        return Ok(None);
    }
    let seconds = url.query.strip_prefix("heartbeat=").and_then(|seconds| seconds.parse().ok());
    seconds.map(Some).ok_or_else(|| {
        error!("the only parameter of the URL in {} is ?heartbeat=SECONDS, up to 65535", AMQP.source)
    })
}
