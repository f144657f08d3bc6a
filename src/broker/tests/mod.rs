//! The real engine and the real store together, on virtual time and on a disk that loses what was not synced.

mod alarms;
mod chores;
mod commit;
mod crash;
mod damage;
mod dead_letters;
mod deduplication;
mod delivery;
mod expiry;
mod fuzz;
mod groups;
mod jobs;
mod keys;
mod merges;
mod model;
mod operating;
mod rate;
mod retry;
mod rig;
mod rows;
mod schedule;
mod simulator;
mod snapshots;
mod streams;
mod transactions;
