//! The story of queues, as the world tells it.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::act::{Act, Channel, Defined, Taker};
use super::audit::audit;
use super::clients::Clients;
use super::history::Step;
use super::mix::Mix;
use super::model::Model;
use super::plan::LONGEST_WAIT;
use super::process::{self, INSPECTOR, Script};
use super::report::Report;
use super::story::{Setting, Stage, Story};
use super::walk::Walk;
use crate::engine::Buffers;
use crate::model::{Bookmark, Browsed, ChannelNumber, Command, Label, Reply};
use crate::store::memory::{Memory, Site};

/// The label of a get that needs no ack.
pub const NO_ACK: Label = Label(1);

pub type Process<'a> = process::Process<Requests<'a>>;

pub struct Requests<'a> {
    mix: &'a Mix,
    /// Each with how far it has got.
    walks: BTreeMap<Channel, (Walk, Option<Bookmark>)>,
}

impl Script for Requests<'_> {
    type Act = Act;
    const OPEN: Act = Act::Open;
    const INSPECT: Act = Act::Inspect;

    fn request(&self, channel: Channel, act: Act) -> (Label, Command) {
        let label = if matches!(act, Act::Get(taker) if taker.no_ack) { NO_ACK } else { Label(0) };
        (label, act.command(self.mix, self.walks.get(&channel).and_then(|(_, from)| from.clone())))
    }

    fn follow_up(&mut self, channel: Channel, reply: &Reply) -> Option<Act> {
        let Reply::Browsed(Browsed { next, .. }) = reply else { return None };
        let (walk, from) = self.walks.get_mut(&channel).unwrap();
        from.clone_from(next);
        Some(if next.is_some() { Act::Walk(*walk) } else { Act::Close })
    }
}

impl Process<'_> {
    /// Starts a walk, which goes on as each step is answered.
    pub fn walk(&mut self, walk: Walk) {
        let channel = (INSPECTOR.0, INSPECTOR.1 + 1 + self.script.walks.len() as ChannelNumber);
        self.script.walks.insert(channel, (walk, None));
        [Act::Open, Act::Walk(walk)].into_iter().for_each(|act| self.send(channel, act));
    }
}

struct Queues<'a> {
    mix: &'a Mix,
    model: Model<'a>,
    published: u32,
    audited: usize,
}

pub fn simulate<In: Setting>(seed: u64, skipped: Option<Site>, aloud: bool) -> Report {
    let mut random = Rng::with_seed(seed);
    let mix = &Mix::new(&mut random);
    if aloud {
        println!("{mix:?}");
    }
    let model = Model::new(mix, In::DELIVERS_ONLY_WHAT_IS_SAFE);
    In::simulate(Queues { mix, model, published: 0, audited: 0 }, random, skipped, aloud)
}

impl<'a> Story for Queues<'a> {
    type Script = Requests<'a>;
    type Clients = Clients<'a>;
    const INSPECTS_EVERY: u32 = 40;

    fn limits(&self) -> Buffers {
        self.mix.limits
    }

    fn script(&self) -> Requests<'a> {
        Requests { mix: self.mix, walks: BTreeMap::new() }
    }

    fn restart(&mut self, copy: Memory) {
        let audit = audit(copy, self.mix);
        self.audited += audit.messages.len();
        self.model.restart(&audit);
    }

    fn connect(&self, random: Rng, process: &mut Process<'a>) -> Clients<'a> {
        Clients::new(self.mix, random, self.published, self.model.defined(), process)
    }

    fn listen(clients: &mut Clients<'a>, process: &mut Process<'a>) {
        clients.listen(process);
    }

    fn act(clients: &mut Clients<'a>, process: &mut Process<'a>) {
        clients.act(process);
    }

    fn before_inspection(&self, process: &mut Process<'a>) {
        if self.mix.features.walks {
            self.mix.sources().for_each(|source| process.walk(Walk::through(source)));
        }
    }

    fn drain<T: Stage<Self>>(stage: &mut T, process: &mut Process<'a>, clients: &mut Clients<'a>) -> bool {
        clients.leave(process);
        stage.inspect(process);
        for queue in 0..stage.story().mix.queues.len() {
            process.send(INSPECTOR, Act::Define(Defined::Queue(queue)));
            process.send(INSPECTOR, Act::Subscribe(u32::MAX - queue as u32, Taker { queue, no_ack: true }));
        }
        // For all that is scheduled or retrying, and the ids. The broker's clock may be running slow.
        stage.inspect(process);
        stage.pass(Duration::from_millis(2 * LONGEST_WAIT));
        // The runs that a merge has read go with a later checkpoint.
        for _ in 0..2 {
            stage.inspect(process);
            stage.pass(T::FREES_WITHIN);
        }
        stage.inspect(process);
        assert!(stage.disk().files("run").is_empty(), "drained queues keep no run");
        true
    }

    fn look_back(&mut self, clients: Clients<'a>, history: &[Step]) {
        self.published = clients.published;
        self.model.foresee(history);
    }

    fn judge(&mut self, step: &Step) {
        self.model.step(step);
    }

    fn all_is_safe(&mut self) {
        self.model.all_is_safe();
    }

    fn crash(&mut self) {
        self.model.mark_all();
    }

    fn seen(mut self) -> BTreeMap<&'static str, u64> {
        let counts =
            [("messages published", self.published.into()), ("messages audited", self.audited as u64)];
        self.model.seen.extend(counts);
        self.model.seen
    }
}
