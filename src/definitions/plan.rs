//! What a file asks for, entry by entry, and what of it cannot be had.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::{Fields, Invalid, Result, must_be};
use super::file::Section;
use super::notes::Notes;
use super::{CLUSTER_ID, OPERATOR_POLICY, VHOST_LIMITS, is_built_in, is_temporary, mirroring, read};
use crate::model::{Author, Declaration, Entity, Limit, Name, Parameter, Resource, Vhost, resource_name};

#[derive(Default)]
pub struct Plan {
    /// Those that the broker has. An entry changes only what it mentions of one.
    pub vhosts: BTreeMap<Name, Vhost>,
    steps: Vec<Step>,
    /// They come last, since a vhost may have more queues than it can now declare.
    limits: Vec<Step>,
    /// Entries that cannot be honoured.
    pub problems: Notes,
    pub warnings: Notes,
    unknown_fields: BTreeSet<(Section, String)>,
    /// The queues that are left out with their bindings, by virtual host.
    temporary: BTreeSet<(Name, Resource)>,
}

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
        mirroring::remove(&mut self.steps, &mut self.warnings);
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
                let name = name(fields, "name")?;
                let old = self.vhosts.remove(&name).unwrap_or_else(|| Vhost { name, ..Vhost::default() });
                let vhost = read::vhost(old, fields)?;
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
                        entity(Entity::Policy(read::policy(vhost, Author::Operator, name, fields)?))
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
                entity(Entity::Policy(read::policy(vhost, Author::User, name, fields)?))
            }
            Section::Exchanges => {
                let (vhost, name) = (vhost(fields)?, resource_name(&fields.need("name", Fields::name)?));
                if is_built_in(&name) {
                    fields.0.clear();
                    self.leave_out(subject, "only a broker makes such an exchange")
                } else {
                    Some(Declaration::Exchange(vhost, read::exchange(name, fields)?))
                }
            }
            Section::Queues => {
                let vhost = vhost(fields)?;
                let queue = read::queue(resource_name(&name(fields, "name")?), fields)?;
                if is_temporary(&queue) {
                    self.temporary.insert((vhost, Resource::Queue(queue.name)));
                    self.leave_out(subject, "it is a client's temporary queue")
                } else {
                    Some(Declaration::Queue(vhost, queue))
                }
            }
            Section::Bindings => {
                let (vhost, binding) = (vhost(fields)?, read::binding(fields)?);
                let is_kept = !self.temporary.contains(&(vhost.clone(), binding.destination.clone()));
                is_kept.then_some(Declaration::Binding(vhost, binding))
            }
        };
        let step = |declaration, password| Step { declaration, subject: subject.to_owned(), password };
        let limit = |limit: Limit| step(Declaration::Entity(Entity::Limit(limit)), None);
        self.limits.extend(limits.into_iter().map(limit));
        self.steps.extend(declaration.map(|declaration| step(declaration, password)));
        Ok(())
    }

    fn leave_out(&mut self, subject: &str, why: &str) -> Option<Declaration> {
        self.warnings.add(format_args!("{subject} is left out: {why}"));
        None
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
