//! The deterministic simulator: the real engine, store and recovery, on a disk, a catalog and a clock
//! that one seed controls. `docs/durability.md` has the method.
//!
//! `world` takes a broker through several lives. In each, `clients` make requests, and `process` serves
//! them and writes a `history`. The `model` reads that, and judges what the `audit` of the next start finds.
//! That is the story of `queues`. `streams` has another, with clients, a model and an audit of its own.
//! `cluster` tells both with several nodes, where a life is one engine's time as the leader.

mod act;
mod audit;
mod clients;
mod cluster;
mod history;
mod mix;
mod model;
mod plan;
mod post;
mod process;
mod queues;
mod report;
mod story;
mod streams;
mod time;
mod timeline;
mod walk;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;

use report::{Place, Report};
use world::Single;

use super::jobs::{JOBS, Job};
use crate::store::memory::{Fault, Operation, Site};

/// Runs a seed without the syncs of a site, and perhaps aloud.
type Simulate = fn(u64, Option<Site>, bool) -> Report;

const STORIES: [Simulate; 2] = [queues::simulate::<Single>, streams::simulate::<Single>];

/// `SIMULATOR_SEEDS` gives others: a range such as `0..6000`, or one seed, whose story is then printed.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SIMULATOR_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("SIMULATOR_SEEDS is a seed, or a range of them");
    Some(match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

#[test]
fn promises_hold_for_queues_whatever_the_disk_and_the_clock_do() {
    run_single("promises_hold_for_queues", queues::simulate::<Single>, 0..200);
}

#[test]
fn promises_hold_for_streams_whatever_the_disk_and_the_clock_do() {
    run_single("promises_hold_for_streams", streams::simulate::<Single>, 0..60);
}

fn run_seed(test: &str, simulate: Simulate, seed: u64, aloud: bool) -> Report {
    catch_unwind(|| simulate(seed, None, aloud))
        .unwrap_or_else(|_| panic!("replay this with: SIMULATOR_SEEDS={seed} cargo test --lib {test}"))
}

fn run_seeds(test: &str, simulate: Simulate, seeds: Range<u64>) -> Report {
    let (mut total, aloud) = (Report::default(), seeds.clone().count() == 1);
    seeds.clone().for_each(|seed| total.add(run_seed(test, simulate, seed, aloud)));
    println!("seeds {seeds:?}\n{total}");
    total
}

/// The `usual` seeds are enough for everything to happen.
fn run_single(test: &str, simulate: Simulate, usual: Range<u64>) {
    let seeds = chosen_seeds().unwrap_or(usual.clone());
    let total = run_seeds(test, simulate, seeds.clone());
    if seeds.count() >= usual.count() {
        let struck = |place, fault| total.faults.keys().any(|key| (key.0, key.1) == (place, fault));
        for place in JOBS.map(Place::Job).into_iter().chain([Place::Recovery, Place::Stop]) {
            assert!(struck(place, Fault::Crash), "no crash came in {place:?}");
        }
        for (what, count) in &total.counts {
            assert!(*count > 0, "there were no {what}");
        }
        for fault in [Fault::FailedSync, Fault::Full] {
            assert!(struck(Place::Recovery, fault), "no recovery met {fault:?}");
        }
        // Only a new segment makes an append do more than write.
        let in_a_roll = |&(place, fault, operation): &_| {
            (place, fault) == (Place::Job(Job::Append), Fault::Crash)
                && !matches!(operation, Operation::Write | Operation::Grow)
        };
        assert!(total.faults.keys().any(in_a_roll), "no crash came between two segments");
    }
}

#[test]
fn seed_replays_exactly() {
    for (seed, simulate) in (0..8).flat_map(|seed| STORIES.map(|story| (seed, story))) {
        assert_eq!(simulate(seed, None, false), simulate(seed, None, false), "seed {seed}");
    }
}

#[test]
fn removal_of_any_sync_is_caught() {
    // Each is left to the first story that reaches it.
    let mut sites = BTreeMap::new();
    for simulate in STORIES {
        for site in (0..20).flat_map(|seed| simulate(seed, None, false).sites) {
            sites.entry(site).or_insert(simulate);
        }
    }
    assert!(sites.keys().all(|site| !site.file().ends_with("/folder.rs")), "a wrapper hides its callers");
    assert!(sites.keys().any(|site| site.file().ends_with("/compactor.rs")), "no seed compacts");
    let mut missed = Vec::new();
    for (site, simulate) in sites {
        let Some(seed) = (0..2000).find(|seed| catch_unwind(|| simulate(*seed, Some(site), false)).is_err())
        else {
            missed.push(site.to_string());
            continue;
        };
        // With the sync, the same seed passes.
        simulate(seed, None, false);
        println!("seed {seed} catches the removal of {site}");
    }
    assert!(missed.is_empty(), "these syncs are needless, or the simulator has a gap: {missed:?}");
}
