//! Reading from a client's socket within the broker's budget, into a buffer that an idle connection does not keep.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, BytesMut};

use crate::broker::Share;
use crate::transport::Reader;

/// The room for a read grows while reads fill it, and shrinks while they do not.
const SMALLEST_READ: usize = 1 << 10;
/// Larger reads leave the processor's cache, and keep the journal waiting for its next batch.
const LARGEST_READ: usize = 64 << 10;

pub struct Inlet<'a> {
    pub reader: Reader<'a>,
    pub buffer: BytesMut,
    pub share: Share,
    room: usize,
    /// The buffer may be part of a larger allocation.
    has_slack: bool,
}

impl<'a> Inlet<'a> {
    pub fn new(reader: Reader<'a>, share: Share) -> Self {
        Self { reader, buffer: BytesMut::new(), share, room: SMALLEST_READ, has_slack: false }
    }

    /// Adds at least a byte to the buffer, and returns how many. The end of the stream is an error. Cancel-safe.
    pub async fn read(&mut self) -> io::Result<usize> {
        loop {
            if self.share.room().is_none() {
                self.compact();
            }
            self.share.wait().await;
            match poll_fn(|context| self.poll_read(context)).await? {
                Some(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Some(read) => return Ok(read),
                None => {}
            }
        }
    }

    /// Gives nothing if the budget has been spent while the socket was silent.
    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<usize>>> {
        ready!(self.reader.poll_ready(context))?;
        let Some(allowed) = self.share.room() else { return Poll::Ready(Ok(None)) };
        self.room = self.room.min(allowed);
        self.buffer.reserve(self.room);
        self.has_slack = true;
        let mut room = (&mut self.buffer).limit(self.room);
        let Poll::Ready(read) = self.reader.poll_read(context, &mut room)? else {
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
}
