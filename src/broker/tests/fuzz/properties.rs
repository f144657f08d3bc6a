//! The fuzzers' targets on seeded damage to their samples.

use proptest::prelude::*;
use proptest::sample::select;

use super::{frames, journal, runs, segments, stomp};
use crate::testing::{damaged, seeded};

/// Were a sample turned away at the door, its mutations would test nothing.
#[test]
fn samples_get_as_far_as_deliveries() {
    assert_eq!(Vec::from_iter(frames::samples().iter().map(|sample| frames::run(sample))), [3, 4, 5, 1, 1]);
    assert_eq!(
        Vec::from_iter(journal::samples().iter().map(|sample| journal::run(sample).unwrap())),
        [13, 22]
    );
    assert_eq!(Vec::from_iter(runs::samples().iter().map(|sample| runs::run(sample).unwrap())), [15, 15]);
    assert_eq!(segments::run(&segments::samples()[0]).unwrap(), 13);
    let initials =
        |sample: &Vec<u8>| String::from_iter(stomp::run(sample).iter().map(|command| &command[..1]));
    assert_eq!(Vec::from_iter(stomp::samples().iter().map(initials)), ["RMMMMRMR", "MM", "MR"]);
}

#[test]
fn changed_byte_gets_past_the_checksum() {
    let mut sample = runs::samples().remove(1);
    let padding = memchr::memmem::find(&sample, b"........").unwrap();
    sample[padding] = b'!';
    assert_eq!(runs::run(&sample).unwrap(), 15);
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn any_frames_get_sound_answers(input in damaged(select(frames::samples()))) {
        frames::run(&input);
    }

    #[test]
    fn any_stomp_gets_sound_answers(input in damaged(select(stomp::samples()))) {
        stomp::run(&input);
    }

    #[test]
    fn any_journal_is_served_or_refused(input in damaged(select(journal::samples()))) {
        let _ = journal::run(&input);
    }

    #[test]
    fn any_run_is_served_or_refused(input in damaged(select(runs::samples()))) {
        let _ = runs::run(&input);
    }

    #[test]
    fn any_segment_is_served_or_refused(input in damaged(select(segments::samples()))) {
        let _ = segments::run(&input);
    }
}
