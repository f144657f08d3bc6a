//! The cases.

mod backlog;
mod churn;
mod connections;
mod get;
mod growth;
mod headers;
mod prefetch;
mod reply;

use crate::case::{Case, case};

pub const CASES: &[Case<crate::Bench>] = &[
    case("headers", "messages with ten headers in 300 B of properties, and bare ones", headers::run),
    case("prefetch", "100 consumers with a connection each and a prefetch of 1", prefetch::run),
    case("get", "basic.get and an ack, one message at a time", get::run),
    case("reply", "request and reply, one at a time", reply::run),
    case("churn", "four clients whose connections and exclusive queues come and go", churn::run),
    case("connections", "1,000 connections that each send and get a message a second", connections::run),
    case(
        "backlog",
        "a backlog of 1 KiB messages is drained from disk while more are published",
        backlog::run,
    ),
    case("many-queues", "10 to 10,000 queues with a consumer each, without the peer", growth::queues),
    case("many-direct", "10 to 10,000 bindings of a direct exchange, without the peer", growth::direct),
    case("many-topic", "10 to 10,000 bindings of a topic exchange, without the peer", growth::topic),
    case("many-headers", "10 to 10,000 bindings of a headers exchange, without the peer", growth::headers),
    case("many-consumers", "10 to 10,000 consumers of one queue, without the peer", growth::consumers),
];
