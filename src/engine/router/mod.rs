//! Exchanges and bindings: from a message to the queues that get it.

mod directory;
mod hash;
mod headers;
mod matcher;
mod topic;
mod trace;

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use directory::Directory;
use matcher::{Matcher, Target};

use super::arguments::{Arguments, name};
use crate::model::{
    Applied, Binding, BindingFilter, DELAY_QUEUES, ExchangeDefinition, ExchangeKind, ExchangeStatus, Message,
    Meter, Name, Parts, QueueId, Refusal, Resource, TableBuf, Timestamp,
};

pub const ALTERNATE_EXCHANGE: &str = "alternate-exchange";

const PREDECLARED: [(&str, ExchangeKind, bool); 7] = [
    ("", ExchangeKind::Direct, false),
    ("amq.direct", ExchangeKind::Direct, false),
    ("amq.fanout", ExchangeKind::Fanout, false),
    ("amq.headers", ExchangeKind::Headers, false),
    ("amq.match", ExchangeKind::Headers, false),
    ("amq.rabbitmq.trace", ExchangeKind::Topic, true),
    ("amq.topic", ExchangeKind::Topic, false),
];

pub struct Exchange {
    pub definition: ExchangeDefinition,
    /// Gets the messages that match no binding.
    alternate: Option<Name>,
    applied: Option<Arc<Applied>>,
    matcher: Matcher,
    /// The queue in which a delayed exchange holds messages.
    pub delays: Option<QueueId>,
    /// The messages that clients have published to it, and their copies in queues.
    flow: Meter<2>,
}

impl Exchange {
    /// Takes the policies that apply to it now. Its own argument holds over them.
    pub fn apply(&mut self, applied: Option<Arc<Applied>>) {
        let by_policy = applied.as_ref().and_then(|applied| applied.definition.get(ALTERNATE_EXCHANGE));
        let alternate = self
            .definition
            .arguments
            .get(ALTERNATE_EXCHANGE)
            .or(by_policy)
            .and_then(|value| name(value).ok());
        // Clients give the empty name for none, and do not mean the default exchange.
        (self.alternate, self.applied) = (alternate.filter(|name| !name.is_empty()), applied);
    }

    pub fn status(&self, scheduled_in: impl Fn(QueueId) -> u64, now: Timestamp) -> ExchangeStatus {
        let [published, routed] = self.flow.read(now);
        ExchangeStatus {
            definition: self.definition.clone(),
            applied: self.applied.clone(),
            published,
            routed,
            delayed: self.delays.map(scheduled_in),
        }
    }
}

/// Changes whenever a route may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Revision(u64);

/// Sorts by destination first.
#[derive(PartialEq, Eq)]
struct Inbound(Arc<Binding>);

impl Ord for Inbound {
    fn cmp(&self, Self(other): &Self) -> Ordering {
        (&self.0.destination, &self.0).cmp(&(&other.destination, other))
    }
}

impl PartialOrd for Inbound {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Router {
    pub revision: Revision,
    pub exchanges: Directory<Exchange>,
    /// Also the bindings of the default exchange.
    pub queues: Directory<QueueId>,
    /// The same bindings in order of source and in order of destination.
    bindings: BTreeSet<Arc<Binding>>,
    inbound: BTreeSet<Inbound>,
    scratch: topic::Scratch,
    last: LastRoute,
}

/// Messages come in batches, and mostly go the way of the one before.
#[derive(Default)]
struct LastRoute {
    /// None if it depended on more than the exchange and the routing key.
    revision: Option<Revision>,
    exchange: Vec<u8>,
    routing_key: Vec<u8>,
    entrance: Entrance,
    /// Of the exchange in its directory, unless it is missing.
    position: usize,
    queues: Vec<QueueId>,
}

/// Whether clients may publish to an exchange.
#[derive(Clone, Copy, Default)]
pub enum Entrance {
    #[default]
    Missing,
    Internal,
    Open,
}

impl Router {
    pub fn new() -> Self {
        let mut router = Self {
            revision: Revision::default(),
            exchanges: Directory::default(),
            queues: Directory::default(),
            bindings: BTreeSet::new(),
            inbound: BTreeSet::new(),
            scratch: topic::Scratch::default(),
            last: LastRoute::default(),
        };
        for (name, kind, internal) in PREDECLARED {
            let (name, arguments) = (name.into(), TableBuf::default());
            let exchange =
                ExchangeDefinition { name, kind, durable: true, auto_delete: false, internal, arguments };
            router.add_exchange(exchange, None).expect("these have no arguments to refuse");
        }
        router
    }

