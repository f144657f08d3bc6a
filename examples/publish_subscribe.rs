//! Sends each message to every subscriber, through a fanout exchange.
//!
//!     cargo run --example publish_subscribe [AMQP_URL]

mod support;

use futures_util::{StreamExt, TryStreamExt};
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::{Channel, Connection, Consumer, ExchangeKind};
use support::Result;

const EXCHANGE: &str = "example.news";
const NEWS: [&str; 2] = ["deploy started", "deploy finished"];

#[tokio::main]
async fn main() -> Result {
    support::with_connection(broadcast).await
}

async fn broadcast(connection: &Connection) -> Result {
    let channel = connection.create_channel().await?;
    channel
        .exchange_declare(EXCHANGE.into(), ExchangeKind::Fanout, Default::default(), Default::default())
        .await?;
    let subscribers = [("audit", subscribe(&channel).await?), ("chat", subscribe(&channel).await?)];

    for body in NEWS.map(str::as_bytes) {
        channel
            .basic_publish(EXCHANGE.into(), "".into(), Default::default(), body, Default::default())
            .await?;
    }

    for (name, subscription) in subscribers {
        let mut news = subscription.take(NEWS.len());
        while let Some(item) = news.try_next().await? {
            println!("{name} hears: {}", str::from_utf8(&item.data)?);
        }
    }
    Ok(())
}

/// Each subscriber has a queue of its own, which the broker names, and deletes when the connection ends.
async fn subscribe(channel: &Channel) -> Result<Consumer> {
    let queue =
        channel.queue_declare("".into(), QueueDeclareOptions::exclusive(), Default::default()).await?;
    let queue = queue.name();
    channel
        .queue_bind(queue.clone(), EXCHANGE.into(), "".into(), Default::default(), Default::default())
        .await?;

    let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
    Ok(channel.basic_consume(queue.clone(), "".into(), options, Default::default()).await?)
}
