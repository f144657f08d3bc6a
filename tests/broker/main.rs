//! Tests of the whole broker through its sockets, its disk and its process.

mod support;

mod backlog;
mod cli;
mod confirms;
mod connections;
mod consumers;
mod content;
mod dead_letters;
mod durability;
mod examples;
mod exchanges;
mod framing;
mod handshake;
mod http;
mod prefetch;
mod priority;
mod queues;
mod routing;
mod serve;
mod settling;
mod ttl;