    pub fn revise(&mut self) {
        self.revision.0 += 1;
    }

    pub fn add_exchange(
        &mut self,
        definition: ExchangeDefinition,
        applied: Option<Arc<Applied>>,
    ) -> Result<(), Refusal> {
        let arguments = Arguments::new(Resource::Exchange(definition.name.clone()), &definition.arguments);
        arguments.check_text(ALTERNATE_EXCHANGE)?;
        arguments.get(ALTERNATE_EXCHANGE, name)?;
        let matcher = Matcher::new(&definition)?;
        let mut exchange =
            Exchange { definition, alternate: None, applied: None, matcher, delays: None, flow: Meter::ZERO };
        exchange.apply(applied);
        self.exchanges.insert(exchange.definition.name.clone(), exchange);
        Ok(())
    }

    pub fn exchange(&self, name: &Name) -> Result<&ExchangeDefinition, Refusal> {
        let exchange = self.exchanges.get(name.as_bytes()).map(|exchange| &exchange.definition);
        exchange.ok_or_else(|| Refusal::NotFound(Resource::Exchange(name.clone())))
    }

    pub fn queue(&self, name: &Name) -> Result<QueueId, Refusal> {
        self.queues
            .get(name.as_bytes())
            .copied()
            .ok_or_else(|| Refusal::NotFound(Resource::Queue(name.clone())))
    }

    /// Makes a queue known by its name, or with none, unknown. One for delays is known only to its exchange.
    pub fn name_queue(&mut self, name: &Name, id: Option<QueueId>) {
        let exchange =
            name.strip_prefix(DELAY_QUEUES).and_then(|name| self.exchanges.get_mut(name.as_bytes()));
        match (exchange, id) {
            (Some(exchange), _) => exchange.delays = id,
            (None, Some(id)) => self.queues.insert(name.clone(), id),
            (None, None) => self.queues.remove(name),
        }
    }

    /// The queue in which an exchange holds messages.
    pub fn delays(&self, exchange: &Name) -> Option<QueueId> {
        self.exchanges.get(exchange.as_bytes())?.delays
    }

    /// One of the exchanges that are not the broker's own.
    pub fn any_declared_exchange(&self) -> Option<&ExchangeDefinition> {
        let mut all = self.exchanges.after(None).map(|exchange| &exchange.definition);
        all.find(|exchange| PREDECLARED.iter().all(|(name, ..)| **name != *exchange.name))
    }

    pub fn is_bound(&self, binding: &Binding) -> bool {
        self.bindings.contains(binding)
    }

    fn ends(&mut self, binding: &Binding) -> Result<(&mut Matcher, Target), Refusal> {
        let target = match &binding.destination {
            Resource::Queue(name) => Target::Queue(self.queue(name)?),
            Resource::Exchange(name) => Target::Exchange(self.exchange(name)?.name.clone()),
        };
        let source = self.exchanges.get_mut(binding.source.as_bytes());
        let source = source.ok_or_else(|| Refusal::NotFound(Resource::Exchange(binding.source.clone())))?;
        Ok((&mut source.matcher, target))
    }

    /// Adds a binding that is not there yet.
    pub fn bind(&mut self, binding: Binding) -> Result<(), Refusal> {
        let (matcher, target) = self.ends(&binding)?;
        matcher.add(&binding, target)?;
        let binding = Arc::new(binding);
        self.inbound.insert(Inbound(binding.clone()));
        self.bindings.insert(binding);
        Ok(())
    }

    pub fn unbind(&mut self, binding: &Binding) {
        let Some(binding) = self.bindings.take(binding) else { return };
        let (matcher, target) = self.ends(&binding).expect("a binding is removed before its ends");
        matcher.remove(&binding, &target);
        self.inbound.remove(&Inbound(binding));
    }

