//! A client's session as the broker stores it: a queue, its bindings and its rows. `docs/storage.md` has the formats.

use std::collections::BTreeMap;
use std::mem;
use std::num::NonZeroU32;

use bytes::Bytes;
use foldhash::HashSet;
use rmqtt_codec::types::QoS;
use rmqtt_codec::v5::SubscriptionOptions;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec::PacketId;
use super::flights::Sent;
use super::topic::{self, EXCHANGE};
use crate::broker::{Broker, CallError, Link};
use crate::model::{
    Binding, BindingFilter, Cursor, Edit, Listing, Lookup, MAX_SHORT, MAX_TTL_MILLISECONDS, Name, Put,
    QUEUE_TYPE, Query, QueueDefinition, RefusalKind, Resource, Scan, Scanned, TableBuf, Topology, Value,
    put_encoded, take_encoded,
};

/// RabbitMQ's names, so that its permissions, policies and sessions carry over.
pub const PREFIX: &str = "mqtt-subscription-";
const SUFFIX: &str = "qos1";
pub const OPTIONS: &str = "x-mqtt-subscription-opts";
/// Only where the binding's key does not tell.
const FILTER: &str = "x-mqtt-filter";

pub const MAX_CLIENT_ID: usize = MAX_SHORT - PREFIX.len() - SUFFIX.len();

const EXPIRES: &str = "x-expires";
/// It ends a shared queue whose members a crash has taken.
const SHARED_EXPIRES_MILLISECONDS: i64 = 1000;

/// What the keys of a session's rows start with.
const RECEIVED: u8 = b'r';
const SENT: u8 = b's';
const MEMBERSHIP: u8 = b'm';

pub struct Session {
    pub client_id: Name,
    pub queue: Name,
    /// It has a durable queue. Any other is made by the first subscription.
    pub is_durable: bool,
    pub has_queue: bool,
    /// Its queue's `x-expires`, and the seconds that its client has asked for.
    stored_expiry: Option<Value<'static>>,
    pub expiry: u32,
    /// By filter, those of its own and the shared ones.
    pub subscriptions: BTreeMap<Name, Box<Subscription>>,
    pub memberships: BTreeMap<Name, Box<Subscription>>,
    /// One of them has had No Local.
    pub avoids_own: bool,
    /// The publishes of QoS 2 that the client has yet to release.
    pub received: HashSet<PacketId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    pub qos: QoS,
    pub no_local: bool,
    pub retain_as_published: bool,
    pub id: Option<NonZeroU32>,
    /// Those of its binding, from which the rest follows.
    pub arguments: TableBuf,
}

/// What else was found of a session that goes on.
#[derive(Default)]
pub struct Resumed {
    /// With their numbers, in order.
    pub sent: Vec<(u64, Sent)>,
    pub memberships: Vec<(Name, Subscription)>,
    /// Further bindings for a filter, which an import or an operator has made.
    pub stale: Vec<Binding>,
}

pub fn encode(value: &impl Serialize) -> Bytes {
    let mut bytes = Vec::new();
    put_encoded(&mut bytes, value);
    bytes.into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    take_encoded(&mut Cursor(bytes)).ok()
}

/// Its confirm says that all before it is safe.
pub fn edit_nothing() -> Edit {
    Edit { queue: None, key: Bytes::new(), put: None }
}

pub fn queue_of(client_id: &str) -> Name {
    format!("{PREFIX}{client_id}{SUFFIX}").into()
}

/// A queue that is not durable goes with its connection.
pub fn declaration(name: Name, durable: bool, auto_delete: bool, expires: Option<Value<'_>>) -> Topology {
    let arguments = expires
        .map(|value| (EXPIRES, value))
        .into_iter()
        .chain([(QUEUE_TYPE, Value::text("classic"))])
        .collect();
    let definition = QueueDefinition { name, durable, auto_delete, arguments };
    Topology::DeclareQueue { definition, exclusive: !durable, server_named: false }
}

pub fn deletion(name: Name) -> Topology {
    Topology::DeleteQueue { name, if_unused: false, if_empty: false }
}

/// The queue of a shared subscription. A name that would be too long ends in a hash.
pub fn shared_queue(filter: &str) -> Name {
    let mut name = format!("{PREFIX}{filter}");
    if name.len() > MAX_SHORT {
        let hash = format!("-{:032x}", xxhash_rust::xxh3::xxh3_128(filter.as_bytes()));
        name.replace_range(name.floor_char_boundary(MAX_SHORT - hash.len()).., &hash);
    }
    name.into()
}

pub fn declare_shared(queue: Name) -> Topology {
    declaration(queue, true, true, Some(Value::I64(SHARED_EXPIRES_MILLISECONDS)))
}

