//! `/api/channels` and `/api/consumers`, which show as much as their connections do.

use std::mem::take;
use std::sync::Arc;

use axum::response::Response;

use super::access::Role;
use super::client::Client;
use super::describe::{Describe, Object};
use super::error::{ApiError, Result};
use super::pages::{self, In};
use super::{connections, list};
use crate::broker::node_name;
use crate::model::{
    Activity, ChannelNumber, ChannelStatus, ConnectionStatus, ConsumerStatus, Count, Name, Peer,
};

struct Channel(Arc<ConnectionStatus>, ChannelStatus);

fn channels(mut connection: ConnectionStatus) -> impl Iterator<Item = Channel> {
    let (channels, connection) = (take(&mut connection.channels), Arc::new(connection));
    channels.into_iter().map(move |channel| Channel(connection.clone(), channel))
}

fn name(peer: &Peer, number: ChannelNumber) -> String {
    format!("{} ({number})", peer.name())
}

impl Describe for Channel {
    fn describe(&self, out: &mut Object<'_>) {
        let (Self(connection, channel), peer) = (self, &self.0.peer);
        out.put_with("name", || name(peer, channel.number).into());
        out.put("number", channel.number);
        out.put("vhost", &connection.vhost);
        out.put("user", &connection.user);
        out.put("node", node_name());
        out.put("state", "running");
        out.nest("connection_details", |out| {
            out.put("name", peer.name());
            out.put("peer_host", peer.address.ip());
            out.put("peer_port", peer.address.port());
        });
        let (publishes, settlements) = channel.uncommitted.unwrap_or_default();
        out.put("confirm", channel.unconfirmed.is_some());
        out.put("transactional", channel.uncommitted.is_some());
        out.put("prefetch_count", channel.consumer_prefetch);
        out.put("global_prefetch_count", channel.prefetch);
        out.put("consumer_count", channel.consumers.len());
        out.put("messages_unacknowledged", channel.unacked);
        out.put("messages_unconfirmed", channel.unconfirmed.unwrap_or(0));
        out.put("messages_uncommitted", publishes);
        out.put("acks_uncommitted", settlements);
        out.message_stats(&channel.flow, Count::ALL);
    }
}

impl Describe for In<ConsumerStatus> {
    fn describe(&self, out: &mut Object<'_>) {
        let Self(vhost, consumer) = self;
        let activity = match consumer.activity {
            Activity::Up => "up",
            Activity::SingleActive => "single_active",
            Activity::Waiting => "waiting",
        };
        out.put("consumer_tag", &consumer.tag);
        out.put("active", consumer.activity != Activity::Waiting);
        out.put("activity_status", activity);
        out.put("ack_required", !consumer.no_ack);
        out.put("exclusive", consumer.exclusive);
        out.put("prefetch_count", consumer.prefetch);
        out.put("consumer_timeout", consumer.timeout.unwrap_or_default().as_millis() as u64);
        out.put_with("arguments", || consumer.arguments.as_table().to_json());
        out.nest("queue", |out| {
            out.put("name", &consumer.queue);
            out.put("vhost", vhost);
        });
        out.nest("channel_details", |out| {
            let Some(peer) = &consumer.peer else { return };
            out.put("name", name(peer, consumer.channel));
            out.put("number", consumer.channel);
            out.put("connection_name", peer.name());
            out.put("node", node_name());
            out.put("peer_host", peer.address.ip());
            out.put("peer_port", peer.address.port());
            out.put("user", &consumer.user);
        });
    }
}

/// The fields that a queue or a channel has when it is shown alone.
pub struct Consumers(Vec<In<ConsumerStatus>>);

impl Consumers {
    pub fn new(vhost: &Name, consumers: Vec<ConsumerStatus>) -> Self {
        Self(consumers.into_iter().map(|consumer| In(vhost.clone(), consumer)).collect())
    }
}

impl Describe for Consumers {
    fn describe(&self, out: &mut Object<'_>) {
        out.put("consumer_count", self.0.len());
        out.list("consumer_details", &self.0, Describe::describe);
    }
}

pub async fn list(mut client: Client) -> Result<Response> {
    let connections = connections::visible(&mut client).await?;
    list::respond(&client, pages::map(connections, channels)).await
}

pub async fn of_connection(client: Client) -> Result<Response> {
    let connection = connections::find(&client, &client.parameter("connection"), Role::Monitoring).await?;
    list::of(&client, channels(connection).collect()).await
}

pub async fn show(client: Client) -> Result<Response> {
    let wanted = client.parameter("channel");
    let connection = wanted.rsplit_once(" (").map_or("", |(connection, _)| connection);
    let mut channels = channels(connections::find(&client, connection, Role::Monitoring).await?);
    let found =
        channels.find(|Channel(connection, channel)| name(&connection.peer, channel.number) == *wanted);
    let mut channel = found.ok_or(ApiError::NoSuchObject)?;
    let consumers = Consumers::new(&channel.0.vhost, take(&mut channel.1.consumers));
    list::one(&client, (channel, consumers)).await
}

pub async fn consumers(mut client: Client) -> Result<Response> {
    let consumers = pages::map(connections::visible(&mut client).await?, |connection| {
        let consumers = connection.channels.into_iter().flat_map(|channel| channel.consumers);
        Consumers::new(&connection.vhost, consumers.collect()).0
    });
    list::respond(&client, consumers).await
}
