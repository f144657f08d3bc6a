//! One thing from its JSON. The caller gives what identifies it, which a route has in its path. Whether
//! patterns, arguments and policy keys make sense is for the engine to say.

use std::slice;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::fields::{Fields, Invalid, Result, must_be};
use crate::auth;
use crate::model::{
    ApplyTo, Author, Binding, ExchangeDefinition, HashAlgorithm, Limit, LimitKind, Name, PasswordHash,
    Permission, Policy, QUEUE_TYPE, QueueDefinition, QueueKind, Resource, TopicPermission, User, Value,
    Vhost, resource_name,
};

/// What RabbitMQ 3.13 and 4.0 write where a queue's type was never chosen.
const NO_TYPE: &str = "undefined";

const SALTED: [HashAlgorithm; 3] = [HashAlgorithm::Sha256, HashAlgorithm::Sha512, HashAlgorithm::Md5];

/// What `fields` leave out stays as in `old`. Exports have them beside the name, under `metadata`, or both.
pub fn vhost(old: Vhost, fields: &mut Fields) -> Result<Vhost> {
    let metadata = fields.object("metadata")?.unwrap_or_default();
    for (key, value) in metadata.0 {
        fields.0.entry(key).or_insert(value);
    }
    fields.0.retain(|key, value| key != "tracing" || *value != false);
    let kind = |word: &str| match word {
        "" | NO_TYPE => Some(old.default_queue_type),
        word => QueueKind::from_word(word),
    };
    let kind = fields.word("default_queue_type", QueueKind::WORDS, kind)?;
    Ok(Vhost {
        name: old.name,
        description: fields.text("description")?.unwrap_or(old.description),
        tags: fields.tags()?.unwrap_or(old.tags),
        default_queue_type: kind.unwrap_or(old.default_queue_type),
        is_protected: fields.flag("protected_from_deletion")?.unwrap_or(old.is_protected),
    })
}

/// With the password, if that is given in the clear and has yet to be hashed.
pub fn user(name: Name, fields: &mut Fields) -> Result<(User, Option<String>)> {
    let algorithm = fields.word("hashing_algorithm", HashAlgorithm::WORDS, HashAlgorithm::from_word)?;
    let mut secret = |key| fields.text(key).map(|text| text.filter(|text| !text.is_empty()));
    let (hash, clear) = (secret("password_hash")?, secret("password")?);
    if hash.is_some() && clear.is_some() {
        return Err(Invalid("only one of 'password' and 'password_hash' can be given".into()));
    }
    let password = hash.map(|text| password_hash(&text, algorithm)).transpose()?;
    Ok((User { name, password, tags: fields.tags()?.unwrap_or_default() }, clear))
}

/// A hash that no password could match is refused now, rather than at its user's next login.
fn password_hash(text: &str, named: Option<HashAlgorithm>) -> Result<PasswordHash> {
    // The `base64` command breaks its lines.
    let text: String = text.split_ascii_whitespace().collect();
    let Ok(bytes) = BASE64_STANDARD.decode(&text) else { return must_be("password_hash", "base64") };
    let text = match named {
        Some(HashAlgorithm::Argon2id) => String::from_utf8_lossy(&bytes),
        _ => text.into(),
    };
    // Exports name no algorithm before 3.6.1, and the size tells it.
    let candidates = named.as_ref().map_or(&SALTED[..], slice::from_ref).iter();
    let mut hashes = candidates.map(|&algorithm| PasswordHash { algorithm, text: text.as_ref().into() });
    hashes.find(auth::is_usable).ok_or_else(|| match named.unwrap_or(HashAlgorithm::Sha256) {
        HashAlgorithm::Argon2id => Invalid(
            "'password_hash' must be a PHC string of argon2id, in base64, of at most 64 MiB and 16 passes"
                .into(),
        ),
        salted => Invalid(format!(
            "'password_hash' has {} bytes, which is not the size of a salt and a digest of {}",
            bytes.len(),
            salted.as_str()
        )),
    })
}

