//! SEND, and transactions. The engine holds a transaction's publishes, on a channel of their own, and its settlements join
//! them at the commit.

use foldhash::{HashMap, HashSet};

use super::codec::Frame;
use super::connection::Connection;
use super::consuming::Settlement;
use super::destination::{Destination, REPLY_QUEUE, TEMP_QUEUE};
use super::fault::Fault;
use super::{MAIN, arguments, content};
use crate::broker::Limits;
use crate::model::{
    Call, ChannelNumber, Command, Control, Draft, Name, Parts, Properties, QueueDefinition, Refusal, Request,
    Topology, TransactionStep,
};

/// The most queues that a connection remembers having declared.
const MAX_DECLARED: usize = 10_000;

pub struct Sending {
    declared: HashSet<Name>,
    transactions: HashMap<Name, Transaction>,
    /// The channels of those that have ended.
    spare: Vec<ChannelNumber>,
    max_transactions: usize,
    /// The settlements in all of them, and the limit on those.
    deferred: usize,
    max_deferred: usize,
}

struct Transaction {
    channel: ChannelNumber,
    settlements: Vec<Settlement>,
}

/// `durable` and `auto_delete` are what holds where the frame does not say.
pub fn declaration(
    frame: &Frame<'_>,
    name: Name,
    durable: bool,
    auto_delete: bool,
) -> Result<Topology, Fault> {
    // On a SEND, `persistent` is about the message.
    let persistent = if frame.command == "SEND" { None } else { frame.flag("persistent")? };
    let definition = QueueDefinition {
        name,
        durable: frame.flag("durable")?.or(persistent.filter(|is_set| *is_set)).unwrap_or(durable),
        auto_delete: frame.flag("auto-delete")?.unwrap_or(auto_delete),
        arguments: arguments::of_queue(frame)?,
    };
    Ok(Topology::DeclareQueue {
        definition,
        exclusive: frame.flag("exclusive")? == Some(true),
        server_named: false,
    })
}

fn unknown(name: &str) -> Fault {
    Fault::new("Bad transaction", format_args!("no transaction '{name}' has begun"))
}

impl Sending {
    pub fn new(limits: &Limits) -> Self {
        let (declared, transactions, spare) = Default::default();
        let (max_transactions, max_deferred) = (limits.channels - 1, limits.quotas.unacked);
        Self { declared, transactions, spare, max_transactions, deferred: 0, max_deferred }
    }

    pub fn defer(&mut self, name: &str, settlement: Settlement) -> Result<(), Fault> {
        if self.deferred >= self.max_deferred {
            return Err(Fault::new(
                "Bad transaction",
                Refusal::LimitReached { setting: "max_unacked", limit: self.max_deferred },
            ));
        }
        self.transactions.get_mut(name).ok_or_else(|| unknown(name))?.settlements.push(settlement);
        self.deferred += 1;
        Ok(())
    }

    fn end(&mut self, frame: &Frame<'_>) -> Result<Transaction, Fault> {
        let name = frame.require("transaction")?;
        let transaction = self.transactions.remove(name).ok_or_else(|| unknown(name))?;
        self.deferred -= transaction.settlements.len();
        self.spare.push(transaction.channel);
        Ok(transaction)
    }
}

impl Connection {
    /// Declares the queue of a `/queue` destination. As in RabbitMQ, the frames that follow need not repeat its arguments.
    pub(super) fn declare_once(&mut self, frame: &Frame<'_>, name: &str) -> Result<(), Fault> {
        let is_known = self.sending.declared.contains(name);
        if is_known && frame.command == "SEND" {
            return Ok(());
        }
        let declaration = declaration(frame, name.into(), true, false)?;
        // A subscription that repeats them may be making anew a queue that has gone by itself.
        let is_bare = |queue: &QueueDefinition| !queue.auto_delete && queue.arguments.as_table().is_empty();
        if is_known
            && matches!(&declaration, Topology::DeclareQueue { definition, .. } if is_bare(definition))
        {
            return Ok(());
        }
        if self.sending.declared.len() < MAX_DECLARED {
            self.sending.declared.insert(name.into());
        }
        self.ask(declaration);
        Ok(())
    }

