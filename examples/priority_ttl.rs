//! Lets urgent messages go first, and moves one that waits too long to another queue.
//!
//!     cargo run --example priority_ttl [AMQP_URL]

mod support;

use futures_util::TryStreamExt;
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Connection};
use support::Result;

const MAIL: &str = "example.mail";
const EXPIRED: &str = "example.mail.expired";

#[tokio::main]
async fn main() -> Result {
    support::with_connection(send_mail).await
}

async fn send_mail(connection: &Connection) -> Result {
    let channel = connection.create_channel().await?;
    let mut arguments = FieldTable::default();
    arguments.insert("x-max-priority".into(), AMQPValue::LongInt(9));
    arguments.insert("x-dead-letter-exchange".into(), AMQPValue::LongString("".into()));
    arguments.insert("x-dead-letter-routing-key".into(), AMQPValue::LongString(EXPIRED.into()));
    channel.queue_declare(MAIL.into(), QueueDeclareOptions::exclusive(), arguments).await?;
    channel.queue_declare(EXPIRED.into(), QueueDeclareOptions::exclusive(), Default::default()).await?;

    let priority = |level| BasicProperties::default().with_priority(level);
    for (body, properties) in [
        // The expiration is in milliseconds.
        ("one-time code", priority(9).with_expiration("100".into())),
        ("newsletter", priority(0)),
        ("receipt", priority(5)),
        ("password reset", priority(9)),
    ] {
        channel
            .basic_publish("".into(), MAIL.into(), Default::default(), body.as_bytes(), properties)
            .await?;
    }

    let mut expired =
        channel.basic_consume(EXPIRED.into(), "".into(), Default::default(), Default::default()).await?;
    let mail = expired.try_next().await?.ok_or("the queue was deleted")?;
    println!("expired: {}", str::from_utf8(&mail.data)?);
    mail.ack(Default::default()).await?;

    while let Some(mail) = channel.basic_get(MAIL.into(), BasicGetOptions { no_ack: true }).await? {
        println!("delivered: {}", str::from_utf8(&mail.data)?);
    }
    Ok(())
}
