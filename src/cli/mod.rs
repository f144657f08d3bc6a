//! The command line: which commands there are, and how their outcome becomes an exit status.

mod admin;
mod api;
mod bench;
mod client;
mod config;
mod consume;
mod error;
mod fields;
mod files;
mod folder;
mod migrate;
mod password;
mod publish;
mod serve;
mod signals;
mod terminal;
mod tls;
mod url;
mod values;

use std::env;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tokio::runtime;

use self::error::{Context, Result};

/// A message broker that speaks AMQP 0-9-1, MQTT and STOMP, and syncs what it confirms
#[derive(Parser)]
#[command(name = "hutchmq", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  hutchmq serve
  hutchmq exchange declare orders --type topic
  hutchmq queue declare billing
  hutchmq bind orders billing --key 'order.*.paid'
  hutchmq publish --exchange orders --key order.eu.paid '{\"id\": 7}'
  hutchmq consume billing --count 1

Each command has more under --help.";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(hutchmq completions bash)    # in ~/.bashrc
  source <(hutchmq completions zsh)     # in ~/.zshrc, after compinit
  hutchmq completions fish > ~/.config/fish/completions/hutchmq.fish";

#[derive(Subcommand)]
enum Command {
    /// Run the broker
    Serve(Box<serve::Serve>),
    /// Declare, list, show and delete exchanges
    Exchange(admin::Exchanges),
    /// Declare, change, pause and delete queues, and look at, move and export their messages
    Queue(admin::Queues),
    /// Declare, list, show, read and delete streams
    Stream(admin::Streams),
    /// List, show, reset and delete the consumer groups of streams
    Group(admin::Groups),
    /// Delete chosen messages from a queue or a delayed exchange
    Message(admin::Messages),
    /// Route messages from an exchange to a queue
    #[command(after_help = admin::BIND_EXAMPLES)]
    Bind(admin::Binding),
    /// Remove a binding, named as it was made
    #[command(after_help = admin::UNBIND_EXAMPLES)]
    Unbind(admin::Binding),
    /// List bindings
    Binding(admin::Bindings),
    /// Send a message, a file, or a message per line of stdin
    Publish(publish::Publish),
    /// Print the messages of a queue or a stream, or run a command for each
    Consume(consume::Consume),
    /// Measure any AMQP 0-9-1 broker under load, and check that every message arrives
    Bench(bench::Bench),
    /// Show which queues a message would reach, and why
    Route(admin::Trace),
    /// Show the broker's health and totals
    Status(admin::Status),
    /// Watch the busiest queues
    Top(admin::Top),
    /// List and close connections
    Connection(admin::Connections),
    /// List channels
    Channel(admin::Channels),
    /// List consumers
    Consumer(admin::Consumers),
    /// Add, list, change and delete virtual hosts
    Vhost(admin::Vhosts),
    /// Add, list, change and delete users
    User(admin::Users),
    /// Say what a user may do in a virtual host
    Permission(admin::Permissions),
    /// Give settings to the queues and exchanges whose names match
    Policy(admin::Policies),
    /// Limit the connections, queues and channels of a virtual host or a user
    Limit(admin::Limits),
    /// Export and import all but the messages, in RabbitMQ's format
    Definitions(admin::Definitions),
    /// Copy a running RabbitMQ's definitions, and move its messages
    Migrate(migrate::Migrate),
    /// Show a cluster, add and remove its nodes, and change its leader
    Cluster(admin::Cluster),
    /// Copy a running broker's data to a new folder
    Backup(admin::Backup),
    /// Verify a stopped broker's data folder
    #[command(after_help = folder::CHECK_EXAMPLES)]
    Check(config::Paths),
    /// Save what can be saved of a damaged data folder
    #[command(after_help = folder::REPAIR_EXAMPLES)]
    Repair(config::Paths),
    /// Print a completion script for a shell
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell that will read the script
        shell: Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| with_tip(without_secrets(error)).exit());
    match cli.command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Serve(serve) => block_on(runtime::Builder::new_multi_thread(), serve.run()),
            Self::Exchange(exchanges) => exchanges.run(),
            Self::Queue(queues) => queues.run(),
            Self::Stream(streams) => streams.run(),
            Self::Group(groups) => groups.run(),
            Self::Message(messages) => messages.run(),
            Self::Bind(binding) => binding.bind(),
            Self::Unbind(binding) => binding.unbind(),
            Self::Binding(bindings) => bindings.run(),
            Self::Publish(publish) => block_on(runtime::Builder::new_current_thread(), publish.run()),
            Self::Consume(consume) => block_on(runtime::Builder::new_current_thread(), consume.run()),
            Self::Bench(bench) => block_on(runtime::Builder::new_current_thread(), bench.run()),
            Self::Route(trace) => trace.run(),
            Self::Status(status) => status.run(),
            Self::Top(top) => top.run(),
            Self::Connection(connections) => connections.run(),
            Self::Channel(channels) => channels.run(),
            Self::Consumer(consumers) => consumers.run(),
            Self::Vhost(vhosts) => vhosts.run(),
            Self::User(users) => users.run(),
            Self::Permission(permissions) => permissions.run(),
            Self::Policy(policies) => policies.run(),
            Self::Limit(limits) => limits.run(),
            Self::Definitions(definitions) => definitions.run(),
            Self::Migrate(migrate) => block_on(runtime::Builder::new_current_thread(), migrate.run()),
            Self::Cluster(cluster) => cluster.run(),
            Self::Backup(backup) => backup.run(),
            Self::Check(paths) => folder::check(paths),
            Self::Repair(paths) => folder::repair(paths),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "hutchmq", &mut script);
                terminal::print(String::from_utf8_lossy(&script).trim_end())
            }
        }
    }
}

fn block_on(mut builder: runtime::Builder, command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = builder.enable_all().build().context("cannot start the runtime")?;
    let outcome = runtime.block_on(command);
    // Dropping the runtime would wait for a thread that is stuck on stdin or stdout.
    runtime.shutdown_background();
    outcome
}

/// A usage error quotes the argument at fault, which may be a URL in the wrong place.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    let context: Vec<_> = error.context().map(|(kind, value)| (kind, value.clone())).collect();
    for (kind, value) in context {
        if let ContextValue::String(text) = value {
            error.insert(kind, ContextValue::String(terminal::printable(&url::redact(&text))));
        }
    }
    error
}

/// Replaces clap's guess at an unexpected argument where the mistake is a known one.
fn with_tip(mut error: clap::Error) -> clap::Error {
    let (ErrorKind::UnknownArgument, Some(argument)) = (error.kind(), error.get(ContextKind::InvalidArg))
    else {
        return error;
    };
    let command = env::args_os().nth(1).unwrap_or_default();
    let tip = match (command.to_str().unwrap_or_default(), argument.to_string().as_str()) {
        ("publish" | "consume" | "bench", "--url") => {
            "this command speaks AMQP: use --amqp-url amqp://HOST:5672"
        }
        ("serve" | "check" | "repair" | "completions", _) => return error,
        (_, "--amqp-url") => "this command speaks HTTP: use --url http://HOST:15672",
        ("consume", word) if !word.starts_with('-') => {
            "a handler goes after --, as in: hutchmq consume billing -- ./handle.sh"
        }
        _ => return error,
    };
    error.remove(ContextKind::SuggestedArg);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed_and_has_examples() {
        fn check(command: &clap::Command) {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains("Examples:"), "{} has no examples", command.get_name());
            command.get_subcommands().for_each(check);
        }
        Cli::command().debug_assert();
        check(&Cli::command());
    }
}
