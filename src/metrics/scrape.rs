//! One scrape: a walk through the engine's listings, a page at a time.

use std::collections::BTreeMap;
use std::iter;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

use super::catalog::{self, Table};
use super::cluster;
use super::sheet::Chunks;
use super::text::{self, labels};
use super::view::View;
use crate::broker::{Broker, CallError, node_name, open_files};
use crate::definitions::CLUSTER_ID;
use crate::model::{
    Alarm, Count, Entity, EntityKey, Listing, Lookup, Name, PRODUCT, Query, RABBITMQ_VERSION, Totals,
};

/// RabbitMQ's dashboards expect the label. The one series counts every protocol.
const PROTOCOL: (&str, &str) = ("protocol", "amqp091");

/// The broker as a whole. Sizes are in bytes.
#[derive(Default)]
pub struct Node {
    pub connections: usize,
    pub channels: usize,
    pub consumers: usize,
    pub publishers: usize,
    pub queues: usize,
    pub alarm: Option<Alarm>,
    pub used_memory: u64,
    pub memory_limit: u64,
    pub free_disk: u64,
    pub disk_limit: usize,
    pub open_files: usize,
    pub file_limit: u64,
    pub uptime: Duration,
}

struct Scrape<'a> {
    broker: &'a Broker,
    view: &'a View,
    totals: Totals,
    vhosts: Vec<Name>,
    node: Node,
    text: Vec<Chunks>,
}

pub async fn take(broker: &Broker, view: &View) -> Result<Chunks, CallError> {
    let (totals, vhosts, node, text) = Default::default();
    let mut scrape = Scrape { broker, view, totals, vhosts, node, text };
    for query in [Query::Totals, Query::Vhosts { after: None }] {
        let take = |page| match page {
            Listing::Totals(totals) => scrape.totals = *totals,
            page => {
                let names = page.vhosts().into_iter().map(|status| status.vhost.name);
                scrape.vhosts.extend(names.filter(|name| view.shows(name)));
            }
        };
        broker.each_page(query, take).await?;
    }
    scrape.queues().await?;
    scrape.streams().await?;
    scrape.exchanges().await?;
    scrape.connections().await?;
    scrape.process().await;
    scrape.identity().await?;
    scrape.messages();
    scrape.text.extend(broker.cluster().map(|own| cluster::text(&own.status(), view)));
    Ok(Box::new(scrape.text.into_iter().flatten()))
}

