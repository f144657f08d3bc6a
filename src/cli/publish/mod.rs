//! `hutchmq publish`.

mod input;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use serde_json::json;

use self::input::Input;
use super::client::{Broker, Connection, Ledger};
use super::error::{Context, Result, error};
use super::fields::{self, Field};
use super::signals::Signals;
use super::terminal::{self, messages};
use super::values;
use crate::amqp::wire::Method;
use crate::model::{PERSISTENT, Properties, TRANSIENT};

/// No more input is taken while this many messages await their confirms.
const WINDOW: usize = 50_000;

#[derive(Args)]
#[command(group(ArgGroup::new("address").args(["exchange", "key"]).multiple(true).required(true)))]
#[command(after_help = "\
Messages are persistent, and the command succeeds once the broker has confirmed them all.
It fails if a message reaches no queue, or if a full queue with x-overflow=reject-publish refuses it.

Examples:
  hutchmq publish --key billing hello                 # straight to the queue 'billing'
  hutchmq publish --exchange orders --key order.eu.paid --priority 5 --ttl 30s '{\"id\": 7}'
  hutchmq publish --key scans --file scan.pdf --content-type application/pdf --header pages=3
  hutchmq publish --key reminders --id order-7 --header x-deliver-after=2h 'still there?'
  hutchmq publish --key billing --header x-message-key=ann '{\"id\": 8}'
  hutchmq publish --key events --header x-stream-partition=2 --header x-stream-filter-value=eu 'signed up'
  hutchmq publish --key billing < jobs.jsonl          # a message per line")]
pub struct Publish {
    /// The message. If it is - or left out, each line of stdin that is not blank is a message
    #[arg(allow_negative_numbers = true)]
    body: Option<OsString>,
    /// The exchange. The default one routes to the queue that --key names
    #[arg(long, value_parser = values::target_exchange)]
    exchange: Option<String>,
    /// The routing key
    #[arg(long, value_parser = values::short)]
    key: Option<String>,
    /// Send this file as one message; - is all of stdin
    #[arg(long, value_name = "PATH", conflicts_with = "body")]
    file: Option<PathBuf>,
    /// From 0 to 255. Higher goes first in a queue declared with --max-priority
    #[arg(long, value_name = "N")]
    priority: Option<u8>,
    /// Expire the message if it waits this long, such as 30s or 1h
    #[arg(long, value_name = "DURATION", value_parser = values::ttl)]
    ttl: Option<i64>,
    /// The message-id, by which a queue deduplicates and `message delete` cancels; every line gets the same
    #[arg(long, value_parser = values::short)]
    id: Option<String>,
    /// A header; repeatable. 7 and true are typed, '"7"' is text
    #[arg(long = "header", value_name = "K=V", value_parser = fields::header)]
    headers: Vec<Field>,
    /// The body's media type, such as application/json
    #[arg(long, value_name = "TYPE", value_parser = values::short)]
    content_type: Option<String>,
    /// Let the broker forget the message when it restarts
    #[arg(long)]
    transient: bool,
    /// Do not wait for the broker to confirm that it has the messages safe
    #[arg(long)]
    no_confirm: bool,
    /// Print the counts as JSON, also after a failure
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    broker: Broker,
}

impl Publish {
    pub async fn run(self) -> Result<()> {
        let properties = self.properties()?;
        let input = match (&self.body, &self.file) {
            (_, Some(path)) => input::file(path)?,
            (Some(body), _) if body != "-" => input::single(body.clone().into_vec()),
            _ => input::stdin_lines(),
        };
        let mut ledger = Ledger::default();
        let outcome = self.publish(&properties, input, &mut ledger).await;
        let (sent, confirmed) = (ledger.sent, ledger.confirmed());
        if self.json {
            terminal::print(&json!({ "published": sent, "confirmed": confirmed }).to_string())?;
        }
        match outcome {
            Ok(()) if self.json => Ok(()),
            Ok(()) => terminal::print(&format!("published {}", messages(sent))),
            Err(error) if sent == 0 => Err(error),
            Err(error) if self.no_confirm => Err(error!("{error}; {} sent", messages(sent))),
            Err(error) => Err(error!("{error}; {} sent, {confirmed} confirmed", messages(sent))),
        }
    }

