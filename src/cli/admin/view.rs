//! The API's JSON laid out for people.

use std::time::{Duration, UNIX_EPOCH};

use bytesize::ByteSize;
use comfy_table::{CellAlignment, Table, presets};
use serde_json::Value as Json;

use crate::cli::fields;
use crate::cli::terminal::printable;
use crate::model::DEFAULT_EXCHANGE;

/// The end of the year 9999, after which a time has no RFC 3339 form.
const LAST_TIME_MS: u64 = 253_402_300_799_999;

/// A heading, and how to get its text from one of the API's objects.
pub type Column = (&'static str, fn(&Json) -> String);

pub const NAME: Column = ("Name", |object| text(&object["name"]));
pub const VHOST: Column = ("Vhost", |object| text(&object["vhost"]));
pub const USER: Column = ("User", |object| text(&object["user"]));
pub const STATE: Column = ("State", |object| text(&object["state"]));
pub const TAGS: Column = ("Tags", |object| words(&object["tags"]));

/// A row for each object in `list`, or `None` if it is empty. Columns of numbers align to the right.
pub fn table(list: &Json, columns: &[Column]) -> Option<String> {
    let objects = list.as_array().filter(|objects| !objects.is_empty())?;
    let mut table = Table::new();
    table.set_header(columns.iter().map(|(heading, _)| heading.to_uppercase()));
    table.add_rows(objects.iter().map(|object| columns.iter().map(|(_, cell)| printable(&cell(object)))));
    for (column, (_, cell)) in table.column_iter_mut().zip(columns) {
        let mut cells = objects.iter().map(cell).filter(|text| !text.is_empty()).peekable();
        if cells.peek().is_some() && cells.all(|text| text.parse::<u64>().is_ok()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    Some(render(table))
}

/// A line for each of `columns` that `object` has something to say about, then each titled section.
pub fn details<const N: usize>(
    object: &Json,
    columns: &[Column],
    sections: [(&str, Option<String>); N],
) -> String {
    let rows = columns.iter().map(|(heading, cell)| [(*heading).to_owned(), printable(&cell(object))]);
    let mut table = Table::new();
    table.add_rows(rows.filter(|[_, text]| !text.is_empty()));
    let sections = sections.into_iter().filter_map(|(title, text)| Some(format!("\n\n{title}:\n{}", text?)));
    render(table) + &sections.collect::<String>()
}

fn render(mut table: Table) -> String {
    for column in table.load_style(presets::NOTHING).column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub fn text(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Bool(flag) => if *flag { "yes" } else { "no" }.to_owned(),
        Json::Object(_) => fields::spell(value),
        other => other.to_string(),
    }
}

/// For a count that is rarely worth a line.
pub fn unless_zero(count: &Json) -> String {
    if *count == 0 { String::new() } else { text(count) }
}

/// Unix milliseconds, to the second and in UTC.
pub fn time(milliseconds: &Json) -> String {
    let since =
        milliseconds.as_u64().map(|milliseconds| Duration::from_millis(milliseconds.min(LAST_TIME_MS)));
    since.map(|since| humantime::format_rfc3339_seconds(UNIX_EPOCH + since).to_string()).unwrap_or_default()
}

/// The texts in a list, such as tags.
pub fn words(list: &Json) -> String {
    list.as_array().map_or_else(|| text(list), |list| list.iter().map(text).collect::<Vec<_>>().join(","))
}

/// One of the `message_stats` of a queue, a channel or the broker, in whole messages a second.
pub fn rate(object: &Json, counter: &str) -> String {
    let rate = object["message_stats"][format!("{counter}_details")]["rate"].as_f64();
    format!("{:.0}", rate.unwrap_or_default())
}

pub fn exchange_name(name: &Json) -> String {
    if name == "" { DEFAULT_EXCHANGE.to_owned() } else { text(name) }
}

/// Those of a queue's or an exchange's switches that are on.
pub fn features(object: &Json) -> String {
    let durability = if object["durable"] == true { "durable" } else { "transient" };
    let others = ["auto_delete", "exclusive", "internal"].into_iter().filter(|name| object[name] == true);
    [durability].into_iter().chain(others).collect::<Vec<_>>().join(",").replace('_', "-")
}

pub fn size(bytes: &Json) -> String {
    bytes.as_u64().map(|bytes| ByteSize(bytes).to_string()).unwrap_or_default()
}
