//! Streams on virtual time, and with a disk that does its work when the test says so.

mod compaction;
mod reading;
mod retention;

use std::ops::Range;

use super::rig::*;
use crate::model::*;

fn set_up<'a>(rig: &mut Rig, name: &str, arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) {
    rig.declare(name, arguments.into_iter().chain([(QUEUE_TYPE, Value::text("stream"))]));
}

fn fill(rig: &mut Rig, name: &str, numbers: Range<u32>) {
    for number in numbers {
        rig.publish(name, Spec { number, padding: 50, ..Spec::default() });
        rig.finish();
    }
}

/// Opens channel 2, with a consumer of `log` on it.
fn subscribe<'a>(rig: &mut Rig, prefetch: u16, arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) {
    rig.call(2, Control::OpenChannel);
    rig.call(2, Control::SetPrefetch { count: prefetch, scope: PrefetchScope::NewConsumers });
    let (queue, tag, arguments) = ("log".into(), "reader".into(), arguments.into_iter().collect());
    rig.call(
        2,
        Call::Subscribe(Subscription {
            queue,
            tag,
            no_ack: false,
            exclusive: false,
            creates_queue: false,
            arguments,
        }),
    );
}

/// Takes the offsets of the deliveries from among the events.
fn offsets(rig: &mut Rig) -> Vec<u64> {
    let streamed = rig.events.drain(..).filter_map(|event| match event.kind {
        EventKind::Streamed(streamed) => Some(streamed.portion.messages),
        _ => None,
    });
    streamed.flatten().map(|(offset, _)| offset.0).collect()
}

/// The offsets that a consumer gets that starts so.
fn read(rig: &mut Rig, start: Value<'_>) -> Vec<u64> {
    subscribe(rig, u16::MAX, [(STREAM_OFFSET, start)]);
    rig.call(2, Control::CloseChannel);
    offsets(rig)
}

fn retained(rig: &mut Rig) -> Vec<u64> {
    read(rig, Value::text("first"))
}
