//! Publishes messages that cannot get lost: persistent, mandatory and confirmed.
//!
//!     cargo run --example producer [AMQP_URL]

mod support;

use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use support::Result;

const QUEUE: &str = "example.orders";
const PERSISTENT: u8 = 2;

#[tokio::main]
async fn main() -> Result {
    support::with_connection(produce).await
}

async fn produce(connection: &Connection) -> Result {
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    channel.queue_declare(QUEUE.into(), QueueDeclareOptions::durable(), Default::default()).await?;

    for order in ["order 1", "order 2", "order 3"] {
        publish(&channel, QUEUE, order).await?;
    }
    publish(&channel, "example.no-such-queue", "a stray order").await
}

async fn publish(channel: &Channel, queue: &str, body: &str) -> Result {
    // Without `mandatory`, a message that reaches no queue is confirmed and dropped.
    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
    let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);

    // The exchange with no name routes to the queue that the key names.
    let confirm =
        channel.basic_publish("".into(), queue.into(), options, body.as_bytes(), properties).await?;

    // For speed, publish many before awaiting their confirms: one sync then covers them all.
    match confirm.await? {
        Confirmation::Ack(None) => println!("{body} is on disk"),
        Confirmation::Ack(Some(returned)) => println!("{body} came back: {}", returned.reply_text),
        _ => return Err(format!("the broker did not take {body}").into()),
    }
    Ok(())
}
