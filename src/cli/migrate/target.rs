//! Puts messages in the new broker's queues, without routing them.

use bytes::Bytes;

use crate::amqp::wire::Method;
use crate::cli::client::{Connection, Delivery, Event, GARBLED, Ledger};
use crate::cli::error::{Context, Result};
use crate::model::{
    DELIVERY_COUNT, DIVERT, PartitionNumber, Properties, STREAM_GAP, STREAM_OFFSET, STREAM_PARTITION,
    TableBuf, Value,
};

/// A message as it was published, and as the old broker knows it.
#[derive(Default)]
pub struct Parcel {
    pub tag: u64,
    /// How often it had been requeued before this delivery.
    pub requeues: u64,
    exchange: Vec<u8>,
    routing_key: Vec<u8>,
    properties: Vec<u8>,
    pub body: Bytes,
}

impl Parcel {
    /// `is_counted` says that the queue counts deliveries. In any other, such a header is the publisher's.
    pub fn new(delivery: Delivery, is_counted: bool) -> Result<Self> {
        let Delivery { tag, exchange, routing_key, mut properties, body, .. } = delivery;
        let mut requeues = 0;
        if is_counted {
            let parsed = Properties::parse(&properties).context(GARBLED)?;
            let headers = parsed.headers.unwrap_or_default();
            if let Some(count) = headers.get(DELIVERY_COUNT) {
                requeues = count.as_integer().unwrap_or_default().unsigned_abs();
                let rest: TableBuf =
                    headers.iter().filter(|(key, _)| *key != DELIVERY_COUNT.as_bytes()).collect();
                let headers = Some(rest.as_table()).filter(|rest| !rest.is_empty());
                properties = Properties { headers, ..parsed }.to_bytes();
            }
        }
        Ok(Self { tag, requeues, exchange, routing_key, properties, body: body.into() })
    }

    /// A stream's message, with the headers that tell the new broker where it stands in the old one.
    pub fn copy(mut delivery: Delivery, partition: PartitionNumber, offset: Value<'_>) -> Result<Self> {
        let place = [(STREAM_PARTITION, Value::I32(partition.into())), (STREAM_OFFSET, offset)];
        let place = place.map(|(key, value)| (key.as_bytes(), value));
        let parsed = Properties::parse(&delivery.properties).context(GARBLED)?;
        let others = parsed.headers.unwrap_or_default().iter();
        let others = others.filter(|(key, _)| place.iter().all(|(ours, _)| ours != key));
        let headers: TableBuf = others.chain(place).collect();
        delivery.properties = Properties { headers: Some(headers.as_table()), ..parsed }.to_bytes();
        Self::new(delivery, false)
    }

    /// Says that an offset of a stream has no message, so that the next one comes after it.
    pub fn gap(partition: PartitionNumber, offset: Value<'_>) -> Self {
        let place = [
            (STREAM_PARTITION, Value::I32(partition.into())),
            (STREAM_OFFSET, offset),
            (STREAM_GAP, Value::Bool(true)),
        ];
        let properties =
            Properties { headers: Some(TableBuf::from_iter(place).as_table()), ..Properties::default() }
                .to_bytes();
        Self { properties, ..Self::default() }
    }
}

pub struct Target {
    pub connection: Connection,
    ledger: Ledger,
}

impl Target {
    pub async fn new(mut connection: Connection) -> Result<Self> {
        connection.call(Method::ConfirmSelect { nowait: false }, Method::ConfirmSelectOk {}).await?;
        Ok(Self { connection, ledger: Ledger::default() })
    }

    /// From now on, messages go to this queue.
    pub async fn divert(&mut self, queue: &str) -> Result<()> {
        let arguments = TableBuf::from_iter([(DIVERT, Value::Bool(true))]);
        self.connection.check_queue(queue, arguments.as_table()).await.map(drop)
    }

    /// Adds each parcel's tag to `moved` as it is confirmed, and returns those that were refused.
    pub async fn publish(&mut self, parcels: Vec<Parcel>, moved: &mut Vec<u64>) -> Result<Vec<Parcel>> {
        let first = self.ledger.sent;
        for Parcel { exchange, routing_key, properties, body, .. } in &parcels {
            self.connection.send(Method::BasicPublish {
                exchange,
                routing_key,
                mandatory: false,
                immediate: false,
            });
            self.connection.send_content(properties, body);
            self.ledger.record_sent(true);
        }
        let mut unmoved: Vec<_> = parcels.into_iter().map(Some).collect();
        while self.ledger.in_flight() > 0 {
            let event = self.connection.event().await?;
            if let Event::Confirmed { tag, multiple, accepted: true } = event {
                let confirmed = self.ledger.unanswered(tag, multiple);
                moved.extend(
                    confirmed.filter_map(|number| Some(unmoved[(number - first) as usize].take()?.tag)),
                );
            }
            self.ledger.record(&event);
        }
        Ok(unmoved.into_iter().flatten().collect())
    }
}
