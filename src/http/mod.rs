//! The HTTP API, at RabbitMQ's routes and with its JSON.

mod access;
mod backup;
mod bindings;
mod body;
mod browse;
mod channels;
mod client;
mod connections;
mod content;
mod definitions;
mod describe;
mod entities;
mod error;
mod exchanges;
mod exported;
mod health;
mod incoming;
mod limits;
mod list;
mod messages;
mod node;
mod overview;
mod pages;
mod parameters;
mod permissions;
mod policies;
mod queues;
mod routes;
mod selection;
mod sessions;
mod socket;
mod users;
mod vhosts;

pub use routes::routes;
pub use socket::serve;
