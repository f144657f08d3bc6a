//! The classic ordering experiment: two producers and one consumer, on one partition, on three, and with keys.
//!
//!     cargo run --example stream_ordering [AMQP_URL]

mod support;

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt};
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Connection};
use support::Result;

const STREAM: &str = "example.ordering";
const PRODUCERS: [&str; 2] = ["a", "b"];
const ROUNDS: usize = 6;

#[tokio::main]
async fn main() -> Result {
    support::with_connection(async |connection| {
        println!("one partition: one total order");
        experiment(connection, 1, false).await?;
        println!("three partitions: order only within each");
        experiment(connection, 3, false).await?;
        println!("three partitions, with the producer as the key: each key keeps its order");
        experiment(connection, 3, true).await
    })
    .await
}

async fn experiment(connection: &Connection, partitions: i32, is_keyed: bool) -> Result {
    let channel = connection.create_channel().await?;
    let arguments = table([("x-queue-type", text("stream")), ("x-partitions", partitions.into())]);
    channel.queue_declare(STREAM.into(), QueueDeclareOptions::durable(), arguments).await?;
    produce(connection, is_keyed).await?;

    // A stream's consumer needs a prefetch, and each ack gives it room for one more.
    channel.basic_qos(100, Default::default()).await?;
    let start = table([("x-stream-offset", text("first"))]);
    let consumer = channel.basic_consume(STREAM.into(), "".into(), Default::default(), start).await?;
    let mut deliveries = consumer.take(PRODUCERS.len() * ROUNDS);
    let (mut arrived, mut by_partition) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    while let Some(delivery) = deliveries.try_next().await? {
        let partition = delivery
            .properties
            .headers()
            .as_ref()
            .and_then(|headers| headers.inner().get("x-stream-partition")?.as_long_long_int());
        let body = str::from_utf8(&delivery.data)?;
        by_partition
            .entry(partition.ok_or("the broker has no partitions")?)
            .or_default()
            .push(body.to_owned());
        arrived.push(body.to_owned());
        delivery.ack(Default::default()).await?;
    }
    println!("  arrived:     {}", arrived.join(" "));
    by_partition
        .iter()
        .for_each(|(partition, bodies)| println!("  partition {partition}: {}", bodies.join(" ")));
    channel.queue_delete(STREAM.into(), Default::default()).await?;
    Ok(())
}

/// The producers take turns, and each waits for its confirm, so the order of publishing is a1 b1 a2 b2 and so on.
async fn produce(connection: &Connection, is_keyed: bool) -> Result {
    let mut producers = Vec::new();
    for name in PRODUCERS {
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        let key = is_keyed.then(|| ("x-message-key", text(name)));
        producers.push((name, channel, BasicProperties::default().with_headers(table(key))));
    }
    for round in 1..=ROUNDS {
        for (name, channel, properties) in &producers {
            let body = format!("{name}{round}");
            channel
                .basic_publish(
                    "".into(),
                    STREAM.into(),
                    Default::default(),
                    body.as_bytes(),
                    properties.clone(),
                )
                .await?
                .await?;
        }
    }
    Ok(())
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

fn table(fields: impl IntoIterator<Item = (&'static str, AMQPValue)>) -> FieldTable {
    fields.into_iter().map(|(name, value)| (name.into(), value)).collect::<BTreeMap<_, _>>().into()
}
