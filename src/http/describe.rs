//! Objects as JSON, with only the fields that are asked for. The others cost next to nothing, so a sort
//! key or a few columns of a long list are cheap.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::error::{Result, bad};
use crate::model::{Count, Flow, Reading};

/// The names in one `columns` or `sort`, each part of a dotted one counted.
const MAX_NAMES: usize = 256;

pub trait Describe: Send {
    fn describe(&self, out: &mut Object<'_>);
}

/// The fields to give, each with those to give of its own. `None` is all.
#[derive(Clone, Debug)]
pub struct Columns(Option<Vec<(String, Columns)>>);

impl Columns {
    pub const ALL: &Self = &Self(None);

    /// From a list such as `name,message_stats.publish`.
    pub fn parse(list: &str) -> Result<Self> {
        if list.split([',', '.']).count() > MAX_NAMES {
            return Err(bad(format!("at most {MAX_NAMES} columns can be named")));
        }
        let mut columns = Self(Some(Vec::new()));
        list.split(',').for_each(|path| columns.add(path.split('.')));
        Ok(columns)
    }

    fn add<'a>(&mut self, mut path: impl Iterator<Item = &'a str>) {
        let (Some(name), Some(columns)) = (path.next(), &mut self.0) else { return self.0 = None };
        let index = columns.iter().position(|(known, _)| known == name).unwrap_or(columns.len());
        if index == columns.len() {
            columns.push((name.into(), Self(Some(Vec::new()))));
        }
        columns[index].1.add(path);
    }

    /// The columns within the first field whose name passes `test`, if there is one.
    pub fn within(&self, test: impl Fn(&str) -> bool) -> Option<&Self> {
        let Some(columns) = &self.0 else { return Some(Self::ALL) };
        columns.iter().find(|(name, _)| test(name)).map(|(_, inner)| inner)
    }

    pub fn of(&self, item: &dyn Describe) -> Value {
        self.collect(|out| item.describe(out))
    }

    fn collect(&self, describe: impl FnOnce(&mut Object<'_>)) -> Value {
        let mut object = Object { columns: self, map: Map::new() };
        describe(&mut object);
        object.map.into()
    }

    fn select(&self, value: Value) -> Value {
        match value {
            whole if self.0.is_none() => whole,
            Value::Object(_) => self.of(&value),
            Value::Array(items) => items.into_iter().map(|item| self.select(item)).collect(),
            plain => plain,
        }
    }
}

pub struct Object<'a> {
    columns: &'a Columns,
    map: Map<String, Value>,
}

impl Object<'_> {
    pub fn put(&mut self, name: &str, value: impl Serialize) {
        self.put_with(name, || json!(value));
    }

    pub fn put_with(&mut self, name: &str, value: impl FnOnce() -> Value) {
        if let Some(inner) = self.columns.within(|column| column == name) {
            self.map.insert(name.into(), inner.select(value()));
        }
    }

    pub fn nest(&mut self, name: &str, describe: impl FnOnce(&mut Object<'_>)) {
        if let Some(inner) = self.columns.within(|column| column == name) {
            self.map.insert(name.into(), inner.collect(describe));
        }
    }

    /// An object for each of `items`.
    pub fn list<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        describe: impl Fn(T, &mut Object<'_>),
    ) {
        if let Some(inner) = self.columns.within(|column| column == name) {
            let objects = items.into_iter().map(|item| inner.collect(|out| describe(item, out)));
            self.map.insert(name.into(), objects.collect());
        }
    }

    /// A count, with its rate in `NAME_details`.
    pub fn reading(&mut self, name: &str, Reading { total, rate }: Reading) {
        self.put(name, total);
        if self.columns.within(|column| column.strip_suffix("_details") == Some(name)).is_some() {
            // Adding zero turns a negative zero into a plain one.
            let rate = (rate * 10.0).round() / 10.0 + 0.0;
            self.nest(&format!("{name}_details"), |out| out.put("rate", rate));
        }
    }

    /// The first so many of the counts in `flow`.
    pub fn message_stats(&mut self, flow: &Flow, counts: usize) {
        const NAMES: [(Count, &str); Count::ALL] = [
            (Count::Deliver, "deliver"),
            (Count::DeliverNoAck, "deliver_no_ack"),
            (Count::Get, "get"),
            (Count::GetNoAck, "get_no_ack"),
            (Count::GetEmpty, "get_empty"),
            (Count::Redeliver, "redeliver"),
            (Count::Ack, "ack"),
            (Count::Publish, "publish"),
            (Count::Confirm, "confirm"),
            (Count::ReturnUnroutable, "return_unroutable"),
            (Count::DropUnroutable, "drop_unroutable"),
        ];
        self.nest("message_stats", |out| {
            let mut handed_out = Reading::default();
            NAMES[..4].iter().for_each(|(count, _)| handed_out += flow.of(*count));
            out.reading("deliver_get", handed_out);
            NAMES[..counts].iter().for_each(|(count, name)| out.reading(name, flow.of(*count)));
        });
    }
}

/// For what is JSON already.
impl Describe for Value {
    fn describe(&self, out: &mut Object<'_>) {
        self.as_object().into_iter().flatten().for_each(|(name, value)| out.put(name, value));
    }
}

/// The fields of both.
impl<A: Describe, B: Describe> Describe for (A, B) {
    fn describe(&self, out: &mut Object<'_>) {
        self.0.describe(out);
        self.1.describe(out);
    }
}
