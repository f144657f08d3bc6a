//! Answers that are lists: filtered, sorted and cut into pages as the query string says.
//!
//! All work on items is done off the runtime's workers, a page of the engine's at a time. A plain list is
//! sent as it is read, and for a page only the items that could be on it or before it are held.

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, future, stream};
use serde_json::Value;

use super::client::Client;
use super::describe::{Columns, Describe};
use super::error::{ApiError, Result, bad};
use super::pages::{self, Pages};
use super::selection::{Row, Selection};
use crate::broker::blocking;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 500;

pub fn columns(client: &Client) -> Result<Columns> {
    client.option("columns").map_or(Ok(Columns::ALL.clone()), Columns::parse)
}

/// The answer that is one object.
pub async fn one(client: &Client, item: impl Describe + 'static) -> Result<Response> {
    let columns = columns(client)?;
    Ok(blocking(move || Json(columns.of(&item)).into_response()).await)
}

/// For a kind of thing that this broker has none of.
pub async fn empty(client: Client) -> Result<Response> {
    of(&client, Vec::<Value>::new()).await
}

pub async fn of(client: &Client, items: Vec<impl Describe + 'static>) -> Result<Response> {
    respond(client, pages::of(items)).await
}

pub async fn respond(client: &Client, items: Pages<impl Describe + 'static>) -> Result<Response> {
    respond_with_rows(client, pages::map(items, |item| Some(Box::new(item) as Row))).await
}

async fn respond_with_rows(client: &Client, rows: Pages<Row>) -> Result<Response> {
    let (columns, page) = (columns(client)?, Page::parse(client)?);
    let selection = Selection::new(client, page.map_or(usize::MAX, Page::end)).await?;
    if page.is_none() && selection.is_plain() {
        return Ok(send("[".into(), rows, "]", columns));
    }
    let selection = selection.read(&client.broker, rows).await?;
    let (total, passed, rows) = (selection.total, selection.passed, selection.into_rows());
    let Some(page @ Page { number, size }) = page else {
        return Ok(send("[".into(), pages::of(rows.collect()), "]", columns));
    };
    if page.start() > passed {
        let reason = format!("Page out of range, page: {number} page size: {size}, len: {passed}");
        return Err(ApiError::BadPage("page_out_of_range", reason));
    }
    let rows: Vec<_> = rows.skip(page.start()).collect();
    let (items, pages) = (rows.len(), passed.div_ceil(size));
    let head = format!(
        "{{\"total_count\":{total},\"filtered_count\":{passed},\"item_count\":{items},\"page\":{number},\
         \"page_size\":{size},\"page_count\":{pages},\"items\":["
    );
    Ok(send(head, pages::of(rows), "]}", columns))
}

fn send(head: String, rows: Pages<Row>, tail: &'static str, columns: Columns) -> Response {
    let columns = Arc::new(columns);
    let mut separator = "";
    let items = rows.try_filter(|rows| future::ready(!rows.is_empty())).and_then(move |rows| {
        let (columns, first) = (columns.clone(), std::mem::replace(&mut separator, ","));
        blocking(move || {
            let mut text = Vec::new();
            for (index, row) in rows.iter().enumerate() {
                text.extend(if index == 0 { first } else { "," }.bytes());
                serde_json::to_writer(&mut text, &columns.of(&**row)).expect("a vector takes any JSON");
            }
            Ok(Bytes::from(text))
        })
    });
    let parts = stream::iter([Ok(head.into())]).chain(items).chain(stream::iter([Ok(tail.into())]));
    ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(parts)).into_response()
}

#[derive(Clone, Copy)]
struct Page {
    /// From 1.
    number: usize,
    size: usize,
}

impl Page {
    fn parse(client: &Client) -> Result<Option<Self>> {
        let read = |name| {
            let number = client.option(name).map(str::parse::<i64>).transpose();
            number.map_err(|_| bad(format!("'{name}' must be a whole number")))
        };
        let Some(number) = read("page")? else { return Ok(None) };
        let size = read("page_size")?.unwrap_or(DEFAULT_PAGE_SIZE as i64);
        match (usize::try_from(number), usize::try_from(size)) {
            (Ok(number @ 1..), Ok(size @ 1..=MAX_PAGE_SIZE)) => Ok(Some(Self { number, size })),
            _ => Err(ApiError::BadPage(
                "invalid_pagination_parameters",
                format!("Invalid pagination parameters: page number {number}, page size {size}"),
            )),
        }
    }

    fn start(self) -> usize {
        (self.number - 1).saturating_mul(self.size)
    }

    fn end(self) -> usize {
        self.number.saturating_mul(self.size)
    }
}
