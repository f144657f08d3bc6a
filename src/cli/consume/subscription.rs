//! The AMQP side of `consume`: takes deliveries, never more than were asked for, and settles them.

use std::future::pending;

use crate::amqp::wire::Method;
use crate::cli::client::{Connection, Delivery, Event, Waiting};
use crate::cli::error::{Error, Result, error};
use crate::model::Table;

const TAG: &str = "hutchmq-consume";
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ack,
    Requeue,
    /// To the queue's dead-letter exchange, if it has one.
    Reject,
}

#[derive(PartialEq, Eq)]
enum State {
    Active,
    Cancelling,
    Ended,
}

pub struct Subscription {
    connection: Connection,
    queue: String,
    state: State,
    /// What ended the subscription, if it was not asked to end.
    failure: Option<Error>,
    connected: bool,
    prefetch: u16,
    /// How many more messages may be settled, if there is a limit. `prefetch` never exceeds it.
    quota: Option<u64>,
    waiting: Waiting,
}

impl Subscription {
    pub async fn open(
        mut connection: Connection,
        queue: &str,
        arguments: Table<'_>,
        prefetch: u16,
        quota: Option<u64>,
    ) -> Result<Self> {
        let prefetch = quota.map_or(prefetch, |quota| quota.min(prefetch.into()) as u16);
        connection.consume_with(queue, TAG, Some(prefetch), arguments).await?;
        Ok(Self {
            connection,
            queue: queue.to_owned(),
            state: State::Active,
            failure: None,
            connected: true,
            prefetch,
            quota,
            waiting: Waiting::default(),
        })
    }

    /// Keeps the connection going until something happens on it. Cancel safe.
    pub async fn pump(&mut self) {
        let event = match self.connected {
            false => pending().await,
            true if self.waiting.is_full() => Err(self.connection.hold().await),
            true => self.connection.event().await,
        };
        match event {
            Ok(event) => self.receive(event),
            Err(failure) => {
                // These can no longer be acked, and the broker will deliver them again.
                self.waiting.take();
                (self.connected, self.state, self.failure) = (false, State::Ended, Some(failure));
            }
        }
    }

    fn receive(&mut self, first: Event) {
        let mut next = Some(first);
        while let Some(event) = next {
            match event {
                Event::Delivered(delivery) => self.waiting.push(delivery),
                Event::Cancelled => {
                    self.state = State::Ended;
                    self.failure =
                        Some(error!("queue '{}' was deleted (declare it again to go on)", self.queue));
                }
                Event::Unsubscribed => self.state = State::Ended,
                _ => {}
            }
            next = self.connection.ready_event();
        }
    }

    /// All the deliveries that have come, waiting for one if need be. Empty at the end. Cancel safe.
    pub async fn take(&mut self) -> Vec<Delivery> {
        while self.waiting.is_empty() && self.state != State::Ended {
            self.pump().await;
        }
        let mut deliveries = self.waiting.take();
        // RabbitMQ's streams and quorum queues ignore a window that shrinks.
        deliveries.truncate(self.quota.map_or(usize::MAX, |quota| quota as usize));
        deliveries
    }

    /// Settles the oldest `count` deliveries, which end with `last_tag`.
    pub fn settle(&mut self, count: usize, last_tag: u64, verdict: Verdict) {
        // Settling makes room for more, so the window shrinks first.
        self.quota = self.quota.map(|quota| quota.saturating_sub(count as u64));
        match self.quota {
            Some(0) => self.cancel(),
            Some(quota) if quota < self.prefetch.into() => {
                // Only the channel's limit, as opposed to a running consumer's, can be lowered.
                self.prefetch = quota as u16;
                self.connection.send(Method::BasicQos {
                    prefetch_size: 0,
                    prefetch_count: self.prefetch,
                    global: true,
                });
            }
            _ => {}
        }
        let (delivery_tag, multiple) = (last_tag, count > 1);
        self.connection.send(match verdict {
            Verdict::Ack => Method::BasicAck { delivery_tag, multiple },
            _ => Method::BasicNack { delivery_tag, multiple, requeue: verdict == Verdict::Requeue },
        });
    }

    pub fn is_active(&self) -> bool {
        self.state == State::Active
    }

    /// Asks for no more deliveries. Those on their way still come.
    pub fn cancel(&mut self) {
        if self.is_active() {
            self.connection.send(Method::BasicCancel { consumer_tag: TAG, nowait: false });
            self.state = State::Cancelling;
        }
    }

    /// Makes sure that the broker has the settlements. It requeues whatever is not settled.
    pub async fn close(mut self) -> Result<()> {
        let closed = self.connection.close().await;
        self.failure.map_or(closed, Err)
    }
}
