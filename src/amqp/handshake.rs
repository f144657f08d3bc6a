//! From `connection.start` to `connection.open-ok`.

use std::sync::Arc;
use std::time::Duration;

use super::fault::Fault;
use super::login::{Claim, mechanisms};
use super::wire::{FrameWriter, Long, Method, MethodId, ReplyCode};
use crate::broker::Limits;
use crate::model::{Entry, Name, PRODUCT, Peer, PrefetchScope, RABBITMQ_VERSION, TableBuf, User, Value};
use crate::transport::Arrival;

/// The limit on a frame until one is agreed, as in RabbitMQ. So a client that has not logged in holds little.
pub const FIRST_FRAME_MAX: usize = 8192;
const FRAME_MIN: u32 = 4096;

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
pub struct Terms {
    /// Its limits are the broker's offer until the client has answered that.
    pub peer: Arc<Peer>,
    /// The user that the client's certificate names.
    certified: Option<Name>,
    /// Who the client says it is, until that is checked.
    pub claim: Option<Box<Claim>>,
    pub user: Name,
    pub is_impersonator: bool,
    pub vhost: Name,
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

/// What the handshake waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    StartOk,
    /// The broker's verdict on the claim. No frame is taken meanwhile.
    Login,
    TuneOk,
    Open,
}

impl Step {
    /// RabbitMQ's name for it.
    fn state(self) -> &'static str {
        match self {
            Self::StartOk | Self::Login => "starting",
            Self::TuneOk => "tuning",
            Self::Open => "opening",
        }
    }
}

pub fn unexpected_method(state: &str) -> Fault {
    Fault::new(ReplyCode::ChannelError, format_args!("unexpected method in connection state {state}"))
}

impl Terms {
    pub fn new(mut arrival: Arrival, limits: &Limits, is_surplus: bool) -> Self {
        let peer = Peer {
            protocol: "AMQP 0-9-1",
            heartbeat: limits.heartbeat,
            frame_max: limits.frame as u32,
            channel_max: limits.channels as u16,
            ..arrival.peer()
        };
        Self {
            peer: Arc::new(peer),
            certified: arrival.certified,
            claim: None,
            user: Name::default(),
            is_impersonator: false,
            vhost: Name::default(),
            surplus_to: is_surplus.then_some(limits.connections),
            hears_blocked: false,
            hears_cancels: false,
            hears_refused_login: false,
            prefetch_scope: PrefetchScope::NewConsumers,
        }
    }

    /// Writes the broker's first method.
    pub fn greet(&self, cluster_name: &str, out: &mut FrameWriter) {
        let capabilities = TableBuf::from_iter(CAPABILITIES.map(|name| (name, Value::Bool(true))));
        let properties = TableBuf::from_iter([
            ("capabilities", Value::Table(capabilities.as_table())),
            ("cluster_name", Value::text(cluster_name)),
            ("hutchmq_version", Value::text(env!("CARGO_PKG_VERSION"))),
            ("platform", Value::text("Rust")),
            ("product", Value::text(PRODUCT)),
            ("version", Value::text(RABBITMQ_VERSION)),
        ]);
        let (properties, mechanisms, locales) =
            (properties.as_table(), Long(mechanisms(self.certified.as_ref()).as_bytes()), Long(b"en_US"));
        out.method(0, Method::ConnectionStart { major: 0, minor: 9, properties, mechanisms, locales });
    }

    /// Takes the client's next method. Returns the step after it, or none once it has asked to open.
    pub fn negotiate(
        &mut self,
        step: Step,
        method: Method<'_>,
        out: &mut FrameWriter,
    ) -> Result<Option<Step>, Fault> {
        let peer = Arc::get_mut(&mut self.peer).expect("it is shared only after the handshake");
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
                let (mechanism, claim) = Claim::parse(mechanism, response.0, self.certified.take())?;
                (peer.mechanism, peer.properties) = (mechanism, properties.to_buf());
                self.claim = Some(Box::new(claim));
                Ok(Some(Step::Login))
            }
            (Step::TuneOk, Method::ConnectionTuneOk { channel_max, frame_max, heartbeat }) => {
                check_tuned("frame_max", frame_max, FRAME_MIN, peer.frame_max)?;
                check_tuned("channel_max", channel_max.into(), 1, peer.channel_max.into())?;
                out.frame_max = frame_max as usize;
                (peer.frame_max, peer.channel_max) = (frame_max, channel_max);
                peer.heartbeat = Duration::from_secs(heartbeat.into());
                Ok(Some(Step::Open))
            }
            (Step::Open, Method::ConnectionOpen { vhost }) => {
                if let Some(limit) = self.surplus_to {
                    let explanation =
                        format_args!("connection refused: node connection limit ({limit}) is reached");
                    return Err(Fault::new(ReplyCode::NotAllowed, explanation).caused_by(method.id()));
                }
                self.vhost = vhost.into();
                Ok(None)
            }
            _ => Err(unexpected_method(step.state()).caused_by(method.id())),
        }
    }

    /// Takes the user that the claim has proved to be, and offers the limits.
    pub fn admit(&mut self, user: User, out: &mut FrameWriter) {
        (self.is_impersonator, self.user) = (user.has_tag(User::IMPERSONATOR), user.name);
        let Peer { channel_max, frame_max, heartbeat, .. } = *self.peer;
        out.method(
            0,
            Method::ConnectionTune { channel_max, frame_max, heartbeat: heartbeat.as_secs() as u16 },
        );
    }

    pub fn entry(&self) -> Entry {
        Entry {
            vhost: self.vhost.clone(),
            user: self.user.clone(),
            client_id: None,
            peer: Some(self.peer.clone()),
        }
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
        .caused_by(MethodId::ConnectionTune))
}
