//! What a file asks for, entry by entry, and what of it cannot be had.

use std::collections::BTreeSet;

use super::fields::{Fields, Invalid, Result, must_be};
use super::file::Section;
use super::notes::Notes;
use super::{OPERATOR_POLICY, RESERVED, VHOST_LIMITS, read};
use crate::model::{
    Author, Declaration, Entity, Limit, Name, Parameter, Policy, Resource, TableBuf, resource_name,
};

/// Tells one RabbitMQ cluster from all others, so it must not travel.
pub const CLUSTER_ID: &str = "internal_cluster_id";

#[derive(Debug, Default)]
pub struct Plan {
    steps: Vec<Step>,
    /// They come last, since a vhost may have more queues than it can now declare.
    limits: Vec<Step>,
    /// Entries that cannot be honoured.
    pub problems: Notes,
    pub warnings: Notes,
    unknown_fields: BTreeSet<(Section, String)>,
}

#[derive(Debug)]
pub struct Step {
    pub declaration: Declaration,
    /// The entry that it comes from, as a note names it.
    pub subject: String,
    /// A user's password that has yet to be hashed.
    pub password: Option<String>,
}

impl Plan {
    /// Each comes after whatever it refers to.
    pub fn take_steps(&mut self) -> Vec<Step> {
        self.steps.append(&mut self.limits);
        std::mem::take(&mut self.steps)
    }

    pub fn add(&mut self, section: Section, number: usize, fields: Result<Fields>) {
        let named = fields.as_ref().ok().and_then(|fields| subject(section, fields));
        let subject = named.unwrap_or_else(|| format!("entry {number} of '{}'", section.key()));
        let added = fields.and_then(|mut fields| {
            self.read(section, &subject, &mut fields)?;
            for (key, _) in fields.0 {
                if self.unknown_fields.insert((section, key.clone())) {
                    self.warnings.add(format_args!("the field '{key}' of '{}' is ignored", section.key()));
                }
            }
            Ok(())
        });
        if let Err(cause) = added {
            self.problems.add(format_args!("{subject}: {cause}"));
        }
    }

    /// Adds all of an entry, or nothing.
    fn read(&mut self, section: Section, subject: &str, fields: &mut Fields) -> Result<()> {
        let (mut password, mut limits) = (None, Vec::new());
        let entity = |entity| Some(Declaration::Entity(entity));
        let declaration = match section {
            Section::Vhosts => {
                let vhost = read::vhost(name(fields, "name")?, fields)?;
                limits = read::limits(&vhost.name, true, fields.object("limits")?.unwrap_or_default())?;
                entity(Entity::Vhost(vhost))
            }
            Section::Users => {
                let user;
                (user, password) = read::user(name(fields, "name")?, fields)?;
                limits = read::limits(&user.name, false, fields.object("limits")?.unwrap_or_default())?;
                entity(Entity::User(user))
            }
            Section::Permissions => {
                let (user, vhost) = (name(fields, "user")?, name(fields, "vhost")?);
                entity(Entity::Permission(read::permission(user, vhost, fields)?))
            }
            Section::TopicPermissions => {
                let (user, vhost) = (name(fields, "user")?, name(fields, "vhost")?);
                entity(Entity::TopicPermission(read::topic_permission(user, vhost, fields)?))
            }
            Section::GlobalParameters => {
                let name = name(fields, "name")?;
                let json = fields.need("value", |fields, key| Ok(fields.take(key)))?.to_string();
                entity(Entity::Parameter(Parameter { name: name.clone(), json }))
                    .filter(|_| *name != *CLUSTER_ID)
            }
            Section::Parameters => {
                let (vhost, name) = (vhost(fields)?, name(fields, "name")?);
                match &*fields.need("component", Fields::name)? {
                    OPERATOR_POLICY => {
                        *fields = fields.need("value", Fields::object)?;
                        self.policy(subject, read::policy(vhost, Author::Operator, name, fields)?)
                    }
                    VHOST_LIMITS => {
                        limits = read::limits(&vhost, true, fields.need("value", Fields::object)?)?;
                        None
                    }
                    other => return Err(Invalid(format!("the component '{other}' is not supported"))),
                }
            }
            Section::Policies => {
                let (vhost, name) = (vhost(fields)?, name(fields, "name")?);
                self.policy(subject, read::policy(vhost, Author::User, name, fields)?)
            }
            Section::Exchanges => {
                match (vhost(fields)?, resource_name(&fields.need("name", Fields::name)?)) {
                    (_, name) if name.is_empty() || name.starts_with(RESERVED) => {
                        self.reserved(subject, fields)
                    }
                    (vhost, name) => Some(Declaration::Exchange(vhost, read::exchange(name, fields)?)),
                }
            }
            Section::Queues => match (vhost(fields)?, resource_name(&name(fields, "name")?)) {
                (_, name) if name.starts_with(RESERVED) => self.reserved(subject, fields),
                (vhost, name) => Some(Declaration::Queue(vhost, read::queue(name, fields)?)),
            },
            Section::Bindings => {
                let (vhost, binding) = (vhost(fields)?, read::binding(fields)?);
                match &binding.destination {
                    Resource::Queue(name) if name.starts_with(RESERVED) => self.reserved(subject, fields),
                    _ => Some(Declaration::Binding(vhost, binding)),
                }
            }
        };
        let step = |declaration, password| Step { declaration, subject: subject.to_owned(), password };
        let limit = |limit: Limit| step(Declaration::Entity(Entity::Limit(limit)), None);
        self.limits.extend(limits.into_iter().map(limit));
        self.steps.extend(declaration.map(|declaration| step(declaration, password)));
        Ok(())
    }

