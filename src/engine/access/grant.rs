//! What one user may do in one virtual host.

use std::collections::BTreeMap;

use super::Pattern;
use crate::model::{DEFAULT_EXCHANGE, Name, Permission, Refusal, Resource, TopicPermission, User};

const CLIENT_ID: &str = "{client_id}";

#[derive(Clone, Copy)]
pub enum Right {
    Configure,
    Write,
    Read,
}

impl Right {
    fn as_str(self) -> &'static str {
        ["configure", "write", "read"][self as usize]
    }
}

pub struct Grant {
    pub user: Name,
    pub is_administrator: bool,
    pub is_impersonator: bool,
    /// No publish needs a check.
    pub publishes_freely: bool,
    /// It depends on the client's id.
    pub is_personal: bool,
    /// A pattern for each [`Right`]: for the names of queues and exchanges, and for the keys of some exchanges.
    names: [Pattern; 3],
    topics: BTreeMap<Name, [Pattern; 3]>,
}

/// In a policy the empty pattern matches everything, but in a permission nothing.
fn pattern(text: &str) -> Pattern {
    if text.is_empty() { Pattern::Nothing } else { Pattern::stored(text) }
}

impl Grant {
    pub fn new<'a>(
        user: &User,
        permission: &Permission,
        topics: impl Iterator<Item = &'a TopicPermission> + Clone,
        client_id: Option<&str>,
    ) -> Self {
        let is_personal =
            topics.clone().any(|topic| topic.write.contains(CLIENT_ID) || topic.read.contains(CLIENT_ID));
        // A client chooses its id, and in a binding's key a wildcard would stand for everybody else's.
        let client_id = client_id.filter(|id| !id.contains(['*', '#'])).map(fancy_regex::escape);
        let expand = |text: &str| {
            let text = text.replace("{username}", &fancy_regex::escape(&user.name));
            let text = text.replace("{vhost}", &fancy_regex::escape(&permission.vhost));
            pattern(&text.replace(CLIENT_ID, client_id.as_deref().unwrap_or(CLIENT_ID)))
        };
        let names = [&permission.configure, &permission.write, &permission.read].map(|text| pattern(text));
        let topics: BTreeMap<_, _> = topics
            .map(|topic| {
                (topic.exchange.clone(), [Pattern::Nothing, expand(&topic.write), expand(&topic.read)])
            })
            .collect();
        Self {
            user: user.name.clone(),
            is_administrator: user.has_tag(User::ADMINISTRATOR),
            is_impersonator: user.has_tag(User::IMPERSONATOR),
            publishes_freely: matches!(names[Right::Write as usize], Pattern::Everything)
                && topics.is_empty(),
            is_personal,
            names,
            topics,
        }
    }

    pub fn check(&self, right: Right, resource: Resource) -> Result<(), Refusal> {
        let resource = match resource {
            Resource::Exchange(name) if name.is_empty() => Resource::Exchange(DEFAULT_EXCHANGE.into()),
            named => named,
        };
        if self.names[right as usize].matches(resource.name().as_bytes()) {
            return Ok(());
        }
        Err(Refusal::Forbidden { right: right.as_str(), resource, user: self.user.clone() })
    }

    /// Checks a routing key or a binding's key for a topic exchange.
    pub fn check_topic(&self, right: Right, exchange: &Name, key: &[u8]) -> Result<(), Refusal> {
        if self.topics.get(exchange).is_none_or(|patterns| patterns[right as usize].matches(key)) {
            return Ok(());
        }
        Err(Refusal::TopicForbidden {
            right: right.as_str(),
            topic: String::from_utf8_lossy(key).into(),
            resource: Resource::Exchange(exchange.clone()),
            user: self.user.clone(),
        })
    }

    pub fn limits_topics_of(&self, exchange: &Name) -> bool {
        self.topics.contains_key(exchange)
    }
}
