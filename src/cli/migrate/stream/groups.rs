//! The offsets of another HutchMQ's consumer groups.

use serde_json::json;

use super::Copier;
use super::status::Status;
use crate::cli::api::Route;
use crate::cli::error::Result;

impl Copier<'_> {
    /// Brings each group as far as it is `there`, and never back. The messages have been copied by now.
    pub(super) fn copy_groups(&mut self, there: &Status, here: &Status) -> Result<()> {
        for group in &there.groups {
            let twin = here.groups.iter().find(|twin| twin.name == group.name);
            let mut resets = Vec::new();
            for (number, (cursor, partition)) in group.partitions.iter().zip(&here.partitions).enumerate() {
                let offset = cursor.offset.min(partition.copied_offset);
                if twin.and_then(|twin| twin.partitions.get(number)).is_none_or(|twin| twin.offset < offset) {
                    resets.push((partition, offset));
                }
            }
            let obstacle = if resets.iter().any(|(partition, _)| !partition.is_in_step()) {
                Some("the stream has other messages here too")
            } else {
                twin.filter(|twin| !twin.members.is_empty() && !resets.is_empty())
                    .map(|_| "it has members here")
            };
            if let Some(obstacle) = obstacle {
                let text = format!("has a group '{}' whose offsets are not copied: {obstacle}", group.name);
                self.report.warn(self.queue, &text);
                continue;
            }
            let route = Route::one("group", &self.queue.vhost, &self.queue.name).join([&group.name, "reset"]);
            for (partition, offset) in resets {
                self.new
                    .post(&route, json!({ "to": offset, "partition": partition.partition }).to_string())?;
            }
        }
        Ok(())
    }
}
