//! What a disk holds, found by starting a second broker on a copy of it, which reads every stream from its start, and
//! then as a member of each group, and seeks some times in it.

use std::collections::BTreeMap;

use super::super::audit::list;
use super::super::time::LATER;
use super::act::{Act, GROUPS, Group, Reader, binding};
use super::plan::{Mix, QUEUE, Stream};
use crate::broker::tests::rig::Rig;
use crate::model::*;
use crate::store::memory::Memory;

/// What a reader gets of one partition, by offset, and whether each is marked `redelivered`.
pub type Got = BTreeMap<usize, (Message, bool)>;

#[derive(Default)]
pub struct Found {
    pub is_bound: bool,
    /// Each with its next offset.
    pub partitions: Vec<(usize, Got)>,
    /// For each partition, the group's offset and what it has left to do.
    pub groups: BTreeMap<Group, Vec<(usize, Got)>>,
    /// Some times, each with its offset in every partition.
    pub seeks: Vec<(Timestamp, Vec<usize>)>,
}

pub struct Audit {
    /// The latest time in the store, at which the audit's clock stands still.
    pub now: Timestamp,
    pub streams: BTreeMap<Stream, Found>,
}

fn read(rig: &mut Rig, reader: Reader, partitions: usize) -> Vec<Got> {
    rig.call(1, reader.subscription(0));
    rig.call(1, Call::Cancel { tag: "0".into() });
    let mut got = vec![Got::new(); partitions];
    for event in rig.events.drain(..) {
        let EventKind::Streamed(streamed) = event.kind else { panic!("not a delivery: {event:?}") };
        let Portion { partition, messages, redelivered, .. } = streamed.portion;
        for (offset, message) in messages {
            let (got, offset) = (&mut got[usize::from(partition)], offset.0 as usize);
            assert!(got.last_key_value().is_none_or(|(last, _)| *last < offset), "offsets go back");
            got.insert(offset, (message, redelivered));
        }
    }
    got
}

fn seek(rig: &mut Rig, stream: Stream, time: Timestamp, mix: &Mix) -> Vec<usize> {
    let change = GroupChange::Reset { to: Start::Time(time), partition: None };
    rig.send(1, Act::ChangeGroup(stream, GROUPS.len(), change).command(mix));
    let mut status = list(rig, Lookup::Stream(stream.to_string().into())).streams().remove(0);
    status.groups.pop().unwrap().partitions.iter().map(|cursor| cursor.offset.0 as usize).collect()
}

/// `times` gives those to seek in a stream.
pub fn audit(copy: Memory, mix: &Mix, times: impl Fn(Stream) -> Vec<Timestamp>) -> Audit {
    copy.check_definitions();
    let mut rig = Rig::open(copy, Timestamp(0), mix.limits).expect("the broker starts");
    rig.now = rig.engine.now();
    rig.call(1, Control::SetPrefetch { count: u16::MAX, scope: PrefetchScope::NewConsumers });
    let (now, mut streams) = (rig.now, BTreeMap::<Stream, Found>::new());

    // These readers write nothing, so no checkpoint lets a compaction begin under them.
    let statuses = list(&mut rig, Lookup::Streams { after: None }).streams();
    for StreamStatus { name, partitions, .. } in &statuses {
        let stream = name.parse().unwrap();
        let got = read(&mut rig, Reader::from_first(stream, None), partitions.len());
        for (status, got) in partitions.iter().zip(got) {
            let bytes = got.values().map(|(message, _)| message.as_bytes().len() as u64).sum();
            assert_eq!(
                status.load,
                Load { count: got.len() as u64, bytes },
                "a partition reports what it has"
            );
            streams.entry(stream).or_default().partitions.push((status.offsets.end.0 as usize, got));
        }
    }
    for status in &statuses {
        let stream = status.name.parse().unwrap();
        for GroupStatus { name, partitions, .. } in &status.groups {
            let group = name.parse().unwrap();
            let got = read(&mut rig, Reader::from_first(stream, Some(group)), partitions.len());
            let offsets = partitions.iter().map(|cursor| cursor.offset.0 as usize);
            streams.entry(stream).or_default().groups.insert(group, offsets.zip(got).collect());
        }
    }
    for (stream, found) in &mut streams {
        found.seeks =
            times(*stream).into_iter().map(|time| (time, seek(&mut rig, *stream, time, mix))).collect();
    }
    let queue = QUEUE.to_string();
    if rig.exists(&queue) {
        rig.subscribe(1, &queue, &queue, true);
        let got: Got =
            rig.deliveries().into_iter().map(|(.., one)| (one.message, false)).enumerate().collect();
        streams.entry(QUEUE).or_default().partitions.push((got.len(), got));
    }
    let bindings = list(&mut rig, Lookup::Bindings { filter: BindingFilter::All, after: None }).bindings();
    for (stream, found) in &mut streams {
        found.is_bound = bindings.contains(&binding(*stream));
        rig.send(1, Act::Delete(*stream).command(mix));
    }
    rig.pass(LATER.as_millis() as u64);
    assert!(rig.disk.files("segment").is_empty(), "deleted streams keep no segment");
    Audit { now, streams }
}