    fn properties(&self) -> Result<Vec<u8>> {
        let headers = fields::to_table(&fields::to_map(self.headers.clone())?).context("bad --header")?;
        let expiration = self.ttl.map(|milliseconds| milliseconds.to_string());
        let properties = Properties {
            content_type: self.content_type.as_deref().map(str::as_bytes),
            headers: Some(headers.as_table()).filter(|headers| !headers.is_empty()),
            delivery_mode: Some(if self.transient { TRANSIENT } else { PERSISTENT }),
            priority: self.priority,
            expiration: expiration.as_deref().map(str::as_bytes),
            message_id: self.id.as_deref().map(str::as_bytes),
            ..Properties::default()
        };
        Ok(properties.to_bytes())
    }

    fn address(&self) -> (&str, &str) {
        (self.exchange.as_deref().unwrap_or_default(), self.key.as_deref().unwrap_or_default())
    }

    async fn publish(&self, properties: &[u8], input: Input, ledger: &mut Ledger) -> Result<()> {
        let mut connection = self.broker.connect("hutchmq publish").await?;
        connection.check_properties(properties)?;
        if !self.no_confirm {
            connection.call(Method::ConfirmSelect { nowait: false }, Method::ConfirmSelectOk {}).await?;
        }
        let mut signals = Signals::install()?;
        let sending = self.send_all(&mut connection, properties, input, ledger, &mut signals).await;
        // Also after a failure, the count of confirmed messages is worth waiting for.
        let finishing = tokio::select! {
            outcome = finish(&mut connection, ledger) => outcome,
            () = signals.next() => Err(error!("interrupted")),
        };
        self.check(ledger).and(sending).and(finishing)
    }

    /// Sends until the input ends or something goes wrong.
    async fn send_all(
        &self,
        connection: &mut Connection,
        properties: &[u8],
        mut input: Input,
        ledger: &mut Ledger,
        signals: &mut Signals,
    ) -> Result<()> {
        let (exchange, key) = self.address();
        let (exchange, routing_key) = (exchange.as_bytes(), key.as_bytes());
        let publish = Method::BasicPublish { exchange, routing_key, mandatory: true, immediate: false };
        loop {
            tokio::select! {
                biased;
                () = signals.next() => return Err(error!("interrupted")),
                event = connection.event() => {
                    ledger.record(&event?);
                    self.check(ledger)?;
                }
                batch = input.recv(), if connection.is_flushed() && ledger.in_flight() < WINDOW => {
                    let Some(batch) = batch else { return Ok(()) };
                    for body in batch? {
                        connection.send(publish);
                        connection.send_content(properties, &body);
                        ledger.record_sent(!self.no_confirm);
                    }
                }
            }
        }
    }

    /// Fails if any message has not reached a queue.
    fn check(&self, ledger: &Ledger) -> Result<()> {
        match self.address() {
            ("", key) if ledger.returned > 0 => Err(error!(
                "no route: there is no queue '{key}' (create it with `hutchmq queue declare`, or \
                 name an --exchange)"
            )),
            (exchange, key) if ledger.returned > 0 => Err(error!(
                "no route from exchange '{exchange}' with key '{key}' to any queue (check `hutchmq binding \
                 list`, or add a route with `hutchmq bind`)"
            )),
            _ if ledger.refused > 0 => Err(error!(
                "the broker refused {} (a queue with x-overflow=reject-publish may be full, or one that \
                 deduplicates may have a duplicate or too many ids; check `hutchmq queue list`, and publish again \
                 once there is room)",
                messages(ledger.refused)
            )),
            _ => Ok(()),
        }
    }
}

/// Waits for the answers that are still due, and closes.
async fn finish(connection: &mut Connection, ledger: &mut Ledger) -> Result<()> {
    while ledger.in_flight() > 0 || !connection.is_flushed() {
        ledger.record(&connection.event().await?);
    }
    let closed = connection.close().await;
    // Without confirms, only the close shows that no more returns are coming.
    while let Some(event) = connection.ready_event() {
        ledger.record(&event);
    }
    if ledger.confirmed() == ledger.sent { Ok(()) } else { closed }
}
