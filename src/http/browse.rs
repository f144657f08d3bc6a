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
    Action, Bookmark, Browse, Browsed, Call, Filter, LaneId, Leg, Place, Reply, Resource, Sequence, State,
    resource_name,
};

/// A request starts no further step after this long.
const PATIENCE: Duration = Duration::from_secs(1);

const PEEK_COUNT: u64 = 100;
const MAX_POSITIONS: usize = 10_000;

/// Two for each priority, and one for the scheduled.
const MAX_LEGS: usize = 513;

const FILTERS: [&str; 6] = ["states", "positions", "message_id", "routing_key", "headers", "body_contains"];

/// A position names its queue's id too, so it finds nothing in a later queue of the same name.
pub fn position(place: Place) -> String {
    format!("{}.{}", place.lane.to_bits(), place.sequence.0)
}

fn parse_position(text: &str) -> Option<Place> {
    let (lane, sequence) = text.split_once('.')?;
    Some(Place { lane: LaneId::from_bits(lane.parse().ok()?), sequence: Sequence(sequence.parse().ok()?) })
}

fn cursor(Bookmark(legs): &Bookmark) -> String {
    let leg = |leg: &Leg| format!("{}_{}_{}", position(leg.next), leg.end.0, u8::from(leg.is_for_latecomers));
    Vec::from_iter(legs.iter().map(leg)).join("-")
}

fn parse_cursor(text: &str) -> Option<Bookmark> {
    let leg = |text: &str| {
        let [next, end, late] = Vec::from_iter(text.splitn(3, '_')).try_into().ok()?;
        let is_for_latecomers = late.parse::<u8>().ok()? == 1;
        Some(Leg { next: parse_position(next)?, end: Sequence(end.parse().ok()?), is_for_latecomers })
    };
    text.splitn(MAX_LEGS, '-').map(leg).collect::<Option<_>>().map(Bookmark)
}

fn filter(body: &mut Fields) -> Result<Filter> {
    let state = |word: String| {
        let unknown =
            || bad(format!("'{word}' is no state: they are ready, retrying, scheduled and unacked"));
        State::from_word(&word).ok_or_else(unknown)
    };
    let place = |text: String| {
        parse_position(&text).ok_or_else(|| bad(format!("'{text}' is no position of a message")))
    };
    let header = |(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(bad(format!("the header '{name}' must be given as a string"))),
    };
    // As from a variable that is not set. To leave it out would choose more messages.
    if let Some(key) = FILTERS.into_iter().find(|key| body.0.get(*key) == Some(&Value::Null)) {
        return Err(bad(format!("'{key}' is null (give it a value, or leave it out)")));
    }
    if body.0.get("body_contains").is_some_and(|text| text == "") {
        return Err(bad("'body_contains' is empty (give it a value, or leave it out)"));
    }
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
    let filter = filter(&mut body)?;
    let mut done = walk(client, body, filter, Action::Peek, Some(limit)).await?;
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
    let (limit, filter) = (number(&mut body, "count")?, filter(&mut body)?);
    Ok(Json(summary(&walk(client, body, filter, action, limit).await?)))
}

fn summary(Browsed { count, skipped, scanned, next, .. }: &Browsed) -> Value {
    json!({ "count": count, "skipped": skipped, "scanned": scanned, "cursor": next.as_ref().map(cursor) })
}

async fn walk(
    mut client: Client,
    mut body: Fields,
    filter: Filter,
    action: Action,
    limit: Option<u64>,
) -> Result<Browsed> {
    let source = match client.named("queue") {
        Some(_) => Resource::Queue(client.queue("queue")),
        None => Resource::Exchange(client.exchange("exchange")),
    };
    let from = body
        .text("cursor")?
        .map(|text| parse_cursor(&text).ok_or_else(|| bad("'cursor' is not from an answer")));
    let is_unasked_purge = action == Action::Delete
        && body.flag("all")? != Some(true)
        && limit.is_none()
        && filter == Filter::default();
    let mut browse = Browse {
        source,
        filter: Arc::new(filter),
        action,
        from: from.transpose()?,
        limit: limit.unwrap_or(u64::MAX),
    };
    // A filter that is misspelled would match every message.
    body.finish()?;
    if client.has_options() {
        return Err(bad("filters go in the JSON body, not in the query string"));
    }
    if is_unasked_purge {
        return Err(bad(
            "this would delete every message (choose some with a filter, or give \"all\": true)",
        ));
    }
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
