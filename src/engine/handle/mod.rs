//! The engine's operations, a file for each. This one sends a request to the right one.

mod admin;
mod admit;
mod append;
mod authorize;
mod bindings;
mod browse;
mod checkpoint;
mod chores;
mod compact;
mod connections;
mod consume;
mod dead_letter;
mod deduplicate;
mod definitions;
mod dispatch;
mod due;
mod entities;
mod errands;
mod exchanges;
mod expire;
mod groups;
mod import;
mod list;
mod merge;
mod moves;
mod policies;
mod publish;
mod queues;
mod recover;
mod replica;
mod retire;
mod rows;
mod seats;
mod settle;
mod streams;
mod together;
mod transactions;
mod turn;
mod wait;

use std::collections::VecDeque;
use std::mem;

pub(super) use compact::Compactions;
pub(super) use groups::Searches;

use super::Engine;
use super::delivery::{Channel, Origin};
use super::host::HostId;
use crate::model::{
    AT_ONCE, Call, Command, ConnectionId, Control, Event, EventKind, Index, Label, Refusal, Reply, Request,
    Topology,
};

impl Engine {
    /// Serves a connection's requests from the front, until one must wait for the disk or for its client to
    /// read, or the `budget` is spent. That is in messages that join or leave a queue. What is left should be
    /// offered again after the next input, or at once if anything was served.
    pub fn handle_requests(
        &mut self,
        connection: ConnectionId,
        requests: &mut VecDeque<Request>,
        budget: &mut usize,
    ) {
        while *budget > 0
            && let Some(request) = requests.pop_front_if(|request| self.admits(connection, request))
        {
            self.effort = 0;
            self.serve(connection, request);
            *budget = budget.saturating_sub(self.effort.max(1));
        }
    }

