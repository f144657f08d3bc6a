//! From `connection.start` to `connection.open-ok`.

use std::net::SocketAddr;
use std::time::Duration;

use super::fault::Fault;
use super::wire::{FrameWriter, Long, Method, MethodId, ReplyCode};
use crate::auth;
use crate::broker::Limits;
use crate::model::{DEFAULT_VHOST, Name, PrefetchScope, Table, TableBuf, Value};

/// The limit on a frame until one is agreed, as in RabbitMQ. So a client that has not logged in holds little.
pub const FIRST_FRAME_MAX: usize = 8192;
const FRAME_MIN: u32 = 4096;

/// Frameworks read `version` to learn which of RabbitMQ's features they may use, so it names the release
/// whose behaviour the broker follows. `product` says who is really there.
const FOLLOWS_VERSION: &str = "4.2.0";

const CAPABILITIES: [&str; 9] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "consumer_priorities",
    "direct_reply_to",
    "exchange_exchange_bindings",
    "per_consumer_qos",
    "publisher_confirms",
];

/// What the two sides have agreed on so far.
#[derive(Debug)]
pub struct Terms {
    pub peer: SocketAddr,
    pub user: Name,
    /// These three are the broker's offer until the client has answered it.
    pub channel_max: u16,
    frame_max: u32,
    pub heartbeat: Option<Duration>,
    /// The limit on connections, if this one is past it.
    surplus_to: Option<usize>,
    /// The client understands `connection.blocked`.
    pub hears_blocked: bool,
    /// The client understands a `basic.cancel` from the broker.
    pub hears_cancels: bool,
    /// The client understands a `connection.close` in answer to its login.
    pub hears_refused_login: bool,
    /// What the client means by a `basic.qos` that is not global.
    pub prefetch_scope: PrefetchScope,
}

/// The method that the handshake waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    StartOk,
    TuneOk,
    Open,
}

impl Step {
    /// RabbitMQ's name for it.
    fn state(self) -> &'static str {
        match self {
            Self::StartOk => "starting",
            Self::TuneOk => "tuning",
            Self::Open => "opening",
        }
    }
}

pub fn unexpected_method(state: &str) -> Fault {
    Fault::new(ReplyCode::ChannelError, format_args!("unexpected method in connection state {state}"))
}

impl Terms {
    /// Writes the broker's first method.
    pub fn offer(peer: SocketAddr, limits: &Limits, is_surplus: bool, out: &mut FrameWriter) -> Self {
        let capabilities = TableBuf::from_iter(CAPABILITIES.map(|name| (name, Value::Bool(true))));
        let properties = TableBuf::from_iter([
            ("capabilities", Value::Table(capabilities.as_table())),
            ("cluster_name", Value::text("hutchmq")),
            ("hutchmq_version", Value::text(env!("CARGO_PKG_VERSION"))),
            ("platform", Value::text("Rust")),
            ("product", Value::text("HutchMQ")),
            ("version", Value::text(FOLLOWS_VERSION)),
        ]);
        let (properties, mechanisms, locales) =
            (properties.as_table(), Long(b"PLAIN AMQPLAIN"), Long(b"en_US"));
        out.method(0, Method::ConnectionStart { major: 0, minor: 9, properties, mechanisms, locales });
        Self {
            peer,
            user: "".into(),
            channel_max: limits.channels as u16,
            frame_max: limits.frame as u32,
            heartbeat: Some(limits.heartbeat),
            surplus_to: is_surplus.then_some(limits.connections),
            hears_blocked: false,
            hears_cancels: false,
            hears_refused_login: false,
            prefetch_scope: PrefetchScope::NewConsumers,
        }
    }

