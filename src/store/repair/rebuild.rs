//! Writing a new shard from a survey of the old one, and saying what that has cost.

use std::collections::{BTreeMap, BTreeSet};

use super::copier::{self, Copied};
use super::streams::{self, Saved};
use crate::model::{
    DEFAULT_VHOST, Definition, DefinitionKey, Head, Item, LaneState, Name, Owner, Pack, Place, QUEUE_TYPE,
    QueueDefinition, QueueId, QueueKind, Recover, Sequence, Side, TableBuf, Timestamp, Value,
};
use crate::store::draft::Draft;
use crate::store::error::Result;
use crate::store::folder::Folder;
use crate::store::recovery::RUNS;
use crate::store::survey::{Account, Definitions, Records, Survey};

/// What became of one queue's messages.
#[derive(Default)]
struct Outcome {
    saved: u64,
    /// Of those that were counted.
    lost: u64,
    /// The places that lost journal entries filled, which transient messages take too.
    unseen: u64,
    /// Those beyond them, of which only the damaged entries themselves tell.
    glimpsed: u64,
    /// Of the ids that it deduplicates by.
    keeps_ids: bool,
    lost_ids: bool,
}

/// Returns the lines of the report. `judge` is an empty engine.
pub fn rebuild(mut survey: Survey, old: &Folder, new: &Folder, judge: impl Recover) -> Result<Vec<String>> {
    let (mut draft, mut report) = (Draft::create(new)?, Vec::new());
    let (mut lanes, mut next_run) = copier::copy(&mut survey, &old.child(RUNS), &mut draft)?;
    let partitions = streams::copy(&survey, &old.child(RUNS), &mut draft, &mut next_run)?;
    let is_sealed = survey.records.is_sealed();
    let caveats = caveats(&survey.records);
    let Records { head, last, ledger, mut definitions, .. } = survey.records;

    let mut ends: BTreeMap<_, _> = lanes.iter().map(|(lane, copied)| (*lane, copied.state.next)).collect();
    let mut outcomes = BTreeMap::<QueueId, Outcome>::new();
    for (lane, account) in &ledger.lanes {
        let Copied { state, counted, unseen } = lanes.remove(lane).unwrap_or_default();
        let outcome = outcomes.entry(lane.queue()).or_default();
        let (lost, unseen) =
            (account.counted.count.saturating_sub(counted), unaccounted(account).saturating_sub(unseen));
        if lane.side() == Some(Side::Ids) {
            outcome.keeps_ids = state.load.count > 0;
            outcome.lost_ids = lost + unseen > 0;
        } else {
            outcome.saved += state.load.count;
            outcome.lost += lost;
            outcome.unseen += unseen;
        }
        if state.load.count > 0 {
            let delivered_below =
                if is_sealed { account.delivered_below.min(state.next) } else { state.next };
            draft.changes.put(Item::Lane(*lane, LaneState { delivered_below, ..state }));
        }
    }

    let mut widths = BTreeMap::new();
    for (lane, Saved { count, end }) in &partitions {
        let (log, outcome) = (&ledger.logs.partitions[lane], outcomes.entry(lane.queue()).or_default());
        outcome.saved += count;
        outcome.lost += log.count().saturating_sub(*count);
        outcome.unseen += log.unseen;
        ends.insert(*lane, log.state.next.max(*end));
        widths.extend(lane.partition().map(|number| (lane.queue(), i64::from(number) + 1)));
    }
    let names = name_queues(&mut definitions, &outcomes, &widths, &mut report);
    streams::widen(&mut definitions, &widths);
    for lane in partitions.keys().filter(|lane| names.contains_key(&lane.queue())) {
        let glimpsed = ledger
            .glimpsed
            .range(
                Place { lane: *lane, sequence: Sequence(0) }..Place { lane: *lane, sequence: Sequence::LAST },
            )
            .next_back();
        let used_below = glimpsed.map(|place| place.sequence + 1).unwrap_or_default().max(ends[lane]);
        streams::finish(*lane, &ledger.logs.partitions[lane], used_below, is_sealed, &mut draft);
    }
    let next_queue = names.keys().chain(outcomes.keys()).map(|id| *id + 1).max().unwrap_or_default();
    let rows = ledger
        .rows
        .iter()
        .filter(|(key, _)| !matches!(key.owner, Owner::Queue(id) if !names.contains_key(&id)));
    for (number, pack) in (0..).zip(Pack::all_of(rows.map(|(key, row)| (key, Some(row))))) {
        draft.changes.put(Item::Pack(number, pack));
    }
    keep_valid(definitions, judge, &mut draft, &mut report);
    for Place { lane, sequence } in &ledger.glimpsed {
        let is_news = |account: &Account| *sequence >= account.next && !account.gone.contains(*sequence);
        if lane.side() != Some(Side::Ids)
            && *sequence >= ends.get(lane).copied().unwrap_or_default()
            && ledger.lanes.get(lane).is_none_or(is_news)
        {
            outcomes.entry(lane.queue()).or_default().glimpsed += 1;
        }
    }
    for (id, name) in &names {
        let Outcome { saved, lost, unseen, glimpsed, lost_ids, .. } = outcomes.remove(id).unwrap_or_default();
        report.extend(lost_ids.then(|| format!("queue '{name}' has lost ids, and may take duplicates")));
        let losses = match (head, ledger.gaps, unseen) {
            _ if saved + lost + unseen + glimpsed == 0 => continue,
            (None, ..) => String::new(),
            (_, 0, _) => format!(", {lost} lost"),
            _ if glimpsed > 0 => {
                format!(", {lost} lost from runs and about {} from the journal", unseen + glimpsed)
            }
            (.., 0) => format!(", {lost} lost from runs"),
            _ => format!(", {lost} lost from runs and up to {unseen} from the journal"),
        };
        report.push(format!("queue '{name}': {saved} saved{losses}"));
    }
    report.extend(caveats.into_iter().map(String::from));

    let next_queue = next_queue.max(head.unwrap_or_default().next_queue);
    let (time, deadlines_met) = (ledger.time, Timestamp::default());
    draft.finish(Head { index: last, term: 0, time, deadlines_met, next_queue, next_run, sealed: true })?;
    Ok(report)
}

