//! Repair: all that is alive in a damaged shard goes to a new one, which then takes its place.
//!
//! ```text
//! shard-0.draft      being written; the old shard is untouched
//! shard-0.repaired   whole, and waiting for the old shard to become damaged-N
//! ```

mod copier;
mod rebuild;
mod streams;

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use super::check::check_shard;
use super::data_folder::{FORMAT, REPAIRED, SHARD_NAME, Stopped, create_folder, write_format};
use super::error::{Context, Result};
use super::findings::Findings;
use super::folder::Folder;
use super::survey::Survey;
use crate::model::Recover;

const DRAFT: &str = "shard-0.draft";

/// It lies in the new shard, so that a repair which another finishes still says what it has lost.
const REPORT: &str = "repair-report";

/// Returns the lines of a report, or none if the folder is sound. `engine` makes an empty one.
pub fn repair<R: Recover>(path: &Path, engine: impl Fn() -> R) -> Result<Option<Vec<String>>> {
    let folder = Stopped::open(path)?;
    let root = folder.writable();
    if !root.has(REPAIRED)? {
        let mut findings = Findings::default();
        findings.note(folder.check_format())?;
        let survey = Survey::take(&folder.shard(), engine(), &mut findings)?;
        if findings.faults.is_empty() {
            return Ok(None);
        }
        let draft = root.child(DRAFT);
        discard(&draft)?;
        write_draft(survey, findings, &folder.shard(), &draft, engine)
            .inspect_err(|_| _ = discard(&draft))?;
        root.rename(DRAFT, REPAIRED)?;
    }
    root.sync()?;
    swap(&folder).map(Some)
}

/// A draft holds only copies.
fn discard(draft: &Folder) -> Result<()> {
    match fs::remove_dir_all(&draft.path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.cannot("delete", &draft.path),
    }
}

fn write_draft<R: Recover>(
    survey: Survey,
    findings: Findings,
    old: &Folder,
    draft: &Folder,
    engine: impl Fn() -> R,
) -> Result<()> {
    let mut report: Vec<_> = findings.faults.iter().chain(&findings.notes).map(ToString::to_string).collect();
    report.extend(rebuild::rebuild(survey, old, draft, engine())?);
    if super::node::is_node(old).unwrap_or(false) {
        report.push("This was a node's folder, and is now a single broker's. If its cluster still serves, empty it and start the node.".into());
    }
    if let Some(fault) = check_shard(draft, engine(), Findings::default())?.findings.faults.first() {
        return Err(super::StoreError::BadCopy(fault.to_string()));
    }
    let path = draft.path.join(REPORT);
    let write = |mut file: fs::File| writeln!(file, "{}", report.join("\n")).and_then(|()| file.sync_all());
    fs::File::create(&path).and_then(write).cannot("write", &path)?;
    draft.sync()
}

/// Each step can be done again after a crash.
fn swap(folder: &Stopped) -> Result<Vec<String>> {
    let root = folder.writable();
    let path = root.path.join(REPAIRED).join(REPORT);
    let report = fs::read(&path).cannot("read", &path)?;
    let mut report: Vec<_> = String::from_utf8_lossy(&report).lines().map(String::from).collect();

    let name = |number: u32| format!("damaged-{number}");
    let used = (1..).take_while(|number| root.path.join(name(*number)).exists()).count() as u32;
    let has_old = root.has(SHARD_NAME)?;
    let aside = name((used + u32::from(has_old)).max(1));
    if has_old {
        root.rename(SHARD_NAME, &aside)?;
    }
    create_folder(&root.path.join(&aside))?;
    root.sync()?;

    if Findings::default().note(folder.check_format())?.is_none() {
        if root.has(FORMAT)? {
            root.rename(FORMAT, &format!("{aside}/{FORMAT}"))?;
        }
        write_format(&root)?;
    }
    root.rename(REPAIRED, SHARD_NAME)?;
    root.sync()?;
    let aside = root.path.join(aside);
    report.push(format!("The old files are in {}. Delete that once you need them no more.", aside.display()));
    Ok(report)
}
