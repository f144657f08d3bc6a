// The types that the console's modules share. Those of the API have only the fields that it reads.

type Sketch = import("./assets/ui/dom.js").Sketch;
type Props = Record<string, string | number | boolean | undefined | ((event: never) => unknown)>;
type Content = Sketch | string | number | false | null | undefined | Content[];

/** Loads what an address shows, given the names in it. It is called again for each refresh. */
type Page = (...names: string[]) => Promise<View>;
interface View {
  title: string;
  body: Content;
}

type Fields = Record<string, unknown>;
type Rate = { rate: number };
type Stats = { [count: `${string}_details`]: Rate | undefined };

interface Paged<T> {
  items: T[];
  page: number;
  page_count: number;
  filtered_count: number;
  total_count: number;
}

interface Depth {
  messages_ready?: number;
  messages_unacknowledged?: number;
}

interface Overview {
  cluster_name: string;
  product_version: string;
  alarms?: ("disk" | "memory")[];
  cluster?: Cluster;
  message_stats?: Stats;
  queue_totals: Depth;
  object_totals: Record<"queues" | "exchanges" | "connections" | "consumers", number>;
}

interface Cluster {
  term: number;
  committed: number;
  nodes: ClusterNode[];
}

interface ClusterNode {
  id: number;
  address: string;
  role: "leader" | "follower" | "learner";
  reachable: boolean;
  lag: number;
}

interface BrokerNode {
  mem_used: number;
  disk_free: number;
  disk_free_limit: number;
  uptime: number;
}

interface Resource {
  vhost: string;
  name: string;
  type: string;
  durable: boolean;
  auto_delete: boolean;
  arguments: Fields;
  policy?: string | null;
  message_stats?: Stats;
}

interface Queue extends Resource, Depth {
  exclusive: boolean;
  paused?: boolean;
  messages?: number;
  messages_scheduled?: number;
  messages_retrying?: number;
  deduplication_ids?: number;
  consumers?: number;
  message_bytes?: number;
  oldest_message_age_seconds?: number;
  operator_policy?: string | null;
  effective_policy_definition?: Fields;
  consumer_details?: Consumer[];
}

interface Stream {
  vhost: string;
  name: string;
  consumers: number;
  messages: number;
  bytes: number;
  partitions: Partition[];
  groups: Group[];
}

/** Its times are in Unix milliseconds. */
interface Partition {
  partition: number;
  first_offset: number;
  next_offset: number;
  messages: number;
  bytes: number;
  oldest: number | null;
  newest: number | null;
}

interface Group {
  vhost: string;
  stream: string;
  name: string;
  lag: number;
  unacked: number;
  members: Member[];
  partitions: Cursor[];
}

interface Member {
  consumer_tag: string;
  connection_name: string | null;
  channel: number;
  user: string;
  partitions: number[];
}

/** Where a group stands in one partition. */
interface Cursor {
  partition: number;
  offset: number;
  next_offset: number;
  lag: number;
  unacked: number;
  consumer_tag: string | null;
  moving_to: string | null;
}

interface Exchange extends Resource {
  internal: boolean;
  messages_delayed?: number;
}

/** Its times are in Unix milliseconds. */
interface Message {
  position: string;
  state: "ready" | "retrying" | "scheduled" | "unacked";
  arrived: number;
  attempts: number;
  due?: number;
  consumer?: {
    consumer_tag: string | null;
    connection_name: string | null;
    channel: number;
    user: string;
    since: number;
  };
  dead_letter: boolean;
  exchange: string;
  routing_key: string;
  properties: Fields & { message_id?: string; headers?: Fields };
  payload: string;
  payload_encoding: "string" | "base64";
  payload_bytes: number;
}

/** The messages that a request is about: those that match all of it. */
interface Wanted {
  states?: string[];
  message_id?: string;
  routing_key?: string;
  body_contains?: string;
  headers?: Record<string, string>;
  positions?: string[];
}

/** What one request did with them. */
interface Walked {
  messages?: Message[];
  count: number;
  skipped: number;
  scanned: number;
  cursor: string | null;
}

interface Target {
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Fields;
}

interface Binding extends Target {
  vhost: string;
  source: string;
  properties_key: string;
}

interface Route {
  queues: string[];
  steps: { exchange: string; type: string; bindings: Target[]; alternate?: string | null }[];
}

interface Connection {
  name: string;
  user_provided_name?: string;
  vhost: string;
  user: string;
  state: string;
  protocol: string;
  auth_mechanism: string;
  ssl: boolean;
  ssl_protocol?: string | null;
  peer_cert_subject?: string | null;
  timeout: number;
  channels: number;
  connected_at: number;
  client_properties: Fields;
  recv_oct?: number;
  send_oct?: number;
}

interface Channel {
  name: string;
  number: number;
  vhost: string;
  confirm: boolean;
  transactional: boolean;
  prefetch_count: number;
  consumer_count: number;
  messages_unacknowledged: number;
  message_stats?: Stats;
}

interface Consumer {
  consumer_tag: string;
  queue: { vhost: string; name: string };
  channel_details: { name?: string; connection_name?: string; number?: number; user?: string };
  ack_required: boolean;
  exclusive: boolean;
  prefetch_count: number;
  consumer_timeout?: number;
  activity_status: string;
  arguments: Fields;
}

interface User {
  name: string;
  tags: string[];
  password_hash?: string;
  hashing_algorithm?: string;
}

interface Vhost extends Depth {
  name: string;
  description?: string;
  tags?: string[];
  default_queue_type?: string;
  protected_from_deletion?: boolean;
  message_stats?: Stats;
}

/** A topic permission has `exchange`, and any other `configure`. */
interface Permission {
  user: string;
  vhost: string;
  exchange?: string;
  configure?: string;
  write: string;
  read: string;
}

interface Policy {
  vhost: string;
  name: string;
  pattern: string;
  "apply-to": string;
  priority: number;
  definition: Fields;
}
