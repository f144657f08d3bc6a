//! Declares the run's exchange, queues and bindings, and deletes those and no others.

use super::interrupts::Interrupts;
use super::load::{ExchangeType, Load};
use super::routes::Routes;
use super::run::Run;
use crate::amqp::wire::Method;
use crate::cli::client::{Broker, Connection};
use crate::cli::error::Result;
use crate::model::Table;

const CONNECTION_NAME: &str = "hutchmq bench";

/// What may exist. A declare counts from when it is sent, because its answer may never come.
#[derive(Default)]
pub struct Declared {
    exchange: bool,
    queues: usize,
}

impl Declared {
    /// Stops only between requests, so that no declare is still on its way when the deletes begin.
    pub async fn declare(&mut self, broker: &Broker, run: &Run, interrupts: &Interrupts) -> Result<()> {
        let Run { load, routes, .. } = run;
        if load.replay.is_some() {
            return Ok(());
        }
        let mut connection = broker.connect(CONNECTION_NAME).await?;
        let declare = Method::ExchangeDeclare {
            exchange: &routes.exchange,
            kind: match load.exchange_type {
                ExchangeType::Direct => "direct",
                ExchangeType::Fanout => "fanout",
                ExchangeType::Topic => "topic",
            },
            passive: false,
            durable: true,
            auto_delete: false,
            internal: false,
            nowait: false,
            arguments: Table::default(),
        };
        self.exchange = true;
        connection.call(declare, Method::ExchangeDeclareOk {}).await?;

        for number in 0..load.queues {
            interrupts.check()?;
            let queue = &routes.queue_name(number);
            let declare = Method::QueueDeclare {
                queue,
                passive: false,
                durable: true,
                exclusive: false,
                auto_delete: false,
                nowait: false,
                arguments: run.queue_arguments.as_table(),
            };
            self.queues += 1;
            connection.call(declare, Method::QueueDeclareOk { queue, messages: 0, consumers: 0 }).await?;
            bind(&mut connection, routes, number, &routes.binding_key(number)).await?;
        }
        for number in 0..load.bindings {
            interrupts.check()?;
            bind(&mut connection, routes, 0, &Routes::idle_key(number)).await?;
        }
        connection.close().await
    }

    /// A fill that has gone well hands its streams on to a replay, and one of those that has gone well ends them.
    pub fn succeed(&mut self, load: &Load) {
        self.queues = if load.fill || load.keep { 0 } else { load.queues };
    }

    /// Uses a new connection, since the run's may be lost or paused.
    pub async fn delete(&self, broker: &Broker, run: &Run) -> Result<()> {
        if !self.exchange && self.queues == 0 {
            return Ok(());
        }
        let mut connection = broker.connect(CONNECTION_NAME).await?;
        if self.exchange {
            let delete =
                Method::ExchangeDelete { exchange: &run.routes.exchange, if_unused: false, nowait: false };
            connection.call(delete, Method::ExchangeDeleteOk {}).await?;
        }
        for number in 0..self.queues {
            let queue = &run.routes.queue_name(number);
            let delete = Method::QueueDelete { queue, if_unused: false, if_empty: false, nowait: false };
            connection.call(delete, Method::QueueDeleteOk { messages: 0 }).await?;
        }
        connection.close().await
    }
}

async fn bind(connection: &mut Connection, routes: &Routes, queue: usize, key: &str) -> Result<()> {
    let (queue, exchange) = (&routes.queue_name(queue), &routes.exchange);
    let bind = Method::QueueBind { queue, exchange, key, nowait: false, arguments: Table::default() };
    connection.call(bind, Method::QueueBindOk {}).await
}
