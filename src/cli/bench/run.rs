//! What the publishers, the consumers and the watch share.

use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use hdrhistogram::Histogram;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::body::{Filler, MAX_LATENCY_US, Stamp};
use super::load::Load;
use super::name::RunName;
use super::properties::Templates;
use super::routes::Routes;
use super::tally::{Counts, Tally};
use crate::cli::error::Result;
use crate::model::{CONSUMER_GROUP, STREAM_OFFSET, TableBuf, Value};

/// Unless the load says otherwise, publishers wait while this many deliveries or bytes are outstanding, so that
/// a run does not measure how fast a backlog grows.
const LEAD_DELIVERIES: usize = 64 << 10;
const LEAD_BYTES: usize = 32 << 20;
/// About how much a publisher writes at a time.
const BATCH_BYTES: usize = 64 << 10;
/// About what a message's three frames add to its body and properties.
const FRAMING_BYTES: usize = 80;

pub struct Run {
    pub load: Load,
    pub routes: Routes,
    pub filler: Filler,
    pub queue_arguments: TableBuf,
    pub consumer_arguments: TableBuf,
    pub properties: Templates,
    /// The messages in a full write.
    pub batch: u64,
    lead: u64,
    /// Wakes a publisher that is too far ahead.
    pub room: Notify,
    pub started: CancellationToken,
    pub over: CancellationToken,
    start: OnceLock<Instant>,
    state: Mutex<State>,
}

pub struct State {
    pub tally: Tally,
    /// By each publisher.
    pub sent: Vec<u64>,
    /// In microseconds, for the whole run but for `recent_latency`, which the watch moves here.
    pub latency: Histogram<u64>,
    pub recent_latency: Histogram<u64>,
    /// When the last delivery or confirm came.
    pub last_answer_us: u64,
    /// Nothing more is to be published.
    pub stopping: bool,
    /// How many publishers the broker holds.
    pub paused: usize,
}

impl Run {
    pub fn new(load: Load) -> Result<Self> {
        load.check()?;
        let name = load.replay.map_or_else(RunName::random, Ok)?;
        let (routes, properties) = (Routes::new(&load, name), Templates::new(&load)?);
        let message_bytes = load.size + properties.sample().len();
        let lead = load.backlog.unwrap_or((LEAD_BYTES / message_bytes).clamp(2, LEAD_DELIVERIES));
        let latency = Histogram::new_with_max(MAX_LATENCY_US, 3).expect("the bounds are constants");
        let sent: Vec<_> =
            (0..load.publishers).map(|number| load.replay.map_or(0, |_| load.share(number))).collect();
        let copies = if load.fill { 0 } else { routes.copies };
        let state = State {
            tally: Tally::new(load.strands() as usize, copies, sent.iter().sum()),
            sent,
            recent_latency: latency.clone(),
            latency,
            last_answer_us: 0,
            stopping: load.replay.is_some(),
            paused: 0,
        };
        Ok(Self {
            filler: Filler::new(load.size, name.0),
            queue_arguments: load.queue_arguments()?,
            consumer_arguments: consumer_arguments(&load)?,
            batch: (BATCH_BYTES / (message_bytes + FRAMING_BYTES)).min(lead / 8 / routes.copies).max(1)
                as u64,
            lead: lead as u64,
            room: Notify::new(),
            started: CancellationToken::new(),
            over: CancellationToken::new(),
            start: OnceLock::new(),
            state: Mutex::new(state),
            load,
            routes,
            properties,
        })
    }

    pub fn start(&self) {
        self.start.get_or_init(Instant::now);
        // Nothing is cancelled: this is how all are told to begin.
        self.started.cancel();
    }

    /// Since the start.
    pub fn now_us(&self) -> u64 {
        self.start.get().map_or(0, |start| start.elapsed().as_micros() as u64)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no client has panicked")
    }

    pub fn has_room(&self, state: &State) -> bool {
        state.tally.outstanding() < self.lead
    }

    /// Wakes one publisher, which wakes the next if it leaves room.
    pub fn offer_room(&self, state: &State) {
        if self.has_room(state) {
            self.room.notify_one();
        }
    }

    pub fn unconfirmed(&self, counts: Counts) -> u64 {
        self.load.confirm.map_or(0, |_| counts.published - counts.confirmed - counts.nacked)
    }

    /// `None` if the load cannot tell.
    pub fn out_of_order(&self, counts: Counts) -> Option<u64> {
        self.load.shows_order().then_some(counts.overtaken)
    }
}

/// Consumers that outnumber the streams share them as a group, which is new for each run.
fn consumer_arguments(load: &Load) -> Result<TableBuf> {
    let mut arguments = TableBuf::default();
    if load.has_streams() {
        arguments.push(STREAM_OFFSET, Value::text("first"));
        if load.consumers > load.queues {
            arguments.push(CONSUMER_GROUP, Value::text(&RunName::random()?.to_string()));
        }
    }
    Ok(arguments)
}

impl State {
    /// Takes a delivery from `queue`, which has no stamp if its body is damaged. A message that was never sent
    /// to that queue counts as damaged too.
    #[inline]
    pub fn deliver(
        &mut self,
        Run { load, routes, .. }: &Run,
        queue: usize,
        stamp: Option<Stamp>,
        now_us: u64,
    ) {
        self.last_answer_us = now_us;
        let sent =
            stamp.filter(|stamp| self.sent.get(stamp.publisher).is_some_and(|sent| stamp.sequence < *sent));
        match sent.and_then(|stamp| Some((stamp, routes.place(stamp.publisher, stamp.sequence, queue)?))) {
            Some((stamp, place)) => {
                // The stamps of an earlier run count from its own start.
                if self.tally.arrive(place) && load.replay.is_none() {
                    self.recent_latency.saturating_record(stamp.latency_us(now_us));
                }
            }
            None => self.tally.counts.damaged += 1,
        }
    }

    pub fn gather_latency(&mut self) {
        self.latency += &self.recent_latency;
        self.recent_latency.reset();
    }
}
