//! When compaction happens, and what it leaves.

use super::*;

const COMPACTED: (&str, Value<'_>) = (COMPACT, Value::Bool(true));

fn put(rig: &mut Rig, key: u32, body: &[u8]) {
    let headers = TableBuf::from_iter([(MESSAGE_KEY, Value::U32(key))]);
    let properties = Properties { headers: Some(headers.as_table()), ..Properties::default() };
    rig.send(
        1,
        Command::Publish { message: Message::for_test("", "log", properties, body), mandatory: true },
    );
    rig.finish();
}

#[test]
fn tombstone_deletes_its_key_and_stays_for_its_time() {
    let mut rig = Rig::new(TINY);
    set_up(&mut rig, "log", [COMPACTED, (TOMBSTONE_TTL, Value::I64(600_000))]);
    [(1, "old"), (2, "doomed"), (1, "new"), (2, "")]
        .iter()
        .for_each(|(key, body)| put(&mut rig, *key, body.as_bytes()));
    rig.pass(29_000);
    assert_eq!(retained(&mut rig), [0, 1, 2, 3]);
    rig.pass(2000);
    assert_eq!(retained(&mut rig), [2, 3]);
    let mut rig = rig.restart(599_999);
    assert_eq!(retained(&mut rig), [2, 3]);
    rig.pass(1);
    assert_eq!((retained(&mut rig), read(&mut rig, Value::text("last"))), (vec![2], vec![2]));
    put(&mut rig, 3, b"next");
    assert_eq!(retained(&mut rig), [2, 4]);
}

#[test]
fn old_tombstone_outlasts_what_it_deletes_by_its_whole_time() {
    let mut rig = Rig::new(TINY);
    set_up(&mut rig, "log", [(TOMBSTONE_TTL, Value::I64(60_000))]);
    put(&mut rig, 1, b"doomed");
    put(&mut rig, 1, b"");
    rig.pass(3_600_000);
    rig.change("log", [COMPACTED]);
    rig.pass(59_000);
    assert_eq!(retained(&mut rig), [1]);
    rig.pass(3000);
    assert_eq!(retained(&mut rig), [0; 0]);
}

#[test]
fn more_keys_than_a_pass_has_room_for_are_all_compacted() {
    let mut rig = Rig::new(TINY);
    set_up(&mut rig, "log", [COMPACTED, (SEGMENT_SIZE, Value::I64(500)), (TOMBSTONE_TTL, Value::I64(1000))]);
    (0..60).for_each(|number| put(&mut rig, number % 20, b"value"));
    rig.pass(60_000);
    assert_eq!(retained(&mut rig), Vec::from_iter(40..60));
    assert!(rig.disk.files("segment").len() <= 3);
}

#[test]
fn few_updates_to_a_large_partition_do_not_rewrite_it_until_a_tombstone_would_be_due() {
    let mut rig = Rig::new(TINY);
    set_up(&mut rig, "log", [COMPACTED]);
    put(&mut rig, 1, &[b'.'; 1000]);
    rig.pass(60_000);
    put(&mut rig, 1, b"small");
    rig.pass(23 * 3_600_000);
    assert_eq!(retained(&mut rig), [0, 1]);
    rig.pass(3_602_000);
    assert_eq!(retained(&mut rig), [1]);
}
