//! A virtual host's policies: which apply to a queue or an exchange, and what they make of its arguments.

mod keys;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use keys::{DELIVERY_LIMIT, OVERFLOW, RETRY_MIN};

use crate::engine::access::Pattern;
use crate::model::{Applied, ApplyTo, Author, DELAY_QUEUES, Name, Policy, QueueKind, REPLY_QUEUES, TableBuf};

/// Each author's, with the one that wins first.
#[derive(Default)]
pub struct Policies([BTreeMap<(Reverse<i64>, Name), Rule>; 2]);

struct Rule {
    pattern: Pattern,
    /// Whether it is for exchanges, and for which queues.
    exchanges: bool,
    queues: Vec<QueueKind>,
    definition: TableBuf,
}

pub fn check(policy: &Policy) -> Result<(), String> {
    Pattern::parse(&policy.pattern)?;
    keys::check(&policy.definition, policy.author)
}

impl Policies {
    pub fn count(&self) -> usize {
        self.0.iter().map(BTreeMap::len).sum()
    }

    pub fn add(&mut self, Policy { author, name, pattern, apply_to, priority, definition, .. }: &Policy) {
        let mut queues = match apply_to {
            ApplyTo::All | ApplyTo::Queues => keys::ALL.to_vec(),
            ApplyTo::ClassicQueues => vec![QueueKind::Classic],
            ApplyTo::QuorumQueues => vec![QueueKind::Quorum],
            ApplyTo::Streams => vec![QueueKind::Stream],
            ApplyTo::Exchanges => Vec::new(),
        };
        // RabbitMQ's classic queues have no delivery limit, so ours get one only from a policy for them alone,
        // or from one whose retries it ends.
        let is_meant = |key| {
            key == DELIVERY_LIMIT
                && (*apply_to == ApplyTo::ClassicQueues || definition.get(RETRY_MIN).is_some())
        };
        for key in keys::all().filter(|key| definition.get(key.name).is_some()) {
            queues
                .retain(|kind| key.types.contains(kind) || *kind == QueueKind::Classic && is_meant(key.name));
        }
        let exchanges = matches!(apply_to, ApplyTo::All | ApplyTo::Exchanges);
        let rule =
            Rule { pattern: Pattern::stored(pattern), exchanges, queues, definition: definition.clone() };
        self.0[*author as usize].insert((Reverse(*priority), name.clone()), rule);
    }

    pub fn remove(&mut self, policy: &Policy) {
        self.0[policy.author as usize].remove(&(Reverse(policy.priority), policy.name.clone()));
    }

    pub fn for_exchange(&self, name: &str) -> Option<Arc<Applied>> {
        self.apply(name, |rule| rule.exchanges && !name.is_empty()).map(Arc::new)
    }

    pub fn for_queue(&self, name: &str, kind: QueueKind) -> Option<Applied> {
        let is_the_brokers = name.starts_with(REPLY_QUEUES) || name.starts_with(DELAY_QUEUES);
        self.apply(name, |rule| rule.queues.contains(&kind) && !is_the_brokers)
    }

    fn apply(&self, name: &str, is_for: impl Fn(&Rule) -> bool) -> Option<Applied> {
        let [user, operator] = [Author::User, Author::Operator].map(|author| {
            self.0[author as usize]
                .iter()
                .find(|(_, rule)| is_for(rule) && rule.pattern.matches(name.as_bytes()))
        });
        user.or(operator)?;
        let merged = keys::all().filter_map(|key| {
            let [weaker, stronger] = [user, operator].map(|found| found?.1.definition.get(key.name));
            Some((key.name, key.merge(stronger, weaker)?))
        });
        let [policy, operator_policy] =
            [user, operator].map(|found| found.map(|((_, name), _)| name.clone()));
        Some(Applied { policy, operator_policy, definition: merged.collect() })
    }
}

/// Whether a policy can stand in for this argument of a queue.
pub fn can_set(argument: &[u8]) -> bool {
    keys::all().filter_map(keys::Key::argument).any(|known| known.as_bytes() == argument)
}

/// The arguments that a queue would need, to behave as its own and its policies together say.
pub fn effective_arguments(own: &TableBuf, kind: QueueKind, applied: &Applied) -> TableBuf {
    let mut arguments = TableBuf::default();
    for (key, argument) in keys::all().filter_map(|key| Some((key, key.argument()?))) {
        let (own, policy) = (own.get(&argument), applied.definition.get(key.name));
        // RabbitMQ makes these exceptions.
        let policy_wins = match kind {
            QueueKind::Classic => false,
            QueueKind::Quorum => key.name == OVERFLOW,
            QueueKind::Stream => {
                ["max-age", "max-length-bytes", "stream-max-segment-size-bytes"].contains(&key.name)
            }
        };
        let value = if policy_wins { policy.or(own) } else { key.merge(own, policy) };
        arguments.extend(value.map(|value| (argument, value)));
    }
    // Of two with one name, the first counts.
    arguments.extend(own.as_table().iter());
    arguments
}
