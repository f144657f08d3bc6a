//! An engine's place in a cluster: what has committed goes in, and while it leads, its own batches go out.
//!
//! The engine numbers its batches by itself. The journal has other entries between them, and so a checkpoint gets its
//! position here.

use std::collections::VecDeque;

use crate::cluster::{Machine, News, Tenure};
use crate::engine::Engine;
use crate::model::{Batch, Checkpoint, Index, Item, Stamp};
use crate::store::{Logged, StoreError};

pub struct Replica {
    machine: Machine,
    news: VecDeque<News>,
    tenure: Option<Tenure>,
    /// The engine's last batch that has committed, and where that is in the journal.
    committed: Index,
    stamp: Stamp,
    /// The same for the checkpoint that is under way.
    frozen: Stamp,
}

/// What the driver has to do about some news.
#[derive(Debug, PartialEq, Eq)]
pub enum Turn {
    Lead,
    /// As for a clean stop.
    Retire,
    End,
}

impl Replica {
    /// For an engine that has been restored from the checkpoint with this stamp.
    pub fn new(machine: Machine, engine: &mut Engine, stamp: Stamp) -> Self {
        engine.handle_restored();
        Self {
            machine,
            news: VecDeque::new(),
            tenure: None,
            committed: Index(0),
            frozen: stamp.clone(),
            stamp,
        }
    }

    pub fn hear(&mut self, news: News) {
        match news {
            // The engine may be waiting for room that will never come.
            News::End => self.news.push_front(news),
            _ => self.news.push_back(news),
        }
    }

    pub fn committed(&self) -> Index {
        self.committed
    }

    pub fn leads(&self) -> bool {
        self.tenure.is_some()
    }

    /// Whether [`advance`](Self::advance) would get on.
    pub fn has_work(&self, engine: &Engine) -> bool {
        self.news.front().is_some_and(|news| !matches!(news, News::Committed { .. }) || self.has_room(engine))
    }

    fn has_room(&self, engine: &Engine) -> bool {
        self.leads() || engine.wants_batches()
    }

    /// Gives the engine its news, for as long as it has room, and until the driver has to act.
    pub fn advance(&mut self, engine: &mut Engine) -> Result<Option<Turn>, StoreError> {
        while self.has_work(engine) {
            if let Some(News::Committed { batches, .. }) = self.news.front_mut()
                && let Some(batch) = batches.pop_front()
            {
                match &self.tenure {
                    None => self.replay(engine, batch)?,
                    Some(tenure) if tenure.term != batch.position.term => return Ok(Some(Turn::End)),
                    Some(_) if self.stamp.pass(batch.position, &batch.records) => {}
                    Some(_) => self.commit_next(engine),
                }
                continue;
            }
            match self.news.pop_front() {
                Some(News::Elected(tenure)) => {
                    self.send_batches(engine, |_| {});
                    engine.handle_elected();
                    tracing::info!("leading in term {}", tenure.term);
                    self.tenure = Some(tenure);
                    return Ok(Some(Turn::Lead));
                }
                Some(News::Retire) if self.leads() => return Ok(Some(Turn::Retire)),
                Some(News::Deposed) if self.leads() => return Ok(Some(Turn::End)),
                Some(News::End) => return Ok(Some(Turn::End)),
                Some(News::Checkpoint) => _ = engine.handle_checkpoint_wanted(),
                _ => {}
            }
        }
        Ok(None)
    }

    fn replay(
        &mut self,
        engine: &mut Engine,
        Logged { position, records }: Logged,
    ) -> Result<(), StoreError> {
        // A checkpoint that has just been frozen belongs before this batch.
        self.send_batches(engine, |_| {});
        engine
            .handle_batch(&records)
            .map_err(|cause| StoreError::Diverged { index: position.index, cause })?;
        self.stamp.pass(position, &records);
        Ok(())
    }

    fn commit_next(&mut self, engine: &mut Engine) {
        self.committed = self.committed + 1;
        if engine.frozen_at() == Some(self.committed) {
            self.frozen = self.stamp.clone();
        }
        engine.handle_committed(self.committed);
    }

    /// A follower's batches say nothing new, and count as committed at once.
    pub fn send_batches(&mut self, engine: &mut Engine, mut sent: impl FnMut(&Batch)) {
        while let Some(batch) = engine.poll_batch() {
            let Some(Tenure { batches, .. }) = &self.tenure else {
                self.commit_next(engine);
                continue;
            };
            sent(&batch);
            // If the tenure is over, word of that is on its way.
            let _ = batches.send(batch.records.into_bytes());
        }
    }

    pub fn stamp(&self, Checkpoint { head, changes, .. }: &mut Checkpoint) {
        let Stamp { position, members } = self.frozen.clone();
        (head.index, head.term) = (position.index, position.term);
        members.into_iter().for_each(|(since, members)| changes.put(Item::Members(since, members)));
    }

    pub fn checkpointed(&self) {
        self.machine.checkpointed(self.frozen.clone());
    }
}
