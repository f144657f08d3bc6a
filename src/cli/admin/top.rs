//! `hutchmq top`.

use std::thread;
use std::time::Duration;

use clap::{Args, ValueEnum};
use console::Term;
use serde_json::Value as Json;

use super::Common;
use super::queue::{CONSUMERS, READY, UNACKED};
use super::view::{self, Column, NAME, VHOST};
use crate::cli::api::Route;
use crate::cli::error::{Result, error};
use crate::cli::{terminal, values};

/// The API's largest page.
const MAX_ROWS: u16 = 500;
const MIN_INTERVAL: Duration = Duration::from_millis(100);
/// The lines of a screen that are not queues: the title, a gap, the headings and the cursor's.
const MARGIN: u16 = 4;

const HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";

#[derive(Args)]
#[command(after_help = "\
It runs until Ctrl-C. A file or a pipe gets one table after another, and with --json a line for each.

Examples:
  hutchmq top
  hutchmq top --vhost shop --sort in
  hutchmq top --count 1 --rows 5 --json")]
pub struct Top {
    /// What puts a queue first
    #[arg(long, value_name = "COLUMN", default_value = "ready")]
    sort: Order,
    /// How many queues to show; as many as fit the terminal, or 20, unless given
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_ROWS)))]
    rows: Option<u16>,
    /// The pause between tables
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = interval)]
    interval: Duration,
    /// Stop after this many tables
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Ready,
    Unacked,
    Consumers,
    In,
    Out,
}

impl Order {
    fn field(self) -> &'static str {
        match self {
            Self::Ready => "messages_ready",
            Self::Unacked => "messages_unacknowledged",
            Self::Consumers => "consumers",
            Self::In => "message_stats.publish_details.rate",
            Self::Out => "message_stats.deliver_get_details.rate",
        }
    }
}

fn interval(text: &str) -> Result<Duration> {
    Some(values::duration(text)?)
        .filter(|pause| *pause >= MIN_INTERVAL)
        .ok_or_else(|| error!("the least is 100ms"))
}

/// The name comes last, where a narrow terminal cuts it and not the numbers.
const COLUMNS: &[Column] = &[
    READY,
    UNACKED,
    CONSUMERS,
    ("In/s", |queue| view::rate(queue, "publish")),
    ("Out/s", |queue| view::rate(queue, "deliver_get")),
    ("Ack/s", |queue| view::rate(queue, "ack")),
    ("Oldest", |queue| queue["oldest_message_age_seconds"].as_f64().map(age).unwrap_or_default()),
    VHOST,
    NAME,
];

fn age(seconds: f64) -> String {
    let units = [(86_400.0, 'd'), (3600.0, 'h'), (60.0, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1.0, 's'));
    format!("{}{unit}", (seconds / length).floor())
}

impl Top {
    pub fn run(self) -> Result<()> {
        let api = self.common.api()?;
        for turn in 0..self.count.unwrap_or(u64::MAX) {
            if turn > 0 {
                thread::sleep(self.interval);
            }
            let screen = Term::stdout().size_checked();
            let fitting = screen.map_or(20, |(height, _)| height.saturating_sub(MARGIN).clamp(1, MAX_ROWS));
            let route = Route::at("queues")
                .within(self.common.scope())
                .parameter("page", "1")
                .parameter("page_size", &self.rows.unwrap_or(fitting).to_string())
                .parameter("sort", self.sort.field())
                .flag("sort_reverse", true);
            let page = api.get(&route)?;
            let text = match screen {
                _ if self.common.json => terminal::printable_json(&page["items"].to_string()),
                Some((_, width)) if self.count != Some(1) => redraw(&table(&page), width),
                _ => table(&page) + "\n",
            };
            if !terminal::print_while_read(&text)? {
                break;
            }
        }
        Ok(())
    }
}

fn table(page: &Json) -> String {
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now());
    let queues = terminal::counted(page["total_count"].as_u64().unwrap_or_default(), "queue");
    format!("{now}, {queues}\n\n{}", view::table(&page["items"], COLUMNS).unwrap_or_default())
}

/// Writes over the screen, which does not flicker as clearing it first would.
fn redraw(text: &str, width: u16) -> String {
    let lines =
        text.lines().map(|line| console::truncate_str(line, usize::from(width) - 1, "…") + CLEAR_LINE);
    format!("{HOME}{}{CLEAR_BELOW}", lines.collect::<Vec<_>>().join("\n"))
}
