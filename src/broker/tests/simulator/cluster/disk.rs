//! A node's disk, and the fault that lies in wait for it.

use super::super::mix::pick;
use super::super::report::{Duty, Place};
use super::scene::Scene;
use crate::model::NodeNumber;
use crate::store::StoreError;
use crate::store::memory::{Fault, Memory, Site};

pub struct Disk {
    number: NodeNumber,
    pub memory: Memory,
    pub threat: Option<(Place, Fault)>,
    /// A fault has ended some work, and the process ends after so many more ticks.
    pub doom: Option<u8>,
    pub was_full: bool,
}

impl Duty {
    /// Its work is known by where it asks for a sync.
    fn source(self) -> &'static str {
        match self {
            Self::Append => "scribe.rs",
            Self::Cut => "journal/log.rs",
            Self::Vote => "store/node.rs",
            Self::Receive | Self::Install => "store/snapshot.rs",
        }
    }
}

impl Disk {
    pub fn new(number: NodeNumber, seed: u64, skipped: Option<Site>) -> Self {
        Self { number, memory: Memory::new(seed, skipped), threat: None, doom: None, was_full: false }
    }

    pub fn threaten(&mut self, place: Place, scene: &mut Scene) {
        let fault = pick(
            &mut scene.random,
            &[Fault::Crash, Fault::Crash, Fault::Crash, Fault::FailedSync, Fault::Full],
        );
        self.threat = Some((place, fault));
    }

    /// Does `work` in the first of these places, or in any of the others. Returns the fault that has struck, if any.
    fn suffer<T>(
        &mut self,
        places: &[Place],
        scene: &mut Scene,
        work: impl FnOnce() -> T,
    ) -> (T, Option<Fault>) {
        // A transfer has many steps, and the first must not take all the faults.
        let threat = self.threat.filter(|(aim, _)| {
            places.contains(aim) && (*aim != Place::Duty(Duty::Receive) || scene.one_in(3))
        });
        let planned = threat.map(|(aim, fault)| {
            if let Place::Duty(duty) = aim {
                self.memory.aim_at(duty.source());
            }
            let most = pick(&mut scene.random, if fault == Fault::Crash { &[2, 10, 30] } else { &[1, 3, 7] });
            (fault, scene.random.u32(..most))
        });
        let (outcome, struck) = self.memory.suffer(planned, work);
        if let Some((fault, operation)) = struck {
            let place = threat.filter(|(_, planned)| *planned == fault).map_or(places[0], |(aim, _)| aim);
            scene.say(format_args!("node {}: {fault:?} at {operation:?} in {place:?}", self.number));
            *scene.report.faults.entry((place, fault, operation)).or_default() += 1;
            self.threat = None;
            self.was_full |= fault == Fault::Full;
        }
        (outcome, struck.map(|(fault, _)| fault))
    }

    /// Returns nothing if a fault has ended the work's thread.
    pub fn attempt<T>(
        &mut self,
        places: &[Place],
        scene: &mut Scene,
        work: impl FnOnce() -> Result<T, StoreError>,
    ) -> Option<T> {
        let (number, place) = (self.number, places[0]);
        match self.suffer(places, scene, work) {
            (Err(error), None) => panic!("{place:?} fails on the sound disk of node {number}: {error}"),
            (Ok(_), Some(Fault::FailedSync)) => panic!("{place:?} goes on after a failed sync"),
            (Ok(done), None | Some(Fault::Full)) => return Some(done),
            _ => _ = self.doom.get_or_insert(scene.random.u8(..4)),
        }
        None
    }

    /// For the cluster's own work, whose outcome only it sees. After a crash it must not get to act on that.
    pub fn serve(&mut self, scene: &mut Scene, work: impl FnOnce()) {
        let places = [Duty::Append, Duty::Cut, Duty::Vote, Duty::Receive].map(Place::Duty);
        match self.suffer(&places, scene, work).1 {
            Some(Fault::Crash) => self.doom = Some(0),
            Some(_) => _ = self.doom.get_or_insert(scene.random.u8(..20)),
            None => {}
        }
    }

    /// The process has ended.
    pub fn go_down(&mut self, cuts_power: bool, scene: &mut Scene) {
        let chance = pick(&mut scene.random, &[0.0, 0.1, 0.5, 0.9, 0.99]);
        let lucky = || scene.chance(chance);
        if cuts_power {
            self.memory.cut_power(lucky)
        } else {
            self.memory.kill(lucky)
        }
        self.memory.make_room();
        (self.doom, self.was_full) = (None, false);
    }
}
