//! One message in one queue, and then as that queue's dead letter.
//!
//! Expiry and dead-lettering happen out of sight, so an entry has a set of stages that it may be in.

use super::super::mix::{DEAD, Plan, Queue};
use super::timeline::Timeline;
use crate::broker::tests::rig::{Spec, number};
use crate::model::{Delivery, Timestamp, Value};

/// A message's number, and the queue that it was published to.
pub type Key = (u32, Queue);

pub type Stages = u8;
pub const HOME: Stages = 1;
/// It has died, and not yet moved.
pub const DYING: Stages = 2;
pub const LETTER: Stages = 4;
/// Or not yet published.
pub const GONE: Stages = 8;

/// The part of an entry that a crash takes back to an earlier moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub stages: Stages,
    /// Counted only where a delivery shows it.
    pub requeues: u32,
}

#[derive(Debug)]
pub struct Entry {
    pub spec: Spec,
    pub plan: Plan,
    pub deadline: Timestamp,
    pub states: Timeline<State>,
    /// A client has it and has not settled it.
    pub held: bool,
    /// What `redelivered` must say at home and as a letter, unless either answer will do.
    pub marks: [Option<bool>; 2],
    /// Its turn among all arrivals, and the first and last turn at which its letter can have arrived.
    pub arrival: u64,
    pub letter_arrival: (u64, u64),
}

/// Which entry a delivery from `queue` is of.
pub fn key(queue: Queue, delivery: &Delivery) -> Key {
    let home = || {
        let name = delivery.message.headers().get("x-first-death-queue").and_then(Value::as_text);
        str::from_utf8(name.expect("a dead letter says where it died")).unwrap().parse().unwrap()
    };
    (number(&delivery.message), if queue == DEAD { home() } else { queue })
}

/// The stage of an entry that is in `queue`.
pub fn stage_in(queue: Queue) -> Stages {
    if queue == DEAD { LETTER } else { HOME }
}

pub fn requeues(delivery: &Delivery) -> u32 {
    delivery.message.headers().get("x-delivery-count").and_then(Value::as_integer).unwrap_or(0) as u32
}

impl Entry {
    pub fn stages(&self) -> Stages {
        self.states.latest().stages
    }

    pub fn is_durable(&self) -> bool {
        self.plan.keeps(self.spec)
    }

    /// Where it goes when it dies at home.
    pub fn death(&self) -> Stages {
        if self.plan.dead_letters { DYING } else { GONE }
    }

    /// Adds the stages that it can reach from these by itself.
    pub fn widen(&self, mut stages: Stages, now: Timestamp) -> Stages {
        if stages & HOME != 0 && self.deadline <= now && !self.held {
            stages |= self.death();
        }
        if stages & DYING != 0 { stages | LETTER } else { stages }
    }

    /// Where it is from these stages once the broker has nothing left to do.
    pub fn at_rest(&self, stages: Stages, now: Timestamp) -> Stages {
        let has_expired = self.deadline <= now && !self.held;
        self.widen(stages, now) & !DYING & !(if has_expired { HOME } else { 0 })
    }

    /// Whether the queue that both are in must deliver this one first.
    pub fn precedes(&self, other: &Self, queue: Queue) -> bool {
        let (own, others) = (self.plan.lane(self.spec), other.plan.lane(other.spec));
        match queue {
            DEAD => self.letter_arrival.1 < other.letter_arrival.0,
            _ if own == others => self.arrival < other.arrival,
            // A quorum queue's two lanes take turns.
            _ => own > others && !self.plan.quorum,
        }
    }

    /// Checks what a delivery says of itself.
    pub fn check(&self, queue: Queue, delivery: &Delivery, now: Timestamp) {
        assert!(delivery.message.parts().body == self.spec.body(), "the body has changed: {self:?}");
        assert!(queue == DEAD || self.deadline >= now, "an expired message is delivered: {self:?}");
        let mark = self.marks[usize::from(queue == DEAD)];
        assert!(
            mark.is_none_or(|mark| mark == delivery.redelivered),
            "`redelivered` is wrongly {} in queue {queue}: {self:?}",
            delivery.redelivered
        );
    }
}
