//! A connection that consumes, and checks each delivery where it lies in the read buffer.

use std::convert::Infallible;
use std::sync::Arc;

use super::body::Inspection;
use super::run::{Run, State};
use crate::amqp::wire::{BODY, ContentHeader, Frames, HEADER, METHOD, Method};
use crate::cli::client::{Connection, Event, GARBLED};
use crate::cli::error::{Context, Result, error};

/// The read buffers of all consumers together, unless they are many.
const READ_BYTES: usize = 512 << 10;

pub struct Consumer {
    connection: Connection,
    run: Arc<Run>,
    number: usize,
}

/// The delivery whose frames are coming in.
#[derive(Default)]
struct Arrival<'a> {
    expects: Expects,
    queue: usize,
    tag: u64,
    redelivered: bool,
    body: Inspection<'a>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expects {
    #[default]
    Method,
    Header,
    BodyBytes(u64),
}

impl Consumer {
    pub async fn open(mut connection: Connection, run: Arc<Run>, number: usize) -> Result<Self> {
        let load = &run.load;
        connection.widen_reads(READ_BYTES / load.consumers);
        let mut consumer = Self { connection, run, number };
        if consumer.run.load.replay.is_none() {
            consumer.subscribe(true).await?;
        }
        Ok(consumer)
    }

    /// Waiting for the broker's answers would miss any deliveries that come with them.
    async fn subscribe(&mut self, waits: bool) -> Result<()> {
        let Run { load, routes, consumer_arguments, .. } = &*self.run;
        for queue in (self.number % load.queues..load.queues).step_by(load.consumers) {
            let (queue, tag, arguments) =
                (routes.queue_name(queue), queue.to_string(), consumer_arguments.as_table());
            if waits {
                self.connection.consume_with(&queue, &tag, load.prefetch(), arguments).await?;
            } else {
                self.connection.send_consume(&queue, &tag, load.prefetch(), arguments, true);
            }
        }
        Ok(())
    }

    pub async fn run(mut self) -> Result<()> {
        let over = self.run.over.clone();
        over.run_until_cancelled(self.consume()).await.transpose()?;
        self.connection.close().await
    }

    async fn consume(&mut self) -> Result<Infallible> {
        let run = self.run.clone();
        let mut arrival = Arrival::default();
        if run.load.replay.is_some() {
            if let Some(failure) = run.started.run_until_cancelled(self.connection.hold()).await {
                return Err(failure);
            }
            self.subscribe(false).await?;
        }
        loop {
            if let Some(frames) = self.connection.frames().await? {
                self.receive(&run, &frames, &mut arrival)?;
            }
            while let Some(event) = self.connection.ready_event() {
                if matches!(event, Event::Cancelled) {
                    return Err(error!("the broker cancelled a consumer (was its queue deleted?)"));
                }
            }
        }
    }

    fn receive<'a>(&mut self, run: &'a Run, frames: &Frames, arrival: &mut Arrival<'a>) -> Result<()> {
        let (mut state, now_us) = (run.state(), run.now_us());
        let mut last_tag = None;
        for frame in frames.iter() {
            match (frame.kind, arrival.expects) {
                (METHOD, Expects::Method) => match Method::parse(frame.payload) {
                    Ok(Method::BasicDeliver { consumer_tag, delivery_tag: tag, redelivered, .. }) => {
                        let queue = consumer_tag.parse().ok().filter(|queue| *queue < run.load.queues);
                        let queue =
                            queue.ok_or_else(|| error!("{GARBLED}: a delivery is for no consumer"))?;
                        let body = Inspection::default();
                        *arrival = Arrival { expects: Expects::Header, queue, tag, redelivered, body };
                    }
                    _ => self.connection.receive(frame)?,
                },
                (HEADER, Expects::Header) => {
                    let header = ContentHeader::parse(frame.payload).context(GARBLED)?;
                    arrival.expects = Expects::BodyBytes(header.body_size);
                }
                (BODY, Expects::BodyBytes(bytes)) if frame.payload.len() as u64 <= bytes => {
                    arrival.body.feed(frame.payload, &run.filler);
                    arrival.expects = Expects::BodyBytes(bytes - frame.payload.len() as u64);
                }
                _ => self.connection.receive(frame)?,
            }
            if arrival.expects == Expects::BodyBytes(0) {
                arrival.expects = Expects::Method;
                self.settle(run, &mut state, arrival, now_us);
                last_tag = Some(arrival.tag);
            }
        }
        // A stream's acks give credit, so one serves for a whole read.
        if let Some(delivery_tag) = last_tag.filter(|_| run.load.has_streams()) {
            self.connection.send(Method::BasicAck { delivery_tag, multiple: true });
        }
        run.offer_room(&state);
        Ok(())
    }

    /// A message that is given back has not arrived, so it is missing unless it comes again.
    #[inline]
    fn settle(&mut self, run: &Run, state: &mut State, arrival: &Arrival<'_>, now_us: u64) {
        let (delivery_tag, stamp) = (arrival.tag, arrival.body.finish());
        let share = run.load.nack.filter(|_| !arrival.redelivered);
        if share.zip(stamp).is_some_and(|(percent, stamp)| stamp.is_among(percent)) {
            state.tally.counts.requeued += 1;
            return self.connection.send(Method::BasicNack { delivery_tag, multiple: false, requeue: true });
        }
        state.deliver(run, arrival.queue, stamp, now_us);
        if !run.load.has_streams() && run.load.prefetch().is_some() {
            self.connection.send(Method::BasicAck { delivery_tag, multiple: false });
        }
    }
}
