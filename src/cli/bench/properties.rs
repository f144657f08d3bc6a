//! The messages' properties in their wire form. They are encoded once, and each message writes over the digits
//! of its key and its id.

use super::body::Stamp;
use super::load::Load;
use crate::cli::error::{Context, Result, error};
use crate::cli::fields;
use crate::model::{MESSAGE_KEY, PERSISTENT, Properties, TRANSIENT, Value};

const KEY_DIGITS: usize = 6;
const ID_DIGITS: usize = 16;
/// The flags and the table's length.
const BEFORE_HEADERS: usize = 2 + 4;

/// The key is the last header, and the id the last property.
pub struct Templates {
    by_priority: Vec<Vec<u8>>,
    key_at: Option<usize>,
    id_at: Option<usize>,
}

impl Templates {
    pub fn new(load: &Load) -> Result<Self> {
        let mut headers = fields::to_table(&fields::to_map(load.headers.clone())?).context("bad --header")?;
        if load.keys().is_some() {
            if headers.get(MESSAGE_KEY).is_some() {
                return Err(error!(
                    "--message-keys sets the header '{MESSAGE_KEY}', and so does --partitions (leave out that --header)"
                ));
            }
            headers.push(MESSAGE_KEY, Value::Text(&[b'0'; KEY_DIGITS]));
        }
        let with_priority = |priority| Properties {
            headers: Some(headers.as_table()).filter(|headers| !headers.is_empty()),
            delivery_mode: Some(if load.persistent { PERSISTENT } else { TRANSIENT }),
            priority: load.max_priority.and(Some(priority)),
            message_id: load.ids.then_some(&[b'0'; ID_DIGITS]),
            ..Properties::default()
        };
        let priorities = 0..=load.max_priority.unwrap_or(0);
        let by_priority: Vec<_> = priorities.map(|priority| with_priority(priority).to_bytes()).collect();
        Ok(Self {
            key_at: load.keys().map(|_| BEFORE_HEADERS + headers.as_table().as_bytes().len() - KEY_DIGITS),
            id_at: load.ids.then(|| by_priority[0].len() - ID_DIGITS),
            by_priority,
        })
    }

    /// Every message's have this size.
    pub fn sample(&self) -> &[u8] {
        &self.by_priority[0]
    }

    #[inline]
    pub fn fill<'a>(
        &'a self,
        scratch: &'a mut Vec<u8>,
        stamp: Stamp,
        priority: usize,
        key: impl FnOnce() -> u64,
    ) -> &'a [u8] {
        let template = &self.by_priority[priority];
        if self.key_at.is_none() && self.id_at.is_none() {
            return template;
        }
        scratch.clone_from(template);
        if let Some(at) = self.key_at {
            write_hex(&mut scratch[at..][..KEY_DIGITS], key());
        }
        if let Some(at) = self.id_at {
            write_hex(&mut scratch[at..], stamp.name());
        }
        scratch
    }
}

#[inline]
fn write_hex(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789abcdef"[number as usize % 16];
        number /= 16;
    }
}
