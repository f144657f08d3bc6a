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

use std::panic::catch_unwind;

use world::Clustered;

use super::report::{DUTIES, Place, Report};
use super::{chosen_seeds, queues, run_seed, run_seeds, streams};
use crate::store::memory::{Fault, Site};

const EVENTS: [&str; 18] = [
    "additions",
    "clean stops",
    "crashes of all nodes",
    "disks lost",
    "kills",
    "leaders deposed",
    "merges and compactions by followers",
    "one-way cuts",
    "partitions",
    "pauses",
    "power cuts",
    "removals of a follower",
    "removals of the leader",
    "resets of connections",
    "retirements",
    "snapshots installed",
    "snapshots resumed",
    "transfers of the lead",
];

/// Even seeds tell the story of queues, and odd ones that of streams.
fn simulate(seed: u64, skipped: Option<Site>, aloud: bool) -> Report {
    [queues::simulate::<Clustered>, streams::simulate::<Clustered>][seed as usize % 2](seed, skipped, aloud)
}

/// Something that has not happened yet.
fn lack(total: &Report) -> Option<String> {
    let has_crashed =
        |duty| total.faults.keys().any(|key| (key.0, key.1) == (Place::Duty(duty), Fault::Crash));
    let event = EVENTS.into_iter().find(|what| total.counts.get(what).is_none_or(|count| *count == 0));
    let duty = DUTIES.into_iter().find(|duty| !has_crashed(*duty));
    event.map(String::from).or(duty.map(|duty| format!("crashes in {duty:?}")))
}

#[test]
fn cluster_keeps_the_promises() {
    const TEST: &str = "cluster_keeps_the_promises";
    let mut total = run_seeds(TEST, simulate, chosen_seeds().unwrap_or(0..8));
    // Any change to what nodes say gives each seed another course, so no fixed few are sure to have everything.
    let mut more = 8..60;
    while let Some(what) = lack(&total).filter(|_| chosen_seeds().is_none()) {
        let seed = more.next().unwrap_or_else(|| panic!("there were no {what}"));
        println!("seed {seed} too, for want of {what}");
        total.add(run_seed(TEST, simulate, seed, false));
    }
}

#[test]
fn seed_of_a_cluster_replays_exactly() {
    for seed in chosen_seeds().unwrap_or(0..1) {
        assert_eq!(simulate(seed, None, false), simulate(seed, None, false), "seed {seed}");
    }
}

#[test]
fn cluster_that_confirms_without_a_sync_is_caught() {
    let site = simulate(0, None, false).sites.into_iter().find(|site| site.file().ends_with("/scribe.rs"));
    assert!(site.is_some(), "the log is synced elsewhere");
    assert!((0..50).any(|seed| catch_unwind(|| simulate(seed, site, false)).is_err()));
}
