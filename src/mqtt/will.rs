//! Wills. Each is a row of its virtual host from CONNECT on, so one that a crash or a failover has kept from being
//! published is published after that.

use std::time::Duration;

use bytes::Bytes;
use rmqtt_codec::types::Publish;
use rmqtt_codec::v5::{LastWill, PublishProperties};
use serde::{Deserialize, Serialize};

use super::codec::bare_publish;
use super::content::{Content, Sizes, to_message};
use super::fault::Fault;
use super::session::{decode, encode};
use super::{PLAIN, ROUTINE, retained};
use crate::broker::{Broker, CallError};
use crate::model::{
    Admin, Call, Command, Control, Edit, Entry, Lookup, Message, Name, Put, Query, Request, Scan, Scanned,
};

/// A key is this, the client's id and a zero.
const WILL: &str = "w";

#[derive(Serialize, Deserialize)]
pub struct Will {
    pub client_id: Name,
    pub user: Name,
    /// No longer than the session lasts.
    pub delay_seconds: u32,
    message: Bytes,
}

fn key(client_id: &str) -> Bytes {
    format!("{WILL}{client_id}\0").into()
}

pub fn to_will_message(will: LastWill, sizes: Sizes) -> Result<Message, Fault> {
    let properties = PublishProperties {
        correlation_data: will.correlation_data,
        message_expiry_interval: will.message_expiry_interval,
        content_type: will.content_type,
        user_properties: will.user_properties,
        is_utf8_payload: will.is_utf8_payload == Some(true),
        response_topic: will.response_topic,
        ..PublishProperties::default()
    };
    let publish = bare_publish(will.topic, will.qos, will.retain);
    to_message(&Publish { payload: will.message, properties: Some(properties), ..publish }, None, sizes)
}

impl Will {
    pub fn new(client_id: Name, user: Name, delay_seconds: u32, message: Message) -> Self {
        Self { client_id, user, delay_seconds, message: Bytes::from_owner(message) }
    }

    /// Asks for the will of one client, or of all.
    pub fn query(vhost: &Name, client_id: Option<&str>) -> Query {
        Query::In(
            vhost.clone(),
            Lookup::Rows(Scan { queue: None, prefix: client_id.map_or(WILL.into(), key), after: None }),
        )
    }

    pub fn from_row(row: &Scanned) -> Option<Self> {
        decode(&row.value)
    }

    /// For a session that lasts so many seconds.
    pub fn within(self, expiry: u32) -> Self {
        Self { delay_seconds: self.delay_seconds.min(expiry), ..self }
    }

    pub fn delay(&self) -> Duration {
        Duration::from_secs(self.delay_seconds.into())
    }

    pub fn storing(&self) -> Edit {
        Edit { put: Some(Put::new(encode(self))), ..self.removal() }
    }

    fn removal(&self) -> Edit {
        Edit { queue: None, key: key(&self.client_id), put: None }
    }

    /// Publishes it with its user's permissions of now, and removes it in the same step.
    pub async fn publish(&self, broker: &Broker, vhost: &Name) {
        if let Err(CallError::Refused(refusal)) = self.try_publish(broker, vhost).await {
            tracing::warn!(
                "dropping the will of the MQTT client {:?}: {:?}",
                self.client_id,
                refusal.text(vhost)
            );
            self.remove(broker, vhost).await;
        }
    }

    /// It fails only if the virtual host has gone, with its rows, or the broker has stopped.
    pub async fn remove(&self, broker: &Broker, vhost: &Name) {
        let _ = broker.connect().call(Admin::Edit(vhost.clone(), self.removal()).into()).await;
    }

    async fn try_publish(&self, broker: &Broker, vhost: &Name) -> Result<(), CallError> {
        let mut link = broker.connect();
        let (user, client_id) = (self.user.clone(), Some(self.client_id.clone()));
        link.call(Call::Enter(Entry { vhost: vhost.clone(), user, client_id, peer: None })).await?;
        let mut commands = Vec::new();
        if let Ok(message) = Message::from_bytes(&self.message) {
            let content = Content::of(&message);
            let retain = content
                .topic()
                .filter(|_| content.is_retained())
                .map(|topic| retained::edit(&topic, &message));
            commands.extend(
                [Command::Publish { message, mandatory: false }].into_iter().chain(retain.map(Command::from)),
            );
        }
        commands.push(self.removal().into());
        let step =
            Request::together(commands.into_iter().map(|command| Request::new(PLAIN, ROUTINE, command)));
        link.send(
            vec![Request::new(PLAIN, ROUTINE, Control::OpenChannel), step],
            link.permits.acquire().await,
            None,
        );
        link.call(Control::Flush.into()).await.map(drop)
    }
}
