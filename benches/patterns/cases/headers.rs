//! Messages with the properties that frameworks add.

use crate::Bench;
use crate::client::Consumer;
use crate::client::wire::Field::{Long, Short, U16, U64};
use crate::report::{Percent, Speed};
use crate::requests::{BARE, encode, flag, table};
use crate::rounds::{ROUND, in_turns, rate};
use crate::side::Side;
use crate::stream::{self, WINDOW};

const HEADERS: [(&str, &str); 10] = [
    ("attempt", "1"),
    ("group", "billing"),
    ("lang", "py"),
    ("origin", "gen4711@web-03"),
    ("region", "eu-west"),
    ("schema", "order/v2"),
    ("span", "00f067aa0ba902b7"),
    ("task", "orders.tasks.charge"),
    ("tenant", "acme"),
    ("trace", "4bf92f3577b34da6a3ce929d0e0e4736-a1b2c3d4"),
];

pub fn run(bench: &Bench) {
    let laden = encode([
        U16(flag::CONTENT_TYPE | flag::HEADERS | flag::MESSAGE_ID | flag::TIMESTAMP),
        Short("application/json"),
        Long(&table(HEADERS)),
        Short("7c9e6679-7425-40de-944b-e07fc1f90ae7"),
        U64(1_700_000_000),
    ]);
    assert_eq!(laden.len(), 300);

    let [bare, laden] = in_turns(&mut bench.sides(), |side| [round(side, BARE), round(side, &laden)]);
    bench.compare_rates("bare", Speed, &bare);
    bench.compare_rates("with headers", Speed, &laden);
    bench.report.at_least("with headers against bare", Percent(100.0 * laden[0] / bare[0]), Percent(50.0));
}

fn round(side: &Side, properties: &[u8]) -> f64 {
    let queue = side.queue(&[]);
    let (mut publisher, mut consumer) = (side.connect(), Consumer::new(side.connect(), WINDOW));
    consumer.client.consume(&queue.name, false);
    let check = |arrived: &[u8]| assert!(arrived == properties, "the properties have changed");
    let rate = rate(|| {
        stream::run(
            ROUND,
            &mut publisher,
            |publisher, number| publisher.publish("", &queue.name, properties, number),
            |tally| stream::receive_batch(&mut consumer, tally, |consumer| consumer.hold_with(check)),
        )
    });
    publisher.close();
    consumer.client.close();
    rate
}
