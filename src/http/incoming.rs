//! A request's body, as it comes from the socket.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Body, Bytes, Frame, Incoming};
use tokio::time::{Instant, timeout_at};

/// What a route leaves unread is read and dropped. hyper would close the connection without a word, which
/// hides a refusal from a client that is still writing, and fails the next request of one that is not.
pub struct Drained {
    /// Empty only while this is dropped.
    body: Option<Incoming>,
    deadline: Instant,
}

impl Drained {
    pub fn until(deadline: Instant, body: Incoming) -> Self {
        Self { body: Some(body), deadline }
    }
}

impl Body for Drained {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.body.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(context))
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        if let Some(mut rest) = self.body.take().filter(|body| !body.is_end_stream()) {
            tokio::spawn(timeout_at(self.deadline, async move {
                while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut rest).poll_frame(context)).await {}
            }));
        }
    }
}
