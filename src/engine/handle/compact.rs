//! Compactions: the partitions that are due take turns, a step at a time.

use std::collections::VecDeque;

use crate::engine::stream::Pass;
use crate::engine::{Engine, Phase};
use crate::model::{Compacted, Compaction, LaneId};

#[derive(Default)]
pub struct Compactions {
    pub waiting: VecDeque<LaneId>,
    pass: Option<Pass>,
    ready: Option<Compaction>,
}

impl Engine {
    /// A step to carry out. Answer it with [`handle_compacted`](Self::handle_compacted).
    pub fn poll_compaction(&mut self) -> Option<Compaction> {
        self.compactions.ready.take()
    }

    pub fn handle_compacted(&mut self, Compaction { lane, latest, .. }: Compaction, outcome: Compacted) {
        let mut pass = self.compactions.pass.take().expect("only a step that was polled is answered");
        if self.phase != Phase::Running {
            return;
        }
        if let Compacted::Rewritten(run, _) = &outcome {
            self.storage.runs.written(*run);
        }
        let stream = self.streams.get_mut(&lane.queue());
        let goes_on = stream.is_some_and(|stream| {
            stream.finish_step(&mut pass, latest, outcome, self.now, &mut self.storage)
        });
        pass.release(&mut self.storage);
        self.compactions.pass = goes_on.then_some(pass);
        self.wake(lane.queue());
    }

    /// Gets the next step ready, unless one is under way.
    pub(in crate::engine) fn plan_compaction(&mut self) {
        while self.compactions.pass.as_ref().is_none_or(|pass| !pass.is_busy())
            && let Some(mut pass) = self.compactions.pass.take().or_else(|| self.next_pass())
        {
            let id = pass.lane.queue();
            let stream = self.streams.get_mut(&id);
            self.compactions.ready =
                stream.and_then(|stream| stream.next_step(&mut pass, self.now, &mut self.storage));
            match self.compactions.ready {
                Some(_) => self.compactions.pass = Some(pass),
                None => self.wake(id),
            }
        }
    }

    /// The first in line may still wait for its checkpoint, which is then near.
    fn next_pass(&mut self) -> Option<Pass> {
        let waiting = &mut self.compactions.waiting;
        while waiting.pop_front_if(|lane| !self.streams.contains_key(&lane.queue())).is_some() {}
        let lane = *waiting.front()?;
        self.streams.get_mut(&lane.queue())?.begin_pass(lane, self.now).inspect(|_| _ = waiting.pop_front())
    }
}
