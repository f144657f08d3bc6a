//! A subscription that heeds signals and stays alive, whatever it waits for.

use std::pin::pin;

use tokio_util::sync::CancellationToken;

use super::reading::Reading;
use super::subscription::{Subscription, Verdict};
use crate::cli::client::{Connection, Delivery};
use crate::cli::error::{Result, error};
use crate::cli::signals::Signals;
use crate::cli::terminal;

pub struct Worker {
    subscription: Subscription,
    signals: Signals,
    /// Cancelled by the first signal.
    pub stopping: CancellationToken,
    /// Cancel it to ask for no more deliveries, with no hurry for those in hand.
    pub finishing: CancellationToken,
    pub taken: u64,
    pub failed: u64,
}

impl Worker {
    pub async fn subscribe(
        connection: Connection,
        queue: &str,
        reading: &Reading,
        prefetch: u16,
        quota: Option<u64>,
    ) -> Result<Self> {
        let (arguments, signals) = (reading.arguments(&connection)?, Signals::install()?);
        let subscription = Subscription::open(connection, queue, arguments.as_table(), prefetch, quota).await;
        let subscription = subscription.map_err(|refusal| reading.explain(queue, refusal))?;
        let [stopping, finishing] = [CancellationToken::new(), CancellationToken::new()];
        Ok(Self { subscription, signals, stopping, finishing, taken: 0, failed: 0 })
    }

    pub async fn close(mut self) -> Result<()> {
        tokio::select! {
            closed = self.subscription.close() => closed,
            () = self.signals.next() => Err(error!("interrupted before the broker had answered")),
        }
    }

    pub async fn take(&mut self) -> Result<Vec<Delivery>> {
        loop {
            tokio::select! {
                biased;
                () = self.signals.next() => self.stop()?,
                () = self.finishing.cancelled(), if self.subscription.is_active() => self.subscription.cancel(),
                batch = self.subscription.take() => return Ok(batch),
            }
        }
    }

    /// Waits for `work` while heartbeats and deliveries go on.
    pub async fn attend<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                () = self.signals.next() => {
                    self.stop()?;
                    terminal::note("finishing the work in hand (Ctrl-C now stops at once)");
                }
                done = &mut work => return Ok(done),
                () = self.subscription.pump() => {}
            }
        }
    }

    fn stop(&mut self) -> Result<()> {
        if self.stopping.is_cancelled() {
            return Err(error!("interrupted (unfinished messages stay in the queue)"));
        }
        self.stopping.cancel();
        self.subscription.cancel();
        Ok(())
    }

    pub fn settle(&mut self, count: usize, last_tag: u64, verdict: Verdict) {
        self.taken += count as u64;
        self.failed += u64::from(verdict != Verdict::Ack);
        self.subscription.settle(count, last_tag, verdict);
    }
}
