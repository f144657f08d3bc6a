//! `hutchmq migrate`, from one HutchMQ to another.

mod definitions;
mod messages;
mod obstacles;
mod streams;

use super::run::{Cli, cli};
use crate::support::Broker;

struct Pair {
    old: Broker,
    new: Broker,
}

impl Pair {
    /// Runs each line of `setup` on the old broker.
    fn start(setup: &[&str]) -> Self {
        let pair = Self { old: Broker::start(), new: Broker::start() };
        for line in setup {
            cli(&pair.old, line).succeeds();
        }
        pair
    }

    fn migrate(&self, flags: &str) -> Cli {
        let mut migrate =
            cli(&self.new, &format!("migrate {flags}")).env("HUTCHMQ_FROM", &self.old.http_url());
        migrate.command.env_remove("HUTCHMQ_AMQP_URL");
        migrate
    }
}
