//! Real brokers and real clients for tests.
//!
//! Every helper blocks, and panics when it fails or runs out of [`PATIENCE`], so that a test reads as a
//! list of steps and cannot hang.

mod binary;
mod broker;
mod client;
mod cluster;
mod definitions;
mod http;
pub mod methods;
pub mod mqtt;
mod pki;
mod process;
mod raw;
pub mod stomp;
mod table;
mod topology;
mod wait;
mod wire;

pub use binary::hutchmq;
pub use broker::{Broker, Endpoints};
pub use client::{Client, Consumer, deaths, headers, label, numbered, persistent, transient};
pub use cluster::Cluster;
pub use definitions::Definitions;
pub use http::{Api, Reply, assert_bad_request, assert_fields, password_hash};
pub use pki::{Authority, TlsClient};
pub use process::Process;
pub use raw::{
    BODY, Content, HEADER, HEARTBEAT, METHOD, NO_PROPERTIES, PERSISTENT_ONLY, Raw, encoded, frame,
    header_frame, method_frame,
};
pub(crate) use table::table;
pub use table::{from_json, to_json};
pub use wait::{PATIENCE, block_on, wait_for, wait_until};
pub use wire::Wire;
