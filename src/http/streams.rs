//! `/api/streams`. A stream is declared, changed, bound and deleted as a queue.

use std::sync::Arc;

use axum::response::Response;

use super::client::Client;
use super::describe::{Describe, Object};
use super::error::{ApiError, Result};
use super::groups::Group;
use super::pages::{self, In, Pages};
use super::{list, vhosts};
use crate::model::{Listing, Lookup, PartitionStatus, StreamStatus};

/// Shared, since each of its groups is an item of a list too.
pub type Stream = Arc<In<StreamStatus>>;

impl Describe for Stream {
    fn describe(&self, out: &mut Object<'_>) {
        let In(vhost, StreamStatus { name, consumers, partitions, .. }) = &**self;
        out.put("name", name);
        out.put("vhost", vhost);
        out.put("consumers", consumers);
        out.put("messages", partitions.iter().map(|partition| partition.load.count).sum::<u64>());
        out.put("bytes", partitions.iter().map(|partition| partition.load.bytes).sum::<u64>());
        out.list("partitions", partitions.iter().enumerate(), describe_partition);
        out.list("groups", Group::all_of(self.clone()), |group, out| group.describe(out));
    }
}

fn describe_partition((number, partition): (usize, &PartitionStatus), out: &mut Object<'_>) {
    out.put("partition", number);
    out.put("first_offset", partition.offsets.start.0);
    out.put("next_offset", partition.offsets.end.0);
    out.put("messages", partition.load.count);
    out.put("bytes", partition.load.bytes);
    out.put("segments", partition.segments);
    out.put("oldest", partition.arrivals.map(|(oldest, _)| oldest.unix_milliseconds()));
    out.put("newest", partition.arrivals.map(|(_, newest)| newest.unix_milliseconds()));
    out.put("last_offset", partition.last.map(|last| last.0));
    out.put("copied_offset", partition.copied_below.0);
}

/// Those that the caller sees, of the virtual host in the path if it has one.
pub async fn in_scope(client: &mut Client) -> Result<Pages<Stream>> {
    let vhosts = vhosts::in_scope(client).await?;
    let streams = pages::within(&client.broker, vhosts, Lookup::Streams { after: None }, Listing::streams);
    Ok(pages::map(streams, |stream| Some(Arc::new(stream))))
}

/// The stream that the path names.
pub async fn find(client: &mut Client) -> Result<Stream> {
    let status = client.look_up(Lookup::Stream(client.queue("stream"))).await?.streams().pop();
    Ok(Arc::new(In(client.vhost(), status.ok_or(ApiError::NoSuchObject)?)))
}

pub async fn list(mut client: Client) -> Result<Response> {
    let streams = in_scope(&mut client).await?;
    list::respond(&client, streams).await
}

pub async fn show(mut client: Client) -> Result<Response> {
    let stream = find(&mut client).await?;
    list::one(&client, stream).await
}
