//! Retention by age and by size.

use super::*;

#[test]
fn idle_stream_expires_on_time_and_goes_on_counting() {
    let mut rig = Rig::new(TINY);
    set_up(&mut rig, "log", [(MAX_AGE, Value::text("8s"))]);
    fill(&mut rig, "log", 0..20);
    rig.pass(1000);
    fill(&mut rig, "log", 20..40);
    rig.pass(6999);
    assert_eq!(retained(&mut rig), Vec::from_iter(0..40));
    rig.pass(1);
    assert_eq!(retained(&mut rig), Vec::from_iter(20..40));
    rig.pass(1000);
    assert!(retained(&mut rig).is_empty() && rig.disk.files("segment").is_empty());

    let mut rig = rig.restart(0);
    fill(&mut rig, "log", 40..41);
    assert_eq!(retained(&mut rig), [40]);
}

#[test]
fn files_go_whole_and_what_stays_is_not_rewritten() {
    let mut rig = Rig::new(TINY);
    set_up(&mut rig, "log", [(MAX_AGE, Value::text("1h"))]);
    set_up(&mut rig, "archive", [(SEGMENT_SIZE, Value::I64(1000))]);
    ["log", "archive"].iter().for_each(|name| rig.bind("amq.fanout", name));
    fill(&mut rig, "amq.fanout", 0..100);
    let mut rig = rig.restart(0);
    let contents = |rig: &Rig| {
        Vec::from_iter(rig.disk.files("segment").iter().map(|path| (path.clone(), rig.disk.read(path))))
    };
    let before = contents(&rig);
    rig.pass(3_600_000);
    let after = contents(&rig);
    assert!(after.len() == before.len() - 1 && after.iter().all(|file| before.contains(file)));
    assert_eq!((rig.status("log").ready, rig.status("archive").ready), (0, 100));
}

#[test]
fn reader_that_retention_overtakes_goes_on_from_the_oldest() {
    let mut rig = Rig::new(TINY);
    set_up(&mut rig, "log", [("x-max-length-bytes", Value::I64(2000))]);
    subscribe(&mut rig, 1, [(CONSUMER_GROUP, Value::text("slow"))]);
    fill(&mut rig, "log", 0..200);
    let QueueStatus { ready, ready_bytes, .. } = rig.status("log");
    assert!((1750..=2000).contains(&ready_bytes), "{ready_bytes}");
    rig.settle(2, DeliveryTag(1), Verdict::Requeue);
    rig.finish();
    assert_eq!(offsets(&mut rig), [0, 200 - ready]);
}