    /// RabbitMQ exports queues that it has named itself, and passes over them in an import.
    fn reserved(&mut self, subject: &str, fields: &mut Fields) -> Option<Declaration> {
        self.warnings.add(format_args!("{subject} is left out: only a broker gives such a name"));
        fields.0.clear();
        None
    }

    /// Takes out the keys that mirrored classic queues, which RabbitMQ 4.0 has dropped too.
    fn policy(&mut self, subject: &str, policy: Policy) -> Option<Declaration> {
        let (obsolete, definition): (TableBuf, TableBuf) =
            policy.definition.as_table().iter().partition(|(key, _)| key.starts_with(b"ha-"));
        let keys: Vec<_> = obsolete.as_table().iter().map(|(key, _)| String::from_utf8_lossy(key)).collect();
        if !keys.is_empty() && definition.as_table().is_empty() {
            self.warnings.add(format_args!(
                "{subject} is left out, so one of lower priority may apply: it has only obsolete keys ({})",
                keys.join(", ")
            ));
            return None;
        }
        if !keys.is_empty() {
            self.warnings.add(format_args!("{subject}: obsolete keys are left out ({})", keys.join(", ")));
        }
        Some(Declaration::Entity(Entity::Policy(Policy { definition, ..policy })))
    }
}

fn name(fields: &mut Fields, key: &str) -> Result<Name> {
    let name = fields.need(key, Fields::name)?;
    if name.is_empty() { must_be(key, "more than an empty string") } else { Ok(name) }
}

fn vhost(fields: &mut Fields) -> Result<Name> {
    let missing = || Invalid("'vhost' is missing (import the file of one vhost into a vhost)".into());
    fields.name("vhost")?.ok_or_else(missing)
}

/// Names an entry in the words that the engine has for it, if it says enough for that.
fn subject(section: Section, fields: &Fields) -> Option<String> {
    let get = |key| fields.0.get(key)?.as_str();
    let named = |noun| get("name").map(|name| format!("{noun} '{name}'"));
    let subject = match section {
        Section::Vhosts => named("vhost")?,
        Section::Users => named("user")?,
        Section::Permissions => format!("permission of user '{}'", get("user")?),
        Section::TopicPermissions => {
            format!("topic permission of user '{}' for exchange '{}'", get("user")?, get("exchange")?)
        }
        Section::GlobalParameters => named("global parameter")?,
        Section::Parameters if get("component") == Some(OPERATOR_POLICY) => named("operator policy")?,
        Section::Parameters => named("parameter")?,
        Section::Policies => named("policy")?,
        Section::Exchanges => named("exchange")?,
        Section::Queues => named("queue")?,
        Section::Bindings => {
            let key = get("routing_key").unwrap_or_default();
            format!("binding from '{}' to '{}' with key '{key}'", get("source")?, get("destination")?)
        }
    };
    Some(get("vhost").map(|vhost| format!("{subject} in vhost '{vhost}'")).unwrap_or(subject))
}
