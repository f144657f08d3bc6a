//! Rows: values under keys, which a front end keeps in the broker and the engine never reads. They go with a virtual
//! host or a queue, and are as durable as that.
//!
//! The serializable types are stored: see `docs/storage.md` before changing one.

use std::iter;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Cursor, Malformed, Name, QueueId, Timestamp, put_encoded, take_encoded};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Owner {
    Vhost(Name),
    Queue(QueueId),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowKey {
    pub owner: Owner,
    pub key: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub value: Bytes,
    pub expires: Timestamp,
    pub uses: Option<QueueId>,
}

/// Changes to rows, as the catalog has them. A later pack holds over an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pack(Bytes);

impl Pack {
    /// About how large one is made.
    const SIZE: usize = 64 << 10;

    pub fn all_of<'a>(
        mut changes: impl Iterator<Item = (&'a RowKey, Option<&'a Row>)>,
    ) -> impl Iterator<Item = Self> {
        iter::from_fn(move || {
            let mut bytes = Vec::new();
            while bytes.len() < Self::SIZE
                && let Some(change) = changes.next()
            {
                put_encoded(&mut bytes, &change);
            }
            (!bytes.is_empty()).then(|| Self(bytes.into()))
        })
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn changes(&self) -> impl Iterator<Item = Result<(RowKey, Option<Row>), Malformed>> {
        let mut input = Cursor(&self.0);
        iter::from_fn(move || {
            (!input.0.is_empty()).then(|| take_encoded(&mut input).inspect_err(|_| input.0 = &[]))
        })
    }
}

/// A change to a row of this queue, or with none, of the virtual host.
#[derive(Debug)]
pub struct Edit {
    pub queue: Option<Name>,
    pub key: Bytes,
    /// None removes it.
    pub put: Option<Put>,
}

#[derive(Debug, Default)]
pub struct Put {
    pub value: Bytes,
    pub ttl: Option<Duration>,
    /// While the row is there, this queue is in use as if it had a consumer.
    pub uses: Option<Name>,
}

/// Asks for the rows of a queue or of the virtual host whose keys start with `prefix`, in order.
#[derive(Clone, Debug)]
pub struct Scan {
    pub queue: Option<Name>,
    pub prefix: Bytes,
    pub after: Option<Bytes>,
}

#[derive(Debug)]
pub struct Scanned {
    pub key: Bytes,
    pub value: Bytes,
    /// As in [`Delivery`](super::Delivery).
    pub seconds_left: u32,
}

impl Put {
    pub fn new(value: impl Into<Bytes>) -> Self {
        Self { value: value.into(), ..Self::default() }
    }
}
