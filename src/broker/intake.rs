//! One budget for all that connections have read and the engine has not yet served.
//!
//! It is charged for what has arrived, never for what is announced, so to take it from others costs a client
//! as many bytes. That alone could end with every body half read. So when it is spent, one connection at a
//! time has the *turn*, and reads on outside the budget until it has finished a message.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

/// A connection with no more than this unfinished may always read, so acks and small messages never wait.
const SMALL: usize = 12 << 10;

/// Those with more than this unfinished leave a quarter of the budget to the rest.
const LARGE: usize = 256 << 10;

/// How much is read at a time once the budget is spent.
const SIP: usize = 8 << 10;

/// The most that the rest of a sip takes, as the start of the next message.
const AFTER_SIP: usize = 5 * SIP;

pub struct Intake {
    limit: usize,
    used: AtomicUsize,
    eased: Notify,
    turn: Arc<Semaphore>,
}

impl Intake {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0), eased: Notify::new(), turn: Arc::new(Semaphore::new(1)) }
    }

    fn limit_for_large(&self) -> usize {
        self.limit - self.limit / 4
    }

    pub fn is_spent(&self) -> bool {
        self.used.load(Ordering::SeqCst) >= self.limit
    }

    /// Whether large bodies have to wait.
    pub fn is_tight(&self) -> bool {
        self.used.load(Ordering::SeqCst) >= self.limit_for_large()
    }
}

/// Bytes of the budget, and perhaps the turn, until it is dropped.
pub struct Charge {
    intake: Arc<Intake>,
    bytes: usize,
    turn: Option<OwnedSemaphorePermit>,
}

impl Charge {
    fn set(&mut self, bytes: usize) {
        let intake = &self.intake;
        if bytes > self.bytes {
            intake.used.fetch_add(bytes - self.bytes, Ordering::SeqCst);
        } else if bytes < self.bytes {
            let freed = self.bytes - bytes;
            let before = intake.used.fetch_sub(freed, Ordering::SeqCst);
            if [intake.limit, intake.limit_for_large()]
                .iter()
                .any(|mark| (before - freed + 1..=before).contains(mark))
            {
                intake.eased.notify_waiters();
            }
        }
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// One connection's part of the budget.
pub struct Share {
    unfinished: usize,
    /// As much as is unfinished, or during a turn, as was when that began.
    charge: Charge,
    /// Kept between calls, so that the connection keeps its place.
    in_line: Option<Pin<Box<dyn Future<Output = OwnedSemaphorePermit> + Send + Sync>>>,
}

impl Share {
    pub(super) fn new(intake: Arc<Intake>) -> Self {
        Self { unfinished: 0, charge: Charge { intake, bytes: 0, turn: None }, in_line: None }
    }

    pub fn intake(&self) -> &Intake {
        &self.charge.intake
    }

    pub fn has_turn(&self) -> bool {
        self.charge.turn.is_some()
    }

    /// Whether it holds what others may be waiting for.
    pub fn is_in_the_way(&self) -> bool {
        self.unfinished > SMALL && self.intake().is_tight()
    }

    /// How much the connection may read now, or nothing if it must [`wait`](Self::wait).
    pub fn room(&self) -> Option<usize> {
        let intake = self.intake();
        let is_short = if self.unfinished > LARGE { intake.is_tight() } else { intake.is_spent() };
        if self.has_turn() || is_short && self.unfinished <= SMALL {
            return Some(SIP);
        }
        (!is_short).then_some(usize::MAX)
    }

    /// Waits until there is [`room`](Self::room). Cancel-safe.
    pub async fn wait(&mut self) {
        while self.room().is_none() {
            let intake = self.charge.intake.clone();
            let eased = intake.eased.notified();
            if self.room().is_some() {
                break;
            }
            let turn = self.in_line.get_or_insert_with(|| {
                let turn = intake.turn.clone();
                Box::pin(async { turn.acquire_owned().await.expect("it is never closed") })
            });
            tokio::select! {
                turn = turn => self.charge.turn = Some(turn),
                () = eased => {}
            }
        }
        self.in_line = None;
    }

    /// Says how much memory the connection's unfinished frames and messages take.
    pub fn set_unfinished(&mut self, bytes: usize) {
        self.unfinished = bytes;
        if !self.has_turn() {
            self.charge.set(bytes);
        }
    }

    /// The charge for finished requests of this size. The turn goes with them unless the connection still
    /// needs it, so that the next one starts only when they have been served.
    pub fn finish(&mut self, bytes: usize) -> Charge {
        let is_over =
            self.unfinished <= self.charge.bytes.max(AFTER_SIP) && (bytes > 0 || self.unfinished <= SMALL);
        let turn = self.charge.turn.take_if(|_| is_over);
        let mut finished = Charge { intake: self.charge.intake.clone(), bytes: 0, turn };
        finished.set(bytes);
        self.set_unfinished(self.unfinished);
        finished
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    const MIB: usize = 1 << 20;

    fn may_read(share: &mut Share) -> bool {
        pin!(share.wait()).poll(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    fn shares<const N: usize>(limit: usize, unfinished: [usize; N]) -> [Share; N] {
        let intake = Arc::new(Intake::new(limit));
        unfinished.map(|bytes| {
            let mut share = Share::new(intake.clone());
            share.set_unfinished(bytes);
            share
        })
    }

    #[test]
    fn half_read_bodies_that_spend_the_budget_finish_one_at_a_time_in_order() {
        let [mut first, mut second, mut third] = shares(4 * MIB, [3 * MIB; 3]);
        assert!(may_read(&mut first) && !may_read(&mut second) && !may_read(&mut third));

        first.set_unfinished(0);
        let unserved = first.finish(8 * MIB);
        assert!(!may_read(&mut second));
        drop(unserved);
        assert!(!may_read(&mut third) && may_read(&mut second));

        drop((second, third));
        assert_eq!(first.intake().used.load(Ordering::SeqCst), 0);
    }

    #[test]
    fn large_bodies_leave_room_for_smaller_ones_and_nothing_stops_the_smallest() {
        let [mut first, mut second, medium, small] = shares(4 * MIB, [2 * MIB, MIB, LARGE, SMALL]);
        assert!(may_read(&mut first) && !may_read(&mut second));
        first.set_unfinished(100 * MIB);
        assert_eq!(medium.room(), Some(usize::MAX));

        let _unserved = second.finish(MIB);
        assert_eq!((medium.room(), small.room()), (None, Some(SIP)));
    }

    #[test]
    fn finishing_one_body_while_others_grow_does_not_end_the_turn() {
        let [mut first, mut second] = shares(MIB, [MIB; 2]);
        assert!(may_read(&mut first));
        first.set_unfinished(2 * MIB);
        drop(first.finish(MIB));
        assert!(!may_read(&mut second));
    }
}
