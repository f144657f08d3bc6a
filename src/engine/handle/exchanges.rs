//! Declaring and deleting exchanges.

use super::definitions::Addition;
use crate::engine::Engine;
use crate::engine::arguments::check_repeated;
use crate::engine::host::{Host, HostId};
use crate::engine::router::ALTERNATE_EXCHANGE;
use crate::model::{
    BindingFilter, DELAY_QUEUES, DELAYED_TYPE, Definition, ExchangeDefinition, ExchangeKind, Name,
    QUEUE_TYPE, QueueDefinition, QueueKind, RESERVED, Refusal, Reply, Resource, TableBuf, Value,
};

pub(super) fn check_not_default(exchange: &str) -> Result<(), Refusal> {
    if exchange.is_empty() { Err(Refusal::DefaultExchange) } else { Ok(()) }
}

impl Engine {
    pub(super) fn declare_exchange(
        &mut self,
        host: HostId,
        wanted: ExchangeDefinition,
    ) -> Result<Reply, Refusal> {
        let name = wanted.name.clone();
        let created = self.define(self.new_exchange(host, wanted)?)?;
        self.equip(host, &name);
        Ok(Reply::Exchange { created })
    }

    /// Gives a delayed exchange the queue that it holds messages in. A durable one keeps them all.
    pub(super) fn equip(&mut self, host: HostId, name: &Name) {
        let Host { router, name: vhost, .. } = &self.hosts[host];
        let Ok(&ExchangeDefinition { kind: ExchangeKind::Delayed, durable, .. }) = router.exchange(name)
        else {
            return;
        };
        if router.delays(name).is_some() {
            return;
        }
        let kind = if durable { QueueKind::Quorum } else { QueueKind::Classic };
        let arguments = TableBuf::from_iter([(QUEUE_TYPE, Value::text(kind.as_str()))]);
        let queue = QueueDefinition {
            name: format!("{DELAY_QUEUES}{name}").into(),
            durable,
            auto_delete: false,
            arguments,
        };
        let definition = Definition::Queue(self.next_queue, vhost.clone(), queue);
        self.put_definition(definition, durable).expect("it has no argument to refuse");
    }

    pub(super) fn new_exchange(&self, host: HostId, wanted: ExchangeDefinition) -> Result<Addition, Refusal> {
        check_not_default(&wanted.name)?;
        let resource = Resource::Exchange(wanted.name.clone());
        if let Ok(current) = self.hosts[host].router.exchange(&wanted.name) {
            Refusal::unless_equal(&resource, "type", wanted.kind, current.kind)?;
            Refusal::unless_equal(&resource, "durable", wanted.durable, current.durable)?;
            Refusal::unless_equal(&resource, "auto_delete", wanted.auto_delete, current.auto_delete)?;
            Refusal::unless_equal(&resource, "internal", wanted.internal, current.internal)?;
            check_repeated(&resource, ALTERNATE_EXCHANGE, &wanted.arguments, &current.arguments)?;
            if current.kind == ExchangeKind::Delayed {
                check_repeated(&resource, DELAYED_TYPE, &wanted.arguments, &current.arguments)?;
            }
            return Ok(None);
        }
        if wanted.name.starts_with(RESERVED) {
            return Err(Refusal::ReservedName(resource));
        }
        let durable = wanted.durable;
        Ok(Some((Definition::Exchange(self.hosts[host].name.clone(), wanted), durable)))
    }

    pub(super) fn check_exchange(&self, host: HostId, name: &Name) -> Result<Reply, Refusal> {
        check_not_default(name)?;
        self.hosts[host].router.exchange(name).map(|_| Reply::Exchange { created: false })
    }

    /// Deleting an exchange that is not there is no error.
    pub(super) fn delete_exchange(
        &mut self,
        host: HostId,
        name: &Name,
        if_unused: bool,
    ) -> Result<(), Refusal> {
        check_not_default(name)?;
        let resource = Resource::Exchange(name.clone());
        if name.starts_with(RESERVED) {
            return Err(Refusal::SystemExchange(resource));
        }
        if if_unused && self.has_bindings(host, name) {
            return Err(Refusal::InUse(resource));
        }
        self.drop_exchanges(host, vec![name.clone()]);
        Ok(())
    }

    pub(super) fn has_bindings(&self, host: HostId, source: &Name) -> bool {
        self.hosts[host].router.bindings(&BindingFilter::From(source.clone()), None).next().is_some()
    }
}
