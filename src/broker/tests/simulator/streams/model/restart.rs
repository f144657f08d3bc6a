//! Judging what a restart has found, and going on from there.

use std::collections::BTreeSet;

use super::super::act::{Filter, GROUPS, Group};
use super::super::audit::{Audit, Found, Got};
use super::super::plan::{Plan, Stream};
use super::{Cursor, Log, Model, State, Stored, Timeline};
use crate::model::Start;

/// Why a state is not what was found.
type Fit = Result<(), String>;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Fit {
    if holds { Ok(()) } else { Err(otherwise()) }
}

impl Model<'_> {
    pub fn restart(&mut self, audit: &Audit) {
        self.now = self.now.max(audit.now);
        let fits: Vec<_> =
            self.states.since(self.safe).map(|state| self.fit(state, audit).map(|()| state)).collect();
        let fitting: Vec<&State> = fits.iter().flatten().copied().collect();
        let Some(mut state) = fitting.last().map(|state| (*state).clone()) else {
            panic!("a restart finds no state from moment {} on: {fits:#?}", self.safe);
        };
        let mut delivered = BTreeSet::new();
        for (stream, Stored { logs, groups, .. }) in &mut state {
            logs.iter_mut().for_each(|log| log.carry_over(self.now));
            for (group, cursors) in groups {
                for (number, cursor) in cursors.iter_mut().enumerate() {
                    // The states may differ in what has been settled of the messages that are gone.
                    fitting.iter().for_each(|other| cursor.allow_for(&other[stream].groups[group][number]));
                    if self.has_crashed {
                        cursor.doubted_below = logs[number].end();
                    }
                    let marked =
                        audit.streams[stream].groups[group][number].1.iter().filter(|(_, got)| got.1);
                    delivered.extend(marked.map(|(offset, _)| (cursor.id, *offset)));
                    // The audit's broker may have compacted what this one has not.
                    let had = self.delivered.range((cursor.id, 0)..(cursor.id + 1, 0));
                    delivered.extend(had.filter(|_| !self.has_crashed));
                }
            }
        }
        (self.states, self.state, self.delivered) = (Timeline::new(state.clone()), state, delivered);
        (self.now, self.moment, self.safe, self.has_crashed) = (audit.now, 0, 0, false);
        self.is_compacted = false;
        self.sessions.clear();
        self.consumers.clear();
        self.settlements.clear();
        self.count(audit);
    }

    fn fit(&self, state: &State, audit: &Audit) -> Fit {
        require(state.keys().eq(audit.streams.keys()), || "other streams are there".into())?;
        let both = || state.iter().zip(audit.streams.values());
        for ((stream, stored), found) in both() {
            let ends: Vec<_> = found.partitions.iter().map(|(end, _)| *end).collect();
            let is_alike = stored.logs.iter().map(Log::end).eq(ends.iter().copied())
                && stored.groups.keys().eq(found.groups.keys())
                && stored.is_bound == found.is_bound;
            require(is_alike, || {
                format!("stream {stream} ends at {ends:?}, or has other groups or bindings")
            })?;
        }
        for ((stream, stored), Found { partitions, groups, seeks, .. }) in both() {
            for (number, log) in stored.logs.iter().enumerate() {
                let place = |cause| format!("partition {number} of stream {stream}: {cause}");
                for (group, cursors) in &stored.groups {
                    self.fit_cursor(*stream, *group, &cursors[number], log, &groups[group][number])
                        .map_err(|cause| place(format!("group {group} {cause}")))?;
                }
                for (time, offsets) in seeks {
                    let (cursor, offset) =
                        (Cursor::at(log.offset_for(Start::Time(*time)), &mut 0), offsets[number]);
                    let is_exact = self.is_offset_of(&cursor, *stream, Filter::All, log, offset);
                    require(is_exact, || place(format!("a seek finds {offset} for {time:?}")))?;
                }
                self.fit_log(log, &self.mix.streams[*stream], &partitions[number].1).map_err(place)?;
            }
        }
        Ok(())
    }

    fn fit_log(&self, log: &Log, plan: &Plan, got: &Got) -> Fit {
        let mut keys = BTreeSet::new();
        for (offset, entry) in log.0.iter().enumerate() {
            if let Some((message, _)) = got.get(&offset) {
                require(log.has(offset, message), || format!("offset {offset} is another message"))?;
                keys.insert(entry.post.key);
            } else if !keys.is_empty() || !log.may_be_trimmed(offset, plan, self.now) {
                require(log.may_be_compacted(offset, plan, self.now), || format!("offset {offset} is lost"))?;
                let is_back = !entry.is_replaced && keys.contains(&entry.post.key);
                require(!is_back, || format!("the key that offset {offset} deleted is back"))?;
            }
        }
        require(got.range(log.end()..).next().is_none(), || "a message is past the end".into())
    }

    fn fit_cursor(
        &self,
        stream: Stream,
        group: Group,
        cursor: &Cursor,
        log: &Log,
        found: &(usize, Got),
    ) -> Fit {
        let (offset, got) = found;
        require(self.is_offset_of(cursor, stream, GROUPS[group], log, *offset), || {
            format!("is at {offset}")
        })?;
        for (offset, (message, is_marked)) in got {
            require(!cursor.is_done(*offset), || format!("gets {offset} though it is settled"))?;
            require(log.has(*offset, message), || format!("gets another message as {offset}"))?;
            require(self.is_marked_right(cursor, *offset, *is_marked), || {
                format!("has {offset} marked wrong")
            })?;
        }
        let mut owed = log.owed(cursor.offset..log.end(), GROUPS[group], &self.mix.streams[stream], self.now);
        let skipped = owed.find(|offset| !cursor.is_done(*offset) && !got.contains_key(offset));
        require(skipped.is_none(), || format!("skips {skipped:?}"))
    }

    /// Notes what has become of the messages.
    fn count(&mut self, audit: &Audit) {
        let mut counts = [0; 4];
        for ((stream, stored), found) in self.state.iter().zip(audit.streams.values()) {
            for (log, (_, got)) in stored.logs.iter().zip(&found.partitions) {
                for (offset, entry) in log.0.iter().enumerate() {
                    counts[match entry {
                        _ if got.contains_key(&offset) => 0,
                        _ if !log.may_be_compacted(offset, &self.mix.streams[*stream], self.now) => 1,
                        entry if entry.is_replaced => 2,
                        _ => 3,
                    }] += 1;
                }
            }
        }
        let fates = [
            "messages found kept",
            "messages found trimmed",
            "messages found replaced",
            "keys found deleted",
        ];
        fates.into_iter().zip(counts).for_each(|(fate, count)| self.note(fate, count));
    }
}

impl Cursor {
    /// Keeps as settled only what `other` has too.
    fn allow_for(&mut self, other: &Self) {
        let offset = self.offset.min(other.offset);
        let settled = self.settled.union(&other.settled).copied();
        self.settled = settled.filter(|one| self.is_done(*one) && other.is_done(*one)).collect();
        (self.offset, self.doubted_below) = (offset, self.doubted_below.max(other.doubted_below));
    }
}
