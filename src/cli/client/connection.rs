//! The socket. Sending only buffers; writes, reads and heartbeats all happen while the owner awaits, so
//! a command that keeps one of these futures in its `select!` keeps the connection alive.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::codec::Decoder;

use super::CHANNEL;
use super::inbox::{Closed, Event, Inbox};
use crate::amqp::wire::{
    FRAME_OVERHEAD, Frame, FrameCodec, FrameWriter, Frames, Method, MethodId, PROTOCOL_HEADER,
};
use crate::cli::error::{Context, Error, Result, error};
use crate::model::{Table, TableBuf};

pub(super) const FRAME_MAX: usize = 128 << 10;
const READ_BYTES: usize = 64 << 10;
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// There are two beats to a heartbeat interval, and the broker may be silent for two intervals.
const MAX_SILENT_BEATS: u8 = 4;
const CONNECTION_CLASS: u16 = 10;
const LOST: &str = "lost the connection to the broker";

const CLOSE_CHANNEL: Method<'_> = Method::ChannelClose { code: 200, text: b"OK", class: 0, method: 0 };
const CLOSE_CONNECTION: Method<'_> = Method::ConnectionClose { code: 200, text: b"OK", class: 0, method: 0 };

pub struct Connection {
    /// What the broker says of itself.
    pub server: TableBuf,
    reader: Box<dyn AsyncRead + Send + Unpin>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
    /// TLS has taken output that the socket has not.
    writer_lags: bool,
    input: BytesMut,
    inbox: Inbox,
    output: FrameWriter,
    /// Zero when heartbeats are off.
    beat: Duration,
    next_beat: Instant,
    silent_beats: u8,
    /// Why the connection is of no more use. Events that came before it are still handed out.
    failure: Option<Error>,
}

impl Connection {
    pub(super) fn new(socket: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(socket);
        let mut output = FrameWriter::new(FRAME_MAX);
        output.buffer.tail().extend_from_slice(PROTOCOL_HEADER);
        Self {
            server: TableBuf::default(),
            reader: Box::new(reader),
            writer: Box::new(writer),
            writer_lags: false,
            input: BytesMut::new(),
            inbox: Inbox::default(),
            output,
            beat: Duration::ZERO,
            next_beat: Instant::now(),
            silent_beats: 0,
            failure: None,
        }
    }

    pub(super) fn tune(&mut self, frame_max: usize, heartbeat: Duration) {
        self.output.frame_max = frame_max;
        self.beat = heartbeat / 2;
        self.next_beat = Instant::now() + self.beat;
    }

    #[inline(always)]
    pub fn send(&mut self, method: Method<'_>) {
        let MethodId(class, _) = method.id();
        self.output.method(if class == CONNECTION_CLASS { 0 } else { CHANNEL }, method);
    }

    /// Follows a `basic.publish`.
    pub fn send_content(&mut self, properties: &[u8], body: &Bytes) {
        self.output.content(CHANNEL, properties, body, body);
    }

    /// Follows a `basic.publish`, with a body of `start` and then `rest`, which is a slice of `owner`.
    #[inline]
    pub fn send_joined_content(&mut self, properties: &[u8], start: &[u8], owner: &Bytes, rest: &[u8]) {
        self.output.joined_content(CHANNEL, properties, start, owner, rest);
    }

    /// Properties travel in one frame, after 12 bytes of class and body size.
    pub fn check_properties(&self, properties: &[u8]) -> Result<()> {
        let (size, limit) = (properties.len(), self.output.frame_max - FRAME_OVERHEAD - 12);
        if size > limit {
            return Err(error!(
                "the headers take {size} bytes, and the limit is {limit} (move some to the body)"
            ));
        }
        Ok(())
    }

    /// Lets one read take up to this much.
    pub fn widen_reads(&mut self, bytes: usize) {
        self.input.reserve(bytes);
    }

    pub fn is_flushed(&self) -> bool {
        !self.output.buffer.has_remaining() && !self.writer_lags
    }

