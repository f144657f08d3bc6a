//! A member's turn at its partitions, and what it says of the messages afterwards.

use super::window::{Wait, Window};
use super::{MemberId, Stream};
use crate::engine::delivery::{Consumers, Room};
use crate::engine::storage::Storage;
use crate::model::{Place, Portion, Verdict};

/// A member goes on to its next partition after going through so many messages, or after getting as many as its
/// prefetch. To change at each would leave a page of every partition half read.
const STINT: usize = if cfg!(test) { 4 } else { 512 };

impl Stream {
    /// Takes the next messages for a member, which may be none, and says how much work that was. Without an answer
    /// the member is idle: it must leave the line, and is put back when there is news.
    pub fn take(&mut self, id: MemberId, room: Room, storage: &mut Storage) -> Option<(Portion, usize)> {
        let readers = self.members.len();
        let member = self.members.get_mut(&id).expect("a stream's consumers are its members");
        let Some(&number) = member.due.range(member.stint.0..).next().or(member.due.first()) else {
            member.is_idle = true;
            return None;
        };
        let done = if member.stint.0 == number { member.stint.1 } else { 0 };
        let (group_id, at) = (member.group, usize::from(number));
        let group = self.groups.get_mut(&group_id).expect("a group goes after its members");
        let cursor = &mut group.cursors[usize::from(number - group.first)];
        if cursor.reader() != Some(id) {
            member.due.remove(&number);
            return Some((Portion::default(), 1));
        }
        let pick = |window: Window<'_>| cursor.pick(window, group.filter.as_ref(), room, STINT - done);
        let taken = match self.partitions[at].read(cursor.front().0.start, readers, storage, pick) {
            Ok(taken) => taken,
            Err(Wait::AtEnd) => {
                self.waiting.insert((number, id));
                member.due.remove(&number);
                member.stint = (number + 1, 0);
                return Some((Portion::default(), 1));
            }
            Err(Wait::Loading) => {
                self.waiting.insert((number, id));
                (member.stint, member.is_idle) = ((number, done), true);
                return None;
            }
        };
        let count = taken.portion.messages.len() as u64;
        let share = if room.prefetch == 0 { 1 } else { STINT.div_ceil(room.prefetch.into()) };
        let done = done + taken.scanned.max(count as usize * share);
        member.stint = if done < STINT { (number, done) } else { (number + 1, 0) };
        member.unacked += count;
        cursor.hold(id, count);
        if group.name.is_some() {
            cursor.record(&taken);
            self.note_progress(group_id, number, storage);
        } else {
            cursor.progress.next = taken.offsets.end;
        }
        Some((Portion { partition: number, ..taken.portion }, 1 + taken.scanned))
    }

    /// Whether what a member settles is stored.
    pub fn remembers(&self, id: MemberId) -> bool {
        self.groups[&self.members[&id].group].name.is_some()
    }

    /// A member is done with `count` neighbouring messages. Without a group, that only gives it room for more.
    pub fn settle(
        &mut self,
        id: MemberId,
        first: Place,
        count: u64,
        verdict: Verdict,
        line: &mut Consumers,
        storage: &mut Storage,
    ) {
        let number = first.lane.partition().expect("a stream delivers only from its partitions");
        let member = self.members.get_mut(&id).expect("a member stays while it holds deliveries");
        member.unacked -= count;
        let (group_id, offsets) = (member.group, first.sequence..first.sequence + count);
        let group = self.group(group_id);
        let cursor = &mut group.cursors[usize::from(number - group.first)];
        cursor.release(count);
        if group.name.is_some() {
            let is_returned = matches!(verdict, Verdict::Requeue | Verdict::Fail);
            if is_returned {
                cursor.returned.insert(&offsets)
            } else {
                cursor.settle(&offsets)
            }
            if is_returned || cursor.reader() != Some(id) {
                self.offer(group_id, number, line);
            }
            self.note_progress(group_id, number, storage);
        }
        self.forget_if_done(id);
    }
}
