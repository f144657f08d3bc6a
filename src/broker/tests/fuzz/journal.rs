//! A journal segment, replayed into an engine on top of a checkpoint.
//!
//! A piece of the input is an entry from its shard on, with its index counted from the one that is due. A
//! piece too short for that is written as it is, like the remains of a torn write.

use std::ops::Range;
use std::sync::LazyLock;

use super::stock::{Stock, with_a_run};
use super::{SEPARATOR, pieces};
use crate::broker::tests::rig::{QUORUM, Spec, dead_letters_to, persistent};
use crate::model::{Call, Cursor, Topology, Verdict};
use crate::store::StoreError;

const SEGMENT_HEAD: usize = 40;
const SALT: Range<usize> = 12..20;
/// Where a piece has the entry's index, and its records.
const INDEX: Range<usize> = 16..24;
const RECORDS: usize = 32;

/// Its segment has records of every kind, about messages in the run and in the segment itself.
static STOCK: LazyLock<Stock> = LazyLock::new(|| {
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
});

fn first_index(segment: &[u8]) -> u64 {
    Cursor(&segment[SALT.end..]).u64().unwrap()
}

/// The segment as the broker wrote it.
pub fn samples() -> Vec<Vec<u8>> {
    let segment = STOCK.read("log");
    let (mut entries, mut pieces) = (Cursor(&segment[SEGMENT_HEAD..]), Vec::new());
    while entries.take(SALT.len()) == Ok(&segment[SALT]) {
        let (_checksum, size) = (entries.u32().unwrap(), entries.u32().unwrap());
        let mut piece = entries.take(RECORDS + size as usize).unwrap().to_vec();
        piece[INDEX].fill(0);
        pieces.push(piece);
    }
    vec![pieces.join(SEPARATOR)]
}

/// Returns how many messages were delivered.
pub fn run(input: &[u8]) -> Result<usize, StoreError> {
    let mut segment = STOCK.read("log");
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
    STOCK.serve_with("log", &segment)
}
