//! Giving the disk back the space of dead runs, a little at a time.
//!
//! A file system that tells its drive of each freed block holds up every sync meanwhile. To delete 16 MiB at
//! once kept confirms waiting for up to 50 ms, and to cut off 1 MiB at a time for 15.

use std::collections::VecDeque;

use super::DEAD;
use crate::store::error::Result;
use crate::store::folder::Folder;

const STEP: u64 = 1 << 20;

/// From this much owed, space matters more than haste costs.
const MAX_OWED: u64 = 64 << 20;

pub struct Reclaimer {
    folder: Folder,
    dead: VecDeque<u64>,
    /// By how much the folder has grown while dead runs have waited.
    owed: u64,
}

impl Reclaimer {
    pub(in crate::store) fn new(folder: Folder) -> Self {
        Self { folder, dead: VecDeque::new(), owed: 0 }
    }

    /// Says that this much has been written, or is wanted.
    pub fn owe(&mut self, bytes: u64) {
        self.owed = self.owed.saturating_add(bytes);
    }

    /// Frees some space. Returns false if there was none to free.
    pub fn step(&mut self) -> Result<bool> {
        if self.dead.is_empty() {
            self.dead = self.folder.numbers(DEAD)?.into();
        }
        let Some(name) = self.dead.front().map(|number| Folder::name(*number, DEAD)) else {
            self.owed = 0;
            return Ok(false);
        };
        // An operator who is short of disk may have deleted it.
        let file = self.folder.open(&name).ok();
        let size = file.as_ref().map_or(0, |file| file.size);
        let is_cut =
            self.owed <= MAX_OWED && size > STEP && file.is_some_and(|file| file.shorten(size - STEP));
        self.owed = self.owed.saturating_sub(if is_cut { STEP } else { size });
        if !is_cut {
            self.dead.pop_front();
            self.folder.remove_if_there(&name)?;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::Arc;

    use super::*;
    use crate::store::disk::RealDisk;

    #[test]
    fn dead_runs_go_in_steps_until_more_is_written_than_freed() {
        let folder = tempfile::tempdir().unwrap();
        let paths =
            [(1, DEAD), (2, DEAD), (3, "run")].map(|(at, kind)| folder.path().join(Folder::name(at, kind)));
        paths.iter().for_each(|path| fs::File::create(path).unwrap().set_len(3 * STEP).unwrap());
        let mut reclaimer = Reclaimer::new(Folder { disk: Arc::new(RealDisk), path: folder.path().into() });
        let mut step = |written| {
            reclaimer.owe(written);
            let did_free = reclaimer.step().unwrap();
            (did_free, paths.each_ref().map(|path| fs::metadata(path).ok().map(|file| file.len() / STEP)))
        };
        assert_eq!(step(0), (true, [Some(2), Some(3), Some(3)]));
        assert_eq!(step(MAX_OWED), (true, [Some(1), Some(3), Some(3)]));
        assert_eq!(step(0), (true, [None, Some(3), Some(3)]));
        assert_eq!(step(MAX_OWED), (true, [None, None, Some(3)]));
        assert_eq!(step(0), (false, [None, None, Some(3)]));
    }

    #[test]
    fn another_link_to_a_dead_run_stays_whole_and_one_that_has_gone_is_no_fault() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = [1, 2].map(|at| folder.path().join(Folder::name(at, DEAD)));
        [&first, &second]
            .map(|path| fs::File::create(path).unwrap().set_len(3 * STEP))
            .into_iter()
            .for_each(Result::unwrap);
        fs::hard_link(&first, folder.path().join("copy")).unwrap();
        let mut reclaimer = Reclaimer::new(Folder { disk: Arc::new(RealDisk), path: folder.path().into() });
        reclaimer.step().unwrap();
        fs::remove_file(second).unwrap();
        while reclaimer.step().unwrap() {}
        assert_eq!(
            (first.exists(), fs::metadata(folder.path().join("copy")).unwrap().len()),
            (false, 3 * STEP)
        );
    }
}
