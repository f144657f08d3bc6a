//! Retained messages: a row of the virtual host for each topic.

use bytes::Bytes;

use super::topic;
use crate::model::{Edit, Message, Name, Put, Scan, Scanned};

/// A key is this, the topic and a zero, so that a whole topic is the prefix of no other.
const RETAINED: &str = "r";

/// What a publish with RETAIN does beside.
pub fn edit(topic: &str, message: &Message) -> Edit {
    let put = || Put { ttl: message.ttl(), ..Put::new(Bytes::from_owner(message.clone())) };
    Edit { queue: None, key: format!("{RETAINED}{topic}\0").into(), put: (message.body_size() > 0).then(put) }
}

/// A pass through the rows that a new subscription's filter may match.
pub struct Search {
    pub filter: Name,
    after: Option<Bytes>,
}

impl Search {
    pub fn new(filter: Name) -> Self {
        Self { filter, after: None }
    }

    pub fn scan(&self) -> Scan {
        let prefix = match self.filter.split_once(['+', '#']) {
            // A `#` also matches the level above it.
            Some((start, _)) if self.filter[start.len()..] == *"#" => {
                format!("{RETAINED}{}", start.strip_suffix('/').unwrap_or(start))
            }
            Some((start, _)) => format!("{RETAINED}{start}"),
            None => format!("{RETAINED}{}\0", self.filter),
        };
        Scan { queue: None, prefix: prefix.into(), after: self.after.clone() }
    }

    /// The matches in the next page, each with the seconds that it has left.
    pub fn take(&mut self, page: &[Scanned]) -> impl Iterator<Item = (Message, u32)> {
        self.after = page.last().map(|row| row.key.clone());
        let is_match = |row: &&Scanned| {
            let topic =
                str::from_utf8(&row.key).ok().and_then(|key| key.strip_prefix(RETAINED)?.strip_suffix('\0'));
            topic.is_some_and(|topic| topic::matches(&self.filter, topic))
        };
        page.iter()
            .filter(is_match)
            .filter_map(|row| Some((Message::from_bytes(&row.value).ok()?, row.seconds_left)))
    }
}
