//! Every metric. One has RabbitMQ's name only where it means the same.

use std::ops::Add;
use std::sync::atomic::Ordering::Relaxed;

use super::scrape::Node;
use crate::cluster::{NodeStatus, Status};
use crate::model::{
    Alarm, ChannelStatus, ConnectionStatus, Count, CursorStatus, Death, Flow, GroupStatus, PartitionStatus,
    QueueStatus, Totals,
};

/// One whose name ends in `_total` is a counter, and any other a gauge.
pub struct Metric<T> {
    /// `/metrics/detailed` has it if it is asked for one of these, or if that is `always`.
    pub families: &'static [&'static str],
    pub name: &'static str,
    pub help: &'static str,
    pub read: fn(&T) -> f64,
    /// Makes one value of those of two objects.
    pub merge: fn(f64, f64) -> f64,
}

/// The metrics of one kind of object, in groups that have the same families.
pub type Table<T> = &'static [&'static [Metric<T>]];

pub const SYNC_HELP: &str = "The time of each sync of the journal";
pub const CONFIRM_HELP: &str = "How long each batch of requests waited for its commit";

macro_rules! metrics {
    ($($table:ident($object:tt: $type:ty) {$(
        [$($family:ident),*] {$($name:ident $(by $merge:ident)? = $value:expr, $help:literal;)*}
    )*})*) => {$(
        pub const $table: Table<$type> = &[$({
            const FAMILIES: &[&str] = &[$(stringify!($family)),*];
            &[$(Metric {
                families: FAMILIES,
                name: stringify!($name),
                help: $help,
                read: |$object| $value as f64,
                merge: metrics!(@merge $($merge)?),
            }),*]
        }),*];
    )*};
    (@merge) => { f64::add };
    (@merge $merge:ident) => { f64::$merge };
}

