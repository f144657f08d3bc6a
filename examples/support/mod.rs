//! Finds a broker for an example: the one at the URL in the first argument, or else an embedded one.

use std::env;

use hutchmq::{Config, Server};
use lapin::{Connection, ConnectionProperties};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub async fn with_connection(example: impl AsyncFnOnce(&Connection) -> Result) -> Result {
    if let Some(url) = env::args().nth(1) {
        return run(&url, example).await;
    }
    let data_dir = tempfile::tempdir()?;
    let server = Server::start(Config::new(data_dir.path())).await?;
    let outcome = run(&server.amqp_url(), example).await;
    server.stop().await?;
    outcome
}

async fn run(url: &str, example: impl AsyncFnOnce(&Connection) -> Result) -> Result {
    let connection = Connection::connect(url, ConnectionProperties::default()).await?;
    example(&connection).await?;
    Ok(connection.close(200, "done".into()).await?)
}
