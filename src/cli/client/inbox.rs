//! Turns the broker's frames into events and replies.

use std::collections::VecDeque;

use crate::amqp::wire::{BODY, ContentHeader, Frame, HEADER, HEARTBEAT, METHOD, Method, ReplyCode};
use crate::cli::error::{Context, Error, Result, error};
use crate::cli::terminal;

/// The largest body that any broker's settings allow.
const MAX_DELIVERY_BYTES: u64 = 512 << 20;

pub const GARBLED: &str = "the broker broke the protocol";
pub const RESUMED: &str = "the broker has resumed publishers";

#[derive(Default)]
pub struct Delivery {
    pub tag: u64,
    pub redelivered: bool,
    pub exchange: Vec<u8>,
    pub routing_key: Vec<u8>,
    /// In their wire form.
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

pub enum Event {
    Delivered(Delivery),
    /// A `basic.get` found no message.
    Empty,
    /// A published message had no route.
    Returned,
    /// The broker took, or refused, the published message `tag`, or with `multiple` all up to it.
    Confirmed {
        tag: u64,
        multiple: bool,
        accepted: bool,
    },
    /// The broker ended the subscription.
    Cancelled,
    /// The subscription has ended as asked, and nothing more is on its way.
    Unsubscribed,
    /// All that was sent is with the operating system.
    Flushed,
}

/// The broker's `close`, of the channel or of the whole connection.
pub struct Closed {
    pub whole_connection: bool,
    pub reason: Error,
}

/// An event whose header or body frames are still to come.
struct Partial {
    event: Event,
    /// The bytes of body outstanding, once the header has told.
    missing: Option<u64>,
}

#[derive(Default)]
pub struct Inbox {
    pub events: VecDeque<Event>,
    /// The payloads of methods that answer a request.
    pub replies: VecDeque<Vec<u8>>,
    partial: Option<Partial>,
}

impl Inbox {
    pub fn receive(&mut self, frame: Frame<'_>) -> Result<Option<Closed>> {
        match (frame.kind, &mut self.partial) {
            (HEARTBEAT, _) => {}
            (METHOD, _) => return self.method(frame.payload),
            (HEADER, Some(Partial { event, missing: missing @ None })) => {
                let header = ContentHeader::parse(frame.payload).context(GARBLED)?;
                if header.body_size > MAX_DELIVERY_BYTES {
                    return Err(error!("a message has {} bytes, and the limit is 512 MiB", header.body_size));
                }
                if let Event::Delivered(delivery) = event {
                    delivery.properties = header.properties.to_vec();
                    delivery.body.reserve_exact(header.body_size as usize);
                }
                *missing = Some(header.body_size);
            }
            (BODY, Some(Partial { event, missing: Some(missing) }))
                if frame.payload.len() as u64 <= *missing =>
            {
                if let Event::Delivered(delivery) = event {
                    delivery.body.extend_from_slice(frame.payload);
                }
                *missing -= frame.payload.len() as u64;
            }
            (kind, _) => return Err(error!("{GARBLED}: a frame of type {kind} is out of place")),
        }
        self.events
            .extend(self.partial.take_if(|partial| partial.missing == Some(0)).map(|whole| whole.event));
        Ok(None)
    }

    fn method(&mut self, payload: &[u8]) -> Result<Option<Closed>> {
        match Method::parse(payload).context(GARBLED)? {
            Method::BasicDeliver { delivery_tag: tag, redelivered, exchange, routing_key, .. }
            | Method::BasicGetOk { delivery_tag: tag, redelivered, exchange, routing_key, .. } => {
                let (exchange, routing_key) = (exchange.to_vec(), routing_key.to_vec());
                let delivery = Delivery { tag, redelivered, exchange, routing_key, ..Delivery::default() };
                self.partial = Some(Partial { event: Event::Delivered(delivery), missing: None });
            }
            Method::BasicGetEmpty {} => self.events.push_back(Event::Empty),
            Method::BasicReturn { .. } => {
                self.partial = Some(Partial { event: Event::Returned, missing: None })
            }
            Method::BasicAck { delivery_tag: tag, multiple } => {
                self.events.push_back(Event::Confirmed { tag, multiple, accepted: true });
            }
            Method::BasicNack { delivery_tag: tag, multiple, .. } => {
                self.events.push_back(Event::Confirmed { tag, multiple, accepted: false });
            }
            Method::BasicCancel { .. } => self.events.push_back(Event::Cancelled),
            Method::BasicCancelOk { .. } => self.events.push_back(Event::Unsubscribed),
            // Nothing waits for this one: requests on a channel take effect in order.
            Method::BasicQosOk {} => {}
            Method::ConnectionBlocked { reason } => note_pause(reason),
            Method::ConnectionUnblocked {} => terminal::note(RESUMED),
            Method::ChannelClose { code, text, .. } => {
                return Ok(Some(Closed { whole_connection: false, reason: explain(code, text) }));
            }
            Method::ConnectionClose { code, text, .. } => {
                return Ok(Some(Closed { whole_connection: true, reason: explain(code, text) }));
            }
            _ => self.replies.push_back(payload.to_vec()),
        }
        Ok(None)
    }
}

pub fn note_pause(reason: &str) {
    terminal::note(format_args!("waiting: the broker has paused publishers ({reason})"));
}

fn explain(code: u16, text: &[u8]) -> Error {
    let text = String::from_utf8_lossy(text);
    let reason = text.split_once(" - ").map_or(&*text, |(_code_name, reason)| reason);
    match reason.split(' ').nth(1) {
        Some(kind @ ("queue" | "exchange")) if code == ReplyCode::NotFound as u16 => {
            error!("{reason} (create it with `hutchmq {kind} declare`)")
        }
        _ if code == ReplyCode::ConnectionForced as u16 => {
            error!("the broker closed the connection: {reason}")
        }
        _ => error!("{reason}"),
    }
}
