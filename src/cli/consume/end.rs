//! Where a stream ended when `stream tail --to-end` began, and whether the reader has come that far.
//!
//! Deliveries cannot tell, since a filter or a compaction may leave out the last message. A group's offsets can, so
//! a reader that has no group gets one for as long as it reads.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value as Json;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::reading::Reading;
use crate::cli::api::{Api, Route, items};
use crate::cli::error::{Context, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct End {
    api: Api,
    group: Route,
    /// The group's name, if it is only for this.
    temporary: Option<String>,
    /// Each partition that is read, with its next offset.
    offsets: Vec<(usize, u64)>,
}

impl End {
    /// Gives `reading` a group if it has none.
    pub fn find(api: Api, vhost: &str, stream: &str, reading: &mut Reading) -> Result<Arc<Self>> {
        let status = api.stream(vhost, stream, Some("partitions.next_offset"))?;
        let offsets = offsets(&status, "next_offset").into_iter().enumerate();
        let is_read = |number| reading.partition.is_none_or(|only| usize::from(only) == number);
        let offsets = offsets.filter(|(number, _)| is_read(*number)).collect();
        let spare = format!("hutchmq-tail-{:016x}", getrandom::u64().context("cannot get random bytes")?);
        let temporary = reading.group.is_none().then(|| spare.clone());
        let group = Route::group(vhost, stream, reading.group.get_or_insert(spare));
        Ok(Arc::new(Self { api, group, temporary, offsets }))
    }

    /// Waits until the group has settled all that is before the end.
    pub async fn reached(self: Arc<Self>) -> Result<()> {
        let mut pause = FIRST_PAUSE;
        loop {
            let end = self.clone();
            let group =
                spawn_blocking(move || end.api.get(&end.group)).await.context("a request failed")??;
            let settled = offsets(&group, "offset");
            if self.offsets.iter().all(|(number, end)| settled.get(*number) >= Some(end)) {
                return Ok(());
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Deletes a temporary group, whose member must have left.
    pub fn clean_up(&self) -> Result<()> {
        let Some(name) = self.temporary.as_ref().filter(|_| !self.api.lacks(&self.group)) else {
            return Ok(());
        };
        self.api
            .delete(&self.group)
            .context(format_args!("the temporary group '{name}' is left for `hutchmq group delete`"))
    }
}

fn offsets(object: &Json, field: &str) -> Vec<u64> {
    items(&object["partitions"])
        .iter()
        .map(|partition| partition[field].as_u64().unwrap_or_default())
        .collect()
}
