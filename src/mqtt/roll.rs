//! Who has each client id: a connection, or after it, its will. A newcomer takes over, and waits until the last has left.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::will::Will;
use crate::broker::{Broker, CallError};
use crate::model::{Listing, Name, Query};

/// How long one that has been taken over may take to finish. Only an alarm makes it take that long.
const GRACE: Duration = Duration::from_secs(1);

/// A virtual host and a client id.
type Key = (Name, Name);

#[derive(Clone)]
pub struct Roll {
    pub(super) broker: Broker,
    holders: Arc<Mutex<HashMap<Key, Signals>>>,
}

#[derive(Clone, Default, PartialEq)]
struct Signals {
    ousted: CancellationToken,
    left: CancellationToken,
}

/// A client id, until it is dropped.
pub struct Hold {
    roll: Roll,
    key: Key,
    signals: Signals,
}

impl Roll {
    /// Also sees to the wills of those who were connected when the broker last stopped.
    pub fn start(broker: Broker) -> Self {
        let roll = Self { broker, holders: Arc::default() };
        tokio::spawn(roll.clone().inherit());
        roll
    }

    async fn inherit(self) -> Result<(), CallError> {
        let mut vhosts = Vec::new();
        self.broker.each_page(Query::Vhosts { after: None }, |page| vhosts.extend(page.vhosts())).await?;
        for vhost in vhosts.into_iter().map(|status| status.vhost.name) {
            let take = |page: Listing| {
                for will in page.rows().iter().filter_map(Will::from_row) {
                    let key = (vhost.clone(), will.client_id().clone());
                    // A client that is back sees to its own.
                    if let Entry::Vacant(free) = self.holders().entry(key.clone()) {
                        tokio::spawn(
                            Hold {
                                roll: self.clone(),
                                key,
                                signals: free.insert(Signals::default()).clone(),
                            }
                            .inherit(),
                        );
                    }
                }
            };
            self.broker.each_page(Will::query(&vhost, None), take).await?;
        }
        Ok(())
    }

    pub(super) async fn take_over(&self, vhost: Name, client_id: Name) -> Hold {
        let hold = Hold { roll: self.clone(), key: (vhost, client_id), signals: Signals::default() };
        let last = self.holders().insert(hold.key.clone(), hold.signals.clone());
        if let Some(Signals { ousted, left }) = last {
            ousted.cancel();
            left.cancelled().await;
        }
        hold
    }

    fn holders(&self) -> MutexGuard<'_, HashMap<Key, Signals>> {
        self.holders.lock().expect("nothing panics with the lock")
    }
}

impl Hold {
    pub async fn ousted(&self) {
        self.signals.ousted.cancelled().await;
    }

    /// Runs `work` to its end, unless that keeps a newcomer waiting.
    pub async fn finish(&self, work: impl Future<Output = ()>) {
        tokio::select! {
            () = work => {}
            () = async { self.ousted().await; sleep(GRACE).await } => {}
        }
    }

    pub async fn stored_will(&self) -> Result<Option<Will>, CallError> {
        let page = self.roll.broker.connect().list(Will::query(&self.key.0, Some(&self.key.1))).await?;
        Ok(page.rows().first().and_then(Will::from_row))
    }

    pub async fn revoke(&self, will: &Will) {
        will.remove(&self.roll.broker, &self.key.0).await;
    }

    async fn inherit(self) {
        // The client may have come and gone since the listing.
        if let Ok(Some(will)) = self.stored_will().await {
            self.execute(will).await;
        }
    }

    /// Publishes a will after its delay. If the client is back sooner, the will is that one's to deal with.
    pub async fn execute(self, will: Will) {
        let broker = &self.roll.broker;
        if will.delay_seconds > 0 {
            tokio::select! {
                () = sleep(will.delay()) => {}
                () = self.ousted() => return,
                () = broker.stopped() => return,
            }
        }
        self.finish(will.publish(broker, &self.key.0)).await;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Entry::Occupied(holder) = self.roll.holders().entry(self.key.clone())
            && *holder.get() == self.signals
        {
            holder.remove();
        }
        self.signals.left.cancel();
    }
}
