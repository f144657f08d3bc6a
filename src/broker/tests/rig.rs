//! A driver for tests: the test says when time passes and when the disk does its work.

use std::collections::VecDeque;
use std::time::Duration;

use super::jobs::Jobs;
pub use super::jobs::{JOBS, Job};
use crate::engine::{Buffers, Engine};
use crate::model::*;
use crate::store::StoreError;
use crate::store::memory::Memory;

/// So small that a dozen messages spill, and reading them back evicts pages.
pub const TINY: Buffers = Buffers { write_buffer: 2000, journal: 3000, uncommitted: 1500, cache: 600 };

pub const CLIENT: ConnectionId = ConnectionId(1);

/// What a test says of a message. Its body starts with its number.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spec {
    pub number: u32,
    pub persistent: bool,
    pub priority: u8,
    pub ttl: Option<u64>,
    pub padding: usize,
}

impl Spec {
    pub fn body(self) -> Vec<u8> {
        [&self.number.to_be_bytes()[..], &vec![b'.'; self.padding]].concat()
    }

    pub fn message(self, exchange: &str, key: &str) -> Message {
        let expiration = self.ttl.map(|ttl| ttl.to_string());
        let properties = Properties {
            delivery_mode: self.persistent.then_some(PERSISTENT),
            priority: Some(self.priority),
            expiration: expiration.as_deref().map(str::as_bytes),
            ..Properties::default()
        };
        Message::for_test(exchange, key, properties, &self.body())
    }
}

pub fn persistent(number: u32) -> Spec {
    Spec { number, persistent: true, ..Spec::default() }
}

pub fn number(message: &Message) -> u32 {
    Cursor(message.parts().body).u32().unwrap()
}

