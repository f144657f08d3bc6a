//! How many messages there are of some kind, and how large.

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub count: u64,
    /// Body sizes, of all and of the durable ones.
    pub bytes: u64,
    pub durable_bytes: u64,
}

impl Tally {
    #[inline]
    pub fn of(body_size: u32, durable: bool) -> Self {
        Self { count: 1, bytes: body_size.into(), durable_bytes: if durable { body_size.into() } else { 0 } }
    }

    /// For messages that have been through a restart.
    pub fn durable(count: u64, bytes: u64) -> Self {
        Self { count, bytes, durable_bytes: bytes }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
        self.durable_bytes += other.durable_bytes;
    }

    #[inline]
    pub fn subtract(&mut self, other: Self) {
        self.count -= other.count;
        self.bytes -= other.bytes;
        self.durable_bytes -= other.durable_bytes;
    }
}
