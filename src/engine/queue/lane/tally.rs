//! How many messages there are of some kind, and how large.

use crate::model::Load;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub all: Load,
    /// Those among them that survive a restart.
    pub durable: Load,
}

impl Tally {
    #[inline]
    pub fn of(load: Load, durable: bool) -> Self {
        Self { all: load, durable: if durable { load } else { Load::default() } }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.all.add(other.all);
        self.durable.add(other.durable);
    }

    /// Takes away as much of `other` as there is, and returns that.
    #[inline]
    pub fn subtract(&mut self, other: Self) -> Self {
        Self { all: self.all.subtract(other.all), durable: self.durable.subtract(other.durable) }
    }

    /// At most `count` of these messages, with as many durable ones as there can be.
    #[inline]
    pub fn share(self, count: u64) -> Self {
        Self { all: self.all.share(count), durable: self.durable.share(count) }
    }
}
