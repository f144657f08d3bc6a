//! Putting a publish together from its method, its header and its body frames.

use std::mem;

use super::fault::Fault;
use super::handshake::Terms;
use super::reply_to::{REPLY_TO, ReplyConsumer};
use super::wire::{BASIC_CLASS, BODY, ContentHeader, Frame, HEADER, MethodId, ReplyCode};
use crate::broker::Limits;
use crate::model::{Call, Command, Draft, Name, Parts, Properties, Refusal};

/// The bodies that are on their way in on one connection.
pub struct Bodies {
    /// The sum of the sizes that they announce and of their properties, and the memory that they take so far.
    announced: usize,
    pub memory: usize,
    max_announced: usize,
    pub max_size: usize,
}

impl Bodies {
    pub fn new(limits: &Limits) -> Self {
        Self { announced: 0, memory: 0, max_announced: limits.unfinished, max_size: limits.message }
    }

    #[inline]
    fn has_room_for(&self, size: usize) -> bool {
        self.announced == 0 || self.announced + size <= self.max_announced
    }

    #[inline]
    fn remove(&mut self, draft: &Draft, size: usize) {
        self.announced -= size;
        self.memory -= draft.room();
    }
}

#[derive(Default)]
enum Awaiting {
    #[default]
    Method,
    Header,
    Body {
        draft: Draft,
        size: usize,
    },
    /// This much more of a body that has been refused.
    Refused(u64),
}

/// One channel's publish in progress.
#[derive(Default)]
pub struct Assembly {
    awaiting: Awaiting,
    exchange: Vec<u8>,
    routing_key: Vec<u8>,
    mandatory: bool,
}

/// What a channel has set up that bears on its publishes.
#[derive(Default)]
pub struct Sender {
    pub reply_consumer: Option<ReplyConsumer>,
    /// It moves other users' messages here. If it may not, the engine closes it before its next publish.
    pub is_diverted: bool,
}

/// Who is publishing.
#[derive(Clone, Copy)]
pub struct Publisher<'a> {
    /// With none, `user_id` may name anybody.
    user: Option<&'a Name>,
    reply_consumer: Option<&'a ReplyConsumer>,
}

impl Sender {
    #[inline]
    pub fn publisher<'a>(&'a self, terms: &'a Terms) -> Publisher<'a> {
        let user = (!self.is_diverted && !terms.is_impersonator).then_some(&terms.user);
        Publisher { user, reply_consumer: self.reply_consumer.as_ref() }
    }
}

impl Publisher<'_> {
    /// As [`Draft::new`], with the properties that depend on who sends them.
    #[inline(always)]
    pub fn draft(
        self,
        parts: Parts<'_>,
        properties: &Properties<'_>,
        body_size: usize,
    ) -> Result<Draft, Refusal> {
        let draft = match properties.reply_to == Some(REPLY_TO.as_bytes()) {
            true => self.draft_with_address(parts, properties, body_size)?,
            false => Draft::new(parts, properties, body_size)?,
        };
        self.user.map_or(Ok(()), |user| properties.check_user_id(user)).map(|()| draft)
    }

    #[cold]
    fn draft_with_address(
        self,
        parts: Parts<'_>,
        properties: &Properties<'_>,
        body_size: usize,
    ) -> Result<Draft, Refusal> {
        let address = &self.reply_consumer.ok_or(Refusal::NoReplyConsumer)?.address;
        let properties = Properties { reply_to: Some(address.as_bytes()), ..*properties };
        Draft::new(Parts { properties: &properties.to_bytes(), ..parts }, &properties, body_size)
    }
}

pub fn expected_method() -> Fault {
    Fault::new(ReplyCode::UnexpectedFrame, "expected method frame, got non method frame instead")
}

fn unexpected(explanation: impl std::fmt::Display) -> Fault {
    Fault::new(ReplyCode::UnexpectedFrame, explanation).caused_by(MethodId::BasicPublish)
}

impl Assembly {
    #[inline]
    pub fn is_idle(&self) -> bool {
        matches!(self.awaiting, Awaiting::Method)
    }

    #[inline]
    pub fn begin(&mut self, exchange: &[u8], routing_key: &[u8], mandatory: bool) {
        exchange.clone_into(&mut self.exchange);
        routing_key.clone_into(&mut self.routing_key);
        (self.awaiting, self.mandatory) = (Awaiting::Header, mandatory);
    }

