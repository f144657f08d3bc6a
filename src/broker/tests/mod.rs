//! The real engine and the real store together, on virtual time and on a disk that loses what was not synced.

mod alarms;
mod chores;
mod commit;
mod crash;
mod damage;
mod dead_letters;
mod delivery;
mod expiry;
mod fuzz;
mod jobs;
mod merges;
mod model;
mod operating;
mod rig;
mod simulator;
mod transactions;
