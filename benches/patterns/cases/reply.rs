//! A caller and a server. One thread plays both, as only one of them has anything to do at a time.

use crate::Bench;
use crate::client::Consumer;
use crate::client::wire::Field::{Short, U16};
use crate::report::Hertz;
use crate::requests::{encode, flag, short};
use crate::rounds::{in_turns, rate, repeat};
use crate::side::Side;

pub fn run(bench: &Bench) {
    let [direct, queued] = in_turns(&mut bench.sides(), |side| [round(side, true), round(side, false)]);
    bench.compare_rates("calls by direct reply-to", Hertz, &direct);
    bench.compare_rates("calls by an exclusive queue", Hertz, &queued);
}

fn round(side: &Side, direct: bool) -> f64 {
    let requests = side.queue(&[]);
    let [mut caller, mut server] = [(); 2].map(|()| Consumer::new(side.connect(), 1));
    let replies = if direct { "amq.rabbitmq.reply-to".into() } else { caller.client.declare_exclusive() };
    caller.client.consume(&replies, true);
    server.client.consume(&requests.name, false);

    let call = |number: u64| {
        let id = number.to_string();
        let properties = encode([U16(flag::CORRELATION_ID | flag::REPLY_TO), Short(&id), Short(&replies)]);
        caller.client.publish("", &requests.name, &properties, number);
        caller.client.wire.flush();
        answer(&mut server);
        let reply = caller.hold_with(|properties| assert_eq!(short(&properties[2..]).0, id));
        assert_eq!(reply.number, number, "the reply to another request");
    };
    let rate = rate(|| repeat(call));
    caller.client.close();
    server.client.close();
    rate
}

fn answer(server: &mut Consumer) {
    let mut properties = Vec::new();
    let request = server.hold_with(|arrived| properties.extend_from_slice(arrived));
    let (id, rest) = short(&properties[2..]);
    server.client.publish("", short(rest).0, &encode([U16(flag::CORRELATION_ID), Short(id)]), request.number);
    server.ack(request);
    server.client.wire.flush();
}
