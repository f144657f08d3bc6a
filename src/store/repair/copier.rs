//! Copying the living messages to new runs, each of them once.
//!
//! It goes through the old shard run by run, so that a body which many queues share stays one.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::mem;

use foldhash::HashMap;

use crate::model::{Extent, Item, LaneId, LaneState, Load, Marks, Page, Place, Queued, RunId};
use crate::store::block::Span;
use crate::store::draft::Draft;
use crate::store::error::Result;
use crate::store::findings::Findings;
use crate::store::folder::Folder;
use crate::store::run::{self, Salvage};
use crate::store::survey::{Account, Stretch, Survey};

/// Copies that overlap can chain any number of runs together. Such a chain is cut at these sizes.
const CHAIN_WEIGHT: u64 = 32 << 20;
const CHAIN_RUNS: usize = 32;

/// What has been copied of one lane.
#[derive(Default)]
pub struct Copied {
    pub state: LaneState,
    /// How many of its messages the catalog or the journal had counted, and how many a gap had hidden.
    pub counted: u64,
    pub unseen: u64,
}

/// Stretches of one lane that overlap each other and no others. Most have only one.
struct Cluster<'a> {
    /// One more than that of the cluster before it in its lane.
    number: usize,
    stretches: &'a [Stretch],
}

fn clusters(mut rest: &[Stretch]) -> Vec<Cluster<'_>> {
    let mut clusters = Vec::new();
    while let Some(first) = rest.first() {
        let mut end = first.sequences.end;
        let overlaps = |stretch: &&Stretch| {
            let overlaps = stretch.lane == first.lane && stretch.sequences.start < end;
            end = end.max(stretch.sequences.end);
            overlaps
        };
        let stretches;
        (stretches, rest) = rest.split_at(rest.iter().take_while(overlaps).count());
        clusters.push(Cluster { number: clusters.len(), stretches });
    }
    clusters
}

/// Returns what each lane has now, and the number of the next run.
pub fn copy(
    survey: &mut Survey,
    old: &Folder,
    draft: &mut Draft,
) -> Result<(BTreeMap<LaneId, Copied>, RunId)> {
    let mut stretches = mem::take(&mut survey.stretches);
    stretches.sort_unstable_by_key(|stretch| (stretch.lane, stretch.sequences.start));
    let mut clusters = clusters(&stretches);
    let source = |cluster: &Cluster<'_>| cluster.stretches[0].block.map(|(run, _)| run);
    clusters.sort_by_key(source);

    let mut copier = Copier {
        survey,
        old,
        draft,
        open: HashMap::default(),
        block: None,
        pages: Vec::new(),
        load: Load::default(),
        run: RunId(0),
        lanes: BTreeMap::new(),
    };
    for clusters in clusters.chunk_by(|a, b| source(a) == source(b)) {
        clusters.iter().try_for_each(|cluster| copier.copy(cluster))?;
        copier.write_run()?;
    }
    Ok((copier.lanes, copier.run))
}

/// The messages of a block, with its run and offset.
type Block = ((RunId, u64), Vec<(Place, Queued)>);

struct Copier<'a> {
    survey: &'a Survey,
    old: &'a Folder,
    draft: &'a mut Draft,
    open: HashMap<RunId, Salvage>,
    /// The last that was read, which the next lane often needs too.
    block: Option<Block>,
    /// For the next run, each with the number of its last cluster.
    pages: Vec<(usize, Page)>,
    load: Load,
    run: RunId,
    lanes: BTreeMap<LaneId, Copied>,
}

