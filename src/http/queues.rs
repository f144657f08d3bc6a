//! `/api/queues`

use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};

use super::body::{Body, arguments};
use super::channels::Consumers;
use super::client::Client;
use super::describe::{Describe, Object};
use super::entities::created;
use super::error::{ApiError, Result, bad};
use super::pages::{self, In, Pages};
use super::{list, vhosts};
use crate::broker::{Broker, node_name};
use crate::definitions::Fields;
use crate::model::{
    self, Call, ConsumerStatus, Count, Listing, Lookup, Name, PAUSED, QueueDefinition, QueueKind,
    QueueStatus, Reading, Reply, TableBuf, Topology,
};

/// The messages in one queue or in many, and how fast publishes, deliveries and acks change their number.
#[derive(Clone, Copy, Default)]
pub struct Depth {
    all: Reading,
    ready: Reading,
    unacked: Reading,
}

impl Depth {
    pub fn add(&mut self, queue: &QueueStatus) {
        let rate = |count| queue.flow.of(count).rate;
        let lent = rate(Count::Deliver) + rate(Count::Get) - rate(Count::Redeliver);
        let given = rate(Count::DeliverNoAck) + rate(Count::GetNoAck);
        let (ready, unacked) = match queue.kind {
            // Reading takes nothing out of it.
            QueueKind::Stream => (rate(Count::Publish), 0.0),
            _ => (rate(Count::Publish) - lent - given, lent - rate(Count::Ack)),
        };
        self.ready += Reading { total: queue.ready, rate: ready };
        self.unacked += Reading { total: queue.unacked, rate: unacked };
        self.all += Reading { total: queue.messages(), rate: ready + unacked };
    }
}

impl Describe for Depth {
    fn describe(&self, out: &mut Object<'_>) {
        out.reading("messages", self.all);
        out.reading("messages_ready", self.ready);
        out.reading("messages_unacknowledged", self.unacked);
    }
}

impl Describe for In<QueueStatus> {
    fn describe(&self, out: &mut Object<'_>) {
        let (Self(vhost, status), definition) = (self, &self.1.definition);
        out.put("name", &definition.name);
        out.put("vhost", vhost);
        out.put("node", node_name());
        out.put("type", status.kind.as_str());
        out.put("state", "running");
        out.put("durable", definition.durable);
        out.put("auto_delete", definition.auto_delete);
        out.put("exclusive", status.exclusive);
        out.put_with("arguments", || definition.arguments.as_table().to_json());

        let applied = status.applied.as_deref();
        out.put("policy", applied.and_then(|applied| applied.policy.as_ref()));
        out.put("operator_policy", applied.and_then(|applied| applied.operator_policy.as_ref()));
        out.put_with("effective_policy_definition", || {
            applied.map_or(json!({}), |applied| applied.definition.as_table().to_json())
        });
        if status.kind == QueueKind::Quorum || status.delivery_limit.is_some() {
            out.put_with("delivery_limit", || status.delivery_limit.map_or("unlimited".into(), Value::from));
        }
        if status.kind != QueueKind::Classic {
            out.put("leader", node_name());
            out.put("members", [node_name()]);
            out.put("online", [node_name()]);
        }

        let mut depth = Depth::default();
        depth.add(status);
        depth.describe(out);
        out.put("paused", status.paused);
        out.put("messages_scheduled", status.scheduled);
        out.put("messages_retrying", status.retrying);
        out.put("deduplication_ids", status.ids);
        out.put("messages_dlx", status.dead_letters);
        out.put("message_bytes", status.ready_bytes + status.unacked_bytes);
        out.put("message_bytes_ready", status.ready_bytes);
        out.put("message_bytes_unacknowledged", status.unacked_bytes);
        if let Some(age) = status.age {
            out.put("oldest_message_age_seconds", age.as_millis() as f64 / 1000.0);
        }
        out.put("consumers", status.consumers);
        out.message_stats(&status.flow, Count::Publish as usize + 1);
    }
}

pub fn within(broker: &Broker, vhosts: Vec<Name>) -> Pages<In<QueueStatus>> {
    pages::within(broker, vhosts, Lookup::Queues { after: None }, Listing::queues)
}

pub async fn list(mut client: Client) -> Result<Response> {
    let vhosts = vhosts::in_scope(&mut client).await?;
    list::respond(&client, within(&client.broker, vhosts)).await
}

/// The queue that the path names.
pub async fn find(client: &mut Client) -> Result<(QueueStatus, Vec<ConsumerStatus>)> {
    match client.look_up(Lookup::Queue(client.queue("queue"))).await? {
        Listing::Queue(status, consumers) => Ok((*status, consumers)),
        _ => Err(ApiError::NoSuchObject),
    }
}

pub async fn show(mut client: Client) -> Result<Response> {
    let (status, consumers) = find(&mut client).await?;
    list::one(&client, (In(client.vhost(), status), Consumers::new(&client.vhost(), consumers))).await
}

pub async fn declare(mut client: Client, Body(mut body): Body) -> Result<StatusCode> {
    client.enter().await?;
    let definition = QueueDefinition {
        name: client.queue("queue"),
        durable: body.flag("durable")?.unwrap_or(false),
        auto_delete: body.flag("auto_delete")?.unwrap_or(false),
        arguments: arguments(&mut body)?,
    };
    if definition.name.is_empty() {
        return Err(bad("a queue needs a name"));
    }
    let reply =
        client.call(Topology::DeclareQueue { definition, exclusive: false, server_named: false }).await?;
    Ok(created(matches!(reply, Reply::Queue { created: true, .. })))
}

pub async fn change(client: Client, Body(mut body): Body) -> Result<StatusCode> {
    let arguments = body.need("arguments", Fields::settings)?;
    body.finish()?;
    set(client, arguments).await
}

pub async fn pause(client: Client) -> Result<StatusCode> {
    set(client, TableBuf::from_iter([(PAUSED, model::Value::Bool(true))])).await
}

pub async fn resume(client: Client) -> Result<StatusCode> {
    set(client, TableBuf::from_iter([(PAUSED, model::Value::Void)])).await
}

async fn set(mut client: Client, arguments: TableBuf) -> Result<StatusCode> {
    client.enter().await?;
    client.call(Topology::ChangeQueue { name: client.queue("queue"), arguments }).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    let name = find(&mut client).await?.0.definition.name;
    let (if_unused, if_empty) = (client.flag("if-unused"), client.flag("if-empty"));
    client.enter().await?;
    client.call(Topology::DeleteQueue { name, if_unused, if_empty }).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn purge(mut client: Client) -> Result<StatusCode> {
    client.enter().await?;
    client.call(Call::Purge(client.queue("queue"))).await?;
    Ok(StatusCode::NO_CONTENT)
}