    pub(super) fn send(&mut self, frame: &Frame<'_>) -> Result<(), Fault> {
        let destination = Destination::parse(frame.require("destination")?)?;
        let within =
            |name| self.sending.transactions.get(name).map(|open| open.channel).ok_or_else(|| unknown(name));
        let channel = frame.get("transaction").map_or(Ok(MAIN), within)?;
        let (headers, properties) = (content::headers(frame)?, content::properties(frame)?);
        let (address, reply_to) = (frame.get("reply-to"), content::short(frame, "reply-to")?);
        let temporary = address
            .filter(|address| address.starts_with(TEMP_QUEUE))
            .map(|address| self.reply_queue(address));
        let named = address.and_then(|address| address.strip_prefix(REPLY_QUEUE));
        let properties = Properties {
            headers: Some(headers.as_table()).filter(|headers| !headers.is_empty()),
            reply_to: temporary.as_deref().or(named).map(str::as_bytes).or(reply_to),
            ..properties
        };

        let ((exchange, key), raw) = (destination.route(), properties.to_bytes());
        let parts = Parts {
            exchange: exchange.as_bytes(),
            routing_key: key.as_bytes(),
            properties: &raw,
            body: frame.body,
            ..Parts::default()
        };
        let draft = self.terms.sender.iter().try_for_each(|user| properties.check_user_id(user));
        let draft = draft.and_then(|()| Draft::new(parts, &properties, frame.body.len()));
        let message = draft.map_err(|refusal| Fault::refused(&refusal, &self.terms.vhost))?.finish();
        if let Destination::Queue(name) = &destination {
            self.declare_once(frame, name)?;
        }
        if channel == MAIN {
            self.expect_confirm();
        }
        // The queue may have gone since it was declared, and then no receipt may say that it has the message.
        let mandatory =
            matches!(destination, Destination::Queue(_)) && channel == MAIN && frame.get("receipt").is_some();
        let size = message.as_bytes().len();
        self.requests.push(Request::new(channel, self.label, Command::Publish { message, mandatory }), size);
        Ok(())
    }

    pub(super) fn begin(&mut self, frame: &Frame<'_>) -> Result<(), Fault> {
        let (name, Sending { transactions, spare, max_transactions, .. }) =
            (frame.require("transaction")?, &mut self.sending);
        content::short(frame, "transaction")?;
        if transactions.contains_key(name) {
            return Err(Fault::new(
                "Bad transaction",
                format_args!("the transaction '{name}' has begun already"),
            ));
        } else if transactions.len() >= *max_transactions {
            return Err(Fault::new(
                "Bad transaction",
                format_args!("{max_transactions} are open, which is the limit (see max_channels)"),
            ));
        }
        let channel = spare.pop().unwrap_or_else(|| {
            let channel = MAIN + 1 + transactions.len() as ChannelNumber;
            self.requests.ask(channel, self.label, Control::OpenChannel);
            self.requests.ask(channel, self.label, Call::Transaction(TransactionStep::Begin));
            channel
        });
        transactions.insert(name.into(), Transaction { channel, settlements: Vec::new() });
        Ok(())
    }

    pub(super) fn commit(&mut self, frame: &Frame<'_>) -> Result<(), Fault> {
        let Transaction { channel, settlements } = self.sending.end(frame)?;
        // The ping drops the commit if something before it, such as a declare, has been refused.
        let mut commands = vec![Control::Ping.into()];
        settlements
            .into_iter()
            .try_for_each(|settlement| self.consuming.settle(settlement, &mut commands))?;
        let commit = Request::new(channel, self.label, Call::Transaction(TransactionStep::Commit));
        let (size, rest) = (
            size_of_val(&*commands),
            commands.into_iter().map(|command| Request::new(MAIN, self.label, command)),
        );
        self.requests.push(Request::together([commit].into_iter().chain(rest)), size);
        Ok(())
    }

    pub(super) fn abort(&mut self, frame: &Frame<'_>) -> Result<(), Fault> {
        let channel = self.sending.end(frame)?.channel;
        self.requests.ask(channel, self.label, Call::Transaction(TransactionStep::Rollback));
        Ok(())
    }
}