    /// The bindings that pass `filter`, in order, from the one that follows `after`.
    pub fn bindings<'a>(
        &'a self,
        filter: &'a BindingFilter,
        after: Option<Binding>,
    ) -> Box<dyn Iterator<Item = &'a Binding> + 'a> {
        // No binding has the default exchange as its source, or a queue with no name as its destination.
        let (source, destination) = match filter {
            BindingFilter::All => ("", Resource::Queue("".into())),
            BindingFilter::From(source) => (&**source, Resource::Queue("".into())),
            BindingFilter::To(destination) => ("", destination.clone()),
        };
        let before_all =
            || Binding { source: source.into(), destination, key: "".into(), arguments: TableBuf::default() };
        let after = Arc::new(after.unwrap_or_else(before_all));
        match filter {
            BindingFilter::To(destination) => {
                let rest = self.inbound.range((Bound::Excluded(Inbound(after)), Bound::Unbounded));
                Box::new(
                    rest.map(|Inbound(binding)| &**binding)
                        .take_while(|binding| binding.destination == *destination),
                )
            }
            BindingFilter::All | BindingFilter::From(_) => {
                let rest = self.bindings.range::<Arc<Binding>, _>((Bound::Excluded(after), Bound::Unbounded));
                let wanted = move |binding: &&Binding| {
                    matches!(filter, BindingFilter::All) || &*binding.source == source
                };
                Box::new(rest.map(Arc::as_ref).take_while(wanted))
            }
        }
    }

    /// Makes `queues` those that get `message`, each once and in order.
    #[inline]
    pub fn route(&mut self, message: &Message, queues: &mut Vec<QueueId>) -> Entrance {
        let (Parts { exchange, routing_key, copies, .. }, last) = (message.parts(), &self.last);
        let is_known = last.revision == Some(self.revision) && copies.is_empty();
        if !is_known || last.routing_key != routing_key || last.exchange != exchange {
            self.find_route(exchange, message);
        }
        queues.clone_from(&self.last.queues);
        self.last.entrance
    }

    /// The same for a message that a delayed exchange has held, wherever it was published.
    pub fn route_from(&mut self, exchange: &str, message: &Message, queues: &mut Vec<QueueId>) {
        self.find_route(exchange.as_bytes(), message);
        queues.clone_from(&self.last.queues);
    }

    /// Counts a publish to the exchange of the last route, which must be there.
    #[inline]
    pub fn count(&mut self, copies: usize, now: Timestamp) {
        let flow = &mut self.exchanges.at(self.last.position).flow;
        flow.add(0, 1, now);
        flow.add(1, copies as u64, now);
    }

    #[inline(never)]
    fn find_route(&mut self, start: &[u8], message: &Message) {
        let (parts, LastRoute { revision, exchange, routing_key, entrance, position, queues }) =
            (message.parts(), &mut self.last);
        start.clone_into(exchange);
        parts.routing_key.clone_into(routing_key);
        queues.clear();
        (*revision, *entrance) = (parts.copies.is_empty().then_some(self.revision), Entrance::Missing);
        let Some((at, first)) = self.exchanges.find(start) else { return };
        *position = at;
        *entrance = if first.definition.internal { Entrance::Internal } else { Entrance::Open };

        // Both stay empty, and unallocated, unless exchanges lead to exchanges.
        let (mut pending, mut seen) = (Vec::<&Name>::new(), BTreeSet::new());
        let mut exchange = first;
        'exchanges: loop {
            let mut matched = false;
            revision.take_if(|_| !exchange.matcher.goes_by_key() || exchange.delays.is_some());
            if exchange.definition.name.is_empty() {
                parts.routing_keys().for_each(|key| queues.extend(self.queues.get(key)));
            }
            if let Some(delays) = exchange.delays.filter(|_| message.delay().is_some()) {
                queues.push(delays);
            } else {
                exchange.matcher.find(message, parts, &mut self.scratch, &mut |target| {
                    matched = true;
                    match target {
                        Target::Queue(queue) => push_unique(queues, *queue),
                        Target::Exchange(name) => push_unique(&mut pending, name),
                    }
                });
                pending.extend(exchange.alternate.as_ref().filter(|_| !matched));
            }
            while let Some(name) = pending.pop() {
                if let Some(next) = self.exchanges.get(name.as_bytes())
                    && *name != first.definition.name
                    && seen.insert(name)
                {
                    exchange = next;
                    continue 'exchanges;
                }
            }
            break;
        }
        if queues.len() > 1 {
            queues.sort_unstable();
            queues.dedup();
        }
    }
}

/// Pushes `item`. Repeats are dropped whenever the list would have to grow, since many keys may match the
/// same bindings.
#[inline]
fn push_unique<T: Ord>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.sort_unstable();
        list.dedup();
        list.reserve(list.len());
    }
    list.push(item);
}
