//! Moves the messages that wait in one queue.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::Value as Json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::report::Report;
use super::room::{Room, dead_letters, setting};
use super::source::Round;
use super::stream::Finished;
use super::target::{Parcel, Target};
use crate::cli::api::{Api, Route};
use crate::cli::client::Connection;
use crate::cli::error::{Context, Result, error};
use crate::model::Table;

/// The most that a quorum queue gives a consumer at once, and the most that a kill leaves in both brokers.
const ROUND: u64 = 2000;
const RETRY: Duration = Duration::from_millis(500);

pub const OLD: &str = "the old broker";
pub const NEW: &str = "the new broker";
pub const FULL: &str = "the queue is full here (consume from it or raise its limit)";
const WITHHELD: &str = "the old broker keeps them for another consumer (stop that one), or limits their rate";

/// A queue of the old broker.
pub struct Queue {
    pub vhost: String,
    pub name: String,
    /// A quorum queue can hold more than this there.
    pub max_length: Option<u64>,
    pub is_stream: bool,
    pub finished: Finished,
    is_auto_delete: bool,
    is_quorum: bool,
    is_durable: bool,
    dead_letters: bool,
    delivery_limit: Option<u64>,
    /// The largest body so far.
    largest: Option<u64>,
    /// The size of the message at the head, if it was taken and had to go back.
    head: u64,
    /// A round has failed with messages in hand.
    has_dropped_round: bool,
}

/// The connections for one virtual host.
pub struct Link {
    pub source: Connection,
    pub target: Target,
}

pub struct Mover<'a> {
    pub queue: &'a mut Queue,
    /// The new broker's.
    pub api: &'a Api,
    pub report: &'a mut Report,
    pub stop: &'a CancellationToken,
}

impl Queue {
    /// `listed` is the API's object.
    pub fn new(vhost: &str, name: &str, listed: &Json) -> Self {
        Self {
            vhost: vhost.to_owned(),
            name: name.to_owned(),
            max_length: setting(listed, "max-length"),
            is_stream: listed["type"] == "stream",
            finished: Finished::new(),
            is_auto_delete: listed["auto_delete"] == true,
            is_quorum: listed["type"] == "quorum",
            is_durable: listed["durable"] == true,
            dead_letters: dead_letters(listed),
            delivery_limit: listed["delivery_limit"].as_u64(),
            largest: None,
            head: 0,
            has_dropped_round: false,
        }
    }

    /// A later listing's queue, with what has been learnt about this one.
    pub fn relisted(self, fresh: Self) -> Self {
        let Self { finished, largest, head, has_dropped_round, .. } = self;
        let delivery_limit = fresh.delivery_limit.or(self.delivery_limit);
        Self { finished, delivery_limit, largest, head, has_dropped_round, ..fresh }
    }

    /// In either broker.
    pub fn route(&self) -> Route {
        Route::one("queue", &self.vhost, &self.name)
    }

    /// `here` is the new broker's object.
    pub fn check_kind(&self, here: &Json) -> Result<()> {
        let place = match (self.is_stream, here["type"] == "stream") {
            (true, false) => "there and not here",
            (false, true) => "here and not there",
            _ => return Ok(()),
        };
        Err(error!("it is a stream {place} (delete it here, and copy the definitions again)"))
    }

    /// Failing again and again would use up its messages' deliveries.
    pub fn may_retry(&self) -> bool {
        !self.has_dropped_round || self.delivery_limit.is_none()
    }
}

