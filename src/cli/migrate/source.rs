//! Takes messages from the old broker, in rounds. A round asks for an exact number, because a message that
//! goes back counts as a failed delivery, and its queue may drop it for that.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::timeout;

use crate::amqp::wire::Method;
use crate::cli::client::{Connection, Delivery, Event};
use crate::cli::error::{Error, Result};

pub const TAG: &str = "hutchmq-migrate";
/// The socket is left unread while the messages that wait their turn add up to this.
pub const MAX_WAITING_BYTES: usize = 16 << 20;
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
    waiting: VecDeque<Delivery>,
    waiting_bytes: usize,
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
        Ok(Self {
            connection,
            state,
            due: count,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            tags: Vec::new(),
        })
    }

    /// All the messages that have come, waiting for one if need be. Empty at the end.
    pub async fn take(&mut self) -> Result<VecDeque<Delivery>> {
        while self.waiting.is_empty() && self.state != State::Ended {
            match timeout(PATIENCE, self.receive()).await {
                Ok(outcome) => outcome?,
                Err(_) => self.cancel(),
            }
        }
        self.waiting_bytes = 0;
        Ok(std::mem::take(&mut self.waiting))
    }

    /// Gathers the next batch while the owner is busy with the last. Ends only if the connection does.
    pub async fn gather(&mut self) -> Error {
        while self.waiting_bytes < MAX_WAITING_BYTES {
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
                self.waiting_bytes += delivery.properties.len() + delivery.body.len();
                self.waiting.push_back(delivery);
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
