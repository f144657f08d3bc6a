//! What a lane knows of those of its messages that have come back or died.

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::{RangeMap, RangeSet};

use crate::engine::queue::sparse::Empty;
use crate::model::{Condemned, Sequence};

#[derive(Default)]
pub struct Notes {
    /// Those behind the cursor that are ready again.
    pub returned: RangeSet<Sequence>,
    pub requeues: RangeMap<Sequence, u32>,
    /// Each with whether the message is durable.
    pub condemned: BTreeMap<Sequence, (Condemned, bool)>,
}

impl Empty for Notes {
    const EMPTY: &Self =
        &Self { returned: RangeSet::new(), requeues: RangeMap::new(), condemned: BTreeMap::new() };
}

impl Notes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.returned.is_empty() && self.requeues.is_empty() && self.condemned.is_empty()
    }

    /// Drops the notes on messages that are gone.
    pub fn forget(&mut self, range: &Range<Sequence>) {
        self.requeues.remove(range.clone());
        self.condemned.extract_if(range.clone(), |_, _| true).for_each(drop);
    }
}
