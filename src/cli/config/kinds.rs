//! The kinds of value that settings take.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use tracing::Level;

use crate::cli::error::{Result, error};
use crate::cli::values;
use crate::model::{MAX_NODES, MAX_SHORT, Name, NodeNumber, is_node_address};
use crate::server::Secret;
use crate::transport::LoginName;

pub trait Kind: Sized {
    /// What a value is called in the help.
    const VALUE_NAME: &str;

    fn takes() -> Takes;

    /// The error says what would be right.
    fn parse(text: &str) -> Result<Self>;
}

/// What a key in the file takes, in words.
pub enum Takes {
    Text(String),
    /// Text with a unit, or a bare 0.
    Quantity(String),
    Number(String),
    Switch,
}

/// None is never.
#[derive(Clone, Copy)]
pub struct Timeout(pub Option<Duration>);

#[derive(Clone)]
pub struct Peers(pub BTreeMap<NodeNumber, String>);

#[derive(Clone, Copy)]
pub enum LogFormat {
    Text,
    Json,
}

impl Kind for SocketAddr {
    const VALUE_NAME: &str = "ADDR";

    fn takes() -> Takes {
        Takes::Text("HOST:PORT, such as 127.0.0.1:5672".into())
    }

    /// Of a name's addresses this takes IPv4 first, which is where clients look for `localhost`.
    fn parse(text: &str) -> Result<Self> {
        let advice = "write it as HOST:PORT, such as 127.0.0.1:5672, or 0.0.0.0:5672 for every interface";
        let found = text.to_socket_addrs().map_err(|cause| error!("{cause} ({advice})"))?;
        found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| error!("the host has no address ({advice})"))
    }
}

impl Kind for Timeout {
    const VALUE_NAME: &str = "DURATION";

    fn takes() -> Takes {
        Takes::Text("a duration with a unit (ms, s, m, h), or never".into())
    }

    fn parse(text: &str) -> Result<Self> {
        match (text != "never").then(|| values::duration(text)).transpose()? {
            Some(Duration::ZERO) => {
                Err(error!("no consumer could be that quick (write never for no timeout)"))
            }
            timeout => Ok(Self(timeout)),
        }
    }
}

impl Kind for NodeNumber {
    const VALUE_NAME: &str = "ID";

    fn takes() -> Takes {
        Takes::Number("a number from 0 to 65535".into())
    }

    fn parse(text: &str) -> Result<Self> {
        text.parse().map_err(|_| error!("a node's id is a number from 0 to 65535"))
    }
}

impl Kind for Peers {
    const VALUE_NAME: &str = "ID=ADDR,...";

    fn takes() -> Takes {
        Takes::Text("a list such as 1=one.example:25672,2=two.example:25672".into())
    }

    fn parse(text: &str) -> Result<Self> {
        let mut peers = BTreeMap::new();
        for peer in text.split(',').map(str::trim).filter(|peer| !peer.is_empty()) {
            let (id, address) =
                peer.split_once('=').ok_or_else(|| error!("write {peer:?} as ID=HOST:PORT"))?;
            let (id, address) = (NodeNumber::parse(id.trim())?, address.trim());
            if !is_node_address(address) {
                return Err(error!(
                    "write where the others reach node {id} as HOST:PORT, such as one.example:25672, with commas between nodes"
                ));
            } else if peers.values().any(|other| other == address)
                || peers.insert(id, address.to_owned()).is_some()
            {
                return Err(error!(
                    "each node needs an id and an address of its own, and {peer:?} repeats one"
                ));
            }
        }
        match peers.len() {
            1..=MAX_NODES => Ok(Self(peers)),
            _ => Err(error!("it takes 1 to {MAX_NODES} nodes, each as ID=HOST:PORT")),
        }
    }
}

impl Kind for bool {
    const VALUE_NAME: &str = "true|false";

    fn takes() -> Takes {
        Takes::Switch
    }

    fn parse(text: &str) -> Result<Self> {
        one_of(&[("true", true), ("false", false), ("1", true), ("0", false)], text)
    }
}

/// Kinds that take any text, within a length.
macro_rules! texts {
    ($($kind:ty, $name:literal, $most:expr, $what:literal;)*) => {$(
        impl Kind for $kind {
            const VALUE_NAME: &str = $name;

            fn takes() -> Takes {
                Takes::Text($what.into())
            }

            fn parse(text: &str) -> Result<Self> {
                (1..=$most).contains(&text.len()).then(|| text.into()).ok_or_else(|| error!("it takes {}", $what))
            }
        }
    )*};
}

texts! {
    PathBuf, "FILE", usize::MAX, "the path of a file";
    Name, "NAME", MAX_SHORT, "a name of 1 to 255 bytes";
    // An error quotes its value, so the only password that is refused is the one that gives nothing away.
    Secret, "PASSWORD", usize::MAX, "a password that is not empty";
}

/// Kinds that take one of a few words.
macro_rules! words {
    ($($kind:ty, $name:literal, { $($word:literal: $value:ident),* })*) => {$(
        impl Kind for $kind {
            const VALUE_NAME: &str = $name;

            fn takes() -> Takes {
                Takes::Text(format!("one of {}", [$($word),*].join(", ")))
            }

            fn parse(text: &str) -> Result<Self> {
                one_of(&[$(($word, Self::$value)),*], text)
            }
        }
    )*};
}

words! {
    Level, "LEVEL", { "error": ERROR, "warn": WARN, "info": INFO, "debug": DEBUG, "trace": TRACE }
    LogFormat, "FORMAT", { "text": Text, "json": Json }
    LoginName, "PART", { "distinguished_name": Subject, "common_name": CommonName }
}

fn one_of<T: Copy>(words: &[(&str, T)], text: &str) -> Result<T> {
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value);
    found.ok_or_else(|| {
        error!("it takes one of {}", Vec::from_iter(words.iter().map(|word| word.0)).join(", "))
    })
}