pub fn dead_letters_to(queue: &str) -> [(&str, Value<'_>); 2] {
    [("x-dead-letter-exchange", Value::text("")), ("x-dead-letter-routing-key", Value::text(queue))]
}

pub const QUORUM: (&str, Value<'_>) = (QUEUE_TYPE, Value::Text(b"quorum"));

/// Arguments for a queue that holds this many messages and turns more away.
pub fn room_for(count: i64) -> [(&'static str, Value<'static>); 2] {
    [("x-max-length", Value::I64(count)), ("x-overflow", Value::text("reject-publish"))]
}

/// The same news with an event for each delivery.
pub fn singly(event: Event) -> Vec<Event> {
    let Event { channel, kind: EventKind::Delivered { consumer, deliveries, .. } } = event else {
        return vec![event];
    };
    let alone = |delivery: Delivery| EventKind::Delivered {
        consumer: consumer.clone(),
        weight: delivery.weight(),
        deliveries: vec![delivery],
    };
    deliveries.into_iter().map(|delivery| Event { channel, kind: alone(delivery) }).collect()
}

pub struct Rig {
    pub disk: Memory,
    pub now: Timestamp,
    pub events: Vec<Event>,
    limits: Buffers,
    pub engine: Engine,
    jobs: Jobs,
    pub requests: VecDeque<Request>,
}

impl Rig {
    /// An empty broker with one client, whose channel 1 is open.
    pub fn new(limits: Buffers) -> Self {
        Self::open(Memory::default(), Timestamp(1_000_000), limits).unwrap()
    }

    pub fn open(disk: Memory, now: Timestamp, limits: Buffers) -> Result<Self, StoreError> {
        let mut engine = Engine::new(limits);
        let jobs = Jobs::new(disk.open(&mut engine)?);
        engine.connect_for_test(CLIENT);
        let mut rig = Self { disk, now, events: Vec::new(), limits, engine, jobs, requests: VecDeque::new() };
        rig.send(1, Control::OpenChannel);
        rig.events.clear();
        Ok(rig)
    }

    /// Ends the process where it stands, lets `meanwhile` happen, and starts another on the same disk.
    pub fn try_kill(self, meanwhile: impl FnOnce(&Memory, &mut Timestamp)) -> Result<Self, StoreError> {
        let Self { disk, mut now, limits, jobs, .. } = self;
        drop(jobs);
        meanwhile(&disk, &mut now);
        Self::open(disk, now, limits)
    }

    pub fn kill(self) -> Self {
        self.try_kill(|_, _| {}).unwrap()
    }

    pub fn cut_power(self) -> Self {
        self.try_kill(|disk, _| disk.cut_power(|| false)).unwrap()
    }

    /// Stops cleanly, and starts again after this many milliseconds.
    pub fn restart(mut self, down_for: u64) -> Self {
        self.finish();
        self.engine.handle_stop();
        self.finish();
        assert!(self.engine.is_stopped());
        self.jobs.close().unwrap();
        self.disk.cut_power(|| false);
        Self::open(self.disk, self.now + Duration::from_millis(down_for), self.limits).unwrap()
    }

    /// Lets the engine do all that it can without the disk.
    fn turn(&mut self) {
        self.engine.handle_time(self.now);
        while self.serve() | self.engine.work() | self.serve() | self.take_events() {}
    }

    fn serve(&mut self) -> bool {
        let waiting = self.requests.len();
        while let Some(request) = self.requests.pop_front() {
            if let Err(request) = self.engine.handle_request(CLIENT, request) {
                self.requests.push_front(request);
                break;
            }
        }
        self.requests.len() < waiting
    }

    fn take_events(&mut self) -> bool {
        let Some((connection, events)) = self.engine.poll_events() else { return false };
        events.iter().for_each(|event| self.engine.handle_taken(connection, event.weight()));
        self.events.extend(events.into_iter().flat_map(singly));
        true
    }

    /// Does one job, if there is one of that kind.
    pub fn try_job(&mut self, job: Job) -> Result<bool, StoreError> {
        self.jobs.collect(&mut self.engine);
        if !self.jobs.run(job)? {
            return Ok(false);
        }
        self.jobs.answer(&mut self.engine);
        self.turn();
        Ok(true)
    }

    /// Does a read that the test has polled itself.
    pub fn read(&mut self, read: Read) {
        self.engine.handle_loaded(self.jobs.archive.runs.read(read).unwrap());
        self.turn();
    }

    /// Runs until neither engine nor disk has anything to do.
    pub fn try_finish(&mut self) -> Result<(), StoreError> {
        self.turn();
        for _ in 0..10_000 {
            let mut busy = false;
            for job in JOBS {
                busy |= self.try_job(job)?;
            }
            if !busy && self.engine.poll_timeout().is_none_or(|time| time > self.now) {
                assert!(self.requests.is_empty(), "a request waits for nothing");
                return Ok(());
            }
            self.turn();
        }
        panic!("the engine never comes to rest");
    }

    pub fn finish(&mut self) {
        self.try_finish().unwrap();
    }

    /// Lets time pass as a driver would: the engine runs only at the times that it asks for.
    pub fn pass(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        self.finish();
        while let Some(time) = self.engine.poll_timeout().filter(|time| *time <= end) {
            self.now = time;
            self.finish();
        }
        self.now = end;
    }

    /// Sends a request. The disk does nothing yet.
    pub fn send(&mut self, channel: ChannelNumber, command: impl Into<Command>) {
        self.requests.push_back(Request { channel, label: Label(0), command: command.into() });
        self.turn();
    }

    pub fn try_call(&mut self, channel: ChannelNumber, call: impl Into<Call>) -> Result<Reply, Refusal> {
        self.send(channel, call);
        self.finish();
        let is_answer = |event: &Event| matches!(event.kind, EventKind::Replied(..) | EventKind::Refused(..));
        match self.events.remove(self.events.iter().rposition(is_answer).expect("a call is answered")).kind {
            EventKind::Replied(_, reply) => Ok(*reply),
            EventKind::Refused(_, refusal) => Err(*refusal),
            _ => unreachable!(),
        }
    }

    pub fn call(&mut self, channel: ChannelNumber, call: impl Into<Call>) -> Reply {
        self.try_call(channel, call).unwrap()
    }

    pub fn declare<'a>(&mut self, name: &str, arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) {
        self.call(1, declaration(name, arguments));
    }

    pub fn bind(&mut self, exchange: &str, queue: &str) {
        let (source, destination) = (exchange.into(), Resource::Queue(queue.into()));
        self.call(
            1,
            Topology::Bind(Binding { source, destination, key: "".into(), arguments: TableBuf::default() }),
        );
    }

    /// Publishes on channel 1, to the exchange of that name if `to` starts with `amq.`, else to the queue.
    pub fn publish(&mut self, to: &str, spec: Spec) {
        let (exchange, key) = if to.starts_with("amq.") { (to, "") } else { ("", to) };
        self.send(1, Command::Publish { message: spec.message(exchange, key), mandatory: true });
    }

    /// Publishes to a queue, with a `message-id` and with headers.
    pub fn publish_with(&mut self, queue: &str, spec: Spec, id: Option<&str>, headers: &[(&str, Value<'_>)]) {
        let (plain, headers) = (spec.message("", queue), TableBuf::from_iter(headers.iter().copied()));
        let (message_id, headers) = (id.map(str::as_bytes), Some(headers.as_table()));
        let properties = Properties { message_id, headers, ..plain.properties() };
        let message = Message::for_test("", queue, properties, &spec.body());
        self.send(1, Command::Publish { message, mandatory: true });
    }

    pub fn change<'a>(&mut self, queue: &str, arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) {
        self.call(
            1,
            Topology::ChangeQueue { name: queue.into(), arguments: arguments.into_iter().collect() },
        );
    }

    pub fn subscribe(&mut self, channel: ChannelNumber, queue: &str, tag: &str, no_ack: bool) {
        self.call(
            channel,
            Call::Subscribe(Subscription {
                queue: queue.into(),
                tag: tag.into(),
                no_ack,
                exclusive: false,
                creates_queue: false,
                arguments: TableBuf::default(),
            }),
        );
    }

    pub fn settle(&mut self, channel: ChannelNumber, tag: DeliveryTag, verdict: Verdict) {
        match verdict {
            Verdict::Ack => self.send(channel, Command::Ack(tag..tag + 1)),
            _ => self.send(channel, Command::Settle { tag, multiple: false, verdict }),
        }
    }

    pub fn get(&mut self, channel: ChannelNumber, queue: &str, no_ack: bool) -> Option<Delivery> {
        match self.call(channel, Call::Get { queue: queue.into(), no_ack }) {
            Reply::Got { delivery, .. } => Some(delivery),
            _ => None,
        }
    }

    /// The numbers of a queue's ready messages, which this takes.
    pub fn drain(&mut self, queue: &str) -> Vec<u32> {
        std::iter::from_fn(|| self.get(1, queue, true)).map(|delivery| number(&delivery.message)).collect()
    }

    /// Looks without giving the queue a turn.
    pub fn status(&mut self, queue: &str) -> QueueStatus {
        let request =
            Request { channel: 1, label: Label(0), command: look_up(Lookup::Queue(queue.into())).into() };
        self.engine.handle_request(CLIENT, request).unwrap();
        self.take_events();
        let Some(EventKind::Replied(_, reply)) = self.events.pop().map(|event| event.kind) else {
            panic!("no {queue}")
        };
        let Reply::Listing(Listing::Queue(status, _)) = *reply else { panic!("not a listing") };
        *status
    }

    /// Takes the deliveries from among the events, each with its channel and consumer.
    pub fn deliveries(&mut self) -> Vec<(ChannelNumber, Name, Delivery)> {
        let delivered = self.events.extract_if(.., |event| matches!(event.kind, EventKind::Delivered { .. }));
        let parts = |event: Event| match event.kind {
            EventKind::Delivered { consumer, mut deliveries, .. } => {
                (event.channel, consumer, deliveries.remove(0))
            }
            _ => unreachable!(),
        };
        delivered.map(parts).collect()
    }

    pub fn exists(&mut self, queue: &str) -> bool {
        let Reply::Listing(listing) = self.call(1, look_up(Lookup::Queues { after: None })) else {
            panic!("not a listing")
        };
        listing.queues().iter().any(|status| &*status.definition.name == queue)
    }

    /// The highest publish tag that has been confirmed.
    pub fn confirmed(&self) -> u64 {
        let tag = |event: &Event| if let EventKind::Confirmed { tag, .. } = event.kind { tag.0 } else { 0 };
        self.events.iter().map(tag).max().unwrap_or(0)
    }
}

pub fn declaration<'a>(name: &str, arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Topology {
    let arguments = arguments.into_iter().collect();
    let definition = QueueDefinition { name: name.into(), durable: true, auto_delete: false, arguments };
    Topology::DeclareQueue { definition, exclusive: false, server_named: false }
}

pub fn look_up(lookup: Lookup) -> Call {
    Call::List(Query::In(DEFAULT_VHOST.into(), lookup))
}
