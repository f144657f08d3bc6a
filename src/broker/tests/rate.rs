//! Pauses and limits on the rate of deliveries.

use super::rig::*;
use crate::model::*;

#[test]
fn rate_holds_across_consumers_and_an_idle_queue_saves_nothing_up() {
    for (rate, each_second) in [(Value::I32(300), 300), (Value::I32(4), 4), (Value::F64(1.0), 1)] {
        let mut rig = Rig::new(TINY);
        rig.declare("q", [("x-max-delivery-rate", rate)]);
        for _ in 0..2 {
            rig.call(1, Control::CloseChannel);
            rig.call(1, Control::OpenChannel);
            rig.pass(60_000);
            (0..700).for_each(|number| rig.publish("q", Spec { number, ..Spec::default() }));
            ["a", "b"].into_iter().for_each(|tag| rig.subscribe(1, "q", tag, true));
            rig.pass(1999);
            assert_eq!(rig.deliveries().len(), 2 * each_second);
        }
    }
}

#[test]
fn paused_queue_overflows_and_expires_although_a_consumer_waits() {
    let mut rig = Rig::new(TINY);
    rig.declare("q", [("x-max-length", Value::I64(2))]);
    rig.change("q", [(PAUSED, Value::Bool(true))]);
    let mut rig = rig.cut_power();
    rig.subscribe(1, "q", "a", true);
    (0..4)
        .for_each(|number| rig.publish("q", Spec { ttl: (number == 3).then_some(5), ..persistent(number) }));
    rig.pass(5);
    assert!(rig.deliveries().is_empty());
    rig.change("q", [(PAUSED, Value::Void)]);
    assert_eq!(Vec::from_iter(rig.deliveries().iter().map(|(.., delivery)| number(&delivery.message))), [2]);
}
