//! Picks messages by patterns over their keys: `*` stands for one word, `#` for any number of words.
//!
//!     cargo run --example topic_routing [AMQP_URL]

mod support;

use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::{Connection, ExchangeKind};
use support::Result;

const EXCHANGE: &str = "example.events";

#[tokio::main]
async fn main() -> Result {
    support::with_connection(route).await
}

async fn route(connection: &Connection) -> Result {
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    channel
        .exchange_declare(EXCHANGE.into(), ExchangeKind::Topic, Default::default(), Default::default())
        .await?;

    let mut queues = Vec::new();
    for pattern in ["order.*.paid", "*.eu.#"] {
        let queue =
            channel.queue_declare("".into(), QueueDeclareOptions::exclusive(), Default::default()).await?;
        let (name, key) = (queue.name().clone(), pattern.into());
        channel.queue_bind(name, EXCHANGE.into(), key, Default::default(), Default::default()).await?;
        queues.push((pattern, queue));
    }

    for key in ["order.eu.paid", "order.us.paid", "order.us.shipped", "refund.eu.card.issued"] {
        channel
            .basic_publish(EXCHANGE.into(), key.into(), Default::default(), b"{}", Default::default())
            .await?;
    }
    channel.wait_for_confirms().await?;

    for (pattern, queue) in queues {
        while let Some(event) =
            channel.basic_get(queue.name().clone(), BasicGetOptions { no_ack: true }).await?
        {
            println!("{pattern} gets {}", event.routing_key);
        }
    }
    Ok(())
}
