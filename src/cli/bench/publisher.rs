//! A connection that publishes its share of the load.

use std::convert::Infallible;
use std::future::pending;
use std::mem;
use std::sync::Arc;

use tokio::task::yield_now;

use super::body::Stamp;
use super::run::{Run, State};
use super::timer::Timer;
use crate::amqp::wire::{Frames, METHOD, Method};
use crate::cli::client::{self, Connection, Event, Ledger};
use crate::cli::error::{Context, Result};
use crate::cli::terminal;

/// What keeps a publisher from sending more.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    /// The other clients, after a full write.
    Turn,
    /// The broker's confirms, or the end of the run.
    Broker,
    Consumers,
    Clock {
        now_us: u64,
        due_us: u64,
    },
}

pub struct Publisher {
    connection: Connection,
    run: Arc<Run>,
    number: usize,
    /// The most that it may send.
    share: u64,
    ledger: Ledger,
    timer: Option<Timer>,
    paused: bool,
    /// The properties of the message being sent.
    scratch: Vec<u8>,
}

impl Publisher {
    pub async fn open(mut connection: Connection, run: Arc<Run>, number: usize) -> Result<Self> {
        let load = &run.load;
        connection.check_properties(run.properties.sample())?;
        if load.confirm.is_some() {
            connection.call(Method::ConfirmSelect { nowait: false }, Method::ConfirmSelectOk {}).await?;
        }
        let timer = load.rate.map(|_| Timer::new()).transpose().context("cannot make a timer")?;
        let share = load.share(number);
        Ok(Self {
            connection,
            run,
            number,
            share,
            ledger: Ledger::default(),
            timer,
            paused: false,
            scratch: Vec::new(),
        })
    }

    pub async fn run(mut self) -> Result<()> {
        let over = self.run.over.clone();
        over.run_until_cancelled(self.publish()).await.transpose()?;
        self.connection.close().await
    }

    async fn publish(&mut self) -> Result<Infallible> {
        let run = self.run.clone();
        while let Some(frames) = run.started.run_until_cancelled(self.connection.frames()).await {
            self.receive(&run, frames?)?;
        }
        loop {
            let wait = self.send_batch(&run);
            if !self.connection.is_flushed() {
                while !self.connection.is_flushed() {
                    let frames = self.connection.frames().await?;
                    self.receive(&run, frames)?;
                }
                if wait == Wait::Turn {
                    yield_now().await;
                }
                continue;
            }
            let ready = async {
                match (wait, &mut self.timer) {
                    (Wait::Consumers, _) => run.room.notified().await,
                    (Wait::Clock { now_us, due_us }, Some(timer)) => return timer.wait(now_us, due_us).await,
                    _ => pending().await,
                }
                Ok(())
            };
            tokio::select! {
                biased;
                frames = self.connection.frames() => self.receive(&run, frames?)?,
                ready = ready => ready.context("cannot set a timer")?,
            }
        }
    }

    /// Buffers what may be sent now, up to a full write.
    fn send_batch(&mut self, run: &Run) -> Wait {
        let Run { load, routes, filler, properties, .. } = run;
        let (mut state, first) = (run.state(), self.ledger.sent);
        let window = load.confirm.map_or(u64::MAX, |most| (most - self.ledger.in_flight()) as u64);
        let allowed = window.min(self.share - first);
        if state.stopping || allowed == 0 {
            return Wait::Broker;
        }
        if !run.has_room(&state) {
            return Wait::Consumers;
        }

        let mut wait = if allowed > run.batch { Wait::Turn } else { Wait::Broker };
        let (now_us, mut lane) = (run.now_us(), routes.lane(self.number, first));
        for sequence in first..first + allowed.min(run.batch) {
            // Publishers take turns in one schedule. A message that goes late keeps the time that it was due,
            // so a stall counts against every message that it holds up.
            let turn = sequence * load.publishers as u64 + self.number as u64;
            let due_us =
                load.rate.map_or(now_us, |rate| (u128::from(turn) * 1_000_000 / u128::from(rate)) as u64);
            if due_us > now_us {
                wait = Wait::Clock { now_us, due_us };
                break;
            }
            let stamp = Stamp { publisher: self.number, sequence, due_us };
            self.connection.send(Method::BasicPublish {
                exchange: routes.exchange.as_bytes(),
                routing_key: routes.keys[lane.key].as_bytes(),
                mandatory: false,
                immediate: false,
            });
            let properties =
                properties.fill(&mut self.scratch, stamp, lane.priority, || routes.message_key(sequence));
            self.connection.send_joined_content(
                properties,
                &stamp.to_bytes(),
                &filler.0,
                filler.after(stamp),
            );
            self.ledger.record_sent(load.confirm.is_some());
            lane = routes.next_lane(lane);
        }
        state.sent[self.number] = self.ledger.sent;
        state.tally.counts.published += self.ledger.sent - first;
        run.offer_room(&state);
        wait
    }

    fn receive(&mut self, run: &Run, frames: Option<Frames>) -> Result<()> {
        let mut state = run.state();
        for frame in frames.iter().flat_map(Frames::iter) {
            match (frame.kind == METHOD).then(|| Method::parse(frame.payload)) {
                Some(Ok(Method::ConnectionBlocked { reason })) => self.set_paused(&mut state, Some(reason)),
                Some(Ok(Method::ConnectionUnblocked {})) => self.set_paused(&mut state, None),
                _ => self.connection.receive(frame)?,
            }
        }
        let before = (self.ledger.confirmed(), self.ledger.refused);
        while let Some(event) = self.connection.ready_event() {
            match event {
                Event::Confirmed { accepted: true, .. } => {}
                Event::Confirmed { tag, multiple, accepted: false } => {
                    let nacked = self.ledger.unanswered(tag, multiple);
                    let places = nacked.flat_map(|sequence| run.routes.places(self.number, sequence));
                    places.for_each(|place| state.tally.excuse(place));
                    state.stopping = true;
                }
                _ => continue,
            }
            self.ledger.record(&event);
        }
        if (self.ledger.confirmed(), self.ledger.refused) != before {
            state.tally.counts.confirmed += self.ledger.confirmed() - before.0;
            state.tally.counts.nacked += self.ledger.refused - before.1;
            state.last_answer_us = run.now_us();
        }
        Ok(())
    }

    /// The first publisher to be paused and the last to be resumed speak for all.
    fn set_paused(&mut self, state: &mut State, reason: Option<&str>) {
        let was_paused = mem::replace(&mut self.paused, reason.is_some());
        let others = state.paused - usize::from(was_paused);
        state.paused = others + usize::from(self.paused);
        match (others, was_paused, reason) {
            (0, false, Some(reason)) => client::note_pause(reason),
            (0, true, None) => terminal::note(client::RESUMED),
            _ => {}
        }
    }
}
