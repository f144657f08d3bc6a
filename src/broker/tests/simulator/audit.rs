//! What a disk holds, found by starting a second broker on a copy of it and draining every queue.

use std::collections::BTreeSet;

use super::act::{Defined, binding, exchange};
use super::mix::{Mix, Queue};
use super::time::LATER;
use crate::broker::tests::rig::{Rig, look_up};
use crate::model::*;
use crate::store::memory::Memory;

pub struct Audit {
    /// The latest time in the store. The audit's clock stands still at it.
    pub now: Timestamp,
    pub defined: BTreeSet<Defined>,
    /// In order of delivery.
    pub messages: Vec<(Queue, Delivery)>,
}

fn list(rig: &mut Rig, query: Lookup) -> Listing {
    let Reply::Listing(listing) = rig.call(1, look_up(query)) else { panic!("not a listing") };
    listing
}

pub fn audit(copy: Memory, mix: &Mix) -> Audit {
    copy.check_definitions();
    let mut rig = Rig::open(copy, Timestamp(0), mix.limits).expect("the broker starts");
    rig.now = rig.engine.now();
    rig.finish();
    let mut audit = Audit { now: rig.now, defined: BTreeSet::new(), messages: Vec::new() };

    if list(&mut rig, Lookup::Exchanges { after: None })
        .exchanges()
        .iter()
        .any(|found| found.definition == exchange())
    {
        audit.defined.insert(Defined::Exchange);
    }
    for found in list(&mut rig, Lookup::Bindings { filter: BindingFilter::All, after: None }).bindings() {
        let queue = (0..mix.queues.len()).find(|queue| binding(*queue) == found);
        audit.defined.insert(Defined::Binding(queue.expect("a binding is one that was made")));
    }
    for status in list(&mut rig, Lookup::Queues { after: None }).queues() {
        let name = &status.definition.name;
        let queue = name.parse().unwrap();
        audit.defined.insert(Defined::Queue(queue));
        rig.subscribe(1, name, name, true);
        let drained = rig.deliveries();
        let bytes = drained.iter().map(|(.., delivery)| u64::from(delivery.message.body_size())).sum();
        assert_eq!(
            (status.ready, status.ready_bytes, status.unacked, status.unacked_bytes, status.dead_letters),
            (drained.len() as u64, bytes, 0, 0, 0),
            "queue {name} reports what can be drained from it"
        );
        audit.messages.extend(drained.into_iter().map(|(.., delivery)| (queue, delivery)));
    }
    rig.pass(LATER.as_millis() as u64);
    assert!(rig.disk.files("run").is_empty(), "drained queues keep no run");
    audit
}
