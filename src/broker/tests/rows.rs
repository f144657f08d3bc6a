//! Rows, and requests that are made together.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use proptest::prelude::*;

use super::rig::*;
use crate::model::*;
use crate::testing::seeded;

fn edit(queue: Option<&str>, key: u8, put: Option<Put>) -> Edit {
    Edit { queue: queue.map(Into::into), key: vec![key].into(), put }
}

fn together(commands: impl IntoIterator<Item = Command>) -> Command {
    Request::together(commands.into_iter().map(|command| Request::new(1, Label(0), command))).command
}

fn publish(queue: &str, number: u32) -> Command {
    Command::Publish { message: persistent(number).message("", queue), mandatory: false }
}

fn rows(rig: &mut Rig, queue: Option<&str>) -> Vec<(u8, Bytes)> {
    let scan = Scan { queue: queue.map(Into::into), prefix: Bytes::new(), after: None };
    let Reply::Listing(page) = rig.call(1, look_up(Lookup::Rows(scan))) else { unreachable!() };
    page.rows().into_iter().map(|row| (row.key[0], row.value)).collect()
}

#[derive(Clone, Debug)]
enum Step {
    Put { in_queue: bool, key: u8, size: usize, ttl: Option<u64> },
    Remove { in_queue: bool, key: u8 },
    RenewQueue,
    Pass(u64),
    CutPower,
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    let put = (any::<bool>(), 0..6_u8, 0..400_usize, prop::option::of(1..50_u64));
    prop_oneof![
        8 => put.prop_map(|(in_queue, key, size, ttl)| Step::Put { in_queue, key, size, ttl }),
        4 => (any::<bool>(), 0..6_u8).prop_map(|(in_queue, key)| Step::Remove { in_queue, key }),
        1 => Just(Step::RenewQueue),
        2 => (1..30_u64).prop_map(Step::Pass),
        1 => Just(Step::CutPower),
        1 => Just(Step::Restart),
    ]
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn flushed_rows_are_a_map_through_checkpoints_and_crashes(steps in prop::collection::vec(step(), 60)) {
        let (mut rig, mut model) = (Rig::new(TINY), BTreeMap::new());
        rig.declare("q", []);
        for (number, step) in steps.into_iter().enumerate() {
            match step {
                Step::Put { in_queue, key, size, ttl } => {
                    let (value, ttl) = (Bytes::from(vec![number as u8; size]), ttl.map(Duration::from_millis));
                    model.insert((in_queue, key), (value.clone(), ttl.map_or(Timestamp::NEVER, |ttl| rig.now + ttl)));
                    rig.send(1, edit(in_queue.then_some("q"), key, Some(Put { ttl, ..Put::new(value) })));
                }
                Step::Remove { in_queue, key } => {
                    model.remove(&(in_queue, key));
                    rig.send(1, edit(in_queue.then_some("q"), key, None));
                }
                Step::RenewQueue => {
                    model.retain(|(in_queue, _), _| !in_queue);
                    rig.call(1, Topology::DeleteQueue { name: "q".into(), if_unused: false, if_empty: false });
                    rig.declare("q", []);
                }
                Step::Pass(milliseconds) => rig.pass(milliseconds),
                Step::CutPower => rig = rig.cut_power(),
                Step::Restart => rig = rig.restart(5),
            }
            rig.call(1, Control::Flush);
            model.retain(|_, (_, expires)| *expires > rig.now);
            for in_queue in [false, true] {
                let expected = model.iter().filter(|((owner, _), _)| *owner == in_queue);
                let expected = Vec::from_iter(expected.map(|((_, key), (value, _))| (*key, value.clone())));
                prop_assert_eq!(rows(&mut rig, in_queue.then_some("q")), expected);
            }
        }
    }
}

#[test]
fn power_cut_at_any_point_leaves_a_publish_and_its_row_or_neither() {
    let mut outcomes = Vec::new();
    for jobs in 0..12 {
        let mut rig = Rig::new(TINY);
        rig.declare("q", []);
        rig.call(1, Call::EnableConfirms);
        rig.send(1, together([publish("q", 7), edit(Some("q"), 1, Some(Put::new(vec![0; 3000]))).into()]));
        JOBS.into_iter().cycle().take(jobs).for_each(|job| _ = rig.try_job(job).unwrap());
        let (confirmed, mut rig) = (rig.confirmed(), rig.cut_power());
        let found = (rig.drain("q").len(), rows(&mut rig, Some("q")).len());
        assert!(found == (1, 1) || found == (0, 0) && confirmed == 0, "after {jobs} jobs: {found:?}");
        outcomes.push((found, confirmed));
    }
    assert_eq!([outcomes[0], outcomes[11]], [((0, 0), 0), ((1, 1), 2)]);
}

#[test]
fn step_with_a_row_that_there_is_no_room_for_does_nothing() {
    let mut rig = Rig::new(TINY);
    rig.engine.quotas.rows = 1000;
    rig.declare("q", []);
    let put = |key, size| edit(None, key, Some(Put::new(vec![0; size])));
    rig.send(1, put(1, 700));
    rig.send(1, together([publish("q", 1), put(2, 0).into()]));
    assert!(
        matches!(&rig.events.pop().unwrap().kind, EventKind::Refused(_, refusal) if matches!(**refusal, Refusal::LimitReached { .. }))
    );

    rig.call(1, Control::OpenChannel);
    rig.send(1, together([publish("q", 2), put(1, 100).into()]));
    rig.send(1, put(2, 0));
    assert_eq!((rig.drain("q"), rows(&mut rig, None).len()), (vec![2], 2));
}

#[test]
fn queue_that_a_row_uses_goes_only_with_that_row() {
    let mut rig = Rig::new(TINY);
    rig.declare("owner", []);
    rig.declare("used", [("x-expires", Value::I64(10))]);
    rig.send(1, edit(Some("owner"), 1, Some(Put { uses: Some("used".into()), ..Put::default() })));
    let mut rig = rig.restart(0);
    rig.pass(1000);
    assert!(rig.exists("used"));

    rig.call(1, Topology::DeleteQueue { name: "owner".into(), if_unused: false, if_empty: false });
    rig.pass(11);
    assert!(!rig.exists("used"));
}

#[test]
fn rows_that_are_written_again_and_again_take_no_more_room() {
    let (mut rig, mut sizes) = (Rig::new(TINY), Vec::new());
    // The rig stores its virtual host only with something in it.
    rig.declare("q", []);
    for round in 0..40 {
        (0..30).for_each(|key| rig.send(1, edit(None, key, Some(Put::new(vec![round; 200])))));
        rig.finish();
        sizes.push(rig.disk.catalog_size());
    }
    assert!(sizes.iter().all(|size| *size < 5 * 30 * 200), "{sizes:?}");
    assert_eq!(
        rows(&mut rig.restart(0), None),
        Vec::from_iter((0..30).map(|key| (key, vec![39; 200].into())))
    );
}
