//! The short way for what comes once a message: a publish that has arrived whole, and an ack.
//!
//! It takes only what needs no answer from the front end. Anything else, and anything wrong, is left where it
//! is for [`Connection::handle_frame`].

use super::connection::{Connection, Phase};
use super::content::Publisher;
use super::label::Asked;
use super::reply_to::is_reply;
use super::wire::{BASIC_CLASS, BODY, ContentHeader, Frame, FrameIter, HEADER, METHOD, Method, MethodId};
use crate::model::{ChannelNumber, Command, DeliveryTag, Message, Parts, Properties, Request};

impl Connection {
    /// Takes frames for as long as they are routine, and of one channel.
    #[inline(never)]
    pub(super) fn take_routine(&mut self, frames: &mut FrameIter<'_>) {
        let Some(Frame { channel: number, .. }) = frames.clone().next() else { return };
        let Some(channel) = self.channels.get(&number) else { return };
        if self.phase != Phase::Open
            || channel.closing
            || !channel.assembly.is_idle()
            || self.bodies.memory > 0
        {
            return;
        }
        let publisher = channel.sender.publisher(&self.terms);
        let label = |method| Asked { method, nowait: false }.into();
        loop {
            let mut rest = frames.clone();
            let Some(method) = next_of(&mut rest, METHOD, number) else { return };
            if let Some(Method::BasicAck { delivery_tag, multiple: false }) =
                Method::parse_as(MethodId::BasicAck, method)
            {
                if delivery_tag == u64::MAX {
                    return;
                }
                self.requests.ack(number, label(MethodId::BasicAck), DeliveryTag(delivery_tag));
            } else {
                let publish = whole_publish(method, &mut rest, number, publisher, self.bodies.max_size);
                let Some((message, mandatory)) = publish else { return };
                let (size, command) = (message.as_bytes().len(), Command::Publish { message, mandatory });
                self.requests
                    .push(Request { channel: number, label: label(MethodId::BasicPublish), command }, size);
            }
            *frames = rest;
        }
    }
}

#[inline]
fn next_of<'a>(frames: &mut FrameIter<'a>, kind: u8, channel: ChannelNumber) -> Option<&'a [u8]> {
    frames.next().filter(|frame| frame.kind == kind && frame.channel == channel).map(|frame| frame.payload)
}

#[inline]
fn whole_publish(
    method: &[u8],
    frames: &mut FrameIter<'_>,
    channel: ChannelNumber,
    publisher: Publisher<'_>,
    max_size: usize,
) -> Option<(Message, bool)> {
    let Method::BasicPublish { exchange, routing_key, mandatory, immediate: false } =
        Method::parse_as(MethodId::BasicPublish, method)?
    else {
        return None;
    };
    let header = ContentHeader::parse(next_of(frames, HEADER, channel)?).ok()?;
    let body = next_of(frames, BODY, channel)?;
    if header.class != BASIC_CLASS
        || header.body_size != body.len() as u64
        || !(1..=max_size).contains(&body.len())
    {
        return None;
    }
    let parts = Parts { exchange, routing_key, properties: header.properties, body, ..Parts::default() };
    let draft = publisher.draft(parts, &Properties::parse(header.properties).ok()?, body.len()).ok()?;
    Some((draft.finish(), mandatory && !is_reply(exchange, routing_key)))
}

#[cfg(test)]
mod tests {
    use bytes::{BufMut, Bytes, BytesMut};
    use tokio_util::codec::Decoder;

    use super::*;
    use crate::amqp::channel::Channel;
    use crate::amqp::wire::{FrameCodec, FrameWriter};
    use crate::broker::Limits;
    use crate::model::Verdict;
    use crate::transport::Arrival;

    /// Publishes and acks on two channels, and some bytes that are wrong.
    fn any_stream(random: &mut fastrand::Rng) -> BytesMut {
        let (mut writer, mut delivery_tag) = (FrameWriter::new(4096), 0);
        for _ in 0..12 {
            let (channel, size) =
                (1 + u16::from(random.u8(..4) == 0), random.choice([0, 1, 30, 5000]).unwrap());
            if random.bool() {
                delivery_tag += random.choice([1, 1, 1, 0, 2]).unwrap();
                writer.method(channel, Method::BasicAck { delivery_tag, multiple: random.u8(..8) == 0 });
                continue;
            }
            let (mandatory, body) = (random.bool(), Bytes::from(vec![7; size]));
            let mut rarely = |text: &'static str| (random.u8(..8) == 0).then_some(text.as_bytes());
            let (routing_key, reply_to) =
                (rarely("amq.rabbitmq.reply-to.x").unwrap_or(b"k"), rarely("amq.rabbitmq.reply-to"));
            let properties = Properties {
                expiration: rarely("5"),
                user_id: rarely("x"),
                reply_to,
                ..Properties::default()
            };
            writer.method(
                channel,
                Method::BasicPublish { exchange: b"", routing_key, mandatory, immediate: false },
            );
            writer.content(channel, &properties.to_bytes(), &body, &body);
        }
        let mut stream = BytesMut::new();
        stream.put(writer.buffer);
        for _ in 0..random.u8(..3) {
            let at = random.usize(..stream.len().min(300));
            stream[at] ^= 1 << random.u8(..8);
        }
        stream
    }

    /// The requests, with each ack alone, and what the client is told.
    fn outcome(frames: FrameIter<'_>, handle: fn(&mut Connection, FrameIter<'_>)) -> (Vec<String>, Vec<u8>) {
        let here = ([127, 0, 0, 1], 1).into();
        let mut connection = Connection::new(Arrival::plain(here, here), &Limits::within(1 << 30), false);
        connection.channels.extend([(1, Channel::default()), (2, Channel::default())]);
        connection.phase = Phase::Open;
        handle(&mut connection, frames);
        let each = |Request { channel, label, command }| {
            let ack = |tag| Command::Settle { tag: DeliveryTag(tag), multiple: false, verdict: Verdict::Ack };
            let commands = match command {
                Command::Ack(tags) => (tags.start.0..tags.end.0).map(ack).collect(),
                other => vec![other],
            };
            commands.into_iter().map(move |command| format!("{channel} {label:?} {command:?}"))
        };
        let requests = connection.requests.take().0.into_iter().flat_map(each).collect();
        (requests, connection.output.buffer.slices().flatten().copied().collect())
    }

    #[test]
    fn short_way_ends_where_the_long_one_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let Ok(Some(frames)) = FrameCodec { frame_max: 4096 }.decode(&mut any_stream(&mut random)) else {
                continue;
            };
            let long = outcome(frames.iter(), |connection, frames| {
                frames.for_each(|one| connection.handle_frame(one))
            });
            assert_eq!(outcome(frames.iter(), Connection::handle_frames), long);
        }
    }
}
