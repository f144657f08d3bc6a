//! Power cuts at random moments, while the journal, reads and checkpoints each lag as they like.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::rig::*;
use crate::model::*;
use crate::store::memory::Memory;
use crate::testing::seeded;

#[derive(Clone, Debug)]
enum Step {
    Publish {
        padding: usize,
    },
    Reject(prop::sample::Index),
    Work(Job),
    /// The bits pick the unsynced sectors that reach the disk anyway.
    CutPower(u64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => prop_oneof![30 => 0..200_usize, 1 => Just(SHARED_FROM)].prop_map(|padding| Step::Publish { padding }),
        10 => any::<prop::sample::Index>().prop_map(Step::Reject),
        50 => prop::sample::select(&JOBS).prop_map(Step::Work),
        2 => prop_oneof![any::<u64>(), Just(u64::MAX), Just(0)].prop_map(Step::CutPower),
    ]
}

/// A publisher with confirms, and a consumer of `work`.
fn connect(rig: &mut Rig) {
    rig.call(1, Call::EnableConfirms);
    rig.call(1, Control::SetPrefetch { count: 5, scope: PrefetchScope::NewConsumers });
    rig.subscribe(1, "work", "worker", false);
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn nothing_confirmed_is_lost_and_nothing_is_half_done(steps in prop::collection::vec(step(), 1..400)) {
        let mut rig = Rig::new(TINY);
        for (name, dead_letters) in [("work", true), ("copy", false), ("dead", false)] {
            rig.declare(name, dead_letters_to("dead").into_iter().filter(|_| dead_letters));
        }
        rig.bind("amq.fanout", "work");
        rig.bind("amq.fanout", "copy");
        connect(&mut rig);

        let (mut published, mut confirmed, mut unacked) = (0, Vec::new(), Vec::new());
        let (mut published_before, mut seen) = (0, BTreeSet::new());
        for step in steps.into_iter().chain([Step::CutPower(0)]) {
            for (_, _, delivery) in rig.deliveries() {
                prop_assert!(seen.insert(number(&delivery.message)) || delivery.redelivered);
                unacked.push(delivery.tag);
            }
            match step {
                Step::Publish { padding } => {
                    published += 1;
                    rig.publish("amq.fanout", Spec { padding, ..persistent(published) });
                }
                Step::Reject(_) if unacked.is_empty() => {}
                Step::Reject(which) => rig.settle(1, unacked.remove(which.index(unacked.len())), Verdict::Reject),
                Step::Work(job) => _ = rig.try_job(job).unwrap(),
                Step::CutPower(mut luck) => {
                    confirmed.extend((published_before + 1..).take(rig.confirmed() as usize));
                    let mut lucky = || { luck = luck.rotate_left(1); luck & 1 == 1 };
                    rig = rig.try_kill(|disk, _| disk.cut_power(&mut lucky)).unwrap();
                    (published_before, unacked) = (published, Vec::new());
                    connect(&mut rig);
                }
            }
        }

        let mut rig = rig.restart(0);
        let (copies, mut others) = (rig.drain("copy"), [rig.drain("work"), rig.drain("dead")].concat());
        others.sort_unstable();
        prop_assert_eq!(&others, &copies, "each message is in order in `copy`, and once in `work` or `dead`");
        prop_assert!(confirmed.iter().all(|number| copies.contains(number)), "{confirmed:?} are not all in {copies:?}");
    }
}

#[test]
fn batch_of_several_entries_is_recovered_whole_or_not_at_all() {
    for (torn, survivors) in [(false, vec![1, 7777]), (true, vec![])] {
        let mut rig = Rig::new(crate::engine::Limits::default());
        rig.declare("q", []);
        rig.publish("q", Spec { padding: 2 * MAX_ENTRY + 1000, ..persistent(1) });
        rig.publish("q", Spec { padding: 4, ..persistent(7777) });
        rig.finish();
        // As if the power went before the batch's last entry had all arrived, and so before the next segment.
        let tear = |disk: &Memory, _: &mut Timestamp| {
            let [with_batch, next] = &disk.files("log")[..] else { panic!("the batch fills a segment") };
            disk.delete(next);
            torn.then(|| disk.corrupt(with_batch, &[&7777_u32.to_be_bytes()[..], b"...."].concat()));
        };
        assert_eq!(rig.try_kill(tear).unwrap().drain("q"), survivors);
    }
}
