//! A journal segment, replayed into an engine on top of a checkpoint.
//!
//! The input's first byte picks the checkpoint. A piece of the rest is an entry from its shard on, with its index counted from the one that is due. A
//! piece too short for that is written as it is, like the remains of a torn write.

use std::ops::Range;
use std::sync::LazyLock;

use super::stock::{STREAM, Stock, subscribe, with_a_run, with_a_segment};
use super::{SEPARATOR, pieces};
use crate::broker::tests::rig::{QUORUM, Spec, dead_letters_to, persistent};
use crate::model::*;
use crate::store::StoreError;

const SEGMENT_HEAD: usize = 40;
const SALT: Range<usize> = 12..20;
/// Where a piece has the entry's index, and its records.
const INDEX: Range<usize> = 16..24;
const RECORDS: usize = 32;

/// Their segments have records of every kind, about messages in files and in the segment itself.
static STOCKS: LazyLock<[Stock; 2]> = LazyLock::new(|| [of_queues(), of_a_stream()]);

fn of_queues() -> Stock {
    let mut rig = with_a_run(0);
    rig.declare("late", [QUORUM].into_iter().chain(dead_letters_to("dead")));
    rig.bind("amq.fanout", "late");
    rig.publish("amq.fanout", Spec { ttl: Some(2000), ..persistent(9) });
    rig.publish("amq.fanout", persistent(10));
    for (queue, verdict) in [("plain", Verdict::Ack), ("ranked", Verdict::Reject), ("late", Verdict::Requeue)]
    {
        let delivery = rig.get(1, queue, false).unwrap();
        rig.settle(1, delivery.tag, verdict);
    }
    rig.call(1, Call::Purge("plain".into()));
    rig.declare("gone", []);
    rig.call(1, Topology::DeleteQueue { name: "gone".into(), if_unused: false, if_empty: false });
    Stock::of(rig)
}

fn of_a_stream() -> Stock {
    let mut rig = with_a_segment();
    let reset = GroupChange::Reset { to: Start::First, partition: None };
    for (group, change) in [("group", reset), ("gone", reset), ("gone", GroupChange::Delete)] {
        rig.call(1, Call::ChangeGroup { stream: STREAM.into(), group: group.into(), change });
    }
    subscribe(&mut rig, 2, STREAM, Some((CONSUMER_GROUP, "group")));
    rig.finish();
    [1, 3].into_iter().for_each(|tag| rig.settle(2, DeliveryTag(tag), Verdict::Ack));
    // The new partition gets copies, each in a segment of its own, and the first of them is trimmed.
    rig.change(STREAM, [(PARTITIONS, Value::I64(2)), ("x-max-length-bytes", Value::I64(600))]);
    rig.call(1, Call::Divert(STREAM.into()));
    for offset in [5, 6] {
        let place = [(STREAM_PARTITION, Value::I64(1)), (STREAM_OFFSET, Value::I64(offset))];
        rig.publish_with(STREAM, Spec { padding: 300, ..persistent(8) }, None, &place);
    }
    Stock::of(rig)
}

fn first_index(segment: &[u8]) -> u64 {
    Cursor(&segment[SALT.end..]).u64().unwrap()
}

/// The segments as the broker wrote them.
pub fn samples() -> Vec<Vec<u8>> {
    (0..).zip(&*STOCKS).map(|(choice, stock)| [vec![choice], sample(stock)].concat()).collect()
}

fn sample(stock: &Stock) -> Vec<u8> {
    let segment = stock.read("log");
    let (mut entries, mut pieces) = (Cursor(&segment[SEGMENT_HEAD..]), Vec::new());
    while entries.take(SALT.len()) == Ok(&segment[SALT]) {
        let (_checksum, size) = (entries.u32().unwrap(), entries.u32().unwrap());
        let mut piece = entries.take(RECORDS + size as usize).unwrap().to_vec();
        piece[INDEX].fill(0);
        pieces.push(piece);
    }
    pieces.join(SEPARATOR)
}

/// Returns how many messages were delivered.
pub fn run(input: &[u8]) -> Result<usize, StoreError> {
    let (choice, input) = input.split_first().unwrap_or((&0, &[]));
    let stock = &STOCKS[usize::from(*choice) % STOCKS.len()];
    let mut segment = stock.read("log");
    let allocated = SEGMENT_HEAD + segment.split_off(SEGMENT_HEAD).len();
    let salt = segment[SALT].to_vec();
    for (due, piece) in (first_index(&segment)..).zip(pieces(input)) {
        let Some(records) = piece.get(RECORDS..) else {
            segment.extend_from_slice(piece);
            continue;
        };
        let index = due.wrapping_add(Cursor(&piece[INDEX]).u64().unwrap()).to_be_bytes();
        let size = (records.len() as u32).to_be_bytes();
        let checked = [&size, &piece[..INDEX.start], &index, &piece[INDEX.end..]].concat();
        let checksum = crc32fast::hash(&[&salt[..], &checked].concat());
        segment.extend([&salt[..], &checksum.to_be_bytes(), &checked].concat());
    }
    segment.resize(segment.len().max(allocated), 0);
    stock.serve_with("log", &segment)
}
