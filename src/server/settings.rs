//! The limits by name: one table from which keys, flags and variables follow.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;

use crate::broker::Limits;
use crate::model::parse_duration;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Times are counted in milliseconds.
const SECOND: u64 = 1000;
const HOUR: u64 = 3600 * SECOND;

/// No limit that anybody could mean.
const ANY: u64 = 1 << 60;
const BILLION: u64 = 1_000_000_000;

#[derive(Debug)]
pub struct Setting {
    pub key: &'static str,
    field: Field,
    range: RangeInclusive<u64>,
    pub help: &'static str,
}

#[derive(Debug)]
enum Field {
    Size(fn(&mut Limits) -> &mut usize),
    Count(fn(&mut Limits) -> &mut usize),
    Time(fn(&mut Limits) -> &mut Duration),
    /// A time that the protocol counts in whole seconds.
    Seconds(fn(&mut Limits) -> &mut Duration),
}

macro_rules! settings {
    ($($key:ident: $kind:ident($($field:ident).+) $range:expr, $help:literal;)*) => {
        pub const SETTINGS: &[Setting] = &[$(Setting {
            key: stringify!($key),
            field: Field::$kind(|limits| &mut limits.$($field).+),
            range: $range,
            help: $help,
        }),*];
    };
}

settings! {
    max_memory: Size(quotas.memory) 64 * MIB..=ANY, "The memory to keep within; publishers wait from 80% of it";
    min_free_disk: Size(quotas.min_free_disk) 0..=ANY, "The free disk at which publishers wait";

    max_connections: Count(connections) 1..=100_000_000, "Connections of AMQP, MQTT and STOMP together";
    max_channels: Count(channels) 1..=65_535, "Channels on a connection";
    max_consumers: Count(quotas.consumers) 1..=BILLION, "Consumers on a connection";
    max_unacked: Count(quotas.unacked) 1..=BILLION, "Unacked deliveries on a connection, whatever its prefetch";
    max_queues: Count(quotas.queues) 1..=BILLION, "Queues";
    max_exchanges: Count(quotas.exchanges) 1..=BILLION, "Exchanges, beside the built-in ones";
    max_bindings: Count(quotas.bindings) 1..=BILLION, "Bindings";
    max_entities: Count(quotas.entities) 16..=BILLION, "Vhosts, users, permissions, policies, limits and parameters together";
    max_retrying: Count(quotas.retrying) 1..=BILLION, "Messages in a queue that wait to be retried";
    max_behind_keys: Count(quotas.behind_keys) 1..=BILLION, "Messages in a queue that are passed over for a busy key";
    max_deduplication_ids: Count(quotas.ids) 1..=BILLION, "Ids that a queue remembers";

    max_message_size: Size(message) 1..=512 * MIB, "A message's body";
    max_frame_size: Size(frame) 4 * KIB..=MIB, "A frame, and so a message's properties";
    max_unfinished_size: Size(unfinished) KIB..=ANY, "The bodies under way at once on a connection";
    max_transaction_size: Size(quotas.transactions) KIB..=ANY, "The uncommitted publishes of a connection";
    max_retained_size: Size(quotas.rows) 0..=ANY, "The retained messages and wills of MQTT";
    max_unread_delivery_size: Size(quotas.unread_deliveries) 256 * KIB..=ANY, "Deliveries that a client has not read";
    max_unread_reply_size: Size(quotas.unread_replies) 256 * KIB..=ANY, "Other output that a client has not read";

    handshake_timeout: Time(handshake) 100..=HOUR, "The time to open a connection";
    heartbeat: Seconds(heartbeat) 0..=18 * HOUR, "The heartbeat interval that clients are offered; 0s offers none";
    max_mqtt_keep_alive: Seconds(mqtt_keep_alive) 0..=18 * HOUR, "The longest Keep Alive of an MQTT 5 client; 0s allows any";
    tcp_keepalive_timeout: Seconds(keepalive) 12 * SECOND..=18 * HOUR, "The time in which TCP finds a dead peer";
    stall_timeout: Time(stall) 100..=24 * HOUR, "Silence in the middle of a frame or message";
    close_timeout: Time(close) 100..=HOUR, "The time to answer the broker's connection.close";

    max_http_connections: Count(http_connections) 1..=100_000_000, "HTTP connections";
    max_http_head_size: Size(http_head) 8 * KIB..=MIB, "An HTTP request's line and headers";
    max_http_body_size: Size(http_body) KIB..=GIB, "An HTTP request's body";
    max_definitions_size: Size(definitions) KIB..=GIB, "Definitions that are imported over HTTP";
    http_timeout: Time(http_timeout) 100..=24 * HOUR, "The time for an HTTP head or body, or to be idle";

    input_buffer_size: Size(intake) MIB..=ANY, "Input of all connections that has not been served";
    write_buffer_size: Size(buffers.write_buffer) 64 * KIB..=GIB, "Recent messages in memory";
    cache_size: Size(buffers.cache) 64 * KIB..=ANY, "Messages read back from the disk";
    checkpoint_interval_size: Size(buffers.journal) 64 * KIB..=GIB, "The growth of the journal between checkpoints";
    catch_up_size: Size(catch_up) 0..=ANY, "The journal that a node keeps for others; one further behind gets a snapshot";
}

