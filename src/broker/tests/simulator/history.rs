//! All that the engine was asked and all that it said in one life, step by step.

use std::fmt;

use super::act::{Act, Channel};
use crate::broker::tests::rig::number;
use crate::model::{Browsed, Delivery, EventKind, Reply, Streamed, Timestamp};

/// One call of the engine. A journal batch holds whole steps, so a crash falls between two.
pub struct Step<A = Act> {
    pub now: Timestamp,
    /// The request that was served, if any. The step's deliveries to consumers came before its effect.
    pub request: Option<(Channel, A)>,
    pub events: Vec<Said>,
}

pub struct Said {
    pub channel: Channel,
    pub kind: EventKind,
    /// It reached its client. Otherwise it still waited for a commit when the process ended.
    pub heard: bool,
}

pub fn delivery(kind: &EventKind) -> Option<&Delivery> {
    match kind {
        EventKind::Delivered { deliveries, .. } => deliveries.first(),
        EventKind::Replied(_, reply) => match &**reply {
            Reply::Got { delivery, .. } => Some(delivery),
            _ => None,
        },
        _ => None,
    }
}

fn describe(kind: &EventKind, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if let EventKind::Replied(_, reply) = kind
        && let Reply::Browsed(Browsed { peeked, count, skipped, next, .. }) = &**reply
    {
        let shown: Vec<_> = peeked.iter().map(|one| (number(&one.message), one.state)).collect();
        return write!(f, "{count} done and {skipped} skipped, {shown:?}, next {next:?}");
    }
    if let EventKind::Streamed(streamed) = kind {
        let Streamed { consumer, first_tag, portion } = &**streamed;
        let offsets: Vec<_> = portion.messages.iter().map(|(offset, _)| offset.0).collect();
        return write!(
            f,
            "{offsets:?} of partition {} for {consumer}, from {first_tag:?}",
            portion.partition
        );
    }
    write!(f, "{kind:?}")
}

impl<A: fmt::Debug> fmt::Display for Step<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {}", self.now.0)?;
        if let Some((channel, act)) = &self.request {
            write!(f, " {channel:?} asks {act:?}")?;
        }
        for Said { channel, kind, heard } in &self.events {
            write!(f, "\n        {channel:?} {} ", if *heard { "hears" } else { "never hears" })?;
            match delivery(kind) {
                Some(Delivery { tag, message, .. }) => write!(f, "message {} as {tag:?}", number(message))?,
                None => describe(kind, f)?,
            }
        }
        Ok(())
    }
}
