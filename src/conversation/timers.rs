//! The time limits of an open connection. They count ticks, so a broker that was itself held up blames nobody.

use std::mem;
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

fn ticks(period: Duration) -> Interval {
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// Zero is for never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    /// The client expects something this often.
    pub beat: Duration,
    /// It is dropped once it has been silent for longer.
    pub patience: Duration,
}

/// Heartbeats. It ticks at least twice for each that is owed.
pub struct Pulse {
    ticks: Option<Interval>,
    pub pace: Pace,
    /// Something other than a heartbeat has been sent since the last tick.
    pub sent: bool,
    /// The socket has taken some bytes.
    pub wrote: bool,
    pub silence: Duration,
}

impl Pulse {
    pub fn new(pace: Pace) -> Self {
        let periods =
            if pace.beat.is_zero() { [pace.patience / 12; 2] } else { [pace.beat / 2, pace.patience / 4] };
        let ticks = periods.into_iter().filter(|period| !period.is_zero()).min().map(ticks);
        Self { ticks, pace, sent: false, wrote: false, silence: Duration::ZERO }
    }

    /// Counts a tick. Returns whether the client has been silent for too long.
    pub fn is_lost(&mut self, is_excused: bool) -> bool {
        let period = self.ticks.as_ref().map_or(Duration::ZERO, Interval::period);
        self.silence = if is_excused { Duration::ZERO } else { self.silence + period };
        self.silence > self.pace.patience && !self.pace.patience.is_zero()
    }

    /// Gives nothing, at once, if heartbeats are off.
    pub async fn tick(&mut self) -> Option<Instant> {
        Some(self.ticks.as_mut()?.tick().await)
    }
}

/// Ticks only while something is under way, and measures how long that has got nowhere.
pub struct Watch {
    pub ticks: Interval,
    patience: Duration,
    /// A frame or message may be unfinished. Any news sets it and the next tick finds out, which spares each
    /// message the bookkeeping.
    pub may_be_midway: bool,
    /// The time without more of an unfinished message, without a byte written, and in the intake's turn.
    pub unread: Duration,
    pub unwritten: Duration,
    in_turn: Duration,
    unprobed: Duration,
}

/// What a connection is doing as its watch ticks.
pub struct Activity {
    /// The broker would read the rest of a frame or message if it came.
    pub is_expecting: bool,
    /// Other connections may be waiting for the memory of its unfinished messages, or for its turn.
    pub is_in_the_way: bool,
    pub has_turn: bool,
    /// It has output waiting while memory is short.
    pub is_hoarding: bool,
}

/// One who is in the way of others gets one part in this many of the usual patience.
const IMPATIENCE: u32 = 10;

impl Watch {
    pub fn new(patience: Duration) -> Self {
        let (unread, unwritten, in_turn, unprobed) = Default::default();
        let ticks = ticks(Duration::from_secs(1).min(patience / (4 * IMPATIENCE)));
        Self { ticks, patience, may_be_midway: true, unread, unwritten, in_turn, unprobed }
    }

    /// Counts a tick. Returns why the client is to be dropped, if it is.
    pub fn judge(&mut self, activity: &Activity) -> Option<&'static str> {
        let &Activity { is_expecting, is_in_the_way, has_turn, is_hoarding } = activity;
        let period = self.ticks.period();
        let count =
            |time: &mut Duration, goes_on| *time = if goes_on { *time + period } else { Duration::ZERO };
        count(&mut self.unread, is_expecting);
        count(&mut self.unwritten, is_hoarding);
        count(&mut self.in_turn, is_expecting && has_turn && is_in_the_way);

        let short = self.patience / IMPATIENCE;
        if self.unread > if is_in_the_way { short } else { self.patience } {
            Some("it stalled in the middle of a frame or message (see stall_timeout)")
        } else if self.in_turn > self.patience {
            Some("it was too slow with a large message while others waited (see stall_timeout)")
        } else {
            (self.unwritten > short).then_some("it read nothing while memory was short (see stall_timeout)")
        }
    }

    /// Starts the time for a turn again.
    pub fn end_turn(&mut self) {
        self.in_turn = Duration::ZERO;
    }

    /// Counts a tick at which the client was held. Returns whether it is time to see if it is still there.
    pub fn is_probe_due(&mut self) -> bool {
        self.unprobed += self.ticks.period();
        self.unprobed >= self.patience / IMPATIENCE && !mem::take(&mut self.unprobed).is_zero()
    }
}
