//! One connection's state, and the frames that its client sends.

use bytes::BytesMut;
use foldhash::HashMap;
use tokio_util::codec::Decoder;

use super::channel::{Channel, second_open};
use super::content::{Bodies, expected_method};
use super::fault::Fault;
use super::handshake::{FIRST_FRAME_MAX, Step, Terms, unexpected_method};
use super::label::Asked;
use super::login;
use super::wire::{
    BODY, Frame, FrameCodec, FrameIter, FrameWriter, HEADER, HEARTBEAT, METHOD, Method, MethodError,
    MethodId, PROTOCOL_HEADER, ReplyCode, octets,
};
use crate::auth::LoginError;
use crate::broker::Limits;
use crate::conversation::{Conversation, Pace, Requests};
use crate::model::{
    Alarm, Call, ChannelNumber, Command, Control, Event, Label, Peer, Request, Rope, TRUNCATED, User,
};
use crate::transport::Arrival;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Handshake(Step),
    /// From the client's `connection.open` on. The engine answers that before anything that follows it.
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
    /// False once a bad frame has made the rest of the stream meaningless.
    pub is_readable: bool,
    pub(super) channels: HashMap<ChannelNumber, Channel>,
    pub(super) bodies: Bodies,
    /// The alarm for which the engine holds its requests, and that for which its socket is not read.
    pub(super) held: Option<Alarm>,
    pub(super) starved: Option<Alarm>,
    pub(super) requests: Requests,
}

impl Connection {
    pub fn new(arrival: Arrival, limits: &Limits, is_surplus: bool) -> Self {
        Self {
            phase: Phase::Handshake(Step::StartOk),
            terms: Terms::new(arrival, limits, is_surplus),
            output: FrameWriter::new(FIRST_FRAME_MAX),
            is_readable: true,
            channels: HashMap::default(),
            bodies: Bodies::new(limits),
            held: None,
            starved: None,
            requests: Requests::default(),
        }
    }

    /// Answers a protocol header that is not ours with the one that is.
    pub fn refuse_protocol(&mut self) {
        self.output.buffer.tail().extend(PROTOCOL_HEADER);
        (self.phase, self.is_readable) = (Phase::Dismissed, false);
    }

    /// Takes the verdict on the client's claim.
    pub fn handle_login(&mut self, verdict: Result<User, LoginError>) {
        match verdict {
            Ok(user) => {
                self.terms.admit(user, &mut self.output);
                self.phase = Phase::Handshake(Step::TuneOk);
            }
            Err(error) if self.terms.hears_refused_login => {
                self.close(&login::refusal(error, self.terms.peer.mechanism));
            }
            Err(_) => self.phase = Phase::Closed,
        }
    }

    pub(super) fn handle_frames(&mut self, mut frames: FrameIter<'_>) {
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
        if !matches!(self.phase, Phase::Dismissed | Phase::Closed) {
            if fault.code != ReplyCode::ConnectionForced {
                tracing::warn!("closing the connection from {}: {fault}", self.terms.peer.address);
            }
            self.close(fault);
        }
    }

    fn close(&mut self, fault: &Fault) {
        self.output.method(0, fault.close_connection());
        self.channels.clear();
        self.phase = Phase::Dismissed;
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
            (Phase::Handshake(step), _) => match self.terms.negotiate(step, method, &mut self.output)? {
                Some(next) => self.phase = Phase::Handshake(next),
                None => {
                    self.phase = Phase::Open;
                    self.request(0, method, Call::Enter(self.terms.entry()).into());
                }
            },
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
            let publisher = channel.sender.publisher(&self.terms);
            if let Some(command) = channel.assembly.take(frame, publisher, &mut self.bodies)? {
                let size = if let Command::Publish { message, .. } = &command {
                    message.as_bytes().len()
                } else {
                    0
                };
                let label = Asked { method: MethodId::BasicPublish, nowait: false }.into();
                self.requests.push(Request { channel: number, label, command }, size);
            }
            return Ok(());
        }
        let method = parse(frame)?;
        if let Method::ChannelClose { .. } = method {
            self.channels.remove(&number);
            self.request(number, method, Control::CloseChannel.into());
        } else if let Some(command) = channel.translate(method, &self.terms)? {
            self.requests
                .push(Request { channel: number, label: label(method), command }, frame.payload.len());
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
            Method::ChannelOpen {} if self.channels.len() < self.terms.peer.channel_max.into() => {
                self.channels.insert(number, Channel::default());
                self.request(number, method, Control::OpenChannel.into());
            }
            Method::ChannelOpen {} => {
                let (open, most) = (self.channels.len(), self.terms.peer.channel_max);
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
        self.requests.ask(channel, label(method), command);
    }
}

impl Conversation for Connection {
    fn peer(&self) -> &Peer {
        &self.terms.peer
    }

    fn pace(&self) -> Pace {
        let beat = self.terms.peer.heartbeat;
        Pace { beat, patience: 2 * beat }
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Leaving)
    }

    /// It stops at a login.
    fn handle_input(&mut self, input: &mut BytesMut) -> bool {
        let mut has_news = false;
        while self.is_readable {
            let mut codec = FrameCodec { frame_max: self.output.frame_max };
            let frames = match self.phase {
                Phase::Handshake(Step::Login) => break,
                Phase::Handshake(_) => codec.decode_one(input),
                _ => codec.decode(input),
            };
            match frames {
                Ok(Some(frames)) => {
                    has_news |= frames.iter().any(|frame| frame.kind != HEARTBEAT);
                    self.handle_frames(frames.iter());
                }
                Ok(None) => break,
                Err(error) => {
                    self.dismiss(&Fault::new(ReplyCode::FrameError, error));
                    self.is_readable = false;
                }
            }
        }
        if !self.is_readable {
            input.clear();
        }
        has_news
    }

    fn handle_events(&mut self, events: Vec<Event>) {
        self.write_events(events);
    }

    fn handle_stop(&mut self) {
        self.dismiss(&Fault::shutdown());
    }

    fn requests(&mut self) -> &mut Requests {
        &mut self.requests
    }

    fn output(&mut self) -> &mut Rope {
        &mut self.output.buffer
    }

    fn beat(&mut self) {
        self.output.heartbeat();
    }

    fn is_blocked(&self) -> bool {
        self.held.or(self.starved).is_some()
    }

    fn starve(&mut self, alarm: Option<Alarm>) {
        self.block(self.held, alarm);
    }

    fn unfinished(&self) -> usize {
        self.bodies.memory
    }

    fn is_mid_message(&self) -> bool {
        self.channels.values().any(|channel| !channel.assembly.is_idle())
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
fn label(method: Method<'_>) -> Label {
    Asked { method: method.id(), nowait: wants_no_reply(method) }.into()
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
