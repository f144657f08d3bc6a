//! The flags that tell the AMQP commands where to connect.

use std::path::PathBuf;

use clap::Args;
use tokio::sync::OnceCell;

use super::{Connection, Dialer};
use crate::cli::api::HTTP;
use crate::cli::error::{Context, Result};
use crate::cli::url::{Scheme, Url};
use crate::cli::values;
use crate::model::DEFAULT_VHOST;

pub const AMQP: Scheme = Scheme {
    name: "amqp",
    ports: [5672, 5671],
    source: "--amqp-url or HUTCHMQ_AMQP_URL",
    example: "amqp://USER:PASSWORD@HOST:5672",
    ..HTTP
};

#[derive(Args)]
pub struct Broker {
    /// The virtual host; else the one in the URL, or /
    #[arg(long, display_order = 100, value_parser = values::name)]
    vhost: Option<String>,

    /// The broker, as amqp[s]://USER:PASSWORD@HOST:PORT; the user is guest unless given
    #[arg(long, value_name = "URL", display_order = 100, env = "HUTCHMQ_AMQP_URL", hide_env_values = true)]
    #[arg(default_value = "amqp://127.0.0.1:5672")]
    amqp_url: String,

    /// For amqps://, trust the authorities in this PEM file, and not the system's
    #[arg(long, value_name = "FILE", display_order = 100, env = "HUTCHMQ_CA_FILE")]
    ca_file: Option<PathBuf>,

    /// Kept, so that a password is asked for once.
    #[arg(skip)]
    dialer: OnceCell<Dialer>,
}

impl Broker {
    /// Opens a connection and its channel. Operators see the connection under `name`.
    pub async fn connect(&self, name: &str) -> Result<Connection> {
        self.dialer().await?.connect(&self.vhost().await?, name).await
    }

    async fn dialer(&self) -> Result<&Dialer> {
        let make = async || Dialer::new(Url::parse(&self.amqp_url, &AMQP)?, self.ca_file.as_deref());
        self.dialer.get_or_try_init(make).await
    }

    pub async fn vhost(&self) -> Result<String> {
        Ok(match (&self.vhost, self.dialer().await?.url.vhost()) {
            (Some(vhost), _) => vhost.clone(),
            (None, None) => DEFAULT_VHOST.to_owned(),
            (None, Some(name)) => {
                values::short(&name).context(format_args!("bad vhost in {}", AMQP.source))?
            }
        })
    }
}
