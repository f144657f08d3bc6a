//! When a message may be read, and finding one.

use super::*;
use crate::engine::Buffers;

#[test]
fn message_is_not_delivered_before_it_is_synced() {
    let mut rig = Rig::new(Buffers::default());
    set_up(&mut rig, "log", []);
    subscribe(&mut rig, 10, []);
    rig.publish("log", Spec::default());
    rig.try_job(Job::Append).unwrap();
    assert_eq!(offsets(&mut rig), [0; 0]);
    rig.try_job(Job::Sync).unwrap();
    assert_eq!(offsets(&mut rig), [0]);
}

#[test]
fn seeks_are_exact_in_memory_and_on_disk() {
    for limits in [TINY, Buffers::default()] {
        let mut rig = Rig::new(limits);
        set_up(&mut rig, "log", [(SEGMENT_SIZE, Value::I64(2000))]);
        for number in 0..70 {
            fill(&mut rig, "log", number..number + 1);
            rig.pass(1000);
        }
        for offset in 0..70 {
            let (expected, ago) = (Vec::from_iter(offset..70), format!("{}s", 70 - offset));
            for start in [Value::I64(offset as i64), Value::Timestamp(1 + offset), Value::text(&ago)] {
                assert_eq!(read(&mut rig, start), expected, "{start:?}");
            }
        }
    }
}

#[test]
fn seek_reads_little_however_long_the_segment_is() {
    let reads_for = |count: u32| {
        let mut rig = Rig::new(Buffers { cache: TINY.cache, ..Buffers::default() });
        set_up(&mut rig, "log", []);
        (0..count).for_each(|number| rig.publish("log", Spec { number, padding: 100, ..Spec::default() }));
        let mut rig = rig.restart(0);
        let before = rig.disk.bytes_read();
        subscribe(&mut rig, 1, [(STREAM_OFFSET, Value::U32(count / 3))]);
        assert_eq!(offsets(&mut rig), [u64::from(count / 3)]);
        rig.disk.bytes_read() - before
    };
    assert!(reads_for(32_000) < reads_for(8_000) + 1000);
}

#[test]
fn acks_of_a_group_are_synced_without_being_asked_for() {
    let mut rig = Rig::new(Buffers::default());
    set_up(&mut rig, "log", []);
    let group = [(CONSUMER_GROUP, Value::text("billing"))];
    subscribe(&mut rig, 10, group);
    fill(&mut rig, "log", 0..3);
    rig.pass(1000);
    rig.settle(2, DeliveryTag(1), Verdict::Ack);
    rig.pass(100);
    let mut rig = rig.cut_power();
    subscribe(&mut rig, 10, group);
    assert_eq!(offsets(&mut rig), [1, 2]);
}
