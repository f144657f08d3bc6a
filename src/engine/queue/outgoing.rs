//! What a queue has handed out. Most see only consumers that ack, and there may be very many queues.

use crate::engine::sparse::{Empty, Sparse};
use crate::model::{Count, Flow, Meter, Timestamp};

const USUAL: [Count; 3] = [Count::Deliver, Count::Redeliver, Count::Ack];
const OTHERS: [Count; 4] = [Count::DeliverNoAck, Count::Get, Count::GetNoAck, Count::GetEmpty];

#[derive(Default)]
pub struct Outgoing {
    usual: Meter<{ USUAL.len() }>,
    others: Sparse<Meter<{ OTHERS.len() }>>,
}

// The allocator's next size is 80.
const _: () = assert!(size_of::<Outgoing>() <= 64);

impl Empty for Outgoing {
    const EMPTY: &Self = &Self { usual: Meter::ZERO, others: Sparse::NONE };
}

impl Empty for Meter<{ OTHERS.len() }> {
    const EMPTY: &Self = &Self::ZERO;
}

impl Outgoing {
    #[inline(always)]
    pub fn add(&mut self, what: Count, count: u64, now: Timestamp) {
        let among = |counts: &[Count]| counts.iter().position(|other| *other == what);
        match among(&USUAL) {
            Some(at) => self.usual.add(at, count, now),
            None => self.others.add(among(&OTHERS).expect("the rest are not outgoing"), count, now),
        }
    }

    /// Counts messages that a client gets in the way that `how` says.
    #[inline(always)]
    pub fn add_deliveries(&mut self, how: Count, count: u64, redelivered: bool, now: Timestamp) {
        self.add(how, count, now);
        if redelivered {
            self.add(Count::Redeliver, count, now);
        }
    }

    pub fn read(&self, now: Timestamp) -> Flow {
        let (mut flow, usual) = (Flow::default(), USUAL.into_iter().zip(self.usual.read(now)));
        for (what, reading) in usual.chain(OTHERS.into_iter().zip(self.others.read(now))) {
            flow.0[what as usize] = reading;
        }
        flow
    }
}
