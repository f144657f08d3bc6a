//! Verifying a stopped broker's data folder.

use std::path::Path;

use super::data_folder::Stopped;
use super::error::Result;
use super::findings::Findings;
use super::folder::Folder;
use super::survey::Survey;
use crate::model::Recover;

pub struct Checked {
    pub findings: Findings,
    pub queues: u64,
    pub messages: u64,
}

/// Reads all that a broker could need from the folder, and writes nothing. `recovery` is an empty engine.
pub fn check(path: &Path, recovery: impl Recover) -> Result<Checked> {
    let (folder, mut findings) = (Stopped::open(path)?, Findings::default());
    folder.refuse_unfinished_repair()?;
    findings.note(folder.check_format())?;
    check_shard(&folder.shard(), recovery, findings)
}

pub(super) fn check_shard(shard: &Folder, recovery: impl Recover, mut findings: Findings) -> Result<Checked> {
    let counts = Survey::take(shard, recovery, &mut findings)?.counts();
    Ok(Checked { findings, queues: counts.len() as u64, messages: counts.values().sum() })
}
