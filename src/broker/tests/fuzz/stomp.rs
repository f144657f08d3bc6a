//! Bytes from a client of STOMP, through the codec and a connection into the engine, and the answers back. The first byte
//! picks the version, and the client waits for its answers after each piece.

use std::mem;
use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};

use super::{SEPARATOR, pieces};
use crate::broker::Limits;
use crate::broker::tests::rig::{CLIENT, Rig, TINY};
use crate::conversation::{Conversation, Outlet, Pace};
use crate::model::Control;
use crate::stomp::codec::{Decoder, Version};
use crate::stomp::{Connection, Terms};
use crate::transport::Arrival;

pub fn samples() -> Vec<Vec<u8>> {
    let queues = [
        "\x02SUBSCRIBE\nid:a\ndestination:/queue/q\nack:client\nprefetch-count:9\nx-max-priority:3\nreceipt:1\n\n\0\n",
        "SEND\ndestination:/queue/q\npersistent:true\npriority:2\nk\\c:v\\n\ncontent-length:3\n\na\0b\0SEND\r\ndestination:q\r\n\r\nc\0",
        "NACK\nid:T_a.1@@s@@2\n\n\0",
        "BEGIN\ntransaction:t\n\n\0ACK\nid:T_a.1@@s@@4\ntransaction:t\n\n\0SEND\ndestination:/amq/queue/q\ntransaction:t\n\nd\0",
        "COMMIT\ntransaction:t\nreceipt:2\n\n\0",
        "UNSUBSCRIBE\nid:a\n\n\0DISCONNECT\nreceipt:3\n\n\0",
    ];
    let topics = [
        "\x00SUBSCRIBE\nid:d\ndestination:/topic/a.*\ndurable:true\nauto-delete:false\n\n\0SUBSCRIBE\ndestination:/exchange/amq.topic/#\n\n\0",
        "SEND\ndestination:/topic/a.b%2F\nreply-to:/temp-queue/r\nexpiration:900\nCC:x,y\nx-deliver-after:0\n\ne\0",
        "UNSUBSCRIBE\nid:d\ndurable:true\n\n\0BEGIN\ntransaction:t\n\n\0ABORT\ntransaction:t\n\n\0",
    ];
    let streams = [
        "\x01SEND\ndestination:/queue/s\nx-queue-type:stream\nx-partitions:2\nx-stream-filter-value:f\n\ng\0",
        "SUBSCRIBE\nid:s\ndestination:/queue/s\nack:client-individual\nprefetch-count:5\nx-stream-offset:offset=0\nx-stream-filter:f,g\n\n\0",
        "ACK\nmessage-id:T_s.1@@s@@1\nreceipt:1\n\n\0",
    ];
    [&queues[..], &topics, &streams]
        .map(|pieces| Vec::from_iter(pieces.iter().map(|piece| piece.as_bytes())).join(SEPARATOR))
        .into()
}

/// Returns the commands of the frames that the client was sent.
pub fn run(input: &[u8]) -> Vec<String> {
    let Some((first, input)) = input.split_first() else { return Vec::new() };
    let (mut rig, version) = (Rig::new(TINY), Version::ALL[usize::from(first % 3)]);
    rig.send(1, Control::CloseChannel);
    rig.finish();
    rig.events.clear();
    let here = ([127, 0, 0, 1], 1).into();
    let peer = Arc::new(Arrival::plain(here, here).peer());
    let terms =
        Terms { peer, version, vhost: "/".into(), session: "s".into(), sender: None, pace: Pace::default() };
    let mut connection = Connection::new(terms, Outlet::default(), &Limits::within(1 << 30));
    let (mut unread, mut output, mut commands) = (BytesMut::new(), BytesMut::new(), Vec::new());
    for piece in pieces(input) {
        unread.put_slice(piece);
        connection.handle_input(&mut unread);
        rig.requests.extend(connection.requests().take().0);
        rig.pass(1);
        connection.handle_events(mem::take(&mut rig.events));
    }

    output.put(connection.output());
    while !output.is_empty() {
        let (frame, size) =
            Decoder::new(version, usize::MAX, usize::MAX).decode(&output).unwrap().expect("frames are whole");
        commands.push(frame.command.into());
        output.advance(size);
    }
    rig.engine.handle_disconnected(CLIENT);
    rig.finish();
    rig.kill().finish();
    commands
}
