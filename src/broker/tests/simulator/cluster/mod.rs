//! Both stories on a whole cluster: the real openraft, log, engines and stores, with a network, disks, clocks and an order
//! of tasks that one seed controls.
//!
//! `world` goes from one leader to the next. The `hosts` run a `node` each, on a `disk`, and its engines have a `driver`.
//! They share a `scene` with its `network`, and `mischief` befalls them.

mod disk;
mod driver;
mod hosts;
mod mischief;
mod network;
mod node;
mod scene;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use world::Clustered;

use super::report::{DUTIES, Place};
use super::{Simulate, queues, run_seeds, streams};
use crate::store::memory::Fault;

const STORIES: [Simulate; 2] = [queues::simulate::<Clustered>, streams::simulate::<Clustered>];

/// Each happens in the usual seeds of either story.
const EVENTS: [&str; 17] = [
    "additions",
    "clean stops",
    "crashes of all nodes",
    "disks lost",
    "kills",
    "leaders deposed",
    "merges and compactions by followers",
    "one-way cuts",
    "partitions",
    "power cuts",
    "removals of a follower",
    "removals of the leader",
    "resets of connections",
    "retirements",
    "snapshots broken off",
    "snapshots installed",
    "transfers of the lead",
];

#[test]
fn cluster_keeps_the_promises_of_queues() {
    run("cluster_keeps_the_promises_of_queues", STORIES[0], 0..16);
}

#[test]
fn cluster_keeps_the_promises_of_streams() {
    run("cluster_keeps_the_promises_of_streams", STORIES[1], 0..12);
}

fn run(test: &str, simulate: Simulate, usual: Range<u64>) {
    let Some(total) = run_seeds(test, simulate, usual) else { return };
    for place in DUTIES.map(Place::Duty) {
        assert!(
            total.faults.keys().any(|key| (key.0, key.1) == (place, Fault::Crash)),
            "no crash came in {place:?}"
        );
    }
}

#[test]
fn seed_of_a_cluster_replays_exactly() {
    for (seed, simulate) in (0..).zip(STORIES) {
        assert_eq!(simulate(seed, None, false), simulate(seed, None, false), "seed {seed}");
    }
}

#[test]
fn cluster_that_confirms_without_a_sync_is_caught() {
    let simulate = STORIES[0];
    let site = simulate(0, None, false).sites.into_iter().find(|site| site.file().ends_with("/scribe.rs"));
    assert!(site.is_some(), "the log is synced elsewhere");
    assert!((0..50).any(|seed| catch_unwind(|| simulate(seed, site, false)).is_err()));
}
