//! What all nodes share: the seed, the network, and what is known of them from outside.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use fastrand::Rng;

use super::super::report::Report;
use super::network::Network;
use crate::model::{Index, Members, NodeNumber, Position, Record};
use crate::store::Logged;

pub struct Scene {
    pub random: Rng,
    pub report: Report,
    pub network: Network,
    /// By the clocks that openraft reads.
    pub now: Duration,
    /// The node whose engine has been told that it is elected. The others hear that only once it has ended, as a slow
    /// engine would. So the model follows one leader at a time, and all that it does after another has been elected.
    pub elected: Option<NodeNumber>,
    /// The last that have committed.
    pub members: Members,
    members_since: Position,
    /// The term and the checksum of each batch that has committed.
    committed: BTreeMap<Index, (u64, u32)>,
    pub aloud: bool,
}

impl Scene {
    pub fn new(random: Rng, aloud: bool) -> Self {
        let (report, network, now, elected, members, members_since, committed) = Default::default();
        Self { random, report, network, now, elected, members, members_since, committed, aloud }
    }

    pub fn say(&self, what: fmt::Arguments<'_>) {
        if self.aloud {
            println!("{:>8.3} {what}", self.now.as_secs_f64());
        }
    }

    /// Counts something that has happened to a node.
    pub fn note(&mut self, number: NodeNumber, what: &'static str) {
        self.say(format_args!("node {number}: one of the {what}"));
        self.report.count(what, 1);
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.random.f64() < chance
    }

    pub fn is_member(&self, number: NodeNumber) -> bool {
        self.members.addresses.keys().any(|node| node.number() == number)
    }

    pub fn last_committed(&self) -> Index {
        self.committed.last_key_value().map_or(Index(0), |(index, _)| *index)
    }

    /// A node has been told that this has committed.
    pub fn witness(&mut self, Logged { position, records }: &Logged) {
        let own = (position.term, crc32fast::hash(records));
        assert_eq!(*self.committed.entry(position.index).or_insert(own), own, "nodes differ at {position:?}");
        if let Some(members) = Record::members_in(records).filter(|_| *position > self.members_since) {
            self.say(format_args!("the members are {members:?} from {position:?}"));
            (self.members, self.members_since) = (members, *position);
        }
    }
}
