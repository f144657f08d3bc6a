//! What happens to a cluster while its clients work: faults, and an operator's changes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::super::mix::pick;
use super::super::report::{Duty, Place};
use super::driver::JOBS;
use super::hosts::{Host, Hosts};
use super::network::address;
use crate::model::NodeNumber;

/// Long enough for a leader to give up, or to be replaced.
const OUSTING: Duration = Duration::from_millis(1200);

#[derive(Clone, Copy)]
enum Deed {
    Crash,
    CrashAll,
    Leave,
    Threaten,
    Pause,
    Isolate,
    Deafen,
    Mute,
    CutLink,
    Split,
    Reset,
    Transfer,
    Add,
    Remove,
    Wipe,
}

use Deed::*;

const TO_ANOTHER: &[Deed] = &[
    Crash, Crash, Leave, Threaten, Threaten, Pause, Isolate, Deafen, Mute, CutLink, Reset, Add, Remove, Wipe,
];

const TO_THE_LEADER: &[Deed] = &[
    Crash, CrashAll, Leave, Threaten, Pause, Isolate, Deafen, Mute, Split, Transfer, Transfer, Transfer,
    Remove, Wipe,
];

/// None comes again before all have come.
fn draw(deck: &mut Vec<Deed>, all: &[Deed], random: &mut Rng) -> Deed {
    if deck.is_empty() {
        deck.extend(all);
    }
    deck.swap_remove(random.usize(..deck.len()))
}

#[derive(Default)]
pub struct Mischief {
    to_another: Vec<Deed>,
    to_the_leader: Vec<Deed>,
    /// The nodes that are getting a snapshot. If that was broken off, with its source and how many files had come.
    receiving: BTreeMap<NodeNumber, Option<(Vec<PathBuf>, usize)>>,
    resets_left: u8,
    /// A change of members that is under way has a copy.
    changing: Arc<()>,
    /// None has been asked for since before this leader's election, so the members that have committed are the last. Any
    /// one of them can then lose its disk or its seat, and leave a majority.
    may_change: bool,
}

impl Mischief {
    pub fn begin_life(&mut self) {
        self.resets_left = 3;
        self.may_change = Arc::strong_count(&self.changing) == 1;
    }

    pub fn trouble_another(&mut self, hosts: &mut Hosts, leader: usize) {
        let (count, random) = (hosts.all.len(), &mut hosts.scene.random);
        let (deed, victim) =
            (draw(&mut self.to_another, TO_ANOTHER, random), (leader + random.usize(1..count)) % count);
        let duration = Duration::from_millis(pick(random, &[30, 100, 300, 1000]));
        if !self.grow(hosts, leader) {
            self.commit(deed, hosts, leader, victim, duration);
        }
    }

    /// Returns how long it may take for that to end the leader's life.
    pub fn upset_leader(&mut self, hosts: &mut Hosts, leader: usize) -> Duration {
        if self.grow(hosts, leader) {
            return Duration::from_millis(300);
        }
        let deed = draw(&mut self.to_the_leader, TO_THE_LEADER, &mut hosts.scene.random);
        let duration = Duration::from_millis(pick(&mut hosts.scene.random, &[600, 800, 1100]));
        let is_done = self.commit(deed, hosts, leader, leader, duration);
        if is_done && !matches!(deed, Threaten) { OUSTING } else { Duration::ZERO }
    }

    /// Less can happen to fewer than three nodes.
    fn grow(&mut self, hosts: &mut Hosts, leader: usize) -> bool {
        hosts.scene.members.addresses.len() < 3 && self.commit(Add, hosts, leader, leader, Duration::ZERO)
    }

    /// A transfer is short, so few faults would meet one by chance.
    pub fn waylay_snapshots(&mut self, Hosts { all, scene, .. }: &mut Hosts) {
        for Host { number, disk, .. } in all {
            if !scene.one_in(3) {
                continue;
            }
            let count = disk.memory.files("incoming").len();
            if count == 0 {
                self.receiving.remove(number);
                continue;
            }
            let (source, broken_off) = (
                disk.memory.files("source"),
                self.receiving.entry(*number).or_insert_with(|| {
                    if scene.one_in(2) {
                        disk.threaten(
                            Place::Duty(pick(&mut scene.random, &[Duty::Receive, Duty::Install])),
                            scene,
                        );
                    }
                    None
                }),
            );
            // One file may have been on its way to the disk.
            if broken_off.take_if(|(from, had)| *from == source && count > *had + 1).is_some() {
                scene.note(*number, "snapshots resumed");
            } else if self.resets_left > 0 && scene.one_in(8) {
                self.resets_left -= 1;
                scene.network.reset(*number);
                *broken_off = Some((source, count));
            }
        }
    }

