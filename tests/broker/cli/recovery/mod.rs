//! `check`, `repair` and `backup`, and what `serve` makes of damage.

mod backup;
mod catalog;
mod damage;
mod files;
mod mqtt;
mod repair;
mod stock;
mod streams;
