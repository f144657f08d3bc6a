//! The two halves of openraft's storage: the journal as its log, and the engine as its state machine.

mod feed;
mod journal;
mod machine;
mod scribe;
mod tail;

pub use feed::{Exported, Feed, News, Tenure};
pub use journal::Journal;
pub use machine::{HeldInbox, Machine};
