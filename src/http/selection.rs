//! The filter and the order of a list.

use std::cmp::Ordering;

use fancy_regex::{Regex, RegexBuilder};
use futures_util::TryStreamExt;
use serde_json::Value;

use super::client::Client;
use super::describe::{Columns, Describe};
use super::error::{ApiError, Result, bad};
use super::pages::Pages;
use crate::broker::{Broker, blocking};
use crate::model::Alarm;

/// For a regular expression: its length, the memory that it compiles to, and its steps back on one name.
const MAX_FILTER: usize = 4 << 10;
const MAX_COMPILED_FILTER: usize = 1 << 20;
const MAX_BACKTRACKING: usize = 100_000;

/// While memory is short, no more items than this are held for one answer.
const MAX_HELD_IN_ALARM: usize = 10_000;

pub type Row = Box<dyn Describe>;

/// One field of an item, which may be nested.
struct Field {
    path: String,
    columns: Columns,
}

impl Field {
    fn new(path: &str) -> Result<Self> {
        Ok(Self { path: path.into(), columns: Columns::parse(path)? })
    }

    /// What is missing counts as zero.
    fn of(&self, row: &Row) -> Key {
        let step = |mut object: Value, name| object.get_mut(name).map(Value::take).unwrap_or_default();
        match self.path.split('.').fold(self.columns.of(&**row), step) {
            Value::Null => Key::Number(0.0),
            Value::Bool(flag) => Key::Number(u8::from(flag).into()),
            Value::Number(number) => Key::Number(number.as_f64().unwrap_or_default()),
            Value::String(text) => Key::Text(text),
            nested => Key::Text(nested.to_string()),
        }
    }
}

#[derive(PartialEq, PartialOrd)]
enum Key {
    Number(f64),
    Text(String),
}

struct Entry {
    /// Items with the same key keep the order of the listing.
    order: (Option<Key>, usize),
    row: Row,
}

/// The first so many of the items that pass a filter.
pub struct Selection {
    filter: Option<(Field, Regex)>,
    sort: Option<Field>,
    is_reversed: bool,
    wanted: usize,
    held: Vec<Entry>,
    /// How many items there were, and how many of them passed.
    pub total: usize,
    pub passed: usize,
}

impl Selection {
    pub async fn new(client: &Client, wanted: usize) -> Result<Self> {
        let filter = match client.option("name") {
            Some(name) => Some((Field::new("name")?, compile(name, client.flag("use_regex")).await?)),
            None => None,
        };
        Ok(Self {
            filter,
            sort: client.option("sort").map(Field::new).transpose()?,
            is_reversed: client.flag("sort_reverse"),
            wanted,
            held: Vec::new(),
            total: 0,
            passed: 0,
        })
    }

    pub fn is_plain(&self) -> bool {
        self.filter.is_none() && self.sort.is_none() && !self.is_reversed
    }

    pub async fn read(mut self, broker: &Broker, mut rows: Pages<Row>) -> Result<Self> {
        while let Some(rows) = rows.try_next().await? {
            if self.held.len() > MAX_HELD_IN_ALARM && broker.alarm() == Some(Alarm::Memory) {
                return Err(ApiError::Unavailable(
                    "the broker is low on memory: ask for an early page".into(),
                ));
            }
            self =
                blocking(move || rows.into_iter().try_for_each(|row| self.add(row)).map(|()| self)).await?;
        }
        Ok(blocking(move || {
            self.cut();
            self.held.sort_unstable_by(Self::order(self.is_reversed));
            self
        })
        .await)
    }

    pub fn into_rows(self) -> impl Iterator<Item = Row> {
        self.held.into_iter().map(|entry| entry.row)
    }

    fn add(&mut self, row: Row) -> Result<()> {
        self.total += 1;
        if let Some((field, pattern)) = &self.filter {
            let Key::Text(name) = field.of(&row) else { return Ok(()) };
            if !pattern.is_match(&name).map_err(|error| bad(format!("cannot filter by 'name': {error}")))? {
                return Ok(());
            }
        }
        self.passed += 1;
        self.held.push(Entry { order: (self.sort.as_ref().map(|field| field.of(&row)), self.passed), row });
        if self.held.len() / 2 > self.wanted {
            self.cut();
        }
        Ok(())
    }

    fn cut(&mut self) {
        if self.held.len() > self.wanted {
            self.held.select_nth_unstable_by(self.wanted, Self::order(self.is_reversed));
            self.held.truncate(self.wanted);
        }
    }

    fn order(is_reversed: bool) -> impl Fn(&Entry, &Entry) -> Ordering {
        move |one, other| {
            let order = one.order.partial_cmp(&other.order).expect("JSON has no NaN");
            if is_reversed { order.reverse() } else { order }
        }
    }
}

/// A pattern that matches any part of a name, in either case.
async fn compile(filter: &str, is_regex: bool) -> Result<Regex> {
    if filter.len() > MAX_FILTER {
        return Err(bad(format!("'name' is at most {MAX_FILTER} bytes long")));
    }
    let pattern = format!("(?i){}", if is_regex { filter.into() } else { fancy_regex::escape(filter) });
    let build = move || {
        let mut builder = RegexBuilder::new(&pattern);
        builder.backtrack_limit(MAX_BACKTRACKING).delegate_size_limit(MAX_COMPILED_FILTER);
        builder.build().map_err(|error| bad(format!("'name' is not a regular expression: {error}")))
    };
    blocking(build).await
}
