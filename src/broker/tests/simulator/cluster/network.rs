//! Connections in memory. Their bytes arrive in order, when the seed lets them, and wait out a cut as TCP's do.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::{Buf, BytesMut};
use fastrand::Rng;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::model::NodeNumber;

/// From one node to another.
pub type Way = (NodeNumber, NodeNumber);

#[derive(Clone, Default)]
pub struct Network(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    pipes: Vec<(Way, Arc<Mutex<Pipe>>)>,
    /// The nodes that listen, each with the connections that it has yet to accept.
    backlogs: BTreeMap<NodeNumber, Vec<Socket>>,
}

#[derive(Default)]
struct Pipe {
    sent: BytesMut,
    arrived: BytesMut,
    /// Nothing more is sent, and then, the reader can tell.
    is_closed: bool,
    has_ended: bool,
    reader: Option<Waker>,
}

pub struct Socket {
    outgoing: Arc<Mutex<Pipe>>,
    incoming: Arc<Mutex<Pipe>>,
}

/// Sockets are dropped also while a failed check unwinds.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn address(number: NodeNumber) -> String {
    format!("node:{number}")
}

impl Network {
    pub fn connect(&self, from: NodeNumber, address: &str) -> io::Result<Socket> {
        let to = address.strip_prefix("node:").unwrap().parse().unwrap();
        let State { pipes, backlogs } = &mut *lock(&self.0);
        let backlog = backlogs.get_mut(&to).ok_or(ErrorKind::ConnectionRefused)?;
        let [there, back]: [Arc<Mutex<Pipe>>; 2] = Default::default();
        pipes.extend([((from, to), there.clone()), ((to, from), back.clone())]);
        backlog.push(Socket { outgoing: back.clone(), incoming: there.clone() });
        Ok(Socket { outgoing: there, incoming: back })
    }

    pub fn listen(&self, number: NodeNumber) {
        lock(&self.0).backlogs.insert(number, Vec::new());
    }

    pub fn accept(&self, number: NodeNumber) -> Vec<Socket> {
        mem::take(lock(&self.0).backlogs.get_mut(&number).unwrap())
    }

    pub fn stop_listening(&self, number: NodeNumber) {
        lock(&self.0).backlogs.remove(&number);
    }

    /// Breaks all of a node's connections. What was on its way is lost.
    pub fn reset(&self, number: NodeNumber) {
        for (_, pipe) in lock(&self.0).pipes.iter().filter(|(way, _)| way.0 == number || way.1 == number) {
            let pipe = &mut *lock(pipe);
            (pipe.sent, pipe.arrived) = Default::default();
            pipe.is_closed = true;
            pipe.carry(0);
        }
    }

    /// Each pipe gets on with the `chance` that its way has, and now and then only in part.
    pub fn deliver(&self, random: &mut Rng, chance: impl Fn(Way) -> f64) {
        let pipes = &mut lock(&self.0).pipes;
        pipes.retain(|(_, pipe)| Arc::strong_count(pipe) > 1);
        for (way, pipe) in pipes {
            let pipe = &mut *lock(pipe);
            if (!pipe.sent.is_empty() || pipe.is_closed != pipe.has_ended) && random.f64() < chance(*way) {
                let all = pipe.sent.len();
                pipe.carry(if random.u8(..16) == 0 { random.usize(..=all) } else { all });
            }
        }
    }
}

impl Pipe {
    fn carry(&mut self, size: usize) {
        self.arrived.unsplit(self.sent.split_to(size));
        self.has_ended = self.is_closed && self.sent.is_empty();
        self.reader.take().into_iter().for_each(Waker::wake);
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let pipe = &mut *lock(&self.incoming);
        if pipe.arrived.is_empty() && !pipe.has_ended {
            pipe.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        let size = pipe.arrived.len().min(into.remaining());
        into.put_slice(&pipe.arrived[..size]);
        pipe.arrived.advance(size);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let pipe = &mut *lock(&self.outgoing);
        if pipe.is_closed {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        pipe.sent.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        lock(&self.outgoing).is_closed = true;
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        lock(&self.outgoing).is_closed = true;
    }
}