    /// Waits for the next event. Cancel safe.
    pub async fn event(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.ready_event() {
                return Ok(event);
            }
            self.step(true).await?;
        }
    }

    pub fn ready_event(&mut self) -> Option<Event> {
        self.inbox.events.pop_front()
    }

    /// For an owner who cannot afford an event for each message: one read, write or heartbeat, and the frames
    /// that it brought. Those that the owner does not handle go to [`Self::receive`]. Cancel safe.
    pub async fn frames(&mut self) -> Result<Option<Frames>> {
        self.transfer(true).await?;
        self.decode()
    }

    /// Makes an event or a reply of a frame, and fails if it is the broker's `close`.
    pub fn receive(&mut self, frame: Frame<'_>) -> Result<()> {
        self.inbox.receive(frame)?.map_or(Ok(()), |closed| Err(self.on_closed(closed)))
    }

    /// Writes and sends heartbeats, but leaves what the broker sends in the socket. Cancel safe.
    pub async fn hold(&mut self) -> Error {
        loop {
            if let Err(failure) = self.step(false).await {
                return failure;
            }
        }
    }

    pub async fn call(&mut self, request: Method<'_>, expected: Method<'_>) -> Result<()> {
        self.send(request);
        self.reply(|method| (method.id() == expected.id()).then_some(())).await
    }

    /// Starts a consumer. With a `prefetch` it must settle its deliveries, and without one it cannot.
    pub async fn consume(&mut self, queue: &str, consumer_tag: &str, prefetch: Option<u16>) -> Result<()> {
        self.consume_with(queue, consumer_tag, prefetch, Table::default()).await
    }

    pub async fn consume_with(
        &mut self,
        queue: &str,
        consumer_tag: &str,
        prefetch: Option<u16>,
        arguments: Table<'_>,
    ) -> Result<()> {
        self.send_consume(queue, consumer_tag, prefetch, arguments, false);
        self.reply(|method| matches!(method, Method::BasicConsumeOk { .. }).then_some(())).await
    }

    pub fn send_consume(
        &mut self,
        queue: &str,
        consumer_tag: &str,
        prefetch: Option<u16>,
        arguments: Table<'_>,
        nowait: bool,
    ) {
        if let Some(prefetch_count) = prefetch {
            self.send(Method::BasicQos { prefetch_size: 0, prefetch_count, global: false });
        }
        self.send(Method::BasicConsume {
            queue,
            consumer_tag,
            no_local: false,
            no_ack: prefetch.is_none(),
            exclusive: false,
            nowait,
            arguments,
        });
    }

    /// A passive declare. Returns how many messages are ready.
    pub async fn check_queue(&mut self, queue: &str, arguments: Table<'_>) -> Result<u64> {
        let (durable, exclusive, auto_delete, nowait) = (false, false, false, false);
        self.send(Method::QueueDeclare {
            queue,
            passive: true,
            durable,
            exclusive,
            auto_delete,
            nowait,
            arguments,
        });
        let ready = self.reply(|method| match method {
            Method::QueueDeclareOk { messages, .. } => Some(messages.into()),
            _ => None,
        });
        ready.await
    }

    /// Waits for the next reply, which `read` must recognise.
    pub(super) async fn reply<T>(&mut self, read: impl FnOnce(Method<'_>) -> Option<T>) -> Result<T> {
        let payload = timeout(REPLY_TIMEOUT, async {
            loop {
                match self.inbox.replies.pop_front() {
                    Some(payload) => return Ok::<_, Error>(payload),
                    None => self.step(true).await?,
                }
            }
        });
        let payload =
            payload.await.map_err(|_| error!("the broker did not answer in {REPLY_TIMEOUT:?}"))??;
        Method::parse(&payload).ok().and_then(read).ok_or_else(|| error!("the broker answered out of turn"))
    }

    /// Once this succeeds, the broker has acted on all that was sent.
    pub async fn close(&mut self) -> Result<()> {
        self.call(CLOSE_CHANNEL, Method::ChannelCloseOk {}).await?;
        // What remains is a courtesy, whose failure changes nothing.
        let _ = self.call(CLOSE_CONNECTION, Method::ConnectionCloseOk {}).await;
        Ok(())
    }

    async fn step(&mut self, may_read: bool) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.failure = self.transfer(may_read).await.and_then(|()| self.receive_all()).err();
        Ok(())
    }

    /// One read, one write or one heartbeat, whichever is ready first.
    async fn transfer(&mut self, may_read: bool) -> Result<()> {
        self.input.reserve(READ_BYTES);
        let may_write = !self.is_flushed();
        let write = async {
            if self.output.buffer.has_remaining() {
                self.writer.write_buf(&mut self.output.buffer).await?;
                self.writer_lags = true;
            }
            self.writer.flush().await
        };
        tokio::select! {
            read = self.reader.read_buf(&mut self.input), if may_read => self.on_read(read),
            written = write, if may_write => {
                self.writer_lags = false;
                // After a failed write, the broker's reason may still be there to read.
                if written.is_err() {
                    self.output.buffer = Default::default();
                } else if self.is_flushed() {
                    self.inbox.events.push_back(Event::Flushed);
                }
                Ok(())
            }
            () = sleep_until(self.next_beat), if !self.beat.is_zero() => self.on_beat(may_read),
            else => std::future::pending().await,
        }
    }

    fn on_read(&mut self, read: io::Result<usize>) -> Result<()> {
        if read.context(LOST)? == 0 {
            return Err(error!("{LOST}"));
        }
        self.silent_beats = 0;
        Ok(())
    }

    fn decode(&mut self) -> Result<Option<Frames>> {
        // A broker adds headers to a message, such as its offset, and a header frame cannot be split.
        FrameCodec { frame_max: 2 * FRAME_MAX }.decode(&mut self.input).context("the broker sent a bad frame")
    }

    fn receive_all(&mut self) -> Result<()> {
        while let Some(frames) = self.decode()? {
            frames.iter().try_for_each(|frame| self.receive(frame))?;
        }
        Ok(())
    }

    /// Takes leave if the socket has room, so that the broker logs no lost client.
    fn on_closed(&mut self, closed: Closed) -> Error {
        if closed.whole_connection {
            self.send(Method::ConnectionCloseOk {});
        } else {
            self.send(Method::ChannelCloseOk {});
            self.send(CLOSE_CONNECTION);
        }
        let _ = self.writer.write(self.output.buffer.chunk()).now_or_never();
        closed.reason
    }

    /// Counts beats rather than time, so that a process that was suspended does not blame the broker.
    fn on_beat(&mut self, listening: bool) -> Result<()> {
        self.next_beat = Instant::now() + self.beat;
        self.silent_beats += u8::from(listening);
        if self.silent_beats > MAX_SILENT_BEATS {
            return Err(error!("{LOST}: no heartbeat for {:?}", self.beat * MAX_SILENT_BEATS.into()));
        }
        if self.is_flushed() {
            self.output.heartbeat();
        }
        Ok(())
    }
}