metrics! {
    NODE(node: Node) {
        [] {
            rabbitmq_connections = node.connections, "Open connections";
            rabbitmq_channels = node.channels, "Open channels";
            rabbitmq_consumers = node.consumers, "Consumers";
            rabbitmq_queues = node.queues, "Queues";
            rabbitmq_alarms_free_disk_space_watermark = u8::from(node.alarm == Some(Alarm::Disk)),
                "1 while publishers wait for disk";
            rabbitmq_alarms_memory_used_watermark = u8::from(node.alarm == Some(Alarm::Memory)),
                "1 while publishers wait for memory";
        }
        [node_coarse_metrics] {
            rabbitmq_process_resident_memory_bytes = node.used_memory, "Memory in use";
            rabbitmq_disk_space_available_bytes = node.free_disk, "Free space on the data folder's disk";
            rabbitmq_process_open_fds = node.open_files, "Open file descriptors";
        }
        [node_metrics] {
            rabbitmq_resident_memory_limit_bytes = node.memory_limit, "Memory in use at which publishers wait";
            rabbitmq_disk_space_available_limit_bytes = node.disk_limit, "Free space at which publishers wait";
            rabbitmq_process_max_fds = node.file_limit, "The limit on file descriptors";
            rabbitmq_erlang_uptime_seconds = node.uptime.as_secs_f64(), "Time since the broker started";
        }
    }

    CLUSTER_INFO(_: ()) {
        [cluster_metrics] { hutchmq_cluster_info = 1, "The ids of the cluster and of this node"; }
    }

    CLUSTER(status: Status) {
        [cluster_metrics] {
            hutchmq_cluster_has_leader = u8::from(status.leader.is_some()), "1 while this node knows of a leader";
            hutchmq_cluster_term = status.term, "The number of the latest election that this node knows of";
            hutchmq_cluster_committed_index = status.committed,
                "The last journal entry that this node knows a majority to have synced";
        }
    }

    CLUSTER_ROLE(is_own: bool) {
        [cluster_metrics] { hutchmq_cluster_role = u8::from(*is_own), "1 for the role that this node has"; }
    }

    CLUSTER_NODE(node: NodeStatus) {
        [cluster_metrics] {
            hutchmq_cluster_node_reachable = u8::from(node.is_reachable), "1 while the leader reaches a node";
            hutchmq_cluster_node_lag_entries = node.lag, "The journal entries that a node lacks";
        }
    }

    CHURN(totals: Totals) {
        [connection_churn_metrics] {
            rabbitmq_connections_opened_total = totals.connections.created, "Connections opened";
            rabbitmq_connections_closed_total = totals.connections.closed, "Connections closed";
            rabbitmq_channels_opened_total = totals.channels.created, "Channels opened";
            rabbitmq_channels_closed_total = totals.channels.closed, "Channels closed";
            rabbitmq_queues_created_total = totals.queues.created, "Queues created";
            rabbitmq_queues_deleted_total = totals.queues.closed, "Queues deleted";
        }
    }

    GLOBAL(node: Node) {
        [] {
            rabbitmq_global_consumers = node.consumers, "Consumers";
            rabbitmq_global_publishers = node.publishers, "Open channels that have published";
        }
    }

    PROTOCOL(count: usize) {
        [] {
            hutchmq_connections = *count, "Connections of one protocol";
        }
    }

    GLOBAL_FLOW(all: Totals) {
        [] {
            rabbitmq_global_messages_received_total = all.flow.of(Count::Publish).total, "Messages published";
            rabbitmq_global_messages_routed_total = all.routed, "Copies of published messages routed to queues";
            rabbitmq_global_messages_confirmed_total = all.flow.of(Count::Confirm).total, "Messages confirmed";
            rabbitmq_global_messages_unroutable_returned_total = all.flow.of(Count::ReturnUnroutable).total,
                "Mandatory messages that had no route";
            rabbitmq_global_messages_unroutable_dropped_total = all.flow.of(Count::DropUnroutable).total,
                "Other messages that had no route";
            rabbitmq_global_messages_delivered_total = delivered(&all.flow), "Messages delivered in any way";
            rabbitmq_global_messages_delivered_consume_manual_ack_total = all.flow.of(Count::Deliver).total,
                "Messages delivered to consumers that ack";
            rabbitmq_global_messages_delivered_consume_auto_ack_total = all.flow.of(Count::DeliverNoAck).total,
                "Messages delivered to no-ack consumers";
            rabbitmq_global_messages_delivered_get_manual_ack_total = all.flow.of(Count::Get).total,
                "Messages got with an ack to follow";
            rabbitmq_global_messages_delivered_get_auto_ack_total = all.flow.of(Count::GetNoAck).total,
                "Messages got with no-ack";
            rabbitmq_global_messages_get_empty_total = all.flow.of(Count::GetEmpty).total, "Gets that found nothing";
            rabbitmq_global_messages_redelivered_total = all.flow.of(Count::Redeliver).total,
                "Deliveries marked as redelivered";
            rabbitmq_global_messages_acknowledged_total = all.flow.of(Count::Ack).total, "Messages acked";
        }
    }

    DEATHS(counts: [u64; 4]) {
        [] {
            rabbitmq_global_messages_dead_lettered_rejected_total = counts[Death::Rejected as usize],
                "Messages that were rejected";
            rabbitmq_global_messages_dead_lettered_expired_total = counts[Death::Expired as usize],
                "Messages that expired";
            rabbitmq_global_messages_dead_lettered_maxlen_total = counts[Death::Overflow as usize],
                "Messages that a length limit pushed out";
            rabbitmq_global_messages_dead_lettered_delivery_limit_total = counts[Death::DeliveryLimit as usize],
                "Messages that reached their delivery limit";
        }
    }

    BUILD(_: ()) {
        [always] { rabbitmq_build_info = 1, "The product, and the version of RabbitMQ that it follows"; }
    }

    IDENTITY(_: ()) {
        [always] { rabbitmq_identity_info = 1, "The names of the node and its cluster"; }
    }

    QUEUE_INFO(_: ()) {
        [queue_coarse_metrics, queue_consumer_count, queue_metrics] {
            rabbitmq_queue_info = 1, "The type of a queue";
        }
    }

    QUEUE(queue: QueueStatus) {
        [queue_coarse_metrics] {
            rabbitmq_queue_messages_ready = queue.ready, "Messages that wait for a consumer";
            rabbitmq_queue_messages_unacked = queue.unacked, "Messages delivered and not yet settled";
            rabbitmq_queue_messages = queue.messages(), "Messages in any state";
            hutchmq_queue_messages_scheduled = queue.scheduled, "Messages that are not due yet";
            hutchmq_queue_messages_retrying = queue.retrying, "Messages that wait for their next attempt";
            hutchmq_queue_deduplication_ids = queue.ids, "Ids and headers that duplicates are known by";
            hutchmq_queue_paused = u8::from(queue.paused), "Queues whose deliveries are paused";
            hutchmq_queue_oldest_message_age_seconds by max = queue.age.unwrap_or_default().as_secs_f64(),
                "How long the oldest ready message has been in its queue";
        }
        [queue_metrics, queue_consumer_count] { rabbitmq_queue_consumers = queue.consumers, "Consumers"; }
        [queue_metrics] {
            rabbitmq_queue_messages_ready_bytes = queue.ready_bytes, "The bodies of ready messages";
            rabbitmq_queue_messages_unacked_bytes = queue.unacked_bytes, "The bodies of unacked messages";
            rabbitmq_queue_messages_bytes = queue.ready_bytes + queue.unacked_bytes,
                "The bodies of ready and unacked messages";
        }
    }

    QUEUE_INTAKE(count: u64) {
        [channel_queue_exchange_metrics] {
            rabbitmq_queue_messages_published_total = *count, "Messages taken into a queue";
        }
        [queue_exchange_metrics] {
            rabbitmq_queue_exchange_messages_published_total = *count, "Messages taken into a queue";
        }
    }

    QUEUE_FLOW(flow: Flow) {
        [queue_delivery_metrics] {
            rabbitmq_queue_messages_delivered_ack_total = flow.of(Count::Deliver).total,
                "Messages delivered to consumers that ack";
            rabbitmq_queue_messages_delivered_total = flow.of(Count::DeliverNoAck).total,
                "Messages delivered to no-ack consumers";
            rabbitmq_queue_get_ack_total = flow.of(Count::Get).total, "Messages got with an ack to follow";
            rabbitmq_queue_get_total = flow.of(Count::GetNoAck).total, "Messages got with no-ack";
            rabbitmq_queue_get_empty_total = flow.of(Count::GetEmpty).total, "Gets that found nothing";
            rabbitmq_queue_messages_redelivered_total = flow.of(Count::Redeliver).total,
                "Deliveries marked as redelivered";
            rabbitmq_queue_messages_acked_total = flow.of(Count::Ack).total, "Messages acked";
        }
    }

    PARTITION(partition: PartitionStatus) {
        [stream_partition_metrics] {
            hutchmq_stream_messages = partition.load.count, "Messages that are retained";
            hutchmq_stream_bytes = partition.load.bytes, "Their size, with their properties";
        }
    }

    PARTITION_OFFSETS(partition: PartitionStatus) {
        [stream_partition_metrics] {
            hutchmq_stream_first_offset = partition.offsets.start.0, "No message before this offset is retained";
            hutchmq_stream_next_offset = partition.offsets.end.0, "The offset that the next message gets";
        }
    }

    GROUP(group: GroupStatus) {
        [stream_group_metrics] {
            hutchmq_stream_group_members = group.members.len(), "Consumers in a group, with those that stand by";
        }
    }

    CURSOR(cursor: CursorStatus) {
        [stream_group_metrics] {
            hutchmq_stream_group_lag = cursor.lag, "The offsets from a group's to the end of the partition";
            hutchmq_stream_group_messages_unacked = cursor.unacked, "Messages delivered to a group and not yet settled";
        }
    }

    CURSOR_OFFSET(cursor: CursorStatus) {
        [stream_group_metrics] {
            hutchmq_stream_group_offset = cursor.offset.0, "A group is done with every message before this offset";
        }
    }

    EXCHANGE_INTAKE(count: u64) {
        [exchange_metrics] {
            rabbitmq_exchange_messages_published_total = *count, "Messages that clients published to an exchange";
        }
    }

    CONNECTION(connection: ConnectionStatus) {
        [connection_coarse_metrics] {
            rabbitmq_connection_incoming_bytes_total = connection.peer.received.load(Relaxed), "Bytes received";
            rabbitmq_connection_outgoing_bytes_total = connection.peer.sent.load(Relaxed), "Bytes sent";
        }
        [connection_metrics] { rabbitmq_connection_channels = connection.channels.len(), "Open channels"; }
    }

    CHANNEL(channel: ChannelStatus) {
        [channel_metrics] {
            rabbitmq_channel_consumers = channel.consumers.len(), "Consumers";
            rabbitmq_channel_messages_unacked = channel.unacked, "Messages delivered and not yet settled";
            rabbitmq_channel_messages_unconfirmed = channel.unconfirmed.unwrap_or(0),
                "Messages published and not yet confirmed";
            rabbitmq_channel_messages_uncommitted = channel.uncommitted.unwrap_or_default().0,
                "Publishes in an open transaction";
            rabbitmq_channel_acks_uncommitted = channel.uncommitted.unwrap_or_default().1,
                "Settlements in an open transaction";
            rabbitmq_consumer_prefetch = channel.consumer_prefetch, "The prefetch limit of each new consumer";
            rabbitmq_channel_prefetch = channel.prefetch, "The prefetch limit of all consumers together";
        }
    }

    CHANNEL_FLOW(flow: Flow) {
        [channel_exchange_metrics] {
            rabbitmq_channel_messages_published_total = flow.of(Count::Publish).total, "Messages published";
            rabbitmq_channel_messages_confirmed_total = flow.of(Count::Confirm).total, "Messages confirmed";
            rabbitmq_channel_messages_unroutable_returned_total = flow.of(Count::ReturnUnroutable).total,
                "Mandatory messages that had no route";
            rabbitmq_channel_messages_unroutable_dropped_total = flow.of(Count::DropUnroutable).total,
                "Other messages that had no route";
        }
        [channel_queue_metrics] {
            rabbitmq_channel_messages_delivered_ack_total = flow.of(Count::Deliver).total,
                "Messages delivered to consumers that ack";
            rabbitmq_channel_messages_delivered_total = flow.of(Count::DeliverNoAck).total,
                "Messages delivered to no-ack consumers";
            rabbitmq_channel_get_ack_total = flow.of(Count::Get).total, "Messages got with an ack to follow";
            rabbitmq_channel_get_total = flow.of(Count::GetNoAck).total, "Messages got with no-ack";
            rabbitmq_channel_get_empty_total = flow.of(Count::GetEmpty).total, "Gets that found nothing";
            rabbitmq_channel_messages_redelivered_total = flow.of(Count::Redeliver).total,
                "Deliveries marked as redelivered";
            rabbitmq_channel_messages_acked_total = flow.of(Count::Ack).total, "Messages acked";
        }
    }
}

fn delivered(flow: &Flow) -> u64 {
    let ways = [Count::Deliver, Count::DeliverNoAck, Count::Get, Count::GetNoAck];
    ways.into_iter().map(|count| flow.of(count).total).sum()
}
