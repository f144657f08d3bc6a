//! A file's bytes as sections of entries. An entry is parsed only in its turn, so a large file is never
//! in memory as a tree.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::fields::{Fields, Invalid};
use super::plan::Plan;
use crate::model::Name;

/// As a tree, an entry takes up to 16 times its size.
const MAX_ENTRY: usize = 2 << 20;

/// What an export says about itself.
const HEADER: [&str; 11] = [
    "rabbit_version",
    "rabbitmq_version",
    "product_name",
    "product_version",
    "rabbitmq_definition_format",
    "original_cluster_name",
    "original_vhost_name",
    "explanation",
    "description",
    "metadata",
    "limits",
];

/// The file is not one of definitions, so no part of it can be taken.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("line {0} is not in UTF-8 or UTF-16 (save the file as UTF-8)")]
    Encoding(usize),
    #[error("it is not valid JSON: {0}")]
    Syntax(serde_json::Error),
    /// The parser's own complaint would quote a string, which may hold every password hash.
    #[error(
        "it must be an object with one list for each section, and is not at line {line}, column {column}"
    )]
    Layout { line: usize, column: usize },
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        if error.is_data() {
            Self::Layout { line: error.line(), column: error.column() }
        } else {
            Self::Syntax(error)
        }
    }
}

/// Declares [`Section`] in the order in which a file is read: each after whatever it refers to.
macro_rules! sections {
    ($($variant:ident: $key:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Section { $($variant,)* }

        impl Section {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn key(self) -> &'static str {
                match self { $(Self::$variant => stringify!($key),)* }
            }

            fn split(text: &str) -> serde_json::Result<Vec<(Self, Vec<&RawValue>)>> {
                #[derive(Deserialize)]
                struct File<'a> { $(#[serde(borrow)] $key: Option<Vec<&'a RawValue>>,)* }

                let file: File<'_> = serde_json::from_str(text)?;
                Ok(vec![$((Self::$variant, file.$key.unwrap_or_default())),*])
            }
        }
    };
}

sections! {
    Vhosts: vhosts,
    Users: users,
    Permissions: permissions,
    TopicPermissions: topic_permissions,
    GlobalParameters: global_parameters,
    Parameters: parameters,
    Policies: policies,
    Exchanges: exchanges,
    Queues: queues,
    Bindings: bindings,
}

impl Section {
    /// Whether a file of one virtual host has it.
    pub fn is_in_vhosts(self) -> bool {
        self >= Self::Parameters
    }
}

/// Adds a file to `plan`. With a `vhost`, everything goes there, whatever the file says.
pub fn parse(bytes: &[u8], vhost: Option<Name>, mut plan: Plan) -> Result<Plan, Unreadable> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(Unreadable::Encoding(before.split('\n').count()));
    }
    for key in serde_json::from_str::<BTreeMap<String, IgnoredAny>>(&text)?.into_keys() {
        if !HEADER.contains(&&*key) && !Section::ALL.iter().any(|section| section.key() == key) {
            plan.warnings.add(format_args!("'{key}' is no part of definitions, and is ignored"));
        }
    }
    for (section, entries) in Section::split(&text)? {
        if vhost.is_some() && !section.is_in_vhosts() && !entries.is_empty() {
            plan.warnings.add(format_args!("'{}' is ignored in an import into one vhost", section.key()));
            continue;
        }
        for (number, entry) in (1..).zip(entries) {
            let fields = fields(entry).map(|mut fields| {
                fields.0.extend(vhost.as_deref().map(|vhost| ("vhost".into(), vhost.into())));
                fields
            });
            plan.add(section, number, fields);
        }
    }
    Ok(plan)
}

fn fields(entry: &RawValue) -> Result<Fields, Invalid> {
    match entry.get() {
        text if text.len() > MAX_ENTRY => Err(Invalid(format!("it is larger than {MAX_ENTRY} bytes"))),
        // The parser's own complaint would quote a string, which may be a password.
        text if !text.starts_with('{') => Err(Invalid("it must be an object".into())),
        text => serde_json::from_str(text).map(Fields).map_err(|error| Invalid(error.to_string())),
    }
}