/// How many of the sequences that a gap in the journal hid were not settled afterwards.
fn unaccounted(account: &Account) -> u64 {
    let mut open = account.unseen.clone();
    open.subtract(&account.gone);
    open.count()
}

/// Sees to it that all messages have a queue, and that no two queues have one name.
fn name_queues(
    definitions: &mut Definitions,
    outcomes: &BTreeMap<QueueId, Outcome>,
    streams: &BTreeMap<QueueId, i64>,
    report: &mut Vec<String>,
) -> BTreeMap<QueueId, Name> {
    let (mut names, mut taken, mut nameless) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    nameless.extend(
        outcomes.iter().filter(|(_, outcome)| outcome.saved > 0 || outcome.keeps_ids).map(|(id, _)| *id),
    );
    // Of two namesakes the older was deleted, by a record that is lost.
    for definition in definitions.values().rev() {
        if let Definition::Queue(id, vhost, queue) = definition
            && taken.insert((vhost.clone(), queue.name.clone()))
        {
            names.insert(*id, queue.name.clone());
            nameless.remove(id);
        }
    }
    definitions.retain(|key, _| !matches!(key, DefinitionKey::Queue(id) if !names.contains_key(id)));

    for id in nameless {
        let mut name = format!("recovered-{}", id.0);
        while !taken.insert((DEFAULT_VHOST.into(), name.as_str().into())) {
            name.push('+');
        }
        report.push(format!("the definition of a queue is lost, and its messages are now in '{name}'"));
        // It keeps every message, and drops none however often it is looked at.
        let mut arguments = TableBuf::default();
        let kind = if streams.contains_key(&id) { QueueKind::Stream } else { QueueKind::Quorum };
        arguments.extend((kind == QueueKind::Quorum).then_some(("x-delivery-limit", Value::I64(-1))));
        arguments.push(QUEUE_TYPE, Value::text(kind.as_str()));
        let queue = QueueDefinition { name: name.into(), durable: true, auto_delete: false, arguments };
        names.insert(id, queue.name.clone());
        definitions.insert(DefinitionKey::Queue(id), Definition::Queue(id, DEFAULT_VHOST.into(), queue));
    }
    names
}

fn keep_valid(
    definitions: Definitions,
    mut judge: impl Recover,
    draft: &mut Draft,
    report: &mut Vec<String>,
) {
    for definition in definitions.into_values() {
        let is_valid = judge.restore(Item::Definition(definition.clone())).is_ok();
        match definition {
            Definition::Binding(_, binding) if !is_valid => report.push(format!(
                "the binding from exchange '{}' to {} '{}' with the key '{}' is dropped, as one end is lost",
                binding.source,
                binding.destination.kind(),
                binding.destination.name(),
                binding.key,
            )),
            definition => draft.changes.put(Item::Definition(definition)),
        }
    }
}

/// What cannot be put in numbers.
fn caveats(records: &Records) -> Vec<&'static str> {
    let caveats = [
        (
            records.head.is_none(),
            "The catalog was rebuilt from the runs and the journal, so messages that had been acknowledged \
             may be back. It alone knew how many there should be: any that were in a damaged or missing \
             file are lost uncounted.",
        ),
        (
            records.ledger.gaps > 0,
            "What the lost journal entries did is undone. Messages that only they held are lost, and not \
             all of those can be counted. Messages that they acknowledged are back, or are counted as lost \
             if their run is gone.",
        ),
        (
            !records.ledger.logs.partitions.is_empty() && (records.head.is_none() || records.ledger.gaps > 0),
            "Streams may have messages back that retention or compaction had dropped. Their consumer groups may \
                 be set back or gone: look at `hutchmq group list`, and reset them before their consumers start.",
        ),
        (
            records.head.is_none() || records.ledger.gaps > 0,
            "Retained messages, wills and unfinished QoS 2 exchanges of MQTT may be lost, or out of date.",
        ),
        (!records.knows_definitions, "Exchanges, queues and bindings may be lost: declare them again."),
        (!records.is_sealed(), "Every message is marked redelivered."),
    ];
    caveats.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}
