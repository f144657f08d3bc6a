//! What a lane knows of those of its messages that have come back, been set aside or died.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::engine::sparse::Empty;
use crate::model::{Bits, Condemned, Counts, Marks, Rests, Sequence};

#[derive(Default)]
pub struct Notes {
    /// Those behind the cursor that can be delivered.
    pub returned: Bits,
    /// Those that count as ready, but rest or wait for their key. Only a restart puts any beyond the cursor.
    pub aside: Bits,
    pub rests: Rests,
    /// Those that later ones have overtaken before their first delivery.
    pub unseen: Bits,
    pub requeues: Counts,
    /// Each with whether the message is durable.
    pub condemned: BTreeMap<Sequence, (Condemned, bool)>,
    /// Those of them that a client still has.
    pub overdue: Bits,
}

impl Empty for Notes {
    const EMPTY: &Self = &Self {
        returned: Bits::new(),
        aside: Bits::new(),
        rests: Rests::new(),
        unseen: Bits::new(),
        requeues: Counts::new(),
        condemned: BTreeMap::new(),
        overdue: Bits::new(),
    };
}

impl Notes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        (self.returned.count() | self.aside.count() | self.unseen.count() | self.rests.count()) == 0
            && self.requeues.is_empty()
            && self.condemned.is_empty()
    }

    /// Whether a message behind the cursor is ready.
    pub fn is_ready(&self, sequence: Sequence) -> bool {
        self.returned.contains(sequence) || self.aside.contains(sequence)
    }

    /// A message is ready no more. Returns whether it is known never to have been delivered.
    pub fn take(&mut self, sequence: Sequence) -> bool {
        if !self.returned.remove(sequence) && self.aside.remove(sequence) {
            self.rests.remove(sequence);
        }
        self.unseen.remove(sequence)
    }

    /// Drops the notes on messages that are gone.
    pub fn forget(&mut self, range: &Range<Sequence>) {
        self.requeues.set(range, 0);
        self.unseen.remove_where(range.clone(), |_| true);
        self.rests.remove_where(range.clone(), |_| true);
        self.condemned
            .extract_if(range.clone(), |_, _| true)
            .for_each(|(dead, _)| _ = self.overdue.remove(dead));
    }

    pub fn forget_all(&mut self, gone: &Marks) {
        self.requeues.clear(gone);
        self.rests.remove_where(Sequence(0)..self.rests.end(), |sequence| gone.contains(sequence));
        self.condemned.retain(|sequence, _| !gone.contains(*sequence));
    }
}
