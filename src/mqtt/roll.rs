//! Who has each client id: a connection, or after it, its will. A newcomer takes over, and waits until the last has left.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use super::will::Will;
use crate::broker::{Broker, CallError};
use crate::model::{Listing, Name, Query};

/// How soon one that has been taken over sees that an alarm keeps it from finishing.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A virtual host and a client id.
type Key = (Name, Name);

#[derive(Clone)]
pub struct Roll {
    pub(super) broker: Broker,
    places: Arc<Mutex<HashMap<Key, Place>>>,
}

struct Place {
    /// One permit, which its claimants get in the order of their coming.
    turn: Arc<Semaphore>,
    claimants: usize,
    /// The latest of them, and how to tell it of the next.
    user: Name,
    ousted: Arc<Notify>,
}

/// A claim to a client id, until it is dropped.
pub struct Hold {
    roll: Roll,
    key: Key,
    ousted: Arc<Notify>,
    turn: Option<OwnedSemaphorePermit>,
}

impl Roll {
    /// Also sees to the wills of those who were connected when the broker last stopped.
    pub fn start(broker: Broker) -> Self {
        let roll = Self { broker, places: Arc::default() };
        tokio::spawn(roll.clone().inherit());
        roll
    }

    async fn inherit(self) -> Result<(), CallError> {
        let mut vhosts = Vec::new();
        self.broker.each_page(Query::Vhosts { after: None }, |page| vhosts.extend(page.vhosts())).await?;
        for vhost in vhosts.into_iter().map(|status| status.vhost.name) {
            let take = |page: Listing| {
                for will in page.rows().iter().filter_map(Will::from_row) {
                    // A client that is back sees to its own.
                    if let Some(claim) = self.claim((vhost.clone(), will.client_id), will.user, |_| false) {
                        tokio::spawn(async { claim.await.inherit().await });
                    }
                }
            };
            self.broker.each_page(Will::query(&vhost, None), take).await?;
        }
        Ok(())
    }

    /// Gives nothing if another has the id, unless it `may_oust` that one's user. Otherwise it resolves once all before it have left.
    pub(super) fn claim<F: FnOnce(&Name) -> bool>(
        &self,
        key: Key,
        user: Name,
        may_oust: F,
    ) -> Option<impl Future<Output = Hold> + use<F>> {
        let ousted = Arc::<Notify>::default();
        let turn = match self.places().entry(key.clone()) {
            Entry::Vacant(free) => free
                .insert(Place {
                    turn: Arc::new(Semaphore::new(1)),
                    claimants: 1,
                    user,
                    ousted: ousted.clone(),
                })
                .turn
                .clone(),
            Entry::Occupied(taken) => {
                let place = Some(taken.into_mut()).filter(|place| may_oust(&place.user))?;
                place.ousted.notify_one();
                (place.claimants, place.user, place.ousted) = (place.claimants + 1, user, ousted.clone());
                place.turn.clone()
            }
        };
        let mut hold = Hold { roll: self.clone(), key, ousted, turn: None };
        Some(async {
            hold.turn = turn.acquire_owned().await.ok();
            hold
        })
    }

    fn places(&self) -> MutexGuard<'_, HashMap<Key, Place>> {
        self.places.lock().expect("nothing panics with the lock")
    }
}

impl Hold {
    /// Resolves at once from then on.
    pub async fn ousted(&self) {
        self.ousted.notified().await;
        self.ousted.notify_one();
    }

    /// Runs `work` to its end, unless an alarm holds it while a newcomer waits, who may have come to drain a queue.
    pub async fn finish(&self, work: impl Future<Output = ()>) {
        let is_in_the_way = async {
            self.ousted().await;
            loop {
                sleep(LOOK_EVERY).await;
                if self.roll.broker.alarm().is_some() {
                    break;
                }
            }
        };
        tokio::select! {
            () = work => {}
            () = is_in_the_way => {}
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
        if let Entry::Occupied(mut place) = self.roll.places().entry(self.key.clone()) {
            place.get_mut().claimants -= 1;
            if place.get().claimants == 0 {
                place.remove();
            }
        }
    }
}
