//! Tests of the whole broker through its sockets, its disk and its process.

mod support;

mod arguments;
mod backlog;
mod cli;
mod confirms;
mod connections;
mod consistent_hash;
mod consumer_choice;
mod consumer_timeout;
mod consumers;
mod content;
mod copies;
mod dead_letters;
mod delivery_limit;
mod durability;
mod examples;
mod exchange_chains;
mod exchanges;
mod framing;
mod handshake;
mod headers_exchange;
mod http;
mod length_limits;
mod prefetch;
mod priority;
mod queue_expiry;
mod queues;
mod quorum;
mod reply_to;
mod routing;
mod serve;
mod settling;
mod transactions;
mod ttl;
