//! The run's names, and the way that each message takes.

use super::load::{ExchangeType, Load};
use super::name::RunName;

/// A publisher goes round these: every routing key with every priority.
#[derive(Clone, Copy)]
pub struct Lane {
    pub key: usize,
    pub priority: usize,
}

/// Where one queue's copy of a message belongs. A strand is what one publisher sends to one queue at one
/// priority and with one message key, which a broker keeps in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub strand: usize,
    /// Counts the strand's messages from 0.
    pub position: u64,
}

pub struct Routes {
    /// The run's name, and the start of every queue's name.
    pub exchange: String,
    /// One for each queue, or with a fanout exchange one for all.
    pub keys: Vec<String>,
    /// How many queues a message reaches.
    pub copies: usize,
    kind: ExchangeType,
    queues: usize,
    priorities: usize,
    message_keys: Option<usize>,
}

impl Routes {
    pub fn new(load: &Load, name: RunName) -> Self {
        let copies = if load.exchange_type == ExchangeType::Fanout { load.queues } else { 1 };
        Self {
            exchange: name.to_string(),
            keys: (0..load.queues / copies).map(|queue| format!("to.q{queue}.new.job")).collect(),
            copies,
            kind: load.exchange_type,
            queues: load.queues,
            priorities: load.priorities(),
            message_keys: load.keys(),
        }
    }

    pub fn queue_name(&self, queue: usize) -> String {
        format!("{}.{queue}", self.exchange)
    }

    pub fn binding_key(&self, queue: usize) -> String {
        match self.kind {
            ExchangeType::Direct => self.keys[queue].clone(),
            ExchangeType::Fanout => String::new(),
            ExchangeType::Topic => format!("*.q{queue}.#"),
        }
    }

    /// A key that matches no message. As a topic pattern, it has its wildcards at the end, at both ends or at
    /// the start.
    pub fn idle_key(number: usize) -> String {
        match number % 3 {
            0 => format!("to.idle{number}.#"),
            1 => format!("*.idle{number}.new.*"),
            _ => format!("#.idle{number}"),
        }
    }

    pub fn lane(&self, publisher: usize, sequence: u64) -> Lane {
        let lane = self.lane_number(publisher, sequence);
        Lane { key: lane / self.priorities, priority: lane % self.priorities }
    }

    #[inline]
    pub fn next_lane(&self, Lane { key, priority }: Lane) -> Lane {
        if priority + 1 < self.priorities {
            Lane { key, priority: priority + 1 }
        } else {
            Lane { key: if key + 1 < self.keys.len() { key + 1 } else { 0 }, priority: 0 }
        }
    }

    /// Each lane goes round the values of `x-message-key`.
    #[inline]
    pub fn message_key(&self, sequence: u64) -> u64 {
        self.message_keys.map_or(0, |keys| sequence / self.lanes() % keys as u64)
    }

    /// `None` if that message was not sent to that queue.
    #[inline]
    pub fn place(&self, publisher: usize, sequence: u64, queue: usize) -> Option<Place> {
        let key = if self.copies > 1 { 0 } else { queue };
        let priority = self.lane_number(publisher, sequence).checked_sub(key * self.priorities)?;
        (priority < self.priorities && queue < self.queues).then(|| {
            let strand = (publisher * self.queues + queue) * self.priorities + priority;
            let position = sequence / self.lanes();
            self.message_keys.map_or(Place { strand, position }, |keys| Place {
                strand: strand * keys + self.message_key(sequence) as usize,
                position: position / keys as u64,
            })
        })
    }

    /// Those of all the copies of a message.
    pub fn places(&self, publisher: usize, sequence: u64) -> impl Iterator<Item = Place> {
        let first = self.lane(publisher, sequence).key;
        (first..first + self.copies).filter_map(move |queue| self.place(publisher, sequence, queue))
    }

    /// Publishers start on different lanes, so that many slow ones do not all press on one queue.
    #[inline]
    fn lane_number(&self, publisher: usize, sequence: u64) -> usize {
        ((sequence + publisher as u64) % self.lanes()) as usize
    }

    #[inline]
    fn lanes(&self) -> u64 {
        (self.keys.len() * self.priorities) as u64
    }
}
