//! One thing as its JSON, with the fields that an export has. Routes add their own.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::model::{
    Binding, ExchangeDefinition, HashAlgorithm, Limit, Parameter, PasswordHash, Permission, Policy,
    QueueDefinition, TopicPermission, User, Vhost,
};

pub fn vhost(vhost: &Vhost) -> Json {
    let mut metadata = json!({
        "description": vhost.description,
        "tags": vhost.tags,
        "default_queue_type": vhost.default_queue_type.as_str(),
    });
    if vhost.is_protected {
        metadata["protected_from_deletion"] = true.into();
    }
    json!({"name": vhost.name, "description": vhost.description, "tags": vhost.tags, "metadata": metadata})
}

pub fn user<'a>(user: &User, its_limits: impl IntoIterator<Item = &'a Limit>) -> Json {
    let (algorithm, hash) = match &user.password {
        // RabbitMQ refuses a whole file for one hash that is not base64, but takes any algorithm.
        Some(PasswordHash { algorithm: algorithm @ HashAlgorithm::Argon2id, text }) => {
            (*algorithm, BASE64_STANDARD.encode(&**text))
        }
        Some(PasswordHash { algorithm, text }) => (*algorithm, text.to_string()),
        None => (HashAlgorithm::Sha256, String::new()),
    };
    json!({
        "name": user.name,
        "password_hash": hash,
        "hashing_algorithm": algorithm.as_str(),
        "tags": user.tags,
        "limits": limits(its_limits),
    })
}

/// Those of one holder, as one object.
pub fn limits<'a>(limits: impl IntoIterator<Item = &'a Limit>) -> Json {
    limits.into_iter().map(|limit| (limit.kind.as_str(), limit.value)).collect()
}

pub fn permission(Permission { user, vhost, configure, write, read }: &Permission) -> Json {
    json!({"user": user, "vhost": vhost, "configure": configure, "write": write, "read": read})
}

pub fn topic_permission(TopicPermission { user, vhost, exchange, write, read }: &TopicPermission) -> Json {
    json!({"user": user, "vhost": vhost, "exchange": exchange, "write": write, "read": read})
}

pub fn policy(policy: &Policy) -> Json {
    let mut json = policy_value(policy);
    (json["vhost"], json["name"]) = (json!(policy.vhost), json!(policy.name));
    json
}

/// A policy as the value of a parameter, which has its vhost and name.
pub fn policy_value(policy: &Policy) -> Json {
    json!({
        "pattern": policy.pattern,
        "apply-to": policy.apply_to.as_str(),
        "priority": policy.priority,
        "definition": policy.definition.as_table().to_json(),
    })
}

pub fn global_parameter(parameter: &Parameter) -> Json {
    json!({"name": parameter.name, "value": serde_json::from_str::<Json>(&parameter.json).ok()})
}

pub fn exchange(vhost: &str, exchange: &ExchangeDefinition) -> Json {
    json!({
        "name": exchange.name,
        "vhost": vhost,
        "type": exchange.kind.as_str(),
        "durable": exchange.durable,
        "auto_delete": exchange.auto_delete,
        "internal": exchange.internal,
        "arguments": exchange.arguments.as_table().to_json(),
    })
}

pub fn queue(vhost: &str, queue: &QueueDefinition) -> Json {
    json!({
        "name": queue.name,
        "vhost": vhost,
        "durable": queue.durable,
        "auto_delete": queue.auto_delete,
        "arguments": queue.arguments.as_table().to_json(),
    })
}

pub fn binding(vhost: &str, binding: &Binding) -> Json {
    json!({
        "source": binding.source,
        "vhost": vhost,
        "destination": binding.destination.name(),
        "destination_type": binding.destination.kind(),
        "routing_key": binding.key,
        "arguments": binding.arguments.as_table().to_json(),
    })
}
