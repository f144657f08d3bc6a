//! Binding and unbinding, and the auto-delete exchanges that go with their last binding.

use super::definitions::Addition;
use super::exchanges::check_not_default;
use crate::engine::Engine;
use crate::engine::host::HostId;
use crate::model::{
    Binding, BindingFilter, ConnectionId, Definition, DefinitionKey, Name, Refusal, Resource,
};

impl Engine {
    pub(super) fn bind(&mut self, connection: ConnectionId, binding: Binding) -> Result<(), Refusal> {
        self.define(self.new_binding(self.host_of(connection), Some(connection), binding)?).map(drop)
    }

    pub(super) fn new_binding(
        &self,
        host: HostId,
        by: Option<ConnectionId>,
        binding: Binding,
    ) -> Result<Addition, Refusal> {
        let binding = normalize(binding)?;
        self.check_ends(host, by, &binding)?;
        let (durable, host) = (self.is_durable(host, &binding), &self.hosts[host]);
        Ok((!host.router.is_bound(&binding))
            .then(|| (Definition::Binding(host.name.clone(), binding), durable)))
    }

    /// Removing a binding that is not there is no error, even if its ends are not there either.
    pub(super) fn unbind(&mut self, connection: ConnectionId, binding: Binding) -> Result<(), Refusal> {
        let (host, binding) = (self.host_of(connection), normalize(binding)?);
        if self.hosts[host].router.is_bound(&binding) {
            self.check_ends(host, Some(connection), &binding)?;
            let unused = self.drop_binding(host, binding);
            self.drop_exchanges(host, unused.into_iter().collect());
        }
        Ok(())
    }

    fn check_ends(&self, host: HostId, by: Option<ConnectionId>, binding: &Binding) -> Result<(), Refusal> {
        let router = &self.hosts[host].router;
        router.exchange(&binding.source)?;
        match &binding.destination {
            Resource::Queue(name) => self.queues[&router.queue(name)?].check_owner(by),
            Resource::Exchange(name) => router.exchange(name).map(drop),
        }
    }

    fn is_durable(&self, host: HostId, binding: &Binding) -> bool {
        let router = &self.hosts[host].router;
        let exchange = |name| router.exchange(name).is_ok_and(|exchange| exchange.durable);
        exchange(&binding.source)
            && match &binding.destination {
                Resource::Queue(name) => {
                    router.queue(name).is_ok_and(|id| self.queues[&id].definition.durable)
                }
                Resource::Exchange(name) => exchange(name),
            }
    }

    /// Removes a binding. Returns its source if that should go with it.
    pub(super) fn drop_binding(&mut self, host: HostId, binding: Binding) -> Option<Name> {
        let (source, durable) = (binding.source.clone(), self.is_durable(host, &binding));
        self.undefine(DefinitionKey::Binding(self.hosts[host].name.clone(), binding), durable);
        let auto_delete = self.hosts[host].router.exchange(&source).ok()?.auto_delete;
        (auto_delete && !self.has_bindings(host, &source)).then_some(source)
    }

    /// Removes bindings, and returns the sources that should go with them.
    pub(super) fn drop_bindings(&mut self, host: HostId, filter: &BindingFilter) -> Vec<Name> {
        let bindings: Vec<_> = self.hosts[host].router.bindings(filter, None).cloned().collect();
        bindings.into_iter().filter_map(|binding| self.drop_binding(host, binding)).collect()
    }

    /// Removes exchanges with their bindings, and in turn the auto-delete exchanges left with none.
    pub(super) fn drop_exchanges(&mut self, host: HostId, mut names: Vec<Name>) {
        while let Some(name) = names.pop() {
            let Ok(durable) = self.hosts[host].router.exchange(&name).map(|exchange| exchange.durable) else {
                continue;
            };
            self.drop_bindings(host, &BindingFilter::From(name.clone()));
            names.extend(self.drop_bindings(host, &BindingFilter::To(Resource::Exchange(name.clone()))));
            if let Some(delays) = self.hosts[host].router.delays(&name) {
                self.undefine(DefinitionKey::Queue(delays), durable);
            }
            self.undefine(DefinitionKey::Exchange(self.hosts[host].name.clone(), name), durable);
        }
    }
}

/// The order of arguments is no part of a binding's identity.
fn normalize(binding: Binding) -> Result<Binding, Refusal> {
    if let Resource::Exchange(destination) = &binding.destination {
        check_not_default(destination)?;
    }
    check_not_default(&binding.source)?;
    Ok(Binding { arguments: binding.arguments.as_table().sorted(), ..binding })
}
