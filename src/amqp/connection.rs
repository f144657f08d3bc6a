//! One connection's state, and the frames that its client sends.

use std::mem;
use std::net::SocketAddr;

use foldhash::HashMap;

use super::channel::{Channel, second_open};
use super::content::{Bodies, PUBLISH, Publisher, expected_method};
use super::fault::Fault;
use super::handshake::{FIRST_FRAME_MAX, Step, Terms, unexpected_method};
use super::label::Asked;
use super::wire::{
    BODY, Frame, FrameIter, FrameWriter, HEADER, HEARTBEAT, METHOD, Method, MethodError, PROTOCOL_HEADER,
    ReplyCode, octets,
};
use crate::broker::Limits;
use crate::model::{Alarm, ChannelNumber, Command, Control, Request, Rope, TRUNCATED};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Handshake(Step),
    Open,
    /// The client has asked to close. It is answered once the engine has served all that it sent.
    Leaving,
    /// The broker has closed, and waits for the client to agree.
    Dismissed,
    /// Nothing is left but to write the output.
    Closed,
}

pub struct Connection {
    pub phase: Phase,
    pub terms: Terms,
    pub output: FrameWriter,
    pub(super) channels: HashMap<ChannelNumber, Channel>,
    pub(super) bodies: Bodies,
    /// The alarm for which the engine holds its requests, and that for which its socket is not read.
    pub(super) held: Option<Alarm>,
    pub(super) starved: Option<Alarm>,
    pub(super) requests: Vec<Request>,
    /// The bytes that those refer to.
    pub(super) requested: usize,
}

impl Connection {
    /// A connection whose client has sent the protocol header.
    pub fn new(peer: SocketAddr, limits: &Limits, is_surplus: bool) -> Self {
        let mut output = FrameWriter::new(FIRST_FRAME_MAX);
        Self {
            phase: Phase::Handshake(Step::StartOk),
            terms: Terms::offer(peer, limits, is_surplus, &mut output),
            output,
            channels: HashMap::default(),
            bodies: Bodies::new(limits),
            held: None,
            starved: None,
            requests: Vec::new(),
            requested: 0,
        }
    }

    /// Answers a protocol header that is not ours with the one that is.
    pub fn refuse_protocol(&mut self) {
        self.output.buffer = Rope::default();
        self.output.buffer.tail().extend(PROTOCOL_HEADER);
        self.phase = Phase::Dismissed;
    }

    /// Whether a publish has begun, on any channel, and lacks its header or some of its body.
    pub fn is_mid_message(&self) -> bool {
        self.channels.values().any(|channel| !channel.assembly.is_idle())
    }

    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    /// The requests, and about how much memory they take.
    pub fn take_requests(&mut self) -> (Vec<Request>, usize) {
        let size = mem::take(&mut self.requested) + self.requests.capacity() * size_of::<Request>();
        (mem::take(&mut self.requests), size)
    }

    pub fn handle_frames(&mut self, mut frames: FrameIter<'_>) {
        self.take_routine(&mut frames);
        while let Some(frame) = frames.next() {
            self.handle_frame(frame);
            self.take_routine(&mut frames);
        }
    }

    #[inline(never)]
    pub(super) fn handle_frame(&mut self, frame: Frame<'_>) {
        let handled = match self.phase {
            Phase::Open if frame.channel != 0 && matches!(frame.kind, METHOD | HEADER | BODY) => {
                self.on_channel(frame)
            }
            Phase::Open | Phase::Handshake(_) => self.on_connection(frame),
            Phase::Dismissed => return self.await_agreement(frame),
            Phase::Leaving | Phase::Closed => return,
        };
        if let Err(fault) = handled {
            self.dismiss(&fault);
        }
    }

    /// Closes the connection from the broker's side.
    pub fn dismiss(&mut self, fault: &Fault) {
        match self.phase {
            Phase::Dismissed | Phase::Closed => {}
            Phase::Handshake(Step::StartOk)
                if fault.code == ReplyCode::AccessRefused && !self.terms.hears_refused_login =>
            {
                self.phase = Phase::Closed;
            }
            _ => {
                if fault.code != ReplyCode::ConnectionForced {
                    tracing::warn!("closing the connection from {}: {fault}", self.terms.peer);
                }
                self.output.method(0, fault.close_connection());
                self.channels.clear();
                self.phase = Phase::Dismissed;
            }
        }
    }

    fn await_agreement(&mut self, frame: Frame<'_>) {
        match (frame.kind, Method::parse(frame.payload)) {
            (METHOD, Ok(Method::ConnectionClose { .. })) => {
                self.output.method(0, Method::ConnectionCloseOk {});
                self.phase = Phase::Closed;
            }
            (METHOD, Ok(Method::ConnectionCloseOk {})) => self.phase = Phase::Closed,
            _ => {}
        }
    }

