//! Which messages should be alive, by as much of the catalog and the journal as could be read.
//!
//! Unlike the engine's recovery this refuses nothing, and where it cannot know, it keeps a message.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rangemap::RangeMap;

use super::logs::Logs;
use crate::model::{
    Condemned, Counts, Definition, DefinitionKey, Extent, Horizon, LaneId, LaneState, Load, Marks, Message,
    Place, Queued, Record, Row, RowKey, RunId, Sequence, Timestamp,
};

#[derive(Default)]
pub struct Ledger {
    pub lanes: BTreeMap<LaneId, Account>,
    pub logs: Logs,
    /// What the journal has made of each definition that it names.
    pub defined: BTreeMap<DefinitionKey, Option<Definition>>,
    pub rows: BTreeMap<RowKey, Row>,
    pub time: Timestamp,
    /// How often the journal has had a gap so far.
    pub gaps: usize,
    /// The places that the damaged entries seem to have filled.
    pub glimpsed: BTreeSet<Place>,
}

/// All that is known of one lane.
#[derive(Default)]
pub struct Account {
    /// The catalog speaks for the sequences before this. Any later message is alive unless it is `gone`.
    pub catalogued_below: Sequence,
    pub extents: RangeMap<Sequence, RunId>,
    horizon: Horizon,
    /// The holes in those, and what the journal has removed.
    pub gone: Marks,
    /// The living messages of the journal.
    pub recent: BTreeMap<Sequence, Queued>,
    /// The sequences that went by during a gap in the journal.
    pub unseen: Marks,
    gaps: usize,

    pub next: Sequence,
    pub delivered_below: Sequence,
    pub requeues: Counts,
    pub rests: RangeMap<Sequence, Timestamp>,
    pub condemned: BTreeMap<Sequence, Condemned>,
    /// What the catalog and the journal count, and what has been found where they say.
    pub counted: Load,
    pub found: Load,
}

impl Ledger {
    pub fn set_row(&mut self, key: RowKey, row: Option<Row>) {
        match row {
            Some(row) => self.rows.insert(key, row),
            None => self.rows.remove(&key),
        };
    }

    pub fn lane(&mut self, id: LaneId) -> &mut Account {
        self.lanes.entry(id).or_default()
    }

    pub fn apply(&mut self, record: &Record<'_>, message: Option<&Message>) {
        self.logs.apply(record, message, self.gaps > 0);
        match record {
            Record::Enqueue { places, arrived, .. } => {
                let (Some(message), gaps) = (message, self.gaps) else { return };
                self.time = self.time.max(*arrived);
                for place in places.iter().filter(|place| place.lane.partition().is_none()) {
                    let queued = Queued { message: message.clone(), arrived: *arrived };
                    self.lane(place.lane).enqueue(place.sequence, queued, gaps);
                }
            }
            Record::Release { from, to, arrived } => {
                let (found, gaps) = (self.lane(from.lane).recent.get(&from.sequence).cloned(), self.gaps);
                self.time = self.time.max(*arrived);
                let account = self.lane(to.lane);
                match found {
                    Some(queued) => {
                        account.enqueue(to.sequence, Queued { arrived: *arrived, ..queued }, gaps)
                    }
                    None => account.unseen.insert(&(to.sequence..to.sequence + 1)),
                }
            }
            Record::Settle { lane, range, bytes } => self.lane(*lane).settle(range, *bytes),
            // The horizon stays, since it would hide a message whose `Condemn` is lost.
            Record::Lapse { place, deadline, body_size } => {
                self.time = self.time.max(*deadline);
                self.lane(place.lane).settle(&(place.sequence..place.sequence + 1), (*body_size).into());
            }
            Record::Purge { lane, sequences, load } => {
                let account = self.lane(*lane);
                account.remove(sequences);
                account.counted.subtract(*load);
            }
            Record::Requeue { lane, range, count, until } => {
                let account = self.lane(*lane);
                account.requeues.set(range, *count);
                account.rest(range, *until);
            }
            Record::Condemn(place, how) => _ = self.lane(place.lane).condemned.insert(place.sequence, *how),
            Record::Roll(..)
            | Record::Trim(_)
            | Record::Copied { .. }
            | Record::Reset(..)
            | Record::Advance { .. }
            | Record::Disband(..)
            | Record::Members(_) => {}
            Record::Frontier(frontier) => self.time = self.time.max(frontier.time),
            Record::Row(key, row) => self.set_row(key.clone(), row.clone()),
            Record::Time(time) => self.time = self.time.max(*time),
            Record::Define(definition) => {
                self.defined.insert(definition.key(), Some(definition.clone().into_owned()));
            }
            Record::Undefine(key) => {
                if let DefinitionKey::Queue(id) = **key {
                    self.lanes.extract_if(LaneId::all_of(id), |_, _| true).for_each(drop);
                    self.logs.partitions.extract_if(LaneId::all_of(id), |_, _| true).for_each(drop);
                }
                self.defined.insert(key.clone().into_owned(), None);
            }
        }
    }
}

