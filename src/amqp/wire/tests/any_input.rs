//! Seeded properties: framing does not depend on how bytes arrive, and no input makes a parser panic.

use bytes::BytesMut;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tokio_util::codec::Decoder;

use super::spec::examples;
use crate::amqp::wire::*;
use crate::model::{ChannelNumber, Properties, Table, Value};
use crate::testing::{damaged, seeded};

const FRAME_MAX: usize = 4096;

/// A frame's type, channel and payload.
type OwnedFrame = (u8, ChannelNumber, Vec<u8>);

/// What the codec makes of a stream: frames, then a fault or the size of an unfinished frame.
type Outcome = (Vec<OwnedFrame>, Result<usize, String>);

fn decode<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Outcome {
    let (mut codec, mut input, mut found) =
        (FrameCodec { frame_max: FRAME_MAX }, BytesMut::new(), Vec::new());
    for read in reads {
        input.extend_from_slice(read);
        while let Some(frames) = codec.decode(&mut input).transpose() {
            match frames {
                Ok(frames) => {
                    found.extend(
                        frames.iter().map(|frame| (frame.kind, frame.channel, frame.payload.to_vec())),
                    );
                }
                Err(fault) => return (found, Err(fault.to_string())),
            }
        }
    }
    (found, Ok(input.len()))
}

/// Cuts `stream` into reads whose sizes repeat `sizes`.
fn cut<'a>(mut stream: &'a [u8], sizes: &[usize]) -> impl Iterator<Item = &'a [u8]> {
    let reads = sizes.iter().cycle().map_while(move |&size| stream.split_off(..size.min(stream.len())));
    reads.take_while(|read| !read.is_empty())
}

fn read_sizes() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..10_usize, 1..300_usize], 1..8)
}

fn frame() -> impl Strategy<Value = OwnedFrame> {
    // A payload full of end markers catches a codec that looks for one in place of counting.
    let payload = prop_oneof![
        9 => vec(any::<u8>(), 0..40),
        1 => (FRAME_MAX - FRAME_OVERHEAD..=FRAME_MAX).prop_map(|size| vec![0xCE; size]),
    ];
    (any::<u8>(), any::<ChannelNumber>(), payload)
}

fn encode((kind, channel, payload): &OwnedFrame) -> Vec<u8> {
    [&[*kind][..], &channel.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload, &[0xCE]].concat()
}

fn example_frames() -> Vec<OwnedFrame> {
    examples().iter().flat_map(|example| decode([&example.bytes[..]]).0).collect()
}

fn example_payloads(kind: u8) -> Vec<Vec<u8>> {
    example_frames().into_iter().filter(|frame| frame.0 == kind).map(|frame| frame.2).collect()
}

fn example_tables() -> Vec<Vec<u8>> {
    let headers = |payload: &Vec<u8>| {
        let properties = Properties::parse(ContentHeader::parse(payload).ok()?.properties).ok()?;
        Some(properties.headers?.as_bytes().to_vec())
    };
    example_payloads(HEADER).iter().filter_map(headers).collect()
}

fn damaged_stream() -> impl Strategy<Value = Vec<u8>> {
    damaged(vec(select(example_frames()), 1..6).prop_map(|frames| frames.iter().flat_map(encode).collect()))
}

/// The bytes that a value takes after its tag, found by visiting everything nested in it.
fn measure(value: Value<'_>) -> usize {
    match value {
        Value::Void => 0,
        Value::Bool(_) | Value::I8(_) | Value::U8(_) => 1,
        Value::I16(_) | Value::U16(_) => 2,
        Value::I32(_) | Value::U32(_) | Value::F32(_) => 4,
        Value::Decimal { .. } => 5,
        Value::I64(_) | Value::F64(_) | Value::Timestamp(_) => 8,
        Value::Text(bytes) | Value::Bytes(bytes) => 4 + bytes.len(),
        Value::Array(array) => 4 + array.iter().map(|value| 1 + measure(value)).sum::<usize>(),
        Value::Table(table) => {
            4 + table.iter().map(|(key, value)| 2 + key.len() + measure(value)).sum::<usize>()
        }
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn frames_are_the_same_however_the_stream_is_cut(frames in vec(frame(), 0..8), sizes in read_sizes()) {
        let stream: Vec<_> = frames.iter().flat_map(encode).collect();
        prop_assert_eq!(decode(cut(&stream, &sizes)), (frames, Ok(0)));
    }

    #[test]
    fn damaged_stream_ends_alike_however_it_is_cut(stream in damaged_stream(), sizes in read_sizes()) {
        let whole = decode([&stream[..]]);
        prop_assert!(stream.starts_with(&whole.0.iter().flat_map(encode).collect::<Vec<_>>()));
        prop_assert_eq!(decode(cut(&stream, &sizes)), whole);
    }
}

proptest! {
    #![proptest_config(seeded(4096))]

    #[test]
    fn damaged_method_is_refused_or_survives_rewriting(payload in damaged(select(example_payloads(METHOD)))) {
        if let Ok(method) = Method::parse(&payload) {
            let mut written = Vec::new();
            method.write(&mut written);
            prop_assert_eq!(Method::parse(&written), Ok(method));
        }
    }

    #[test]
    fn damaged_header_is_refused_or_survives_rewriting(payload in damaged(select(example_payloads(HEADER)))) {
        let parsed = ContentHeader::parse(&payload).and_then(|header| Properties::parse(header.properties));
        if let Ok(properties) = parsed {
            let written = properties.to_bytes();
            prop_assert_eq!(Properties::parse(&written), Ok(properties));
        }
    }

    #[test]
    fn damaged_table_is_refused_or_readable_to_its_end(bytes in damaged(select(example_tables()))) {
        if let Ok(table) = Table::parse(&bytes) {
            prop_assert_eq!(measure(Value::Table(table)), 4 + bytes.len());
        }
    }
}
