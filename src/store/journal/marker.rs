//! An empty file whose name says how far the journal has come, so that the loss of its newest segment shows,
//! and so does a catalog that has fallen back to an earlier clean stop.

use super::{OR_FALLEN_BACK, segment_name};
use crate::model::{Head, Index};
use crate::store::error::Result;
use crate::store::folder::Folder;

const EXTENSION: &str = "newest";

/// Notes that a durable segment starts at `first`, or a sealed checkpoint ends before it. This needs no sync:
/// a marker that lags is never wrong.
pub fn set(folder: &Folder, first: Index) -> Result<()> {
    let name = Folder::name(first.0, EXTENSION);
    match folder.numbers(EXTENSION)?.last() {
        Some(old) if *old == first.0 => Ok(()),
        Some(old) => folder.rename(&Folder::name(*old, EXTENSION), &name),
        None => folder.write(&name).map(drop),
    }
}

pub fn check(folder: &Folder, head: &Head, segments: &[Index]) -> Result<()> {
    let reached = segments.last().copied().max(head.sealed.then_some(head.index + 1));
    match folder.numbers(EXTENSION)?.pop().map(Index).filter(|first| Some(*first) > reached) {
        Some(first) => Err(folder.missing(format!("{} is not there{OR_FALLEN_BACK}", segment_name(first)))),
        None => Ok(()),
    }
}
