//! Reads one partition of a stream, in either broker. An ack only asks for more, so the stream stays as it is.

use std::time::Duration;

use tokio::time::timeout;

use crate::amqp::wire::Method;
use crate::cli::client::{Connection, Delivery, Event, GARBLED, Waiting};
use crate::cli::error::{Context, Error, Result, error};
use crate::cli::migrate::source::TAG;
use crate::model::{PartitionNumber, Properties, STREAM_OFFSET, STREAM_PARTITION, Table, TableBuf, Value};

/// A message, after its offset.
pub type Entry = (u64, Delivery);

pub struct Reader<'a> {
    connection: &'a mut Connection,
    stream: &'a str,
    waiting: Waiting,
    /// The tag of the last delivery, until it is acked.
    unacked: Option<u64>,
}

impl<'a> Reader<'a> {
    pub async fn open(
        connection: &'a mut Connection,
        stream: &'a str,
        partition: Option<PartitionNumber>,
        start: Value<'_>,
        prefetch: u16,
    ) -> Result<Self> {
        let partition = partition.map(|number| (STREAM_PARTITION, Value::I32(number.into())));
        let arguments: TableBuf = partition.into_iter().chain([(STREAM_OFFSET, start)]).collect();
        connection.consume_with(stream, TAG, Some(prefetch), arguments.as_table()).await?;
        Ok(Self { connection, stream, waiting: Waiting::default(), unacked: None })
    }

    /// All the messages that have come. Empty if none does within `patience`.
    pub async fn take(&mut self, patience: Duration) -> Result<Vec<Entry>> {
        self.ack();
        let first = async {
            while self.waiting.is_empty() {
                let event = self.connection.event().await?;
                self.receive(event)?;
            }
            Ok(())
        };
        timeout(patience, first).await.unwrap_or(Ok::<_, Error>(()))?;
        self.hand_out()
    }

    /// Acks, and makes a round trip. Returns what has come by then, and the number of messages by the broker's count.
    pub async fn sound(&mut self) -> Result<(Vec<Entry>, u64)> {
        self.ack();
        let count = self.connection.check_queue(self.stream, Table::default()).await?;
        Ok((self.hand_out()?, count))
    }

    /// Gathers the next batch while the owner is busy with the last. Ends only in a failure. Cancel safe.
    pub async fn gather(&mut self) -> Error {
        self.ack();
        while !self.waiting.is_full() {
            if let Err(failure) = self.connection.event().await.and_then(|event| self.receive(event)) {
                return failure;
            }
        }
        self.connection.hold().await
    }

    /// Leaves the channel with nothing on its way and nothing unacked.
    pub async fn close(mut self) -> Result<()> {
        self.connection.send(Method::BasicCancel { consumer_tag: TAG, nowait: false });
        loop {
            match self.connection.event().await? {
                Event::Delivered(delivery) => self.unacked = Some(delivery.tag),
                Event::Unsubscribed => break,
                _ => {}
            }
        }
        self.ack();
        Ok(())
    }

    fn hand_out(&mut self) -> Result<Vec<Entry>> {
        while let Some(event) = self.connection.ready_event() {
            self.receive(event)?;
        }
        self.waiting.take().into_iter().map(|delivery| Ok((offset_of(&delivery)?, delivery))).collect()
    }

    fn receive(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Delivered(delivery) => {
                self.unacked = Some(delivery.tag);
                self.waiting.push(delivery);
                Ok(())
            }
            Event::Cancelled => Err(error!("it has stopped delivering the stream")),
            _ => Ok(()),
        }
    }

    fn ack(&mut self) {
        if let Some(delivery_tag) = self.unacked.take() {
            self.connection.send(Method::BasicAck { delivery_tag, multiple: true });
        }
    }
}

/// The first message from `start` on, if one comes within `patience`.
pub async fn peek(
    connection: &mut Connection,
    stream: &str,
    partition: Option<PartitionNumber>,
    start: Value<'_>,
    patience: Duration,
) -> Result<Option<Entry>> {
    let mut reader = Reader::open(connection, stream, partition, start, 1).await?;
    let first = reader.take(patience).await?.into_iter().next();
    reader.close().await.map(|()| first)
}

/// An offset, as a header or an argument.
pub fn at(offset: u64) -> Value<'static> {
    Value::I64(offset.cast_signed())
}

fn offset_of(delivery: &Delivery) -> Result<u64> {
    let headers = Properties::parse(&delivery.properties).context(GARBLED)?.headers.unwrap_or_default();
    let offset = headers.get(STREAM_OFFSET).and_then(Value::as_integer);
    offset.and_then(|offset| offset.try_into().ok()).ok_or_else(|| error!("a message has no {STREAM_OFFSET}"))
}
