//! `/api/groups`: the consumer groups of streams.

use axum::http::StatusCode;
use axum::response::Response;
use serde_json::Value;

use super::body::{Body, number};
use super::client::Client;
use super::describe::{Describe, Object};
use super::entities::created;
use super::error::{ApiError, Result, bad};
use super::pages::{self, In};
use super::streams::Stream;
use super::{list, streams};
use crate::definitions::Fields;
use crate::model::{Call, GroupChange, GroupStatus, PartitionNumber, Reply, Sequence, Start, parse_time};

pub struct Group {
    stream: Stream,
    index: usize,
}

impl Group {
    pub fn all_of(stream: Stream) -> impl Iterator<Item = Self> {
        (0..stream.1.groups.len()).map(move |index| Self { stream: stream.clone(), index })
    }

    fn status(&self) -> &GroupStatus {
        &self.stream.1.groups[self.index]
    }
}

impl Describe for Group {
    fn describe(&self, out: &mut Object<'_>) {
        let (In(vhost, stream), GroupStatus { name, members, partitions }) = (&*self.stream, self.status());
        let cursors = || partitions.iter().enumerate();
        out.put("name", name);
        out.put("stream", &stream.name);
        out.put("vhost", vhost);
        out.put("lag", partitions.iter().map(|cursor| cursor.lag).sum::<u64>());
        out.put("unacked", partitions.iter().map(|cursor| cursor.unacked).sum::<u64>());
        out.list("members", members.iter().enumerate(), |(index, member), out| {
            out.put("consumer_tag", &member.tag);
            out.put_with("connection_name", || member.peer.as_ref().map(|peer| peer.name()).into());
            out.put("channel", member.channel);
            out.put("user", &member.user);
            let assigned = cursors().filter(|(_, cursor)| cursor.member == Some(index));
            out.put_with("partitions", || assigned.map(|(number, _)| number).collect());
        });
        out.list("partitions", cursors(), |(number, cursor), out| {
            out.put("partition", number);
            out.put("offset", cursor.offset.0);
            out.put("next_offset", stream.partitions[number].offsets.end.0);
            out.put("lag", cursor.lag);
            out.put("unacked", cursor.unacked);
            let tag = |index: Option<usize>| index.map(|index| &members[index].tag);
            let is_moving = cursor.unacked > 0 && cursor.holder != cursor.member;
            out.put("consumer_tag", tag(if is_moving { cursor.holder } else { cursor.member }));
            out.put("moving_to", tag(cursor.member.filter(|_| is_moving)));
        });
    }
}

pub async fn list(mut client: Client) -> Result<Response> {
    let streams = match client.named("stream") {
        Some(_) => pages::of(vec![streams::find(&mut client).await?]),
        None => streams::in_scope(&mut client).await?,
    };
    list::respond(&client, pages::map(streams, Group::all_of)).await
}

pub async fn show(mut client: Client) -> Result<Response> {
    let (stream, name) = (streams::find(&mut client).await?, client.parameter("group"));
    let group = Group::all_of(stream).find(|group| group.status().name == name);
    list::one(&client, group.ok_or(ApiError::NoSuchObject)?).await
}

pub async fn reset(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let (to, partition) = (body.need("to", |body, key| Ok(body.take(key)))?, partition(&mut body)?);
    // A partition that is misspelled would reset them all.
    body.finish()?;
    let start = start(&to).ok_or_else(|| {
        bad("'to' must be first, last, next, an offset, an interval such as 1h or 7D, or a time such as \
             2031-05-17T09:30:00Z")
    })?;
    let reply = change(&mut client, GroupChange::Reset { to: start, partition }).await?;
    let scope = partition.map_or("all partitions".into(), |number| format!("partition {number}"));
    tracing::info!("user {:?} has reset {} to {to} in {scope}", client.user.name, logged(&client));
    Ok(created(matches!(reply, Reply::Put { created: true })))
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    change(&mut client, GroupChange::Delete).await?;
    tracing::info!("user {:?} has deleted {}", client.user.name, logged(&client));
    Ok(StatusCode::NO_CONTENT)
}

async fn change(client: &mut Client, change: GroupChange) -> Result<Reply> {
    let (stream, group) = (client.queue("stream"), client.parameter("group"));
    if group.is_empty() {
        return Err(bad("a group needs a name"));
    }
    client.enter().await?;
    client.call(Call::ChangeGroup { stream, group, change }).await
}

fn logged(client: &Client) -> String {
    let (group, stream, vhost) = (client.parameter("group"), client.queue("stream"), client.vhost());
    format!("group {group:?} of stream {stream:?} in vhost {vhost:?}")
}

fn partition(body: &mut Fields) -> Result<Option<PartitionNumber>> {
    // As from a variable that is not set.
    if body.0.get("partition") == Some(&Value::Null) {
        return Err(bad("'partition' is null (give it a value, or leave it out)"));
    }
    Ok(number(body, "partition")?)
}

fn start(to: &Value) -> Option<Start> {
    match to.as_u64().or_else(|| to.as_str()?.parse().ok()) {
        Some(offset) => Some(Start::Offset(Sequence(offset).min(Sequence::LAST))),
        None => {
            to.as_str().and_then(|text| Start::from_word(text).or_else(|| parse_time(text).map(Start::Time)))
        }
    }
}
