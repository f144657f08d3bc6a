//! What the engine admits between samples of disk and memory.

use super::rig::*;
use crate::engine::{Buffers, Sample};
use crate::model::*;

const FLOOR: u64 = 1_000_000;

fn rig() -> Rig {
    let mut rig = Rig::new(Buffers::default());
    (rig.engine.quotas.min_free_disk, rig.engine.quotas.memory) = (FLOOR as usize, 1000);
    rig.declare("q", dead_letters_to("dead"));
    rig.declare("dead", []);
    rig
}

fn sample(rig: &mut Rig, free_disk: u64, used_memory: u64) {
    rig.engine.handle_sample(Sample { free_disk, used_memory });
}

/// Offers one request, and returns whether it was served.
fn offer(rig: &mut Rig, command: impl Into<Command>) -> bool {
    rig.engine
        .handle_request(CLIENT, Request { channel: 1, label: Label(0), command: command.into() })
        .is_ok()
}

fn publish(rig: &mut Rig, exchange: &str, size: usize) -> bool {
    let properties = Properties { delivery_mode: Some(PERSISTENT), ..Properties::default() };
    let message = Message::for_test(exchange, "q", properties, &vec![0; size]);
    offer(rig, Command::Publish { message, mandatory: false })
}

fn holds(rig: &mut Rig) -> Vec<Option<Alarm>> {
    rig.finish();
    let held = |event: Event| if let EventKind::Held(alarm) = event.kind { Some(alarm) } else { None };
    rig.events.drain(..).filter_map(held).collect()
}

#[test]
fn publishes_between_samples_cannot_take_the_disk_below_its_floor() {
    let mut rig = rig();
    sample(&mut rig, FLOOR + 210_000, 0);
    assert_eq!((0..100).take_while(|_| publish(&mut rig, "", 10_000)).count(), 10);
    assert!(rig.engine.wants_sample() && holds(&mut rig).is_empty());

    // The journal has been written, and the run is still to come.
    sample(&mut rig, FLOOR + 110_000, 0);
    assert!(!publish(&mut rig, "", 10_000) && !publish(&mut rig, "", 10_000));
    assert!(rig.engine.awaits_relief() && !rig.engine.wants_sample());
    assert_eq!(holds(&mut rig), [Some(Alarm::Disk)]);

    sample(&mut rig, 2 * FLOOR, 0);
    assert!(publish(&mut rig, "", 10_000) && !rig.engine.awaits_relief());
    assert_eq!(holds(&mut rig), [None]);
}

#[test]
fn one_large_body_fanout_or_commit_waits_where_a_small_publish_passes() {
    let mut rig = rig();
    for name in (0..30).map(|number| format!("fan-{number}")) {
        rig.declare(&name, []);
        rig.bind("amq.fanout", &name);
    }
    sample(&mut rig, FLOOR + 100_000, 0);
    assert!(!publish(&mut rig, "", 60_000) && !publish(&mut rig, "amq.fanout", 4000));
    assert!(publish(&mut rig, "", 4000));

    rig.call(1, Call::Transaction(TransactionStep::Begin));
    assert!((0..3).all(|_| publish(&mut rig, "", 20_000)));
    assert!(!offer(&mut rig, Call::Transaction(TransactionStep::Commit)));
    sample(&mut rig, FLOOR + 200_000, 0);
    assert!(offer(&mut rig, Call::Transaction(TransactionStep::Commit)));
}

