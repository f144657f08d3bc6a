//! Where a group stands in one partition, and what it takes next.

use std::ops::Range;

use super::MemberId;
use super::reading::Filter;
use super::window::Window;
use crate::engine::delivery::{ConsumerRef, Room};
use crate::model::{Delivery, Marks, Portion, Progress, Sequence};

#[derive(Default)]
pub struct Cursor {
    pub progress: Progress,
    /// Those of the unsettled that no member holds. They go before any new ones.
    pub returned: Marks,
    /// What has been settled since the last record of it.
    pub news: Marks,
    /// The member that the partition is assigned to.
    pub owner: Option<ConsumerRef>,
    /// The member that has deliveries from it, and how many. A new owner waits for them.
    pub held: Option<(MemberId, u64)>,
}

/// The outcome of a look through a window.
pub struct Taken {
    pub portion: Portion,
    /// The offsets that it has gone through, and how many messages they had.
    pub offsets: Range<Sequence>,
    pub scanned: usize,
}

impl Cursor {
    pub fn at(progress: Progress) -> Self {
        Self { returned: progress.unsettled.clone(), progress, ..Self::default() }
    }

    /// The member that may take messages now.
    pub fn reader(&self) -> Option<MemberId> {
        self.owner.map(MemberId::from).filter(|owner| self.held.is_none_or(|(holder, _)| holder == *owner))
    }

    /// The offsets to take next, and whether they may have been delivered before.
    pub fn front(&self) -> (Range<Sequence>, bool) {
        let Progress { next, doubted_below, .. } = self.progress;
        match self.returned.first() {
            Some(first) => (first..self.returned.gap_from(first), true),
            None if next < doubted_below => (next..doubted_below, true),
            None => (next..Sequence::LAST, false),
        }
    }

    /// Picks from among the first `most` messages of a window that starts at the [`front`](Self::front).
    #[inline]
    pub fn pick(&self, window: Window<'_>, filter: Option<&Filter>, room: Room, most: usize) -> Taken {
        let (front, redelivered) = self.front();
        // What the group has taken before, under whatever filter, only a member can settle.
        let filter = filter.filter(|_| self.returned.is_empty());
        let (mut end, mut scanned) = (front.end.min(window.end), 0);
        let mut portion = Portion { redelivered, ..Portion::default() };
        let messages = &window.messages[..window.messages.partition_point(|(offset, _)| *offset < end)];
        portion.messages.reserve(if filter.is_some() { 0 } else { messages.len().min(room.count).min(most) });
        for (offset, queued) in messages {
            if scanned == most || portion.messages.len() == room.count || portion.weight >= room.weight {
                end = *offset;
                break;
            }
            scanned += 1;
            if filter.is_none_or(|filter| filter.passes(&queued.message)) {
                portion.weight += Delivery::weight_of(&queued.message);
                portion.messages.push((*offset, queued.message.clone()));
            }
        }
        Taken { portion, offsets: front.start..end, scanned }
    }

    /// Notes what has been picked. Whatever was passed over, or is not there, counts as settled.
    pub fn record(&mut self, Taken { portion, offsets, .. }: &Taken) {
        self.returned.remove(offsets);
        self.progress.take_up_to(offsets.end);
        let mut from = offsets.start;
        for offset in portion.messages.iter().map(|(offset, _)| *offset).chain([offsets.end]) {
            if from < offset {
                self.settle(&(from..offset));
            }
            from = offset + 1;
        }
    }

    pub fn settle(&mut self, offsets: &Range<Sequence>) {
        self.progress.unsettled.remove(offsets);
        self.news.insert(offsets);
    }

    pub fn hold(&mut self, member: MemberId, count: u64) {
        self.held = Some((member, self.unacked() + count)).filter(|(_, count)| *count > 0);
    }

    pub fn release(&mut self, count: u64) {
        self.held = self.held.map(|(holder, held)| (holder, held - count)).filter(|(_, left)| *left > 0);
    }

    pub fn unacked(&self) -> u64 {
        self.held.map_or(0, |(_, count)| count)
    }
}
