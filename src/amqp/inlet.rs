//! Reading from a client's socket within the broker's budget, into a buffer that an idle connection does not keep.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, BytesMut};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::net::tcp::ReadHalf;
use tokio_util::io::poll_read_buf;

use crate::broker::Share;

/// The room for a read grows while reads fill it, and shrinks while they do not.
const SMALLEST_READ: usize = 1 << 10;
/// Larger reads leave the processor's cache, and keep the journal waiting for its next batch.
const LARGEST_READ: usize = 64 << 10;

pub struct Inlet<'a> {
    reader: ReadHalf<'a>,
    pub buffer: BytesMut,
    pub share: Share,
    room: usize,
    /// The buffer may be part of a larger allocation.
    has_slack: bool,
}

impl<'a> Inlet<'a> {
    pub fn new(reader: ReadHalf<'a>, share: Share) -> Self {
        Self { reader, buffer: BytesMut::new(), share, room: SMALLEST_READ, has_slack: false }
    }

    /// Adds at least a byte to the buffer. The end of the stream is an error. Cancel-safe.
    pub async fn read(&mut self) -> io::Result<()> {
        loop {
            if self.share.room().is_none() {
                self.compact();
            }
            self.share.wait().await;
            match poll_fn(|context| self.poll_read(context)).await? {
                Some(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Some(_) => return Ok(()),
                None => {}
            }
        }
    }

    /// Gives nothing if the budget has been spent while the socket was silent.
    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<usize>>> {
        ready!(self.reader.as_ref().poll_read_ready(context))?;
        let Some(allowed) = self.share.room() else { return Poll::Ready(Ok(None)) };
        self.room = self.room.min(allowed);
        self.buffer.reserve(self.room);
        self.has_slack = true;
        let mut room = (&mut self.buffer).limit(self.room);
        let Poll::Ready(read) = poll_read_buf(Pin::new(&mut self.reader), context, &mut room)? else {
            self.tidy();
            return Poll::Pending;
        };
        if read == self.room {
            self.room = LARGEST_READ.min(self.room * 2);
        } else if read < self.room / 8 {
            self.room = SMALLEST_READ.max(self.room / 2);
        }
        Poll::Ready(Ok(Some(read)))
    }

    /// Lets go of a buffer that is mostly unused.
    pub fn tidy(&mut self) {
        if self.buffer.len() < self.room / 4 {
            self.compact();
        }
    }

    /// Keeps no more than the budget is charged for, ahead of a wait that may be long.
    pub fn compact(&mut self) {
        if mem::take(&mut self.has_slack) {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
    }

    /// Whether the client has closed its end, whatever is still unread before that.
    pub fn has_hung_up(&self) -> io::Result<bool> {
        let mut socket = [PollFd::new(self.reader.as_ref(), PollFlags::RDHUP)];
        Ok(rustix::io::retry_on_intr(|| poll(&mut socket, Some(&Timespec::default())))? > 0)
    }
}