    /// Serves a request, or gives it back if it must wait.
    #[cfg(any(test, fuzzing))]
    pub fn handle_request(&mut self, connection: ConnectionId, request: Request) -> Result<(), Request> {
        let mut requests = VecDeque::from([request]);
        self.handle_requests(connection, &mut requests, &mut 1);
        requests.pop_front().map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn serve(&mut self, connection: ConnectionId, request: Request) {
        let origin = Origin { connection, channel: request.channel };
        let outcome = match request.command {
            Command::Publish { message, mandatory } if self.is_open(origin) => {
                self.publish(origin, message, mandatory)
            }
            Command::Settle { tag, multiple, verdict } if self.is_open(origin) => {
                self.settle(origin, tag, multiple, verdict)
            }
            Command::Ack(tags) if self.is_open(origin) => self.ack_each(origin, tags),
            Command::Edit(edit) if self.is_open(origin) => {
                self.admit_edit(self.host_of(connection), &edit).and_then(|()| self.edit(origin, *edit))
            }
            Command::Together { requests, needs_room } => {
                return self.serve_together(connection, requests, needs_room);
            }
            Command::Call(call) => {
                let is_heard = self.is_open(origin) || !call.needs_channel();
                let has_searched = matches!(*call, Call::Subscribe(_) | Call::ChangeGroup { .. });
                let outcome = if is_heard { self.answer(origin, request.label, *call) } else { Ok(()) };
                if has_searched {
                    self.searches.remove(&connection);
                }
                outcome
            }
            _ => Ok(()),
        };
        if let Err(refusal) = outcome {
            self.refuse(origin, request.label, refusal);
        }
    }

    #[inline(always)]
    fn is_open(&mut self, origin: Origin) -> bool {
        self.clients.touch(origin.connection).channels.get_mut(&origin.channel).is_some()
    }

    #[cold]
    fn refuse(&mut self, origin: Origin, label: Label, refusal: Refusal) {
        self.close_channel(origin);
        self.send(origin, AT_ONCE, EventKind::Refused(label, Box::new(refusal)));
    }

    #[inline(never)]
    fn answer(&mut self, origin: Origin, label: Label, call: Call) -> Result<(), Refusal> {
        self.authorize(origin, &call)?;
        let (reply, safe_at) = match call {
            Call::Enter(entry) => (self.enter(origin.connection, entry)?, AT_ONCE),
            Call::Admin(admin) => return self.administer(origin, label, admin),
            Call::Divert(name) => (self.divert(origin, name)?, AT_ONCE),
            Call::Get { queue, no_ack } => self.get(origin, &queue, no_ack)?,
            Call::Purge(name) => self.purge(origin.connection, &name)?,
            Call::Browse(browse) => self.browse(origin, &browse)?,
            Call::ImportMessages { queue, messages } => self.import_messages(origin, &queue, messages)?,
            // Even a declare that changes nothing may tell of one that has not been synced.
            Call::Topology(change) => {
                (self.topology(origin.connection, change)?, self.storage.journal.defined_at)
            }
            Call::Subscribe(subscription) => self.subscribe(origin, subscription)?,
            Call::ChangeGroup { stream, group, change } => {
                self.change_group(origin, &stream, &group, change)?
            }
            Call::Cancel { tag } => (self.cancel(origin, tag), AT_ONCE),
            Call::List(query) => (Reply::Listing(self.list(query)?), AT_ONCE),
            Call::Control(control) => (Reply::Done, self.control(origin, control)?),
            Call::EnableConfirms => (self.enable_confirms(origin)?, AT_ONCE),
            Call::Transaction(step) => (Reply::Done, self.transact(origin, step)?),
            Call::Answer(answer) => (answer?, AT_ONCE),
        };
        self.send(origin, safe_at, EventKind::Replied(label, Box::new(reply)));
        Ok(())
    }

    fn topology(&mut self, connection: ConnectionId, change: Topology) -> Result<Reply, Refusal> {
        let host = self.host_of(connection);
        match change {
            Topology::DeclareExchange(definition) => self.declare_exchange(host, definition),
            Topology::CheckExchange(name) => self.check_exchange(host, &name),
            Topology::DeleteExchange { name, if_unused } => {
                self.delete_exchange(host, &name, if_unused).map(|()| Reply::Done)
            }
            Topology::DeclareQueue { definition, exclusive, server_named } => {
                self.declare_queue(connection, definition, exclusive, server_named)
            }
            Topology::CheckQueue(name) => self.check_queue(connection, &name),
            Topology::ChangeQueue { name, arguments } => self.change_queue(connection, &name, &arguments),
            Topology::DeleteQueue { name, if_unused, if_empty } => {
                self.delete_queue(connection, &name, if_unused, if_empty)
            }
            Topology::Bind(binding) => self.bind(connection, binding).map(|()| Reply::Done),
            Topology::Unbind(binding) => self.unbind(connection, binding).map(|()| Reply::Done),
        }
    }

    /// The reply waits for the returned index.
    fn control(&mut self, origin: Origin, control: Control) -> Result<Index, Refusal> {
        match control {
            Control::OpenChannel => self.open_channel(origin)?,
            Control::CloseChannel => self.close_channel(origin),
            Control::CloseConnection => self.close_connection(origin.connection),
            Control::Ping | Control::Flush => {}
            Control::SetPrefetch { count, scope } => self.set_prefetch(origin, count, scope),
            Control::Recover => self.requeue_all(origin),
        }
        // A client that closes in good order knows that its acks are safe.
        let flushes = matches!(control, Control::CloseChannel | Control::CloseConnection | Control::Flush);
        let has_settled = flushes && mem::take(&mut self.clients.touch(origin.connection).has_settled);
        Ok(if has_settled { self.storage.journal.sync() } else { AT_ONCE })
    }

    #[inline]
    fn channel(&mut self, origin: Origin) -> &mut Channel {
        self.clients.touch(origin.connection).channel(origin.channel)
    }

    fn host_of(&self, connection: ConnectionId) -> HostId {
        self.clients.seat(connection).host
    }

    /// Sends an event once `safe_at` has committed.
    fn send(&mut self, to: Origin, safe_at: Index, kind: EventKind) {
        self.clients.touch(to.connection).outbox.push_after(safe_at, Event { channel: to.channel, kind });
    }
}