    /// Takes the client's next method. Returns the step after it, or none once the connection is open.
    pub fn negotiate(
        &mut self,
        step: Step,
        method: Method<'_>,
        out: &mut FrameWriter,
    ) -> Result<Option<Step>, Fault> {
        match (step, method) {
            (Step::StartOk, Method::ConnectionStartOk { properties, mechanism, response, .. }) => {
                let capabilities =
                    properties.get("capabilities").and_then(Value::as_table).unwrap_or_default();
                let has = |capability| capabilities.get(capability) == Some(Value::Bool(true));
                self.hears_blocked = has("connection.blocked");
                self.hears_cancels = has("consumer_cancel_notify");
                self.hears_refused_login = has("authentication_failure_close");
                // Celery raises the limit of its running consumers for each task that it holds for later.
                if properties.get("product") == Some(Value::text("py-amqp")) {
                    self.prefetch_scope = PrefetchScope::EachConsumer;
                }
                self.user = self.login(mechanism, response.0)?;
                let Self { channel_max, frame_max, .. } = *self;
                let heartbeat = self.heartbeat.unwrap_or_default().as_secs() as u16;
                out.method(0, Method::ConnectionTune { channel_max, frame_max, heartbeat });
                Ok(Some(Step::TuneOk))
            }
            (Step::TuneOk, Method::ConnectionTuneOk { channel_max, frame_max, heartbeat }) => {
                check_tuned("frame_max", frame_max, FRAME_MIN, self.frame_max)?;
                check_tuned("channel_max", channel_max.into(), 1, self.channel_max.into())?;
                out.frame_max = frame_max as usize;
                self.channel_max = channel_max;
                self.heartbeat = (heartbeat > 0).then(|| Duration::from_secs(heartbeat.into()));
                Ok(Some(Step::Open))
            }
            (Step::Open, Method::ConnectionOpen { vhost: DEFAULT_VHOST }) => {
                if let Some(limit) = self.surplus_to {
                    let explanation =
                        format_args!("connection refused: node connection limit ({limit}) is reached");
                    return Err(Fault::new(ReplyCode::NotAllowed, explanation).caused_by(method.id()));
                }
                out.method(0, Method::ConnectionOpenOk {});
                Ok(None)
            }
            (Step::Open, Method::ConnectionOpen { vhost }) => {
                Err(Fault::new(ReplyCode::NotAllowed, format_args!("vhost {vhost} not found"))
                    .caused_by(method.id()))
            }
            _ => Err(unexpected_method(step.state()).caused_by(method.id())),
        }
    }

    fn login(&self, mechanism: &str, response: &[u8]) -> Result<Name, Fault> {
        let credentials = match mechanism {
            "PLAIN" => {
                let mut after_identity = response.split(|byte| *byte == 0).skip(1);
                after_identity.next().zip(after_identity.next())
            }
            "AMQPLAIN" => {
                let field = |name| Table::parse(response).ok()?.get(name)?.as_text();
                field("LOGIN").zip(field("PASSWORD"))
            }
            _ => {
                let explanation = format_args!("unknown authentication mechanism '{mechanism}'");
                return Err(Fault::new(ReplyCode::CommandInvalid, explanation).caused_by(MethodId(10, 11)));
            }
        };
        let (user, password) = credentials.unwrap_or_default();
        auth::login(user, password, self.peer.ip()).map_err(|error| {
            tracing::warn!("refused a login from {}: {error}", self.peer);
            let explanation = format_args!(
                "Login was refused using authentication mechanism {mechanism}. For details see the broker logfile."
            );
            Fault::new(ReplyCode::AccessRefused, explanation)
        })
    }
}

fn check_tuned(name: &str, value: u32, least: u32, most: u32) -> Result<(), Fault> {
    let explanation = match value {
        0 => format!("{name} = 0 (no limit) is higher than the maximum allowed value ({most})"),
        _ if value > most => format!("{name} = {value} is higher than the maximum allowed value ({most})"),
        _ if value < least => format!("{name} = {value} is lower than the minimum allowed value ({least})"),
        _ => return Ok(()),
    };
    Err(Fault::new(ReplyCode::NotAllowed, format_args!("negotiated {explanation}"))
        .caused_by(MethodId(10, 30)))
}
