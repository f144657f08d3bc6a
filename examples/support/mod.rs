//! Finds a broker for an example: the one at the URLs in the arguments, or else an embedded one.

use std::env;

use hutchmq::{Config, Server};
use lapin::{Connection, ConnectionProperties};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[allow(dead_code, reason = "an example calls either this or `with_api`")]
pub async fn with_connection(example: impl AsyncFnOnce(&Connection) -> Result) -> Result {
    with_api(async |connection, _| example(connection).await).await
}

/// Also gives the URL of the HTTP API, with a login in it, unless the arguments name only that of AMQP.
pub async fn with_api(example: impl AsyncFnOnce(&Connection, Option<String>) -> Result) -> Result {
    if let Some(url) = env::args().nth(1) {
        return run(&url, env::args().nth(2), example).await;
    }
    let data_dir = tempfile::tempdir()?;
    let server = Server::start(Config::new(data_dir.path())).await?;
    let api = format!("http://guest:guest@{}", server.http_addr());
    let outcome = run(&server.amqp_url(), Some(api), example).await;
    server.stop().await?;
    outcome
}

async fn run(
    url: &str,
    api: Option<String>,
    example: impl AsyncFnOnce(&Connection, Option<String>) -> Result,
) -> Result {
    let connection = Connection::connect(url, ConnectionProperties::default()).await?;
    example(&connection, api).await?;
    Ok(connection.close(200, "done".into()).await?)
}
