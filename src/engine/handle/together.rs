//! Requests that are made together. No batch of the journal ends within a call, which is all that this takes.

use super::Origin;
use super::publish::TAKEN;
use crate::engine::Engine;
use crate::engine::delivery::Outcome;
use crate::model::{Command, ConnectionId, Request};

impl Engine {
    #[inline(never)]
    pub(super) fn admits_together(&mut self, connection: ConnectionId, requests: &[Request]) -> bool {
        requests.first().is_none_or(|first| self.admits(connection, first))
    }

    #[inline(never)]
    pub(super) fn serve_together(
        &mut self,
        connection: ConnectionId,
        requests: Box<[Request]>,
        needs_room: bool,
    ) {
        let origin = |request: &Request| Origin { connection, channel: request.channel };
        for request in &requests {
            if !self.is_open(origin(request)) {
                return;
            }
            if let Command::Edit(edit) = &request.command
                && let Err(refusal) = self.admit_edit(self.host_of(connection), edit)
            {
                return self.refuse(origin(request), request.label, refusal);
            }
        }
        if needs_room && requests.iter().any(|request| self.would_turn_away(connection, &request.command)) {
            for request in &requests {
                self.clients
                    .touch(connection)
                    .published(request.channel, Outcome { accepted: false, ..TAKEN });
            }
            return;
        }
        for request in requests {
            let origin = origin(&request);
            if let Command::Edit(edit) = request.command {
                self.edit(origin, *edit)
                    .unwrap_or_else(|refusal| self.refuse(origin, request.label, refusal));
            } else {
                self.serve(connection, request);
            }
            let open = self.clients.touch(connection).channels.get_mut(&origin.channel);
            if open.is_none_or(|channel| channel.is_closing) {
                break;
            }
        }
        self.agenda.is_behind = true;
    }

    fn would_turn_away(&mut self, connection: ConnectionId, command: &Command) -> bool {
        let Command::Publish { message, .. } = command else { return false };
        let host = self.host_of(connection);
        self.hosts[host].router.route(message, &mut self.route);
        let is_screened_out =
            |id| self.queues.get_mut(id).is_some_and(|queue| queue.screens_out(message, self.quotas.ids));
        self.route.iter().any(is_screened_out) || !self.find_full(message.body_size()).is_empty()
    }
}