    #[inline(never)]
    fn on_connection(&mut self, frame: Frame<'_>) -> Result<(), Fault> {
        let method = match frame {
            Frame { kind: METHOD, channel: 0, .. } => parse(frame)?,
            Frame { kind: HEARTBEAT, channel: 0, payload: [] } => return Ok(()),
            Frame { kind: METHOD | HEADER | BODY, .. } | Frame { kind: HEARTBEAT, payload: [], .. } => {
                return Err(Fault::new(ReplyCode::UnexpectedFrame, frame.describe()));
            }
            _ => {
                return Err(Fault::new(
                    ReplyCode::FrameError,
                    format_args!("{}: unknown_frame", frame.describe()),
                ));
            }
        };
        match (self.phase, method) {
            (_, Method::ConnectionClose { .. }) => {
                self.phase = Phase::Leaving;
                self.request(0, method, Control::CloseConnection.into());
            }
            (Phase::Handshake(step), _) => {
                self.phase = self
                    .terms
                    .negotiate(step, method, &mut self.output)?
                    .map_or(Phase::Open, Phase::Handshake);
            }
            // A password does not expire, so there is nothing to renew.
            (_, Method::ConnectionUpdateSecret { .. }) => self.request(0, method, Control::Ping.into()),
            _ => return Err(unexpected_method("running").caused_by(method.id())),
        }
        Ok(())
    }

    #[inline]
    fn on_channel(&mut self, frame: Frame<'_>) -> Result<(), Fault> {
        let number = frame.channel;
        let Some(channel) = self.channels.get_mut(&number).filter(|channel| !channel.closing) else {
            return self.on_closed_channel(frame);
        };
        if frame.kind != METHOD || !channel.assembly.is_idle() {
            let publisher =
                Publisher { user: &self.terms.user, reply_consumer: channel.reply_consumer.as_ref() };
            if let Some(command) = channel.assembly.take(frame, publisher, &mut self.bodies)? {
                if let Command::Publish { message, .. } = &command {
                    self.requested += message.as_bytes().len();
                }
                self.requests.push(Request {
                    channel: number,
                    label: Asked { method: PUBLISH, nowait: false }.into(),
                    command,
                });
            }
            return Ok(());
        }
        let method = parse(frame)?;
        if let Method::ChannelClose { .. } = method {
            self.channels.remove(&number);
            self.request(number, method, Control::CloseChannel.into());
        } else if let Some(command) = channel.translate(method, &self.terms)? {
            self.requested += frame.payload.len();
            self.request(number, method, command);
        }
        Ok(())
    }

    #[inline(never)]
    fn on_closed_channel(&mut self, frame: Frame<'_>) -> Result<(), Fault> {
        let (number, closing) = (frame.channel, self.channels.contains_key(&frame.channel));
        let method = match frame.kind {
            METHOD => parse(frame)?,
            _ if closing => return Ok(()),
            _ => return Err(expected_method()),
        };
        match method {
            Method::ChannelCloseOk {} if closing => {
                self.channels.remove(&number);
                // A client that does not wait for its answers may have opened the number again meanwhile.
                self.request(number, method, Control::CloseChannel.into());
            }
            Method::ChannelClose { .. } if closing => {
                self.request(number, method, Control::CloseChannel.into())
            }
            Method::ChannelOpen {} if closing => return Err(second_open().caused_by(method.id())),
            _ if closing => {}
            Method::ChannelOpen {} if self.channels.len() < self.terms.channel_max.into() => {
                self.channels.insert(number, Channel::default());
                self.request(number, method, Control::OpenChannel.into());
            }
            Method::ChannelOpen {} => {
                let (open, most) = (self.channels.len(), self.terms.channel_max);
                let explanation = format_args!(
                    "number of channels opened ({open}) has reached the negotiated channel_max ({most})"
                );
                return Err(Fault::new(ReplyCode::NotAllowed, explanation));
            }
            _ => {
                return Err(
                    Fault::new(ReplyCode::ChannelError, "expected 'channel.open'").caused_by(method.id())
                );
            }
        }
        Ok(())
    }

    #[inline]
    fn request(&mut self, channel: ChannelNumber, method: Method<'_>, command: Command) {
        let label = Asked { method: method.id(), nowait: wants_no_reply(method) }.into();
        self.requests.push(Request { channel, label, command });
    }
}

#[inline]
fn parse(frame: Frame<'_>) -> Result<Method<'_>, Fault> {
    Method::parse(frame.payload).map_err(|error| match error {
        MethodError::Unknown(id) => Fault::new(ReplyCode::NotImplemented, error).caused_by(id),
        MethodError::Malformed(id, TRUNCATED) => {
            let arguments = octets(frame.payload.get(4..).unwrap_or_default());
            Fault::new(ReplyCode::FrameError, format_args!("cannot decode {arguments}")).caused_by(id)
        }
        MethodError::Malformed(id, _) => Fault::new(ReplyCode::FrameError, error).caused_by(id),
    })
}

#[inline]
fn wants_no_reply(method: Method<'_>) -> bool {
    match method {
        Method::ExchangeDeclare { nowait, .. }
        | Method::ExchangeDelete { nowait, .. }
        | Method::ExchangeBind { nowait, .. }
        | Method::ExchangeUnbind { nowait, .. }
        | Method::QueueDeclare { nowait, .. }
        | Method::QueueBind { nowait, .. }
        | Method::QueuePurge { nowait, .. }
        | Method::QueueDelete { nowait, .. }
        | Method::BasicConsume { nowait, .. }
        | Method::BasicCancel { nowait, .. }
        | Method::ConfirmSelect { nowait } => nowait,
        Method::BasicRecoverAsync { .. } | Method::ChannelCloseOk {} => true,
        _ => false,
    }
}
