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

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::Arc;

    use rustls::{ClientConfig, RootCertStore};
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpSocket;
    use tokio_rustls::TlsConnector;

    use super::*;
    use crate::transport::{Arrival, Tls, TlsFiles};

    /// Both ends of a connection whose sockets hold very little.
    async fn narrow_pair() -> (Stream, impl AsyncRead + Unpin) {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, identity.cert.pem() + &identity.signing_key.serialize_pem()).unwrap();
        let tls =
            Tls::load(TlsFiles { cert: file.path().into(), key: file.path().into(), clients: None }).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        #[expect(deprecated, reason = "it is the provider that the broker has")]
        let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();

        let [server, client] = [(); 2].map(|()| TcpSocket::new_v4().unwrap());
        server.set_send_buffer_size(4096).and(client.set_recv_buffer_size(4096)).unwrap();
        server.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, listener) = (server.local_addr().unwrap(), server.listen(1).unwrap());
        let client = client.connect(address).await.unwrap();
        let (server, peer) = listener.accept().await.unwrap();
        let mut arrival = Arrival::plain(peer, address);
        let connect = TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), client);
        tokio::try_join!(tls.accept(server, &mut arrival), connect).unwrap()
    }

    #[tokio::test]
    async fn output_that_tls_has_taken_and_the_socket_has_not_is_still_work() {
        const SIZE: usize = 48 << 10;
        let (mut stream, mut client) = narrow_pair().await;
        let (mut writer, mut output, mut read) = (stream.split().1, &[7; SIZE][..], vec![0; SIZE]);
        assert_eq!(writer.write(&mut output).await.unwrap(), SIZE);
        assert!(writer.has_work(&output));

        tokio::try_join!(writer.write(&mut output), client.read_exact(&mut read)).unwrap();
        assert!(!writer.has_work(&output) && read == [7; SIZE]);
    }
}