    /// Returns whether it could be done.
    fn commit(
        &mut self,
        deed: Deed,
        hosts: &mut Hosts,
        leader: usize,
        at: usize,
        duration: Duration,
    ) -> bool {
        let (number, count) = (hosts.all[at].number, hosts.all.len());
        let other = (at + hosts.scene.random.usize(1..count)) % count;
        let (members, is_member) = (hosts.scene.members.addresses.len(), hosts.scene.is_member(number));
        let may_change = self.may_change && hosts.are_settled();
        let mut cut = |is_cut: &dyn Fn(usize, usize) -> bool| {
            let ways = (0..count).flat_map(|from| (0..count).map(move |to| (from, to)));
            ways.filter(|(from, to)| is_cut(*from, *to)).for_each(|(from, to)| hosts.cut(from, to, duration));
        };
        match deed {
            Isolate => cut(&|from, to| from == at || to == at),
            Split => cut(&|from, to| [at, other].contains(&from) != [at, other].contains(&to)),
            Deafen => cut(&|_, to| to == at),
            Mute => cut(&|from, _| from == at),
            CutLink => cut(&|from, to| (from, to) == (at, other)),
            Reset => hosts.scene.network.reset(number),
            _ => {}
        }
        let what = match deed {
            Isolate | Split => "partitions",
            Deafen | Mute | CutLink => "one-way cuts",
            Reset => "resets of connections",
            Add if may_change => return self.add(hosts, leader),
            _ if hosts.all[at].node.is_none() => return false,
            Crash => {
                hosts.crash(at);
                return true;
            }
            CrashAll => {
                let cuts_power = !hosts.scene.one_in(4);
                (0..count).for_each(|at| hosts.go_down(at, cuts_power));
                "crashes of all nodes"
            }
            Leave => {
                hosts.all[at].node.iter().for_each(|node| node.cluster.leave());
                return true;
            }
            Threaten => {
                let places = JOBS.map(Place::Job).into_iter().chain([Place::Duty(Duty::Append)]);
                let place = pick(&mut hosts.scene.random, &Vec::from_iter(places));
                hosts.all[at].disk.threaten(place, &mut hosts.scene);
                return true;
            }
            Pause => {
                hosts.all[at].wakes_at = hosts.scene.now + duration;
                "pauses"
            }
            Transfer => {
                let to = hosts.scene.random.bool().then_some(hosts.all[other].number);
                let node = hosts.all[at].node.as_mut().unwrap();
                if node.tasks.enter(|| node.cluster.transfer_leader(to)).is_err() {
                    return false;
                }
                "transfers of the lead"
            }
            Remove if may_change && is_member && members > 2 => {
                self.ask(hosts, leader, number, false);
                if at == leader { "removals of the leader" } else { "removals of a follower" }
            }
            Wipe if may_change && is_member && members > 2 => {
                self.may_change = false;
                hosts.wipe(at);
                "disks lost"
            }
            Add | Remove | Wipe => return false,
        };
        hosts.scene.note(number, what);
        true
    }

    /// A node that has been removed may come back with what it had.
    fn add(&mut self, hosts: &mut Hosts, leader: usize) -> bool {
        let Some(at) = hosts.all.iter().position(|host| !hosts.scene.is_member(host.number)) else {
            return false;
        };
        if hosts.scene.random.bool() {
            hosts.wipe(at);
        }
        if hosts.all[at].node.is_none() {
            hosts.start(at);
        }
        hosts.scene.note(hosts.all[at].number, "additions");
        self.ask(hosts, leader, hosts.all[at].number, true);
        true
    }

    fn ask(&mut self, hosts: &mut Hosts, leader: usize, number: NodeNumber, adds: bool) {
        let node = hosts.all[leader].node.as_mut().unwrap();
        let (cluster, changing) = (node.cluster.clone(), self.changing.clone());
        self.may_change = false;
        node.tasks.spawn(async move {
            let _ =
                if adds { cluster.add(number, address(number)).await } else { cluster.remove(number).await };
            drop(changing);
        });
    }
}
