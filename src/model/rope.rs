//! An output buffer that copies small pieces together and only refers to large ones.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::mem;

use bytes::{Buf, Bytes};

/// From this size, sharing a piece is cheaper than copying it.
const SHARE_FROM: usize = 16 << 10;

/// Bytes whose clones are the same bytes.
pub trait Shared: AsRef<[u8]> + Clone + Send + 'static {}

impl Shared for Bytes {}
impl Shared for super::Message {}

#[derive(Debug, Default)]
pub struct Rope {
    pieces: VecDeque<Bytes>,
    pieces_size: usize,
    tail: Vec<u8>,
    /// How much of `tail` has been read. Zero while there are `pieces`.
    tail_read: usize,
}

impl Rope {
    /// The end of the rope, to append to.
    #[inline]
    pub fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.tail
    }

    /// Appends `part`, which is a slice of `whole`.
    #[inline(always)]
    pub fn share(&mut self, whole: &impl Shared, part: &[u8]) {
        match part.len() {
            ..SHARE_FROM => self.tail.extend_from_slice(part),
            _ => self.append(Bytes::from_owner(whole.clone()).slice_ref(part)),
        }
    }

    fn append(&mut self, part: Bytes) {
        let copied = Bytes::from(mem::take(&mut self.tail)).slice(mem::take(&mut self.tail_read)..);
        for piece in [copied, part].into_iter().filter(|piece| !piece.is_empty()) {
            self.pieces_size += piece.len();
            self.pieces.push_back(piece);
        }
    }

    /// Gives back the memory that an empty rope keeps for reuse.
    pub fn shrink(&mut self) {
        if !self.has_remaining() {
            *self = Self::default();
        }
    }

    /// Copies only if it is in pieces.
    pub fn into_bytes(mut self) -> Bytes {
        match self.pieces.is_empty() {
            true => Bytes::from(self.tail).slice(self.tail_read..),
            false => self.copy_to_bytes(self.remaining()),
        }
    }

    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let tail = Some(&self.tail[self.tail_read..]).filter(|tail| !tail.is_empty());
        self.pieces.iter().map(Bytes::as_ref).chain(tail)
    }
}

impl Buf for Rope {
    #[inline]
    fn remaining(&self) -> usize {
        self.pieces_size + self.tail.len() - self.tail_read
    }

    fn chunk(&self) -> &[u8] {
        self.slices().next().unwrap_or_default()
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        slots.iter_mut().zip(self.slices()).map(|(slot, slice)| *slot = IoSlice::new(slice)).count()
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(piece) = self.pieces.front_mut() {
            let step = count.min(piece.len());
            piece.advance(step);
            self.pieces_size -= step;
            count -= step;
            if !piece.is_empty() {
                return;
            }
            self.pieces.pop_front();
        }
        self.tail_read += count;
        assert!(self.tail_read <= self.tail.len(), "advanced past the end of a rope");
        if self.tail_read == self.tail.len() {
            self.tail.clear();
            self.tail_read = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_out_in_order_however_writes_and_reads_interleave() {
        let source: Bytes = (0..100_000_u32).map(|number| number as u8).collect();
        let (mut rope, mut written, mut read) = (Rope::default(), Vec::new(), Vec::new());
        for (write, take) in
            [(10, 3), (SHARE_FROM, 5), (7, 0), (90_000, 20_000), (1, 86_394), (9, 4), (SHARE_FROM, 0)]
        {
            rope.share(&source, &source[1..=write]);
            written.extend_from_slice(&source[1..=write]);
            read.extend(rope.copy_to_bytes(take));
            assert_eq!(rope.remaining(), written.len() - read.len());
        }
        read.extend(rope.slices().flatten());
        assert_eq!(read, written);
    }
}
