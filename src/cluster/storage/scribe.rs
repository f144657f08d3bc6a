//! Writes the log and the pledge, in the order in which they were asked for. One sync covers all the batches that came
//! during the one before.

use std::mem;
use std::time::Instant;

use openraft::storage::IOFlushed;
use tokio::sync::{mpsc, oneshot};

use super::Journal;
use crate::cluster::surroundings::on_disk;
use crate::cluster::types::Types;
use crate::model::{Ballot, Index, NodeId, Pledge};
use crate::store::{Log, Logged, PledgeFile, StoreError};

pub enum Job {
    Append(Vec<Logged>, IOFlushed<Types>),
    /// Its sender waits until it is done, and with it all that went before.
    Order(Order, oneshot::Sender<()>),
}

pub enum Order {
    GoOnAfter(Index),
    Trim(Index),
    Vote(Ballot),
    Join(NodeId),
    Close,
}

pub struct Scribe {
    pub journal: Journal,
    pub log: Log,
    pub file: PledgeFile,
}

impl Scribe {
    pub async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Job>) {
        let (journal, mut jobs) = (self.journal.clone(), Vec::new());
        while queue.recv_many(&mut jobs, usize::MAX).await > 0 {
            let group = mem::take(&mut jobs);
            match on_disk(journal.world(), move || self.work(group)).await {
                Ok(Some(scribe)) => self = scribe,
                Ok(None) => return,
                // A failure is final: after a failed sync, a later one that succeeds proves nothing.
                Err(error) => return journal.fail(error),
            }
        }
    }

    /// Returns itself, unless it has closed.
    fn work(mut self, jobs: Vec<Job>) -> Result<Option<Self>, StoreError> {
        let mut waiting = Vec::new();
        for job in jobs {
            match job {
                Job::Append(batches, flushed) => {
                    batches.iter().try_for_each(|batch| self.log.append(batch))?;
                    waiting.push(flushed);
                }
                Job::Order(order, done) => {
                    self.sync(&mut waiting)?;
                    let pledge = self.file.pledge;
                    match order {
                        Order::GoOnAfter(last) => {
                            self.log.go_on_after(last)?;
                            self.journal.note_synced(last);
                        }
                        Order::Trim(last) => self.log.trim(last)?,
                        Order::Vote(ballot) => self.pledge(Pledge { ballot: Some(ballot), ..pledge })?,
                        Order::Join(cluster) => {
                            self.pledge(Pledge { cluster: pledge.cluster.or(Some(cluster)), ..pledge })?
                        }
                        Order::Close => return Ok(None),
                    }
                    let _ = done.send(());
                }
            }
        }
        self.sync(&mut waiting).map(|()| Some(self))
    }

    fn sync(&mut self, waiting: &mut Vec<IOFlushed<Types>>) -> Result<(), StoreError> {
        if !waiting.is_empty() {
            let began = Instant::now();
            self.journal.note_synced(self.log.sync()?);
            self.journal.world().synced(began.elapsed());
            waiting.drain(..).for_each(|flushed| flushed.io_completed(Ok(())));
        }
        Ok(())
    }

    fn pledge(&mut self, pledge: Pledge) -> Result<(), StoreError> {
        self.file.write(pledge).map(|()| self.journal.note_pledge(pledge))
    }
}
