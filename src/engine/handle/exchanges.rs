//! Declaring and deleting exchanges.

use crate::engine::Engine;
use crate::engine::arguments::check_repeated;
use crate::engine::router::ALTERNATE_EXCHANGE;
use crate::model::{BindingFilter, Definition, ExchangeDefinition, Name, Refusal, Reply, Resource};

/// Names that start with this are the broker's to give.
pub(super) const RESERVED: &str = "amq.";

pub(super) fn check_not_default(exchange: &str) -> Result<(), Refusal> {
    if exchange.is_empty() { Err(Refusal::DefaultExchange) } else { Ok(()) }
}

impl Engine {
    pub(super) fn declare_exchange(&mut self, wanted: ExchangeDefinition) -> Result<Reply, Refusal> {
        check_not_default(&wanted.name)?;
        let resource = Resource::Exchange(wanted.name.clone());
        if let Ok(current) = self.router.exchange(&wanted.name) {
            Refusal::unless_equal(&resource, "type", wanted.kind, current.kind)?;
            Refusal::unless_equal(&resource, "durable", wanted.durable, current.durable)?;
            Refusal::unless_equal(&resource, "auto_delete", wanted.auto_delete, current.auto_delete)?;
            Refusal::unless_equal(&resource, "internal", wanted.internal, current.internal)?;
            check_repeated(&resource, ALTERNATE_EXCHANGE, &wanted.arguments, &current.arguments)?;
            return Ok(Reply::Exchange { created: false });
        }
        if wanted.name.starts_with(RESERVED) {
            return Err(Refusal::ReservedName(resource));
        }
        let durable = wanted.durable;
        self.define(Definition::Exchange(wanted), durable)?;
        Ok(Reply::Exchange { created: true })
    }

    pub(super) fn check_exchange(&self, name: &Name) -> Result<Reply, Refusal> {
        check_not_default(name)?;
        self.router.exchange(name).map(|_| Reply::Exchange { created: false })
    }

    /// Deleting an exchange that is not there is no error.
    pub(super) fn delete_exchange(&mut self, name: &Name, if_unused: bool) -> Result<(), Refusal> {
        check_not_default(name)?;
        let resource = Resource::Exchange(name.clone());
        if name.starts_with(RESERVED) {
            return Err(Refusal::SystemExchange(resource));
        }
        if if_unused && self.has_bindings(name) {
            return Err(Refusal::InUse(resource));
        }
        self.drop_exchanges(vec![name.clone()]);
        Ok(())
    }

    pub(super) fn has_bindings(&self, source: &Name) -> bool {
        self.router.bindings(&BindingFilter::From(source.clone()), None).next().is_some()
    }
}
