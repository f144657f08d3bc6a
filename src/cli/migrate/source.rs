//! Takes messages from the old broker, in rounds. A round asks for an exact number, because a message that
//! goes back counts as a failed delivery, and its queue may drop it for that.

use std::time::Duration;

use tokio::time::timeout;

use crate::amqp::wire::Method;
use crate::cli::client::{Connection, Delivery, Event, Waiting};
use crate::cli::error::{Error, Result};

pub const TAG: &str = "hutchmq-migrate";
/// A round ends short after this silence: others have taken the rest, or it has expired.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(PartialEq, Eq)]
enum State {
    Getting,
    Consuming,
    Cancelling,
    Ended,
}

pub struct Round<'a> {
    connection: &'a mut Connection,
    state: State,
    /// How many more answers may come.
    due: u16,
    waiting: Waiting,
    /// The tags of all that have come, in order.
    tags: Vec<u64>,
}

impl<'a> Round<'a> {
    /// A consumer is faster than gets, but its leaving would delete an auto-delete queue.
    pub async fn open(
        connection: &'a mut Connection,
        queue: &str,
        count: u16,
        by_gets: bool,
    ) -> Result<Self> {
        if by_gets {
            (0..count).for_each(|_| connection.send(Method::BasicGet { queue, no_ack: false }));
        } else {
            connection.consume(queue, TAG, Some(count)).await?;
        }
        let state = if by_gets { State::Getting } else { State::Consuming };
        Ok(Self { connection, state, due: count, waiting: Waiting::default(), tags: Vec::new() })
    }

    /// All the messages that have come, waiting for one if need be. Empty at the end.
    pub async fn take(&mut self) -> Result<Vec<Delivery>> {
        while self.waiting.is_empty() && self.state != State::Ended {
            match timeout(PATIENCE, self.receive()).await {
                Ok(outcome) => outcome?,
                Err(_) => self.cancel(),
            }
        }
        Ok(self.waiting.take())
    }

    /// Gathers the next batch while the owner is busy with the last. Ends only if the connection does.
    pub async fn gather(&mut self) -> Error {
        while !self.waiting.is_full() {
            if let Err(failure) = self.receive().await {
                return failure;
            }
        }
        self.connection.hold().await
    }

    /// Cancel safe.
    async fn receive(&mut self) -> Result<()> {
        match self.connection.event().await? {
            Event::Delivered(delivery) => {
                self.tags.push(delivery.tag);
                self.waiting.push(delivery);
                self.count_answer();
            }
            Event::Empty => self.count_answer(),
            Event::Unsubscribed => self.state = State::Ended,
            // After our own cancel, its answer is still to come.
            Event::Cancelled if self.state == State::Consuming => self.state = State::Ended,
            _ => {}
        }
        Ok(())
    }

    fn count_answer(&mut self) {
        self.due = self.due.saturating_sub(1);
        match self.state {
            State::Getting if self.due == 0 => self.state = State::Ended,
            _ if self.due == 0 => self.cancel(),
            _ => {}
        }
    }

    fn cancel(&mut self) {
        if self.state == State::Consuming {
            self.connection.send(Method::BasicCancel { consumer_tag: TAG, nowait: false });
            self.state = State::Cancelling;
        }
    }

    /// Acks the messages with the tags in `moved`, and gives back the others. An earlier ack would have made
    /// room for more than the round asked for.
    pub async fn close(mut self, mut moved: Vec<u64>) -> Result<()> {
        self.cancel();
        while !self.take().await?.is_empty() {}
        moved.sort_unstable();
        let streak = moved.iter().zip(&self.tags).take_while(|(moved, taken)| moved == taken).count();
        for (place, &delivery_tag) in moved.iter().enumerate().skip(streak.saturating_sub(1)) {
            self.connection.send(Method::BasicAck { delivery_tag, multiple: place < streak });
        }
        if let Some(&delivery_tag) = self.tags.iter().rfind(|tag| moved.binary_search(tag).is_err()) {
            self.connection.send(Method::BasicNack { delivery_tag, multiple: true, requeue: true });
        }
        Ok(())
    }
}
