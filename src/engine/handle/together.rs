//! Requests that are made together. No batch of the journal ends within a call, which is all that this takes.

use super::Origin;
use crate::engine::Engine;
use crate::model::{Command, ConnectionId, Request};

impl Engine {
    #[inline(never)]
    pub(super) fn admits_together(&mut self, connection: ConnectionId, requests: &[Request]) -> bool {
        requests.first().is_none_or(|first| self.admits(connection, first))
    }

    #[inline(never)]
    pub(super) fn serve_together(&mut self, connection: ConnectionId, requests: Box<[Request]>) {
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
        let mut is_turned_away = false;
        for request in requests {
            let (origin, is_publish) = (origin(&request), matches!(request.command, Command::Publish { .. }));
            if let Command::Edit(mut edit) = request.command {
                edit.put.take_if(|put| put.if_accepted && is_turned_away);
                self.edit(origin, *edit)
                    .unwrap_or_else(|refusal| self.refuse(origin, request.label, refusal));
            } else {
                self.serve(connection, request);
            }
            let open = self.clients.touch(connection).channels.get_mut(&origin.channel);
            let Some(channel) = open.filter(|channel| !channel.is_closing) else { break };
            is_turned_away |= is_publish
                && channel.confirms.as_ref().is_some_and(|confirms| confirms.is_last_turned_away());
        }
        self.agenda.is_behind = true;
    }
}
