//! Policies that mirrored classic queues before RabbitMQ 4.0. Their `ha-*` keys go, and every queue keeps
//! the policy that it had.

use std::collections::BTreeMap;

use super::notes::Notes;
use super::plan::Step;
use crate::model::{ApplyTo, Declaration, Entity, Policy, TableBuf};

/// With one of these, a policy is not about classic queues alone.
const FOR_OTHERS: [&str; 2] = ["alternate-exchange", "delivery-limit"];

pub fn remove(steps: &mut Vec<Step>, warnings: &mut Notes) {
    let mut lowest = BTreeMap::new();
    for policy in steps.iter_mut().filter_map(|step| policy(&mut step.declaration)) {
        if policy.definition.as_table().iter().any(|(key, _)| !is_obsolete(key)) {
            let priority = lowest.entry((policy.vhost.clone(), policy.author)).or_insert(i64::MAX);
            *priority = policy.priority.min(*priority);
        }
    }
    steps.retain_mut(|Step { declaration, subject, .. }| {
        let Some(policy) = policy(declaration) else { return true };
        let (obsolete, rest): (TableBuf, TableBuf) =
            policy.definition.as_table().iter().partition(|(key, _)| is_obsolete(key));
        let keys: Vec<_> = obsolete.as_table().iter().map(|(key, _)| String::from_utf8_lossy(key)).collect();
        if keys.is_empty() {
            return true;
        }
        // Even with no key left, a policy keeps those of lower priority from its queues.
        let other = lowest.get(&(policy.vhost.clone(), policy.author));
        let is_kept = !rest.as_table().is_empty() || other.is_some_and(|other| *other <= policy.priority);
        // RabbitMQ's quorum queues pass over a policy that mirrors.
        let is_narrowed = matches!(policy.apply_to, ApplyTo::All | ApplyTo::Queues)
            && FOR_OTHERS.iter().all(|key| rest.get(key).is_none());
        if is_narrowed {
            policy.apply_to = ApplyTo::ClassicQueues;
        }
        policy.definition = rest;
        let outcome = match (is_kept, is_narrowed) {
            (false, _) => ", and so is the policy",
            (true, true) => ", and it still applies only to classic queues",
            (true, false) => "",
        };
        warnings.add(format_args!("{subject}: obsolete keys ({}) are left out{outcome}", keys.join(", ")));
        is_kept
    });
}

fn policy(declaration: &mut Declaration) -> Option<&mut Policy> {
    if let Declaration::Entity(Entity::Policy(policy)) = declaration { Some(policy) } else { None }
}

fn is_obsolete(key: &[u8]) -> bool {
    key.starts_with(b"ha-")
}
