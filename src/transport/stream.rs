//! A socket that one task reads and writes at the same time.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll};

use bytes::{Buf, BufMut};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::io::{poll_read_buf, poll_write_buf};

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<Session>),
}

/// Both halves need all of it. They are in one task, so neither ever waits for the lock.
pub struct Session(Mutex<TlsStream<TcpStream>>);

pub enum Reader<'a> {
    Plain(ReadHalf<'a>),
    Tls(&'a Session),
}

pub enum Writer<'a> {
    Plain(WriteHalf<'a>),
    Tls(&'a Session),
}

impl Session {
    fn with<T>(&self, act: impl FnOnce(Pin<&mut TlsStream<TcpStream>>) -> T) -> T {
        act(Pin::new(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl From<TlsStream<TcpStream>> for Stream {
    fn from(stream: TlsStream<TcpStream>) -> Self {
        Self::Tls(Box::new(Session(Mutex::new(stream))))
    }
}

impl Stream {
    pub fn split(&mut self) -> (Reader<'_>, Writer<'_>) {
        match self {
            Self::Plain(stream) => {
                let (reader, writer) = stream.split();
                (Reader::Plain(reader), Writer::Plain(writer))
            }
            Self::Tls(session) => (Reader::Tls(session), Writer::Tls(session)),
        }
    }

    /// For a protocol that needs no halves.
    pub fn whole(self) -> impl AsyncRead + AsyncWrite + Unpin {
        match self {
            Self::Plain(stream) => Either::Left(stream),
            Self::Tls(session) => {
                Either::Right(Box::new(session.0.into_inner().unwrap_or_else(PoisonError::into_inner)))
            }
        }
    }
}

impl Reader<'_> {
    /// Whether a read may bring something. TLS keeps input of its own, so there only a read can tell.
    pub fn poll_ready(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(reader) => reader.as_ref().poll_read_ready(context),
            Self::Tls(_) => Poll::Ready(Ok(())),
        }
    }

    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        room: &mut impl BufMut,
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Plain(reader) => poll_read_buf(Pin::new(reader), context, room),
            Self::Tls(session) => session.with(|stream| poll_read_buf(stream, context, room)),
        }
    }

    /// Whether the client has closed its end, whatever is still unread before that.
    pub fn has_hung_up(&self) -> io::Result<bool> {
        let ask = |socket: &TcpStream| {
            let mut socket = [PollFd::new(socket, PollFlags::RDHUP)];
            Ok(rustix::io::retry_on_intr(|| poll(&mut socket, Some(&Timespec::default())))? > 0)
        };
        match self {
            Self::Plain(reader) => ask(reader.as_ref()),
            Self::Tls(session) => session.with(|stream| ask(stream.get_ref().0)),
        }
    }
}

impl Writer<'_> {
    /// Whether there is anything to write. TLS takes more than a full socket does, and keeps the rest.
    #[inline]
    pub fn has_work(&self, output: &impl Buf) -> bool {
        output.has_remaining()
            || matches!(self, Self::Tls(session) if session.with(|stream| stream.get_ref().1.wants_write()))
    }

    /// Does some of that work, and returns how much of `output` it took. Cancel-safe.
    pub async fn write(&mut self, output: &mut impl Buf) -> io::Result<usize> {
        let written = poll_fn(|context| match self {
            Self::Plain(writer) => poll_write_buf(Pin::new(writer), context, output),
            Self::Tls(session) if output.has_remaining() => {
                session.with(|stream| poll_write_buf(stream, context, output))
            }
            Self::Tls(session) => session.with(|stream| stream.poll_flush(context)).map_ok(|()| 0),
        });
        written.await
    }

    pub async fn shutdown(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(writer) => writer.shutdown().await,
            Self::Tls(session) => {
                poll_fn(|context| session.with(|stream| stream.poll_shutdown(context))).await
            }
        }
    }
}
