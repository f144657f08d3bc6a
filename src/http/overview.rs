//! `/api/overview`: the sums of all that the caller sees.

use axum::Extension;
use axum::response::Response;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::access::Role;
use super::client::Client;
use super::describe::{Describe, Object};
use super::error::Result;
use super::node::{self, Protocols};
use super::queues::{self, Depth};
use super::{cluster, connections, list, vhosts};
use crate::broker::node_name;
use crate::model::{Count, ExchangeKind, Flow, Listing, PRODUCT, Query, RABBITMQ_VERSION, Totals};

#[derive(Default)]
struct Overview {
    cluster_name: String,
    alarm: Option<&'static str>,
    /// Only monitors see where it listens.
    listeners: Protocols,
    /// Nor do others see its nodes.
    cluster: Option<Value>,
    totals: Totals,
    depth: Depth,
    connections: usize,
    channels: usize,
    consumers: usize,
    exchanges: usize,
    queues: usize,
}

impl Describe for Overview {
    fn describe(&self, out: &mut Object<'_>) {
        out.put("product_name", PRODUCT);
        out.put("product_version", env!("CARGO_PKG_VERSION"));
        out.put("rabbitmq_version", RABBITMQ_VERSION);
        out.put("management_version", RABBITMQ_VERSION);
        // rabbitmqadmin fails without these two.
        out.put("erlang_version", "");
        out.put("erlang_full_version", "");
        out.put("cluster_name", &self.cluster_name);
        out.put("node", node_name());
        self.cluster.iter().for_each(|cluster| out.put("cluster", cluster));
        out.put("alarms", self.alarm.as_slice());
        out.put("disable_stats", false);
        out.put("rates_mode", "basic");
        out.put("statistics_db_event_queue", 0);
        out.put("default_queue_type", "classic");
        out.put("is_op_policy_updating_enabled", true);
        let kind = |kind: ExchangeKind| json!({ "name": kind.as_str(), "description": "", "enabled": true });
        out.put("exchange_types", ExchangeKind::ALL.map(kind));
        out.put_with("listeners", || {
            Value::from_iter(self.listeners.iter().map(|(protocol, address)| {
                let (ip, port, tls) = (address.ip(), address.port(), protocol.ends_with("/ssl") || *protocol == "https");
                json!({ "node": node_name(), "protocol": protocol, "ip_address": ip, "port": port, "tls": tls })
            }))
        });

        out.message_stats(&self.totals.flow, Count::ALL);
        out.nest("queue_totals", |out| self.depth.describe(out));
        out.nest("object_totals", |out| {
            out.put("connections", self.connections);
            out.put("channels", self.channels);
            out.put("consumers", self.consumers);
            out.put("exchanges", self.exchanges);
            out.put("queues", self.queues);
        });
        out.nest("churn_rates", |out| {
            let Totals { connections, channels, queues, .. } = &self.totals;
            out.put("connection_created", connections.created);
            out.put("connection_closed", connections.closed);
            out.put("channel_created", channels.created);
            out.put("channel_closed", channels.closed);
            out.put("queue_declared", queues.created);
            out.put("queue_created", queues.created);
            out.put("queue_deleted", queues.closed);
        });
    }
}

pub async fn show(mut client: Client, Extension(listeners): Extension<Protocols>) -> Result<Response> {
    let (cluster_name, alarm) = (client.broker.cluster_name().await, node::alarm(&client.broker));
    let mut sum = Overview { cluster_name, alarm, ..Overview::default() };
    if let Listing::Totals(totals) = client.list(Query::Totals).await? {
        sum.totals = *totals;
    }

    let (mut with_queues, mut own_flow) = (Vec::new(), Flow::default());
    let mut pages = vhosts::statuses(&client.broker, vhosts::visible(&client, Role::Observer).await?);
    while let Some(page) = pages.try_next().await? {
        for vhost in page {
            own_flow += &vhost.flow;
            sum.exchanges += vhost.exchanges;
            with_queues.extend(vhosts::if_it_has_queues(&vhost));
        }
    }
    if Role::Monitoring.is_held_by(&client.user) {
        sum.listeners = listeners;
        sum.cluster = client.broker.cluster().map(|own| cluster::to_json(&own.status()));
    } else {
        sum.totals.flow = own_flow;
    }

    let mut pages = queues::within(&client.broker, with_queues);
    while let Some(page) = pages.try_next().await? {
        sum.queues += page.len();
        for queue in page {
            sum.depth.add(&queue.1);
            sum.consumers += queue.1.consumers;
        }
    }
    let mut pages = connections::visible(&mut client).await?;
    while let Some(page) = pages.try_next().await? {
        sum.connections += page.len();
        sum.channels += page.iter().map(|connection| connection.channels.len()).sum::<usize>();
    }
    list::one(&client, sum).await
}
