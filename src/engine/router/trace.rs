//! The way that a message would take, step by step, for an operator to see.

use std::collections::{BTreeSet, VecDeque};

use super::matcher::{Matcher, Target};
use super::topic::Scratch;
use super::{Exchange, Router};
use crate::model::{
    Binding, BindingFilter, Message, Name, QueueId, Refusal, Resource, Route, RouteStep, TableBuf,
};

/// The bindings that one trace may try. Each takes about a microsecond, in which nobody else is served.
const MAX_TRIES: usize = 10_000;

impl Router {
    pub fn trace(&self, message: &Message, name_of: impl Fn(QueueId) -> Name) -> Result<Route, Refusal> {
        let first = &self.exchange(&String::from_utf8_lossy(message.parts().exchange).into())?.name;
        let (mut pending, mut seen) = (VecDeque::from([first.clone()]), BTreeSet::new());
        let (mut queues, mut steps, mut tries) = (BTreeSet::new(), Vec::new(), 0);
        while let Some(name) = pending.pop_front() {
            let Some(exchange) = self.exchanges.get(name.as_bytes()).filter(|_| seen.insert(name.clone()))
            else {
                continue;
            };
            let bindings = self.matching(exchange, message, &name_of, &mut tries)?;
            let alternate = exchange.alternate.clone().filter(|_| bindings.is_empty());
            pending.extend(alternate.clone());
            for binding in &bindings {
                match binding.destination.clone() {
                    Resource::Queue(queue) => _ = queues.insert(queue),
                    Resource::Exchange(next) => pending.push_back(next),
                }
            }
            steps.push(RouteStep { exchange: name, kind: exchange.definition.kind, bindings, alternate });
        }
        Ok(Route { queues: queues.into_iter().collect(), steps })
    }

    fn matching(
        &self,
        exchange: &Exchange,
        message: &Message,
        name_of: impl Fn(QueueId) -> Name,
        tries: &mut usize,
    ) -> Result<Vec<Binding>, Refusal> {
        let (source, parts, mut scratch) = (&exchange.definition.name, message.parts(), Scratch::default());
        if source.is_empty() {
            let names = parts.routing_keys().filter_map(|key| self.queues.get(key)).map(|id| name_of(*id));
            let implied = |key: Name| {
                let (source, destination) = (source.clone(), Resource::Queue(key.clone()));
                Binding { source, destination, key, arguments: TableBuf::default() }
            };
            return Ok(names.map(implied).collect());
        }
        let mut targets = BTreeSet::new();
        exchange.matcher.find(message, parts, &mut scratch, &mut |target| _ = targets.insert(target));

        // A matcher knows only targets, so each binding that leads to one is tried alone.
        let mut bindings = Vec::new();
        for target in targets {
            let inbound = BindingFilter::To(match target {
                Target::Queue(id) => Resource::Queue(name_of(*id)),
                Target::Exchange(name) => Resource::Exchange(name.clone()),
            });
            for binding in self.bindings(&inbound, None).filter(|binding| binding.source == *source) {
                *tries += 1;
                if *tries > MAX_TRIES {
                    return Err(Refusal::RouteTooWide { limit: MAX_TRIES });
                }
                let mut alone = Matcher::new(&exchange.definition).expect("the exchange has been declared");
                alone.add(binding, target.clone()).expect("the binding has been made");
                let mut matches = false;
                alone.find(message, parts, &mut scratch, &mut |_| matches = true);
                bindings.extend(matches.then(|| binding.clone()));
            }
        }
        Ok(bindings)
    }
}
