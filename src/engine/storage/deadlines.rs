//! The deadlines of messages with a time to live of their own and of those that fall due, in order across
//! all queues.
//!
//! Each run has its deadlines sorted on disk, and they are read a block at a time before they fall due. A
//! deadline is never cancelled: one whose message is gone is passed over when its time comes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, vec};

use super::Reads;
use super::upcoming::Upcoming;
use crate::engine::IdMap;
use crate::model::{Deadline, Message, Page, Read, RunId, RunInfo, Timestamp};

/// A block is read this long before it is needed. Hundreds of runs may need one at the same moment.
const LEAD: Duration = Duration::from_secs(5);

/// A run's next deadline, or if its block has yet to be read, the soonest that it can be.
type Next = (Timestamp, Option<Deadline>);

#[derive(Default)]
pub struct Deadlines {
    /// Of the messages in the write buffer, and of those in the run that is being written.
    buffered: Upcoming,
    frozen: Upcoming,
    sections: IdMap<RunId, Section>,
    order: BTreeSet<(Next, RunId)>,
    /// The runs among those whose next block has not been asked for.
    unasked: BTreeSet<(Timestamp, RunId)>,
    /// The earliest deadline waits for something other than time.
    pub stalled: bool,
}

/// The deadlines that one run has left.
pub(super) struct Section {
    loaded: vec::IntoIter<(Deadline, Option<Message>)>,
    /// The first deadline and the number of the block after those.
    unread: Option<(Timestamp, usize)>,
}

impl Section {
    fn next(&self) -> Option<Next> {
        let loaded = self.loaded.as_slice().first().map(|(deadline, _)| (deadline.at, Some(*deadline)));
        loaded.or(self.unread.map(|(from, _)| (from, None)))
    }
}

impl Deadlines {
    #[inline]
    pub fn push(&mut self, deadline: Deadline) {
        self.buffered.push(deadline);
    }

    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.buffered.bytes()
    }

    /// Keeps only the deadlines of `pages`, since an extent does not know which of its sequences are unused.
    pub fn freeze(&mut self, pages: &[Arc<Page>]) {
        self.frozen = mem::take(&mut self.buffered);
        self.frozen.clear();
        pages.iter().flat_map(|page| page.deadlines()).for_each(|deadline| self.frozen.push(deadline));
    }

    /// The frozen deadlines have been added with their run.
    pub fn thaw(&mut self) {
        self.frozen = Upcoming::default();
    }

    /// Notes the deadlines of a run from `from` on.
    pub fn add_run(&mut self, run: &RunInfo, from: Timestamp) {
        let unread = run.deadlines.filter(|(_, last)| *last >= from).map(|(first, _)| (first.max(from), 0));
        self.insert(run.id, Section { loaded: Vec::new().into_iter(), unread });
    }

    pub fn loaded(
        &mut self,
        run: RunId,
        deadlines: Vec<(Deadline, Option<Message>)>,
        unread: Option<(Timestamp, usize)>,
    ) {
        if self.remove(run).is_some() {
            self.insert(run, Section { loaded: deadlines.into_iter(), unread });
        }
    }

    fn insert(&mut self, run: RunId, section: Section) {
        if let Some(next) = section.next() {
            self.order.insert((next, run));
            self.unasked.extend(next.1.is_none().then_some((next.0, run)));
            self.sections.insert(run, section);
        }
    }

    pub(super) fn remove(&mut self, run: RunId) -> Option<Section> {
        let section = self.sections.remove(&run)?;
        let next = section.next()?;
        self.order.remove(&(next, run));
        self.unasked.remove(&(next.0, run));
        Some(section)
    }

    #[inline]
    fn earliest(&self) -> Option<(Timestamp, Option<&Deadline>)> {
        let in_memory = self.buffered.first().into_iter().chain(self.frozen.first()).min();
        let on_disk = self.order.first().map(|((at, deadline), _)| (*at, deadline.as_ref()));
        in_memory.map(|first| (first.at, Some(first))).into_iter().chain(on_disk).min()
    }

    /// The earliest deadline, if it has come and no unread block can hold an earlier one.
    pub fn due(&mut self, now: Timestamp, reads: &mut Reads) -> Option<Deadline> {
        // A block that is not needed yet leaves the line to others.
        while let Some(&(from, run)) = self.unasked.first()
            && (from <= now || from <= now + LEAD && reads.is_prompt())
        {
            self.unasked.pop_first();
            let (_, block) = self.sections[&run].unread.expect("it has nothing else left");
            reads.want_deadlines(Read::Deadlines { run, block, from });
        }
        self.earliest().filter(|(at, _)| *at <= now)?.1.copied()
    }

    /// The message that came with the deadline that [`due`](Self::due) gave.
    pub fn message(&self, deadline: &Deadline) -> Option<Message> {
        self.sections[&self.run_of(deadline)?].loaded.as_slice()[0].1.clone()
    }

    /// The run that `deadline` is in, if no run has an earlier one.
    fn run_of(&self, deadline: &Deadline) -> Option<RunId> {
        self.order.first().filter(|((_, first), _)| first.as_ref() == Some(deadline)).map(|(_, run)| *run)
    }

    /// Removes the deadline that [`due`](Self::due) gave, unless its run has died of it.
    pub fn pop(&mut self, deadline: Deadline) {
        if !self.buffered.pop(&deadline)
            && !self.frozen.pop(&deadline)
            && let Some(run) = self.run_of(&deadline)
        {
            let mut section = self.remove(run).expect("each run in order has a section");
            section.loaded.next();
            self.insert(run, section);
        }
    }

    /// Every deadline before this has been dealt with.
    pub fn next_at(&self) -> Timestamp {
        self.earliest().map_or(Timestamp::NEVER, |(at, _)| at)
    }

    pub fn wake_at(&self, reads: &Reads) -> Option<Timestamp> {
        let lead = if reads.is_prompt() { LEAD } else { Duration::ZERO };
        let to_read = self.unasked.first().map(|(from, _)| from.before(lead));
        let to_meet = self.earliest().and_then(|(_, deadline)| deadline).filter(|_| !self.stalled);
        to_read.into_iter().chain(to_meet.map(|deadline| deadline.at)).min()
    }
}
