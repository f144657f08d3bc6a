//! A broker's definitions as a file, with an entry on each line, so that two exports can be compared.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use serde_json::{Value as Json, json};

use super::file::Section;
use super::{CLUSTER_ID, OPERATOR_POLICY, VHOST_LIMITS, is_built_in, is_temporary, write};
use crate::broker::{Broker, CallError};
use crate::model::{
    Author, BindingFilter, Entity, Limit, Listing, Lookup, Name, PRODUCT, Query, RABBITMQ_VERSION, Resource,
};

/// The file, in parts. It has everything, or only what is in `vhost`.
pub async fn export(broker: &Broker, vhost: Option<Name>) -> Result<Vec<Vec<u8>>, CallError> {
    let mut entities = Vec::new();
    let is_wanted = |entity: &Entity| vhost.is_none() || entity.key().vhost() == vhost.as_ref();
    let take = |page: Listing| entities.extend(page.entities().into_iter().filter(is_wanted));
    broker.each_page(Query::Entities { after: None }, take).await?;

    let mut file = File::new(vhost.is_some());
    let mut limits = BTreeMap::<_, Vec<_>>::new();
    for entity in &entities {
        if let Entity::Limit(limit) = entity {
            limits.entry((limit.kind.is_for_vhosts(), &limit.holder)).or_default().push(limit);
        }
    }
    let limits_of = |is_vhost, holder| limits.get(&(is_vhost, holder)).map_or(&[][..], Vec::as_slice);
    for entity in &entities {
        match entity {
            Entity::Vhost(vhost) => {
                file.add_vhost(write::vhost(vhost), limits_of(true, &vhost.name));
                file.add_topology(broker, &vhost.name).await?;
            }
            Entity::User(user) => {
                file.add(Section::Users, write::user(user, limits_of(false, &user.name).iter().copied()));
            }
            Entity::Permission(permission) => file.add(Section::Permissions, write::permission(permission)),
            Entity::TopicPermission(permission) => {
                file.add(Section::TopicPermissions, write::topic_permission(permission));
            }
            Entity::Policy(policy) if policy.author == Author::Operator => {
                file.add_parameter(&policy.vhost, OPERATOR_POLICY, &policy.name, write::policy_value(policy));
            }
            Entity::Policy(policy) => file.add(Section::Policies, write::policy(policy)),
            Entity::Parameter(parameter) if *parameter.name != *CLUSTER_ID => {
                file.add(Section::GlobalParameters, write::global_parameter(parameter));
            }
            Entity::Parameter(_) | Entity::Limit(_) => {}
        }
    }
    Ok(file.finish())
}

struct File {
    is_of_one_vhost: bool,
    header: Json,
    /// The entries of each, as text.
    sections: BTreeMap<Section, Vec<u8>>,
}

impl File {
    fn new(is_of_one_vhost: bool) -> Self {
        let header = json!({
            "rabbit_version": RABBITMQ_VERSION,
            "rabbitmq_version": RABBITMQ_VERSION,
            "product_name": PRODUCT,
            "product_version": env!("CARGO_PKG_VERSION"),
            "rabbitmq_definition_format": if is_of_one_vhost { "single_virtual_host" } else { "cluster" },
        });
        let sections = Section::ALL.iter().filter(|section| !is_of_one_vhost || section.is_in_vhosts());
        Self { is_of_one_vhost, header, sections: sections.map(|section| (*section, Vec::new())).collect() }
    }

    fn add(&mut self, section: Section, mut entry: Json) {
        let Some(text) = self.sections.get_mut(&section) else { return };
        if let Some(fields) = entry.as_object_mut().filter(|_| self.is_of_one_vhost) {
            fields.remove("vhost");
        }
        let comma = if text.is_empty() { "" } else { "," };
        write!(text, "{comma}\n  {entry}").expect("memory takes any write");
    }

    fn add_parameter(&mut self, vhost: &str, component: &str, name: &str, value: Json) {
        let entry = json!({"vhost": vhost, "component": component, "name": name, "value": value});
        self.add(Section::Parameters, entry);
    }

    fn add_vhost(&mut self, entry: Json, limits: &[&Limit]) {
        let value = write::limits(limits.iter().copied());
        if self.is_of_one_vhost {
            self.header["original_vhost_name"] = entry["name"].clone();
            self.header["description"] = entry["description"].clone();
            self.header["metadata"] = entry["metadata"].clone();
            self.header["limits"] = value.clone();
        }
        if let Some(limit) = limits.first() {
            self.add_parameter(&limit.holder, VHOST_LIMITS, "limits", value);
        }
        self.add(Section::Vhosts, entry);
    }

    /// A binding goes in only with both of its ends, so the file imports even if clients declare meanwhile.
    async fn add_topology(&mut self, broker: &Broker, vhost: &Name) -> Result<(), CallError> {
        let within = |lookup| Query::In(vhost.clone(), lookup);
        let mut ends = BTreeSet::new();
        let exchanges = broker.each_page(within(Lookup::Exchanges { after: None }), |page| {
            for exchange in page.exchanges().into_iter().map(|status| status.definition) {
                if !is_built_in(&exchange.name) {
                    self.add(Section::Exchanges, write::exchange(vhost, &exchange));
                }
                ends.insert(Resource::Exchange(exchange.name));
            }
        });
        exchanges.await?;
        let queues = broker.each_page(within(Lookup::Queues { after: None }), |page| {
            for queue in page.queues() {
                if !queue.exclusive && !is_temporary(&queue.definition) {
                    self.add(Section::Queues, write::queue(vhost, &queue.definition));
                    ends.insert(Resource::Queue(queue.definition.name));
                }
            }
        });
        queues.await?;
        let all = Lookup::Bindings { filter: BindingFilter::All, after: None };
        let bindings = broker.each_page(within(all), |page| {
            for binding in page.bindings() {
                let source = Resource::Exchange(binding.source.clone());
                if ends.contains(&source) && ends.contains(&binding.destination) {
                    self.add(Section::Bindings, write::binding(vhost, &binding));
                }
            }
        });
        bindings.await
    }

    fn finish(self) -> Vec<Vec<u8>> {
        let mut header = self.header.to_string().into_bytes();
        // The sections go inside its closing brace.
        header.pop();
        let sections = self.sections.into_iter().flat_map(|(section, entries)| {
            let end = if entries.is_empty() { "]" } else { "\n]" };
            [format!(",\n\"{}\": [", section.key()).into(), entries, end.into()]
        });
        [header].into_iter().chain(sections).chain(["}\n".into()]).collect()
    }
}
