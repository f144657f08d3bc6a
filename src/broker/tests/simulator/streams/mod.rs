//! The story of streams: offsets, retention, compaction and consumer groups.

mod act;
mod audit;
mod clients;
mod model;
mod plan;

use std::collections::BTreeMap;
use std::time::Duration;

use act::{Act, Reader};
use clients::Clients;
use fastrand::Rng;
use model::Model;
use plan::{Mix, QUEUE};

use super::act::Channel;
use super::history::Step;
use super::mix::pick;
use super::process::{self, INSPECTOR, Script};
use super::report::Report;
use super::story::{Setting, Stage, Story, until_timer};
use crate::engine::Buffers;
use crate::model::{Command, Control, Label, PrefetchScope};
use crate::store::memory::{Memory, Site};

type Process<'a> = process::Process<&'a Mix>;

impl Script for &Mix {
    type Act = Act;
    const OPEN: Act = Act::Control(Control::OpenChannel);
    const INSPECT: Act = Act::Inspect { files: None };

    fn request(&self, _: Channel, act: Act) -> (Label, Command) {
        (Label(0), act.command(self))
    }
}

struct Streams<'a> {
    mix: &'a Mix,
    model: Model<'a>,
    published: u32,
}

pub fn simulate<In: Setting>(seed: u64, skipped: Option<Site>, aloud: bool) -> Report {
    let mut random = Rng::with_seed(seed);
    let mix = &Mix::new(&mut random);
    if aloud {
        println!("{mix:?}");
    }
    In::simulate(Streams { mix, model: Model::new(mix), published: 0 }, random, skipped, aloud)
}

/// Lets time pass until the engine waits for none, and returns how many segments are on the disk then.
fn wait_out<'a>(stage: &mut impl Stage<Streams<'a>>, process: &mut Process<'a>) -> usize {
    for _ in 0..10_000 {
        assert!(stage.rest(process), "no fault is planned");
        let Some(wait) = until_timer(process) else {
            assert!(stage.disk().files("dead").is_empty(), "dead files are deleted");
            return stage.disk().files("segment").len();
        };
        // The broker's clock may be running slow.
        stage.pass(wait + wait / 50 + Duration::from_millis(1));
    }
    panic!("an idle stream keeps the engine busy for ever");
}

impl<'a> Story for Streams<'a> {
    type Script = &'a Mix;
    type Clients = Clients<'a>;
    const INSPECTS_EVERY: u32 = 15;

    fn limits(&self) -> Buffers {
        self.mix.limits
    }

    fn script(&self) -> &'a Mix {
        self.mix
    }

    fn restart(&mut self, copy: Memory) {
        let audit = audit::audit(copy, self.mix, |stream| self.model.times_in(stream));
        self.model.restart(&audit);
    }

    fn connect(&self, random: Rng, process: &mut Process<'a>) -> Clients<'a> {
        Clients::new(self.mix, random, self.published, self.model.partitions(), process)
    }

    fn listen(clients: &mut Clients<'a>, process: &mut Process<'a>) {
        clients.listen(process);
    }

    fn act(clients: &mut Clients<'a>, process: &mut Process<'a>) {
        clients.act(process);
    }

    /// Ages are whole seconds, and a partition rests for one between two compactions.
    fn lull(random: &mut Rng) -> Duration {
        Duration::from_millis(pick(random, &[0, 0, 0, 0, 0, 0, 0, 0, 0, 110, 110, 1100]))
    }

    fn drain<T: Stage<Self>>(stage: &mut T, process: &mut Process<'a>, _: &mut Clients<'a>) -> bool {
        let files = Some(wait_out(stage, process));
        process.send(INSPECTOR, Act::Inspect { files });
        let prefetch = Control::SetPrefetch { count: u16::MAX, scope: PrefetchScope::NewConsumers };
        let channel = (INSPECTOR.0, INSPECTOR.1 + 1);
        [Control::OpenChannel, prefetch].into_iter().for_each(|it| process.send(channel, Act::Control(it)));
        for stream in QUEUE + 1..stage.story().mix.streams.len() {
            process.send(channel, Act::Subscribe(u32::MAX - stream as u32, Reader::from_first(stream, None)));
        }
        wait_out(stage, process);
        let deletes = stage.random().bool();
        if deletes {
            (0..stage.story().mix.streams.len())
                .for_each(|stream| process.send(INSPECTOR, Act::Delete(stream)));
            assert_eq!(wait_out(stage, process), 0, "deleted streams keep no segment");
        }
        stage.inspect(process);
        deletes
    }

    fn look_back(&mut self, clients: Clients<'a>, _: &[Step<Act>]) {
        self.published = clients.published;
    }

    fn judge(&mut self, step: &Step<Act>) {
        self.model.step(step);
    }

    fn all_is_safe(&mut self) {
        self.model.all_is_safe();
    }

    fn crash(&mut self) {
        self.model.has_crashed = true;
    }

    fn seen(mut self) -> BTreeMap<&'static str, u64> {
        self.model.seen.insert("messages published", self.published.into());
        self.model.seen
    }
}
