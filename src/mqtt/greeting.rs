//! From CONNECT to a connection that has its session.

use std::sync::Arc;
use std::time::Duration;

use rmqtt_codec::types::{MQTT_LEVEL_5, MQTT_LEVEL_31};
use rmqtt_codec::v5::{Connect, ConnectAck, ConnectAckReason};

use super::codec::{Codec, MAX_LENGTH};
use super::connection::Terms;
use super::content::Sizes;
use super::fault::Fault;
use super::inbound::{MAX_ALIASES, MAX_UNRELEASED};
use super::roll::{Hold, Roll};
use super::session::{MAX_CLIENT_ID, Resumed, Session, queue_of};
use super::topic::SHARE;
use super::will::{Will, to_will_message};
use crate::auth::generated_name;
use crate::broker::{CallError, Limits, Link};
use crate::conversation::{Socket, Visitor};
use crate::model::{
    Action, Browse, Call, DEFAULT_VHOST, Entry, Lookup, Name, Query, RefusalKind, Resource, TableBuf, Value,
};

/// A client that has been let in.
pub struct Admission {
    pub link: Link,
    pub hold: Hold,
    pub terms: Terms,
    pub session: Session,
    pub resumed: Option<Resumed>,
    pub will: Option<Will>,
    pub answer: Box<ConnectAck>,
}

fn check(connect: &Connect, surplus_to: Option<usize>) -> Result<(), Fault> {
    let id = &connect.client_id;
    if let Some(limit) = surplus_to {
        Err(Fault::new(
            ConnectAckReason::QuotaExceeded,
            format_args!("the broker's limit of {limit} connections is reached"),
        ))
    } else if let Some(method) = &connect.auth_method {
        Err(Fault::new(
            ConnectAckReason::BadAuthenticationMethod,
            format_args!("there is no authentication method '{method}'"),
        ))
    } else if id.len() > MAX_CLIENT_ID || id.contains(char::is_control) || id.starts_with(SHARE) {
        let rule = format_args!(
            "a client id has at most {MAX_CLIENT_ID} bytes, no control characters and no {SHARE} at its start"
        );
        Err(Fault::new(ConnectAckReason::ClientIdentifierNotValid, rule))
    } else {
        Ok(())
    }
}

/// As in RabbitMQ, the virtual host is what comes before the last colon.
fn split_login(login: Option<&str>) -> (Name, Option<&str>) {
    match login.and_then(|login| login.rsplit_once(':')) {
        Some((vhost, user)) => (vhost.into(), Some(user)),
        None => (DEFAULT_VHOST.into(), login),
    }
}

/// The Keep Alive that the broker puts in place of the client's.
fn shortened(connect: &Connect, codec: &Codec, limits: &Limits) -> Option<u16> {
    let most = limits.mqtt_keep_alive.as_secs() as u16;
    (codec.is_latest() && most > 0 && !(1..=most).contains(&connect.keep_alive)).then_some(most)
}

fn peek_at_nothing(queue: Name) -> Call {
    Call::Browse(Browse {
        source: Resource::Queue(queue),
        filter: Arc::default(),
        action: Action::Peek,
        from: None,
        limit: 0,
    })
}

pub async fn admit(
    (socket, visitor, codec): (&Socket<'_>, &mut Visitor, &mut Codec),
    connect: Connect,
    roll: &Roll,
    is_surplus: bool,
) -> Result<Admission, Fault> {
    let (broker, limits) = (&roll.broker, roll.broker.limits());
    check(&connect, is_surplus.then_some(limits.connections))?;
    let (vhost, name) = split_login(connect.username.as_deref());
    let user = visitor.log_in(socket, name, connect.password.as_deref().unwrap_or_default()).await?.name;
    let sizes = Sizes { body: limits.message, properties: limits.frame };
    let will = connect
        .last_will
        .clone()
        .map(|will| Ok::<_, Fault>((will.will_delay_interval_sec, to_will_message(will, sizes)?)));
    let will = will.transpose()?;

    let assigned = connect.client_id.is_empty().then(|| generated_name("hutchmq-"));
    let client_id = assigned.clone().unwrap_or_else(|| Name::from(&*connect.client_id));
    let server_keepalive_sec = shortened(&connect, codec, limits);
    let keep_alive = Duration::from_secs(server_keepalive_sec.unwrap_or(connect.keep_alive).into());
    let protocol = match codec.level {
        MQTT_LEVEL_5 => "Web MQTT 5-0",
        MQTT_LEVEL_31 => "Web MQTT 3-1-0",
        _ => "Web MQTT 3-1-1",
    };
    let peer = Arc::new(visitor.peer(
        protocol,
        keep_alive,
        TableBuf::from_iter([("client_id", Value::text(&client_id))]),
    ));
    let mut link = broker.connect();
    let entry = Entry {
        vhost: vhost.clone(),
        user: user.clone(),
        client_id: Some(client_id.clone()),
        peer: Some(peer.clone()),
    };
    link.call(Call::Enter(entry)).await?;

    // To take over from another user is to read that one's queue.
    let (key, peek) = ((vhost.clone(), client_id.clone()), peek_at_nothing(queue_of(&client_id)));
    let hold = match roll.claim(key.clone(), user.clone(), |holder| *holder == user) {
        Some(claim) => claim.await,
        None => match link.call(peek).await {
            Err(CallError::Refused(refusal)) if refusal.kind() == RefusalKind::AccessRefused => {
                Err(&*refusal)?
            }
            _ => roll.claim(key, user.clone(), |_| true).expect("it may oust anybody").await,
        },
    };
    if let Some(last) = hold.stored_will().await? {
        let session = Query::In(vhost.clone(), Lookup::Queue(queue_of(&client_id)));
        let is_due = connect.clean_start || last.delay_seconds == 0 || link.list(session).await.is_err();
        // During an alarm it would keep a client waiting that may have come to drain a queue.
        if is_due && broker.alarm().is_none() {
            last.publish(broker, &vhost).await;
        } else {
            hold.revoke(&last).await;
        }
    }
    let asked = connect.session_expiry_interval_secs;
    let (session, resumed) =
        Session::open((broker, &mut link, &vhost), client_id.clone(), connect.clean_start, asked).await?;
    let will = will.map(|(delay, message)| {
        Will::new(client_id, user, delay.unwrap_or(0), message).within(session.expiry)
    });

    codec.max_in = MAX_LENGTH.min(sizes.body + sizes.properties);
    let answer = Box::new(ConnectAck {
        session_present: resumed.is_some() && codec.level != MQTT_LEVEL_31,
        session_expiry_interval_secs: Some(session.expiry).filter(|granted| *granted != asked),
        receive_max: MAX_UNRELEASED,
        max_packet_size: Some(codec.max_in as u32),
        assigned_client_id: assigned.map(|id| (*id).into()),
        topic_alias_max: MAX_ALIASES,
        server_keepalive_sec,
        ..ConnectAck::default()
    });
    let terms = Terms {
        peer,
        vhost,
        sizes,
        max_subscriptions: limits.quotas.consumers,
        receive_max: connect.receive_max.map_or(u16::MAX, Into::into),
        max_aliases: connect.topic_alias_max,
        may_set_expiry: asked > 0,
    };
    Ok(Admission { link, hold, terms, session, resumed, will, answer })
}