/// A setting with a value that suits it.
#[derive(Clone, Debug)]
pub struct Chosen(&'static Setting, u64);

impl Chosen {
    pub fn apply(&self, limits: &mut Limits) {
        match self.0.field {
            Field::Size(field) | Field::Count(field) => {
                *field(limits) = self.1.try_into().unwrap_or(usize::MAX)
            }
            Field::Time(field) | Field::Seconds(field) => *field(limits) = Duration::from_millis(self.1),
        }
    }
}

impl Setting {
    /// The error suggests the nearest key, from among these and the caller's `others`.
    pub fn find(key: &str, others: &[&'static str]) -> Result<&'static Self, String> {
        SETTINGS.iter().find(|setting| setting.key == key).ok_or_else(|| {
            let likeness = |known: &&str| strsim::sorensen_dice(known, &key.to_lowercase().replace('-', "_"));
            let known = SETTINGS.iter().map(|setting| setting.key).chain(others.iter().copied());
            let nearest = known.max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
            let guess =
                nearest.filter(|known| likeness(known) >= 0.5).map(|known| format!("did you mean {known}? "));
            format!(
                "unknown key {key:?} ({}`hutchmq serve --help` lists the settings)",
                guess.unwrap_or_default()
            )
        })
    }

    /// The error says what would be right.
    pub fn parse(&'static self, text: &str) -> Result<Chosen, String> {
        let text = text.trim();
        let milliseconds = || {
            let time = parse_duration(text).filter(|time| time.subsec_nanos() % 1_000_000 == 0);
            time?.as_millis().try_into().ok()
        };
        let value = match self.field {
            Field::Size(_) => {
                // A bare number could be meant as bytes or as megabytes.
                let has_unit = text.ends_with(char::is_alphabetic) || text == "0";
                text.parse::<ByteSize>().ok().filter(|_| has_unit).map(|size| size.0)
            }
            Field::Count(_) => text.parse().ok(),
            Field::Time(_) => milliseconds(),
            Field::Seconds(_) => milliseconds().filter(|time| time % SECOND == 0),
        };
        let chosen = value.filter(|value| self.range.contains(value)).map(|value| Chosen(self, value));
        chosen.ok_or_else(|| format!("it takes {}", self.takes()))
    }

    /// The values that suit it, in words.
    pub fn takes(&self) -> String {
        let form = match self.field {
            Field::Size(_) => "a size with a unit (B, KiB, MiB, GiB, kB, MB, GB)",
            Field::Count(_) => "a whole number",
            Field::Time(_) => "a duration with a unit (ms, s, m, h)",
            Field::Seconds(_) => "whole seconds with a unit (s, m, h)",
        };
        format!("{form}, {}", self.range())
    }

    pub fn is_count(&self) -> bool {
        matches!(self.field, Field::Count(_))
    }

    /// What a value is called in a command's help.
    pub fn value_name(&self) -> &'static str {
        match self.field {
            Field::Size(_) => "SIZE",
            Field::Count(_) => "N",
            Field::Time(_) | Field::Seconds(_) => "DURATION",
        }
    }

    /// The default where memory is plentiful.
    pub fn default(&self) -> String {
        let limits = &mut Limits::within(usize::MAX);
        match self.field {
            Field::Size(field) | Field::Count(field) => match *field(limits) {
                usize::MAX => "all there is".into(),
                value => self.show(value as u64),
            },
            Field::Time(field) | Field::Seconds(field) => self.show(field(limits).as_millis() as u64),
        }
    }

    fn range(&self) -> String {
        match (self.show(*self.range.start()), *self.range.end()) {
            (least, ANY) => format!("{least} or more"),
            (least, most) => format!("{least} to {}", self.show(most)),
        }
    }

    /// A value as it would be written.
    fn show(&self, value: u64) -> String {
        let units: &[_] = match self.field {
            Field::Size(_) => &[(1, "B"), (KIB, "KiB"), (MIB, "MiB"), (GIB, "GiB")],
            Field::Count(_) => &[],
            Field::Time(_) | Field::Seconds(_) if value == 0 => &[(1, "s")],
            Field::Time(_) | Field::Seconds(_) => &[(1, "ms"), (SECOND, "s"), (HOUR, "h")],
        };
        let fitting = units.iter().rfind(|(size, _)| value.is_multiple_of(*size) && *size <= value.max(1));
        let (size, unit) = fitting.unwrap_or(&(1, ""));
        format!("{}{unit}", value / size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(key: &str, text: &str) -> Result<u64, String> {
        Setting::find(key, &[])?.parse(text).map(|chosen| chosen.1)
    }

    #[test]
    fn values_take_units() {
        for (text, bytes) in
            [("64MiB", 64 << 20), ("1.5 GiB", 3 << 29), ("50mb", 50_000_000), ("7B", 7), ("0", 0)]
        {
            assert_eq!(parse("min_free_disk", text), Ok(bytes));
        }
        for text in ["50", "-1MiB", "1,5GiB", "MiB", "", "5 parsecs", "99999999999EiB"] {
            assert!(parse("min_free_disk", text).is_err(), "{text}");
        }
        assert_eq!(parse("stall_timeout", "1m 30s"), Ok(90_000));
        assert_eq!(
            parse("heartbeat", "1500ms").unwrap_err(),
            "it takes whole seconds with a unit (s, m, h), 0s to 18h"
        );
    }

    #[test]
    fn each_setting_has_a_field_of_its_own() {
        let changed = |setting: &'static Setting| {
            let mut limits = Limits::within(usize::MAX);
            Chosen(setting, 77).apply(&mut limits);
            format!("{limits:?}")
        };
        assert_eq!(
            SETTINGS.iter().map(changed).collect::<std::collections::BTreeSet<_>>().len(),
            SETTINGS.len()
        );
    }

    #[test]
    fn the_manual_gives_each_default_and_range() {
        let manual = include_str!("../../docs/configuration.md");
        for setting in SETTINGS {
            let row = format!("| `{}` | {} | {} |", setting.key, setting.default(), setting.range());
            assert!(manual.contains(&row), "docs/configuration.md lacks {row}");
        }
    }
}
