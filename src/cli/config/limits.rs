//! A flag and a variable for each limit.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::options::variable;
use crate::server::settings::{Chosen, SETTINGS};

#[derive(Default)]
pub struct LimitFlags(pub Vec<Chosen>);

impl Args for LimitFlags {
    fn augment_args(command: Command) -> Command {
        command.args(SETTINGS.iter().map(|setting| {
            Arg::new(setting.key)
                .long(setting.key.replace('_', "-"))
                .env(variable(setting.key))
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