pub fn binding(queue: &Name, filter: &str, arguments: TableBuf) -> Binding {
    Binding {
        source: EXCHANGE.into(),
        destination: Resource::Queue(queue.clone()),
        key: topic::to_key(filter).into(),
        arguments,
    }
}

impl Subscription {
    pub fn new(filter: &str, options: SubscriptionOptions, id: Option<NonZeroU32>) -> Self {
        // What goes without saying is left out, since every device has a binding or more.
        let mut table = TableBuf::default();
        table.extend((options.qos != QoS::AtLeastOnce).then_some(("qos", Value::U8(options.qos.into()))));
        table.extend(options.no_local.then_some(("no-local", Value::Bool(true))));
        table.extend(options.retain_as_published.then_some(("retain-as-published", Value::Bool(true))));
        table.extend(id.map(|id| ("id", Value::I64(id.get().into()))));
        let mut arguments = TableBuf::default();
        arguments.extend((!table.as_table().is_empty()).then_some((OPTIONS, Value::Table(table.as_table()))));
        arguments.extend(filter.contains(['.', '*']).then_some((FILTER, Value::text(filter))));
        Self::from_arguments(arguments)
    }

    fn from_arguments(mut arguments: TableBuf) -> Self {
        arguments.shrink_to_fit();
        let options = arguments.get(OPTIONS).and_then(Value::as_table).unwrap_or_default();
        let (number, flag) =
            (|key| options.get(key)?.as_integer(), |key| options.get(key) == Some(Value::Bool(true)));
        Self {
            qos: number("qos")
                .and_then(|qos| u8::try_from(qos).ok()?.try_into().ok())
                .unwrap_or(QoS::AtLeastOnce),
            no_local: flag("no-local"),
            retain_as_published: flag("retain-as-published"),
            id: number("id").filter(|id| *id < 1 << 28).and_then(|id| NonZeroU32::new(id.try_into().ok()?)),
            arguments,
        }
    }
}

impl Session {
    /// Finds the client's session, unless it wants a `clean` start, or else makes one. The link has entered `vhost`.
    pub async fn open(
        (broker, link, vhost): (&Broker, &mut Link, &Name),
        client_id: Name,
        clean: bool,
        expiry: u32,
    ) -> Result<(Self, Option<Resumed>), CallError> {
        let queue = queue_of(&client_id);
        let (subscriptions, memberships, received) = Default::default();
        let mut session = Self {
            client_id,
            queue: queue.clone(),
            is_durable: false,
            has_queue: false,
            stored_expiry: None,
            expiry,
            subscriptions,
            memberships,
            avoids_own: false,
            received,
        };
        let is_kind =
            |error: &CallError, kind| matches!(error, CallError::Refused(refusal) if refusal.kind() == kind);
        session.adopt(broker, link, vhost, clean).await?;
        match link.call(Topology::CheckQueue(queue).into()).await {
            Ok(_) if clean => _ = link.call(session.deletion().into()).await?,
            Ok(_) => return session.load(broker, link, vhost).await.map(|resumed| (session, Some(resumed))),
            Err(error) if is_kind(&error, RefusalKind::NotFound) => {}
            Err(error) => return Err(error),
        }
        if expiry > 0 {
            match link.call(declaration(session.queue.clone(), true, false, session.expires()).into()).await {
                Ok(_) => {
                    (session.is_durable, session.has_queue, session.stored_expiry) =
                        (true, true, session.expires())
                }
                // It can still publish, as in RabbitMQ.
                Err(error) if is_kind(&error, RefusalKind::AccessRefused) => session.expiry = 0,
                Err(error) => return Err(error),
            }
        }
        Ok((session, None))
    }

    async fn load(&mut self, broker: &Broker, link: &mut Link, vhost: &Name) -> Result<Resumed, CallError> {
        let (mut resumed, queue) = (Resumed::default(), self.queue.clone());
        let within = |lookup| Query::In(vhost.clone(), lookup);
        for found in broker.connect().list(within(Lookup::Queue(queue.clone()))).await?.queues() {
            self.stored_expiry =
                found.definition.arguments.get(EXPIRES).and_then(Value::as_integer).map(Value::I64);
        }
        (self.is_durable, self.has_queue) = (true, true);
        let bindings =
            Lookup::Bindings { filter: BindingFilter::To(Resource::Queue(queue.clone())), after: None };
        let take = |page: Listing| {
            resumed.stale.extend(page.bindings().into_iter().filter_map(|found| self.load_binding(found)))
        };
        broker.each_page(within(bindings), take).await?;
        // Another user may have made them, or the same with more permissions.
        for (filter, subscription) in mem::take(&mut self.subscriptions) {
            match link.call(Topology::Bind(self.binding(&filter, &subscription)).into()).await {
                Ok(_) => _ = self.subscriptions.insert(filter, subscription),
                Err(CallError::Refused(refusal)) => {
                    tracing::info!(
                        "the MQTT client {:?} gets nothing for {filter:?}: {:?}",
                        self.client_id,
                        refusal.to_string()
                    )
                }
                Err(stopped) => return Err(stopped),
            }
        }
        let rows = Lookup::Rows(Scan { queue: Some(queue), prefix: Bytes::new(), after: None });
        let take = |page: Listing| page.rows().iter().for_each(|row| _ = self.load_row(row, &mut resumed));
        broker.each_page(within(rows), take).await.map(|()| resumed)
    }