pub fn permission(user: Name, vhost: Name, fields: &mut Fields) -> Result<Permission> {
    let mut pattern = |key| fields.need(key, Fields::text);
    let (configure, write, read) = (pattern("configure")?, pattern("write")?, pattern("read")?);
    Ok(Permission { user, vhost, configure, write, read })
}

pub fn topic_permission(user: Name, vhost: Name, fields: &mut Fields) -> Result<TopicPermission> {
    let exchange = fields.need("exchange", Fields::name)?;
    let (write, read) = (fields.need("write", Fields::text)?, fields.need("read", Fields::text)?);
    Ok(TopicPermission { user, vhost, exchange, write, read })
}

/// An object with a number for each limit.
pub fn limits(holder: &Name, is_vhost: bool, mut fields: Fields) -> Result<Vec<Limit>> {
    let mut limits = Vec::new();
    for kind in LimitKind::ALL.into_iter().filter(|kind| kind.is_for_vhosts() == is_vhost) {
        let value = fields.integer(kind.as_str())?;
        limits.extend(value.map(|value| Limit { holder: holder.clone(), kind, value }));
    }
    fields.0.keys().next().map_or(Ok(limits), |key| Err(Invalid(format!("there is no limit '{key}'"))))
}

pub fn policy(vhost: Name, author: Author, name: Name, fields: &mut Fields) -> Result<Policy> {
    Ok(Policy {
        vhost,
        author,
        name,
        pattern: fields.need("pattern", Fields::text)?,
        apply_to: fields.word("apply-to", ApplyTo::WORDS, ApplyTo::from_word)?.unwrap_or(ApplyTo::All),
        priority: fields.integer("priority")?.unwrap_or(0),
        definition: fields.need("definition", Fields::settings)?,
    })
}

pub(super) fn exchange(name: Name, fields: &mut Fields) -> Result<ExchangeDefinition> {
    let kind = fields.need("type", Fields::name)?.parse();
    Ok(ExchangeDefinition {
        name,
        kind: kind.map_err(|refusal| Invalid(format!("{refusal}")))?,
        durable: fields.flag("durable")?.unwrap_or(true),
        auto_delete: fields.flag("auto_delete")?.unwrap_or(false),
        internal: fields.flag("internal")?.unwrap_or(false),
        arguments: fields.table("arguments")?.unwrap_or_default(),
    })
}

pub(super) fn queue(name: Name, fields: &mut Fields) -> Result<QueueDefinition> {
    let mut arguments = fields.settings("arguments")?.unwrap_or_default();
    if arguments.get(QUEUE_TYPE) == Some(Value::text(NO_TYPE)) {
        arguments = arguments.as_table().iter().filter(|(key, _)| *key != QUEUE_TYPE.as_bytes()).collect();
    }
    // `rabbitmqctl` writes the type that a queue has, which need not be its vhost's default.
    if let Some(kind) = fields.name("type")?.filter(|_| arguments.get(QUEUE_TYPE).is_none()) {
        arguments.push(QUEUE_TYPE, Value::text(&kind));
    }

    Ok(QueueDefinition {
        name,
        durable: fields.flag("durable")?.unwrap_or(true),
        auto_delete: fields.flag("auto_delete")?.unwrap_or(false),
        arguments,
    })
}

pub(super) fn binding(fields: &mut Fields) -> Result<Binding> {
    let source = resource_name(&fields.need("source", Fields::name)?);
    let name = resource_name(&fields.need("destination", Fields::name)?);
    let destination = match &*fields.need("destination_type", Fields::text)? {
        "queue" => Resource::Queue(name),
        "exchange" => Resource::Exchange(name),
        _ => return must_be("destination_type", "queue or exchange"),
    };
    Ok(Binding {
        source,
        destination,
        key: fields.name("routing_key")?.unwrap_or_default(),
        arguments: fields.table("arguments")?.unwrap_or_default(),
    })
}
