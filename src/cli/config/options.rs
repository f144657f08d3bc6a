//! The settings of `serve`, as flags, variables or the file give them.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use tracing::Level;

use crate::Config;
use crate::cli::error::{Error, Result, error};
use crate::cli::values;
use crate::server::settings::{Chosen, SETTINGS, Setting};

#[derive(Args, Default)]
pub struct Options {
    /// Only the file's. The flag belongs to [`Paths`](super::Paths).
    #[arg(skip)]
    pub(super) data_dir: Option<PathBuf>,
    /// Where to listen for AMQP; port 0 picks a free one [default: 127.0.0.1:5672]
    #[arg(long, value_name = "ADDR", env = "HUTCHMQ_AMQP", value_parser = address)]
    amqp: Option<SocketAddr>,
    /// Where to listen for HTTP [default: 127.0.0.1:15672]
    #[arg(long, value_name = "ADDR", env = "HUTCHMQ_HTTP", value_parser = address)]
    http: Option<SocketAddr>,
    /// Close a channel that leaves a delivery unsettled for this long, such as 30m [default: never]
    #[arg(long, value_name = "DURATION", env = "HUTCHMQ_CONSUMER_TIMEOUT", value_parser = consumer_timeout)]
    consumer_timeout: Option<Timeout>,
    /// How much to log to stderr [default: info]
    #[arg(long, value_name = "LEVEL", env = "HUTCHMQ_LOG_LEVEL", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(LEVELS).try_map(|name| log_level(&name)))]
    log_level: Option<Level>,
    #[command(flatten)]
    limits: LimitFlags,
}

/// None is never.
type Timeout = Option<Duration>;

const KEYS: [&str; 5] = ["data_dir", "amqp", "http", "consumer_timeout", "log_level"];
const LEVELS: [&str; 5] = ["error", "warn", "info", "debug", "trace"];
const FOLDER: &str = "the path of a folder";

/// What a key in the file takes, in words.
pub enum Takes {
    Text(String),
    /// Text with a unit, or a bare 0.
    Quantity(String),
    Number(String),
}

impl Options {
    pub fn takes(key: &str) -> Result<Takes> {
        Ok(match key {
            "data_dir" => Takes::Text(FOLDER.into()),
            "amqp" | "http" => Takes::Text("HOST:PORT, such as 127.0.0.1:5672".into()),
            "consumer_timeout" => Takes::Text("a duration with a unit (ms, s, m, h), or never".into()),
            "log_level" => Takes::Text(format!("one of {}", LEVELS.join(", "))),
            _ => match Setting::find(key, &KEYS).map_err(Error)? {
                setting if setting.is_count() => Takes::Number(setting.takes()),
                setting => Takes::Quantity(setting.takes()),
            },
        })
    }

    /// Sets one by its key in the file.
    pub fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let bad = |advice: Error| error!("{key} cannot be {text:?}: {advice}");
        match key {
            "data_dir" if text.is_empty() => return Err(bad(error!("it takes {FOLDER}"))),
            "data_dir" => self.data_dir = Some(text.into()),
            "amqp" => self.amqp = Some(address(text).map_err(bad)?),
            "http" => self.http = Some(address(text).map_err(bad)?),
            "consumer_timeout" => self.consumer_timeout = Some(consumer_timeout(text).map_err(bad)?),
            "log_level" => self.log_level = Some(log_level(text).map_err(bad)?),
            _ => {
                let setting = Setting::find(key, &KEYS).map_err(Error)?;
                self.limits.0.push(setting.parse(text).map_err(Error).map_err(bad)?);
            }
        }
        Ok(())
    }

    /// What these say, or else the file, or else the defaults.
    pub fn over(self, file: Self, data_dir: PathBuf) -> (Config, Level) {
        let local = |port| (Ipv4Addr::LOCALHOST, port).into();
        let mut config = Config::new(data_dir);
        config.amqp = self.amqp.or(file.amqp).unwrap_or(local(5672));
        config.http = self.http.or(file.http).unwrap_or(local(15672));
        config.consumer_timeout = self.consumer_timeout.or(file.consumer_timeout).flatten();
        config.chosen = [file.limits.0, self.limits.0].concat();
        (config, self.log_level.or(file.log_level).unwrap_or(Level::INFO))
    }
}

/// Of a name's addresses this takes IPv4 first, which is where clients look for `localhost`.
fn address(text: &str) -> Result<SocketAddr> {
    let advice = "write it as HOST:PORT, such as 127.0.0.1:5672, or 0.0.0.0:5672 for every interface";
    let found = text.to_socket_addrs().map_err(|cause| error!("{cause} ({advice})"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| error!("the host has no address ({advice})"))
}

fn consumer_timeout(text: &str) -> Result<Timeout> {
    match (text != "never").then(|| values::duration(text)).transpose()? {
        Some(Duration::ZERO) => Err(error!("no consumer could be that quick (write never for no timeout)")),
        timeout => Ok(timeout),
    }
}

fn log_level(text: &str) -> Result<Level> {
    let known = LEVELS.iter().find(|level| level.eq_ignore_ascii_case(text));
    known.and_then(|level| level.parse().ok()).ok_or_else(|| error!("it takes one of {}", LEVELS.join(", ")))
}

/// A flag and a variable for each limit.
#[derive(Default)]
struct LimitFlags(Vec<Chosen>);

impl Args for LimitFlags {
    fn augment_args(command: Command) -> Command {
        command.args(SETTINGS.iter().map(|setting| {
            Arg::new(setting.key)
                .long(setting.key.replace('_', "-"))
                .env(format!("HUTCHMQ_{}", setting.key.to_uppercase()))
                .value_name(setting.value_name())
                .value_parser(move |text: &str| setting.parse(text))
                .help(format!("{} [default: {}]", setting.help, setting.default()))
                .help_heading("Limits")
                .hide_short_help(true)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for LimitFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(SETTINGS.iter().filter_map(|setting| matches.get_one(setting.key)).cloned().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|later| self.0.extend(later.0))
    }
}
