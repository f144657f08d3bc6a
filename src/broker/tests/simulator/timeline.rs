//! A value as it was after each step of a life.

use std::ops::Range;

/// Counts the steps of a life from 1. Moment 0 is what the life started with.
pub type Moment = usize;

#[derive(Clone, Debug)]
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

    /// When it first had such a value.
    pub fn first(&self, test: impl Fn(&T) -> bool) -> Option<Moment> {
        self.0.iter().find(|(_, value)| test(value)).map(|(from, _)| *from)
    }

    fn index_at(&self, moment: Moment) -> usize {
        self.0.partition_point(|(from, _)| *from <= moment) - 1
    }

    /// Each value that it has had from this moment on.
    pub fn since(&self, moment: Moment) -> impl Iterator<Item = &T> {
        self.0[self.index_at(moment)..].iter().map(|(_, value)| value)
    }

    /// Each value that it had at any of some moments, which are in order, with the range of those.
    fn periods(&self, moments: &[Moment]) -> impl Iterator<Item = (&T, Range<usize>)> {
        let start = |at: usize| {
            self.0.get(at).map_or(moments.len(), |(from, _)| moments.partition_point(|moment| moment < from))
        };
        let all = (self.index_at(moments[0])..self.0.len())
            .map(move |at| (&self.0[at].1, start(at)..start(at + 1)));
        all.filter(|(_, range)| !range.is_empty())
    }

    pub fn at_each(&self, moments: &[Moment]) -> impl Iterator<Item = &T> {
        self.periods(moments).map(|(value, _)| value)
    }

    /// Keeps the moments at which the value fits.
    pub fn keep_fitting(&self, moments: &mut Vec<Moment>, fits: impl Fn(&T) -> bool) {
        let unfit: Vec<_> =
            self.periods(moments).filter(|(value, _)| !fits(value)).map(|(_, range)| range).collect();
        unfit.into_iter().rev().for_each(|range| _ = moments.drain(range));
    }

    pub fn set(&mut self, moment: Moment, value: T) {
        if *self.latest() != value {
            self.0.push((moment, value));
        }
    }
}
