//! Editing and scanning rows.

use std::ops::Bound;

use super::Origin;
use crate::engine::delivery::Outcome;
use crate::engine::host::{Host, HostId};
use crate::engine::storage::{Role, row_size};
use crate::engine::{Engine, SLICE};
use crate::model::{AT_ONCE, Edit, Name, Owner, Put, Record, Refusal, Row, RowKey, Scan, Scanned, Timestamp};

/// A page of rows ends once it has this many bytes.
const PAGE_SIZE: usize = 256 << 10;

impl Host {
    fn owner(&self, queue: Option<&Name>) -> Result<Owner, Refusal> {
        queue.map_or_else(
            || Ok(Owner::Vhost(self.name.clone())),
            |name| self.router.queue(name).map(Owner::Queue),
        )
    }
}

impl Engine {
    #[inline(never)]
    pub(super) fn edit(&mut self, origin: Origin, edit: Edit) -> Result<(), Refusal> {
        let is_durable = self.edit_in(self.host_of(origin.connection), edit)?;
        let (client, journal) = (self.clients.touch(origin.connection), &mut self.storage.journal);
        client.has_settled |= is_durable;
        let is_awaited = is_durable && client.channel(origin.channel).confirms.is_some();
        let safe_at = if is_awaited { journal.sync() } else { AT_ONCE };
        client.published(origin.channel, Outcome { accepted: true, safe_at });
        if is_durable {
            journal.sync_soon(self.now);
        }
        Ok(())
    }

    /// For one that has been admitted. Returns whether the row is durable.
    pub(super) fn edit_in(&mut self, host: HostId, edit: Edit) -> Result<bool, Refusal> {
        let host = &self.hosts[host];
        let key = RowKey { owner: host.owner(edit.queue.as_ref())?, key: edit.key };
        let row = edit.put.map(|Put { value, ttl, uses, .. }| {
            let uses = uses.map(|queue| host.router.queue(&queue)).transpose()?;
            Ok(Row { value, expires: ttl.map_or(Timestamp::NEVER, |ttl| self.now + ttl), uses })
        });
        let row = row.transpose()?;
        let is_durable = match key.owner {
            Owner::Vhost(_) => true,
            Owner::Queue(id) => self.queues[&id].definition.durable,
        };
        self.set_row(key, row, is_durable);
        Ok(is_durable)
    }

    pub(super) fn set_row(&mut self, key: RowKey, row: Option<Row>, is_durable: bool) {
        if is_durable {
            self.storage.alarms.spend(row.as_ref().map_or(0, |row| row_size(&key.key, &row.value) as u64));
            self.storage.journal.write(&Record::Row(key.clone(), row.clone()));
        }
        self.storage.rows.set(key, row, is_durable);
    }

    /// The front end bounds a queue's rows, and its consumer may need them to make room, so only those of hosts are ever refused.
    pub(super) fn admit_edit(&self, host: HostId, edit: &Edit) -> Result<(), Refusal> {
        let Edit { queue: None, key, put: Some(put) } = edit else { return Ok(()) };
        let rows = &self.storage.rows;
        let old = rows.get(&RowKey { owner: Owner::Vhost(self.hosts[host].name.clone()), key: key.clone() });
        let growth = row_size(key, &put.value).saturating_sub(old.map_or(0, |old| row_size(key, &old.value)));
        match self.storage.alarms.exhausted(true) {
            _ if growth == 0 => Ok(()),
            Some(alarm) => Err(Refusal::Exhausted(alarm)),
            None if rows.hosted_size + growth <= self.quotas.rows => Ok(()),
            None => Err(Refusal::LimitReached { setting: "max_retained_size", limit: self.quotas.rows }),
        }
    }

    pub(super) fn scan(
        &self,
        host: &Host,
        Scan { queue, prefix, after }: Scan,
    ) -> Result<Vec<Scanned>, Refusal> {
        let start = after.map_or_else(|| Bound::Included(prefix.clone()), Bound::Excluded);
        let (rows, mut size) = (self.storage.rows.from(host.owner(queue.as_ref())?, start), 0);
        let wanted = rows.take_while(|(RowKey { key, .. }, _)| key.starts_with(&prefix));
        let page = wanted.filter(|(_, row)| row.expires > self.now).map_while(|(RowKey { key, .. }, row)| {
            let has_room = size < PAGE_SIZE;
            size += row_size(key, &row.value);
            let seconds_left = row.expires.seconds_from(self.now);
            has_room.then(|| Scanned { key: key.clone(), value: row.value.clone(), seconds_left })
        });
        Ok(page.collect())
    }

    pub(in crate::engine) fn tend_rows(&mut self) {
        self.storage.rows.expire(self.now, SLICE);
        while let Some(queue) = self.storage.rows.unused.pop() {
            // What becomes of it is for the leader to say.
            if self.storage.role != Role::Follower {
                self.after_consumer_left(queue);
            }
        }
    }
}
