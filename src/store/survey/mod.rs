//! A look at every part of a stopped broker's shard, which changes nothing and stops at no damage.

mod ledger;
mod logs;
mod records;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub use ledger::Account;
pub use logs::Log;
pub use records::{Definitions, Records};

use super::block::Span;
use super::error::Result;
use super::findings::{Finding, Findings};
use super::folder::Folder;
use super::recovery::{CATALOG, RUNS};
use super::run::{self, Salvage};
use crate::model::{
    Definition, DefinitionKey, LaneId, Load, Place, QUEUE_TYPE, QueueDefinition, QueueId, Queued, Recover,
    RunId, Sequence, Side, Value,
};

pub struct Survey {
    pub records: Records,
    /// Where the living messages lie. Two overlap where a merge has left two copies.
    pub stretches: Vec<Stretch>,
}

/// The living messages that one lane has in one block of a run, or with none, in the journal.
pub struct Stretch {
    pub lane: LaneId,
    pub sequences: Range<Sequence>,
    pub block: Option<(RunId, Span)>,
}

impl Survey {
    /// `recovery` is an empty engine, which judges whether the records agree with each other.
    pub fn take(shard: &Folder, recovery: impl Recover, findings: &mut Findings) -> Result<Self> {
        let mut survey = Self { records: Records::read(shard, recovery, findings)?, stretches: Vec::new() };
        let runs = shard.child(RUNS);
        let (segments, on_disk): (BTreeSet<_>, _) =
            findings.note(run::list(&runs))?.into_iter().flatten().partition(|id| id.is_segment());

        let Records { head, ledger, needed, .. } = &mut survey.records;
        let is_complete = head.is_some() && ledger.gaps == 0;
        let needed = needed.take().unwrap_or_else(|| ledger.lanes.values().flat_map(Account::runs).collect());
        if is_complete {
            ledger.logs.read_named(&runs, findings)?;
        } else {
            ledger.logs.read_all(&runs, segments.into_iter(), findings)?;
        }
        for id in needed.iter().filter(|id| !id.is_segment()) {
            survey.read_run(&runs, *id, findings)?;
        }
        survey.read_recent();
        if is_complete {
            survey.compare_counts(shard, findings);
        }
        // The others may hold a second copy of what is damaged, or the only one of what no record names.
        if !findings.faults.is_empty() {
            let of_no_consequence = &mut Findings::default();
            let findings = if is_complete { of_no_consequence } else { findings };
            on_disk.difference(&needed).try_for_each(|id| survey.read_run(&runs, *id, findings))?;
        }
        Ok(survey)
    }

    fn read_run(&mut self, runs: &Folder, id: RunId, findings: &mut Findings) -> Result<()> {
        let Some(mut run) = findings.note(Salvage::open(runs, id))? else { return Ok(()) };
        for block in run.blocks(findings)? {
            for messages in run.read(block, findings)?.chunk_by(|a, b| a.0.lane == b.0.lane) {
                self.note_stretch(id, block, messages);
            }
        }
        Ok(())
    }

    fn note_stretch(&mut self, run: RunId, block: Span, messages: &[(Place, Queued)]) {
        let lane = messages[0].0.lane;
        let Some(keeps) = self.keeps(lane.queue()) else { return };
        let (account, mut sequences) = (self.records.ledger.lane(lane), None::<Range<Sequence>>);
        for (place @ Place { sequence, .. }, queued) in messages {
            if keeps(queued) && account.wants(*place, queued) {
                sequences.get_or_insert(*sequence..*sequence).end = *sequence + 1;
                if account.extents.get(sequence) == Some(&run) {
                    account.found.add(Load::of(queued.message.body_size()));
                }
            }
        }
        self.stretches.extend(sequences.map(|sequences| Stretch {
            lane,
            sequences,
            block: Some((run, block)),
        }));
    }

    fn read_recent(&mut self) {
        for (&lane, Account { recent, found, .. }) in &mut self.records.ledger.lanes {
            recent.values().for_each(|queued| found.add(Load::of(queued.message.body_size())));
            let ends = recent.first_key_value().zip(recent.last_key_value());
            let sequences = ends.map(|((first, _), (last, _))| *first..*last + 1);
            self.stretches.extend(sequences.map(|sequences| Stretch { lane, sequences, block: None }));
        }
    }

    fn compare_counts(&self, shard: &Folder, findings: &mut Findings) {
        for (lane, Account { counted, found, .. }) in &self.records.ledger.lanes {
            let Some(queue) = self.queue(lane.queue()).filter(|_| counted != found) else { continue };
            let things = match lane.side() {
                None => format!("messages of priority {}", lane.priority()),
                Some(Side::Scheduled | Side::Delayed) => "scheduled messages".into(),
                Some(Side::Ids) => "packs of ids".into(),
            };
            let what = format_args!(
                "queue '{}' should have {} {things}, of {} bytes, and has {}, of {} bytes",
                queue.name, counted.count, counted.bytes, found.count, found.bytes,
            );
            findings.faults.push(Finding::new(&shard.path.join(CATALOG), what));
        }
    }

    pub fn queue(&self, id: QueueId) -> Option<&QueueDefinition> {
        match self.records.definitions.get(&DefinitionKey::Queue(id))? {
            Definition::Queue(_, _, queue) => Some(queue),
            _ => None,
        }
    }

    /// Which of a queue's messages in runs survive a restart. None if the queue does not, or was deleted.
    pub fn keeps(&self, id: QueueId) -> Option<fn(&Queued) -> bool> {
        let Records { head, ledger, knows_definitions, .. } = &self.records;
        match self.queue(id).map(|queue| queue.arguments.get(QUEUE_TYPE).and_then(Value::as_text)) {
            Some(Some(b"quorum" | b"stream")) => Some(|_| true),
            Some(_) => Some(|queued| queued.message.is_persistent()),
            None if *knows_definitions || head.is_some_and(|head| id < head.next_queue) => None,
            None if ledger.defined.contains_key(&DefinitionKey::Queue(id)) => None,
            // Its definition may be lost, and it may have been a quorum queue.
            None => Some(|_| true),
        }
    }

    /// The number of messages in each queue, if the shard is sound.
    pub fn counts(&self) -> BTreeMap<QueueId, u64> {
        let queues = self.records.definitions.keys().filter_map(|key| match key {
            DefinitionKey::Queue(id) => Some((*id, 0)),
            _ => None,
        });
        let mut counts: BTreeMap<_, _> = queues.collect();
        for (lane, account) in
            self.records.ledger.lanes.iter().filter(|(lane, _)| lane.side() != Some(Side::Ids))
        {
            counts.entry(lane.queue()).and_modify(|count| *count += account.found.count);
        }
        for (lane, log) in &self.records.ledger.logs.partitions {
            counts.entry(lane.queue()).and_modify(|count| *count += log.count());
        }
        counts
    }
}
