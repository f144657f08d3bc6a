//! The words that every other module shares: messages, definitions, requests, events and what is
//! stored. Plain data with no I/O.

mod admin;
mod checkpoint;
mod cursor;
mod definition;
mod entity;
mod event;
mod id;
mod json;
mod listing;
mod marks;
mod message;
mod meter;
mod peer;
mod properties;
mod record;
mod refusal;
mod request;
mod rope;
mod run;
mod table;
mod time;

pub use admin::*;
pub use checkpoint::*;
pub use cursor::*;
pub use definition::*;
pub use entity::*;
pub use event::*;
pub use id::*;
pub use listing::*;
pub use marks::*;
pub use message::*;
pub use meter::*;
pub use peer::*;
pub use properties::*;
pub use record::*;
pub use refusal::*;
pub use request::*;
pub use rope::*;
pub use run::*;
pub use table::*;
pub use time::*;
