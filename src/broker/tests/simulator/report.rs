//! What has happened in a seed, or in many.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::broker::tests::jobs::Job;
use crate::store::memory::{Fault, Operation, Site};

/// Where a fault can strike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Job(Job),
    Recovery,
    /// As a clean stop closes the store. Its last checkpoint is a job.
    Stop,
    Duty(Duty),
}

/// What only a node of a cluster does with its disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    Append,
    /// The log loses its end, or goes on after a snapshot.
    Cut,
    Vote,
    Receive,
    Install,
}

pub const DUTIES: [Duty; 5] = [Duty::Append, Duty::Cut, Duty::Vote, Duty::Receive, Duty::Install];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub faults: BTreeMap<(Place, Fault, Operation), u64>,
    pub jobs: BTreeMap<Job, u64>,
    pub counts: BTreeMap<&'static str, u64>,
    pub sites: BTreeSet<Site>,
    pub fingerprint: u32,
}

impl Report {
    pub fn count(&mut self, what: &'static str, count: u64) {
        *self.counts.entry(what).or_default() += count;
    }

    pub fn add(&mut self, other: Self) {
        other.faults.into_iter().for_each(|(key, count)| *self.faults.entry(key).or_default() += count);
        other.jobs.into_iter().for_each(|(job, count)| *self.jobs.entry(job).or_default() += count);
        other.counts.into_iter().for_each(|(what, count)| self.count(what, count));
        self.sites.extend(other.sites);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts.iter().try_for_each(|(what, count)| writeln!(f, "{count:>10} {what}"))?;
        self.jobs.iter().try_for_each(|(job, count)| writeln!(f, "{count:>10} {job:?} jobs"))?;
        for ((place, fault, operation), count) in &self.faults {
            writeln!(f, "{count:>10} {fault:?} at {operation:?} in {place:?}")?;
        }
        self.sites.iter().try_for_each(|site| writeln!(f, "           sync at {site}"))
    }
}
