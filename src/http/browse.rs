//! Looking through a queue's messages, and deleting or moving those that match. A request does a part of
//! the walk, and its answer has the cursor to go on from.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::body::{Body, number};
use super::client::Client;
use super::error::{Result, bad};
use super::exported;
use super::messages::{MAX_GET_COUNT, MAX_GET_SIZE};
use crate::broker::blocking;
use crate::definitions::Fields;
use crate::model::{
    Action, Bookmark, Browse, Browsed, Call, Filter, LaneId, Place, Reply, Resource, Sequence, State,
    resource_name,
};

/// A request starts no further step after this long.
const PATIENCE: Duration = Duration::from_secs(1);

const PEEK_COUNT: u64 = 100;
const MAX_POSITIONS: usize = 10_000;

/// One for each priority, and one for the scheduled.
const MAX_LANES: usize = 257;

/// A position names its queue's id too, so it finds nothing in a later queue of the same name.
pub fn position(place: Place) -> String {
    format!("{}.{}", place.lane.to_bits(), place.sequence.0)
}

fn parse_position(text: &str) -> Option<Place> {
    let (lane, sequence) = text.split_once('.')?;
    Some(Place { lane: LaneId::from_bits(lane.parse().ok()?), sequence: Sequence(sequence.parse().ok()?) })
}

fn cursor(Bookmark { ends, next }: &Bookmark) -> String {
    Vec::from_iter([next.0.to_string()].into_iter().chain(ends.iter().copied().map(position))).join("-")
}

fn parse_cursor(text: &str) -> Option<Bookmark> {
    let (next, ends) = text.split_once('-')?;
    let ends = ends.splitn(MAX_LANES, '-').map(parse_position).collect::<Option<_>>()?;
    Some(Bookmark { ends, next: Sequence(next.parse().ok()?) })
}

fn filter(body: &mut Fields) -> Result<Filter> {
    let state = |word: String| {
        let unknown =
            || bad(format!("'{word}' is no state: they are ready, retrying, scheduled and unacked"));
        State::ALL.into_iter().find(|state| state.as_str() == word).ok_or_else(unknown)
    };
    let place = |text: String| {
        parse_position(&text).ok_or_else(|| bad(format!("'{text}' is no position of a message")))
    };
    let header = |(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(bad(format!("the header '{name}' must be given as a string"))),
    };
    let positions = body.texts("positions")?;
    if positions.as_ref().is_some_and(|positions| positions.len() > MAX_POSITIONS) {
        return Err(bad(format!("one request takes at most {MAX_POSITIONS} positions")));
    }
    Ok(Filter {
        states: body.texts("states")?.map(|words| words.into_iter().map(state).collect()).transpose()?,
        places: positions.map(|positions| positions.into_iter().map(place).collect()).transpose()?,
        message_id: body.text("message_id")?,
        routing_key: body.text("routing_key")?,
        headers: body
            .object("headers")?
            .unwrap_or_default()
            .0
            .into_iter()
            .map(header)
            .collect::<Result<_>>()?,
        in_body: body.text("body_contains")?,
    })
}

pub async fn peek(client: Client, Body(mut body): Body) -> Result<Response> {
    let truncate = number(&mut body, "truncate")?.unwrap_or(usize::MAX);
    let limit = number(&mut body, "count")?.unwrap_or(PEEK_COUNT).min(MAX_GET_COUNT as u64);
    let mut done = walk(client, body, Action::Peek, limit).await?;
    Ok(blocking(move || {
        let messages = done.peeked.drain(..).map(|peeked| exported::describe(peeked, truncate)).collect();
        let mut answer = summary(&done);
        answer["messages"] = messages;
        Json(answer).into_response()
    })
    .await)
}

pub async fn delete(client: Client, Body(body): Body) -> Result<Json<Value>> {
    act(client, body, Action::Delete).await
}

pub async fn move_to(client: Client, Body(mut body): Body) -> Result<Json<Value>> {
    let target = resource_name(&body.need("to", Fields::name)?);
    act(client, body, Action::Move(target)).await
}

pub async fn redrive(client: Client, Body(body): Body) -> Result<Json<Value>> {
    act(client, body, Action::Redrive).await
}

async fn act(client: Client, mut body: Fields, action: Action) -> Result<Json<Value>> {
    let limit = number(&mut body, "count")?.unwrap_or(u64::MAX);
    Ok(Json(summary(&walk(client, body, action, limit).await?)))
}

fn summary(Browsed { count, skipped, scanned, next, .. }: &Browsed) -> Value {
    json!({ "count": count, "skipped": skipped, "scanned": scanned, "cursor": next.as_ref().map(cursor) })
}

async fn walk(mut client: Client, mut body: Fields, action: Action, limit: u64) -> Result<Browsed> {
    let source = match client.named("queue") {
        Some(_) => Resource::Queue(client.queue("queue")),
        None => Resource::Exchange(client.exchange("exchange")),
    };
    let from = body
        .text("cursor")?
        .map(|text| parse_cursor(&text).ok_or_else(|| bad("'cursor' is not from an answer")));
    let mut browse =
        Browse { source, filter: Arc::new(filter(&mut body)?), action, from: from.transpose()?, limit };
    // A filter that is misspelled would match every message.
    body.finish()?;
    client.enter().await?;

    let (mut done, mut size, began) = (Browsed::default(), 0, Instant::now());
    loop {
        let step = match client.call(Call::Browse(browse.clone())).await {
            Ok(Reply::Browsed(step)) => step,
            // What has been done must be told. The next request meets the error again.
            Err(_) if done.count > 0 => return Ok(done),
            other => return other.map(|_| done),
        };
        size += step.peeked.iter().map(|peeked| peeked.message.as_bytes().len()).sum::<usize>();
        (browse.from, browse.limit) = (step.next.clone(), browse.limit - step.count);
        done.add(step);
        if done.next.is_none() || browse.limit == 0 || size >= MAX_GET_SIZE || began.elapsed() >= PATIENCE {
            return Ok(done);
        }
    }
}
