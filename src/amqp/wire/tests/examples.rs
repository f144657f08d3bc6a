//! Every byte example decodes to its meaning, and its meaning encodes to the same bytes.

use bytes::BytesMut;
use tokio_util::codec::Decoder;

use super::meanings::{Unit, meanings};
use super::spec::examples;
use crate::amqp::wire::*;
use crate::model::Properties;

/// What the example of a body in two frames assumes. All others fit in it.
const FRAME_MAX: usize = 4096;

/// The title, bytes and meaning of each example. Fails unless all examples have a meaning, and the reverse.
fn cases() -> impl Iterator<Item = (String, Vec<u8>, Vec<Unit<'static>>)> {
    let mut meanings = meanings();
    let mut cases = Vec::new();
    for example in examples() {
        let Some(index) = meanings.iter().position(|(title, _)| *title == example.title) else {
            panic!("the example {:?} needs an entry in meanings.rs", example.title);
        };
        cases.push((example.title, example.bytes, meanings.remove(index).1));
    }
    assert_eq!(meanings, [], "these have no example in proto-spec");
    cases.into_iter()
}

fn decode<'a>(mut frames: impl Iterator<Item = Frame<'a>>) -> Vec<Unit<'a>> {
    let mut units = Vec::new();
    while let Some(Frame { kind, channel, payload }) = frames.next() {
        units.push(match (kind, channel, payload) {
            (METHOD, ..) => Unit::Method(channel, Method::parse(payload).unwrap()),
            (HEARTBEAT, 0, []) => Unit::Heartbeat,
            (HEADER, ..) => {
                let header = ContentHeader::parse(payload).unwrap();
                let mut body = Vec::new();
                for part in frames.by_ref() {
                    assert_eq!((part.kind, part.channel), (BODY, channel));
                    body.extend(part.payload);
                }
                assert_eq!((header.class, header.body_size), (BASIC_CLASS, body.len() as u64));
                Unit::Content(channel, Box::new(Properties::parse(header.properties).unwrap()), body.into())
            }
            _ => panic!("a frame of type {kind} is out of place on channel {channel}"),
        });
    }
    units
}

fn encode(units: Vec<Unit<'_>>) -> Vec<u8> {
    let mut writer = FrameWriter::new(FRAME_MAX);
    for unit in units {
        match unit {
            Unit::ProtocolHeader => writer.buffer.tail().extend(PROTOCOL_HEADER),
            Unit::Method(channel, method) => writer.method(channel, method),
            Unit::Content(channel, properties, body) => {
                writer.content(channel, &properties.to_bytes(), &body, &body);
            }
            Unit::Heartbeat => writer.heartbeat(),
        }
    }
    writer.buffer.slices().flatten().copied().collect()
}

#[test]
fn every_example_decodes_to_its_meaning() {
    for (title, bytes, meaning) in cases() {
        if bytes == PROTOCOL_HEADER {
            assert_eq!(meaning, [Unit::ProtocolHeader], "{title}");
            continue;
        }
        let mut input = BytesMut::from(&bytes[..]);
        let frames = FrameCodec { frame_max: FRAME_MAX }.decode(&mut input).expect(&title).expect(&title);
        assert_eq!(decode(frames.iter()), meaning, "{title}");
        assert!(input.is_empty(), "{title}: {input:?} is left over");
    }
}

#[test]
fn every_meaning_encodes_to_its_example() {
    for (title, bytes, meaning) in cases() {
        assert_eq!(encode(meaning), bytes, "{title}");
    }
}
