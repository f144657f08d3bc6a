//! A value as it was after each step of a life.

/// Counts the steps of a life from 1. Moment 0 is what the life started with.
pub type Moment = usize;

#[derive(Debug)]
pub struct Timeline<T>(Vec<(Moment, T)>);

impl<T: PartialEq> Timeline<T> {
    pub fn new(start: T) -> Self {
        Self(vec![(0, start)])
    }

    pub fn latest(&self) -> &T {
        &self.0[self.0.len() - 1].1
    }

    pub fn changed_at(&self) -> Moment {
        self.0[self.0.len() - 1].0
    }

    pub fn at(&self, moment: Moment) -> &T {
        &self.0[self.0.partition_point(|(from, _)| *from <= moment) - 1].1
    }

    /// Returns whether that is a change.
    pub fn set(&mut self, moment: Moment, value: T) -> bool {
        let differs = *self.latest() != value;
        if differs {
            self.0.push((moment, value));
        }
        differs
    }
}