    /// Returns the binding that it replaces.
    fn load_binding(&mut self, Binding { source, key, arguments, .. }: Binding) -> Option<Binding> {
        let exact = arguments.get(FILTER).and_then(|filter| str::from_utf8(filter.as_text()?).ok());
        let exact = exact.filter(|exact| topic::to_key(exact) == *key).map(String::from);
        let filter = Name::from(exact.unwrap_or_else(|| topic::filter_from_key(&key)));
        (&*source == EXCHANGE && topic::check_filter(&filter).is_ok()).then_some(())?;
        let old = self.set(filter.clone(), Some(Subscription::from_arguments(arguments)))?;
        Some(self.binding(&filter, &old))
    }

    fn load_row(&mut self, Scanned { key, value, .. }: &Scanned, resumed: &mut Resumed) -> Option<()> {
        match key.split_first()? {
            (&RECEIVED, id) => {
                _ = self.received.insert(PacketId::new(u16::from_be_bytes(id.try_into().ok()?))?)
            }
            (&SENT, number) => {
                resumed.sent.push((u64::from_be_bytes(number.try_into().ok()?), decode(value)?))
            }
            (&MEMBERSHIP, filter) => resumed
                .memberships
                .push((str::from_utf8(filter).ok()?.into(), Subscription::from_arguments(decode(value)?))),
            _ => {}
        }
        Some(())
    }

    pub fn get(&self, filter: &str) -> Option<&Subscription> {
        if topic::shared(filter).is_some() { &self.memberships } else { &self.subscriptions }
            .get(filter)
            .map(|own| &**own)
    }

    /// Returns the subscription that the filter had.
    pub fn set(&mut self, filter: Name, subscription: Option<Subscription>) -> Option<Box<Subscription>> {
        let all =
            if topic::shared(&filter).is_some() { &mut self.memberships } else { &mut self.subscriptions };
        let Some(subscription) = subscription else { return all.remove(&filter) };
        self.avoids_own |= subscription.no_local;
        all.insert(filter, Box::new(subscription))
    }

    /// Its queue's `x-expires`. The queue of a session that ends with its connection lasts that long after a crash.
    fn expires(&self) -> Option<Value<'static>> {
        let milliseconds = Some(u64::from(self.expiry) * 1000).filter(|time| *time <= MAX_TTL_MILLISECONDS);
        milliseconds.map(|time| Value::I64(time.max(1) as i64))
    }

    /// Brings the queue in line with [`expiry`](Self::expiry). It must have a consumer.
    pub fn store_expiry(&mut self) -> Option<Topology> {
        let wanted = self.expires();
        (self.is_durable && mem::replace(&mut self.stored_expiry, wanted) != wanted).then(|| {
            Topology::ChangeQueue {
                name: self.queue.clone(),
                arguments: TableBuf::from_iter([(EXPIRES, wanted.unwrap_or(Value::Void))]),
            }
        })
    }

    pub fn transient_declaration(&self) -> Topology {
        declaration(self.queue.clone(), false, false, None)
    }

    pub fn deletion(&self) -> Topology {
        deletion(self.queue.clone())
    }

    pub fn binding(&self, filter: &str, subscription: &Subscription) -> Binding {
        binding(&self.queue, filter, subscription.arguments.clone())
    }

    fn edit(&self, kind: u8, rest: &[u8], put: Option<Put>) -> Edit {
        Edit { queue: Some(self.queue.clone()), key: [&[kind], rest].concat().into(), put }
    }

    pub fn edit_received(&self, id: PacketId, is_unreleased: bool) -> Edit {
        self.edit(RECEIVED, &id.get().to_be_bytes(), is_unreleased.then(Put::default))
    }

    pub fn edit_sent(&self, number: u64, value: Option<Bytes>) -> Edit {
        self.edit(SENT, &number.to_be_bytes(), value.map(Put::new))
    }

    /// The row keeps the shared queue for as long as the session lasts.
    pub fn edit_membership(&self, filter: &str, subscription: Option<&Subscription>) -> Edit {
        let put = subscription
            .map(|own| Put { uses: Some(shared_queue(filter)), ..Put::new(encode(&own.arguments)) });
        self.edit(MEMBERSHIP, filter.as_bytes(), put)
    }
}