impl Copier<'_> {
    fn copy(&mut self, cluster: &Cluster<'_>) -> Result<()> {
        let (survey, lane) = (self.survey, cluster.stretches[0].lane);
        let (account, keeps) = (&survey.records.ledger.lanes[&lane], survey.keeps(lane.queue()));
        let (mut pending, mut chained) = (BTreeMap::new(), Load::default());
        for (at, Stretch { sequences, block, .. }) in cluster.stretches.iter().enumerate() {
            match *block {
                None => pending.extend(account.recent.clone()),
                Some((run, span)) => {
                    let messages = self.read(run, span)?;
                    let before =
                        |sequence| messages.partition_point(|(other, _)| *other < Place { lane, sequence });
                    let messages = messages[before(sequences.start)..before(sequences.end)].iter();
                    let living = messages.filter(|(place, queued)| {
                        keeps.is_some_and(|keeps| keeps(queued)) && account.wants(*place, queued)
                    });
                    pending.extend(living.map(|(place, queued)| (place.sequence, queued.clone())));
                }
            }
            // No later stretch has anything to put before its own start.
            let next = cluster.stretches.get(at + 1).map(|next| next.sequences.start);
            let later = next.map(|next| pending.split_off(&next)).unwrap_or_default();
            for (sequence, queued) in mem::replace(&mut pending, later) {
                chained.add(Load::of(queued.message.body_size()));
                self.add(cluster.number, Place { lane, sequence }, queued, account);
            }
            if next.is_some() && (chained.weight() >= CHAIN_WEIGHT || self.open.len() >= CHAIN_RUNS) {
                chained = Load::default();
                self.write_run()?;
            }
        }
        Ok(())
    }

    fn read(&mut self, run: RunId, span: Span) -> Result<&[(Place, Queued)]> {
        let key = (run, span.offset);
        let block = match self.block.take().filter(|(known, _)| *known == key) {
            Some(block) => block,
            None => {
                let salvage = match self.open.entry(run) {
                    Entry::Occupied(open) => open.into_mut(),
                    Entry::Vacant(closed) => closed.insert(Salvage::open(self.old, run)?),
                };
                // The survey has reported what is wrong here.
                (key, salvage.read(span, &mut Findings::default())?)
            }
        };
        Ok(&self.block.insert(block).1)
    }

    fn add(&mut self, cluster: usize, Place { lane, sequence }: Place, queued: Queued, account: &Account) {
        let load = Load::of(queued.message.body_size());
        let Copied { state, counted, unseen } = self.lanes.entry(lane).or_default();
        state.load.add(load);
        state.next = state.next.max(sequence + 1);
        state.condemned.extend(account.condemned.get(&sequence).map(|condemned| (sequence, *condemned)));
        state.requeues.set(&(sequence..sequence + 1), account.requeues.get(sequence));
        account.rests.get(&sequence).into_iter().for_each(|until| state.rests.insert(sequence, *until, true));
        *counted += u64::from(sequence < account.catalogued_below || account.recent.contains_key(&sequence));
        *unseen += u64::from(account.unseen.contains(sequence));

        // An extent must not reach across a cluster that goes to another run.
        let follows = |(last, page): &mut (usize, Page)| page.lane == lane && cluster <= *last + 1;
        let empty = || Page { lane, sequences: sequence..sequence, messages: Vec::new() };
        let mut page = self.pages.pop_if(follows).map_or_else(empty, |(_, page)| page);
        page.sequences.end = sequence + 1;
        page.messages.push((sequence, queued));
        self.pages.push((cluster, page));
        self.load.add(load);
    }

    fn write_run(&mut self) -> Result<()> {
        let pages: Vec<_> = mem::take(&mut self.pages).into_iter().map(|(_, page)| page).collect();
        self.open.clear();
        if pages.is_empty() {
            return Ok(());
        }
        let run = self.run;
        self.run = run + 1;
        let info = run::write(&self.draft.runs, run, &pages, mem::take(&mut self.load))?;
        self.draft.changes.put(Item::Run(info));
        for Page { lane, sequences, messages } in pages {
            let mut load = Load::default();
            messages.iter().for_each(|(_, queued)| load.add(Load::of(queued.message.body_size())));
            self.draft.changes.put(Item::Extent(lane, Extent { run, sequences, holes: Marks::new(), load }));
        }
        Ok(())
    }
}
