//! Frames: a size of 4 bytes, and a value in postcard's encoding. A change to any of them needs a new version of the
//! protocol.

use std::io::{self, ErrorKind};
use std::time::Duration;

use openraft::raft::{
    StreamAppendResult, TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::cluster::surroundings::Wire;
use crate::cluster::types::Types;
use crate::model::{Ballot, Cursor, Position, put_encoded, take_encoded};
use crate::store::Logged;

/// The most in a frame that has no messages, in one of the engine's batches, and in any frame.
pub const MAX_NOTE: usize = 64 << 10;
pub const MAX_BATCH: usize = 3 << 30;
pub const MAX_FRAME: usize = MAX_BATCH + (64 << 20);

/// Beyond this a frame takes memory only as its bytes come.
const TRUSTED: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Append { leader: Ballot, after: Position, batches: Vec<Logged>, committed: Position },
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
}

pub type Appended = StreamAppendResult<Types>;
pub type Voted = VoteResponse<Types>;
pub type Transferred = TransferLeaderResponse<Types>;

pub async fn send(wire: &mut (impl Wire + ?Sized), value: &impl Serialize) -> io::Result<()> {
    send_sized(wire, value, 0).await
}

/// For a value of about this `size`.
pub async fn send_sized(
    wire: &mut (impl Wire + ?Sized),
    value: &impl Serialize,
    size: usize,
) -> io::Result<()> {
    let mut frame = Vec::with_capacity(size + 256);
    frame.extend([0; 4]);
    put_encoded(&mut frame, value);
    let size = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&size.to_be_bytes());
    wire.write_all(&frame).await?;
    wire.flush().await
}

/// Reads nothing beyond the frame, which may have up to `limit` bytes.
pub async fn receive<T: DeserializeOwned>(wire: &mut (impl Wire + ?Sized), limit: usize) -> io::Result<T> {
    let size = wire.read_u32().await.map_err(plain)? as usize;
    if size > limit {
        return Err(io::Error::new(
            ErrorKind::InvalidData,
            format!("a frame has {size} bytes, and the limit is {limit}"),
        ));
    }
    let (mut frame, mut rest) = (Vec::with_capacity(size.min(TRUSTED)), wire.take(size as u64));
    while frame.len() < size {
        if rest.read_buf(&mut frame).await.map_err(plain)? == 0 {
            return Err(plain(ErrorKind::UnexpectedEof.into()));
        }
    }
    take_encoded(&mut Cursor(&frame)).map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause))
}

fn plain(error: io::Error) -> io::Error {
    match error.kind() {
        kind @ ErrorKind::UnexpectedEof => io::Error::new(kind, "it has closed the connection"),
        _ => error,
    }
}

pub async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| Err(io::Error::new(ErrorKind::TimedOut, "it does not answer"));
    timeout(patience, work).await.unwrap_or_else(late)
}
