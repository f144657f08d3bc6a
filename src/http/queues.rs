//! `/api/queues`

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::body::Body;
use super::client::Client;
use super::error::{ApiError, Result};
use crate::model::{
    Call, ConsumerStatus, DEFAULT_VHOST, Listing, Lookup, QUEUE_TYPE, QueueDefinition, QueueStatus, Reply,
    Topology,
};

fn to_json(status: &QueueStatus) -> Value {
    let queue = &status.definition;
    let arguments = queue.arguments.as_table().to_json();
    json!({
        "name": queue.name,
        "vhost": DEFAULT_VHOST,
        "type": arguments[QUEUE_TYPE],
        "state": "running",
        "durable": queue.durable,
        "auto_delete": queue.auto_delete,
        "exclusive": status.exclusive,
        "arguments": arguments,
        "consumers": status.consumers,
        "messages": status.ready + status.unacked + status.dead_letters,
        "messages_dlx": status.dead_letters,
        "messages_ready": status.ready,
        "messages_unacknowledged": status.unacked,
        "message_bytes": status.ready_bytes + status.unacked_bytes,
        "message_bytes_ready": status.ready_bytes,
        "message_bytes_unacknowledged": status.unacked_bytes,
    })
}

fn consumer_to_json(queue: &QueueStatus, consumer: &ConsumerStatus) -> Value {
    let channel = consumer.peer.as_ref().map_or(json!({}), |peer| {
        json!({
            "number": consumer.channel,
            "peer_host": peer.address.ip(),
            "peer_port": peer.address.port(),
            "user": consumer.user,
        })
    });
    json!({
        "consumer_tag": consumer.tag,
        "active": consumer.activity != crate::model::Activity::Waiting,
        "ack_required": !consumer.no_ack,
        "exclusive": consumer.exclusive,
        "prefetch_count": consumer.prefetch,
        "queue": {"name": queue.definition.name, "vhost": DEFAULT_VHOST},
        "channel_details": channel,
    })
}

pub async fn all(client: &mut Client) -> Result<Vec<QueueStatus>> {
    let query = |last: Option<&QueueStatus>| Lookup::Queues {
        after: last.map(|queue| queue.definition.name.clone()),
    };
    client.list_all(query, Listing::queues).await
}

pub async fn list(mut client: Client) -> Result<Json<Value>> {
    Ok(Json(all(&mut client).await?.iter().map(to_json).collect()))
}

pub async fn show(mut client: Client) -> Result<Json<Value>> {
    let Listing::Queue(status, consumers) = client.list(Lookup::Queue(client.queue("queue")?)).await? else {
        return Err(ApiError::NoSuchObject);
    };
    let mut queue = to_json(&status);
    queue["consumer_details"] =
        consumers.iter().map(|consumer| consumer_to_json(&status, consumer)).collect();
    Ok(Json(queue))
}

pub async fn declare(mut client: Client, body: Body) -> Result<StatusCode> {
    let definition = QueueDefinition {
        name: client.queue("queue")?,
        durable: body.flag("durable")?,
        auto_delete: body.flag("auto_delete")?,
        arguments: body.arguments()?,
    };
    if definition.name.is_empty() {
        return Err(ApiError::BadRequest("a queue needs a name".into()));
    }
    let reply =
        client.call(Topology::DeclareQueue { definition, exclusive: false, server_named: false }).await?;
    Ok(if matches!(reply, Reply::Queue { created: true, .. }) {
        StatusCode::CREATED
    } else {
        StatusCode::NO_CONTENT
    })
}

pub async fn delete(mut client: Client) -> Result<StatusCode> {
    let (name, if_unused, if_empty) =
        (client.queue("queue")?, client.flag("if-unused"), client.flag("if-empty"));
    client.list(Lookup::Queue(name.clone())).await?;
    client.call(Topology::DeleteQueue { name, if_unused, if_empty }).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn purge(mut client: Client) -> Result<StatusCode> {
    client.call(Call::Purge(client.queue("queue")?)).await.map_err(ApiError::about_path)?;
    Ok(StatusCode::NO_CONTENT)
}