#[test]
fn dead_letters_go_on_after_publishers_but_stop_before_the_disk_is_full() {
    let mut rig = rig();
    (0..3).for_each(|number| rig.publish("q", persistent(number)));
    let reject = |rig: &mut Rig| {
        let tag = rig.get(1, "q", false).unwrap().tag;
        rig.settle(1, tag, Verdict::Reject);
        rig.drain("dead")
    };
    sample(&mut rig, FLOOR * 3 / 4, 0);
    assert_eq!((rig.engine.alarm(), reject(&mut rig)), (Some(Alarm::Disk), vec![0]));
    sample(&mut rig, FLOOR / 2, 0);
    assert_eq!(reject(&mut rig), [0; 0]);
    sample(&mut rig, FLOOR, 0);
    rig.finish();
    assert_eq!(rig.drain("dead"), [1]);

    sample(&mut rig, 0, 0);
    assert_eq!(reject(&mut rig), [0; 0]);
    rig.call(1, Topology::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
    assert!(!rig.exists("q"));
}

#[test]
fn high_memory_spills_the_write_buffer_and_lets_an_open_transaction_end() {
    let mut rig = rig();
    assert!(publish(&mut rig, "", Buffers::default().write_buffer / 2));
    rig.call(1, Call::Transaction(TransactionStep::Begin));
    assert!(publish(&mut rig, "", 1) && rig.disk.files("run").is_empty());

    sample(&mut rig, u64::MAX, 800);
    assert!(publish(&mut rig, "", 1));
    rig.call(1, Call::Transaction(TransactionStep::Commit));
    assert_eq!(rig.disk.files("run").len(), 1);

    for (used, admitted) in [(800, false), (750, false), (749, true)] {
        sample(&mut rig, u64::MAX, used);
        assert_eq!(publish(&mut rig, "", 1), admitted);
    }
    assert_eq!(holds(&mut rig), [Some(Alarm::Memory), None]);
}

#[test]
fn while_memory_is_high_large_messages_are_read_back_one_at_a_time() {
    let mut rig = Rig::new(Buffers { cache: 16 * LARGE, ..Buffers::default() });
    rig.declare("q", []);
    (0..2).for_each(|_| assert!(publish(&mut rig, "", LARGE)));
    let mut rig = rig.restart(0);
    rig.engine.quotas.memory = 1000;
    sample(&mut rig, u64::MAX, 900);
    let reader = ConnectionId(2);
    rig.engine.connect_for_test(reader);
    let get = || Call::Get { queue: "q".into(), no_ack: false };
    let ask = |rig: &mut Rig, call: Call| {
        rig.engine
            .handle_request(reader, Request { channel: 1, label: Label(0), command: call.into() })
            .is_ok()
    };
    assert!(ask(&mut rig, Control::OpenChannel.into()) && !ask(&mut rig, get()));
    rig.finish();
    assert!(ask(&mut rig, get()) && !ask(&mut rig, get()));
    assert_eq!(rig.engine.poll_read(), None);

    while let Some((connection, events)) = rig.engine.poll_events() {
        events.iter().for_each(|event| rig.engine.handle_taken(connection, event.weight()));
    }
    assert!(rig.engine.poll_read().is_some());
}

#[test]
fn queue_that_owes_dead_letters_to_a_full_disk_can_be_deleted_after_it_has_retired() {
    let mut rig = rig();
    let arguments = dead_letters_to("dead").into_iter().collect();
    let definition = QueueDefinition { name: "brief".into(), durable: true, auto_delete: true, arguments };
    rig.call(1, Topology::DeclareQueue { definition, exclusive: false, server_named: false });
    rig.publish("brief", persistent(1));
    rig.subscribe(1, "brief", "c", false);
    sample(&mut rig, FLOOR / 4, 0);
    rig.settle(1, DeliveryTag(1), Verdict::Reject);
    rig.call(1, Call::Cancel { tag: "c".into() });
    assert!(rig.exists("brief"));
    rig.call(1, Topology::DeleteQueue { name: "brief".into(), if_unused: false, if_empty: false });
    assert!(!rig.exists("brief"));
}

#[test]
fn connection_gets_only_a_few_channels_while_memory_is_exhausted() {
    let mut rig = rig();
    sample(&mut rig, u64::MAX, 950);
    let refused = (2..20).find(|channel| rig.try_call(*channel, Control::OpenChannel).is_err());
    assert_eq!(refused, Some(9));
}
