//! Binding and unbinding, and the auto-delete exchanges that go with their last binding.

use super::exchanges::check_not_default;
use crate::engine::Engine;
use crate::model::{
    Binding, BindingFilter, ConnectionId, Definition, DefinitionKey, Name, Refusal, Resource,
};

impl Engine {
    pub(super) fn bind(&mut self, connection: ConnectionId, binding: Binding) -> Result<(), Refusal> {
        let binding = normalize(binding)?;
        self.check_ends(connection, &binding)?;
        if self.router.is_bound(&binding) {
            return Ok(());
        }
        let durable = self.is_durable(&binding);
        self.define(Definition::Binding(binding), durable)
    }

    /// Removing a binding that is not there is no error, even if its ends are not there either.
    pub(super) fn unbind(&mut self, connection: ConnectionId, binding: Binding) -> Result<(), Refusal> {
        let binding = normalize(binding)?;
        if self.router.is_bound(&binding) {
            self.check_ends(connection, &binding)?;
            let unused = self.drop_binding(binding);
            self.drop_exchanges(unused.into_iter().collect());
        }
        Ok(())
    }

    fn check_ends(&self, connection: ConnectionId, binding: &Binding) -> Result<(), Refusal> {
        self.router.exchange(&binding.source)?;
        match &binding.destination {
            Resource::Queue(name) => self.accessible_queue(connection, name).map(drop),
            Resource::Exchange(name) => self.router.exchange(name).map(drop),
        }
    }

    fn is_durable(&self, binding: &Binding) -> bool {
        let exchange = |name| self.router.exchange(name).is_ok_and(|exchange| exchange.durable);
        exchange(&binding.source)
            && match &binding.destination {
                Resource::Queue(name) => {
                    self.router.queue(name).is_ok_and(|id| self.queues[&id].definition.durable)
                }
                Resource::Exchange(name) => exchange(name),
            }
    }

    /// Removes a binding. Returns its source if that should go with it.
    fn drop_binding(&mut self, binding: Binding) -> Option<Name> {
        let (source, durable) = (binding.source.clone(), self.is_durable(&binding));
        self.undefine(DefinitionKey::Binding(binding), durable);
        (self.router.exchange(&source).ok()?.auto_delete && !self.has_bindings(&source)).then_some(source)
    }

    /// Removes bindings, and returns the sources that should go with them.
    pub(super) fn drop_bindings(&mut self, filter: &BindingFilter) -> Vec<Name> {
        let bindings: Vec<_> = self.router.bindings(filter, None).cloned().collect();
        bindings.into_iter().filter_map(|binding| self.drop_binding(binding)).collect()
    }

    /// Removes exchanges with their bindings, and in turn the auto-delete exchanges left with none.
    pub(super) fn drop_exchanges(&mut self, mut names: Vec<Name>) {
        while let Some(name) = names.pop() {
            let Ok(durable) = self.router.exchange(&name).map(|exchange| exchange.durable) else { continue };
            self.drop_bindings(&BindingFilter::From(name.clone()));
            names.extend(self.drop_bindings(&BindingFilter::To(Resource::Exchange(name.clone()))));
            self.undefine(DefinitionKey::Exchange(name), durable);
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
