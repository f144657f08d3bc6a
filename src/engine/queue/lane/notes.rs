//! What a lane knows of those of its messages that have come back or died.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::engine::queue::sparse::Empty;
use crate::model::{Condemned, Counts, Marks, Sequence};

#[derive(Default)]
pub struct Notes {
    /// Those behind the cursor that are ready again.
    pub returned: Marks,
    pub requeues: Counts,
    /// Each with whether the message is durable.
    pub condemned: BTreeMap<Sequence, (Condemned, bool)>,
}

impl Empty for Notes {
    const EMPTY: &Self =
        &Self { returned: Marks::new(), requeues: Counts::new(), condemned: BTreeMap::new() };
}

impl Notes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.returned.is_empty() && self.requeues.is_empty() && self.condemned.is_empty()
    }

    /// Drops the notes on messages that are gone.
    pub fn forget(&mut self, range: &Range<Sequence>) {
        self.requeues.set(range, 0);
        self.condemned.extract_if(range.clone(), |_, _| true).for_each(drop);
    }

    pub fn forget_all(&mut self, gone: &Marks) {
        self.requeues.clear(gone);
        self.condemned.retain(|sequence, _| !gone.contains(*sequence));
    }
}
