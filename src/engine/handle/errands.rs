//! What an operator's change leaves to do to every queue of a virtual host, a slice at a time.

use crate::engine::agenda::Errand;
use crate::engine::host::HostId;
use crate::engine::{Engine, SLICE};
use crate::model::{BindingFilter, DefinitionKey, EntityKey, EventKind, Owner};

/// Deleting a queue or an exchange is about as much work as matching this many patterns.
const DELETION_COST: usize = 16;

impl Engine {
    pub(super) fn reapply_policies(&mut self, host: HostId) {
        let errands = &mut self.agenda.errands;
        if !matches!(errands.back(), Some(Errand::ReapplyToExchanges(last, None)) if *last == host) {
            errands.push_back(Errand::ReapplyToExchanges(host, None));
        }
    }

    pub(in crate::engine) fn run_errands(&mut self) {
        let mut spent = 0;
        while spent < SLICE
            && let Some(errand) = self.agenda.errands.pop_front()
        {
            spent += match &errand {
                // An import that was undone may have made the host.
                Errand::ReapplyToExchanges(host, _) | Errand::ReapplyToQueues(host, _)
                    if !self.hosts.contains(*host) =>
                {
                    continue;
                }
                Errand::ReapplyToExchanges(host, _) | Errand::ReapplyToQueues(host, _) => {
                    1 + self.hosts[*host].policies.count()
                }
                Errand::Demolish(_) | Errand::Answer(..) => DELETION_COST,
            };
            self.step(errand).into_iter().for_each(|rest| self.agenda.errands.push_front(rest));
        }
    }

    /// Returns what is left of the errand.
    fn step(&mut self, errand: Errand) -> Option<Errand> {
        match errand {
            Errand::ReapplyToExchanges(host, after) => {
                Some(match self.reapply_to_next_exchange(host, after) {
                    None => Errand::ReapplyToQueues(host, None),
                    done => Errand::ReapplyToExchanges(host, done),
                })
            }
            Errand::ReapplyToQueues(host, after) => {
                self.reapply_to_next_queue(host, after).map(|done| Errand::ReapplyToQueues(host, Some(done)))
            }
            Errand::Demolish(host) => self.demolish_some(host).then_some(errand),
            Errand::Answer(to, label, reply) => {
                self.clients.get(to.connection)?;
                self.send(to, self.storage.journal.defined_at, EventKind::Replied(label, reply));
                None
            }
        }
    }

    /// Deletes one thing in a host, or else the host. Returns whether the host is still there.
    fn demolish_some(&mut self, host: HostId) -> bool {
        let (name, router) = (self.hosts[host].name.clone(), &self.hosts[host].router);
        if let Some(row) = self.storage.rows.first_of(Owner::Vhost(name.clone())) {
            self.set_row(row, None, true);
            return true;
        }
        let queue = router.queues.after(None).next().copied();
        let binding = router.bindings(&BindingFilter::All, None).next().cloned();
        match (queue, binding, router.any_declared_exchange()) {
            (Some(queue), ..) => self.drop_queue(queue),
            (_, Some(binding), _) => _ = self.drop_binding(host, binding),
            (.., Some(exchange)) => self.drop_exchanges(host, vec![exchange.name.clone()]),
            _ => self.undefine(DefinitionKey::Entity(EntityKey::Vhost(name)), true),
        }
        self.hosts.contains(host)
    }
}