impl Scrape<'_> {
    fn add<T>(&mut self, table: Table<T>, rows: &[(&[(&str, &str)], &T)]) {
        let mut sheet = self.view.sheet(table);
        rows.iter().for_each(|(pairs, object)| sheet.add(&labels(pairs), object));
        self.text.push(sheet.into_text());
    }

    async fn queues(&mut self) -> Result<(), CallError> {
        let Self { view, totals, .. } = self;
        let mut gauges = view.gauges(catalog::QUEUE);
        let mut intake = view.counters(catalog::QUEUE_INTAKE, &totals.routed);
        let mut flow = view.counters(catalog::QUEUE_FLOW, &totals.flow);
        let mut info = view.per_object(catalog::QUEUE_INFO);
        if !(gauges.takes_rows() || intake.takes_rows() || flow.takes_rows()) {
            return Ok(());
        }
        for vhost in &self.vhosts {
            let take = |page: Listing| {
                for queue in page.queues() {
                    self.node.queues += 1;
                    let names = [("vhost", &**vhost), ("queue", &queue.definition.name)];
                    let row = labels(&names);
                    gauges.add(&row, &queue);
                    intake.add(&row, &queue.flow.of(Count::Publish).total);
                    flow.add(&row, &queue.flow);
                    if info.takes_rows() {
                        let kind = queue.kind.module();
                        let pairs = [names[0], names[1], ("queue_type", kind), ("membership", "leader")];
                        info.add(&labels(&pairs), &());
                    }
                }
            };
            self.broker.each_page(Query::In(vhost.clone(), Lookup::Queues { after: None }), take).await?;
        }
        self.text.extend([gauges.into_text(), intake.into_text(), flow.into_text(), info.into_text()]);
        Ok(())
    }

    async fn streams(&mut self) -> Result<(), CallError> {
        let view = self.view;
        let (mut sizes, mut ends) =
            (view.gauges(catalog::PARTITION), view.per_object(catalog::PARTITION_OFFSETS));
        let (mut lags, mut offsets) = (view.gauges(catalog::CURSOR), view.per_object(catalog::CURSOR_OFFSET));
        let mut groups = view.gauges(catalog::GROUP);
        for vhost in if sizes.takes_rows() || groups.takes_rows() { &self.vhosts[..] } else { &[] } {
            let take = |page: Listing| {
                for stream in page.streams() {
                    let (vhost, name) = (("vhost", &**vhost), ("stream", &*stream.name));
                    for (number, partition) in stream.partitions.iter().enumerate() {
                        let row = labels(&[vhost, name, ("partition", &number.to_string())]);
                        sizes.add(&row, partition);
                        ends.add(&row, partition);
                    }
                    for group in &stream.groups {
                        let within = ("group", &*group.name);
                        groups.add(&labels(&[vhost, name, within]), group);
                        for (number, cursor) in group.partitions.iter().enumerate() {
                            let row = labels(&[vhost, name, within, ("partition", &number.to_string())]);
                            lags.add(&row, cursor);
                            offsets.add(&row, cursor);
                        }
                    }
                }
            };
            self.broker.each_page(Query::In(vhost.clone(), Lookup::Streams { after: None }), take).await?;
        }
        self.text.extend([
            sizes.into_text(),
            ends.into_text(),
            groups.into_text(),
            lags.into_text(),
            offsets.into_text(),
        ]);
        Ok(())
    }

    async fn exchanges(&mut self) -> Result<(), CallError> {
        let total = self.totals.flow.of(Count::Publish).total;
        let mut intake = self.view.counters(catalog::EXCHANGE_INTAKE, &total);
        for vhost in if intake.takes_rows() { &self.vhosts[..] } else { &[] } {
            let take = |page: Listing| {
                for exchange in page.exchanges() {
                    let row = labels(&[("vhost", vhost), ("exchange", &exchange.definition.name)]);
                    intake.add(&row, &exchange.published.total);
                }
            };
            self.broker.each_page(Query::In(vhost.clone(), Lookup::Exchanges { after: None }), take).await?;
        }
        self.text.push(intake.into_text());
        Ok(())
    }

    async fn connections(&mut self) -> Result<(), CallError> {
        let Self { view, totals, node, .. } = self;
        let (mut connections, mut channels) =
            (view.gauges(catalog::CONNECTION), view.gauges(catalog::CHANNEL));
        let mut flow = view.counters(catalog::CHANNEL_FLOW, &totals.flow);
        if !(connections.takes_rows() || channels.takes_rows() || flow.takes_rows()) {
            return Ok(());
        }
        let mut protocols = BTreeMap::<_, usize>::new();
        let take = |page: Listing| {
            for connection in
                page.connections().into_iter().filter(|connection| view.shows(&connection.vhost))
            {
                let (vhost, name) = (("vhost", &*connection.vhost), connection.peer.name());
                node.connections += 1;
                *protocols.entry(connection.peer.protocol).or_default() += 1;
                connections.add(&labels(&[vhost, ("connection", &name)]), &connection);
                for channel in &connection.channels {
                    node.channels += 1;
                    node.consumers += channel.consumers.len();
                    node.publishers += usize::from(channel.flow.of(Count::Publish).total > 0);
                    let row = labels(&[vhost, ("channel", &format!("{name} ({})", channel.number))]);
                    channels.add(&row, channel);
                    flow.add(&row, &channel.flow);
                }
            }
        };
        self.broker.each_page(Query::Connections { after: None }, take).await?;
        let mut counts = self.view.sheet(catalog::PROTOCOL);
        protocols.iter().for_each(|(protocol, count)| counts.add(&labels(&[("protocol", protocol)]), count));
        self.text.extend([
            connections.into_text(),
            counts.into_text(),
            channels.into_text(),
            flow.into_text(),
        ]);
        Ok(())
    }

    async fn process(&mut self) {
        let (vitals, quotas) = (self.broker.vitals(), &self.broker.limits().quotas);
        let node = Node {
            alarm: self.broker.alarm(),
            used_memory: vitals.used_memory.load(Relaxed),
            memory_limit: quotas.memory_watermark(),
            free_disk: vitals.free_disk.load(Relaxed),
            disk_limit: quotas.min_free_disk,
            open_files: open_files().await,
            file_limit: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
            uptime: vitals.started.elapsed(),
            ..self.node
        };
        self.add(catalog::NODE, &[(&[], &node)]);
        self.add(catalog::GLOBAL, &[(&[PROTOCOL], &node)]);
        if self.view.is_whole() {
            let sync = text::histogram("hutchmq_sync_duration_seconds", catalog::SYNC_HELP, &vitals.sync);
            let confirm =
                text::histogram("hutchmq_confirm_duration_seconds", catalog::CONFIRM_HELP, &vitals.confirm);
            self.text.push(Box::new(iter::once(sync + &confirm)));
        }
    }

    /// RabbitMQ's dashboards join every other metric with these.
    async fn identity(&mut self) -> Result<(), CallError> {
        let id = match self.broker.entity(EntityKey::Parameter(CLUSTER_ID.into())).await? {
            Some(Entity::Parameter(id)) => serde_json::from_str(&id.json).unwrap_or_default(),
            _ => String::new(),
        };
        let endpoint = match self.view {
            View::Aggregated => "aggregated",
            View::PerObject => "per-object",
            View::Detailed { .. } => "detailed",
        };
        let identity = [
            ("rabbitmq_node", node_name()),
            ("rabbitmq_cluster", &self.broker.cluster_name().await),
            ("rabbitmq_cluster_permanent_id", &id),
            ("rabbitmq_endpoint", endpoint),
        ];
        let build = [
            ("product_name", PRODUCT),
            ("product_version", env!("CARGO_PKG_VERSION")),
            ("rabbitmq_version", RABBITMQ_VERSION),
        ];
        self.add(catalog::IDENTITY, &[(&identity, &())]);
        self.add(catalog::BUILD, &[(&build, &())]);
        Ok(())
    }

    fn messages(&mut self) {
        let totals = self.totals.clone();
        self.add(catalog::CHURN, &[(&[], &totals)]);
        self.add(catalog::GLOBAL_FLOW, &[(&[PROTOCOL], &totals)]);
        let dropped = [("dead_letter_strategy", "disabled")];
        self.add(catalog::DEATHS, &[(&[], &totals.dead_lettered), (&dropped, &totals.dropped)]);
    }
}
