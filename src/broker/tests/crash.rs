//! Crashes at chosen moments. The simulator tries random ones.

use super::rig::*;
use crate::model::*;
use crate::store::memory::Memory;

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
            disk.delete(&disk.files("newest")[0]);
            torn.then(|| disk.corrupt(with_batch, &[&7777_u32.to_be_bytes()[..], b"...."].concat()));
        };
        assert_eq!(rig.try_kill(tear).unwrap().drain("q"), survivors);
    }
}
