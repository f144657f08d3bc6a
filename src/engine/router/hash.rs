//! Consistent hashing: each message goes to one target, chosen by its key in proportion to weights.
//!
//! This is rendezvous hashing: every target draws a number from the key and its own name, and the best
//! draw wins. So there is no ring to store, the choice survives a restart, and when a target comes or
//! goes, only its own share of keys moves.

use std::collections::BTreeMap;

use super::matcher::Target;
use crate::model::{Binding, Message, Refusal, TableBuf, Value};

/// What is hashed.
enum Subject {
    RoutingKey,
    Header(Vec<u8>),
    CorrelationId,
    MessageId,
    Timestamp,
}

struct Member {
    seed: u64,
    weight: f64,
    target: Target,
}

pub struct Rendezvous {
    subject: Subject,
    /// A target that is bound twice draws the same number twice, so its higher weight counts.
    members: BTreeMap<Binding, Member>,
}

/// FNV-1a. It must never change, or an upgrade would move keys between queues.
fn hash(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xCBF2_9CE4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01B3))
}

/// SplitMix64's finalizer, after which every bit depends on every other.
fn mix(number: u64) -> u64 {
    let number = (number ^ number >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let number = (number ^ number >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    number ^ number >> 31
}

impl Rendezvous {
    pub fn new(arguments: &TableBuf) -> Result<Self, Refusal> {
        let subject = match (arguments.get("hash-header"), arguments.get("hash-property")) {
            (None, None) => Subject::RoutingKey,
            (Some(Value::Text(header)), None) => Subject::Header(header.to_vec()),
            (None, Some(Value::Text(b"correlation_id"))) => Subject::CorrelationId,
            (None, Some(Value::Text(b"message_id"))) => Subject::MessageId,
            (None, Some(Value::Text(b"timestamp"))) => Subject::Timestamp,
            (None, Some(other)) => return Err(Refusal::Unroutable(format!("Unsupported property: {other}"))),
            (Some(_), None) => return Err(Refusal::Unroutable("hash-header must be a string".into())),
            (Some(_), Some(_)) => {
                return Err(Refusal::Unroutable(
                    "hash-header and hash-property are mutually exclusive".into(),
                ));
            }
        };
        Ok(Self { subject, members: BTreeMap::new() })
    }

    pub fn add(&mut self, binding: &Binding, target: Target) -> Result<(), Refusal> {
        let weight = match binding.key.parse::<i64>() {
            Ok(weight @ 1..) => weight as f64,
            Ok(_) => return Err(Refusal::Unroutable("The binding key must be greater than 0".into())),
            Err(_) => {
                return Err(Refusal::Unroutable(format!(
                    "The binding key must be an integer: <<\"{}\">>",
                    binding.key
                )));
            }
        };
        let seed =
            mix(hash(format!("{} {}", binding.destination.kind(), binding.destination.name()).as_bytes()));
        self.members.insert(binding.clone(), Member { seed, weight, target });
        Ok(())
    }

    pub fn remove(&mut self, binding: &Binding) {
        self.members.remove(binding);
    }

    /// Messages that lack the subject all go to the same target.
    pub fn find(&self, message: &Message) -> Option<&Target> {
        let key = match &self.subject {
            Subject::RoutingKey => hash(message.parts().routing_key),
            Subject::Header(name) => hash(
                message.headers().get(name).map(|value| value.to_string()).unwrap_or_default().as_bytes(),
            ),
            Subject::CorrelationId => hash(message.properties().correlation_id.unwrap_or_default()),
            Subject::MessageId => hash(message.properties().message_id.unwrap_or_default()),
            Subject::Timestamp => mix(message.properties().timestamp.unwrap_or_default()),
        };
        // The least of exponential draws is each member's in proportion to its rate.
        let draw =
            |member: &Member| -((mix(key ^ member.seed) as f64 + 1.0) / 2_f64.powi(64)).ln() / member.weight;
        let draws = self.members.values().map(|member| (draw(member), &member.target));
        draws.min_by(|(one, _), (other, _)| one.total_cmp(other)).map(|(_, target)| target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Properties, QueueId, Resource};

    fn owners(weights: &[(u64, &str)]) -> Vec<u64> {
        let mut exchange = Rendezvous::new(&TableBuf::default()).unwrap();
        for &(queue, weight) in weights {
            let destination = Resource::Queue(format!("q{queue}").into());
            let binding = Binding {
                source: "x".into(),
                destination,
                key: weight.into(),
                arguments: TableBuf::default(),
            };
            exchange.add(&binding, Target::Queue(QueueId(queue))).unwrap();
        }
        let owner = |key: u32| match exchange.find(&Message::for_test(
            "x",
            &key.to_string(),
            Properties::default(),
            b"",
        )) {
            Some(Target::Queue(queue)) => queue.0,
            other => panic!("{other:?}"),
        };
        (0..6000).map(owner).collect()
    }

    #[test]
    fn keys_spread_by_weight() {
        let owners = owners(&[(1, "1"), (2, "2"), (3, "3")]);
        for queue in 1..=3 {
            let share = owners.iter().filter(|owner| **owner == queue).count() as u64;
            assert!(share.abs_diff(queue * 1000) < 120, "queue {queue} has {share} keys");
        }
    }

    #[test]
    fn only_the_keys_of_a_queue_that_leaves_move() {
        let (before, after) = (owners(&[(1, "5"), (2, "5"), (3, "5")]), owners(&[(3, "5"), (1, "5")]));
        assert!(before.into_iter().zip(after).all(|(before, after)| before == after || before == 2));
    }
}