    /// Drops what has arrived.
    pub fn abandon(&mut self, bodies: &mut Bodies) {
        if let Awaiting::Body { draft, size } = mem::take(&mut self.awaiting) {
            bodies.remove(&draft, size);
        }
    }

    /// Takes a frame that is not a method in its proper place. Returns the publish, or its refusal, when known.
    #[inline]
    pub fn take(
        &mut self,
        frame: Frame<'_>,
        publisher: Publisher<'_>,
        bodies: &mut Bodies,
    ) -> Result<Option<Command>, Fault> {
        let arrived = frame.payload.len();
        match (&mut self.awaiting, frame.kind) {
            (Awaiting::Header, HEADER) => {
                if let Some(refusal) = self.take_header(frame, publisher, bodies)? {
                    return Ok(Some(refusal));
                }
            }
            (Awaiting::Body { draft, .. }, BODY) if arrived <= draft.missing() => {
                bodies.memory -= draft.room();
                draft.append(frame.payload);
                bodies.memory += draft.room();
            }
            (Awaiting::Refused(missing), BODY) if arrived as u64 <= *missing => self.skip(arrived),
            (awaiting, kind) => return Err(awaiting.complaint(kind)),
        }
        if matches!(&self.awaiting, Awaiting::Body { draft, .. } if draft.missing() == 0)
            && let Awaiting::Body { draft, size } = mem::take(&mut self.awaiting)
        {
            bodies.remove(&draft, size);
            return Ok(Some(Command::Publish { message: draft.finish(), mandatory: self.mandatory }));
        }
        Ok(None)
    }

    #[inline]
    fn take_header(
        &mut self,
        frame: Frame<'_>,
        publisher: Publisher<'_>,
        bodies: &mut Bodies,
    ) -> Result<Option<Command>, Fault> {
        let malformed = |cause| {
            Fault::new(ReplyCode::FrameError, format_args!("malformed content header: {cause}"))
                .caused_by(MethodId::BasicPublish)
        };
        let ContentHeader { class, body_size, properties: raw } =
            ContentHeader::parse(frame.payload).map_err(malformed)?;
        if class != BASIC_CLASS {
            return Err(unexpected(format_args!(
                "expected content header for class 60, got one for class {class} instead"
            )));
        }
        let properties = Properties::parse(raw).map_err(malformed)?;
        let parts = Parts {
            exchange: &self.exchange,
            routing_key: &self.routing_key,
            properties: raw,
            ..Parts::default()
        };
        let draft = match usize::try_from(body_size) {
            Ok(size) if size <= bodies.max_size => publisher.draft(parts, &properties, size),
            _ => Err(Refusal::TooLarge { size: body_size, limit: bodies.max_size }),
        };
        match draft {
            Ok(draft) if bodies.has_room_for(raw.len() + draft.missing()) => {
                let size = raw.len() + draft.missing();
                bodies.announced += size;
                bodies.memory += draft.room();
                self.awaiting = Awaiting::Body { size, draft };
                Ok(None)
            }
            Ok(_) => {
                let limit = bodies.max_announced;
                let explanation = format_args!("unfinished messages on one connection exceed {limit} bytes");
                Err(Fault::new(ReplyCode::ResourceError, explanation).caused_by(MethodId::BasicPublish))
            }
            Err(refusal) => {
                self.awaiting = Awaiting::Refused(body_size);
                self.skip(0);
                Ok(Some(Call::Answer(Err(refusal)).into()))
            }
        }
    }

    fn skip(&mut self, arrived: usize) {
        if let Awaiting::Refused(missing) = self.awaiting {
            let missing = missing - arrived as u64;
            self.awaiting = if missing == 0 { Awaiting::Method } else { Awaiting::Refused(missing) };
        }
    }
}

impl Awaiting {
    fn complaint(&self, kind: u8) -> Fault {
        match self {
            Self::Method => expected_method(),
            Self::Header => {
                unexpected("expected content header for class 60, got non content header frame instead")
            }
            _ if kind == BODY => unexpected("content body is longer than its header announced"),
            _ => unexpected("expected content body, got non content body frame instead"),
        }
    }
}