impl Mover<'_> {
    /// Moves as many messages as are waiting now. If some stay, says how many and why.
    pub async fn run(mut self, Link { source, target }: &mut Link) -> Result<Option<(u64, &'static str)>> {
        let mut ready = self.ready(source).await?;
        let mut due = ready;
        if due > 0 {
            target.divert(&self.queue.name).await.context(NEW)?;
        }
        while due > 0 && !self.stop.is_cancelled() {
            let room = self.room()?;
            if !room.holds(self.queue.head) {
                return Ok(Some((ready, FULL)));
            }
            let count = room.estimate(self.queue.largest).min(due).min(ROUND) as u16;
            let round = Round::open(source, &self.queue.name, count, self.queue.is_auto_delete);
            let (mut round, mut moved) = (round.await.context(OLD)?, Vec::new());
            let carried = self.carry(&mut round, target, room, &mut moved).await;
            self.queue.has_dropped_round |= carried.is_err();
            let count = moved.len() as u64;
            self.report.moved(self.queue, count);
            let closed = round.close(moved).await.context(OLD);
            let has_fitted = carried.and_then(|has_fitted| closed.map(|()| has_fitted))?;
            // The answer also shows that the acks have arrived.
            ready = self.ready(source).await?;
            due = due.saturating_sub(count).min(ready);
            if !has_fitted || count == 0 && ready > 0 {
                return Ok(Some((ready, if has_fitted { WITHHELD } else { FULL })));
            }
        }
        Ok(None)
    }

    async fn ready(&self, source: &mut Connection) -> Result<u64> {
        source.check_queue(&self.queue.name, Table::default()).await.context(OLD)
    }

    fn room(&mut self) -> Result<Room> {
        let here = self.api.get(&self.queue.route()).context(NEW)?;
        // An import passes over a queue that differs and a policy that it cannot honour.
        self.queue.check_kind(&here)?;
        if self.queue.is_durable && here["durable"] != true {
            return Err(error!(
                "it is durable there and not here (delete it here, and copy the definitions again)"
            ));
        }
        if self.queue.dead_letters && !dead_letters(&here) {
            return Err(error!("it has a dead-letter exchange there and none here (set one with a policy)"));
        }
        // RabbitMQ tells of the limit only with its statistics, which lag and can be off.
        self.queue.delivery_limit = self.queue.delivery_limit.or(here["delivery_limit"].as_u64());
        if setting(&here, "expires").is_some() {
            self.report.warn(self.queue, "expires with its messages unless a consumer comes here in time");
        }
        Ok(Room::of(&here))
    }

    /// Publishes a round's messages. Returns whether all have fitted.
    async fn carry(
        &mut self,
        round: &mut Round<'_>,
        target: &mut Target,
        mut room: Room,
        moved: &mut Vec<u64>,
    ) -> Result<bool> {
        let size = |parcel: &Parcel| parcel.body.len() as u64;
        let is_counted = self.queue.is_quorum || self.queue.delivery_limit.is_some();
        loop {
            let batch = round
                .take()
                .await
                .context(OLD)?
                .into_iter()
                .map(|delivery| Parcel::new(delivery, is_counted));
            let mut batch: VecDeque<_> = batch.collect::<Result<_>>()?;
            if batch.is_empty() {
                self.queue.head = 0;
                return Ok(true);
            }
            self.queue.largest = batch.iter().map(size).max().max(self.queue.largest);
            loop {
                let fitting = batch.iter().take_while(|parcel| room.claim(size(parcel))).count();
                let refused = tokio::select! {
                    refused = target.publish(batch.drain(..fitting).collect(), moved) => refused.context(NEW)?,
                    failure = round.gather() => return Err(failure).context(OLD),
                };
                refused.into_iter().rev().for_each(|parcel| batch.push_front(parcel));
                let Some(head) = batch.front() else { break };
                let limit = self.queue.delivery_limit.unwrap_or(u64::MAX);
                if batch.iter().all(|parcel| parcel.requeues < limit) {
                    self.queue.head = size(head);
                    return Ok(false);
                }
                self.wait_for_room(round, target).await?;
                room = self.room()?;
            }
        }
    }

    async fn wait_for_room(&mut self, round: &mut Round<'_>, target: &mut Target) -> Result<()> {
        self.report.warn(
            self.queue,
            "is full here, and the old broker would drop the message in hand if it went back, so this waits \
             (consume from the queue or raise its limit)",
        );
        let failure = async {
            tokio::select! {
                failure = round.gather() => Err(failure).context(OLD),
                failure = target.connection.hold() => Err(failure).context(NEW),
            }
        };
        timeout(RETRY, failure).await.unwrap_or(Ok(()))
    }
}