impl Account {
    pub fn restore_extent(&mut self, extent: &Extent) {
        if !extent.sequences.is_empty() {
            self.extents.insert(extent.sequences.clone(), extent.run);
        }
        self.gone.add(&extent.holes);
    }

    pub fn restore(&mut self, state: &LaneState) {
        (self.catalogued_below, self.next) = (state.next, state.next);
        (self.delivered_below, self.counted) = (state.delivered_below, state.load);
        self.horizon.expired_before = state.expired_before;
        self.requeues = state.requeues.clone();
        self.condemned.extend(state.condemned.iter().copied());
        for sequence in state.rests.sequences_from(Sequence(0)) {
            self.rest(&(sequence..sequence + 1), state.rests.end_of(sequence).unwrap_or_default());
        }
    }

    fn rest(&mut self, range: &Range<Sequence>, until: Timestamp) {
        if !range.is_empty() && until != Timestamp::default() {
            self.rests.insert(range.clone(), until);
        }
    }

    fn enqueue(&mut self, sequence: Sequence, queued: Queued, gaps: usize) {
        if std::mem::replace(&mut self.gaps, gaps) < gaps && self.next < sequence {
            self.unseen.insert(&(self.next..sequence));
        }
        self.next = self.next.max(sequence + 1);
        self.counted.add(Load::of(queued.message.body_size()));
        self.recent.insert(sequence, queued);
    }

    /// A message whose `Enqueue` is lost was never counted.
    fn settle(&mut self, range: &Range<Sequence>, bytes: u64) {
        let catalogued = range.end.min(self.catalogued_below).0.saturating_sub(range.start.0);
        let count = catalogued + self.remove(&range.clone().into());
        self.counted.subtract(Load { count, bytes });
    }

    /// Returns how many of the journal's messages that takes.
    fn remove(&mut self, sequences: &Marks) -> u64 {
        self.gone.add(sequences);
        self.requeues.clear(sequences);
        remove_from(&mut self.condemned, sequences);
        remove_from(&mut self.recent, sequences)
    }

    /// Whether a message in a run, of a kind that its queue keeps, is alive and not in the journal too.
    pub fn wants(&self, Place { lane, sequence }: Place, queued: &Queued) -> bool {
        let is_named = match sequence < self.catalogued_below {
            true => self.extents.contains_key(&sequence),
            false => !self.recent.contains_key(&sequence),
        };
        let is_hidden = self.horizon.hides(sequence, queued.deadline(lane), true);
        is_named && !self.gone.contains(sequence) && (!is_hidden || self.condemned.contains_key(&sequence))
    }

    /// The runs that may still hold something of this lane's.
    pub fn runs(&self) -> impl Iterator<Item = RunId> {
        self.extents
            .iter()
            .filter(|(range, _)| self.gone.gap_from(range.start) < range.end)
            .map(|(_, run)| *run)
    }
}

/// Returns how many it removed.
fn remove_from<T>(messages: &mut BTreeMap<Sequence, T>, sequences: &Marks) -> u64 {
    let (mut from, mut removed) = (sequences.first().unwrap_or_default(), 0);
    while let Some(start) = messages.range(from..).next().and_then(|(first, _)| sequences.first_from(*first))
    {
        from = sequences.gap_from(start);
        removed += messages.extract_if(start..from, |_, _| true).count() as u64;
    }
    removed
}
