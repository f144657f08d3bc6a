//! What a disk holds, found by starting a second broker on a copy of it, which peeks at every message and then
//! drains every queue.

use std::collections::BTreeSet;

use super::act::{Defined, binding, exchange};
use super::mix::Mix;
use super::plan::{EXCHANGE, LONGEST_WAIT, Queue};
use super::time::LATER;
use super::walk::Walk;
use crate::broker::tests::rig::{Rig, look_up};
use crate::model::*;
use crate::store::memory::Memory;

pub struct Audit {
    /// The latest time in the store. The audit's clock stands still at it until all that is ready is drained.
    pub now: Timestamp,
    pub defined: BTreeSet<Defined>,
    pub statuses: Vec<QueueStatus>,
    pub messages: Vec<(Queue, Peeked)>,
    /// The deliveries in order: at `now`, and then at each time that the engine asked to be woken at.
    pub drained: Vec<(Timestamp, Vec<(Queue, Delivery)>)>,
}

pub fn list(rig: &mut Rig, query: Lookup) -> Listing {
    let Reply::Listing(listing) = rig.call(1, look_up(query)) else { panic!("not a listing") };
    listing
}

fn peek(rig: &mut Rig, source: Queue) -> Vec<(Queue, Peeked)> {
    let (mut messages, mut from) = (Vec::new(), None);
    loop {
        let Reply::Browsed(Browsed { peeked, next, .. }) =
            rig.call(1, Call::Browse(Walk::through(source).step(from)))
        else {
            panic!("not a peek")
        };
        messages.extend(peeked.into_iter().map(|one| (source, one)));
        from = next;
        if from.is_none() {
            return messages;
        }
    }
}

fn deliveries(rig: &mut Rig) -> (Timestamp, Vec<(Queue, Delivery)>) {
    let all = rig.deliveries().into_iter();
    (rig.now, all.map(|(_, consumer, delivery)| (consumer.parse().unwrap(), delivery)).collect())
}

pub fn audit(copy: Memory, mix: &Mix) -> Audit {
    copy.check_definitions();
    let mut rig = Rig::open(copy, Timestamp(0), mix.limits).expect("the broker starts");
    rig.now = rig.engine.now();
    rig.finish();
    let (now, mut defined, mut messages) = (rig.now, BTreeSet::new(), Vec::new());

    let exchanges = list(&mut rig, Lookup::Exchanges { after: None }).exchanges();
    if let Some(found) = exchanges.iter().find(|found| found.definition == exchange(mix)) {
        defined.insert(Defined::Exchange);
        if mix.features.delays {
            messages = peek(&mut rig, EXCHANGE);
            assert_eq!(found.delayed, Some(messages.len() as u64), "the exchange reports what it holds");
        }
    }
    for found in list(&mut rig, Lookup::Bindings { filter: BindingFilter::All, after: None }).bindings() {
        let queue = (0..mix.queues.len()).find(|queue| binding(*queue) == found);
        defined.insert(Defined::Binding(queue.expect("a binding is one that was made")));
    }
    let statuses = list(&mut rig, Lookup::Queues { after: None }).queues();
    for status in &statuses {
        let name = &status.definition.name;
        let queue = name.parse().unwrap();
        defined.insert(Defined::Queue(queue));
        messages.extend(peek(&mut rig, queue));
    }
    for QueueStatus { definition: QueueDefinition { name, .. }, .. } in &statuses {
        rig.subscribe(1, name, name, true);
    }

    let mut drained = vec![deliveries(&mut rig)];
    let last_due = messages.iter().filter_map(|(_, peeked)| peeked.due).max();
    while let Some(time) = rig.engine.poll_timeout().filter(|time| Some(*time) <= last_due) {
        rig.now = time;
        rig.finish();
        drained.push(deliveries(&mut rig));
    }
    for (_, peeked) in messages.iter().filter(|(_, peeked)| peeked.state == State::Scheduled) {
        let is_on_time = drained.binary_search_by_key(&peeked.due, |(time, _)| Some(*time)).is_ok();
        assert!(is_on_time, "the engine sleeps through the due time of {peeked:?}");
    }
    rig.pass(LONGEST_WAIT + LATER.as_millis() as u64);
    assert!(rig.disk.files("run").is_empty(), "drained queues keep no run");
    Audit { now, defined, statuses, messages, drained }
}
