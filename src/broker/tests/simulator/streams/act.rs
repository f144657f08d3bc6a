//! What a client can ask of streams, in the model's terms and in the engine's.

use super::super::plan::number;
use super::plan::{FANOUT, Mix, Post, Stream, WANTED};
use crate::broker::tests::rig::look_up;
use crate::model::*;

/// A group's number is its name, and its place here gives the filter that its members have.
pub type Group = usize;
pub const GROUPS: [Filter; 3] = [Filter::All, Filter::All, Filter::WantedOrUnfiltered];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    All,
    Wanted,
    WantedOrUnfiltered,
}

impl Filter {
    pub fn passes(self, post: &Post) -> bool {
        self == Self::All || post.is_wanted.unwrap_or(self == Self::WantedOrUnfiltered)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Reader {
    pub stream: Stream,
    pub group: Option<Group>,
    /// A time is a whole second.
    pub start: Start,
    pub partition: Option<u8>,
    pub filter: Filter,
}

impl Reader {
    pub fn from_first(stream: Stream, group: Option<Group>) -> Self {
        let filter = group.map_or(Filter::All, |group| GROUPS[group]);
        Self { stream, group, start: Start::First, partition: None, filter }
    }

    pub fn subscription(self, tag: u32) -> Call {
        let start = match self.start {
            Start::First => Value::text("first"),
            Start::Last => Value::text("last"),
            Start::Next => Value::text("next"),
            Start::Offset(offset) => Value::I64(offset.0 as i64),
            Start::Time(time) => Value::Timestamp(time.unix_seconds()),
            Start::Ago(_) => unreachable!("the model cannot see the time that an interval counts from"),
        };
        let group = self.group.map(|group| group.to_string());
        let arguments = [
            Some((STREAM_OFFSET, start)),
            group.as_deref().map(|group| (CONSUMER_GROUP, Value::text(group))),
            number(STREAM_PARTITION, self.partition),
            (self.filter != Filter::All).then_some((STREAM_FILTER, Value::text(WANTED))),
            (self.filter == Filter::WantedOrUnfiltered).then_some((MATCH_UNFILTERED, Value::Bool(true))),
        ];
        Call::Subscribe(Subscription {
            queue: name(self.stream),
            tag: name(tag),
            no_ack: false,
            exclusive: false,
            creates_queue: false,
            arguments: arguments.into_iter().flatten().collect(),
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Act {
    Control(Control),
    EnableConfirms,
    Transaction(TransactionStep),
    /// These two are with a number of partitions.
    Declare(Stream, usize),
    Change(Stream, usize),
    Bind(Stream),
    Delete(Stream),
    Publish(Post),
    /// With the consumer's tag.
    Subscribe(u32, Reader),
    Cancel(u32),
    Settle {
        tag: DeliveryTag,
        multiple: bool,
        verdict: Verdict,
    },
    ChangeGroup(Stream, Group, GroupChange),
    /// Lists the streams, at a moment when the broker has nothing left to do. If it waits for no time either, this
    /// says how many segments are on the disk.
    Inspect {
        files: Option<usize>,
    },
}

fn name(number: impl ToString) -> Name {
    number.to_string().into()
}

pub fn binding(stream: Stream) -> Binding {
    Binding { source: FANOUT.into(), ..super::super::act::binding(stream) }
}

impl Act {
    pub fn command(self, mix: &Mix) -> Command {
        match self {
            Self::Control(control) => control.into(),
            Self::EnableConfirms => Call::EnableConfirms.into(),
            Self::Transaction(step) => Call::Transaction(step).into(),
            Self::Declare(stream, partitions) => {
                let definition = mix.streams[stream].definition(stream, partitions);
                Topology::DeclareQueue { definition, exclusive: false, server_named: false }.into()
            }
            Self::Change(stream, partitions) => {
                let arguments = number(PARTITIONS, Some(partitions as u64)).into_iter().collect();
                Topology::ChangeQueue { name: name(stream), arguments }.into()
            }
            Self::Bind(stream) => Topology::Bind(binding(stream)).into(),
            Self::Delete(stream) => {
                Topology::DeleteQueue { name: name(stream), if_unused: false, if_empty: false }.into()
            }
            Self::Publish(post) => Command::Publish { message: post.message(), mandatory: false },
            Self::Subscribe(tag, reader) => reader.subscription(tag).into(),
            Self::Cancel(tag) => Call::Cancel { tag: name(tag) }.into(),
            Self::Settle { tag, multiple: false, verdict: Verdict::Ack } => Command::Ack(tag..tag + 1),
            Self::Settle { tag, multiple, verdict } => Command::Settle { tag, multiple, verdict },
            Self::ChangeGroup(stream, group, change) => {
                Call::ChangeGroup { stream: name(stream), group: name(group), change }.into()
            }
            Self::Inspect { .. } => look_up(Lookup::Streams { after: None }).into(),
        }
    }
}
